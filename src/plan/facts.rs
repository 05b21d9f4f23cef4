//! What the planner is told, and what it may have to ask.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{PinnedSource, Step, revision1};
use crate::action::HostFacts;
use crate::digest::Fields;
use crate::platform::Platform;
use crate::recipe::Recipe;
use crate::source::apt::{self, RootPackages};
use crate::source::{ImagePin, Loaded, Pin, Pinned, PipPin, Prefetch, Repository, prefetch};

/// All that decides a graph's steps and is not in its recipes.
pub struct GraphFacts {
    /// The lockfile's `builder`.
    pub lockfile: u32,
    /// One for each node.
    pub nodes: Vec<Facts>,
    /// Of the root's test.
    pub test: Facts,
}

/// Those of one recipe, or of one test.
#[derive(Default)]
pub struct Facts {
    /// One for each source, with its pin if it is of a kind that has one.
    pub sources: Vec<(Loaded, Option<Arc<Pin>>)>,
    /// A base's.
    pub image: Option<ImagePin>,
    pub passed: BTreeMap<String, String>,
    /// For a job that has no base.
    pub host: Option<Arc<HostFacts>>,
}

/// The pin for each [`Question::request`].
pub type Answers = BTreeMap<Fields, Pin>;

/// A pin that can be asked for only once other steps are planned.
pub struct Question {
    /// The recipe that wants it.
    pub user: Arc<Recipe>,
    pub wanted: Wanted,
}

pub enum Wanted {
    Debs(WantedDebs),
    Python {
        unanswered: PipPin,
        below: Arc<Step>,
    },
    /// The downloads that a source lists.
    Prefetch {
        list: Prefetch,
        source: Box<PinnedSource>,
    },
}

pub struct WantedDebs {
    packages: Vec<String>,
    repository: Option<Repository>,
    pub below: Option<Arc<Step>>,
    /// How the lockfile names it.
    name_below: Option<String>,
    platform: Platform,
}

impl WantedDebs {
    pub(super) fn new(
        packages: Vec<String>,
        repository: &Option<Repository>,
        below: &Option<Arc<Step>>,
        platform: Platform,
    ) -> Self {
        let name_below = below.as_deref().map(revision1::name_in_pins);
        Self { packages, repository: repository.clone(), below: below.clone(), name_below, platform }
    }

    pub fn request(&self) -> RootPackages<'_> {
        let (repository, below) = (self.repository.as_ref(), self.name_below.as_deref());
        RootPackages { packages: &self.packages, repository, below, platform: self.platform }
    }
}

impl Question {
    /// What the lockfile is asked for.
    pub fn request(&self) -> Fields {
        match &self.wanted {
            Wanted::Debs(debs) => apt::root_request(&debs.request()),
            Wanted::Python { unanswered, .. } => unanswered.request(),
            Wanted::Prefetch { list, source } => prefetch::request(list, &revision1::source_in_pins(source)),
        }
    }
}
