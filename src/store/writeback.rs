//! Keeping the disk busy during a large import, so that the sync at its end has little left to do.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

use super::disk;

const STRIDE_BYTES: u64 = 32 << 20;

pub(super) struct Writeback {
    root: PathBuf,
    written: AtomicU64,
    /// Locked while an early sync runs. The system reports a failed write once, so it is kept here.
    failure: Mutex<Option<io::Error>>,
}

impl Writeback {
    pub fn new(root: &Path) -> Arc<Self> {
        Arc::new(Self { root: root.to_owned(), written: AtomicU64::new(0), failure: Mutex::default() })
    }

    pub fn wrote(self: &Arc<Self>, bytes: usize) {
        let before = self.written.fetch_add(bytes as u64, Relaxed);
        if before / STRIDE_BYTES != (before + bytes as u64) / STRIDE_BYTES && !self.failure.is_locked() {
            let this = self.clone();
            let sync = move || {
                if let Some(mut failure) = this.failure.try_lock().filter(|failure| failure.is_none()) {
                    *failure = disk::sync(&this.root).err();
                }
            };
            // Without the thread, the last sync only takes longer.
            std::thread::Builder::new().spawn(sync).ok();
        }
    }

    /// Puts all that was written on the disk.
    pub fn sync(&self) -> io::Result<()> {
        disk::sync(&self.root)?;
        self.failure.lock().as_ref().map_or(Ok(()), |error| Err(io::Error::new(error.kind(), error.to_string())))
    }
}
