//! A tree laid out for one job, with the modes of an ordinary machine.
//!
//! Stored files are read-only, a hard link shares that mode, and `cp` hands it on to its copy. So
//! each file gets an inode of its own. A large one is a stand-in: it has a size and a mode but no
//! bytes, and an overlay reads those from a hidden layer of hard links. Linux lets an ordinary user
//! mount that from 6.16. Without it, the largest files stay read-only, to bound the copying.
//!
//! A view is never kept: a copy of the store that dropped the stand-ins' attributes would leave zeros.

use std::path::PathBuf;

use super::system::make_stand_in;
use crate::store::{Scratch, Sharing, Store, StoreError};
use crate::tree::{Entry, File, Tree, TreePath};

/// Copying a tree of this size is quicker than asking whether the machine has stand-ins.
const SMALL_TREE: u64 = 4 << 20;
/// Copying a file of this size is as quick as making a stand-in.
const SMALL_FILE: u64 = 16 << 10;
/// The most that is copied for one view.
const MAX_COPIED_BYTES: u64 = 256 << 20;

/// It must only be mounted, since it may share files with the store.
#[derive(Debug)]
pub struct View {
    directory: Scratch,
    has_stand_ins: bool,
}

impl View {
    pub fn of(store: &Store, tree: &Tree, allows_stand_ins: impl FnOnce() -> bool) -> Result<Self, StoreError> {
        if tree.size() > SMALL_TREE && allows_stand_ins() {
            return Self::with_stand_ins(store, tree, SMALL_FILE);
        }
        let view = Self::empty(store, false)?;
        let largest = largest_within(tree.files().map(|(_, file)| file.size).collect(), MAX_COPIED_BYTES);
        store.place(tree, &view.files(), Sharing::WritableCopiesUpTo(largest), &|_| false)?;
        Ok(view)
    }

    pub(super) fn with_stand_ins(store: &Store, tree: &Tree, largest_copy: u64) -> Result<Self, StoreError> {
        let (view, mut contents) = (Self::empty(store, true)?, Tree::default());
        let is_large = |file: &File| file.size > largest_copy;
        let is_left_out = |path: &TreePath| tree.get(path).and_then(Entry::as_file).is_some_and(is_large);
        store.place(tree, &view.files(), Sharing::WritableCopies, &is_left_out)?;
        for (number, (path, file)) in tree.files().filter(|(_, file)| is_large(file)).enumerate() {
            make_stand_in(&view.files().join(path.as_str()), file, &format!("/{number}"))?;
            contents.insert(TreePath::new(&number.to_string())?, Entry::File(*file))?;
        }
        if let Some(directory) = view.contents() {
            fs_err::create_dir(&directory)?;
            store.place(&contents, &directory, Sharing::HardLinks, &|_| false)?;
        }
        Ok(view)
    }

    fn empty(store: &Store, has_stand_ins: bool) -> Result<Self, StoreError> {
        let view = Self { directory: store.scratch()?, has_stand_ins };
        fs_err::create_dir(view.files())?;
        crate::store::open_to_all(&view.files())?;
        Ok(view)
    }

    pub(super) fn files(&self) -> PathBuf {
        self.directory.path().join("files")
    }

    /// The layer that holds the stand-ins' bytes.
    pub(super) fn contents(&self) -> Option<PathBuf> {
        self.has_stand_ins.then(|| self.directory.path().join("contents"))
    }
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
