//! One process's presence in the store: its temporary files and what it uses.
//!
//! `tmp/PROCESS/trees` lists those trees. A file there is locked for as long as the process lives,
//! so a directory in which it can be locked belongs to a dead one.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use super::claims::{Claims, Tag};
use super::disk;
use super::layout::Layout;
use super::lock::{CollectionPaused, Lock};
use crate::digest::TreeId;

/// Begins the name of a process's directory. The first release's have only letters and digits.
const MAKES_CLAIMS: &str = "_";
const TREES: &str = "trees";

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
    /// The list of trees, the claims and the sign of life. On a full disk there is none.
    files: Option<(fs_err::File, Claims, Lock)>,
    /// After the files in it, which Windows wants closed before they are removed.
    directory: Scratch,
    names_given: AtomicU64,
}

impl Presence {
    pub(super) fn begin(layout: &Layout) -> io::Result<Self> {
        let tmp = layout.root().join("tmp");
        // Without these, a directory just made, and not yet locked, would pass for a dead one.
        let starting =
            (Lock::shared(&layout.entry_lock())?, Lock::exclusive(&layout.path_in("locks", "starting"), || ())?);
        let mut dead = Vec::new();
        for entry in fs_err::read_dir(&tmp)? {
            let directory = entry?.path();
            if let Ok(Some(lock)) = Lock::try_exclusive(&directory.join(disk::SIGN_OF_LIFE)) {
                dead.push((lock, Scratch(directory)));
            }
        }
        let directory = Scratch(tempfile::Builder::new().prefix(MAKES_CLAIMS).rand_bytes(9).tempdir_in(&tmp)?.keep());
        let alive = Lock::exclusive(&directory.path().join(disk::SIGN_OF_LIFE), || ())?;
        let trees = fs_err::OpenOptions::new().create(true).append(true).open(directory.path().join(TREES))?;
        let claims = Claims::begin(layout, directory.path())?;
        drop(starting);
        drop(dead);
        Ok(Self { files: Some((trees, claims, alive)), directory, names_given: AtomicU64::new(0) })
    }

    /// On a full disk, the process stays absent: it can write nothing and hold no tree.
    pub(super) fn begin_if_room(layout: &Layout) -> io::Result<Self> {
        let directory = || Scratch(layout.path_in("tmp", &format!("absent-{}", std::process::id())));
        let absent = || Self { files: None, directory: directory(), names_given: AtomicU64::new(0) };
        Ok(disk::if_room(Self::begin(layout))?.unwrap_or_else(absent))
    }

    /// A name that no other process gives.
    pub(super) fn unique_name(&self) -> String {
        let process = self.directory.path().file_name().unwrap_or_default().display();
        format!("{process}-{}", self.names_given.fetch_add(1, Ordering::Relaxed))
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
        let (trees, ..) = self.files.as_ref().ok_or(io::ErrorKind::StorageFull)?;
        (&*trees).write_all(&ids.iter().flat_map(|id| *id.as_bytes()).collect::<Vec<_>>())?;
        self.claim(&Vec::from_iter(ids.iter().map(|id| Tag::of(id.as_bytes()))))
    }

    pub(super) fn claim(&self, tags: &[Tag]) -> io::Result<()> {
        let (_, claims, _) = self.files.as_ref().ok_or(io::ErrorKind::StorageFull)?;
        claims.add(tags)
    }
}

/// That of each process in the store.
pub(super) fn directories(layout: &Layout) -> io::Result<Vec<PathBuf>> {
    Ok(layout.listing("tmp")?.into_iter().map(|(_, path)| path).filter(|path| path.is_dir()).collect())
}

pub(super) fn has_first_release(layout: &Layout) -> io::Result<bool> {
    Ok(layout.listing("tmp")?.iter().any(|(name, path)| !name.starts_with(MAKES_CLAIMS) && path.is_dir()))
}

pub(super) fn trees_in_use(layout: &Layout) -> io::Result<Vec<TreeId>> {
    let mut trees = Vec::new();
    for process in directories(layout)? {
        let list = disk::optional(fs_err::read(process.join(TREES)))?.unwrap_or_default();
        trees.extend(list.as_chunks().0.iter().copied().map(TreeId::from_bytes));
    }
    Ok(trees)
}
