//! The file system as Windows has it, for a user with no privileges.
//!
//! There is no executable bit: a file's mode lives in its manifest and its name in the store. The
//! read-only attribute belongs to all of a file's hard links, and forbids removing any of them. An
//! open file can forbid that too, and keeps the directories above it from being renamed.

use std::borrow::Cow;
use std::fs::Metadata;
use std::io::{self, ErrorKind};
use std::os::windows::ffi::OsStrExt;
use std::os::windows::io::AsRawHandle;
use std::path::{Path, PathBuf};
use std::time::Duration;

use fs_err::os::windows::fs::OpenOptionsExt;
use windows_sys::Win32::Foundation::{ERROR_SHARING_VIOLATION, GENERIC_READ};
use windows_sys::Win32::Storage::FileSystem::{
    FILE_BASIC_INFO, FILE_FLAG_BACKUP_SEMANTICS, FILE_FLAG_OPEN_REPARSE_POINT, FILE_READ_ATTRIBUTES,
    FILE_WRITE_ATTRIBUTES, FileBasicInfo, GetDiskFreeSpaceExW, GetFileInformationByHandleEx,
};

use super::{Owner, naming, optional};
use crate::tree::{Mode, Tree, TreeError};

/// Not the list of trees, because nobody else can read a locked file.
pub const SIGN_OF_LIFE: &str = "alive";
/// Compilers give up on a path of 260 characters.
pub const BUILD_NAME_DIGITS: usize = 12;
pub const DENIED_HINT: &str = "close any program that has the file open; forge must also be able to write to \
                               the store and the prefix, which FORGE_STORE and --prefix move";

/// A flush mostly waits, and the disk takes several at once.
const FLUSHES_AT_ONCE: usize = 16;
/// Virus scanners and indexers hold a new file open for a moment. These add up to 2.5 s.
const PAUSES_MS: [u64; 8] = [10, 20, 40, 80, 160, 320, 640, 1280];

pub fn as_placed(tree: &Tree) -> Result<Cow<'_, Tree>, TreeError> {
    crate::tree::for_windows(tree).map(Cow::Owned)
}

pub fn mode_of(_: &Metadata) -> Mode {
    Mode::Plain
}

/// `rmdir /s` on a prefix clears the attribute from the store's files, which are then sealed again.
pub fn has_mode(metadata: &Metadata, _: Mode) -> bool {
    metadata.permissions().readonly()
}

/// NTFS does not update a directory's listing when a file changes through another hard link.
pub fn metadata_of(entry: &std::fs::DirEntry) -> io::Result<Metadata> {
    std::fs::symlink_metadata(entry.path())
}

pub fn open_to_mark(path: &Path) -> io::Result<fs_err::File> {
    open(path, GENERIC_READ | FILE_WRITE_ATTRIBUTES)
}

fn open(path: &Path, access: u32) -> io::Result<fs_err::File> {
    let flags = FILE_FLAG_BACKUP_SEMANTICS | FILE_FLAG_OPEN_REPARSE_POINT;
    fs_err::OpenOptions::new().access_mode(access).custom_flags(flags).open(path)
}

pub fn make_read_only(file: &fs_err::File, _: Mode) -> io::Result<()> {
    set_read_only(file, true)
}

pub fn make_writable(file: &fs_err::File, _: Mode) -> io::Result<()> {
    set_read_only(file, false)
}

fn set_read_only(file: &fs_err::File, read_only: bool) -> io::Result<()> {
    let mut permissions = file.metadata()?.permissions();
    permissions.set_readonly(read_only);
    file.set_permissions(permissions)
}

/// Does `work` with the attribute off, and puts it back for the file's other links.
fn while_writable(path: &Path, work: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    let file = open(path, FILE_READ_ATTRIBUTES | FILE_WRITE_ATTRIBUTES)?;
    let before = file.metadata()?.permissions();
    set_read_only(&file, false)?;
    let done = work();
    // If this fails, the file is sealed again when it is next used.
    file.set_permissions(before).ok();
    done
}

/// Access is inherited from the directory above.
pub fn open_to_all(_: &Path) -> io::Result<()> {
    Ok(())
}

/// Only an administrator may flush a whole volume, so each file is on the disk before it has its name.
pub fn flush(files: impl Iterator<Item = PathBuf>) -> io::Result<()> {
    let flush = |path: &PathBuf| {
        let open = || patiently(|| std::fs::OpenOptions::new().write(true).open(path));
        while_writable(path, || open().and_then(|file| file.sync_data()).map_err(|error| naming(path, "sync", error)))
    };
    crate::parallel::try_map(&Vec::from_iter(files), FLUSHES_AT_ONCE, flush).map(drop)
}

pub fn start_writing(_: &fs_err::File) -> bool {
    false
}

pub struct Volume;

impl Volume {
    pub fn of(_: &Path) -> io::Result<Self> {
        Ok(Self)
    }

    /// What [`flush`] has not seen to is manifests and records, and one that is damaged is a miss.
    pub fn sync(&self) -> io::Result<()> {
        Ok(())
    }
}

pub fn free_bytes(directory: &Path) -> Option<u64> {
    let name: Vec<_> = directory.as_os_str().encode_wide().chain([0]).collect();
    let (mut free, unwanted) = (0, std::ptr::null_mut());
    // SAFETY: the name ends in a NUL, and the two totals that are null are optional.
    (unsafe { GetDiskFreeSpaceExW(name.as_ptr(), &mut free, unwanted, unwanted) } != 0).then_some(free)
}

