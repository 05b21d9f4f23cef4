//! The store: plain files in one directory, shared by any number of processes.
//!
//! `layout.rs` says what lies where.
//!
//! Everything appears by rename, and a record only after the data that it names is on the disk.
//! Whatever is damaged or missing is a miss.
//!
//! Locks, in the order they are taken: the keys of steps, a step's before its inputs'; then the
//! collection lock, which imports share. `claims.rs` says how `gc` runs beside them.

mod audit;
mod checkout;
mod claims;
mod disk;
mod error;
mod garbage;
mod gc_root;
mod import;
mod layout;
mod lock;
mod owner;
mod place;
mod presence;
mod record;
mod room;
mod survey;
mod sweep;
#[cfg(test)]
pub(crate) mod tests;
mod writeback;

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

pub use audit::Audit;
pub use disk::FIXED_MTIME;
pub(crate) use disk::{
    as_placed, discard, exchange, fixed_mtime, is_in_use, make_for_job, make_read_only, make_writable, marks_of_change,
    naming, open_to_all, optional, remove_all, remove_file, remove_unless_in_use, rename, size_of_directory,
};
pub use error::StoreError;
pub use garbage::{Freed, Garbage, Part};
pub use import::{FileWriter, Import};
pub use lock::Lock;
#[cfg(unix)]
pub(crate) use owner::closed_to_root;
pub(crate) use owner::{hand_over, hint_of_owner, make_directories};
pub use place::{Sharing, Stamp, is_placed};
pub use presence::Scratch;
pub use record::{Maker, Record, StepKind};
pub use room::{Need, Room};
pub use survey::Retention;

use crate::digest::{Key, TreeId};
use crate::parallel;
use crate::report::Reporter;
use crate::tree::{File, Tree, TreePath};
use checkout::Checkouts;
use claims::Tag;
use gc_root::GcRoot;
use layout::{COMPILER_CACHES, HISTORIES, Layout, blob_name, build_name};
use lock::CollectionPaused;
use presence::Presence;

/// A file in a build's directory that says it is whole, and names the trees that it was made from.
pub(crate) const READY: &str = "ready";
/// A directory in the directory of a build that is kept, and a file in that with the id of its last result.
pub(crate) const KEPT: &str = "kept";
pub(crate) const KEPT_RESULT: &str = "result";

pub struct Store {
    layout: Layout,
    presence: Presence,
    writeback: writeback::Writeback,
    /// `files/`.
    blobs: disk::Directory,
    /// Trees that this process has already checked and protected from `gc`.
    held: Mutex<HashMap<TreeId, StoredTree>>,
    checkouts: Checkouts,
    downloads: room::Ledger,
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
        self.layout.path_in("files", &blob_name(file))
    }
}

impl Store {
    /// Opens the store at `root`, making it if need be, and reclaims what dead processes left.
    pub fn open(root: &Path) -> Result<Self, StoreError> {
        Self::open_with(root, Presence::begin)
    }

    /// Opens it for [`Garbage::find`] alone, which needs no room on the disk.
    pub fn open_to_collect(root: &Path) -> Result<Self, StoreError> {
        Self::open_with(root, Presence::begin_if_room)
    }

    fn open_with(root: &Path, begin: fn(&Layout) -> io::Result<Presence>) -> Result<Self, StoreError> {
        let (layout, is_new) = Layout::prepare(&owner::store_for_this_user(std::path::absolute(root)?)?)?;
        let (presence, writeback) = (begin(&layout)?, writeback::Writeback::new(layout.root())?);
        let blobs = disk::Directory::open(&layout.root().join("files"))?;
        if is_new {
            presence.write_atomically(&layout.marker(), format!("{}\n", layout::FORMAT).as_bytes())?;
        }
        let (held, checkouts, downloads) = (Mutex::default(), Checkouts::default(), room::Ledger::new(layout.root()));
        Ok(Self { layout, presence, writeback, blobs, held, checkouts, downloads })
    }

    /// Gives the warnings of [`Store::require_room`] to `reporter`.
    #[must_use]
    pub fn warning_to(mut self, reporter: Arc<dyn Reporter>) -> Self {
        self.downloads.reporter = reporter;
        self
    }

    pub fn root(&self) -> &Path {
        self.layout.root()
    }

    /// The tree, if it and all its files are here and unchanged by size and mtime.
    pub fn tree(&self, id: TreeId) -> Result<Option<StoredTree>, StoreError> {
        if let Some(held) = self.held.lock().get(&id) {
            return Ok(Some(held.clone()));
        }
        self.presence.protect(&[id], &CollectionPaused::begin(&self.layout)?)?;
        self.load_protected(id)
    }

    /// A tree that the caller has put here.
    pub fn require(&self, id: TreeId) -> Result<StoredTree, StoreError> {
        self.tree(id)?.ok_or(StoreError::Absent(id))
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
        let path = self.layout.manifest(id);
        // `fs_err` would make two more system calls.
        let bytes = disk::optional(std::fs::read(&path)).map_err(|error| disk::naming(&path, "read", error))?;
        let sound = bytes.filter(|bytes| TreeId::from(blake3::hash(bytes)) == id);
        Ok(sound.map(|bytes| Tree::from_manifest(&bytes)).transpose()?)
    }

