//! A `[[remote]]` table: another machine, or many, that `--on` can send jobs to.

use std::num::NonZeroU16;
use std::path::PathBuf;

use serde::Deserialize;

use crate::report::{message, through_serde};

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Table")]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(rename = "remote", with = "Table"))]
pub struct RemoteConfig {
    pub name: String,
    pub launcher: Launcher,
    pub slots: usize,
    pub jobs: Option<u16>,
    pub store: Option<PathBuf>,
    pub gpu: bool,
    /// False for one that `--on` did not name, and that joins for its GPU.
    pub takes_builds: bool,
    pub forge: String,
}

/// What starts forge there, with the arguments that the user gave it.
#[derive(Clone, Debug)]
pub enum Launcher {
    Slurm(Vec<String>),
    /// The last is the destination.
    Ssh(Vec<String>),
    /// The first is the program.
    Command(Vec<String>),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(inline))]
struct Table {
    /// What `--on` calls it.
    name: String,
    /// Options for `srun`.
    slurm: Option<Words>,
    /// A destination for `ssh`, or a list of its options and then the destination.
    ssh: Option<Words>,
    /// Any command that runs the command line which follows it, and passes input and output through.
    command: Option<Words>,
    /// How many builds, slices or tests it runs at once; 1 by default.
    slots: Option<NonZeroU16>,
    /// `$JOBS` for each of them; by default, the processors that it is given there.
    jobs: Option<NonZeroU16>,
    /// The store's directory there; by default the usual one.
    store: Option<PathBuf>,
    /// Whether it takes the tests that need a GPU.
    #[serde(default)]
    gpu: bool,
    /// The program there; by default `forge`, from its `PATH`.
    forge: Option<String>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a string or a list of strings")]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(inline))]
enum Words {
    One(String),
    Several(Vec<String>),
}

impl Words {
    fn into_list(self) -> Vec<String> {
        match self {
            Self::One(word) => vec![word.trim().to_owned()],
            Self::Several(words) => words,
        }
    }
}

impl TryFrom<Table> for RemoteConfig {
    type Error = String;

    fn try_from(table: Table) -> Result<Self, String> {
        let name = table.name.trim().to_owned();
        if name.is_empty() {
            return Err(through_serde(message!("this remote has an empty `name`").hint("give it one for --on")));
        }
        let refuse = |what: &str, hint: &str| Err(through_serde(message!("the remote `{name}` {what}").hint(hint)));
        let is_word = |word: Option<&String>| word.is_some_and(|word| !word.is_empty() && !word.starts_with('-'));
        let launcher = match [table.slurm, table.ssh, table.command].map(|words| words.map(Words::into_list)) {
            [Some(options), None, None] => Launcher::Slurm(options),
            [None, Some(words), None] if is_word(words.last()) => Launcher::Ssh(words),
            [None, Some(_), None] => return refuse("has no destination", "end `ssh` with one, such as \"build@box\""),
            [None, None, Some(words)] if is_word(words.first()) => Launcher::Command(words),
            [None, None, Some(_)] => return refuse("has no program", "begin `command` with one"),
            _ => return refuse("needs exactly one of `slurm`, `ssh` and `command`", "`slurm = []` is a plain srun"),
        };
        let forge = table.forge.map_or_else(|| "forge".to_owned(), |program| program.trim().to_owned());
        if !is_word(Some(&forge)) {
            return refuse("has no program for `forge`", "give its path on that machine, or leave the key out");
        }
        let (slots, jobs) = (table.slots.map_or(1, |slots| slots.get().into()), table.jobs.map(NonZeroU16::get));
        Ok(Self { name, launcher, slots, jobs, store: table.store, gpu: table.gpu, takes_builds: true, forge })
    }
}
