//! Working out what the catalog's corrections make of some copies, and then writing all of it.
//!
//! A file that cannot be merged gets a `.merge` file beside it, and nothing else is written. Its name
//! holds a hash of both sides, so it stands for the merge only until either of them changes.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use toml_edit::DocumentMut;

use super::related::extended;
use super::{CatalogCopy, merge, versions};
use crate::document::{Diagnostic, Document};
use crate::store::{hand_over, make_directories, optional};

const BOM: &str = "\u{feff}";

pub struct Corrections {
    recipes: PathBuf,
    /// By their paths in `recipes/`.
    pub changes: BTreeMap<String, Change>,
    /// For each file that cannot be merged, the path and the text of its `.merge` file.
    pub conflicts: BTreeMap<String, (String, String)>,
    pub notes: Vec<String>,
    /// The `.merge` files that the user has settled.
    settled: Vec<PathBuf>,
}

/// `None` is no file.
pub struct Change {
    pub old: Option<String>,
    pub new: Option<String>,
    pub is_merged: bool,
}

impl Corrections {
    /// Reads, and writes nothing.
    pub fn of(recipes: &Path, copies: &[&CatalogCopy]) -> Result<Self, Diagnostic> {
        let (changes, conflicts, notes, settled) = Default::default();
        let mut all = Self { recipes: recipes.to_owned(), changes, conflicts, notes, settled };
        copies.iter().try_for_each(|copy| all.correct(copy))?;
        for copy in copies {
            for name in shared_files(copy.name).iter().filter(|name| !recipes.join(format!("{name}.toml")).exists()) {
                all.add(name);
            }
        }
        copies.iter().try_for_each(|copy| all.follow_options(copy))?;
        all.changes.retain(|_, change| change.old != change.new);
        Ok(all)
    }

    fn correct(&mut self, copy: &CatalogCopy) -> Result<(), Diagnostic> {
        for path in BTreeSet::from_iter(copy.base.keys().chain(copy.theirs.keys())) {
            let [base, mine, theirs] = [&copy.base, &copy.mine, &copy.theirs].map(|files| files.get(path));
            let is_recipe = *path == format!("{}.toml", copy.name);
            let new = match (mine, theirs) {
                _ if mine == base || mine == theirs => theirs.cloned(),
                _ if theirs == base => mine.cloned(),
                (Some(mine), Some(theirs)) => {
                    let base = base.map_or("", String::as_str);
                    let merged = match is_recipe {
                        true => {
                            Document::from_bytes(&self.recipes.join(path), mine.as_bytes())?.table()?;
                            merge::by_keys(base, mine, theirs, &|option| home_of(option, copy.name).is_some())
                        }
                        false => merge::by_lines(base, mine, theirs),
                    };
                    let side = format!("{path}.{}.merge", versions::short_hash([mine, theirs]));
                    match merged {
                        Ok(text) => Some(text),
                        Err(marked) => {
                            let Some(text) = self.settlement(&side, is_recipe)? else {
                                self.conflicts.insert(path.clone(), (side, marked));
                                continue;
                            };
                            Some(text)
                        }
                    }
                }
                (_, _) => {
                    let (yours, its) = if mine.is_some() { ("edited", "dropped") } else { ("deleted", "changed") };
                    self.notes.push(format!("recipes/{path} stays as you {yours} it, though the catalog has {its} it"));
                    continue;
                }
            };
            let is_merged = new.as_ref() != theirs;
            let new = new.map(|text| if is_recipe { versions::labelled(copy.name, &text) } else { text });
            self.changes.insert(path.clone(), Change { old: self.text(path)?, new, is_merged });
        }
        Ok(())
    }

    /// What the user has made of a `.merge` file, once it has no markers.
    fn settlement(&mut self, side: &str, is_recipe: bool) -> Result<Option<String>, Diagnostic> {
        let file = Document::read(&self.recipes.join(side))?;
        let Some(file) = file.filter(|file| !merge::has_markers(file.text())) else { return Ok(None) };
        if is_recipe {
            file.table()?;
        }
        self.settled.push(file.path().to_owned());
        Ok(Some(file.text().to_owned()))
    }

    fn add(&mut self, name: &str) {
        for (path, text) in versions::current(name).into_iter().flatten() {
            if !self.recipes.join(&path).exists() {
                let text = if path == format!("{name}.toml") { versions::labelled(name, &text) } else { text };
                self.changes.insert(path, Change { old: None, new: Some(text), is_merged: false });
            }
        }
    }

