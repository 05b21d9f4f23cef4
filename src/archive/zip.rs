//! Zips, wheels and nupkgs. Only the central directory, at the end, knows modes and symlinks, so a
//! zip is read from a file; its entries are then decoded side by side.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::io::{BufRead, Cursor, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::Path;
use std::sync::OnceLock;

use zip::ZipArchive;
use zip::read::ZipFileEntry;
use zip::result::ZipError;

use super::members::{self, Member, MemberKind};
use super::stream::{self, Exactly};
use super::zip_file::Handle;
use super::{Fault, MAX_EXPANDED_BYTES, Naming};
use crate::parallel;
use crate::store::{Import, StoreError};
use crate::tree::{Entry, MAX_ENTRIES, MAX_MANIFEST_BYTES, Mode, Tally, TreeError, TreePath};

/// Smaller entries are taken in batches, in the order they lie in the file.
const LARGE_BYTES: u64 = 256 << 10;
const BATCH_ENTRIES: usize = 32;
/// From here on an entry is decoded by one thread while another hashes and writes it.
const PIPELINED_BYTES: u64 = 8 << 20;
const MAX_THREADS: usize = 16;
const MAX_TARGET_BYTES: u64 = 4095;

/// One zip of up to this size at a time is spared the way over the disk.
const IN_MEMORY_BYTES: u64 = 64 << 20;
static IN_MEMORY: parking_lot::Mutex<()> = parking_lot::Mutex::new(());

const TYPE_BITS: u32 = 0o170_000;
const DIRECTORY: u32 = 0o040_000;
const REGULAR: u32 = 0o100_000;
const SYMLINK: u32 = 0o120_000;

pub(super) fn begins(head: &[u8]) -> bool {
    matches!(head, [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] | [b'P', b'K', 7, 8, ..])
}

pub(super) fn spool_and_read(
    import: &Import,
    input: &mut (impl Read + Send),
    naming: Naming,
) -> Result<Vec<Member>, Fault> {
    let mut start = Vec::new();
    let in_memory = IN_MEMORY.try_lock();
    if in_memory.is_some() && input.take(IN_MEMORY_BYTES).read_to_end(&mut start)? < IN_MEMORY_BYTES as usize {
        let archive = open(Cursor::new(&start[..]))?;
        return extract(import, &archive, &list(&archive, naming)?, |_| ());
    }
    let scratch = import.store().scratch()?;
    let path = scratch.path().join("zip");
    let mut spool = fs_err::File::create(&path).map_err(StoreError::Io)?;
    spool.write_all(&start).map_err(StoreError::Io)?;
    drop((start, in_memory));
    let mut input = input.take(MAX_EXPANDED_BYTES);
    stream::read_ahead(&mut input, |input| {
        while let chunk @ [_, ..] = input.fill_buf()? {
            spool.write_all(chunk).map_err(StoreError::Io)?;
            let count = chunk.len();
            input.consume(count);
        }
        Ok::<_, Fault>(())
    })?;
    if input.limit() == 0 { Err(Fault::TooLarge) } else { read_from(import, &path, Some(&spool), naming) }
}

pub(super) fn read(import: &Import, path: &Path, naming: Naming) -> Result<Vec<Member>, Fault> {
    read_from(import, path, None, naming)
}

/// A `spool` is given back to the disk as it is read, so that the zip and its files are never both there.
fn read_from(import: &Import, path: &Path, spool: Option<&fs_err::File>, naming: Naming) -> Result<Vec<Member>, Fault> {
    let discarding = OnceLock::new();
    let archive = open(Handle::new(path, &discarding))?;
    let mut listed = list(&archive, naming)?;
    listed.sort_by_key(|entry| entry.extent.start);
    if let Some(spool) = spool.filter(|_| listed.windows(2).all(|pair| pair[0].extent.end <= pair[1].extent.start)) {
        discarding.get_or_init(|| spool);
        (1..listed.len()).for_each(|next| listed[next - 1].extent.end = listed[next].extent.start);
    }
    extract(import, &archive, &listed, |extent| {
        discarding.get().inspect(|spool| crate::store::discard(spool, extent));
    })
}

fn open<R: Read + Seek>(mut reader: R) -> Result<ZipArchive<R>, Fault> {
    check_stated_directory(&mut reader)?;
    ZipArchive::new(reader).map_err(|error| match error {
        ZipError::InvalidArchive(why) if why.contains("EOCD") => Fault::Truncated { entry: None },
        other => fault(other),
    })
}

