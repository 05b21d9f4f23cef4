//! Carrying out a choice: restoring what was taken and making the rest, side by side.
//!
//! A choice can prove wrong: a pack is gone, or a need that had to be made again came out
//! differently. Whatever depends on that is put off, and another round chooses with what is now known.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::choose::{Candidate, Choice, Decision, Witness};
use super::gather::Fetched;
use super::lookup::{Lookup, Reach};
use super::{
    Engine, EngineError, Outcome, Provenance, QUESTIONS, Remains, Report, SPARE_STEPS, checkouts, confirm, lists, make,
    marks,
};
use crate::cache::FileList;
use crate::digest::{Key, TreeId};
use crate::lockfile::BUILDER;
use crate::parallel;
use crate::plan::Step;
use crate::store::StoredTree;

/// How a slot ends a round.
enum State {
    Settled(Outcome),
    Failed(Arc<EngineError>),
    /// The record was taken, and its files cannot be had.
    Lost(TreeId),
    PutOff,
}

/// What can be done for a slot before its inputs are there.
enum Prepared {
    Tree(StoredTree, Provenance),
    Lost(TreeId),
    Sources(Vec<Fetched>),
}

struct Round<'a> {
    engine: &'a Engine,
    lookup: &'a Lookup<'a, 'a>,
    choice: &'a Choice<'a>,
    /// For each slot, those of this round that it waits for.
    awaited: HashMap<usize, Vec<usize>>,
    states: Vec<OnceLock<State>>,
}

/// The observer hears of each step that `is_result`.
pub(super) fn run(
    engine: &Engine,
    roots: &[&Arc<Step>],
    is_result: &(dyn Fn(&Step) -> bool + Sync),
) -> Result<Report, EngineError> {
    let mut lookup = Lookup::new(&engine.services, Reach::Both, roots);
    if engine.settings.remains == Remains::Discard {
        // A cache may have them too, with no mark.
        lookup.known.available.extend(marks::discard_resumed(engine, &lookup.slots.steps)?.map(|tree| (tree, false)));
    }
    roots.iter().for_each(|root| engine.wanted.note_root(root));
    let mut earlier_ends = HashSet::new();
    loop {
        let choice = lookup.choose(roots)?;
        let states = Round::new(engine, &lookup, &choice).run(is_result);
        let (mut report, mut is_done) = (Report::default(), true);
        for (slot, state) in states {
            let (key, taken) = (lookup.slots.steps[slot].identity(), &choice[&slot].take);
            lookup.known.settled.remove(&slot);
            match state {
                // A later round may want other files of it.
                State::Settled(outcome) if outcome.outline.is_some() => {}
                State::Settled(outcome) => {
                    let Outcome { record, key: filed, .. } = outcome.clone();
                    let bindings =
                        taken.as_ref().map_or_else(|| lookup.slots.bindings(slot, &record), |it| it.bindings.clone());
                    lookup
                        .known
                        .settled
                        .insert(slot, Candidate { record, key: filed, witness: Witness::Store, bindings });
                    report.0.insert(key, Ok(outcome));
                }
                State::Failed(error) => drop(report.0.insert(key, Err(error))),
                State::Lost(tree) => {
                    lookup.known.available.insert(tree, false);
                    is_done = false;
                }
                State::PutOff => is_done = false,
            }
        }
        // Each round learns something. If one did not, the report would say which steps are unsettled.
        let learned = || {
            let settled: Vec<_> = lookup.known.settled.iter().map(|(slot, it)| (*slot, it.record.tree)).collect();
            (settled, lookup.known.available.values().filter(|available| !**available).count(), lookup.lists.len())
        };
        if is_done || !earlier_ends.insert(learned()) {
            let used = lookup.known.settled.iter().map(|(slot, it)| (lookup.slots.steps[*slot].name(), it.key));
            engine.services.history.note(&engine.services.store, used);
            return Ok(report);
        }
    }
}

impl<'a> Round<'a> {
    fn new(engine: &'a Engine, lookup: &'a Lookup, choice: &'a Choice) -> Self {
        let awaited = choice.iter().map(|(&slot, decision)| match &decision.take {
            Some(taken) => {
                (slot, taken.bindings.iter().map(|(it, _)| *it).filter(|it| choice.contains_key(it)).collect())
            }
            None => (slot, lookup.slots.inputs(slot)),
        });
        let states = lookup.slots.steps.iter().map(|_| OnceLock::new()).collect();
        Self { engine, lookup, choice, awaited: awaited.collect(), states }
    }

