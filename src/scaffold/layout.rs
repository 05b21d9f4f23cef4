//! The reshaping that makes a source's files a prefix.

use std::collections::BTreeMap;

use super::contents::{Files, is_aside, is_plain};
use super::names::{HEADER_EXTENSIONS, extension, is_commit};
use super::template::{glob, literal, versioned};
use crate::relocate::{self, RelocateError};
use crate::source::Handling;
use crate::tree::{Entry, Links, Mode, Tree, TreePath};

/// What a deb holds for the system, wherever the software itself goes.
const SYSTEM_FILES: [&str; 8] = [
    "etc",
    "var",
    "lib/systemd",
    "usr/lib/systemd",
    "usr/share/doc",
    "usr/share/lintian",
    "usr/share/applications",
    "usr/share/icons",
];

pub(super) struct Subdir {
    pub glob: String,
    /// The glob as the recipe writes it.
    pub template: String,
}

impl Subdir {
    pub fn chosen(glob: &str, version: Option<&str>) -> Self {
        Self { glob: glob.to_owned(), template: versioned(glob, version) }
    }
}

/// Whether a directory of this name is part of a prefix or a source, and not its top.
pub(super) fn is_prefix_directory(name: &str) -> bool {
    ["bin", "sbin", "lib", "lib32", "lib64", "libexec", "include", "share", "cmake", "src", "etc"].contains(&name)
}

/// The directory that holds all that matters, as a glob that also matches the next version's.
pub(super) fn top_directory(tree: &Tree, links: Links, version: Option<&str>) -> Option<Subdir> {
    let is_litter = |path: &TreePath| {
        path.names().any(|name| name == "__MACOSX" || name == ".DS_Store" || name.starts_with("._"))
            || links == Links::Rooted && SYSTEM_FILES.iter().any(|top| relocate::inside(path.as_str(), top).is_some())
    };
    let mut directories = tree.files().map(|(path, _)| path).filter(|path| !is_litter(path)).map(TreePath::parent);
    let first = directories.next()?;
    let shared = |directory: TreePath| directory.names().zip(first.names()).take_while(|(a, b)| a == b).count();
    let depth = directories.map(shared).min().unwrap_or(usize::MAX);

    let (mut here, mut globs) = (TreePath::ROOT, Vec::new());
    for name in first.names().take(depth).take_while(|name| !is_prefix_directory(name)) {
        // A release's own directory is its top, unless it was installed with a DESTDIR.
        if lasting_part(here.file_name()).is_some() && !["usr", "opt"].contains(&name) {
            break;
        }
        let is_unique = |start: &&str| {
            let is_rival = |(path, entry): &(&TreePath, &Entry)| {
                path.file_name().starts_with(start) && **entry == Entry::Directory
            };
            tree.children(&here).filter(is_rival).count() == 1
        };
        globs.push(lasting_part(name).filter(is_unique).map_or_else(|| glob(name), |start| glob(start) + "*"));
        here = here.join(name).ok()?;
    }
    (!globs.is_empty()).then(|| Subdir::chosen(&globs.join("/"), version))
}

/// What comes before a version or a commit in a directory's name, if it has one.
fn lasting_part(name: &str) -> Option<&str> {
    let is_separator = |c: char| "-_. ".contains(c);
    let starts = std::iter::once(0).chain(name.match_indices(is_separator).map(|(at, _)| at + 1));
    let changes = |at: &usize| {
        let word = name[*at..].split(is_separator).next().unwrap_or_default();
        let number = word.trim_start_matches(['v', 'r']);
        (number.starts_with(|c: char| c.is_ascii_digit()) && (*at > 0 || number.parse::<u64>().is_ok()))
            || is_commit(word)
    };
    starts.into_iter().find(changes).map(|at| &name[..at])
}

