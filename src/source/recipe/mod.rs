//! `recipe` sources: a cut of another recipe's own tree. That recipe's key stands for the files.

use serde::Deserialize;

use crate::digest::Fields;
use crate::document::{Diagnostic, Given};
use crate::source::kind::{Kind, Packaging};
use crate::source::table::Place;

#[derive(Clone, Debug)]
pub struct RecipeSource {
    pub name: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Table {
    /// Another recipe, whose own tree is taken.
    recipe: Given<String>,
}

impl Kind for RecipeSource {
    const NAME: &str = "recipe";
    const LISTS: &[&str] = &[];
    type Table = Table;

    fn read(table: Table, place: &Place) -> Result<Self, Diagnostic> {
        let Table { recipe } = table;
        Ok(Self { name: place.text(&recipe)? })
    }

    fn describe(&self) -> String {
        format!("recipe {}", self.name)
    }

    fn identify(&self) -> String {
        self.describe()
    }

    fn packaging(&self) -> Packaging {
        Packaging::Other
    }

    fn later_fields(&self) -> Fields {
        let Self { name: _ } = self;
        Fields::default()
    }
}
