//! Results and the caches: pushing what is here, and finding out what is not there.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use super::step::reachable;
use super::survey::QUESTIONS;
use super::why::CONTENT_KEY;
use super::{BuildError, Builder, Outcome, Plan, Step, Work};
use crate::cache::Pushed;
use crate::digest::Key;
use crate::parallel;
use crate::store::{Maker, Record, StoredTree};

/// What the pushes of a run came to. Results are named by their labels.
#[derive(Clone, Debug, Default, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct PushLog {
    pub uploaded: BTreeSet<String>,
    pub bytes: u64,
    pub present: BTreeSet<String>,
    /// By the reason.
    pub held_back: BTreeMap<String, BTreeSet<String>>,
    /// By the cache and the cause.
    pub failed: BTreeMap<String, BTreeSet<String>>,
    #[serde(skip)]
    seen: HashSet<Key>,
    /// Results whose builds were resumed go too.
    #[serde(skip)]
    take_resumed: bool,
}

/// A step that no cache holds.
pub struct Missing<'a> {
    pub step: &'a Arc<Step>,
    /// 0 if it waits for no missing build, and otherwise one more than the latest of those.
    pub stage: usize,
    /// The missing builds that it waits for directly.
    pub after: BTreeSet<&'a str>,
}

impl Builder {
    pub fn push_log(&self) -> PushLog {
        self.pushes.lock().clone()
    }

    /// From now on, results whose builds were resumed are pushed too.
    pub fn push_resumed(&self) {
        self.pushes.lock().take_resumed = true;
    }

    /// Does nothing without a signing key, or for a step that was pushed already.
    pub fn push_result(&self, step: &Step, outcome: &Outcome) {
        let content_key = outcome.record.fields.get(CONTENT_KEY).and_then(|key| key.parse().ok());
        let keys: Vec<_> = [step.key].into_iter().chain(content_key).collect();
        let mut record = Record::clone(&outcome.record);
        record.redistributable = step.redistributable;
        self.push(&step.label(), &keys, step.host_bound, &record, &outcome.tree);
    }

    pub fn push(&self, label: &str, keys: &[Key], host_bound: bool, record: &Record, tree: &StoredTree) {
        let Some(signer) = self.settings.signer.as_ref().filter(|_| self.pushes.lock().seen.insert(keys[0])) else {
            return;
        };
        let hold_back = |reason: String| {
            self.pushes.lock().held_back.entry(reason).or_default().insert(label.to_owned());
        };
        let Some(keys) = keys.iter().map(|key| self.shared_key(*key, host_bound)).collect::<Option<Vec<_>>>() else {
            return hold_back(
                "built with this machine's compilers; machines that set the same FORGE_HOST_ID share such results"
                    .into(),
            );
        };
        if record.maker == Maker::Resumed && !self.pushes.lock().take_resumed {
            return hold_back("from a resumed build; `forge push --resumed` pushes such results".into());
        }
        for (cache, pushed) in self.services.caches.push(self.store(), &keys, record, tree, signer) {
            match pushed {
                Pushed::Uploaded { bytes } => {
                    let mut log = self.pushes.lock();
                    log.uploaded.insert(label.to_owned());
                    log.bytes += bytes;
                }
                Pushed::Present => drop(self.pushes.lock().present.insert(label.to_owned())),
                Pushed::HeldBack => hold_back(format!("not redistributable, and {cache} is not marked private")),
                Pushed::Failed(error) => {
                    let cause = format!("{cache}: {}", crate::report::describe(&error));
                    self.pushes.lock().failed.entry(cause).or_default().insert(label.to_owned());
                }
            }
        }
    }

