use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::digest::{Checksum, Fields};
use crate::platform::Platform;
use crate::source::package::last_segment;
use crate::source::{Package, Pin, Pinned};

/// A download.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct UrlPin {
    /// Without credentials.
    pub url: String,
    pub hash: Checksum,
    /// Whether the hash is the recipe's own, rather than that of the first download.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub stated: bool,
}

impl UrlPin {
    pub fn request_for(url: &str, stated: Option<&Checksum>) -> Fields {
        Fields::default().with("url", url).with("stated", stated.map(Checksum::to_string).unwrap_or_default())
    }
}

impl Pinned for UrlPin {
    fn request(&self) -> Fields {
        Self::request_for(&self.url, self.stated.then_some(&self.hash))
    }

    fn label(&self) -> String {
        self.url.clone()
    }

    fn versions(&self) -> BTreeMap<String, String> {
        [("hash".to_owned(), self.hash.to_string())].into()
    }

    fn subject(&self) -> Option<Fields> {
        None
    }

    fn platform(&self) -> Option<Platform> {
        None
    }

    fn fields(&self) -> Fields {
        let Self { url: _, hash, stated: _ } = self;
        Fields::default().with("pin", hash)
    }

    fn hashes(&self) -> BTreeMap<&str, &Checksum> {
        BTreeMap::new()
    }

    fn undated(&self) -> Pin {
        self.clone().into()
    }

    fn repeats_recipe(&self) -> bool {
        self.stated
    }

    fn is_redistributable(&self) -> bool {
        true
    }

    fn system_needs(&self) -> &[String] {
        &[]
    }

    fn packages(&self, version: Option<&str>) -> Vec<Package> {
        let version = version.filter(|version| !version.is_empty() && self.url.contains(version));
        vec![Package::download(&last_segment(&self.url), version, &self.url, &self.hash)]
    }
}
