//! `forge build`, and the building that other commands begin with.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Instant;

use clap::Args;
use serde_json::json;

use super::context::{Context, Selection, Variants};
use super::{Result, cache, exit_code, print, print_json, table};
use crate::build::{AfterFailure, Builder, Plan, Provenance, Settings};
use crate::parallel;
use crate::prefix::{self, Prefix};
use crate::report::{Reporter, count};

/// Build recipes, and print the path of each one's prefix
#[derive(Args)]
#[command(after_help = "Example:\n  forge build ort-tensorrt --with cuda_archs=89,90")]
pub struct Build {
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
    /// Push each result to the caches as it finishes
    #[arg(long)]
    push: bool,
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

/// One recipe, built and composed.
pub struct Built {
    pub builder: Builder,
    pub plan: Plan,
    /// A base has none.
    pub prefix: Option<Prefix>,
}

impl Built {
    /// Builds `name` for a command that goes on to use it.
    pub fn new(context: &Context, name: &str) -> Result<Self> {
        Self::finished_by(context, name, |builder, plan, prefix| Ok(prefix::test(builder, plan, prefix)?))
    }

    /// Leaves out the recipe's `[test]`, for a command that helps to find why it fails.
    pub fn untested(context: &Context, name: &str) -> Result<Self> {
        Self::finished_by(context, name, |_, _, _| Ok(()))
    }

    fn finished_by(context: &Context, name: &str, test: fn(&Builder, &Plan, &Prefix) -> Result<()>) -> Result<Self> {
        let started = Instant::now();
        let selections = context.select(&[name.to_owned()], Variants::Default)?;
        let (builder, pins) = (context.builder(context.settings())?, context.pins()?);
        builder.check_compilers(&selections[0].graph)?;
        let plan = context.plan(&builder, &pins, &selections)?.remove(0);
        builder.realize_all(&[&plan.root])?;
        let prefix = compose(context, &builder, &selections[0], &plan, None)?;
        pins.save(&[])?;
        prefix.iter().try_for_each(|prefix| test(&builder, &plan, prefix))?;
        if builder.tally().keys().any(|provenance| *provenance != Provenance::Stored) {
            report_finished(context, &builder, started);
        }
        Ok(Self { builder, plan, prefix })
    }

    pub fn prefix(&self) -> Result<&Prefix> {
        let name = self.plan.root.name();
        Ok(self
            .prefix
            .as_ref()
            .ok_or_else(|| format!("`{name}` is a base, and has no prefix\nhint: `forge shell {name}` enters it"))?)
    }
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
        let selections = context.select(&names, Variants::of_flag(self.matrix))?;
        let builder = context.builder(Settings {
            after_failure: if self.keep_going || self.matrix { AfterFailure::KeepGoing } else { AfterFailure::Stop },
            resume: self.resume,
            signer: self.push.then(|| context.signer()).transpose()?,
            ..context.settings()
        })?;
        let pins = context.pins()?;
        self.prefix.as_deref().map(prefix::check_replaceable).transpose()?;
        selections.iter().try_for_each(|selection| builder.check_compilers(&selection.graph))?;
        let plans = context.plan(&builder, &pins, &selections)?;
        builder.realize_all(&plans.iter().map(|plan| &plan.root).collect::<Vec<_>>())?;
        if plans.iter().all(|plan| builder.realize_closure([&plan.root]).is_ok()) {
            pins.save(&[])?;
        }

        let jobs: Vec<_> = selections.iter().zip(&plans).collect();
        let results = parallel::map(&jobs, context.settings().jobs, |(selection, plan)| {
            self.finish(context, &builder, selection, plan)
        });
        let mut shown = BTreeSet::new();
        for error in results.iter().filter_map(|result| result.as_ref().err()) {
            if shown.insert(crate::report::describe(&**error)) {
                context.terminal.error(&**error);
            }
        }
        if self.matrix {
            context.terminal.line(results_table(&builder, &jobs, &results).trim_end());
        }
        let pushed = !self.push || cache::report_pushes(context, &builder);
        if shown.is_empty() {
            report_finished(context, &builder, started);
        }
        self.print(&builder, &jobs, &results)?;
        Ok(exit_code(shown.is_empty() && pushed))
    }

