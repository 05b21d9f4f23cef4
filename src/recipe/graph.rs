//! A recipe and all that it draws on, rendered with one value for each option.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;

use super::{Choices, Places, Profile, Recipe, RecipeError, Template, Value};
use crate::platform::Platform;

/// Where recipes are found by name.
pub trait Shelf: Sync {
    fn template(&self, name: &str) -> Result<Arc<Template>, RecipeError>;
}

/// What is asked for.
#[derive(Clone)]
pub struct Target {
    pub name: String,
    pub platform: Platform,
    pub build_platform: Platform,
    pub choices: Choices,
    /// `choices` has its options.
    pub profile: Option<Arc<Profile>>,
    /// Replaces the base of every build and test: `Some(None)` is this machine.
    pub base: Option<Option<String>>,
    pub places: Places,
}

/// An index into [`Graph::nodes`].
pub type NodeId = usize;

pub struct Node {
    pub recipe: Arc<Recipe>,
    pub platform: Platform,
    pub needs: Vec<NodeId>,
    pub inputs: Inputs,
    /// The compiler that it is, or that it has among its needs, if that runs on the machine that builds.
    pub compiler: Option<NodeId>,
}

/// The recipes that a step draws on and that do not follow it into a prefix.
#[derive(Clone, Default)]
pub struct Inputs {
    pub base: Option<NodeId>,
    pub tools: Vec<NodeId>,
    pub needs: Vec<NodeId>,
    /// Those whose trees are sources.
    pub sources: Vec<NodeId>,
    /// The pinned compiler among the tools or in the prefix.
    pub compiler: Option<NodeId>,
}

pub struct Graph {
    /// Each comes after all that it draws on.
    pub nodes: Vec<Node>,
    pub root: NodeId,
    /// The inputs of the root's test. With no test, at most the base that [`Target::base`] names.
    pub test: Inputs,
    pub build_platform: Platform,
    pub profile: Option<Arc<Profile>>,
    /// The options that a matrix has chosen.
    pub varied: Vec<String>,
}

impl Inputs {
    /// Each input, with the part that it plays.
    pub fn iter(&self) -> impl Iterator<Item = (&'static str, NodeId)> {
        let parts = [
            ("base", self.base.as_slice()),
            ("tool", &self.tools),
            ("build need", &self.needs),
            ("source", &self.sources),
        ];
        parts.into_iter().flat_map(|(part, ids)| ids.iter().map(move |id| (part, *id)))
    }
}

impl Graph {
    /// A node's edges, each with the part that it plays.
    pub fn edges(&self, id: NodeId) -> Vec<(&'static str, NodeId)> {
        let node = &self.nodes[id];
        let mut edges: Vec<_> = node.needs.iter().map(|need| ("need", *need)).chain(node.inputs.iter()).collect();
        if id == self.root {
            let only_for_test: Vec<_> =
                self.test.iter().filter(|(_, id)| edges.iter().all(|(_, other)| other != id)).collect();
            edges.extend(only_for_test.into_iter().map(|(_, id)| ("test", id)));
        }
        edges
    }

    /// A shortest way from the root to a node: `katago -> ort -> cuda`.
    pub fn path_to(&self, goal: NodeId) -> String {
        let mut paths = HashMap::from([(self.root, self.nodes[self.root].recipe.name.clone())]);
        let mut queue = VecDeque::from([self.root]);
        while let Some(id) = queue.pop_front().filter(|_| !paths.contains_key(&goal)) {
            for (_, next) in self.edges(id) {
                if !paths.contains_key(&next) {
                    paths.insert(next, format!("{} -> {}", paths[&id], self.nodes[next].recipe.name));
                    queue.push_back(next);
                }
            }
        }
        paths.remove(&goal).unwrap_or_default()
    }

    /// The options that any recipe here declares.
    pub fn options(&self) -> BTreeMap<&str, &Value> {
        self.nodes.iter().flat_map(|node| &node.recipe.options).map(|(name, value)| (name.as_str(), value)).collect()
    }
}
