//! The steps of a run, numbered: one slot for each identity, which gets one result.
//!
//! Builds need not be deterministic, so a result is *bound* to the very trees that it was made from:
//! those of its needs, if it is a build, and of the recipes that it cuts, with all that binds those.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use crate::action::Edge;
use crate::digest::{Key, TreeId};
use crate::plan::{Step, closure, reachable};
use crate::store::Record;

pub(super) struct Slots<'a> {
    /// Each after all that making it draws on. Steps that differ only in what they export share one.
    pub steps: Vec<&'a Arc<Step>>,
    numbers: HashMap<Key, usize>,
}

impl<'a> Slots<'a> {
    /// For `roots` and all that could be wanted for them.
    pub fn new(roots: &[&'a Arc<Step>]) -> Self {
        let mut numbers = HashMap::new();
        let mut steps = reachable(roots.iter().copied(), |step| step.needs.iter().chain(awaited(step)).collect());
        steps.retain(|step| {
            let next = numbers.len();
            *numbers.entry(step.identity()).or_insert(next) == next
        });
        Self { steps, numbers }
    }

    pub fn of(&self, step: &Step) -> usize {
        self.numbers[&step.identity()]
    }

    /// The slots whose results making this one takes.
    pub fn inputs(&self, slot: usize) -> Vec<usize> {
        let (with_needs, alone): (Vec<_>, Vec<_>) =
            self.steps[slot].inputs().partition(|(edge, _)| edge.brings_needs());
        let cuts = alone.into_iter().filter(|(edge, _)| is_awaited(*edge)).map(|(_, cut)| cut);
        closure(with_needs.into_iter().map(|(_, input)| input)).into_iter().chain(cuts).map(|it| self.of(it)).collect()
    }

    /// What `record` says that the slot's result is bound to. The cuts of its needs are left to the
    /// needs' own records, since the same files may have been cut from another build.
    pub fn bindings(&self, slot: usize, record: &Record) -> Arc<[(usize, TreeId)]> {
        let step = self.steps[slot];
        let bound = built_against(step).into_iter().chain(behind(cuts(step), Vec::new()));
        bound.filter_map(|input| Some((self.of(input), record.tree_of(input.name())?))).collect()
    }
}

/// A base is fetched only by a job that is about to run in it, since a content key may yet spare that job.
fn is_awaited(edge: Edge) -> bool {
    match edge {
        Edge::Need | Edge::BuildNeed | Edge::Tool | Edge::Cut => true,
        Edge::Base => false,
    }
}

/// The inputs that must have results before the step can be made.
pub(super) fn awaited(step: &Step) -> impl Iterator<Item = &Arc<Step>> {
    step.inputs().filter(|(edge, _)| is_awaited(*edge)).map(|(_, input)| input)
}

/// The needs that a build saw. A recipe with no build saw none.
pub(super) fn built_against(step: &Step) -> Vec<&Arc<Step>> {
    closure(step.inputs().filter(|(edge, _)| *edge == Edge::Need).map(|(_, need)| need))
}

pub(super) fn cuts(step: &Step) -> Vec<&Arc<Step>> {
    step.inputs().filter(|(edge, _)| *edge == Edge::Cut).map(|(_, cut)| cut).collect()
}

/// The recipes that were `cut` and the `needs`, with all that binds them in turn.
pub(super) fn behind<'a>(cut: Vec<&'a Arc<Step>>, needs: Vec<&'a Arc<Step>>) -> Vec<&'a Arc<Step>> {
    let mut pending: Vec<_> =
        cut.into_iter().map(|it| (it, false)).chain(needs.into_iter().map(|it| (it, true))).collect();
    let (mut found, mut seen) = (Vec::new(), HashSet::new());
    while let Some((step, is_need)) = pending.pop() {
        if seen.insert((step.closure_key, is_need)) {
            found.push(step);
            pending.extend(cuts(step).into_iter().map(|cut| (cut, false)));
            pending.extend(step.needs.iter().filter(|_| is_need || step.stage().is_some()).map(|need| (need, true)));
        }
    }
    found
}
