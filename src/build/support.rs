//! What isolation this machine allows, found out when first needed.

use std::sync::{Arc, OnceLock};

use super::{BuildError, Builder, Isolation};
use crate::sandbox::{self, SandboxError};

#[derive(Default)]
pub(super) struct Support {
    namespaces: OnceLock<Result<(), Arc<SandboxError>>>,
    layers: OnceLock<bool>,
    warned: OnceLock<()>,
}

impl Builder {
    /// The error is `None` where the user has asked for no sandbox.
    fn namespaces(&self) -> Result<(), Option<Arc<SandboxError>>> {
        let probe = || sandbox::probe_namespaces().map_err(Arc::new);
        match self.settings.isolation {
            Isolation::None => Err(None),
            Isolation::WherePossible => self.support.namespaces.get_or_init(probe).clone().map_err(Some),
        }
    }

    pub fn require_sandbox(&self, recipe: &str) -> Result<(), BuildError> {
        self.namespaces().map_err(|source| BuildError::NoSandbox { recipe: recipe.to_owned(), source })
    }

    /// Lets a job on this machine do without a sandbox that the machine refuses, with one warning.
    pub(super) fn prefer_sandbox(&self) -> Result<(), BuildError> {
        match self.namespaces() {
            Err(Some(cause)) if cause.is_shortage() => Err(SandboxError::Undecided(cause).into()),
            Err(Some(cause)) if !matches!(*cause, SandboxError::NotOnWindows) => {
                let warning = format!("host builds run without a sandbox here, because {cause}");
                self.support.warned.get_or_init(|| self.reporter().warn(&warning));
                Ok(())
            }
            _ => Ok(()),
        }
    }

    pub(super) fn has_sandbox(&self) -> bool {
        self.namespaces().is_ok()
    }

    pub(super) fn has_layers(&self) -> bool {
        self.has_sandbox() && *self.support.layers.get_or_init(|| sandbox::probe_overlays(self.store()).is_ok())
    }
}
