//! The store: plain files in one directory, shared by any number of processes.
//!
//! ```text
//! format                 the layout's version
//! files/ab/cdef…[x]      each distinct file once, read-only, with one fixed mtime; x if executable
//! trees/ID               manifests
//! records/KEY            the tree that a step gave
//! checkouts/HASH-NAME/   trees laid out as hard links, made when needed
//! logs/KEY               build logs
//! builds/KEY/            the directories of running and failed builds
//! ccaches/KEY/           compiler caches
//! memos/KEY              shortcuts, any of which may be deleted
//! roots/HASH             the prefixes that exist, and what each uses
//! histories/HASH         what was last composed at a path, which outlives the prefix
//! locks/                 never deleted
//! tmp/PROCESS/           one process's unfinished files, and the trees it is using
//! ```
//!
//! Everything appears by rename, and a record only after the data that it names is on the disk.
//! Whatever is damaged or missing is a miss.
//!
//! Locks, in the order they are taken: the keys of steps, a step's before its inputs'; then the
//! collection lock, which imports share and `gc` takes alone.

mod collect;
mod compiler_cache;
mod disk;
mod error;
mod import;
mod place;
mod record;
mod roots;
mod session;
#[cfg(test)]
pub(crate) mod tests;
mod verify;
mod writeback;

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

pub use collect::{Freed, Garbage, Retention};
pub use disk::FIXED_MTIME;
pub(crate) use disk::{
    as_placed, discard, exchange, fixed_mtime, is_in_use, make_read_only, marks_of_change, naming, optional,
    remove_all, remove_unless_in_use, rename, size_of_directory,
};
pub use error::StoreError;
pub use import::{FileWriter, Import};
pub use place::{Sharing, Stamp, is_placed};
pub use record::{Maker, Record, StepKind};
pub use session::{Lock, Scratch};
pub use verify::Audit;

use crate::digest::{Key, TreeId};
use crate::parallel;
use crate::tree::{File, Mode, Tree};

const FORMAT: u32 = 1;
const DIRECTORIES: [&str; 10] =
    ["files", "trees", "records", "checkouts", "logs", "builds", "memos", "roots", "locks", "tmp"];
/// A file in a build's directory that says it is whole, and names the trees that it was made from.
pub(crate) const READY: &str = "ready";
/// Made on first use.
const HISTORIES: &str = "histories";

pub struct Store {
    root: PathBuf,
    session: session::Session,
    writeback: writeback::Writeback,
    /// `files/`.
    blobs: disk::Directory,
    /// Trees that this process has already checked and protected from `gc`.
    held: Mutex<HashMap<TreeId, StoredTree>>,
    /// Checkouts that this process has already checked.
    checked_out: Mutex<HashSet<PathBuf>>,
}

/// A tree whose files are all in the store, and stay there while this process lives.
#[derive(Clone, Debug)]
pub struct StoredTree {
    id: TreeId,
    tree: Arc<Tree>,
}

impl StoredTree {
    pub fn id(&self) -> TreeId {
        self.id
    }
}

impl std::ops::Deref for StoredTree {
    type Target = Tree;

    fn deref(&self) -> &Tree {
        &self.tree
    }
}

/// Where the contents of a tree's files can be read: the store, or an import under way.
pub trait Contents: Sync {
    fn path_of(&self, file: &File) -> PathBuf;

    fn open(&self, file: &File) -> Result<fs_err::File, StoreError> {
        Ok(fs_err::File::open(self.path_of(file))?)
    }

    /// The whole file. The caller bounds `file.size`.
    fn read(&self, file: &File) -> Result<Vec<u8>, StoreError> {
        Ok(fs_err::read(self.path_of(file))?)
    }
}

impl Contents for Store {
    fn path_of(&self, file: &File) -> PathBuf {
        self.path_in("files", &blob_name(file))
    }
}

