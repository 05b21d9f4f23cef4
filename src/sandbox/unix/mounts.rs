//! Making a sandbox's file system, in its first process.
//!
//! The new root is entered before anything is mounted in it, so that a symlink in a base resolves
//! inside that base. Until the last step, this machine's files are under [`OUTSIDE`].
//!
//! Errors are the system's own, without a path, because only their numbers reach forge.

use std::ffi::{CString, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use rustix::mount::{self, MountFlags, MountPropagationFlags, UnmountFlags};

use super::plan::{Item, OverlayPaths, Plan, Top};
use super::request::{Failure, doing};
use super::stand_ins;

/// A small tmpfs that holds this machine's root at `host`, and the files that forge makes up.
const STAGE: &str = "/.forge-stage";
const OUTSIDE: &str = "/.forge-stage/host";

pub(super) fn enter(plan: &Plan) -> Result<(), Failure> {
    doing("mount its root", enter_top(&plan.top))?;
    for (path, item) in &plan.items {
        doing(action(Path::new(path), item), make(Path::new(path), item))?;
    }
    doing("hide this machine's files", leave_stage(&plan.top))
}

fn enter_top(top: &Top) -> io::Result<()> {
    mount::mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
    // Pivoting moves the stage off /tmp again, so a store that is there stays in reach.
    mount_new("tmpfs", Path::new("/tmp"), b"mode=755")?;
    pivot("/tmp", "/host")?;
    let new = Path::new("/new");
    match top {
        Top::Empty => mount_new("tmpfs", new, b"mode=755")?,
        Top::ReadOnly(lower) => {
            // The mount points go to the stage, and the base stays as it is.
            fs::create_dir("/upper")?;
            fs::create_dir("/work")?;
            mount_overlay(&below("/host", lower), None, Some(["/upper".into(), "/work".into()]), new)?;
        }
        Top::Changing(paths) => mount_overlay_from("/host", paths, new)?,
    }
    pivot("/new", STAGE)
}

fn leave_stage(top: &Top) -> io::Result<()> {
    mount::unmount(STAGE, UnmountFlags::DETACH)?;
    fs::remove_dir(STAGE)?;
    if matches!(top, Top::Changing(_)) { Ok(()) } else { make_read_only(Path::new("/"), 0) }
}

fn action(path: &Path, item: &Item) -> String {
    match item {
        Item::Bind { from, .. } => format!("mount {}", from.display()),
        Item::Overlay(OverlayPaths { changes: Some([upper, _]), .. }) => {
            format!("mount an overlay that writes to {}", upper.display())
        }
        Item::Overlay(_) | Item::FileSystem { .. } | Item::Protected => format!("mount {}", path.display()),
        Item::Symlink(_) | Item::File(_) => format!("make {}", path.display()),
    }
}

fn make(path: &Path, item: &Item) -> io::Result<()> {
    match item {
        Item::Bind { from, writable: true } => bind(&below(OUTSIDE, from), path),
        Item::Bind { from, writable: false } => bind_read_only(&below(OUTSIDE, from), path),
        Item::Overlay(paths) => mount_overlay_from(OUTSIDE, paths, path),
        Item::FileSystem { kind, options } => mount_new(kind, path, options.as_bytes()),
        Item::Protected => bind_read_only(path, path),
        Item::Symlink(target) => std::os::unix::fs::symlink(target, path),
        Item::File(contents) => {
            let made = staged(path);
            fs::write(&made, contents)?;
            bind(&made, path)
        }
    }
}

fn bind(from: &Path, to: &Path) -> io::Result<()> {
    if from.is_dir() {
        fs::create_dir_all(to)?;
    } else if !to.exists() {
        fs::create_dir_all(to.parent().unwrap_or(to))?;
        // A dangling symlink, as images have for resolv.conf, is in the way.
        fs::remove_file(to).ok();
        fs::File::create(to)?;
    }
    Ok(mount::mount_bind_recursive(from, to)?)
}

fn bind_read_only(from: &Path, to: &Path) -> io::Result<()> {
    bind(from, to)?;
    make_read_only(to, libc::AT_RECURSIVE)
}

/// For paths of this machine, whose root is at `outside`.
fn mount_overlay_from(outside: &str, paths: &OverlayPaths, at: &Path) -> io::Result<()> {
    let lower = below(outside, &paths.lower);
    let changes = paths.changes.as_ref().map(|both| both.each_ref().map(|path| below(outside, path)));
    if !paths.has_stand_ins {
        return mount_overlay(&lower, None, changes, at);
    }
    let layer = staged(at);
    mount_new("tmpfs", &layer, b"mode=755")?;
    stand_ins::make(&lower, &layer, Path::new("/"))?;
    mount_overlay(&layer, Some(lower), changes, at)
}

/// Where to keep what is made up for `path`.
fn staged(path: &Path) -> PathBuf {
    Path::new(STAGE).join(blake3::hash(path.as_os_str().as_bytes()).to_string())
}

fn mount_overlay(lower: &Path, contents: Option<PathBuf>, changes: Option<[PathBuf; 2]>, at: &Path) -> io::Result<()> {
    // Stand-ins are on another file system, and without `xino` a directory's number could change.
    let first = if contents.is_some() { "userxattr,xino=on,lowerdir=" } else { "userxattr,lowerdir=" };
    let mut directories = vec![(first, lower.to_owned())];
    directories.extend(contents.map(|path| ("::", path)));
    // Without `volatile`, unmounting syncs the whole file system; the store syncs what it keeps.
    directories.extend([",volatile,upperdir=", ",workdir="].into_iter().zip(changes.into_iter().flatten()));
    let mut options = Vec::new();
    for (before, path) in directories {
        options.extend(before.bytes());
        for &byte in path.as_os_str().as_bytes() {
            options.extend(b",:\\".contains(&byte).then_some(b'\\').into_iter().chain([byte]));
        }
    }
    mount_new("overlay", at, &options)
}

fn mount_new(kind: &str, at: &Path, options: &[u8]) -> io::Result<()> {
    fs::create_dir_all(at)?;
    Ok(mount::mount(kind, at, kind, MountFlags::NOSUID, CString::new(options)?.as_c_str())?)
}

/// The old root is then found at `old_root`.
fn pivot(new_root: &str, old_root: &str) -> io::Result<()> {
    let old_root = below(new_root, old_root.as_ref());
    fs::create_dir_all(&old_root)?;
    rustix::process::pivot_root(new_root, old_root)?;
    std::env::set_current_dir("/")
}

fn make_read_only(path: &Path, flags: libc::c_int) -> io::Result<()> {
    let attributes = libc::mount_attr { attr_set: libc::MOUNT_ATTR_RDONLY, attr_clr: 0, propagation: 0, userns_fd: 0 };
    let (path, size) = (CString::new(path.as_os_str().as_bytes())?, size_of_val(&attributes));
    // SAFETY: both pointers are valid for the call, and `size` is that of the structure.
    let result =
        unsafe { libc::syscall(libc::SYS_mount_setattr, libc::AT_FDCWD, path.as_ptr(), flags, &attributes, size) };
    if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

fn below(directory: &str, path: &OsStr) -> PathBuf {
    let path = Path::new(path);
    Path::new(directory).join(path.strip_prefix("/").unwrap_or(path))
}
