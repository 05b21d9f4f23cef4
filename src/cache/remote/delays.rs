//! The time that a cache's late answers have cost. Each may be within the network's limits, while
//! together they take longer than a build.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

pub(super) struct Delays {
    /// An answer that takes this long is late.
    late: Duration,
    limit: Duration,
    /// The time lost, and when the last late answer came. Questions that wait together count once.
    lost: Mutex<(Duration, Instant)>,
}

impl Delays {
    pub fn new(late: Duration, limit: Duration) -> Self {
        Self { late, limit, lost: Mutex::new((Duration::ZERO, Instant::now())) }
    }

    /// Takes note of an answer that has just come, and says whether it was late.
    pub fn note(&self, asked: Instant) -> bool {
        let is_late = asked.elapsed() >= self.late;
        if is_late {
            let (total, until) = &mut *self.lost.lock();
            (*total, *until) = (*total + asked.max(*until).elapsed(), Instant::now());
        }
        is_late
    }

    pub fn are_too_long(&self) -> bool {
        self.lost.lock().0 > self.limit
    }
}
