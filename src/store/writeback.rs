//! Putting the store's data on the disk. One sync runs at a time, and serves every thread that
//! asked before it began.
//!
//! A large import sends its larger files ahead, so that the sync has little left to do. Syncing
//! early instead stalls the threads that are making files.

use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed, Ordering::SeqCst};
use std::thread::JoinHandle;

use parking_lot::Mutex;

use super::disk;

/// Less than this is not worth a request of its own to the disk.
const SENT_AHEAD_BYTES: usize = 64 << 10;
/// The disk is asked to empty its own cache after each so many bytes.
const STRIDE_BYTES: u64 = 64 << 20;

type Flusher = Option<JoinHandle<io::Result<()>>>;

pub(super) struct Writeback {
    volume: disk::Volume,
    sent: AtomicU64,
    flusher: Mutex<Flusher>,
    syncs_begun: AtomicU64,
    /// Locked while a sync runs. The system reports a failed write once, so it is kept here.
    failure: Mutex<Option<io::Error>>,
}

impl Writeback {
    pub fn new(root: &Path) -> io::Result<Self> {
        let volume = disk::Volume::of(root)?;
        Ok(Self { volume, sent: 0.into(), flusher: None.into(), syncs_begun: 0.into(), failure: None.into() })
    }

    /// Learns that `file` has so many new bytes. Whatever fails here, [`Writeback::sync`] does or reports.
    pub fn wrote(&self, file: &fs_err::File, bytes: usize) {
        if bytes < SENT_AHEAD_BYTES || !disk::start_writing(file) {
            return;
        }
        let before = self.sent.fetch_add(bytes as u64, Relaxed);
        if before / STRIDE_BYTES != (before + bytes as u64) / STRIDE_BYTES
            && let Some(mut flusher) = self.flusher.try_lock()
            && flusher.as_ref().is_none_or(JoinHandle::is_finished)
            && let Ok(file) = file.try_clone()
        {
            self.join(&mut flusher);
            *flusher = std::thread::Builder::new().spawn(move || file.sync_data()).ok();
        }
    }

    fn join(&self, flusher: &mut Flusher) {
        if let Some(Ok(Err(error))) = flusher.take().map(JoinHandle::join) {
            self.failure.lock().get_or_insert(error);
        }
    }

    /// Puts all that was written before this call on the disk.
    pub fn sync(&self) -> io::Result<()> {
        let too_early = self.syncs_begun.load(SeqCst);
        // It has a file open for writing, which could not be run meanwhile.
        self.join(&mut self.flusher.lock());
        let mut failure = self.failure.lock();
        if failure.is_none() && self.syncs_begun.load(SeqCst) == too_early {
            self.syncs_begun.fetch_add(1, SeqCst);
            *failure = self.volume.sync().err();
        }
        failure.as_ref().map_or(Ok(()), |error| Err(io::Error::new(error.kind(), error.to_string())))
    }
}
