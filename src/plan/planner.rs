//! One step for each node of a graph.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::facts::WantedDebs;
use super::step::checkouts_of;
use super::{
    Answers, Facts, GraphFacts, Layer, Material, PinnedSource, Plan, Question, Stage, Step, TestStep, Wanted, Work,
    closure, revision1,
};
use crate::action::{BuildTask, Declaration, Task};
use crate::platform::Platform;
use crate::recipe::{Base, Graph, Inputs, Kind, Node, Recipe, Setting};
use crate::source::{AptPin, Pin, PipPin, PrefetchPin, Repository, Source, pip};

type Asking<T> = Result<T, Box<Question>>;

pub struct Planner<'a> {
    graph: &'a Graph,
    facts: &'a GraphFacts,
    /// Of the nodes so far.
    steps: Vec<Arc<Step>>,
}

/// A build or a test, before it is a [`Stage`].
struct Unplanned<'a> {
    node: &'a Node,
    task: Task,
    gpu: bool,
    setting: &'a Setting,
    inputs: &'a Inputs,
    facts: &'a Facts,
    /// What the prefix holds besides the job's own needs.
    in_prefix: &'a [Arc<Step>],
}

impl<'a> Planner<'a> {
    pub fn new(graph: &'a Graph, facts: &'a GraphFacts) -> Self {
        Self { graph, facts, steps: Vec::with_capacity(graph.nodes.len()) }
    }

    /// The plan, or the first question that `answers` leaves open. A later call goes on from there.
    pub fn advance(&mut self, answers: &Answers) -> Asking<Plan> {
        for (node, facts) in self.graph.nodes.iter().zip(&self.facts.nodes).skip(self.steps.len()) {
            let step = self.step(node, facts, answers)?;
            self.steps.push(step);
        }
        let (node, root) = (&self.graph.nodes[self.graph.root], self.steps[self.graph.root].clone());
        let (inputs, facts, profile) = (&self.graph.test, &self.facts.test, self.graph.profile.clone());
        let Some((test, script)) = node.recipe.test.as_ref().and_then(|test| Some((test, test.script.clone()?))) else {
            let chosen_base = inputs.base.map(|base| self.steps[base].clone());
            return Ok(Plan { root, test: None, profile, chosen_base });
        };
        let sources = self.sources(node, &test.sources, inputs, facts, answers)?;
        let (task, in_prefix) = (Task::Test(script), std::slice::from_ref(&root));
        let job = Unplanned { node, task, gpu: test.gpu, setting: &test.setting, inputs, facts, in_prefix };
        let mut test = TestStep { sources, stage: self.stage(job, answers)? };
        let checkouts = checkouts_of(test.inputs().map(|(_, input)| input).chain([&root]));
        test.stage.draw_on(&checkouts);
        Ok(Plan { root, test: Some(test), profile, chosen_base: None })
    }

    fn step(&self, node: &Node, facts: &Facts, answers: &Answers) -> Asking<Arc<Step>> {
        let (recipe, inputs, needs) = (&node.recipe, &node.inputs, self.pick(&node.needs));
        let sources = self.sources(node, &recipe.sources, inputs, facts, answers)?;
        let work = match &recipe.kind {
            Kind::Base(base) => return self.base(node, base, facts, answers),
            Kind::Sources => Work::Sources,
            Kind::Build(build) => {
                let task = Task::Build(BuildTask {
                    name: recipe.name.clone(),
                    command: build.command.clone(),
                    ccache: build.ccache,
                    overrides: recipe.overrides.clone(),
                    relocate: recipe.relocate.clone(),
                    foreign: build.foreign.clone(),
                    debug_sources: keeps_debug_sources(recipe, &sources, &self.pick(&inputs.needs)),
                });
                let job =
                    Unplanned { node, task, gpu: false, setting: &build.setting, inputs, facts, in_prefix: &needs };
                Work::Build(self.stage(job, answers)?)
            }
        };
        Ok(Step::new(recipe.clone(), node.platform, self.facts.lockfile, sources, needs, work))
    }

    fn pick(&self, ids: &[usize]) -> Vec<Arc<Step>> {
        ids.iter().map(|id| self.steps[*id].clone()).collect()
    }

    fn sources(
        &self,
        node: &Node,
        sources: &[Source],
        inputs: &Inputs,
        facts: &Facts,
        answers: &Answers,
    ) -> Asking<Vec<PinnedSource>> {
        let (mut cuts, mut pinned) = (self.pick(&inputs.sources).into_iter(), Vec::new());
        for (source, (loaded, pin)) in sources.iter().zip(&facts.sources) {
            let cut = source.origin.recipe().and_then(|_| cuts.next()).map(Material::Cut);
            let cut = cut.filter(|_| loaded.replacement().is_none());
            let material = pin.clone().map(Material::Pinned).or(cut).unwrap_or(Material::Local);
            let mut one = PinnedSource::new(source, loaded, material);
            if let Some(list) = &source.prefetch {
                let wanted = Wanted::Prefetch { list: list.clone(), source: Box::new(one.clone()) };
                let pin: PrefetchPin = ask(answers, &node.recipe, wanted)?;
                one.fields.nest("prefetch.", &Pin::from(pin.clone()).fields().with("into", &list.into));
                one.prefetch = Some(pin);
            }
            pinned.push(one);
        }
        Ok(pinned)
    }

