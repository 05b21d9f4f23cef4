//! Pushing results, and the sources that they can be made from again.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use super::step::reachable;
use super::survey::QUESTIONS;
use super::why::CONTENT_KEY;
use super::{BuildError, Builder, Outcome, PinnedSource, Plan, Step, closure};
use crate::cache::Pushed;
use crate::digest::{Fields, Key, TreeId};
use crate::parallel;
use crate::source::{Pin, Pinned};
use crate::store::{Maker, Record, StepKind, StoredTree};
use crate::tree::Tree;

const HOST_BOUND: &str = "made with this machine's compilers or programs\n\
    hint: machines that set the same FORGE_HOST_ID share such results";
const RESUMED: &str = "from a resumed build\nhint: `forge push --resumed` pushes such results";

/// What the pushes of a run came to. Results are named by their labels.
#[derive(Clone, Debug, Default)]
pub struct PushLog {
    pub uploaded: BTreeSet<String>,
    pub bytes: u64,
    pub present: BTreeSet<String>,
    /// By the reason.
    pub held_back: BTreeMap<String, BTreeSet<String>>,
    /// By the cache and the cause.
    pub failed: BTreeMap<String, BTreeSet<String>>,
    seen: HashSet<(Key, TreeId)>,
    /// Results whose builds were resumed go too.
    take_resumed: bool,
}

impl Builder {
    pub fn push_log(&self) -> PushLog {
        self.pushes.lock().clone()
    }

    /// From now on, results whose builds were resumed are pushed too.
    pub fn push_resumed(&self) {
        self.pushes.lock().take_resumed = true;
    }

    /// Does nothing without a signing key, or for a result that was pushed already.
    pub fn push_result(&self, step: &Step, outcome: &Outcome) {
        if self.settings.signer.is_none() {
            return;
        }
        let content_key = outcome.record.fields.get(CONTENT_KEY).and_then(|key| key.parse().ok());
        let keys: Vec<_> = [step.key].into_iter().chain(content_key).collect();
        let mut record = Record::clone(&outcome.record);
        record.redistributable = step.redistributable;
        // Nobody could use it without the very trees that it was built against.
        let is_resumed = |need: &&Arc<Step>| self.settled(need).is_some_and(|it| it.record.maker == Maker::Resumed);
        if record.maker == Maker::ThisMachine && step.stage().is_some() && closure(&step.needs).iter().any(is_resumed) {
            record.maker = Maker::Resumed;
        }
        self.push(&step.label(), &keys, step.host_bound, &record, &outcome.tree);
    }

    pub fn push(&self, label: &str, keys: &[Key], host_bound: bool, record: &Record, tree: &StoredTree) {
        let hold_back = |reason: String| {
            self.pushes.lock().held_back.entry(reason).or_default().insert(label.to_owned());
        };
        if self.settings.signer.is_none() {
            return;
        }
        let Some(keys) = keys.iter().map(|key| self.shared_key(*key, host_bound)).collect::<Option<Vec<_>>>() else {
            return hold_back(HOST_BOUND.into());
        };
        if record.maker == Maker::Resumed && !self.pushes.lock().take_resumed {
            return hold_back(RESUMED.into());
        }
        for (cache, pushed) in self.send(label, &keys, record, tree) {
            match pushed {
                Pushed::Uploaded { bytes } => {
                    let mut log = self.pushes.lock();
                    log.uploaded.insert(label.to_owned());
                    log.bytes += bytes;
                }
                Pushed::Present => drop(self.pushes.lock().present.insert(label.to_owned())),
                Pushed::HeldBack => hold_back(format!(
                    "not redistributable, and {cache} is not marked private\n\
                     hint: if only your team can read it, set its `private` or FORGE_CACHE_PRIVATE"
                )),
                Pushed::Unsigned => hold_back(format!(
                    "made on another machine, whose signed record is in no cache to copy to {cache}\n\
                     hint: name the cache that it came from too, or push from the machine that made it"
                )),
                Pushed::Failed(_) => {}
            }
        }
    }

    /// Pushes a result once in a run, and logs the failures.
    fn send(&self, label: &str, keys: &[Key], record: &Record, tree: &StoredTree) -> Vec<(String, Pushed)> {
        let is_new = || self.pushes.lock().seen.insert((keys[0], tree.id()));
        let Some(signer) = self.settings.signer.as_ref().filter(|_| is_new()) else { return Vec::new() };
        let outcomes = self.services.caches.push(self.store(), keys, record, tree, signer);
        for (cache, pushed) in &outcomes {
            if let Pushed::Failed(error) = pushed {
                let cause = format!("{cache}: {}", crate::report::describe(error));
                self.pushes.lock().failed.entry(cause).or_default().insert(label.to_owned());
            }
        }
        outcomes
    }

