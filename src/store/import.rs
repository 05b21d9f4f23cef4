//! The one way into the store. Files are hashed as they are written, from any number of threads,
//! and stay out of sight until the commit: an import that is dropped leaves nothing.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashSet};
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use rayon::prelude::*;

use super::place::Placer;
use super::{CollectionPaused, Contents, Scratch, Sharing, Store, StoreError, StoredTree, Tag, blob_name, disk};
use crate::digest::FileId;
use crate::platform::with_slashes;
use crate::tree::{Entry, File, Mode, Tree, TreePath};

/// A file that fits is hashed before it is written, and not written at all if the store has it.
const BUFFER_BYTES: usize = 512 << 10;
/// A large file goes to the disk in pieces of this size, which keep it from being fragmented.
const EXTENT_BYTES: usize = 4 << 20;
/// Any file may be large, so a few are enough to share among threads.
const PARALLEL_FROM: usize = 4;

pub struct Import<'a> {
    store: &'a Store,
    /// Laid out like `files/`, so that a shard which the store lacks moves in with one rename.
    /// It is made with the first file, which most imports never have.
    staging: Scratch,
    staged: Mutex<HashSet<(FileId, Mode)>>,
    paused: CollectionPaused,
}

impl Contents for Import<'_> {
    fn path_of(&self, file: &File) -> PathBuf {
        if self.is_staged(file) { self.staged_path(file) } else { self.store.path_of(file) }
    }
}

impl<'a> Import<'a> {
    pub(super) fn begin(store: &'a Store) -> Result<Self, StoreError> {
        let staging = store.presence.unmade_scratch();
        Ok(Self { store, staging, staged: Mutex::default(), paused: CollectionPaused::begin(&store.layout)? })
    }

