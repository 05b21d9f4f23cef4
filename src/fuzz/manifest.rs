//! A manifest has one spelling, and names nothing outside its tree.

use crate::tree::{Entry, Links, Tree};

pub fn run(input: &[u8]) -> bool {
    let Ok(tree) = Tree::from_manifest(input) else { return false };
    assert_eq!(tree.to_manifest(), input);
    assert_contained(&tree);
    for (path, _) in tree.iter() {
        for links in [Links::Rooted, Links::Contained] {
            assert!(!matches!(tree.follow(path, links), Some(Entry::Symlink(_))));
        }
    }
    true
}

/// What makes a tree safe to write to a disk.
pub fn assert_contained(tree: &Tree) {
    for (path, _) in tree.iter() {
        assert!(path.as_str().split('/').all(|name| !matches!(name, "" | "." | "..") && !name.contains('\0')));
        assert_eq!(tree.get(path.parent()), Some(&Entry::Directory));
    }
}

#[cfg(test)]
pub fn seeds() -> Vec<Vec<u8>> {
    let trees: [&[&str]; 3] =
        [&[], &["a/b/c = x", "a-b", "é/"], &["a -> b/..", "b -> /c", "c/d -> ../a/c", "loop -> loop"]];
    trees.map(|lines| crate::tree::tests::tree(lines).to_manifest()).into()
}
