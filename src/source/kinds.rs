//! The one list of the kinds of source, and the enums that are made from it.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};
use toml::Spanned;

use super::doubt::{Doubt, DoubtError};
use super::kind::{Kind, Packaging, Pinnable, Pinned};
use super::parts::Parts;
use super::path::PathSource;
use super::recipe::RecipeSource;
use super::table::Reader;
use super::{AptPin, CondaPin, Fetcher, GitPin, ImagePin, Outlook, Package, PipPin, PrefetchPin, UrlPin};
use super::{apt, conda, git, image, pip, prefetch, url};
use crate::digest::{Checksum, Fields};
use crate::platform::Platform;
use crate::report::errors;
use crate::tree::{Links, Tree};

/// Each line is a variant, its origin, its pin, and the pin's table in the lockfile.
macro_rules! kinds {
    ($($variant:ident($origin:ty, $pin:ty) in $section:ident),* $(,)?) => {
        origins!($($variant($origin),)* Recipe(RecipeSource), Path(PathSource));
        pins!($($variant($pin) in $section,)* Prefetch(PrefetchPin) in prefetch);

        errors!(
            #[derive(Debug, thiserror::Error)]
            pub enum SourceError {
                $(#[error(transparent)] $variant(Box<<$origin as Pinnable>::Error>),)*
                #[error(transparent)]
                Prefetch(#[from] prefetch::PrefetchError),
                #[error(transparent)]
                Doubt(#[from] DoubtError),
                #[error("{0} takes no pin of this kind")]
                #[hint("this is a fault in forge; please report it")]
                WrongPin(String),
            }
        );

        impl Origin {
            /// What the lockfile is asked for, unless the source has no pin.
            pub fn request(&self, platform: Platform) -> Option<Fields> {
                match self {
                    $(Self::$variant(origin) => Some(origin.request(platform)),)*
                    Self::Recipe(_) | Self::Path(_) => None,
                }
            }

            /// The pin that an earlier release filed for it under another request.
            pub fn former_pin(&self, fetcher: &Fetcher, find: impl Fn(&Fields) -> Option<Pin>) -> Option<Pin> {
                match self {
                    $(Self::$variant(origin) => {
                        origin.former_pin(fetcher, &|request| find(request)?.try_into().ok()).map(Pin::$variant)
                    })*
                    Self::Recipe(_) | Self::Path(_) => None,
                }
            }

            /// Whether its request has a path that starts at its recipe.
            pub fn is_relative(&self) -> bool {
                match self {
                    $(Self::$variant(origin) => origin.is_relative(),)*
                    Self::Recipe(_) | Self::Path(_) => false,
                }
            }

            fn doubt(&self) -> Option<Doubt> {
                match self {
                    $(Self::$variant(origin) => origin.doubt(),)*
                    Self::Recipe(_) | Self::Path(_) => None,
                }
            }

            fn ask(&self, fetcher: &Fetcher, platform: Platform) -> Result<Pin, SourceError> {
                match self {
                    $(Self::$variant(origin) => {
                        let pin = origin.resolve(fetcher, platform);
                        pin.map(Pin::$variant).map_err(|error| SourceError::$variant(error.into()))
                    })*
                    Self::Recipe(_) | Self::Path(_) => Err(self.wrong_pin()),
                }
            }

            /// What the origin has that is newer than the pin.
            pub fn outlook(&self, fetcher: &Fetcher, pin: &Pin) -> Result<Outlook, SourceError> {
                match self {
                    $(Self::$variant(origin) => {
                        let Pin::$variant(pin) = pin else { return Err(self.wrong_pin()) };
                        origin.outlook(fetcher, pin).map_err(|error| SourceError::$variant(error.into()))
                    })*
                    Self::Recipe(_) | Self::Path(_) => Err(self.wrong_pin()),
                }
            }

            /// The pinned files, before any reshaping.
            pub fn fetch(&self, fetcher: &Fetcher, pin: &Pin) -> Result<(Tree, Links), SourceError> {
                match self {
                    $(Self::$variant(origin) => {
                        let Pin::$variant(pin) = pin else { return Err(self.wrong_pin()) };
                        origin.fetch(fetcher, pin).map_err(|error| SourceError::$variant(error.into()))
                    })*
                    Self::Recipe(_) | Self::Path(_) => Err(self.wrong_pin()),
                }
            }

            /// The downloads that the pinned files come in, if a file list can name them.
            pub fn parts<'a>(&'a self, fetcher: &'a Fetcher<'a>, pin: &'a Pin) -> Result<Parts<'a>, SourceError> {
                match self {
                    $(Self::$variant(origin) => {
                        let Pin::$variant(pin) = pin else { return Err(self.wrong_pin()) };
                        origin.parts(fetcher, pin).map_err(|error| SourceError::$variant(error.into()))
                    })*
                    Self::Recipe(_) | Self::Path(_) => Err(self.wrong_pin()),
                }
            }
        }
    };
}

macro_rules! origins {
    ($($variant:ident($origin:ty)),*) => {
        /// Where a source's files come from.
        #[derive(Clone, Debug)]
        pub enum Origin {
            $($variant($origin)),*
        }

        $(impl From<$origin> for Origin {
            fn from(origin: $origin) -> Self {
                Self::$variant(origin)
            }
        })*

        pub(super) const READERS: &[Reader] = &[$(Reader::of::<$origin>()),*];

        #[cfg(test)]
        pub(super) fn schemas(generator: &mut schemars::SchemaGenerator) -> Vec<schemars::Schema> {
            vec![$(<<$origin as Kind>::Table as schemars::JsonSchema>::json_schema(generator)),*]
        }

        impl Origin {
            /// In words, with no credential.
            pub fn describe(&self) -> String {
                match self { $(Self::$variant(origin) => origin.describe()),* }
            }

            /// The same for a key, without the directories of this machine.
            pub fn identify(&self) -> String {
                match self { $(Self::$variant(origin) => origin.identify()),* }
            }

            pub(super) fn packaging(&self) -> Packaging {
                match self { $(Self::$variant(origin) => origin.packaging()),* }
            }

            pub(super) fn later_fields(&self) -> Fields {
                match self { $(Self::$variant(origin) => origin.later_fields().with("kind", <$origin>::NAME)),* }
            }
        }
    };
}

macro_rules! pins {
    ($($variant:ident($pin:ty) in $section:ident),*) => {
        /// A pin of any kind. [`Pinned`] says what its methods mean.
        #[derive(Clone, Debug, PartialEq, Eq, Serialize)]
        #[serde(untagged)]
        pub enum Pin {
            $($variant($pin)),*
        }

        impl Pin {
            /// Its table in the lockfile.
            pub fn section(&self) -> &'static str {
                match self { $(Self::$variant(_) => stringify!($section)),* }
            }

            fn inner(&self) -> &dyn Pinned {
                match self { $(Self::$variant(pin) => pin),* }
            }
        }

        $(impl From<$pin> for Pin {
            fn from(pin: $pin) -> Self {
                Self::$variant(pin)
            }
        }

        impl TryFrom<Pin> for $pin {
            type Error = ();

            fn try_from(pin: Pin) -> Result<Self, ()> {
                if let Pin::$variant(pin) = pin { Ok(pin) } else { Err(()) }
            }
        })*

        /// The pins of a lockfile, as written.
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        pub struct PinTables {
            $(#[serde(default)] $section: Vec<Spanned<$pin>>),*
        }

        impl PinTables {
            pub fn into_pins(self) -> Vec<Spanned<Pin>> {
                let mut pins = Vec::new();
                $(pins.extend(self.$section.into_iter().map(|pin| Spanned::new(pin.span(), pin.into_inner().into())));)*
                pins
            }
        }
    };
}

kinds! {
    Url(url::UrlSource, UrlPin) in url,
    Git(git::GitSource, GitPin) in git,
    Apt(apt::AptSource, AptPin) in apt,
    Image(image::ImageSource, ImagePin) in image,
    Pip(pip::PipSource, PipPin) in pip,
    Conda(conda::CondaSource, CondaPin) in conda,
}

impl Origin {
    /// The origin of a base's lowest layer.
    pub fn image(reference: String) -> Self {
        image::ImageSource { reference }.into()
    }

    /// The origin of an import. A relative path starts at `directory`, and is pinned as from `recipes`.
    pub fn git(url: &str, rev: &str, directory: &Path, recipes: &Path) -> Self {
        let (url, rev, directory, recipe_directory) = (url.into(), rev.into(), directory.into(), recipes.into());
        git::GitSource { url, directory, recipe_directory, rev, submodules: true, lfs: true }.into()
    }

    /// The recipe that it is cut from, if it is.
    pub fn recipe(&self) -> Option<&str> {
        if let Self::Recipe(origin) = self { Some(&origin.name) } else { None }
    }

    /// What an origin with a request has now.
    pub fn resolve(&self, fetcher: &Fetcher, platform: Platform) -> Result<Pin, SourceError> {
        let pin = self.ask(fetcher, platform)?;
        if let Some(doubt) = self.doubt() {
            doubt.settle(fetcher, pin.inner()).map_err(DoubtError::from)?;
        }
        Ok(pin)
    }

    /// Makes sure that a pin with its request is its own, and not that of an address with another token.
    pub fn check_pin(&self, fetcher: &Fetcher, pin: &Pin) -> Result<(), SourceError> {
        let Some(doubt) = self.doubt() else { return Ok(()) };
        Ok(doubt.check(fetcher, pin.inner(), |fetcher| self.fetch(fetcher, pin))?)
    }

    pub(super) fn path(&self) -> Option<&PathSource> {
        if let Self::Path(origin) = self { Some(origin) } else { None }
    }

    fn wrong_pin(&self) -> SourceError {
        SourceError::WrongPin(self.describe())
    }
}

impl Pin {
    /// Whether `new` answers the same question about a source or a base that has since moved.
    pub fn succeeded_by(&self, new: &Self) -> bool {
        self.section() == new.section() && self.inner().subject().is_some_and(|it| Some(it) == new.inner().subject())
    }

    pub fn request(&self) -> Fields {
        self.inner().request()
    }

    pub fn platform(&self) -> Option<Platform> {
        self.inner().platform()
    }

    pub fn label(&self) -> String {
        self.inner().label()
    }

    pub fn fields(&self) -> Fields {
        self.inner().fields()
    }

    pub fn versions(&self) -> BTreeMap<String, String> {
        self.inner().versions()
    }

    pub fn hashes(&self) -> BTreeMap<&str, &Checksum> {
        self.inner().hashes()
    }

    pub fn undated(&self) -> Self {
        self.inner().undated()
    }

    pub fn repeats_recipe(&self) -> bool {
        self.inner().repeats_recipe()
    }

    pub fn is_redistributable(&self) -> bool {
        self.inner().is_redistributable()
    }

    pub fn system_needs(&self) -> &[String] {
        self.inner().system_needs()
    }

    pub fn packages(&self, version: Option<&str>) -> Vec<Package> {
        self.inner().packages(version)
    }
}
