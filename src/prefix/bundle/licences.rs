//! A bundle's licence files, each recipe's in `share/licenses/NAME/`.

use std::collections::BTreeSet;

use super::{BundleError, Selection, Supplier};
use crate::assembly::{CARRIED_LICENCES, DEPENDENCY_LICENCES, is_licence, is_read_me, licence_shelf};
use crate::inspect::loader::LoadReport;
use crate::report::{Message, listed, message};
use crate::tree::{Entry, Links, Tree, TreePath};

/// Adds the licences of each recipe whose code may be in the bundle, and gives a warning if some have none.
pub(super) fn add(
    bundle: &mut Tree,
    prefix: &Tree,
    load: &LoadReport,
    suppliers: &[Supplier],
    selection: &Selection,
    excluded: impl Fn(&TreePath) -> bool,
) -> Result<Option<Message>, BundleError> {
    let mut lacking = BTreeSet::new();
    for supplier in suppliers {
        if !selection.recipes.contains(supplier.name) && !may_be_compiled_in(supplier.tree, load) {
            continue;
        }
        let shelf = licence_shelf(supplier.name)?;
        let mut files = prefix.resolve(&shelf, Links::Contained).map(|real| prefix.subtree(&real)).unwrap_or_default();
        let is_lacking = |need: &&str| {
            files.get(format!("{DEPENDENCY_LICENCES}/{need}")).is_none() && !suppliers.iter().any(|it| it.name == *need)
        };
        lacking.extend(supplier.build_needs.iter().copied().filter(is_lacking).map(str::to_owned));
        if files.files().all(|(path, _)| is_read_me(path) || path.names().next() == Some(DEPENDENCY_LICENCES)) {
            // Wheels have theirs in `*.dist-info`, and debs in `share/doc`.
            let is_shelved =
                |path: &TreePath| path.within(&shelf).is_some() || path.names().next() == Some(CARRIED_LICENCES);
            let elsewhere: Vec<_> =
                supplier.tree.files().filter(|(path, _)| is_licence(path) && !is_shelved(path)).collect();
            lacking.extend(elsewhere.is_empty().then(|| supplier.name.to_owned()));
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
    let names = listed(lacking.iter().map(|name| format!("`{name}`")));
    let warning = message!("no licence file was found for {names}, so the bundle has none")
        .hint("keep it at the top of the recipe's sources, where `subdir` and `include` may have left it out");
    Ok((!lacking.is_empty()).then_some(warning))
}

/// Static and header-only libraries leave no file of their own in a bundle.
fn may_be_compiled_in(tree: &Tree, load: &LoadReport) -> bool {
    let has_binaries = load.files.iter().any(|file| tree.get(&file.path).is_some());
    tree.files().any(|(path, _)| path.as_str().ends_with(".a") && !path.as_str().ends_with(".dll.a"))
        || (!has_binaries && tree.get("include").is_some())
}
