//! `forge run`, `env` and `shell`: using a prefix.

use std::ffi::OsString;
use std::process::{ExitCode, ExitStatus};

use clap::{Args, ValueEnum};

use super::building::Built;
use super::context::Context;
use super::{Result, print, print_json};
use crate::exec::{Hardware, Visit};
use crate::prefix::{self, Dialect, Prefix};
use crate::report::{Reporter, message};
use crate::sandbox::become_program;

/// Build a recipe, then run a command in its prefix's environment
#[derive(Args)]
#[command(after_help = "Example:\n  forge run cmake -- cmake --version")]
pub struct Run {
    /// The recipe
    name: String,
    /// The command [default: the program NAME]; if it begins with `-`, arguments for that program
    #[arg(last = true, value_name = "CMD")]
    command: Vec<OsString>,
}

/// Build a recipe, then print its prefix's environment
#[derive(Args)]
#[command(after_help = "Example:\n  eval \"$(forge env openvino)\"")]
pub struct Env {
    /// The recipe
    name: String,
    /// Whom to print it for; `github` is for the file $GITHUB_ENV
    #[arg(long, value_enum, default_value = if cfg!(windows) { "powershell" } else { "sh" }, alias = "format")]
    shell: ShellName,
    /// Print the variables' whole values as JSON
    #[arg(long, conflicts_with = "shell")]
    json: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum ShellName {
    #[value(alias = "bash", alias = "zsh")]
    Sh,
    Fish,
    #[value(alias = "pwsh")]
    Powershell,
    Cmd,
    Github,
}

/// Build a recipe, then run a shell or a command inside its base
#[derive(Args)]
#[command(
    after_help = "Example:\n  forge shell ort-tensorrt -- cmake --build build\n  forge shell ort-tensorrt --failed"
)]
pub struct Shell {
    /// The recipe, or a base
    name: String,
    /// Enter the directory of the recipe's failed build
    #[arg(long)]
    failed: bool,
    /// Bring in this machine's GPUs and their driver
    #[arg(long)]
    gpu: bool,
    /// The command [default: bash, or cmd on Windows]
    #[arg(last = true, value_name = "CMD")]
    command: Vec<OsString>,
}

impl Run {
    pub fn run(mut self, context: &Context) -> Result {
        let built = Built::new(context, &self.name)?;
        let prefix = built.prefix()?;
        if self.command.first().is_none_or(|first| first.as_encoded_bytes().starts_with(b"-")) {
            self.command.insert(0, own_program(prefix, &self.name)?);
        }
        let mut command = std::process::Command::new(&self.command[0]);
        command
            .args(&self.command[1..])
            .envs(prefix.exports().variables(|name| context.env.get(name).map(str::to_owned))?);
        let prefix = prefix.path().to_owned();
        drop(built);
        let (error, program) = (become_program(command, &prefix), self.command[0].display());
        let hint = "the first word after `--` is the program, unless it begins with `-`";
        Err(message!("could not run `{program}`: {error}").hint(hint).into())
    }
}

fn own_program(prefix: &Prefix, name: &str) -> Result<OsString> {
    let directories = std::env::join_paths(prefix.exports().prepend.get("PATH").into_iter().flatten())?;
    let found = which::which_in_global(name, Some(directories)).ok().and_then(|mut programs| programs.next());
    let missing = || {
        message!("the prefix has no program `{name}` for this machine")
            .hint(format!("name a command: `forge run {name} -- CMD`"))
    };
    Ok(found.ok_or_else(missing)?.into())
}

impl Env {
    pub fn run(self, context: &Context) -> Result {
        let exports = Built::new(context, &self.name)?.prefix()?.exports();
        let current = |name: &str| context.env.get(name).map(str::to_owned);
        let dialect = match self.shell {
            _ if self.json => return print_json(&exports.variables(current)?).map(|()| ExitCode::SUCCESS),
            ShellName::Sh | ShellName::Fish if cfg!(windows) => {
                return Err(message!("a Unix shell on Windows keeps its search paths in another form")
                    .hint("use `forge run`")
                    .into());
            }
            ShellName::Sh => Dialect::Sh,
            ShellName::Fish => Dialect::Fish,
            ShellName::Powershell => Dialect::PowerShell,
            ShellName::Cmd => Dialect::Cmd,
            ShellName::Github => Dialect::GitHub,
        };
        print(prefix::print_environment(&exports, dialect, current)?)?;
        Ok(ExitCode::SUCCESS)
    }
}

impl Shell {
    pub fn run(self, context: &Context) -> Result {
        let hardware = if self.gpu { Hardware::WithGpu } else { Hardware::ProcessorsOnly };
        let visit = Visit { command: &self.command, directory: &context.directory, hardware };
        let status = if self.failed {
            let (engine, plan) = context.plan_one(&self.name)?;
            if self.command.is_empty() {
                context.terminal.status(
                    "Note",
                    "$SRC is a copy: `forge build --resume` builds your edits to it, and --clean drops them",
                );
            }
            engine.enter_failed(&plan.root, &visit)?
        } else {
            let Built { engine, plan, report, prefix } = Built::untested(context, &self.name)?;
            engine.enter(&plan, &report, prefix.as_ref().map(Prefix::path), &visit)?
        };
        Ok(code_of(status))
    }
}

fn code_of(status: ExitStatus) -> ExitCode {
    status.code().and_then(|code| u8::try_from(code).ok()).map_or(ExitCode::FAILURE, ExitCode::from)
}
