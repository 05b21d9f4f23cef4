//! `forge plan`: the builds that no cache holds, for a CI system to spread over its runners.

use std::collections::{BTreeSet, HashMap};
use std::process::ExitCode;

use clap::Args;
use serde_json::json;

use super::building::warn_of_obstacles;
use super::context::{Context, Variants};
use super::{Result, print};
use crate::ccache::Slice;
use crate::digest::TreeId;
use crate::engine::{Missing, latest_timings, missing_from_caches};
use crate::exec::quote;
use crate::plan::Step;
use crate::platform::Platform;
use crate::recipe::{Graph, Profile, Variant};
use crate::report::{Reporter, listed, message};

/// Print the builds that no cache holds, as a CI matrix in JSON
#[derive(Args)]
#[command(after_help = "Example:\n  echo \"matrix=$(forge plan ci --stage 0)\" >>\"$GITHUB_OUTPUT\"")]
pub struct Plan {
    /// The recipes that are wanted [default: all, in every variant]
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Take the default variant alone, rather than every variant of a [matrix]
    #[arg(long, conflicts_with = "matrix")]
    no_matrix: bool,
    /// Take every variant, which is the default
    #[arg(long, hide = true)]
    matrix: bool,
    /// Print one stage alone; stage 0 can start now, and each later one waits for the one before
    #[arg(long, value_name = "N")]
    stage: Option<usize>,
    /// Divide each long build into N slices, which come a stage before it
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=i64::from(Slice::MOST)))]
    shards: Option<u16>,
    /// The output is always JSON
    #[arg(long, hide = true)]
    json: bool,
}

impl Plan {
    pub fn run(self, context: &Context) -> Result {
        // An import's recipes are its own CI's to build, unless they are all that there is.
        let names = if self.names.is_empty() { context.project.own_names()? } else { self.names.clone() };
        let selections = context.select(&context.or_all(&names)?, Variants::of_flag(!self.no_matrix))?;
        let engine = context.engine()?;
        let plans = context.plan(&engine, &context.pins()?, &selections)?;
        let missing = missing_from_caches(&engine.services, &plans, self.shards.filter(|count| *count > 1))?;
        let is_asked_for = |step: &&Step| plans.iter().any(|plan| plan.root.key == step.key);
        if self.shards.is_some_and(|count| count > 1) {
            warn_of_obstacles(context, missing.iter().map(|missing| &**missing.step).filter(is_asked_for));
        }
        let unshared = missing.iter().map(|missing| missing.step).filter(|step| !engine.services.may_be_cached(step));
        let unshared: BTreeSet<_> = unshared.map(|step| step.label()).collect();
        if engine.services.caches.is_empty() {
            context.terminal.warn(
                &message!("there is no cache, so everything is missing")
                    .hint("add a [[cache]] to forge.toml, or set FORGE_CACHE"),
            );
        } else if !unshared.is_empty() {
            context.terminal.warn(
                &message!("no cache is given {}, so every runner builds its own", listed(&unshared))
                    .hint("host builds take a FORGE_HOST_ID, and what is not redistributable takes a private cache"),
            );
        }
        let entries = missing.iter().filter(|missing| self.stage.is_none_or(|stage| missing.stage == stage));
        let mut timings = HashMap::new();
        let mut entry = |missing: &Missing| {
            // Asked once, so that all slices of a build get the same answer.
            let ask = || latest_timings(&engine.services, missing.step);
            matrix_entry(
                context,
                missing,
                missing.slice.and_then(|_| *timings.entry(missing.step.key).or_insert_with(ask)),
            )
        };
        let entries: Vec<_> = entries.map(&mut entry).collect();
        print(format!("{}\n", json!({ "include": entries })))?;
        Ok(ExitCode::SUCCESS)
    }
}

/// With the arguments of the `forge build` that makes this very step.
fn matrix_entry(context: &Context, missing: &Missing, timings: Option<TreeId>) -> serde_json::Value {
    let step = missing.step;
    let with = options_to_give(context, step);
    let mut args = vec![step.name().to_owned()];
    args.extend(with.iter().flat_map(|(name, value)| ["--with".to_owned(), format!("{name}={}", value.as_typed())]));
    let profile = Profile::name_of(step.recipe.profile.as_deref());
    // A tool is built in `release`, whatever FORGE_PROFILE the runners have.
    if step.recipe.profile.is_some() || context.profile_name().is_some() {
        args.extend(["--profile".to_owned(), profile.to_owned()]);
    }
    if step.platform != Platform::HOST {
        args.extend(["--platform".to_owned(), step.platform.to_string()]);
    }
    args.extend(context.global.base.iter().flat_map(|base| ["--base".to_owned(), base.clone()]));
    if let Some(slice) = missing.slice {
        let timings = timings.map_or_else(|| "none".to_owned(), |tree| tree.to_string());
        args.extend(["--shard".to_owned(), slice.to_string(), "--timings".to_owned(), timings]);
    }
    let mut entry = json!({
        "name": step.name(),
        "with": with,
        "profile": profile,
        "platform": step.platform,
        "key": step.shown_key(),
        "stage": missing.stage,
        "needs": missing.after,
        "args": args.iter().map(|arg| quote(arg)).collect::<Vec<_>>().join(" "),
    });
    if let Some(slice) = missing.slice {
        entry["shard"] = slice.to_string().into();
    }
    entry
}

/// The step's options that its recipe would not have if it were built alone. One option can bring in
/// recipes with others, so values are given until the graphs agree.
fn options_to_give(context: &Context, step: &Step) -> Variant {
    let mut target =
        context.target_in(step.recipe.profile.clone(), step.name(), Variant::new(), [step.platform, Platform::HOST]);
    target.choices.with.clear();
    loop {
        let graph = Graph::load(&context.project, &target).ok();
        let alone = graph.as_ref().map(Graph::options);
        let given = &mut target.choices.variant;
        let before = given.len();
        for (name, value) in step.options_below() {
            if alone.as_ref().is_none_or(|alone| alone.get(name).is_some_and(|usual| *usual != value)) {
                given.insert(name.to_owned(), value.clone());
            }
        }
        if given.len() == before {
            return target.choices.variant;
        }
    }
}
