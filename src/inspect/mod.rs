//! What a composed tree really holds and needs, read from its binaries. Nothing in it is run.

mod dll;
mod gpu;
mod host;
mod linked;
pub mod loader;
mod named;
mod report;
mod search;
mod spelled;
mod startup;
mod target;
#[cfg(test)]
mod tests;
mod text;
mod windows;

use std::io;

pub use dll::DllOrigin;
pub use gpu::{Answer, Service};
pub use host::HostLibraries;
pub use named::Libraries;
pub use report::{Report, recipes_of, report};
pub use startup::{Lacks, Startup};
pub use target::GpuTarget;

use crate::relocate::RelocateError;
use crate::report::errors;
use crate::store::StoreError;
use crate::tree::TreePath;

errors!(
    #[derive(Debug, thiserror::Error)]
    pub enum InspectError {
        #[error(transparent)]
        Store(#[from] StoreError),
        #[error(transparent)]
        Relocate(#[from] RelocateError),
        #[error("cannot read `{path}`: {source}")]
        #[hint("run `forge verify --repair`")]
        Io { path: TreePath, source: io::Error },
        #[error("`{0}` is not a GPU target")]
        #[hint("write it like `sm_89`, `gfx1031` or `gfx90a:xnack-`")]
        BadTarget(String),
    }
);

impl InspectError {
    fn io(path: &TreePath) -> impl Fn(io::Error) -> Self {
        move |source| Self::Io { path: path.clone(), source }
    }
}
