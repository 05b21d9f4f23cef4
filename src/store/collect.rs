//! Garbage collection. Existing prefixes and running processes hold trees; of the others, the
//! least recently used go first. Records go before trees and trees before files, so a collection
//! that is cut short leaves nothing half there.

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::layout::{COMPILER_CACHES, HISTORIES, Layout, blob_name};
use super::{GcRoot, Lock, Record, Store, StoreError, disk};
use crate::digest::TreeId;

/// A build directory that has gone this long without its prefix being composed is taken for dead.
const HISTORY_LIFE: Duration = Duration::from_secs(180 * 24 * 60 * 60);

/// What `gc` spares of the results that nothing holds. With neither limit, it spares none.
#[derive(Clone, Copy, Debug, Default)]
pub struct Retention {
    /// Spare only what was used within this time.
    pub max_age: Option<Duration>,
    /// Spare only what fits, with the held results, in this many bytes.
    pub max_size: Option<u64>,
}

/// What a collection removes. Other processes' imports wait while this exists.
pub struct Garbage {
    paths: Vec<PathBuf>,
    pub summary: Freed,
    _locks: Vec<Lock>,
}

#[derive(Clone, Debug, Default)]
pub struct Freed {
    /// The names of the results and downloads.
    pub results: Vec<String>,
    pub failed_builds: usize,
    pub compiler_caches: usize,
    pub files: usize,
    pub bytes: u64,
    pub kept_bytes: u64,
}

impl Garbage {
    /// Finds what may go. It calls `on_wait` if it has to wait for an import to finish.
    pub fn find(store: &Store, retention: Retention, on_wait: impl FnOnce()) -> Result<Self, StoreError> {
        let alone = Lock::exclusive(&store.layout.collection_lock(), on_wait)?;
        let garbage = Self { paths: Vec::new(), summary: Freed::default(), _locks: vec![alone] };
        Collector { store, layout: &store.layout, retention, garbage }.collect()
    }

    pub fn remove(self) -> Result<Freed, StoreError> {
        for path in &self.paths {
            let removed =
                if path.is_dir() { disk::remove_all(path) } else { disk::optional(disk::remove_file(path)).map(drop) };
            removed.or_else(disk::unless_in_use)?;
        }
        Ok(self.summary)
    }
}

struct Collector<'a> {
    store: &'a Store,
    layout: &'a Layout,
    retention: Retention,
    garbage: Garbage,
}