    fn stage(&self, job: Unplanned, answers: &Answers) -> Asking<Stage> {
        let Unplanned { node, task, gpu, setting, inputs, facts, in_prefix } = job;
        let (tools, build_needs) = (self.pick(&inputs.tools), self.pick(&inputs.needs));
        let build_platform = self.graph.build_platform;
        let extend = |base: usize| {
            let present = closure(in_prefix.iter().chain(&build_needs).chain(&tools));
            let native = present.iter().filter(|step| step.platform == build_platform);
            let expected = native.flat_map(|step| &step.sources).flat_map(PinnedSource::system_needs);
            let packages = Vec::from_iter(setting.apt.iter().chain(expected).cloned().collect::<BTreeSet<_>>());
            self.extend_base(self.steps[base].clone(), &node.recipe, packages, &setting.pip, answers)
        };
        let base = inputs.base.map(extend).transpose()?;
        let declared = Declaration {
            build_platform,
            host: facts.host.clone(),
            options: options(&node.recipe),
            env: setting.env.clone(),
            passed: facts.passed.clone(),
            gpu,
            profile: node.recipe.profile.as_ref().and_then(|profile| profile.flags.clone()),
            ..Declaration::new(task, node.platform)
        };
        Ok(Stage { declared: Arc::new(declared), base, tools, build_needs, varied: self.graph.varied.clone() })
    }

    fn base(&self, node: &Node, base: &Base, facts: &Facts, answers: &Answers) -> Asking<Arc<Step>> {
        let (recipe, platform) = (&node.recipe, node.platform);
        match facts.image.clone().map(|pin| self.layer(recipe, platform, Layer::Image(pin))) {
            Some(image) if base.apt.is_empty() => Ok(image),
            below => {
                let pin = ask(
                    answers,
                    recipe,
                    Wanted::Debs(WantedDebs::new(base.apt.clone(), &base.repository, &below, platform)),
                )?;
                Ok(self.with_debs(recipe, platform, below, base.repository.clone(), pin))
            }
        }
    }

    /// `base` with the packages that a job of `user` adds to it.
    fn extend_base(
        &self,
        mut base: Arc<Step>,
        user: &Arc<Recipe>,
        apt: Vec<String>,
        pip: &[String],
        answers: &Answers,
    ) -> Asking<Arc<Step>> {
        let (recipe, platform) = (base.recipe.clone(), base.platform);
        if !apt.is_empty() {
            // The root does not list its recipe's repository, and more debs come from where its own did.
            let repository = if let Kind::Base(own) = &recipe.kind { own.repository.clone() } else { None };
            let below = Some(base);
            let pin = ask(answers, user, Wanted::Debs(WantedDebs::new(apt, &repository, &below, platform)))?;
            base = self.with_debs(&recipe, platform, below, repository, pin);
        }
        if !pip.is_empty() {
            let unanswered = pip::root_question(pip, revision1::name_in_pins(&base), platform);
            let pin: PipPin = ask(answers, user, Wanted::Python { unanswered, below: base.clone() })?;
            if !pin.packages.is_empty() {
                base = self.layer(&recipe, platform, Layer::Python { below: base, pin });
            }
        }
        Ok(base)
    }

    fn with_debs(
        &self,
        recipe: &Arc<Recipe>,
        platform: Platform,
        below: Option<Arc<Step>>,
        repository: Option<Repository>,
        pin: AptPin,
    ) -> Arc<Step> {
        match below {
            Some(complete) if pin.packages.is_empty() => complete,
            below => self.layer(recipe, platform, Layer::Debs { below, repository, pin }),
        }
    }

    fn layer(&self, recipe: &Arc<Recipe>, platform: Platform, layer: Layer) -> Arc<Step> {
        Step::new(recipe.clone(), platform, self.facts.lockfile, Vec::new(), Vec::new(), Work::Layer(Box::new(layer)))
    }
}

fn ask<P: TryFrom<Pin>>(answers: &Answers, user: &Arc<Recipe>, wanted: Wanted) -> Asking<P> {
    let question = Box::new(Question { user: user.clone(), wanted });
    let pin = answers.get(&question.request()).ok_or(question)?.clone();
    Ok(pin.try_into().ok().expect("each kind of pin has requests with fields of its own"))
}

/// A recipe may let a cache have what it builds from sources that must stay out of it.
fn keeps_debug_sources(recipe: &Recipe, sources: &[PinnedSource], build_needs: &[Arc<Step>]) -> bool {
    let flags = recipe.profile.as_ref().filter(|profile| profile.keeps_sources).and_then(|it| it.flags.as_ref());
    let are_open = || {
        sources.iter().all(PinnedSource::is_redistributable)
            && closure(build_needs).iter().all(|need| need.redistributable || need.stage().is_none())
    };
    flags.is_some_and(|flags| flags.may_give_debug_info()) && (recipe.redistributable != Some(true) || are_open())
}

pub(super) fn options(recipe: &Recipe) -> BTreeMap<String, String> {
    recipe.options.iter().map(|(name, value)| (name.clone(), value.to_string())).collect()
}