pub fn marks_of_change(path: &Path, _: &Metadata) -> Option<(Duration, u64, u32)> {
    /// Windows counts tenths of a microsecond from the year 1601.
    const UNIX_EPOCH: i64 = 116_444_736_000_000_000;
    let (file, mut times) = (open(path, FILE_READ_ATTRIBUTES).ok()?, FILE_BASIC_INFO::default());
    let (address, size) = ((&raw mut times).cast(), size_of::<FILE_BASIC_INFO>() as u32);
    // SAFETY: the handle is open, and the buffer is of the class and the size that are given.
    let is_told =
        unsafe { GetFileInformationByHandleEx(file.file().as_raw_handle(), FileBasicInfo, address, size) } != 0;
    // FAT keeps no time of change, and a copy has a new time of creation.
    let ticks = u64::try_from(times.ChangeTime.max(times.CreationTime).checked_sub(UNIX_EPOCH)?).ok()?;
    is_told.then(|| (Duration::from_nanos(ticks.saturating_mul(100)), 0, 0))
}

pub fn inode(_: &std::fs::Metadata) -> Option<super::Inode> {
    None
}

pub fn inode_below(top: super::Inode, _: &walkdir::DirEntry) -> super::Inode {
    top
}

pub fn is_only_link(_: &Metadata) -> bool {
    false
}

pub fn owner(_: &Metadata) -> Option<Owner> {
    None
}

pub fn this_user() -> Option<Owner> {
    None
}

pub fn give(_: &Path, _: Owner) -> io::Result<()> {
    Ok(())
}

pub fn view(_: &fs_err::File, _: u64, _: usize) -> Option<Vec<u8>> {
    None
}

pub fn discard(_: &fs_err::File, _: std::ops::Range<u64>) {}

pub fn exchange(_: &Path, _: &Path) -> bool {
    false
}

/// Windows gives the same answer for a running program as for a lack of rights.
pub fn is_in_use(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::ResourceBusy | ErrorKind::DirectoryNotEmpty)
}

/// Gives a sharing violation a kind, which outlives the wrapping of the error.
fn classified(error: io::Error) -> io::Error {
    if error.raw_os_error() == Some(ERROR_SHARING_VIOLATION as i32) {
        return io::Error::new(ErrorKind::ResourceBusy, error);
    }
    error
}

fn patiently<T>(mut attempt: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    let mut pauses = PAUSES_MS.into_iter();
    loop {
        match (attempt().map_err(classified), pauses.next()) {
            (Err(error), Some(pause)) if is_in_use(&error) => std::thread::sleep(Duration::from_millis(pause)),
            (result, _) => return result,
        }
    }
}

/// A read-only file at `to` is replaced too.
pub fn rename(from: impl AsRef<Path>, to: impl AsRef<Path>) -> io::Result<()> {
    let (from, to) = (from.as_ref(), to.as_ref());
    let attempt = || {
        std::fs::rename(from, to).or_else(|error| {
            if !is_sealed(to) {
                return Err(error);
            }
            remove_file(to)?;
            std::fs::rename(from, to)
        })
    };
    patiently(attempt).map_err(|error| naming(to, &format!("rename `{}` to", from.display()), error))
}

fn is_sealed(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|metadata| metadata.permissions().readonly())
}

/// Rust removes a read-only file by itself only on NTFS under Windows 10 1809 or later.
pub fn remove_file(path: impl AsRef<Path>) -> io::Result<()> {
    let path = path.as_ref();
    let remove = || std::fs::remove_file(path).map_err(|error| naming(path, "remove", classified(error)));
    remove().or_else(|error| if is_sealed(path) { while_writable(path, remove) } else { Err(error) })
}

/// Removes all that it can, even if a file is in use.
pub fn remove_all(path: &Path) -> io::Result<()> {
    if optional(std::fs::remove_dir_all(path)).is_ok() {
        return Ok(());
    }
    let remove = |entry: walkdir::DirEntry| {
        let removed = if entry.file_type().is_file() {
            remove_file(entry.path())
        } else {
            // A link to a directory is removed as a directory is.
            std::fs::remove_dir(entry.path())
                .or_else(|error| if entry.file_type().is_dir() { Err(error) } else { remove_file(entry.path()) })
                .map_err(|error| naming(entry.path(), "remove", classified(error)))
        };
        optional(removed).map(drop)
    };
    let contents = || walkdir::WalkDir::new(path).follow_root_links(false).contents_first(true).into_iter().flatten();
    patiently(|| contents().map(remove).fold(Ok(()), Result::and))
}

pub struct Directory(PathBuf);

impl Directory {
    pub fn open(path: &Path) -> io::Result<Self> {
        Ok(Self(path.to_owned()))
    }

    /// There is no quicker way than by the whole path.
    pub fn has_sealed(&self, _: &str, _: &crate::tree::File) -> bool {
        false
    }

    pub fn make_directory(&self, name: &str) -> io::Result<()> {
        std::fs::create_dir(self.0.join(name))
    }

    pub fn open_to_all(&self, name: &str) -> io::Result<()> {
        open_to_all(&self.0.join(name))
    }

    /// It takes a privilege, and [`as_placed`] leaves none to make.
    pub fn make_symlink(&self, _: &str, _: &str) -> io::Result<()> {
        Err(ErrorKind::Unsupported.into())
    }

    /// NTFS refuses a file its 1,025th name.
    pub fn make_hard_link(&self, name: &str, from: &Self, original: &str) -> io::Result<()> {
        std::fs::hard_link(from.0.join(original), self.0.join(name))
    }
}
