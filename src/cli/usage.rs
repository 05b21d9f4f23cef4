//! Reading the arguments: help that fits a screen, and the next step after a mistake.

use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{Command, CommandFactory, Parser};

use super::Cli;
use crate::document::mask_passwords;
use crate::report::{Failure, describe, listed};

/// Other tools' commands, and what does their job here. They beat a guess from the spelling.
const ELSEWHERE: [(&[&str], &str); 9] = [
    (&["new"], "`forge add` writes a project's first recipe, and `forge init` sets up CMake"),
    (&["install", "sync"], "`forge add` brings a recipe, and `forge build` makes its prefix"),
    (&["clean", "prune", "purge"], "`forge du` shows what uses the disk, and `forge gc` frees it"),
    (&["remove", "rm", "uninstall"], "delete recipes/NAME.toml and .forge/NAME; then `forge lock` and `forge gc`"),
    (&["search"], "`forge list --catalog` shows the built-in recipes"),
    (&["test", "check"], "`forge build NAME` runs the recipe's [test]"),
    (&["fetch", "download"], "`forge lock` pins sources, and `forge build` fetches them"),
    (&["info", "show", "status"], "see `forge list`, `forge why NAME` and `forge inspect NAME`"),
    (&["version"], "`forge --version` prints it"),
];

/// Exits, if the arguments are wrong or ask for help.
pub fn parse() -> Cli {
    Cli::try_parse().unwrap_or_else(|mut error| {
        if matches!(error.kind(), ErrorKind::DisplayHelp | ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand) {
            let mut command = Cli::command();
            command.build();
            error = command.mut_subcommands(with_brief_globals).try_get_matches().err().unwrap_or(error);
        }
        if let Some(tip) = tip(&error) {
            error.remove(ContextKind::SuggestedSubcommand);
            error.remove(ContextKind::SuggestedArg);
            error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
        }
        for kind in [ContextKind::InvalidArg, ContextKind::InvalidSubcommand, ContextKind::InvalidValue] {
            if let Some(ContextValue::String(given)) = error.get(kind) {
                error.insert(kind, ContextValue::String(mask_passwords(given)));
            }
        }
        error.exit()
    })
}

/// Reads an option's value. clap shows only an error's text, so the hints are put below it.
pub fn value<T: std::str::FromStr<Err: Failure>>(text: &str) -> Result<T, String> {
    text.parse().map_err(|error| describe(&error))
}

/// Names the global options, where describing them would push a command's own off the screen.
fn with_brief_globals(command: Command) -> Command {
    let globals = command.get_arguments().filter(|arg| arg.is_global_set());
    let names = listed(globals.filter_map(|arg| Some(format!("--{}", arg.get_long()?))));
    let example = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    command
        .after_help(format!("Global options, which `forge --help` describes:\n  {names}\n\n{example}"))
        .mut_args(|arg| if arg.is_global_set() { arg.hide(true) } else { arg })
        .mut_subcommands(with_brief_globals)
}

fn tip(error: &clap::Error) -> Option<&'static str> {
    let context = |kind| error.get(kind).map(ToString::to_string).unwrap_or_default();
    let usage = context(ContextKind::Usage);
    match error.kind() {
        ErrorKind::InvalidSubcommand => {
            let given = context(ContextKind::InvalidSubcommand);
            let is_top = usage.split_whitespace().nth(2) == Some("[OPTIONS]");
            ELSEWHERE.iter().find(|(names, _)| is_top && names.contains(&&*given)).map(|(_, tip)| *tip)
        }
        ErrorKind::MissingRequiredArgument if usage.contains(" init ") => {
            Some("name the recipe that the project is built against, as in `forge init sdk --needs openvino`")
        }
        ErrorKind::MissingRequiredArgument if context(ContextKind::InvalidArg).starts_with("<NAME>") => {
            Some("`forge list` shows the project's recipes")
        }
        ErrorKind::UnknownArgument
            if usage.contains("[-- <CMD>") && !context(ContextKind::InvalidArg).starts_with('-') =>
        {
            Some("a command and its arguments go after `--`")
        }
        _ => None,
    }
}
