//! Running an [`Action`]. Every job starts here.
//!
//! An executor derives all that a job sees from the action and from the trees that it names, which
//! the caller has put in the store. [`Resources`] say how much of the machine the job may use and
//! where its traces go, and cannot change a result.

mod base;
mod budget;
mod building;
mod ccache;
mod changes;
mod cross;
mod debug_sources;
mod downloads;
mod error;
mod fence;
mod first_line;
mod flags;
mod foreign;
mod isolation;
mod kept;
mod local;
mod log;
mod lost_links;
mod pinned;
mod result;
mod script;
mod setup;
mod slice;
#[cfg(test)]
mod tests;
mod tools;
mod unusable_paths;
mod using;
mod variables;
mod workspace;

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitStatus;

pub use budget::{Budget, Share};
pub use downloads::{Dependency, DependencyKind};
pub use error::ExecError;
pub use isolation::Isolation;
pub use kept::Keeping;
#[cfg(any(test, fuzzing))]
pub(crate) use kept::fuzz;
pub use local::LocalExecutor;
pub use script::{Until, quote};
pub use slice::{SLICE_COMMAND, Slicing};

use crate::action::{Action, Declaration};
use crate::ccache::{CompilerCache, Timings};
use crate::digest::Key;
use crate::recipe::Globs;
use crate::store::StoredTree;

pub trait Executor: Send + Sync {
    /// Refuses, before anything is fetched for it, a job of the recipe `name` that cannot run here.
    fn admit(&self, declared: &Declaration, name: &str) -> Result<(), ExecError>;

    fn run(&self, action: &Action, resources: Resources) -> Result<Product, ExecError>;

    /// Gives a person a shell or a command in the action's surroundings. For a build, those are the
    /// directory that it left when it failed.
    fn enter(&self, action: &Action, resources: Resources, visit: &Visit) -> Result<ExitStatus, ExecError>;

    /// Whether a build that failed or was stopped has left this directory.
    fn has_stopped_build(&self, workspace: Key) -> bool;
}

pub struct Product {
    pub tree: StoredTree,
    /// Whether the job went on from what an earlier one left, which no key covers.
    pub resumed: bool,
    /// Whether the machine's files changed under the job, so that its keys do not stand for what it saw.
    pub is_unkeyed: bool,
    /// Of a Ninja build with a compiler cache.
    pub timings: Timings,
}

impl From<StoredTree> for Product {
    fn from(tree: StoredTree) -> Self {
        Self { tree, resumed: false, is_unkeyed: false, timings: Timings::default() }
    }
}

pub struct Resources<'a> {
    /// The recipe, for errors.
    pub name: &'a str,
    /// The recipe with its version, for status lines.
    pub label: String,
    /// The flags that choose this variant and profile in a command, each after a space.
    pub choices: String,
    /// What a build is announced with.
    pub verb: &'static str,
    /// Why a build runs again, or nothing.
    pub reason: String,
    pub jobs: usize,
    /// For a machine that works out its own number of jobs.
    pub memory_per_job: Option<u64>,
    /// The part of the budget that the jobs are. It is given back as soon as the commands end.
    pub share: Option<Share<'a>>,
    /// What the log is filed under.
    pub log: Key,
    /// Names a build's directory, so that a mended recipe finds it again.
    pub workspace: Key,
    /// Go on in that directory, if a build with the same inputs left it.
    pub resume: bool,
    /// With this, the directory stays for the next build.
    pub keeping: Option<Keeping<'a>>,
    /// With none, a build gets an empty one that is thrown away.
    pub compiler_cache: Option<&'a CompilerCache>,
    /// With this, a build only fills the compiler cache, and gives the empty tree.
    pub slicing: Option<Slicing>,
    /// A build that is only configured gives the empty tree too.
    pub until: Until,
    /// A directory in which the action's needs are composed, for a test or a shell to see them there.
    pub prefix: Option<&'a Path>,
    /// The libraries that a build's result may leave to the machine with no warning.
    pub from_host: Globs,
}

/// What a person wants to run.
pub struct Visit<'a> {
    /// If empty, an interactive bash, or cmd.
    pub command: &'a [OsString],
    /// Shown at its own path, and writable.
    pub directory: &'a Path,
    pub hardware: Hardware,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Hardware {
    ProcessorsOnly,
    WithGpu,
}

impl<'a> Resources<'a> {
    /// For a job that keeps nothing but its log, which is filed under `key`.
    pub fn new(name: &'a str, label: String, key: Key, jobs: usize) -> Self {
        Self {
            name,
            label,
            choices: String::new(),
            verb: "Building",
            reason: String::new(),
            jobs,
            memory_per_job: None,
            share: None,
            log: key,
            workspace: key,
            resume: false,
            keeping: None,
            compiler_cache: None,
            slicing: None,
            until: Until::Installed,
            prefix: None,
            from_host: Globs::default(),
        }
    }
}
