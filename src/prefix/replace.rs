//! Putting a new directory in a prefix's place, at once, and never in the place of another's.

use std::io;
use std::path::{Path, PathBuf};

use super::{DESCRIPTION, MANIFEST, PrefixError, TOOLCHAIN};
use crate::digest::{Fields, Key};
use crate::platform::real_path;
use crate::store::{
    exchange, hand_over, is_in_use, make_directories, optional, remove_all, remove_unless_in_use, rename,
};

/// The absolute path with no symlink in it, since files that name the prefix must agree on one.
pub(super) fn settle_path(directory: &Path) -> Result<String, PrefixError> {
    let refuse = |why| PrefixError::BadPath { path: directory.to_owned(), why };
    let absolute = std::path::absolute(directory)?;
    let path = match (optional(real_path(&absolute))?, absolute.parent(), absolute.file_name()) {
        (Some(real), ..) => real,
        (None, Some(parent), Some(name)) => make_directories(parent).and_then(|()| real_path(parent))?.join(name),
        _ => return Err(refuse("it names no directory")),
    };
    match path.into_os_string().into_string() {
        Ok(path) if path.contains(';') => Err(refuse("CMake would split it at its `;`")),
        Ok(path) if path.contains('\n') => Err(refuse("it holds a line break")),
        Ok(path) if path.starts_with(r"\\?\") => {
            Err(refuse("it is too long for Windows programs, or not on a local drive"))
        }
        Ok(path) => Ok(path),
        Err(_) => Err(refuse("it is not UTF-8")),
    }
}

/// What a settled path is locked and remembered by.
pub(super) fn key_of_path(path: &Path) -> Key {
    Fields::default().with("path", path.display()).key("prefix")
}

/// What forge writes as a whole directory. Each replaces only its like.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Prefix,
    Bundle,
}

impl Kind {
    /// A prefix that has lost a file is still one.
    fn of(directory: &Path) -> Option<Self> {
        match [DESCRIPTION, MANIFEST, TOOLCHAIN].map(|marker| directory.join(marker).is_file()) {
            [true, ..] | [_, true, true] => Some(Self::Prefix),
            [_, true, _] => Some(Self::Bundle),
            _ => None,
        }
    }

    fn check(self, path: &Path) -> Result<(), PrefixError> {
        let is_empty = || std::fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_none());
        let may_replace = path.symlink_metadata().is_err() || Self::of(path) == Some(self) || is_empty();
        if may_replace { Ok(()) } else { Err(PrefixError::NotOurs(path.to_owned())) }
    }
}

/// Refuses a path that holds anything but a prefix or an empty directory.
pub fn check_replaceable(prefix: &Path) -> Result<(), PrefixError> {
    Kind::Prefix.check(prefix)
}

/// A directory beside the prefix, which takes its place on commit and is otherwise removed.
/// Its name is fixed, so the next run clears what a killed one left. The caller holds the prefix's lock.
pub(super) struct Replacement {
    draft: PathBuf,
    prefix: PathBuf,
}

impl Replacement {
    pub fn begin(kind: Kind, prefix: &Path) -> Result<Self, PrefixError> {
        kind.check(prefix)?;
        Self::clear(prefix)?;
        let draft = draft_of(prefix);
        // What a running program kept from being cleared is now in the way.
        if draft.exists() {
            remove_all(&draft)?;
        }
        fs_err::create_dir(&draft)?;
        Ok(Self { draft, prefix: prefix.to_owned() })
    }

    /// Removes what a killed run left beside the prefix.
    pub fn clear(prefix: &Path) -> io::Result<()> {
        let draft = draft_of(prefix);
        remove_unless_in_use(&draft.with_added_extension("old"))?;
        remove_unless_in_use(&draft)
    }

    pub fn path(&self) -> &Path {
        &self.draft
    }

    pub fn commit(self) -> Result<(), PrefixError> {
        hand_over(&self.draft);
        if exchange(&self.draft, &self.prefix) {
            return Ok(());
        }
        // There is no old prefix, or the file system cannot exchange two names.
        let leftovers = self.draft.with_added_extension("old");
        // An earlier prefix may still be there, kept by a running program.
        let mut old = leftovers.clone();
        while old.exists() {
            old.push("old");
        }
        let moved = match optional(rename(&self.prefix, &old)) {
            Err(source) if is_in_use(&source) => return Err(PrefixError::InUse { path: self.prefix.clone(), source }),
            moved => moved?,
        };
        if let Err(error) = rename(&self.draft, &self.prefix) {
            moved.map(|()| rename(&old, &self.prefix)).transpose()?;
            return Err(error.into());
        }
        Ok(remove_unless_in_use(&leftovers)?)
    }
}

impl Drop for Replacement {
    fn drop(&mut self) {
        remove_all(&self.draft).ok();
    }
}

fn draft_of(prefix: &Path) -> PathBuf {
    let name = blake3::hash(prefix.as_os_str().as_encoded_bytes()).to_hex();
    prefix.with_file_name(format!(".forge-draft-{}", &name[..16]))
}
