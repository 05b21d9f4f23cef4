//! What a suite offers: its Release file, checked against the keys, and the indexes that it lists.
//!
//! A process asks for each Release once, so all that it pins comes from one publication.

mod indexes;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;

use super::AptError;
use super::index::Index;
use super::keyring::{Distrust, Keyring, Signed};
use super::release::Release;
use super::transport::{Transport, absent_if_forbidden};
use crate::digest::{Fields, Key};
use crate::report::{count, message};
use crate::source::Fetcher;

/// Ubuntu's Release, among the largest, has about 300 kB.
const MAX_RELEASE_BYTES: u64 = 16 << 20;
/// The waits before starting over, when a Release and an index come from different publications.
const RETRY_WAITS: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(1)];

/// What this process has already asked for, by store and suite. An entry is locked while it is filled.
static SEEN: Mutex<BTreeMap<Key, Arc<Mutex<Option<Seen>>>>> = Mutex::new(BTreeMap::new());

pub(super) enum Trust {
    Keys(Keyring),
    /// Those of this machine's apt, which does the checking.
    MachineKeys,
    Unchecked,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum NamedBy {
    Recipe,
    /// The user cannot mend a root's own list, so what its apt lets pass, forge does too.
    Root {
        may_be_stale: bool,
    },
}

pub(super) struct Suite {
    pub transport: Transport,
    pub name: String,
    pub components: Vec<String>,
    pub trust: Trust,
    pub named_by: NamedBy,
}

pub(super) struct Listing {
    pub release: Release,
    /// The fingerprint of the key that vouched for it.
    pub signer: Option<String>,
    pub indexes: Vec<Index>,
}

struct Seen {
    release: Release,
    signer: Option<String>,
    /// Each index's path, and the hash that its memo is sealed with.
    indexes: Vec<(String, String)>,
}

impl Suite {
    pub fn label(&self) -> String {
        match &self.transport {
            Transport::Machine(_) => self.name.clone(),
            direct if self.is_flat() => direct.show(&self.path("")),
            direct => format!("{} {}", direct.public_url(), self.name),
        }
    }

    pub fn list(&self, fetcher: &Fetcher<'_>, architecture: &str) -> Result<Listing, AptError> {
        let trust = match &self.trust {
            Trust::Keys(keyring) => keyring.identity(),
            Trust::MachineKeys => "machine".to_owned(),
            Trust::Unchecked => "unchecked".to_owned(),
        };
        let question = Fields::default()
            .with("store", fetcher.store.root().display())
            .with("suite", self.transport.show(&self.path("")))
            .with("components", self.components.join(" "))
            .with("architecture", architecture)
            .with("named by", format!("{:?}", self.named_by))
            .with("trust", trust);
        let entry = SEEN.lock().entry(question.key("apt suite")).or_default().clone();
        let mut seen = entry.lock();
        if let Some(Seen { release, signer, indexes }) = &*seen
            && let Some(indexes) = indexes.iter().map(|(path, hash)| self.recall(fetcher, path, hash)).collect()
        {
            return Ok(Listing { release: release.clone(), signer: signer.clone(), indexes });
        }
        let (found, indexes) = self.list_afresh(fetcher, architecture)?;
        let Seen { release, signer, .. } = seen.insert(found);
        Ok(Listing { release: release.clone(), signer: signer.clone(), indexes })
    }

    fn list_afresh(&self, fetcher: &Fetcher<'_>, architecture: &str) -> Result<(Seen, Vec<Index>), AptError> {
        fetcher.reporter.status("Reading", &format!("the index of {}", self.label()));
        let _slot = fetcher.net.slot();
        let mut waits = RETRY_WAITS.into_iter();
        loop {
            let outcome = self.attempt(fetcher, architecture);
            // A detached signature can be of another publication too.
            let raced = matches!(
                outcome,
                Err(AptError::IndexMismatch(_) | AptError::Untrusted { why: Distrust::Altered(_), .. })
            );
            match waits.next().filter(|_| raced) {
                Some(wait) => std::thread::sleep(wait),
                None => return outcome,
            }
        }
    }

    fn attempt(&self, fetcher: &Fetcher<'_>, architecture: &str) -> Result<(Seen, Vec<Index>), AptError> {
        let (release, signer) = self.release(fetcher)?.unzip();
        let (mut hashes, mut indexes) = (Vec::new(), Vec::new());
        for path in self.index_paths(fetcher, release.as_ref(), architecture)? {
            let (hash, index) = match &release {
                Some(release) => self.listed_index(fetcher, release, &path)?,
                None => self.unlisted_index(fetcher, &path)?,
            };
            if let strays @ 1.. = index.strays() {
                let url = self.transport.show(&self.path(&path));
                fetcher.reporter.warn(&message!("{url}: skipped {} with no `Package` field", count(strays, "stanza")));
            }
            hashes.push((path, hash));
            indexes.push(index);
        }
        Ok((Seen { release: release.unwrap_or_default(), signer: signer.flatten(), indexes: hashes }, indexes))
    }

    /// The Release and its signer. Only an unchecked suite may have no Release.
    fn release(&self, fetcher: &Fetcher<'_>) -> Result<Option<(Release, Option<String>)>, AptError> {
        let read = |name: &str| self.transport.read(fetcher, &self.path(name), MAX_RELEASE_BYTES);
        let (name, bytes) = match (&self.trust, &self.transport) {
            (Trust::MachineKeys, Transport::Machine(mirror)) => ("Release", Some(mirror.release(fetcher, &self.name)?)),
            _ => match absent_if_forbidden(read("InRelease"))? {
                None => ("Release", read("Release")?),
                inline => ("InRelease", inline),
            },
        };
        let Some(bytes) = bytes else {
            let absent = AptError::NoRepository(self.transport.show(&self.path("")));
            return if matches!(self.trust, Trust::Unchecked) { Ok(None) } else { Err(absent) };
        };
        let url = self.transport.show(&self.path(name));
        let refused = |why| AptError::Untrusted { url: url.clone(), why };
        let now = SystemTime::now();
        let (text, signer) = match &self.trust {
            Trust::Keys(keyring) => {
                let signed = match name {
                    "InRelease" => Signed::inline(&bytes),
                    _ => read("Release.gpg")?.map_or(Err(Distrust::Unsigned), |it| Signed::detached(bytes, &it)),
                };
                let signed = signed.map_err(refused)?;
                let signer = keyring.verify(&signed, now).map_err(refused)?;
                (signed.into_text(), Some(signer))
            }
            _ => (Signed::inline(&bytes).map_or(bytes, Signed::into_text), None),
        };
        let release = Release::parse(&text).map_err(|why| AptError::Malformed { url: url.clone(), why })?;
        let must_be_current = signer.is_some() && self.named_by != NamedBy::Root { may_be_stale: true };
        match release.valid_until.filter(|end| must_be_current && *end < now) {
            Some(end) => Err(AptError::Stale { url, date: humantime::format_rfc3339_seconds(end).to_string() }),
            None => Ok(Some((release, signer))),
        }
    }

    fn is_flat(&self) -> bool {
        is_flat(&self.name)
    }

    /// The path from the repository's URL to a file of this suite.
    fn path(&self, name: &str) -> String {
        let top = if self.is_flat() { "" } else { "dists" };
        let directories = std::iter::once(top).chain(self.name.split('/')).filter(|it| !matches!(*it, "" | "."));
        directories.chain([name]).collect::<Vec<_>>().join("/")
    }
}

pub(super) fn is_flat(suite: &str) -> bool {
    suite.ends_with('/') || suite == "."
}
