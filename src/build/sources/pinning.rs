//! From what a source asks for to what it gets: a pin, or a local path's files as they are now.

use super::{Cause, Material, PinnedSource, describe, identify, pin_fields};
use crate::build::{BuildError, Builder};
use crate::digest::Fields;
use crate::lockfile::{Freshness, Pin, Pins, PrefetchPin};
use crate::platform::Platform;
use crate::recipe::{Handling, Origin, PathSource, Recipe, Source};
use crate::source::{Fetcher, apt, git, image, path, pip, prefetch, url};
use crate::tree::Links;

/// What the lockfile is asked for, unless the source has no pin.
pub(in crate::build) fn request(origin: &Origin, platform: Platform) -> Option<Fields> {
    Some(match origin {
        Origin::Url(source) => url::request(source),
        Origin::Git(source) => git::request(source),
        Origin::Apt(source) => apt::request(source, platform),
        Origin::Image(reference) => image::request(reference, platform),
        Origin::Pip(source) => pip::request(source, platform),
        Origin::Recipe(_) | Origin::Path(_) => return None,
    })
}

fn resolve(fetcher: &Fetcher, origin: &Origin, platform: Platform) -> Result<Pin, Cause> {
    Ok(match origin {
        Origin::Url(source) => url::pin(fetcher, source)?.into(),
        Origin::Git(source) => git::pin(fetcher, source)?.into(),
        Origin::Apt(source) => apt::pin(fetcher, source, platform)?.into(),
        Origin::Image(reference) => image::pin(fetcher, reference, platform)?.into(),
        Origin::Pip(source) => pip::pin(fetcher, source, platform)?.into(),
        Origin::Recipe(_) | Origin::Path(_) => unreachable!("these have no request"),
    })
}

impl Builder {
    /// The pin of a source that has one, from the lockfile or else from its origin.
    pub(in crate::build) fn pin(
        &self,
        pins: &Pins,
        recipe: &str,
        origin: &Origin,
        platform: Platform,
        freshness: Freshness,
    ) -> Result<Option<Pin>, BuildError> {
        let resolve = || {
            let resolved = self.fetching(|fetcher| resolve(fetcher, origin, platform)).0;
            resolved.map_err(BuildError::of_source("pin a source", recipe))
        };
        let get = |request| pins.get(request, &format!("{} of `{recipe}`", describe(origin)), freshness, resolve);
        request(origin, platform).map(get).transpose()
    }

    pub(in crate::build) fn read_path(
        &self,
        recipe: &Recipe,
        source: &Source,
        local: &PathSource,
    ) -> Result<Material, BuildError> {
        let imported = path::import(self.store(), local)
            .map_err(|error| recipe.error(source.span.clone(), crate::report::describe(&error)))?;
        let is_deb = local.handling == Handling::Unpack && crate::archive::is_deb(&local.path);
        Ok(Material::Local(imported, if is_deb { Links::Rooted } else { Links::Contained }))
    }

    /// Pins the downloads that the source lists, which takes its files the first time.
    pub(in crate::build) fn pin_prefetch(
        &self,
        pins: &Pins,
        recipe: &Recipe,
        source: &mut PinnedSource,
        freshness: Freshness,
    ) -> Result<(), BuildError> {
        let Some(wanted) = &source.source.prefetch else { return Ok(()) };
        let of_recipe =
            if let Material::Recipe(step) = &source.material { step.key.to_string() } else { String::new() };
        let identity = format!(
            "{} ({})",
            identify(&source.source.origin),
            source.fields.clone().with("recipe", of_recipe).key("source").short()
        );
        let resolve = || {
            let tree = self.gather(recipe, std::slice::from_ref(source))?.tree;
            let pinned = self.fetching(|fetcher| prefetch::pin(fetcher, wanted, &identity, &tree)).0;
            pinned.map_err(BuildError::of_source("pin the listed downloads", &recipe.name))
        };
        let what = format!("{} of `{}`", wanted.list, recipe.name);
        let pin: PrefetchPin = pins.get(prefetch::request(wanted, &identity), &what, freshness, resolve)?;
        source.fields.nest("prefetch.", &pin_fields(&pin.clone().into()).with("into", &wanted.into));
        source.prefetch = Some(pin);
        Ok(())
    }
}
