//! Finding out, before any work, which steps have a result and which must be made.
//!
//! Only a step with no result has its inputs looked at, so a cached result costs one question and
//! none of its bases, sources or tools. All that is known to be wanted is asked about at once.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use super::step::reachable;
use super::{BuildError, Builder, Step, Work, closure};
use crate::digest::{Fields, Key, TreeId};
use crate::parallel;
use crate::store::{Maker, Record, StoredTree};

/// How many questions are put to the caches at once.
pub(super) const QUESTIONS: usize = 64;

pub(super) struct Survey<'a> {
    /// The steps whose trees are wanted, each after its inputs. Bases are left out: a content key
    /// may yet spare a build, and its base with it.
    pub wanted: Vec<&'a Arc<Step>>,
    /// How many of them have no record in the store.
    pub absent: usize,
}

impl Builder {
    pub(super) fn survey<'a>(&self, roots: &[&'a Arc<Step>]) -> Result<Survey<'a>, BuildError> {
        let mut found = HashMap::<Key, Vec<Record>>::new();
        let mut absent = 0;
        loop {
            let unmade = |step: &Step| found.get(&step.key).is_some_and(Vec::is_empty);
            let wanted = reachable(roots.iter().copied(), |step| {
                let inputs = step.inputs().filter(|(part, _)| *part != "base" && unmade(step));
                step.needs.iter().chain(inputs.map(|(_, input)| input)).collect()
            });
            let new: Vec<_> = wanted.iter().filter(|step| !found.contains_key(&step.key)).collect();
            if new.is_empty() {
                self.budget.expect(wanted.iter().copied(), &unmade);
                let ranked = self.rank(&wanted, found);
                self.candidates.lock().extend(ranked);
                return Ok(Survey { wanted, absent });
            }
            let mut elsewhere = Vec::new();
            for step in new {
                match self.store().record(step.key)? {
                    Some(record) => drop(found.insert(step.key, vec![record])),
                    None => elsewhere.push(step),
                }
            }
            absent += elsewhere.len();
            let width = if self.services.caches.is_empty() { 1 } else { QUESTIONS };
            found.extend(parallel::map(&elsewhere, width, |step| {
                (step.key, self.ask_caches(step.key, step.host_bound))
            }));
        }
    }

    /// Whether a survey has come to the step.
    pub(super) fn has_surveyed(&self, step: &Step) -> bool {
        self.candidates.lock().contains_key(&step.key) || self.outcomes.lock().contains_key(&step.key)
    }

    /// Puts in order the records of `steps`, each of which comes after its needs. Builds need not be
    /// deterministic, so the tree that a dependent was built against comes first, even if the store
    /// has another for the same key.
    pub(super) fn rank(&self, steps: &[&Arc<Step>], mut found: HashMap<Key, Vec<Record>>) -> HashMap<Key, Vec<Record>> {
        let (mut ranked, mut demands) = (HashMap::new(), HashMap::<Key, Record>::new());
        // Of steps that differ only in what they export, the first comes after all their dependents.
        let mut keys = HashSet::new();
        let steps: Vec<_> = steps.iter().filter(|step| keys.insert(step.key)).collect();
        for step in steps.into_iter().rev() {
            let mut records = found.remove(&step.key).unwrap_or_default();
            if let Some(demanded) = demands.get(&step.key) {
                let differs = |record: &Record| (record.tree, &record.needs) != (demanded.tree, &demanded.needs);
                records.sort_by_key(differs);
                if records.first().is_none_or(differs) {
                    records.insert(0, demanded.clone());
                    if !step.redistributable {
                        self.services.caches.note_withheld(demanded.tree);
                    }
                }
            }
            if records.iter().any(|record| !record.needs.is_empty()) {
                let needs = closure(&step.needs);
                let agrees = |record: &Record| {
                    let demanded = needs.iter().filter_map(|need| Some((need.name(), demands.get(&need.key)?.tree)));
                    demanded.into_iter().all(|(name, tree)| record.needs.get(name) == Some(&tree))
                };
                records.sort_by_cached_key(|record| !agrees(record));
                if let Some(best) = records.first().filter(|record| agrees(record)) {
                    for (need, tree) in needs.iter().filter_map(|need| Some((need, best.needs.get(need.name())?))) {
                        demands.entry(need.key).or_insert_with(|| vouched_for(need, *tree, &best.needs));
                    }
                }
            }
            ranked.insert(step.key, records);
        }
        ranked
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
fn vouched_for(need: &Step, tree: TreeId, trees: &BTreeMap<String, TreeId>) -> Record {
    let mut record = Record::new(need.kind(), need.name(), tree, Fields::default());
    record.maker = Maker::Cache;
    if matches!(need.work, Work::Build(_)) {
        let below: HashSet<_> = closure(&need.needs).into_iter().map(|step| step.name()).collect();
        record.needs = trees
            .iter()
            .filter(|(name, _)| below.contains(name.as_str()))
            .map(|(name, tree)| (name.clone(), *tree))
            .collect();
    }
    record
}
