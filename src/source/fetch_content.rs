//! `fetch-content`: a source that stands in for a download of CMake's.
//!
//! It travels in the tree of a job's sources, in a folder of its name below [`DIRECTORY`]. So it is
//! in every key as any other source is, and an executor needs only that tree to find it.

use toml::Spanned;

use super::Source;
use crate::document::{Diagnostic, Document};
use crate::report::message;
use crate::tree::{Tree, TreePath};

const DIRECTORY: &str = ".forge-fetch-content";

/// The source's `into`, which is a directory inside the dependency if the recipe gives one.
pub(super) fn place(
    name: &Spanned<String>,
    into: Option<Spanned<String>>,
    document: &Document,
) -> Result<Spanned<String>, Diagnostic> {
    // CMake ignores the case of these names.
    let folder = name.get_ref().trim().to_ascii_lowercase();
    if !is_name(&folder) {
        let message = message!("`{}` is not the name of a CMake dependency", name.get_ref().escape_debug())
            .hint("give the first argument of its FetchContent_Declare or ExternalProject_Add, such as \"fmt\"");
        return Err(document.error(name.span(), message));
    }
    let inside = into.map_or(Ok(TreePath::ROOT), |into| {
        TreePath::new(into.get_ref()).map_err(|error| document.error(into.span(), message!("{error}")))
    })?;
    Ok(Spanned::new(name.span(), format!("{DIRECTORY}/{folder}/{}", inside.as_str()).trim_end_matches('/').to_owned()))
}

fn is_name(name: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-+.".contains(c);
    !name.is_empty() && !name.starts_with('.') && name.chars().all(is_plain)
}

/// Where the recipe gives the key, if the source has it.
pub fn key_of(source: &Source) -> Option<crate::document::Span> {
    let into = source.reshape.into.as_ref()?;
    (into.get_ref().split('/').next() == Some(DIRECTORY)).then(|| into.span())
}

/// A job's own sources, and its dependencies, each in a folder of its name.
pub fn split(sources: &Tree) -> (Tree, Tree) {
    let directory = TreePath::new(DIRECTORY).expect("it is a plain name");
    let mut own = sources.clone();
    own.remove(&directory);
    (own, pinned(sources))
}

/// The dependencies alone.
pub fn pinned(sources: &Tree) -> Tree {
    sources.subtree(&TreePath::new(DIRECTORY).expect("it is a plain name"))
}

/// The names of the dependencies among a job's sources, in small letters.
pub fn names(sources: &Tree) -> Vec<String> {
    let directory = TreePath::new(DIRECTORY).expect("it is a plain name");
    let folders = sources.children(&directory).map(|(path, _)| path.file_name());
    folders.filter(|name| is_name(name)).map(str::to_owned).collect()
}
