//! From a graph of recipes to steps: pins are looked up or made, and keys are worked out.
//! With a complete lockfile this reads the project's files and nothing else.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::sources::{Material, PinnedSource};
use super::step::{list, reachable};
use super::{BuildError, Builder, Stage, Step, TestStep, Work, closure};
use crate::digest::Fields;
use crate::lockfile::{Freshness, Pins};
use crate::parallel;
use crate::platform::Platform;
use crate::recipe::{Command, Graph, Inputs, Kind, Node, Recipe, Setting};
use crate::source::{Origin, Source};

/// How many sources are pinned at once.
const WIDTH: usize = 16;

/// One recipe, in one variant and for one platform, ready to build.
pub struct Plan {
    pub root: Arc<Step>,
    pub test: Option<TestStep>,
    /// The base that `--base` names, for a recipe that has no build or test to put in it.
    pub chosen_base: Option<Arc<Step>>,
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
}

/// Whose pins are moved to what their origins have now.
#[derive(Clone)]
pub enum Refresh {
    Nothing,
    Recipes(BTreeSet<String>),
    Everything,
}

pub struct Planner<'a> {
    pub builder: &'a Builder,
    pub pins: &'a Pins,
    pub refresh: Refresh,
}

impl Planner<'_> {
    /// One plan for each graph, in order.
    pub fn plan(&self, graphs: &[&Graph]) -> Result<Vec<Plan>, BuildError> {
        self.pin_side_by_side(graphs)?;
        graphs.iter().map(|graph| self.plan_graph(graph)).collect()
    }

    pub(super) fn freshness(&self, recipe: &Recipe) -> Freshness {
        match &self.refresh {
            Refresh::Everything => Freshness::Latest,
            Refresh::Recipes(names) if names.contains(&recipe.name) => Freshness::Latest,
            _ => Freshness::Pinned,
        }
    }

    /// Makes the missing pins that depend on no other.
    fn pin_side_by_side(&self, graphs: &[&Graph]) -> Result<(), BuildError> {
        let mut missing = BTreeMap::new();
        for (request, node, origin) in graphs.iter().flat_map(|graph| requests(graph)) {
            if self.freshness(&node.recipe) == Freshness::Latest {
                missing.insert(request, (node, origin));
            } else if !self.pins.has(&request) {
                missing.entry(request).or_insert((node, origin));
            }
        }
        let pin = |(node, origin): &(&Node, Origin)| {
            self.builder.pin(self.pins, &node.recipe.name, origin, node.platform, self.freshness(&node.recipe))
        };
        parallel::try_map(&Vec::from_iter(missing.into_values()), WIDTH, pin).map(drop)
    }

    fn plan_graph(&self, graph: &Graph) -> Result<Plan, BuildError> {
        let mut steps = Vec::with_capacity(graph.nodes.len());
        for node in &graph.nodes {
            steps.push(self.step(node, &steps, graph.build_platform)?);
        }
        let (node, root) = (&graph.nodes[graph.root], steps[graph.root].clone());
        let Some(test) = node.recipe.test.as_ref().filter(|test| test.script.is_some()) else {
            return Ok(Plan { root, test: None, chosen_base: graph.test.base.map(|base| steps[base].clone()) });
        };
        let test = TestStep {
            sources: self.sources(node, &test.sources, &graph.test, &steps)?,
            stage: self.stage(
                &node.recipe,
                &test.setting,
                &graph.test,
                &steps,
                std::slice::from_ref(&root),
                graph.build_platform,
            )?,
        };
        Ok(Plan { root, test: Some(test), chosen_base: None })
    }

    /// `steps` are those of the nodes before this one.
    fn step(&self, node: &Node, steps: &[Arc<Step>], build_platform: Platform) -> Result<Arc<Step>, BuildError> {
        let recipe = &node.recipe;
        if let Kind::Base(base) = &recipe.kind {
            return self.base(recipe, base, node.platform);
        }
        let needs: Vec<_> = node.needs.iter().map(|need| steps[*need].clone()).collect();
        let sources = self.sources(node, &recipe.sources, &node.inputs, steps)?;
        let mut own = self.common_fields().with("name", &recipe.name);
        for (name, items) in [("overrides", recipe.overrides.patterns()), ("relocate", &recipe.relocate)] {
            if !items.is_empty() {
                own.set(name, list(items));
            }
        }
        let work = match recipe.build() {
            None => Work::Sources,
            Some(build) => {
                let stage = self.stage(recipe, &build.setting, &node.inputs, steps, &needs, build_platform)?;
                own.nest("", &stage.fields);
                own.nest("", &command_fields(&build.command).with("platform", node.platform));
                if build.ccache {
                    own.set("ccache", true);
                }
                Work::Build(stage)
            }
        };
        Ok(Arc::new(Step::new(recipe.clone(), node.platform, own, sources, needs, work)))
    }

    pub(super) fn common_fields(&self) -> Fields {
        Fields::default().with("builder", self.pins.builder())
    }

    fn sources(
        &self,
        node: &Node,
        sources: &[Source],
        inputs: &Inputs,
        steps: &[Arc<Step>],
    ) -> Result<Vec<PinnedSource>, BuildError> {
        let (recipe, freshness) = (&node.recipe, self.freshness(&node.recipe));
        let mut from_recipes = inputs.sources.iter().map(|id| Material::Recipe(steps[*id].clone()));
        let resolve = |source: &Source| {
            let pin = self.builder.pin(self.pins, &recipe.name, &source.origin, node.platform, freshness)?;
            let material = match (pin, source.origin.recipe()) {
                (Some(pin), _) => Material::Pinned(Arc::new(pin)),
                (None, None) => Material::Local,
                (None, Some(_)) => from_recipes.next().expect("the graph has an input for each recipe source"),
            };
            let mut pinned = PinnedSource::new(source, self.builder.load(recipe, source)?, material);
            self.builder.pin_prefetch(self.pins, recipe, &mut pinned, freshness)?;
            Ok(pinned)
        };
        sources.iter().map(resolve).collect()
    }

    /// `in_prefix` are the steps that the prefix holds besides the setting's own needs.
    fn stage(
        &self,
        recipe: &Recipe,
        setting: &Setting,
        inputs: &Inputs,
        steps: &[Arc<Step>],
        in_prefix: &[Arc<Step>],
        build_platform: Platform,
    ) -> Result<Stage, BuildError> {
        let pick = |ids: &[usize]| ids.iter().map(|id| steps[*id].clone()).collect::<Vec<_>>();
        let (tools, needs) = (pick(&inputs.tools), pick(&inputs.needs));
        let env = &self.builder.services.env;
        let passed: BTreeMap<_, _> =
            setting.pass_env.iter().filter_map(|name| Some((name.clone(), env.get(name)?.to_owned()))).collect();

        let mut fields = Fields::default().with("build-platform", build_platform);
        recipe.options.iter().for_each(|(name, value)| fields.set(format!("option.{name}"), value));
        setting.env.iter().for_each(|(name, value)| fields.set(format!("env.{name}"), value));
        // Fields are shown and pushed, and these values may be secret.
        passed.iter().for_each(|(name, value)| fields.set(format!("pass-env.{name}"), blake3::hash(value.as_bytes())));
        let base = match inputs.base {
            Some(base) => {
                let present = closure(in_prefix.iter().chain(&needs).chain(&tools));
                let native = present.iter().filter(|step| step.platform == build_platform);
                let expected = native.flat_map(|step| &step.sources).flat_map(PinnedSource::system_needs);
                let packages = Vec::from_iter(setting.apt.iter().chain(expected).cloned().collect::<BTreeSet<_>>());
                Some(self.extend_base(steps[base].clone(), recipe, &packages, &setting.pip)?)
            }
            None => {
                fields.nest("host.", &self.builder.host().fingerprint(&passed, env));
                None
            }
        };
        Ok(Stage { base, tools, needs, env: setting.env.clone(), passed, fields })
    }
}