/// A file's path below `files/`. The mode is part of it, because hard links share theirs.
fn blob_name(file: &File) -> String {
    let hex = blake3::Hash::from(*file.id.as_bytes()).to_hex();
    [&hex[..2], "/", &hex[2..], if file.mode == Mode::Executable { "x" } else { "" }].concat()
}

fn build_name(key: Key) -> String {
    key.to_string()[..disk::BUILD_NAME_DIGITS].to_owned()
}

/// The marker comes first, so that directories without one are known to be somebody else's.
fn claim(root: &Path, marker: &Path) -> Result<(), StoreError> {
    let is_filled = |name: &&str| std::fs::read_dir(root.join(name)).is_ok_and(|mut entries| entries.next().is_some());
    if let Some(name) = DIRECTORIES
        .into_iter()
        .chain([HISTORIES, compiler_cache::DIRECTORY])
        .find(is_filled)
        .filter(|_| !marker.exists())
    {
        return Err(StoreError::Occupied { root: root.to_owned(), name });
    }
    fs_err::create_dir_all(root)?;
    fs_err::OpenOptions::new().create(true).append(true).open(marker)?;
    Ok(())
}

impl Store {
    /// Opens the store at `root`, making it if need be, and reclaims what dead processes left.
    pub fn open(root: &Path) -> Result<Self, StoreError> {
        Self::open_with(root, session::Session::begin)
    }

    /// Opens it for [`Store::garbage`] alone, which needs no room on the disk.
    pub fn open_to_collect(root: &Path) -> Result<Self, StoreError> {
        Self::open_with(root, session::Session::begin_if_room)
    }

