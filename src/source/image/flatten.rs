//! Laying one layer over those below it, by the OCI's rules.
//!
//! Whiteouts and opaque markers act on the lower layers alone, wherever they come in the tar.
//! The other members then apply in order. A member's parents are followed through symlinks, inside
//! the image; the member itself replaces what is there, so an explicit directory replaces a symlink.

use std::collections::HashSet;

use crate::archive::{Member, MemberKind};
use crate::report::errors;
use crate::tree::{Entry, Links, Tree, TreeError, TreePath};

const WHITEOUT: &str = ".wh.";
const OPAQUE: &str = ".wh..wh..opq";

errors!(
    #[derive(Debug, thiserror::Error)]
    pub enum FlattenError {
        #[error(transparent)]
        Tree(#[from] TreeError),
        #[error("the way to `{0}` leads through a file or a loop of symlinks")]
        NoParent(TreePath),
        #[error("`{path}` is a hard link to `{target}`, which is no file of this layer or of those below")]
        NoTarget { path: TreePath, target: TreePath },
        #[error("the whiteout `{0}` names nothing")]
        BadWhiteout(TreePath),
    }
);

pub(super) fn apply(root: &mut Tree, layer: &[Member]) -> Result<(), FlattenError> {
    for path in hidden(root, layer)? {
        root.remove(&path);
    }
    for Member { path, kind } in layer.iter().filter(|it| !it.path.names().any(|name| name.starts_with(WHITEOUT))) {
        let entry = match kind {
            MemberKind::Entry(entry) => entry,
            MemberKind::HardLink(target) => locate(root, target)
                .and_then(|target| root.get(target))
                .filter(|entry| **entry != Entry::Directory)
                .ok_or_else(|| FlattenError::NoTarget { path: path.clone(), target: target.clone() })?,
        };
        let entry = entry.clone();
        root.insert(locate(root, path).ok_or_else(|| FlattenError::NoParent(path.clone()))?, entry)?;
    }
    Ok(())
}

/// The entries of `lower` that the layer's markers remove.
fn hidden(lower: &Tree, layer: &[Member]) -> Result<Vec<TreePath>, FlattenError> {
    let named: HashSet<_> = layer.iter().map(|member| &member.path).collect();
    // A marker in a directory that replaces a symlink must not reach through that symlink.
    let is_replaced = |path: &TreePath| {
        named.contains(path) && locate(lower, path).and_then(|path| lower.get(path)) != Some(&Entry::Directory)
    };
    let mut hidden = Vec::new();
    for Member { path: marker, .. } in layer {
        let Some(name) = marker.file_name().strip_prefix(WHITEOUT) else { continue };
        if matches!(name, "" | "." | "..") {
            return Err(FlattenError::BadWhiteout(marker.clone()));
        }
        let mut ancestors = std::iter::successors(Some(marker.parent()), |it| (!it.is_root()).then(|| it.parent()));
        if ancestors.any(|ancestor| is_replaced(&ancestor)) {
            continue;
        }
        let Some(directory) = lower.resolve(marker.parent(), Links::Rooted) else { continue };
        if marker.file_name() == OPAQUE {
            hidden.extend(lower.children(&directory).map(|(path, _)| path.clone()));
        } else {
            hidden.push(directory.join(name)?);
        }
    }
    Ok(hidden)
}

/// Where `path` lies once its parents' symlinks are followed.
fn locate(root: &Tree, path: &TreePath) -> Option<TreePath> {
    root.locate(path, Links::Rooted)?.ok()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::tree::tests::{any_tree, path, seeded, tree};

    fn members(tree: &Tree) -> Vec<Member> {
        tree.iter().map(|(path, it)| Member { path: path.clone(), kind: MemberKind::Entry(it.clone()) }).collect()
    }

    /// Lines as for [`tree`], and `a => b` for a hard link.
    fn layer(lines: &[&str]) -> Vec<Member> {
        let member = |line: &&str| match line.split_once(" => ") {
            Some((name, target)) => Member { path: path(name), kind: MemberKind::HardLink(path(target)) },
            None => members(&tree(&[line])).pop().unwrap(),
        };
        lines.iter().map(member).collect()
    }

    fn over(lower: &[&str], upper: &[&str]) -> Result<Tree, FlattenError> {
        let mut root = tree(lower);
        apply(&mut root, &layer(upper)).map(|()| root)
    }

    #[test]
    fn markers_hide_lower_layers_only_wherever_they_come() {
        let upper = ["a/", "a/new", "a/.wh..wh..opq", "own", ".wh.own", ".wh.gone", ".wh.never"];
        assert_eq!(over(&["a/b/old", "gone/x", "keep"], &upper).unwrap(), tree(&["a/new", "keep", "own"]));
        assert_eq!(over(&["a/b"], &["c", ".wh..wh..opq"]).unwrap(), tree(&["c"]));
    }

    #[test]
    fn an_implied_parent_follows_a_symlink_and_an_explicit_one_replaces_it() {
        let base = ["usr/lib/libc.so.6", "lib -> /usr/lib"];
        assert_eq!(over(&base, &["lib/libn.so", "lib/.wh.libc.so.6"]).unwrap(), tree(&["usr/lib/libn.so", base[1]]));
        let replaced = over(&base, &["lib/.wh..wh..opq", "lib/", "lib/libn.so", "lib/.wh.libc.so.6"]);
        assert_eq!(replaced.unwrap(), tree(&[base[0], "lib/libn.so"]));
    }

    #[test]
    fn a_whiteout_removes_a_symlink_and_not_its_target() {
        assert_eq!(over(&["d/f", "l -> d"], &[".wh.l"]).unwrap(), tree(&["d/f"]));
    }

    /// umoci writes such layers, and its own unpacking loses `new/copyright`.
    #[test]
    fn a_whiteout_does_not_follow_a_symlink_of_its_own_layer() {
        let root = over(&["old/copyright", "new/copyright"], &["old -> new", "old/.wh.copyright"]);
        assert_eq!(root.unwrap(), tree(&["old -> new", "new/copyright"]));
    }

    #[test]
    fn a_symlink_that_climbs_out_stays_in_the_image() {
        assert_eq!(over(&[], &["up -> ../../etc", "up/f"]).unwrap(), tree(&["up -> ../../etc", "etc/f"]));
    }

    #[test]
    fn a_hard_link_takes_what_its_target_holds_at_that_moment() {
        let root = over(&["usr/a = old", "bin -> usr"], &["b => bin/a", "usr/a = new", "c => usr/a"]);
        assert_eq!(root.unwrap(), tree(&["usr/a = new", "bin -> usr", "b = old", "c = new"]));
    }

    #[test]
    fn members_that_make_no_sense_are_named() {
        for (upper, name) in [("x => absent", "absent"), ("x => d", "`d`"), ("d/.wh...", ".wh..."), ("l/x", "l/x")] {
            let error = over(&["d/f", "l -> l"], &[upper]).unwrap_err().to_string();
            assert!(error.contains(name), "{error}");
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn an_opaque_layer_alone_decides_the_tree(mut lower in any_tree(), upper in any_tree()) {
            let mut members = members(&upper);
            members.extend(layer(&[OPAQUE]));
            apply(&mut lower, &members).unwrap();
            prop_assert_eq!(lower, upper);
        }

        #[test]
        fn a_layer_with_explicit_directories_is_a_graft(mut lower in any_tree(), upper in any_tree()) {
            let members = members(&upper);
            let mut grafted = lower.clone();
            grafted.graft(&TreePath::ROOT, &upper).unwrap();
            apply(&mut lower, &members).unwrap();
            prop_assert_eq!(lower, grafted);
        }
    }
}
