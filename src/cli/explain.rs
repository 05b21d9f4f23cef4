//! `forge log` and `why`: what happened, and what is about to.

use std::collections::BTreeMap;
use std::process::ExitCode;

use clap::Args;
use serde_json::json;

use super::context::{Context, import_as_json};
use super::{Result, print, print_json};
use crate::explain::{self, Cause};
use crate::recipe::Profile;
use crate::report::{Reporter, message};

/// Print the log of a recipe's last build
#[derive(Args)]
#[command(after_help = "Example:\n  forge log hello-openvino | less")]
pub struct Log {
    /// The recipe
    name: String,
    /// Print its test's log instead
    #[arg(long)]
    test: bool,
}

/// Show why a recipe will be built again
#[derive(Args)]
#[command(after_help = "Example:\n  forge why ort-tensorrt --with cuda_archs=90")]
pub struct Why {
    /// The recipe
    name: String,
    /// Print each cause with its old and new values in full, as JSON
    #[arg(long)]
    json: bool,
}

impl Log {
    pub fn run(self, context: &Context) -> Result {
        let (engine, plan) = context.plan_one(&self.name)?;
        let (name, store) = (&self.name, &engine.services.store);
        let (has_table, table, done, path) = if self.test {
            (plan.test.is_some(), "test", "tested", explain::test_log_of(store, &plan))
        } else {
            (plan.root.recipe.build().is_some(), "build", "built", explain::log_of(store, &plan.root)?)
        };
        let path = path.ok_or_else(|| match has_table {
            true => message!("`{name}` has not been {done} here as it stands now")
                .hint(format!("a result from a cache has no log; `forge why {name}` shows what has changed")),
            false => message!("`{name}` has no [{table}], and so no log")
                .hint(format!("`forge graph {name}` shows its needs")),
        })?;
        match std::io::copy(&mut fs_err::File::open(path)?, &mut std::io::stdout()) {
            Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
            Ok(0) => {
                context.terminal.status("Note", &format!("the {table} printed nothing"));
                Ok(ExitCode::SUCCESS)
            }
            _ => Ok(ExitCode::SUCCESS),
        }
    }
}

impl Why {
    pub fn run(self, context: &Context) -> Result {
        let (engine, plan) = context.plan_one(&self.name)?;
        let why = engine.services.history.why(&engine.services.store, &plan)?;
        let imported = plan.steps().into_iter().filter(|step| context.project.imports.label_of(&step.recipe).is_some());
        let imported = BTreeMap::from_iter(imported.map(|step| (step.name(), &step.recipe)));
        if self.json {
            let imports = BTreeMap::from_iter(imported.iter().map(|(name, it)| (name, import_as_json(context, it))));
            let entry = |cause: &Cause| {
                let Cause { recipe, field, old, new } = cause;
                json!({ "recipe": recipe, "field": field, "old": old, "new": new, "summary": cause.to_string() })
            };
            print_json(&json!({
                "name": self.name,
                "profile": Profile::name_of(plan.profile.as_deref()),
                "built": why.unbuilt.is_empty(),
                "unbuilt": why.unbuilt,
                "never-built": why.never_built,
                "causes": why.causes.iter().map(entry).collect::<Vec<_>>(),
                "imports": imports,
            }))?;
            return Ok(ExitCode::SUCCESS);
        }
        for (name, recipe) in imported {
            print(format!("{name} comes from {}\n", context.project.imports.label_of(recipe).unwrap_or_default()))?;
        }
        if why.unbuilt.is_empty() {
            print(format!("{} is built, and nothing differs\n", plan.root.label()))?;
        } else {
            why.causes.iter().try_for_each(|cause| print(format!("{}: {cause}\n", cause.recipe)))?;
            why.never_built.iter().try_for_each(|name| print(format!("{name}: no earlier result is known\n")))?;
        }
        Ok(ExitCode::SUCCESS)
    }
}
