//! Locks between processes.

use std::fs::TryLockError;
use std::io;
use std::path::Path;

use super::disk;
use super::layout::Layout;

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
        Self::attempt(path, std::fs::File::try_lock)
    }

    pub(super) fn try_shared(path: &Path) -> io::Result<Option<Self>> {
        Self::attempt(path, std::fs::File::try_lock_shared)
    }

    fn attempt(path: &Path, take: fn(&std::fs::File) -> Result<(), TryLockError>) -> io::Result<Option<Self>> {
        let lock = Self::open(path)?;
        match take(lock.0.file()) {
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

/// Proof that no `gc` is running, but one that heeds claims.
pub(super) struct CollectionPaused(#[expect(dead_code, reason = "held for its drop")] Lock);

impl CollectionPaused {
    pub fn begin(layout: &Layout) -> io::Result<Self> {
        Lock::shared(&layout.collection_lock()).map(Self)
    }
}
