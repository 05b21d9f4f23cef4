//! Reading a tree's small text files. What cannot be read only goes unnoticed.

use crate::cmake::{self, Blocks};
use crate::store::{Contents, Store};
use crate::tree::{Entry, Links, Tree, TreePath};

const MAX_TEXT_BYTES: u64 = 4 << 20;

/// Directories whose packages and build files are not the source's own.
const ASIDES: [&str; 20] = [
    "modules",
    "templates",
    "test",
    "tests",
    "testing",
    "example",
    "examples",
    "sample",
    "samples",
    "doc",
    "docs",
    "benchmark",
    "benchmarks",
    "third_party",
    "third-party",
    "thirdparty",
    "external",
    "extern",
    "vendor",
    "deps",
];

pub(super) struct Files<'a> {
    pub store: &'a Store,
    pub tree: Tree,
}

/// One command of a CMake file.
pub(super) struct Call {
    /// In lower case.
    pub name: String,
    pub words: Vec<String>,
    /// Whether it is outside every condition, loop and function.
    pub is_certain: bool,
}

impl Files<'_> {
    pub fn has(&self, path: &str) -> bool {
        self.tree.follow_file(path, Links::Contained).is_some()
    }

    pub fn text(&self, path: &str) -> String {
        read(self.store, &self.tree, path)
    }

    pub fn calls(&self, path: &str) -> Vec<Call> {
        let (text, mut blocks) = (self.text(path), Blocks::default());
        let call = |command: cmake::Command| {
            let words: Vec<_> = command.words(text.as_bytes()).into_iter().map(String::from).collect();
            blocks.follow(&command.name, &words.iter().map(String::as_str).collect::<Vec<_>>());
            Call { name: command.name, words, is_certain: blocks.are_certain() }
        };
        cmake::commands(text.as_bytes()).map(call).collect()
    }

    /// The files that are in no directory of tests, examples or other people's code.
    pub fn own(&self) -> impl Iterator<Item = &TreePath> {
        self.tree.files().map(|(path, _)| path).filter(|path| !is_aside(path))
    }
}

pub(super) fn read(store: &Store, tree: &Tree, path: &str) -> String {
    let file = tree.follow(path, Links::Contained).and_then(Entry::as_file).filter(|file| file.size <= MAX_TEXT_BYTES);
    let bytes = file.and_then(|file| store.read(file).ok()).unwrap_or_default();
    encoding_rs::UTF_8.decode(&bytes).0.into_owned()
}

/// A package that is itself called `benchmark` lies in `cmake/benchmark`.
pub(super) fn is_aside(path: &TreePath) -> bool {
    let names: Vec<_> = path.parent_str().split('/').map(str::to_ascii_lowercase).collect();
    let is_package = |index: usize| index > 0 && names[index - 1] == "cmake" && names[index] != "modules";
    names.iter().enumerate().any(|(index, name)| ASIDES.contains(&&**name) && !is_package(index))
}

/// Whether `text` can stand in a line of CMake, and on a terminal, as it is.
pub(super) fn is_plain(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "_-+.:/".contains(c))
}
