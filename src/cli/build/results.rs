//! What `forge build` came to, as a table and as JSON.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::build::{Builder, Plan};
use crate::cli::Result;
use crate::cli::context::Selection;
use crate::report::causes_and_hints;

/// One prefix that was asked for.
pub struct Attempt<'a> {
    pub selection: &'a Selection,
    pub plan: &'a Plan,
    pub path: Result<PathBuf>,
}

impl Attempt<'_> {
    /// The most work that any recipe of the prefix took.
    fn status(&self, builder: &Builder) -> &'static str {
        let members = builder.realize_closure([&self.plan.root]).ok().filter(|_| self.path.is_ok());
        let most = members.and_then(|members| members.iter().map(|(_, outcome)| outcome.provenance).min());
        most.map_or("failed", |provenance| provenance.name())
    }

    pub fn as_json(&self, builder: &Builder) -> Value {
        let root = &self.plan.root;
        let members = builder.realize_closure([root]).unwrap_or_default();
        let recipes = members.iter().map(|(step, outcome)| {
            json!({
                "name": step.name(),
                "version": step.recipe.version,
                "key": step.key,
                "tree": outcome.tree.id(),
                "status": outcome.provenance,
            })
        });
        json!({
            "name": root.name(),
            "variant": self.selection.variant(),
            "platform": root.platform,
            "prefix": self.path.as_ref().ok().map(|path| path.to_string_lossy()),
            "key": root.key,
            "tree": members.last().map(|(_, outcome)| outcome.tree.id()),
            "status": self.status(builder),
            "error": self.path.as_ref().err().map(|error| causes_and_hints(&**error).0.join(": ")),
            "recipes": recipes.collect::<Value>(),
        })
    }
}

pub fn table(builder: &Builder, attempts: &[Attempt]) -> String {
    let row = |attempt: &Attempt| {
        vec![attempt.plan.root.name().to_owned(), attempt.selection.variant_label(), attempt.status(builder).to_owned()]
    };
    let header = ["recipe", "variant", "result"].map(str::to_owned).to_vec();
    crate::cli::table(&std::iter::once(header).chain(attempts.iter().map(row)).collect::<Vec<_>>())
}
