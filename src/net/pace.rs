//! Telling a server that drips from a link that is slow.
//!
//! A transfer has an allowance of time. Waiting for the server spends it, and bytes earn it back at
//! the lowest speed that is allowed. Time that the reader takes for itself costs nothing.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use super::NetError;

/// The bytes of all transfers. They share the machine's link, so dozens of them may each be slow
/// while it does all that it can.
static MOVED: AtomicU64 = AtomicU64::new(0);

pub(super) fn note_moved(bytes: usize) {
    MOVED.fetch_add(bytes as u64, Ordering::Relaxed);
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Pace {
    min_speed: u64,
    allowance: Duration,
    left: Duration,
    moved: u64,
}

impl Pace {
    pub fn new(min_speed: u64, allowance: Duration) -> Self {
        Self { min_speed, allowance, left: allowance, moved: MOVED.load(Ordering::Relaxed) }
    }

    pub fn stretched(self, factor: u32) -> Self {
        Self::new(self.min_speed, self.allowance * factor)
    }

    /// Fails once the allowance is gone.
    pub fn spend(&mut self, waited: Duration, url: &str) -> Result<(), NetError> {
        let before = std::mem::replace(&mut self.moved, MOVED.load(Ordering::Relaxed));
        // With no lowest speed, the quotient is not finite.
        let earned = Duration::try_from_secs_f64((self.moved - before) as f64 / self.min_speed as f64);
        self.left =
            self.left.saturating_add(earned.unwrap_or(Duration::MAX)).saturating_sub(waited).min(self.allowance);
        if self.left.is_zero() {
            return Err(NetError::TooSlow { url: url.to_owned(), min_speed: self.min_speed });
        }
        Ok(())
    }
}
