//! From what a source asks for to what it gets: a pin, or a local path's files as they are now.

use super::{Material, PinnedSource};
use crate::build::{BuildError, Builder};
use crate::lockfile::{Freshness, Pins};
use crate::platform::Platform;
use crate::recipe::Recipe;
use crate::source::{LoadError, Loaded, Origin, Pin, Pinned, PrefetchPin, Source, prefetch};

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
        let what = format!("{} of `{recipe}`", origin.describe());
        let failed = |error| BuildError::of_source("pin a source", recipe)(error);
        self.fetching(|fetcher| pins.of_origin(fetcher, origin, platform, &what, freshness, failed)).0
    }

    pub(in crate::build) fn load(&self, recipe: &Recipe, source: &Source) -> Result<Loaded, BuildError> {
        let blame = |error: LoadError| recipe.error(error.span(), crate::report::describe(&error)).into();
        self.local_files.read(self.store(), source).map_err(blame)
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
            source.source.origin.identify(),
            source.fields.clone().with("recipe", of_recipe).key("source").short()
        );
        let resolve = || {
            let tree = self.gather(recipe, std::slice::from_ref(source))?.tree;
            let pinned = self.fetching(|fetcher| prefetch::pin(fetcher, wanted, &identity, &tree)).0;
            pinned.map_err(BuildError::of_source("pin the listed downloads", &recipe.name))
        };
        let what = format!("{} of `{}`", wanted.list, recipe.name);
        let pin: PrefetchPin = pins.get(prefetch::request(wanted, &identity), &what, freshness, resolve)?;
        source.fields.nest("prefetch.", &pin.fields().with("into", &wanted.into));
        source.prefetch = Some(pin);
        Ok(())
    }
}
