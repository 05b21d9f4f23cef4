//! A step: a recipe with its sources pinned and its keys worked out.
//!
//! A recipe key names each direct input by a key that stands for that input and all it needs. So
//! keys cost one hash for each step, however deep the graph.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::{Arc, OnceLock};

use super::source::cuts;
use super::{Layer, PinnedSource, revision1};
use crate::action::{Action, Declaration, Edge, Keys, Member, key_of};
use crate::digest::{Fields, Key, TreeId};
use crate::lockfile::BUILDER;
use crate::platform::Platform;
use crate::recipe::{Profile, Recipe, Value};
use crate::source::{Replacement, WorkingCopy};
use crate::store::StepKind;

pub struct Step {
    pub recipe: Arc<Recipe>,
    pub platform: Platform,
    /// The recipe key. All that this forge makes for the step is filed under it.
    pub key: Key,
    /// Stands for all that this recipe brings to a prefix: its tree, its exports and its needs.
    pub closure_key: Key,
    pub sources: Vec<PinnedSource>,
    pub needs: Vec<Arc<Step>>,
    pub work: Work,
    /// Whether it, or anything that it is made from, is built with this machine's compilers.
    pub host_bound: bool,
    /// Whether that holds for it or for anything that it needs.
    pub(super) closure_host_bound: bool,
    /// Those that it, or anything that it is made from, has in place of a source.
    pub checkouts: Checkouts,
    /// Those, and the ones of all that it needs.
    closure_checkouts: Checkouts,
    pub redistributable: bool,
    /// The lockfile's `builder`.
    pub lockfile: u32,
    /// Whether it or anything below it is a compiler or has a profile, which the keys of revision 1 cannot show.
    pub(super) is_beyond_revision1: bool,
    pub(super) revision1: OnceLock<revision1::Keys>,
}

type Checkouts = BTreeSet<Arc<WorkingCopy>>;

pub enum Work {
    /// The sources are the result.
    Sources,
    Build(Stage),
    /// One layer of a base.
    Layer(Box<Layer>),
}

/// A build, a test or a shell: what it declares, and the steps that it alone draws on.
#[derive(Clone)]
pub struct Stage {
    pub declared: Arc<Declaration>,
    /// With none, this machine.
    pub base: Option<Arc<Step>>,
    pub tools: Vec<Arc<Step>>,
    pub build_needs: Vec<Arc<Step>>,
    /// The options that a matrix has chosen. They only name the job.
    pub(super) varied: Vec<String>,
}

impl Step {
    pub(super) fn new(
        recipe: Arc<Recipe>,
        platform: Platform,
        lockfile: u32,
        sources: Vec<PinnedSource>,
        needs: Vec<Arc<Step>>,
        work: Work,
    ) -> Arc<Self> {
        let unset = Key::from_bytes([0; 32]);
        let mut step = Self {
            recipe,
            platform,
            key: unset,
            closure_key: unset,
            sources,
            needs,
            work,
            host_bound: false,
            closure_host_bound: false,
            checkouts: Checkouts::new(),
            closure_checkouts: Checkouts::new(),
            redistributable: true,
            lockfile,
            is_beyond_revision1: false,
            revision1: OnceLock::new(),
        };
        step.checkouts = checkouts_of(step.inputs().map(|(_, input)| input));
        step.checkouts.extend(step.checkout().map(|own| own.copy.clone()));
        step.closure_checkouts = &checkouts_of(&step.needs) | &step.checkouts;
        if let Work::Build(stage) = &mut step.work {
            stage.draw_on(&step.checkouts);
        }
        step.key = step.recipe_key();
        step.closure_key = key_of("closure", &step.as_member(step.key, |need| need.closure_key));

        let on_host = step.stage().is_some_and(Stage::is_host_bound);
        step.host_bound = on_host || step.inputs().any(|(_, input)| input.closure_host_bound);
        step.closure_host_bound = step.host_bound || step.needs.iter().any(|need| need.closure_host_bound);
        step.is_beyond_revision1 = step.recipe.export.compiler.is_some()
            || step.profile().is_some()
            || step.edges().any(|it| it.is_beyond_revision1);
        step.redistributable = step.recipe.redistributable.unwrap_or_else(|| match step.layer() {
            Some(layer) => layer.is_redistributable(),
            None => step.sources.iter().all(PinnedSource::is_redistributable),
        });
        Arc::new(step)
    }

