//! The keys of a source with `conda`.

use std::collections::BTreeMap;
use std::path::Path;

use globset::{Glob, GlobSet};
use rattler_conda_types::{MatchSpec, ParseStrictness, Version};
use serde::Deserialize;

use super::channel::{self, Channel};
use super::{CondaError, CondaPin, fetch, solve};
use crate::digest::Fields;
use crate::document::{Diagnostic, Given, List};
use crate::net::omitted_from;
use crate::platform::Platform;
use crate::report::{Message, message};
use crate::source::doubt::Doubt;
use crate::source::kind::{Kind, Packaging, Pinnable};
use crate::source::parts::Parts;
use crate::source::table::Place;
use crate::source::{Fetcher, Outlook, Pinned};
use crate::tree::{Links, Tree};

const VIRTUAL_PACKAGES: [&str; 5] = ["cuda", "cuda_arch", "glibc", "linux", "win"];

#[derive(Clone, Debug)]
pub struct CondaSource {
    /// By their text.
    pub(super) specs: BTreeMap<String, MatchSpec>,
    /// A package comes from the first that has its name.
    pub(super) channels: Vec<Channel>,
    /// Named without their two underscores.
    pub(super) virtual_packages: BTreeMap<String, Version>,
    pub(super) without: Vec<String>,
    pub(super) left_out: GlobSet,
}

#[derive(Default, Deserialize)]
#[serde(default)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Table {
    /// conda packages to take, such as `cuda-nvcc=12.9`, with what they depend on.
    conda: Given<List>,
    /// For `conda`: the name, URL or path of a channel, or several; by default `conda-forge`.
    channel: Given<List>,
    /// For `conda`: the versions of what the machines have, such as `glibc` and `cuda`.
    #[serde(rename = "virtual")]
    virtual_packages: Given<BTreeMap<String, String>>,
    /// For `apt` and `conda`: dependencies to leave out.
    without: Given<List>,
}

impl CondaSource {
    /// With no other keys than `conda` and `channel`, in a file in `directory`.
    pub fn of(specs: &[String], channel: Option<&str>, directory: &Path) -> Result<Self, Message> {
        Ok(Self {
            specs: specs.iter().map(|text| Ok((text.clone(), spec(text)?))).collect::<Result<_, Message>>()?,
            channels: vec![Channel::read(channel.unwrap_or(channel::DEFAULT), directory)?],
            virtual_packages: BTreeMap::new(),
            without: Vec::new(),
            left_out: GlobSet::empty(),
        })
    }

    /// The pin, before it has any package.
    pub fn question(&self, platform: Platform) -> CondaPin {
        CondaPin {
            request: self.specs.keys().cloned().collect(),
            without: self.without.clone(),
            channels: self.channels.iter().map(|channel| channel.name.clone()).collect(),
            virtual_packages: self.virtual_packages.iter().map(|(name, it)| format!("{name}={it}")).collect(),
            platform,
            packages: Vec::new(),
        }
    }
}

fn spec(text: &str) -> Result<MatchSpec, Message> {
    let spec = MatchSpec::from_str(text, ParseStrictness::Lenient).map_err(|error| {
        message!("`{text}` does not name a conda package: {error}").hint("write `NAME`, `NAME=1.2` or `NAME>=1.2,<2`")
    })?;
    if spec.channel.is_some() || spec.url.is_some() || spec.name.as_exact().is_none() {
        return Err(
            message!("this is more than the name and version of a conda package").hint("put its channel in `channel`")
        );
    }
    Ok(spec)
}

fn virtual_package(name: &str, version: &str) -> Result<(String, Version), Message> {
    let name = name.trim().trim_start_matches('_').to_ascii_lowercase();
    if !VIRTUAL_PACKAGES.contains(&&*name) {
        return Err(
            message!("`{name}` is not a virtual package").hint(format!("there are {}", VIRTUAL_PACKAGES.join(", ")))
        );
    }
    let version = version
        .trim()
        .parse()
        .map_err(|_| message!("{version:?} is not a version of `{name}`").hint("write it as in `glibc = \"2.28\"`"))?;
    Ok((name, version))
}

