//! The prefixes that exist, and the trees that each keeps from collection.

use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{Store, StoreError};
use crate::digest::{Fields, TreeId};

/// A prefix, as the store knows it.
#[derive(Serialize, Deserialize)]
pub(super) struct Root {
    /// A file that exists for as long as the prefix does.
    witness: PathBuf,
    pub trees: Vec<TreeId>,
}

impl Store {
    /// Keeps `trees` from collection for as long as the file `witness` exists.
    pub fn add_root(&self, witness: &Path, trees: Vec<TreeId>) -> Result<(), StoreError> {
        let _paused = self.pause_collection()?;
        let path = self.keyed("roots", Fields::default().with("witness", witness.display()).key("root"));
        let json = serde_json::to_vec(&Root { witness: witness.to_owned(), trees }).map_err(io::Error::other)?;
        if std::fs::read(&path).is_ok_and(|present| present == json) {
            Ok(())
        } else {
            self.write_atomically(&path, &json)
        }
    }

    /// The witnesses of the prefixes that exist.
    pub fn roots(&self) -> Result<Vec<PathBuf>, StoreError> {
        Ok(self.listing("roots")?.iter().filter_map(|(_, path)| Some(living_root(path)?.witness)).collect())
    }
}

/// A prefix that cannot be looked at, such as another user's, counts as there.
pub(super) fn living_root(path: &Path) -> Option<Root> {
    let root: Root = serde_json::from_slice(&std::fs::read(path).ok()?).ok()?;
    root.witness.try_exists().unwrap_or(true).then_some(root)
}
