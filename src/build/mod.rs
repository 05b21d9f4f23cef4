//! Turning recipes into trees.
//!
//! A [`Planner`] pins a graph's sources and gives each recipe its key, as a [`Step`]. A [`Builder`]
//! then finds each step's tree: in the store, in a cache, under its content key, or by making it.

mod base;
mod budget;
mod ccache;
mod confirm;
mod error;
mod execute;
mod exports;
mod host;
mod ingredients;
mod log;
mod merge;
mod missing;
mod notices;
mod planner;
mod realize;
mod scene;
mod script;
mod share;
mod sources;
mod step;
mod support;
mod survey;
mod toolchain;
mod why;
mod windows;
mod workspace;

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

pub use error::BuildError;
pub use exports::Exports;
pub use host::Host;
pub use log::Logged;
pub use merge::{Member, MergeError, merge, merge_recipes, patched_for};
pub use missing::Missing;
pub use planner::{Plan, Planner, Refresh, inherit_pins};
pub use realize::{Outcome, Provenance};
pub use scene::{Access, Attendance, PLACES, Scene};
pub use script::{quote, runnable};
pub use share::PushLog;
pub use sources::{Material, PinnedSource};
pub use step::{Stage, Step, TestStep, Work, closure};
pub use toolchain::{Location, toolchain_file};
pub use why::Cause;

use crate::cache::{Caches, SigningKey};
use crate::digest::Key;
use crate::environment::Environment;
use crate::net::Net;
use crate::parallel::Semaphore;
use crate::report::Reporter;
use crate::store::{Record, Store};

/// How many builds may be waiting or storing their results, beside those that the job budget runs.
const SPARE_STEPS: usize = 32;

/// How a [`Builder`] goes about its work. None of this enters a key.
pub struct Settings {
    /// Shared among the builds that run at once.
    pub jobs: usize,
    pub isolation: Isolation,
    pub after_failure: AfterFailure,
    /// Go on in the directory of a build that failed or was stopped.
    pub resume: bool,
    /// With a key, each result is pushed as it is found.
    pub signer: Option<SigningKey>,
    /// Machines with the same id share the results of host builds.
    pub host_id: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Isolation {
    /// Host builds do without namespaces where the machine refuses them, with a warning.
    WherePossible,
    /// `--no-sandbox`.
    None,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AfterFailure {
    /// Builds that are running finish, and no other starts.
    Stop,
    KeepGoing,
}

/// What a build draws on.
pub struct Services {
    pub store: Store,
    pub net: Net,
    pub env: Environment,
    pub caches: Caches,
    pub reporter: Arc<dyn Reporter>,
}

type Slot = Arc<OnceLock<Result<Outcome, Arc<BuildError>>>>;

/// Finds or makes each step's tree once, for any number of plans and threads.
pub struct Builder {
    pub services: Services,
    settings: Settings,
    host: OnceLock<Host>,
    support: support::Support,
    budget: budget::Budget,
    open_steps: Semaphore,
    /// Of the steps that were surveyed and are not yet realized.
    candidates: Mutex<HashMap<Key, survey::Candidates>>,
    outcomes: Mutex<HashMap<Key, Slot>>,
    first_failure: OnceLock<Arc<BuildError>>,
    history: OnceLock<HashMap<String, Vec<Record>>>,
    pushes: Mutex<PushLog>,
    local_files: crate::source::LocalFiles,
}

impl Builder {
    pub fn new(services: Services, settings: Settings) -> Self {
        Self {
            budget: budget::Budget::new(settings.jobs, host::memory),
            open_steps: Semaphore::new(settings.jobs + SPARE_STEPS),
            host: OnceLock::new(),
            support: support::Support::default(),
            candidates: Mutex::default(),
            outcomes: Mutex::default(),
            first_failure: OnceLock::new(),
            history: OnceLock::new(),
            pushes: Mutex::default(),
            local_files: Default::default(),
            services,
            settings,
        }
    }

    pub fn store(&self) -> &Store {
        &self.services.store
    }

    pub fn reporter(&self) -> &dyn Reporter {
        &*self.services.reporter
    }

    pub fn host(&self) -> &Host {
        self.host.get_or_init(|| Host::examine(&self.services.env, self.store()))
    }
}
