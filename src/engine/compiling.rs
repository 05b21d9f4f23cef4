//! Handing a build to the executor with its compiler cache: whole, in slices first, or one slice alone.
//!
//! A slice is an ordinary build that stops after its share of the objects. It leaves only entries in
//! the compiler cache, so it is in no key, and one that is missing costs only time.

use std::sync::Arc;

use super::compiler_cache::{Compilation, Extent, SharedCache, latest_timings, timings_in};
use super::{Engine, EngineError, Remains, checkouts, gather, inputs, make, missing_from_caches};
use crate::action::{Action, key_of};
use crate::ccache::{Slice, Timings};
use crate::digest::TreeId;
use crate::exec::{Keeping, Product, Resources, SLICE_COMMAND, Slicing};
use crate::parallel;
use crate::plan::{Plan, Stage, Step};
use crate::platform::Os;
use crate::recipe::Command;
use crate::report::{Message, message};

/// Why a build runs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    Result,
    /// To compare with the result, and so with nothing that an earlier build left.
    Check,
}

/// The timings that a slice divides the work by. All slices of a build must have the same.
#[derive(Clone, Copy)]
pub enum Division {
    /// Those of the last whole build that the caches have.
    Latest,
    By(TreeId),
    /// None: the objects are dealt out in turn.
    InTurn,
}

/// Why the step cannot be sliced, as far as its recipe tells.
pub fn obstacle_to_slicing(step: &Step) -> Option<Message> {
    let cannot = |why: &str| message!("`{}` cannot be sliced, because {why}", step.name());
    let Some((stage, build)) = step.stage().zip(step.recipe.build()) else {
        return Some(cannot("it has no build").hint("`forge plan --shards N` finds the builds below it that can be"));
    };
    if stage.declared.build_platform.os == Os::Windows {
        Some(cannot("it is built on Windows"))
    } else if !build.ccache {
        Some(cannot("it has no compiler cache for the slices to fill").hint("set ccache = true in [build]"))
    } else if matches!(&build.command, Command::Script(script) if !script.contains(SLICE_COMMAND)) {
        Some(cannot("forge does not know where its script runs Ninja").hint(format!(
            "use [build.cmake], or put `{SLICE_COMMAND} \"$BUILD\"` between configuring that directory and building it"
        )))
    } else {
        None
    }
}

pub(super) fn whole(
    engine: &Engine,
    step: &Step,
    stage: &Stage,
    action: &Action,
    purpose: Purpose,
) -> Result<Product, EngineError> {
    let (services, is_check) = (&engine.services, purpose == Purpose::Check);
    let cache = if is_check { None } else { SharedCache::open_if_used(services, step, None)? };
    let build = Compiling { engine, step, stage, action, cache: cache.as_ref(), purpose };
    build.with_cache(|| {
        if let Some((count, cache)) = engine.settings.slices.zip(build.cache)
            && obstacle_to_slicing(step).is_none()
        {
            build.in_slices(count, &cache.local.timings())?;
        }
        build.run(None)
    })
}

/// Compiles one slice of the plan's root, unless a cache has the result.
pub(super) fn slice(engine: &Engine, plan: &Plan, slice: Slice, division: Division) -> Result<(), EngineError> {
    let (services, step) = (&engine.services, &plan.root);
    if let Some(obstacle) = obstacle_to_slicing(step) {
        return Err(obstacle.into());
    }
    let Some((stage, cache)) = step.stage().zip(SharedCache::open_if_used(services, step, Some(slice))?) else {
        return Ok(());
    };
    let pass_over = || {
        services.reporter.status("Skipping", &format!("slice {slice} of {}: a cache has the result", step.label()));
        // It counts as finished, or else `forge plan` would ask for it again.
        cache.read_journals(services);
        engine.settings.observer.iter().for_each(|observer| observer.compiled(&cache, Compilation::Finished));
        Ok(())
    };
    if !missing_from_caches(services, std::slice::from_ref(plan), None)?.iter().any(|it| it.step.key == step.key) {
        return pass_over();
    }
    engine.executor.admit(&stage.declared, step.name())?;
    let report = engine.realize_inputs(step.inputs())?;
    let sources = gather::all(engine, &step.recipe, &step.sources, &report)?.tree.id();
    let early = Action { declared: stage.declared.clone(), inputs: inputs::of_build(step, stage, sources, &report)? };
    if services.ask_caches(early.key(), step.host_bound).iter().any(|record| services.caches.holds(record.tree)) {
        return pass_over();
    }
    let action = make::with_base(engine, stage, early.inputs)?;
    let timings = timings(engine, step, division)?;
    let build = Compiling { engine, step, stage, action: &action, cache: Some(&cache), purpose: Purpose::Result };
    build.with_cache(|| build.run(Some(Slicing { slice, timings }))).map(drop)
}

