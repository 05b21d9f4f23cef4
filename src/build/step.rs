//! A step: a recipe with its sources pinned and its keys worked out.
//!
//! The recipe key hashes the step's own fields and, for each direct input, a key that stands for
//! that input and all it needs. So keys cost one hash for each edge, however deep the graph.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use super::base::Layer;
use super::sources::{Material, PinnedSource};
use crate::digest::{Fields, Key, TreeId};
use crate::platform::Platform;
use crate::recipe::{Recipe, Value};
use crate::store::StepKind;

pub struct Step {
    pub recipe: Arc<Recipe>,
    pub platform: Platform,
    /// The recipe key.
    pub key: Key,
    /// Stands for all that this recipe brings to a prefix: its tree, its exports and its needs.
    pub closure_key: Key,
    /// What the key hashes besides sources and inputs.
    pub(super) own: Fields,
    pub sources: Vec<PinnedSource>,
    pub needs: Vec<Arc<Step>>,
    pub work: Work,
    /// Whether it, or anything that it is made from, is built with this machine's compilers.
    pub host_bound: bool,
    /// Whether that holds for it or for anything that it needs.
    closure_host_bound: bool,
    pub redistributable: bool,
}

pub enum Work {
    /// The sources are the result.
    Sources,
    Build(Stage),
    /// One layer of a base.
    Root(Box<Layer>),
}

/// Where a build, a test or a shell runs.
#[derive(Clone, Default)]
pub struct Stage {
    /// With none, this machine.
    pub base: Option<Arc<Step>>,
    pub tools: Vec<Arc<Step>>,
    /// In the prefix for this step only.
    pub needs: Vec<Arc<Step>>,
    pub env: BTreeMap<String, String>,
    /// Variables of the user's that go in.
    pub passed: BTreeMap<String, String>,
    /// All of the above that is not another step.
    pub(super) fields: Fields,
}

/// A recipe's `[test]` script, resolved.
pub struct TestStep {
    pub stage: Stage,
    pub sources: Vec<PinnedSource>,
}

impl Step {
    pub(super) fn new(
        recipe: Arc<Recipe>,
        platform: Platform,
        own: Fields,
        sources: Vec<PinnedSource>,
        needs: Vec<Arc<Step>>,
        work: Work,
    ) -> Self {
        let unset = Key::from_bytes([0; 32]);
        let mut step = Self {
            recipe,
            platform,
            key: unset,
            closure_key: unset,
            own,
            sources,
            needs,
            work,
            host_bound: false,
            closure_host_bound: false,
            redistributable: true,
        };
        let mut fields = step.own.clone();
        fields.nest("", &source_fields(&step.sources));
        step.inputs().for_each(|(part, input)| fields.set(format!("{part}.{}", input.recipe.name), input.closure_key));
        step.key = fields.key("recipe");

        let mut brought = step.contribution().with("key", step.key);
        step.needs.iter().for_each(|need| brought.set(format!("need.{}", need.recipe.name), need.closure_key));
        step.closure_key = brought.key("closure");

        let on_host = matches!(&step.work, Work::Build(stage) if stage.base.is_none());
        step.host_bound = on_host || step.inputs().any(|(_, input)| input.closure_host_bound);
        step.closure_host_bound = step.host_bound || step.needs.iter().any(|need| need.closure_host_bound);
        step.redistributable = step.recipe.redistributable.unwrap_or_else(|| match &step.work {
            Work::Root(layer) => layer.is_redistributable(),
            _ => step.sources.iter().all(PinnedSource::is_redistributable),
        });
        step
    }

    pub fn name(&self) -> &str {
        &self.recipe.name
    }

    pub fn label(&self) -> String {
        match &self.work {
            Work::Root(layer) => layer.label(&self.recipe),
            _ if self.platform != Platform::HOST => format!("{} for {}", self.recipe.label(), self.platform),
            _ => self.recipe.label(),
        }
    }

    pub fn stage(&self) -> Option<&Stage> {
        match &self.work {
            Work::Build(stage) => Some(stage),
            _ => None,
        }
    }

    /// The steps that making this one's tree draws on directly, each with the part it plays.
    pub fn inputs(&self) -> impl Iterator<Item = (&'static str, &Arc<Step>)> {
        let needs = self.stage().into_iter().flat_map(|_| &self.needs).map(|need| ("need", need));
        let below = match &self.work {
            Work::Root(layer) => layer.below(),
            _ => None,
        };
        let stage = self.stage().into_iter().flat_map(Stage::inputs);
        needs
            .chain(stage)
            .chain(below.map(|base| ("base", base)))
            .chain(source_steps(&self.sources).map(|step| ("from", step)))
    }

