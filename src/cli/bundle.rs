//! `forge bundle`.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;
use serde_json::json;

use super::build::Built;
use super::context::Context;
use super::{Result, bytes, print, print_json};
use crate::prefix::{self, Wishes};
use crate::report::{Reporter, count};

/// Build a recipe, then gather its program and all that it loads, to run without forge
#[derive(Args)]
#[command(after_help = "Example:\n  forge bundle hello-openvino --output hello.tar.gz")]
pub struct Bundle {
    name: String,
    /// A directory, or a .tar.gz, .tar.zst, .tar or .zip [default: beside the prefix]
    #[arg(short, long, value_name = "PATH")]
    output: Option<PathBuf>,
    /// Bundle these programs of the prefix instead of the recipe's
    #[arg(long = "program", value_name = "GLOB")]
    programs: Vec<String>,
    /// Add these files of the prefix
    #[arg(long = "file", value_name = "GLOB")]
    files: Vec<String>,
    /// Leave these out, with what only they need
    #[arg(long, value_name = "GLOB")]
    exclude: Vec<String>,
    #[arg(long)]
    json: bool,
}

impl Bundle {
    pub fn run(self, context: &Context) -> Result {
        let wishes = Wishes { programs: self.programs, files: self.files, exclude: self.exclude.try_into()? };
        let built = Built::new(context, &self.name)?;
        let usual = built.prefix()?.path().with_added_extension("bundle");
        let bundle = prefix::bundle(&built.builder, &built.plan, &wishes, &self.output.unwrap_or(usual))?;
        context.terminal.status(
            "Bundled",
            &format!("{} ({})", count(bundle.tree.files().count(), "file"), bytes(bundle.tree.size())),
        );
        if !bundle.from_host.is_empty() {
            context.terminal.status(
                "Note",
                &format!("parts of the bundle need these from the host: {}", bundle.from_host.join(", ")),
            );
        }
        if self.json {
            let files: Vec<_> = bundle.tree.files().map(|(path, _)| path).collect();
            print_json(
                &json!({ "path": bundle.path, "tree": bundle.tree.id(), "files": files, "from-host": bundle.from_host }),
            )?;
        } else {
            print(format!("{}\n", bundle.path.display()))?;
        }
        Ok(ExitCode::SUCCESS)
    }
}
