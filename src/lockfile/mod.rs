//! `lockfile.toml`: what each source resolved to.
//!
//! A pin is filed by the source as rendered, so recipes and variants share it. The file is sorted,
//! stable to the byte, and holds nothing of the machine that wrote it: no path, mirror or secret.

mod file;
mod imported;
mod pins;

use std::io;
use std::path::{Path, PathBuf};

pub use file::{BUILDER, Lockfile};
pub use imported::{Imported, ImportedPins};
pub use pins::{Freshness, Inquiry, LockfileError, Locking, Pins};

use crate::store::{hand_over, make_directories};

/// A project's `.forge`, made if need be, and kept out of git.
pub(crate) fn state_directory(project: &Path) -> io::Result<PathBuf> {
    let directory = project.join(".forge");
    if !directory.join(".gitignore").exists() {
        make_directories(&directory)?;
        fs_err::write(directory.join(".gitignore"), "*\n")?;
        hand_over(&directory.join(".gitignore"));
    }
    Ok(directory)
}
