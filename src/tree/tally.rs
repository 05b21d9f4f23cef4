//! The limits on a tree, or on an archive's members, which bound the memory that listing them takes.

use super::TreeError;

/// A large CUDA image has about a tenth as many.
pub const MAX_ENTRIES: usize = 2_000_000;

/// Readers refuse a longer manifest before they allocate for it, and no tree has one.
pub const MAX_MANIFEST_BYTES: u64 = 256 << 20;

/// The most that a manifest takes for one entry, besides its path and its target.
const ENTRY_BYTES: u64 = 44;

/// Counts entries by the length of their paths and targets.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Tally {
    entries: usize,
    text_bytes: u64,
}

impl Tally {
    /// For some of the entries that another has admitted.
    pub(super) fn of(lengths: impl ExactSizeIterator<Item = usize>) -> Self {
        Self { entries: lengths.len(), text_bytes: lengths.sum::<usize>() as u64 }
    }

    pub fn add(&mut self, length: usize) -> Result<(), TreeError> {
        let (entries, text_bytes) = (self.entries + 1, self.text_bytes + length as u64);
        if entries > MAX_ENTRIES {
            return Err(TreeError::TooManyEntries);
        }
        // One entry more stands for the manifest's header.
        if text_bytes + (entries as u64 + 1) * ENTRY_BYTES > MAX_MANIFEST_BYTES {
            return Err(TreeError::ManifestTooLarge);
        }
        *self = Self { entries, text_bytes };
        Ok(())
    }

    pub(super) fn remove(&mut self, length: usize) {
        self.entries -= 1;
        self.text_bytes -= length as u64;
    }
}

#[test]
fn the_most_entries_fit_with_ordinary_names_and_one_more_does_not() {
    let mut tally = Tally::default();
    (0..MAX_ENTRIES).try_for_each(|_| tally.add(90)).unwrap();
    assert!(matches!(tally.add(1), Err(TreeError::TooManyEntries)));
    tally.remove(90);
    assert!(matches!(tally.add(1 << 20), Err(TreeError::ManifestTooLarge)));
    tally.add(90).unwrap();
}
