//! One face for every kind of source: naming it in a key, pinning it, and gathering its tree.

mod gather;
mod naming;
mod pinning;

use std::sync::Arc;

use super::{BuildError, Builder, Step};
use crate::digest::{Fields, Key};
use crate::lockfile::{Pin, PrefetchPin};
use crate::recipe::{Origin, Recipe, Source};
use crate::source::{Fetcher, reshape};
use crate::store::StoredTree;
use crate::tree::Links;
pub(super) use gather::Gathered;
use naming::identify;
pub(super) use naming::{describe, pin_fields};
pub(super) use pinning::request;

/// The error of any kind of source.
type Cause = Box<dyn std::error::Error + Send + Sync>;

#[derive(Clone)]
pub struct PinnedSource {
    pub source: Source,
    pub material: Material,
    pub prefetch: Option<PrefetchPin>,
    /// `origin` is what the recipe asks for, and those that begin with `pin` are what it got.
    pub(super) fields: Fields,
}

#[derive(Clone)]
pub enum Material {
    Pinned(Arc<Pin>),
    Recipe(Arc<Step>),
    /// A `path` source, as it is now.
    Local(StoredTree, Links),
}

impl PinnedSource {
    pub(super) fn new(recipe: &Recipe, source: &Source, material: Material) -> Result<Self, BuildError> {
        let mut fields = reshape::fields(&source.reshape).map_err(|error| reshape_error(recipe, &error))?;
        fields.set("origin", identify(&source.origin));
        match &material {
            Material::Pinned(pin) => fields.nest("", &pin_fields(pin)),
            // A directory is edited all day, and often only a part of it is taken.
            Material::Local(tree, _) if matches!(&source.origin, Origin::Path(local) if local.path.is_dir()) => {
                let selected = reshape::selection_id(tree, &source.reshape);
                fields.set("files", selected.map_err(|error| reshape_error(recipe, &error))?)
            }
            Material::Local(tree, links) => {
                fields.set("files", format!("{}{}", tree.id(), if *links == Links::Rooted { " rooted" } else { "" }))
            }
            Material::Recipe(_) => {}
        }
        Ok(Self { source: source.clone(), material, prefetch: None, fields })
    }

    pub fn pin(&self) -> Option<&Pin> {
        if let Material::Pinned(pin) = &self.material { Some(pin) } else { None }
    }

    /// The id of the files that a `path` source takes.
    pub fn local_files(&self) -> Option<&str> {
        self.fields.get("files")?.split(' ').next()
    }

    /// The packages that its debs expect of the system.
    pub fn system_needs(&self) -> &[String] {
        if let Some(Pin::Apt(pin)) = self.pin() { &pin.system_needs } else { &[] }
    }

    pub(super) fn is_redistributable(&self) -> bool {
        match (&self.material, self.pin()) {
            (Material::Recipe(step), _) => step.redistributable,
            (_, Some(Pin::Image(_))) => false,
            (_, Some(Pin::Apt(pin))) => pin.url.is_none(),
            _ => true,
        }
    }
}

fn reshape_error(recipe: &Recipe, error: &reshape::ReshapeError) -> BuildError {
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
