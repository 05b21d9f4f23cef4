//! A member's headers: the fixed one, and the GNU and pax extensions before it.
//!
//! The tar crate reads the fields. Its own iterator is not used, because it holds an extension of
//! any size in memory, knows no pax sparse files, and cannot tell an end from a cut.

use std::io::{self, BufRead, Read};

use tar::{EntryType, Header};

use super::sparse::{self, SparseMap};
use super::{Absolute, BLOCK, End};
use crate::archive::Fault;
use crate::archive::stream::Exactly;
use crate::tree::TreePath;

const MAX_EXTENSION_BYTES: u64 = 16 << 20;

/// All that the headers say of one member.
pub(super) struct Stated {
    pub path: TreePath,
    pub kind: EntryType,
    pub mode: u32,
    /// The bytes that follow in the tar, less padding.
    pub size: u64,
    pub link: Vec<u8>,
    pub sparse: Option<SparseMap>,
}

/// Whether `head` starts with a tar header, which its checksum shows.
pub(in crate::archive) fn begins(head: &[u8]) -> bool {
    let Some(block) = head.get(..BLOCK) else { return false };
    let summed = || block[..148].iter().chain(&[b' '; 8]).chain(&block[156..]);
    // Some old tars summed the bytes as signed.
    Header::from_byte_slice(block).cksum().is_ok_and(|stated| {
        stated == summed().map(|byte| u32::from(*byte)).sum::<u32>()
            || stated as i32 == summed().map(|byte| i32::from(*byte as i8)).sum::<i32>()
    })
}

/// What extension headers have said of the next member.
#[derive(Default, PartialEq)]
struct Extensions {
    name: Option<Vec<u8>>,
    link: Option<Vec<u8>>,
    pax: Vec<u8>,
}

pub(super) struct Headers {
    end: End,
    absolute: Absolute,
    started: bool,
    block: Vec<u8>,
}

impl Headers {
    pub fn new(end: End, absolute: Absolute) -> Self {
        Self { end, absolute, started: false, block: Vec::with_capacity(BLOCK) }
    }

    pub fn next(&mut self, input: &mut impl BufRead) -> Result<Option<Stated>, Fault> {
        let mut extensions = Extensions::default();
        while let Some(header) = self.header(input)? {
            let up_to_nul = |bytes: Vec<u8>| bytes.split(|byte| *byte == 0).next().map(<[u8]>::to_vec);
            match header.entry_type().as_byte() {
                b'L' => extensions.name = up_to_nul(self.extension(input, &header)?),
                b'K' => extensions.link = up_to_nul(self.extension(input, &header)?),
                b'x' | b'X' => extensions.pax = self.extension(input, &header)?,
                // A global header, such as `git archive`'s commit id, and Solaris's access list.
                b'g' | b'A' => drop(self.extension(input, &header)?),
                // A volume's label.
                b'V' => extensions = Extensions::default(),
                _ => return stated(&header, extensions, self.absolute, input).map(Some),
            }
        }
        if extensions == Extensions::default() { Ok(None) } else { Err(Fault::Truncated { entry: None }) }
    }

    pub fn skip_padding(&self, input: &mut impl BufRead, size: u64) -> io::Result<()> {
        if self.end == End::Optional && input.fill_buf()?.is_empty() {
            return Ok(());
        }
        input.read_exact(&mut [0; BLOCK][..(size.wrapping_neg() % BLOCK as u64) as usize])
    }

    fn header(&mut self, input: &mut impl Read) -> Result<Option<Header>, Fault> {
        let first = !std::mem::replace(&mut self.started, true);
        let blank = self.read_block(input)?;
        match self.block.len() {
            _ if begins(&self.block) => Ok(Some(normalized(&self.block))),
            0 if first || self.end == End::Optional => Ok(None),
            BLOCK if blank && self.read_block(input)? => Ok(None),
            _ if first && self.block.get(257..262) != Some(b"ustar") => Err(Fault::unrecognised(&self.block)),
            ..BLOCK => Err(Fault::Truncated { entry: None }),
            _ => Err(Fault::damaged("a tar header fails its checksum")),
        }
    }

