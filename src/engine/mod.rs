//! From steps to trees. The engine looks results up, chooses among them, has an executor make what
//! is missing, and returns a [`Report`].

mod checkouts;
mod choose;
mod compiler_cache;
mod compiling;
mod confirm;
mod error;
mod gather;
mod inputs;
mod lists;
mod lookup;
mod make;
mod marks;
mod missing;
mod realize;
mod report;
mod services;
mod slots;
mod testing;
#[cfg(test)]
pub(crate) mod tests;
mod wanted;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::Path;
use std::process::ExitStatus;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

pub use compiler_cache::{Audience, Compilation, SharedCache, latest_timings};
pub use compiling::{Division, obstacle_to_slicing};
pub use error::EngineError;
pub use gather::{Downloads, holders};
pub use lists::{file_list, is_listable};
pub use lookup::{Stored, stored};
pub use missing::{Missing, missing_from_caches};
pub use report::{Outcome, Provenance, Report};
pub use services::Services;
pub use testing::recorded_pass;

use crate::action::{Action, Declaration, Edge, Task, Trees, key_of};
use crate::ccache::Slice;
use crate::digest::{Key, TreeId};
use crate::exec::{Budget, ExecError, Executor, Resources, Until, Visit, quote};
use crate::host;
use crate::parallel::Semaphore;
use crate::plan::{PinnedSource, Plan, Step, TestStep};
use crate::platform::Platform;
use crate::recipe::Recipe;
use crate::store::StoredTree;
use crate::tree::TreePath;

/// How many builds may be waiting or storing their results, beside those that the job budget runs.
const SPARE_STEPS: usize = 32;
/// How many questions are put to the caches at once.
pub const QUESTIONS: usize = 64;

/// How an [`Engine`] goes about its work. None of this enters a key.
pub struct Settings {
    /// Shared among the builds that run at once.
    pub jobs: usize,
    pub after_failure: AfterFailure,
    pub remains: Remains,
    /// Compile each build that allows it in so many slices first.
    pub slices: Option<u16>,
    pub observer: Option<Arc<dyn Observer>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AfterFailure {
    /// Builds that are running finish, and no other starts.
    Stop,
    KeepGoing,
}

/// What to do with what builds left that failed or were stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Remains {
    /// Go on in their directories.
    Resume,
    /// Start in empty directories, but take the results of builds that were resumed.
    KeepResults,
    /// Make those results again too.
    Discard,
}

/// Hears of results as they come, from any thread, so that a run which is cut short has shared them.
pub trait Observer: Send + Sync {
    /// Not for a base, unless it was asked for.
    fn result(&self, step: &Step, outcome: &Outcome);

    fn pass(&self, plan: &Plan, outcome: &Outcome);

    /// Before each build or slice with a compiler cache.
    fn compiling(&self, cache: &Arc<SharedCache>);

    /// After it, even if it failed.
    fn compiled(&self, cache: &Arc<SharedCache>, end: Compilation);
}

/// One for a run. Any number of threads may use it.
pub struct Engine {
    pub services: Arc<Services>,
    executor: Box<dyn Executor>,
    settings: Settings,
    budget: Budget,
    open_steps: Semaphore,
    /// Held by the thread that is restoring or making a step's tree.
    busy: Mutex<HashMap<Key, Arc<Mutex<()>>>>,
    /// What could not be made is not tried again.
    failures: Mutex<HashMap<Key, Arc<EngineError>>>,
    /// The resumed results that this run has forgotten, by their steps.
    discarded: Mutex<HashSet<(Key, TreeId)>>,
    first_failure: OnceLock<Arc<EngineError>>,
    /// The most work that each step has taken.
    provenances: Mutex<HashMap<Key, Provenance>>,
    wanted: wanted::Wanted,
}

impl Engine {
    pub fn new(services: Arc<Services>, executor: Box<dyn Executor>, settings: Settings) -> Self {
        Self {
            budget: Budget::new(settings.jobs, host::memory),
            open_steps: Semaphore::new(settings.jobs + SPARE_STEPS),
            busy: Mutex::default(),
            failures: Mutex::default(),
            discarded: Mutex::default(),
            first_failure: OnceLock::new(),
            provenances: Mutex::default(),
            wanted: wanted::Wanted::default(),
            services,
            executor,
            settings,
        }
    }

