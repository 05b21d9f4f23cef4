//! A zip's central directory: each entry's name, kind and size, checked before anything is decoded.

use std::borrow::Cow;
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;

use zip::ZipArchive;
use zip::read::ZipFileEntry;
use zip::result::ZipError;

use super::fault;
use crate::archive::{Fault, MAX_EXPANDED_BYTES, Naming};
use crate::tree::{MAX_ENTRIES, MAX_MANIFEST_BYTES, Mode, Tally, TreeError, TreePath};

const MAX_TARGET_BYTES: u64 = 4095;

pub(super) struct Listed {
    pub index: usize,
    pub path: TreePath,
    pub kind: Kind,
    pub size: u64,
    /// Bytes of the zip that are its alone, from its header on.
    pub extent: Range<u64>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Directory,
    File(Mode),
    Symlink,
}

pub(super) fn open<R: Read + Seek>(mut reader: R) -> Result<ZipArchive<R>, Fault> {
    check_stated_directory(&mut reader)?;
    ZipArchive::new(reader).map_err(|error| match error {
        ZipError::InvalidArchive(why) if why.contains("EOCD") => Fault::Truncated { entry: None },
        other => fault(other),
    })
}

/// The zip crate reserves room for all that the end records state, and reads it, before it can be asked.
fn check_stated_directory(file: &mut (impl Read + Seek)) -> Result<(), Fault> {
    /// The records, and the longest comment.
    const TAIL_BYTES: u64 = 66 << 10;
    let (start, mut tail) = (file.seek(SeekFrom::End(0)).map_err(Fault::Input)?.saturating_sub(TAIL_BYTES), vec![]);
    file.seek(SeekFrom::Start(start)).and_then(|_| file.read_to_end(&mut tail)).map_err(Fault::Input)?;
    // Without its locator behind it, the mark is some entry's data.
    let record = memchr::memmem::rfind(&tail, b"PK\x06\x06").and_then(|at| tail.get(at..at + 60));
    let Some(record) = record.filter(|record| record.ends_with(b"PK\x06\x07")) else { return Ok(()) };
    match record[32..48].as_chunks().0.iter().map(|&number| u64::from_le_bytes(number)).collect::<Vec<_>>()[..] {
        [entries, _] if entries > MAX_ENTRIES as u64 => Err(TreeError::TooManyEntries.into()),
        [_, bytes] if bytes > MAX_MANIFEST_BYTES => Err(TreeError::ManifestTooLarge.into()),
        _ => Ok(()),
    }
}

pub(super) fn list(archive: &ZipArchive<impl Read + Seek>, naming: Naming) -> Result<Vec<Listed>, Fault> {
    if archive.is_empty() {
        return Err(Fault::Empty);
    }
    let (mut listed, mut expanded, mut tally) = (vec![], 0_u64, Tally::default());
    for index in 0..archive.len() {
        let entry = archive.by_index_data(index).map_err(fault)?;
        let name = name(&entry, naming)?;
        if entry.encrypted() {
            return Err(Fault::Unsupported { entry: name, what: "is encrypted".to_owned() });
        }
        #[allow(deprecated, reason = "nothing else gives the method's number")]
        if let zip::CompressionMethod::Unsupported(method) = entry.compression() {
            return Err(unsupported(name, method));
        }
        expanded = expanded.saturating_add(entry.size());
        if expanded > MAX_EXPANDED_BYTES {
            return Err(Fault::TooLarge);
        }
        if name == "/" {
            continue;
        }
        let kind = if name.ends_with('/') { Kind::Directory } else { kind(&entry) };
        let (path, size) = (TreePath::new(&name)?, entry.size());
        let target_bytes = if kind == Kind::Symlink { size } else { 0 };
        if target_bytes > MAX_TARGET_BYTES {
            return Err(TreeError::BadTarget(path).into());
        }
        tally.add(name.len() + target_bytes as usize)?;
        let extent = entry.header_start()..entry.header_start().saturating_add(entry.compressed_size());
        listed.push(Listed { index, path, kind, size, extent });
    }
    Ok(listed)
}

fn made_on_unix(entry: &ZipFileEntry) -> bool {
    // The format's numbers for Unix and macOS.
    matches!(u8::from(entry.system()), 3 | 19)
}

fn name(entry: &ZipFileEntry, naming: Naming) -> Result<String, Fault> {
    // Many tools write UTF-8 without setting the flag that says so.
    let name = str::from_utf8(entry.name_raw()).map(Cow::from).or_else(|_| entry.name()).map_err(fault)?;
    let name = if made_on_unix(entry) { name.into_owned() } else { name.replace('\\', "/") };
    if !made_on_unix(entry) && matches!(name.as_bytes(), [drive, b':', b'/', ..] if drive.is_ascii_alphabetic()) {
        return Err(TreeError::BadPath { path: name, why: "it is absolute" }.into());
    }
    Ok(match naming {
        Naming::Literal => name,
        Naming::PercentEncoded => match percent_encoding::percent_decode_str(&name).decode_utf8() {
            Ok(decoded) => decoded.into_owned(),
            Err(_) => return Err(TreeError::BadPath { path: name, why: "it does not decode to UTF-8" }.into()),
        },
    })
}

/// As with `unzip`, what has contents is no directory, and what `zip` read from a pipe is a file.
fn kind(entry: &ZipFileEntry) -> Kind {
    const TYPE_BITS: u32 = 0o170_000;
    const DIRECTORY: u32 = 0o040_000;
    const REGULAR: u32 = 0o100_000;
    const SYMLINK: u32 = 0o120_000;
    const DOS_DIRECTORY: u32 = 0x10;
    let (attributes, bits) = (entry.external_attributes(), entry.external_attributes() >> 16);
    match bits & TYPE_BITS {
        SYMLINK => Kind::Symlink,
        REGULAR => Kind::File(Mode::from_unix(bits)),
        other if entry.size() == 0 && (other == DIRECTORY || attributes & DOS_DIRECTORY != 0) => Kind::Directory,
        _ if made_on_unix(entry) => Kind::File(Mode::from_unix(bits)),
        // Windows keeps attributes of its own in these bits.
        _ => Kind::File(Mode::Plain),
    }
}

fn unsupported(entry: String, method: u16) -> Fault {
    let known = match method {
        1 => " (Shrink)",
        6 => " (Implode)",
        93 => " (zstd)",
        95 => " (xz)",
        98 => " (PPMd)",
        _ => "",
    };
    Fault::Unsupported { entry, what: format!("is compressed by method {method}{known}") }
}
