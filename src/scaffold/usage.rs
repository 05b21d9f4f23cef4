//! The lines that a user's `CMakeLists.txt` needs, for a target called `app`.

use std::collections::BTreeSet;

use super::contents::{is_aside, is_plain};
use super::names::HEADER_EXTENSIONS;
use super::packages::{Finder, Package, distance};
use crate::report::listed;
use crate::tree::{Links, Tree, TreePath};

/// How many other targets, and how many other packages, are named.
const SHOWN: usize = 8;
const NO_TARGET: &str = "# forge found no target in this package; its manual says what to link";

/// For a project that is configured with the prefix's toolchain file.
pub(super) fn in_prefix(packages: &[Package]) -> String {
    lines(packages, |_| String::new())
}

/// For a build in a base, whose packages no toolchain file points at.
pub(super) fn in_base(packages: &[Package]) -> String {
    let directory =
        |package: &Package| Some(package.directory.clone()).filter(|directory| is_plain(directory.as_str()));
    lines(packages, |package| directory(package).map(|directory| format!(" PATHS /{directory}")).unwrap_or_default())
}

/// The first package is used, and the others are comments.
fn lines(packages: &[Package], place: impl Fn(&Package) -> String) -> String {
    let Some((main, others)) = packages.split_first() else { return String::new() };
    let find = |package: &Package| match package.kind {
        Finder::CMake => format!("find_package({} CONFIG REQUIRED{})", package.name, place(package)),
        Finder::PkgConfig => {
            format!("pkg_check_modules({} REQUIRED IMPORTED_TARGET {})", variable(&package.name), package.name)
        }
    };
    let mut lines = match main.kind {
        Finder::CMake => vec![find(main), main.targets.first().map_or(NO_TARGET.to_owned(), |target| link(target))],
        Finder::PkgConfig => {
            vec![
                "find_package(PkgConfig REQUIRED)".to_owned(),
                find(main),
                link(&format!("PkgConfig::{}", variable(&main.name))),
            ]
        }
    };
    lines.extend(commented("Other targets", main.targets.iter().skip(1).cloned().collect()));
    lines.extend(commented("Other packages", others.iter().map(find).collect()));
    lines.join("\n") + "\n"
}

fn commented(heading: &str, items: Vec<String>) -> Vec<String> {
    let heading = (!items.is_empty()).then(|| format!("# {heading}:"));
    let more = (items.len() > SHOWN).then(|| format!("#   and {} more, which --json lists", items.len() - SHOWN));
    heading.into_iter().chain(items.iter().take(SHOWN).map(|item| format!("#   {item}"))).chain(more).collect()
}

/// For headers and a library that come with no package.
pub(super) fn of_plain_library(tree: &Tree, recipe: &str, names: &[&str]) -> String {
    let paths = || tree.iter().map(|(path, _)| path).filter(|path| is_plain(path.as_str()) && !is_aside(path));
    let exists = |path: &&TreePath| tree.follow_file(path, Links::Contained).is_some();
    let headers = paths().filter(exists).filter_map(|path| {
        let (stem, extension) = path.file_name().rsplit_once('.')?;
        let start = format!("/{path}").find("/include/").filter(|_| HEADER_EXTENSIONS.contains(&extension))?;
        let end = start + "include".len();
        // Debian keeps some headers in a directory for each processor, which compilers search.
        let multiarch = path.as_str()[end + 1..].split_once('/').filter(|(name, _)| name.ends_with("-linux-gnu"));
        let (directory, header) = path.as_str().split_at(end + multiarch.map_or(0, |(name, _)| name.len() + 1));
        Some(((distance(stem, names), path.names().count()), &header[1..], directory))
    });
    let Some((_, header, include)) = headers.min() else { return String::new() };
    let like_header = [header.rsplit(['/', '.']).nth(1).unwrap_or(header)];
    let libraries = paths().filter(exists).filter_map(|path| {
        let file = path.file_name();
        let (stem, name) = match file.rsplit_once('.')? {
            (stem, "so" | "a") => (stem, stem.strip_prefix("lib")?),
            (stem, "lib") => (stem, stem),
            // A wheel has no links, so its library has only the name with the version.
            _ => (file.split_once(".so.")?.0, file),
        };
        let rank =
            (distance(stem, names), distance(stem, &like_header), path.names().count(), stem.len(), name == file);
        Some((rank, name, stem, path.parent_str()))
    });
    let (mut libraries, mut seen) = (Vec::from_iter(libraries), BTreeSet::new());
    libraries.sort();
    libraries.retain(|(_, _, stem, _)| seen.insert(*stem));
    let name = variable(recipe);
    let suffix = |directory: &str| match directory {
        "" | "include" | "lib" => String::new(),
        _ => format!(" PATH_SUFFIXES {directory}"),
    };
    let mut text = format!("find_path({name}_INCLUDE_DIR {header}{} REQUIRED)\n", suffix(include));
    text += &format!("target_include_directories(app PRIVATE ${{{name}_INCLUDE_DIR}})\n");
    if let Some((_, library, _, directory)) = libraries.first() {
        text += &format!("find_library({name}_LIBRARY {library}{} REQUIRED)\n", suffix(directory));
        text += &(link(&format!("${{{name}_LIBRARY}}")) + "\n");
    }
    // With no package to say which is the main one, its name is all there is to go by.
    if libraries.len() > 1 {
        let more = if libraries.len() > SHOWN + 1 { " and more" } else { "" };
        text += &format!("# Other libraries: {}{more}\n", listed(libraries.iter().skip(1).take(SHOWN).map(|it| it.1)));
    }
    text
}

fn link(target: &str) -> String {
    format!("target_link_libraries(app PRIVATE {target})")
}

fn variable(name: &str) -> String {
    name.to_ascii_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_")
}
