//! `forge log` and `why`: what happened, and what is about to.

use std::process::ExitCode;

use clap::Args;
use serde_json::json;

use super::context::Context;
use super::{Result, print, print_json};
use crate::build::Cause;

/// Print the log of a recipe's last build
#[derive(Args)]
#[command(after_help = "Example:\n  forge log hello-openvino | less")]
pub struct Log {
    name: String,
    /// Print its test's log instead
    #[arg(long)]
    test: bool,
}

/// Show what differs from the nearest result that a recipe already has
#[derive(Args)]
#[command(after_help = "Example:\n  forge why ort-tensorrt --with cuda_archs=90")]
pub struct Why {
    name: String,
    /// Print each cause with its old and new values in full, as JSON
    #[arg(long)]
    json: bool,
}

impl Log {
    pub fn run(self, context: &Context) -> Result {
        let (builder, plan) = context.plan_one(&self.name)?;
        let (path, what) = match self.test {
            true => (Some(builder.store().log_path(plan.root.test_log_key())).filter(|path| path.exists()), "tested"),
            false => (builder.log_of(&plan.root)?, "built"),
        };
        let hint = "a result from a cache, or one with no [build], has no log";
        let path =
            path.ok_or_else(|| format!("`{}` has not been {what} here as it stands now\nhint: {hint}", self.name))?;
        match std::io::copy(&mut fs_err::File::open(path)?, &mut std::io::stdout()) {
            Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
            _ => Ok(ExitCode::SUCCESS),
        }
    }
}

impl Why {
    pub fn run(self, context: &Context) -> Result {
        let (builder, plan) = context.plan_one(&self.name)?;
        let why = builder.why(&plan)?;
        if self.json {
            let entry = |cause: &Cause| {
                let Cause { recipe, field, old, new } = cause;
                json!({ "recipe": recipe, "field": field, "old": old, "new": new, "summary": cause.to_string() })
            };
            print_json(&json!({
                "name": self.name,
                "built": why.unbuilt.is_empty(),
                "unbuilt": why.unbuilt,
                "never-built": why.never_built,
                "causes": why.causes.iter().map(entry).collect::<Vec<_>>(),
            }))?;
        } else if why.unbuilt.is_empty() {
            print(format!("{} is built, and nothing differs\n", plan.root.label()))?;
        } else {
            why.causes.iter().try_for_each(|cause| print(format!("{}: {cause}\n", cause.recipe)))?;
            why.never_built.iter().try_for_each(|name| print(format!("{name}: this store has no earlier result\n")))?;
        }
        Ok(ExitCode::SUCCESS)
    }
}
