//! File lists: what a public cache gets of a result that it may not hold.
//!
//! A list has names, sizes and hashes, and no byte of any file. Its body is JSON in one zstd frame.

use std::collections::BTreeMap;
use std::io::Read;

use base64::prelude::*;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::envelope::Envelope;
use super::push::{announce, put_bytes};
use super::remote::{Remote, usable};
use super::{CacheError, Caches, PublicKey, Pushed, SigningKey};
use crate::digest::{Key, TreeId};
use crate::parallel;
use crate::report::{Message, message};
use crate::store::Store;
use crate::tree::{File, Tree, TreePath};

pub(super) const ENVELOPE: Envelope = Envelope { prefix: "files" };

/// Room for some 300,000 files.
const MAX_BYTES: u64 = 24 << 20;
const MAX_JSON_BYTES: u64 = 128 << 20;
const QUESTIONS: usize = 32;

/// How to make one result from its vendor's downloads.
#[derive(Serialize, Deserialize)]
pub struct FileList {
    pub tree: TreeId,
    /// As in the result's record.
    pub cuts: BTreeMap<String, TreeId>,
    /// One for each source of the recipe. With none, that source is fetched as usual.
    pub sources: Vec<Option<ListedSource>>,
}

/// What `subdir`, `include` and `exclude` take from one source. The reader does the rest of the
/// reshaping and the relocation itself, so the list needs no file that forge has edited.
#[derive(Serialize, Deserialize)]
pub struct ListedSource {
    #[serde(serialize_with = "write_manifest", deserialize_with = "read_manifest")]
    pub tree: Tree,
    /// Where `subdir` was.
    pub roots: Vec<TreePath>,
    /// For each download, the places among the tree's files of those that it gives.
    pub downloads: BTreeMap<Key, Vec<usize>>,
}

impl FileList {
    /// Each file, with the download that gives it.
    pub fn files(&self) -> Vec<(Key, File)> {
        let mut all = Vec::new();
        for ListedSource { tree, downloads, .. } in self.sources.iter().flatten() {
            let files = Vec::from_iter(tree.files().map(|(_, file)| *file));
            for (key, places) in downloads {
                all.extend(places.iter().filter_map(|place| Some((*key, *files.get(*place)?))));
            }
        }
        all
    }

    fn sign(&self, key: Key, signer: &SigningKey) -> Result<Vec<u8>, Message> {
        let json = serde_json::to_vec(self).expect("a list is plain data");
        let signed = ENVELOPE.seal(key, &zstd::bulk::compress(&json, 9).map_err(|it| Message::of(&it))?, signer);
        if signed.len() as u64 > MAX_BYTES || json.len() as u64 > MAX_JSON_BYTES {
            return Err(message!("the list is larger than 24 MiB, which is forge's limit").hint("split the recipe"));
        }
        Ok(signed)
    }
}

fn write_manifest<S: Serializer>(tree: &Tree, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&BASE64_STANDARD.encode(tree.to_manifest()))
}

fn read_manifest<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Tree, D::Error> {
    let manifest = BASE64_STANDARD.decode(String::deserialize(deserializer)?).map_err(serde::de::Error::custom)?;
    Tree::from_manifest(&manifest).map_err(serde::de::Error::custom)
}

fn read(remote: &Remote, key: Key, signer: &PublicKey) -> Result<Option<FileList>, CacheError> {
    let name = ENVELOPE.name(key, signer);
    let Some(bytes) = remote.read(&name, MAX_BYTES)? else { return Ok(None) };
    let opened = ENVELOPE.open(&name, &bytes)?;
    opened.verify(key, signer)?;
    let mut json = Vec::new();
    let unpacked = zstd::Decoder::new(opened.body).and_then(|body| body.take(MAX_JSON_BYTES).read_to_end(&mut json));
    let list = unpacked.ok().and_then(|_| serde_json::from_slice(&json).ok());
    list.map(Some).ok_or_else(|| CacheError::damaged(&name, "its fields cannot be read"))
}

pub(super) fn lookup(caches: &Caches, key: Key) -> Vec<FileList> {
    let questions = caches.readable().flat_map(|remote| remote.config.keys.iter().map(move |signer| (remote, signer)));
    let ask = |&(remote, signer): &(&Remote, &PublicKey)| remote.or_miss(read(remote, key, signer));
    parallel::map(&Vec::from_iter(questions), QUESTIONS, ask).into_iter().flatten().collect()
}

/// Whether some cache has a list by which `signer` vouches for `tree`.
pub(super) fn is_signed(caches: &Caches, key: Key, tree: TreeId, signer: &PublicKey) -> bool {
    caches.readable().any(|remote| remote.or_miss(read(remote, key, signer)).is_some_and(|list| list.tree == tree))
}

/// One result's list on its way to the caches that are not private.
pub struct ListPush<'a> {
    pub store: &'a Store,
    pub key: Key,
    pub tree: TreeId,
    pub signer: &'a SigningKey,
}

impl ListPush<'_> {
    pub(super) fn push(
        &self,
        caches: &Caches,
        make: impl FnOnce() -> Result<FileList, Message>,
    ) -> Result<Vec<(String, Pushed)>, Message> {
        let (mut outcomes, mut lacking) = (Vec::new(), Vec::new());
        for remote in caches.remotes.iter().filter(|remote| remote.config.push && !remote.config.private) {
            match self.is_in(remote).inspect_err(|error| remote.note(error)) {
                Ok(false) => lacking.push(remote),
                Ok(true) => outcomes.push((remote.name.clone(), Pushed::Present)),
                Err(error) => outcomes.push((remote.name.clone(), Pushed::Failed(error))),
            }
        }
        if !lacking.is_empty() {
            let signed = make()?.sign(self.key, self.signer)?;
            outcomes.extend(lacking.into_iter().map(|remote| (remote.name.clone(), self.put(remote, &signed))));
        }
        Ok(outcomes)
    }

    fn is_in(&self, remote: &Remote) -> Result<bool, CacheError> {
        let signer = self.signer.public();
        if !remote.config.keys.contains(&signer) {
            return Err(CacheError::UntrustedSigner { signer });
        }
        remote.check_reachable()?;
        Ok(usable(read(remote, self.key, &signer))?.flatten().is_some_and(|old| old.tree == self.tree))
    }

    fn put(&self, remote: &Remote, signed: &[u8]) -> Pushed {
        let signer = self.signer.public();
        if let Err(error) = put_bytes(remote, self.store, &ENVELOPE.name(self.key, &signer), signed) {
            remote.note(&error);
            return Pushed::Failed(error);
        }
        announce(remote, self.store, &signer);
        Pushed::Uploaded { bytes: signed.len() as u64 }
    }
}
