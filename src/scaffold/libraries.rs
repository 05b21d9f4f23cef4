//! Shared libraries that lie where a program that links the source would not find them at run time.

use std::collections::BTreeSet;

use super::contents::{Files, is_aside};
use super::names::extension;
use crate::inspect::InspectError;
use crate::inspect::loader::{self, Supply};
use crate::tree::{Links, TreePath};

/// The directories whose `*.so*` belong in `lib/` too, as Intel's TBB does. CMake gives a program
/// the run path of the libraries that it links, and not of those that they need.
pub(super) fn out_of_reach(files: &Files) -> Result<Vec<TreePath>, InspectError> {
    let load = loader::check(files.store, &files.tree)?;
    let needed = load.needs().filter(|(by, _)| !by.is_program && !is_aside(&by.path));
    let directories = needed.filter_map(|(by, need)| match &need.supply {
        Supply::Unreachable { file, .. } if file.parent() != by.path.parent() && is_shared_object(file) => {
            Some(file.parent())
        }
        _ => None,
    });
    let lib = TreePath::new("lib").expect("it is a plain name");
    let lib = files.tree.resolve(&lib, Links::Contained).unwrap_or(lib);
    let mut taken = BTreeSet::from_iter(files.tree.children(&lib).map(|(path, _)| path.file_name()));
    let fits = |directory: &TreePath| {
        let libraries = files.tree.children(directory).map(|(path, _)| path).filter(|path| is_shared_object(path));
        let names = BTreeSet::from_iter(libraries.map(TreePath::file_name));
        let is_free = !is_on_run_path(directory) && names.is_disjoint(&taken);
        taken.extend(names.into_iter().filter(|_| is_free));
        is_free
    };
    Ok(BTreeSet::from_iter(directories).into_iter().filter(fits).collect())
}

/// The directories that Windows needs on `PATH`, beyond `bin` and `lib`. None, if two have a DLL of
/// one name: they are for different processors, and a person must choose.
pub(super) fn dll_directories(files: &Files) -> BTreeSet<TreePath> {
    let is_debug = |path: &TreePath| path.names().any(|name| name.eq_ignore_ascii_case("debug"));
    let dlls = files.own().filter(|path| extension(path.file_name()).as_deref() == Some("dll") && !is_debug(path));
    let (mut names, mut directories) = (BTreeSet::new(), BTreeSet::new());
    for dll in dlls {
        if !names.insert(dll.file_name().to_lowercase()) {
            return BTreeSet::new();
        }
        directories.extend(Some(dll.parent()).filter(|directory| !["bin", "lib"].contains(&directory.as_str())));
    }
    directories
}

fn is_shared_object(path: &TreePath) -> bool {
    path.file_name().contains(".so")
}

fn is_on_run_path(directory: &TreePath) -> bool {
    let names = Vec::from_iter(directory.names().skip_while(|name| *name == "usr"));
    matches!(names[..], ["lib" | "lib64"] | ["lib", "x86_64-linux-gnu" | "aarch64-linux-gnu"])
}
