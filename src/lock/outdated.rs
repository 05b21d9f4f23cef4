//! Asking each pinned source's origin what is newer. No pin moves.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{WIDTH, requests};
use crate::digest::Fields;
use crate::engine::Services;
use crate::lockfile::{Freshness, LockfileError, Pins};
use crate::parallel;
use crate::recipe::{Graph, Kind, Node, Recipe, Setting};
use crate::report::Message;
use crate::source::{Origin, Outlook, Pin};

/// One source, and what its origin said.
pub struct Finding {
    /// The first that has the source.
    pub recipe: Arc<Recipe>,
    /// Its table in the lockfile, unless it is not pinned there on its own.
    pub kind: Option<&'static str>,
    pub source: String,
    pub outlook: Result<Outlook, Message>,
}

/// `pins` must be frozen. The findings are in the order of their recipes' names.
pub fn survey(services: &Services, pins: &Pins, graphs: &[&Graph]) -> Vec<Finding> {
    let mut sources = BTreeMap::new();
    for (request, node, origin) in graphs.iter().flat_map(|graph| requests(graph)) {
        sources.entry(request).or_insert((node, origin));
    }
    let ask = |(request, (node, origin)): &(Fields, (&Node, Origin))| ask(services, pins, request, node, origin);
    let mut findings = parallel::map(&Vec::from_iter(sources), WIDTH, ask);
    let nodes = graphs.iter().flat_map(|graph| &graph.nodes);
    let in_bases = BTreeMap::from_iter(nodes.filter(|node| adds_to_base(&node.recipe)).map(|it| (&it.recipe.name, it)));
    findings.extend(in_bases.into_values().map(|node| {
        let why = "it adds packages to a base; `forge update --dry-run` checks those";
        unchecked(node, "the packages that it adds to a base".to_owned(), why)
    }));
    findings.sort_by(|a, b| a.recipe.name.cmp(&b.recipe.name));
    findings
}

fn ask(services: &Services, pins: &Pins, request: &Fields, node: &Node, origin: &Origin) -> Finding {
    let find = |request: &Fields| {
        // Frozen pins resolve nothing.
        let resolve = || Err(LockfileError::Unpinned { path: Default::default(), what: String::new() });
        pins.get::<Pin, _>(request.clone(), "", Freshness::Pinned, resolve).ok()
    };
    let (finding, _) = services.fetching(|fetcher| {
        let Some(pin) = find(request).or_else(|| origin.former_pin(fetcher, find)) else {
            return unchecked(node, origin.describe(), "a source has no pin yet; run `forge lock`");
        };
        let outlook = origin.outlook(fetcher, &pin).map_err(|error| Message::of(&error));
        Finding { recipe: node.recipe.clone(), kind: Some(pin.section()), source: pin.label(), outlook }
    });
    finding
}

fn unchecked(node: &Node, source: String, why: &str) -> Finding {
    Finding { recipe: node.recipe.clone(), kind: None, source, outlook: Ok(Outlook::Unchecked(why.to_owned())) }
}

fn adds_to_base(recipe: &Recipe) -> bool {
    let adds = |setting: &Setting| setting.base.is_some() && !(setting.apt.is_empty() && setting.pip.is_empty());
    recipe.test.as_ref().is_some_and(|test| adds(&test.setting))
        || match &recipe.kind {
            Kind::Base(base) => base.image.is_none() || !base.apt.is_empty(),
            Kind::Build(build) => adds(&build.setting),
            Kind::Sources => false,
        }
}
