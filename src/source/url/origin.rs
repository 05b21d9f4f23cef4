//! The keys of a source with `url`.

use serde::Deserialize;

use super::{UrlError, UrlPin};
use crate::digest::{Algorithm, Checksum, Fields};
use crate::document::{Diagnostic, Given, List};
use crate::net::{Omitted, omitted_from, public_url};
use crate::platform::Platform;
use crate::source::doubt::Doubt;
use crate::source::kind::{Kind, Packaging, Pinnable};
use crate::source::parts::Parts;
use crate::source::table::Place;
use crate::source::{Fetcher, Handling, Outlook};
use crate::tree::{Links, Tree};

#[derive(Clone, Debug)]
pub struct UrlSource {
    /// Alternates that serve the same bytes. There is at least one, and the first names the pin.
    pub urls: Vec<String>,
    /// The hashes that the recipe states, weakest first.
    pub stated: Vec<Checksum>,
    pub handling: Handling,
}

#[derive(Default, Deserialize)]
#[serde(default)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Table {
    /// The URL of an archive or a file. A list gives alternates that serve the same bytes.
    url: Given<List>,
    /// For `url`: a hash that is checked, and is never the pin.
    sha1: Given<String>,
    /// For `url`: the file's hash, which pins it with no download.
    sha256: Given<String>,
    /// For `url`: the file's hash, which pins it with no download.
    sha512: Given<String>,
    /// For `url` and `path`: `false` keeps the file whole.
    unpack: Given<bool>,
    /// With `unpack = false`: makes the file a program.
    executable: Given<bool>,
}

impl Kind for UrlSource {
    const NAME: &str = "url";
    const LISTS: &[&str] = &["url"];
    type Table = Table;

    fn read(table: Table, place: &Place) -> Result<Self, Diagnostic> {
        let Table { url, sha1, sha256, sha512, unpack, executable } = table;
        let (urls, mut stated) = (place.texts(&url)?, Vec::new());
        for (algorithm, given) in [(Algorithm::Sha1, sha1), (Algorithm::Sha256, sha256), (Algorithm::Sha512, sha512)] {
            // An empty hash lets a template say that this version has no published one.
            if let Some(text) = given.0.filter(|text| !text.get_ref().trim().is_empty()) {
                stated.push(
                    algorithm
                        .parse(text.get_ref())
                        .map_err(|error| place.document.error(text.span(), error.to_string()))?,
                );
            }
        }
        Ok(Self { urls, stated, handling: Handling::read(&unpack, &executable, place.document)? })
    }

    fn describe(&self) -> String {
        self.describe_at(&public_url(&self.urls[0]))
    }

    fn identify(&self) -> String {
        let name = super::local_path(self).and_then(|path| Some(path.file_name()?.display().to_string()));
        name.map_or_else(|| self.describe(), |name| self.describe_at(&name))
    }

    fn packaging(&self) -> Packaging {
        let is_wheel = self.urls[0].split(['?', '#']).next().is_some_and(|url| url.ends_with(".whl"));
        if is_wheel { Packaging::Wheels } else { Packaging::Archive }
    }

    fn later_fields(&self) -> Fields {
        let Self { urls: _, stated, handling } = self;
        // A hash that is not the pin is still checked, so an edit to it must not find the old result.
        let fields = Fields::default().with("handling", handling.name());
        stated.iter().fold(fields, |fields, hash| fields.with(hash.algorithm().name(), hash.hex()))
    }
}

impl Pinnable for UrlSource {
    type Pin = UrlPin;
    type Error = UrlError;

    fn request(&self, _: Platform) -> Fields {
        super::request(self)
    }

    fn former_pin(&self, _: &Fetcher, _: &dyn Fn(&Fields) -> Option<UrlPin>) -> Option<UrlPin> {
        None
    }

    fn is_relative(&self) -> bool {
        false
    }

    fn doubt(&self) -> Option<Doubt> {
        if super::strong_hash(self).is_some() {
            return None;
        }
        let mut omitted = Vec::from_iter(self.urls.iter().flat_map(|url| omitted_from(url)));
        // The pin is named by the first address, and comes from the first that answers.
        let alternate = |url: &String| Omitted {
            name: "list of alternates".to_owned(),
            value: public_url(url),
            is_doubtful: false,
        };
        omitted.extend(self.urls[1..].iter().map(alternate));
        Some(Doubt { omitted, way_out: "state the file's `sha256`, which gives it a pin of its own" })
    }

    fn resolve(&self, fetcher: &Fetcher, _: Platform) -> Result<UrlPin, UrlError> {
        super::pin(fetcher, self)
    }

    fn outlook(&self, fetcher: &Fetcher, _: &UrlPin) -> Result<Outlook, UrlError> {
        Ok(super::newer::outlook(fetcher, self))
    }

    fn fetch(&self, fetcher: &Fetcher, pin: &UrlPin) -> Result<(Tree, Links), UrlError> {
        super::fetch(fetcher, self, pin).map(|fetched| (fetched.tree, fetched.links))
    }

    fn parts<'a>(&'a self, _: &'a Fetcher<'a>, _: &'a UrlPin) -> Result<Parts<'a>, UrlError> {
        Ok(Vec::new())
    }
}

impl UrlSource {
    fn describe_at(&self, place: &str) -> String {
        match self.handling {
            Handling::Unpack => place.to_owned(),
            Handling::Keep => format!("{place}, kept whole"),
            Handling::KeepExecutable => format!("{place}, kept as a program"),
        }
    }
}
