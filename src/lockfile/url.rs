use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Pinned;
use crate::digest::{Checksum, Fields};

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
}
