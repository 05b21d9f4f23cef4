//! Merging the files of a source's debs. Where two differ at a path, one that `Replaces` the other
//! wins. If neither does, dpkg would refuse; here the later wins, with a warning.

use std::collections::HashMap;

use super::AptError;
use super::relation::{Relation, Version};
use super::release::paragraphs;
use super::sources::MAX_FILE_BYTES;
use crate::archive;
use crate::report::message;
use crate::source::DebPin;
use crate::source::Fetcher;
use crate::store::Contents;
use crate::tree::{Entry, File, Tree, TreePath};

pub(super) struct Merge<'a> {
    fetcher: &'a Fetcher<'a>,
    pub tree: Tree,
    owners: HashMap<TreePath, (&'a DebPin, File)>,
    /// Each package's `Replaces` field, by its name.
    replaces: HashMap<&'a str, String>,
}

impl<'a> Merge<'a> {
    pub fn new(fetcher: &'a Fetcher<'a>) -> Self {
        Self { fetcher, tree: Tree::default(), owners: HashMap::new(), replaces: HashMap::new() }
    }

    pub fn add(&mut self, deb: &'a DebPin, mut payload: Tree, control: &Tree) -> Result<(), AptError> {
        let name = &deb.name;
        self.replaces.insert(name, self.replaces_field(control)?);
        let (mut yielded, mut clash) = (Vec::new(), None);
        for (path, file) in payload.files() {
            match self.owners.get(path).filter(|(_, earlier)| earlier.id != file.id) {
                Some((owner, _)) if self.takes_over(deb, owner) => {}
                Some((owner, _)) if self.takes_over(owner, deb) => {
                    yielded.push(path.clone());
                    continue;
                }
                Some((owner, _)) if clash.is_none() => {
                    clash = Some(format!("{} and {name} differ at {path}", owner.name))
                }
                _ => {}
            }
            self.owners.insert(path.clone(), (deb, *file));
        }
        if let Some(clash) = clash {
            let hint = "leave one of them out with `without`";
            self.fetcher.reporter.warn(&message!("{clash}, and {name}'s files are kept").hint(hint));
        }
        for path in &yielded {
            payload.remove(path);
        }
        archive::install(&mut self.tree, &payload).map_err(|cause| AptError::Merge { package: name.clone(), cause })?;
        Ok(self.fetcher.note_skipped_links(name, control)?)
    }

    fn replaces_field(&self, control: &Tree) -> Result<String, AptError> {
        let file = control.get("control").and_then(Entry::as_file).filter(|file| file.size <= MAX_FILE_BYTES);
        let Some(file) = file else { return Ok(String::new()) };
        let stanzas = paragraphs(&self.fetcher.store.read(file)?).ok();
        let field = stanzas.as_ref().and_then(|stanzas| stanzas.iter().next()?.get("Replaces"));
        Ok(field.unwrap_or_default().replace(['\n', '\t'], " "))
    }

    /// Only a real package's name counts, never one that it provides.
    fn takes_over(&self, new: &DebPin, old: &DebPin) -> bool {
        let Some(version) = Version::parse(&old.version) else { return false };
        let relations = Relation::parse_list(&self.replaces[&*new.name]).unwrap_or_default();
        let mut atoms = relations.iter().flat_map(|relation| &relation.0);
        atoms.any(|atom| atom.name == old.name && atom.bound.as_ref().is_none_or(|bound| bound.admits(&version)))
    }
}