    /// Gives the path of the prefix or, for a base, of its root.
    fn finish(&self, context: &Context, builder: &Builder, selection: &Selection, plan: &Plan) -> Result<Finished> {
        let prefix = compose(context, builder, selection, plan, self.prefix.as_deref())?;
        if self.check {
            let differing = builder.check(&plan.root)?;
            if !differing.is_empty() {
                let files: String = differing.iter().map(|path| format!("\n  {path}")).collect();
                let hint = "look for times, random names or an unordered listing in what makes them";
                let (name, number) = (plan.root.name(), count(differing.len(), "file"));
                return Err(format!(
                    "`{name}` is not reproducible: a second build differs in {number}:{files}\nhint: {hint}"
                )
                .into());
            }
            context.terminal.status("Checked", &format!("{}: a second build gives the same files", plan.root.label()));
        }
        Ok(match prefix {
            Some(prefix) if self.no_test => Finished::Prefix(Box::new(prefix)),
            Some(prefix) => prefix::test(builder, plan, &prefix).map(|()| Finished::Prefix(Box::new(prefix)))?,
            None => {
                Finished::Base(builder.store().checkout(&builder.realize(&plan.root)?.tree, &plan.root.recipe.label())?)
            }
        })
    }

    fn print(&self, builder: &Builder, jobs: &[(&Selection, &Plan)], results: &[Result<Finished>]) -> Result<()> {
        if !self.json {
            return results.iter().flatten().try_for_each(|finished| print(format!("{}\n", finished.path().display())));
        }
        let entry = |((selection, plan), result): (&(&Selection, &Plan), &Result<Finished>)| {
            let members = builder.realize_closure([&plan.root]).unwrap_or_default();
            let recipes = members.iter().map(|(step, outcome)| {
                json!({ "name": step.name(), "version": step.recipe.version, "key": step.key, "tree": outcome.tree.id(), "status": outcome.provenance })
            });
            let root = members.last().map(|(_, outcome)| outcome);
            json!({
                "name": plan.root.name(),
                "variant": selection.variant(),
                "platform": plan.root.platform,
                "prefix": result.as_ref().ok().map(Finished::path),
                "key": plan.root.key,
                "tree": root.map(|outcome| outcome.tree.id()),
                "status": status(builder, plan, result),
                "recipes": recipes.collect::<Vec<_>>(),
            })
        };
        print_json(&jobs.iter().zip(results).map(entry).collect::<Vec<_>>())
    }
}

enum Finished {
    Prefix(Box<Prefix>),
    Base(PathBuf),
}

impl Finished {
    fn path(&self) -> &Path {
        match self {
            Self::Prefix(prefix) => prefix.path(),
            Self::Base(path) => path,
        }
    }
}

fn compose(
    context: &Context,
    builder: &Builder,
    selection: &Selection,
    plan: &Plan,
    directory: Option<&Path>,
) -> Result<Option<Prefix>> {
    builder.realize_closure([&plan.root])?;
    if plan.root.layer().is_some() {
        return Ok(None);
    }
    let usual = || Ok::<_, std::io::Error>(context.project.state_directory()?.join(selection.directory_name()));
    let prefix = prefix::compose(builder, plan, &directory.map_or_else(usual, |directory| Ok(directory.to_owned()))?)?;
    prefix::warn_if_unloadable(builder, plan, &prefix)?;
    Ok(Some(prefix))
}

/// The most work that any recipe of the prefix took.
fn status(builder: &Builder, plan: &Plan, result: &Result<Finished>) -> &'static str {
    let members = builder.realize_closure([&plan.root]).ok().filter(|_| result.is_ok());
    match members.and_then(|members| members.iter().map(|(_, outcome)| outcome.provenance).min()) {
        None => "failed",
        Some(provenance) => provenance.name(),
    }
}

fn results_table(builder: &Builder, jobs: &[(&Selection, &Plan)], results: &[Result<Finished>]) -> String {
    let row = |((selection, plan), result): (&(&Selection, &Plan), _)| {
        vec![plan.root.name().to_owned(), selection.variant_label(), status(builder, plan, result).to_owned()]
    };
    let header = ["recipe", "variant", "result"].map(str::to_owned).to_vec();
    table(&std::iter::once(header).chain(jobs.iter().zip(results).map(row)).collect::<Vec<_>>())
}

fn report_finished(context: &Context, builder: &Builder, started: Instant) {
    let counts = builder.tally().into_iter().map(|(provenance, number)| match provenance {
        Provenance::Stored => format!("{number} up to date"),
        Provenance::Restored => format!("{number} from a cache"),
        other => format!("{number} {}", other.name()),
    });
    let time = match started.elapsed().as_secs() {
        0..60 => format!("{:.2}s", started.elapsed().as_secs_f64()),
        seconds => humantime::format_duration(std::time::Duration::from_secs(seconds)).to_string(),
    };
    context.terminal.status("Finished", &format!("{} in {time}", counts.collect::<Vec<_>>().join(", ")));
}
