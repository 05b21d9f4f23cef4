//! One process's presence in the store: its temporary files and the trees it uses.
//!
//! `tmp/PROCESS/trees` lists those trees. A file there is locked for as long as the process lives,
//! so a directory in which it can be locked belongs to a dead one.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use super::disk;
use super::lock::{CollectionPaused, Lock};
use crate::digest::TreeId;

/// An empty directory on the store's file system, removed when dropped or when its process dies.
#[derive(Debug)]
pub struct Scratch(PathBuf);

impl Scratch {
    pub fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // What stays is reclaimed by the next process.
        disk::remove_all(&self.0).ok();
    }
}

pub(super) struct Presence {
    /// The list of trees, and the sign of life. On a full disk there is neither.
    files: Option<(fs_err::File, Lock)>,
    /// After the files in it, which Windows wants closed before they are removed.
    directory: Scratch,
    names_given: AtomicU64,
}

impl Presence {
    pub(super) fn begin(root: &Path) -> io::Result<Self> {
        let tmp = root.join("tmp");
        // Without this, a directory just made, and not yet locked, would pass for a dead one.
        let starting = Lock::exclusive(&root.join("locks/sessions"), || ())?;
        let mut dead = Vec::new();
        for entry in fs_err::read_dir(&tmp)? {
            let directory = entry?.path();
            if let Ok(Some(lock)) = Lock::try_exclusive(&directory.join(disk::SIGN_OF_LIFE)) {
                dead.push((lock, Scratch(directory)));
            }
        }
        let directory = Scratch(tempfile::Builder::new().prefix("").rand_bytes(10).tempdir_in(&tmp)?.keep());
        let alive = Lock::exclusive(&directory.path().join(disk::SIGN_OF_LIFE), || ())?;
        let trees = fs_err::OpenOptions::new().create(true).append(true).open(directory.path().join("trees"))?;
        drop(starting);
        drop(dead);
        Ok(Self { files: Some((trees, alive)), directory, names_given: AtomicU64::new(0) })
    }

    /// On a full disk, the process stays absent: it can write nothing and hold no tree.
    pub(super) fn begin_if_room(root: &Path) -> io::Result<Self> {
        Self::begin(root).or_else(|error| match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
                Ok(Self { files: None, directory: Scratch(root.join("tmp/absent")), names_given: AtomicU64::new(0) })
            }
            _ => Err(error),
        })
    }

    pub(super) fn is_present(&self) -> bool {
        self.files.is_some()
    }

    /// A name for a temporary file, which nothing else has.
    pub(super) fn fresh_path(&self) -> PathBuf {
        self.directory.path().join(self.names_given.fetch_add(1, Ordering::Relaxed).to_string())
    }

    pub(super) fn scratch(&self) -> io::Result<Scratch> {
        let path = self.fresh_path();
        fs_err::create_dir(&path)?;
        Ok(Scratch(path))
    }

    pub(super) fn write_atomically(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        let temporary = self.fresh_path();
        fs_err::write(&temporary, bytes)?;
        disk::rename(temporary, path)
    }

    /// For a directory that may never be made.
    pub(super) fn unmade_scratch(&self) -> Scratch {
        Scratch(self.fresh_path())
    }

    /// Keeps trees from collection. Whether they exist is to be checked after this.
    pub(super) fn protect(&self, ids: &[TreeId], _: &CollectionPaused) -> io::Result<()> {
        let (trees, _) = self.files.as_ref().ok_or(io::ErrorKind::StorageFull)?;
        (&*trees).write_all(&ids.iter().flat_map(|id| *id.as_bytes()).collect::<Vec<_>>())
    }
}
