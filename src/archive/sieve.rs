//! Keeping only some files of a tar. The others are hashed as they pass, and never reach the disk.

use std::collections::{HashMap, HashSet};
use std::io::{Read, Write};

use parking_lot::Mutex;

use super::Fault;
use crate::store::{Import, StoreError};
use crate::tree::{File, Mode, TreePath};

/// A file that fits is hashed before it is written.
const BUFFER_BYTES: u64 = 512 << 10;

/// Which of a tar's files go into the import. Its members name the others all the same.
pub enum Sieve<'a> {
    All,
    /// Those whose path and size it accepts.
    Paths(&'a (dyn Fn(&TreePath, u64) -> bool + Sync)),
    /// These files, wherever they lie: by size, those that have yet to come.
    Files(Mutex<HashMap<u64, HashSet<File>>>),
}

impl Sieve<'_> {
    pub fn of_files(files: impl IntoIterator<Item = File>) -> Self {
        let mut by_size = HashMap::<_, HashSet<_>>::new();
        for file in files {
            by_size.entry(file.size).or_default().insert(file);
        }
        Self::Files(by_size.into())
    }

    /// Whether a file is kept whatever its bytes are.
    pub(super) fn admits(&self, path: &TreePath, size: u64) -> bool {
        match self {
            Self::All => true,
            Self::Paths(accepts) => accepts(path, size),
            Self::Files(_) => false,
        }
    }

    /// Reads a file that was not admitted, and keeps it if it proves to be awaited. A large one is
    /// written only while a file of its size is awaited, so the disk never holds more than was asked for.
    pub(super) fn examine(&self, import: &Import, mut data: impl Read, size: u64, mode: Mode) -> Result<File, Fault> {
        let is_candidate = self.awaiting(size, |files| !files.is_empty());
        let mut writer = (is_candidate && size > BUFFER_BYTES).then(|| import.writer()).transpose()?;
        let (mut hasher, mut buffer) = (blake3::Hasher::new(), vec![0; size.min(BUFFER_BYTES) as usize]);
        while hasher.count() < size {
            let piece = &mut buffer[..(size - hasher.count()).min(BUFFER_BYTES) as usize];
            data.read_exact(piece)?;
            hasher.update(piece);
            writer.iter_mut().try_for_each(|writer| writer.write_all(piece)).map_err(StoreError::Io)?;
        }
        let file = File { id: hasher.finalize().into(), size, mode, mention: None };
        if is_candidate && self.awaiting(size, |files| files.remove(&file)) {
            writer.map_or_else(|| import.add_bytes(&buffer, mode), |writer| writer.finish(mode))?;
        }
        Ok(file)
    }

    /// What `ask` says of the awaited files of this size, if there were any.
    fn awaiting(&self, size: u64, ask: impl FnOnce(&mut HashSet<File>) -> bool) -> bool {
        let Self::Files(by_size) = self else { return false };
        by_size.lock().get_mut(&size).is_some_and(ask)
    }
}
