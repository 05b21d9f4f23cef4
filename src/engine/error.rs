//! Why a step has no result.

use std::io;
use std::sync::Arc;

use crate::assembly::AssemblyError;
use crate::document::Diagnostic;
use crate::exec::ExecError;
use crate::relocate::RelocateError;
use crate::report::{AnyError, Message, errors};
use crate::store::StoreError;
use crate::tree::TreeError;

errors!(
    #[derive(Debug, thiserror::Error)]
    pub enum EngineError {
        #[error("could not {action} for `{recipe}`")]
        Source { action: &'static str, recipe: String, source: AnyError },
        #[error("`{recipe}` was not built, because an earlier step failed")]
        Cancelled { recipe: String },
        #[error("could not find builds of `{recipe}` and its inputs that agree")]
        #[hint("another process may be replacing them; run the command again")]
        Unsettled { recipe: String },
        #[error(transparent)]
        Unsliceable(#[from] Message),
        #[error(transparent)]
        Invalid(#[from] Diagnostic),
        #[error(transparent)]
        Exec(#[from] ExecError),
        #[error(transparent)]
        Assembly(#[from] AssemblyError),
        #[error(transparent)]
        Relocate(#[from] RelocateError),
        #[error(transparent)]
        Store(#[from] StoreError),
        /// The failure of a step that several others wait for.
        #[error(transparent)]
        Shared(#[from] Arc<EngineError>),
    }
);

impl EngineError {
    /// Wraps an error from one of `recipe`'s sources.
    pub fn of_source<E: Into<AnyError>>(action: &'static str, recipe: &str) -> impl Fn(E) -> Self {
        move |error| Self::Source { action, recipe: recipe.to_owned(), source: error.into() }
    }

    /// Says what was being done, if this is the failure of a base's own installer.
    pub fn of_installer(self, action: &'static str, recipe: &str) -> Self {
        match self {
            Self::Exec(error @ (ExecError::Debs(_) | ExecError::Python(_))) => Self::of_source(action, recipe)(error),
            other => other,
        }
    }
}

impl From<io::Error> for EngineError {
    fn from(error: io::Error) -> Self {
        Self::Store(error.into())
    }
}

impl From<TreeError> for EngineError {
    fn from(error: TreeError) -> Self {
        Self::Store(error.into())
    }
}
