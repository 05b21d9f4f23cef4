//! Checking every `requires` against what the graph `provides`, from the recipes alone.

use std::collections::BTreeSet;

use toml::Spanned;

use super::{Graph, Kind, Node, NodeId, RecipeError, Requirement, Shelf, Target};
use crate::report::message;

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
        return Err(recipe.error(name.span(), message!("{demand}, which nothing provides").hint(hint)).into());
    };
    let version = if version.is_empty() { "it with no version" } else { version };
    let (giver, route) = match provider {
        Some(id) => (format!("`{}` provides", graph.nodes[*id].recipe.name), graph.path_to(*id)),
        None => ("this machine has".to_owned(), "base = \"host\"".to_owned()),
    };
    let kind = if provider.is_some() { RecipeError::Clash } else { RecipeError::HostClash };
    let variant = Vec::from_iter(target.choices.variant.iter().map(|(name, it)| format!("{name}={}", it.as_typed())));
    let (variant, exclusion) = match variant.join(" ") {
        none if none.is_empty() => (none, None),
        variant => (format!("\n  in the variant: {variant}"), Some("`exclude` in [matrix] leaves a variant out")),
    };
    Err(kind(
        message!(
            "{demand}, but {giver} {version}\n  required by: {}\n  provided by: {route}{variant}",
            graph.path_to(*requirer)
        )
        .hint(way_out(shelf, target, graph, &fault, host))
        .with_hints(exclusion),
    ))
}

struct Fault<'a> {
    requirer: NodeId,
    name: &'a Spanned<String>,
    requirement: &'a Requirement,
    found: Option<(Provider, String)>,
}

/// Recipes that are present together: in one build, or in the prefix that was asked for.
struct Company {
    /// The recipe that is built.
    builds: Option<NodeId>,
    prefix: BTreeSet<NodeId>,
    tools: BTreeSet<NodeId>,
}

fn first_fault<'a>(graph: &'a Graph, host: &dyn Fn(&str) -> Option<String>) -> Option<Fault<'a>> {
    let mut requirers =
        graph.nodes.iter().enumerate().rev().filter(|(_, node)| !node.recipe.requires.is_empty()).peekable();
    requirers.peek()?;
    let companies = companies(graph);
    for (requirer, node) in requirers {
        for (name, requirement) in &node.recipe.requires {
            let met = providers(graph, &companies, requirer, name.get_ref(), host);
            let found = met.iter().find(|(_, version)| !requirement.allows(version)).cloned();
            if found.is_some() || met.is_empty() {
                return Some(Fault { requirer, name, requirement, found });
            }
        }
    }
    None
}

/// Only recipes that provide or require something that is required are kept, so that a deep graph
/// takes little memory.
fn companies(graph: &Graph) -> Vec<Company> {
    let required: BTreeSet<_> =
        graph.nodes.iter().flat_map(|it| it.recipe.requires.keys()).map(Spanned::get_ref).collect();
    let mut closures = Vec::<BTreeSet<NodeId>>::new();
    for (id, Node { recipe, needs, .. }) in graph.nodes.iter().enumerate() {
        let matters = !recipe.requires.is_empty() || recipe.provides.keys().any(|name| required.contains(name));
        closures.push(needs.iter().flat_map(|need| &closures[*need]).copied().chain(matters.then_some(id)).collect());
    }
    let closure = |ids: &[NodeId]| ids.iter().flat_map(|id| &closures[*id]).copied().collect::<BTreeSet<_>>();
    let builds = graph.nodes.iter().enumerate().filter(|(_, node)| node.recipe.build().is_some());
    let builds = builds.map(|(id, node)| Company {
        builds: Some(id),
        prefix: &closures[id] | &closure(&node.inputs.needs),
        tools: closure(&node.inputs.tools),
    });
    builds.chain([Company { builds: None, prefix: closure(&[graph.root]), tools: BTreeSet::new() }]).collect()
}

/// Every version of `name` that `requirer` meets. In each build, a recipe hides the base's own copy.
fn providers(
    graph: &Graph,
    companies: &[Company],
    requirer: NodeId,
    name: &str,
    host: &dyn Fn(&str) -> Option<String>,
) -> Vec<(Provider, String)> {
    let version = |provider: Provider| match provider {
        Some(id) => Some((provider, graph.nodes[id].recipe.provides.get(name)?.clone())),
        None => Some((None, host(name)?)),
    };
    let among = |ids: &BTreeSet<NodeId>| ids.iter().filter_map(|id| version(Some(*id))).collect::<Vec<_>>();
    // What its own build was given, such as a CMake, is not asked of the builds that use its result.
    let own = companies.iter().find(|company| company.builds == Some(requirer));
    let is_settled = own.is_some_and(|own| !among(&(&own.prefix | &own.tools)).is_empty());
    let (mut met, mut is_in_a_build) = (Vec::new(), false);
    for Company { builds, prefix, tools } in companies {
        for (beside, across) in [(prefix, tools), (tools, prefix)].into_iter().filter(|(it, _)| it.contains(&requirer))
        {
            let mut found = among(beside);
            if let Some(built) = builds.filter(|built| *built == requirer || !is_settled) {
                found.extend(among(across).into_iter().filter(|_| found.is_empty()).collect::<Vec<_>>());
                found.extend(version(graph.nodes[built].inputs.base).filter(|_| found.is_empty()));
            }
            is_in_a_build |= builds.is_some();
            met.extend(found);
        }
    }
    if met.is_empty() {
        let (bases, recipes) =
            (0..graph.nodes.len()).partition(|id| matches!(graph.nodes[*id].recipe.kind, Kind::Base(_)));
        met = among(&recipes);
        if met.is_empty() && !is_in_a_build {
            met = among(&bases);
            met.extend(version(None).filter(|_| met.is_empty()));
        }
    }
    met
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
