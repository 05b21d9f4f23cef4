//! The keys of a source with `path`.

use std::ffi::OsString;
use std::path::PathBuf;

use serde::Deserialize;

use crate::digest::{Fields, TreeId};
use crate::document::{Diagnostic, Given};
use crate::source::kind::{Kind, Packaging};
use crate::source::table::Place;
use crate::source::{Handling, Package, Purl};

#[derive(Clone, Debug)]
pub struct PathSource {
    /// Absolute.
    pub path: PathBuf,
    /// Applies if the path is a file.
    pub handling: Handling,
}

#[derive(Default, Deserialize)]
#[serde(default)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Table {
    /// A directory or an archive, relative to this file.
    path: Given<String>,
    /// For `url` and `path`: `false` keeps the file whole.
    unpack: Given<bool>,
    /// With `unpack = false`: makes the file a program.
    executable: Given<bool>,
}

impl Kind for PathSource {
    const NAME: &str = "path";
    const LISTS: &[&str] = &[];
    type Table = Table;

    fn read(table: Table, place: &Place) -> Result<Self, Diagnostic> {
        let Table { path, unpack, executable } = table;
        let path = place.directory().join(place.text(&path)?);
        Ok(Self { path, handling: Handling::read(&unpack, &executable, place.document)? })
    }

    fn describe(&self) -> String {
        "path".to_owned()
    }

    fn identify(&self) -> String {
        self.describe()
    }

    fn packaging(&self) -> Packaging {
        if self.path.extension().is_some_and(|ending| ending == "whl") { Packaging::Wheels } else { Packaging::Other }
    }

    fn later_fields(&self) -> Fields {
        // The id of the tree stands for both.
        let Self { path: _, handling: _ } = self;
        Fields::default()
    }
}

/// What decides a file's tree besides its bytes: the name that it goes by, and its handling.
pub type Reading = (OsString, Handling);

impl PathSource {
    /// `None` for a directory.
    pub fn reading(&self) -> Option<Reading> {
        (!self.path.is_dir()).then(|| (self.path.file_name().unwrap_or_default().to_owned(), self.handling))
    }
}

/// The entry in a bill of materials for the files that `recipe` takes.
pub fn package(recipe: &str, files: TreeId) -> Package {
    let (name, version) = (format!("{recipe}-files"), files.to_string());
    Package {
        kind: "file",
        ..Package::new(&name, Some(&version), Purl::new("generic", [&*name], Some(&version)), None)
    }
}
