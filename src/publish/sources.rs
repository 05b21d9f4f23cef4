//! Pushing downloads and bases, so that everything can be built again from the cache alone.

use std::collections::BTreeMap;

use super::Publisher;
use crate::digest::{Fields, Key};
use crate::engine::{Downloads, Observer, QUESTIONS, Services, holders};
use crate::parallel;
use crate::plan::{PinnedSource, Plan, Step, revision1};
use crate::source::Pin;
use crate::store::{Record, StepKind, StoreError};

impl Publisher {
    pub fn push_sources(&self, lists: &[Downloads]) -> Result<(), StoreError> {
        parallel::map(lists, QUESTIONS, |list| list.root.iter().for_each(|root| self.result(list.step, root)));
        let mut may_share = BTreeMap::new();
        lists
            .iter()
            .flat_map(|list| &list.keys)
            .for_each(|(key, allowed)| *may_share.entry(*key).or_insert(true) &= allowed);
        let push = |&(key, allowed): &(Key, bool)| {
            let Some((mut record, tree)) = self.services.store.result(key)? else { return Ok::<_, StoreError>(None) };
            record.redistributable = allowed;
            self.push(&record.name.clone(), &[key], false, record, &tree);
            Ok(Some((key, tree.id())))
        };
        let trees: BTreeMap<_, _> =
            parallel::try_map(&Vec::from_iter(may_share), QUESTIONS, push)?.into_iter().flatten().collect();

        // Only fetching a source shows what its downloads are, so a record lists them for pruning.
        let nothing = self.services.nothing()?;
        parallel::map(&Vec::from_iter(lists.iter().filter(|list| !list.keys.is_empty())), QUESTIONS, |list| {
            let label = format!("the list of the downloads of {}", list.step.label());
            let mut record = Record::new(StepKind::Download, &label, nothing.id(), Fields::default());
            record.needs = list.keys.keys().filter_map(|key| Some((key.to_string(), *trees.get(key)?))).collect();
            self.send(&label, &[list_key(list.step, list.source)], &record, &nothing);
        });
        Ok(())
    }
}

/// The keys under which caches hold the results and the lists of downloads that `plan` can use.
pub fn keys_in_use(services: &Services, plan: &Plan) -> Vec<Key> {
    let shared = |step: &Step| Vec::from_iter(step.keys().filter_map(|key| services.shared_key(key, step.host_bound)));
    let results = plan.steps().into_iter().flat_map(|step| shared(step));
    results.chain(holders(plan).into_iter().map(|(step, source)| list_key(step, source))).collect()
}

/// Names the list of a source's or a layer's downloads. It outlasts edits to the rest of the recipe,
/// and an upgrade of the lockfile.
fn list_key(step: &Step, source: Option<&PinnedSource>) -> Key {
    let Some(source) = source else { return Fields::default().with("base", revision1::key(step)).key("downloads") };
    let mut fields = source.pin().map(Pin::fields).unwrap_or_default();
    source.fields.get("origin").iter().for_each(|origin| fields.set("origin", origin));
    source.prefetch.iter().for_each(|pin| fields.nest("prefetch.", &Pin::from(pin.clone()).fields()));
    fields.key("downloads")
}
