//! `ccache = true`: a compiler cache for each recipe and platform, which outlives its builds.
//!
//! ```text
//! entries/     ccache's own directory, and all of this that a build sees
//! taken/TREE   an empty file for each copy from a cache whose entries are here already
//! ```
//!
//! A copy travels as a tree, under a record that each push replaces. Entries are named by what was
//! compiled, so copies merge, and one that is old, partial or lost costs only misses.

use std::io::ErrorKind;
use std::path::PathBuf;

use super::Services;
use crate::digest::{Fields, Key, TreeId};
use crate::plan::Step;
use crate::store::{Lock, Sharing, Store, StoreError, StoredTree};
use crate::tree::{Entry, Mode, Tree, TreePath};

/// A recipe's compiler cache, kept from `gc` while this lives.
pub struct CompilerCache {
    pub key: Key,
    pub label: String,
    directory: PathBuf,
    _lock: Lock,
}

impl CompilerCache {
    pub(super) fn open_if_used(store: &Store, step: &Step) -> Result<Option<Self>, StoreError> {
        if !step.recipe.build().is_some_and(|build| build.ccache) {
            return Ok(None);
        }
        let key = Fields::default().with("name", step.name()).with("platform", step.platform).key("compiler cache");
        let (directory, lock) = store.compiler_cache(key)?;
        for name in ["entries", "taken"] {
            fs_err::create_dir_all(directory.join(name))?;
        }
        Ok(Some(Self { key, label: format!("the compiler cache of {}", step.name()), directory, _lock: lock }))
    }

    pub(super) fn entries(&self) -> PathBuf {
        self.directory.join("entries")
    }

    /// Adds the entries of each trusted signer's latest copy.
    pub fn fetch(&self, services: &Services, step: &Step) -> Result<(), StoreError> {
        let (store, entries) = (&*services.store, self.entries());
        for record in services.ask_caches(self.key, step.host_bound).iter().filter(|it| !self.mark_of(it.tree).exists())
        {
            let Some(tree) = services.caches.restore(store, record.tree, &self.label)? else { continue };
            let scratch = store.scratch()?;
            store.place(&tree, scratch.path(), Sharing::WritableCopies, &|_| false)?;
            for (path, _) in tree.files().filter(|(path, _)| is_entry(path) && !entries.join(path.as_str()).exists()) {
                fs_err::create_dir_all(entries.join(path.parent_str()))?;
                fs_err::rename(scratch.path().join(path.as_str()), entries.join(path.as_str()))?;
            }
            fs_err::write(self.mark_of(record.tree), "")?;
        }
        Ok(())
    }

    /// A copy to push. Another variant's build may be evicting entries meanwhile.
    pub fn copy(&self, store: &Store) -> Result<StoredTree, StoreError> {
        let (import, mut tree, entries) = (store.import()?, Tree::default(), self.entries());
        for found in walkdir::WalkDir::new(&entries).into_iter().flatten().filter(|found| found.file_type().is_file()) {
            let path = found.path().strip_prefix(&entries).ok().and_then(|path| TreePath::from_native(path).ok());
            let Some(path) = path.filter(is_entry) else { continue };
            match fs_err::File::open(found.path()) {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                file => tree.insert(path, Entry::File(import.add(file?, Mode::Plain)?))?,
            }
        }
        let tree = import.commit(tree)?;
        fs_err::write(self.mark_of(tree.id()), "")?;
        Ok(tree)
    }

    fn mark_of(&self, tree: TreeId) -> PathBuf {
        self.directory.join("taken").join(tree.to_string())
    }
}

/// ccache's counters, locks, settings and unfinished files belong to one machine.
fn is_entry(path: &TreePath) -> bool {
    let in_shard = path.as_str().split_once('/').is_some_and(|(shard, _)| shard.len() == 1);
    in_shard && path.file_name() != "stats" && !path.as_str().contains('.')
}
