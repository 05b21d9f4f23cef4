//! Downloading a tree. Whatever goes wrong with a cache is a warning and a miss.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use super::backend::Body;
use super::pack::{self, PartId, PartReader, Source};
use super::remote::Remote;
use super::{CacheError, Caches};
use crate::digest::TreeId;
use crate::parallel::Semaphore;
use crate::report::{Reporter, Silent, Unit};
use crate::store::{Store, StoreError, StoredTree};
use crate::tree::Tree;

/// One tree on its way from the caches to the store.
pub(super) struct Restorer<'a> {
    pub caches: &'a Caches,
    pub store: &'a Store,
    pub tree: TreeId,
    /// For the progress display.
    pub name: &'a str,
    pub reporter: &'a dyn Reporter,
}

impl Restorer<'_> {
    pub fn restore(&self) -> Result<Option<StoredTree>, StoreError> {
        let Self { caches, store, tree, .. } = *self;
        if let Some(stored) = store.tree(tree)? {
            return Ok(Some(stored));
        }
        for remote in caches.readable() {
            let restored = match self.restore_from(remote) {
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

    fn restore_from(&self, remote: &Remote) -> Result<Option<StoredTree>, CacheError> {
        let Self { caches, store, tree, name, reporter } = *self;
        let spool = store.scratch()?;
        let parts = Parts { remote, spool: spool.path(), downloads: &caches.downloads };
        let id = PartId { tree, index: 0 };
        let is_due = remote.has_promised(tree) && (remote.config.private || !caches.withheld.lock().contains(&tree));
        let head = match parts.fetch(id, &AtomicBool::new(false)) {
            Err(CacheError::Evicted(_)) if !is_due => return Ok(None),
            other => PartReader::new(other?, id)?,
        };
        // A passed test's tree is empty, and not worth a line.
        let reporter = if tree == Tree::default().id() { &Silent } else { reporter };
        let progress = reporter.start("Restoring", name, Unit::Bytes);
        pack::decode(store, head, &parts, &caches.workers, &*progress).map(Some)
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
