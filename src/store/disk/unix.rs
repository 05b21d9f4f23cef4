//! The file system as Unix has it.

use std::borrow::Cow;
use std::fs::Metadata;
use std::io::{self, ErrorKind};
use std::ops::{Deref, Range};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

pub use fs_err::{remove_file, rename};
use rustix::fs::{AtFlags, OFlags};
use walkdir::os::unix::DirEntryExt;

use super::{FIXED_MTIME, Inode, Owner, naming, optional};
use crate::tree::{File, Mode, Tree, TreeError};

/// The file that a process keeps locked in its directory.
pub const SIGN_OF_LIFE: &str = "trees";
/// How many digits of its key name a build's directory.
pub const BUILD_NAME_DIGITS: usize = 64;
pub const DENIED_HINT: &str =
    "forge must be able to write to the store and the prefix; FORGE_STORE and --prefix move them";

/// `tree` as a directory of this system holds it.
pub fn as_placed(tree: &Tree) -> Result<Cow<'_, Tree>, TreeError> {
    Ok(Cow::Borrowed(tree))
}

pub fn mode_of(metadata: &Metadata) -> Mode {
    Mode::from_unix(metadata.permissions().mode())
}

/// Whether the permissions are still those that [`make_read_only`] gave, as far as it matters.
pub fn has_mode(metadata: &Metadata, mode: Mode) -> bool {
    mode_of(metadata) == mode
}

pub fn metadata_of(entry: &std::fs::DirEntry) -> io::Result<Metadata> {
    entry.metadata()
}

/// What shows a change that kept the size and the mtime: the time of any change, the inode and the mode.
pub fn marks_of_change(_: &Path, metadata: &Metadata) -> Option<(Duration, u64, u32)> {
    let changed = Duration::new(metadata.ctime().try_into().ok()?, metadata.ctime_nsec().try_into().ok()?);
    Some((changed, metadata.ino(), metadata.mode()))
}

/// What hard links to one file share, if the system tells it.
pub fn inode(metadata: &Metadata) -> Option<Inode> {
    Some((metadata.dev(), metadata.ino()))
}

/// From the listing alone, which spares a call for each file.
pub fn inode_below((device, _): Inode, found: &walkdir::DirEntry) -> Inode {
    (device, found.ino())
}

/// Whether the file is known to have no other name.
pub fn is_only_link(metadata: &Metadata) -> bool {
    metadata.nlink() == 1
}

/// `None` on a system where a directory's owner can always remove what is in it.
pub fn owner(metadata: &Metadata) -> Option<Owner> {
    Some(Owner { user: metadata.uid(), group: metadata.gid() })
}

pub fn this_user() -> Option<Owner> {
    Some(Owner { user: rustix::process::geteuid().as_raw(), group: rustix::process::getegid().as_raw() })
}

/// It follows no symlink.
pub fn give(path: &Path, owner: Owner) -> io::Result<()> {
    std::os::unix::fs::lchown(path, Some(owner.user), Some(owner.group))
}

/// Opens a file or a directory, to read it and to set its times and permissions.
pub fn open_to_mark(path: &Path) -> io::Result<fs_err::File> {
    fs_err::File::open(path)
}

pub fn make_read_only(file: &fs_err::File, mode: Mode) -> io::Result<()> {
    file.set_permissions(PermissionsExt::from_mode(if mode == Mode::Executable { 0o555 } else { 0o444 }))
}

pub fn make_writable(file: &fs_err::File, mode: Mode) -> io::Result<()> {
    file.set_permissions(PermissionsExt::from_mode(if mode == Mode::Executable { 0o755 } else { 0o644 }))
}

/// Lets every user into the directory, whatever the umask.
pub fn open_to_all(directory: &Path) -> io::Result<()> {
    fs_err::set_permissions(directory, PermissionsExt::from_mode(0o755))
}

/// Called on new files before they get their names. Here [`Volume::sync`] sees to them.
pub fn flush(_: impl Iterator<Item = PathBuf>) -> io::Result<()> {
    Ok(())
}

/// Sends the file's new bytes on their way to the disk, if the system can, and does not wait.
pub fn start_writing(file: &fs_err::File) -> bool {
    // SAFETY: it takes no pointers.
    unsafe { libc::sync_file_range(file.as_raw_fd(), 0, 0, libc::SYNC_FILE_RANGE_WRITE) == 0 }
}

