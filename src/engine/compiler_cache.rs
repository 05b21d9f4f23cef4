//! A step's compiler cache, and what the caches hold of it.
//!
//! A cache cannot be listed, so each [`Journal`] has a name that can be foreseen. Each slice of a
//! build has its own, and so has the whole build, so those that save at once lose nothing. All of
//! them also add to the recipe's, in which other commits and variants find their entries.

use std::sync::Arc;

use parking_lot::Mutex;

use super::{QUESTIONS, Services};
use crate::ccache::{CompilerCache, Journal, Slice, Timings};
use crate::digest::{Fields, Key, TreeId};
use crate::parallel;
use crate::plan::Step;
use crate::report::{Message, Silent, Unit, message};
use crate::store::{StoreError, StoredTree};

/// How many slices are asked after before one of them has said how many there are.
const PROBED_SLICES: u16 = 16;

pub struct SharedCache {
    pub local: CompilerCache,
    pub label: String,
    pub build: Key,
    pub slice: Option<Slice>,
    pub audience: Audience,
    /// The batches that the caches are known to have. Whoever saves holds this.
    pub listed: Mutex<Journal>,
    /// Batches that were listed and could not be had.
    lost: Mutex<Vec<TreeId>>,
    /// A build from a checkout fills a cache of its own, which is never pushed. This is the recipe's usual
    /// one, with whether the other is new.
    usual: Option<(Arc<Self>, bool)>,
}

/// What decides the caches and the machines that a build's objects may go to.
#[derive(Clone, Copy)]
pub struct Audience {
    pub host_bound: bool,
    pub redistributable: bool,
}

impl Audience {
    pub fn of(step: &Step) -> Self {
        Self { host_bound: step.host_bound, redistributable: step.redistributable }
    }

    /// Why no other machine can be given them.
    pub fn obstacle(self, services: &Services) -> Option<Message> {
        if self.host_bound && services.host.id().is_none() {
            Some(message!("it is made with this machine's compilers").hint("set one FORGE_HOST_ID on all the runners"))
        } else if !self.redistributable && !services.caches.configs().any(|cache| cache.push && cache.private) {
            Some(message!("it is not redistributable").hint("push to a cache that is marked `private`"))
        } else {
            None
        }
    }
}

/// How far the build that fills a compiler cache has come.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Compilation {
    /// There may be only seconds to save it in.
    Running,
    /// It failed or was stopped.
    Ended,
    Finished,
}

impl SharedCache {
    pub fn open_if_used(
        services: &Services,
        step: &Step,
        slice: Option<Slice>,
    ) -> Result<Option<Arc<Self>>, StoreError> {
        if !step.recipe.build().is_some_and(|build| build.ccache) {
            return Ok(None);
        }
        let usual = Self::open(services, step, slice, recipe_key(step))?;
        if !step.is_local() {
            return Ok(Some(Arc::new(usual)));
        }
        let key = Fields::default().with("usual", usual.local.key).key("compiler cache of checkouts");
        let usual = Some((Arc::new(usual), !services.store.has_compiler_cache(key)));
        Ok(Some(Arc::new(Self { usual, ..Self::open(services, step, slice, key)? })))
    }

    fn open(services: &Services, step: &Step, slice: Option<Slice>, key: Key) -> Result<Self, StoreError> {
        Ok(Self {
            local: CompilerCache::open(&services.store, key)?,
            label: format!("the compiler cache of {}", step.name()),
            build: step.key,
            slice,
            audience: Audience::of(step),
            listed: Mutex::default(),
            lost: Mutex::default(),
            usual: None,
        })
    }

    /// If a build in this store has left one.
    pub fn open_if_present(services: &Services, step: &Step) -> Result<Option<Arc<Self>>, StoreError> {
        if services.store.has_compiler_cache(recipe_key(step)) {
            Self::open_if_used(services, step, None)
        } else {
            Ok(None)
        }
    }

    /// Names the journal of this build or slice.
    pub fn own_key(&self) -> Key {
        writer_key(self.build, self.slice.map_or(0, |slice| slice.number))
    }

    /// The recipe's journal, from each trusted signer.
    pub fn latest(&self, services: &Services) -> Vec<Journal> {
        let (mut found, lost) = (journals(services, self.local.key, self.audience), self.lost.lock());
        found.iter_mut().for_each(|journal| journal.batches.retain(|id, _| !lost.contains(id)));
        found
    }

    /// Learns what the caches list, and gives their timings, the oldest first.
    pub fn read_journals(&self, services: &Services) -> Vec<TreeId> {
        let ask =
            |keys: Vec<Key>| parallel::map(&keys, QUESTIONS, |key| journals(services, *key, self.audience)).concat();
        let slices = |numbers: std::ops::RangeInclusive<u16>| {
            numbers.filter(|_| self.slice.is_none()).map(|number| writer_key(self.build, number))
        };
        let mut found = ask([self.local.key, self.own_key()].into_iter().chain(slices(1..=PROBED_SLICES)).collect());
        let count = found.iter().filter_map(|journal| journal.slice).map(|slice| slice.count).max().unwrap_or(0);
        found.extend(ask(slices(PROBED_SLICES + 1..=count).collect()));
        found.iter().for_each(|journal| self.listed.lock().add(journal));
        found.iter().filter_map(|journal| journal.timings).collect()
    }

