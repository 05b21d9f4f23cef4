//! What the store asks of the file system: sealing, checking, syncing and removing.

use std::fs::Metadata;
use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use super::Stamp;
use crate::digest::FileId;
use crate::tree::{File, Mode};

/// Every stored file's mtime, in seconds: 2 January 1980, which zip can hold in any time zone.
pub const FIXED_MTIME: u64 = 315_619_200;

pub(super) fn fixed_mtime() -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(FIXED_MTIME)
}

pub(crate) fn read_only(mode: Mode) -> std::fs::Permissions {
    PermissionsExt::from_mode(if mode == Mode::Executable { 0o555 } else { 0o444 })
}

/// Makes a finished file read-only and gives it the fixed mtime, which any later write disturbs.
pub(super) fn seal(file: &fs_err::File, mode: Mode) -> io::Result<()> {
    file.set_permissions(read_only(mode))?;
    file.file().set_modified(fixed_mtime())
}

pub(super) fn mode_of(metadata: &Metadata) -> Mode {
    Mode::from_unix(metadata.permissions().mode())
}

/// Whether `path` holds `file`. One that was only touched, or copied without its times as CI
/// caches do, is rehashed and sealed again.
pub(super) fn is_usable(path: &Path, file: &File) -> bool {
    let reseal = || {
        let opened = fs_err::File::open(path)?;
        Ok::<_, io::Error>(hash(&opened)? == file.id && seal(&opened, file.mode).is_ok())
    };
    std::fs::symlink_metadata(path).is_ok_and(|metadata| {
        Stamp::stored(file).matches(&metadata, file.mode)
            || (metadata.is_file() && metadata.len() == file.size && reseal().unwrap_or(false))
    })
}

pub(super) fn hash(file: &fs_err::File) -> io::Result<FileId> {
    Ok(blake3::Hasher::new().update_reader(file)?.finalize().into())
}

/// Puts all that was written to the store's file system on the disk. One call costs a tenth of
/// syncing an SDK's files one by one.
pub(super) fn sync(root: &Path) -> io::Result<()> {
    let directory = fs_err::File::open(root)?;
    rustix::fs::syncfs(&directory).map_err(|errno| naming(root, "sync", errno.into()))
}

/// Removes a directory and its contents, including those that a build left without permissions.
pub(crate) fn remove_all(path: &Path) -> io::Result<()> {
    match fs_err::remove_dir_all(path) {
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            open_up(path)?;
            fs_err::remove_dir_all(path)
        }
        other => optional(other).map(drop),
    }
}

fn open_up(directory: &Path) -> io::Result<()> {
    fs_err::set_permissions(directory, PermissionsExt::from_mode(0o700))?;
    for entry in fs_err::read_dir(directory)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            open_up(&entry.path())?;
        }
    }
    Ok(())
}

/// The bytes of the files in `directory` that can be read.
pub(super) fn size_of_directory(directory: &Path) -> u64 {
    let files = walkdir::WalkDir::new(directory).into_iter().filter_map(|entry| entry.ok()?.metadata().ok());
    files.filter(|metadata| metadata.is_file()).map(|metadata| metadata.len()).sum()
}

/// Turns "not found" into `None`.
pub(crate) fn optional<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// Adds the path to an error from a call that `fs_err` does not wrap.
pub(crate) fn naming(path: &Path, action: &str, error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("failed to {action} `{}`: {error}", path.display()))
}

pub(super) fn hint(error: &io::Error) -> &'static str {
    match error.kind() {
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => {
            "\nhint: free some space, with `forge gc` for one, and run the command again"
        }
        ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem => {
            "\nhint: forge must be able to write to the store and the prefix; FORGE_STORE and --prefix move them"
        }
        _ => "",
    }
}