/// The file system that a directory is on. From Linux 5.8, its sync reports any write that has failed
/// since this was made.
pub struct Volume(fs_err::File);

impl Volume {
    pub fn of(directory: &Path) -> io::Result<Self> {
        fs_err::File::open(directory).map(Self)
    }

    /// Puts all that was written to it on the disk. One call costs a tenth of syncing an SDK's files
    /// one by one.
    pub fn sync(&self) -> io::Result<()> {
        rustix::fs::syncfs(&self.0).map_err(|errno| naming(self.0.path(), "sync", errno.into()))
    }
}

pub fn free_bytes(directory: &Path) -> Option<u64> {
    // Some network and FUSE file systems report no size at all.
    let disk = rustix::fs::statvfs(directory).ok().filter(|disk| disk.f_blocks > 0)?;
    // ext4 keeps a twentieth of a disk for root.
    let blocks = if rustix::process::geteuid().is_root() { disk.f_bfree } else { disk.f_bavail };
    Some(blocks.saturating_mul(disk.f_frsize))
}

/// Some of a file, without the copy that reading makes, if the system can give it. The pages are
/// read now, so that a bad disk is `None` and not a signal.
pub fn view(file: &fs_err::File, offset: u64, length: usize) -> Option<impl Deref<Target = [u8]>> {
    // SAFETY: nothing writes to a stored file, and if root does, the bytes are only hashed.
    let mapped = unsafe { memmap2::MmapOptions::new().offset(offset).len(length).map(file.file()) }.ok()?;
    mapped.advise(memmap2::Advice::PopulateRead).is_ok().then_some(mapped)
}

/// Gives back the space of some of a file, which then reads as zeros, if the file system can.
pub fn discard(file: &fs_err::File, range: Range<u64>) {
    let flags = rustix::fs::FallocateFlags::PUNCH_HOLE | rustix::fs::FallocateFlags::KEEP_SIZE;
    rustix::fs::fallocate(file, flags, range.start, range.end - range.start).ok();
}

/// Swaps two names at once, if both exist and the file system can.
pub fn exchange(a: &Path, b: &Path) -> bool {
    use rustix::fs::{CWD, RenameFlags, renameat_with};
    renameat_with(CWD, a, CWD, b, RenameFlags::EXCHANGE).is_ok()
}

/// Whether a rename or a removal may have failed because a program has a file open.
pub fn is_in_use(_: &io::Error) -> bool {
    false
}

/// Removes a directory and its contents, including those that a build left without permissions.
pub fn remove_all(path: &Path) -> io::Result<()> {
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

/// A directory to make names in. Its errors name no path.
pub struct Directory(OwnedFd);

impl Directory {
    pub fn open(path: &Path) -> io::Result<Self> {
        rustix::fs::open(path, OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC, rustix::fs::Mode::empty())
            .map(Self)
            .map_err(|errno| naming(path, "open", errno.into()))
    }

    /// A quick yes for a file that has the size, mtime and mode of the stored `file`.
    pub fn has_sealed(&self, name: &str, file: &File) -> bool {
        rustix::fs::statat(&self.0, name, AtFlags::SYMLINK_NOFOLLOW).is_ok_and(|found| {
            rustix::fs::FileType::from_raw_mode(found.st_mode).is_file()
                && Mode::from_unix(found.st_mode) == file.mode
                && (found.st_size as u64, found.st_mtime as u64, found.st_mtime_nsec) == (file.size, FIXED_MTIME, 0)
        })
    }

    pub fn make_directory(&self, name: &str) -> io::Result<()> {
        Ok(rustix::fs::mkdirat(&self.0, name, rustix::fs::Mode::from_raw_mode(0o755))?)
    }

    /// As [`open_to_all`].
    pub fn open_to_all(&self, name: &str) -> io::Result<()> {
        Ok(rustix::fs::chmodat(&self.0, name, rustix::fs::Mode::from_raw_mode(0o755), AtFlags::empty())?)
    }

    pub fn make_symlink(&self, name: &str, target: &str) -> io::Result<()> {
        Ok(rustix::fs::symlinkat(target, &self.0, name)?)
    }

    pub fn make_hard_link(&self, name: &str, from: &Self, original: &str) -> io::Result<()> {
        Ok(rustix::fs::linkat(&from.0, original, &self.0, name, AtFlags::empty())?)
    }
}
