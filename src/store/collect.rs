//! Garbage collection. Existing prefixes and running processes hold trees; of the others, the
//! least recently used go first. Records go before trees and trees before files, so a collection
//! that is cut short leaves nothing half there.

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::roots::living_root;
use super::{HISTORIES, Lock, Record, Store, StoreError, blob_name, compiler_cache, disk};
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
    pub fn remove(self) -> Result<Freed, StoreError> {
        for path in &self.paths {
            let removed =
                if path.is_dir() { disk::remove_all(path) } else { disk::optional(disk::remove_file(path)).map(drop) };
            removed.or_else(disk::unless_in_use)?;
        }
        Ok(self.summary)
    }
}

impl Store {
    /// Finds what may go. It calls `on_wait` if it has to wait for an import to finish.
    pub fn garbage(&self, retention: Retention, on_wait: impl FnOnce()) -> Result<Garbage, StoreError> {
        let alone = Lock::exclusive(&self.collection_lock_path(), on_wait)?;
        let mut garbage = Garbage { paths: Vec::new(), summary: Freed::default(), _locks: vec![alone] };
        let records = self.records_by_last_use()?;
        let held = self.held_trees(&mut garbage)?;
        let kept = self.choose(held, &records, retention)?;
        garbage.summary.kept_bytes = kept.files.values().sum();

        // Whether to keep the log of each key that has a record.
        let mut logs = HashMap::new();
        for (path, record, _) in &records {
            let stays = record.as_ref().is_some_and(|record| kept.trees.contains(&record.tree));
            logs.extend(path.file_name().map(|name| (name, stays)));
            if !stays {
                garbage.summary.results.extend(record.as_ref().map(|record| record.name.clone()));
                garbage.paths.push(path.clone());
            }
        }
        garbage.summary.results.sort();
        garbage.summary.results.dedup();

        // Any other log may be that of a build or a test that is running, or of a build that is spared.
        let mut unfinished = self.listing("tmp")?.len() > usize::from(self.session.is_present());
        for (name, path) in self.listing("builds")? {
            let recent = retention.max_age.is_some_and(|limit| idle_time(&path) < limit);
            match Lock::try_exclusive(&self.root.join("locks").join(&name))?.filter(|_| !recent) {
                Some(lock) => {
                    garbage.summary.failed_builds += 1;
                    garbage.summary.bytes += disk::size_of_directory(&path);
                    // A directory that is half removed must not pass for one to resume.
                    garbage.paths.extend([path.join(super::READY), path]);
                    garbage._locks.push(lock);
                }
                None => unfinished = true,
            }
        }
        self.choose_compiler_caches(&mut garbage, retention)?;
        let short_ids: HashSet<_> = kept.trees.iter().map(TreeId::short).collect();
        let mut drop_unless = |directory, keep: &dyn Fn(&str, &Path) -> bool| {
            let unwanted = self.listing(directory)?.into_iter().filter(|(name, path)| !keep(name, path));
            garbage.paths.extend(unwanted.map(|(_, path)| path));
            Ok::<_, io::Error>(())
        };
        drop_unless("logs", &|name, _| *logs.get(std::ffi::OsStr::new(name)).unwrap_or(&unfinished))?;
        disk::optional(drop_unless(HISTORIES, &|_, path| idle_time(path) < HISTORY_LIFE))?;
        drop_unless("memos", &|_, path| retention.max_age.is_some_and(|limit| idle_time(path) < limit))?;
        drop_unless("checkouts", &|name, _| name.split('-').next().is_some_and(|id| short_ids.contains(id)))?;
        drop_unless("trees", &|name, _| name.parse().is_ok_and(|id| kept.trees.contains(&id)))?;

        for (_, path) in self.blobs()?.into_iter().filter(|(name, _)| !kept.files.contains_key(name)) {
            garbage.summary.files += 1;
            garbage.summary.bytes += fs_err::symlink_metadata(&path)?.len();
            garbage.paths.push(path);
        }
        Ok(garbage)
    }

    /// They are spared as results are, with what room those leave.
    fn choose_compiler_caches(&self, garbage: &mut Garbage, retention: Retention) -> io::Result<()> {
        let mut caches = disk::optional(self.listing(compiler_cache::DIRECTORY))?.unwrap_or_default();
        caches.sort_by_cached_key(|(_, path)| idle_time(path));
        for (name, path) in caches {
            let bytes = disk::size_of_directory(&path);
            let spared = (retention.max_age.is_some() || retention.max_size.is_some())
                && retention.max_age.is_none_or(|limit| idle_time(&path) < limit)
                && retention.max_size.is_none_or(|limit| garbage.summary.kept_bytes + bytes <= limit);
            match Lock::try_exclusive(&self.root.join("locks").join(name))?.filter(|_| !spared) {
                Some(lock) => {
                    garbage.summary.compiler_caches += 1;
                    garbage.summary.bytes += bytes;
                    garbage.paths.push(path);
                    garbage._locks.push(lock);
                }
                None => garbage.summary.kept_bytes += bytes,
            }
        }
        Ok(())
    }

    fn held_trees(&self, garbage: &mut Garbage) -> io::Result<HashSet<TreeId>> {
        let mut held = HashSet::new();
        for (_, process) in self.listing("tmp")? {
            let list = disk::optional(fs_err::read(process.join("trees")))?.unwrap_or_default();
            held.extend(list.as_chunks().0.iter().copied().map(TreeId::from_bytes));
        }
        for (_, path) in self.listing("roots")? {
            match living_root(&path) {
                Some(root) => held.extend(root.trees),
                None => garbage.paths.push(path),
            }
        }
        Ok(held)
    }

    pub(super) fn records_by_last_use(&self) -> io::Result<Vec<(PathBuf, Option<Record>, Duration)>> {
        let read = |(_, path): (String, PathBuf)| {
            let bytes = disk::optional(fs_err::read(&path))?.unwrap_or_default();
            let (record, idle) = (Record::from_json(&bytes), idle_time(&path));
            Ok((path, record, idle))
        };
        let mut records = self.listing("records")?.into_iter().map(read).collect::<io::Result<Vec<_>>>()?;
        records.sort_by_key(|(_, _, idle)| *idle);
        Ok(records)
    }

    fn choose(
        &self,
        held: HashSet<TreeId>,
        records: &[(PathBuf, Option<Record>, Duration)],
        retention: Retention,
    ) -> Result<Kept, StoreError> {
        let mut kept = Kept::default();
        // Passed tests have the empty tree. They cost nothing to keep, and much to run again.
        for id in held.into_iter().chain([crate::tree::Tree::default().id()]) {
            kept.add(self, id, u64::MAX)?;
        }
        if retention.max_age.is_some() || retention.max_size.is_some() {
            let recent = records.iter().take_while(|(_, _, idle)| retention.max_age.is_none_or(|limit| *idle < limit));
            for record in recent.filter_map(|(_, record, _)| record.as_ref()) {
                kept.add(self, record.tree, retention.max_size.unwrap_or(u64::MAX))?;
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

fn idle_time(path: &Path) -> Duration {
    let modified = std::fs::metadata(path).and_then(|metadata| metadata.modified());
    modified.unwrap_or(SystemTime::UNIX_EPOCH).elapsed().unwrap_or_default()
}

#[test]
fn a_stopped_build_is_marked_unfit_before_any_of_it_goes() {
    let store = super::tests::TestStore::default();
    let directory = store.build_directory(crate::digest::Fields::default().key("workspace"));
    fs_err::create_dir(&directory).unwrap();
    assert_eq!(store.garbage(Retention::default(), || ()).unwrap().paths, [directory.join(super::READY), directory]);
}
