//! Putting the store's data on the disk. One sync runs at a time, and serves every thread that
//! asked before it began. A large import starts some early, so that the last has little left to do.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed, Ordering::SeqCst};

use parking_lot::Mutex;

use super::disk;

const STRIDE_BYTES: u64 = 32 << 20;

pub(super) struct Writeback {
    volume: disk::Volume,
    written: AtomicU64,
    syncs_begun: AtomicU64,
    /// Locked while a sync runs. The system reports a failed write once, so it is kept here.
    failure: Mutex<Option<io::Error>>,
}

impl Writeback {
    pub fn new(root: &Path) -> io::Result<Arc<Self>> {
        let volume = disk::Volume::of(root)?;
        Ok(Arc::new(Self { volume, written: 0.into(), syncs_begun: 0.into(), failure: Mutex::default() }))
    }

    pub fn wrote(self: &Arc<Self>, bytes: usize) {
        let before = self.written.fetch_add(bytes as u64, Relaxed);
        if before / STRIDE_BYTES != (before + bytes as u64) / STRIDE_BYTES && !self.failure.is_locked() {
            let this = self.clone();
            // Without the thread, the last sync only takes longer.
            std::thread::Builder::new().spawn(move || this.sync().ok()).ok();
        }
    }

    /// Puts all that was written before this call on the disk.
    pub fn sync(&self) -> io::Result<()> {
        let too_early = self.syncs_begun.load(SeqCst);
        let mut failure = self.failure.lock();
        if failure.is_none() && self.syncs_begun.load(SeqCst) == too_early {
            self.syncs_begun.fetch_add(1, SeqCst);
            *failure = self.volume.sync().err();
        }
        failure.as_ref().map_or(Ok(()), |error| Err(io::Error::new(error.kind(), error.to_string())))
    }
}
