//! What the far side is asked to do, and what it answers.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::action::Action;
use crate::ccache::Timings;
use crate::digest::{Key, TreeId};
use crate::exec::{Isolation, Slicing};
use crate::recipe::Globs;

/// An action, with the [`Resources`](crate::exec::Resources) that mean something on another machine.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Order {
    pub action: Action,
    pub name: String,
    pub label: String,
    pub reason: String,
    pub store: Option<PathBuf>,
    pub isolation: Isolation,
    pub jobs: Option<u16>,
    pub memory_per_job: Option<u64>,
    pub log: Key,
    /// Where the near side keeps the log, for errors to name.
    pub log_path: PathBuf,
    pub workspace: Key,
    pub resume: bool,
    pub compiler_cache: Option<Key>,
    pub slicing: Option<Slicing>,
    pub from_host: Globs,
}

/// A [`Product`](crate::exec::Product), whose tree follows.
#[derive(Serialize, Deserialize)]
pub(super) struct Made {
    pub tree: TreeId,
    pub resumed: bool,
    pub is_unkeyed: bool,
    pub timings: Timings,
}

impl Order {
    pub fn trees(&self) -> BTreeSet<TreeId> {
        let inputs = &self.action.inputs;
        let members = inputs.needs.iter().chain(&inputs.tools).map(|member| member.tree);
        members.chain(inputs.base.as_ref().map(|base| base.tree)).chain([inputs.sources]).collect()
    }
}
