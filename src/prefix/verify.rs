//! Rehashing the prefixes that a store knows, whose reflinks and copies have bytes of their own.

use super::previous::Previous;
use super::replace::key_of_path;
use crate::store::{Audit, Store, StoreError};

/// Adds their changed files to the store's `audit`.
pub fn verify(store: &Store, audit: &mut Audit) -> Result<(), StoreError> {
    for description in store.roots()? {
        let Some(directory) = description.ancestors().nth(2) else { continue };
        // The lock would hold up builds, or wait for a long test. It only rules out a prefix in the making.
        if Previous::read(directory).is_none_or(|prefix| audit.changed_files(&prefix.tree, directory).is_empty()) {
            continue;
        }
        let _no_composer = store.lock(key_of_path(directory), || ())?;
        if let Some(prefix) = Previous::read(directory) {
            audit.check_placed(&prefix.tree, directory);
        }
    }
    Ok(())
}
