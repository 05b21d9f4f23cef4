use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Pinned;
use crate::digest::{Checksum, Fields};

/// The downloads that a source lists.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PrefetchPin {
    /// Identifies the pinned source that holds the list.
    pub source: String,
    pub list: String,
    /// Sorted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub skip: Vec<String>,
    /// Sorted by name.
    #[serde(default)]
    pub files: Vec<PrefetchFile>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PrefetchFile {
    pub name: String,
    /// Without credentials.
    pub url: String,
    pub hash: Checksum,
}

impl Pinned for PrefetchPin {
    fn request(&self) -> Fields {
        Fields::default().with("prefetch", &self.source).with("list", &self.list).with("skip", self.skip.join("\n"))
    }

    fn label(&self) -> String {
        format!("{} of {}", self.list, self.source)
    }

    fn versions(&self) -> BTreeMap<String, String> {
        self.files.iter().map(|file| (file.name.clone(), file.hash.to_string())).collect()
    }
}
