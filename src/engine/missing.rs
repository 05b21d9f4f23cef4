//! What a machine with an empty store would have to make, by the same choice as its build would.
//! Only records and the headers of packs are read.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use super::choose::Choice;
use super::compiler_cache::unfinished_slices;
use super::lookup::{Lookup, Reach};
use super::slots::awaited;
use super::{Services, obstacle_to_slicing};
use crate::ccache::Slice;
use crate::digest::{Key, TreeId};
use crate::plan::{Plan, Step, TestStep, reachable};
use crate::store::StoreError;

/// A step that no cache holds, or a slice of it.
pub struct Missing<'a> {
    pub step: &'a Arc<Step>,
    pub slice: Option<Slice>,
    /// 0 if it waits for no missing build, and otherwise one more than the latest of those.
    pub stage: usize,
    /// The missing builds that it waits for directly.
    pub after: BTreeSet<&'a str>,
}

/// What would have to be made for `plans`, in the order of the stages. A build that can be divided into
/// so many `slices` comes a stage after those of them that have not run.
pub fn missing_from_caches<'a>(
    services: &Services,
    plans: &'a [Plan],
    slices: Option<u16>,
) -> Result<Vec<Missing<'a>>, StoreError> {
    let unmade = unmade(services, plans)?;
    let tests: HashMap<_, _> =
        plans.iter().filter_map(|plan| Some((plan.root.closure_key, plan.test.as_ref()?))).collect();
    let draws_on = |step: &'a Step| -> Vec<&'a Arc<Step>> {
        let inputs = awaited(step).chain(tests.get(&step.closure_key).into_iter().flat_map(|test| for_test(test)));
        step.needs.iter().chain(inputs.filter(|_| unmade.contains(&step.key))).collect()
    };
    let (mut missing, mut listed) = (Vec::new(), HashSet::new());
    let mut nearest_builds = HashMap::<Key, BTreeSet<(usize, &str)>>::new();
    for step in reachable(plans.iter().map(|plan| &plan.root), draws_on) {
        let earlier = draws_on(step).into_iter().filter_map(|it| nearest_builds.get(&it.closure_key));
        let mut before: BTreeSet<_> = earlier.flatten().copied().collect();
        let stage = before.last().map_or(0, |(stage, _)| stage + 1);
        let is_build = step.stage().is_some();
        if unmade.contains(&step.key) && (is_build || (services.may_be_cached(step) && !step.sources.is_empty())) {
            let count = slices.filter(|_| services.may_be_cached(step) && obstacle_to_slicing(step).is_none());
            let unfinished = count.map(|count| unfinished_slices(services, step, count)).unwrap_or_default();
            let (first, stage) = (stage, stage + usize::from(!unfinished.is_empty()));
            if listed.insert(step.key) {
                let entry =
                    |slice, stage| Missing { step, slice, stage, after: before.iter().map(|it| it.1).collect() };
                missing
                    .extend(unfinished.into_iter().map(|slice| entry(Some(slice), first)).chain([entry(None, stage)]));
            }
            if is_build {
                before = [(stage, step.name())].into();
            }
        }
        nearest_builds.insert(step.closure_key, before);
    }
    missing.sort_by_key(|missing| missing.stage);
    Ok(missing)
}

/// Whoever makes a recipe that was asked for also tests it.
fn for_test(test: &TestStep) -> impl Iterator<Item = &Arc<Step>> {
    test.inputs().map(|(_, input)| input).filter(|input| input.layer().is_none())
}

/// Each plan gets a choice of its own, as on a runner that is asked for that recipe alone. Two
/// recipes can both be cached, although they were made from different builds of one need.
fn unmade(services: &Services, plans: &[Plan]) -> Result<HashSet<Key>, StoreError> {
    let plans: Vec<_> = plans.iter().filter(|plan| plan.root.layer().is_none()).collect();
    let roots: Vec<_> = plans.iter().map(|plan| &plan.root).collect();
    let for_tests = plans.iter().flat_map(|plan| &plan.test).flat_map(for_test);
    let mut lookup = Lookup::new(services, Reach::Caches, &Vec::from_iter(for_tests.chain(roots.clone())));
    // This asks nearly all that the choices will want to know, in a few rounds.
    lookup.choose(&roots)?;
    let mut unmade = HashSet::new();
    for plan in plans {
        let mut choice = choose_among_useful(services, &mut lookup, &[&plan.root])?;
        if let Some(test) = plan.test.as_ref().filter(|_| choice[&lookup.slots.of(&plan.root)].take.is_none()) {
            let steps = Vec::from_iter([&plan.root].into_iter().chain(for_test(test)));
            choice = choose_among_useful(services, &mut lookup, &steps)?;
        }
        unmade.extend(choice.values().filter(|it| it.take.is_none()).map(|it| it.steps[0].key));
    }
    Ok(unmade)
}

fn choose_among_useful<'a>(
    services: &Services,
    lookup: &mut Lookup<'a, '_>,
    roots: &[&'a Arc<Step>],
) -> Result<Choice<'a>, StoreError> {
    loop {
        let choice = lookup.choose(roots)?;
        let useless = useless(services, &choice);
        if useless.is_empty() {
            return Ok(choice);
        }
        lookup.known.available.extend(useless.into_iter().map(|tree| (tree, false)));
    }
}

/// The results that are bound to a build which the caches should have, and have lost.
fn useless(services: &Services, choice: &Choice) -> Vec<TreeId> {
    let is_lost = |(slot, tree): &(usize, TreeId)| {
        choice.get(slot).is_some_and(|input| match &input.take {
            Some(other) => other.record.tree != *tree,
            None => input.steps[0].stage().is_some() && services.may_be_cached(input.steps[0]),
        })
    };
    let taken = choice.values().filter_map(|decision| decision.take.as_ref());
    taken.filter(|taken| taken.bindings.iter().any(is_lost)).map(|taken| taken.record.tree).collect()
}
