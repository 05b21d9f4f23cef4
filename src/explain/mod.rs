//! Why a step has no result: the fields that differ from those of the nearest result it once had,
//! followed down through its inputs to the first cause. What only follows from a cause is left out.

mod cause;
mod fields;
mod history;

use std::collections::{BTreeSet, HashSet};
use std::path::PathBuf;

pub use cause::Cause;
use fields::{BASE, Comparison, PROFILE, WORDING, visible_inputs};
pub use fields::{BORROWS_FROM, CONTENT_KEY, EARLY_KEY, REVISION, UNKEYED, explanation};
pub use history::History;

use crate::digest::{Fields, Key};
use crate::plan::{Plan, Step, revision1};
use crate::store::{Record, Store, StoreError};

/// Why a prefix is not ready.
#[derive(Default)]
pub struct Why {
    /// The recipes that have no result as they stand, each before its needs.
    pub unbuilt: Vec<String>,
    /// Those of them that never had one in this project and store.
    pub never_built: Vec<String>,
    pub causes: Vec<Cause>,
}

/// What following some steps down has found so far.
#[derive(Default)]
struct Trail {
    causes: Vec<Cause>,
    followed: HashSet<Key>,
    met_first_release: bool,
}

impl History {
    pub fn why(&self, store: &Store, plan: &Plan) -> Result<Why, StoreError> {
        let (mut why, mut trail) = (Why::default(), Trail::default());
        for step in plan.members().into_iter().rev() {
            if record_of(store, step)?.is_some() {
                continue;
            }
            why.unbuilt.push(step.name().to_owned());
            match self.nearest(store, step) {
                Some(record) => follow(store, step, &record.fields, &mut trail)?,
                None => why.never_built.push(step.name().to_owned()),
            }
        }
        Ok(Why { causes: trail.into_causes(), ..why })
    }

    /// For a status line. Empty for a first build.
    pub fn short_reason(&self, store: &Store, step: &Step) -> String {
        let mut trail = Trail::default();
        if self.nearest(store, step).is_none_or(|record| follow(store, step, &record.fields, &mut trail).is_err()) {
            return String::new();
        }
        let causes = trail.into_causes();
        let Some(first) = causes.first() else {
            return "its result is damaged, or its needs were built again".to_owned();
        };
        let is_own = first.recipe == step.name() || first.is_shared();
        let whose = if is_own { String::new() } else { format!("{}: ", first.recipe) };
        let more = if causes.len() > 1 { format!(", and {} more", causes.len() - 1) } else { String::new() };
        format!("{whose}{first}{more}")
    }

    /// The recipe's result that differs in the fewest fields; of several, the one used last.
    fn nearest(&self, store: &Store, step: &Step) -> Option<Record> {
        let earlier = self.records(store, step).into_iter().filter(is_explained);
        let now = std::cell::LazyCell::new(|| explanation(step));
        earlier.min_by_key(|record| Comparison::new(&record.fields, &now).differing.len())
    }
}

/// Under whichever of its keys the store has one.
fn record_of(store: &Store, step: &Step) -> Result<Option<Record>, StoreError> {
    step.keys().map(|key| store.record(key)).find_map(Result::transpose).transpose()
}

/// The log of the step's last build here, which may have been under another recipe key.
pub fn log_of(store: &Store, step: &Step) -> Result<Option<PathBuf>, StoreError> {
    let content_key = record_of(store, step)?.and_then(|record| record.fields.get(CONTENT_KEY)?.parse().ok());
    let keys = [step.key].into_iter().chain(content_key).chain(step.former_key());
    Ok(keys.map(|key| store.log_path(key)).find(|path| path.exists()))
}

pub fn test_log_of(store: &Store, plan: &Plan) -> Option<PathBuf> {
    let former = plan.root.former_key().filter(|_| plan.is_of_revision1()).map(|_| revision1::test_log_key(&plan.root));
    [plan.test_log_key()].into_iter().chain(former).map(|key| store.log_path(key)).find(|path| path.exists())
}

fn follow(store: &Store, step: &Step, old: &Fields, trail: &mut Trail) -> Result<(), StoreError> {
    if !trail.followed.insert(step.key) {
        return Ok(());
    }
    trail.met_first_release |= old.get(REVISION).is_none();
    let now = explanation(step);
    let (old_own, own) = (fields::own(old), fields::own(&now));
    let comparison = Comparison::new(&old_own, &own);
    trail.add(step, &comparison, comparison.first_causes());

    // An input that is on one side only is explained by the field that names it.
    for (field, input) in visible_inputs(step) {
        let Some(old_key) = old.get(&field).and_then(|key| key.parse::<Key>().ok()) else { continue };
        let mut opaque = false;
        if input.keys().all(|key| key != old_key) {
            match store.record(old_key)?.filter(is_explained) {
                Some(record) => follow(store, input, &record.fields, trail)?,
                None => opaque = true,
            }
        }
        let (old_face, face) = (fields::of_input(old, &field), fields::of_input(&now, &field));
        let face = Comparison::new(&old_face, &face);
        // An option that changed nothing that this build sees is no cause.
        if opaque || face.differing.iter().any(|field| !field.starts_with("option.")) {
            trail.add(input, &face, face.first_causes());
        }
        // With no record of the old input, as when this step's result came from a cache.
        if opaque && !face.is_only_rendered_anew() {
            trail.causes.push(Cause::new(step.name(), &field, old.get(&field), now.get(&field)));
        }
    }
    Ok(())
}

fn is_explained(record: &Record) -> bool {
    record.fields.get(WORDING).is_some()
}

impl Trail {
    fn add(&mut self, step: &Step, comparison: &Comparison, fields: Vec<&str>) {
        let cause = |field| Cause::new(step.name(), field, comparison.old.get(field), comparison.new.get(field));
        self.causes.extend(fields.into_iter().map(cause));
    }

    /// Each once, the profile and options first, and then from the top down.
    fn into_causes(mut self) -> Vec<Cause> {
        // A new number alone rebuilds only what the first release made.
        let is_number = |cause: &Cause| cause.field == "builder";
        if !self.met_first_release && !self.causes.iter().all(is_number) {
            self.causes.retain(|cause| !is_number(cause));
        }
        self.causes
            .sort_by_key(|cause| (cause.field != PROFILE, !cause.field.starts_with("option."), cause.field != BASE));
        let mut seen = BTreeSet::new();
        self.causes.retain(|it| seen.insert(((!it.is_shared()).then(|| it.recipe.clone()), it.field.clone())));
        self.causes
    }
}
