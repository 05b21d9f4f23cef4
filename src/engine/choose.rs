//! Choosing among records, before anything is downloaded. This reads nothing: what it does not know
//! comes back as questions.
//!
//! The choice goes from the top down. A record that is taken demands the trees that it is bound to,
//! and whatever lies below must agree. Only a step that must be made has its tools and sources
//! looked at, so a cached result costs one question.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use super::slots::{Slots, awaited, behind, built_against, cuts};
use crate::digest::{Fields, Key, TreeId};
use crate::plan::Step;
use crate::store::{Maker, Record};

/// A result that is known, and whose files may not be here.
#[derive(Clone)]
pub(super) struct Candidate {
    pub record: Arc<Record>,
    /// The recipe key that it was found under.
    pub key: Key,
    pub witness: Witness,
    pub bindings: Arc<[(usize, TreeId)]>,
}

/// Who says that a step gave a tree.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Witness {
    Store,
    Cache,
    /// The record of a result that was made from it.
    Dependent,
}

#[derive(Default)]
pub(super) struct Knowledge {
    pub records: HashMap<usize, Found>,
    /// Whether a tree's files can be had.
    pub available: HashMap<TreeId, bool>,
    /// Results that this run has, and keeps.
    pub settled: BTreeMap<usize, Candidate>,
    /// Take no record before its tree is known to be available. Otherwise trying to get it will show.
    pub checks_trees: bool,
}

/// The records of one slot so far, the best first.
#[derive(Default)]
pub(super) struct Found {
    pub candidates: Vec<Candidate>,
    pub places_asked: usize,
    pub is_complete: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Question {
    MoreRecords(usize),
    IsAvailable(TreeId),
}

/// One slot whose files are wanted.
pub(super) struct Decision<'a> {
    /// Those that share the slot and are wanted.
    pub steps: Vec<&'a Arc<Step>>,
    /// With none, it is to be made.
    pub take: Option<Candidate>,
}

pub(super) type Choice<'a> = BTreeMap<usize, Decision<'a>>;

struct Chooser<'a, 'k> {
    slots: &'k Slots<'a>,
    known: &'k Knowledge,
    choice: Choice<'a>,
    /// By address, since two variants of a recipe can share their keys and claim different versions.
    seen: HashSet<*const Step>,
    /// For each slot, its tree and the place in `taken` of the first result that is bound to it.
    demands: Vec<Option<(TreeId, usize)>>,
    taken: Vec<(usize, Candidate)>,
}

pub(super) fn choose<'a>(
    slots: &Slots<'a>,
    roots: &[&'a Arc<Step>],
    known: &Knowledge,
) -> Result<Choice<'a>, BTreeSet<Question>> {
    let demands = vec![None; slots.steps.len()];
    let mut chooser = Chooser { slots, known, choice: Choice::new(), seen: HashSet::new(), demands, taken: Vec::new() };
    known.settled.iter().for_each(|(slot, candidate)| chooser.take(*slot, candidate));
    chooser.want(roots.to_vec());
    let mut questions = BTreeSet::new();
    for slot in (0..slots.steps.len()).rev() {
        let Some(decision) = chooser.choice.get(&slot) else { continue };
        match chooser.decide(slot) {
            Ok(Some(candidate)) => {
                chooser.take(slot, &candidate);
                chooser.choice.entry(slot).and_modify(|decision| decision.take = Some(candidate));
            }
            Ok(None) => chooser.want(decision.steps.iter().flat_map(|step| awaited(step)).collect()),
            Err(question) => drop(questions.insert(question)),
        }
    }
    if questions.is_empty() { Ok(chooser.choice) } else { Err(questions) }
}

