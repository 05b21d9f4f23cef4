//! Making a result by its list, from the downloads that it takes files from and no others.

use super::{is_from_vendor, listed_parts};
use crate::cache::{FileList, ListedSource};
use crate::engine::{Engine, EngineError, confirm, gather, make};
use crate::explain::explanation;
use crate::plan::Step;
use crate::report::{AnyError, Message, message};
use crate::source::Selected;
use crate::source::parts::{self, Orders, Supply};
use crate::store::{Maker, Record, StoredTree};

/// The record that a list stands for. The fields that explain its key hold the recipe's text, so no list has them.
pub(in crate::engine) fn record(step: &Step, list: &FileList) -> Record {
    let mut record = Record::new(step.kind(), step.name(), list.tree, explanation(step));
    (record.cuts, record.redistributable, record.maker) = (list.cuts.clone(), false, Maker::Cache);
    record
}

/// The listed tree. If anything is amiss, a warning says what, and the step is left to be made as usual.
pub(in crate::engine) fn follow(
    engine: &Engine,
    step: &Step,
    list: &FileList,
) -> Result<Option<StoredTree>, EngineError> {
    for whole in step.sources.iter().filter_map(|source| source.cut()) {
        confirm::check(engine, whole, None)?;
    }
    let warn = |error: AnyError| {
        let start = format!("the file list of {} did not serve, so all its downloads are read: ", step.label());
        engine.services.reporter.warn(&Message::of(&*error).after(start));
    };
    Ok(try_to_follow(engine, step, list).map_err(warn).ok())
}

fn try_to_follow(engine: &Engine, step: &Step, list: &FileList) -> Result<StoredTree, AnyError> {
    let services = &engine.services;
    if !list.sources.iter().map(Option::is_some).eq(step.sources.iter().map(is_from_vendor)) {
        return Err("it does not fit the recipe's sources".into());
    }
    let mut orders = Orders::new();
    list.files().into_iter().for_each(|(key, file)| _ = orders.entry(key).or_default().insert(file));
    let (taken, _) = services.fetching(|fetcher| {
        let supply = Supply { fetcher, label: step.label(), parts: listed_parts(fetcher, step)? };
        let whole = engine.wanted.whole_layers(fetcher, step)?;
        supply.take(&orders, &engine.wanted.orders(), &|key| whole.contains(&key))
    });
    taken?;
    let files = list.sources.iter().flatten().flat_map(|source| source.tree.files());
    parts::commit(services.store.import()?, files.map(|(_, file)| file))?;

    let select =
        |ListedSource { tree, roots, .. }: &ListedSource| Selected { tree: tree.clone(), roots: roots.clone() };
    let selections = list.sources.iter().map(|source| source.as_ref().map(select)).collect();
    let tree = make::relocated(engine, step, gather::from_selections(engine, step, selections)?)?;
    if tree.id() != list.tree {
        return Err(
            message!("it names the tree {}, and its files make {}", list.tree.short(), tree.id().short()).into()
        );
    }
    Ok(tree)
}
