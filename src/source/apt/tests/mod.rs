mod debian;
mod formats;
mod machine;
mod repositories;
mod roots;
mod signatures;
mod solving;

use std::path::Path;

use parking_lot::Mutex;

use super::*;
use crate::environment::Environment;
use crate::net::{Connectivity, Mirrors, Net};
use crate::platform::Platform;
use crate::report::{Progress, Reporter, Silent, Unit, describe};
use crate::source::apt::AptSource;
use crate::source::{AptPin, Fetcher, Pinned, Repository};
use crate::store::tests::TestStore;
use crate::store::{Store, StoredTree};
use crate::support::repository::ARCHITECTURE;

#[derive(Default)]
struct Warnings(Mutex<String>);

impl Reporter for Warnings {
    fn status(&self, _: &str, _: &str) {}

    fn warn(&self, message: &crate::report::Message) {
        self.0.lock().push_str(&format!("{}\n", describe(message)));
    }

    fn start(&self, _: &str, _: &str, _: Unit) -> Box<dyn Progress> {
        Box::new(Silent)
    }
}

/// A machine with an empty store.
pub struct World {
    pub store: TestStore,
    env: Environment,
    net: Net,
    warnings: Warnings,
}

impl Default for World {
    fn default() -> Self {
        Self::new(Environment::default(), Connectivity::Online)
    }
}

impl World {
    fn new(env: Environment, connectivity: Connectivity) -> Self {
        let net = Net::new(&env, Mirrors::default(), connectivity);
        Self { store: TestStore::default(), env, net, warnings: Warnings::default() }
    }

    /// With this machine's own apt.
    pub fn real() -> Self {
        let no_snapshots = ("FORGE_SNAPSHOTS".into(), "off".into());
        Self::new(std::env::vars_os().chain([no_snapshots]).collect(), Connectivity::Online)
    }

    pub fn fetcher(&self) -> Fetcher<'_> {
        self.fetcher_on(&self.store)
    }

    pub fn fetcher_on<'a>(&'a self, store: &'a Store) -> Fetcher<'a> {
        Fetcher::new(store, &self.net, &self.env, &self.warnings)
    }

    fn pin(&self, source: &AptSource) -> Result<AptPin, String> {
        let pinned = pin(&self.fetcher(), source, Platform::HOST).map_err(|error| describe(&error))?;
        assert_eq!(pinned.request(), request(source, Platform::HOST));
        assert_eq!(toml::from_str::<AptPin>(&toml::to_string(&pinned).unwrap()).unwrap(), pinned);
        Ok(pinned)
    }

    fn fetch(&self, source: &AptSource, pin: &AptPin) -> Result<StoredTree, String> {
        fetch(&self.fetcher(), source, pin).map_err(|error| describe(&error))
    }

    fn warnings(&self) -> String {
        self.warnings.0.lock().clone()
    }
}

pub fn strings(texts: &[&str]) -> Vec<String> {
    texts.iter().map(|text| (*text).to_owned()).collect()
}

/// The repository at `url`, whose key is `key.asc` there.
pub fn signed(url: &str, suite: &str) -> Repository {
    Repository { url: Some(url.to_owned()), key: Some(format!("{url}key.asc")), ..mirrored(suite) }
}

/// A suite at the machine's own mirror.
pub fn mirrored(suite: &str) -> Repository {
    let components = strings(&["main"]);
    Repository { url: None, suite: suite.to_owned(), components, key: None, trusted: false, snapshot: None }
}

fn trusted(url: &str) -> Repository {
    Repository { key: None, trusted: true, ..signed(url, "./") }
}

pub fn file_url(directory: &Path) -> String {
    url::Url::from_directory_path(directory).unwrap().into()
}

fn source(packages: &[&str], repository: Repository) -> AptSource {
    AptSource { packages: strings(packages), without: Vec::new(), repository, scripted_links: false }
}

/// An index, from lines such as `a 1; Depends: b | c; Provides: d`.
fn index(packages: &[&str]) -> String {
    let stanza = |line: &&str| {
        let (head, fields) = line.split_once("; ").unwrap_or((line, "Section: devel"));
        let (name, version) = head.split_once(' ').unwrap();
        let (hash, fields) = (crate::digest::Algorithm::Sha256.hash(head.as_bytes()).hex(), fields.replace("; ", "\n"));
        format!(
            "Package: {name}\nVersion: {version}\nArchitecture: {ARCHITECTURE}\nFilename: {name}.deb\nSize: 1\n\
             SHA256: {hash}\n{fields}\n\n"
        )
    };
    packages.iter().map(stanza).collect()
}

/// `a 1, b 2`.
fn chosen(pin: &AptPin) -> String {
    pin.packages.iter().map(|deb| format!("{} {}", deb.name, deb.version)).collect::<Vec<_>>().join(", ")
}

#[track_caller]
fn assert_says(message: &str, parts: &[&str]) {
    for part in parts {
        assert!(message.contains(part), "no `{part}` in: {message}");
    }
}

/// A signed text and its key, in OpenPGP's version 6. Debian's gpg cannot make them, so rPGP 0.22 did.
pub(super) const VERSION_6: [&str; 2] = [include_str!("version6/InRelease"), include_str!("version6/key.asc")];
