//! An archive's entries in order, and the tree that they make.

use super::Fault;
use crate::tree::{Entry, Links, Tree, TreeError, TreePath};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Member {
    /// The root for an entry such as `./`.
    pub path: TreePath,
    pub kind: MemberKind,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum MemberKind {
    Entry(Entry),
    /// The same as what is at this path by then.
    HardLink(TreePath),
}

/// Lays the members out as tar would: a later one replaces an earlier one.
pub(super) fn assemble(members: Vec<Member>) -> Result<Tree, Fault> {
    let mut tree = Tree::default();
    for Member { path, kind } in members {
        let entry = match kind {
            MemberKind::Entry(entry) => entry,
            MemberKind::HardLink(target) => match tree.get(place(&tree, target.clone())?) {
                None | Some(Entry::Directory) => return Err(Fault::BrokenHardLink { path, target }),
                Some(entry) => entry.clone(),
            },
        };
        tree.insert(place(&tree, path)?, entry)?;
    }
    Ok(tree)
}

/// Where `path` lies, once the symlinks among its parents are followed.
fn place(tree: &Tree, path: TreePath) -> Result<TreePath, Fault> {
    if let Some(place) = tree.locate(&path, Links::Contained) {
        return Ok(place?);
    }
    let mut parent = path.parent();
    while tree.resolve(parent.parent_str(), Links::Contained).is_none() {
        parent = parent.parent();
    }
    Err(match tree.follow(parent.parent_str(), Links::Contained) {
        Some(Entry::File(_)) => TreeError::NotADirectory { path, parent: parent.parent() }.into(),
        _ => Fault::Escapes { path, link: parent },
    })
}

pub(super) fn symlink(path: &TreePath, target: Vec<u8>) -> Result<Entry, Fault> {
    String::from_utf8(target).map(Entry::Symlink).map_err(|_| Fault::Unsupported {
        entry: path.to_string(),
        what: "is a symlink whose target is not UTF-8".to_owned(),
    })
}