impl<'a> Chooser<'a, '_> {
    fn want(&mut self, mut steps: Vec<&'a Arc<Step>>) {
        while let Some(step) = steps.pop() {
            if self.seen.insert(Arc::as_ptr(step)) {
                let decision =
                    self.choice.entry(self.slots.of(step)).or_insert(Decision { steps: Vec::new(), take: None });
                decision.steps.push(step);
                steps.extend(&step.needs);
            }
        }
    }

    fn take(&mut self, slot: usize, candidate: &Candidate) {
        for (bound, tree) in [(slot, candidate.record.tree)].iter().chain(&*candidate.bindings) {
            self.demands[*bound].get_or_insert((*tree, self.taken.len()));
        }
        self.taken.push((slot, candidate.clone()));
    }

    /// `None` if the slot's step must be made.
    fn decide(&self, slot: usize) -> Result<Option<Candidate>, Question> {
        if let Some(settled) = self.known.settled.get(&slot) {
            return Ok(Some(settled.clone()));
        }
        let found = self.known.records.get(&slot).ok_or(Question::MoreRecords(slot))?;
        let more = || if found.is_complete { Ok(()) } else { Err(Question::MoreRecords(slot)) };
        if let Some((tree, dependent)) = self.demands[slot] {
            if let Some(own) = self.first_usable(found.candidates.iter().filter(|it| it.record.tree == tree))? {
                return Ok(Some(own));
            }
            // A record of its own says more, but a build with nothing to do should ask no cache.
            if found.candidates.is_empty() {
                more()?;
            }
            // What public caches are never given is fetched from its origin without trying them first.
            let is_doubtful = self.known.checks_trees || !self.slots.steps[slot].redistributable;
            let vouched = self.vouched_for(slot, tree, dependent);
            if self.agrees(&vouched) && self.may_be_had(tree, is_doubtful)? {
                return Ok(Some(vouched));
            }
            // Whatever is had in its place may still turn out to be that tree. If not, the dependent goes.
            more()?;
        }
        match self.first_usable(found.candidates.iter())? {
            None => more().map(|()| None),
            some => Ok(some),
        }
    }

    fn first_usable<'c>(&self, candidates: impl Iterator<Item = &'c Candidate>) -> Result<Option<Candidate>, Question> {
        for candidate in candidates.filter(|candidate| self.agrees(candidate)) {
            if self.may_be_had(candidate.record.tree, self.known.checks_trees)? {
                return Ok(Some(candidate.clone()));
            }
        }
        Ok(None)
    }

    fn may_be_had(&self, tree: TreeId, is_doubtful: bool) -> Result<bool, Question> {
        self.known.available.get(&tree).copied().or((!is_doubtful).then_some(true)).ok_or(Question::IsAvailable(tree))
    }

    fn agrees(&self, candidate: &Candidate) -> bool {
        candidate.bindings.iter().all(|(slot, tree)| self.demands[*slot].is_none_or(|(demanded, _)| demanded == *tree))
    }

    /// A record for the slot, on the word of a dependent's.
    fn vouched_for(&self, slot: usize, tree: TreeId, dependent: usize) -> Candidate {
        let (step, (dependent, voucher)) = (self.slots.steps[slot], &self.taken[dependent]);
        let trees = |steps: Vec<&Arc<Step>>| {
            steps.iter().filter_map(|it| Some((it.name().to_owned(), voucher.record.tree_of(it.name())?))).collect()
        };
        let mut record = Record::new(step.kind(), step.name(), tree, Fields::default());
        record.maker = Maker::Cache;
        record.resumed_input = voucher.record.resumed_build().map(str::to_owned);
        (record.needs, record.cuts) = (trees(built_against(step)), trees(behind(cuts(step), built_against(step))));
        record.cuts.retain(|name, _| !record.needs.contains_key(name));
        let key = if voucher.key == self.slots.steps[*dependent].key { step.key } else { step.shown_key() };
        Candidate {
            bindings: self.slots.bindings(slot, &record),
            record: Arc::new(record),
            key,
            witness: Witness::Dependent,
        }
    }
}
