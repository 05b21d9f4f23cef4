//! What a record says of its result that no key does, and how that passes on to what is made from it.

use std::collections::HashSet;
use std::sync::Arc;

use super::{Engine, Outcome};
use crate::action::key_of;
use crate::digest::{Key, TreeId};
use crate::explain::{BORROWS_FROM, CONTENT_KEY, EARLY_KEY, UNKEYED};
use crate::plan::{Step, closure};
use crate::store::{Maker, Record, StoreError};
use crate::tree::{Entry, Tree};

/// The results that a job saw.
pub(super) type Seen<'a> = [(&'a Arc<Step>, &'a Outcome)];

/// The first recipe whose build was resumed, among `seen` and all that they were made from.
fn resumed_among<'a>(mut seen: impl Iterator<Item = &'a Outcome>) -> Option<String> {
    seen.find_map(|outcome| outcome.record.resumed_build()).map(str::to_owned)
}

/// The first release left it to its inputs' records to say that a result was made from a resumed build.
pub(super) fn completed<'a>(
    step: &Step,
    key: Key,
    record: &Arc<Record>,
    inputs: impl Iterator<Item = &'a Outcome>,
) -> Arc<Record> {
    let mut record = record.clone();
    if key != step.key
        && record.maker != Maker::Cache
        && let Some(name) = resumed_among(inputs)
    {
        Arc::make_mut(&mut record).resumed_input = Some(name);
    }
    record
}

/// Forgets the results of those `steps` that were resumed, and gives their trees. What was made from them is then
/// found only by its content key, and so only if a fresh build gives the same files.
pub(super) fn discard_resumed(
    engine: &Engine,
    steps: &[&Arc<Step>],
) -> Result<impl Iterator<Item = TreeId> + use<>, StoreError> {
    let (store, mut trees) = (&engine.services.store, HashSet::new());
    let found = steps.iter().flat_map(|step| step.keys().filter_map(move |key| Some((step, store.peek_record(key)?))));
    let mut names = HashSet::new();
    for (step, record) in found.filter(|(_, record)| record.maker == Maker::Resumed) {
        engine.discarded.lock().insert((step.key, record.tree));
        names.insert(step.name());
        trees.insert(record.tree);
    }
    let is_stale = |key: Key, record: &Record| {
        let is_by_content = [CONTENT_KEY, EARLY_KEY].iter().any(|it| record.fields.get(it) == Some(&key.to_string()));
        let is_on_top = |name: &&str| {
            record.resumed_input.as_deref() == Some(name) || record.tree_of(name).is_some_and(|it| trees.contains(&it))
        };
        (record.maker == Maker::Resumed && trees.contains(&record.tree))
            || (!is_by_content && names.iter().any(is_on_top))
    };
    if !trees.is_empty() {
        store.forget(is_stale)?;
    }
    Ok(trees.into_iter())
}

/// Gives `record` the marks of what its job saw. A result that serves this run alone also gets a key
/// that no look-up asks for, in place of `key`.
pub(super) fn inherit(record: &mut Record, key: Key, is_unkeyed: bool, seen: &Seen) -> Option<Key> {
    record.resumed_input = resumed_among(seen.iter().map(|(_, outcome)| *outcome));
    if !is_unkeyed && seen.iter().all(|(_, outcome)| outcome.record.fields.get(UNKEYED).is_none()) {
        return None;
    }
    record.fields.set(UNKEYED, true);
    Some(key_of(UNKEYED, &(key, record.tree)))
}

/// A recipe that may not be redistributed, and whose file `tree` has taken over from a build need or a cut.
pub(super) fn lender<'a>(step: &Step, tree: &Tree, seen: &Seen<'a>) -> Option<&'a str> {
    if step.recipe.redistributable.is_some() {
        return None;
    }
    let build_needs = closure(step.stage().into_iter().flat_map(|stage| &stage.build_needs));
    let is_held = |(path, entry): (_, &Entry)| matches!(entry, Entry::File(_)) && tree.get(path) == Some(entry);
    seen.iter().find_map(|(input, outcome)| {
        let is_withheld = !input.redistributable && build_needs.iter().any(|need| need.key == input.key);
        let own = (is_withheld && outcome.tree.iter().any(is_held)).then(|| input.name());
        let is_cut = || super::slots::cuts(step).into_iter().any(|cut| cut.key == input.key);
        own.or_else(|| outcome.record.fields.get(BORROWS_FROM).filter(|_| is_cut()))
    })
}
