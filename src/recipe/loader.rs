//! Loading a [`Graph`].
//!
//! An option's value comes from the topmost recipes that declare it, but which recipes are in the
//! graph can depend on that value. So the graph is loaded again until the values stop changing,
//! which is usually at once.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use toml::Spanned;

use super::{Choices, Graph, Inputs, Kind, Node, NodeId, Recipe, RecipeError, Setting, Shelf, Target, Value};
use crate::parallel;
use crate::platform::{Os, Platform};
use crate::report::{Message, message};
use crate::source::Source;

const MAX_DEPTH: usize = 5000;
const MAX_ROUNDS: usize = 16;

impl Graph {
    pub fn load(shelf: &dyn Shelf, target: &Target) -> Result<Self, RecipeError> {
        read_ahead(shelf, &target.name);
        let mut values = BTreeMap::new();
        for _ in 0..MAX_ROUNDS {
            let (nodes, ids, trail) = Default::default();
            let mut loader = Loader { shelf, target, values, nodes, ids, trail, refusal: None };
            let graph = loader.graph().map_err(|error| loader.refusal.take().unwrap_or(error))?;
            let (settled, disagreement) = graph.topmost_defaults(shelf, &target.choices)?;
            if settled.iter().all(|(name, value)| loader.values.get(name) == Some(value)) {
                return loader.refusal.or(disagreement).map_or(Ok(graph), Err);
            }
            values = settled;
        }
        Err(RecipeError::Option(
            message!("the options of `{}` keep changing which recipes it needs", target.name)
                .hint("set them in its own [options]"),
        ))
    }

    /// For each option that is not chosen from outside, the default of the recipes that declare
    /// it and have no such recipe above them; and an error if two of those disagree.
    fn topmost_defaults(
        &self,
        shelf: &dyn Shelf,
        choices: &Choices,
    ) -> Result<(BTreeMap<String, Value>, Option<RecipeError>), RecipeError> {
        let mut declared_above = vec![BTreeSet::<&str>::new(); self.nodes.len()];
        let mut owners = BTreeMap::<String, (NodeId, Value)>::new();
        let mut disagreement = None;
        // The inputs of the root's test come after it, and are below it all the same.
        let top_down = std::iter::once(self.root).chain((0..self.nodes.len()).rev().filter(|id| *id != self.root));
        for id in top_down {
            let recipe = &self.nodes[id].recipe;
            let mut above = std::mem::take(&mut declared_above[id]);
            for name in recipe.options.keys().filter(|name| above.insert(name)) {
                let template = shelf.template(&recipe.name)?;
                let default = &template.options[name];
                if choices.get(name, default.get_ref())?.is_some() {
                    continue;
                }
                let (owner, value) = owners.entry(name.clone()).or_insert((id, default.get_ref().clone()));
                if value != default.get_ref() {
                    let (other, root) = (&self.nodes[*owner].recipe.name, &self.nodes[self.root].recipe.name);
                    let message = message!(
                        "the option `{name}` is `{}` in `{}`, but `{value}` in `{other}`",
                        default.get_ref(),
                        recipe.name
                    )
                    .hint(format!(
                        "settle it in the [options] of `{root}` or of forge.toml, or with --with {name}=VALUE"
                    ));
                    disagreement.get_or_insert(recipe.error(default.span(), message).into());
                }
            }
            for (_, below) in self.edges(id) {
                declared_above[below].extend(&above);
            }
        }
        Ok((owners.into_iter().map(|(name, (_, value))| (name, value)).collect(), disagreement))
    }
}

/// Has the shelf read, side by side, the recipes that are needed whatever the options. Loading meets any error again.
fn read_ahead(shelf: &dyn Shelf, root: &str) {
    let (mut level, mut seen) = (vec![root.to_owned()], HashSet::new());
    while !level.is_empty() {
        let templates = parallel::compute(&level, |name| shelf.template(name).ok());
        let needs = templates.iter().flatten().flat_map(|template| template.certain_needs());
        level = needs.map(|need| need.get_ref().clone()).filter(|need| seen.insert(need.clone())).collect();
    }
}

/// What a recipe is loaded for. One that is both a need and a tool can be in a graph twice.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Side {
    platform: Platform,
    /// The profile follows needs and cuts, and stops at tools, bases and compilers.
    is_in_profile: bool,
}

impl Side {
    fn plain(platform: Platform) -> Self {
        Self { platform, is_in_profile: false }
    }
}

struct Loader<'a> {
    shelf: &'a dyn Shelf,
    target: &'a Target,
    /// The last round's values; an option that it did not see takes the first default met.
    values: BTreeMap<String, Value>,
    nodes: Vec<Node>,
    /// `None` while a node's own inputs are being loaded.
    ids: HashMap<(String, Side), Option<NodeId>>,
    trail: Vec<String>,
    /// The first `unsupported`. It stands only if the values that it was rendered with do.
    refusal: Option<RecipeError>,
}

