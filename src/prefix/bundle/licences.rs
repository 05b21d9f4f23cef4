//! A bundle's licence files, each recipe's in `share/licenses/NAME/`.

use std::collections::BTreeSet;

use super::{BundleError, Selection};
use crate::assembly::{CARRIED_LICENCES, DEPENDENCY_LICENCES, is_licence, is_read_me, licence_shelf};
use crate::inspect::loader::LoadReport;
use crate::prefix::Members;
use crate::tree::{Entry, Links, Tree, TreePath};

/// Adds the licences of each recipe whose code may be in the bundle, and gives the recipes that have none.
pub(super) fn add(
    bundle: &mut Tree,
    prefix: &Tree,
    load: &LoadReport,
    members: &Members,
    selection: &Selection,
    excluded: impl Fn(&TreePath) -> bool,
) -> Result<BTreeSet<String>, BundleError> {
    let mut lacking = BTreeSet::new();
    for (step, outcome) in members {
        if !selection.recipes.contains(step.name()) && !may_be_compiled_in(&outcome.tree, load) {
            continue;
        }
        let shelf = licence_shelf(step.name())?;
        let mut files = prefix.resolve(&shelf, Links::Contained).map(|real| prefix.subtree(&real)).unwrap_or_default();
        let build_needs = step.stage().into_iter().flat_map(|stage| &stage.build_needs).map(|need| need.name());
        let is_lacking = |need: &&str| {
            files.get(format!("{DEPENDENCY_LICENCES}/{need}")).is_none()
                && !members.iter().any(|(it, _)| it.name() == *need)
        };
        lacking.extend(build_needs.filter(is_lacking).map(str::to_owned));
        if files.files().all(|(path, _)| is_read_me(path) || path.names().next() == Some(DEPENDENCY_LICENCES)) {
            // Wheels have theirs in `*.dist-info`, and debs in `share/doc`.
            let is_shelved =
                |path: &TreePath| path.within(&shelf).is_some() || path.names().next() == Some(CARRIED_LICENCES);
            let elsewhere: Vec<_> =
                outcome.tree.files().filter(|(path, _)| is_licence(path) && !is_shelved(path)).collect();
            lacking.extend(elsewhere.is_empty().then(|| step.name().to_owned()));
            for (path, file) in elsewhere.into_iter().filter(|(path, _)| !excluded(path)) {
                files.insert(path.clone(), Entry::File(*file))?;
            }
        }
        for (name, _) in files.iter() {
            let path = shelf.join(name)?;
            let file = prefix.follow_file(&path, Links::Contained).or(files.follow_file(name, Links::Contained));
            let place = bundle.resolve(&path, Links::Contained).filter(|it| bundle.get(it).is_none());
            if let Some((place, file)) = place.zip(file).filter(|_| !excluded(&path)) {
                bundle.insert(place, Entry::File(*file))?;
            }
        }
    }
    Ok(lacking)
}

/// Static and header-only libraries leave no file of their own in a bundle.
fn may_be_compiled_in(tree: &Tree, load: &LoadReport) -> bool {
    let has_binaries = load.files.iter().any(|file| tree.get(&file.path).is_some());
    tree.files().any(|(path, _)| path.as_str().ends_with(".a") && !path.as_str().ends_with(".dll.a"))
        || (!has_binaries && tree.get("include").is_some())
}
