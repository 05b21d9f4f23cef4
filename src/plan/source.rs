//! A source, with all that decides its files.

use std::sync::Arc;

use super::Step;
use crate::action::Edge;
use crate::digest::Fields;
use crate::source::{Loaded, Pin, PrefetchPin, Source};

#[derive(Clone)]
pub struct PinnedSource {
    pub source: Source,
    /// Its patches and local files, as they were when the run began.
    pub loaded: Loaded,
    pub material: Material,
    pub prefetch: Option<PrefetchPin>,
    /// `origin` is what the recipe asks for, and those that begin with `pin` are what it got.
    pub fields: Fields,
}

#[derive(Clone)]
pub enum Material {
    Pinned(Arc<Pin>),
    Cut(Arc<Step>),
    /// Its files are loaded.
    Local,
}

impl PinnedSource {
    pub(super) fn new(source: &Source, loaded: &Loaded, material: Material) -> Self {
        let mut fields = loaded.fields().clone();
        if let Material::Pinned(pin) = &material {
            fields.nest("", &pin.fields());
        }
        Self { source: source.clone(), loaded: loaded.clone(), material, prefetch: None, fields }
    }

    pub fn pin(&self) -> Option<&Pin> {
        if let Material::Pinned(pin) = &self.material { Some(pin) } else { None }
    }

    pub fn cut(&self) -> Option<&Arc<Step>> {
        if let Material::Cut(step) = &self.material { Some(step) } else { None }
    }

    /// The packages that its debs expect of the system.
    pub fn system_needs(&self) -> &[String] {
        self.pin().map_or(&[], Pin::system_needs)
    }

    pub fn is_redistributable(&self) -> bool {
        match &self.material {
            Material::Pinned(pin) => pin.is_redistributable(),
            Material::Cut(step) => step.redistributable,
            Material::Local => true,
        }
    }
}

pub(super) fn cuts(sources: &[PinnedSource]) -> impl Iterator<Item = (Edge, &Arc<Step>)> {
    sources.iter().filter_map(|source| Some((Edge::Cut, source.cut()?)))
}
