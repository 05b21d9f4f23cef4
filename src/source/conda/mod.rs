//! `conda` sources: packages of a conda channel, solved once and pinned by their hashes.
//!
//! Solving depends on the recipe and the channels alone, never on this machine. Fetching reads no
//! index, and runs no script of a package.

mod channel;
mod fetch;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod index;
mod newer;
mod origin;
mod package;
mod pin;
mod solve;
#[cfg(test)]
mod tests;

pub use fetch::fetch;
pub use index::Indexes;
pub use origin::CondaSource;
pub use pin::{CondaPackage, CondaPin};
pub use solve::pin;

use crate::archive::ArchiveError;
use crate::digest::Checksum;
use crate::net::NetError;
use crate::platform::Platform;
use crate::relocate::RelocateError;
use crate::report::errors;
use crate::store::StoreError;
use crate::tree::TreeError;

errors!(
    #[derive(Debug, thiserror::Error)]
    pub enum CondaError {
        #[error(transparent)]
        Net(#[from] NetError),
        #[error(transparent)]
        Archive(#[from] ArchiveError),
        #[error(transparent)]
        Store(#[from] StoreError),
        #[error(transparent)]
        Relocate(#[from] RelocateError),
        #[error("conda has no packages for {0}")]
        #[hint("name the others in the recipe's `platforms`, or put this source under `when`")]
        Platform(Platform),
        #[error("{0} is not a conda channel: it has no repodata.json for this platform or for `noarch`")]
        #[hint("give the directory above `noarch`; a path begins with `./`, `../` or `/`")]
        NoIndex(String),
        #[error("cannot read {what}: {why}")]
        #[hint("try again; if it stays the same, the channel's copy is bad")]
        Malformed { what: String, why: String },
        #[error("{channels} has no package `{name}` for {subdir}")]
        #[hint("{hint}")]
        Unknown { name: String, channels: String, subdir: &'static str, hint: String },
        #[error("no set of conda packages fits this source:\n{0}")]
        #[hint("loosen the versions; a name such as `__cuda` or `__glibc` is set by `virtual = {{ cuda = \"12.9\" }}`")]
        Unsolvable(String),
        #[error("the channel's index has no SHA-256 or no size for {0}")]
        #[hint("ask for another version, or index the channel again")]
        Unhashed(String),
        #[error("`{0}` is a package for Python, and this source has no `python`")]
        #[hint("take `python` out of `without`, or put that package into it")]
        NoPython(String),
        #[error("the download of {url} does not match lockfile.toml\n  expected: {locked}\n     found: {found}")]
        #[hint("if the channel replaced the file on purpose, `forge update RECIPE` pins the new one")]
        Changed { url: String, locked: Checksum, found: String },
        #[error("lockfile.toml has a bad entry for the conda package `{0}`")]
        #[hint("`forge update RECIPE` pins it again")]
        BadPin(String),
        #[error("cannot lay out the conda package `{package}`: {cause}")]
        #[hint("leave it out with `without`, or ask for another version")]
        Layout { package: String, cause: TreeError },
    }
);