    fn open_with(root: &Path, begin: fn(&Path) -> io::Result<session::Session>) -> Result<Self, StoreError> {
        let root = std::path::absolute(root)?;
        let marker = root.join("format");
        let found = disk::optional(fs_err::read_to_string(&marker))?;
        match found.as_deref().map(str::trim) {
            Some(found) if found == FORMAT.to_string() => {}
            // A power cut can leave the marker empty.
            None | Some("") => claim(&root, &marker)?,
            Some(found) if found.parse::<u32>().is_err() => return Err(StoreError::Marker(marker)),
            Some(found) => return Err(StoreError::Format { found: found.to_owned(), root }),
        }
        // Each time, because a copy by git or by a CI system drops those that are empty.
        DIRECTORIES.iter().try_for_each(|name| fs_err::create_dir_all(root.join(name)))?;
        let (session, writeback) = (begin(&root)?, writeback::Writeback::new(&root)?);
        let blobs = disk::Directory::open(&root.join("files"))?;
        let store = Self { session, writeback, blobs, root, held: Mutex::default(), checked_out: Mutex::default() };
        if found.is_none_or(|found| found.is_empty()) {
            store.write_atomically(&marker, format!("{FORMAT}\n").as_bytes())?;
        }
        Ok(store)
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The tree, if it and all its files are here and unchanged by size and mtime.
    pub fn tree(&self, id: TreeId) -> Result<Option<StoredTree>, StoreError> {
        if let Some(held) = self.held.lock().get(&id) {
            return Ok(Some(held.clone()));
        }
        self.session.protect(&[id], &self.pause_collection()?)?;
        self.load_protected(id)
    }

    fn load_protected(&self, id: TreeId) -> Result<Option<StoredTree>, StoreError> {
        let Some(tree) = self.manifest(id)? else { return Ok(None) };
        let files: Vec<_> = tree.files().map(|(_, file)| file).collect();
        let is_usable =
            |file: &&File| self.blobs.has_sealed(&blob_name(file), file) || disk::is_usable(&self.path_of(file), file);
        let whole = parallel::compute(&files, is_usable);
        Ok((!whole.contains(&false)).then(|| self.hold(id, tree)))
    }

    /// The tree's listing alone, whether or not its files are here.
    pub fn manifest(&self, id: TreeId) -> Result<Option<Tree>, StoreError> {
        let bytes = disk::optional(fs_err::read(self.manifest_path(id)))?;
        let sound = bytes.filter(|bytes| TreeId::from(blake3::hash(bytes)) == id);
        Ok(sound.map(|bytes| Tree::from_manifest(&bytes)).transpose()?)
    }

    /// A shortcut saved by [`Store::set_memo`]. It may be gone or cut short at any time.
    pub fn memo(&self, key: Key) -> Option<Vec<u8>> {
        fs_err::read(self.keyed("memos", key)).ok()
    }

    pub fn set_memo(&self, key: Key, bytes: &[u8]) -> Result<(), StoreError> {
        self.write_atomically(&self.keyed("memos", key), bytes)
    }

    /// Like a memo, but `gc` keeps it for months.
    pub fn history(&self, key: Key) -> Option<Vec<u8>> {
        fs_err::read(self.keyed(HISTORIES, key)).ok()
    }

    pub fn set_history(&self, key: Key, bytes: &[u8]) -> Result<(), StoreError> {
        fs_err::create_dir_all(self.root.join(HISTORIES))?;
        self.write_atomically(&self.keyed(HISTORIES, key), bytes)
    }

    /// Refuses a download that cannot fit, before it begins.
    pub fn require_room(&self, what: impl ToString, bytes: u64) -> Result<(), StoreError> {
        match (bytes > 0).then(|| disk::free_bytes(&self.root)).flatten().filter(|free| *free < bytes) {
            Some(free) => Err(StoreError::NoRoom { what: what.to_string(), bytes, root: self.root.clone(), free }),
            None => Ok(()),
        }
    }

    pub fn log_path(&self, key: Key) -> PathBuf {
        self.keyed("logs", key)
    }

    /// Where the step's build runs. `gc` leaves it alone while it is locked.
    pub fn build_directory(&self, key: Key) -> PathBuf {
        self.root.join("builds").join(build_name(key))
    }

    pub fn lock_build_directory(&self, key: Key, on_wait: impl FnOnce()) -> Result<Lock, StoreError> {
        Ok(Lock::exclusive(&self.root.join("locks").join(build_name(key)), on_wait)?)
    }

    /// The names and paths in one of the store's directories.
    fn listing(&self, directory: &str) -> io::Result<Vec<(String, PathBuf)>> {
        let named = |entry: fs_err::DirEntry| (entry.file_name().to_string_lossy().into_owned(), entry.path());
        fs_err::read_dir(self.root.join(directory))?.map(|entry| entry.map(named)).collect()
    }

    /// Every stored file, by its name below `files/`.
    fn blobs(&self) -> io::Result<Vec<(String, PathBuf)>> {
        let of_shard = |(shard, path): &(String, PathBuf)| {
            let files = if path.is_dir() { self.listing(&format!("files/{shard}"))? } else { Vec::new() };
            Ok(files.into_iter().map(|(name, path)| (format!("{shard}/{name}"), path)).collect())
        };
        let shards = parallel::compute(&self.listing("files")?, of_shard);
        Ok(shards.into_iter().collect::<io::Result<Vec<Vec<_>>>>()?.into_iter().flatten().collect())
    }

    fn hold(&self, id: TreeId, tree: Tree) -> StoredTree {
        let stored = StoredTree { id, tree: Arc::new(tree) };
        self.held.lock().insert(id, stored.clone());
        stored
    }

    fn manifest_path(&self, id: TreeId) -> PathBuf {
        self.path_in("trees", &id.to_string())
    }

    fn keyed(&self, directory: &str, key: Key) -> PathBuf {
        self.path_in(directory, &key.to_string())
    }

    fn path_in(&self, directory: &str, name: &str) -> PathBuf {
        let mut path = PathBuf::with_capacity(self.root.as_os_str().len() + directory.len() + name.len() + 2);
        path.extend([&self.root, Path::new(directory), Path::new(name)]);
        path
    }

    fn write_atomically(&self, path: &Path, bytes: &[u8]) -> Result<(), StoreError> {
        let temporary = self.session.fresh_path();
        fs_err::write(&temporary, bytes)?;
        Ok(disk::rename(temporary, path)?)
    }
}
