//! `patches`: unified diffs, from git or from diff, applied as `patch -p1` would.

use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use diffy::patch_set::{FileMode, FileOperation, FilePatch, ParseOptions, PatchSet};
use memchr::memmem;

use super::edit::{MAX_EDITED_BYTES, read, with_lf};
use super::{Fault, arrange, pattern};
use crate::store::Import;
use crate::tree::{Entry, Mode, Tree, TreePath};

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
    let patcher = Patcher { import, name: name(path) };
    let fault = match patcher.apply(tree, text) {
        Ok(patched) => {
            *tree = patched;
            return Ok(());
        }
        Err(fault) => fault,
    };
    if patcher.apply(tree, &with_lf(text)).is_ok() {
        let hint = "convert it to LF, and put `*.patch -text` in .gitattributes so that git leaves it so";
        return Err(patcher.fault("its line endings are CRLF, and those of the files are LF", hint));
    }
    Err(fault)
}

/// Whether `patch` dates the new `name` at the start of 1970, in any time zone, as `diff -N` does
/// for a file that is not there.
fn is_dated_absent(patch: &[u8], name: &[u8]) -> bool {
    let date = |line: &[u8]| {
        let (named, date) =
            line.strip_prefix(b"+++ ")?.split_at_checked(memchr::memrchr(b'\t', line)?.checked_sub(4)?)?;
        let quoted = named.strip_prefix(b"\"").and_then(|named| named.strip_suffix(b"\""));
        let date = str::from_utf8(date).ok().filter(|_| quoted.unwrap_or(named) == name)?;
        chrono::DateTime::parse_from_str(date.trim(), "%Y-%m-%d %H:%M:%S%.f %z").ok()
    };
    patch.split(|byte| *byte == b'\n').filter_map(date).any(|date| date.timestamp() == 0)
}

/// The path that a change reads and the one that it writes. `whole` is the patch that it is part of.
fn ends(tree: &Tree, change: &FilePatch<[u8]>, whole: &[u8]) -> Result<(Option<TreePath>, Option<TreePath>), Fault> {
    let place = |name: &[u8]| arrange::through_links(tree, TreePath::from_bytes(name)?);
    // `-p1`. The names of a rename or a copy have no prefix.
    let stripped = |name: &[u8]| place(memchr::memchr(b'/', name).map_or(name, |slash| &name[slash + 1..]));
    Ok(match change.operation() {
        FileOperation::Create(name) => (None, Some(stripped(name)?)),
        FileOperation::Delete(name) => (Some(stripped(name)?), None),
        FileOperation::Rename { from, to } | FileOperation::Copy { from, to } => (Some(place(from)?), Some(place(to)?)),
        // `diff -u x.orig x` names two files and means the one that exists.
        FileOperation::Modify { original, modified } => {
            let names = [stripped(modified)?, stripped(original)?];
            let present = names.iter().find(|name| tree.get(name).is_some());
            // `diff -N` shows a new or a deleted file as a change from or to an empty one.
            let hunks = change.patch().as_text().map(|text| text.hunks()).unwrap_or_default();
            let deletes = matches!(hunks, [hunk] if hunk.new_range().end() == 0) && is_dated_absent(whole, modified);
            let adds = matches!(hunks, [hunk] if hunk.old_range().end() == 0);
            let path = present.unwrap_or(&names[0]).clone();
            ((present.is_some() || !adds).then(|| path.clone()), (!deletes).then_some(path))
        }
    })
}

struct Patcher<'a> {
    import: &'a Import<'a>,
    name: String,
}

impl Patcher<'_> {
    fn fault(&self, why: impl ToString, hint: impl ToString) -> Fault {
        Fault::Patch { name: self.name.clone(), why: why.to_string(), hint: hint.to_string() }
    }

    fn apply(&self, tree: &Tree, text: &[u8]) -> Result<Tree, Fault> {
        let from_git = text.starts_with(b"diff --git ") || memmem::find(text, b"\ndiff --git ").is_some();
        let options = if from_git { ParseOptions::gitdiff() } else { ParseOptions::unidiff() };
        let mut patched = tree.clone();
        for change in PatchSet::parse_bytes(text, options) {
            self.change(tree, &mut patched, &change.map_err(|error| self.fault(error, REMAKE))?, text)?;
        }
        Ok(patched)
    }

    fn change(&self, unpatched: &Tree, tree: &mut Tree, change: &FilePatch<[u8]>, whole: &[u8]) -> Result<(), Fault> {
        let (from, to) = ends(tree, change, whole)?;
        let path = from.as_ref().or(to.as_ref()).expect("a change names a file").clone();
        let Some(text) = change.patch().as_text() else {
            return Err(self.fault(format!("its change to `{path}` is binary"), "add that file as a `path` source"));
        };
        // git describes a copy by its source before the patch.
        let copied = change.operation().is_copy().then(|| unpatched.get(&path)).flatten();
        let (old, old_mode) = match from.as_ref().map(|from| copied.or(tree.get(from))) {
            None => (vec![], FileMode::Regular),
            Some(Some(Entry::Symlink(target))) => (target.clone().into_bytes(), FileMode::Symlink),
            Some(Some(Entry::File(file))) => {
                let mode = if file.mode == Mode::Executable { FileMode::Executable } else { FileMode::Regular };
                (read(self.import, &path, file)?, mode)
            }
            Some(_) => {
                let hint =
                    format!("patches apply with -p1, after `subdir`; {}", pattern::listing(tree, &path.parent()));
                return Err(self.fault(format!("there is no file `{path}`"), hint));
            }
        };
        let new = diffy::apply_bytes(&old, text).map_err(|error| match diffy::apply_bytes(&with_lf(&old), text) {
            Ok(_) => self.fault(
                format!("the line endings of `{path}` are CRLF, and those of the patch are LF"),
                "remake it from the file as it is, and put `*.patch -text` in .gitattributes",
            ),
            Err(_) => self.fault(format!("{error} to `{path}`"), REMAKE),
        })?;
        if from.is_some() && !change.operation().is_copy() {
            tree.remove(&path);
        }
        let Some(to) = to else {
            let why = format!("`{path}` holds more than the patch deletes");
            return if new.is_empty() { Ok(()) } else { Err(self.fault(why, REMAKE)) };
        };
        if tree.get(&to).is_some() {
            return Err(self.fault(format!("it makes `{to}`, which is already there"), REMAKE));
        }
        let entry = match change.new_mode().unwrap_or(&old_mode) {
            FileMode::Regular => Entry::File(self.import.add_bytes(&new, Mode::Plain)?),
            FileMode::Executable => Entry::File(self.import.add_bytes(&new, Mode::Executable)?),
            FileMode::Symlink => Entry::Symlink(String::from_utf8(new).map_err(|error| self.fault(error, REMAKE))?),
            FileMode::Gitlink => return Err(self.fault(format!("`{to}` is a submodule"), "give it a [[source]]")),
        };
        Ok(tree.insert(to, entry)?)
    }
}
