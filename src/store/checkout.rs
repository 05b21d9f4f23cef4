//! Checkouts: bases laid out inside the store, for any number of jobs to mount.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;

use parking_lot::Mutex;

use super::{Store, StoreError, StoredTree, disk, is_placed};
use crate::digest::Fields;

#[derive(Default)]
pub(super) struct Checkouts {
    /// Those that this process has already checked.
    checked: Mutex<HashSet<PathBuf>>,
}

impl Checkouts {
    /// The checkout of `tree`, made anew if it is missing or changed.
    pub fn get(&self, store: &Store, tree: &StoredTree, label: &str) -> Result<PathBuf, StoreError> {
        let label: String =
            label.chars().take(100).map(|c| if c.is_ascii_alphanumeric() || c == '.' { c } else { '-' }).collect();
        let path = store.layout.path_in("checkouts", &format!("{}-{label}", tree.id().short()));
        if self.checked.lock().contains(&path) {
            return Ok(path);
        }
        let key = Fields::default().with("tree", tree.id()).key("checkout");
        let _only_maker = store.lock(key, || ())?;
        if !is_placed(tree, &path, &BTreeMap::new(), &[]) {
            let (fresh, damaged) = (store.temporary_checkout(tree)?, store.presence.unmade_scratch());
            disk::optional(fs_err::rename(&path, damaged.path()))?;
            fs_err::rename(fresh.path(), &path)?;
        }
        self.checked.lock().insert(path.clone());
        Ok(path)
    }
}
