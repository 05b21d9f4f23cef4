//! Saving a compiler cache: the entries that no listed batch has, and then the journals that list them.

use std::collections::{HashMap, HashSet};
use std::sync::Weak;
use std::time::{Duration, Instant, SystemTime};

use super::Publisher;
use crate::cache::Pushed;
use crate::ccache::{Batch, Journal, RECENT, Seen};
use crate::digest::{Key, TreeId};
use crate::engine::{Compilation, QUESTIONS, SharedCache};
use crate::parallel;
use crate::report::{Message, Silent};
use crate::store::{StoreError, StoredTree};

/// So much is saved before its time, to leave no more than a cancelled job can send in seconds.
const MAX_UNSENT_BYTES: u64 = 32 << 20;
const LOOK_EVERY: Duration = Duration::from_secs(10);

/// What one save came to.
#[derive(Default)]
struct Saved {
    entries: usize,
    bytes: u64,
    failures: Vec<Message>,
}

impl Publisher {
    /// Saves the running builds' compiler caches once in each `interval`, for as long as there is a publisher.
    pub fn keep_saving(publisher: &Weak<Self>, interval: Duration) {
        let mut last = Instant::now();
        loop {
            std::thread::sleep(interval.min(LOOK_EVERY));
            let Some(publisher) = publisher.upgrade() else { return };
            let is_time = last.elapsed() >= interval;
            if is_time {
                last = Instant::now();
            }
            let running = publisher.compiling.lock().clone();
            for cache in running {
                let bytes: u64 = unsent(&cache, &mut cache.listed.lock()).iter().map(|entry| entry.bytes).sum();
                if bytes >= MAX_UNSENT_BYTES || (is_time && bytes > 0) {
                    publisher.save(&cache, Compilation::Running);
                }
            }
        }
    }

    /// Saves what the running builds have compiled, and waits for the pushes that are under way.
    /// Gives whether it was all saved.
    pub fn wind_down(&self) -> bool {
        let running = self.compiling.lock().clone();
        let saved = parallel::map(&running, running.len(), |cache| self.save(cache, Compilation::Running));
        drop(self.pushing.write());
        !saved.contains(&false) && running.iter().all(|cache| cache.audience.obstacle(&self.services).is_none())
    }

    /// A failure is a warning, unless the entries are all that a slice has to show.
    pub(super) fn save(&self, cache: &SharedCache, state: Compilation) -> bool {
        let (reporter, label, mut saved) = (&self.services.reporter, &cache.label, Saved::default());
        if let Err(error) = self.try_to_save(cache, state, &mut saved) {
            saved.failures.push(Message::of(&error).after("the caches: "));
        }
        if saved.entries > 0 {
            let (noun, size) = (if saved.entries == 1 { "entry" } else { "entries" }, bytesize::ByteSize(saved.bytes));
            reporter.status("Saved", &format!("{label} ({} new {noun}, {})", saved.entries, size.display().iec()));
        }
        let failures: HashSet<_> = saved.failures.into_iter().collect();
        for cause in failures.iter().cloned() {
            if cache.slice.is_some() && state == Compilation::Finished {
                self.log.lock().failed.entry(cause).or_default().insert(label.clone());
            } else {
                reporter.warn(&cause.after(format!("{label} was not pushed to ")));
            }
        }
        failures.is_empty()
    }

