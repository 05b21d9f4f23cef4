//! Finding out, before any work, which steps have a result and which must be made.
//!
//! Only a step with no result has its inputs looked at, so a cached result costs one question and
//! none of its bases, sources or tools. All that is known to be wanted is asked about at once.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::rc::Rc;
use std::sync::Arc;

use super::step::reachable;
use super::{BuildError, Builder, SPARE_STEPS, Step, Work, closure};
use crate::digest::{Fields, Key, TreeId};
use crate::parallel;
use crate::store::{Maker, Record, StoredTree};

/// How many questions are put to the caches at once.
pub(super) const QUESTIONS: usize = 64;

pub(super) struct Survey<'a> {
    /// The steps whose trees are wanted, each after its inputs. Bases are left out: a content key
    /// may yet spare a build, and its base with it.
    pub wanted: Vec<&'a Arc<Step>>,
    /// For each, the earlier ones that it can do nothing without.
    pub after: Vec<Vec<usize>>,
    /// How many threads they can keep busy.
    pub width: usize,
}

/// The records that may serve a step, the best first.
pub(super) struct Candidates {
    pub records: Vec<Record>,
    /// The caches are asked only if the store has no record, and that one may prove damaged.
    pub asked_caches: bool,
}

impl Builder {
    pub(super) fn survey<'a>(&self, roots: &[&'a Arc<Step>]) -> Result<Survey<'a>, BuildError> {
        let (mut found, mut absent) = (HashMap::<Key, Vec<Record>>::new(), HashSet::new());
        let wanted = loop {
            let wanted = reachable(roots.iter().copied(), |step| {
                let is_unmade = found.get(&step.key).is_some_and(Vec::is_empty);
                let inputs = step.inputs().filter(|(part, _)| is_unmade && *part != "base");
                step.needs.iter().chain(inputs.map(|(_, input)| input)).collect()
            });
            let new: Vec<_> = wanted.iter().filter(|step| !found.contains_key(&step.key)).collect();
            if new.is_empty() {
                break wanted;
            }
            let keys: Vec<_> = new.iter().map(|step| step.key).collect();
            let mut elsewhere = Vec::new();
            for (step, record) in new.into_iter().zip(self.store().load_results(&keys)?) {
                match record {
                    Some(record) => drop(found.insert(step.key, vec![record])),
                    None => elsewhere.push(step),
                }
            }
            absent.extend(elsewhere.iter().map(|step| step.key));
            let width = if self.services.caches.is_empty() { 1 } else { QUESTIONS };
            found.extend(parallel::map(&elsewhere, width, |step| {
                (step.key, self.ask_caches(step.key, step.host_bound))
            }));
        };
        let is_unmade = |step: &Step| found[&step.key].is_empty();
        self.budget.expect(wanted.iter().copied(), &is_unmade);
        let survey = self.schedule(wanted, &absent, &is_unmade);
        let ranked = self.rank(&survey.wanted, found).into_iter();
        let candidates = |(key, records)| (key, Candidates { records, asked_caches: absent.contains(&key) });
        self.candidates.lock().extend(ranked.map(candidates));
        Ok(survey)
    }

    /// A step that has a result or a source to fetch starts at once, and any other after its inputs.
    fn schedule<'a>(
        &self,
        wanted: Vec<&'a Arc<Step>>,
        absent: &HashSet<Key>,
        is_unmade: &dyn Fn(&Step) -> bool,
    ) -> Survey<'a> {
        let only_builds = |step: &Step| is_unmade(step) && step.sources.is_empty();
        let places: HashMap<_, _> = wanted.iter().map(|step| step.closure_key).zip(0..).collect();
        let awaited = |step: &&Arc<Step>| {
            let inputs = step.inputs().take_while(|_| only_builds(step));
            inputs.filter_map(|(_, input)| places.get(&input.closure_key).copied()).collect()
        };
        // These hold their threads while they wait for their inputs, and must not hold them all.
        let fetching = wanted.iter().filter(|step| is_unmade(step) && !only_builds(step)).count();
        let with_work = if self.settings.signer.is_some() { wanted.len() } else { absent.len() };
        let spare = if self.services.caches.is_empty() { SPARE_STEPS } else { QUESTIONS };
        let width = fetching + with_work.min(self.settings.jobs + spare);
        Survey { after: wanted.iter().map(awaited).collect(), width: width.max(1), wanted }
    }

    /// Whether a survey has come to the step.
    pub(super) fn has_surveyed(&self, step: &Step) -> bool {
        self.candidates.lock().contains_key(&step.key) || self.outcomes.lock().contains_key(&step.key)
    }

    /// Puts in order the records of `steps`, each of which comes after its needs. Builds need not be
    /// deterministic, so the tree that a dependent was built against comes first, even if the store
    /// has another for the same key.
    pub(super) fn rank(&self, steps: &[&Arc<Step>], mut found: HashMap<Key, Vec<Record>>) -> HashMap<Key, Vec<Record>> {
        // For each need, the trees that the first of its dependents was built against.
        let mut demands = HashMap::<Key, Rc<BTreeMap<String, TreeId>>>::new();
        // Of steps that differ only in what they export, the first comes after all their dependents.
        let mut keys = HashSet::new();
        let steps: Vec<_> = steps.iter().filter(|step| keys.insert(step.key)).collect();
        for step in steps.into_iter().rev() {
            let records = found.entry(step.key).or_default();
            if let Some(trees) = demands.get(&step.key) {
                let differs = |record: &Record| {
                    record.tree != trees[step.name()]
                        || record.needs.iter().any(|(name, tree)| trees.get(name) != Some(tree))
                };
                records.sort_by_key(differs);
                if records.first().is_some_and(|best| !differs(best)) {
                    // That dependent has spoken for all that lies below, too.
                    continue;
                }
                records.insert(0, vouched_for(step, trees));
                if !step.redistributable {
                    self.services.caches.note_withheld(records[0].tree);
                }
            }
            if records.iter().any(|record| !record.needs.is_empty()) {
                let needs = closure(&step.needs);
                let agrees = |record: &Record| {
                    let demanded = needs.iter().filter_map(|need| Some((need.name(), demands.get(&need.key)?)));
                    demanded.into_iter().all(|(name, trees)| record.needs.get(name) == trees.get(name))
                };
                records.sort_by_cached_key(|record| !agrees(record));
                if let Some(best) = records.first().filter(|record| agrees(record)) {
                    let trees = Rc::new(best.needs.clone());
                    for need in needs.iter().filter(|need| trees.contains_key(need.name())) {
                        demands.entry(need.key).or_insert_with(|| trees.clone());
                    }
                }
            }
        }
        found
    }

    /// The key that caches know a result by. One of a host build is shared only under a host id.
    pub(super) fn shared_key(&self, key: Key, host_bound: bool) -> Option<Key> {
        match &self.settings.host_id {
            _ if !host_bound => Some(key),
            Some(id) => Some(Fields::default().with("key", key).with("host", id).key("host result")),
            None => None,
        }
    }

    pub(super) fn ask_caches(&self, key: Key, host_bound: bool) -> Vec<Record> {
        self.shared_key(key, host_bound).map(|key| self.services.caches.lookup(key)).unwrap_or_default()
    }

    /// A result that needs no other to agree with it, from the store or else from a cache.
    pub fn recall(&self, key: Key, host_bound: bool) -> Result<Option<(Record, StoredTree)>, BuildError> {
        if let Some(result) = self.store().result(key)? {
            return Ok(Some(result));
        }
        for record in self.ask_caches(key, host_bound) {
            if let Some(tree) = self.services.caches.restore(self.store(), record.tree, &record.name)? {
                self.store().publish(&[key], &record)?;
                return Ok(Some((record, tree)));
            }
        }
        Ok(None)
    }

    /// A fault of the store's own shows again when the download goes on to its origin.
    pub(super) fn restore_download(&self, key: Key) -> Option<StoredTree> {
        Some(self.recall(key, false).ok()??.1)
    }
}

/// A record for a need, on the word of a dependent's record that was built against `trees`.
fn vouched_for(need: &Step, trees: &BTreeMap<String, TreeId>) -> Record {
    let mut record = Record::new(need.kind(), need.name(), trees[need.name()], Fields::default());
    record.maker = Maker::Cache;
    if matches!(need.work, Work::Build(_)) {
        let below = closure(&need.needs).into_iter().filter_map(|step| trees.get_key_value(step.name()));
        record.needs = below.map(|(name, tree)| (name.clone(), *tree)).collect();
    }
    record
}