impl Collector<'_> {
    fn collect(mut self) -> Result<Garbage, StoreError> {
        let records = by_last_use(self.layout)?;
        let held = self.held_trees()?;
        let kept = self.choose(held, &records)?;
        self.garbage.summary.kept_bytes = kept.files.values().sum();

        // Whether to keep the log of each key that has a record.
        let mut logs = HashMap::new();
        for (path, record, _) in &records {
            let stays = record.as_ref().is_some_and(|record| kept.trees.contains(&record.tree));
            logs.extend(path.file_name().map(|name| (name, stays)));
            if !stays {
                self.garbage.summary.results.extend(record.as_ref().map(|record| record.name.clone()));
                self.garbage.paths.push(path.clone());
            }
        }
        self.garbage.summary.results.sort();
        self.garbage.summary.results.dedup();

        // Any other log may be that of a build or a test that is running, or of a build that is spared.
        let mut unfinished = self.layout.listing("tmp")?.len() > usize::from(self.store.presence.is_present());
        for (name, path) in self.layout.listing("builds")? {
            let recent = self.retention.max_age.is_some_and(|limit| idle_time(&path) < limit);
            match Lock::try_exclusive(&self.layout.path_in("locks", &name))?.filter(|_| !recent) {
                Some(lock) => {
                    self.garbage.summary.failed_builds += 1;
                    self.garbage.summary.bytes += disk::size_of_directory(&path);
                    // A directory that is half removed must not pass for one to resume.
                    self.garbage.paths.extend([path.join(super::READY), path]);
                    self.garbage._locks.push(lock);
                }
                None => unfinished = true,
            }
        }
        self.choose_compiler_caches()?;
        let short_ids: HashSet<_> = kept.trees.iter().map(TreeId::short).collect();
        let mut drop_unless = |directory, keep: &dyn Fn(&str, &Path) -> bool| {
            let unwanted = self.layout.listing(directory)?.into_iter().filter(|(name, path)| !keep(name, path));
            self.garbage.paths.extend(unwanted.map(|(_, path)| path));
            Ok::<_, io::Error>(())
        };
        drop_unless("logs", &|name, _| *logs.get(std::ffi::OsStr::new(name)).unwrap_or(&unfinished))?;
        disk::optional(drop_unless(HISTORIES, &|_, path| idle_time(path) < HISTORY_LIFE))?;
        drop_unless("memos", &|_, path| self.retention.max_age.is_some_and(|limit| idle_time(path) < limit))?;
        drop_unless("checkouts", &|name, _| name.split('-').next().is_some_and(|id| short_ids.contains(id)))?;
        drop_unless("trees", &|name, _| name.parse().is_ok_and(|id| kept.trees.contains(&id)))?;

        for (_, path) in self.layout.blobs()?.into_iter().filter(|(name, _)| !kept.files.contains_key(name)) {
            self.garbage.summary.files += 1;
            self.garbage.summary.bytes += fs_err::symlink_metadata(&path)?.len();
            self.garbage.paths.push(path);
        }
        Ok(self.garbage)
    }

    /// They are spared as results are, with what room those leave.
    fn choose_compiler_caches(&mut self) -> io::Result<()> {
        let mut caches = disk::optional(self.layout.listing(COMPILER_CACHES))?.unwrap_or_default();
        caches.sort_by_cached_key(|(_, path)| idle_time(path));
        for (name, path) in caches {
            let bytes = disk::size_of_directory(&path);
            let spared = (self.retention.max_age.is_some() || self.retention.max_size.is_some())
                && self.retention.max_age.is_none_or(|limit| idle_time(&path) < limit)
                && self.retention.max_size.is_none_or(|limit| self.garbage.summary.kept_bytes + bytes <= limit);
            match Lock::try_exclusive(&self.layout.path_in("locks", &name))?.filter(|_| !spared) {
                Some(lock) => {
                    self.garbage.summary.compiler_caches += 1;
                    self.garbage.summary.bytes += bytes;
                    self.garbage.paths.push(path);
                    self.garbage._locks.push(lock);
                }
                None => self.garbage.summary.kept_bytes += bytes,
            }
        }
        Ok(())
    }

    fn held_trees(&mut self) -> io::Result<HashSet<TreeId>> {
        let mut held = HashSet::new();
        for (_, process) in self.layout.listing("tmp")? {
            let list = disk::optional(fs_err::read(process.join("trees")))?.unwrap_or_default();
            held.extend(list.as_chunks().0.iter().copied().map(TreeId::from_bytes));
        }
        for (_, path) in self.layout.listing("roots")? {
            match GcRoot::if_alive(&path) {
                Some(root) => held.extend(root.trees),
                None => self.garbage.paths.push(path),
            }
        }
        Ok(held)
    }

    fn choose(
        &self,
        held: HashSet<TreeId>,
        records: &[(PathBuf, Option<Record>, Duration)],
    ) -> Result<Kept, StoreError> {
        let mut kept = Kept::default();
        // Passed tests have the empty tree. They cost nothing to keep, and much to run again.
        for id in held.into_iter().chain([crate::tree::Tree::default().id()]) {
            kept.add(self.store, id, u64::MAX)?;
        }
        if self.retention.max_age.is_some() || self.retention.max_size.is_some() {
            let recent =
                records.iter().take_while(|(_, _, idle)| self.retention.max_age.is_none_or(|limit| *idle < limit));
            for record in recent.filter_map(|(_, record, _)| record.as_ref()) {
                kept.add(self.store, record.tree, self.retention.max_size.unwrap_or(u64::MAX))?;
            }
        }
        Ok(kept)
    }
}

#[derive(Default)]
struct Kept {
    trees: HashSet<TreeId>,
    /// Sizes, by name below `files/`.
    files: HashMap<String, u64>,
    bytes: u64,
}

impl Kept {
    /// Keeps a tree, unless its files would take the total past `budget`.
    fn add(&mut self, store: &Store, id: TreeId, budget: u64) -> Result<(), StoreError> {
        if self.trees.contains(&id) {
            return Ok(());
        }
        let tree = store.manifest(id)?.unwrap_or_default();
        let files = tree.files().map(|(_, file)| (blob_name(file), file.size));
        let new: HashMap<_, _> = files.filter(|(name, _)| !self.files.contains_key(name)).collect();
        let bytes = self.bytes + new.values().sum::<u64>();
        if new.is_empty() || bytes <= budget {
            self.trees.insert(id);
            self.files.extend(new);
            self.bytes = bytes;
        }
        Ok(())
    }
}

/// Every record's file, with the record if it can be read, and how long it has gone unused.
pub(super) fn by_last_use(layout: &Layout) -> io::Result<Vec<(PathBuf, Option<Record>, Duration)>> {
    let read = |(_, path): (String, PathBuf)| {
        let bytes = disk::optional(fs_err::read(&path))?.unwrap_or_default();
        let (record, idle) = (Record::from_json(&bytes), idle_time(&path));
        Ok((path, record, idle))
    };
    let mut records = layout.listing("records")?.into_iter().map(read).collect::<io::Result<Vec<_>>>()?;
    records.sort_by_key(|(_, _, idle)| *idle);
    Ok(records)
}

fn idle_time(path: &Path) -> Duration {
    let modified = std::fs::metadata(path).and_then(|metadata| metadata.modified());
    modified.unwrap_or(SystemTime::UNIX_EPOCH).elapsed().unwrap_or_default()
}

#[test]
fn a_stopped_build_is_marked_unfit_before_any_of_it_goes() {
    let store = super::tests::TestStore::default();
    let directory = store.build_directory(crate::digest::Fields::default().key("workspace"));
    fs_err::create_dir(&directory).unwrap();
    assert_eq!(
        Garbage::find(&store, Retention::default(), || ()).unwrap().paths,
        [directory.join(super::READY), directory]
    );
}
