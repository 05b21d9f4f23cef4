//! Reading from the caches. Whatever goes wrong with one is a warning and a miss.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use super::backend::Body;
use super::pack::{self, PartId, PartReader, Source};
use super::remote::{Remote, Scrutiny};
use super::{CacheError, Caches, PublicKey};
use crate::digest::{Key, TreeId};
use crate::parallel::{self, Semaphore};
use crate::report::{Reporter, Silent, Unit};
use crate::store::{Maker, Record, Store, StoreError, StoredTree};
use crate::tree::Tree;

/// How many of one lookup's questions are asked at once.
const QUESTIONS: usize = 32;

enum Question<'a> {
    Record(&'a Remote, &'a PublicKey),
    LastSigner(&'a Remote),
}

impl Caches {
    pub(super) fn readable(&self) -> impl Iterator<Item = &Remote> {
        self.remotes.iter().filter(|remote| remote.is_readable())
    }

    /// The trusted records for `key`, in the order of the caches and of their keys, without
    /// repeats. All are asked for at once, and no pack is looked at.
    pub fn lookup(&self, key: Key) -> Vec<Record> {
        let mut questions = Vec::new();
        for remote in self.readable() {
            questions.extend(remote.config.keys.iter().map(|signer| Question::Record(remote, signer)));
            questions.extend((!remote.knows_last_signer()).then_some(Question::LastSigner(remote)));
        }
        let answers = parallel::map(&questions, QUESTIONS, |question| match question {
            Question::Record(remote, signer) => {
                remote.or_miss(remote.record(key, signer)).inspect(|record| remote.promise(record))
            }
            Question::LastSigner(remote) => remote.last_signer().and(None),
        });
        let mut records = Vec::new();
        for mut record in answers.into_iter().flatten() {
            record.maker = Maker::Cache;
            if !records.contains(&record) {
                records.push(record);
            }
        }
        if records.is_empty() {
            self.readable().for_each(Remote::explain_miss);
        }
        records
    }

    /// Whether some cache has every part of the tree's pack, at its full length. Only the parts'
    /// headers are downloaded.
    pub fn holds(&self, tree: TreeId) -> bool {
        let remotes: Vec<_> = self.readable().collect();
        let holds = |remote: &&Remote| remote.or_miss(remote.find_pack(tree, Scrutiny::Header)).is_some();
        parallel::map(&remotes, QUESTIONS, holds).contains(&true)
    }

    /// Learns that a tree is not redistributable, so that a public cache whose records name it as a
    /// need is not blamed for lacking it.
    pub fn note_withheld(&self, tree: TreeId) {
        self.withheld.lock().insert(tree);
    }

    /// The tree, from the store or else from the first cache that has it whole. `name` is for the
    /// progress display. An error is the store's own, such as a full disk.
    pub fn restore(&self, store: &Store, tree: TreeId, name: &str) -> Result<Option<StoredTree>, StoreError> {
        if let Some(stored) = store.tree(tree)? {
            return Ok(Some(stored));
        }
        for remote in self.readable() {
            let restored = match self.restore_from(remote, store, tree, name) {
                Err(CacheError::Store(error)) => {
                    return Err(Arc::into_inner(error).expect("a restore's error has not been cloned"));
                }
                Err(error @ CacheError::Damaged { .. }) => {
                    remote.remember_damage(store, tree);
                    Err(error)
                }
                other => other,
            };
            if let Some(stored) = remote.or_miss(restored) {
                return Ok(Some(stored));
            }
        }
        Ok(None)
    }

    fn restore_from(
        &self,
        remote: &Remote,
        store: &Store,
        tree: TreeId,
        name: &str,
    ) -> Result<Option<StoredTree>, CacheError> {
        let spool = store.scratch()?;
        let parts = Parts { remote, spool: spool.path(), downloads: &self.downloads };
        let id = PartId { tree, index: 0 };
        let is_due = remote.has_promised(tree) && (remote.config.private || !self.withheld.lock().contains(&tree));
        let head = match parts.fetch(id, &AtomicBool::new(false)) {
            Err(CacheError::Evicted(_)) if !is_due => return Ok(None),
            other => PartReader::new(other?, id)?,
        };
        // A passed test's tree is empty, and not worth a line.
        let reporter: &dyn Reporter = if tree == Tree::default().id() { &Silent } else { &*self.reporter };
        let progress = reporter.start("Restoring", name, Unit::Bytes);
        pack::decode(store, head, &parts, &self.workers, &*progress).map(Some)
    }
}

struct Parts<'a> {
    remote: &'a Remote,
    spool: &'a Path,
    downloads: &'a Semaphore,
}

impl Source for Parts<'_> {
    fn fetch(&self, id: PartId, abandoned: &AtomicBool) -> Result<Body<'_>, CacheError> {
        let _download = self.downloads.acquire();
        self.remote.check_reachable()?;
        let body = self.remote.download(id, self.spool, abandoned).inspect_err(|error| self.remote.note(error))?;
        body.ok_or_else(|| CacheError::Evicted(id.to_string()))
    }
}
