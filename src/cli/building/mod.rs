//! `forge build`.

mod built;
mod configuring;
mod results;
mod slicing;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use clap::Args;

pub use built::Built;
use built::{compose, explain_host_builds, report_finished, test};
use results::Attempt;
pub use slicing::warn_of_obstacles;

use super::context::{Context, Selection, Variants, checkouts};
use super::stopping::Stopping;
use super::{Result, exit_code, print, print_json, push, remote, usage};
use crate::ccache::Slice;
use crate::engine::{AfterFailure, Division, Engine, Observer, Remains, Report, Settings};
use crate::host::check_compilers;
use crate::parallel;
use crate::plan::Plan;
use crate::prefix;
use crate::publish::Resumed;
use crate::report::{Reporter, count, message};

/// Build recipes, and print the path of each one's prefix
#[derive(Args)]
#[command(after_help = "Example:\n  forge build ort-tensorrt --with cuda_archs=89,90")]
pub struct Build {
    /// The recipes, of the project or of the catalog
    #[arg(required = true, value_name = "NAME")]
    names: Vec<String>,
    /// Compose the prefix here instead of in .forge/NAME
    #[arg(long, value_name = "DIR", conflicts_with = "matrix")]
    prefix: Option<PathBuf>,
    /// Build every variant of the recipe's [matrix]
    #[arg(long)]
    matrix: bool,
    /// Build again, and list the files that differ
    #[arg(long)]
    check: bool,
    /// Go on in the directory of a build that failed or was stopped
    #[arg(long)]
    resume: bool,
    /// Build from nothing what was resumed, and the checkouts of --source
    #[arg(long, conflicts_with = "resume")]
    clean: bool,
    /// Push each result to the caches as it finishes
    #[arg(long)]
    push: bool,
    /// Save the work and exit with 75 after so long, such as 5h
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    stop_after: Option<Duration>,
    /// Only compile this slice of the build into the compiler cache
    #[arg(long, value_name = "I/N", value_parser = usage::value::<Slice>, conflicts_with_all = ["shards", "matrix", "check", "prefix"])]
    shard: Option<Slice>,
    /// Divide the slices by these timings, as `forge plan` names them
    #[arg(long, hide = true, value_name = "ID", requires = "shard", value_parser = slicing::division)]
    timings: Option<Division>,
    /// Run builds and GPU tests on this [[remote]]
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    on: Vec<String>,
    /// With --on, compile each long build as N slices at once
    #[arg(long, value_name = "N", requires = "on", value_parser = clap::value_parser!(u16).range(1..=i64::from(Slice::MOST)))]
    shards: Option<u16>,
    /// Stop once CMake has configured the build, and make no prefix
    #[arg(long, conflicts_with_all = ["prefix", "check", "resume", "push", "shard", "on", "json"])]
    configure_only: bool,
    /// Start other builds even after one has failed
    #[arg(long)]
    keep_going: bool,
    /// Do not run the recipe's [test]
    #[arg(long)]
    no_test: bool,
    /// Print keys and tree ids too, as JSON
    #[arg(long)]
    json: bool,
}

