//! The pins of imported projects. They are read where they are, and never copied.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Lockfile, LockfileError};
use crate::digest::Fields;
use crate::source::Pin;

/// An imported project, as far as pins go.
pub struct Imported {
    /// What to call it.
    pub label: String,
    /// Its `recipes/`.
    pub recipes: PathBuf,
    /// The number of each `[[import]]` on the way from this project to it.
    pub route: Vec<usize>,
    pub lockfile: Lockfile,
}

impl Imported {
    /// Whether it is `other`, or imports it by any number of steps.
    pub fn leads_to(&self, other: &Self) -> bool {
        other.route.starts_with(&self.route)
    }

    /// A project's own beats what it imports, so this leaves out those that another of them leads to.
    pub fn outermost<T>(all: &[T], imported: impl Fn(&T) -> &Self) -> Vec<&T> {
        let is_hidden =
            |it: &Self| all.iter().map(&imported).any(|above| above.route != it.route && above.leads_to(it));
        all.iter().filter(|it| !is_hidden(imported(it))).collect()
    }
}

#[derive(Clone, Default)]
pub struct ImportedPins(pub Vec<Arc<Imported>>);

impl ImportedPins {
    /// The imports whose `recipes/` this is. Several routes may lead to one project.
    pub fn at(&self, recipes: &Path) -> impl Iterator<Item = &Imported> {
        self.0.iter().map(|it| &**it).filter(move |it| it.recipes == recipes)
    }

    pub(super) fn has(&self, request: &Fields) -> bool {
        self.0.iter().any(|it| it.lockfile.pins.contains_key(request))
    }

    /// The pin for a recipe in `recipes`: the one that its own project would use, or else that of any import.
    pub(super) fn find(&self, request: &Fields, recipes: &Path) -> Result<Option<Pin>, LockfileError> {
        let mut all = Vec::from_iter(self.0.iter().filter_map(|it| Some((&**it, it.lockfile.pins.get(request)?))));
        let is_related = |it: &Imported| self.at(recipes).any(|home| home.leads_to(it) || it.leads_to(home));
        if all.iter().any(|(it, _)| is_related(it)) {
            all.retain(|(it, _)| is_related(it));
        }
        let winners = Imported::outermost(&all, |(it, _)| it);
        let Some((first, pin)) = winners.first() else { return Ok(None) };
        match winners.iter().find(|(_, other)| other.fields() != pin.fields()) {
            Some((second, _)) => {
                let imports = [first, second].map(|it| it.label.clone());
                Err(LockfileError::Disputed { what: pin.label(), imports })
            }
            None => Ok(Some((*pin).clone())),
        }
    }
}
