//! Root among another user's files, as under `sudo` or in a container with a mounted workspace.
//!
//! What root makes in a user's directory is given to that user. A store cannot be: a killed run would
//! leave it half root's. So root never writes to a user's store, and makes none in the place of one.

use std::io;
use std::path::{Path, PathBuf};

use super::StoreError;
use super::disk::{self, Owner};

const ROOT: u32 = 0;
/// Root's own store, inside a directory that is kept for a user's.
const ROOT_S_STORE: &str = "root";

fn is_root() -> bool {
    disk::this_user().is_some_and(|this| this.user == ROOT)
}

fn owner_of(path: &Path) -> Option<Owner> {
    disk::owner(&std::fs::metadata(path).ok()?)
}

/// The user that root is a guest of in `directory`.
fn host_of(directory: &Path) -> Option<Owner> {
    let directory = if directory.as_os_str().is_empty() { Path::new(".") } else { directory };
    is_root().then(|| owner_of(directory)).flatten().filter(|owner| owner.user != ROOT)
}

/// If root has just made `path` in a user's directory, gives it to that user, with all that is in it.
/// Hard links stay root's, since they are a store's files, and only their directory decides who may remove them.
pub(crate) fn hand_over(path: &Path) {
    let Some(owner) = path.parent().and_then(host_of) else { return };
    // A directory comes last, so that its new owner cannot put a link in the walk's way.
    for found in walkdir::WalkDir::new(path).follow_root_links(false).contents_first(true).into_iter().flatten() {
        if found.path().symlink_metadata().is_ok_and(|metadata| metadata.is_dir() || disk::is_only_link(&metadata)) {
            // Some mounts have fixed owners.
            disk::give(found.path(), owner).ok();
        }
    }
}

/// Makes a directory and those above it, and hands over each that it made.
pub(crate) fn make_directories(path: &Path) -> io::Result<()> {
    let topmost = missing(path).pop();
    fs_err::create_dir_all(path)?;
    topmost.into_iter().for_each(hand_over);
    Ok(())
}

/// `path` and the directories above it, as far as they do not exist.
fn missing(path: &Path) -> Vec<&Path> {
    path.ancestors().take_while(|path| !path.as_os_str().is_empty() && !path.exists()).collect()
}

/// The directory of another user that keeps root from `path` once it is in a user namespace.
#[cfg(unix)]
pub(crate) fn closed_to_root(path: &Path) -> Option<&Path> {
    let mode = |path: &Path| Some(disk::marks_of_change(path, &path.metadata().ok()?)?.2);
    path.ancestors().filter(|path| host_of(path).is_some() && mode(path).is_some_and(|mode| mode & 0o001 == 0)).last()
}

/// Where the store that is set to be at `path` is, for this user.
pub(super) fn store_for_this_user(path: PathBuf) -> Result<PathBuf, StoreError> {
    if !is_root() {
        return Ok(path);
    }
    let (own, maker) = (path.join(ROOT_S_STORE), owner_of(&path.join("format")));
    if own.join("format").exists() {
        return Ok(own);
    }
    let nearest = path.ancestors().find(|path| path.exists()).unwrap_or(&path);
    // Some mounts show every file as one user's, and NFS shows root's as nobody's.
    let stays_root_s = || {
        let probe = tempfile::tempfile_in(nearest).and_then(|file| file.metadata());
        probe.is_ok_and(|metadata| disk::owner(&metadata).is_some_and(|owner| owner.user == ROOT))
    };
    match maker {
        Some(Owner { user, .. }) if user != ROOT && stays_root_s() => Err(StoreError::Foreign { root: path, user }),
        None if host_of(nearest).is_some() && stays_root_s() => {
            let made = missing(&path);
            make_directories(&path)?;
            // Whatever the umask, root's sandboxes must get through them.
            made.into_iter().try_for_each(disk::open_to_all)?;
            Ok(own)
        }
        _ => Ok(path),
    }
}

/// The next step, if this user was denied `path` because of what root left among the user's files.
pub(crate) fn hint_of_owner(path: &Path) -> Option<String> {
    let Owner { user, group } = disk::this_user().filter(|this| this.user != ROOT)?;
    let belongs_to = |path: &Path, user| owner_of(path).is_some_and(|owner| owner.user == user);
    let mine = path.ancestors().position(|path| belongs_to(path, user))?;
    let inside = || {
        let walk = walkdir::WalkDir::new(path).into_iter().flatten().filter(|found| found.file_type().is_dir());
        walk.map(walkdir::DirEntry::into_path).find(|path| belongs_to(path, ROOT))
    };
    let topmost = path.ancestors().take(mine).last().filter(|path| belongs_to(path, ROOT));
    let found = topmost.map(Path::to_owned).or_else(inside)?;
    let is_forge_s =
        |path: &&Path| path.ends_with(".forge") || (path.join("format").exists() && path.join("locks").exists());
    let whole = found.ancestors().find(is_forge_s).unwrap_or(&found);
    Some(format!(
        "{} belongs to root, as after a run with sudo or in a container; `sudo chown -R {user}:{group} {}` mends that",
        found.display(),
        shlex::try_quote(whole.to_str()?).ok()?
    ))
}
