//! One number of jobs, and the memory that they take, shared among the builds that run at once.
//!
//! A build that starts takes its fair part of what is free, counting the others that are about to
//! start. When jobs come free and no build is left to take them, they are sent down the jobserver
//! pipes of the running builds, so a long Ninja build that began beside short ones grows.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::Write;
use std::sync::LazyLock;

use parking_lot::{Condvar, Mutex};

use crate::digest::Key;

pub struct Budget {
    state: Mutex<State>,
    freed: Condvar,
    /// The machine's, asked for only by a build that says what its jobs take.
    memory: LazyLock<Option<u64>>,
}

#[derive(Default)]
struct State {
    free: usize,
    /// The builds that have not started, each with the builds that it waits for.
    expected: HashMap<Key, HashSet<Key>>,
    /// Those of them that are waiting for a share, each with the memory of one of its jobs.
    asking: HashMap<Key, Option<u64>>,
    running: BTreeMap<Key, Running>,
    /// Builds that have given their jobs back, and whose result is not yet known.
    ending: HashSet<Key>,
}

struct Running {
    jobs: usize,
    bytes_per_job: Option<u64>,
    jobserver: Option<fs_err::File>,
}

/// A build's part of the budget, held until dropped.
pub struct Share<'a> {
    budget: &'a Budget,
    key: Key,
    pub jobs: usize,
}

impl Budget {
    pub fn new(jobs: usize, memory: fn() -> Option<u64>) -> Self {
        let state = Mutex::new(State { free: jobs.max(1), ..State::default() });
        Self { state, freed: Condvar::new(), memory: LazyLock::new(memory) }
    }

    /// Learns of a build that will start once those in `awaited` have finished.
    pub fn expect(&self, key: Key, awaited: HashSet<Key>) {
        self.state.lock().expected.insert(key, awaited);
    }

    /// How many jobs of this size the memory has room for, beside `taken` bytes. Alone, one always fits.
    pub fn jobs_in_memory(&self, bytes_per_job: Option<u64>, taken: u64) -> usize {
        let room = bytes_per_job.and_then(|each| self.memory.as_ref()?.saturating_sub(taken).checked_div(each));
        room.and_then(|jobs| jobs.max((taken == 0).into()).try_into().ok()).unwrap_or(usize::MAX)
    }

    /// Waits for at least one job, and for its memory.
    pub fn acquire(&self, key: Key, bytes_per_job: Option<u64>) -> Share<'_> {
        let most = |state: &State| state.free.min(self.jobs_in_memory(bytes_per_job, state.bytes_taken()));
        let mut state = self.state.lock();
        state.expected.insert(key, HashSet::new());
        state.asking.insert(key, bytes_per_job);
        self.freed.wait_while(&mut state, |state| most(state) == 0);
        // Another thread that wanted the same step may have given it up meanwhile.
        let jobs = state.free.div_ceil(self.ready(&state).take(state.free).count().max(1)).min(most(&state));
        state.expected.remove(&key);
        state.asking.remove(&key);
        state.free -= jobs;
        state.running.insert(key, Running { jobs, bytes_per_job, jobserver: None });
        Share { budget: self, key, jobs }
    }

    /// The step has its result or has failed, with or without a build.
    pub fn finish(&self, key: Key) {
        let mut state = self.state.lock();
        if (state.expected.remove(&key).is_some() | state.ending.remove(&key)) && self.ready(&state).next().is_none() {
            self.lend(&mut state);
        }
    }

    /// The builds that lack only jobs to start.
    fn ready<'a>(&'a self, state: &'a State) -> impl Iterator<Item = &'a Key> {
        let taken = state.bytes_taken();
        let fits = move |key: &&Key| self.jobs_in_memory(state.asking.get(*key).copied().flatten(), taken) > 0;
        let can_start = |(_, awaited): &(&Key, &HashSet<Key>)| !awaited.iter().any(|key| state.is_unfinished(key));
        state.expected.iter().filter(can_start).map(|(key, _)| key).filter(fits)
    }

    fn lend(&self, state: &mut State) {
        while state.free > 0 {
            let taken = state.bytes_taken();
            let can_grow =
                |build: &&mut Running| build.jobserver.is_some() && self.jobs_in_memory(build.bytes_per_job, taken) > 0;
            let Some(build) = state.running.values_mut().filter(can_grow).min_by_key(|build| build.jobs) else {
                return;
            };
            build.send(1);
            build.jobs += 1;
            state.free -= 1;
        }
    }
}

impl State {
    fn is_unfinished(&self, key: &Key) -> bool {
        self.expected.contains_key(key) || self.running.contains_key(key) || self.ending.contains(key)
    }

    fn bytes_taken(&self) -> u64 {
        let taken = |build: &Running| build.bytes_per_job.unwrap_or(0).saturating_mul(build.jobs as u64);
        self.running.values().map(taken).fold(0, u64::saturating_add)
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
    pub(super) fn serve(&self, pipe: fs_err::File) {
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
        self.budget.freed.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_build_takes_over_the_jobs_of_those_that_end() {
        let [long, short, after_long] = [1, 2, 3].map(|byte| Key::from_bytes([byte; 32]));
        let budget = Budget::new(8, || Some(70));
        budget.state.lock().expected = [(long, [].into()), (short, [].into()), (after_long, [long].into())].into();
        let (long_share, short_share) = (budget.acquire(long, Some(10)), budget.acquire(short, None));
        assert_eq!((long_share.jobs, short_share.jobs), (4, 4));

        let pipe = tempfile::NamedTempFile::new().unwrap();
        long_share.serve(fs_err::File::create(pipe.path()).unwrap());
        drop(short_share);
        budget.finish(short);
        assert_eq!(fs_err::read_to_string(pipe.path()).unwrap(), "++++++");
    }

    #[test]
    fn a_waiting_build_starts_though_another_thread_has_given_its_step_up() {
        let [first, second] = [1, 2].map(|byte| Key::from_bytes([byte; 32]));
        let budget = Budget::new(1, || None);
        let share = budget.acquire(first, None);
        std::thread::scope(|scope| {
            let waiting = scope.spawn(|| budget.acquire(second, None).jobs);
            while !budget.state.lock().asking.contains_key(&second) {
                std::thread::yield_now();
            }
            budget.finish(second);
            drop(share);
            assert_eq!(waiting.join().unwrap(), 1);
        });
    }

    #[test]
    fn builds_that_run_at_once_share_the_memory() {
        let [first, second, third, light] = [1, 2, 3, 4].map(|byte| Key::from_bytes([byte; 32]));
        let budget = Budget::new(16, || Some(32));
        budget.state.lock().expected = [first, second, third, light].map(|key| (key, [].into())).into();
        let heavy = [budget.acquire(first, Some(5)), budget.acquire(second, Some(5))];
        assert_eq!(heavy.each_ref().map(|share| share.jobs), [4, 2]);
        std::thread::scope(|scope| {
            let waiting = scope.spawn(|| budget.acquire(third, Some(30)).jobs);
            while !budget.state.lock().asking.contains_key(&third) && !waiting.is_finished() {
                std::thread::yield_now();
            }
            // No jobs are kept for a build that has no memory to start in.
            let share = budget.acquire(light, None);
            assert_eq!((share.jobs, waiting.is_finished()), (10, false));
            drop(heavy);
            assert_eq!(waiting.join().unwrap(), 1);
        });
    }
}
