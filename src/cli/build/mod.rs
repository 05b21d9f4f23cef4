//! `forge build`.

mod built;
mod results;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Instant;

use clap::Args;

pub use built::Built;
use built::{compose, explain_host_builds, report_finished};
use results::Attempt;

use super::context::{Context, Selection, Variants};
use super::{Result, exit_code, print, print_json, push};
use crate::build::{AfterFailure, Builder, Plan, Settings};
use crate::parallel;
use crate::prefix;
use crate::report::{Reporter, count};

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
        let attempts = parallel::map(&jobs, context.settings().jobs, |&(selection, plan)| Attempt {
            selection,
            plan,
            path: self.finish(context, &builder, selection, plan),
        });
        context.terminal.errors(attempts.iter().filter_map(|attempt| attempt.path.as_ref().err()));
        if self.matrix {
            context.terminal.line(results::table(&builder, &attempts).trim_end());
        }
        let pushed = !self.push || push::report_pushes(context, &builder);
        let built = attempts.iter().all(|attempt| attempt.path.is_ok());
        if built {
            report_finished(context, &builder, started);
        }
        if !self.push {
            explain_host_builds(context, &builder, &plans);
        }
        if self.json {
            print_json(&attempts.iter().map(|attempt| attempt.as_json(&builder)).collect::<Vec<_>>())?;
        } else {
            let paths = attempts.iter().filter_map(|attempt| attempt.path.as_ref().ok());
            print(paths.map(|path| format!("{}\n", path.display())).collect::<String>())?;
        }
        Ok(exit_code(built && pushed))
    }

    /// Gives the path of the prefix or, for a base, of its root.
    fn finish(&self, context: &Context, builder: &Builder, selection: &Selection, plan: &Plan) -> Result<PathBuf> {
        let prefix = compose(context, builder, selection, plan, self.prefix.as_deref())?;
        if self.check {
            check(context, builder, plan)?;
        }
        let Some(prefix) = prefix else {
            return Ok(builder.store().checkout(&builder.realize(&plan.root)?.tree, &plan.root.recipe.label())?);
        };
        if !self.no_test {
            prefix::test(builder, plan, &prefix)?;
        }
        Ok(prefix.path().to_owned())
    }
}

fn check(context: &Context, builder: &Builder, plan: &Plan) -> Result<()> {
    let differing = builder.check(&plan.root)?;
    if differing.is_empty() {
        context.terminal.status("Checked", &format!("{}: a second build gives the same files", plan.root.label()));
        return Ok(());
    }
    let files: String = differing.iter().map(|path| format!("\n  {path}")).collect();
    let hint = "look for times, random names or an unordered listing in what makes them";
    let (name, number) = (plan.root.name(), count(differing.len(), "file"));
    Err(format!("`{name}` is not reproducible: a second build differs in {number}:{files}\nhint: {hint}").into())
}
