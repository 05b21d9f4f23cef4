//! `[[import]]`: other projects' recipes, with the pins, options and profiles that they were built with.
//!
//! All recipes share one set of names. A project's own beat those that it imports, at any depth, and
//! two imports that remain must agree. Caches, keys, mirrors and remotes are never imported.

mod load;
mod table;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use load::{CheckOut, load};
pub use table::ImportTable;

use super::{Profiles, ProjectError, names_in};
use crate::lockfile::{Imported, ImportedPins};
use crate::recipe::{Choices, Profile, Recipe, RecipeError, Template, Value};
use crate::report::{Message, message};
use crate::source::{Origin, Pin};

pub struct Import {
    place: Arc<Imported>,
    /// Unless it is a directory of this machine.
    pub repository: Option<(Origin, Pin)>,
    /// What it is taken without, by its own table and by those on the way to it.
    except: BTreeSet<String>,
    /// Its `[options]`, and over them those of the imports on the way to it.
    options: BTreeMap<String, Value>,
    profiles: Profiles,
}

impl Import {
    pub fn label(&self) -> &str {
        &self.place.label
    }

    pub fn root(&self) -> &Path {
        self.place.recipes.parent().unwrap_or(&self.place.recipes)
    }

    /// Whether this project's own `forge.toml` names it.
    pub fn is_direct(&self) -> bool {
        self.place.route.len() == 1
    }

    fn offers(&self, file: &Path) -> bool {
        let is_left_out = self.except.iter().any(|name| file.as_os_str() == format!("{name}.toml").as_str());
        !is_left_out && self.place.recipes.join(file).is_file()
    }
}

/// Each import, followed by those that it has in turn.
#[derive(Default)]
pub struct Imports {
    pub all: Vec<Import>,
    /// Those of their commits that belong in this project's lockfile.
    pub(super) own_pins: Vec<Pin>,
}

impl Imports {
    pub(super) fn pins(&self) -> ImportedPins {
        ImportedPins(self.all.iter().map(|import| import.place.clone()).collect())
    }

    pub fn names(&self) -> Result<BTreeSet<String>, ProjectError> {
        let mut names = BTreeSet::new();
        for import in &self.all {
            names.extend(names_in(&import.place.recipes)?.into_iter().filter(|name| !import.except.contains(name)));
        }
        Ok(names)
    }

    /// The import whose `recipes/` holds `path`.
    pub fn holding(&self, path: &Path) -> Option<&Import> {
        path.ancestors().find_map(|above| self.all.iter().find(|import| import.place.recipes == above))
    }

    /// What to call the import that `recipe` is from, if it is from one.
    pub fn label_of(&self, recipe: &Recipe) -> Option<&str> {
        Some(self.holding(recipe.directory())?.label())
    }

    /// The imported file that stands in for `path`, which is in the project's `recipes` or in an import's.
    pub(super) fn stand_in(&self, path: &Path, recipes: &Path) -> Result<Option<PathBuf>, Message> {
        let home = self.holding(path).map(|import| &*import.place);
        let Ok(file) = path.strip_prefix(home.map_or(recipes, |home| &home.recipes)) else { return Ok(None) };
        let is_below = |it: &Imported| home.is_none_or(|home| home.route != it.route && home.leads_to(it));
        let offered = Vec::from_iter(self.all.iter().filter(|it| is_below(&it.place) && it.offers(file)));
        let winners = Imported::outermost(&offered, |import| &import.place);
        let Some(first) = winners.first() else { return Ok(None) };
        if let Some(second) = winners.iter().find(|other| other.root() != first.root()) {
            let (name, file) = (file.with_extension(""), Path::new("recipes").join(file));
            let (first, second, name, file) = (first.label(), second.label(), name.display(), file.display());
            return Err(message!("two imports have {file}: {first}, and {second}")
                .hint(format!("add `except = [\"{name}\"]` to one of them in forge.toml, or write a {file} here")));
        }
        Ok(Some(first.place.recipes.join(file)))
    }

    /// An import's `[options]` are the defaults of its own recipes, and do not reach this project's.
    pub(super) fn set_defaults(
        &self,
        template: &mut Template,
        own: &BTreeMap<String, Value>,
    ) -> Result<(), RecipeError> {
        for (name, default) in template.options.iter_mut().filter(|(name, _)| !own.contains_key(*name)) {
            let files = [template.document.directory_at(&default.span()), template.document.path()];
            let Some(home) = files.into_iter().find_map(|path| self.holding(path)) else { continue };
            let value = home.options.get(name);
            if let Some(other) = self.all.iter().find(|it| it.root() == home.root() && it.options.get(name) != value) {
                let (first, second) = (home.label(), other.label());
                let message = message!("two imports disagree on the option `{name}`: {first}, and {second}");
                return Err(RecipeError::Option(message.hint("set it in the [options] of forge.toml")));
            }
            let project = value.map(|value| (name.clone(), value.clone())).into_iter().collect();
            if let Some(chosen) = (Choices { project, ..Choices::default() }).get(name, default.get_ref())? {
                *default.get_mut() = chosen;
            }
        }
        Ok(())
    }

    /// The profiles that the imports declare and `own` does not.
    pub(super) fn profiles(&self, own: &Profiles) -> Result<Vec<Arc<Profile>>, Message> {
        let mut by_name = BTreeMap::<_, Vec<_>>::new();
        for import in &self.all {
            for profile in import.profiles.declared().filter(|it| own.declared().all(|own| own.name != it.name)) {
                by_name.entry(&profile.name).or_default().push((import, profile));
            }
        }
        let agreed = |(name, declared): (&String, Vec<(&Import, &Arc<Profile>)>)| {
            let winners = Imported::outermost(&declared, |(import, _)| &import.place);
            let (first, profile) = winners[0];
            let Some((second, _)) = winners.iter().find(|(_, other)| other != profile) else {
                return Ok(Arc::clone(profile));
            };
            Err(message!("two imports disagree on the profile `{name}`: {}, and {}", first.label(), second.label())
                .hint(format!("write the [profile.{name}] that you want in forge.toml")))
        };
        by_name.into_iter().map(agreed).collect()
    }
}