    fn recipe_key(&self) -> Key {
        let (recipe, inputs) = (&self.recipe, keys(self.lockfile, &self.sources, self.inputs()));
        match &self.work {
            Work::Sources => key_of("sources", &(BUILDER, &recipe.name, &recipe.overrides, &recipe.relocate, inputs)),
            Work::Build(stage) => Action { declared: stage.declared.clone(), inputs }.key(),
            Work::Layer(layer) => {
                let pin = layer.pin().fields();
                // Bases of any name share a layer, so the one below counts by its files alone.
                let edges = Vec::from_iter(layer.below().map(|below| (Edge::Base, below.key)));
                let inputs = Keys { lockfile: BUILDER, sources: vec![&pin], edges };
                match layer.declaration(self.platform) {
                    Some(declared) => Action { declared, inputs }.key(),
                    None => key_of("image", &(BUILDER, self.platform, inputs)),
                }
            }
        }
    }

    /// Whether a result of the first release will do. Its keys missed nothing of a base, and a
    /// saved base may be the only copy, so those outlast an upgrade.
    pub fn takes_former_results(&self) -> bool {
        self.is_of_revision1() || self.layer().is_some()
    }

    fn is_of_revision1(&self) -> bool {
        self.lockfile < BUILDER && !self.is_beyond_revision1
    }

    /// The key under which the first release filed this step, while its result will do.
    pub fn former_key(&self) -> Option<Key> {
        self.takes_former_results().then(|| revision1::key(self))
    }

    /// The keys that a result may be filed under, the better first.
    pub fn keys(&self) -> impl Iterator<Item = Key> {
        std::iter::once(self.key).chain(std::iter::once_with(|| self.former_key()).flatten())
    }

    /// The key in forge's output, which changes only when the lockfile is upgraded.
    pub fn shown_key(&self) -> Key {
        if self.is_of_revision1() { revision1::key(self) } else { self.key }
    }

    /// Steps with the same identity get one result in a run. Two bases can be the same files, and each
    /// then has its own claims about them.
    pub fn identity(&self) -> Key {
        if self.layer().is_some() { self.closure_key } else { self.key }
    }

    /// The checkout in place of its own first source.
    pub fn checkout(&self) -> Option<&Replacement> {
        self.sources.first()?.loaded.replacement()
    }

    /// Whether it is made from any checkout, so that no cache has it or gets it.
    pub fn is_local(&self) -> bool {
        !self.checkouts.is_empty()
    }

    pub fn name(&self) -> &str {
        &self.recipe.name
    }

    pub fn label(&self) -> String {
        let label = match self.layer() {
            Some(layer) => layer.label(&self.recipe),
            None if self.platform != Platform::HOST => format!("{} for {}", self.recipe.label(), self.platform),
            None => self.recipe.label(),
        };
        self.profile().iter().fold(label, |label, profile| format!("{label} [{}]", profile.name))
    }

    /// The choices of a matrix that reach its build, as they are typed.
    pub fn variant(&self) -> Vec<(&str, String)> {
        let Some(stage) = self.stage().filter(|stage| !stage.varied.is_empty()) else { return Vec::new() };
        let chosen = self.options_below().into_iter().filter(|(name, _)| stage.varied.iter().any(|it| it == name));
        chosen.map(|(name, value)| (name, value.as_typed())).collect()
    }

