//! Judging a script's build by the files that it left, since forge does not know what it runs.

use std::io;
use std::path::Path;

use memchr::memmem;

use super::objects::quoted_names;
use super::remove;
use super::sources::{Survey, is_code, is_unit};
use crate::tree::TreePath;

/// The ends of the names under which Ninja, compilers and Automake record the headers that were read.
const RECORDS: [&str; 4] = [".ninja_deps", ".d", ".Po", ".Plo"];

/// Whether running the script again will compile all that the `edited` files reach. Every makefile knows its
/// sources, but not every one what they include, and none that a file which it compiles is a copy.
pub(super) fn will_notice(directory: &Path, survey: &Survey, edited: &[&TreePath]) -> bool {
    let (made, read) =
        (survey.generated(directory), |path: &str| std::fs::read(directory.join(path)).unwrap_or_default());
    let is_edited = |name: &str| edited.iter().any(|path| path.file_name() == name);
    if made.iter().any(|path| is_edited(path.rsplit('/').next().unwrap_or(path))) {
        return false;
    }
    let mut unrecorded = Vec::from_iter(edited.iter().map(|path| path.file_name()));
    for record in made.iter().filter(|path| RECORDS.iter().any(|end| path.ends_with(end))).map(|path| read(path)) {
        unrecorded.retain(|name| memmem::find(&record, name.as_bytes()).is_none());
    }
    let sources = survey.old.files().map(|(path, _)| format!("src/{path}"));
    let includes_one = |path: String| is_code(&path) && quoted_names(&read(&path)).any(|it| unrecorded.contains(&it));
    unrecorded.is_empty()
        || (unrecorded.iter().all(|name| is_unit(name)) && !sources.chain(made.iter().cloned()).any(includes_one))
}

/// Makes the script's CMake configure from nothing, since a cached value may have come from an edited file.
pub(super) fn forget_configuration(directory: &Path, survey: &Survey) -> io::Result<()> {
    let mut caches = survey.generated(directory).into_iter().filter(|path| path.ends_with("/CMakeCache.txt"));
    caches.try_for_each(|path| remove(&directory.join(path)))
}
