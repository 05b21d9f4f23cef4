//! What was at a prefix's path before, and the mtimes that follow from it.
//!
//! Ninja and Make go by mtimes, and the store's are fixed. So a file that differs from the previous
//! prefix's becomes a copy with the present time, and keeps that time for as long as it stays the
//! same. The store remembers each prefix, so this also holds for one that was deleted.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rayon::prelude::*;

use super::{Composition, DESCRIPTION, FORMAT, MANIFEST, PrefixError};
use crate::digest::Key;
use crate::parallel;
use crate::store::{self, Contents, Sharing, Stamp, Store, StoreError, StoredTree};
use crate::tree::{Entry, File, Links, Tree, TreePath};

pub(super) struct Previous {
    pub composition: Composition,
    pub tree: Tree,
    /// None if it is only remembered.
    directory: Option<PathBuf>,
}

impl Previous {
    pub fn read(directory: &Path) -> Option<Self> {
        let read = |name| std::fs::read(directory.join(name)).ok();
        Self::parse(serde_json::from_slice(&read(DESCRIPTION)?).ok()?, &read(MANIFEST)?, Some(directory.to_owned()))
    }

    /// Writes the description, which no manifest lists, with an mtime that shows any edit.
    pub fn describe(directory: &Path, description: &[u8]) -> io::Result<()> {
        let mut file = fs_err::File::create(directory.join(DESCRIPTION))?;
        file.write_all(description)?;
        file.file().set_modified(store::fixed_mtime())
    }

    pub fn remember(store: &Store, key: Key, description: &[u8], manifest: &[u8]) -> Result<(), StoreError> {
        // JSON holds no NUL.
        store.set_history(key, &[description, manifest].join(&0))
    }

    /// `None` also if it has no bearing on the mtimes of `new`.
    pub fn recall(store: &Store, key: Key, new: &StoredTree) -> Option<Self> {
        let history = store.history(key)?;
        let (description, rest) = history.split_at(memchr::memchr(0, &history)?);
        let old: Composition = serde_json::from_slice(description).ok()?;
        if old.placed == new.id() && old.stamps.is_empty() { None } else { Self::parse(old, &rest[1..], None) }
    }

    fn parse(composition: Composition, manifest: &[u8], directory: Option<PathBuf>) -> Option<Self> {
        let sound = composition.format == FORMAT && composition.placed == blake3::hash(manifest).into();
        Some(Self { tree: Tree::from_manifest(manifest).ok().filter(|_| sound)?, composition, directory })
    }

    pub fn is_intact(&self) -> bool {
        let is_placed = |directory: &Path| {
            let modified = std::fs::metadata(directory.join(DESCRIPTION)).and_then(|found| found.modified());
            modified.is_ok_and(|modified| modified == store::fixed_mtime())
                && store::is_placed(&self.tree, directory, &self.composition.stamps, &[DESCRIPTION, MANIFEST])
        };
        self.directory.as_deref().is_some_and(is_placed)
    }

    /// Whether it had this very file at `path`, untouched as far as can be seen.
    fn holds(&self, path: &TreePath, file: &File) -> bool {
        let stamp = self.composition.stamps.get(path).copied().unwrap_or(Stamp::stored(file));
        let untouched = |directory: &Path| {
            std::fs::symlink_metadata(directory.join(path.as_str())).is_ok_and(|found| stamp.matches(&found, file.mode))
        };
        self.tree.get(path).and_then(Entry::as_file).is_some_and(|old| (old.id, old.mode) == (file.id, file.mode))
            && self.directory.as_deref().is_none_or(untouched)
    }

    /// The files of `tree` that a symlink now gives in place of another. A build tool sees their
    /// mtimes, and not the link's.
    fn newly_linked(&self, tree: &Tree) -> BTreeSet<TreePath> {
        let mut files = BTreeSet::new();
        for (link, _) in tree.iter().filter(|(_, entry)| matches!(entry, Entry::Symlink(_))) {
            let before = self.tree.resolve(link, Links::Contained);
            let Some(target) = tree.resolve(link, Links::Contained).filter(|now| before.as_ref() != Some(now)) else {
                continue;
            };
            for (path, entry) in tree.get(&target).map(|entry| (&target, entry)).into_iter().chain(tree.below(&target))
            {
                let name = path.within(&target).and_then(|rest| link.join(rest).ok());
                let old = name.and_then(|name| self.tree.follow_file(name, Links::Contained));
                if entry.as_file().is_some_and(|file| old.is_none_or(|old| old.id != file.id)) {
                    files.insert(path.clone());
                }
            }
        }
        files
    }
}

/// A file with an mtime of its own.
struct Dated {
    file: File,
    modified: SystemTime,
    /// The previous prefix's copy, if that will do.
    reusable: Option<PathBuf>,
}

/// Fills `directory` with `tree`, and gives the stamps that are not the store's.
pub(super) fn place(
    store: &Store,
    tree: &Tree,
    directory: &Path,
    previous: Option<&Previous>,
) -> Result<BTreeMap<TreePath, Stamp>, PrefixError> {
    let dated = previous.map(|previous| dated_files(tree, previous)).unwrap_or_default();
    store.place(tree, directory, Sharing::ReflinksElseHardLinks, &|path| dated.contains_key(path))?;
    let copy = |(path, Dated { file, modified, reusable }): (TreePath, Dated)| {
        let destination = directory.join(path.as_str());
        if reusable.is_none_or(|old| std::fs::hard_link(old, &destination).is_err()) {
            let mut output = fs_err::File::create(&destination)?;
            io::copy(store.open(&file)?.file_mut(), output.file_mut())
                .map_err(|error| store::naming(&destination, "write", error))?;
            output.file().set_modified(modified)?;
            store::make_read_only(&output, file.mode)?;
        }
        // The file system may have rounded the time.
        Ok((path, Stamp::of(&fs_err::metadata(&destination)?)?))
    };
    dated.into_par_iter().map(copy).collect()
}

fn dated_files(tree: &Tree, previous: &Previous) -> BTreeMap<TreePath, Dated> {
    let (now, newly_linked) = (SystemTime::now(), previous.newly_linked(tree));
    let date = |&(path, file): &(&TreePath, &File)| {
        let (modified, reusable) = if previous.holds(path, file) && !newly_linked.contains(path) {
            let old = previous.directory.as_ref().map(|directory| directory.join(path.as_str()));
            (previous.composition.stamps.get(path)?.modified, old)
        } else {
            (now, None)
        };
        Some((path.clone(), Dated { file: *file, modified, reusable }))
    };
    parallel::compute(&Vec::from_iter(tree.files()), date).into_iter().flatten().collect()
}
