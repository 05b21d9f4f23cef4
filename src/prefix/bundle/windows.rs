//! A bundle's layout on Windows, which looks for DLLs beside the program before all else. DLLs look
//! for their plug-ins and data beside themselves, so those go along. A link becomes a copy.

use std::collections::{BTreeSet, HashMap};

use super::BundleError;
use super::select::Selection;
use crate::inspect::loader::{LoadReport, Supply};
use crate::tree::{Entry, Links, Tree, TreePath};

/// Each directory of a program gets what is chosen from `bin/` and `lib/`, and any other DLL that
/// would be out of reach. The rest stays where it is.
pub(super) fn beside_programs(prefix: &Tree, load: &LoadReport, selection: &Selection) -> Result<Tree, BundleError> {
    let executables = load.files.iter().filter(|file| file.is_program).map(|file| &file.path);
    let programs: BTreeSet<_> = executables.filter(|path| selection.programs.contains(path)).collect();
    let mut homes: BTreeSet<_> = programs.iter().map(|program| program.parent()).collect();
    if homes.is_empty() {
        homes.insert(TreePath::new("bin")?);
    }
    let astray = out_of_reach(load, selection);

    let (mut bundle, mut taken) = (Tree::default(), HashMap::new());
    for path in &selection.paths {
        let Some(file) = prefix.follow_file(path, Links::Contained) else { continue };
        let in_home = match path.as_str().split_once('/') {
            _ if programs.contains(path) => None,
            _ if astray.contains(path) => Some(path.file_name()),
            Some(("bin" | "lib", rest)) => Some(rest),
            _ => None,
        };
        let places = match in_home {
            Some(rest) => homes.iter().map(|home| home.join(rest)).collect::<Result<_, _>>()?,
            None => vec![path.clone()],
        };
        for place in places {
            match taken.insert(place.as_str().to_lowercase(), (path, file.id)) {
                None => bundle.insert(place, Entry::File(*file))?,
                Some((_, other)) if other == file.id => {}
                Some((other, _)) => return Err(BundleError::Clash { paths: [other.clone(), path.clone()], place }),
            }
        }
    }
    Ok(bundle)
}

/// The DLLs that are neither in `bin/` or `lib/` nor beside a file that imports them, with those
/// that they import or name from beside themselves.
fn out_of_reach<'a>(load: &'a LoadReport, selection: &'a Selection) -> BTreeSet<&'a TreePath> {
    let mut astray = BTreeSet::new();
    loop {
        let before = astray.len();
        for (importer, need) in load.needs().filter(|(file, _)| selection.paths.contains(&file.path)) {
            match &need.supply {
                Supply::Unreachable { file, .. } => astray.insert(file),
                Supply::Prefix { file } if astray.contains(&importer.path) => astray.insert(file),
                _ => false,
            };
        }
        for (library, by) in &selection.named {
            if astray.contains(by) && library.parent() == by.parent() {
                astray.insert(library);
            }
        }
        if astray.len() == before {
            return astray;
        }
    }
}
