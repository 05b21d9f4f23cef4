//! Looking through the store for what `gc` may remove. Existing prefixes and running processes hold
//! trees; of the others, the least recently used go first.
//!
//! No lock is taken, so anything may come or go meanwhile. `sweep.rs` checks each item again.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::io;
use std::time::Duration;

use super::claims::Tag;
use super::garbage::{Freed, Garbage, Item, Kind, Part};
use super::layout::{COMPILER_CACHES, HISTORIES, TRASH, blob_name};
use super::sweep::InUse;
use super::{GcRoot, KEPT, KEPT_RESULT, Lock, Store, StoreError, disk, presence, record};
use crate::digest::TreeId;
use crate::parallel;
use crate::tree::Tree;

const DAY: Duration = Duration::from_secs(24 * 60 * 60);
/// A build directory that has gone this long without its prefix being composed is taken for dead.
const HISTORY_LIFE: Duration = DAY.saturating_mul(180);
/// While any prefix exists, a memo of no more bytes is kept for so long. A build with nothing to do
/// would have to ask the compilers again.
const SMALL_MEMO: (u64, Duration) = (4 << 10, DAY.saturating_mul(30));

/// What `gc` spares of what nothing holds. With neither limit, it spares none.
#[derive(Clone, Copy, Debug, Default)]
pub struct Retention {
    /// Spare only what was used within this time.
    pub max_age: Option<Duration>,
    /// Spare only what fits, with the held results, in this many bytes.
    pub max_size: Option<u64>,
}

impl Retention {
    fn is_recent(self, item: &Item) -> bool {
        self.max_age.is_some_and(|limit| item.idle_time() < limit)
    }

    /// Whether it is spared if there is room.
    fn admits(self, item: &Item) -> bool {
        self.is_recent(item) || (self.max_age.is_none() && self.max_size.is_some())
    }
}

struct Survey<'a> {
    store: &'a Store,
    retention: Retention,
    /// Its processes claim nothing.
    has_first_release: bool,
    in_use: InUse,
    unwanted: Vec<Item>,
    kept: Freed,
    trees: HashSet<TreeId>,
    /// By name below `files/`.
    files: HashSet<String>,
}

/// What has the first call on the room comes first.
pub(super) fn find(store: &Store, retention: Retention) -> Result<Garbage<'_>, StoreError> {
    let mut survey = Survey {
        store,
        retention,
        has_first_release: presence::has_first_release(&store.layout)?,
        in_use: InUse::default(),
        unwanted: Vec::new(),
        kept: Freed::default(),
        trees: HashSet::new(),
        files: HashSet::new(),
    };
    survey.in_use.read_claims(store)?;
    let has_prefixes = survey.held_trees()?;
    survey.sort(Kind::History, HISTORIES, |_, item| item.idle_time() < HISTORY_LIFE)?;
    let records = survey.results()?;
    survey.directories(Kind::CompilerCache, COMPILER_CACHES)?;
    survey.logs(&records)?;
    survey.directories(Kind::Build, "builds")?;
    survey.sort(Kind::Memo, "memos", |survey, item| {
        let is_small = has_prefixes && item.bytes <= SMALL_MEMO.0 && item.idle_time() < SMALL_MEMO.1;
        (is_small || retention.is_recent(item)) && survey.fits(item.bytes)
    })?;
    survey.rest_of_trees()?;
    survey.sort(Kind::Lock, "locks", |_, item| item.tags().next().is_none() || item.idle_time() < DAY)?;
    survey.sort(Kind::Trash, TRASH, |_, _| false)?;
    let temporary = presence::directories(&store.layout)?.iter().map(|path| disk::size_of_unshared(path)).sum();
    survey.kept.keep(Part::Other, temporary);

    let Survey { mut unwanted, kept, in_use, .. } = survey;
    unwanted.sort_by_key(|item| item.kind);
    Ok(Garbage { store, items: unwanted, kept, in_use })
}

