//! Working out the list of a result that this machine made.

use std::collections::{BTreeMap, HashMap};

use super::{is_from_vendor, listed_parts, parts_of};
use crate::cache::{FileList, ListedSource};
use crate::engine::gather::links_of;
use crate::engine::wanted::image_of;
use crate::engine::{Outcome, Services};
use crate::plan::{PinnedSource, Step};
use crate::report::{AnyError, Message, Silent, message};
use crate::source::parts::{Supply, trace};
use crate::source::{Fetcher, Selected, Wish, image};
use crate::store::Record;
use crate::tree::Tree;

/// The list of a step that [`is_listable`](super::is_listable), or why it gets none.
pub fn file_list(services: &Services, step: &Step, outcome: &Outcome) -> Result<FileList, Message> {
    if outcome.key != step.key {
        return Err(message!("forge's first release made it").hint("run `forge lock --upgrade`, and build it again"));
    }
    check_open(services, step)?;
    let describe = |source: &PinnedSource| {
        let described = || services.fetching(|fetcher| describe(fetcher, step, source, &outcome.record)).0;
        is_from_vendor(source).then(described).transpose().map_err(|error| Message::of(&*error))
    };
    let sources = step.sources.iter().map(describe).collect::<Result<_, _>>()?;
    Ok(FileList { tree: outcome.tree.id(), cuts: outcome.record.cuts.clone(), sources })
}

/// A list shows file names, so anybody must be able to get the downloads. Only asking as a stranger
/// shows that: a login that is sent may be needless, and the store may have been filled with one that is gone.
fn check_open(services: &Services, step: &Step) -> Result<(), Message> {
    // An image's manifest is read from the store, or else with this user's logins.
    services.fetching(|fetcher| listed_parts(fetcher, step).map(drop)).0.map_err(|error| Message::of(&*error))?;
    let (net, env) = services.net.without_logins(services.host.env());
    let fetcher = Fetcher::new(&services.store, &net, &env, &Silent);
    let parts = listed_parts(&fetcher, step).map_err(|error| Message::of(&*error))?;
    Supply { fetcher: &fetcher, label: step.label(), parts }.probe().map_err(|why| {
        message!("a list shows file names, and its source could not be had without a login: {}", why.text())
            .hint("a private cache holds the result itself")
    })
}

fn describe(fetcher: &Fetcher, step: &Step, source: &PinnedSource, record: &Record) -> Result<ListedSource, AnyError> {
    let whole = outline(fetcher, source, record)?;
    let (Selected { tree, roots }, taken) = Wish::of(&source.source.reshape).select(&whole, links_of(source))?;
    let supply = Supply { fetcher, label: step.label(), parts: parts_of(fetcher, source)? };
    let places: HashMap<_, _> = tree.files().enumerate().map(|(place, (_, file))| (*file, place)).collect();
    let mut downloads = BTreeMap::<_, Vec<_>>::new();
    let taken = taken.iter().filter(|(_, file)| places.contains_key(file));
    for (index, files) in trace(&supply.listings()?, &whole, taken)? {
        downloads.entry(supply.parts[index].download().key()).or_default().extend(files.iter().map(|it| places[it]));
    }
    Ok(ListedSource { tree, roots, downloads })
}

/// All the entries of a source, whose files need not be here.
fn outline(fetcher: &Fetcher, source: &PinnedSource, record: &Record) -> Result<Tree, AnyError> {
    let cut = source.cut().and_then(|whole| record.tree_of(whole.name()));
    if let Some(tree) = cut.map(|id| fetcher.store.manifest(id)).transpose()?.flatten() {
        return Ok(tree);
    }
    match (image_of(source), source.pin()) {
        (Some(image), _) => Ok(image::sift(fetcher, &image, &[])?.outline),
        (None, Some(pin)) => Ok(source.source.origin.fetch(fetcher, pin)?.0),
        (None, None) => Err(message!("the store no longer has what it was cut from")
            .hint("push it from a machine that has just made it")
            .into()),
    }
}
