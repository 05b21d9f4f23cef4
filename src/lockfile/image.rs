use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Pinned;
use crate::digest::{Checksum, Fields};
use crate::platform::Platform;

/// The manifest that an image has for one platform.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ImagePin {
    pub image: String,
    pub platform: Platform,
    pub digest: Checksum,
}

impl ImagePin {
    pub fn request_for(image: &str, platform: Platform) -> Fields {
        Fields::default().with("image", image).with("platform", platform)
    }
}

impl Pinned for ImagePin {
    fn request(&self) -> Fields {
        Self::request_for(&self.image, self.platform)
    }

    fn label(&self) -> String {
        format!("{} for {}", self.image, self.platform)
    }

    fn versions(&self) -> BTreeMap<String, String> {
        [("digest".to_owned(), self.digest.to_string())].into()
    }
}
