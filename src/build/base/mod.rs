//! Bases. A base is a stack of layers, each a step of its own with a whole root file system as its
//! tree, so recipes that add different packages to one image share the work below them.

mod debs;
mod installer;
mod python;

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{BuildError, Builder, Planner, Step, Work};
use crate::digest::Key;
use crate::platform::Platform;
use crate::recipe::{Base, Kind, Recipe};
use crate::source::apt::{self, RootPackages};
use crate::source::{AptPin, Fetcher, ImagePin, Origin, Pin, Pinned, PipPin, Repository, image, pip};
use crate::store::StoredTree;

#[expect(clippy::large_enum_variant, reason = "a step holds its layer in a box")]
pub enum Layer {
    Image(ImagePin),
    /// With no repository, the root below names its own.
    Debs {
        below: Option<Arc<Step>>,
        repository: Option<Repository>,
        pin: AptPin,
    },
    Python {
        below: Arc<Step>,
        pin: PipPin,
    },
}

impl Layer {
    pub fn below(&self) -> Option<&Arc<Step>> {
        match self {
            Self::Image(_) => None,
            Self::Debs { below, .. } => below.as_ref(),
            Self::Python { below, .. } => Some(below),
        }
    }

    pub fn pin(&self) -> Pin {
        match self {
            Self::Image(pin) => pin.clone().into(),
            Self::Debs { pin, .. } => pin.clone().into(),
            Self::Python { pin, .. } => pin.clone().into(),
        }
    }

    pub(super) fn label(&self, recipe: &Recipe) -> String {
        match self {
            Self::Debs { below: Some(_), pin, .. } => {
                format!("{} with {}", recipe.label(), crate::report::count(pin.packages.len(), "more package"))
            }
            Self::Python { pin, .. } => {
                format!("{} with {}", recipe.label(), crate::report::count(pin.packages.len(), "Python package"))
            }
            _ => recipe.label(),
        }
    }

    pub(super) fn is_redistributable(&self) -> bool {
        let own = match self {
            Self::Image(_) => false,
            Self::Debs { pin, .. } => pin.url.is_none(),
            Self::Python { .. } => true,
        };
        own && self.below().is_none_or(|below| below.redistributable)
    }

    /// Whether the root has all that its recipe's `[base]` asks for.
    pub(super) fn completes(&self, recipe: &Recipe) -> bool {
        !matches!((self, &recipe.kind), (Self::Image(_), Kind::Base(base)) if !base.apt.is_empty())
    }

    /// This layer and those below it, from the top.
    fn stack(&self) -> impl Iterator<Item = &Layer> {
        std::iter::successors(Some(self), |layer| layer.below()?.layer())
    }

    /// The files that the layer is made from.
    fn fetch(&self, fetcher: &Fetcher) -> Result<StoredTree, Box<dyn std::error::Error + Send + Sync>> {
        Ok(match self {
            Self::Image(pin) => image::fetch(fetcher, pin)?,
            Self::Debs { repository, pin, .. } => apt::fetch_debs(fetcher, repository.as_ref(), pin)?,
            Self::Python { pin, .. } => pip::fetch_files(fetcher, pin)?,
        })
    }
}

impl Step {
    pub fn layer(&self) -> Option<&Layer> {
        if let Work::Root(layer) = &self.work { Some(layer) } else { None }
    }
}

