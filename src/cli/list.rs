//! `forge list`. It neither pins nor writes anything.

use std::sync::Arc;

use clap::Args;
use serde_json::{Value, json};

use super::context::{Context, Variants, import_as_json};
use super::wrap::{columns, wrap};
use super::{Result, exit_code, print, print_json, table};
use crate::platform::Platform;
use crate::project::{Project, Tested};
use crate::recipe::{Profile, Recipe, Shelf};
use crate::report::Reporter;

const CATALOG_HEADING: [&str; 4] = ["Recipe", "Version", "Tested", "Description"];

/// List the project's recipes, or the catalog's
#[derive(Args)]
#[command(after_help = "Example:\n  forge list --catalog")]
pub struct List {
    /// List the recipes that `forge add` can bring, and how each was tested
    #[arg(long)]
    pub(super) catalog: bool,
    /// Show each recipe's options too
    #[arg(long)]
    options: bool,
    /// List the profiles instead
    #[arg(long, conflicts_with_all = ["catalog", "options"])]
    profiles: bool,
    /// Print them as JSON
    #[arg(long)]
    json: bool,
}

struct Entry {
    recipe: Arc<Recipe>,
    platforms: Vec<Platform>,
    /// A project's copy may have been edited, so only the catalog's own recipes have it.
    tested: Option<Tested>,
}

impl List {
    pub fn run(self, mut context: Context) -> Result {
        if self.profiles {
            return list_profiles(&context, self.json);
        }
        context.profile()?;
        if self.catalog {
            (context.project, context.global.profile) = (Project::catalog(), None);
        }
        let names = if self.catalog { Project::catalog_names() } else { context.project.names()? };
        if names.is_empty() {
            context.terminal.status("Note", "there are no recipes here; see `forge add --help`");
        }
        let (mut entries, mut errors) = (Vec::new(), Vec::new());
        for name in names {
            match self.entry(&context, &name) {
                Ok(entry) => entries.push(entry),
                Err(error) => errors.push(error),
            }
        }
        context.terminal.errors(&errors);
        if self.json {
            print_json(&entries.iter().map(|entry| entry.as_json(&context)).collect::<Value>())?;
        } else {
            print(table(&self.rows(&context, &entries, columns(std::io::stdout()))))?;
        }
        Ok(exit_code(errors.is_empty()))
    }

    fn entry(&self, context: &Context, name: &str) -> Result<Entry> {
        let graph = context.select(&[name.to_owned()], Variants::Default)?.remove(0).graph;
        Ok(Entry {
            recipe: graph.nodes[graph.root].recipe.clone(),
            platforms: context.project.template(name)?.platforms.clone(),
            tested: Tested::of(name).filter(|_| self.catalog),
        })
    }

    /// The cells that come before the description.
    fn head(&self, entry: &Entry) -> Vec<String> {
        let tested = match entry.tested {
            Some(Tested::Real) => "real files",
            Some(Tested::Partly) => "in part",
            Some(Tested::StandIn) => "stand-in",
            None => "",
        };
        let cells = [entry.recipe.name.as_str(), entry.recipe.version.as_deref().unwrap_or_default()];
        cells.into_iter().chain(self.catalog.then_some(tested)).map(str::to_owned).collect()
    }

    fn rows(&self, context: &Context, entries: &[Entry], columns: usize) -> Vec<Vec<String>> {
        let heads: Vec<_> = entries.iter().map(|entry| self.head(entry)).collect();
        let width = |column: usize| heads.iter().map(|head| head[column].chars().count() + 2).max().unwrap_or(0);
        let room = columns.saturating_sub((0..heads.first().map_or(0, Vec::len)).map(width).sum());
        let mut rows = Vec::from_iter(self.catalog.then(|| CATALOG_HEADING.map(str::to_owned).to_vec()));
        for (Entry { recipe, .. }, mut head) in entries.iter().zip(heads) {
            let description = wrap(recipe.description.as_deref().unwrap_or_default(), room);
            let options = recipe.options.iter().filter(|_| self.options);
            let options = options.map(|(name, value)| format!("--with {name}={}", value.as_typed()));
            let import = context.project.imports.label_of(recipe).map(|import| format!("from {import}"));
            let description = description.into_iter().filter(|line| !line.is_empty() || import.is_none());
            for line in Vec::from_iter(description).into_iter().chain(import).chain(options) {
                rows.push(head.iter_mut().map(std::mem::take).chain([line]).collect());
            }
        }
        rows
    }
}

fn list_profiles(context: &Context, json: bool) -> Result {
    let (mut objects, mut rows) = (Vec::new(), Vec::new());
    for profile in context.project.config.profiles.all() {
        let name = Profile::name_of(profile.as_deref());
        let flags = profile.as_ref().and_then(|profile| profile.flags.clone()).unwrap_or_default();
        let options = profile.as_ref().map(|profile| profile.options.clone()).unwrap_or_default();
        let lists = flags.lists().into_iter().filter(|(_, flags)| !flags.is_empty());
        let settings = (flags.build_type.iter().map(|it| it.name().to_owned()))
            .chain(lists.map(|(key, flags)| format!("{key}: {}", flags.join(" "))))
            .chain(options.iter().map(|(name, value)| format!("{name}={}", value.as_typed())));
        rows.push(vec![name.to_owned(), Vec::from_iter(settings).join("; ")]);
        let mut object = json!(flags);
        (object["name"], object["options"]) = (json!(name), json!(options));
        objects.push(object);
    }
    if json { print_json(&objects) } else { print(table(&rows)) }?;
    Ok(exit_code(true))
}

impl Entry {
    fn as_json(&self, context: &Context) -> Value {
        let Self { recipe, platforms, tested } = self;
        json!({
            "name": recipe.name,
            "version": recipe.version,
            "description": recipe.description,
            "license": recipe.license,
            "options": recipe.options,
            "platforms": platforms,
            "tested": tested,
            "import": import_as_json(context, recipe),
        })
    }
}
