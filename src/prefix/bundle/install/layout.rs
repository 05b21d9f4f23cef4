//! Where the chosen files go among the installed ones.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use crate::inspect::loader::LoadReport;
use crate::prefix::bundle::Selection;
use crate::tree::{Entry, Links, Tree, TreeError, TreePath};

/// `linked` with a copy of each file under the names that it is opened by, and under no other.
pub(super) fn without_links(
    prefix: &Tree,
    load: &LoadReport,
    selection: &Selection,
    linked: &Tree,
) -> Result<Tree, TreeError> {
    let needs = load.needs().filter(|(file, _)| linked.get(&file.path).is_some());
    let needed: HashSet<_> = needs.map(|(_, need)| need.name.as_str()).collect();
    let links = linked.iter().map(|(path, _)| path).filter(|path| needed.contains(path.file_name()));
    let mut names = BTreeMap::<_, BTreeSet<_>>::new();
    for name in selection.paths.iter().chain(links) {
        if let Some(real) = prefix.resolve(name, Links::Contained) {
            names.entry(real).or_default().insert(name);
        }
    }
    let mut tree = Tree::default();
    for (real, names) in &names {
        let Some(file) = prefix.get(real).and_then(Entry::as_file) else { continue };
        // Such as `libx.so.1.2.3`, where `libx.so.1` is taken.
        let is_spare = !needed.contains(real.file_name())
            && names.iter().any(|name| real.file_name().starts_with(&format!("{}.", name.file_name())));
        for name in names.iter().filter(|name| **name != real || !is_spare) {
            tree.insert((*name).clone(), Entry::File(*file))?;
        }
    }
    Ok(tree)
}

/// On Windows, `homes` are the directories of the project's binaries, and each gets what a bundle has in `bin/`.
pub(super) fn at_destination(
    chosen: &Tree,
    destination: &TreePath,
    homes: Option<BTreeSet<TreePath>>,
) -> Result<Tree, TreeError> {
    let (bin, mut rest, mut tree) = (TreePath::new("bin")?, chosen.clone(), Tree::default());
    for home in homes.iter().flatten() {
        rest.remove(&bin);
        tree.graft(home, &chosen.subtree(&bin))?;
    }
    if rest.files().next().is_some() {
        tree.graft(destination, &rest)?;
    }
    Ok(tree)
}