impl Planner<'_> {
    pub(super) fn base(&self, recipe: &Arc<Recipe>, base: &Base, platform: Platform) -> Result<Arc<Step>, BuildError> {
        let mut below = None;
        if let Some(reference) = &base.image {
            let origin = Origin::image(reference.to_string());
            if let Some(Pin::Image(pin)) =
                self.builder.pin(self.pins, &recipe.name, &origin, platform, self.freshness(recipe))?
            {
                below = Some(self.layer_step(recipe, platform, Layer::Image(pin)));
            }
        }
        match below {
            Some(image) if base.apt.is_empty() => Ok(image),
            below => self.add_debs(recipe, platform, below, recipe, &base.apt, base.repository.clone()),
        }
    }

    /// `base` with the packages that a build of `user` adds to it.
    pub(super) fn extend_base(
        &self,
        mut base: Arc<Step>,
        user: &Recipe,
        apt: &[String],
        pip: &[String],
    ) -> Result<Arc<Step>, BuildError> {
        if !apt.is_empty() {
            // The root does not list its recipe's repository, and more debs come from where its own did.
            let repository = if let Kind::Base(own) = &base.recipe.kind { own.repository.clone() } else { None };
            base = self.add_debs(&base.recipe.clone(), base.platform, Some(base), user, apt, repository)?;
        }
        if pip.is_empty() { Ok(base) } else { self.add_python(base, user, pip) }
    }

    fn add_python(&self, below: Arc<Step>, user: &Recipe, requirements: &[String]) -> Result<Arc<Step>, BuildError> {
        let question = pip::root_question(requirements, identity(&below), below.platform);
        let resolve = || {
            self.builder.require_sandbox(&user.name)?;
            let (lower, env) = (self.builder.realize(&below)?.tree, self.builder.base_env(&below)?);
            let pinned = self.builder.fetching(|fetcher| python::pin(fetcher, &lower, &env, question.clone())).0;
            pinned.map_err(BuildError::of_source("pin the base's Python packages", &user.name))
        };
        let what = format!("the Python packages in the base of `{}`", user.name);
        let pin: PipPin = self.pins.get(question.request(), &what, self.freshness(user), resolve)?;
        if pin.packages.is_empty() {
            return Ok(below);
        }
        Ok(self.layer_step(&below.recipe.clone(), below.platform, Layer::Python { below, pin }))
    }

    fn add_debs(
        &self,
        recipe: &Arc<Recipe>,
        platform: Platform,
        below: Option<Arc<Step>>,
        user: &Recipe,
        packages: &[String],
        repository: Option<Repository>,
    ) -> Result<Arc<Step>, BuildError> {
        let identity = below.as_deref().map(identity);
        let wanted = RootPackages { packages, repository: repository.as_ref(), below: identity.as_deref(), platform };
        let resolve = || {
            let lower = below.as_ref().map(|below| self.builder.realize(below)).transpose()?;
            let pinned = self
                .builder
                .fetching(|fetcher| apt::pin_root(fetcher, &wanted, lower.as_ref().map(|lower| &*lower.tree)))
                .0;
            pinned.map_err(BuildError::of_source("pin the base's packages", &user.name))
        };
        let what = format!("the packages in the base of `{}`", user.name);
        let pin: AptPin = self.pins.get(apt::root_request(&wanted), &what, self.freshness(user), resolve)?;
        let checked = self.builder.fetching(|fetcher| apt::check_root_pin(fetcher, &wanted, &pin)).0;
        checked.map_err(BuildError::of_source("pin the base's packages", &user.name))?;
        Ok(match below {
            Some(complete) if pin.packages.is_empty() => complete,
            below => self.layer_step(recipe, platform, Layer::Debs { below, repository, pin }),
        })
    }

    fn layer_step(&self, recipe: &Arc<Recipe>, platform: Platform, layer: Layer) -> Arc<Step> {
        let mut own = self.common_fields().with("platform", platform);
        own.nest("", &layer.pin().fields());
        Arc::new(Step::new(recipe.clone(), platform, own, Vec::new(), Vec::new(), Work::Root(Box::new(layer))))
    }
}

/// How a pin names the root that it was made for.
fn identity(root: &Step) -> String {
    format!("{} ({})", root.name(), root.key.short())
}

impl Builder {
    pub(super) fn prepare_root(&self, step: &Step, layer: &Layer) -> Result<StoredTree, BuildError> {
        if !matches!(layer, Layer::Image(_)) {
            self.require_sandbox(step.name())?;
        }
        let files = self
            .fetching(|fetcher| layer.fetch(fetcher))
            .0
            .map_err(BuildError::of_source("fetch the base", step.name()))?;
        match layer {
            Layer::Image(_) => Ok(files),
            Layer::Debs { below, pin, .. } => {
                let lower = below.as_ref().map(|below| self.realize(below)).transpose()?.map(|lower| lower.tree);
                debs::install(self.store(), self.reporter(), lower.as_ref(), pin, &files)
                    .map_err(BuildError::of_source("install the base's packages", step.name()))
            }
            Layer::Python { below, pin } => {
                let (lower, env) = (self.realize(below)?.tree, self.base_env(below)?);
                python::install(self.store(), self.reporter(), &lower, &env, pin, &files)
                    .map_err(BuildError::of_source("install the base's Python packages", step.name()))
            }
        }
    }

    /// The variables that the base's image sets, if it has one, and the keys of what was read for them.
    pub(super) fn image_env(&self, base: &Step) -> Result<(BTreeMap<String, String>, Vec<Key>), BuildError> {
        let Some(Layer::Image(pin)) = base.layer().and_then(|layer| layer.stack().last()) else {
            return Ok(Default::default());
        };
        let (config, keys) = self.fetching(|fetcher| image::config(fetcher, pin));
        Ok((config.map_err(BuildError::of_source("read the base's image", base.name()))?.env, keys))
    }
}
