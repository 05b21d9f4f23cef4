//! The results that one project has used. A store serves many projects, and a recipe of the same
//! name in another says nothing about why this one is built.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::OnceLock;

use crate::action::key_of;
use crate::digest::Key;
use crate::plan::{Step, revision1};
use crate::store::{Record, Store};

/// How many keys are kept for one recipe, besides those in use.
const EARLIER_KEYS: usize = 32;

/// By recipe, the latest first.
type Keys = BTreeMap<String, Vec<Key>>;

pub struct History {
    project: Key,
    /// As it was before this run.
    before: OnceLock<Keys>,
}

impl History {
    pub fn of(project: &Path) -> Self {
        Self { project: key_of("project", &project.to_string_lossy()), before: OnceLock::new() }
    }

    /// The records of the step's recipe that the store still has, the latest first. The first release
    /// kept no history, so its result for this very step counts too.
    pub(super) fn records(&self, store: &Store, step: &Step) -> Vec<Record> {
        let keys = self.before(store).get(step.name()).into_iter().flatten().copied().chain([revision1::key(step)]);
        keys.filter_map(|key| store.peek_record(key)).filter(|record| record.step == step.kind()).collect()
    }

    /// Notes the results in use, each with its recipe. Whatever is lost here costs only an explanation.
    pub fn note<'a>(&self, store: &Store, used: impl Iterator<Item = (&'a str, Key)>) {
        let mut now = BTreeMap::<_, Vec<_>>::new();
        used.for_each(|(name, key)| now.entry(name).or_default().push(key));
        let is_known =
            |keys: &Keys| now.iter().all(|(name, now)| keys.get(*name).is_some_and(|it| it.starts_with(now)));
        if is_known(self.before(store)) {
            return;
        }
        let mut keys = self.read(store);
        if !is_known(&keys) {
            for (name, mut latest) in now {
                let earlier = keys.remove(name).into_iter().flatten().filter(|key| !latest.contains(key));
                latest.extend(Vec::from_iter(earlier.take(EARLIER_KEYS)));
                keys.insert(name.to_owned(), latest);
            }
            serde_json::to_vec(&keys).ok().map(|json| store.set_history(self.project, &json).ok());
        }
    }

    fn before(&self, store: &Store) -> &Keys {
        self.before.get_or_init(|| self.read(store))
    }

    fn read(&self, store: &Store) -> Keys {
        store.history(self.project).and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default()
    }
}