    /// Pushes the plan's results that the store has, and gives the steps of its prefix that have none.
    pub fn push_stored<'a>(&self, plan: &'a Plan) -> Result<Vec<&'a Arc<Step>>, BuildError> {
        let recipes: Vec<_> = plan.steps().into_iter().filter(|step| step.layer().is_none()).collect();
        let push = |step: &&Arc<Step>| {
            let Some((record, tree)) = self.store().result(step.key)? else {
                return Ok::<_, BuildError>(Some(step.key));
            };
            self.push_result(step, &Outcome { tree, record: Arc::new(record), provenance: super::Provenance::Stored });
            Ok(None)
        };
        let absent: HashSet<_> = parallel::try_map(&recipes, QUESTIONS, push)?.into_iter().flatten().collect();
        Ok(plan.members().into_iter().filter(|step| absent.contains(&step.key)).collect())
    }

    /// Fetches and pushes every download and base of the plan, so that it can be built again from
    /// the cache alone.
    pub fn push_sources(&self, plan: &Plan) -> Result<(), BuildError> {
        let steps = plan.steps();
        let downloads = |step: &&Arc<Step>| match step.layer() {
            None => self.downloads(&step.recipe, &step.sources),
            Some(_) => {
                self.push_result(step, &self.realize(step)?);
                Ok(self.image_env(step)?.1.into_iter().map(|key| (key, step.redistributable)).collect())
            }
        };
        let mut all = parallel::try_map(&steps, QUESTIONS, downloads)?;
        all.extend(
            plan.test
                .iter()
                .map(|test| self.downloads(&plan.root.recipe, &test.sources))
                .collect::<Result<Vec<_>, _>>()?,
        );
        let mut may_share = BTreeMap::new();
        all.into_iter().flatten().for_each(|(key, allowed)| *may_share.entry(key).or_insert(true) &= allowed);
        let push = |(key, allowed): &(Key, bool)| {
            if let Some((mut record, tree)) = self.store().result(*key)? {
                record.redistributable = *allowed;
                self.push(&record.name, &[*key], false, &record, &tree);
            }
            Ok(())
        };
        parallel::try_map(&Vec::from_iter(may_share), QUESTIONS, push).map(drop)
    }

    /// The keys under which caches hold the results that `plan` can use.
    pub fn shared_keys(&self, plan: &Plan) -> Vec<Key> {
        plan.steps().into_iter().filter_map(|step| self.shared_key(step.key, step.host_bound)).collect()
    }

    /// What would have to be made for `roots` by a machine with an empty store, each after its
    /// inputs. Nothing is downloaded.
    pub fn missing_from_caches<'a>(&self, roots: &[&'a Arc<Step>]) -> Vec<Missing<'a>> {
        let caches = &self.services.caches;
        let mut held = HashMap::new();
        let wanted = loop {
            let wanted = reachable(roots.iter().copied(), |step| {
                let inputs = step.inputs().filter(|_| held.get(&step.key) == Some(&false)).map(|(_, input)| input);
                step.needs.iter().chain(inputs.filter(|input| input.layer().is_none())).collect()
            });
            let new: Vec<_> = wanted.iter().filter(|step| !held.contains_key(&step.key)).collect();
            if new.is_empty() {
                break wanted;
            }
            let ask = |step: &&&Arc<Step>| {
                (step.key, self.ask_caches(step.key, step.host_bound).iter().any(|record| caches.holds(record.tree)))
            };
            held.extend(parallel::map(&new, QUESTIONS, ask));
        };

        let (mut missing, mut listed) = (Vec::new(), HashSet::new());
        let mut nearest_builds = HashMap::<Key, BTreeSet<(usize, &str)>>::new();
        for step in wanted {
            let mut before: BTreeSet<_> =
                step.edges().filter_map(|edge| nearest_builds.get(&edge.closure_key)).flatten().copied().collect();
            let stage = before.last().map_or(0, |(stage, _)| stage + 1);
            let is_build = matches!(step.work, Work::Build(_));
            let can_be_cached = step.redistributable || caches.configs().any(|cache| cache.private);
            if !held[&step.key] && (is_build || (can_be_cached && !step.sources.is_empty())) {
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
}
