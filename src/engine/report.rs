//! What the engine came to.

use std::collections::HashMap;
use std::sync::Arc;

use super::EngineError;
use crate::action::Member;
use crate::digest::Key;
use crate::plan::{Step, closure};
use crate::store::{Record, StoredTree};
use crate::tree::Tree;

/// The results of some steps and of all they need, or why each has none. They agree with each
/// other: every one was made from the very trees that the others are.
#[derive(Default)]
pub struct Report(pub(super) HashMap<Key, Result<Outcome, Arc<EngineError>>>);

/// A result whose files are in the store.
#[derive(Clone)]
pub struct Outcome {
    pub tree: StoredTree,
    pub record: Arc<Record>,
    /// The recipe key that it is filed under, which for a result of the first release is the former one.
    pub key: Key,
    pub provenance: Provenance,
    /// Set for an image that was only cut, and is filed nowhere. It has all the image's entries, and
    /// `tree` only the files that were taken. It never leaves the engine.
    pub(super) outline: Option<Arc<Tree>>,
}

impl Outcome {
    pub(super) fn new(tree: StoredTree, record: Arc<Record>, key: Key, provenance: Provenance) -> Self {
        Self { tree, record, key, provenance, outline: None }
    }

    /// All its entries, to cut from.
    pub(super) fn entries(&self) -> &Tree {
        self.outline.as_deref().unwrap_or(&self.tree)
    }
}

/// How this run came by a result, from the most work to the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Provenance {
    Built,
    /// Made from its sources, with no build.
    Fetched,
    /// From a cache.
    Restored,
    /// The store had it.
    Stored,
}

impl Provenance {
    pub fn name(self) -> &'static str {
        match self {
            Self::Built => "built",
            Self::Fetched => "fetched",
            Self::Restored => "restored",
            Self::Stored => "stored",
        }
    }
}

impl Report {
    pub fn get(&self, step: &Step) -> Result<&Outcome, EngineError> {
        let outcome =
            self.0.get(&step.identity()).ok_or_else(|| EngineError::Unsettled { recipe: step.name().to_owned() })?;
        outcome.as_ref().map_err(|error| error.clone().into())
    }

    /// The results of `steps` and of all they need, each after its needs.
    pub fn members<'a>(
        &self,
        steps: impl IntoIterator<Item = &'a Arc<Step>>,
    ) -> Result<Vec<(&'a Arc<Step>, &Outcome)>, EngineError> {
        closure(steps).into_iter().map(|step| Ok((step, self.get(step)?))).collect()
    }

    /// The same, as what each brings to a prefix.
    pub fn prefix<'a>(&self, steps: impl IntoIterator<Item = &'a Arc<Step>>) -> Result<Vec<Member>, EngineError> {
        Ok(self.members(steps)?.into_iter().map(|(step, outcome)| step.member(outcome.tree.id())).collect())
    }
}
