//! The keys of a source with `pip`.

use serde::Deserialize;

use super::{PipError, PipPin};
use crate::digest::Fields;
use crate::document::{Diagnostic, Given, List};
use crate::platform::Platform;
use crate::source::doubt::Doubt;
use crate::source::kind::{Kind, Packaging, Pinnable};
use crate::source::parts::Parts;
use crate::source::table::Place;
use crate::source::{Fetcher, Outlook};
use crate::tree::{Links, Tree};

#[derive(Clone, Debug)]
pub struct PipSource {
    pub requirements: Vec<String>,
    /// The Python version to resolve for, such as `3.12`.
    pub python: String,
    /// Whether the requirements' own dependencies are taken too.
    pub dependencies: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Table {
    /// Wheels to take, such as `cmake==3.31.6`.
    pip: Given<List>,
    /// For `pip`: the Python version to resolve for; by default "3.12".
    python: Given<String>,
    /// For `pip`: `false` takes the named wheels alone.
    dependencies: Given<bool>,
}

const DEFAULT_PYTHON: &str = "3.12";

impl PipSource {
    /// As a source with no other key than `pip` has it.
    pub fn of(requirement: &str) -> Self {
        Self { requirements: vec![requirement.to_owned()], python: DEFAULT_PYTHON.to_owned(), dependencies: true }
    }
}

impl Kind for PipSource {
    const NAME: &str = "pip";
    const LISTS: &[&str] = &["pip"];
    type Table = Table;

    fn read(table: Table, place: &Place) -> Result<Self, Diagnostic> {
        let Table { pip, python, dependencies } = table;
        Ok(Self {
            requirements: place.texts(&pip)?,
            python: python.trimmed().unwrap_or_else(|| DEFAULT_PYTHON.to_owned()),
            dependencies: dependencies.unless_false(),
        })
    }

    fn describe(&self) -> String {
        format!("pip {}", self.requirements.join(", "))
    }

    fn identify(&self) -> String {
        self.describe()
    }

    fn packaging(&self) -> Packaging {
        Packaging::Wheels
    }

    fn later_fields(&self) -> Fields {
        // These only choose the wheels, and the pin has each one's hash.
        let Self { requirements: _, python: _, dependencies: _ } = self;
        Fields::default()
    }
}

impl Pinnable for PipSource {
    type Pin = PipPin;
    type Error = PipError;

    fn request(&self, platform: Platform) -> Fields {
        super::request(self, platform)
    }

    fn former_pin(&self, _: &Fetcher, _: &dyn Fn(&Fields) -> Option<PipPin>) -> Option<PipPin> {
        None
    }

    fn is_relative(&self) -> bool {
        false
    }

    fn doubt(&self) -> Option<Doubt> {
        None
    }

    fn resolve(&self, fetcher: &Fetcher, platform: Platform) -> Result<PipPin, PipError> {
        super::pin(fetcher, self, platform)
    }

    fn outlook(&self, fetcher: &Fetcher, pin: &PipPin) -> Result<Outlook, PipError> {
        super::newer::outlook(fetcher, pin)
    }

    fn fetch(&self, fetcher: &Fetcher, pin: &PipPin) -> Result<(Tree, Links), PipError> {
        Ok((Tree::clone(&*super::fetch(fetcher, pin)?), Links::Contained))
    }

    fn parts<'a>(&'a self, _: &'a Fetcher<'a>, _: &'a PipPin) -> Result<Parts<'a>, PipError> {
        Ok(Vec::new())
    }
}
