//! A tree laid out for a job, with the modes of an ordinary machine.
//!
//! Stored files are read-only, a hard link shares that mode, and `cp` hands it on to its copy. So
//! each file needs an inode of its own.

use std::path::Path;

use crate::store::{Import, Scratch, Sharing, StoreError, open_to_all};
use crate::tree::Tree;

/// Copying a tree of so few entries and bytes is quicker than asking whether the machine has stand-ins.
const SMALL_TREE: (usize, u64) = (100, 4 << 20);
/// The most that is copied for one view.
const MAX_COPIED_BYTES: u64 = 256 << 20;

/// It must only be mounted, since it may share files with the store. It goes with its job: in a chain
/// of builds, each has a view of all the earlier ones.
#[derive(Debug)]
pub enum View {
    /// Hard links, which the sandbox shows through stand-ins.
    StandIns(Scratch),
    /// To bound the copying, the largest files may be read-only links.
    Copies(Scratch),
}

impl View {
    pub fn of(import: &Import, tree: &Tree, allows_stand_ins: impl FnOnce() -> bool) -> Result<Self, StoreError> {
        if (tree.len() > SMALL_TREE.0 || tree.size() > SMALL_TREE.1) && allows_stand_ins() {
            return lay_out(import, tree, Sharing::HardLinks).map(Self::StandIns);
        }
        Self::copies(import, tree, MAX_COPIED_BYTES)
    }

    pub(super) fn copies(import: &Import, tree: &Tree, budget: u64) -> Result<Self, StoreError> {
        let largest = largest_within(tree.files().map(|(_, file)| file.size).collect(), budget);
        lay_out(import, tree, Sharing::WritableCopiesUpTo(largest)).map(Self::Copies)
    }

    pub(super) fn directory(&self) -> &Path {
        let (Self::StandIns(directory) | Self::Copies(directory)) = self;
        directory.path()
    }
}

fn lay_out(import: &Import, tree: &Tree, sharing: Sharing) -> Result<Scratch, StoreError> {
    let directory = import.store().scratch()?;
    import.place(tree, directory.path(), sharing)?;
    open_to_all(directory.path())?;
    Ok(directory)
}

/// A limit on size, such that the files within it take at most `budget` together.
fn largest_within(mut sizes: Vec<u64>, budget: u64) -> u64 {
    sizes.sort_unstable();
    let mut total = 0u64;
    let first_over = sizes.into_iter().find(|size| {
        total = total.saturating_add(*size);
        total > budget
    });
    first_over.map_or(u64::MAX, |size| size - 1)
}

#[cfg(test)]
proptest::proptest! {
    #![proptest_config(crate::tree::tests::seeded())]

    #[test]
    fn as_much_is_copied_as_the_budget_allows(sizes in proptest::collection::vec(0..9u64, 0..9), budget in 0..30u64) {
        let copied = |limit| sizes.iter().filter(|size| **size <= limit).sum::<u64>();
        let limit = largest_within(sizes.clone(), budget);
        proptest::prop_assert!(copied(limit) <= budget && (limit == u64::MAX || copied(limit + 1) > budget));
    }
}
