//! The writable half of an overlay, and reading back what a job did there.

use std::path::{Path, PathBuf};

use super::system::hides_lower;
use crate::store::{Import, StoreError};
use crate::tree::{Tree, TreePath};

/// A directory that collects the changes made over another.
#[derive(Clone, Debug)]
pub struct Overlay {
    pub(super) upper: PathBuf,
    pub(super) work: PathBuf,
}

impl Overlay {
    /// Keeps the changes that `directory` already holds. An overlay is mounted once; make it again
    /// to go on.
    pub fn new(directory: &Path) -> Result<Self, StoreError> {
        let overlay = Self { upper: directory.join("upper"), work: directory.join("work") };
        // A volatile mount leaves a mark here that refuses the next one.
        crate::store::remove_all(&overlay.work)?;
        crate::store::make_for_job(&overlay.upper)?;
        fs_err::create_dir(&overlay.work)?;
        Ok(overlay)
    }

    /// The directory that holds all that the job wrote.
    pub fn changes(&self) -> &Path {
        &self.upper
    }

    /// Whether an entry of that directory only says that the one below it is gone.
    pub fn is_removal(entry: &walkdir::DirEntry) -> bool {
        hides_lower(entry)
    }

    /// What the job left: `lower` with the changes applied. Only the changes are read.
    pub fn over(&self, lower: &Tree, import: &Import) -> Result<Tree, StoreError> {
        let mut tree = lower.clone();
        for entry in walkdir::WalkDir::new(&self.upper).min_depth(1) {
            let entry = entry.map_err(|error| StoreError::Input(error.into()))?;
            if let (true, Ok(path)) = (hides_lower(&entry), entry.path().strip_prefix(&self.upper)) {
                tree.remove(&TreePath::from_native(path)?);
            }
        }
        tree.graft(&TreePath::ROOT, &import.add_directory(&self.upper)?)?;
        Ok(tree)
    }
}