/// Moves a lone file to where its kind is looked for, and gives the recipe's `move`.
pub(super) fn place_file(tree: &mut Tree, handling: Handling, recipe: &str) -> BTreeMap<String, String> {
    let Some(path) = tree.files().next().map(|(path, _)| path.clone()) else { return BTreeMap::new() };
    let (name, extension) = (path.as_str(), extension(path.as_str()));
    let destination = match extension.as_deref() {
        Some("exe") => format!("bin/{recipe}.exe"),
        _ if handling == Handling::KeepExecutable => format!("bin/{recipe}"),
        Some(extension) if HEADER_EXTENSIONS.contains(&extension) => "include/".to_owned(),
        Some("so" | "a" | "lib") => "lib/".to_owned(),
        Some("dll") => "bin/".to_owned(),
        _ => format!("share/{recipe}/"),
    };
    let place = if destination.ends_with('/') { format!("{destination}{name}") } else { destination.clone() };
    if let (Some(entry), Ok(place)) = (tree.remove(&path), TreePath::new(&place)) {
        tree.insert(place, entry).ok();
    }
    [("*".to_owned(), destination)].into()
}

/// Moves a wheel's programs to `bin`, as an installer would, and gives the recipe's `move`.
pub(super) fn wheel_scripts(tree: &mut Tree) -> BTreeMap<String, String> {
    let is_scripts = |path: &&TreePath| path.as_str().ends_with(".data/scripts") && path.names().count() == 2;
    let scripts = tree.iter().map(|(path, _)| path).find(is_scripts).filter(|_| tree.get("bin").is_none());
    let (Some(scripts), Ok(bin)) = (scripts.map(|path| tree.subtree(path)), TreePath::new("bin")) else {
        return BTreeMap::new();
    };
    tree.graft(&bin, &scripts).map(|()| [("*.data/scripts".to_owned(), "bin".to_owned())].into()).unwrap_or_default()
}

/// Adds the links that a package needs whose maker moved its files after installing them, as ONNX
/// Runtime's does. Gives the recipe's `link`.
pub(super) fn mend_packages(files: &mut Files) -> Result<BTreeMap<String, String>, RelocateError> {
    let mut links = BTreeMap::new();
    for finding in relocate::dangling(files.store, &files.tree)? {
        let exists = |path: &str| files.tree.follow(path, Links::Contained).is_some();
        let (name, target) = match finding.path.split_once('/') {
            Some(("lib64", rest)) if !exists("lib64") && exists(&format!("lib/{rest}")) => ("lib64", "lib"),
            Some(("lib", rest)) if !exists("lib") && exists(&format!("lib64/{rest}")) => ("lib", "lib64"),
            Some(("include", rest)) if !rest.contains('/') && exists("include") => (&*finding.path, "."),
            _ => continue,
        };
        let place = TreePath::new(name)?;
        if files.tree.get(&place).is_none() && files.tree.insert(place, Entry::Symlink(target.to_owned())).is_ok() {
            links.insert(literal(name), target.to_owned());
        }
    }
    Ok(links)
}

/// The programs in the uppermost `bin`, and that directory if it is not on `PATH` by itself.
pub(super) fn programs(tree: &Tree) -> (Option<TreePath>, Vec<String>) {
    let is_program = |path: &&TreePath| {
        let is_executable = tree.follow_file(path, Links::Contained).is_some_and(|file| file.mode == Mode::Executable);
        (is_executable || path.as_str().ends_with(".exe")) && is_plain(path.file_name()) && !is_aside(path)
    };
    let in_bin = tree.iter().map(|(path, _)| path).filter(|path| path.names().nth_back(1) == Some("bin"));
    let found: Vec<_> = in_bin.filter(is_program).collect();
    let Some(directory) = found.iter().min_by_key(|path| path.names().count()).map(|path| path.parent()) else {
        return (None, Vec::new());
    };
    let names =
        found.iter().filter(|path| path.parent() == directory).map(|path| path.file_name().to_owned()).collect();
    (Some(directory).filter(|directory| !["bin", "usr/bin"].contains(&directory.as_str())), names)
}
