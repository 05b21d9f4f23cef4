//! One face for every kind of source: naming it in a key, pinning it, and gathering its tree.

mod gather;
mod pinning;

use std::sync::Arc;

use super::{BuildError, Builder, Step};
use crate::digest::{Fields, Key};
use crate::recipe::Recipe;
use crate::source::{Fetcher, Loaded, ReshapeError};
use crate::source::{Pin, PrefetchPin, Source};
pub(super) use gather::Gathered;

#[derive(Clone)]
pub struct PinnedSource {
    pub source: Source,
    pub loaded: Loaded,
    pub material: Material,
    pub prefetch: Option<PrefetchPin>,
    /// `origin` is what the recipe asks for, and those that begin with `pin` are what it got.
    pub(super) fields: Fields,
}

#[derive(Clone)]
pub enum Material {
    Pinned(Arc<Pin>),
    Recipe(Arc<Step>),
    /// A `path` source, whose files are loaded.
    Local,
}

impl PinnedSource {
    pub(super) fn new(source: &Source, loaded: Loaded, material: Material) -> Self {
        let mut fields = loaded.fields().clone();
        if let Material::Pinned(pin) = &material {
            fields.nest("", &pin.fields());
        }
        Self { source: source.clone(), loaded, material, prefetch: None, fields }
    }

    pub fn pin(&self) -> Option<&Pin> {
        if let Material::Pinned(pin) = &self.material { Some(pin) } else { None }
    }

    /// The packages that its debs expect of the system.
    pub fn system_needs(&self) -> &[String] {
        self.pin().map_or(&[], Pin::system_needs)
    }

    pub(super) fn is_redistributable(&self) -> bool {
        match &self.material {
            Material::Recipe(step) => step.redistributable,
            Material::Pinned(pin) => pin.is_redistributable(),
            Material::Local => true,
        }
    }
}

fn reshape_error(recipe: &Recipe, error: &ReshapeError) -> BuildError {
    recipe.error(error.span(), crate::report::describe(error)).into()
}

impl Builder {
    /// Gives `work` a fetcher that asks the caches first. Also gives the keys of its downloads.
    pub(super) fn fetching<T>(&self, work: impl FnOnce(&Fetcher) -> T) -> (T, Vec<Key>) {
        self.fetching_relocated(&[], work)
    }

    fn fetching_relocated<T>(&self, roots: &[String], work: impl FnOnce(&Fetcher) -> T) -> (T, Vec<Key>) {
        let services = &self.services;
        let from_caches = |key| self.restore_download(key);
        let fetcher = Fetcher::new(&services.store, &services.net, &services.env, &*services.reporter)
            .with_fallback(&from_caches)
            .relocating(roots);
        (work(&fetcher), fetcher.used())
    }
}
