//! `url` sources: a file or an archive, pinned by its hash.
//!
//! The download's key holds the URL as well as the hash, so a changed URL with a stale hash is
//! fetched, and fails, instead of quietly giving the old files.

mod newer;
mod origin;
mod pin;
#[cfg(test)]
pub(super) mod tests;
mod transfer;

pub(super) use transfer::Transfer;

use super::Fetcher;
use crate::archive::ArchiveError;
use crate::digest::{Algorithm, Checksum, Fields};
use crate::net::{NetError, public_url};
use crate::report::{Failure, Message, errors};
use crate::store::StoreError;
use crate::tree::{File, Links, Tree};
pub use origin::UrlSource;
pub use pin::UrlPin;

errors!(
    #[derive(Debug, thiserror::Error)]
    pub enum UrlError {
        #[error(transparent)]
        Net(#[from] NetError),
        #[error(transparent)]
        Archive(ArchiveError),
        #[error(transparent)]
        Store(#[from] StoreError),
        #[error(
            "the download of {url} does not match {}\n  expected: {expected}\n     found: {found}",
            authority.name()
        )]
        #[hint("{}", authority.hint())]
        Mismatch { url: String, expected: Checksum, found: Checksum, authority: Authority },
        #[error("{0} is an HTML page, not the file that it names")]
        #[hint("open the address in a browser; it may be a login, licence or error page")]
        Html(String),
        #[error("{0} does not end in a file's name, which `unpack = false` needs")]
        #[hint("give the file's own address")]
        Nameless(String),
        #[error("{}", all_failed(.0))]
        #[hints_of(all_hints)]
        Alternates(Vec<UrlError>),
    }
);

/// Who says what a download's hash should be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Authority {
    Lockfile,
    Recipe,
    /// The list that `prefetch` reads.
    List,
}

impl Authority {
    fn name(self) -> &'static str {
        match self {
            Self::Lockfile => "lockfile.toml",
            Self::Recipe => "the hash in the recipe",
            Self::List => "the hash in the source's list",
        }
    }

    fn hint(self) -> &'static str {
        match self {
            Self::Lockfile => "if upstream replaced the file on purpose, `forge update RECIPE` pins the new one",
            Self::Recipe => "if this is the file you want, correct the hash in the recipe",
            Self::List => "if upstream replaced the file, correct the list with `substitute`, or name it in `skip`",
        }
    }
}

fn all_hints(errors: &[UrlError]) -> Vec<String> {
    errors.iter().flat_map(Failure::hints).collect()
}

fn all_failed(errors: &[UrlError]) -> String {
    let lines = errors.iter().map(|error| format!("\n  {}", Message::of(error).text().replace('\n', "\n  ")));
    format!("none of the {} addresses gave the file{}", errors.len(), String::from_iter(lines))
}

/// A download's files, which are in the store and stay there while this process lives.
#[derive(Clone, Debug)]
pub struct Fetched {
    pub tree: Tree,
    /// Rooted for a deb, whose absolute links mean its own files.
    pub links: Links,
    /// A deb's control file.
    pub control: Option<File>,
}

/// What the lockfile is asked for.
pub fn request(source: &UrlSource) -> Fields {
    UrlPin::request_for(&public_url(&source.urls[0]), strong_hash(source))
}

/// The file that the source names, if it is on this machine.
pub fn local_path(source: &UrlSource) -> Option<std::path::PathBuf> {
    url::Url::parse(&source.urls[0]).ok().filter(|url| url.scheme() == "file")?.to_file_path().ok()
}

/// Downloads only if the recipe states no strong hash, and then keeps the files for [`fetch`].
pub fn pin(fetcher: &Fetcher, source: &UrlSource) -> Result<UrlPin, UrlError> {
    let url = public_url(&source.urls[0]);
    Ok(match strong_hash(source) {
        Some(hash) => {
            // A local file's directory is in no recipe key, so only this can catch a stale hash.
            if local_path(source).is_some_and(|path| path.exists()) {
                transfer(source).fetch(fetcher, hash)?;
            }
            UrlPin { url, hash: hash.clone(), stated: true }
        }
        None => UrlPin { url, hash: transfer(source).pin(fetcher)?, stated: false },
    })
}

pub fn fetch(fetcher: &Fetcher, source: &UrlSource, pin: &UrlPin) -> Result<Fetched, UrlError> {
    transfer(source).fetch(fetcher, &pin.hash)
}

fn strong_hash(source: &UrlSource) -> Option<&Checksum> {
    source.stated.last().filter(|hash| hash.algorithm() != Algorithm::Sha1)
}

fn transfer(source: &UrlSource) -> Transfer<'_> {
    Transfer { urls: &source.urls, handling: source.handling, stated: &source.stated, listed: None }
}