impl Loader<'_> {
    fn graph(&mut self) -> Result<Graph, RecipeError> {
        let Target { name, platform, build_platform, profile, .. } = self.target;
        let root = self.load(name, Side { platform: *platform, is_in_profile: profile.is_some() })?;
        let recipe = self.nodes[root].recipe.clone();
        let side = Side { platform: *platform, is_in_profile: recipe.profile.is_some() };
        let test = match recipe.test.as_ref().filter(|test| test.script.is_some()) {
            Some(test) => self.inputs(&recipe, Some(&test.setting), &test.sources, &[root], side)?,
            None => {
                let base = self.base(&recipe, &Setting::default())?.filter(|base| self.is_base(*base));
                Inputs { base, ..Inputs::default() }
            }
        };
        let nodes = std::mem::take(&mut self.nodes);
        let varied = self.target.choices.variant.keys().cloned().collect();
        Ok(Graph { nodes, root, test, build_platform: *build_platform, profile: profile.clone(), varied })
    }

    /// The recipe `name` with this round's values, if it serves the platform.
    fn render(&mut self, name: &str, side: Side) -> Result<Arc<Recipe>, RecipeError> {
        let (template, platform) = (self.shelf.template(name)?, side.platform);
        if !template.serves(platform) {
            let served: Vec<_> = template.platforms.iter().map(Platform::to_string).collect();
            let message =
                message!("`{name}` is not for {platform}").hint(format!("choose --platform {}", served.join(" or ")));
            return Err(RecipeError::Unsupported(message));
        }
        let mut options = BTreeMap::new();
        for (option, default) in &template.options {
            let value = match self.target.choices.get(option, default.get_ref())? {
                Some(chosen) => chosen,
                None => self.values.entry(option.clone()).or_insert_with(|| default.get_ref().clone()).clone(),
            };
            options.insert(option.clone(), value);
        }
        let profile = self.target.profile.as_deref().filter(|_| side.is_in_profile);
        let recipe = template.render(options, [platform, self.target.build_platform], self.target.places, profile)?;
        if let Some(reason) = &recipe.unsupported {
            let machine = self.target.build_platform;
            let refusal =
                RecipeError::Unsupported(message!("`{name}` cannot be built for {platform} on {machine}: {reason}"));
            // The topmost recipe's own values are settled already.
            if self.ids.is_empty() {
                return Err(refusal);
            }
            self.refusal.get_or_insert(refusal);
        }
        if matches!(recipe.kind, Kind::Base(_)) && platform.os != Os::Linux {
            let hint = "name it as the `base` of a recipe for that platform";
            return Err(RecipeError::Unsupported(message!("`{name}` is a base, and so not for {platform}").hint(hint)));
        }
        if recipe.export.compiler.is_some() && platform.os != Os::Linux {
            let hint = "a compiler for another system exports a `toolchain` file";
            let message = message!("`{name}` exports a `compiler`, and so is not for {platform}").hint(hint);
            return Err(RecipeError::Unsupported(message));
        }
        Ok(recipe)
    }

    fn load(&mut self, name: &str, side: Side) -> Result<NodeId, RecipeError> {
        let (mut recipe, platform) = (self.render(name, side)?, side.platform);
        if side.is_in_profile && (recipe.export.compiler.is_some() || matches!(recipe.kind, Kind::Base(_))) {
            return self.plain_node(name, platform).map_or_else(|| self.load(name, Side::plain(platform)), Ok);
        }
        self.ids.insert((name.to_owned(), side), None);
        self.trail.push(name.to_owned());
        let mut needs = self.follow_all(&recipe, &recipe.needs, side)?;
        let setting = recipe.build().map(|build| &build.setting);
        let inputs = self.inputs(&recipe, setting, &recipe.sources, &needs, side)?;
        let is_native = platform == self.target.build_platform;
        if let Some(compiler) = inputs.compiler.filter(|_| is_native).map(|id| self.nodes[id].recipe.clone()) {
            // A profile may call for more of it, such as a sanitizer's library.
            let compiler = if side.is_in_profile { self.render(&compiler.name, side)? } else { compiler };
            let runtime = self.follow_all(&compiler, &compiler.runtime, Side::plain(platform))?;
            self.add_by_name(&mut needs, runtime);
        }
        let own = (is_native && recipe.export.compiler.is_some()).then_some(self.nodes.len());
        let compiler = own.or_else(|| self.compiler_among(&needs));
        self.trail.pop();

        let is_above_change = needs.iter().chain(&inputs.sources).any(|id| self.nodes[*id].recipe.profile.is_some());
        let is_changed = side.is_in_profile && (recipe.build().is_some() || recipe.reads_profile || is_above_change);
        let same = self.plain_node(name, platform).filter(|_| !is_changed);
        let id = same.unwrap_or(self.nodes.len());
        self.ids.insert((name.to_owned(), side), Some(id));
        if is_changed {
            Arc::make_mut(&mut recipe).profile.clone_from(&self.target.profile);
        } else if side.is_in_profile {
            self.ids.insert((name.to_owned(), Side::plain(platform)), Some(id));
        }
        self.nodes.extend(same.is_none().then_some(Node { recipe, platform, needs, inputs, compiler }));
        Ok(id)
    }

    fn plain_node(&self, name: &str, platform: Platform) -> Option<NodeId> {
        *self.ids.get(&(name.to_owned(), Side::plain(platform)))?
    }

    fn inputs(
        &mut self,
        recipe: &Recipe,
        setting: Option<&Setting>,
        sources: &[Source],
        in_prefix: &[NodeId],
        side: Side,
    ) -> Result<Inputs, RecipeError> {
        let mut inputs = Inputs::default();
        for source in sources {
            if let Some(name) = source.origin.recipe() {
                inputs.sources.push(self.follow(recipe, &Spanned::new(source.span.clone(), name.to_owned()), side)?);
            }
        }
        if let Some(setting) = setting {
            inputs.needs = self.follow_all(recipe, &setting.needs, side)?;
            inputs.tools = self.follow_all(recipe, &setting.tools, Side::plain(self.target.build_platform))?;
            match self.base(recipe, setting)? {
                Some(compiler) if !self.is_base(compiler) => self.add_by_name(&mut inputs.tools, vec![compiler]),
                base => inputs.base = base,
            }
            inputs.compiler = self.compiler_among(&[&inputs.tools, &inputs.needs, in_prefix].concat());
        }
        Ok(inputs)
    }

    fn compiler_among(&self, ids: &[NodeId]) -> Option<NodeId> {
        ids.iter().find_map(|id| self.nodes[*id].compiler)
    }

    /// Keeps `ids` as [`Self::follow_all`] gives them.
    fn add_by_name(&self, ids: &mut Vec<NodeId>, more: Vec<NodeId>) {
        ids.extend(more);
        ids.sort_by_key(|id| &self.nodes[*id].recipe.name);
        ids.dedup();
    }

    /// A base, or a compiler that stands for one.
    fn base(&mut self, recipe: &Recipe, setting: &Setting) -> Result<Option<NodeId>, RecipeError> {
        let span = setting.base.as_ref().map(Spanned::span).unwrap_or_default();
        let name = self.target.base.clone().unwrap_or_else(|| setting.base.clone().map(Spanned::into_inner));
        let Some(name) = name.map(|name| Spanned::new(span, name)) else { return Ok(None) };
        if self.target.build_platform.os != Os::Linux {
            let message = message!("`{}` builds in the base `{name}`, which takes Linux", recipe.name).hint(
                "add --base host to build with this machine's compilers, \
                 or --build-platform linux-x86_64 to take Linux's result from a cache",
            );
            return Err(RecipeError::Unsupported(message));
        }
        let id = self.follow(recipe, &name, Side::plain(self.target.build_platform))?;
        if !self.is_base(id) && self.nodes[id].compiler.is_none() {
            let message = message!("`{name}` is not a base")
                .hint("name a recipe that has a [base] table, a compiler such as `gcc`, or \"host\"");
            return Err(recipe.error(name.span(), message).into());
        }
        Ok(Some(id))
    }

    fn is_base(&self, id: NodeId) -> bool {
        matches!(self.nodes[id].recipe.kind, Kind::Base(_))
    }

    /// Needs or tools, each once and in the order of their names.
    fn follow_all(&mut self, from: &Recipe, names: &[Spanned<String>], side: Side) -> Result<Vec<NodeId>, RecipeError> {
        let mut ids = Vec::new();
        for name in names.iter().collect::<BTreeSet<_>>() {
            let id = self.follow(from, name, side)?;
            if self.is_base(id) {
                let message = message!("`{name}` is a base, and cannot be merged into a prefix")
                    .hint("make it the `base` of [build], or cut files out of it with a `recipe` source");
                return Err(from.error(name.span(), message).into());
            }
            ids.push(id);
        }
        Ok(ids)
    }

    fn follow(&mut self, from: &Recipe, name: &Spanned<String>, side: Side) -> Result<NodeId, RecipeError> {
        let fail = |message: Message| Err(from.error(name.span(), message).into());
        match self.ids.get(&(name.get_ref().clone(), side)) {
            Some(Some(id)) => Ok(*id),
            Some(None) => {
                let start = self.trail.iter().rposition(|step| step == name.get_ref()).unwrap_or(0);
                let cycle = self.trail[start..].join(" -> ");
                fail(message!("these recipes form a cycle: {cycle} -> {name}").hint("remove one of the links"))
            }
            None if self.trail.len() >= MAX_DEPTH => {
                fail(message!("recipes are nested more than {MAX_DEPTH} deep").hint("join some of them"))
            }
            None => match self.load(name.get_ref(), side) {
                Err(unknown @ RecipeError::Unknown { .. }) => fail(Message::of(&unknown)),
                other => other,
            },
        }
    }
}
