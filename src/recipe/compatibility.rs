//! Checking every `requires` against what the graph `provides`, from the recipes alone.

use std::collections::{BTreeMap, BTreeSet};

use toml::Spanned;

use super::{Graph, Kind, NodeId, RecipeError, Requirement, Shelf, Target};

/// Who gives a version: a recipe, or with `None`, this machine.
type Provider = Option<NodeId>;

/// `host` gives the version of what this machine provides, such as `gcc`.
pub fn check_compatibility(
    shelf: &dyn Shelf,
    target: &Target,
    graph: &Graph,
    host: &dyn Fn(&str) -> Option<String>,
) -> Result<(), RecipeError> {
    let Some(fault) = first_fault(graph, host) else { return Ok(()) };
    let Fault { requirer, name, requirement, found } = &fault;
    let recipe = &graph.nodes[*requirer].recipe;
    let demand = format!("`{}` requires {name} {requirement}", recipe.name);
    let Some((provider, version)) = found else {
        let hint =
            format!("add a recipe that provides `{name}` to its needs or tools, or say so in its base's `provides`");
        return Err(recipe.error(name.span(), format!("{demand}, which nothing provides\nhint: {hint}")).into());
    };
    let version = if version.is_empty() { "it with no version" } else { version };
    let (giver, route) = match provider {
        Some(id) => (format!("`{}` provides", graph.nodes[*id].recipe.name), graph.path_to(*id)),
        None => ("this machine has".to_owned(), "base = \"host\"".to_owned()),
    };
    let kind = if provider.is_some() { RecipeError::Clash } else { RecipeError::HostClash };
    Err(kind(format!(
        "{demand}, but {giver} {version}\n  required by: {}\n  provided by: {route}\nhint: {}",
        graph.path_to(*requirer),
        way_out(shelf, target, graph, &fault, host),
    )))
}

struct Fault<'a> {
    requirer: NodeId,
    name: &'a Spanned<String>,
    requirement: &'a Requirement,
    found: Option<(Provider, String)>,
}

fn first_fault<'a>(graph: &'a Graph, host: &dyn Fn(&str) -> Option<String>) -> Option<Fault<'a>> {
    if graph.nodes.iter().all(|node| node.recipe.requires.is_empty()) {
        return None;
    }
    let mut providers = BTreeMap::<&str, Vec<(NodeId, &String)>>::new();
    for (id, node) in graph.nodes.iter().enumerate() {
        node.recipe.provides.iter().for_each(|(name, version)| providers.entry(name).or_default().push((id, version)));
    }
    let bases = bases_under(graph);
    for (requirer, node) in graph.nodes.iter().enumerate().rev() {
        for (name, requirement) in &node.recipe.requires {
            let all = providers.get(name.get_ref().as_str()).into_iter().flatten();
            let all = all.map(|(id, version)| (Some(*id), (*version).clone()));
            let (from_bases, mut counted): (Vec<_>, Vec<_>) =
                all.partition(|(id, _)| id.is_some_and(|id| matches!(graph.nodes[id].recipe.kind, Kind::Base(_))));
            let this_machine = || host(name.get_ref()).map(|version| (None, version));
            // A recipe in the prefix or among the tools hides the base's own copy.
            if counted.is_empty() {
                counted.extend(from_bases.iter().filter(|(id, _)| bases[requirer].contains(id)).cloned());
                counted.extend(bases[requirer].contains(&None).then(this_machine).flatten());
            }
            if counted.is_empty() && bases[requirer].is_empty() {
                counted = if from_bases.is_empty() { this_machine().into_iter().collect() } else { from_bases };
            }
            let found = counted.iter().find(|(_, version)| !requirement.allows(version)).cloned();
            if found.is_some() || counted.is_empty() {
                return Some(Fault { requirer, name, requirement, found });
            }
        }
    }
    None
}

/// For each recipe, the bases of the builds that it takes part in.
fn bases_under(graph: &Graph) -> Vec<BTreeSet<Provider>> {
    let mut bases = vec![BTreeSet::new(); graph.nodes.len()];
    for (id, node) in graph.nodes.iter().enumerate().rev() {
        let own = node.recipe.build().map(|_| node.inputs.base);
        bases[id].extend(own);
        let inherited = bases[id].clone();
        node.needs.iter().for_each(|need| bases[*need].extend(&inherited));
        node.inputs.tools.iter().chain(&node.inputs.needs).for_each(|input| bases[*input].extend(own));
    }
    bases
}

/// The option that would settle a clash. A value that the recipes themselves mention, as a
/// default or in a matrix, is tried; failing that, the options that either side uses are named.
fn way_out(
    shelf: &dyn Shelf,
    target: &Target,
    graph: &Graph,
    fault: &Fault,
    host: &dyn Fn(&str) -> Option<String>,
) -> String {
    let provider = fault.found.as_ref().and_then(|(provider, _)| *provider);
    let sides = provider.into_iter().chain([fault.requirer]).map(|id| &graph.nodes[id].recipe);
    let deciding = provider.map(|id| &graph.nodes[id].recipe).into_iter().flat_map(|recipe| {
        let version = &recipe.provides[fault.name.get_ref()];
        recipe.options.iter().filter(move |(_, value)| version.contains(&value.to_string())).map(|(name, _)| name)
    });
    let mut suspects: Vec<_> = deciding.collect();
    if suspects.is_empty() {
        suspects.extend(sides.flat_map(|recipe| recipe.options.keys()).collect::<BTreeSet<_>>());
    }
    let templates: Vec<_> = graph.nodes.iter().filter_map(|node| shelf.template(&node.recipe.name).ok()).collect();
    for option in graph.options().into_keys() {
        let defaults = templates.iter().filter_map(|template| template.options.get(option)).map(Spanned::get_ref);
        let listed =
            templates.iter().flat_map(|template| template.matrix.variants()).filter_map(|variant| variant.get(option));
        for value in defaults.chain(listed).collect::<BTreeSet<_>>() {
            let (mut other, text) = (target.clone(), value.as_typed());
            other.choices.with.insert(option.to_owned(), text.clone());
            if Graph::load(shelf, &other).is_ok_and(|graph| first_fault(&graph, host).is_none()) {
                return format!("`--with {option}={text}` settles it");
            }
        }
    }
    let (name, requirement) = (fault.name, fault.requirement);
    match (provider, suspects.as_slice()) {
        (None, _) => format!("put a {name} {requirement} first on PATH, or build in a pinned base that has one"),
        (Some(id), []) => format!("change `{}` to a {name} {requirement}", graph.nodes[id].recipe.name),
        (_, options) => {
            let options: Vec<_> = options.iter().map(|option| format!("`--with {option}=VALUE`")).collect();
            format!("choose a {name} {requirement} with {}", options.join(" or "))
        }
    }
}