    /// Pushes the plan's results that the store has, and gives the steps of its prefix that have
    /// none. If there is no such step, the prefix's results can then be had with no build.
    pub fn push_stored<'a>(&self, plan: &'a Plan) -> Result<Vec<&'a Arc<Step>>, BuildError> {
        // The root comes last, so that its needs are the ones that it was built against.
        let others = plan.steps().into_iter().filter(|step| step.closure_key != plan.root.closure_key);
        let mut steps = reachable(others.chain([&plan.root]), |step| step.edges().collect());
        steps.retain(|step| step.layer().is_none() || step.key == plan.root.key);
        let results = self.settle_from_store(&steps)?;
        // What this machine can sign goes first: the others count on a record being there.
        let (foreign, own): (Vec<_>, Vec<_>) = results.iter().partition(|(_, it)| it.record.maker == Maker::Cache);
        for results in [own, foreign] {
            parallel::map(&results, QUESTIONS, |(step, outcome)| self.push_result(step, outcome));
        }
        Ok(plan.members().into_iter().filter(|step| self.settled(step).is_none()).collect())
    }

    /// Fetches and pushes every download and base of the plan, so that it can be built again from
    /// the cache alone.
    pub fn push_sources(&self, plan: &Plan) -> Result<(), BuildError> {
        let holders = holders(plan);
        let lists = parallel::try_map(&holders, QUESTIONS, |(step, source)| match source {
            Some(source) => self.downloads(&step.recipe, std::slice::from_ref(*source)),
            None => {
                self.push_result(step, &self.realize(step)?);
                Ok(self.image_env(step)?.1.into_iter().map(|key| (key, step.redistributable)).collect())
            }
        })?;
        let mut may_share = BTreeMap::new();
        lists.iter().flatten().for_each(|(key, allowed)| *may_share.entry(*key).or_insert(true) &= allowed);
        let push = |&(key, allowed): &(Key, bool)| {
            let Some((mut record, tree)) = self.store().result(key)? else { return Ok::<_, BuildError>(None) };
            record.redistributable = allowed;
            self.push(&record.name, &[key], false, &record, &tree);
            Ok(Some((key, tree.id())))
        };
        let trees: BTreeMap<_, _> =
            parallel::try_map(&Vec::from_iter(may_share), QUESTIONS, push)?.into_iter().flatten().collect();

        // Only fetching a source shows what its downloads are, so a record lists them for pruning.
        let nothing = self.store().import()?.commit(Tree::default())?;
        let lists: Vec<_> = holders.iter().zip(&lists).filter(|(_, list)| !list.is_empty()).collect();
        parallel::map(&lists, QUESTIONS, |((step, source), list)| {
            let label = format!("the list of the downloads of {}", step.label());
            let mut record = Record::new(StepKind::Download, &label, nothing.id(), Fields::default());
            record.needs = list.keys().filter_map(|key| Some((key.to_string(), *trees.get(key)?))).collect();
            self.send(&label, &[list_key(step, *source)], &record, &nothing);
        });
        Ok(())
    }

    /// The keys under which caches hold the results and the lists of downloads that `plan` can use.
    pub fn shared_keys(&self, plan: &Plan) -> Vec<Key> {
        let results = plan.steps().into_iter().filter_map(|step| self.shared_key(step.key, step.host_bound));
        results.chain(holders(plan).into_iter().map(|(step, source)| list_key(step, source))).collect()
    }
}

/// What the plan's downloads belong to: each source with its step, and each layer of a base.
fn holders(plan: &Plan) -> Vec<(&Arc<Step>, Option<&PinnedSource>)> {
    let mut holders = Vec::new();
    for step in plan.steps() {
        holders.extend(step.layer().map(|_| (step, None)));
        holders.extend(step.sources.iter().map(|source| (step, Some(source))));
    }
    holders.extend(plan.test.iter().flat_map(|test| &test.sources).map(|source| (&plan.root, Some(source))));
    holders
}

/// Names the list of a source's or a layer's downloads. It outlasts edits to the rest of the recipe.
fn list_key(step: &Step, source: Option<&PinnedSource>) -> Key {
    let Some(source) = source else { return Fields::default().with("base", step.key).key("downloads") };
    let mut fields = source.pin().map(Pin::fields).unwrap_or_default();
    source.fields.get("origin").iter().for_each(|origin| fields.set("origin", origin));
    source.prefetch.iter().for_each(|pin| fields.nest("prefetch.", &pin.fields()));
    fields.key("downloads")
}
