//! Pushing results, passes and compiler caches, and the sources that they can be made from again.
//! Nothing here starts a build.

mod compiler_cache;
mod lists;
mod sources;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use parking_lot::{Mutex, RwLock};

pub use sources::keys_in_use;

use crate::cache::{Pushed, SigningKey};
use crate::digest::{Key, TreeId};
use crate::engine::{self, Compilation, EngineError, Observer, Outcome, QUESTIONS, Services, SharedCache, Stored};
use crate::explain::{BORROWS_FROM, CONTENT_KEY, EARLY_KEY};
use crate::parallel;
use crate::plan::{Plan, Step};
use crate::report::{Message, message};
use crate::store::{Maker, Record, StoredTree};

/// What the pushes of a run came to. Results are named by their labels.
#[derive(Clone, Debug, Default)]
pub struct PushLog {
    pub uploaded: BTreeSet<String>,
    pub bytes: u64,
    pub present: BTreeSet<String>,
    /// By the reason.
    pub held_back: BTreeMap<Message, BTreeSet<String>>,
    /// Those held back whose file lists the public caches have.
    pub listed: BTreeSet<String>,
    /// Those that could have had a list, by why they got none.
    pub unlisted: BTreeMap<Message, BTreeSet<String>>,
    /// By the cache and the cause.
    pub failed: BTreeMap<Message, BTreeSet<String>>,
}

/// What becomes of a result whose build was resumed, and of all that is made from it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Resumed {
    HeldBack,
    Pushed,
}

pub struct Publisher {
    services: Arc<Services>,
    signer: SigningKey,
    resumed: Resumed,
    log: Mutex<PushLog>,
    sent: Mutex<HashSet<(Key, TreeId)>>,
    /// Of the builds that are running.
    compiling: Mutex<Vec<Arc<SharedCache>>>,
    /// Shared by the pushes that are under way.
    pushing: RwLock<()>,
}

impl Publisher {
    pub fn new(services: Arc<Services>, signer: SigningKey, resumed: Resumed) -> Self {
        let (log, sent, compiling, pushing) = Default::default();
        Self { services, signer, resumed, log, sent, compiling, pushing }
    }

    pub fn log(&self) -> PushLog {
        self.log.lock().clone()
    }

