//! What `hooks.cmake` saw, and the `[[source]]` that pins a dependency.

use std::collections::BTreeSet;
use std::io::Read;

use super::{DIRECTORY, NOTES};
use crate::exec::setup::JobSetup;
use crate::net::public_url;

const MAX_BYTES: u64 = 1 << 20;

#[derive(Default)]
pub(super) struct Notes {
    /// The names of the pinned sources that were asked for.
    pub used: BTreeSet<String>,
    /// The other dependencies that lie on a server, in the project's order.
    pub wanted: Vec<Dependency>,
    /// Whether an external project is given any of the build's own sources.
    pub is_nested: bool,
}

/// Something that a CMake project would download.
pub struct Dependency {
    pub name: String,
    pub address: String,
    pub kind: Kind,
    /// A git tag, or a hash as `SHA256=...`. It may be empty.
    pub version: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Git,
    Archive,
    File,
}

impl Notes {
    /// The job could write the file, so anything that is not a note is passed over.
    pub fn read(setup: &JobSetup) -> Self {
        let directory = setup.directory.join(DIRECTORY);
        let (path, mut bytes) = (directory.join(NOTES), Vec::new());
        if !directory.is_symlink() && path.symlink_metadata().is_ok_and(|found| found.is_file()) {
            fs_err::File::open(path).and_then(|file| file.take(MAX_BYTES).read_to_end(&mut bytes)).ok();
        }
        Self::parse(&String::from_utf8_lossy(&bytes))
    }

    fn parse(text: &str) -> Self {
        let mut notes = Self::default();
        text.lines().for_each(|line| notes.add(line));
        notes.wanted.retain(|it| !notes.used.contains(&it.name.to_ascii_lowercase()));
        notes
    }

    fn add(&mut self, line: &str) {
        let (kind, name, address, version) = match line.split('\t').collect::<Vec<_>>()[..] {
            ["used", name] => {
                self.used.insert(name.to_owned());
                return;
            }
            ["nested"] => {
                self.is_nested = true;
                return;
            }
            ["git", name, address, tag] => (Kind::Git, name, address, tag),
            ["archive", name, address, hash] => (Kind::Archive, name, address, hash),
            ["file", name, address, hash] => (Kind::File, name, address, hash),
            _ => return,
        };
        if is_remote(address) && self.wanted.iter().all(|other| other.name != name) {
            let [name, address, version] = [name, address, version].map(str::to_owned);
            self.wanted.push(Dependency { name, address, kind, version });
        }
    }
}

/// A URL, or git's `USER@HOST:PATH`.
fn is_remote(address: &str) -> bool {
    match address.split_once(':') {
        Some((scheme, rest)) if rest.starts_with("//") => scheme != "file",
        Some((host, _)) => host.contains('@') && !host.contains('/'),
        None => false,
    }
}

impl Dependency {
    /// Those in the text of a `notes` file that have no pin.
    pub fn all_in(notes: &str) -> Vec<Self> {
        Notes::parse(notes).wanted
    }

    /// What a repository is taken at. `master` is CMake's default.
    pub fn rev(&self) -> &str {
        if self.version.is_empty() { "master" } else { self.version.trim_start_matches("origin/") }
    }

    /// Its address with no credential.
    pub fn public(&self) -> String {
        public_url(&self.address)
    }

    /// The table to add to a recipe.
    pub fn source(&self) -> String {
        let mut keys = vec![(if self.kind == Kind::Git { "git" } else { "url" }, self.public().into())];
        match (self.kind, self.version.split_once('=')) {
            (Kind::Git, _) => keys.push(("rev", self.rev().into())),
            (_, Some(("SHA256", hash))) if !hash.is_empty() => keys.push(("sha256", hash.into())),
            (_, Some(("SHA512", hash))) => keys.push(("sha512", hash.into())),
            (_, Some(("SHA1", hash))) => keys.push(("sha1", hash.into())),
            _ => {}
        }
        if self.kind == Kind::File {
            keys.push(("unpack", false.into()));
        }
        keys.push(("fetch-content", self.name.as_str().into()));
        source_table(&keys)
    }
}

/// Indented, to stand in a hint.
pub(super) fn source_table(keys: &[(&str, toml::Value)]) -> String {
    keys.iter().fold("  [[source]]".to_owned(), |table, (key, value)| format!("{table}\n  {key} = {value}"))
}
