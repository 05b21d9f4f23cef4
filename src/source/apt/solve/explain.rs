//! Why a request cannot be met, in the packages' own names and relations.

use std::collections::{HashSet, VecDeque};

use resolvo::conflict::{ConflictCause, ConflictEdge, ConflictGraph, ConflictNode};
use resolvo::{DenseIndex, Interner};

use super::provider::Provider;
use crate::report::suggestion;
use crate::source::apt::AptError;
use crate::source::apt::index::Field;
use crate::source::apt::relation::Relation;
use crate::source::apt::universe::Universe;

const MAX_REASONS: usize = 24;
const MAX_VERSIONS: usize = 12;

/// For a request that nothing satisfies.
pub(super) fn missing(universe: &Universe<'_>, request: &Relation<'_>, place: &str) -> AptError {
    let hint = match offered(universe, request) {
        Some(offered) => format!("it has {offered}"),
        None => {
            let mut names: Vec<_> = universe.names().collect();
            names.sort_unstable();
            suggestion(request.0[0].name, names)
                .unwrap_or_else(|| "check the name, the suite and the components".into())
        }
    };
    AptError::NoSuchPackage { request: request.to_string(), place: place.to_owned(), hint }
}

/// The versions that exist of the first alternative which has any.
fn offered(universe: &Universe<'_>, relation: &Relation<'_>) -> Option<String> {
    let name = relation.0.iter().find(|atom| universe.holds(atom))?.name;
    let ids = universe.versions(name);
    let versions: Vec<_> = ids.iter().take(MAX_VERSIONS).map(|&id| universe[id].stanza.get(Field::Version)).collect();
    Some(format!("{name} {}{}", versions.join(", "), if ids.len() > MAX_VERSIONS { " and older" } else { "" }))
}

/// One line for each fact in the conflict, from the request outwards.
pub(super) fn conflict(conflict: &ConflictGraph, provider: &Provider<'_>) -> String {
    let (graph, universe) = (&conflict.graph, provider.book.universe);
    let (mut reasons, mut said) = (Vec::new(), HashSet::new());
    let (mut pending, mut seen) = (VecDeque::from([conflict.root_node]), HashSet::new());
    while let Some(node) = pending.pop_front() {
        let package = match graph[node] {
            ConflictNode::Solvable(id) => Some(&universe[id.to_index()]),
            _ => None,
        };
        let subject = package.map_or("the request".to_owned(), |package| package.label());
        let mut edges = graph.neighbors(node).detach();
        while let Some((edge, target)) = edges.next(graph) {
            let reason = match (&graph[edge], &graph[target]) {
                (ConflictEdge::Requires(need), ConflictNode::UnresolvedDependency) => {
                    let text = provider.text(*need);
                    match Relation::parse(&text).and_then(|relation| offered(universe, &relation)) {
                        Some(offered) => format!("{subject} needs {text}, but there is only {offered}"),
                        None => format!("{subject} needs {text}, which no package provides"),
                    }
                }
                (ConflictEdge::Requires(need), _) => format!("{subject} needs {}", provider.text(*need)),
                (ConflictEdge::Conflict(ConflictCause::Constrains(set)), _) => {
                    format!("{subject} {}", provider.display_version_set(*set))
                }
                (_, ConflictNode::Excluded(why)) => format!("{subject} is unusable: {}", provider.display_string(*why)),
                _ => format!("only one version of {} can be chosen", package.map_or("a package", |it| it.name)),
            };
            if said.insert(reason.clone()) {
                reasons.push(format!("  {reason}"));
            }
            if seen.insert(target) {
                pending.push_back(target);
            }
        }
    }
    if reasons.len() > MAX_REASONS {
        // The first lines tie the conflict to the request, and the last hold its cause.
        let omitted = MAX_REASONS / 2..reasons.len() - MAX_REASONS / 2;
        reasons.splice(omitted.clone(), [format!("  ({} more)", omitted.len())]);
    }
    reasons.join("\n")
}
