//! Threads for work that waits: on the network, on a lock or on a build. Work that only computes
//! goes to rayon, whose few threads must never block.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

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
    fn nothing_starts_after_a_failure() {
        let started = AtomicUsize::new(0);
        let result = try_map(&[1, 2, 3], 1, |&number| {
            started.fetch_add(1, Ordering::Relaxed);
            if number == 2 { Err(number) } else { Ok(()) }
        });
        assert_eq!((result, started.into_inner()), (Err(2), 2));
    }
}
