//! Zips, wheels and nupkgs. Only the central directory, at the end, knows modes and symlinks, so a
//! zip is read from a file; its entries are then decoded side by side.

mod directory;
mod file;

use std::cmp::Reverse;
use std::io::{BufRead, Cursor, Read, Seek, Write};
use std::ops::Range;
use std::path::Path;
use std::sync::OnceLock;

use zip::ZipArchive;
use zip::result::ZipError;

use super::members::{self, Member, MemberKind};
use super::stream::{self, Exactly};
use super::{Fault, MAX_EXPANDED_BYTES, Naming};
use crate::parallel;
use crate::store::{Import, Need, StoreError};
use crate::tree::Entry;
use directory::{Kind, Listed, list, open};
use file::Handle;

/// Smaller entries are taken in batches, in the order they lie in the file.
const LARGE_BYTES: u64 = 256 << 10;
const BATCH_ENTRIES: usize = 32;
/// From here on an entry is decoded by one thread while another hashes and writes it.
const PIPELINED_BYTES: u64 = 8 << 20;
const MAX_THREADS: usize = 16;

/// One zip of up to this size at a time is spared the way over the disk.
const IN_MEMORY_BYTES: u64 = 64 << 20;
static IN_MEMORY: parking_lot::Mutex<()> = parking_lot::Mutex::new(());

/// An entry, the end of an empty zip, or either mark of a zip that was written to be split.
pub(super) fn begins(head: &[u8]) -> bool {
    matches!(head.strip_prefix(b"PK"), Some([3, 4, ..] | [5, 6, ..] | [7, 8, ..] | [b'0', b'0', b'P', b'K', ..]))
}

pub(super) fn spool_and_read(
    import: &Import,
    input: &mut (impl Read + Send),
    name: &str,
) -> Result<Vec<Member>, Fault> {
    let mut start = Vec::new();
    let in_memory = IN_MEMORY.try_lock();
    if in_memory.is_some() && input.take(IN_MEMORY_BYTES).read_to_end(&mut start)? < IN_MEMORY_BYTES as usize {
        let archive = open(Cursor::new(&start[..]))?;
        return extract(import, &archive, &list(&archive, Naming::of(name))?, name, 0, |_| ());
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
    if input.limit() == 0 { Err(Fault::TooLarge) } else { read_from(import, &path, Some(&spool), name) }
}

pub(super) fn read(import: &Import, path: &Path, name: &str) -> Result<Vec<Member>, Fault> {
    read_from(import, path, None, name)
}

/// A `spool` is given back to the disk as it is read, so that the zip and its files are never both there.
fn read_from(import: &Import, path: &Path, spool: Option<&fs_err::File>, name: &str) -> Result<Vec<Member>, Fault> {
    let discarding = OnceLock::new();
    let archive = open(Handle::new(path, &discarding))?;
    let mut listed = list(&archive, Naming::of(name))?;
    listed.sort_by_key(|entry| entry.extent.start);
    if let Some(spool) = spool.filter(|_| listed.windows(2).all(|pair| pair[0].extent.end <= pair[1].extent.start)) {
        discarding.get_or_init(|| spool);
        (1..listed.len()).for_each(|next| listed[next - 1].extent.end = listed[next].extent.start);
    }
    let given_back = discarding.get().map_or(0, |_| listed.last().map_or(0, |entry| entry.extent.end));
    extract(import, &archive, &listed, name, given_back, |extent| {
        discarding.get().inspect(|spool| crate::store::discard(spool, extent));
    })
}

/// `on_read` is told of the bytes that are done with, and frees `given_back` of the disk in all.
fn extract<R: Read + Seek + Clone + Send + Sync>(
    import: &Import,
    archive: &ZipArchive<R>,
    listed: &[Listed],
    name: &str,
    given_back: u64,
    on_read: impl Fn(Range<u64>) + Sync,
) -> Result<Vec<Member>, Fault> {
    // The store may have some of the files.
    let bytes: u64 = listed.iter().map(|entry| entry.size).sum();
    let _room = import.store().require_room(name, Need::about(bytes.saturating_sub(given_back)))?;
    let mut order: Vec<_> = listed.iter().collect();
    // The largest go first, so that none is left to run alone at the end.
    order.sort_by_key(|entry| Reverse(entry.size.max(LARGE_BYTES)));
    let (large, small) = order.split_at(order.partition_point(|entry| entry.size > LARGE_BYTES));
    let batches: Vec<_> = large.chunks(1).chain(small.chunks(BATCH_ENTRIES)).collect();
    let extracted = parallel::try_map(&batches, crate::parallel::cores().min(MAX_THREADS), |batch| {
        let mut archive = archive.clone();
        let extract = |listed: &&Listed| match decode(import, &mut archive, listed) {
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

fn decode(import: &Import, archive: &mut ZipArchive<impl Read + Seek + Send>, listed: &Listed) -> Result<Entry, Fault> {
    if listed.kind == Kind::Directory {
        return Ok(Entry::Directory);
    }
    let mut decoder = archive.by_index(listed.index).map_err(fault)?;
    let mut data = Exactly::new(&mut decoder, listed.size);
    let entry = match listed.kind {
        Kind::File(mode) if listed.size < PIPELINED_BYTES => Entry::File(import.add(data, mode)?),
        Kind::File(mode) => Entry::File(stream::read_ahead(data, |data| import.add(data, mode))?),
        _ => {
            let mut target = vec![];
            data.read_to_end(&mut target)?;
            members::symlink(&listed.path, target)?
        }
    };
    // The CRC is checked on reaching the end.
    if decoder.read(&mut [0])? > 0 { Err(Fault::damaged("it is longer than the zip states")) } else { Ok(entry) }
}

pub(super) fn fault(error: ZipError) -> Fault {
    match error {
        ZipError::Io(error) => error.into(),
        other => Fault::damaged(other),
    }
}
