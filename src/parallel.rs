//! Threads for work that waits: on the network, on a lock or on a build. Work that only computes
//! goes to rayon, whose few threads must never block.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{LazyLock, mpsc};

use rayon::prelude::*;

/// How many threads are worth starting for work that computes.
pub fn cores() -> usize {
    static CORES: LazyLock<usize> = LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
    *CORES
}

/// Applies `work` to the items on up to `width` threads, and keeps their order.
pub fn map<T: Sync, R: Send>(items: &[T], width: usize, work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let next = AtomicUsize::new(0);
    let worker = || {
        let take = || {
            let index = next.fetch_add(1, Ordering::Relaxed);
            Some((index, work(items.get(index)?)))
        };
        std::iter::from_fn(take).collect::<Vec<_>>()
    };
    let mut results = std::thread::scope(|scope| {
        // A thread that the system refuses only makes the work narrower.
        let spawn = |_| std::thread::Builder::new().spawn_scoped(scope, worker).ok();
        let work_left = |_: &usize| next.load(Ordering::Relaxed) < items.len();
        let others: Vec<_> = (1..width.min(items.len())).take_while(work_left).map_while(spawn).collect();
        let mut results = worker();
        for other in others {
            results.extend(other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        results
    });
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}

/// Like [`map`], but starts no further item once one has failed.
pub fn try_map<T: Sync, R: Send, E: Send>(
    items: &[T],
    width: usize,
    work: impl Fn(&T) -> Result<R, E> + Sync,
) -> Result<Vec<R>, E> {
    let failed = AtomicBool::new(false);
    let attempt = |item: &T| {
        (!failed.load(Ordering::Relaxed)).then(|| work(item).inspect_err(|_| failed.store(true, Ordering::Relaxed)))
    };
    map(items, width, attempt).into_iter().flatten().collect()
}

/// Applies `work`, which must not wait, to the items: on rayon's threads if they are enough to pay
/// for waking those.
pub fn compute<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync + Send) -> Vec<R> {
    if items.len() < 64 { items.iter().map(work).collect() } else { items.par_iter().map(work).collect() }
}

/// Does `waiting` on this thread, while rayon's do `computing`.
pub fn beside<W, C: Send>(waiting: impl FnOnce() -> W, computing: impl FnOnce() -> C + Send) -> (W, C) {
    let mut computed = None;
    let waited = rayon::in_place_scope(|scope| {
        scope.spawn(|_| computed = Some(computing()));
        waiting()
    });
    (waited, computed.expect("a scope ends after its tasks"))
}

/// Does `work` for each index of `after` on up to `width` threads, once it is done for the earlier
/// indexes that are listed there. Nothing waits for `then`, which follows on the same thread.
pub fn in_dependency_order<T>(
    after: &[Vec<usize>],
    width: usize,
    work: impl Fn(usize) -> T + Sync,
    then: impl Fn(usize, T) + Sync,
) {
    let mut dependents = vec![Vec::new(); after.len()];
    for (index, earlier) in after.iter().enumerate() {
        earlier.iter().for_each(|earlier| dependents[*earlier].push(index));
    }
    let awaited: Vec<_> = after.iter().map(|earlier| AtomicUsize::new(earlier.len())).collect();
    let (sender, ready) = mpsc::channel();
    // Each message carries a sender, so the channel closes when nothing is left or running.
    struct Ready(usize, mpsc::Sender<Ready>);
    for index in (0..after.len()).filter(|index| after[*index].is_empty()) {
        sender.send(Ready(index, sender.clone())).ok();
    }
    drop(sender);
    let ready = parking_lot::Mutex::new(ready);
    map(&vec![(); width.min(after.len())], width, |()| {
        for Ready(index, sender) in std::iter::from_fn(|| ready.lock().recv().ok()) {
            let done = work(index);
            for &next in dependents[index].iter().filter(|next| awaited[**next].fetch_sub(1, Ordering::AcqRel) == 1) {
                sender.send(Ready(next, sender.clone())).ok();
            }
            then(index, done);
        }
    });
}

/// Bounds how many threads do something at once.
pub struct Semaphore {
    free: parking_lot::Mutex<usize>,
    released: parking_lot::Condvar,
}

/// One of a [`Semaphore`]'s places, held until dropped.
pub struct Permit<'a>(&'a Semaphore);

impl Semaphore {
    pub fn new(places: usize) -> Self {
        Self { free: places.into(), released: parking_lot::Condvar::new() }
    }

    pub fn acquire(&self) -> Permit<'_> {
        let mut free = self.free.lock();
        self.released.wait_while(&mut free, |free| *free == 0);
        *free -= 1;
        Permit(self)
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        *self.0.free.lock() += 1;
        self.0.released.notify_one();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn items_run_side_by_side_and_keep_their_order() {
        let all_started = std::sync::Barrier::new(3);
        let doubled = map(&[1, 2, 3], 3, |number| {
            all_started.wait();
            number * 2
        });
        assert_eq!(doubled, [2, 4, 6]);
    }

    #[test]
    fn what_waits_for_a_slow_item_holds_no_thread() {
        let (both, order) = (std::sync::Barrier::new(2), parking_lot::Mutex::new(Vec::new()));
        // Item 0 can end only while item 4 runs, which is listed after the two that wait for it.
        let work = |index| {
            if index % 4 == 0 {
                both.wait();
            }
            order.lock().extend((index < 4).then_some(index));
        };
        in_dependency_order(&[vec![], vec![0], vec![0, 1], vec![], vec![3]], 2, work, |_, ()| ());
        assert_eq!(order.into_inner(), [3, 0, 1, 2]);
    }

    #[test]
    fn what_follows_an_item_holds_up_no_other() {
        let (both, met) = (std::sync::Barrier::new(2), AtomicUsize::new(0));
        let meet = |_, ()| {
            both.wait();
            met.fetch_add(1, Ordering::Relaxed);
        };
        in_dependency_order(&[vec![], vec![0]], 2, |_| (), meet);
        assert_eq!(met.into_inner(), 2);
    }

    #[test]
    fn nothing_starts_after_a_failure() {
        let started = AtomicUsize::new(0);
        let result = try_map(&[1, 2, 3], 1, |&number| {
            started.fetch_add(1, Ordering::Relaxed);
            if number == 2 { Err(number) } else { Ok(()) }
        });
        assert_eq!((result, started.into_inner()), (Err(2), 2));
    }
}
