//! `forge list`. It neither pins nor writes anything.

use std::sync::Arc;

use clap::Args;
use serde_json::{Value, json};

use super::context::{Context, Variants};
use super::wrap::{columns, wrap};
use super::{Result, exit_code, print, print_json, table};
use crate::project::Project;
use crate::recipe::Recipe;
use crate::report::Reporter;

/// List the project's recipes, or the catalog's
#[derive(Args)]
#[command(after_help = "Example:\n  forge list --catalog")]
pub struct List {
    /// List the recipes that `forge add` can bring
    #[arg(long)]
    catalog: bool,
    /// Show each recipe's options too
    #[arg(long)]
    options: bool,
    /// Print them as JSON
    #[arg(long)]
    json: bool,
}

impl List {
    pub fn run(self, mut context: Context) -> Result {
        if self.catalog {
            context.project = Project::catalog();
        }
        let names = if self.catalog { Project::catalog_names() } else { context.project.names()? };
        if names.is_empty() {
            context.terminal.status("Note", "there are no recipes here; see `forge add --help`");
        }
        let (mut recipes, mut errors) = (Vec::new(), Vec::new());
        for name in names {
            match context.select(&[name], Variants::Default) {
                Ok(selections) => {
                    recipes.extend(selections.iter().map(|it| it.graph.nodes[it.graph.root].recipe.clone()))
                }
                Err(error) => errors.push(error),
            }
        }
        context.terminal.errors(&errors);
        if self.json {
            print_json(&recipes.iter().map(|recipe| as_json(recipe)).collect::<Value>())?;
        } else {
            print(table(&self.rows(&recipes, columns(std::io::stdout()))))?;
        }
        Ok(exit_code(errors.is_empty()))
    }

    fn rows(&self, recipes: &[Arc<Recipe>], columns: usize) -> Vec<Vec<String>> {
        let head = |recipe: &Recipe| [recipe.name.clone(), recipe.version.clone().unwrap_or_default()];
        let width = |column: usize| recipes.iter().map(|it| head(it)[column].chars().count() + 2).max().unwrap_or(0);
        let room = columns.saturating_sub(width(0) + width(1));
        let mut rows = Vec::new();
        for recipe in recipes {
            let description = wrap(recipe.description.as_deref().unwrap_or_default(), room);
            let options = recipe.options.iter().filter(|_| self.options);
            let options = options.map(|(name, value)| format!("--with {name}={}", value.as_typed()));
            let mut head = head(recipe);
            for line in description.into_iter().chain(options) {
                let [name, version] = std::mem::take(&mut head);
                rows.push(vec![name, version, line]);
            }
        }
        rows
    }
}

fn as_json(recipe: &Recipe) -> Value {
    json!({
        "name": recipe.name,
        "version": recipe.version,
        "description": recipe.description,
        "license": recipe.license,
        "options": recipe.options,
    })
}
