//! From a graph of recipes, its pins and a few facts of the machine, to steps with recipe keys.
//! Nothing here touches the disk or the network, or starts a process.

mod facts;
mod layer;
mod planner;
pub mod revision1;
mod source;
mod step;

use std::sync::Arc;

pub use facts::{Answers, Facts, GraphFacts, Question, Wanted};
pub use layer::Layer;
pub use planner::Planner;
pub use source::{Material, PinnedSource};
pub use step::{Stage, Step, Work, closure, reachable};

use crate::action::{Action, Declaration, Edge, Member, Task, key_of};
use crate::digest::Key;
use crate::lockfile::BUILDER;
use crate::platform::Platform;
use crate::recipe::{Profile, ProfileFlags};

/// One recipe, in one variant and for one platform, ready to build.
pub struct Plan {
    pub root: Arc<Step>,
    pub test: Option<TestStep>,
    /// The prefix's users get it, even if it reaches none of the recipes.
    pub profile: Option<Arc<Profile>>,
    /// The base that `--base` names, for a recipe that has no build or test to put in it.
    chosen_base: Option<Arc<Step>>,
}

/// A recipe's `[test]` script, resolved.
pub struct TestStep {
    pub stage: Stage,
    pub sources: Vec<PinnedSource>,
}

impl Plan {
    /// Every step that the plan could come to need, each after its inputs.
    pub fn steps(&self) -> Vec<&Arc<Step>> {
        let for_test = self.test.iter().flat_map(TestStep::inputs).map(|(_, step)| step);
        reachable(std::iter::once(&self.root).chain(for_test), |step| step.edges().collect())
    }

    /// The recipes of the prefix, each after its needs.
    pub fn members(&self) -> Vec<&Arc<Step>> {
        closure([&self.root])
    }

    /// Changes whenever the results of the prefix, or its test, would.
    pub fn key(&self) -> Key {
        key_of("plan", &(self.root.closure_key, self.test_key(&[])))
    }

    pub fn profile_flags(&self) -> Option<&Arc<ProfileFlags>> {
        self.profile.as_ref()?.flags.as_ref()
    }

    /// Whether the keys of revision 1 stand for the plan and its test. They cannot show a profile.
    pub fn is_of_revision1(&self) -> bool {
        self.root.lockfile < BUILDER && self.root.recipe.profile.as_ref().is_none_or(|profile| profile.flags.is_none())
    }

    /// The test's recipe key. It names the prefix by its trees, which are `members`.
    pub fn test_key(&self, members: &[Member]) -> Option<Key> {
        let test = self.test.as_ref()?;
        let inputs = (members, step::keys(self.root.lockfile, &test.sources, test.inputs()));
        Some(Action { declared: test.stage.declared.clone(), inputs }.key())
    }

    /// What the log of the test is filed under.
    pub fn test_log_key(&self) -> Key {
        match self.test.as_ref().and_then(|test| test.stage.declared.profile.as_ref()) {
            Some(flags) => key_of("test log", &(self.root.key, flags)),
            None => key_of("test log", &self.root.key),
        }
    }

    /// Where `forge shell` runs: as the recipe's build does, or else its test. A recipe with neither
    /// borrows the base of the nearest need that has one.
    pub fn shell(&self) -> Stage {
        let (root, build_platform, profile) = (&self.root, Platform::HOST, self.profile_flags().cloned());
        if let Some(own) = root.stage().or(self.test.as_ref().map(|test| &test.stage)) {
            let declared = Declaration {
                task: Task::Shell,
                build_platform,
                gpu: false,
                profile,
                ..Declaration::clone(&own.declared)
            };
            return Stage { build_needs: Vec::new(), declared: Arc::new(declared), ..own.clone() };
        }
        let borrowed = || self.members().into_iter().rev().find_map(|member| member.stage()?.base.clone());
        let base = root.layer().map(|_| root.clone()).or_else(|| self.chosen_base.clone()).or_else(borrowed);
        let options = planner::options(&root.recipe);
        let declared =
            Arc::new(Declaration { build_platform, options, profile, ..Declaration::new(Task::Shell, root.platform) });
        Stage { base, tools: Vec::new(), build_needs: Vec::new(), declared, varied: Vec::new() }
    }
}

impl TestStep {
    pub fn inputs(&self) -> impl Iterator<Item = (Edge, &Arc<Step>)> {
        self.stage.inputs().chain(source::cuts(&self.sources))
    }

    /// Whether it runs on this machine's programs, or on anything made with them.
    pub fn is_host_bound(&self) -> bool {
        self.stage.is_host_bound() || self.inputs().any(|(_, input)| input.closure_host_bound)
    }
}
