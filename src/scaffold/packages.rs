//! The CMake packages and pkg-config files among installed files.

use std::collections::BTreeSet;

use serde::Serialize;

use super::contents::{Files, is_plain};
use crate::tree::TreePath;

/// ROCm, which has more than most, has about sixty.
const MAX_PACKAGES: usize = 256;
const MAX_FILES_PER_PACKAGE: usize = 64;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Package {
    pub name: String,
    pub kind: Finder,
    /// Where its file is in the prefix.
    pub directory: TreePath,
    /// Its imported libraries, as far as they can be read. The main one comes first.
    pub targets: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum Finder {
    #[serde(rename = "cmake")]
    CMake,
    #[serde(rename = "pkg-config")]
    PkgConfig,
}

impl Package {
    fn of_cmake(name: &str, directory: TreePath, mut targets: Vec<String>) -> Self {
        let rank = |target: &String| {
            let own = target.split_once("::").map_or(&**target, |(_, own)| own);
            (squashed(own) != squashed(name), !["runtime", "core"].contains(&own), own == target, target.len())
        };
        targets.retain(|target| is_plain(target));
        targets.sort_by_cached_key(|target| (rank(target), target.clone()));
        targets.dedup();
        Self { name: name.to_owned(), kind: Finder::CMake, directory, targets }
    }

    fn of_pkg_config(name: &str, directory: TreePath) -> Self {
        Self { name: name.to_owned(), kind: Finder::PkgConfig, directory, targets: Vec::new() }
    }

    /// Its directory, unless it is found there through the toolchain file on every system. CMake
    /// searches `lib64` only off Debian, and `lib/x86_64-linux-gnu` only on it.
    pub(super) fn hidden_directory(&self, has_usr: bool) -> Option<&TreePath> {
        let directory = &self.directory;
        let inside = directory.as_str().strip_prefix("usr/").filter(|_| has_usr).unwrap_or(directory.as_str());
        let names: Vec<_> = inside.split('/').filter(|name| !name.is_empty()).collect();
        let is_found = match self.kind {
            Finder::CMake => is_searched(&names, &self.name),
            Finder::PkgConfig => {
                matches!(
                    names[..],
                    ["lib" | "share", "pkgconfig"] | ["lib", "x86_64-linux-gnu" | "aarch64-linux-gnu", "pkgconfig"]
                ) || directory.as_str() == "lib64/pkgconfig"
            }
        };
        (!is_found).then_some(directory)
    }
}

/// The search procedure of `find_package`, as CMake 3.7 and later have it.
fn is_searched(directory: &[&str], package: &str) -> bool {
    let is_own = |name: &str| name.to_ascii_lowercase().starts_with(&package.to_ascii_lowercase());
    let below_top = |names: &[&str]| match names {
        [] | ["cmake" | "CMake"] => true,
        ["lib" | "share", "cmake", own] | ["lib" | "share", own] | ["lib" | "share", own, "cmake" | "CMake"] => {
            is_own(own)
        }
        _ => false,
    };
    below_top(directory) || matches!(directory, [own, rest @ ..] if is_own(own) && below_top(rest))
}

/// The package that a file of this name configures.
pub(super) fn configured_by(file: &str) -> Option<&str> {
    let lower = file.strip_suffix("-config.cmake").filter(|name| !name.contains(char::is_uppercase));
    let name = lower.or_else(|| file.strip_suffix("Config.cmake"))?;
    Some(name).filter(|name| is_plain(name) && name.starts_with(char::is_alphanumeric) && *name != "FindPkg")
}

/// CMake's packages or, with none, pkg-config's.
pub(super) fn of_prebuilt(files: &Files, names: &[&str]) -> Vec<Package> {
    Some(of_cmake(files, names)).filter(|found| !found.is_empty()).unwrap_or_else(|| of_pkg_config(files, names))
}

pub(super) fn of_pkg_config(files: &Files, names: &[&str]) -> Vec<Package> {
    let package = |path: &TreePath| {
        let name = path.file_name().strip_suffix(".pc").filter(|name| is_plain(name))?;
        Some(Package::of_pkg_config(name, path.parent()))
    };
    ranked(files.own().filter_map(package).collect(), names)
}

pub(super) fn of_cmake(files: &Files, names: &[&str]) -> Vec<Package> {
    let package = |path: &TreePath| Some(Package::of_cmake(configured_by(path.file_name())?, path.parent(), vec![]));
    let with_targets = |package: Package| {
        let targets = targets(files, &package.directory, &package.name);
        Package::of_cmake(&package.name, package.directory, targets)
    };
    ranked(files.own().filter_map(package).collect(), names).into_iter().map(with_targets).collect()
}

/// One package of each name, and first those that are called like one of `names`.
fn ranked(mut packages: Vec<Package>, names: &[&str]) -> Vec<Package> {
    packages.sort_by_cached_key(|package| {
        let directory = &package.directory;
        let is_debug = directory.names().any(|name| name.eq_ignore_ascii_case("debug"));
        (
            distance(&package.name, names),
            is_debug,
            package.hidden_directory(true).is_some(),
            directory.names().count(),
            package.name.len(),
        )
    });
    let mut seen = BTreeSet::new();
    packages.retain(|package| seen.insert(package.name.to_ascii_lowercase()));
    packages.truncate(MAX_PACKAGES);
    packages
}

/// 0 if it is one of `names` but for its style, 1 if it holds one or one holds it, and otherwise 2.
pub(super) fn distance(name: &str, names: &[&str]) -> u8 {
    let name = squashed(name);
    let others = names.iter().map(|other| squashed(other.strip_suffix("-dev").unwrap_or(other)));
    let to =
        |other: String| if name == other { 0 } else { 2 - u8::from(name.contains(&other) || other.contains(&name)) };
    others.map(to).min().unwrap_or(2)
}

fn squashed(name: &str) -> String {
    name.strip_prefix("lib").unwrap_or(name).to_lowercase().replace(|c: char| !c.is_alphanumeric(), "")
}

/// The libraries that the package's file, and the files beside it that it draws on, define.
fn targets(files: &Files, directory: &TreePath, package: &str) -> Vec<String> {
    let beside = files.tree.children(directory).map(|(path, _)| path).filter(|path| path.as_str().ends_with(".cmake"));
    let beside: Vec<_> = beside.collect();
    let configs: Vec<_> = beside.iter().filter_map(|path| Some((configured_by(path.file_name())?, *path))).collect();
    let config = configs.iter().find(|(name, _)| *name == package).map(|(_, path)| files.text(path.as_str()));
    // Where packages share a directory, each has the files that are called like it or that it names.
    let is_own = |path: &&&TreePath| {
        configs.len() == 1
            || path.file_name().to_lowercase().starts_with(&package.to_lowercase())
            || config.as_ref().is_some_and(|text| text.contains(&format!("/{}", path.file_name())))
    };
    let calls = beside.iter().filter(is_own).take(MAX_FILES_PER_PACKAGE).flat_map(|path| files.calls(path.as_str()));
    let imports = calls.filter(|call| {
        call.name == "add_library"
            && call.words.iter().any(|word| word == "IMPORTED" || word == "ALIAS")
            && is_plain(&call.words[0])
    });
    let (certain, possible): (Vec<_>, Vec<_>) = imports.partition(|call| call.is_certain);
    (if certain.is_empty() { possible } else { certain })
        .into_iter()
        .map(|mut call| call.words.swap_remove(0))
        .collect()
}
