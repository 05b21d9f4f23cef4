//! One process's presence in the store: its locks, its temporary files, and the trees it uses.
//!
//! `tmp/PROCESS/trees` lists those trees. A file there is locked for as long as the process lives,
//! so a directory in which it can be locked belongs to a dead one.

use std::fs::TryLockError;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use super::{Store, StoreError, disk};
use crate::digest::{Key, TreeId};

/// A lock shared with other processes. Dropping it, or dying, releases it.
pub struct Lock(fs_err::File);

impl Lock {
    fn open(path: &Path) -> io::Result<Self> {
        fs_err::OpenOptions::new().create(true).append(true).read(true).open(path).map(Self)
    }

    /// Takes the lock alone, calling `on_wait` first if somebody else has it.
    pub fn exclusive(path: &Path, on_wait: impl FnOnce()) -> io::Result<Self> {
        if let Some(lock) = Self::try_exclusive(path)? {
            return Ok(lock);
        }
        on_wait();
        let lock = Self::open(path)?;
        lock.0.file().lock().map_err(|error| disk::naming(path, "lock", error))?;
        Ok(lock)
    }

    pub(super) fn try_exclusive(path: &Path) -> io::Result<Option<Self>> {
        let lock = Self::open(path)?;
        match lock.0.file().try_lock() {
            Ok(()) => Ok(Some(lock)),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(disk::naming(path, "lock", error)),
        }
    }

    pub(super) fn shared(path: &Path) -> io::Result<Self> {
        let lock = Self::open(path)?;
        lock.0.file().lock_shared().map_err(|error| disk::naming(path, "lock", error))?;
        Ok(lock)
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing is not enough: a child between fork and exec shares the descriptor.
        self.0.file().unlock().ok();
    }
}

/// Proof that `gc` is not running.
pub(super) struct CollectionPaused(#[expect(dead_code, reason = "held for its drop")] Lock);

/// An empty directory on the store's file system, removed when dropped or when its process dies.
pub struct Scratch(PathBuf);

impl Scratch {
    pub fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // What stays is reclaimed by the next process.
        disk::remove_all(&self.0).ok();
    }
}

pub(super) struct Session {
    /// The list of trees, and the sign of life. An absent session has neither.
    files: Option<(fs_err::File, Lock)>,
    /// After the files in it, which Windows wants closed before they are removed.
    directory: Scratch,
    names_given: AtomicU64,
}

impl Session {
    pub(super) fn begin(root: &Path) -> io::Result<Self> {
        let tmp = root.join("tmp");
        // Without this, a directory just made, and not yet locked, would pass for a dead one.
        let starting = Lock::exclusive(&root.join("locks/sessions"), || ())?;
        let mut dead = Vec::new();
        for entry in fs_err::read_dir(&tmp)? {
            let directory = entry?.path();
            if let Ok(Some(lock)) = Lock::try_exclusive(&directory.join(disk::SIGN_OF_LIFE)) {
                dead.push((lock, Scratch(directory)));
            }
        }
        let directory = Scratch(tempfile::Builder::new().prefix("").rand_bytes(10).tempdir_in(&tmp)?.keep());
        let alive = Lock::exclusive(&directory.path().join(disk::SIGN_OF_LIFE), || ())?;
        let trees = fs_err::OpenOptions::new().create(true).append(true).open(directory.path().join("trees"))?;
        drop(starting);
        drop(dead);
        Ok(Self { files: Some((trees, alive)), directory, names_given: AtomicU64::new(0) })
    }

    /// On a full disk, an absent session, which can write nothing and hold no tree.
    pub(super) fn begin_if_room(root: &Path) -> io::Result<Self> {
        Self::begin(root).or_else(|error| match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
                Ok(Self { files: None, directory: Scratch(root.join("tmp/absent")), names_given: AtomicU64::new(0) })
            }
            _ => Err(error),
        })
    }

    pub(super) fn is_present(&self) -> bool {
        self.files.is_some()
    }

    /// A name for a temporary file, which nothing else has.
    pub(super) fn fresh_path(&self) -> PathBuf {
        self.directory.path().join(self.names_given.fetch_add(1, Ordering::Relaxed).to_string())
    }

    /// For a directory that may never be made.
    pub(super) fn unmade_scratch(&self) -> Scratch {
        Scratch(self.fresh_path())
    }

    /// Keeps trees from collection. Whether they exist is to be checked after this.
    pub(super) fn protect(&self, ids: &[TreeId], _: &CollectionPaused) -> io::Result<()> {
        let (trees, _) = self.files.as_ref().ok_or(io::ErrorKind::StorageFull)?;
        (&*trees).write_all(&ids.iter().flat_map(|id| *id.as_bytes()).collect::<Vec<_>>())
    }
}

impl Store {
    /// Claims a step. A second process waits here, and then finds the first one's record.
    pub fn lock(&self, key: Key, on_wait: impl FnOnce()) -> Result<Lock, StoreError> {
        Ok(Lock::exclusive(&self.keyed("locks", key), on_wait)?)
    }

    pub fn scratch(&self) -> Result<Scratch, StoreError> {
        let path = self.session.fresh_path();
        fs_err::create_dir(&path)?;
        Ok(Scratch(path))
    }

    pub(super) fn collection_lock_path(&self) -> PathBuf {
        self.root.join("locks/collection")
    }

    pub(super) fn pause_collection(&self) -> io::Result<CollectionPaused> {
        Lock::shared(&self.collection_lock_path()).map(CollectionPaused)
    }
}
