//! Which remote takes a job, and when.

use parking_lot::{Condvar, Mutex};

use crate::project::RemoteConfig;

pub(super) struct Slots {
    remotes: Vec<RemoteConfig>,
    /// How many jobs each is running.
    taken: Mutex<Vec<usize>>,
    freed: Condvar,
}

/// A place on a remote, held until dropped.
pub(super) struct Slot<'a> {
    pub remote: &'a RemoteConfig,
    slots: &'a Slots,
    index: usize,
}

impl Slots {
    pub fn new(remotes: Vec<RemoteConfig>) -> Self {
        Self { taken: Mutex::new(vec![0; remotes.len()]), remotes, freed: Condvar::new() }
    }

    pub fn have_gpu(&self) -> bool {
        self.remotes.iter().any(|remote| remote.gpu)
    }

    /// Waits for the first remote with room. One that has `lost` the job gets it again only if all have.
    pub fn take(&self, needs_gpu: bool, lost: &[&str]) -> Slot<'_> {
        let is_fit = |remote: &RemoteConfig| if needs_gpu { remote.gpu } else { remote.takes_builds };
        let is_untried = |remote: &RemoteConfig| is_fit(remote) && !lost.contains(&&*remote.name);
        let is_wanted = |remote: &RemoteConfig| {
            if self.remotes.iter().any(is_untried) { is_untried(remote) } else { is_fit(remote) }
        };
        let mut taken = self.taken.lock();
        loop {
            if let Some(index) =
                self.remotes.iter().zip(&*taken).position(|(it, taken)| is_wanted(it) && *taken < it.slots)
            {
                taken[index] += 1;
                return Slot { remote: &self.remotes[index], slots: self, index };
            }
            self.freed.wait(&mut taken);
        }
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        self.slots.taken.lock()[self.index] -= 1;
        self.slots.freed.notify_all();
    }
}