    /// With what tells a matrix's builds apart: `ort 1.23 rocm=7.2`.
    pub fn job_label(&self) -> String {
        self.variant().iter().fold(self.label(), |label, (name, value)| format!("{label} {name}={value}"))
    }

    /// The one whose flags its build has.
    pub fn profile(&self) -> Option<&Profile> {
        self.stage()?.declared.profile.as_ref().and(self.recipe.profile.as_deref())
    }

    pub fn stage(&self) -> Option<&Stage> {
        if let Work::Build(stage) = &self.work { Some(stage) } else { None }
    }

    pub fn layer(&self) -> Option<&Layer> {
        if let Work::Layer(layer) = &self.work { Some(layer) } else { None }
    }

    pub fn kind(&self) -> StepKind {
        if self.layer().is_some() { StepKind::Base } else { StepKind::Recipe }
    }

    /// The steps that making this one's tree draws on directly. Only a build draws on its needs.
    pub fn inputs(&self) -> impl Iterator<Item = (Edge, &Arc<Step>)> {
        let needs = self.stage().into_iter().flat_map(|_| &self.needs).map(|need| (Edge::Need, need));
        let below = self.layer().and_then(Layer::below).map(|below| (Edge::Base, below));
        needs.chain(self.stage().into_iter().flat_map(Stage::inputs)).chain(below).chain(cuts(&self.sources))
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

    /// All that the recipe brings to a prefix, if its files are `tree`.
    pub fn member(&self, tree: TreeId) -> Member {
        self.as_member(tree, |need| need.name().to_owned())
    }

    fn as_member<Files, Need>(&self, tree: Files, name: impl Fn(&Step) -> Need) -> Member<Files, Need> {
        Member {
            name: self.recipe.name.clone(),
            tree,
            export: self.recipe.export.clone(),
            overrides: self.recipe.overrides.clone(),
            needs: self.needs.iter().map(|need| name(need)).collect(),
        }
    }
}

impl Stage {
    pub(super) fn draw_on(&mut self, checkouts: &Checkouts) {
        if !checkouts.is_empty() {
            Arc::make_mut(&mut self.declared).checkouts = checkouts.iter().map(|copy| copy.identify()).collect();
        }
    }

    /// Whether it runs with this machine's compilers.
    pub fn is_host_bound(&self) -> bool {
        self.base.is_none() && !self.declared.host.as_ref().is_some_and(|host| host.is_portable)
    }

    pub fn inputs(&self) -> impl Iterator<Item = (Edge, &Arc<Step>)> {
        let parts =
            [(Edge::Base, self.base.as_slice()), (Edge::Tool, &self.tools), (Edge::BuildNeed, &self.build_needs)];
        parts.into_iter().flat_map(|(edge, steps)| steps.iter().map(move |step| (edge, step)))
    }
}

/// Those that `steps` and their needs are made from.
pub(super) fn checkouts_of<'a>(steps: impl IntoIterator<Item = &'a Arc<Step>>) -> Checkouts {
    steps.into_iter().flat_map(|step| &step.closure_checkouts).cloned().collect()
}

pub(super) fn keys<'a>(
    lockfile: u32,
    sources: &'a [PinnedSource],
    inputs: impl Iterator<Item = (Edge, &'a Arc<Step>)>,
) -> Keys<'a> {
    let both = |source: &'a PinnedSource| -> [&'a Fields; 2] { [&source.fields, source.loaded.later_fields()] };
    let edges = inputs.map(|(edge, input)| (edge, input.closure_key)).collect();
    Keys { lockfile, sources: sources.iter().flat_map(both).collect(), edges }
}

/// The steps and all that they need, each once and after its needs.
pub fn closure<'a>(steps: impl IntoIterator<Item = &'a Arc<Step>>) -> Vec<&'a Arc<Step>> {
    reachable(steps, |step| step.needs.iter().collect())
}

/// The steps and all that `next` leads to, each once and after those that it leads to.
pub fn reachable<'a>(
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