    /// Pushes the plan's results and compiler caches that the store has, and gives the steps of its prefix that have
    /// none. If there is no such step, the pass of its test goes too.
    pub fn push_stored<'a>(&self, plan: &'a Plan) -> Result<Vec<&'a Arc<Step>>, EngineError> {
        // The root comes last, so that its needs are the ones that it was built against.
        let mut steps = plan.steps();
        steps.retain(|step| step.layer().is_none() && step.closure_key != plan.root.closure_key);
        steps.push(&plan.root);
        let Stored { report, mut all } = engine::stored(&self.services, &steps)?;
        all.retain(|(step, _)| step.layer().is_none() || step.key == plan.root.key);
        // What this machine can sign goes first: the others count on a record being there.
        let (foreign, own): (Vec<_>, Vec<_>) = all.iter().partition(|(_, it)| it.record.maker == Maker::Cache);
        for results in [own, foreign] {
            parallel::map(&results, QUESTIONS, |(step, outcome)| self.result(step, outcome));
        }
        for step in steps {
            if let Some(cache) = SharedCache::open_if_present(&self.services, step)? {
                cache.read_journals(&self.services);
                self.save(&cache, Compilation::Ended);
            }
        }
        let absent: Vec<_> = plan.members().into_iter().filter(|step| report.get(step).is_err()).collect();
        if absent.is_empty() {
            engine::recorded_pass(&self.services, plan, &report)?.iter().for_each(|pass| self.pass(plan, pass));
        }
        Ok(absent)
    }

    /// Under the recipe key that it is filed under, and the keys that its record names.
    fn push_outcome(&self, label: &str, outcome: &Outcome, host_bound: bool, redistributable: bool) {
        let others = [CONTENT_KEY, EARLY_KEY].map(|field| outcome.record.fields.get(field)?.parse().ok());
        let keys: Vec<_> = [outcome.key].into_iter().chain(others.into_iter().flatten()).collect();
        let mut record = Record::clone(&outcome.record);
        record.redistributable = redistributable && record.fields.get(BORROWS_FROM).is_none();
        self.push(label, &keys, host_bound, record, &outcome.tree);
    }

    fn push(&self, label: &str, keys: &[Key], host_bound: bool, mut record: Record, tree: &StoredTree) {
        let hold_back = |reason: Message| {
            self.log.lock().held_back.entry(reason).or_default().insert(label.to_owned());
        };
        let keys = keys.iter().map(|key| self.services.shared_key(*key, host_bound));
        let Some(keys) = keys.collect::<Option<Vec<_>>>() else {
            let hint = "machines that set the same FORGE_HOST_ID when they build share such results";
            return hold_back(message!("made with this machine's compilers or programs").hint(hint));
        };
        if record.resumed_build().is_some() && self.resumed == Resumed::HeldBack {
            return hold_back(message!("from a resumed build").hint("`forge push --resumed` pushes such results"));
        }
        // Whoever pushes it answers for it, so the mark stays here.
        record.resumed_input = None;
        for (cache, pushed) in self.send(label, &keys, &record, tree) {
            match pushed {
                Pushed::Uploaded { bytes } => {
                    let mut log = self.log.lock();
                    log.uploaded.insert(label.to_owned());
                    log.bytes += bytes;
                }
                Pushed::Present => drop(self.log.lock().present.insert(label.to_owned())),
                Pushed::HeldBack => hold_back(
                    message!("not redistributable, and {cache} is not marked private")
                        .hint("if only your team can read it, set its `private` or FORGE_CACHE_PRIVATE"),
                ),
                Pushed::Unsigned => hold_back(
                    message!("made on another machine, whose signed record is in no cache to copy to {cache}")
                        .hint("name the cache that it came from too, or push from the machine that made it"),
                ),
                Pushed::Failed(_) => {}
            }
        }
    }

    /// Pushes a result once in a run, and logs the failures.
    fn send(&self, label: &str, keys: &[Key], record: &Record, tree: &StoredTree) -> Vec<(String, Pushed)> {
        if !self.sent.lock().insert((keys[0], tree.id())) {
            return Vec::new();
        }
        let _pushing = self.pushing.read_recursive();
        let outcomes = self.services.caches.push(&self.services.store, keys, record, tree, &self.signer);
        self.log_failures(label, &outcomes);
        outcomes
    }

    fn log_failures(&self, label: &str, outcomes: &[(String, Pushed)]) {
        for (cache, pushed) in outcomes {
            if let Pushed::Failed(error) = pushed {
                let cause = Message::of(error).after(format!("{cache}: "));
                self.log.lock().failed.entry(cause).or_default().insert(label.to_owned());
            }
        }
    }
}

impl Observer for Publisher {
    fn result(&self, step: &Step, outcome: &Outcome) {
        self.push_outcome(&step.label(), outcome, step.host_bound, step.redistributable);
        lists::push(self, step, outcome);
    }

    fn pass(&self, plan: &Plan, outcome: &Outcome) {
        let host_bound = plan.test.as_ref().is_some_and(|test| test.is_host_bound());
        self.push_outcome(&format!("the test of {}", plan.root.label()), outcome, host_bound, true);
    }

    fn compiling(&self, cache: &Arc<SharedCache>) {
        self.compiling.lock().push(cache.clone());
    }

    fn compiled(&self, cache: &Arc<SharedCache>, end: Compilation) {
        self.save(cache, end);
        self.compiling.lock().retain(|other| !Arc::ptr_eq(other, cache));
    }
}