    pub fn import(&self) -> Result<Import<'_>, StoreError> {
        Import::begin(self)
    }

    /// Fills the empty `directory` with `tree`, whose files are in the store, leaving out the
    /// files that `skip` names.
    pub fn place(
        &self,
        tree: &Tree,
        directory: &Path,
        sharing: Sharing,
        skip: &(dyn Fn(&TreePath) -> bool + Sync),
    ) -> Result<(), StoreError> {
        place::Placer::new(self, None, sharing).place(tree, directory, skip)
    }

    /// A directory that holds `tree`. It must never be written to: its files are the store's.
    pub fn checkout(&self, tree: &StoredTree, label: &str) -> Result<PathBuf, StoreError> {
        self.checkouts.get(self, tree, label)
    }

    /// Like [`Store::checkout`], for a tree that only one job will mount.
    pub fn temporary_checkout(&self, tree: &StoredTree) -> Result<Scratch, StoreError> {
        let directory = self.scratch()?;
        self.place(tree, directory.path(), Sharing::HardLinks, &|_| false)?;
        // As `/` of a sandbox, it must be open to the builder whatever the umask.
        disk::open_to_all(directory.path())?;
        Ok(directory)
    }

    /// Keeps `trees` from collection for as long as the file `witness` exists.
    pub fn add_root(&self, witness: &Path, trees: Vec<TreeId>) -> Result<(), StoreError> {
        Ok(GcRoot { witness: witness.to_owned(), trees }.save(self)?)
    }

    /// The witnesses of the prefixes that exist.
    pub fn roots(&self) -> Result<Vec<PathBuf>, StoreError> {
        Ok(self.layout.listing("roots")?.iter().filter_map(|(_, path)| Some(GcRoot::if_alive(path)?.witness)).collect())
    }

    /// Locks a step. A second process waits here, and then finds the first one's record.
    pub fn lock(&self, key: Key, on_wait: impl FnOnce()) -> Result<Lock, StoreError> {
        self.claim(key)?;
        Ok(Lock::exclusive(&self.layout.keyed("locks", key), on_wait)?)
    }

    pub fn scratch(&self) -> Result<Scratch, StoreError> {
        Ok(self.presence.scratch()?)
    }

    /// A shortcut saved by [`Store::set_memo`]. It may be gone or cut short at any time.
    pub fn memo(&self, key: Key) -> Option<Vec<u8>> {
        fs_err::read(self.layout.keyed("memos", key)).ok()
    }

    pub fn set_memo(&self, key: Key, bytes: &[u8]) -> Result<(), StoreError> {
        Ok(self.presence.write_atomically(&self.layout.keyed("memos", key), bytes)?)
    }

    /// Like a memo, but `gc` keeps it for months.
    pub fn history(&self, key: Key) -> Option<Vec<u8>> {
        fs_err::read(self.layout.keyed(HISTORIES, key)).ok()
    }

    pub fn set_history(&self, key: Key, bytes: &[u8]) -> Result<(), StoreError> {
        fs_err::create_dir_all(self.root().join(HISTORIES))?;
        Ok(self.presence.write_atomically(&self.layout.keyed(HISTORIES, key), bytes)?)
    }

    /// Refuses a download that cannot fit, and warns of one that probably will not. `need` leaves
    /// out what the store has. The caller keeps the result until the download ends.
    pub fn require_room(&self, what: impl ToString, need: impl Into<Need>) -> Result<Room<'_>, StoreError> {
        self.downloads.require(what.to_string(), need.into())
    }

    pub fn log_path(&self, key: Key) -> PathBuf {
        self.layout.keyed("logs", key)
    }

    /// An empty log, which `gc` leaves while this process lives.
    pub fn begin_log(&self, key: Key) -> Result<fs_err::File, StoreError> {
        self.claim(key)?;
        Ok(fs_err::File::create(self.log_path(key))?)
    }

    /// Where the step's build runs. `gc` leaves it alone while it is locked.
    pub fn build_directory(&self, key: Key) -> PathBuf {
        self.layout.path_in("builds", &build_name(key))
    }

    pub fn lock_build_directory(&self, key: Key, on_wait: impl FnOnce()) -> Result<Lock, StoreError> {
        self.claim(key)?;
        Ok(Lock::exclusive(&self.layout.path_in("locks", &build_name(key)), on_wait)?)
    }

    pub fn try_lock_build_directory(&self, key: Key) -> Result<Option<Lock>, StoreError> {
        self.claim(key)?;
        Ok(Lock::try_exclusive(&self.layout.path_in("locks", &build_name(key)))?)
    }

    /// A directory that builds write to, and that outlives them. Any number of builds share one,
    /// and `gc` leaves it for as long as one of them holds the lock.
    pub fn compiler_cache(&self, key: Key) -> Result<(PathBuf, Lock), StoreError> {
        self.claim(key)?;
        let lock = Lock::shared(&self.layout.keyed("locks", key))?;
        let directory = self.layout.keyed(COMPILER_CACHES, key);
        fs_err::create_dir_all(&directory)?;
        // Another user's cannot be touched, and then only looks older to `gc`.
        disk::touch(&directory);
        Ok((directory, lock))
    }

    pub fn has_compiler_cache(&self, key: Key) -> bool {
        self.layout.keyed(COMPILER_CACHES, key).exists()
    }

    /// Keeps `gc` from all that is named by `key`.
    fn claim(&self, key: Key) -> io::Result<()> {
        self.presence.claim(&[Tag::of(key.as_bytes())])
    }

    fn hold(&self, id: TreeId, tree: Tree) -> StoredTree {
        let stored = StoredTree { id, tree: Arc::new(tree) };
        self.held.lock().insert(id, stored.clone());
        stored
    }
}
