//! A base is a stack of layers, each a step of its own with a whole root file system as its tree,
//! so recipes that add different packages to one image share the work below them.

use std::sync::Arc;

use super::Step;
use crate::action::{Deb, Declaration, PythonStep, PythonTask, Task};
use crate::platform::Platform;
use crate::recipe::{Kind, Recipe};
use crate::report::count;
use crate::source::{AptPin, ImagePin, Pin, PipPin, Repository};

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

    /// The job that installs the layer's files. An image's are the root as they are.
    pub fn declaration(&self, platform: Platform) -> Option<Arc<Declaration>> {
        let task = match self {
            Self::Image(_) => return None,
            Self::Debs { pin, .. } => Task::InstallDebs(Deb::all_of(pin)),
            Self::Python { pin, .. } => Task::Python(PythonTask {
                step: PythonStep::Install,
                packages: pin.packages.clone(),
                tools: pin.tools.clone(),
            }),
        };
        Some(Arc::new(Declaration::new(task, platform)))
    }

    /// The image at the bottom of the stack, if it has one.
    pub fn image(&self) -> Option<&ImagePin> {
        match std::iter::successors(Some(self), |layer| layer.below()?.layer()).last()? {
            Self::Image(pin) => Some(pin),
            Self::Debs { .. } | Self::Python { .. } => None,
        }
    }

    /// Whether the root has all that its recipe's `[base]` asks for.
    pub fn completes(&self, recipe: &Recipe) -> bool {
        !matches!((self, &recipe.kind), (Self::Image(_), Kind::Base(base)) if !base.apt.is_empty())
    }

    pub(super) fn label(&self, recipe: &Recipe) -> String {
        let added = match self {
            Self::Image(_) | Self::Debs { below: None, .. } => return recipe.label(),
            Self::Debs { pin, .. } => count(pin.packages.len(), "more package"),
            Self::Python { pin, .. } => count(pin.packages.len(), "Python package"),
        };
        format!("{} with {added}", recipe.label())
    }

    pub(super) fn is_redistributable(&self) -> bool {
        self.pin().is_redistributable() && self.below().is_none_or(|below| below.redistributable)
    }
}
