//! Which files go into which layer. A layer must stay the same for as long as its own files do.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::assembly::licence_shelf;
use crate::inspect::recipes_of;
use crate::tree::{Entry, File, Tree, TreeError, TreePath};

/// A dependency with this much in the bundle gets a layer of its own.
const LARGE_BYTES: u64 = 8 << 20;
/// Docker runs no image of more layers.
pub(super) const MAX_LAYERS: usize = 125;
/// Each costs a few requests to push and to pull.
const MAX_LARGE: usize = 32;

pub(super) const WHITEOUT: &str = ".wh.";

pub(super) struct Share {
    pub recipes: Vec<String>,
    pub tree: Tree,
}

/// The large dependencies, largest first, then the others together, then the program. `members` are
/// the recipes of the prefix, its own last, and `room` is how many more layers the image may have.
pub(super) fn by_recipe(bundle: &Tree, members: &[(&str, &Tree)], room: usize) -> Result<Vec<Share>, TreeError> {
    let Some(((own, _), needs)) = members.split_last() else { return Ok(Vec::new()) };
    let mut owners = recipes_of(bundle, members, bundle.files().map(|(path, _)| path));
    // Many recipes have the same licence, which says nothing of whose copy it is.
    for (name, _) in members {
        owners.extend(bundle.below(&licence_shelf(name)?).map(|(path, _)| (path.clone(), (*name).to_owned())));
    }
    // Links go with the program, since which of them a bundle has depends on all its files.
    let (mut trees, mut rest) = (BTreeMap::<&str, Tree>::new(), Tree::default());
    for (path, entry) in bundle.iter() {
        let is_needed = |owner: &&String| needs.iter().any(|(name, _)| name == owner);
        let owner = entry.as_file().and(owners.get(path)).filter(is_needed);
        if *entry != Entry::Directory || bundle.below(path).next().is_none() {
            owner.map_or(&mut rest, |owner| trees.entry(owner).or_default()).insert(path.clone(), entry.clone())?;
        }
    }
    let mut shares = Vec::from_iter(trees.into_iter().map(|(name, tree)| Share { recipes: vec![name.into()], tree }));
    shares.sort_by_cached_key(|share| Reverse(share.tree.size()));
    let large = shares.partition_point(|share| share.tree.size() >= LARGE_BYTES);
    let mut small = Share { recipes: Vec::new(), tree: Tree::default() };
    for share in shares.split_off(large.min(MAX_LARGE).min(room.saturating_sub(2))) {
        small.recipes.extend(share.recipes);
        small.tree.graft(&TreePath::ROOT, &share.tree)?;
    }
    small.recipes.sort();
    shares.extend([small, Share { recipes: vec![(*own).to_owned()], tree: rest }]);
    shares.retain(|share| !share.tree.is_empty());
    Ok(shares)
}

/// The layer that turns `lower` into `upper`. `empty` is the file that marks what is removed.
pub(super) fn difference(lower: &Tree, upper: &Tree, empty: File) -> Result<Tree, TreeError> {
    let mut layer = Tree::default();
    for (path, entry) in upper.iter().filter(|(path, entry)| lower.get(path) != Some(entry)) {
        layer.insert(path.clone(), entry.clone())?;
    }
    for (path, _) in lower.iter().filter(|(path, _)| upper.get(path).is_none()) {
        // What is below a removed or replaced directory goes with it.
        if upper.get(path.parent()) == Some(&Entry::Directory) {
            layer.insert(path.parent().join(format!("{WHITEOUT}{}", path.file_name()))?, Entry::File(empty))?;
        }
    }
    Ok(layer)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::digest::FileId;
    use crate::tree::Mode;
    use crate::tree::tests::{path, tree};

    fn file(size: u64) -> File {
        File { id: FileId::from(blake3::hash(&size.to_le_bytes())), size, mode: Mode::Plain, mention: None }
    }

    #[test]
    fn the_largest_dependencies_get_layers_while_there_is_room() {
        let sizes = [("a", LARGE_BYTES), ("b", 1), ("c", 3 * LARGE_BYTES), ("d", 2), ("app", 9 * LARGE_BYTES)];
        let mut bundle = Tree::default();
        let trees = sizes.map(|(name, size)| {
            let mut own = Tree::default();
            own.insert(path(&format!("lib/{name}")), Entry::File(file(size))).unwrap();
            bundle.graft(&TreePath::ROOT, &own).unwrap();
            (name, own)
        });
        let members = Vec::from_iter(trees.iter().map(|(name, tree)| (*name, tree)));
        let names =
            |room| Vec::from_iter(by_recipe(&bundle, &members, room).unwrap().iter().map(|it| it.recipes.join("+")));
        assert_eq!(names(100), ["c", "a", "b+d", "app"]);
        assert_eq!(names(3), ["c", "a+b+d", "app"]);
    }

    #[test]
    fn a_difference_marks_only_the_top_of_what_is_removed() {
        let lower = tree(&["same/a", "gone/a/b", "replaced/a", "kept/gone", "kept/edited = 1"]);
        let upper = tree(&["same/a", "replaced = file", "kept/edited = 2", "new/a"]);
        let layer = difference(&lower, &upper, file(0)).unwrap();
        let paths = Vec::from_iter(layer.iter().map(|(path, _)| path.as_str()));
        assert_eq!(paths, [".wh.gone", "kept", "kept/.wh.gone", "kept/edited", "new", "new/a", "replaced"]);
    }
}
