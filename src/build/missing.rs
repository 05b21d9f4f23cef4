//! What a machine with an empty store would have to make. Only records and the headers of packs
//! are read.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use super::step::reachable;
use super::survey::QUESTIONS;
use super::{Builder, Plan, Step, TestStep, closure};
use crate::digest::{Key, TreeId};
use crate::parallel;
use crate::store::Record;

/// A step that no cache holds.
pub struct Missing<'a> {
    pub step: &'a Arc<Step>,
    /// 0 if it waits for no missing build, and otherwise one more than the latest of those.
    pub stage: usize,
    /// The missing builds that it waits for directly.
    pub after: BTreeSet<&'a str>,
}

impl Builder {
    /// What would have to be made for `plans`, in the order of the stages.
    pub fn missing_from_caches<'a>(&self, plans: &'a [Plan]) -> Vec<Missing<'a>> {
        let tests: HashMap<_, _> =
            plans.iter().filter_map(|plan| Some((plan.root.closure_key, plan.test.as_ref()?))).collect();
        // Whoever makes a recipe that was asked for also tests it.
        let draws_on = |step: &'a Step, is_missing: bool| -> Vec<&'a Arc<Step>> {
            let for_test = tests.get(&step.closure_key).copied().into_iter().flat_map(TestStep::inputs);
            let inputs = step.inputs().chain(for_test).map(|(_, input)| input);
            step.needs.iter().chain(inputs.filter(|input| is_missing && input.layer().is_none())).collect()
        };
        let roots: Vec<_> = plans.iter().map(|plan| &plan.root).filter(|root| root.layer().is_none()).collect();
        let mut held = HashMap::new();
        let wanted = loop {
            let wanted = reachable(roots.iter().copied(), |step| draws_on(step, held.get(&step.key) == Some(&false)));
            let new: Vec<_> = wanted.iter().copied().filter(|step| !held.contains_key(&step.key)).collect();
            if new.is_empty() {
                break wanted;
            }
            held.extend(self.which_are_held(&new));
        };

        let (mut missing, mut listed) = (Vec::new(), HashSet::new());
        let mut nearest_builds = HashMap::<Key, BTreeSet<(usize, &str)>>::new();
        for step in wanted {
            let is_missing = !held[&step.key];
            let earlier = draws_on(step, is_missing).into_iter().filter_map(|it| nearest_builds.get(&it.closure_key));
            let mut before: BTreeSet<_> = earlier.flatten().copied().collect();
            let stage = before.last().map_or(0, |(stage, _)| stage + 1);
            let is_build = step.stage().is_some();
            if is_missing && (is_build || (self.may_be_cached(step) && !step.sources.is_empty())) {
                if listed.insert(step.key) {
                    missing.push(Missing { step, stage, after: before.iter().map(|(_, name)| *name).collect() });
                }
                if is_build {
                    before = [(stage, step.name())].into();
                }
            }
            nearest_builds.insert(step.closure_key, before);
        }
        missing.sort_by_key(|missing| missing.stage);
        missing
    }

    /// Whether a push would give the step's result to some cache.
    pub fn may_be_cached(&self, step: &Step) -> bool {
        self.shared_key(step.key, step.host_bound).is_some()
            && (step.redistributable || self.services.caches.configs().any(|cache| cache.private))
    }

    /// A record counts if the caches have its pack, and those of the builds that it was built against.
    fn which_are_held(&self, steps: &[&Arc<Step>]) -> Vec<(Key, bool)> {
        let requirements = parallel::map(steps, QUESTIONS, |step| {
            let mut builds = closure(&step.needs);
            builds.retain(|need| need.stage().is_some() && self.may_be_cached(need));
            let trees = |record: &Record| -> Vec<TreeId> {
                builds.iter().filter_map(|need| record.needs.get(need.name())).chain([&record.tree]).copied().collect()
            };
            self.ask_caches(step.key, step.host_bound).iter().map(trees).collect::<Vec<_>>()
        });
        let trees = Vec::from_iter(requirements.iter().flatten().flatten().collect::<HashSet<_>>());
        let present = parallel::map(&trees, QUESTIONS, |tree| self.services.caches.holds(**tree).then_some(**tree));
        let present: HashSet<_> = present.into_iter().flatten().collect();
        let is_met = |trees: &Vec<TreeId>| trees.iter().all(|tree| present.contains(tree));
        steps.iter().zip(&requirements).map(|(step, records)| (step.key, records.iter().any(is_met))).collect()
    }
}
