//! Following `[[import]]` tables to the projects that they name.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::table::Location;
use super::{Import, ImportTable, Imports};
use crate::document::Diagnostic;
use crate::lockfile::{Freshness, Imported, Inquiry, Lockfile, Pins};
use crate::platform::real_path;
use crate::project::{Config, ProjectError, names_in};
use crate::report::{Message, message, suggestion};
use crate::source::{Origin, Pin};
use crate::tree::TreePath;

const MAX_IMPORTS: usize = 256;

/// Pins a repository, and gives a directory that has the files of its commit.
pub type CheckOut<'a> = &'a mut dyn FnMut(&Pins, &Origin, &Inquiry) -> Result<(Pin, PathBuf), Message>;

/// The imports of the project in `root`. `pins` are its own, and nothing is saved to them.
pub fn load(
    root: &Path,
    config: &Config,
    pins: Pins,
    freshness: Freshness,
    check_out: CheckOut,
) -> Result<Imports, ProjectError> {
    let mut loader = Loader { pins, freshness, check_out, all: Vec::new(), trail: vec![real_path(root)?] };
    loader.follow(root, config, None)?;
    Ok(Imports { own_pins: loader.pins.used(), all: loader.all })
}

struct Loader<'a> {
    pins: Pins,
    freshness: Freshness,
    check_out: CheckOut<'a>,
    all: Vec<Import>,
    /// The projects whose imports are being followed.
    trail: Vec<PathBuf>,
}

/// Where a table leads.
struct Found {
    label: String,
    root: PathBuf,
    repository: Option<(Origin, Pin)>,
}

impl Loader<'_> {
    /// `importer` is the place in `all` of the project in `root`, unless that is the first.
    fn follow(&mut self, root: &Path, config: &Config, importer: Option<usize>) -> Result<(), ProjectError> {
        let Some(document) = &config.document else { return Ok(()) };
        // All before any is read, so that none takes its commit from the lockfile of the one before it.
        let find = |table: &toml::Spanned<ImportTable>| {
            self.find(root, table.get_ref()).map_err(|message| document.error(table.span(), message))
        };
        let found = config.imports.iter().map(find).collect::<Result<Vec<_>, Diagnostic>>()?;
        for (number, (table, found)) in config.imports.iter().zip(found).enumerate() {
            let fail = |message: Message| Err(document.error(table.span(), message).into());
            if self.trail.contains(&found.root) {
                return fail(message!("{} imports itself by way of this table", found.label).hint("remove the table"));
            }
            if self.all.len() == MAX_IMPORTS {
                return fail(message!("a project can have at most {MAX_IMPORTS} imports in all").hint("join some"));
            }
            let (root, place) = (found.root.clone(), self.all.len());
            let mut config = Config::read(&root)?;
            self.add(found, number, table.get_ref(), &mut config, importer)?;
            self.trail.push(root.clone());
            self.follow(&root, &config, Some(place))?;
            self.trail.pop();

            let names = self.all[place..].iter().map(|import| names_in(&import.place.recipes));
            let names = names.collect::<Result<Vec<_>, _>>()?.concat();
            if let Some(unknown) = table.get_ref().except.iter().find(|name| !names.contains(name)) {
                let hint = suggestion(unknown, &names).unwrap_or_else(|| "remove it from `except`".to_owned());
                return fail(message!("this import has no recipe `{unknown}` to leave out").hint(hint));
            }
        }
        Ok(())
    }

    fn find(&mut self, importer: &Path, table: &ImportTable) -> Result<Found, Message> {
        let (label, directory, repository) = match &table.location {
            Location::Path(path) => (path.clone(), importer.join(path), None),
            Location::Git { url, rev } => {
                // Its pin is spelled as that of a recipe's source would be.
                let recipes = importer.join("recipes");
                let origin = Origin::git(url, rev, importer, &recipes);
                let mut label = origin.describe();
                let inquiry =
                    Inquiry { what: &format!("the import {label}"), recipes: &recipes, freshness: self.freshness };
                let (pin, mut directory) = (self.check_out)(&self.pins, &origin, &inquiry)?;
                if let Some(subdir) = &table.subdir {
                    let outside = |_| message!("`{subdir}` is not inside the repository").hint("start at its top");
                    directory.push(TreePath::new(subdir).map_err(outside)?.as_str());
                    label = format!("{subdir} of {label}");
                }
                (label, directory, Some((origin, pin)))
            }
        };
        let is_project = |root: &PathBuf| root.join("recipes").is_dir() || root.join("forge.toml").is_file();
        let root = real_path(&directory).ok().filter(is_project).ok_or_else(|| {
            let key = if repository.is_some() { "subdir" } else { "path" };
            message!("{label} is not a forge project").hint(format!("`{key}` names the directory that holds recipes/"))
        })?;
        Ok(Found { label, root, repository })
    }

    fn add(
        &mut self,
        Found { mut label, root, repository }: Found,
        number: usize,
        table: &ImportTable,
        config: &mut Config,
        importer: Option<usize>,
    ) -> Result<(), Diagnostic> {
        let (mut route, mut except) = (vec![number], BTreeSet::from_iter(table.except.iter().cloned()));
        let mut options: BTreeMap<_, _> = std::mem::take(&mut config.options);
        if let Some(importer) = importer.map(|place| &self.all[place]) {
            label = format!("{label}, by way of {}", importer.label());
            route.splice(..0, importer.place.route.iter().copied());
            except.extend(importer.except.iter().cloned());
            options.extend(importer.options.clone());
        }
        let lockfile = Lockfile::read(&root.join("lockfile.toml"))?;
        let place = Arc::new(Imported { label, recipes: root.join("recipes"), route, lockfile });
        self.pins.imported.0.push(place.clone());
        self.all.push(Import { place, repository, except, options, profiles: std::mem::take(&mut config.profiles) });
        Ok(())
    }
}
