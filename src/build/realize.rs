//! Getting a step's tree, by the cheapest way that is right: a record under its recipe key, one
//! under its content key, or making it.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::merge::{merge_recipes, patched_for};
use super::sources::Gathered;
use super::survey::{Candidates, Survey};
use super::why::CONTENT_KEY;
use super::{AfterFailure, BuildError, Builder, Stage, Step, Work, closure};
use crate::digest::{Key, TreeId};
use crate::parallel;
use crate::relocate::{self, InstallRoot};
use crate::store::{Lock, Maker, Record, StoredTree};
use crate::tree::TreePath;

/// A step's result.
#[derive(Clone)]
pub struct Outcome {
    pub tree: StoredTree,
    pub record: Arc<Record>,
    pub provenance: Provenance,
}

/// How this run came by a result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Provenance {
    Built,
    /// Made from its sources, with no build.
    Fetched,
    /// From a cache.
    Restored,
    /// The store had it.
    Stored,
}

impl Provenance {
    pub fn name(self) -> &'static str {
        match self {
            Self::Built => "built",
            Self::Fetched => "fetched",
            Self::Restored => "restored",
            Self::Stored => "stored",
        }
    }
}

impl Builder {
    /// Gets the trees of `roots` and of all they need, side by side. A failure is kept for
    /// [`Builder::realize`] to give.
    pub fn realize_all(&self, roots: &[&Arc<Step>]) -> Result<(), BuildError> {
        let Survey { wanted, after, width } = self.survey(roots)?;
        let push = |index: usize, outcome: Result<Outcome, _>| {
            // A base that files are only cut from is a source, and goes with `push --sources`.
            let step = wanted[index];
            let is_result = step.layer().is_none() || roots.iter().any(|root| root.key == step.key);
            outcome.iter().filter(|_| is_result).for_each(|outcome| self.push_result(step, outcome));
        };
        parallel::in_dependency_order(&after, width, |index| self.realize(wanted[index]), push);
        Ok(())
    }

    /// The step's own tree. Its needs' trees may not have been fetched.
    pub fn realize(&self, step: &Step) -> Result<Outcome, BuildError> {
        let slot = self.outcomes.lock().entry(step.key).or_default().clone();
        let outcome = slot.get_or_init(|| {
            let outcome =
                self.find_or_make(step).and_then(|outcome| self.confirm(step, &outcome.tree).map(|()| outcome));
            self.budget.finish(step.key);
            outcome.map_err(|error| match error {
                BuildError::Shared(shared) => shared,
                own => self.note_failure(own),
            })
        });
        Ok(outcome.clone()?)
    }