    /// Where the catalog has moved an option to a shared file, the user's default goes there too. Otherwise
    /// the recipes above this one, which now declare the option as well, would put the catalog's in its place.
    fn follow_options(&mut self, copy: &CatalogCopy) -> Result<(), Diagnostic> {
        let file = format!("{}.toml", copy.name);
        let [base, theirs] = [&copy.base, &copy.theirs].map(|files| options(files.get(&file)));
        let merged = options(self.changes.get(&file).and_then(|change| change.new.as_ref()));
        for (option, value) in merged.iter().filter(|(it, _)| base.contains_key(*it) && !theirs.contains_key(*it)) {
            let Some((home, default)) = home_of(option, copy.name) else { continue };
            let old = self.text(&home)?;
            let text = self.changes.get(&home).map_or(old.clone(), |change| change.new.clone());
            let is_default = options(text.as_ref()).get(option) == Some(&default);
            let document = text.and_then(|text| text.parse::<DocumentMut>().ok()).filter(|_| is_default);
            let (Some(mut document), Ok(mut value)) = (document, value.to_string().parse::<toml_edit::Value>()) else {
                self.notes
                    .push(format!("`{option}` has your default in recipes/{file}, and another in recipes/{home}"));
                continue;
            };
            let slot = &mut document["options"][option.as_str()];
            *value.decor_mut() = slot.as_value().map(|old| old.decor().clone()).unwrap_or_default();
            *slot = value.into();
            self.notes
                .push(format!("your default for `{option}` is now also in recipes/{home}, which other recipes share"));
            self.changes.insert(home, Change { old, new: Some(document.to_string()), is_merged: true });
        }
        Ok(())
    }

    fn text(&self, path: &str) -> Result<Option<String>, Diagnostic> {
        Ok(Document::read(&self.recipes.join(path))?.map(|document| document.text().to_owned()))
    }

    /// The files as they would be.
    pub fn drafts(&self) -> BTreeMap<PathBuf, String> {
        self.changes.iter().filter_map(|(path, it)| Some((self.recipes.join(path), it.new.clone()?))).collect()
    }

    /// Leaves one that is there, which the user may be working on.
    pub fn write_conflicts(&self) -> io::Result<()> {
        let paths = self.conflicts.values().map(|(side, text)| (self.recipes.join(side), text));
        paths.filter(|(path, _)| !path.exists()).try_for_each(|(path, text)| {
            fs_err::write(&path, text)?;
            hand_over(&path);
            Ok(())
        })
    }

    /// Every file is on the disk before any takes its place. The recipes go last, so a run that is cut
    /// short is taken up again.
    pub fn write(&self) -> io::Result<()> {
        let mut changes = Vec::from_iter(&self.changes);
        changes.sort_by_key(|(path, _)| std::cmp::Reverse(path.matches('/').count()));
        let mut staged = Vec::new();
        for (path, change) in changes {
            let path = self.recipes.join(path);
            // A link stays one.
            let target = fs_err::canonicalize(&path).ok().filter(|_| change.new.is_some()).unwrap_or(path);
            staged.push((change.new.as_ref().map(|text| stage(&target, text)).transpose()?, target));
        }
        for (draft, path) in staged {
            draft.map_or_else(|| fs_err::remove_file(&path), |draft| fs_err::rename(&draft, &path))?;
        }
        self.settled.iter().try_for_each(fs_err::remove_file)
    }
}

/// A file beside `path` with its mode, line endings and byte-order mark.
fn stage(path: &Path, text: &str) -> io::Result<tempfile::TempPath> {
    let old = optional(fs_err::read(path))?;
    let has = |bytes: &str| old.as_ref().and_then(|old| memchr::memmem::find(old, bytes.as_bytes()));
    let text = if has("\r\n").is_some() { text.replace('\n', "\r\n") } else { text.to_owned() };
    make_directories(path.parent().unwrap_or(path))?;
    let draft = tempfile::TempPath::try_from_path(path.with_added_extension(format!("{}.new", std::process::id())))?;
    let mut file = fs_err::File::create(draft.to_path_buf())?;
    write!(file, "{}{text}", if has(BOM) == Some(0) { BOM } else { "" })?;
    if old.is_some() {
        file.set_permissions(fs_err::metadata(path)?.permissions())?;
    }
    file.sync_all()?;
    hand_over(&draft);
    Ok(draft)
}

fn in_catalog(name: &str) -> Option<toml::Table> {
    versions::current(name)?.get(&format!("{name}.toml"))?.parse().ok()
}

/// All that the catalog's file extends.
fn shared_files(name: &str) -> Vec<String> {
    let direct = in_catalog(name).map(|table| extended(name, &table)).unwrap_or_default();
    direct.into_iter().flat_map(|file| shared_files(&file).into_iter().chain([file])).collect()
}

/// The shared file from which the catalog's recipe `name` has an option, and its default there.
fn home_of(option: &str, name: &str) -> Option<(String, toml::Value)> {
    let default =
        |file: &String| Some((format!("{file}.toml"), in_catalog(file)?.get("options")?.get(option)?.clone()));
    shared_files(name).iter().rev().find_map(default)
}

fn options(text: Option<&String>) -> toml::Table {
    text.and_then(|text| text.parse::<toml::Table>().ok()?.get("options")?.as_table().cloned()).unwrap_or_default()
}
