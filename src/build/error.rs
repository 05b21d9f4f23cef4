//! Why a step has no result.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use super::MergeError;
use crate::document::Diagnostic;
use crate::lockfile::LockfileError;
use crate::relocate::RelocateError;
use crate::sandbox::SandboxError;
use crate::store::StoreError;
use crate::tree::{TreeError, TreePath};

type Cause = Box<dyn std::error::Error + Send + Sync>;

#[derive(Debug, thiserror::Error)]
pub enum BuildError {
    #[error("could not {action} for `{recipe}`")]
    Source { action: &'static str, recipe: String, source: Cause },
    #[error(
        "the {what} of `{recipe}` failed ({status}); the end of its log:\n{tail}\n\
         hint: the whole log is at {}{hints}", log.display()
    )]
    Failed { what: &'static str, recipe: String, status: String, tail: String, log: PathBuf, hints: String },
    #[error("`{recipe}` was not built, because an earlier step failed")]
    Cancelled { recipe: String },
    #[error(
        "`{recipe}` builds with this machine's compilers, and one for C or C++ is missing\n\
         hint: install a C and C++ compiler, such as {}",
        super::Host::WHERE_TO_GET_ONE
    )]
    NoCompiler { recipe: String },
    #[error(
        "no cache has `{recipe}` as {platform} builds it\n\
         hint: build it there with --push, or leave out --build-platform"
    )]
    OtherMachine { recipe: String, platform: String },
    #[error(
        "`{recipe}` has ccache = true, and its build has no `ccache` program\n\
         hint: add \"ccache\" to `tools` or to `apt` in [build], or install it for a host build"
    )]
    NoCcache { recipe: String },
    #[error(
        "`{recipe}` runs in a pinned base, which needs the sandbox\nhint: --base host uses this machine's compilers instead"
    )]
    NoSandbox { recipe: String, source: Option<Arc<SandboxError>> },
    #[error(
        "the build of `{recipe}` {action} `{path}`, which belongs to its needs\n\
         hint: if that is intended, add overrides = [\"{path}\"] to the recipe"
    )]
    ChangedNeed { recipe: String, action: &'static str, path: TreePath },
    #[error(
        "`{}` and `{}` export different values of {what}: `{}` and `{}`\n\
         hint: export the right one from a recipe that needs both", recipes[0], recipes[1], values[0], values[1]
    )]
    ExportClash { what: String, recipes: [String; 2], values: [String; 2] },
    #[error("{what} cannot hold `{text}`, because it contains {character:?}\nhint: use a path without that character")]
    Unwritable { what: String, text: String, character: char },
    #[error(
        "`{recipe}` has no failed build to enter\n\
         hint: one is found by its sources, needs and options, until it succeeds or `forge gc` runs\n\
         hint: for a test that failed, leave out --failed"
    )]
    NoFailedBuild { recipe: String },
    #[error(transparent)]
    Invalid(#[from] Diagnostic),
    #[error(transparent)]
    Lockfile(#[from] LockfileError),
    #[error(transparent)]
    Merge(#[from] MergeError),
    #[error(transparent)]
    Relocate(#[from] RelocateError),
    #[error(transparent)]
    Sandbox(#[from] SandboxError),
    #[error(transparent)]
    Store(#[from] StoreError),
    /// The failure of a step that several others wait for.
    #[error(transparent)]
    Shared(#[from] Arc<BuildError>),
}

impl BuildError {
    /// Wraps an error from one of `recipe`'s sources.
    pub(super) fn of_source<E: Into<Cause>>(action: &'static str, recipe: &str) -> impl Fn(E) -> Self {
        move |error| Self::Source { action, recipe: recipe.to_owned(), source: error.into() }
    }
}

impl From<io::Error> for BuildError {
    fn from(error: io::Error) -> Self {
        Self::Store(error.into())
    }
}

impl From<TreeError> for BuildError {
    fn from(error: TreeError) -> Self {
        Self::Store(error.into())
    }
}
