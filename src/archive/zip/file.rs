//! A zip's file, as many threads read it.

use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::OnceLock;

/// Space is given back in pieces of at least this size.
const DISCARD_BYTES: u64 = 4 << 20;

/// Each clone opens the file anew, and so has a position of its own.
pub(super) struct Handle<'a> {
    path: &'a Path,
    file: Option<BufReader<fs_err::File>>,
    position: u64,
    /// Once this is set, to the same file open for writing, nothing is read twice.
    discarding: &'a OnceLock<&'a fs_err::File>,
    /// Where the bytes begin that were read since the last seek, and are still on the disk.
    kept_from: u64,
}

impl<'a> Handle<'a> {
    pub fn new(path: &'a Path, discarding: &'a OnceLock<&'a fs_err::File>) -> Self {
        Self { path, file: None, position: 0, discarding, kept_from: 0 }
    }

    fn file(&mut self) -> io::Result<&mut BufReader<fs_err::File>> {
        match &mut self.file {
            Some(file) => Ok(file),
            none => Ok(none.insert(BufReader::with_capacity(64 << 10, fs_err::File::open(self.path)?))),
        }
    }
}

impl Clone for Handle<'_> {
    fn clone(&self) -> Self {
        Self::new(self.path, self.discarding)
    }
}

impl Read for Handle<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file()?.read(buffer)?;
        self.position += count as u64;
        if let Some(file) = self.discarding.get().filter(|_| self.position - self.kept_from >= DISCARD_BYTES) {
            crate::store::discard(file, std::mem::replace(&mut self.kept_from, self.position)..self.position);
        }
        Ok(count)
    }
}

impl Seek for Handle<'_> {
    /// Keeps the buffer where it can, so that neighbouring entries share one read.
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let step = match to {
            SeekFrom::Start(offset) => offset.checked_signed_diff(self.position),
            SeekFrom::Current(step) => Some(step),
            SeekFrom::End(_) => None,
        };
        self.position = match step.and_then(|step| Some((step, self.position.checked_add_signed(step)?))) {
            Some((step, position)) => self.file()?.seek_relative(step).map(|()| position)?,
            None => self.file()?.seek(to)?,
        };
        self.kept_from = self.position;
        Ok(self.position)
    }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn a_spool_loses_what_was_read_of_it_and_nothing_else() {
        let (spool, discarding) = (tempfile::NamedTempFile::new().unwrap(), OnceLock::new());
        fs_err::write(spool.path(), vec![1; 5 << 20]).unwrap();
        let writable = fs_err::OpenOptions::new().write(true).open(spool.path()).unwrap();
        discarding.set(&writable).unwrap();
        let (mut handle, mut bytes) = (Handle::new(spool.path(), &discarding), vec![0; 4_300_000]);
        handle.seek(SeekFrom::Start(1000)).unwrap();
        handle.read_exact(&mut bytes).unwrap();
        assert!(!bytes.contains(&0));
        let left = fs_err::read(spool.path()).unwrap();
        assert!(left.iter().enumerate().all(|(at, byte)| (*byte == 0) == (1000..4_301_000).contains(&at)));
    }
}
