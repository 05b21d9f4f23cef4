use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Pinned;
use crate::digest::Fields;

/// A commit, which also fixes its submodules and LFS files.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GitPin {
    /// Without credentials.
    pub url: String,
    pub rev: String,
    pub commit: String,
}

impl GitPin {
    pub fn request_for(url: &str, rev: &str) -> Fields {
        Fields::default().with("git", url).with("rev", rev)
    }
}

impl Pinned for GitPin {
    fn request(&self) -> Fields {
        Self::request_for(&self.url, &self.rev)
    }

    fn label(&self) -> String {
        format!("{} at {}", self.url, self.rev)
    }

    fn versions(&self) -> BTreeMap<String, String> {
        [("commit".to_owned(), self.commit.clone())].into()
    }
}
