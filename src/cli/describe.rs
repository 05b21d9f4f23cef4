//! What forge tells shells, `man` and editors about itself. These commands read no project and
//! make no store.

use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{Args, ValueEnum};
use clap_mangen::roff::{Roff, roman};

use super::{Result, print};
use crate::store::{hand_over, make_directories};

/// Print the completions for a shell
#[derive(Args)]
#[command(after_help = "Examples:
  source <(forge completions bash)
  forge completions fish >~/.config/fish/completions/forge.fish")]
pub struct Completions {
    /// The shell
    shell: clap_complete::Shell,
}

impl Completions {
    pub fn run(self, mut forge: clap::Command) -> Result {
        // The generator panics if a write fails.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut forge, "forge", &mut script);
        print(script)?;
        Ok(ExitCode::SUCCESS)
    }
}

/// Write man pages for forge and each of its commands
#[derive(Args)]
#[command(after_help = "Example:\n  forge man ~/.local/share/man/man1")]
pub struct Man {
    /// Where to write them; it is made if need be
    #[arg(value_name = "DIR")]
    output: PathBuf,
}

impl Man {
    /// A relative path starts at `directory`.
    pub fn run(self, forge: clap::Command, directory: &Path) -> Result {
        let output = directory.join(self.output);
        let mut forge = forge.disable_help_subcommand(true);
        forge.build();
        make_directories(&output)?;
        write_pages(&forge, &output)?;
        Ok(ExitCode::SUCCESS)
    }
}

fn write_pages(command: &clap::Command, directory: &Path) -> io::Result<()> {
    let page = clap_mangen::Man::new(command.clone().after_help(None::<&str>))
        .source(concat!("forge ", env!("CARGO_PKG_VERSION")))
        .manual("forge manual");
    let mut text = Vec::new();
    page.render(&mut text)?;
    examples(command).to_writer(&mut text)?;
    let path = directory.join(page.get_filename());
    fs_err::write(&path, text)?;
    hand_over(&path);
    command.get_subcommands().filter(|it| !it.is_hide_set()).try_for_each(|it| write_pages(it, directory))
}

/// The end of a command's help, with its lines kept apart: clap_mangen would fill them.
fn examples(command: &clap::Command) -> Roff {
    let mut roff = Roff::new();
    roff.control("nf", []);
    for line in command.get_after_help().map(ToString::to_string).unwrap_or_default().lines() {
        match line.strip_suffix(':').filter(|_| !line.contains(' ')) {
            Some(heading) => roff.control("SH", [&*heading.to_uppercase()]).control("nf", []),
            None => roff.text([roman(line.strip_prefix("  ").unwrap_or(line))]),
        };
    }
    roff
}

/// Print the JSON Schema with which editors check and complete a file
#[derive(Args)]
#[command(after_help = "Example:\n  forge schema recipe >recipe.schema.json")]
pub struct Schema {
    /// The kind of file
    kind: FileKind,
}

#[derive(Clone, Copy, ValueEnum)]
enum FileKind {
    /// recipes/NAME.toml
    Recipe,
    /// forge.toml
    Project,
}

impl Schema {
    pub fn run(self) -> Result {
        print(match self.kind {
            FileKind::Recipe => include_str!("../../schemas/recipe.json"),
            FileKind::Project => include_str!("../../schemas/project.json"),
        })?;
        Ok(ExitCode::SUCCESS)
    }
}