    fn try_to_save(&self, cache: &SharedCache, state: Compilation, saved: &mut Saved) -> Result<(), StoreError> {
        let (services, store) = (&self.services, &*self.services.store);
        let keys = [cache.own_key(), cache.local.key].map(|key| services.shared_key(key, cache.audience.host_bound));
        let ([Some(own_key), Some(recipe_key)], None) = (keys, cache.audience.obstacle(services)) else {
            return Ok(());
        };
        let (_pushing, mut listed) = (self.pushing.read_recursive(), cache.listed.lock());
        let new = unsent(cache, &mut listed);
        if !new.is_empty() {
            let tree = cache.local.make_batch(store, &Vec::from_iter(&new))?;
            if !self.put(cache, &Journal::default(), None, &tree, saved) {
                return Ok(());
            }
            let source = cache.slice.map(|slice| (cache.build.short(), slice));
            listed.batches.insert(tree.id(), Batch { bytes: tree.size(), used: SystemTime::now(), source });
            saved.entries = tree.files().count();
        }
        if listed.batches.is_empty() && cache.slice.is_none() {
            return Ok(());
        }
        if state != Compilation::Running && services.caches.configs().count() > 1 {
            self.level_caches(cache, &listed, saved)?;
        }

        let timings = cache.local.timings().to_tree(store)?;
        let own = Journal { slice: cache.slice, is_finished: state == Compilation::Finished, ..listed.clone() };
        self.put(cache, &own, Some(own_key), &timings, saved);

        // Other runners may have added to the recipe's journal, which is about to be replaced.
        let (mut merged, latest) = (listed.clone(), cache.latest(services));
        latest.iter().for_each(|journal| merged.add(journal));
        let timings = if state == Compilation::Finished && cache.slice.is_none() {
            // Only now is it known which batches the build has no use for.
            merged.trim(SystemTime::now());
            Some(timings)
        } else {
            // Slices that are yet to start must find the same timings as the others did.
            let restore = |tree| services.caches.restore_telling(store, tree, &cache.label, &Silent);
            latest.iter().find_map(|journal| journal.timings).map(restore).transpose()?.flatten()
        };
        self.put(cache, &merged, Some(recipe_key), &timings.map_or_else(|| services.nothing(), Ok)?, saved);
        Ok(())
    }

    /// Gives each cache the batches that came from another.
    fn level_caches(&self, cache: &SharedCache, listed: &Journal, saved: &mut Saved) -> Result<(), StoreError> {
        let level = |id: &TreeId| {
            let mut saved = Saved::default();
            self.services.store.tree(*id)?.map(|tree| self.put(cache, &Journal::default(), None, &tree, &mut saved));
            Ok::<_, StoreError>(saved.failures)
        };
        saved
            .failures
            .extend(parallel::try_map(&Vec::from_iter(listed.batches.keys().copied()), QUESTIONS, level)?.concat());
        Ok(())
    }

    /// Pushes `tree` and, under `key`, the journal that has it for timings. Gives whether any cache took it.
    fn put(
        &self,
        cache: &SharedCache,
        journal: &Journal,
        key: Option<Key>,
        tree: &StoredTree,
        saved: &mut Saved,
    ) -> bool {
        let mut record = Journal { timings: Some(tree.id()), ..journal.clone() }.to_record(&cache.label);
        record.redistributable = cache.audience.redistributable;
        let mut is_taken = false;
        for (name, pushed) in
            self.services.caches.push(&self.services.store, key.as_slice(), &record, tree, &self.signer)
        {
            match pushed {
                Pushed::Uploaded { bytes } => (is_taken, saved.bytes) = (true, saved.bytes + bytes),
                Pushed::Present => is_taken = true,
                Pushed::Failed(error) => saved.failures.push(Message::of(&error).after(format!("{name}: "))),
                Pushed::HeldBack | Pushed::Unsigned => {}
            }
        }
        is_taken
    }
}

/// The entries in use that no listed batch has. Notes in `listed` when each batch was last used.
fn unsent(cache: &SharedCache, listed: &mut Journal) -> Vec<Seen> {
    let mut entries: HashMap<_, _> = cache.local.list().into_iter().map(|it| (it.path.to_string(), it)).collect();
    for (id, batch) in &mut listed.batches {
        let names = cache.local.names_in(*id).unwrap_or_default();
        batch.used = names.iter().filter_map(|name| entries.remove(name)).map(|it| it.used).fold(batch.used, Ord::max);
    }
    entries.into_values().filter(|entry| entry.used.elapsed().unwrap_or_default() < RECENT).collect()
}
