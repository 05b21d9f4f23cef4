//! Making a tree work from any directory.
//!
//! Every path that means the prefix is first written as [`PREFIX`]. Where a format can say
//! "beside this file", the path is then made relative. A file that still names the prefix carries
//! a [`Mention`](crate::tree::Mention), and is patched into a copy when composed.
//!
//! No binary file changes its size, and a vendor's binary changes only where it holds a placeholder.

mod cmake;
mod dangling;
mod imported;
mod leftover;
mod linker_script;
mod links;
mod pass;
mod patch;
mod pieces;
mod pkgconfig;
mod placeholder;
mod roots;
mod run_path;
mod shebang;
#[cfg(test)]
pub(crate) mod tests;
mod unpadded;
mod unusable;

use std::io;
use std::path::{Path, PathBuf};

pub use dangling::{Finding, Problem, dangling};
pub use leftover::{Leftover, leftover};
pub use links::{Link, defines_target, exported_links};
pub use pass::{build_result, settle, vendor};
pub use patch::patch;
pub use placeholder::{adopt, alias};
pub use roots::InstallRoot;
pub use shebang::relative_interpreter;
pub use unpadded::unpadded_result;
pub use unusable::{BuildPlaces, Unusable, is_source_code, is_tied_to_prefix, unusable};

use crate::report::errors;
use crate::store::StoreError;
use crate::tree::{TreeError, TreePath};

/// Where every sandboxed build installs. It is long so that any real prefix fits in its place, and
/// because gcc splits a string of under 260 bytes into instructions, where it cannot be found.
pub const PREFIX: &str = concat!(
    "/forge/prefix___________________________________________________________________",
    "________________________________________________________________________________",
    "/_______________________________________________________________________________",
    "________________________________________________________________________________",
);

/// In a prefix, the directory with the sources that debug information names, by recipe.
pub const DEBUG_SOURCES: &str = "debug-sources";

/// The other directories of a build, which lie beside its prefix and are gone afterwards.
const BUILD_DIRECTORIES: [&str; 3] = ["src", "build", "tools"];

/// A text file above this size is not parsed: its mentions are patched, not made relative.
const MAX_PARSED_BYTES: u64 = 8 << 20;

errors!(
    #[derive(Debug, thiserror::Error)]
    pub enum RelocateError {
        #[error(transparent)]
        Store(#[from] StoreError),
        #[error(transparent)]
        Tree(#[from] TreeError),
        #[error("cannot relocate `{path}`: {source}")]
        Io { path: TreePath, source: io::Error },
        #[error("cannot build in {}: {why}", directory.display())]
        #[hint("set FORGE_STORE to a directory with a short, plain path")]
        BuildDirectory { directory: PathBuf, why: &'static str },
        #[error(
            "`{path}` has its prefix compiled in, with room for {room} bytes, but {} takes {}",
            prefix.display(),
            prefix.as_os_str().len()
        )]
        #[hint("choose a shorter directory with --prefix")]
        PrefixTooLong { path: TreePath, room: usize, prefix: PathBuf },
        #[error("the placeholder in `{path}` leaves no room for a prefix")]
        #[hint("take a newer build of its package, or give the source a shorter `into`")]
        PlaceholderTooShort { path: TreePath },
        #[error("the install root `{0}` is not an absolute path")]
        #[hint("write it as the vendor's files do, such as `/opt/rocm`")]
        BadRoot(String),
    }
);

impl RelocateError {
    fn io(path: &TreePath) -> impl Fn(io::Error) -> Self {
        move |source| Self::Io { path: path.clone(), source }
    }
}

/// Where a build without namespaces installs, below its `directory` and written with slashes.
pub fn build_prefix(directory: &Path) -> Result<String, RelocateError> {
    let prefix = if cfg!(windows) { directory.join("prefix") } else { padded(directory)? };
    Ok(crate::platform::with_slashes(&prefix.to_string_lossy()))
}

/// A path as long as [`PREFIX`] below `directory`, for a build without namespaces. Run paths into
/// `src`, `build` and `tools` of that directory are dropped, like those in `/forge`.
pub fn padded(directory: &Path) -> Result<PathBuf, RelocateError> {
    let refuse = |why| RelocateError::BuildDirectory { directory: directory.to_owned(), why };
    let text = directory.to_str().ok_or_else(|| refuse("its path is not UTF-8"))?;
    if text.contains('\n') {
        return Err(refuse("its path holds a line break"));
    }
    let mut path = format!("{}/prefix", text.trim_end_matches('/'));
    let padding = PREFIX.get(path.len()..).ok_or_else(|| refuse("its path is longer than 313 bytes"))?;
    path.push_str(padding);
    Ok(path.into())
}

/// `text` with the padded path `prefix`, and the directory above it, written for people.
pub fn abbreviate(text: &str, prefix: &str) -> String {
    let short = text.replace(prefix, "$PREFIX");
    match prefix.rsplit_once('/') {
        Some((above, _)) if above.ends_with("____") => short.replace(above, "$PREFIX/.."),
        _ => short,
    }
}

/// The directory that was given to [`padded`].
fn unpadded(prefix: &str) -> &str {
    prefix.rsplit_once("/prefix").map_or(prefix, |(directory, _)| directory)
}

/// Whether `path` lies in a directory of the build whose prefix was `built_at`, and went with it.
fn is_temporary(path: &str, built_at: &str) -> bool {
    inside(path, unpadded(built_at))
        .is_some_and(|rest| BUILD_DIRECTORIES.iter().any(|name| inside(rest, name).is_some()))
}

/// What follows `directory` in `path`, with no leading slash, if the path lies in that directory.
pub(crate) fn inside<'a>(path: &'a str, directory: &str) -> Option<&'a str> {
    let rest = path.strip_prefix(directory)?;
    (rest.is_empty() || rest.starts_with('/')).then(|| rest.trim_start_matches('/'))
}

/// The same for the prefix, in any way that the build at `built_at` or a package may have written it.
pub(crate) fn in_prefix<'a>(path: &'a str, built_at: &str) -> Option<&'a str> {
    let marker = placeholder::marker_length(path.as_bytes()).map(|length| &path[..length]);
    let padded = [built_at, PREFIX].into_iter().chain(marker).find_map(|prefix| inside(path, prefix));
    padded.or_else(|| inside(path, &alias(built_at)?))
}

/// The way from the directory of `file` to the top of the tree: `/../..`, or nothing.
fn way_up(file: &TreePath) -> String {
    "/..".repeat(file.names().count().saturating_sub(1))
}

/// The relative path from the directory of `file` to `target`, which starts at the top of the tree.
fn way_to(target: &str, file: &TreePath) -> String {
    match TreePath::new(target) {
        Ok(target) => target.relative_from(&file.parent()),
        Err(_) => format!("{}/{target}", way_up(file))[1..].to_owned(),
    }
}
