use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Pinned;
use crate::digest::{Checksum, Fields};
use crate::platform::Platform;

/// The debs that satisfy a request.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct AptPin {
    /// Sorted.
    pub request: Vec<String>,
    pub platform: Platform,
    pub packages: Vec<DebPin>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DebPin {
    pub name: String,
    pub version: String,
    pub file: String,
    pub hash: Checksum,
}

impl Pinned for AptPin {
    fn request(&self) -> Fields {
        Fields::default().with("apt", self.request.join("\n")).with("platform", self.platform)
    }

    fn label(&self) -> String {
        self.request.join(", ")
    }

    fn versions(&self) -> BTreeMap<String, String> {
        self.packages.iter().map(|package| (package.name.clone(), package.version.clone())).collect()
    }
}