    pub fn store(&self) -> &'a Store {
        self.store
    }

    pub fn add_bytes(&self, bytes: &[u8], mode: Mode) -> Result<File, StoreError> {
        let file = File { id: blake3::hash(bytes).into(), size: bytes.len() as u64, mode, mention: None };
        self.stage(file, |path| {
            let mut output = fs_err::File::create(path)?;
            output.write_all(bytes)?;
            self.store.writeback.wrote(&output, bytes.len());
            disk::seal(&output, mode)
        })
    }

    /// Reads to the end. A failure of the reader is [`StoreError::Input`].
    pub fn add(&self, mut reader: impl Read, mode: Mode) -> Result<File, StoreError> {
        thread_local!(static BUFFER: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) });
        let mut buffer = BUFFER.take();
        buffer.resize(BUFFER_BYTES, 0);
        let mut filled = fill(&mut reader, &mut buffer)?;
        let file = if filled < BUFFER_BYTES {
            self.add_bytes(&buffer[..filled], mode)?
        } else {
            let mut writer = self.writer()?;
            while filled > 0 {
                writer.write_all(&buffer[..filled])?;
                filled = fill(&mut reader, &mut buffer)?;
            }
            writer.finish(mode)?
        };
        BUFFER.set(buffer);
        Ok(file)
    }

    /// For a file whose bytes are pushed rather than pulled.
    pub fn writer(&self) -> Result<FileWriter<'_>, StoreError> {
        let path = self.store.presence.fresh_path();
        let output = fs_err::File::create(&path)?;
        Ok(FileWriter {
            import: self,
            path: tempfile::TempPath::try_from_path(path)?,
            output,
            hasher: blake3::Hasher::new(),
            unsent: 0,
        })
    }

    /// Copies in the file or symlink at `path`. `None` for what no tree holds, such as a socket.
    pub fn add_path(&self, path: &Path) -> Result<Option<Entry>, StoreError> {
        let metadata = fs_err::symlink_metadata(path).map_err(StoreError::Input)?;
        Ok(if metadata.is_dir() {
            Some(Entry::Directory)
        } else if metadata.is_symlink() {
            let target = fs_err::read_link(path).map_err(StoreError::Input)?.into_os_string().into_string();
            let not_text =
                |_| StoreError::Input(disk::naming(path, "import", io::Error::other("its target is not UTF-8")));
            Some(Entry::Symlink(with_slashes(&target.map_err(not_text)?)))
        } else if metadata.is_file() {
            let input = fs_err::File::open(path).map_err(StoreError::Input)?;
            Some(Entry::File(self.add(input, disk::mode_of(&metadata))?))
        } else {
            None
        })
    }

    /// Copies in all that is inside `directory`.
    pub fn add_directory(&self, directory: &Path) -> Result<Tree, StoreError> {
        let walk = walkdir::WalkDir::new(directory).min_depth(1).sort_by_file_name();
        let paths =
            walk.into_iter().map(|entry| Ok(entry.map_err(|error| StoreError::Input(error.into()))?.into_path()));
        let paths = paths.collect::<Result<Vec<_>, StoreError>>()?;
        let add = |path: &PathBuf| self.add_path(path);
        let entries: Vec<_> = if paths.len() < PARALLEL_FROM {
            paths.iter().map(add).collect::<Result<_, _>>()?
        } else {
            paths.par_iter().with_max_len(16).map(add).collect::<Result<_, _>>()?
        };
        let mut tree = Tree::default();
        for (path, entry) in paths.iter().zip(entries) {
            if let (Ok(relative), Some(entry)) = (path.strip_prefix(directory), entry) {
                tree.insert(TreePath::from_native(relative)?, entry)?;
            }
        }
        Ok(tree)
    }

    /// Whether adding this file would be wasted work.
    pub fn has(&self, file: &File) -> bool {
        self.claim(file).unwrap_or(false)
    }

    /// Keeps `gc` from the file, and says whether it is here.
    fn claim(&self, file: &File) -> io::Result<bool> {
        if self.is_staged(file) {
            return Ok(true);
        }
        self.store.presence.claim(&[Tag::of(file.id.as_bytes())])?;
        Ok(disk::is_usable(&self.store.path_of(file), file))
    }

    /// Like [`Store::place`], for a tree that is not worth a commit. Its files are those that one would take.
    pub fn place(&self, tree: &Tree, directory: &Path, sharing: Sharing) -> Result<(), StoreError> {
        Placer::new(self.store, Some(self), sharing).place(tree, directory, &|_| false)
    }

    /// Moves in the files that `tree` names, and drops the rest. Each of its files must come from
    /// this import, from a [`StoredTree`], or have passed [`Import::has`].
    pub fn commit(self, tree: Tree) -> Result<StoredTree, StoreError> {
        let mut unused = std::mem::take(&mut *self.staged.lock());
        let mut shards: BTreeMap<u8, Vec<&File>> = BTreeMap::new();
        let staged = unused.len();
        for (_, file) in tree.files().filter(|(_, file)| unused.remove(&(file.id, file.mode))).take(staged) {
            shards.entry(file.id.as_bytes()[0]).or_default().push(file);
        }
        for (id, mode) in unused {
            disk::remove_file(self.staged_path(&File { id, mode, size: 0, mention: None }))?;
        }
        disk::flush(shards.values().flatten().map(|file| self.staged_path(file)))?;
        if !shards.is_empty() {
            // A file under its name is believed by size and mtime, which a power cut can keep without the bytes.
            self.store.writeback.sync()?;
        }
        for (shard, files) in shards {
            let name = hex::encode([shard]);
            let place = self.store.layout.path_in("files", &name);
            match std::fs::rename(self.staging.path().join(&name), &place) {
                Ok(()) => {}
                Err(error) if !place.exists() => return Err(disk::naming(&place, "create", error).into()),
                Err(_) => files.iter().try_for_each(|file| self.move_in(file))?,
            }
        }
        let manifest = tree.to_manifest();
        let id = blake3::hash(&manifest).into();
        if let Some(held) = self.store.held.lock().get(&id) {
            return Ok(held.clone());
        }
        self.store.presence.protect(&[id], &self.paused)?;
        let path = self.store.layout.manifest(id);
        if !std::fs::read(&path).is_ok_and(|present| present == manifest) {
            self.store.presence.write_atomically(&path, &manifest)?;
        }
        Ok(self.store.hold(id, tree))
    }

    fn move_in(&self, file: &File) -> io::Result<()> {
        let (staged, path) = (self.staged_path(file), self.store.path_of(file));
        // Another process may have stored it since, and Windows does not replace a file in use.
        std::fs::rename(&staged, &path)
            .or_else(|_| if disk::is_usable(&path, file) { Ok(()) } else { disk::rename(&staged, &path) })
    }

    pub(super) fn is_staged(&self, file: &File) -> bool {
        self.staged.lock().contains(&(file.id, file.mode))
    }

    fn staged_path(&self, file: &File) -> PathBuf {
        self.staging.path().join(blob_name(file))
    }

    /// Has `put` make the file, unless the store or another thread has it.
    fn stage(&self, file: File, put: impl Fn(&Path) -> io::Result<()>) -> Result<File, StoreError> {
        if self.claim(&file)? || !self.staged.lock().insert((file.id, file.mode)) {
            return Ok(file);
        }
        let path = self.staged_path(&file);
        if disk::optional(put(&path))?.is_none() {
            fs_err::create_dir_all(path.parent().expect("a staged file is in a shard"))?;
            put(&path)?;
        }
        Ok(file)
    }
}

fn fill(reader: &mut impl Read, buffer: &mut [u8]) -> Result<usize, StoreError> {
    let mut filled = 0;
    while filled < buffer.len() {
        match reader.read(&mut buffer[filled..]) {
            Ok(0) => break,
            Ok(count) => filled += count,
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(StoreError::Input(error)),
        }
    }
    Ok(filled)
}

/// One file on its way into an [`Import`].
pub struct FileWriter<'a> {
    import: &'a Import<'a>,
    path: tempfile::TempPath,
    output: fs_err::File,
    hasher: blake3::Hasher,
    unsent: usize,
}

impl FileWriter<'_> {
    pub fn finish(self, mode: Mode) -> Result<File, StoreError> {
        let file = File { id: self.hasher.finalize().into(), size: self.hasher.count(), mode, mention: None };
        self.import.store.writeback.wrote(&self.output, self.unsent);
        disk::seal(&self.output, mode)?;
        drop(self.output);
        self.import.stage(file, |path| disk::rename(&self.path, path))
    }
}

impl Write for FileWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.output.write_all(bytes)?;
        self.unsent += bytes.len();
        if self.unsent >= EXTENT_BYTES {
            self.import.store.writeback.wrote(&self.output, std::mem::take(&mut self.unsent));
        }
        self.hasher.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
