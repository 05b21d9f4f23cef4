//! Prefixes: the trees of a recipe and of all it needs, in one real directory.
//!
//! ```text
//! forge/toolchain.cmake   for CMake's --toolchain; it moves with the prefix
//! forge/follow.cmake      its part that keeps a build directory from going stale
//! forge/install.cmake     its part that has `forge_install_runtime`
//! forge/suppliers.json    what that function must know of the recipes
//! forge/env.sh            the environment, for sh; on Windows, env.ps1
//! forge/prefix.json       what was composed
//! forge/manifest          every file, to check the prefix against
//! ```
//!
//! A prefix does not need the store that it came from.

mod batch;
mod bundle;
mod cmake;
mod compose;
mod environment;
mod findings;
mod image;
mod other_platform;
mod previous;
mod replace;
mod sizes;
mod verify;

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use bundle::{Bundle, Installation, Wishes, bundle, check_output, install_runtime, write_bundle};
pub use cmake::script_for_build_directory;
pub use compose::{Place, compose};
pub use environment::{Dialect, print_environment};
pub use findings::{sysroots, warn_if_unloadable};
pub use image::{Image, ImageOutput, ImageWishes, base_steps, write_image};
pub use replace::check_replaceable;
pub use sizes::check_sizes;
pub use verify::verify;

use crate::assembly::{AssemblyError, Exports};
use crate::digest::{Key, TreeId};
use crate::engine::{EngineError, Outcome};
use crate::inspect::InspectError;
use crate::plan::Step;
use crate::platform::Platform;
use crate::relocate::RelocateError;
use crate::report::{Message, errors};
use crate::store::{Lock, Stamp, StoreError};
use crate::tree::{TreeError, TreePath};

const FORMAT: u32 = 1;
const DESCRIPTION: &str = "forge/prefix.json";
const MANIFEST: &str = "forge/manifest";
const TOOLCHAIN: &str = "forge/toolchain.cmake";

/// The results of a prefix's recipes, each after its needs.
type Members<'a> = [(&'a Arc<Step>, &'a Outcome)];

errors!(
    #[derive(Debug, thiserror::Error)]
    pub enum PrefixError {
        #[error("{} exists, and is not a prefix that forge made",
            .0.display())]
        #[hint("give --prefix a new or empty directory")]
        NotOurs(PathBuf),
        #[error("{} is in use, so it stays as it was",
            path.display())]
        #[hint("close the programs that run from it or have a file in it open, and any shell that is inside it")]
        InUse { path: PathBuf, source: io::Error },
        #[error("{} cannot be a prefix, because {why}", path.display())]
        #[hint("choose another directory with --prefix")]
        BadPath { path: PathBuf, why: &'static str },
        #[error("the recipes of `{0}` have a `forge` at their top, where forge keeps its own files")]
        #[hint("`move` or `exclude` it")]
        Reserved(String),
        #[error("{name} cannot be set for {dialect}, because its value contains {character:?}")]
        #[hint("change the export, or use `forge run`")]
        Unprintable { name: String, dialect: &'static str, character: char },
        #[error("{} is the prefix of a variant of `{owner}`, and would be that of `{name}` too",
            path.display())]
        #[hint("delete it; the variant then gets another directory")]
        Taken { path: PathBuf, owner: String, name: String },
        #[error(transparent)]
        Engine(#[from] EngineError),
        #[error(transparent)]
        Assembly(#[from] AssemblyError),
        #[error(transparent)]
        Relocate(#[from] RelocateError),
        #[error(transparent)]
        Inspect(#[from] InspectError),
        #[error(transparent)]
        Store(#[from] StoreError),
    }
);

impl From<io::Error> for PrefixError {
    fn from(error: io::Error) -> Self {
        Self::Store(error.into())
    }
}

impl From<TreeError> for PrefixError {
    fn from(error: TreeError) -> Self {
        Self::Store(error.into())
    }
}

/// A prefix that has just been composed or checked.
pub struct Prefix {
    /// Absolute, and UTF-8.
    path: String,
    pub composition: Composition,
    /// Why this machine cannot load it, if this run has found that.
    obstacle: Option<Message>,
    /// Keeps any other forge from replacing it.
    lock: Option<Lock>,
}

/// `forge/prefix.json`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Composition {
    format: u32,
    pub name: String,
    pub platform: Platform,
    /// Stands for the recipe, variant and platform whose usual directory this is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    owner: Option<Key>,
    /// The merged trees, before anything is patched to the prefix's path.
    pub tree: TreeId,
    /// Each after its needs.
    pub recipes: Vec<Composed>,
    exports: Exports,
    /// Stands for all that decides the files, the path included.
    key: Key,
    /// The tree that `forge/manifest` lists.
    placed: TreeId,
    /// The files that changed from an earlier prefix here, and so have an mtime of their own.
    stamps: BTreeMap<TreePath, Stamp>,
    /// The same for all the prefixes at one path whose mtimes show how they differ.
    #[serde(default)]
    lineage: Option<Key>,
    /// Whether the machine that composed it could load it.
    loadable: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Composed {
    pub name: String,
    pub version: Option<String>,
    pub key: Key,
    pub tree: TreeId,
    /// The directories that `--source` gave, if it is made from any.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub checkouts: Vec<String>,
}

impl Prefix {
    pub fn path(&self) -> &Path {
        Path::new(&self.path)
    }

    /// Lets another forge compose here again.
    pub fn release(&mut self) {
        self.lock = None;
    }

    pub fn exports(&self) -> Exports {
        self.composition.exports.at(&self.path)
    }
}
