//! Licence and read-me files. Nearly every package has some at its top, under the same few names,
//! so they are kept apart rather than called conflicts.

use std::collections::BTreeMap;

use crate::recipe::Globs;
use crate::source::reshape::Reshaped;
use crate::tree::{Entry, Links, Tree, TreeError, TreePath};

const STARTS: [&str; 10] = [
    "license",
    "licence",
    "copying",
    "copyright",
    "notice",
    "readme",
    "eula",
    "thirdparty",
    "third_party",
    "third-party",
];

/// Those directly in `directory`, and the links from one of their names to another.
fn notices(tree: &Tree, directory: &TreePath) -> Vec<(TreePath, Entry)> {
    let is_notice = |name: &str| STARTS.iter().any(|start| name.to_ascii_lowercase().starts_with(start));
    let is_text = |path: &TreePath, entry: &Entry| match entry {
        Entry::Symlink(target) => {
            is_notice(target) && !target.contains('/') && tree.follow_file(path, Links::Contained).is_some()
        }
        other => other.as_file().is_some(),
    };
    let found = tree.children(directory).filter(|(path, entry)| is_notice(path.file_name()) && is_text(path, entry));
    found.map(|(path, entry)| (path.clone(), entry.clone())).collect()
}

/// The tree with its top-level notices in `share/licenses/NAME/`, if it has any. One whose name is taken
/// there by another text gets a number, as `LICENSE.2`.
pub(super) fn shelve_licences(name: &str, tree: &Tree) -> Result<Option<Tree>, TreeError> {
    let notices = notices(tree, &TreePath::ROOT);
    let shelf = tree.resolve(super::licence_shelf(name)?, Links::Contained).filter(|_| !notices.is_empty());
    let Some(shelf) = shelf else { return Ok(None) };
    let text = |path: &str| tree.follow_file(path, Links::Contained).map(|file| file.id);
    let free_name = |notice: &str| {
        let is_free = |name: &String| {
            let place = format!("{shelf}/{name}");
            (name == notice || tree.get(name).is_none()) && (tree.get(&place).is_none() || text(&place) == text(notice))
        };
        let numbered = (2..).map(|number| format!("{notice}.{number}"));
        std::iter::once(notice.to_owned()).chain(numbered).find(is_free).expect("numbers do not run out")
    };
    let (mut shelved, mut places) = (tree.clone(), BTreeMap::new());
    for (path, entry) in notices {
        let place = shelf.join(free_name(path.as_str()))?;
        shelved.remove(&path);
        // Any file there has the same text, and may be what this links to.
        if tree.get(&place).and_then(Entry::as_file).is_none() {
            shelved.insert(place.clone(), entry)?;
        }
        places.insert(path, place);
    }
    // A link that has moved, or that led through a notice, must lead to the same file.
    let moved = |path: &TreePath| places.get(path).unwrap_or(path).clone();
    for (link, _) in tree.iter().filter(|(_, entry)| matches!(entry, Entry::Symlink(_))) {
        let target = tree.resolve(link, Links::Contained).filter(|it| tree.get(it).is_some());
        let (link, Some(target)) = (moved(link), target.map(|target| moved(&target))) else { continue };
        let is_link = matches!(shelved.get(&link), Some(Entry::Symlink(_)));
        if is_link && link != target && shelved.resolve(&link, Links::Contained).as_ref() != Some(&target) {
            shelved.insert(link.clone(), Entry::Symlink(target.relative_from(&link.parent())))?;
        }
    }
    Ok(Some(shelved))
}

/// The trees of one recipe's sources. A notice that differs from an earlier source's of the same
/// name takes its own source's number, as `LICENSE.2`, unless `overrides` lets it win.
pub fn number_notices(sources: Vec<Reshaped>, overrides: &Globs) -> Result<Vec<Tree>, TreeError> {
    let (mut trees, mut earliest) = (Vec::new(), BTreeMap::new());
    for (number, Reshaped { mut tree, into, .. }) in (1..).zip(sources) {
        for (path, entry) in notices(&tree, &into) {
            if *earliest.entry(path.clone()).or_insert_with(|| entry.clone()) != entry && !overrides.matches(&path) {
                tree.remove(&path);
                tree.insert(TreePath::new(&format!("{path}.{number}"))?, entry)?;
            }
        }
        trees.push(tree);
    }
    Ok(trees)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tree::tests::tree;

    #[test]
    fn top_level_notices_are_shelved_by_recipe() {
        let shelved = shelve_licences("ort", &tree(&["LICENSE = l", "COPYING -> LICENSE", "docs/README = d"]));
        let expected = ["share/licenses/ort/LICENSE = l", "share/licenses/ort/COPYING -> LICENSE", "docs/README = d"];
        assert_eq!(shelved.unwrap(), Some(tree(&expected)));
    }

    #[test]
    fn a_notice_never_replaces_another_on_the_shelf() {
        let shelf = |top: &[&str], own: &str| {
            let own = format!("share/licenses/x/{own}");
            let shelved = shelve_licences("x", &tree(&[top, &[&own]].concat())).unwrap().unwrap();
            shelved.subtree(&TreePath::new("share/licenses/x").unwrap())
        };
        let both = shelf(&["LICENSE = top", "COPYING -> LICENSE"], "LICENSE = own");
        assert_eq!(both, tree(&["LICENSE = own", "LICENSE.2 = top", "COPYING -> LICENSE.2"]));
        assert_eq!(shelf(&["LICENSE = same"], "LICENSE = same"), tree(&["LICENSE = same"]));
        assert_eq!(shelf(&["LICENSE = top"], "LICENSE -> ../../../LICENSE"), tree(&["LICENSE = top"]));
        let linked = shelf(&["LICENSE = top"], "COPYING -> ../../../LICENSE");
        assert_eq!(linked, tree(&["LICENSE = top", "COPYING -> LICENSE"]));
        let back = shelf(&["COPYING -> LICENSE", "LICENSE -> share/licenses/x/COPYING"], "COPYING = own");
        assert_eq!(back, tree(&["COPYING = own"]));
        let chain = shelf(&["COPYING -> LICENSE", "LICENSE -> doc/MIT", "doc/MIT = m"], "own = o");
        assert_eq!(chain, tree(&["own = o", "COPYING -> ../../../doc/MIT"]));
    }
}
