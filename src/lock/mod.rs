//! Gathering all that the planner must be told: pins, patches, local files, passed variables and
//! this machine's compilers. What is unpinned is resolved here, which may take a base from the
//! engine. With a complete lockfile, this reads the project's files and nothing else.

mod outdated;
mod python;
mod questions;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub use outdated::{Finding, survey};

use crate::digest::Fields;
use crate::document::Diagnostic;
use crate::engine::{Engine, EngineError};
use crate::lockfile::{BUILDER, Freshness, Inquiry, LockfileError, Pins};
use crate::parallel;
use crate::plan::{Answers, Facts, GraphFacts, Plan, Planner};
use crate::recipe::{Graph, Inputs, Kind, Node, Recipe, Setting};
use crate::report::{Message, errors};
use crate::source::{Origin, Pin, Source, WorkingCopy};

/// How many sources are pinned at once.
const WIDTH: usize = 16;

errors!(
    #[derive(Debug, thiserror::Error)]
    pub enum LockError {
        #[error("the value of {variable}, which `{recipe}` has in `pass-env`, is not UTF-8")]
        #[hint("set it to text, or unset it")]
        NotText { recipe: String, variable: String },
        #[error(transparent)]
        Invalid(#[from] Diagnostic),
        #[error(transparent)]
        Lockfile(#[from] LockfileError),
        #[error(transparent)]
        Engine(#[from] EngineError),
    }
);

/// Whose pins are moved to what their origins have now.
#[derive(Clone)]
pub enum Refresh {
    Nothing,
    Recipes(BTreeSet<String>),
    /// But the pins that an import has for its own recipes move with the import.
    Everything,
}

pub struct Locker<'a> {
    pub engine: &'a Engine,
    pub pins: &'a Pins,
    pub refresh: Refresh,
}

impl Locker<'_> {
    /// One plan for each graph, in order.
    pub fn plan(&self, graphs: &[&Graph]) -> Result<Vec<Plan>, LockError> {
        // First, so that a machine which cannot be examined costs no download.
        let is_on_host =
            |node: &Node| node.recipe.build().is_some() && node.inputs.base.or(node.inputs.compiler).is_none();
        if graphs.iter().flat_map(|graph| &graph.nodes).any(is_on_host) {
            self.engine.services.host.facts(&BTreeMap::new()).map_err(EngineError::from)?;
        }
        self.pin_side_by_side(graphs)?;
        let mut answers = Answers::new();
        let plan = |graph: &&Graph| {
            // What has nothing to pin needs no lockfile, and so may have been built by the first release.
            let lockfile = self.pins.builder().unwrap_or_else(|| if has_pins(graph) { BUILDER } else { 1 });
            let facts = self.facts(graph, lockfile)?;
            let mut planner = Planner::new(graph, &facts);
            loop {
                match planner.advance(&answers) {
                    Ok(plan) => return Ok(plan),
                    Err(question) => answers.insert(question.request(), self.answer(&question)?),
                };
            }
        };
        graphs.iter().map(plan).collect()
    }

    fn freshness(&self, recipe: &Recipe) -> Freshness {
        match &self.refresh {
            Refresh::Everything if self.pins.imported.at(recipe.directory()).next().is_some() => Freshness::Imported,
            Refresh::Everything => Freshness::Latest,
            Refresh::Recipes(names) if names.contains(&recipe.name) => Freshness::Latest,
            Refresh::Recipes(_) | Refresh::Nothing => Freshness::Pinned,
        }
    }

    /// Makes the missing pins that depend on no other.
    fn pin_side_by_side(&self, graphs: &[&Graph]) -> Result<(), LockError> {
        let mut missing = BTreeMap::new();
        for (request, node, origin) in graphs.iter().flat_map(|graph| requests(graph)) {
            let is_replaced = |first: &Source| {
                self.working_copy(node, first).is_some()
                    && first.origin.request(node.platform).as_ref() == Some(&request)
            };
            if node.recipe.sources.first().is_some_and(is_replaced) {
                continue;
            }
            if self.freshness(&node.recipe) != Freshness::Pinned {
                missing.insert(request, (node, origin));
            } else if !self.pins.has(&request) {
                missing.entry(request).or_insert((node, origin));
            }
        }
        parallel::try_map(&Vec::from_iter(missing.into_values()), WIDTH, |(node, origin)| self.pin(node, origin))
            .map(drop)
    }

    /// The checkout that replaces `source`, if one does.
    fn working_copy(&self, node: &Node, source: &Source) -> Option<Arc<WorkingCopy>> {
        node.recipe.sources.first().filter(|first| std::ptr::eq(*first, source))?;
        self.engine.services.local_files.working_copy(&node.recipe.name)
    }

    /// The pin of a source that has one, from the lockfile or else from its origin.
    fn pin(&self, node: &Node, origin: &Origin) -> Result<Option<Pin>, LockError> {
        let Node { recipe, platform, .. } = node;
        let what = format!("{} of `{}`", origin.describe(), recipe.name);
        let inquiry = Inquiry { what: &what, recipes: recipe.directory(), freshness: self.freshness(recipe) };
        let failed = |error| EngineError::of_source("pin a source", &recipe.name)(error).into();
        self.engine.services.fetching(|fetcher| self.pins.of_origin(fetcher, origin, *platform, &inquiry, failed)).0
    }

    fn facts(&self, graph: &Graph, lockfile: u32) -> Result<GraphFacts, LockError> {
        let of_node = |node: &Node| {
            let job = node.recipe.build().map(|build| (&build.setting, &node.inputs));
            let image = image_of(&node.recipe).map(|image| self.pin(node, &image)).transpose()?.flatten();
            Ok(Facts {
                image: image.and_then(|pin| pin.try_into().ok()),
                ..self.facts_of(node, &node.recipe.sources, job)?
            })
        };
        let nodes = graph.nodes.iter().map(of_node).collect::<Result<_, LockError>>()?;
        let root = &graph.nodes[graph.root];
        let test = root.recipe.test.as_ref().filter(|test| test.script.is_some());
        let test = test.map(|test| self.facts_of(root, &test.sources, Some((&test.setting, &graph.test))));
        Ok(GraphFacts { lockfile, nodes, test: test.transpose()?.unwrap_or_default() })
    }

    fn facts_of(&self, node: &Node, sources: &[Source], job: Option<(&Setting, &Inputs)>) -> Result<Facts, LockError> {
        let (services, recipe, mut facts) = (&self.engine.services, &node.recipe, Facts::default());
        for source in sources {
            let (files, store) = (&services.local_files, &services.store);
            let (pin, loaded) = match self.working_copy(node, source) {
                Some(copy) => (None, files.read_replaced(store, source, copy)),
                None => (self.pin(node, &source.origin)?.map(Arc::new), files.read(store, source)),
            };
            facts.sources.push((loaded.map_err(|error| recipe.error(error.span(), Message::of(&error)))?, pin));
        }
        let Some((setting, inputs)) = job else { return Ok(facts) };
        for (variable, value) in setting.pass_env.iter().filter_map(|it| Some((it, services.host.env().exactly(it)?))) {
            let not_text = || LockError::NotText { recipe: recipe.name.clone(), variable: variable.clone() };
            facts.passed.insert(variable.clone(), value.to_str().ok_or_else(not_text)?.to_owned());
        }
        let of_host = || match inputs.compiler {
            Some(_) => services.host.facts_with_pinned_compiler(&facts.passed),
            None => services.host.facts(&facts.passed),
        };
        facts.host = inputs.base.is_none().then(of_host).transpose().map_err(EngineError::from)?;
        Ok(facts)
    }
}

/// Takes over the catalog's pins for the graph, without the network.
pub fn inherit_pins(pins: &Pins, graph: &Graph) {
    requests(graph).for_each(|(request, ..)| pins.inherit(request));
}

fn image_of(recipe: &Recipe) -> Option<Origin> {
    let Kind::Base(base) = &recipe.kind else { return None };
    base.image.as_ref().map(|image| Origin::image(image.get_ref().clone()))
}

/// Each source of the graph and of its root's test.
fn sources(graph: &Graph) -> impl Iterator<Item = (&Node, &Source)> {
    graph.nodes.iter().enumerate().flat_map(|(id, node)| {
        let test = node.recipe.test.as_ref().filter(|test| id == graph.root && test.script.is_some());
        node.recipe.sources.iter().chain(test.into_iter().flat_map(|test| &test.sources)).map(move |it| (node, it))
    })
}

/// What the graph asks of the lockfile that depends on no other pin.
fn requests(graph: &Graph) -> impl Iterator<Item = (Fields, &Node, Origin)> {
    let images = graph.nodes.iter().filter_map(|node| Some((node, image_of(&node.recipe)?)));
    let origins = sources(graph).map(|(node, source)| (node, source.origin.clone())).chain(images);
    origins.filter_map(|(node, origin)| Some((origin.request(node.platform)?, node, origin)))
}

fn has_pins(graph: &Graph) -> bool {
    requests(graph).next().is_some()
        || sources(graph).any(|(_, source)| source.prefetch.is_some())
        || graph.nodes.iter().any(|node| matches!(node.recipe.kind, Kind::Base(_)))
}
