//! What a composed tree really holds and needs, read from its binaries. Nothing in it is run.

pub mod loader;
mod search;

use std::io;

use crate::relocate::RelocateError;
use crate::store::StoreError;
use crate::tree::TreePath;

#[derive(Debug, thiserror::Error)]
pub enum InspectError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Relocate(#[from] RelocateError),
    #[error("cannot read `{path}`: {source}\nhint: run `forge verify --repair`")]
    Io { path: TreePath, source: io::Error },
}

impl InspectError {
    fn io(path: &TreePath) -> impl Fn(io::Error) -> Self {
        move |source| Self::Io { path: path.clone(), source }
    }
}
