//! The project's copies of the catalog's files: how they differ from it, and taking its corrections.
//!
//! A copy is `NAME.toml` with the catalog's files in `NAME/`. Its base is the version that it was
//! made from: the one that its label names or, with no label, the nearest that forge carries.

mod corrections;
mod merge;
mod related;
mod versions;

use std::collections::BTreeSet;
use std::path::Path;

use serde::Serialize;

pub use corrections::{Change, Corrections};
pub use related::related;
pub(super) use versions::labelled;
use versions::{Files, Label};

use crate::document::{Diagnostic, Document};

pub struct CatalogCopy {
    /// Such as `cuda` or `shared/ort`.
    pub name: &'static str,
    pub standing: Standing,
    base: Files,
    /// With no label, no byte-order mark and LF line endings.
    mine: Files,
    theirs: Files,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Standing {
    Same,
    Edited,
    /// The catalog has corrections.
    Old,
    OldAndEdited,
    /// It shares only the name.
    Own,
    /// A later forge copied it.
    Later,
}

impl CatalogCopy {
    /// Those in `recipes`, in order.
    pub fn all(recipes: &Path) -> impl Iterator<Item = Result<Self, Diagnostic>> {
        versions::names().filter_map(move |name| Self::read(recipes, name).transpose())
    }

    fn read(recipes: &Path, name: &'static str) -> Result<Option<Self>, Diagnostic> {
        let (file, versions, mut mine) = (format!("{name}.toml"), versions::all(name), Files::new());
        let Some(theirs) = versions.last().cloned().filter(|_| recipes.join(&file).exists()) else { return Ok(None) };
        for path in BTreeSet::from_iter(versions.iter().flat_map(Files::keys)) {
            mine.extend(Document::read(&recipes.join(path))?.map(|it| (path.clone(), it.text().to_owned())));
        }
        let label = mine.get_mut(&file).and_then(Label::take);
        let base = match &label {
            // Between releases, forge writes labels for versions that no later one carries.
            Some(label) => (versions.iter().chain([&mine]))
                .find(|files| versions::short_hash(files.values()) == label.hash)
                .or(versions.iter().nth_back(1))
                .cloned(),
            None => versions.iter().min_by_key(|files| distance(files, &mine)).cloned(),
        };
        let base = base.unwrap_or_default();
        let text = |files: &Files| files.get(&file).cloned().unwrap_or_default();
        let standing = match (base != theirs, mine != base) {
            _ if mine == theirs => Standing::Same,
            _ if label.as_ref().is_some_and(Label::is_of_later_forge) => Standing::Later,
            _ if label.is_none() && !versions.iter().any(|it| descends(&text(&mine), &text(it))) => Standing::Own,
            (true, true) => Standing::OldAndEdited,
            (true, false) => Standing::Old,
            (false, _) => Standing::Edited,
        };
        Ok(Some(Self { name, standing, base, mine, theirs }))
    }

    pub fn is_old(&self) -> bool {
        matches!(self.standing, Standing::Old | Standing::OldAndEdited)
    }

    /// The paths in `recipes/` at which it is not as the catalog.
    pub fn differing(&self) -> impl Iterator<Item = &String> {
        let paths = BTreeSet::from_iter(self.mine.keys().chain(self.theirs.keys()));
        paths.into_iter().filter(|path| self.mine.get(*path) != self.theirs.get(*path))
    }
}

/// How many lines only one of them has.
fn distance(a: &Files, b: &Files) -> usize {
    let [a, b] = [a, b].map(|files| BTreeSet::from_iter(files.values().flat_map(|text| text.lines().map(str::trim))));
    a.symmetric_difference(&b).count()
}

/// Whether `text` began as `original`: it has its description, or most of its lines that are not headers.
fn descends(text: &str, original: &str) -> bool {
    let own = BTreeSet::from_iter(text.lines().map(str::trim));
    let lines = original.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('['));
    let (kept, lost): (Vec<_>, Vec<_>) = lines.partition(|line| own.contains(line));
    kept.len() > lost.len() || kept.iter().any(|line| line.starts_with("description"))
}