    /// Takes the listed batches that are new here, and their timings.
    pub(super) fn fetch(&self, services: &Services) -> Result<(), StoreError> {
        if let Some((usual, is_new)) = &self.usual {
            // Once, so that no edit waits for a server.
            is_new.then(|| usual.fetch(services)).transpose()?;
            return Ok(self.local.link_entries_of(&usual.local)?);
        }
        let (store, mut timings) = (&*services.store, self.read_journals(services));
        let mut listed = self.listed.lock();
        let is_of_another_slice = |source: &(String, Slice)| {
            source.0 == self.build.short()
                && self.slice.is_some_and(|own| own.count == source.1.count && own != source.1)
        };
        let wanted = listed.batches.iter().filter(|(_, batch)| !batch.source.as_ref().is_some_and(is_of_another_slice));
        let wanted = Vec::from_iter(wanted.filter(|(id, _)| self.local.names_in(**id).is_none()));
        if !wanted.is_empty() {
            let progress = services.reporter.start("Restoring", &self.label, Unit::Bytes);
            progress.set_total(wanted.iter().map(|(_, batch)| batch.bytes).fold(0, u64::saturating_add));
            let sizes = parallel::try_map(&wanted, QUESTIONS, |&(&id, batch)| {
                let tree = restore(services, id)?;
                tree.iter().try_for_each(|tree| self.local.take_batch(store, tree, batch.used))?;
                progress.advance(batch.bytes);
                Ok::<_, StoreError>((id, tree.map(|tree| tree.size())))
            })?;
            for (id, size) in sizes {
                match size {
                    Some(bytes) => drop(listed.batches.entry(id).and_modify(|batch| batch.bytes = bytes)),
                    None => self.lost.lock().extend(listed.batches.remove(&id).map(|_| id)),
                }
            }
        }
        timings.dedup();
        for found in parallel::try_map(&timings, QUESTIONS, |id| timings_in(services, *id))?.into_iter().flatten() {
            self.note_timings(&found, Extent::Part)?;
        }
        Ok(())
    }

    pub(super) fn note_timings(&self, measured: &Timings, extent: Extent) -> Result<(), StoreError> {
        let mut timings = self.local.timings();
        timings.update(measured);
        if extent == Extent::Whole {
            timings.keep_those_of(measured);
        }
        Ok(self.local.set_timings(&timings)?)
    }
}

/// How many of a build's objects some timings cover.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Extent {
    Part,
    Whole,
}

/// The timings of the recipe's last whole build. No slice changes them.
pub fn latest_timings(services: &Services, step: &Step) -> Option<TreeId> {
    journals(services, recipe_key(step), Audience::of(step)).iter().find_map(|journal| journal.timings)
}

pub(super) fn timings_in(services: &Services, tree: TreeId) -> Result<Option<Timings>, StoreError> {
    restore(services, tree)?.map(|tree| Timings::from_tree(&services.store, &tree)).transpose()
}

/// Those of `count` slices that have not saved all of their share.
pub(super) fn unfinished_slices(services: &Services, step: &Step, count: u16) -> Vec<Slice> {
    let unless_finished = |slice: &Slice| {
        let journals = journals(services, writer_key(step.key, slice.number), Audience::of(step));
        Some(*slice).filter(|slice| !journals.iter().any(|it| it.is_finished && it.slice == Some(*slice)))
    };
    parallel::map(&Vec::from_iter(Slice::all(count)), QUESTIONS, unless_finished).into_iter().flatten().collect()
}

fn restore(services: &Services, tree: TreeId) -> Result<Option<StoredTree>, StoreError> {
    services.caches.restore_telling(&services.store, tree, "a compiler cache", &Silent)
}

/// The first release filed both kinds of variant under one key.
fn journals(services: &Services, key: Key, audience: Audience) -> Vec<Journal> {
    let records = services.ask_caches(key, audience.host_bound);
    records.iter().filter(|it| it.redistributable || !audience.redistributable).map(Journal::from_record).collect()
}

/// Variants share one, but the objects of those that are not redistributable must not go where the others' do.
/// A profile's serve no other, and would crowd those out.
fn recipe_key(step: &Step) -> Key {
    let kind = if step.redistributable { "compiler cache" } else { "private compiler cache" };
    let mut fields = Fields::default().with("name", step.name()).with("platform", step.platform);
    step.profile().iter().for_each(|profile| fields.set("profile", &profile.name));
    fields.key(kind)
}

/// The whole build is number 0.
fn writer_key(build: Key, slice: u16) -> Key {
    Fields::default().with("build", build).with("slice", slice).key("compiler cache's journal")
}
