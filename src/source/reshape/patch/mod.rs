//! `patches`: diffs, applied as GNU `patch -p1` would, but never with fuzz.
//!
//! `read` finds each file's [`Change`] among whatever else a patch holds, with `header` for its
//! names and `hunk` for its lines. `place` edits a file's bytes, and this module the tree.

#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod header;
mod hunk;
mod place;
mod read;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use super::edit::{self, MAX_EDITED_BYTES};
use super::{Fault, arrange, pattern};
use crate::store::Import;
use crate::tree::{Entry, File, Mention, Mode, Tree, TreePath};
use header::{Kind, Operation};
use place::Misfit;
use read::Change;

const REMAKE: &str = "remake it against this version, with `git diff` or `diff -ru a b`";

pub(super) fn name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// The patch's bytes, less a byte order mark.
pub(in crate::source) fn read_patch(path: &Path) -> Result<Arc<[u8]>, Fault> {
    let mut bytes = vec![];
    let read = fs_err::File::open(path).and_then(|file| file.take(MAX_EDITED_BYTES + 1).read_to_end(&mut bytes));
    if read.map_err(Fault::UnreadablePatch)? as u64 > MAX_EDITED_BYTES {
        return Err(Fault::TooLarge(name(path)));
    }
    let bytes = crate::source::checkout::as_on_linux(path, bytes);
    Ok(bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&bytes).into())
}

pub(super) fn apply(import: &Import, tree: &mut Tree, path: &Path, text: &[u8]) -> Result<(), Fault> {
    let mut patcher = Patcher { import, name: name(path), tree, replaced: BTreeMap::new(), arrived: BTreeSet::new() };
    let changes = read::changes(text).map_err(|why| patcher.fault(why, REMAKE))?;
    changes.iter().try_for_each(|change| patcher.change(change))
}

struct Patcher<'a> {
    import: &'a Import<'a>,
    name: String,
    tree: &'a mut Tree,
    /// What the current commit has replaced or removed. git describes renames and copies by the files
    /// before their commit, so two can swap names.
    replaced: BTreeMap<TreePath, Option<Entry>>,
    /// Where it has renamed or copied files to.
    arrived: BTreeSet<TreePath>,
}

