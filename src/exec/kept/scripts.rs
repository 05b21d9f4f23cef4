//! Judging a script's build by the files that it left, since forge does not know what it runs.

use std::path::{Path, PathBuf};

use super::sources::{UNITS, extension};
use crate::tree::TreePath;

/// The ends of the names under which Ninja, compilers and Automake record the headers that were read.
const RECORDS: [&str; 4] = [".ninja_deps", ".d", ".Po", ".Plo"];

/// Whether running the script again will compile all that the `edited` files reach. Every makefile knows its
/// sources, but not every one its headers, and none that a file which it compiles is a copy.
pub(super) fn will_notice(build: &Path, strays: &[PathBuf], edited: &[&TreePath]) -> bool {
    let places = strays.iter().map(PathBuf::as_path).chain([build]);
    let made = places.flat_map(|place| walkdir::WalkDir::new(place).follow_root_links(false)).flatten();
    let mut knows_headers = false;
    for file in made.filter(|found| found.file_type().is_file()) {
        let name = file.file_name().to_string_lossy();
        if edited.iter().any(|path| path.file_name() == name) {
            return false;
        }
        knows_headers |= RECORDS.iter().any(|end| name.ends_with(end));
    }
    knows_headers || edited.iter().all(|path| UNITS.contains(&extension(path)))
}