    /// The needs and the inputs.
    pub fn edges(&self) -> impl Iterator<Item = &Arc<Step>> {
        self.needs.iter().chain(self.inputs().map(|(_, input)| input))
    }

    /// The options of this recipe and of all that it draws on.
    pub fn options_below(&self) -> BTreeMap<&str, &Value> {
        let below = reachable(self.edges(), |step| step.edges().collect()).into_iter().map(|step| &step.recipe);
        below
            .chain([&self.recipe])
            .flat_map(|recipe| &recipe.options)
            .map(|(name, value)| (name.as_str(), value))
            .collect()
    }

    /// What the log of the recipe's test is filed under.
    pub fn test_log_key(&self) -> Key {
        Fields::default().with("recipe", self.key).key("test log")
    }

    pub(super) fn kind(&self) -> StepKind {
        if matches!(self.work, Work::Root(_)) { StepKind::Base } else { StepKind::Recipe }
    }

    /// What the recipe brings to a prefix besides files.
    pub(super) fn contribution(&self) -> Fields {
        let (mut fields, export) = (Fields::default(), &self.recipe.export);
        export.cmake.iter().for_each(|(name, value)| fields.set(format!("export.cmake.{name}"), value));
        export.env.iter().for_each(|(name, value)| fields.set(format!("export.env.{name}"), value));
        export.prepend.iter().for_each(|(name, paths)| fields.set(format!("export.prepend.{name}"), list(paths)));
        export.toolchain.iter().for_each(|path| fields.set("export.toolchain", path));
        if let patterns @ [_, ..] = self.recipe.overrides.patterns() {
            fields.set("overrides", list(patterns));
        }
        fields
    }

    /// All that the recipe brings to a prefix, if its files are `tree`.
    pub fn contribution_with(&self, tree: TreeId) -> Fields {
        let needs = self.needs.iter().map(|need| need.name()).collect::<Vec<_>>().join(" ");
        self.contribution().with("tree", tree).with("needs", needs)
    }
}

impl Stage {
    pub fn inputs(&self) -> impl Iterator<Item = (&'static str, &Arc<Step>)> {
        let parts = [("base", self.base.as_slice()), ("tool", &self.tools), ("build-need", &self.needs)];
        parts.into_iter().flat_map(|(part, steps)| steps.iter().map(move |step| (part, step)))
    }
}

impl TestStep {
    pub fn inputs(&self) -> impl Iterator<Item = (&'static str, &Arc<Step>)> {
        self.stage.inputs().chain(source_steps(&self.sources).map(|step| ("from", step)))
    }

    /// All that the test depends on, but its script and the prefix.
    pub fn fields(&self) -> Fields {
        let mut fields = source_fields(&self.sources);
        fields.nest("", &self.stage.fields);
        self.inputs().for_each(|(part, input)| fields.set(format!("{part}.{}", input.name()), input.closure_key));
        fields
    }
}

pub(super) fn source_fields(sources: &[PinnedSource]) -> Fields {
    let mut fields = Fields::default();
    (1..).zip(sources).for_each(|(number, source)| fields.nest(&format!("source.{number}."), &source.fields));
    fields
}

fn source_steps(sources: &[PinnedSource]) -> impl Iterator<Item = &Arc<Step>> {
    sources.iter().filter_map(|source| if let Material::Recipe(step) = &source.material { Some(step) } else { None })
}

/// A list as one field, in a form that no other list has.
pub(super) fn list(items: &[String]) -> String {
    serde_json::Value::from(items).to_string()
}

/// The steps and all that they need, each once and after its needs.
pub fn closure<'a>(steps: impl IntoIterator<Item = &'a Arc<Step>>) -> Vec<&'a Arc<Step>> {
    reachable(steps, |step| step.needs.iter().collect())
}

/// The steps and all that `next` leads to, each once and after those that it leads to.
pub(super) fn reachable<'a>(
    steps: impl IntoIterator<Item = &'a Arc<Step>>,
    mut next: impl FnMut(&'a Step) -> Vec<&'a Arc<Step>>,
) -> Vec<&'a Arc<Step>> {
    let (mut order, mut seen) = (Vec::new(), HashSet::new());
    let mut stack = vec![(None, Vec::from_iter(steps).into_iter())];
    while let Some((owner, pending)) = stack.last_mut() {
        match pending.next() {
            Some(step) if seen.insert(step.closure_key) => stack.push((Some(step), next(step).into_iter())),
            Some(_) => {}
            None => {
                order.extend(*owner);
                stack.pop();
            }
        }
    }
    order
}