    /// Each slot has two tasks. Preparing starts at once, and settling follows it and the slot's inputs.
    fn run(self, is_result: &(dyn Fn(&Step) -> bool + Sync)) -> BTreeMap<usize, State> {
        self.announce_builds();
        self.announce_downloads();
        let slots: Vec<_> = self.choice.keys().copied().collect();
        let mut settling = vec![0; self.states.len()];
        slots.iter().enumerate().for_each(|(place, slot)| settling[*slot] = 2 * place + 1);
        let both = |slot: &usize| {
            let inputs = self.awaited[slot].iter().map(|input| settling[*input]);
            [Vec::new(), inputs.chain([settling[*slot] - 1]).collect()]
        };
        let after: Vec<_> = slots.iter().flat_map(both).collect();
        let prepared: Vec<_> = slots.iter().map(|_| Mutex::new(None)).collect();
        let work = |task: usize| {
            let (slot, mut prepared) = (slots[task / 2], prepared[task / 2].lock());
            match prepared.take() {
                None => {
                    *prepared = Some(self.prepare(&self.choice[&slot]).map_err(|error| self.engine.note_failure(error)))
                }
                Some(prepared) => drop(self.states[slot].set(self.settle(slot, prepared))),
            }
        };
        let tell = |task: usize, ()| {
            let (slot, observer) = (slots[task / 2], &self.engine.settings.observer);
            let step = self.choice[&slot].steps[0];
            if let (1, Some(observer), Some(State::Settled(outcome))) = (task % 2, observer, self.states[slot].get())
                && is_result(step)
            {
                observer.result(step, outcome);
            }
        };
        parallel::in_dependency_order(&after, self.width(), work, tell);
        self.states.into_iter().enumerate().filter_map(|(slot, state)| Some((slot, state.into_inner()?))).collect()
    }

    /// How many threads the round can keep busy. Downloads get their own, so that they hold up no build.
    fn width(&self) -> usize {
        let settings = &self.engine.settings;
        let is_stored = |it: &&Decision| it.take.as_ref().is_some_and(|taken| taken.witness == Witness::Store);
        let with_work = self.choice.values().filter(|it| settings.observer.is_some() || !is_stored(it)).count();
        let fetching = self.choice.values().filter(|it| it.take.is_none() && !it.steps[0].sources.is_empty()).count();
        let spare = if self.engine.services.caches.is_empty() { SPARE_STEPS } else { QUESTIONS };
        (fetching + with_work.min(settings.jobs + spare)).max(1)
    }

    /// Tells the budget of each build, with the nearest builds that it waits for.
    fn announce_builds(&self) {
        let mut nearest = HashMap::<usize, HashSet<Key>>::new();
        for (slot, Decision { steps, take }) in self.choice {
            let below = self.awaited[slot].iter().take_while(|_| !nearest.is_empty());
            let mut builds: HashSet<_> = below.filter_map(|input| nearest.get(input)).flatten().copied().collect();
            if take.is_none() && steps[0].stage().is_some() {
                self.engine.budget.expect(steps[0].key, std::mem::replace(&mut builds, [steps[0].key].into()));
            }
            if !builds.is_empty() {
                nearest.insert(*slot, builds);
            }
        }
    }

    /// Says what the round will take from images and debs.
    fn announce_downloads(&self) {
        for decision in self.choice.values() {
            match self.list_for(decision) {
                Some(list) => self.engine.wanted.note_list(list),
                None if decision.take.is_none() => {
                    decision.steps.iter().for_each(|it| self.engine.wanted.note_step(it))
                }
                None => {}
            }
        }
    }

    /// The file list of the tree that was taken, if a cache gave one.
    fn list_for(&self, decision: &Decision) -> Option<&FileList> {
        self.lookup.lists.get(&(decision.steps[0].key, decision.take.as_ref()?.record.tree))
    }

    fn prepare(&self, decision: &Decision) -> Result<Prepared, EngineError> {
        let (engine, step) = (self.engine, decision.steps[0]);
        let Some(taken) = &decision.take else { return make::prepare(engine, step).map(Prepared::Sources) };
        let (services, id) = (&engine.services, taken.record.tree);
        if let Some(tree) = services.store.tree(id)? {
            return Ok(Prepared::Tree(tree, Provenance::Stored));
        }
        if let Some(list) = self.list_for(decision).filter(|_| !services.caches.holds(id)) {
            let followed = engine.alone(step.key, || lists::follow(engine, step, list))?;
            return Ok(followed.map_or(Prepared::Lost(id), |tree| Prepared::Tree(tree, Provenance::Fetched)));
        }
        if !step.redistributable && taken.witness == Witness::Dependent {
            services.caches.note_withheld(id);
        }
        let restored = engine.alone(step.key, || services.caches.restore(&services.store, id, &step.job_label()))?;
        Ok(restored.map_or(Prepared::Lost(id), |tree| Prepared::Tree(tree, Provenance::Restored)))
    }

    fn settle(&self, slot: usize, prepared: Result<Prepared, Arc<EngineError>>) -> State {
        let state = prepared.map_err(EngineError::from).and_then(|prepared| self.try_settle(slot, prepared));
        let state = state.unwrap_or_else(|error| State::Failed(self.engine.note_failure(error)));
        if self.choice[&slot].take.is_none() {
            self.engine.budget.finish(self.lookup.slots.steps[slot].key);
        }
        state
    }

