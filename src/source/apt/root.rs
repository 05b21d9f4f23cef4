//! What a root file system says of its packages: which are installed, and where its apt finds more.

use super::AptError;
use super::index::Index;
use super::keyring::Keyring;
use super::listing::{NamedBy, Suite, Trust};
use super::sources::{self, MAX_FILE_BYTES, SourceEntry, with_architecture};
use super::transport::Transport;
use crate::store::{Contents, Store};
use crate::tree::{File, Links, Tree};

/// A root file system in the store.
pub(super) struct Root<'a> {
    pub store: &'a Store,
    pub tree: &'a Tree,
}

impl Root<'_> {
    pub fn installed(&self) -> Result<Index, AptError> {
        let status = self.tree.follow_file("var/lib/dpkg/status", Links::Rooted);
        let status = status.ok_or_else(|| AptError::UnfitBase("has no /var/lib/dpkg/status".to_owned()))?;
        let unreadable = |error| AptError::UnfitBase(format!("has a bad /var/lib/dpkg/status: {error}"));
        Index::read(self.store.open(status)?).map_err(unreadable)
    }

    /// The suites that its own apt would read, with its own keys.
    pub fn suites(&self, architecture: &str) -> Result<Vec<Suite>, AptError> {
        let mut entries = Vec::new();
        for (path, file) in self.file_and_parts("etc/apt/sources.list") {
            let unfit = |why| AptError::UnfitBase(format!("has a bad /{path}: {why}"));
            entries.extend(sources::parse(&path, &self.read(&path, file)?).map_err(unfit)?);
        }
        let is_remote = |url: &str| url.starts_with("http://") || url.starts_with("https://");
        entries.retain(|entry| is_remote(&entry.url) && entry.serves(architecture));
        if entries.is_empty() {
            return Err(AptError::UnfitBase(format!("lists no http or https repository for {architecture}")));
        }
        sources::merged(entries).into_iter().map(|entry| self.suite(entry, architecture)).collect()
    }

    fn suite(&self, entry: SourceEntry, architecture: &str) -> Result<Suite, AptError> {
        Ok(Suite {
            transport: Transport::direct(&with_architecture(&entry.url, architecture)),
            name: with_architecture(&entry.suite, architecture),
            components: entry.components,
            trust: if entry.trusted { Trust::Unchecked } else { self.keys(entry.signed_by.as_deref())? },
            named_by: NamedBy::Root { may_be_stale: entry.may_be_stale },
        })
    }

    fn keys(&self, signed_by: Option<&str>) -> Result<Trust, AptError> {
        let mut keyring = Keyring::default();
        if let Some(key) = signed_by.filter(|text| text.contains("-----BEGIN")) {
            keyring.add(key.as_bytes());
            return Ok(Trust::Keys(keyring));
        }
        let words = signed_by.unwrap_or_default().split([',', ' ', '\t', '\n']).filter(|word| !word.is_empty());
        let (paths, fingerprints): (Vec<_>, Vec<_>) = words.partition(|word| word.starts_with('/'));
        let files = if paths.is_empty() {
            let mut files = self.file_and_parts("etc/apt/trusted.gpg");
            files.retain(|(path, _)| path.ends_with(".gpg") || path.ends_with(".asc"));
            files
        } else {
            paths.into_iter().filter_map(|path| self.file(path.to_owned())).collect()
        };
        for (path, file) in files {
            keyring.add(&self.read(&path, file)?);
        }
        if !fingerprints.is_empty() {
            keyring.keep_only(&fingerprints);
        }
        Ok(Trust::Keys(keyring))
    }

    fn file(&self, path: String) -> Option<(String, &File)> {
        self.tree.follow_file(&path, Links::Rooted).map(|file| (path, file))
    }

    /// The file at `path`, and those in `path.d`.
    fn file_and_parts(&self, path: &str) -> Vec<(String, &File)> {
        let directory = self.tree.resolve(format!("{path}.d"), Links::Rooted);
        let parts = directory.iter().flat_map(|it| self.tree.children(it)).map(|(path, _)| path.to_string());
        std::iter::once(path.to_owned()).chain(parts).filter_map(|path| self.file(path)).collect()
    }

    fn read(&self, path: &str, file: &File) -> Result<Vec<u8>, AptError> {
        if file.size > MAX_FILE_BYTES {
            return Err(AptError::UnfitBase(format!("has a {path} above 16 MiB, which is forge's limit")));
        }
        Ok(self.store.read(file)?)
    }
}
