//! The keys of a source with `image`.

use serde::Deserialize;

use super::{ImageError, ImagePin};
use crate::digest::Fields;
use crate::document::{Diagnostic, Given};
use crate::platform::Platform;
use crate::source::doubt::Doubt;
use crate::source::kind::{Kind, Packaging, Pinnable};
use crate::source::parts::Parts;
use crate::source::table::Place;
use crate::source::{Fetcher, Outlook};
use crate::tree::{Links, Tree};

#[derive(Clone, Debug)]
pub struct ImageSource {
    /// Such as `ubuntu:24.04`.
    pub reference: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Table {
    /// A container image, such as `ubuntu:24.04`.
    image: Given<String>,
}

impl Kind for ImageSource {
    const NAME: &str = "image";
    const LISTS: &[&str] = &[];
    type Table = Table;

    fn read(table: Table, place: &Place) -> Result<Self, Diagnostic> {
        let Table { image } = table;
        Ok(Self { reference: place.text(&image)? })
    }

    fn describe(&self) -> String {
        format!("image {}", self.reference)
    }

    fn identify(&self) -> String {
        self.describe()
    }

    fn packaging(&self) -> Packaging {
        Packaging::Other
    }

    fn later_fields(&self) -> Fields {
        let Self { reference: _ } = self;
        Fields::default()
    }
}

impl Pinnable for ImageSource {
    type Pin = ImagePin;
    type Error = ImageError;

    fn request(&self, platform: Platform) -> Fields {
        super::request(&self.reference, platform)
    }

    fn former_pin(&self, _: &Fetcher, _: &dyn Fn(&Fields) -> Option<ImagePin>) -> Option<ImagePin> {
        None
    }

    fn is_relative(&self) -> bool {
        false
    }

    fn doubt(&self) -> Option<Doubt> {
        None
    }

    fn resolve(&self, fetcher: &Fetcher, platform: Platform) -> Result<ImagePin, ImageError> {
        super::pin(fetcher, &self.reference, platform)
    }

    fn outlook(&self, fetcher: &Fetcher, pin: &ImagePin) -> Result<Outlook, ImageError> {
        super::newer::outlook(fetcher, pin)
    }

    fn fetch(&self, fetcher: &Fetcher, pin: &ImagePin) -> Result<(Tree, Links), ImageError> {
        Ok((Tree::clone(&*super::fetch(fetcher, pin)?), Links::Rooted))
    }

    fn parts<'a>(&'a self, fetcher: &'a Fetcher<'a>, pin: &'a ImagePin) -> Result<Parts<'a>, ImageError> {
        super::parts(fetcher, pin)
    }
}
