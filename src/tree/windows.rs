//! A tree as a directory on Windows can hold it. Trees and their ids are the same on every system;
//! only what is written to the disk differs.

use std::collections::HashMap;

use super::{Entry, Links, Tree, TreeError, TreePath};

/// With any extension, and in any case.
const DEVICES: [&str; 6] = ["CON", "PRN", "AUX", "NUL", "CONIN$", "CONOUT$"];

/// Each symlink becomes what it leads to, and is left out if that is nothing in the tree, or a
/// directory that it lies in. Names that differ only by case become one, unless their files
/// differ. That, and a name that Windows forbids, are errors.
pub fn for_windows(tree: &Tree) -> Result<Tree, TreeError> {
    let mut plain = Tree::default();
    copy_without_links(tree, &TreePath::ROOT, &TreePath::ROOT, &mut Vec::new(), &mut plain)?;
    for (path, _) in plain.iter() {
        fault(path.file_name()).map_or(Ok(()), |why| Err(TreeError::NotForWindows { path: path.clone(), why }))?;
    }
    with_one_spelling(&plain)
}

/// `followed` are the links that led to `directory`.
fn copy_without_links<'a>(
    tree: &'a Tree,
    directory: &TreePath,
    to: &TreePath,
    followed: &mut Vec<&'a TreePath>,
    plain: &mut Tree,
) -> Result<(), TreeError> {
    for (path, entry) in tree.below(directory) {
        let place = to.join(path.within(directory).expect("it is below the directory"))?;
        if !matches!(entry, Entry::Symlink(_)) {
            plain.insert(place, entry.clone())?;
            continue;
        }
        let Some(target) = tree.resolve(path, Links::Contained) else { continue };
        followed.push(path);
        let is_loop = followed.iter().any(|link| link.within(&target).is_some());
        if let Some(reached) = tree.get(&target).filter(|_| !is_loop) {
            plain.insert(place.clone(), reached.clone())?;
            copy_without_links(tree, &target, &place, followed, plain)?;
        }
        followed.pop();
    }
    Ok(())
}

fn fault(name: &str) -> Option<&'static str> {
    let stem = name.split('.').next().unwrap_or_default().trim_end_matches(' ').to_ascii_uppercase();
    let port = stem.strip_prefix("COM").or(stem.strip_prefix("LPT"));
    if name.contains(|c| c < ' ' || r#"<>:"\|?*"#.contains(c)) {
        Some(r#"holds a control character or one of < > : " \ | ? *"#)
    } else if name.ends_with(['.', ' ']) {
        Some("ends in a dot or a space")
    } else if DEVICES.contains(&&*stem) || port.is_some_and(|n| n.chars().count() == 1 && "123456789¹²³".contains(n))
    {
        Some("is that of a device")
    } else {
        None
    }
}

/// Of several spellings the last is kept, which is the one with small letters.
fn with_one_spelling(tree: &Tree) -> Result<Tree, TreeError> {
    let mut spellings = HashMap::new();
    for (path, entry) in tree.iter() {
        match (spellings.insert(folded(path.as_str()), (path, entry)), entry) {
            (None, _) | (Some((_, Entry::Directory)), Entry::Directory) => {}
            (Some((_, Entry::File(other))), Entry::File(file)) if other.id == file.id => {}
            (Some((other, _)), _) => return Err(TreeError::CaseClash([other.clone(), path.clone()])),
        }
    }
    let mut merged = Tree::default();
    for (path, entry) in tree.iter() {
        let ends = path.as_str().match_indices('/').map(|(end, _)| end).chain([path.as_str().len()]);
        let names: Vec<_> = ends.map(|end| spellings[&folded(&path.as_str()[..end])].0.file_name()).collect();
        merged.insert(TreePath::new(&names.join("/"))?, entry.clone())?;
    }
    Ok(merged)
}

/// NTFS compares capitals, letter for letter: `ß` is not `SS`.
fn folded(path: &str) -> String {
    path.chars().flat_map(|c| if c.to_uppercase().len() == 1 { c.to_uppercase().next() } else { Some(c) }).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::tree::tests::{any_tree, seeded, tree};

    #[test]
    fn links_become_what_they_lead_to() {
        let links =
            ["a/f = 1", "a/g -> f", "b -> a", "a/up -> ..", "gone -> x", "out -> /etc", "a/c -> ../c", "c/a -> ../a"];
        let expected = ["a/f = 1", "a/g = 1", "a/c/", "b/f = 1", "b/g = 1", "b/c/", "c/a/f = 1", "c/a/g = 1"];
        assert_eq!(for_windows(&tree(&links)).unwrap(), tree(&expected));
    }

    #[test]
    fn spellings_merge_unless_their_files_differ() {
        let spelled = tree(&["Lib/Sub/a = 1", "lib/SUB/b = 2", "Same = 3", "same = 3", "ß = 4", "ss = 5"]);
        assert_eq!(
            for_windows(&spelled).unwrap(),
            tree(&["lib/SUB/a = 1", "lib/SUB/b = 2", "same = 3", "ß = 4", "ss = 5"])
        );
        for clash in [["xt_MARK.h = 1", "xt_mark.h = 2"], ["É/a = 1", "é/a = 2"], ["BUILD = 1", "build/"]] {
            assert!(matches!(for_windows(&tree(&clash)), Err(TreeError::CaseClash(_))), "{clash:?}");
        }
    }

    #[test]
    fn only_what_windows_forbids_is_refused() {
        for name in ["aux.h", "Nul", "com1.tar.gz", "LPT²", "con .txt", "a.", "a ", "C:x", r"..\x", "a?", "a\tb"] {
            assert!(fault(name).is_some(), "{name}");
        }
        for name in ["auxiliary.h", "com", "com12", "x.aux", ".a", "a b", "c++"] {
            assert_eq!(fault(name), None, "{name}");
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn no_link_is_left_and_a_second_pass_changes_nothing(tree in any_tree()) {
            if let Ok(plain) = for_windows(&tree) {
                prop_assert!(plain.iter().all(|(_, entry)| !matches!(entry, Entry::Symlink(_))));
                prop_assert_eq!(for_windows(&plain).unwrap(), plain);
            }
        }
    }
}
