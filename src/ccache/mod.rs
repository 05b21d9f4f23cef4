//! `ccache = true`: a compiler cache for each recipe and platform, which outlives its builds.
//!
//! ```text
//! entries/     ccache's own directory, and all of this that a build sees
//! taken/TREE   for each batch whose entries have been here, their names
//! timings      how long each object took to compile
//! ```
//!
//! Entries are named by what was compiled, so copies merge, and one that is old, partial or lost
//! costs only misses. ccache sets an entry's mtime whenever it uses it.

mod journal;
mod slice;
mod timings;

use std::io::{self, Read};
use std::path::PathBuf;
use std::time::SystemTime;

pub use journal::{Batch, Journal, RECENT};
pub use slice::Slice;
pub use timings::Timings;

use crate::digest::{Key, TreeId};
use crate::store::{self, Contents, Lock, Store, StoreError, StoredTree};
use crate::tree::{Entry, Mode, Tree, TreePath};

/// One directory of the store, kept from `gc` while this lives. Any number of builds share it.
pub struct CompilerCache {
    pub key: Key,
    directory: PathBuf,
    _lock: Lock,
}

/// An entry as it was seen. ccache may evict it at any time.
pub struct Seen {
    pub path: TreePath,
    pub bytes: u64,
    pub used: SystemTime,
}

impl CompilerCache {
    pub fn open(store: &Store, key: Key) -> Result<Self, StoreError> {
        let (directory, lock) = store.compiler_cache(key)?;
        for name in ["entries", "taken"] {
            fs_err::create_dir_all(directory.join(name))?;
        }
        Ok(Self { key, directory, _lock: lock })
    }

    pub fn entries(&self) -> PathBuf {
        self.directory.join("entries")
    }

    pub fn list(&self) -> Vec<Seen> {
        let entries = self.entries();
        let seen = |found: walkdir::DirEntry| {
            let path = TreePath::from_native(found.path().strip_prefix(&entries).ok()?).ok().filter(is_entry)?;
            let metadata = found.path().symlink_metadata().ok().filter(|metadata| metadata.is_file())?;
            Some(Seen { path, bytes: metadata.len(), used: metadata.modified().ok()? })
        };
        walkdir::WalkDir::new(&entries).into_iter().flatten().filter_map(seen).collect()
    }

    pub fn has(&self, path: &TreePath) -> bool {
        self.entries().join(path.as_str()).exists()
    }

    /// `None` once it is evicted.
    pub fn read(&self, path: &TreePath) -> io::Result<Option<fs_err::File>> {
        let place = self.place_of(path).filter(|place| place.is_file());
        place.map_or(Ok(None), |place| store::optional(fs_err::File::open(place)))
    }

    /// Builds may be using the cache meanwhile.
    pub fn write(&self, path: &TreePath, mut contents: impl Read, used: SystemTime) -> io::Result<()> {
        let mut draft = self.draft()?;
        io::copy(&mut contents, &mut draft)?;
        draft.as_file().set_modified(used)?;
        let Some(place) = self.place_of(path) else { return Ok(()) };
        fs_err::create_dir_all(self.entries().join(path.parent_str()))?;
        Ok(draft.persist(place).map(drop)?)
    }

    /// For an entry that a build has used elsewhere.
    pub fn note_use(&self, path: &TreePath) {
        // One that keeps its old time is only dropped sooner.
        self.read(path).ok().flatten().map(|file| file.file().set_modified(SystemTime::now()));
    }

    /// Copies these entries into the store, as a batch.
    pub fn make_batch(&self, store: &Store, entries: &[&Seen]) -> Result<StoredTree, StoreError> {
        let (import, mut tree) = (store.import()?, Tree::default());
        for Seen { path, .. } in entries {
            if let Some(file) = self.read(path)? {
                tree.insert(path.clone(), Entry::File(import.add(file, Mode::Plain)?))?;
            }
        }
        let batch = import.commit(tree)?;
        self.mark_taken(&batch)?;
        Ok(batch)
    }

    /// Adds the entries of a batch that was last `used` then.
    pub fn take_batch(&self, store: &Store, batch: &StoredTree, used: SystemTime) -> Result<(), StoreError> {
        for (path, file) in batch.files().filter(|(path, _)| !self.has(path)) {
            self.write(path, store.open(file)?, used)?;
        }
        Ok(self.mark_taken(batch)?)
    }

    /// Adds the entries of `other`. They can share their files, since ccache never writes into one.
    pub fn link_entries_of(&self, other: &Self) -> io::Result<()> {
        for Seen { path, .. } in other.list().into_iter().filter(|seen| !self.has(&seen.path)) {
            let Some(place) = self.place_of(&path) else { continue };
            fs_err::create_dir_all(self.entries().join(path.parent_str()))?;
            // One that is left out is only compiled again.
            std::fs::hard_link(other.entries().join(path.as_str()), place).ok();
        }
        Ok(())
    }

    /// The entries of a batch that was made or taken here. The first release left no names.
    pub fn names_in(&self, batch: TreeId) -> Option<Vec<String>> {
        let names = fs_err::read_to_string(self.mark_of(batch)).ok().filter(|names| !names.is_empty())?;
        Some(names.lines().map(str::to_owned).collect())
    }

    pub fn timings(&self) -> Timings {
        Timings::from_text(&fs_err::read_to_string(self.directory.join("timings")).unwrap_or_default())
    }

    pub fn set_timings(&self, timings: &Timings) -> io::Result<()> {
        self.replace(self.directory.join("timings"), &timings.to_string())
    }

    /// `None` for what is no entry's name, and where a build has left a link on the way.
    fn place_of(&self, path: &TreePath) -> Option<PathBuf> {
        let below = |place: PathBuf, name| Some(place.join(name)).filter(|place| !place.is_symlink());
        path.names().try_fold(self.entries(), below).filter(|_| is_entry(path))
    }

    fn mark_taken(&self, batch: &StoredTree) -> io::Result<()> {
        self.replace(self.mark_of(batch.id()), &batch.files().map(|(path, _)| format!("{path}\n")).collect::<String>())
    }

    fn mark_of(&self, batch: TreeId) -> PathBuf {
        self.directory.join("taken").join(batch.to_string())
    }

    fn replace(&self, path: PathBuf, text: &str) -> io::Result<()> {
        let draft = self.draft()?;
        fs_err::write(draft.path(), text)?;
        Ok(draft.persist(path).map(drop)?)
    }

    /// With the usual mode, since several users may share a store.
    fn draft(&self) -> io::Result<tempfile::NamedTempFile> {
        tempfile::Builder::new().make_in(&self.directory, |path| std::fs::File::create_new(path))
    }
}

/// ccache's counters, locks, settings and unfinished files belong to one machine.
fn is_entry(path: &TreePath) -> bool {
    let in_shard = path.as_str().split_once('/').is_some_and(|(shard, _)| shard.len() == 1);
    in_shard && path.file_name() != "stats" && path.as_str().chars().all(|it| it.is_ascii_alphanumeric() || it == '/')
}