    /// The results of `steps` and of all they need, each after its needs.
    pub fn realize_closure<'a>(
        &self,
        steps: impl IntoIterator<Item = &'a Arc<Step>>,
    ) -> Result<Vec<(&'a Arc<Step>, Outcome)>, BuildError> {
        closure(steps).into_iter().map(|step| Ok((step, self.realize(step)?))).collect()
    }

    /// The step's result, if this run has come by it.
    pub(super) fn settled(&self, step: &Step) -> Option<Outcome> {
        self.outcomes.lock().get(&step.key)?.get()?.clone().ok()
    }

    /// Takes for each of `steps`, each after its needs, the result that a build would take from the
    /// store, and makes nothing. Gives those and the other sound results filed under the same keys.
    pub(super) fn settle_from_store<'a>(
        &self,
        steps: &[&'a Arc<Step>],
    ) -> Result<Vec<(&'a Arc<Step>, Outcome)>, BuildError> {
        let mut filed = HashMap::new();
        for step in steps {
            self.outcomes.lock().remove(&step.key);
            filed.insert(step.key, Vec::from_iter(self.store().record(step.key)?));
        }
        let (mut ranked, mut results) = (self.rank(steps, filed), Vec::new());
        for step in steps {
            let needs = closure(step.stage().into_iter().flat_map(|_| &step.needs)).into_iter();
            let needs = needs.map(|need| Some((need.name().to_owned(), self.settled(need)?.tree.id())));
            let Some(needs) = needs.collect::<Option<BTreeMap<_, _>>>() else { continue };
            for record in ranked.remove(&step.key).into_iter().flatten().filter(|record| record.needs == needs) {
                let Some(tree) = self.store().tree(record.tree)? else { continue };
                let outcome = Outcome { tree, record: Arc::new(record), provenance: Provenance::Stored };
                self.outcomes.lock().entry(step.key).or_default().get_or_init(|| Ok(outcome.clone()));
                results.push((*step, outcome));
            }
        }
        Ok(results)
    }

    /// How many results this run has come by in each way.
    pub fn tally(&self) -> BTreeMap<Provenance, usize> {
        let mut tally = BTreeMap::new();
        for outcome in self.outcomes.lock().values().filter_map(|slot| slot.get()?.as_ref().ok()) {
            *tally.entry(outcome.provenance).or_default() += 1;
        }
        tally
    }

    /// Builds the step again, and gives the paths at which the new result differs from the old.
    pub fn check(&self, step: &Step) -> Result<Vec<TreePath>, BuildError> {
        let first = self.realize(step)?.tree;
        let second = match &step.work {
            Work::Sources => self.relocate_sources(step)?,
            Work::Root(layer) => self.prepare_root(step, layer)?,
            Work::Build(stage) => self.execute_again(step, stage)?,
        };
        let paths = first.iter().chain(second.iter()).map(|(path, _)| path);
        let differing: std::collections::BTreeSet<_> =
            paths.filter(|path| first.get(path) != second.get(path)).collect();
        Ok(differing.into_iter().cloned().collect())
    }

    /// A step that is cancelled fails with what cancelled it.
    fn note_failure(&self, error: BuildError) -> Arc<BuildError> {
        let cancelled = matches!(error, BuildError::Cancelled { .. });
        let error = Arc::new(error);
        let first = self.first_failure.get_or_init(|| error.clone());
        if cancelled { first.clone() } else { error }
    }

    pub(super) fn check_not_cancelled(&self, step: &Step) -> Result<(), BuildError> {
        if self.settings.after_failure == AfterFailure::Stop && self.first_failure.get().is_some() {
            return Err(BuildError::Cancelled { recipe: step.name().to_owned() });
        }
        Ok(())
    }

    fn find_or_make(&self, step: &Step) -> Result<Outcome, BuildError> {
        let surveyed = self.candidates.lock().remove(&step.key);
        let Candidates { records, asked_caches } = match surveyed {
            Some(candidates) => candidates,
            None => Candidates { records: Vec::from_iter(self.store().record(step.key)?), asked_caches: false },
        };
        let from_caches =
            std::iter::once_with(|| if asked_caches { Vec::new() } else { self.ask_caches(step.key, step.host_bound) });
        if let Some(outcome) = self.reuse(step, records.into_iter().chain(from_caches.flatten()))? {
            return Ok(outcome);
        }
        self.check_not_cancelled(step)?;
        match &step.work {
            // The downloads have locks of their own, and the rest is too quick to wait for.
            Work::Sources => self.publish(step, self.relocate_sources(step)?, Maker::ThisMachine, None),
            Work::Root(layer) => {
                let _claim = self.claim(step.key, step)?;
                match self.reuse(step, self.store().record(step.key)?)? {
                    Some(outcome) => Ok(outcome),
                    None => self.publish(step, self.prepare_root(step, layer)?, Maker::ThisMachine, None),
                }
            }
            Work::Build(stage) => self.build(step, stage),
        }
    }

    /// The first of `records` whose tree can be had, and which was built against this run's needs.
    fn reuse(&self, step: &Step, records: impl IntoIterator<Item = Record>) -> Result<Option<Outcome>, BuildError> {
        for record in records {
            let (tree, provenance) = match self.store().tree(record.tree)? {
                Some(tree) => (Some(tree), Provenance::Stored),
                None => (self.services.caches.restore(self.store(), record.tree, &step.label())?, Provenance::Restored),
            };
            let Some(tree) = tree else { continue };
            let needs = self.trees_of_needs(step)?;
            let other = needs.iter().find(|(name, tree)| record.needs.get(*name) != Some(tree));
            if other.is_some() || needs.len() != record.needs.len() {
                if let Some((name, _)) = other.filter(|_| provenance == Provenance::Restored) {
                    let why = format!("{} from a cache (it was built against another build of {name})", step.label());
                    self.reporter().status("Ignoring", &why);
                }
                continue;
            }
            if record.maker == Maker::Cache
                && self.store().result(step.key)?.is_none_or(|(filed, _)| filed.needs != record.needs)
            {
                self.store().publish(&[step.key], &record)?;
            }
            if record.maker == Maker::Resumed {
                self.reporter().status("Using", &format!("{}, whose build was resumed", step.label()));
            }
            return Ok(Some(Outcome { tree, record: Arc::new(record), provenance }));
        }
        Ok(None)
    }

    fn trees_of_needs<'a>(&self, step: &'a Step) -> Result<Vec<(&'a str, TreeId)>, BuildError> {
        let needs = closure(step.stage().into_iter().flat_map(|_| &step.needs));
        needs.into_iter().map(|need| Ok((need.name(), self.realize(need)?.tree.id()))).collect()
    }

    fn build(&self, step: &Step, stage: &Stage) -> Result<Outcome, BuildError> {
        self.check_can_build(step, stage)?;
        // The survey passed over the inputs of a step whose record has since proved useless.
        let inputs = step.inputs().filter(|(part, input)| *part != "base" && !self.has_surveyed(input));
        self.realize_all(&inputs.map(|(_, input)| input).collect::<Vec<_>>())?;
        let ingredients = self.ingredients(step, stage)?;
        let content_key = ingredients.content_key(step, stage);
        let _open = self.open_steps.acquire();
        let _claim = self.claim(content_key, step)?;
        if let Some((earlier, tree)) = self.recall(content_key, step.host_bound)? {
            if self.store().record(step.key)?.is_none() {
                self.reporter()
                    .status("Reusing", &format!("{} (its inputs have the same files as before)", step.label()));
            }
            let provenance = if earlier.maker == Maker::Cache { Provenance::Restored } else { Provenance::Stored };
            return Ok(Outcome { provenance, ..self.publish(step, tree, earlier.maker, Some(content_key))? });
        }
        let (tree, maker) = self.execute(step, stage, &ingredients, &self.short_reason(step))?;
        // Without the link, `forge log` only has no log for a recipe key that later reuses this result.
        std::fs::hard_link(self.store().log_path(step.key), self.store().log_path(content_key)).ok();
        self.publish(step, tree, maker, Some(content_key))
    }

    fn claim(&self, key: Key, step: &Step) -> Result<Lock, BuildError> {
        let waiting = || self.reporter().status("Waiting", &format!("for another build of {}", step.label()));
        Ok(self.store().lock(key, waiting)?)
    }

    fn publish(
        &self,
        step: &Step,
        tree: StoredTree,
        maker: Maker,
        content_key: Option<Key>,
    ) -> Result<Outcome, BuildError> {
        let mut record = Record::new(step.kind(), step.name(), tree.id(), super::why::explanation(step));
        content_key.iter().for_each(|key| record.fields.set(CONTENT_KEY, key));
        record.needs = self.trees_of_needs(step)?.into_iter().map(|(name, tree)| (name.to_owned(), tree)).collect();
        (record.redistributable, record.maker) = (step.redistributable, maker);
        self.store().publish(&Vec::from_iter(content_key.into_iter().chain([step.key])), &record)?;
        let provenance = if content_key.is_some() { Provenance::Built } else { Provenance::Fetched };
        Ok(Outcome { tree, record: Arc::new(record), provenance })
    }

    fn relocate_sources(&self, step: &Step) -> Result<StoredTree, BuildError> {
        let Gathered { tree, mut roots } = self.gather(&step.recipe, &step.sources)?;
        roots.extend(declared_roots(step));
        let import = self.store().import()?;
        let relocated = relocate::vendor(&import, &tree, &roots)?;
        Ok(import.commit(relocated)?)
    }

    /// The members' trees as one, with every file that names the prefix patched to name `path`.
    pub(super) fn merged_at(
        &self,
        members: &[(&Arc<Step>, Outcome)],
        path: &std::path::Path,
    ) -> Result<StoredTree, BuildError> {
        let import = self.store().import()?;
        let tree = patched_for(&import, merge_recipes(members)?, path)?;
        Ok(import.commit(tree)?)
    }
}

pub(super) fn declared_roots(step: &Step) -> impl Iterator<Item = InstallRoot> {
    step.recipe.relocate.iter().map(|path| InstallRoot { path: path.clone(), into: TreePath::ROOT })
}
