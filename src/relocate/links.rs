//! What CMake packages, `.pc` files and libtool archives tell their users to link.

use super::dangling::package_files;
use super::imported::{self, collapsed};
use super::pieces::contains;
use super::pkgconfig::{self, Flags};
use super::{MAX_PARSED_BYTES, RelocateError};
use crate::cmake::commands;
use crate::store::Contents;
use crate::tree::{Tree, TreePath};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Link {
    /// Absolute, with the tree at [`PREFIX`](super::PREFIX).
    File(String),
    /// What follows `-l`.
    Library(String),
    /// A CMake target, or else a library's name.
    Target(String),
    /// What CMake's `find_dependency` is given.
    Package(String),
    /// The name of a `.pc` file.
    Module(String),
}

impl Link {
    /// From one word of a linker's command.
    pub(super) fn of_flag(flag: &str) -> Option<Self> {
        match flag.strip_prefix("-l") {
            Some(name) => Some(Self::Library(name.to_owned())),
            None => flag.starts_with('/').then(|| Self::File(collapsed(flag))),
        }
    }

    /// From one item of a target's `INTERFACE_LINK_LIBRARIES`.
    pub(super) fn of_item(item: &str) -> Option<Self> {
        let is_name = !item.is_empty() && !item.starts_with('-') && !item.contains('/');
        if is_name { Some(Self::Target(item.to_owned())) } else { Self::of_flag(item) }
    }
}

/// Each link of a relocated tree, with the file that names it.
pub fn exported_links<'a>(contents: &dyn Contents, tree: &'a Tree) -> Result<Vec<(&'a TreePath, Link)>, RelocateError> {
    let mut links = Vec::new();
    for (path, file) in package_files(tree) {
        let text = contents.read(file)?;
        let found = if pkgconfig::is_one(path) {
            of_pkgconfig(Flags::read(&String::from_utf8_lossy(&text), path), tree)
        } else {
            imported::read(&text, path, None).links
        };
        links.extend(found.into_iter().map(|link| (path, link)));
    }
    for (path, file) in
        tree.files().filter(|(path, file)| path.as_str().ends_with(".la") && file.size <= MAX_PARSED_BYTES)
    {
        let text = String::from_utf8_lossy(&contents.read(file)?).into_owned();
        let flags = text.lines().filter_map(|line| line.strip_prefix("dependency_libs="));
        let flags = flags.flat_map(|flags| flags.split([' ', '\'', '\r']));
        links.extend(flags.filter_map(Link::of_flag).map(|link| (path, link)));
    }
    Ok(links)
}

/// `Libs.private` serves only a static library, while pkg-config wants each of `Requires.private` even for `--cflags`.
fn of_pkgconfig(mut flags: Flags, tree: &Tree) -> Vec<Link> {
    let archives: Vec<_> = flags.libraries.iter().map(|name| format!("lib{name}.a")).collect();
    if tree.files().any(|(path, _)| archives.iter().any(|name| name == path.file_name())) {
        flags.links.append(&mut flags.static_links);
    }
    flags.links
}

/// Whether a CMake package of the tree defines the target `name`.
pub fn defines_target(contents: &dyn Contents, tree: &Tree, name: &str) -> Result<bool, RelocateError> {
    for (_, file) in package_files(tree) {
        let text = contents.read(file)?;
        let mut definitions = commands(&text).filter(|command| command.name == "add_library");
        if contains(&text, name) && definitions.any(|it| it.words(&text).first().is_some_and(|word| word == name)) {
            return Ok(true);
        }
    }
    Ok(false)
}
