//! Caches: signed results, shared through a directory, a web server, a bucket or a registry.
//!
//! ```text
//! record-KEY-SIGNER   the tree that a step gave, signed; SIGNER is the public key's first 8 bytes
//! pack-TREE-0         the tree's manifest, and the contents too if they come to 32 MiB or less
//! pack-TREE-1 …       the contents of a larger tree
//! files-KEY-SIGNER    for a result that the cache may not hold: its files' hashes and where they come from, signed
//! signer              who pushed last, to explain misses; never believed
//! ```
//!
//! Nothing that a cache says is taken on trust: a record needs a trusted signature, and a pack
//! must hash to the tree that was asked for. Any object may be deleted or damaged at any time.
//! That costs a reader a warning and a miss, and the next push repairs it.

mod backend;
mod config;
mod container;
mod envelope;
mod error;
mod file_list;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod lookup;
mod pack;
mod prune;
mod push;
mod record;
mod remote;
mod restore;
mod signing;
#[cfg(test)]
mod tests;
mod warnings;

use std::collections::HashSet;
use std::sync::Arc;

use parking_lot::Mutex;

pub use backend::caution;
pub use config::{CacheConfig, CacheUrl};
pub use error::{CacheError, ConfigError};
pub use file_list::{FileList, ListPush, ListedSource};
pub use prune::{Pruned, Retention};
pub use push::Pushed;
pub use signing::{PublicKey, SigningKey};

use crate::digest::{Key, TreeId};
use crate::environment::Environment;
use crate::net::Net;
use crate::parallel::Semaphore;
use crate::report::{Message, Reporter};
use crate::store::{Record, Store, StoreError, StoredTree};
use remote::Remote;

/// How many parts are downloaded, and how many uploaded, at once for all results together.
const DOWNLOADS: usize = 32;
const UPLOADS: usize = 16;

/// A project's caches, in the order they are asked. A process needs one, for all its threads.
pub struct Caches {
    remotes: Vec<Remote>,
    reporter: Arc<dyn Reporter>,
    workers: pack::Workers,
    downloads: Semaphore,
    uploads: Semaphore,
    /// The trees that only private caches are given.
    withheld: Mutex<HashSet<TreeId>>,
}

impl Caches {
    /// Sends nothing and starts nothing. Of two caches with one URL, the first counts.
    pub fn new(
        configs: impl IntoIterator<Item = CacheConfig>,
        net: &Net,
        env: &Environment,
        reporter: Arc<dyn Reporter>,
    ) -> Self {
        let mut remotes: Vec<Remote> = Vec::new();
        for config in configs {
            if remotes.iter().all(|earlier| earlier.config.url != config.url) {
                remotes.push(Remote::new(config, net, env, reporter.clone()));
            }
        }
        let (downloads, uploads) = (Semaphore::new(DOWNLOADS), Semaphore::new(UPLOADS));
        Self { remotes, reporter, workers: pack::Workers::default(), downloads, uploads, withheld: Mutex::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.remotes.is_empty()
    }

    pub fn configs(&self) -> impl Iterator<Item = &CacheConfig> {
        self.remotes.iter().map(|remote| &remote.config)
    }

    /// The trusted records for `key`, in the order of the caches and of their keys, without
    /// repeats. All are asked for at once, and no pack is looked at.
    pub fn lookup(&self, key: Key) -> Vec<Record> {
        lookup::records(self, key)
    }

    /// The trusted file lists for `key`, in the same order.
    pub fn lists(&self, key: Key) -> Vec<FileList> {
        file_list::lookup(self, key)
    }

    /// Whether some cache has every part of the tree's pack, at its full length. Only the parts'
    /// headers are downloaded.
    pub fn holds(&self, tree: TreeId) -> bool {
        lookup::holds(self, tree)
    }

    /// Learns that a tree is not redistributable, so that a public cache whose records name it as a
    /// need is not blamed for lacking it.
    pub fn note_withheld(&self, tree: TreeId) {
        self.withheld.lock().insert(tree);
    }

    /// The tree, from the store or else from the first cache that has it whole. `name` is for the
    /// progress display. An error is the store's own, such as a full disk.
    pub fn restore(&self, store: &Store, tree: TreeId, name: &str) -> Result<Option<StoredTree>, StoreError> {
        self.restore_telling(store, tree, name, &*self.reporter)
    }

    /// The same, with the progress going to `reporter`.
    pub fn restore_telling(
        &self,
        store: &Store,
        tree: TreeId,
        name: &str,
        reporter: &dyn Reporter,
    ) -> Result<Option<StoredTree>, StoreError> {
        restore::Restorer { caches: self, store, tree, name, reporter }.restore()
    }

    /// Saves a result in every cache that is pushed to, and says by name what happened at each.
    /// A record that came from a cache is not signed again: its maker's signature is copied.
    pub fn push(
        &self,
        store: &Store,
        keys: &[Key],
        record: &Record,
        tree: &StoredTree,
        signer: &SigningKey,
    ) -> Vec<(String, Pushed)> {
        push::Pusher { caches: self, store, keys, record, tree, signer }.push()
    }

    /// Gives a file list to the caches that are not private. `make` is called only if one lacks it.
    pub fn push_list(
        &self,
        push: &ListPush,
        make: impl FnOnce() -> Result<FileList, Message>,
    ) -> Result<Vec<(String, Pushed)>, Message> {
        push.push(self, make)
    }

    /// Prunes one of the caches, which must not be a web server.
    pub fn prune(&self, cache: &CacheUrl, retention: &Retention) -> Result<Pruned, CacheError> {
        let remote = self.remotes.iter().find(|remote| remote.config.url == *cache);
        prune::prune(remote.ok_or(CacheError::NotConfigured)?, retention)
    }

    fn readable(&self) -> impl Iterator<Item = &Remote> {
        self.remotes.iter().filter(|remote| remote.is_readable())
    }
}
