//! What a job does.

use serde::{Deserialize, Serialize};

use crate::recipe::{Command, Globs};
use crate::source::apt::deb_file_name;
use crate::source::{AptPin, PipFile};

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[expect(clippy::large_enum_variant, reason = "a declaration is shared, and most are builds")]
pub enum Task {
    /// Gives what it added to the prefix.
    Build(BuildTask),
    /// Runs this script against the prefix, and gives the empty tree.
    Test(String),
    /// Runs this script in the bare base, and gives what it printed as the file [`Task::OUTPUT`].
    Ask(String),
    /// Gives the base with these debs of its sources installed. With no base, it makes a new root.
    InstallDebs(Vec<Deb>),
    Python(PythonTask),
    /// A person gives the commands, so there is no result.
    Shell,
}

impl Task {
    pub const OUTPUT: &str = "output";
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct BuildTask {
    pub name: String,
    pub command: Command,
    pub ccache: bool,
    /// The files of its needs that it may change.
    pub overrides: Globs,
    /// Install roots whose mentions in the result count as mentions of the prefix.
    pub relocate: Vec<String>,
    /// The binaries that are meant for another platform.
    #[serde(default, skip_serializing_if = "Globs::is_empty")]
    pub foreign: Globs,
    /// Whether the result keeps the sources that its debug information names.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub debug_sources: bool,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Deb {
    pub name: String,
    /// Its name among the sources.
    pub file: String,
    /// Each round is configured before the next is unpacked.
    pub round: Option<u32>,
}

impl Deb {
    pub fn all_of(pin: &AptPin) -> Vec<Self> {
        let debs = pin.packages.iter();
        debs.map(|deb| Self { name: deb.name.clone(), file: deb_file_name(deb), round: deb.round }).collect()
    }
}

/// Work for the base's own Python, on files that are among the sources.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PythonTask {
    pub step: PythonStep,
    pub packages: Vec<PipFile>,
    /// Wheels that install or build the packages.
    pub tools: Vec<PipFile>,
}

/// All but the last give what they found out, as `answer.json` and directories of metadata.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PythonStep {
    /// This Python's version, and the packages that it has.
    Installed,
    /// The tools that a source archive lists.
    Declared,
    /// The further tools that those ask for.
    Requested,
    /// The archive's own metadata.
    Describe,
    /// Gives the base with the packages installed.
    Install,
}
