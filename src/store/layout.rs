//! Where things lie in the store's directory.
//!
//! ```text
//! format                 the layout's version
//! files/ab/cdef…[x]      each distinct file once, read-only, with one fixed mtime; x if executable
//! trees/ID               manifests
//! records/KEY            the tree that a step gave
//! checkouts/HASH-NAME/   trees laid out as hard links, made when needed
//! logs/KEY               build logs
//! builds/KEY/            the directories of running and failed builds, and those that `--source` keeps
//! ccaches/KEY/           compiler caches
//! memos/KEY              shortcuts, any of which may be deleted
//! roots/HASH             the prefixes that exist, and what each uses
//! histories/HASH         what was last composed at a path, which outlives the prefix
//! locks/                 one for each key, and those of the store as a whole
//! tmp/PROCESS/           one process's unfinished files, and what it is using
//! trash/                 directories that `gc` is removing
//! ```

use std::io;
use std::path::{Path, PathBuf};

use super::{StoreError, disk};
use crate::digest::{Key, TreeId};
use crate::parallel;
use crate::tree::{File, Mode};

pub(super) const FORMAT: u32 = 1;
const DIRECTORIES: [&str; 10] =
    ["files", "trees", "records", "checkouts", "logs", "builds", "memos", "roots", "locks", "tmp"];
// These are made on first use.
pub(super) const HISTORIES: &str = "histories";
pub(super) const COMPILER_CACHES: &str = "ccaches";
pub(super) const TRASH: &str = "trash";

pub(super) struct Layout {
    root: PathBuf,
}

impl Layout {
    /// Checks the format and makes the directories. It also says whether the marker is still empty.
    pub fn prepare(root: &Path) -> Result<(Self, bool), StoreError> {
        let layout = Self { root: root.to_owned() };
        let found = disk::optional(fs_err::read_to_string(layout.marker()))?.unwrap_or_default();
        match found.trim() {
            found if found == FORMAT.to_string() => {}
            // A power cut can leave the marker empty.
            "" => layout.claim()?,
            found if found.parse::<u32>().is_err() => return Err(StoreError::Marker(layout.marker())),
            found => return Err(StoreError::Format { found: found.to_owned(), root: layout.root }),
        }
        // Each time, because a copy by git or by a CI system drops those that are empty.
        DIRECTORIES.iter().try_for_each(|name| fs_err::create_dir_all(layout.root.join(name)))?;
        Ok((layout, found.is_empty()))
    }

    /// The marker comes first, so that directories without one are known to be somebody else's.
    fn claim(&self) -> Result<(), StoreError> {
        let is_filled =
            |name: &&str| std::fs::read_dir(self.root.join(name)).is_ok_and(|mut entries| entries.next().is_some());
        let filled = DIRECTORIES.into_iter().chain([HISTORIES, COMPILER_CACHES, TRASH]).find(is_filled);
        if let Some(name) = filled.filter(|_| !self.marker().exists()) {
            return Err(StoreError::Occupied { root: self.root.clone(), name });
        }
        fs_err::create_dir_all(&self.root)?;
        fs_err::OpenOptions::new().create(true).append(true).open(self.marker())?;
        Ok(())
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn marker(&self) -> PathBuf {
        self.root.join("format")
    }

    pub fn collection_lock(&self) -> PathBuf {
        self.path_in("locks", "collection")
    }

    /// The first release takes it alone while a process of its own begins.
    pub fn entry_lock(&self) -> PathBuf {
        self.path_in("locks", "sessions")
    }

    /// What `gc` is removing at this moment.
    pub fn batch(&self) -> PathBuf {
        self.path_in("locks", "batch")
    }

    /// Not the batch's own file, because on Windows nobody else can read a locked one.
    pub fn batch_lock(&self) -> PathBuf {
        self.path_in("locks", "sweep")
    }

    pub fn manifest(&self, id: TreeId) -> PathBuf {
        self.path_in("trees", &id.to_string())
    }

    pub fn keyed(&self, directory: &str, key: Key) -> PathBuf {
        self.path_in(directory, &key.to_string())
    }

    pub fn path_in(&self, directory: &str, name: &str) -> PathBuf {
        let mut path = PathBuf::with_capacity(self.root.as_os_str().len() + directory.len() + name.len() + 2);
        path.extend([&self.root, Path::new(directory), Path::new(name)]);
        path
    }

    /// The names and paths in one of the store's directories.
    pub fn listing(&self, directory: &str) -> io::Result<Vec<(String, PathBuf)>> {
        let named = |entry: fs_err::DirEntry| (entry.file_name().to_string_lossy().into_owned(), entry.path());
        fs_err::read_dir(self.root.join(directory))?.map(|entry| entry.map(named)).collect()
    }

    /// Every stored file, by its name below `files/`.
    pub fn blobs(&self) -> io::Result<Vec<(String, PathBuf)>> {
        let of_shard = |(shard, path): &(String, PathBuf)| {
            let files = if path.is_dir() { self.listing(&format!("files/{shard}"))? } else { Vec::new() };
            Ok(files.into_iter().map(|(name, path)| (format!("{shard}/{name}"), path)).collect())
        };
        let shards = parallel::compute(&self.listing("files")?, of_shard);
        Ok(shards.into_iter().collect::<io::Result<Vec<Vec<_>>>>()?.into_iter().flatten().collect())
    }
}

/// A file's path below `files/`. The mode is part of it, because hard links share theirs.
pub(super) fn blob_name(file: &File) -> String {
    let hex = blake3::Hash::from(*file.id.as_bytes()).to_hex();
    [&hex[..2], "/", &hex[2..], if file.mode == Mode::Executable { "x" } else { "" }].concat()
}

pub(super) fn build_name(key: Key) -> String {
    key.to_string()[..disk::BUILD_NAME_DIGITS].to_owned()
}
