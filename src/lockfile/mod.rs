//! `lockfile.toml`: what each source resolved to.
//!
//! A pin is filed by the source as rendered, so recipes and variants share it. The file is sorted,
//! stable to the byte, and holds nothing of the machine that wrote it: no path, mirror or secret.

mod file;
mod pins;

use std::io;
use std::path::{Path, PathBuf};

pub use file::{BUILDER, Lockfile};
pub use pins::{Freshness, LockfileError, Locking, Pins};

/// A project's `.forge`, made if need be, and kept out of git.
pub(crate) fn state_directory(project: &Path) -> io::Result<PathBuf> {
    let directory = project.join(".forge");
    if !directory.join(".gitignore").exists() {
        fs_err::create_dir_all(&directory)?;
        fs_err::write(directory.join(".gitignore"), "*\n")?;
    }
    Ok(directory)
}
