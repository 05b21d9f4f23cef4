//! Bringing in the projects that `forge.toml` imports, and saying what came from where.

use std::sync::Arc;

use serde_json::{Value, json};

use super::Context;
use crate::cli::Result;
use crate::digest::TreeId;
use crate::engine::Services;
use crate::lockfile::{Freshness, Inquiry, Locking, Pins};
use crate::platform::Platform;
use crate::project::Project;
use crate::recipe::Recipe;
use crate::report::{AnyError, Message};
use crate::source::{Origin, Pin};

/// The commits that imported recipes are read from.
#[derive(Default)]
pub struct Commits {
    /// While its store is open, `gc` spares them. It is opened only for a repository.
    services: Option<Arc<Services>>,
    /// Each prefix keeps these, so that it can be checked offline after `gc`.
    pub trees: Vec<TreeId>,
}

impl Context {
    /// For a command that reads recipes.
    pub fn with_imports(mut self) -> Result<Self> {
        if !self.project.config.imports.is_empty() {
            self.import(self.locking(), Freshness::Pinned)?;
        }
        Ok(self)
    }

    /// Reads the project again, with its imports.
    pub fn import(&mut self, locking: Locking, freshness: Freshness) -> Result<()> {
        let mut commits = std::mem::take(&mut self.commits);
        let mut check_out = |pins: &Pins, origin: &Origin, inquiry: &Inquiry| {
            self.check_out(&mut commits, pins, origin, inquiry).map_err(|error| Message::of(&*error))
        };
        self.project = Project::find(&self.directory)?.with_imports(locking, freshness, &mut check_out)?;
        self.commits = commits;
        Ok(())
    }

    fn check_out(
        &self,
        commits: &mut Commits,
        pins: &Pins,
        origin: &Origin,
        inquiry: &Inquiry,
    ) -> Result<(Pin, std::path::PathBuf)> {
        let services = commits.services.take().map_or_else(|| self.services(), Ok)?;
        let services = &**commits.services.insert(services);
        let (fetched, downloads) = services.fetching(|fetcher| {
            let pin = pins.of_origin(fetcher, origin, Platform::HOST, inquiry, AnyError::from)?;
            let pin = pin.expect("a repository has a pin");
            Ok::<_, AnyError>((origin.fetch(fetcher, &pin)?.0, pin))
        });
        let ((tree, pin), store) = (fetched?, &services.store);
        let tree = store.import()?.commit(tree)?;
        commits.trees.push(tree.id());
        for download in downloads {
            commits.trees.extend(store.result(download)?.map(|(record, _)| record.tree));
        }
        Ok((pin, store.checkout(&tree, "import")?))
    }

    /// What to call the import that `recipe` is from, if it is from one.
    pub fn import_of(&self, recipe: &Recipe) -> Option<&str> {
        Some(self.project.imports.holding(recipe.document.path())?.label())
    }

    /// The same for `--json`.
    pub fn import_as_json(&self, recipe: &Recipe) -> Value {
        let Some(import) = self.project.imports.holding(recipe.document.path()) else { return Value::Null };
        let commit = import.repository.as_ref().and_then(|(_, pin)| pin.versions().remove("commit"));
        json!({ "source": import.label(), "commit": commit })
    }
}