impl Survey<'_> {
    fn fits(&self, bytes: u64) -> bool {
        self.retention.max_size.is_none_or(|limit| self.kept.kept_bytes + bytes <= limit)
    }

    fn decide(&mut self, item: Item, stays: bool) {
        if stays || self.in_use.has(&item) {
            self.kept.keep(item.part, item.bytes);
        } else {
            self.unwanted.push(item);
        }
    }

    /// The most recently used first.
    fn items(&self, kind: Kind, directory: &str) -> io::Result<Vec<Item>> {
        let listing = disk::optional(self.store.layout.listing(directory))?.unwrap_or_default();
        let mut items: Vec<_> = listing.into_iter().filter_map(|(name, path)| Item::of(kind, &name, path)).collect();
        for item in &mut items {
            match kind {
                Kind::Build | Kind::CompilerCache => item.bytes = disk::size_of_directory(&item.path),
                Kind::Checkout | Kind::Trash => item.bytes = disk::size_of_unshared(&item.path),
                _ => {}
            }
        }
        items.sort_by_key(|item| Reverse(item.modified));
        Ok(items)
    }

    fn sort(&mut self, kind: Kind, directory: &str, stays: impl Fn(&Self, &Item) -> bool) -> io::Result<()> {
        for item in self.items(kind, directory)? {
            let stays = stays(self, &item);
            self.decide(item, stays);
        }
        Ok(())
    }

    /// Also says whether any prefix exists.
    fn held_trees(&mut self) -> Result<bool, StoreError> {
        let (mut held, mut has_prefixes) = (presence::trees_in_use(&self.store.layout)?, false);
        // Passed tests have the empty tree. They cost nothing to keep, and much to run again.
        held.push(Tree::default().id());
        for item in self.items(Kind::Root, "roots")? {
            let root = GcRoot::if_alive(&item.path);
            has_prefixes |= root.is_some();
            self.decide(item, root.is_some());
            held.extend(root.into_iter().flat_map(|root| root.trees));
        }
        held.into_iter().try_for_each(|id| self.keep_tree(id, |_, _| true))?;
        Ok(has_prefixes)
    }

    /// Keeps a tree, if the bytes that it adds are `allowed`.
    fn keep_tree(&mut self, id: TreeId, allowed: impl Fn(&Self, u64) -> bool) -> Result<(), StoreError> {
        if self.trees.contains(&id) {
            return Ok(());
        }
        let tree = self.store.manifest(id)?;
        let files = tree.iter().flat_map(|tree| tree.files()).map(|(_, file)| (blob_name(file), file.size));
        let new: HashMap<_, _> = files.filter(|(name, _)| !self.files.contains(name)).collect();
        let manifest = std::fs::metadata(self.store.layout.manifest(id)).map_or(0, |metadata| metadata.len());
        let bytes = manifest + new.values().sum::<u64>();
        if allowed(self, bytes) {
            self.trees.insert(id);
            self.in_use.known_trees.extend(tree.map(|_| id));
            self.files.extend(new.into_keys());
            self.kept.keep(Part::Results, bytes);
        }
        Ok(())
    }

    /// Gives the name of each record's file, and whether it stays.
    fn results(&mut self) -> Result<HashMap<String, bool>, StoreError> {
        let (mut records, mut fates) = (record::by_last_use(&self.store.layout)?, HashMap::new());
        records.sort_by_key(|(_, record)| !record.as_ref().is_some_and(|record| self.trees.contains(&record.tree)));
        for (mut item, record) in records {
            if let Some(record) = record.as_ref().filter(|_| self.retention.admits(&item)) {
                self.keep_tree(record.tree, |survey, bytes| survey.fits(bytes + item.bytes))?;
            }
            let stays = record.as_ref().is_some_and(|record| self.trees.contains(&record.tree));
            item.result = record.map(|record| (record.name, Tag::of(record.tree.as_bytes())));
            fates.insert(item.name().into_owned(), stays);
            self.decide(item, stays);
        }
        Ok(fates)
    }

    /// Those that a build locks while it uses them.
    fn directories(&mut self, kind: Kind, directory: &str) -> io::Result<()> {
        self.sort(kind, directory, |survey, item| {
            let lock = || Lock::try_exclusive(&survey.store.layout.path_in("locks", &item.name()));
            // A build directory that `--source` keeps goes with its last result.
            let result = std::fs::read_to_string(item.path.join(KEPT).join(KEPT_RESULT)).unwrap_or_default();
            let has_result = result.parse().is_ok_and(|id| survey.trees.contains(&id));
            ((has_result || survey.retention.admits(item)) && survey.fits(item.bytes))
                || (survey.has_first_release && matches!(lock(), Ok(None)))
        })
    }

    /// A log goes with its record, and before it if the room is short. One with no record is of a
    /// test, or of a build that failed or is running.
    fn logs(&mut self, records: &HashMap<String, bool>) -> io::Result<()> {
        // A result's log has a name for each of its keys.
        let mut fates = HashMap::new();
        for mut item in self.items(Kind::Log, "logs")? {
            let inode = std::fs::metadata(&item.path).ok().and_then(|metadata| disk::inode(&metadata));
            let log = (inode, item.bytes, item.modified);
            let stays = match records.get(&*item.name()) {
                None if self.has_first_release => true,
                record => {
                    let is_wanted = record.copied().unwrap_or_else(|| self.retention.admits(&item));
                    is_wanted && fates.get(&log).copied().unwrap_or_else(|| self.fits(item.bytes))
                }
            };
            if fates.insert(log, stays).is_some() {
                item.bytes = 0;
            }
            self.decide(item, stays);
        }
        Ok(())
    }

    /// The checkouts, and the manifests and files of the trees that are not kept.
    fn rest_of_trees(&mut self) -> io::Result<()> {
        let tags: HashSet<_> = self.trees.iter().map(|id| Tag::of(id.as_bytes())).collect();
        self.sort(Kind::Checkout, "checkouts", |_, item| item.tags().any(|tag| tags.contains(&tag)))?;
        for item in self.items(Kind::Manifest, "trees")? {
            if !item.name().parse().is_ok_and(|id| self.trees.contains(&id)) {
                self.decide(item, false);
            }
        }
        let mut files = self.store.layout.blobs()?;
        files.retain(|(name, _)| !self.files.contains(name));
        let items = parallel::compute(&files, |(name, path)| Item::of(Kind::File, name, path.clone()));
        items.into_iter().flatten().for_each(|item| self.decide(item, false));
        Ok(())
    }
}
