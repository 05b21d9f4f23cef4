use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::digest::{Checksum, Fields};
use crate::platform::Platform;
use crate::registry::Reference;
use crate::source::{Package, Pin, Pinned, Purl};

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

    fn subject(&self) -> Option<Fields> {
        None
    }

    fn platform(&self) -> Option<Platform> {
        Some(self.platform)
    }

    fn fields(&self) -> Fields {
        let Self { image: _, platform: _, digest } = self;
        Fields::default().with("pin", digest)
    }

    fn hashes(&self) -> BTreeMap<&str, &Checksum> {
        BTreeMap::new()
    }

    fn undated(&self) -> Pin {
        self.clone().into()
    }

    fn repeats_recipe(&self) -> bool {
        false
    }

    fn is_redistributable(&self) -> bool {
        false
    }

    fn system_needs(&self) -> &[String] {
        &[]
    }

    fn packages(&self, _: Option<&str>) -> Vec<Package> {
        let reference = self.image.parse::<Reference>().ok();
        let (name, tag) = reference.as_ref().map_or((&*self.image, None), |it| (it.name(), it.tag()));
        let digest = self.digest.to_string();
        let purl = Purl::new("oci", name.rsplit('/').next(), Some(&digest))
            .with("arch", Some(self.platform.arch.debian_name()))
            .with("repository_url", reference.as_ref().map(|it| format!("{}/{name}", it.host())))
            .with("tag", tag);
        vec![Package {
            kind: "container",
            ..Package::new(name, Some(tag.unwrap_or(&digest)), purl, Some(&self.digest))
        }]
    }
}
