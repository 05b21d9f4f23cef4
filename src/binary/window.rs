//! Checked reads at offsets that the file itself supplies.

use std::io::{self, BufRead, BufReader, Read, Seek};

use object::pod::{self, Pod};

/// The most that one table or string may take. Real ones take a few kilobytes.
const MAX_READ_BYTES: u64 = 16 << 20;
const MAX_STRING_BYTES: u64 = 128 << 10;

pub(super) enum Fault {
    Malformed,
    Io(io::Error),
}

pub(super) type Parsed<T> = Result<T, Fault>;

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

impl From<object::Error> for Fault {
    fn from(_: object::Error) -> Self {
        Self::Malformed
    }
}

/// Turns a malformed file into `None`.
pub(super) fn if_sound<T>(parsed: Parsed<T>) -> io::Result<Option<T>> {
    match parsed {
        Ok(value) => Ok(Some(value)),
        Err(Fault::Malformed) => Ok(None),
        Err(Fault::Io(error)) => Err(error),
    }
}

pub(super) struct Window<R> {
    reader: BufReader<R>,
    position: u64,
    size: u64,
    /// What is left for strings, which a table could otherwise name over and over.
    string_budget: u64,
}

impl<R: Read + Seek> Window<R> {
    pub fn new(mut input: R) -> io::Result<Self> {
        let size = input.seek(io::SeekFrom::End(0))?;
        Ok(Self { reader: BufReader::with_capacity(4096, input), position: size, size, string_budget: MAX_READ_BYTES })
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    /// Lets `read` take as much as it wants of what lies from `offset` on.
    pub fn stream<T>(&mut self, offset: u64, read: impl FnOnce(&mut dyn BufRead) -> T) -> Parsed<T> {
        self.seek(offset, 0)?;
        let value = read(&mut self.reader);
        self.position = self.reader.stream_position()?;
        Ok(value)
    }

    /// A little-endian number of up to 8 bytes.
    pub fn number(&mut self, offset: u64, length: u64) -> Parsed<u64> {
        Ok(self.bytes(offset, length)?.iter().rfold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    pub fn bytes(&mut self, offset: u64, length: u64) -> Parsed<Vec<u8>> {
        if length > MAX_READ_BYTES {
            return Err(Fault::Malformed);
        }
        self.seek(offset, length)?;
        let mut bytes = vec![0; length as usize];
        self.reader.read_exact(&mut bytes)?;
        self.position += length;
        Ok(bytes)
    }

    pub fn table<T: Pod>(&mut self, offset: u64, count: u64) -> Parsed<Vec<T>> {
        let bytes = self.bytes(offset, count.saturating_mul(size_of::<T>() as u64))?;
        Ok(pod::slice_from_all_bytes(&bytes).map_err(|()| Fault::Malformed)?.to_vec())
    }

    pub fn value<T: Pod>(&mut self, offset: u64) -> Parsed<T> {
        Ok(self.table(offset, 1)?[0])
    }

    /// The bytes up to the next NUL.
    pub fn terminated(&mut self, offset: u64) -> Parsed<Vec<u8>> {
        self.seek(offset, 1)?;
        let mut bytes = vec![];
        let count = (&mut self.reader).take(MAX_STRING_BYTES.min(self.string_budget)).read_until(0, &mut bytes)?;
        self.position += count as u64;
        self.string_budget -= count as u64;
        if bytes.pop() == Some(0) { Ok(bytes) } else { Err(Fault::Malformed) }
    }

    pub fn string(&mut self, offset: u64) -> Parsed<String> {
        Ok(String::from_utf8_lossy(&self.terminated(offset)?).into_owned())
    }

    fn seek(&mut self, offset: u64, length: u64) -> Parsed<()> {
        if offset.checked_add(length).is_none_or(|end| end > self.size) {
            return Err(Fault::Malformed);
        }
        self.reader.seek_relative(offset as i64 - self.position as i64)?;
        self.position = offset;
        Ok(())
    }
}
