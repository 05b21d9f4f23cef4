use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Pinned;
use crate::digest::{Checksum, Fields};
use crate::platform::Platform;

/// The files that pip chose for some requirements.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PipPin {
    /// Sorted.
    pub requirements: Vec<String>,
    pub python: String,
    pub platform: Platform,
    pub dependencies: bool,
    pub packages: Vec<PipFile>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PipFile {
    pub name: String,
    pub version: String,
    pub file: String,
    pub hash: Checksum,
}

impl Pinned for PipPin {
    fn request(&self) -> Fields {
        let fields = Fields::default().with("pip", self.requirements.join("\n")).with("python", &self.python);
        fields.with("platform", self.platform).with("dependencies", self.dependencies)
    }

    fn label(&self) -> String {
        format!("{} for {}", self.requirements.join(", "), self.platform)
    }

    fn versions(&self) -> BTreeMap<String, String> {
        self.packages.iter().map(|package| (package.name.clone(), package.version.clone())).collect()
    }
}
