//! pkg-config's files: what they name, and how they name it from their own directory.

use std::collections::HashMap;

use super::links::Link;
use super::pieces::{backslashed, replace};
use super::roots::{Roots, Standard};
use super::{PREFIX, inside, way_up};
use crate::cmake::expand;
use crate::tree::TreePath;

pub(super) fn is_one(path: &TreePath) -> bool {
    path.as_str().ends_with(".pc")
}

/// A variable says where the package is; a bare `-I/usr/include` among the flags is the host's.
pub(super) fn standard(line: &[u8]) -> Standard {
    let defines = line.trim_ascii_end().strip_suffix(b"=").is_some_and(|name| !name.contains(&b':'));
    if defines { Standard::Own } else { Standard::Host }
}

pub(super) fn relative(text: &[u8], file: &TreePath) -> Vec<u8> {
    replace(text, PREFIX, format!("${{pcfiledir}}{}", way_up(file)))
}

/// `prefix`, written so that it stays one flag.
pub(super) fn escaped(prefix: &[u8]) -> Vec<u8> {
    backslashed(prefix, b" \t\"'\\#")
}

/// What the `Cflags` and `Libs` of a file name, with the tree at [`PREFIX`].
#[derive(Default)]
pub(super) struct Flags {
    pub include_directories: Vec<Named>,
    pub library_directories: Vec<Named>,
    pub libraries: Vec<String>,
    /// From `Libs` and both kinds of `Requires`.
    pub links: Vec<Link>,
    /// From `Libs.private`.
    pub static_links: Vec<Link>,
}

/// A path in a package's file.
pub(super) struct Named {
    pub path: String,
    /// Whether it comes from a variable that says where the package is, and so is meant to be its own.
    pub is_own: bool,
}

impl Flags {
    pub fn read(text: &str, file: &TreePath) -> Self {
        let mut variables = HashMap::from([("pcfiledir", format!("{PREFIX}/{}", file.parent_str()))]);
        let mut flags = Self::default();
        let text = text.replace("\\\r\n", "").replace("\\\n", "");
        for (name, kind, value) in lines(&text) {
            if kind == '=' {
                if let Some(value) = expand(value, &variables) {
                    variables.insert(name, value);
                }
            } else if name.eq_ignore_ascii_case("cflags") || name.eq_ignore_ascii_case("libs") {
                for word in shlex::split(value).unwrap_or_default() {
                    let expanded = expand(&word, &variables).unwrap_or_default();
                    expanded.split_whitespace().for_each(|flag| flags.add(flag, word.contains("${")));
                }
            }
            if kind == ':' {
                flags.add_links(name, &expand(value, &variables).unwrap_or_default());
            }
        }
        flags
    }

    fn add_links(&mut self, field: &str, value: &str) {
        let words = value.split([' ', '\t', ',', '"']).filter(|word| !word.is_empty());
        match field.to_ascii_lowercase().as_str() {
            "libs" => self.links.extend(words.filter_map(Link::of_flag)),
            "libs.private" => self.static_links.extend(words.filter_map(Link::of_flag)),
            // Operators and versions are among these, and name no file.
            "requires" | "requires.private" => self.links.extend(words.map(|name| Link::Module(name.to_owned()))),
            _ => {}
        }
    }

    fn add(&mut self, flag: &str, is_own: bool) {
        let named = |path: &str| Named { path: path.replace('"', ""), is_own };
        match flag.split_at_checked(2) {
            Some(("-I", path)) => self.include_directories.push(named(path)),
            Some(("-L", path)) => self.library_directories.push(named(path)),
            Some(("-l", name)) => self.libraries.push(name.to_owned()),
            _ => {}
        }
    }

    /// How strongly the tree bears these flags out: libraries found, then header directories.
    fn evidence(&self, roots: &Roots) -> (usize, usize) {
        let holds = |directory: &Named, name: &str| {
            inside(&directory.path, PREFIX).is_some_and(|place| roots.exists(&format!("./{place}/{name}")))
        };
        let is_found = |name: &&String| {
            let files = [format!("lib{name}.so"), format!("lib{name}.a")];
            self.library_directories.iter().any(|directory| files.iter().any(|file| holds(directory, file)))
        };
        let headers = self.include_directories.iter().filter(|directory| holds(directory, ".")).count();
        (self.libraries.iter().filter(is_found).count(), if self.libraries.is_empty() { headers } else { 0 })
    }
}

/// Maps the directory that a variable such as `prefix` or `cudaroot` holds to a directory above
/// the file, if the libraries or headers that the file names are then there.
pub(super) fn adopt_root(text: Vec<u8>, file: &TreePath, roots: &Roots) -> Vec<u8> {
    let Ok(source) = str::from_utf8(&text) else { return text };
    let is_foreign = |value: &&str| value.starts_with('/') && value.len() > 1 && !value.starts_with(PREFIX);
    let foreign = lines(source).filter(|(_, kind, _)| *kind == '=').map(|(_, _, value)| value).find(is_foreign);
    let Some(foreign) = foreign else { return text };
    let foreign = foreign.trim_end_matches('/');

    let mut best = (Flags::read(source, file).evidence(roots), None);
    for directory in std::iter::successors(Some(file.parent()), |at| (!at.is_root()).then(|| at.parent())) {
        let place = if directory.is_root() { PREFIX.to_owned() } else { format!("{PREFIX}/{directory}") };
        let moved = |line: &str| match lines(line).next() {
            Some((_, '=', value)) if inside(value, foreign).is_some() => line.replacen(foreign, &place, 1),
            _ => line.to_owned(),
        };
        let candidate: String = source.split_inclusive('\n').map(moved).collect();
        let evidence = Flags::read(&candidate, file).evidence(roots);
        if evidence > best.0 {
            best = (evidence, Some(candidate));
        }
    }
    best.1.map_or(text, String::into_bytes)
}

/// Each line's name, its `=` or `:`, and its value.
fn lines(text: &str) -> impl Iterator<Item = (&str, char, &str)> {
    text.trim_start_matches('\u{feff}').lines().filter_map(|line| {
        let line = line.split('#').next()?;
        let (name, rest) = line.split_at(line.find(['=', ':'])?);
        Some((name.trim(), rest.chars().next()?, rest[1..].trim()))
    })
}
