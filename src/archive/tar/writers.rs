//! Threads that hash and write a tar's small files, a batch at a time.

use std::io::Read;
use std::ops::Range;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread::{Scope, ScopedJoinHandle};

use parking_lot::Mutex;

use crate::archive::Fault;
use crate::store::{Import, StoreError};
use crate::tree::{File, Mode};

pub(super) const SMALL_FILE_BYTES: u64 = 512 << 10;
const BATCH_BYTES: usize = 512 << 10;
const BATCH_FILES: usize = 32;
/// More than this only contend in the file system.
const MAX_THREADS: usize = 6;

/// Files by their place among the members.
type Written = Result<Vec<(usize, File)>, StoreError>;

#[derive(Default)]
struct Batch {
    bytes: Vec<u8>,
    files: Vec<(usize, Range<usize>, Mode)>,
}

impl Batch {
    fn write(self, import: &Import) -> Written {
        let write = |(index, range, mode)| Ok((index, import.add_bytes(&self.bytes[range], mode)?));
        self.files.into_iter().map(write).collect()
    }
}

/// Threads start with the first full batch, so a small tar needs none.
pub(super) struct Writers<'scope, 'env> {
    import: &'env Import<'env>,
    scope: &'scope Scope<'scope, 'env>,
    batch: Batch,
    queue: Option<SyncSender<Batch>>,
    threads: Vec<ScopedJoinHandle<'scope, Written>>,
}

impl<'scope, 'env> Writers<'scope, 'env> {
    pub fn new(import: &'env Import<'env>, scope: &'scope Scope<'scope, 'env>) -> Self {
        Self { import, scope, batch: Batch::default(), queue: None, threads: vec![] }
    }

    pub fn queue(&mut self, index: usize, data: &mut impl Read, size: usize, mode: Mode) -> Result<(), Fault> {
        let range = self.batch.bytes.len()..self.batch.bytes.len() + size;
        self.batch.bytes.resize(range.end, 0);
        data.read_exact(&mut self.batch.bytes[range.clone()])?;
        self.batch.files.push((index, range, mode));
        if self.batch.bytes.len() < BATCH_BYTES && self.batch.files.len() < BATCH_FILES {
            return Ok(());
        }
        let queue = match self.queue.take() {
            Some(queue) => queue,
            None => self.start()?,
        };
        // A refusal means that the writers have failed, and `finish` says why.
        self.queue.insert(queue).send(std::mem::take(&mut self.batch)).map_err(Fault::damaged)
    }

    pub fn finish(self) -> Written {
        drop(self.queue);
        let mut written = self.batch.write(self.import)?;
        for thread in self.threads {
            written.extend(thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?);
        }
        Ok(written)
    }

    fn start(&mut self) -> Result<SyncSender<Batch>, StoreError> {
        let count = crate::parallel::cores().min(MAX_THREADS);
        let (queue, batches) = sync_channel(count);
        let batches = Arc::new(Mutex::new(batches));
        for _ in 0..count {
            let (import, batches) = (self.import, batches.clone());
            self.threads.push(std::thread::Builder::new().spawn_scoped(self.scope, move || work(import, &batches))?);
        }
        Ok(queue)
    }
}

fn work(import: &Import, batches: &Mutex<Receiver<Batch>>) -> Written {
    let mut written = vec![];
    for batch in std::iter::from_fn(|| batches.lock().recv().ok()) {
        written.extend(batch.write(import)?);
    }
    Ok(written)
}
