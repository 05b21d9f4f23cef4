//! `forge build --shard`, and what keeps a build's objects from other machines.

use std::collections::BTreeSet;

use crate::ccache::Slice;
use crate::cli::context::Context;
use crate::cli::{Result, push};
use crate::engine::{Audience, Division, Engine, Services, obstacle_to_slicing};
use crate::plan::{Plan, Step};
use crate::publish::Publisher;
use crate::report::{Message, Reporter};

/// Reads the value of `--timings`.
pub fn division(text: &str) -> std::result::Result<Division, &'static str> {
    match text.trim() {
        "none" => Ok(Division::InTurn),
        id => id.parse().map(Division::By).map_err(|_| "expected `none`, or the id that `forge plan` printed"),
    }
}

/// Gives whether all that was to be pushed is in the caches.
pub fn compile(
    context: &Context,
    engine: &Engine,
    publisher: Option<&Publisher>,
    plans: &[Plan],
    slice: Slice,
    division: Division,
) -> Result<bool> {
    for Plan { root, .. } in plans {
        let unshared = || publisher.and_then(|_| obstacle_to_sharing(&engine.services, root));
        if let Some(obstacle) = obstacle_to_slicing(root).or_else(unshared) {
            return Err(obstacle.into());
        }
    }
    plans.iter().try_for_each(|plan| engine.slice(plan, slice, division))?;
    let Some(publisher) = publisher else {
        context.terminal.status("Note", "without --push, only builds in this store gain from a slice");
        return Ok(true);
    };
    let log = publisher.log();
    let has_news = !(log.uploaded.is_empty() && log.held_back.is_empty() && log.failed.is_empty());
    Ok(!has_news || push::report_pushes(&context.terminal, &log))
}

/// For the recipes that were asked for in slices, and will be built whole. One with no build of its
/// own only gathers others.
pub fn warn_of_obstacles<'a>(context: &Context, roots: impl Iterator<Item = &'a Step>) {
    let obstacles = roots.filter(|root| root.stage().is_some()).filter_map(obstacle_to_slicing);
    obstacles.collect::<BTreeSet<_>>().iter().for_each(|obstacle| context.terminal.warn(obstacle));
}

/// Said at the start, since the build may take hours.
pub fn warn_of_unsaved_work(context: &Context, services: &Services, plans: &[Plan]) {
    let steps = plans.iter().flat_map(Plan::steps).filter(|step| step.recipe.build().is_some_and(|build| build.ccache));
    let obstacles = steps.filter_map(|step| obstacle_to_sharing(services, step));
    obstacles.collect::<BTreeSet<_>>().iter().for_each(|obstacle| context.terminal.warn(obstacle));
}

fn obstacle_to_sharing(services: &Services, step: &Step) -> Option<Message> {
    let why = Audience::of(step).obstacle(services)?;
    Some(why.after(format!("the objects of `{}` would reach no other machine, because ", step.name())))
}
