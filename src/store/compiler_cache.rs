//! Compiler caches: directories that builds write to, and that outlive them. Any number of builds
//! share one, and `gc` takes it only when none does.

use std::path::PathBuf;

use super::{Lock, Store, StoreError, disk};
use crate::digest::Key;

pub(super) const DIRECTORY: &str = "ccaches";

impl Store {
    /// The directory for `key`, made if need be. It stays for as long as the lock is held.
    pub fn compiler_cache(&self, key: Key) -> Result<(PathBuf, Lock), StoreError> {
        let lock = Lock::shared(&self.keyed("locks", key))?;
        let directory = self.keyed(DIRECTORY, key);
        fs_err::create_dir_all(&directory)?;
        // Another user's cannot be touched, and then only looks older to `gc`.
        disk::touch(&directory);
        Ok((directory, lock))
    }
}
