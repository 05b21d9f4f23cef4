//! Asking each pinned source's origin what is newer. No pin moves.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{WIDTH, requests};
use crate::digest::Fields;
use crate::engine::Services;
use crate::lockfile::{Freshness, Inquiry, Pins};
use crate::parallel;
use crate::recipe::{Graph, Kind, Node, Recipe, Setting};
use crate::report::{AnyError, Message};
use crate::source::{Fetcher, Origin, Outlook, Pin};

/// One source, and what its origin said.
pub struct Finding {
    /// The first that has the source. An import has none.
    pub recipe: Option<Arc<Recipe>>,
    /// Its table in the lockfile, unless it is not pinned there on its own.
    pub kind: Option<&'static str>,
    pub source: String,
    pub outlook: Result<Outlook, Message>,
}

/// `pins` must be frozen. The findings are those of `imports`, and then in the order of their recipes' names.
pub fn survey(services: &Services, pins: &Pins, graphs: &[&Graph], imports: &[&(Origin, Pin)]) -> Vec<Finding> {
    let mut sources = BTreeMap::new();
    for (request, node, origin) in graphs.iter().flat_map(|graph| requests(graph)) {
        sources.entry(request).or_insert((node, origin));
    }
    let ask = |(_, (node, origin)): &(Fields, (&Node, Origin))| ask(services, pins, node, origin);
    let mut findings = parallel::map(&Vec::from_iter(sources), WIDTH, ask);
    let nodes = graphs.iter().flat_map(|graph| &graph.nodes);
    let in_bases = BTreeMap::from_iter(nodes.filter(|node| adds_to_base(&node.recipe)).map(|it| (&it.recipe.name, it)));
    findings.extend(in_bases.into_values().map(|node| {
        let why = "it adds packages to a base; `forge update --dry-run` checks those";
        unchecked(node, "the packages that it adds to a base".to_owned(), why)
    }));
    let of_import = |(origin, pin): &&(Origin, Pin)| services.fetching(|it| outlook(it, None, origin, pin)).0;
    findings.extend(parallel::map(imports, WIDTH, of_import));
    findings.sort_by_cached_key(|finding| finding.recipe.as_ref().map(|recipe| recipe.name.clone()));
    findings
}

fn ask(services: &Services, pins: &Pins, node: &Node, origin: &Origin) -> Finding {
    let inquiry = Inquiry { what: "", recipes: node.recipe.directory(), freshness: Freshness::Pinned };
    let (finding, _) = services.fetching(|fetcher| {
        let Ok(Some(pin)) = pins.unchecked::<AnyError>(fetcher, origin, node.platform, &inquiry, AnyError::from) else {
            return unchecked(node, origin.describe(), "a source has no pin yet; run `forge lock`");
        };
        outlook(fetcher, Some(node.recipe.clone()), origin, &pin)
    });
    finding
}

fn outlook(fetcher: &Fetcher, recipe: Option<Arc<Recipe>>, origin: &Origin, pin: &Pin) -> Finding {
    let outlook = origin.outlook(fetcher, pin).map_err(|error| Message::of(&error));
    Finding { recipe, kind: Some(pin.section()), source: pin.label(), outlook }
}

fn unchecked(node: &Node, source: String, why: &str) -> Finding {
    let outlook = Ok(Outlook::Unchecked(why.to_owned()));
    Finding { recipe: Some(node.recipe.clone()), kind: None, source, outlook }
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