    fn try_settle(&self, slot: usize, prepared: Prepared) -> Result<State, EngineError> {
        let (engine, Decision { steps, take }) = (self.engine, &self.choice[&slot]);
        let step = steps[0];
        match prepared {
            Prepared::Lost(tree) => return Ok(State::Lost(tree)),
            Prepared::Tree(_, provenance) => drop(self.count(step, provenance, Provenance::Restored)),
            Prepared::Sources(_) => {}
        }
        for state in self.awaited[&slot].iter().map(|input| self.states[*input].get()) {
            match state {
                Some(State::Settled(_)) => {}
                Some(State::Failed(error)) => return Err(error.clone().into()),
                Some(State::Lost(_) | State::PutOff) | None => return Ok(State::PutOff),
            }
        }
        let mut outcome = match (prepared, take) {
            (Prepared::Tree(tree, provenance), Some(taken)) if self.misfit(taken).is_none() => {
                self.adopt(step, taken)?;
                let inputs = self.awaited[&slot].iter().filter_map(|input| self.outcome(*input));
                Outcome::new(tree, marks::completed(step, taken.key, &taken.record, inputs), taken.key, provenance)
            }
            (Prepared::Sources(fetched), None) => {
                self.explain_ignored(slot);
                let input = |input: &usize| {
                    Some((self.lookup.slots.steps[*input].identity(), Ok(self.outcome(*input)?.clone())))
                };
                make::run(engine, step, &Report(self.awaited[&slot].iter().filter_map(input).collect()), fetched)?
            }
            _ => return Ok(State::PutOff),
        };
        if outcome.provenance == Provenance::Stored && !engine.provenances.lock().contains_key(&step.key) {
            explain_resumed(engine, step, &outcome);
        }
        checkouts::match_commands(engine, step, &outcome)?;
        outcome.provenance = self.count(step, outcome.provenance, Provenance::Stored);
        steps.iter().try_for_each(|step| confirm::check(engine, step, Some(&outcome)))?;
        Ok(State::Settled(outcome))
    }

    /// Notes work for the step that is at least `threshold`, and gives the most that it has taken in this run.
    fn count(&self, step: &Step, provenance: Provenance, threshold: Provenance) -> Provenance {
        if provenance > threshold {
            return provenance;
        }
        let mut provenances = self.engine.provenances.lock();
        *provenances.entry(step.key).and_modify(|most| *most = provenance.min(*most)).or_insert(provenance)
    }

    fn outcome(&self, slot: usize) -> Option<&Outcome> {
        if let Some(State::Settled(outcome)) = self.states[slot].get() { Some(outcome) } else { None }
    }

    /// A slot whose result is not the tree that `candidate` is bound to.
    fn misfit(&self, candidate: &Candidate) -> Option<usize> {
        let differs = |(slot, tree): &&(usize, TreeId)| self.outcome(*slot).is_some_and(|it| it.record.tree != *tree);
        candidate.bindings.iter().find(differs).map(|(slot, _)| *slot)
    }

    /// Files a record from elsewhere, unless the store has a result of its own from the same inputs.
    fn adopt(&self, step: &Step, taken: &Candidate) -> Result<(), EngineError> {
        let (store, record) = (&self.engine.services.store, &taken.record);
        let is_from_cache = match taken.witness {
            Witness::Store => return Ok(()),
            Witness::Cache => true,
            // A dependent does not say whether this forge or the first release made the tree.
            Witness::Dependent if step.lockfile < BUILDER && taken.key == step.key => return Ok(()),
            Witness::Dependent if record.resumed_build().is_some() => return Ok(()),
            Witness::Dependent => false,
        };
        let is_alike = |(own, _): (crate::store::Record, _)| {
            own.needs == record.needs && (own.cuts == record.cuts || !is_from_cache)
        };
        if !store.result(taken.key)?.is_some_and(is_alike) {
            store.publish(&[taken.key], record)?;
        }
        Ok(())
    }

    fn explain_ignored(&self, slot: usize) {
        let cached = self.lookup.known.records[&slot].candidates.iter().filter(|it| it.witness == Witness::Cache);
        if let Some(other) = cached.into_iter().find_map(|candidate| self.misfit(candidate)) {
            let [step, other] = [slot, other].map(|slot| self.lookup.slots.steps[slot]);
            let why = format!("{} from a cache (it was built against another build of {})", step.label(), other.name());
            self.engine.services.reporter.status("Ignoring", &why);
        }
    }
}

fn explain_resumed(engine: &Engine, step: &Step, outcome: &Outcome) {
    let why = match outcome.record.resumed_build() {
        None => return,
        Some(name) if name == step.name() => "whose build was resumed".to_owned(),
        Some(name) => format!("made from a resumed build of {name}"),
    };
    engine.services.reporter.status("Using", &format!("{}, {why} (--clean builds it anew)", step.label()));
}
