//! File lists, by which a result that public caches may not hold is had from its vendor at little cost.

mod follow;
mod write;

use std::collections::HashSet;

pub(super) use follow::{follow, record};
pub use write::file_list;

use crate::plan::{Layer, Material, PinnedSource, Step, Work};
use crate::report::AnyError;
use crate::source::parts::Parts;
use crate::source::{Fetcher, apt, image};

/// Whether a result is held back, and only because its files are a vendor's.
pub fn is_listable(step: &Step) -> bool {
    let is_fit =
        |source: &PinnedSource| is_from_vendor(source) || source.cut().is_none() && source.is_redistributable();
    matches!(step.work, Work::Sources)
        && !step.redistributable
        && step.recipe.redistributable.is_none()
        && step.sources.iter().all(is_fit)
}

/// Whether all its names come from images and debs, and no recipe on the way forbids showing them.
fn is_from_vendor(source: &PinnedSource) -> bool {
    source.prefetch.is_none()
        && match &source.material {
            Material::Pinned(pin) => !pin.is_redistributable(),
            Material::Cut(whole) if whole.recipe.redistributable == Some(false) => false,
            Material::Cut(whole) => match &whole.work {
                Work::Sources => whole.sources.iter().all(is_from_vendor),
                Work::Layer(_) => true,
                Work::Build(_) => false,
            },
            Material::Local => false,
        }
}

/// The downloads that a source's files come in.
fn parts_of<'a>(fetcher: &'a Fetcher<'a>, source: &'a PinnedSource) -> Result<Parts<'a>, AnyError> {
    match &source.material {
        Material::Pinned(pin) => Ok(source.source.origin.parts(fetcher, pin)?),
        Material::Cut(whole) => parts_below(fetcher, whole),
        Material::Local => Ok(Vec::new()),
    }
}

fn parts_below<'a>(fetcher: &'a Fetcher<'a>, step: &'a Step) -> Result<Parts<'a>, AnyError> {
    let mut parts = step.layer().and_then(Layer::below).map_or(Ok(Vec::new()), |below| parts_below(fetcher, below))?;
    match step.layer() {
        Some(Layer::Image(pin)) => parts.extend(image::parts(fetcher, pin)?),
        Some(Layer::Debs { repository, pin, .. }) => parts.extend(apt::parts(fetcher, repository.as_ref(), pin)?),
        Some(Layer::Python { .. }) | None => {}
    }
    for source in &step.sources {
        parts.extend(parts_of(fetcher, source)?);
    }
    Ok(parts)
}

/// Those of the step's sources that its list describes.
fn listed_parts<'a>(fetcher: &'a Fetcher<'a>, step: &'a Step) -> Result<Parts<'a>, AnyError> {
    let (mut parts, mut seen) = (Vec::new(), HashSet::new());
    for source in step.sources.iter().filter(|source| is_from_vendor(source)) {
        parts.extend(parts_of(fetcher, source)?.into_iter().filter(|part| seen.insert(part.download().key())));
    }
    Ok(parts)
}
