//! Caches: signed results, shared through a directory, a web server, a bucket or a registry.
//!
//! ```text
//! record-KEY-SIGNER   the tree that a step gave, signed; SIGNER is the public key's first 8 bytes
//! pack-TREE-0         the tree's manifest, and the contents too if they come to 32 MiB or less
//! pack-TREE-1 …       the contents of a larger tree
//! signer              who pushed last, to explain misses; never believed
//! ```
//!
//! Nothing that a cache says is taken on trust: a record needs a trusted signature, and a pack
//! must hash to the tree that was asked for. Any object may be deleted or damaged at any time.
//! That costs a reader a warning and a miss, and the next push repairs it.

mod backend;
mod config;
mod error;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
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

pub use config::{CacheConfig, CacheUrl};
pub use error::{CacheError, ConfigError};
pub use prune::Retention;
pub use push::Pushed;
pub use signing::{PublicKey, SigningKey};

use crate::digest::TreeId;
use crate::environment::Environment;
use crate::net::Net;
use crate::parallel::Semaphore;
use crate::report::Reporter;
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
}
