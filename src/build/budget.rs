//! One number of jobs, shared among the builds that run at once.
//!
//! A build that starts takes its fair part of what is free, counting the others that are about to
//! start. When jobs come free and no build is left to take them, they are sent down the jobserver
//! pipes of the running builds, so a long Ninja build that began beside short ones grows.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::Write;
use std::sync::Arc;

use parking_lot::{Condvar, Mutex};

use super::{Step, Work};
use crate::digest::Key;

pub(super) struct Budget {
    state: Mutex<State>,
    freed: Condvar,
}

#[derive(Default)]
struct State {
    free: usize,
    /// The builds that have not started, each with the builds that it waits for.
    expected: HashMap<Key, HashSet<Key>>,
    running: BTreeMap<Key, Running>,
    /// Builds that have given their jobs back, and whose result is not yet known.
    ending: HashSet<Key>,
}

struct Running {
    jobs: usize,
    most: usize,
    jobserver: Option<fs_err::File>,
}

/// A build's part of the budget, held until dropped.
pub(super) struct Share<'a> {
    budget: &'a Budget,
    key: Key,
    pub jobs: usize,
}

impl Budget {
    pub fn new(jobs: usize) -> Self {
        Self { state: Mutex::new(State { free: jobs.max(1), ..State::default() }), freed: Condvar::new() }
    }

    /// Learns which of `steps`, each after its inputs, are going to be built.
    pub fn expect<'a>(&self, steps: impl Iterator<Item = &'a Arc<Step>>, unmade: &dyn Fn(&Step) -> bool) {
        let mut nearest_builds = HashMap::<Key, HashSet<Key>>::new();
        for step in steps {
            let mut builds: HashSet<_> =
                step.edges().filter_map(|edge| nearest_builds.get(&edge.closure_key)).flatten().copied().collect();
            if matches!(step.work, Work::Build(_)) && unmade(step) {
                self.state.lock().expected.insert(step.key, std::mem::replace(&mut builds, [step.key].into()));
            }
            nearest_builds.insert(step.closure_key, builds);
        }
    }

    /// Waits for at least one job, and takes at most `most`.
    pub fn acquire(&self, key: Key, most: usize) -> Share<'_> {
        let mut state = self.state.lock();
        state.expected.insert(key, HashSet::new());
        self.freed.wait_while(&mut state, |state| state.free == 0);
        let jobs = state.free.div_ceil(state.ready().take(state.free).count()).min(most);
        state.expected.remove(&key);
        state.free -= jobs;
        if state.free > 0 {
            self.freed.notify_one();
        }
        state.running.insert(key, Running { jobs, most, jobserver: None });
        Share { budget: self, key, jobs }
    }

    /// The step has its result or has failed, with or without a build.
    pub fn finish(&self, key: Key) {
        let mut state = self.state.lock();
        if (state.expected.remove(&key).is_some() | state.ending.remove(&key)) && state.ready().next().is_none() {
            state.lend();
        }
    }
}

impl State {
    fn ready(&self) -> impl Iterator<Item = &Key> {
        let unfinished =
            |key: &Key| self.expected.contains_key(key) || self.running.contains_key(key) || self.ending.contains(key);
        self.expected.iter().filter(move |(_, awaited)| !awaited.iter().any(unfinished)).map(|(key, _)| key)
    }

    fn lend(&mut self) {
        while self.free > 0 {
            let can_grow =
                self.running.values_mut().filter(|build| build.jobserver.is_some() && build.jobs < build.most);
            let Some(build) = can_grow.min_by_key(|build| build.jobs) else { return };
            build.send(1);
            build.jobs += 1;
            self.free -= 1;
        }
    }
}

impl Running {
    fn send(&mut self, tokens: usize) {
        // A token that is lost only makes the build narrower.
        self.jobserver.as_mut().map(|pipe| pipe.write_all(&vec![b'+'; tokens]).ok());
    }
}

impl Share<'_> {
    /// Offers the share as tokens in `pipe`. The first job needs none.
    pub fn serve(&self, pipe: fs_err::File) {
        if let Some(build) = self.budget.state.lock().running.get_mut(&self.key) {
            build.jobserver = Some(pipe);
            build.send(build.jobs - 1);
        }
    }
}

impl Drop for Share<'_> {
    fn drop(&mut self) {
        let mut state = self.budget.state.lock();
        state.free += state.running.remove(&self.key).map_or(0, |build| build.jobs);
        state.ending.insert(self.key);
        self.budget.freed.notify_one();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_build_takes_over_the_jobs_of_those_that_end() {
        let [long, short, after_long] = [1, 2, 3].map(|byte| Key::from_bytes([byte; 32]));
        let budget = Budget::new(8);
        budget.state.lock().expected = [(long, [].into()), (short, [].into()), (after_long, [long].into())].into();
        let (long_share, short_share) = (budget.acquire(long, 7), budget.acquire(short, usize::MAX));
        assert_eq!((long_share.jobs, short_share.jobs), (4, 4));

        let pipe = tempfile::NamedTempFile::new().unwrap();
        long_share.serve(fs_err::File::create(pipe.path()).unwrap());
        drop(short_share);
        budget.finish(short);
        assert_eq!(fs_err::read_to_string(pipe.path()).unwrap(), "++++++");
    }
}
