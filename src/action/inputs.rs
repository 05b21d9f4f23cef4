//! What a job is given, and the ways to name it.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::digest::{Fields, Key, TreeId};
use crate::recipe::{Export, Globs};

/// The part that one recipe plays for another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Edge {
    /// In the prefix, for the build and afterwards.
    Need,
    /// In the prefix for the build only.
    BuildNeed,
    /// Its programs run in the job.
    Tool,
    /// Its tree is a source.
    Cut,
    /// The root that the job runs in.
    Base,
}

impl Edge {
    pub const ALL: [Self; 5] = [Self::Need, Self::BuildNeed, Self::Tool, Self::Cut, Self::Base];

    /// As records and `forge why` have it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Need => "need",
            Self::BuildNeed => "build-need",
            Self::Tool => "tool",
            Self::Cut => "from",
            Self::Base => "base",
        }
    }

    /// Whether the job sees the input's needs and exports too, or only its files.
    pub fn brings_needs(self) -> bool {
        match self {
            Self::Need | Self::BuildNeed | Self::Tool => true,
            Self::Cut | Self::Base => false,
        }
    }
}

/// Inputs as the project's files name them.
#[derive(Serialize)]
pub struct Keys<'a> {
    /// The lockfile's `builder`. Under 1, a key can lead to an input that the first release made,
    /// and what is built on that must not answer after an upgrade.
    pub lockfile: u32,
    /// Each source's origin, pin and rules.
    pub sources: Vec<&'a Fields>,
    /// Each direct input in order, by a key that stands for its [`Member`] and all that it needs.
    pub edges: Vec<(Edge, Key)>,
}

/// Inputs as a job finds them.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Trees<B = Base> {
    /// With none, the job runs on the machine itself.
    pub base: Option<B>,
    /// Reshaped and merged.
    pub sources: TreeId,
    /// The prefix, each after its needs.
    pub needs: Vec<Member>,
    /// The names of those that are there for this job only.
    pub build_only: BTreeSet<String>,
    /// Each after its needs.
    pub tools: Vec<Member>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Base {
    pub tree: TreeId,
    /// The variables of its image.
    pub env: BTreeMap<String, String>,
}

/// All that a recipe brings to a prefix. With keys for its files and its needs, it stands for the
/// whole of that prefix.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Member<Files = TreeId, Need = String> {
    pub name: String,
    pub tree: Files,
    pub export: Export,
    /// The paths at which its files win over others'.
    pub overrides: Globs,
    /// The direct ones.
    pub needs: Vec<Need>,
}

impl<B> Trees<B> {
    pub fn new(base: Option<B>, sources: TreeId) -> Self {
        Self { base, sources, needs: Vec::new(), build_only: BTreeSet::new(), tools: Vec::new() }
    }

    pub fn with_base<Other>(self, base: Option<Other>) -> Trees<Other> {
        let Self { base: _, sources, needs, build_only, tools } = self;
        Trees { base, sources, needs, build_only, tools }
    }
}

impl Member {
    /// The places in `members` of all that this one needs, directly or not.
    pub fn all_needs(&self, members: &[Member]) -> BTreeSet<usize> {
        let (mut names, mut places) = (BTreeSet::from_iter(&self.needs), BTreeSet::new());
        for (place, member) in members.iter().enumerate().rev() {
            if names.contains(&member.name) {
                names.extend(&member.needs);
                places.insert(place);
            }
        }
        places
    }
}
