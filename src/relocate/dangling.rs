//! Paths that a prefix's CMake packages and pkg-config files name, and that lead nowhere.

use std::collections::BTreeSet;
use std::fmt;

use rayon::prelude::*;
use serde::Serialize;

use super::pieces::contains;
use super::pkgconfig::{Flags, Named};
use super::{MAX_PARSED_BYTES, PREFIX, RelocateError, cmake, imported, inside, pkgconfig};
use crate::store::Contents;
use crate::tree::{File, Links, Tree, TreePath};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct Finding {
    /// The file that names the path.
    pub file: TreePath,
    /// From the top of the prefix if it is missing, and absolute if it is unmapped.
    pub path: String,
    pub problem: Problem,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Problem {
    /// A `move` or a `link` in the recipe mends it.
    Missing,
    /// A `relocate` or a `substitute` in the recipe mends it.
    Unmapped,
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { file, path, problem } = self;
        match problem {
            Problem::Missing => write!(f, "`{file}` names `{path}`, which is not in the prefix"),
            Problem::Unmapped => write!(f, "`{file}` names `{path}`, which could not be mapped into the prefix"),
        }
    }
}

/// The files of CMake packages, and the `.pc` files that pkg-config would find.
pub(super) fn package_files(tree: &Tree) -> Vec<(&TreePath, &File)> {
    let is_config = |path: &&TreePath| ["Config.cmake", "-config.cmake"].iter().any(|end| path.as_str().ends_with(end));
    let packages: BTreeSet<_> =
        tree.files().map(|(path, _)| path).filter(is_config).map(TreePath::parent_str).collect();
    let is_read = |path: &TreePath| match path.parent_str() {
        // CMake's own modules are no package, though some are named like one.
        directory if cmake::is_one(path) => packages.contains(directory) && !directory.ends_with("/Modules"),
        directory => pkgconfig::is_one(path) && (directory.ends_with("pkgconfig") || directory.ends_with("pkg-config")),
    };
    tree.files().filter(|(path, file)| is_read(path) && file.size <= MAX_PARSED_BYTES).collect()
}

/// Checks a composed tree. The findings are in order.
pub fn dangling(contents: &dyn Contents, tree: &Tree) -> Result<Vec<Finding>, RelocateError> {
    let check = |&(path, file): &(&TreePath, &File)| -> Result<Vec<_>, RelocateError> {
        Ok(named(contents, tree, path, file)?.iter().filter_map(|named| judge(tree, path, named)).collect())
    };
    let findings = package_files(tree).par_iter().map(check).collect::<Result<Vec<_>, _>>()?;
    Ok(findings.into_iter().flatten().collect::<BTreeSet<_>>().into_iter().collect())
}

fn named(contents: &dyn Contents, tree: &Tree, path: &TreePath, file: &File) -> Result<Vec<Named>, RelocateError> {
    let text = contents.read(file)?;
    if pkgconfig::is_one(path) {
        let mut flags = Flags::read(&String::from_utf8_lossy(&text), path);
        if !flags.libraries.is_empty() {
            flags.include_directories.append(&mut flags.library_directories);
        }
        return Ok(flags.include_directories);
    }
    if !contains(&text, "IMPORTED_") && !contains(&text, "INTERFACE_INCLUDE_DIRECTORIES") {
        return Ok(vec![]);
    }
    let includer = path.as_str().rsplit_once('-').map(|(stem, _)| format!("{stem}.cmake"));
    let includer = includer.and_then(|name| tree.get(name)?.as_file()).filter(|file| file.size <= MAX_PARSED_BYTES);
    let import_prefix = match includer {
        Some(includer) => imported::read(&contents.read(includer)?, path, None).import_prefix,
        None => None,
    };
    Ok(imported::read(&text, path, import_prefix.as_deref()).paths)
}

fn judge(tree: &Tree, file: &TreePath, named: &Named) -> Option<Finding> {
    let finding = |path: &str, problem| Some(Finding { file: file.clone(), path: path.to_owned(), problem });
    let exists = |path: &str| inside(path, PREFIX).is_some_and(|place| tree.follow(place, Links::Contained).is_some());
    let plain = imported::collapsed(&named.path);
    if !named.path.starts_with('/') || exists(&named.path) || exists(&plain) {
        return None;
    }
    if let Some(place) = inside(&plain, PREFIX).or(inside(&named.path, PREFIX)) {
        return finding(place, Problem::Missing);
    }
    // A package may well use a library of the distribution.
    let is_in = |directory| inside(&plain, directory).is_some();
    let is_the_systems = ["/usr", "/lib", "/lib64"].into_iter().any(is_in) && !is_in("/usr/local");
    if is_the_systems && !named.is_own { None } else { finding(&plain, Problem::Unmapped) }
}
