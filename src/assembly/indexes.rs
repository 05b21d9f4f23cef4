//! Caches and indexes: files that no recipe owns, because tools write them anew or append to them
//! whenever something is installed or used.

use std::collections::BTreeMap;

use crate::action::Member;
use crate::report::{Message, listed, message};
use crate::tree::{Entry, Tree, TreePath};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Index {
    /// Programs work without it.
    Optional,
    /// Programs find only what it lists. This tool writes it.
    Required(&'static str),
}

const BYTECODE: &str = "__pycache__";

impl Index {
    /// What a file at `path` is.
    pub fn at(path: &TreePath) -> Option<Self> {
        let (name, directory) = (path.file_name(), path.parent_str());
        let is_in = |end: &str| directory.strip_suffix(end).is_some_and(|rest| rest.is_empty() || rest.ends_with('/'));
        let is_below = |part: &str| directory.split('/').any(|name| name == part);
        Some(match name {
            "perllocal.pod" | "icon-theme.cache" | "giomodule.cache" | "ld.so.cache" | "charset.alias" => {
                Self::Optional
            }
            "dir" | "dir.gz" | "dir.old" if is_in("info") => Self::Optional,
            "index.db" | "mandoc.db" | "whatis" if is_below("man") => Self::Optional,
            "gschemas.compiled" => Self::Required("glib-compile-schemas"),
            "mimeinfo.cache" => Self::Required("update-desktop-database"),
            "loaders.cache" => Self::Required("gdk-pixbuf-query-loaders"),
            "immodules.cache" => Self::Required("gtk-query-immodules"),
            "fonts.dir" | "fonts.scale" => Self::Required("mkfontscale"),
            "easy-install.pth" => Self::Required("setuptools"),
            "ls-R" => Self::Required("mktexlsr"),
            "package.cache" if is_in("package.conf.d") => Self::Required("ghc-pkg"),
            _ if is_in(BYTECODE) || is_in("cache/fontconfig") => Self::Optional,
            // All but `packages/`, which it is made from.
            _ if is_in("share/mime") || (is_mime_type(directory) && name.ends_with(".xml")) => {
                Self::Required("update-mime-database")
            }
            _ => return None,
        })
    }
}

fn is_mime_type(directory: &str) -> bool {
    directory.rsplit_once('/').is_some_and(|(above, media)| above.ends_with("share/mime") && media != "packages")
}

/// The Python module that `path` is the bytecode of.
fn module_of(path: &TreePath) -> Option<TreePath> {
    let stem = path.file_name().strip_suffix(".pyc")?;
    match path.parent() {
        cache if cache.file_name() == BYTECODE => cache.parent().join(format!("{}.py", stem.split('.').next()?)).ok(),
        directory => directory.join(format!("{stem}.py")).ok(),
    }
}

/// Undoes what a build did in passing to its `needs`: it wrote bytecode for their modules, or
/// removed their caches and indexes.
pub fn undo_side_effects(needs: &Tree, after: &mut Tree) {
    let is_needs_bytecode = |after: &Tree, path: &TreePath| {
        let file = |tree: &Tree, module: &TreePath| tree.get(module).and_then(Entry::as_file).map(|file| file.id);
        module_of(path).is_some_and(|module| file(needs, &module).is_some_and(|id| file(after, &module) == Some(id)))
    };
    let written: Vec<_> =
        after.files().map(|(path, _)| path).filter(|path| is_needs_bytecode(after, path)).cloned().collect();
    for path in written {
        after.remove(&path);
        let directory = path.parent();
        if directory.file_name() == BYTECODE && after.below(&directory).next().is_none() {
            after.remove(&directory);
        }
    }
    for (path, entry) in needs.iter() {
        let is_incidental = || match entry {
            Entry::Directory => path.file_name() == BYTECODE,
            _ => Index::at(path).is_some() || is_needs_bytecode(after, path),
        };
        if after.get(path).is_none() && after.get(path.parent_str()) == Some(&Entry::Directory) && is_incidental() {
            // It fits, since its directory is there and the needs held it.
            after.insert(path.clone(), entry.clone()).ok();
        }
    }
}

/// How the members' differing indexes are settled.
#[derive(Default)]
pub(super) struct Settled {
    /// The paths to leave out, by the place of the member.
    pub dropped: BTreeMap<usize, Vec<TreePath>>,
    /// One for each index that lacks a member's entries.
    pub warnings: Vec<Message>,
}

/// The index of a recipe that needs all the others was written with their files in place. Where
/// there is none, an optional index is left out, and a required one is the first recipe's by name.
pub(super) fn settle(members: &[Member], trees: &[&Tree]) -> Settled {
    let mut claims = BTreeMap::<_, (_, Vec<_>)>::new();
    for (place, tree) in trees.iter().enumerate().filter(|_| trees.len() > 1) {
        for (path, file, index) in tree.files().filter_map(|(path, file)| Some((path, file, Index::at(path)?))) {
            claims.entry(path).or_insert((index, Vec::new())).1.push((place, file));
        }
    }
    let (mut settled, mut reported) = (Settled::default(), Vec::new());
    for (path, (index, rivals)) in claims {
        let is_declared = || rivals.iter().any(|(place, _)| members[*place].overrides.matches(path));
        if rivals.iter().all(|(_, file)| *file == rivals[0].1) || is_declared() {
            continue;
        }
        let needed: Vec<_> = rivals.iter().flat_map(|(place, _)| members[*place].all_needs(members)).collect();
        let mut topmost: Vec<_> = rivals.iter().filter(|(place, _)| !needed.contains(place)).collect();
        topmost.sort_by_key(|(place, _)| &members[*place].name);
        let is_whole = topmost.iter().all(|(_, file)| *file == topmost[0].1);
        let kept = topmost.first().filter(|_| is_whole || index != Index::Optional).map(|(place, _)| *place);
        for (place, _) in rivals.iter().filter(|(place, _)| Some(*place) != kept) {
            settled.dropped.entry(*place).or_default().push(path.clone());
        }
        if let (Index::Required(tool), Some(kept), false) = (index, kept, is_whole)
            && !reported.contains(&tool)
        {
            reported.push(tool);
            let names = listed(topmost.iter().map(|(place, _)| format!("`{}`", members[*place].name)));
            settled.warnings.push(
                message!(
                    "{names} each wrote the index `{path}`, and the prefix has only that of `{}`",
                    members[kept].name
                )
                .hint(format!("run {tool} in the build of a recipe that needs them all")),
            );
        }
    }
    settled
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::tree::tests::{seeded, tree};

    const NEEDS: [&str; 5] = ["m/a.py = a", "m/__pycache__/a.v.pyc = old", "m/b.py = b", "n/c.py = c", "info/dir = d"];

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn bytecode_and_removals_leave_only_the_build_s_own_files(choices in any::<[bool; 6]>()) {
            let own = ["m/own.py = o", "m/__pycache__/own.v.pyc = o"];
            let mut after = tree(&[&NEEDS[..], &own].concat());
            let written = ["m/__pycache__/a.v.pyc = new", "m/__pycache__/b.v.opt-1.pyc = b", "n/__pycache__/c.v.pyc = c", "n/c.pyc = c"];
            for (line, _) in written.iter().zip(choices).filter(|(_, chosen)| *chosen) {
                after.graft(&TreePath::ROOT, &tree(&[line])).unwrap();
            }
            for (path, _) in ["m/__pycache__/a.v.pyc", "info/dir"].iter().zip(&choices[4..]).filter(|(_, chosen)| **chosen) {
                after.remove(&TreePath::new(path).unwrap());
            }
            undo_side_effects(&tree(&NEEDS), &mut after);
            prop_assert_eq!(after, tree(&[&NEEDS[..], &own].concat()));
        }
    }

    #[test]
    fn what_an_index_is_made_from_is_no_index() {
        let is_index = |path| Index::at(&TreePath::new(path).unwrap()).is_some();
        assert!(["share/info/dir", "usr/share/mime/globs2", "share/mime/text/x-a.xml"].into_iter().all(is_index));
        assert!(
            !["bin/dir", "bin/whatis", "share/mime/packages/a.xml", "share/terminfo/dir"].into_iter().any(is_index)
        );
    }
}
