//! A prefix's bill of materials, as CycloneDX 1.6.
//!
//! It comes from recipes and pins alone, so it takes no build. It holds no time and nothing of this
//! machine, and every id is a digest of what it names: the same project gives the same bytes.

mod component;
mod packages;

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::sync::Arc;

use serde_json::{Value, json};

use crate::action::Edge;
use crate::digest::Key;
use crate::plan::{Plan, Step};
use crate::source::Purl;
use component::Component;

/// How a recipe's files get into the prefix.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Part {
    Prefix,
    /// Another recipe is made from its tree.
    Source,
    /// A build sees it, and may compile or link it in.
    BuildNeed,
}

impl Part {
    fn name(self) -> &'static str {
        match self {
            Self::Prefix => "prefix",
            Self::Source => "source",
            Self::BuildNeed => "build-need",
        }
    }
}

pub fn document(plan: &Plan) -> Value {
    let mut recipes = Vec::new();
    let mut references = HashMap::<Key, String>::new();
    for (step, part) in contents(plan) {
        let component = recipe(step, part);
        references.insert(step.closure_key, component.reference.clone());
        recipes.push((step, component));
    }
    let recipe = &plan.root.recipe;
    let version = recipe.version.as_deref().filter(|_| plan.root.checkout().is_none());
    let prefix = Component::new("application", &recipe.name, version)
        .described(recipe.description.as_deref())
        .property("platform", plan.root.platform)
        .named_within("prefix");

    let mut dependencies = BTreeMap::new();
    dependencies.insert(&prefix.reference, BTreeSet::from([&references[&plan.root.closure_key]]));
    for (step, component) in &recipes {
        let drawn_on = step.needs.iter().chain(drawn_into(step).map(|(input, _)| input));
        let others = drawn_on.filter_map(|input| references.get(&input.closure_key));
        let packages = component.components.iter().map(|package| &package.reference);
        dependencies.insert(&component.reference, others.chain(packages).collect());
    }
    // A package's own dependencies are not pinned, and having no entry is how CycloneDX says so.
    let dependencies = dependencies.iter().map(|(from, to)| json!({ "ref": from, "dependsOn": to }));
    let components: BTreeMap<_, _> = recipes.iter().map(|(_, component)| (&component.reference, component)).collect();
    let tool = json!({ "type": "application", "name": "forge", "version": env!("CARGO_PKG_VERSION") });
    let mut document = json!({
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "version": 1,
        "metadata": { "component": prefix, "tools": { "components": [tool] } },
        "components": components.values().collect::<Vec<_>>(),
        "dependencies": dependencies.collect::<Vec<_>>(),
    });
    document["serialNumber"] = serial_number(&document).into();
    document
}

/// The recipes whose files can be in the prefix, each once. Tools and the bases of builds are not.
fn contents(plan: &Plan) -> Vec<(&Arc<Step>, Part)> {
    let mut pending: VecDeque<_> = plan.members().into_iter().map(|step| (step, Part::Prefix)).collect();
    let (mut found, mut seen, mut expanded) = (Vec::new(), BTreeSet::new(), BTreeSet::new());
    while let Some((step, part)) = pending.pop_front() {
        if seen.insert(step.closure_key) {
            found.push((step, part));
            pending.extend(drawn_into(step));
        }
        // Whoever builds against a recipe sees its needs too.
        if part == Part::BuildNeed && expanded.insert(step.closure_key) {
            pending.extend(step.needs.iter().map(|need| (need, part)));
        }
    }
    found
}

/// The recipes that can leave something of theirs in the step's own tree.
fn drawn_into(step: &Step) -> impl Iterator<Item = (&Arc<Step>, Part)> {
    let part = |(edge, input)| match edge {
        Edge::Cut => Some((input, Part::Source)),
        Edge::Need | Edge::BuildNeed => Some((input, Part::BuildNeed)),
        Edge::Tool | Edge::Base => None,
    };
    let (sources, needs): (Vec<_>, Vec<_>) =
        step.inputs().filter_map(part).partition(|(_, part)| *part == Part::Source);
    sources.into_iter().chain(needs)
}

fn recipe(step: &Step, part: Part) -> Component {
    let recipe = &step.recipe;
    // The recipe's version is that of the source which a checkout replaces.
    let version = recipe.version.as_deref().filter(|version| !version.is_empty() && step.checkout().is_none());
    let kind = if step.layer().is_some() { "operating-system" } else { "library" };
    let mut component = Component::new(kind, &recipe.name, version)
        .described(recipe.description.as_deref())
        .located(Purl::new("generic", [&*recipe.name], version))
        .licensed(recipe.license.as_deref())
        .property("part", part.name())
        .property("platform", step.platform);
    component = step.checkouts.iter().fold(component, |it, copy| it.property("checkout", &copy.recipe));
    // The key of a host build holds this machine's compilers, and that of a checkout its path.
    if !step.host_bound && !step.is_local() {
        component = component.property("key", step.shown_key());
    }
    let system_needs: BTreeSet<_> = step.sources.iter().flat_map(|source| source.system_needs()).collect();
    component = system_needs.into_iter().fold(component, |it, package| it.property("system-need", package));
    component.holding(packages::of(step))
}

/// A version 8 UUID, which is the version for one that is made in a way of its own.
fn serial_number(document: &Value) -> String {
    let mut bytes = *blake3::hash(document.to_string().as_bytes()).as_bytes();
    (bytes[6], bytes[8]) = (bytes[6] & 0x0f | 0x80, bytes[8] & 0x3f | 0x80);
    format!("urn:uuid:{}", [0..4, 4..6, 6..8, 8..10, 10..16].map(|range| hex::encode(&bytes[range])).join("-"))
}
