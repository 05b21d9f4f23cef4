//! Answering the chooser's questions from the store and the caches. No pack is downloaded.

use std::collections::HashMap;
use std::sync::Arc;

use super::choose::{Candidate, Choice, Knowledge, Question, Witness, choose};
use super::slots::Slots;
use super::{Outcome, Provenance, QUESTIONS, Report, Services, lists, marks};
use crate::cache::FileList;
use crate::digest::{Key, TreeId};
use crate::parallel;
use crate::plan::Step;
use crate::store::{Record, StoreError};

/// Where records are looked for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reach {
    Store,
    Caches,
    Both,
}

pub(super) struct Lookup<'a, 's> {
    services: &'s Services,
    reach: Reach,
    pub slots: Slots<'a>,
    pub known: Knowledge,
    /// By the recipe key and the tree that each makes.
    pub lists: HashMap<(Key, TreeId), FileList>,
}

impl<'a, 's> Lookup<'a, 's> {
    /// `steps` are all that may be asked for.
    pub fn new(services: &'s Services, reach: Reach, steps: &[&'a Arc<Step>]) -> Self {
        let known = Knowledge { checks_trees: reach != Reach::Both, ..Knowledge::default() };
        Self { services, reach, slots: Slots::new(steps), known, lists: HashMap::new() }
    }

    /// All that is open is asked at once, so the number of rounds is that of the levels of tools.
    pub fn choose(&mut self, roots: &[&'a Arc<Step>]) -> Result<Choice<'a>, StoreError> {
        loop {
            let (mut slots, mut trees) = (Vec::new(), Vec::new());
            match choose(&self.slots, roots, &self.known) {
                Ok(choice) => return Ok(choice),
                Err(questions) => questions.into_iter().for_each(|question| match question {
                    Question::MoreRecords(slot) => slots.push(slot),
                    Question::IsAvailable(tree) => trees.push(tree),
                }),
            }
            self.find_records(&slots)?;
            let answers = parallel::try_map(&trees, QUESTIONS, |tree| self.is_available(*tree))?;
            self.known.available.extend(trees.into_iter().zip(answers));
        }
    }

    fn asks_caches(&self) -> bool {
        self.reach != Reach::Store && !self.services.caches.is_empty()
    }

    fn is_available(&self, tree: TreeId) -> Result<bool, StoreError> {
        let is_stored = self.reach != Reach::Caches && self.services.store.tree(tree)?.is_some();
        Ok(is_stored || (self.asks_caches() && self.services.caches.holds(tree)))
    }

    /// Asks for each slot at its next place: the store under each of its keys, and then the caches.
    fn find_records(&mut self, slots: &[usize]) -> Result<(), StoreError> {
        let witnesses = [(Witness::Store, self.reach != Reach::Caches), (Witness::Cache, self.asks_caches())];
        let witnesses: Vec<_> = witnesses.into_iter().filter_map(|(witness, asked)| asked.then_some(witness)).collect();
        let (mut in_store, mut in_caches) = (Vec::new(), Vec::new());
        for &slot in slots {
            let (step, found) = (self.slots.steps[slot], self.known.records.entry(slot).or_default());
            let (keys, place) = (if step.takes_former_results() { 2 } else { 1 }, found.places_asked);
            found.places_asked += 1;
            found.is_complete = found.places_asked >= keys * witnesses.len();
            let places =
                if witnesses.get(place / keys) == Some(&Witness::Store) { &mut in_store } else { &mut in_caches };
            places.extend(step.keys().nth(place % keys).filter(|_| !witnesses.is_empty()).map(|key| (slot, key)));
        }
        let stored = self.services.store.load_results(&Vec::from_iter(in_store.iter().map(|(_, key)| *key)))?;
        let stored = in_store.into_iter().zip(stored).filter_map(|(place, record)| Some((place, record?)));
        self.add(stored.collect(), Witness::Store);
        let ask = |&(slot, key): &(usize, Key)| {
            let step = self.slots.steps[slot];
            if step.is_local() {
                return Default::default();
            }
            let records = self.services.ask_caches(key, step.host_bound);
            let wants_list = records.is_empty() && key == step.key && lists::is_listable(step);
            (records, if wants_list { self.services.caches.lists(key) } else { Vec::new() })
        };
        let mut cached = Vec::new();
        for ((records, lists), (slot, key)) in parallel::map(&in_caches, QUESTIONS, ask).into_iter().zip(in_caches) {
            cached.extend(records.into_iter().map(|record| ((slot, key), record)));
            for list in lists {
                cached.push(((slot, key), lists::record(self.slots.steps[slot], &list)));
                self.known.available.insert(list.tree, true);
                self.lists.entry((key, list.tree)).or_insert(list);
            }
        }
        self.add(cached, Witness::Cache);
        Ok(())
    }

    fn add(&mut self, records: Vec<((usize, Key), Record)>, witness: Witness) {
        let slots = &self.slots;
        let bindings = parallel::compute(&records, |((slot, _), record)| slots.bindings(*slot, record));
        for (((slot, key), record), bindings) in records.into_iter().zip(bindings) {
            let candidate = Candidate { record: Arc::new(record), key, witness, bindings };
            self.known.records.entry(slot).or_default().candidates.push(candidate);
        }
    }
}

/// What the store has for some steps.
pub struct Stored<'a> {
    /// The results that a build would take. A step that it would have to make is left out.
    pub report: Report,
    /// Those, and the other whole results under the same keys that fit the same needs.
    pub all: Vec<(&'a Arc<Step>, Outcome)>,
}

/// Makes nothing and asks no cache. Where two of `steps` disagree about an input, the later wins.
pub fn stored<'a>(services: &Services, steps: &[&'a Arc<Step>]) -> Result<Stored<'a>, StoreError> {
    let mut lookup = Lookup::new(services, Reach::Store, steps);
    let (mut report, mut all) = (Report::default(), Vec::new());
    for (slot, decision) in lookup.choose(steps)? {
        let Some(taken) = decision.take else { continue };
        let others = lookup.known.records[&slot].candidates.iter().filter(|it| it.record != taken.record);
        for Candidate { record, key, bindings, .. } in [&taken].into_iter().chain(others) {
            // What it was cut from need not be here.
            let mut needs = bindings.iter().map(|(need, tree)| (lookup.slots.steps[*need], tree));
            let fits = needs.all(|(need, tree)| {
                !record.needs.contains_key(need.name()) || report.get(need).is_ok_and(|it| it.tree.id() == *tree)
            });
            let Some(tree) = services.store.tree(record.tree)?.filter(|_| fits) else { continue };
            let inputs = bindings.iter().filter_map(|(input, _)| report.get(lookup.slots.steps[*input]).ok());
            let record = marks::completed(decision.steps[0], *key, record, inputs);
            let outcome = Outcome::new(tree, record, *key, Provenance::Stored);
            report.0.entry(decision.steps[0].identity()).or_insert_with(|| Ok(outcome.clone()));
            all.push((decision.steps[0], outcome));
        }
    }
    Ok(Stored { report, all })
}