    /// Says whether all that was read is zeros.
    fn read_block(&mut self, input: &mut impl Read) -> io::Result<bool> {
        self.block.clear();
        input.take(BLOCK as u64).read_to_end(&mut self.block)?;
        Ok(self.block.iter().all(|byte| *byte == 0))
    }

    fn extension(&self, input: &mut impl BufRead, header: &Header) -> Result<Vec<u8>, Fault> {
        let size = header.entry_size()?;
        if size > MAX_EXTENSION_BYTES {
            return Err(Fault::damaged("an extended tar header is larger than 16 MiB"));
        }
        let mut bytes = vec![];
        Exactly::new(&mut *input, size).read_to_end(&mut bytes)?;
        self.skip_padding(input, size)?;
        Ok(bytes)
    }
}

/// The tar crate wants two fields spelled as POSIX does, where GNU tar also takes them blank.
fn normalized(block: &[u8]) -> Header {
    let mut header = Header::from_byte_slice(block).clone();
    if header.as_old().size.iter().all(|byte| matches!(byte, 0 | b' ')) {
        header.set_size(0);
    }
    // Without the version, the crate would drop the first part of a long name.
    if block[257..].starts_with(b"ustar\0") {
        header.as_mut_bytes()[263..265].copy_from_slice(b"00");
    }
    header
}

fn stated(header: &Header, extensions: Extensions, absolute: Absolute, input: &mut impl Read) -> Result<Stated, Fault> {
    let records = pax_records(&extensions.pax)?;
    let pax = |key: &str| records.iter().rfind(|record| record.0 == key.as_bytes()).map(|record| record.1);
    let fixed_name = header.path_bytes();
    let name = pax("GNU.sparse.name").or(pax("path")).or(extensions.name.as_deref()).unwrap_or(&fixed_name);
    let fixed_link = header.link_name_bytes().unwrap_or_default();
    let link = pax("linkpath").or(extensions.link.as_deref()).unwrap_or(&fixed_link).to_vec();
    let stated_size = pax("size").map_or_else(|| Ok(header.entry_size()?), sparse::number);
    let (kind, size) = match header.entry_type() {
        // GNU's incremental dumps list a directory's names as its data.
        kind if kind.as_byte() == b'D' => (EntryType::Directory, stated_size?),
        // Tars older than POSIX mark a directory by its name alone.
        EntryType::Regular if name.ends_with(b"/") => (EntryType::Directory, stated_size?),
        // These have no data, whatever size they state.
        kind if (b'1'..=b'6').contains(&kind.as_byte()) => (kind, 0),
        kind => (kind, stated_size?),
    };
    let path = absolute.path(name)?;
    let sparse = match kind {
        EntryType::GNUSparse => SparseMap::from_gnu(header, input).map(Some),
        _ => SparseMap::from_pax(&records),
    };
    let sparse = sparse.map_err(|fault| fault.in_entry(&path))?;
    Ok(Stated { path, kind, mode: header.mode().unwrap_or(0), size, link, sparse })
}

pub(super) type Record<'a> = (&'a [u8], &'a [u8]);

/// Records are cut by their stated lengths, as a value such as an extended attribute may hold
/// line breaks.
fn pax_records(mut rest: &[u8]) -> Result<Vec<Record<'_>>, Fault> {
    let mut records = vec![];
    while rest.first().is_some_and(|byte| *byte != 0) {
        let mut cut = || {
            let space = memchr::memchr(b' ', rest)?;
            let (record, after) = rest.split_at_checked(str::from_utf8(&rest[..space]).ok()?.parse().ok()?)?;
            let pair = record.get(space + 1..)?.strip_suffix(b"\n")?;
            let equals = memchr::memchr(b'=', pair)?;
            rest = after;
            Some((&pair[..equals], &pair[equals + 1..]))
        };
        let record = cut().ok_or_else(|| Fault::damaged("a pax header is malformed"))?;
        // An empty value unsets its key.
        records.extend(Some(record).filter(|(_, value)| !value.is_empty()));
    }
    Ok(records)
}