impl Build {
    pub fn run(self, context: &Context) -> Result {
        let started = Instant::now();
        let mut seen = BTreeSet::new();
        let names: Vec<_> = self.names.iter().filter(|name| seen.insert(*name)).cloned().collect();
        if self.prefix.is_some() && names.len() > 1 {
            let message = "--prefix takes one recipe; to merge several, write a recipe that needs them\n";
            clap::Error::raw(clap::error::ErrorKind::ArgumentConflict, message).exit();
        }
        let sharing = [("--push", self.push), ("--shard", self.shard.is_some()), ("--on", !self.on.is_empty())];
        sharing.iter().filter(|(_, is_given)| *is_given).try_for_each(|(flag, _)| checkouts::refuse(context, flag))?;
        self.clean.then(|| checkouts::start_anew(context)).transpose()?;
        let selections = context.select(&names, Variants::of_flag(self.matrix))?;
        selections.iter().filter(|_| self.configure_only).try_for_each(configuring::admit)?;
        let services = context.services()?;
        let publisher = self.push.then(|| context.publisher(&services, Resumed::HeldBack)).transpose()?.map(Arc::new);
        let after_failure = if self.keep_going || self.matrix { AfterFailure::KeepGoing } else { AfterFailure::Stop };
        let settings = Settings {
            after_failure,
            remains: match (self.resume, self.clean) {
                (true, _) => Remains::Resume,
                (_, true) => Remains::Discard,
                _ => Remains::KeepResults,
            },
            slices: self.shards,
            observer: publisher.clone().map(|publisher| publisher as Arc<dyn Observer>),
            ..context.settings()
        };
        let engine = context.engine_on(remote::chosen(context, &self.on)?, services, settings);
        let _stopping = Stopping::arrange(context, publisher.as_ref(), started, self.stop_after)?;
        let pins = context.pins()?;
        self.prefix.as_deref().map(prefix::check_replaceable).transpose()?;
        selections.iter().try_for_each(|selection| check_compilers(&engine.services.host, &selection.graph))?;
        let plans = context.plan(&engine, &pins, &selections)?;
        if self.configure_only {
            return Ok(exit_code(configuring::run(context, &engine, &selections, &plans, after_failure)));
        }
        if let Some(slice) = self.shard {
            let division = self.timings.unwrap_or(Division::Latest);
            let is_done = slicing::compile(context, &engine, publisher.as_deref(), &plans, slice, division)?;
            self.json.then(|| print("[]\n")).transpose()?;
            return Ok(exit_code(is_done));
        }
        if self.push && self.stop_after.is_some() {
            slicing::warn_of_unsaved_work(context, &engine.services, &plans);
        }
        self.shards.inspect(|_| slicing::warn_of_obstacles(context, plans.iter().map(|plan| &*plan.root)));
        plans.iter().filter(|_| !self.no_test).for_each(|plan| engine.expect_test(plan));
        let report = engine.realize(&plans.iter().map(|plan| &plan.root).collect::<Vec<_>>())?;
        if plans.iter().all(|plan| report.members([&plan.root]).is_ok()) {
            pins.save(&[])?;
        }

        let jobs: Vec<_> = selections.iter().zip(&plans).collect();
        let attempts = parallel::map(&jobs, context.settings().jobs, |&(selection, plan)| Attempt {
            selection,
            plan,
            path: self.finish(context, &engine, selection, plan, &report),
        });
        context.terminal.errors(attempts.iter().filter_map(|attempt| attempt.path.as_ref().err()));
        if self.matrix {
            context.terminal.line(results::table(&report, &attempts).trim_end());
        }
        let pushed = publisher.is_none_or(|publisher| push::report_pushes(&context.terminal, &publisher.log()));
        let built = attempts.iter().all(|attempt| attempt.path.is_ok());
        if built {
            report_finished(context, &engine, started);
        }
        if !self.push {
            explain_host_builds(context, &engine, &plans, &report);
        }
        if self.json {
            print_json(&attempts.iter().map(|attempt| attempt.as_json(&report)).collect::<Vec<_>>())?;
        } else {
            let paths = attempts.iter().filter_map(|attempt| attempt.path.as_ref().ok());
            print(paths.map(|path| format!("{}\n", path.display())).collect::<String>())?;
        }
        Ok(exit_code(built && pushed))
    }

    /// Gives the path of the prefix or, for a base, of its root.
    fn finish(
        &self,
        context: &Context,
        engine: &Engine,
        selection: &Selection,
        plan: &Plan,
        report: &Report,
    ) -> Result<PathBuf> {
        let prefix = compose(context, engine, selection, plan, report, self.prefix.as_deref())?;
        if self.check {
            check(context, engine, plan)?;
        }
        let Some(prefix) = prefix else {
            return Ok(engine.services.store.checkout(&report.get(&plan.root)?.tree, &plan.root.recipe.label())?);
        };
        if !self.no_test {
            test(engine, plan, report, &prefix)?;
        }
        Ok(prefix.path().to_owned())
    }
}

fn check(context: &Context, engine: &Engine, plan: &Plan) -> Result<()> {
    let differing = engine.check(&plan.root)?;
    if differing.is_empty() {
        context.terminal.status("Checked", &format!("{}: a second build gives the same files", plan.root.label()));
        return Ok(());
    }
    let files: String = differing.iter().map(|path| format!("\n  {path}")).collect();
    let hint = match plan.root.is_local() {
        true => "the build that went on after your edits may have missed one; --clean starts it from nothing",
        false => "look for times, random names or an unordered listing in what makes them",
    };
    let (name, number) = (plan.root.name(), count(differing.len(), "file"));
    Err(message!("`{name}` is not reproducible: a second build differs in {number}:{files}").hint(hint).into())
}