impl Kind for CondaSource {
    const NAME: &str = "conda";
    const LISTS: &[&str] = &["conda", "channel", "without"];
    type Table = Table;

    fn read(table: Table, place: &Place) -> Result<Self, Diagnostic> {
        let Table { conda, channel, virtual_packages, without } = table;
        let mut source =
            Self::of(&place.texts(&conda)?, None, place.directory()).map_err(|message| place.error(message))?;
        if let Some(given) = channel.0.filter(|given| !given.get_ref().0.is_empty()) {
            let channels = given.get_ref().0.iter().map(|text| {
                let place = place.at(text.span());
                let channel = Channel::read(text.get_ref().trim(), place.directory()).map_err(|it| place.error(it))?;
                let is_relative = channel.name.starts_with('.');
                Ok(if is_relative {
                    Channel { name: place.path_from_recipe(&channel.name), ..channel }
                } else {
                    channel
                })
            });
            source.channels = channels.collect::<Result<_, Diagnostic>>()?;
        }
        if let Some(given) = virtual_packages.0 {
            let stated = given.get_ref().iter().map(|(name, version)| virtual_package(name, version));
            source.virtual_packages =
                stated.collect::<Result<_, _>>().map_err(|message| place.document.error(given.span(), message))?;
        }
        source.without = without.strings();
        source.without.sort();
        let globs = source.without.iter().map(|text| Glob::new(text)).collect::<Result<Vec<_>, _>>();
        source.left_out = globs.and_then(GlobSet::new).map_err(|error| {
            let span = without.0.map(|given| given.span()).unwrap_or_default();
            place.document.error(span, message!("{error}").hint("give names of packages, in which `*` is any text"))
        })?;
        Ok(source)
    }

    fn describe(&self) -> String {
        format!("conda {}", Vec::from_iter(self.specs.keys().map(String::as_str)).join(", "))
    }

    fn identify(&self) -> String {
        self.describe()
    }

    fn packaging(&self) -> Packaging {
        Packaging::Conda
    }

    fn later_fields(&self) -> Fields {
        // These only choose the packages, and the pin has each one's hash.
        let Self { specs: _, channels: _, virtual_packages: _, without: _, left_out: _ } = self;
        Fields::default()
    }
}

impl Pinnable for CondaSource {
    type Pin = CondaPin;
    type Error = CondaError;

    fn request(&self, platform: Platform) -> Fields {
        self.question(platform).request()
    }

    fn former_pin(&self, _: &Fetcher, _: &dyn Fn(&Fields) -> Option<CondaPin>) -> Option<CondaPin> {
        None
    }

    fn is_relative(&self) -> bool {
        self.channels.iter().any(|channel| channel.name.starts_with('.'))
    }

    fn doubt(&self) -> Option<Doubt> {
        let omitted = self.channels.iter().flat_map(|channel| omitted_from(channel.url.as_str())).collect();
        Some(Doubt { omitted, way_out: "name the versions that it should give, as in `NAME=VERSION`" })
    }

    fn resolve(&self, fetcher: &Fetcher, platform: Platform) -> Result<CondaPin, CondaError> {
        solve::pin(fetcher, self, platform)
    }

    fn outlook(&self, fetcher: &Fetcher, pin: &CondaPin) -> Result<Outlook, CondaError> {
        super::newer::outlook(fetcher, self, pin)
    }

    fn fetch(&self, fetcher: &Fetcher, pin: &CondaPin) -> Result<(Tree, Links), CondaError> {
        Ok((Tree::clone(&*fetch::fetch(fetcher, self, pin)?), Links::Contained))
    }

    fn parts<'a>(&'a self, _: &'a Fetcher<'a>, _: &'a CondaPin) -> Result<Parts<'a>, CondaError> {
        Ok(Vec::new())
    }
}