    /// Gets the trees of `roots` and of all they need, side by side. The report has each failure.
    pub fn realize(&self, roots: &[&Arc<Step>]) -> Result<Report, EngineError> {
        let is_result = |step: &Step| step.layer().is_none() || roots.iter().any(|root| root.key == step.key);
        realize::run(self, roots, &is_result)
    }

    /// Learns, before [`Engine::realize`], that the plan's test may run, so that its base is pulled only once.
    pub fn expect_test(&self, plan: &Plan) {
        plan.test.iter().flat_map(TestStep::inputs).for_each(|(_, input)| self.wanted.note_test(input));
    }

    /// Runs the plan's `[test]` against its prefix, composed at `prefix`, unless it has passed on those trees.
    pub fn test(&self, plan: &Plan, report: &Report, prefix: &Path) -> Result<(), EngineError> {
        testing::test(self, plan, report, prefix)
    }

    /// Compiles one slice of the plan's root into its compiler cache. What it is built from is got first.
    pub fn slice(&self, plan: &Plan, slice: Slice, division: Division) -> Result<(), EngineError> {
        compiling::slice(self, plan, slice, division)
    }

    /// Runs the step's CMake build until it is configured. Its inputs are got first, and nothing of its own is filed.
    pub fn configure_only(&self, step: &Step) -> Result<(), EngineError> {
        let Some(stage) = step.stage() else { return Ok(()) };
        let action = make::action(self, step, stage, &self.realize_inputs(step.inputs())?)?;
        // The whole build's log, and the directory of one that was stopped, stay as they are.
        let own = key_of("configuration", &inputs::workspace(step, stage));
        let resources = Resources { log: own, workspace: own, ..self.resources(step) };
        self.executor.run(&action, Resources { verb: "Configuring", until: Until::Configured, ..resources })?;
        Ok(())
    }

    /// Makes the step's tree again, and gives the paths at which it differs from the first.
    pub fn check(&self, step: &Arc<Step>) -> Result<Vec<TreePath>, EngineError> {
        // With the step among them, the inputs are the builds that its result was made from.
        let report = self.realize_inputs(step.inputs().chain([(Edge::Need, step)]))?;
        let (first, second) = (&report.get(step)?.tree, make::again(self, step, &report)?);
        let paths = first.iter().chain(second.iter()).map(|(path, _)| path);
        let differing: BTreeSet<_> = paths.filter(|path| first.get(path) != second.get(path)).collect();
        Ok(differing.into_iter().cloned().collect())
    }

    /// Runs a build whose result is what its build system reported. Nothing is filed.
    pub fn configure(&self, step: &Step) -> Result<StoredTree, EngineError> {
        let Some(stage) = step.stage() else { return Ok(self.services.nothing()?) };
        let action = make::action(self, step, stage, &self.realize_inputs(step.inputs())?)?;
        Ok(self.executor.run(&action, Resources { verb: "Configuring", ..self.resources(step) })?.tree)
    }

    /// Whether jobs run in a sandbox. The executor admits one that has no host only then.
    pub fn has_sandbox(&self) -> bool {
        self.executor.admit(&Declaration::new(Task::Shell, Platform::HOST), "").is_ok()
    }

    /// A person's shell where the recipe builds. With no `prefix`, the recipe is itself a base.
    pub fn enter(
        &self,
        plan: &Plan,
        report: &Report,
        prefix: Option<&Path>,
        visit: &Visit,
    ) -> Result<ExitStatus, EngineError> {
        let (root, stage) = (&plan.root, plan.shell());
        if stage.base.is_some() {
            self.executor.admit(&stage.declared, root.name())?;
        }
        let needs = prefix.map(|_| report.prefix([root])).transpose()?.unwrap_or_default();
        let tools = self.realize_inputs(stage.inputs())?.prefix(&stage.tools)?;
        let base = stage.base.as_ref().map(|base| inputs::base(self, base)).transpose()?;
        let inputs = Trees { needs, tools, ..Trees::new(base, self.services.nothing()?.id()) };
        let resources = Resources { prefix, ..self.resources(root) };
        Ok(self.executor.enter(&Action { declared: stage.declared, inputs }, resources, visit)?)
    }