fn timings(engine: &Engine, step: &Step, division: Division) -> Result<Timings, EngineError> {
    let tree = match division {
        Division::Latest => latest_timings(&engine.services, step),
        Division::By(tree) => Some(tree),
        Division::InTurn => None,
    };
    let Some(tree) = tree else { return Ok(Timings::default()) };
    Ok(timings_in(&engine.services, tree)?.unwrap_or_else(|| {
        engine.services.reporter.warn(
            &message!("no cache has the timings {}, so this slice may overlap the others", tree.short())
                .hint("the whole build compiles what they leave out"),
        );
        Timings::default()
    }))
}

struct Compiling<'a> {
    engine: &'a Engine,
    step: &'a Step,
    stage: &'a Stage,
    action: &'a Action,
    cache: Option<&'a Arc<SharedCache>>,
    purpose: Purpose,
}

impl Compiling<'_> {
    /// Fills the compiler cache before `work`, and has the observer watch it meanwhile.
    fn with_cache(&self, work: impl FnOnce() -> Result<Product, EngineError>) -> Result<Product, EngineError> {
        let (engine, Some(cache)) = (self.engine, self.cache) else { return work() };
        // Fetching needs no jobs, and may take long.
        cache.fetch(&engine.services)?;
        engine.settings.observer.iter().for_each(|observer| observer.compiling(cache));
        // Noted at once, since the jobs are free already and a push may take long.
        let product = work().map_err(|error| engine.note_failure(error));
        // What a failed build compiled is as good as any.
        let end = if product.is_ok() { Compilation::Finished } else { Compilation::Ended };
        engine.settings.observer.iter().for_each(|observer| observer.compiled(cache, end));
        Ok(product?)
    }

    /// Runs all slices at once, as far as the executor lets them. If one fails through a fault of the
    /// recipe's or the remote's, the whole build will say so.
    fn in_slices(&self, count: u16, timings: &Timings) -> Result<(), EngineError> {
        let run = |&slice: &Slice| match self.run(Some(Slicing { slice, timings: timings.clone() })) {
            Err(EngineError::Exec(error)) => {
                let why = Message::of(&error);
                let why = why.text().lines().next().unwrap_or_default();
                self.engine.services.reporter.warn(&message!("slice {slice} is left to the whole build: {why}"));
                Ok(())
            }
            ran => ran.map(drop),
        };
        parallel::try_map(&Vec::from_iter(Slice::all(count)), count.into(), run).map(drop)
    }

    fn run(&self, slicing: Option<Slicing>) -> Result<Product, EngineError> {
        let Self { engine, step, stage, action, cache, purpose } = *self;
        let (services, slice) = (&engine.services, slicing.as_ref().map(|slicing| slicing.slice));
        // Slices may share a store, with each other and with the whole.
        let own = |key| slice.map_or(key, |slice| key_of("slice", &(key, slice)));
        let reason = match purpose {
            Purpose::Check => "to check it".to_owned(),
            Purpose::Result if slice.is_some() => String::new(),
            Purpose::Result => services.history.short_reason(&services.store, step),
        };
        let memory_per_job = step.recipe.build().and_then(|build| build.memory_per_job);
        let share = engine.budget.acquire(own(step.key), memory_per_job);
        engine.check_not_cancelled(step)?;
        let resources = Resources {
            label: slice.map_or_else(|| step.job_label(), |slice| format!("slice {slice} of {}", step.job_label())),
            reason,
            jobs: share.jobs,
            memory_per_job,
            share: Some(share),
            log: own(step.key),
            workspace: inputs::workspace(step, stage),
            resume: engine.settings.remains == Remains::Resume && purpose == Purpose::Result,
            keeping: checkouts::keeping(step, stage).map(|it| Keeping { is_clean: purpose == Purpose::Check, ..it }),
            compiler_cache: cache.map(|cache| &cache.local),
            slicing,
            from_host: step.recipe.from_host.clone(),
            ..engine.resources(step)
        };
        let product = engine.executor.run(action, resources);
        slice.inspect(|_| engine.budget.finish(own(step.key)));
        let (product, extent) = (product?, if slice.is_some() { Extent::Part } else { Extent::Whole });
        cache.iter().try_for_each(|cache| cache.note_timings(&product.timings, extent))?;
        Ok(product)
    }
}
