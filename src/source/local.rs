//! What a source takes from this machine: its patches, and the files of a `path` or of a checkout.
//!
//! Each is read once in a run. The key and the result then come from the same bytes, whatever is
//! edited in between.

use std::collections::HashMap;
use std::hash::Hash;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use super::kind::Packaging;
use super::path::{self, Imported, PathError, WorkingCopy};
use super::reshape::{self, Rules};
use super::{Package, Prefetch, ReshapeError, Reshaped, Selected, SkippedLinks, Source, fetch_content};
use crate::digest::{Fields, TreeId};
use crate::document::Span;
use crate::report::errors;
use crate::store::{Import, Store, StoredTree};
use crate::tree::{Links, Tree, TreePath};

errors!(
    #[derive(Debug, thiserror::Error)]
    pub enum LoadError {
        #[error(transparent)]
        Rule(#[from] ReshapeError),
        #[error("{error}")]
        Path { span: Span, error: Box<PathError> },
    }
);

impl LoadError {
    /// The key at fault, in the recipe.
    pub fn span(&self) -> Span {
        match self {
            Self::Rule(error) => error.span(),
            Self::Path { span, .. } => span.clone(),
        }
    }
}

/// All that one run has read.
#[derive(Default)]
pub struct LocalFiles {
    patches: ReadOnce<PathBuf, Arc<[u8]>>,
    paths: ReadOnce<(PathBuf, Option<path::Reading>), Imported>,
    /// By the recipe whose first source each replaces.
    working_copies: Mutex<HashMap<String, Arc<WorkingCopy>>>,
    working_files: ReadOnce<PathBuf, Imported>,
}

/// A checkout in place of a source.
pub struct Replacement {
    pub copy: Arc<WorkingCopy>,
    /// The directory of it that is taken, and where that lies among the recipe's sources.
    pub subdir: TreePath,
    pub into: TreePath,
}

impl LocalFiles {
    /// Puts these in place of their recipes' first sources.
    pub fn replace_with(&self, copies: Vec<WorkingCopy>) {
        self.working_copies.lock().extend(copies.into_iter().map(|copy| (copy.recipe.clone(), Arc::new(copy))));
    }

    pub fn working_copy(&self, recipe: &str) -> Option<Arc<WorkingCopy>> {
        self.working_copies.lock().get(recipe).cloned()
    }

    /// `source` with the files of `copy` for those of its origin.
    pub fn read_replaced(&self, store: &Store, source: &Source, copy: Arc<WorkingCopy>) -> Result<Loaded, LoadError> {
        let imported = self.working_files.get(copy.directory.clone(), || path::import_working_copy(store, &copy));
        let tree = imported.map_err(|error| LoadError::Path { span: source.span.clone(), error: error.into() })?.tree;
        let mut rules = self.rules(source)?;
        let (origin, is_file) = (&source.origin, |local: &path::PathSource| !local.path.is_dir());
        if origin.packaging() != Packaging::Other || origin.path().is_some_and(is_file) {
            rules.forget_wrapper(&tree);
        }
        let ((subdir, into), taken) = (rules.places(&tree)?, rules.selection_id(&tree)?);
        Ok(Loaded(Arc::new(Contents {
            fields: rules.fields().with("origin", copy.identify()).with("files", taken),
            later_fields: Fields::default(),
            rules,
            has_placeholders: false,
            files: Some((taken, (tree, Links::Contained))),
            skipped_links: None,
            replacement: Some(Replacement { copy, subdir, into }),
        })))
    }

    fn rules(&self, source: &Source) -> Result<Rules, ReshapeError> {
        Rules::load(&source.reshape, |patch| self.patches.get(real(patch), || reshape::read_patch(patch)))
    }

    pub fn read(&self, store: &Store, source: &Source) -> Result<Loaded, LoadError> {
        let Source { origin, reshape, prefetch, span } = source;
        let import = |local: &path::PathSource| {
            let imported = self.paths.get((real(&local.path), local.reading()), || path::import(store, local));
            imported.map_err(|error| LoadError::Path { span: span.clone(), error: error.into() })
        };
        let imported = origin.path().map(import).transpose()?;
        let mut rules = self.rules(source)?;
        let is_archive =
            origin.packaging() == Packaging::Archive || imported.as_ref().is_some_and(|it| !it.is_directory);
        rules.unwraps = is_archive && reshape.subdir.is_none() && fetch_content::key_of(source).is_some();
        rules.has_wheels = origin.packaging() == Packaging::Wheels;

        let has_placeholders = origin.packaging() == Packaging::Conda;

        let mut fields = rules.fields().with("origin", origin.identify());
        let (mut files, mut skipped_links) = (None, None);
        if let Some(Imported { tree, links, is_directory, skipped }) = imported {
            skipped_links = skipped;
            // A directory is edited all day, and often only a part of it is taken.
            let taken = if is_directory { rules.selection_id(&tree)? } else { tree.id() };
            fields.set("files", format!("{taken}{}", if links == Links::Rooted { " rooted" } else { "" }));
            files = Some((taken, (tree, links)));
        }
        let mut later_fields = origin.later_fields();
        later_fields.nest("prefetch.", &prefetch.as_ref().map(Prefetch::later_fields).unwrap_or_default());
        if rules.has_wheels {
            later_fields.set("entry points", true);
        }
        Ok(Loaded(Arc::new(Contents {
            rules,
            has_placeholders,
            files,
            skipped_links,
            fields,
            later_fields,
            replacement: None,
        })))
    }

    /// Every file and directory that was read so far.
    pub fn paths_read(&self) -> Vec<PathBuf> {
        let mut paths = Vec::from_iter(self.patches.all().into_iter().map(|(path, _)| path));
        let sources = self.paths.all().into_iter().map(|((top, _), imported)| (top, imported));
        for (top, imported) in sources.chain(self.working_files.all()) {
            let inside = imported.tree.iter().filter(|_| imported.is_directory);
            paths.extend(inside.map(|(path, _)| top.join(path.as_str())));
            paths.push(top);
        }
        paths
    }
}

/// One name for all the ways to spell a path. If there is no such file, reading it says so.
fn real(path: &Path) -> PathBuf {
    std::fs::canonicalize(path).unwrap_or_else(|_| path.to_owned())
}

/// A source, with all that it takes from this machine.
#[derive(Clone)]
pub struct Loaded(Arc<Contents>);

struct Contents {
    rules: Rules,
    has_placeholders: bool,
    /// The id of the part that is taken, and the whole.
    files: Option<(TreeId, (StoredTree, Links))>,
    skipped_links: Option<SkippedLinks>,
    fields: Fields,
    later_fields: Fields,
    replacement: Option<Replacement>,
}

impl Loaded {
    /// What a key holds of the source, but for its pins.
    pub fn fields(&self) -> &Fields {
        &self.0.fields
    }

    /// What the keys of builder 1 lack, and later ones hold too.
    pub fn later_fields(&self) -> &Fields {
        &self.0.later_fields
    }

    /// The files of a `path` source, before any reshaping.
    pub fn files(&self) -> Option<&(StoredTree, Links)> {
        self.0.files.as_ref().map(|(_, whole)| whole)
    }

    pub fn replacement(&self) -> Option<&Replacement> {
        self.0.replacement.as_ref()
    }

    /// Whether its files have marks that [`crate::relocate::settle`] must see once they are reshaped.
    pub fn has_placeholders(&self) -> bool {
        self.0.has_placeholders
    }

    /// If they are a deb's.
    pub fn skipped_links(&self) -> Option<&SkippedLinks> {
        self.0.skipped_links.as_ref()
    }

    /// What `subdir`, `include` and `exclude` take from `tree`, if they can.
    pub(super) fn select(&self, tree: &Tree, links: Links) -> Option<Tree> {
        self.0.rules.select(tree, links).ok()
    }

    /// Their entry in the bill of materials of `recipe`.
    pub fn package(&self, recipe: &str) -> Option<Package> {
        self.0.files.as_ref().map(|(taken, _)| path::package(recipe, *taken))
    }

    /// Edited files are added to `import`, through which those of `tree` must be readable.
    pub fn reshape(&self, import: &Import, tree: &Tree, links: Links) -> Result<Reshaped, ReshapeError> {
        self.0.rules.apply(import, tree, links)
    }

    /// The same, from what `subdir`, `include` and `exclude` have taken.
    pub fn reshape_selection(&self, import: &Import, selected: Selected) -> Result<Reshaped, ReshapeError> {
        self.0.rules.apply_to_selection(import, selected)
    }
}

struct ReadOnce<K, V>(Mutex<HashMap<K, Arc<Mutex<Option<V>>>>>);

impl<K, V> Default for ReadOnce<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Eq + Hash + Clone, V: Clone> ReadOnce<K, V> {
    fn all(&self) -> Vec<(K, V)> {
        self.0.lock().iter().filter_map(|(key, slot)| Some((key.clone(), slot.lock().clone()?))).collect()
    }

    /// Only threads that ask for the same key wait for each other. A failure is not kept.
    fn get<E>(&self, key: K, read: impl FnOnce() -> Result<V, E>) -> Result<V, E> {
        let slot = self.0.lock().entry(key).or_default().clone();
        let mut slot = slot.lock();
        match &*slot {
            Some(value) => Ok(value.clone()),
            None => Ok(slot.insert(read()?).clone()),
        }
    }
}

#[cfg(test)]
mod tests {
    use toml::Spanned;

    use super::*;
    use crate::source::{Handling, Reshape};
    use crate::store::tests::TestStore;
    use crate::support::material::bash;
    use crate::tree::tests::tree;

    #[test]
    fn a_run_sees_no_edit_however_it_spells_a_path() {
        let store = TestStore::default();
        let write = |file: &str, added: &str| {
            let patch = format!("--- /dev/null\n+++ b/new\n@@ -0,0 +1 @@\n+{added}\n");
            bash(&store.beside(""), &format!("mkdir -p d; printf {file} >d/old; printf -- '{patch}' >p"));
        };
        let read = |local: &LocalFiles, way: &str| {
            let path = path::PathSource { path: store.beside(&format!("{way}d")), handling: Handling::Unpack };
            let patches = vec![Spanned::new(0..0, store.beside(&format!("{way}p")))];
            let reshape = Reshape { patches, ..Reshape::default() };
            local.read(&store, &Source { origin: path.into(), reshape, prefetch: None, span: 0..0 }).unwrap()
        };
        let reshaped = |loaded: &Loaded| {
            let (files, links) = loaded.files().unwrap();
            loaded.reshape(&store.import().unwrap(), files, *links).unwrap().tree
        };
        let run = LocalFiles::default();
        write("1", "A");
        let first = read(&run, "");
        write("2", "B");
        for same in [&first, &read(&run, "d/../")] {
            assert_eq!((same.fields(), reshaped(same)), (first.fields(), tree(&["old = 1", "new = A\n"])));
        }
        let next = read(&LocalFiles::default(), "");
        assert_eq!(reshaped(&next), tree(&["old = 2", "new = B\n"]));
        assert!(["files", "patch.0 p"].iter().all(|name| next.fields().get(name) != first.fields().get(name)));
    }
}
