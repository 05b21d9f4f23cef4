//! The keys of a source with `apt`.

use serde::Deserialize;
use toml::Spanned;

use super::{AptError, AptPin};
use crate::digest::Fields;
use crate::document::{Diagnostic, Document, Given, List};
use crate::net::omitted_from;
use crate::platform::Platform;
use crate::report::message;
use crate::source::doubt::Doubt;
use crate::source::kind::{Kind, Packaging, Pinnable};
use crate::source::parts::Parts;
use crate::source::table::Place;
use crate::source::{Fetcher, Outlook};
use crate::tree::{Links, Tree};

#[derive(Clone, Debug)]
pub struct AptSource {
    /// Each is a name or `name=version`.
    pub packages: Vec<String>,
    pub without: Vec<String>,
    pub repository: Repository,
    pub scripted_links: bool,
}

/// An apt repository. In a loaded recipe, the path of its key is absolute.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(rename = "repository"))]
pub struct Repository {
    /// Where the repository is. With none, the mirror that this machine's apt is set up for.
    pub url: Option<String>,
    /// A directory of `dists/`. One that ends in `/`, usually `./`, is a flat repository.
    pub suite: String,
    /// The parts of the suite to read.
    #[serde(default = "main_component")]
    pub components: Vec<String>,
    /// The URL or path of the signing keys.
    pub key: Option<String>,
    /// Whether to check no signature and no date.
    #[serde(default)]
    pub trusted: bool,
    /// A URL that still serves what the repository has dropped. `{date}` in it is the index's date.
    pub snapshot: Option<String>,
}

fn main_component() -> Vec<String> {
    vec!["main".to_owned()]
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Table {
    /// Debs to take from `repository`, with what they depend on there.
    apt: Given<List>,
    /// For `apt`: where the debs come from.
    repository: Given<Repository>,
    /// For `apt` and `conda`: dependencies to leave out.
    without: Given<List>,
    /// For `apt`: `true` makes the links that each deb's postinst spells out.
    scripted_links: Given<bool>,
}

impl Kind for AptSource {
    const NAME: &str = "apt";
    const LISTS: &[&str] = &["apt", "without", "components"];
    type Table = Table;

    fn read(table: Table, place: &Place) -> Result<Self, Diagnostic> {
        let Table { apt, repository, without, scripted_links } = table;
        let packages = place.texts(&apt)?;
        let message = message!("`apt` needs a repository").hint("add [source.repository] with its url, suite and key");
        let repository = Repository::validate(repository.0.ok_or_else(|| place.error(message))?, place.document)?;
        let scripted_links = scripted_links.0.is_some_and(|flag| *flag.get_ref());
        Ok(Self { packages, without: without.strings(), repository, scripted_links })
    }

    fn describe(&self) -> String {
        format!("apt {}", self.packages.join(", "))
    }

    fn identify(&self) -> String {
        self.describe()
    }

    fn packaging(&self) -> Packaging {
        Packaging::Other
    }

    fn later_fields(&self) -> Fields {
        // The others only choose the debs, and the pin has each one's hash.
        let Self { packages: _, without: _, repository: _, scripted_links } = self;
        if *scripted_links { Fields::default().with("scripted links", true) } else { Fields::default() }
    }
}

impl Pinnable for AptSource {
    type Pin = AptPin;
    type Error = AptError;

    fn request(&self, platform: Platform) -> Fields {
        super::request(self, platform)
    }

    fn former_pin(&self, _: &Fetcher, _: &dyn Fn(&Fields) -> Option<AptPin>) -> Option<AptPin> {
        None
    }

    fn is_relative(&self) -> bool {
        false
    }

    fn doubt(&self) -> Option<Doubt> {
        self.repository.doubt()
    }

    fn resolve(&self, fetcher: &Fetcher, platform: Platform) -> Result<AptPin, AptError> {
        super::pin(fetcher, self, platform)
    }

    fn outlook(&self, fetcher: &Fetcher, pin: &AptPin) -> Result<Outlook, AptError> {
        super::newer::outlook(fetcher, self, pin)
    }

    fn fetch(&self, fetcher: &Fetcher, pin: &AptPin) -> Result<(Tree, Links), AptError> {
        Ok((Tree::clone(&*super::fetch(fetcher, self, pin)?), Links::Rooted))
    }

    fn parts<'a>(&'a self, fetcher: &'a Fetcher<'a>, pin: &'a AptPin) -> Result<Parts<'a>, AptError> {
        super::parts(fetcher, Some(&self.repository), pin)
    }
}

impl Repository {
    /// Its keys only decide whether it is believed, and a snapshot is held to the pin's hashes.
    pub(super) fn doubt(&self) -> Option<Doubt> {
        let Self { url, suite: _, components: _, key: _, trusted: _, snapshot: _ } = self;
        let way_out = "name the versions that it should give, as in `NAME=VERSION`";
        Some(Doubt { omitted: omitted_from(url.as_deref()?.trim()), way_out })
    }

    pub fn validate(given: Spanned<Self>, document: &Document) -> Result<Self, Diagnostic> {
        let (span, mut repository) = (given.span(), given.into_inner());
        if repository.url.is_some() && repository.key.is_none() && !repository.trusted {
            let message = message!("this repository has no `key`")
                .hint("give the URL or path of its signing key, or say `trusted = true` to check none");
            return Err(document.error(span, message));
        }
        if let Some(key) = repository.key.as_mut().filter(|key| !key.contains("://")) {
            *key = document.directory_at(&span).join(&key).to_string_lossy().into_owned();
        }
        Ok(repository)
    }
}
