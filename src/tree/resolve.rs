//! Following symlinks inside a tree, as the kernel would on disk.

use super::{Entry, File, Tree, TreeError, TreePath};

/// The kernel's limit on the links in one lookup.
const MAX_LINKS: usize = 40;

/// What the top of a tree is to the symlinks in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Links {
    /// The tree is a root file system: `/x` is the tree's `x`, and `..` stops at the top.
    Rooted,
    /// The tree is an ordinary directory: a link that is absolute or climbs out leads nowhere.
    Contained,
}

impl Tree {
    /// Where `path` leads, with every symlink followed. The place need not exist. `None` for a
    /// loop, a path through a file, or a way out of a [`Links::Contained`] tree.
    pub fn resolve(&self, path: impl AsRef<str>, links: Links) -> Option<TreePath> {
        let mut pending = vec![];
        let mut here = TreePath::ROOT;
        let mut followed = 0;
        let mut next = Some(path.as_ref());
        loop {
            if let Some(path) = next.take() {
                if path.starts_with('/') {
                    here = (links == Links::Rooted).then_some(TreePath::ROOT)?;
                }
                pending.extend(path.rsplit('/'));
            }
            match pending.pop() {
                None => return Some(here),
                Some("" | ".") => {}
                Some("..") if here.is_root() && links == Links::Contained => return None,
                Some("..") => here = here.parent(),
                Some(name) => {
                    let step = here.join(name).ok()?;
                    match self.get(&step) {
                        Some(Entry::Symlink(_)) if followed == MAX_LINKS => return None,
                        Some(Entry::Symlink(target)) => (followed, next) = (followed + 1, Some(target.as_str())),
                        Some(Entry::File(_)) if !pending.is_empty() => return None,
                        _ => here = step,
                    }
                }
            }
        }
    }

    /// Where an entry made at `path` would lie: only its parents' symlinks are followed. `None` if they lead nowhere.
    pub fn locate(&self, path: &TreePath, links: Links) -> Option<Result<TreePath, TreeError>> {
        if self.get(path.parent_str()) == Some(&Entry::Directory) {
            return Some(Ok(path.clone()));
        }
        Some(self.resolve(path.parent_str(), links)?.join(path.file_name()))
    }

    /// The entry that opening `path` would reach, which is never a symlink.
    pub fn follow(&self, path: impl AsRef<str>, links: Links) -> Option<&Entry> {
        self.get(self.resolve(path, links)?)
    }

    /// The file that opening `path` would reach.
    pub fn follow_file(&self, path: impl AsRef<str>, links: Links) -> Option<&File> {
        self.follow(path, links)?.as_file()
    }
}
