//! The threads and the memory that frames are encoded and decoded with.
//!
//! A frame is in memory only inside a [`Workspace`], and all packs share a few of those, so
//! memory does not grow with the size or the number of results. A workspace is never held across
//! a wait for the network. Frames take workspaces in their order, and wait only for earlier
//! frames, so the earliest can always finish.

use std::io;
use std::sync::mpsc;

use parking_lot::Mutex;
use zstd::bulk::{Compressor, Decompressor};
use zstd::zstd_safe::{self, CParameter};

use super::layout::FRAME_BYTES;
use crate::cache::CacheError;
use crate::parallel::{self, Permit, Semaphore};

/// A workspace takes about 12 MB, and 18 MB for contents that do not compress.
const MAX_WIDTH: usize = 9;

pub struct Workers {
    width: usize,
    places: Semaphore,
    idle: Mutex<Vec<Buffers>>,
}

#[derive(Default)]
pub(super) struct Buffers {
    pub(super) plain: Vec<u8>,
    pub(super) packed: Vec<u8>,
    compressor: Option<Compressor<'static>>,
    decompressor: Option<Decompressor<'static>>,
}

pub(super) struct Workspace<'a> {
    pub(super) buffers: Buffers,
    workers: &'a Workers,
    _place: Permit<'a>,
}

impl Drop for Workspace<'_> {
    fn drop(&mut self) {
        self.workers.idle.lock().push(std::mem::take(&mut self.buffers));
    }
}

impl Default for Workers {
    fn default() -> Self {
        // One more than the cores, for the frame that is waiting for the disk or for its turn.
        let width = MAX_WIDTH.min(parallel::cores() + 1);
        // The rest are for small files, while the pieces of a large one wait for their turns.
        Self { width, places: Semaphore::new(width + 2), idle: Mutex::default() }
    }
}

impl Workers {
    /// How many frames can be worked on at once.
    pub fn width(&self) -> usize {
        self.width
    }

    pub(super) fn workspace(&self) -> Workspace<'_> {
        let place = self.places.acquire();
        Workspace { buffers: self.idle.lock().pop().unwrap_or_default(), workers: self, _place: place }
    }
}

/// The most that a frame's contents can come to when compressed.
pub(super) fn packed_limit(bytes: u64) -> u64 {
    bytes + bytes / 128 + 1024
}

/// Level 3, with a window that makes up for starting afresh at each frame. Larger tables save 2%
/// of the bytes, and cost 40% more time.
pub(super) fn compressor() -> io::Result<Compressor<'static>> {
    let mut compressor = Compressor::new(3)?;
    compressor.set_parameter(CParameter::WindowLog(FRAME_BYTES.ilog2()))?;
    Ok(compressor)
}

impl Buffers {
    /// From `plain` into `packed`.
    pub(super) fn compress(&mut self) -> io::Result<()> {
        let compressor = self.compressor.take().map_or_else(compressor, Ok)?;
        self.packed.clear();
        self.packed.reserve_exact(zstd_safe::compress_bound(self.plain.len()));
        self.compressor.insert(compressor).compress_to_buffer(&self.plain, &mut self.packed).map(drop)
    }

    /// From `packed` into `plain`. False unless that gives exactly `bytes`.
    pub(super) fn decompress(&mut self, bytes: u64) -> bool {
        self.plain.clear();
        self.plain.reserve_exact(bytes as usize);
        let decoded = self.decompressor.get_or_insert_default().decompress_to_buffer(&self.packed, &mut self.plain);
        decoded.is_ok_and(|length| length as u64 == bytes)
    }
}

/// Takes jobs from `next`, one thread at a time, and does them on `width` threads until there
/// are no more or one fails.
pub(super) fn drain<J>(
    width: usize,
    next: impl FnMut() -> Result<Option<J>, CacheError> + Send,
    work: impl Fn(J) -> Result<(), CacheError> + Sync,
) -> Result<(), CacheError> {
    let feed = Mutex::new(Some(next));
    let take = || {
        let mut feed = feed.lock();
        let job = feed.as_mut().map_or(Ok(None), |next| next());
        if !matches!(job, Ok(Some(_))) {
            *feed = None;
        }
        job
    };
    let worker = |_: &()| {
        while let Some(job) = take()? {
            work(job).inspect_err(|_| *feed.lock() = None)?;
        }
        Ok(())
    };
    parallel::try_map(&vec![(); width], width, worker).map(drop)
}

/// Hands a value from job to job, so that jobs which run side by side write in order.
pub(super) struct Relay<T>(mpsc::Receiver<T>);

/// One job's place in a [`Relay`].
pub(super) struct Turn<T> {
    from: mpsc::Receiver<T>,
    to: mpsc::Sender<T>,
}

impl<T> Relay<T> {
    pub(super) fn new(value: T) -> Self {
        let (to, from) = mpsc::channel();
        to.send(value).ok();
        Self(from)
    }

    pub(super) fn next_turn(&mut self) -> Turn<T> {
        let (to, next) = mpsc::channel();
        Turn { from: std::mem::replace(&mut self.0, next), to }
    }

    /// The value, if every turn was taken.
    pub(super) fn finish(self) -> Option<T> {
        self.0.recv().ok()
    }
}

impl<T> Turn<T> {
    /// Waits for the earlier turns. Does nothing if one of them failed: its job reports that.
    pub(super) fn take(self, act: impl FnOnce(&mut T) -> Result<(), CacheError>) -> Result<(), CacheError> {
        if let Ok(mut value) = self.from.recv() {
            act(&mut value)?;
            self.to.send(value).ok();
        }
        Ok(())
    }
}
