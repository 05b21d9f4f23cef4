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

    /// Waits for the first remote with room. Those with a GPU take other jobs only if no other remote does.
    pub fn take(&self, needs_gpu: bool) -> Slot<'_> {
        let with_gpu = needs_gpu || self.remotes.iter().all(|remote| remote.gpu);
        let mut taken = self.taken.lock();
        loop {
            let has_room = |(remote, taken): (&RemoteConfig, &usize)| remote.gpu == with_gpu && *taken < remote.slots;
            if let Some(index) = self.remotes.iter().zip(&*taken).position(has_room) {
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
