//! One object of a pack. It says what it is and how long, so it can be checked alone.
//!
//! ```text
//! header    "forge-pack" format:u8 tree:[u8; 32] index:u32 parts:u32 length:u64
//! section…  length:u32 blake3:[u8; 32] one zstd frame
//! ```
//!
//! Numbers are little-endian. The header's length is the whole object's; a section's length and
//! hash are its compressed frame's.

use std::fmt;
use std::io::{self, ErrorKind, Read, Seek, Write};

use super::layout::{MAX_PARTS, PART_BYTES};
use crate::cache::CacheError;
use crate::digest::TreeId;

const MAGIC: &[u8; 10] = b"forge-pack";
const FORMAT: u8 = 1;
pub const HEADER_BYTES: u64 = 59;

/// Room for the compressed manifest of a tree with as many entries as a tree can have.
pub(super) const MAX_MANIFEST_SECTION: u64 = 96 << 20;

const CUT: &str = "it is cut short";

/// Shown as the object's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PartId {
    pub tree: TreeId,
    pub index: u32,
}

impl PartId {
    /// Well above the longest part, even of contents that compression makes larger.
    pub const MAX_BYTES: u64 = MAX_MANIFEST_SECTION + 2 * PART_BYTES;

    pub fn from_name(name: &str) -> Option<Self> {
        let (tree, index) = name.strip_prefix("pack-")?.split_once('-')?;
        Some(Self { tree: tree.parse().ok()?, index: index.parse().ok()? })
    }

    pub fn damaged(self, why: &'static str) -> CacheError {
        CacheError::damaged(&self.to_string(), why)
    }
}

impl fmt::Display for PartId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "pack-{}-{}", self.tree, self.index)
    }
}

pub(super) struct PartWriter<W>(W);

impl<W: Write + Seek> PartWriter<W> {
    pub(super) fn new(mut output: W) -> io::Result<Self> {
        output.write_all(&[0; HEADER_BYTES as usize])?;
        Ok(Self(output))
    }

    pub(super) fn section(&mut self, frame: &[u8]) -> io::Result<()> {
        let length = u32::try_from(frame.len()).map_err(io::Error::other)?;
        self.0.write_all(&[&length.to_le_bytes()[..], blake3::hash(frame).as_bytes()].concat())?;
        self.0.write_all(frame)
    }

    /// Gives the part's length.
    pub(super) fn finish(mut self, id: PartId, parts: u32) -> io::Result<u64> {
        let length = self.0.stream_position()?;
        let numbers = [&id.index.to_le_bytes()[..], &parts.to_le_bytes(), &length.to_le_bytes()].concat();
        self.0.rewind()?;
        self.0.write_all(&[&MAGIC[..], &[FORMAT], id.tree.as_bytes(), &numbers].concat())?;
        Ok(length)
    }
}

pub struct PartReader<R> {
    input: R,
    consumed: u64,
    pub id: PartId,
    /// How many parts the header says that the pack has.
    pub parts: u32,
    /// How long the header says that this part is.
    pub length: u64,
}

impl<R: Read> PartReader<R> {
    /// Reads the header, which must be that of the part `id`.
    pub fn new(input: R, id: PartId) -> Result<Self, CacheError> {
        let mut part = Self { input, consumed: 0, id, parts: 0, length: 0 };
        match (&part.array()?, part.array()?) {
            (MAGIC, [FORMAT]) => {}
            (MAGIC, [format]) if format > FORMAT => {
                return Err(CacheError::Newer { object: id.to_string(), format: format.into() });
            }
            _ => return Err(id.damaged("it is not a pack")),
        }
        let found = PartId { tree: TreeId::from_bytes(part.array()?), index: u32::from_le_bytes(part.array()?) };
        part.parts = u32::from_le_bytes(part.array()?);
        part.length = u64::from_le_bytes(part.array()?);
        if found != id || part.parts <= id.index || part.parts > MAX_PARTS || part.length > PartId::MAX_BYTES {
            return Err(id.damaged("its header does not fit its name"));
        }
        Ok(part)
    }

    pub fn expect_parts(&self, parts: u32) -> Result<(), CacheError> {
        if self.parts == parts { Ok(()) } else { Err(self.id.damaged("it miscounts the pack's parts")) }
    }

    /// Reads the next section's frame, which may be `limit` bytes long.
    pub(super) fn section(&mut self, limit: u64, frame: &mut Vec<u8>) -> Result<(), CacheError> {
        frame.clear();
        self.checked_section(limit, |input| {
            input.read_to_end(frame)?;
            Ok(blake3::hash(frame))
        })
    }

    /// Checks the next section, and keeps nothing of it.
    pub(super) fn skip_section(&mut self) -> Result<(), CacheError> {
        self.checked_section(MAX_MANIFEST_SECTION, |input| Ok(blake3::Hasher::new().update_reader(input)?.finalize()))
    }

    /// Checks the rest of the part, without decoding it.
    pub fn check(mut self) -> Result<(), CacheError> {
        while self.consumed < self.length {
            self.skip_section()?;
        }
        self.finish()
    }

    /// Checks that the part ends here.
    pub(super) fn finish(mut self) -> Result<(), CacheError> {
        let more = io::copy(&mut (&mut self.input).take(1), &mut io::sink()).map_err(CacheError::refused)?;
        if more == 0 && self.consumed == self.length { Ok(()) } else { Err(self.id.damaged("its length is wrong")) }
    }

    fn checked_section(
        &mut self,
        limit: u64,
        hash: impl FnOnce(&mut dyn Read) -> io::Result<blake3::Hash>,
    ) -> Result<(), CacheError> {
        let length = u64::from(u32::from_le_bytes(self.array()?));
        let expected: [u8; 32] = self.array()?;
        if length > limit {
            return Err(self.id.damaged("a frame is too long"));
        }
        self.consumed += length;
        let mut input = (&mut self.input).take(length);
        let found = hash(&mut input).map_err(CacheError::refused)?;
        match input.limit() {
            0 if found == expected => Ok(()),
            0 => Err(self.id.damaged("a frame does not match its hash")),
            _ => Err(self.id.damaged(CUT)),
        }
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N], CacheError> {
        let mut bytes = [0; N];
        self.consumed += N as u64;
        match self.input.read_exact(&mut bytes) {
            Ok(()) => Ok(bytes),
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => Err(self.id.damaged(CUT)),
            Err(error) => Err(CacheError::refused(error)),
        }
    }
}