/// `on_read` is told of the bytes that are done with.
fn extract<R: Read + Seek + Clone + Send + Sync>(
    import: &Import,
    archive: &ZipArchive<R>,
    listed: &[Listed],
    on_read: impl Fn(Range<u64>) + Sync,
) -> Result<Vec<Member>, Fault> {
    let mut order: Vec<_> = listed.iter().collect();
    // The largest go first, so that none is left to run alone at the end.
    order.sort_by_key(|entry| Reverse(entry.size.max(LARGE_BYTES)));
    let (large, small) = order.split_at(order.partition_point(|entry| entry.size > LARGE_BYTES));
    let batches: Vec<_> = large.chunks(1).chain(small.chunks(BATCH_ENTRIES)).collect();
    let extracted = parallel::try_map(&batches, stream::cores().min(MAX_THREADS), |batch| {
        let mut archive = archive.clone();
        let extract = |listed: &&Listed| match listed.extract(import, &mut archive) {
            Ok(entry) => Ok((listed.index, Member { path: listed.path.clone(), kind: MemberKind::Entry(entry) })),
            Err(fault) => Err(fault.in_entry(&listed.path)),
        };
        let members = batch.iter().map(extract).collect::<Result<Vec<_>, _>>();
        for run in batch.chunk_by(|a, b| a.extent.end == b.extent.start) {
            on_read(run[0].extent.start..run[run.len() - 1].extent.end);
        }
        members
    })?;
    let mut members: Vec<_> = extracted.into_iter().flatten().collect();
    members.sort_unstable_by_key(|(index, _)| *index);
    Ok(members.into_iter().map(|(_, member)| member).collect())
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

/// An entry of the central directory.
struct Listed {
    index: usize,
    path: TreePath,
    /// Unix type and permission bits.
    mode: u32,
    size: u64,
    /// Bytes of the zip that are its alone, from its header on.
    extent: Range<u64>,
}

/// Checks all that can be checked before anything is decoded.
fn list(archive: &ZipArchive<impl Read + Seek>, naming: Naming) -> Result<Vec<Listed>, Fault> {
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
        let mode = if name.ends_with('/') { DIRECTORY } else { mode(&entry) };
        let target = if mode & TYPE_BITS == SYMLINK { entry.size().min(MAX_TARGET_BYTES) } else { 0 };
        tally.add(name.len() + target as usize)?;
        if matches!(mode & TYPE_BITS, 0 | DIRECTORY | REGULAR | SYMLINK) && name != "/" {
            let extent = entry.header_start()..entry.header_start().saturating_add(entry.compressed_size());
            listed.push(Listed { index, path: TreePath::new(&name)?, mode, size: entry.size(), extent });
        }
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

fn mode(entry: &ZipFileEntry) -> u32 {
    const DOS_DIRECTORY: u32 = 0x10;
    let (attributes, bits) = (entry.external_attributes(), entry.external_attributes() >> 16);
    match bits & TYPE_BITS {
        DIRECTORY | REGULAR | SYMLINK => bits,
        _ if attributes & DOS_DIRECTORY != 0 && entry.size() == 0 => DIRECTORY,
        // `zip` gives what it read from a pipe the pipe's type.
        _ if made_on_unix(entry) && entry.size() > 0 => bits & !TYPE_BITS,
        _ if made_on_unix(entry) => bits,
        // Windows keeps attributes of its own in these bits.
        _ => REGULAR,
    }
}

impl Listed {
    fn extract(&self, import: &Import, archive: &mut ZipArchive<impl Read + Seek + Send>) -> Result<Entry, Fault> {
        if self.mode & TYPE_BITS == DIRECTORY {
            return Ok(Entry::Directory);
        }
        let mut decoder = archive.by_index(self.index).map_err(fault)?;
        let mut data = Exactly::new(&mut decoder, self.size);
        let mode = Mode::from_unix(self.mode);
        let entry = match self.mode & TYPE_BITS {
            SYMLINK if self.size > MAX_TARGET_BYTES => return Err(TreeError::BadTarget(self.path.clone()).into()),
            SYMLINK => {
                let mut target = vec![];
                data.read_to_end(&mut target)?;
                members::symlink(&self.path, target)?
            }
            _ if self.size < PIPELINED_BYTES => Entry::File(import.add(data, mode)?),
            _ => Entry::File(stream::read_ahead(data, |data| import.add(data, mode))?),
        };
        // The CRC is checked on reaching the end.
        if decoder.read(&mut [0])? > 0 { Err(Fault::damaged("it is longer than the zip states")) } else { Ok(entry) }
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

fn fault(error: ZipError) -> Fault {
    match error {
        ZipError::Io(error) => error.into(),
        other => Fault::damaged(other),
    }
}
