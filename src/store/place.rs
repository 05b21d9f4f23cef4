//! Writing a tree into a directory, and checking one that was written.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rayon::prelude::*;

use super::disk::Directory;
use super::{Contents, Import, Store, StoreError, blob_name, disk};
use crate::tree::{Entry, File, Mode, Tree, TreePath};

/// Below this many entries, starting threads costs more than it saves.
const PARALLEL_FROM: usize = 256;

/// How placed files share their bytes with the store's. Each falls back to a copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sharing {
    /// For checkouts, which are only ever mounted read-only.
    HardLinks,
    /// For prefixes: a reflink keeps an edit by root away from the store.
    ReflinksElseHardLinks,
    /// For a build to change.
    WritableCopies,
    /// For a view: a file of more bytes than this is a hard link, unless it can be a reflink.
    WritableCopiesUpTo(u64),
}

impl Sharing {
    fn is_writable(self) -> bool {
        matches!(self, Self::WritableCopies | Self::WritableCopiesUpTo(_))
    }

    fn may_link(self, file: &File) -> bool {
        match self {
            Self::HardLinks | Self::ReflinksElseHardLinks => true,
            Self::WritableCopies => false,
            Self::WritableCopiesUpTo(largest) => file.size > largest,
        }
    }
}

/// A file's size and mtime: what shows, without reading it, that nobody has written to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Stamp {
    pub size: u64,
    pub modified: std::time::SystemTime,
}

impl Stamp {
    pub fn of(metadata: &std::fs::Metadata) -> io::Result<Self> {
        Ok(Self { size: metadata.len(), modified: metadata.modified()? })
    }

    /// The stamp that `file` has in the store.
    pub fn stored(file: &File) -> Self {
        Self { size: file.size, modified: disk::fixed_mtime() }
    }

    pub fn matches(self, metadata: &std::fs::Metadata, mode: Mode) -> bool {
        metadata.is_file() && disk::has_mode(metadata, mode) && Self::of(metadata).is_ok_and(|found| found == self)
    }
}

/// Whether `directory` holds `tree`, the files named in `besides`, and nothing else. A file has
/// the store's stamp unless `stamps` gives it another.
pub fn is_placed(tree: &Tree, directory: &Path, stamps: &BTreeMap<TreePath, Stamp>, besides: &[&str]) -> bool {
    let mut counts = BTreeMap::from([("", 0)]);
    for (path, entry) in tree.iter() {
        *counts.entry(path.parent_str()).or_default() += 1;
        if *entry == Entry::Directory {
            counts.insert(path.as_str(), 0);
        }
    }
    // 1 for an entry of the tree, 0 for one of `besides`.
    let count = |parent: &str, found: io::Result<std::fs::DirEntry>| {
        let found = found.ok()?;
        let path = format!("{parent}{}{}", if parent.is_empty() { "" } else { "/" }, found.file_name().to_str()?);
        let same = match tree.get(&path) {
            None => return besides.contains(&path.as_str()).then_some(0),
            Some(Entry::Directory) => found.file_type().ok()?.is_dir(),
            Some(Entry::Symlink(target)) => std::fs::read_link(found.path()).ok()?.as_os_str() == target.as_str(),
            Some(Entry::File(file)) => stamps
                .get(path.as_str())
                .copied()
                .unwrap_or(Stamp::stored(file))
                .matches(&disk::metadata_of(&found).ok()?, file.mode),
        };
        same.then_some(1)
    };
    let holds = |(parent, expected): (&&str, &usize)| {
        let Ok(listing) = std::fs::read_dir(directory.join(parent)) else { return false };
        listing.map(|found| count(parent, found)).sum::<Option<usize>>() == Some(*expected)
    };
    if tree.len() < PARALLEL_FROM { counts.iter().all(holds) } else { counts.par_iter().all(holds) }
}

/// The entries directly inside each directory.
type Children<'a> = HashMap<&'a str, Vec<(&'a TreePath, &'a Entry)>>;

pub(super) struct Placer<'a> {
    store: &'a Store,
    /// Its new files are copied, since the store has none by their names, or a damaged one.
    import: Option<&'a Import<'a>>,
    sharing: Sharing,
    /// The first failure answers for all the files.
    reflinks: AtomicBool,
}

impl<'a> Placer<'a> {
    pub fn new(store: &'a Store, import: Option<&'a Import<'a>>, sharing: Sharing) -> Self {
        Self { store, import, sharing, reflinks: AtomicBool::new(sharing != Sharing::HardLinks) }
    }

    pub fn place(&self, tree: &Tree, directory: &Path, skip: &dyn Fn(&TreePath) -> bool) -> Result<(), StoreError> {
        let tree = disk::as_placed(tree)?;
        let entries: Vec<_> = tree.iter().filter(|(path, _)| !skip(path)).collect();
        let mut children = Children::new();
        for siblings in entries.chunk_by(|(a, _), (b, _)| a.parent_str() == b.parent_str()) {
            children.entry(siblings[0].0.parent_str()).or_default().extend(siblings);
        }
        Ok(self.fill(directory, "", &children, tree.len() >= PARALLEL_FROM)?)
    }

    /// One thread fills each directory, since the kernel locks a directory for each new name.
    fn fill(&self, root: &Path, parent: &str, children: &Children, parallel: bool) -> io::Result<()> {
        let Some(entries) = children.get(parent) else { return Ok(()) };
        let handle = Directory::open(&root.join(parent))?;
        let mut directories = Vec::new();
        for (path, entry) in entries {
            let failed = |error| disk::naming(&root.join(path.as_str()), "create", error);
            match entry {
                Entry::Directory => {
                    handle.make_directory(path.file_name()).map_err(failed)?;
                    // A build must not see the user's umask, which could reach its result.
                    if self.sharing != Sharing::ReflinksElseHardLinks {
                        handle.open_to_all(path.file_name()).map_err(failed)?;
                    }
                    directories.push(path.as_str());
                }
                Entry::Symlink(target) => handle.make_symlink(path.file_name(), target).map_err(failed)?,
                Entry::File(file) => self.file(file, &handle, root, path)?,
            }
        }
        drop(handle);
        let descend = |directory: &str| self.fill(root, directory, children, parallel);
        if parallel {
            directories.into_par_iter().try_for_each(descend)
        } else {
            directories.into_iter().try_for_each(descend)
        }
    }

    fn file(&self, file: &File, parent: &Directory, root: &Path, path: &TreePath) -> io::Result<()> {
        let destination = || root.join(path.as_str());
        let staging = self.import.filter(|import| import.is_staged(file));
        let source = || staging.map_or_else(|| self.store.path_of(file), |import| import.path_of(file));
        let reflinked = self.reflinks.load(Relaxed) && reflink_copy::reflink(source(), destination()).is_ok();
        if !reflinked {
            self.reflinks.store(false, Relaxed);
            // Another file system, or too many links to one file, are ordinary reasons to copy.
            let link = || parent.make_hard_link(path.file_name(), &self.store.blobs, &blob_name(file));
            if staging.is_none() && self.sharing.may_link(file) && link().is_ok() {
                return Ok(());
            }
            fs_err::copy(source(), destination())?;
        }
        let copy = disk::open_to_mark(&destination())?;
        disk::seal(&copy, file.mode)?;
        if self.sharing.is_writable() {
            disk::make_writable(&copy, file.mode)?;
        }
        Ok(())
    }
}
