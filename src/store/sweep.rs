//! Removing garbage beside running builds, a [`Batch`] at a time.
//!
//! The list of garbage was made with no lock, so each batch looks again at what is in use. A process
//! may have come and gone since, and its claims with it, but what it left is on the disk: a record
//! spares its tree, and a manifest its files. They go in that order, so a collection that is killed
//! leaves nothing half there.

#[cfg(test)]
mod tests;

use std::collections::{HashMap, HashSet};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::claims::{Batch, CLAIMS, Tag};
use super::garbage::{Item, Kind};
use super::layout::TRASH;
use super::{GcRoot, Lock, READY, Store, StoreError, disk, presence, record};
use crate::digest::TreeId;

/// A build that wants one of a batch's items waits until all of them are removed.
const BATCH_ITEMS: usize = 1000;
/// For those who wait on a batch's locks to take them.
const GAP: Duration = Duration::from_millis(1);

/// The tags of all that has been seen in use.
#[derive(Default)]
pub(super) struct InUse {
    tags: HashSet<Tag>,
    /// How far each list of claims has been read.
    read: HashMap<PathBuf, u64>,
    /// Trees whose files need no more sparing.
    pub known_trees: HashSet<TreeId>,
}

impl InUse {
    pub fn has(&self, item: &Item) -> bool {
        item.tags().any(|tag| self.tags.contains(&tag))
    }

    pub fn read_claims(&mut self, store: &Store) -> io::Result<()> {
        for process in presence::directories(&store.layout)? {
            let Some(mut list) = disk::optional(fs_err::File::open(process.join(CLAIMS)))? else { continue };
            let (read, mut new) = (self.read.entry(process).or_default(), Vec::new());
            list.seek(SeekFrom::Start(*read))?;
            list.read_to_end(&mut new)?;
            *read += (new.len() - new.len() % size_of::<Tag>()) as u64;
            self.tags.extend(Tag::all_in(&new));
        }
        Ok(())
    }

    /// Processes come first: one that has ended meanwhile wrote the rest before it did.
    fn refresh(&mut self, store: &Store, kind: Kind) -> Result<(), StoreError> {
        self.read_claims(store)?;
        if kind == Kind::File {
            return self.read_manifests(store);
        }
        let mut trees = presence::trees_in_use(&store.layout)?;
        for (name, path) in store.layout.listing("roots")? {
            if let Some(root) = GcRoot::if_alive(&path) {
                self.tags.extend(Tag::in_name(&name));
                trees.extend(root.trees);
            }
        }
        if matches!(kind, Kind::Checkout | Kind::Manifest) {
            let records = record::by_last_use(&store.layout)?;
            trees.extend(records.into_iter().filter_map(|(_, record)| Some(record?.tree)));
        }
        self.tags.extend(trees.iter().map(|id| Tag::of(id.as_bytes())));
        Ok(())
    }

    fn read_manifests(&mut self, store: &Store) -> Result<(), StoreError> {
        for id in store.layout.listing("trees")?.into_iter().filter_map(|(name, _)| name.parse().ok()) {
            if !self.known_trees.contains(&id)
                && let Some(tree) = store.manifest(id)?
            {
                self.tags.extend(tree.files().map(|(_, file)| Tag::of(file.id.as_bytes())));
                self.known_trees.insert(id);
            }
        }
        Ok(())
    }
}

/// Removes those of `items` that are still not in use, and says of each whether it went. They are sorted by kind.
pub(super) fn sweep(
    store: &Store,
    items: &[Item],
    mut in_use: InUse,
    on_wait: &mut dyn FnMut(),
) -> Result<Vec<bool>, StoreError> {
    let mut removed = Vec::with_capacity(items.len());
    for items in items.chunk_by(|a, b| a.kind == b.kind).flat_map(|items| items.chunks(BATCH_ITEMS)) {
        let kind = items[0].kind;
        let mut trash = Vec::new();
        if kind == Kind::Trash {
            trash.extend(items.iter().map(|item| item.path.clone()));
            removed.extend(items.iter().map(|_| true));
        } else {
            let batch = Batch::begin(&store.layout, &Vec::from_iter(items.iter().flat_map(Item::tags)), on_wait)?;
            in_use.refresh(store, kind)?;
            for item in items {
                let goes = !in_use.has(item) && item.is_unchanged() && take(store, &batch, item, &mut trash)?;
                if !goes && kind == Kind::Record {
                    // Its log stays with it.
                    in_use.tags.extend(item.tags());
                }
                removed.push(goes);
            }
        }
        trash.iter().try_for_each(|path| remove(path))?;
        std::thread::sleep(GAP);
    }
    Ok(removed)
}

/// Removes a file, or moves a directory to the `trash`, which is emptied once the batch has ended.
fn take(store: &Store, batch: &Batch, item: &Item, trash: &mut Vec<PathBuf>) -> io::Result<bool> {
    let mut _lock = None;
    match item.kind {
        Kind::Lock if !batch.sees_every_claim() => return Ok(false),
        Kind::Build | Kind::CompilerCache if !batch.sees_every_claim() => {
            let path = store.root().join("locks").join(item.path.file_name().unwrap_or_default());
            match disk::if_room(Lock::try_exclusive(&path))? {
                Some(None) => return Ok(false),
                free => _lock = free,
            }
        }
        Kind::Build | Kind::CompilerCache | Kind::Checkout => {}
        _ => return remove(&item.path).map(|()| true),
    }
    let aside = store.layout.path_in(TRASH, &store.presence.unique_name());
    if std::fs::create_dir_all(store.root().join(TRASH)).and_then(|()| std::fs::rename(&item.path, &aside)).is_ok() {
        trash.push(aside);
        return Ok(true);
    }
    if item.kind == Kind::Build && item.path.is_dir() {
        // A directory that is half removed must not pass for one to resume.
        remove(&item.path.join(READY))?;
    }
    remove(&item.path).map(|()| true)
}

fn remove(path: &Path) -> io::Result<()> {
    let removed = if path.is_dir() { disk::remove_all(path) } else { disk::remove_file(path) };
    disk::optional(removed).map(drop).or_else(disk::unless_in_use)
}
