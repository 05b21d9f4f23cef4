//! An [`Action`] is all that decides a job, as data. It is what an executor runs, and what a key is
//! the hash of, so a new field is in every key without anyone remembering it.
//!
//! The same declaration goes with three ways to name its inputs:
//!
//! | Inputs | Named by | Hash |
//! |---|---|---|
//! | [`Keys`] | their pins and their own keys | the recipe key, from the project's files alone |
//! | [`Trees<Key>`] | their trees, and the base by its key | the early key, which spares fetching the base |
//! | [`Trees`] | their trees | the content key. This is the action that runs. |

mod inputs;
mod task;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use inputs::{Base, Edge, Keys, Member, Trees};
pub use task::{BuildTask, Deb, PythonStep, PythonTask, Task};

use crate::digest::{Fields, Key};
use crate::lockfile::BUILDER;
use crate::platform::Platform;
use crate::recipe::{Places, ProfileFlags};
use crate::relocate::PREFIX;

/// The paths that templates render. An executor with no sandbox rewrites them.
pub const PLACES: Places = Places { prefix: PREFIX, src: "/forge/src", tools: "/forge/tools" };

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Action<Inputs = Trees> {
    pub declared: Arc<Declaration>,
    pub inputs: Inputs,
}

/// All of an action but its inputs.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Declaration {
    /// Stands for what an executor does with the rest.
    pub revision: u32,
    pub task: Task,
    /// What the job builds for.
    pub platform: Platform,
    /// What it runs on.
    pub build_platform: Platform,
    /// A job in a base has none.
    pub host: Option<Arc<HostFacts>>,
    pub options: BTreeMap<String, String>,
    pub env: BTreeMap<String, String>,
    /// The user's variables that `pass-env` names and that are set. They may be secret.
    pub passed: BTreeMap<String, String>,
    pub gpu: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub profile: Option<Arc<ProfileFlags>>,
    /// The checkouts that it draws on. With them, no key of an ordinary job is one of this job's.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub checkouts: BTreeSet<String>,
}

/// What a job with no base takes from the machine, as far as forge can tell.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HostFacts {
    /// `FORGE_HOST_ID`: the user's word for all the rest.
    pub id: Option<String>,
    pub compilers: Fields,
    /// Those for Linux on another processor, which the keys of revision 1 must not hold.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cross_compilers: Option<Fields>,
    pub paths: Vec<PassedPath>,
    /// Whether a pinned compiler makes any machine as good as this one. There is then no id and no compiler.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_portable: bool,
}

/// A file or directory that a passed variable names.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PassedPath {
    pub variable: String,
    pub named: String,
    /// With its symlinks followed.
    pub real: String,
    /// `None` if it is too large to follow.
    pub contents: Option<Key>,
}

impl Declaration {
    /// For a job on `platform` that takes nothing from a recipe but its task.
    pub fn new(task: Task, platform: Platform) -> Self {
        Self {
            revision: BUILDER,
            task,
            platform,
            build_platform: platform,
            host: None,
            options: BTreeMap::new(),
            env: BTreeMap::new(),
            passed: BTreeMap::new(),
            gpu: false,
            profile: None,
            checkouts: BTreeSet::new(),
        }
    }
}

impl<Inputs: Serialize> Action<Inputs> {
    pub fn key(&self) -> Key {
        key_of("action", self)
    }
}

/// The hash of a whole value. `purpose` keeps equal values of different kinds apart.
pub fn key_of(purpose: &str, value: &impl Serialize) -> Key {
    let json = serde_json::to_vec(&("forge key 2", purpose, value));
    blake3::hash(&json.expect("what is hashed has text for its maps' keys")).into()
}