    /// A person's shell in the directory of the step's build that failed or was stopped.
    pub fn enter_failed(&self, step: &Step, visit: &Visit) -> Result<ExitStatus, EngineError> {
        let stopped = step.stage().filter(|stage| self.executor.has_stopped_build(inputs::workspace(step, stage)));
        let stage = stopped.ok_or_else(|| ExecError::NoFailedBuild { recipe: step.name().to_owned() })?;
        let action = make::action(self, step, stage, &self.realize_inputs(step.inputs())?)?;
        let cache = SharedCache::open_if_used(&self.services, step, None)?;
        let memory = step.recipe.build().and_then(|build| build.memory_per_job);
        let resources = Resources {
            jobs: self.settings.jobs.min(self.budget.jobs_in_memory(memory, 0)),
            workspace: inputs::workspace(step, stage),
            compiler_cache: cache.as_ref().map(|cache| &cache.local),
            ..self.resources(step)
        };
        Ok(self.executor.enter(&action, resources, visit)?)
    }

    /// The root of a base, which no observer hears of.
    pub fn base(&self, base: &Arc<Step>) -> Result<Outcome, EngineError> {
        realize::run(self, &[base], &|_| false)?.get(base).cloned()
    }

    /// Runs a task of the recipe `name` in the bare `base`, with `sources` if it has any. Nothing is filed.
    pub fn run_in_base(
        &self,
        name: &str,
        base: &Arc<Step>,
        task: Task,
        sources: Option<&StoredTree>,
    ) -> Result<StoredTree, EngineError> {
        let declared = Arc::new(Declaration::new(task, base.platform));
        self.executor.admit(&declared, name)?;
        let sources = sources.cloned().map_or_else(|| self.services.nothing(), Ok)?.id();
        let action = Action { declared, inputs: Trees::new(Some(inputs::base(self, base)?), sources) };
        Ok(self.executor.run(&action, Resources { name, ..self.resources(base) })?.tree)
    }

    /// One source of `recipe`, reshaped.
    pub fn source(&self, recipe: &Recipe, source: &PinnedSource) -> Result<StoredTree, EngineError> {
        let cuts = self.realize_inputs(source.cut().map(|cut| (Edge::Cut, cut)).into_iter())?;
        Ok(gather::all(self, recipe, std::slice::from_ref(source), &cuts)?.tree)
    }

    /// Fetches every download and base of the plan.
    pub fn downloads<'a>(&self, plan: &'a Plan) -> Result<Vec<Downloads<'a>>, EngineError> {
        gather::downloads(self, plan)
    }

    /// How many results this run has come by in each way.
    pub fn tally(&self) -> BTreeMap<Provenance, usize> {
        let mut tally = BTreeMap::new();
        self.provenances.lock().values().for_each(|provenance| *tally.entry(*provenance).or_default() += 1);
        tally
    }

    /// Bases are left for the job that turns out to need them.
    fn realize_inputs<'a>(&self, inputs: impl Iterator<Item = (Edge, &'a Arc<Step>)>) -> Result<Report, EngineError> {
        let steps: Vec<_> = inputs.filter(|(edge, _)| *edge != Edge::Base).map(|(_, step)| step).collect();
        realize::run(self, &steps, &|step| step.layer().is_none())
    }

    fn resources<'a>(&self, step: &'a Step) -> Resources<'a> {
        let variant = step.variant().into_iter().map(|(name, value)| format!(" --with {name}={}", quote(&value)));
        let choices = variant.chain(step.profile().map(|it| format!(" --profile {}", it.name))).collect();
        Resources { choices, ..Resources::new(step.name(), step.job_label(), step.key, self.settings.jobs) }
    }

    /// Does `work` while no other thread does any for `key`.
    fn alone<T>(&self, key: Key, work: impl FnOnce() -> T) -> T {
        let turn = self.busy.lock().entry(key).or_default().clone();
        let _turn = turn.lock();
        work()
    }

    /// A step that is cancelled fails with what cancelled it.
    fn note_failure(&self, error: EngineError) -> Arc<EngineError> {
        if let EngineError::Shared(noted) = error {
            return noted;
        }
        let (cancelled, error) = (matches!(error, EngineError::Cancelled { .. }), Arc::new(error));
        let first = self.first_failure.get_or_init(|| error.clone());
        if cancelled { first.clone() } else { error }
    }

    fn check_not_cancelled(&self, step: &Step) -> Result<(), EngineError> {
        if self.settings.after_failure == AfterFailure::Stop && self.first_failure.get().is_some() {
            return Err(EngineError::Cancelled { recipe: step.name().to_owned() });
        }
        Ok(())
    }
}
