//! What `forge build` came to, as a table and as JSON.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::cli::Result;
use crate::cli::context::Selection;
use crate::engine::Report;
use crate::plan::Plan;
use crate::report::causes;

/// One prefix that was asked for.
pub struct Attempt<'a> {
    pub selection: &'a Selection,
    pub plan: &'a Plan,
    pub path: Result<PathBuf>,
}

impl Attempt<'_> {
    /// The most work that any recipe of the prefix took.
    fn status(&self, report: &Report) -> &'static str {
        let members = report.members([&self.plan.root]).ok().filter(|_| self.path.is_ok());
        let most = members.and_then(|members| members.iter().map(|(_, outcome)| outcome.provenance).min());
        most.map_or("failed", |provenance| provenance.name())
    }

    pub fn as_json(&self, report: &Report) -> Value {
        let root = &self.plan.root;
        let members = report.members([root]).unwrap_or_default();
        let recipes = members.iter().map(|(step, outcome)| {
            json!({
                "name": step.name(),
                "version": step.recipe.version,
                "key": step.shown_key(),
                "tree": outcome.tree.id(),
                "status": outcome.provenance,
            })
        });
        json!({
            "name": root.name(),
            "variant": self.selection.variant(),
            "profile": self.selection.profile_name(),
            "platform": root.platform,
            "prefix": self.path.as_ref().ok().map(|path| path.to_string_lossy()),
            "key": root.shown_key(),
            "tree": members.last().map(|(_, outcome)| outcome.tree.id()),
            "status": self.status(report),
            "error": self.path.as_ref().err().map(|error| causes(error).join(": ")),
            "recipes": recipes.collect::<Value>(),
        })
    }
}

pub fn table(report: &Report, attempts: &[Attempt]) -> String {
    let row = |attempt: &Attempt| {
        vec![attempt.plan.root.name().to_owned(), attempt.selection.variant_label(), attempt.status(report).to_owned()]
    };
    let header = ["recipe", "variant", "result"].map(str::to_owned).to_vec();
    crate::cli::table(&std::iter::once(header).chain(attempts.iter().map(row)).collect::<Vec<_>>())
}
