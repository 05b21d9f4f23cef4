//! What the store asks of the file system: sealing, checking, syncing and removing.
//!
//! `unix.rs` and `windows.rs` have the same items, which the first describes.

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod system;

use std::fs::Metadata;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::path::Path;
use std::time::{Duration, SystemTime};

pub(crate) use system::*;

use super::Stamp;
use crate::digest::FileId;
use crate::tree::{File, Mode};

/// Every stored file's mtime, in seconds: 2 January 1980, which zip can hold in any time zone.
pub const FIXED_MTIME: u64 = 315_619_200;

/// A device, and a file's number on it.
pub(super) type Inode = (u64, u64);

#[derive(Clone, Copy)]
pub struct Owner {
    pub user: u32,
    pub group: u32,
}

pub(crate) fn fixed_mtime() -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(FIXED_MTIME)
}

/// Makes a finished file read-only and gives it the fixed mtime, which any later write disturbs.
pub(super) fn seal(file: &fs_err::File, mode: Mode) -> io::Result<()> {
    make_read_only(file, mode)?;
    file.file().set_modified(fixed_mtime())
}

/// Gives a file or a directory the present time, if this user may.
pub(super) fn touch(path: &Path) {
    open_to_mark(path).and_then(|opened| opened.file().set_modified(SystemTime::now())).ok();
}

/// Whether `path` holds `file`. One that was only touched, or copied without its times as CI
/// caches do, is rehashed and sealed again.
pub(super) fn is_usable(path: &Path, file: &File) -> bool {
    let reseal = || {
        let opened = open_to_mark(path)?;
        Ok::<_, io::Error>(hash(&opened)? == file.id && seal(&opened, file.mode).is_ok())
    };
    std::fs::symlink_metadata(path).is_ok_and(|metadata| {
        Stamp::stored(file).matches(&metadata, file.mode)
            || (metadata.is_file() && metadata.len() == file.size && reseal().unwrap_or(false))
    })
}

pub(super) fn hash(mut file: &fs_err::File) -> io::Result<FileId> {
    /// Below this size a copy is cheaper than a view, and above the next a view takes much memory.
    const VIEWED: [u64; 2] = [256 << 10, 8 << 20];
    let (size, mut hasher) = (file.metadata()?.len(), blake3::Hasher::new());
    if size < VIEWED[0] {
        let mut contents = Vec::with_capacity(size as usize);
        file.take(size).read_to_end(&mut contents)?;
        return Ok(blake3::hash(&contents).into());
    }
    while let length @ 1.. = VIEWED[1].min(size - hasher.count())
        && let Some(bytes) = view(file, hasher.count(), length as usize)
    {
        hasher.update(&bytes);
    }
    file.seek(SeekFrom::Start(hasher.count()))?;
    Ok(hasher.update_reader(file)?.finalize().into())
}

/// On Windows, a DLL that is loaded through any of its hard links may keep them all.
pub(crate) fn remove_unless_in_use(directory: &Path) -> io::Result<()> {
    remove_all(directory).or_else(unless_in_use)
}

/// What Windows keeps for a running program waits for a later removal.
pub(super) fn unless_in_use(error: io::Error) -> io::Result<()> {
    if is_in_use(&error) { Ok(()) } else { Err(error) }
}

/// The bytes of the files in `directory` that can be read.
pub(crate) fn size_of_directory(directory: &Path) -> u64 {
    files_in(directory).map(|metadata| metadata.len()).sum()
}

/// The same without hard links, whose bytes are counted where they are stored.
pub(super) fn size_of_unshared(directory: &Path) -> u64 {
    files_in(directory).filter(is_only_link).map(|metadata| metadata.len()).sum()
}

fn files_in(directory: &Path) -> impl Iterator<Item = Metadata> {
    let files = walkdir::WalkDir::new(directory).into_iter().flatten().filter(|found| found.file_type().is_file());
    files.filter_map(|found| found.path().symlink_metadata().ok())
}

/// Turns a full disk into `None`.
pub(super) fn if_room<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded) => Ok(None),
        other => other.map(Some),
    }
}

/// Turns "not found" into `None`.
pub(crate) fn optional<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// Makes a directory that a job will see, whose mode must not show the user's umask.
pub(crate) fn make_for_job(directory: &Path) -> io::Result<()> {
    fs_err::create_dir_all(directory)?;
    open_to_all(directory)
}

/// Adds the path to an error from a call that `fs_err` does not wrap.
pub(crate) fn naming(path: &Path, action: &str, error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("failed to {action} `{}`: {error}", path.display()))
}