impl Patcher<'_> {
    fn fault(&self, why: impl ToString, hint: impl ToString) -> Fault {
        Fault::Patch { name: self.name.clone(), why: why.to_string(), hint: hint.to_string() }
    }

    fn place(&self, name: &[u8]) -> Result<TreePath, Fault> {
        arrange::through_links(self.tree, TreePath::from_bytes(name)?)
    }

    /// `diff -u x.orig x` names two files. Like `patch`, this takes one that exists, and the shorter.
    fn target(&self, change: &Change) -> Result<TreePath, Fault> {
        let names = change.header.names();
        let mut paths = Vec::from_iter(names.iter().filter_map(|name| self.place(name).ok()));
        paths.sort_by_key(|it| {
            (self.tree.get(it).is_none(), it.names().count(), it.file_name().len(), it.as_str().len())
        });
        let first_word = change.header.first_words().into_iter().filter_map(|name| self.place(name).ok());
        let present = paths.iter().cloned().chain(first_word).find(|path| self.tree.get(path).is_some());
        match (present.or(paths.into_iter().next()), names.first()) {
            (Some(path), _) => Ok(path),
            (None, Some(refused)) => self.place(refused),
            (None, None) => Err(self.fault(format!("the change at line {} names no file", change.line), REMAKE)),
        }
    }

    fn change(&mut self, change: &Change) -> Result<(), Fault> {
        let operation = change.operation();
        let (from, to) = match operation {
            Operation::Rename { from, to } | Operation::Copy { from, to } => (self.place(from)?, self.place(to)?),
            _ => self.target(change).map(|path| (path.clone(), path))?,
        };
        if change.header.is_binary {
            return Err(self.fault(format!("its change to `{from}` is binary"), "add that file as a `path` source"));
        }
        let is_rename = matches!(operation, Operation::Rename { .. });
        let renames_edited = is_rename && self.replaced.contains_key(&from) && !self.arrived.contains(&from);
        let was_made = self.replaced.get(&from) == Some(&None);
        if change.begins_commit || renames_edited || was_made || self.arrived.contains(&to) {
            self.replaced.clear();
            self.arrived.clear();
        }
        let earlier = self.replaced.get(&from).filter(|_| from != to).and_then(Option::as_ref);
        let entry = earlier.or(self.tree.get(&from));
        let mention = entry.and_then(Entry::as_file).and_then(|file| file.mention);
        let (old, old_kind) = match entry {
            Some(Entry::Symlink(target)) => (target.clone().into_bytes(), Kind::Symlink),
            Some(Entry::File(file)) => (edit::read(self.import, &from, file)?, Kind::File(file.mode)),
            None if change.can_create() => (Vec::new(), Kind::File(Mode::Plain)),
            _ => {
                let there = pattern::listing(self.tree, &from.parent());
                let hint = format!("patches apply with -p1, after `subdir`; {there}");
                return Err(self.fault(format!("there is no file `{from}`"), hint));
            }
        };
        if operation == Operation::Create && !old.is_empty() {
            return Err(self.fault(format!("it makes `{to}`, which is already there"), REMAKE));
        }
        let new = place::edited(&old, change).map_err(|misfit| self.misfit(misfit, &from))?;

        if operation == Operation::Delete && !new.is_empty() {
            return Err(self.fault(format!("`{from}` holds more than the patch deletes"), REMAKE));
        }
        if operation == Operation::Delete {
            self.remove(&from);
            return Ok(());
        }
        if is_rename && !self.arrived.contains(&from) {
            self.remove(&from);
        }
        if from != to {
            self.arrived.insert(to.clone());
        }
        self.write(to, new, change.header.kind.unwrap_or(old_kind), mention)
    }

    fn misfit(&self, misfit: Misfit, path: &TreePath) -> Fault {
        match misfit {
            Misfit::Context(line) => self.fault(format!("the hunk at its line {line} does not match `{path}`"), REMAKE),
            Misfit::Applied => self.fault(
                format!("`{path}` has this change already, or the patch is reversed"),
                "if this version needs no patch, take it out of `patches`",
            ),
            Misfit::LineEndings { file, patch } => self.fault(
                format!("the line endings of `{path}` are {file}, and those of the patch are {patch}"),
                "remake it from the file as it is, and put `*.patch -text` in .gitattributes",
            ),
        }
    }

    fn write(&mut self, path: TreePath, bytes: Vec<u8>, kind: Kind, mention: Option<Mention>) -> Result<(), Fault> {
        let entry = match kind {
            Kind::File(mode) => Entry::File(File { mention, ..self.import.add_bytes(&bytes, mode)? }),
            Kind::Symlink => Entry::Symlink(String::from_utf8(bytes).map_err(|error| self.fault(error, REMAKE))?),
            Kind::Submodule => return Err(self.fault(format!("`{path}` is a submodule"), "give it a [[source]]")),
        };
        if self.tree.get(&path) == Some(&Entry::Directory) {
            return Err(self.fault(format!("it makes `{path}`, which is a directory"), REMAKE));
        }
        self.replaced.entry(path.clone()).or_insert_with(|| self.tree.get(&path).cloned());
        Ok(self.tree.insert(path, entry)?)
    }

    /// The directories that this empties go too.
    fn remove(&mut self, path: &TreePath) {
        let removed = self.tree.remove(path);
        self.replaced.entry(path.clone()).or_insert(removed);
        let mut directory = path.parent();
        while !directory.is_root() && self.tree.below(&directory).next().is_none() {
            self.tree.remove(&directory);
            directory = directory.parent();
        }
    }
}
