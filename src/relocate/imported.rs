//! The paths and links that a CMake package gives its imported targets, found without running CMake.
//!
//! Only what is certain counts: a command under a condition is passed over, and so is a path with
//! a variable whose value is not known.

use std::collections::HashMap;

use super::PREFIX;
use super::links::Link;
use super::pkgconfig::Named;
use crate::cmake::{self, Blocks, expand};
use crate::tree::TreePath;

const IMPORT_PREFIX: &str = "_IMPORT_PREFIX";

#[derive(Default)]
pub(super) struct Imported {
    pub paths: Vec<Named>,
    pub links: Vec<Link>,
    /// What `x-targets.cmake` hands to the `x-targets-release.cmake` that it includes.
    pub import_prefix: Option<String>,
}

pub(super) fn read(text: &[u8], file: &TreePath, import_prefix: Option<&str>) -> Imported {
    let mut variables = HashMap::from([
        ("CMAKE_CURRENT_LIST_FILE".to_owned(), format!("{PREFIX}/{file}")),
        ("CMAKE_CURRENT_LIST_DIR".to_owned(), format!("{PREFIX}/{}", file.parent_str())),
    ]);
    variables.extend(import_prefix.map(|value| (IMPORT_PREFIX.to_owned(), value.to_owned())));
    let mut imported = Imported::default();
    let mut blocks = Blocks::default();
    for command in cmake::commands(text) {
        let words = command.words(text);
        let words: Vec<&str> = words.iter().map(AsRef::as_ref).collect();
        if blocks.follow(&command.name, &words) {
            continue;
        }
        let is_certain = blocks.are_certain();
        match (command.name.as_str(), &words[..]) {
            // CMake's guards for a prefix of `/` and for a moved `/usr` change nothing here.
            ("set", [IMPORT_PREFIX, ..]) if !is_certain => {}
            ("set" | "get_filename_component", [name, rest @ ..]) => {
                match value(&command.name, rest, &variables).filter(|_| is_certain) {
                    Some(value) => drop(variables.insert((*name).to_owned(), value)),
                    None => drop(variables.remove(*name)),
                }
                imported.import_prefix = variables.get(IMPORT_PREFIX).cloned().or(imported.import_prefix);
            }
            ("set_target_properties" | "set_property", _) if is_certain => {
                for pair in words.windows(2).filter(|pair| names_paths(pair[0])) {
                    for item in pair[1].split(';').filter(|item| !item.contains(['<', '>', '\\'])) {
                        let is_own = item.starts_with("${_IMPORT_PREFIX}");
                        let paths = expand(item, &variables).unwrap_or_default();
                        let paths = paths.split(';').filter(|path| !path.contains(['$', '>']));
                        imported.paths.extend(paths.map(|path| Named { path: path.to_owned(), is_own }));
                    }
                }
                for pair in words.windows(2).filter(|pair| names_links(pair[0])) {
                    let items = pair[1].split(';').filter_map(|item| expand(in_release_builds(item)?, &variables));
                    items.for_each(|items| imported.links.extend(items.split(';').filter_map(Link::of_item)));
                }
            }
            ("find_dependency", [name, ..]) if is_certain => imported.links.push(Link::Package((*name).to_owned())),
            // Any other command may write to a variable that it names.
            _ => words.iter().for_each(|word| drop(variables.remove(*word))),
        }
    }
    imported
}

fn names_paths(property: &str) -> bool {
    property.starts_with("IMPORTED_LOCATION")
        || property.starts_with("IMPORTED_IMPLIB")
        || property == "INTERFACE_INCLUDE_DIRECTORIES"
}

fn names_links(property: &str) -> bool {
    property == "INTERFACE_LINK_LIBRARIES" || property.starts_with("IMPORTED_LINK_INTERFACE_LIBRARIES")
}

/// `item` without the generator expressions that CMake writes around private and optimized links.
/// `None` if it has another.
fn in_release_builds(item: &str) -> Option<&str> {
    let wrappers = [r"\$<LINK_ONLY:", r"\$<\$<NOT:\$<CONFIG:DEBUG>>:"];
    let item = wrappers
        .iter()
        .fold(item, |item, start| item.strip_prefix(start).and_then(|rest| rest.strip_suffix('>')).unwrap_or(item));
    (!item.contains(['<', '>', '\\'])).then_some(item)
}

fn value(command: &str, words: &[&str], variables: &HashMap<String, String>) -> Option<String> {
    match (command, words) {
        ("set", [value]) => expand(value, variables),
        ("get_filename_component", [path, mode]) => {
            let path = expand(path, variables).filter(|path| path.starts_with('/'))?;
            match *mode {
                "PATH" | "DIRECTORY" => Some(path.trim_end_matches('/').rsplit_once('/')?.0.to_owned()),
                "ABSOLUTE" => Some(collapsed(&path)),
                "REALPATH" => Some(path),
                _ => None,
            }
        }
        _ => None,
    }
}

/// An absolute path without its `.` and `..`, whatever symlinks lie on the way.
pub(super) fn collapsed(path: &str) -> String {
    let mut names = vec![];
    for name in path.split('/') {
        match name {
            "" | "." => {}
            ".." => drop(names.pop()),
            name => names.push(name),
        }
    }
    format!("/{}", names.join("/"))
}
