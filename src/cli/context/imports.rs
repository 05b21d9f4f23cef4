//! Bringing in the projects that `forge.toml` imports, and saying what came from where.

use std::path::PathBuf;
use std::sync::Arc;

use serde_json::{Value, json};

use super::Context;
use crate::cli::Result;
use crate::digest::TreeId;
use crate::engine::Services;
use crate::lockfile::{Inquiry, Pins};
use crate::platform::Platform;
use crate::recipe::Recipe;
use crate::report::AnyError;
use crate::source::{Origin, Pin};

/// The commits that imported recipes are read from.
#[derive(Default)]
pub struct Commits {
    /// While its store is open, `gc` spares them. It is opened only for a repository.
    services: Option<Arc<Services>>,
    /// Each prefix keeps these, so that it can be checked offline after `gc`.
    pub trees: Vec<TreeId>,
}

impl Commits {
    /// Pins a repository, and gives a directory that has the files of its commit.
    pub fn check_out(
        &mut self,
        context: &Context,
        pins: &Pins,
        origin: &Origin,
        inquiry: &Inquiry,
    ) -> Result<(Pin, PathBuf)> {
        let services = self.services.take().map_or_else(|| context.services(), Ok)?;
        let services = &**self.services.insert(services);
        let (fetched, downloads) = services.fetching(|fetcher| {
            let pin = pins.of_origin(fetcher, origin, Platform::HOST, inquiry, AnyError::from)?;
            let pin = pin.expect("a repository has a pin");
            Ok::<_, AnyError>((origin.fetch(fetcher, &pin)?.0, pin))
        });
        let ((tree, pin), store) = (fetched?, &services.store);
        let tree = store.import()?.commit(tree)?;
        self.trees.push(tree.id());
        for download in downloads {
            self.trees.extend(store.result(download)?.map(|(record, _)| record.tree));
        }
        Ok((pin, store.checkout(&tree, "import")?))
    }
}

/// For `--json`: the import that `recipe` is from.
pub fn import_as_json(context: &Context, recipe: &Recipe) -> Value {
    let Some(import) = context.project.imports.holding(recipe.directory()) else { return Value::Null };
    let commit = import.repository.as_ref().and_then(|(_, pin)| pin.versions().remove("commit"));
    json!({ "source": import.label(), "commit": commit })
}
