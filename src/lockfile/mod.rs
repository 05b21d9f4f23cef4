//! `lockfile.toml`: what each source resolved to.
//!
//! A pin is filed by the source as rendered, so recipes and variants share it. The file is sorted,
//! stable to the byte, and holds nothing of the machine that wrote it: no path, mirror or secret.

mod apt;
mod file;
mod git;
mod image;
mod pins;
mod pip;
mod prefetch;
mod url;

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

pub use apt::{AptPin, DebPin};
pub use file::{Lockfile, Pin};
pub use git::GitPin;
pub use image::ImagePin;
pub use pins::{Freshness, LockfileError, Locking, Pins};
pub use pip::{PipFile, PipPin};
pub use prefetch::{PrefetchFile, PrefetchPin};
pub use url::UrlPin;

use crate::digest::Fields;

/// One kind of lockfile entry: a question, and the answer that is pinned.
pub trait Pinned {
    /// The question. Its source works out the same fields without the network, to look the pin up.
    fn request(&self) -> Fields;

    /// What to call the source in a message.
    fn label(&self) -> String;

    /// The answer in short, for `forge update`: each thing pinned, and its version or hash.
    fn versions(&self) -> BTreeMap<String, String>;
}

/// A project's `.forge`, made if need be, and kept out of git.
pub(crate) fn state_directory(project: &Path) -> io::Result<PathBuf> {
    let directory = project.join(".forge");
    if !directory.join(".gitignore").exists() {
        fs_err::create_dir_all(&directory)?;
        fs_err::write(directory.join(".gitignore"), "*\n")?;
    }
    Ok(directory)
}