/// Takes over the catalog's pins for the graph, without the network.
pub fn inherit_pins(pins: &Pins, graph: &Graph) {
    requests(graph).for_each(|(request, ..)| pins.inherit(request));
}

/// What the graph asks of the lockfile that depends on no other pin.
fn requests(graph: &Graph) -> impl Iterator<Item = (Fields, &Node, Origin)> {
    graph.nodes.iter().enumerate().flat_map(|(id, node)| {
        let recipe = &node.recipe;
        let test = recipe.test.as_ref().filter(|test| id == graph.root && test.script.is_some());
        let sources = recipe.sources.iter().chain(test.into_iter().flat_map(|test| &test.sources));
        let image = if let Kind::Base(base) = &recipe.kind { base.image.clone() } else { None };
        let origins =
            sources.map(|source| source.origin.clone()).chain(image.map(|image| Origin::image(image.into_inner())));
        origins.filter_map(move |origin| Some((origin.request(node.platform)?, node, origin)))
    })
}

fn command_fields(command: &Command) -> Fields {
    let cmake = match command {
        Command::Script(script) => return Fields::default().with("script", script),
        Command::CMake(cmake) => cmake,
    };
    let mut fields = Fields::default().with("cmake.dir", &cmake.dir).with("cmake.args", list(&cmake.args));
    cmake.defines.iter().for_each(|(name, value)| fields.set(format!("cmake.defines.{name}"), value));
    cmake.before.iter().for_each(|script| fields.set("cmake.before", script));
    cmake.after.iter().for_each(|script| fields.set("cmake.after", script));
    fields
}
