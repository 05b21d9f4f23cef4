//! The prefixes that exist, and the trees that each keeps from collection.

use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{CollectionPaused, Store};
use crate::digest::{Fields, TreeId};

/// A prefix, as the store knows it.
#[derive(Serialize, Deserialize)]
pub(super) struct GcRoot {
    /// A file that exists for as long as the prefix does.
    pub witness: PathBuf,
    pub trees: Vec<TreeId>,
}

impl GcRoot {
    pub fn save(&self, store: &Store) -> io::Result<()> {
        let _paused = CollectionPaused::begin(&store.layout)?;
        let key = Fields::default().with("witness", self.witness.display()).key("root");
        store.claim(key)?;
        let path = store.layout.keyed("roots", key);
        let json = serde_json::to_vec(self).map_err(io::Error::other)?;
        if std::fs::read(&path).is_ok_and(|present| present == json) {
            return Ok(());
        }
        store.presence.write_atomically(&path, &json)
    }

    /// The root saved at `path`, if its prefix exists. A prefix that cannot be looked at, such as
    /// another user's, counts as there.
    pub fn if_alive(path: &Path) -> Option<Self> {
        let root: Self = serde_json::from_slice(&std::fs::read(path).ok()?).ok()?;
        root.witness.try_exists().unwrap_or(true).then_some(root)
    }
}
