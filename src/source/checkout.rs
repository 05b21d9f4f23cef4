//! Undoing what git does to a checkout on Windows, so that a file has the id that it has on Linux.
//!
//! There git gives text CRLF endings, writes a symlink as a file that holds its target, and keeps
//! the executable bit in its index alone. What git does not track is taken as it is, and so is a
//! repository that libgit2 cannot read. On other systems nothing is looked up.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use git2::{AttrCheckFlags, AttrValue, Index, IndexEntry, Repository};
use memchr::memmem;

use crate::platform::{real_path, with_slashes};
use crate::store::{Contents, Import, StoreError};
use crate::tree::{Entry, Mode};

/// A larger file keeps its line endings.
const MAX_TEXT_BYTES: u64 = 32 << 20;
const SYMLINK: u32 = 0o120_000;

/// The checkout, if any, that each directory met so far lies in. Paths have no symlinks in them.
#[derive(Default)]
pub struct Checkouts(HashMap<PathBuf, Option<Rc<Checkout>>>);

struct Checkout {
    top: PathBuf,
    repository: Repository,
    index: Index,
}

/// A file that git tracks.
pub struct Tracked {
    checkout: Rc<Checkout>,
    name: PathBuf,
    staged: IndexEntry,
}

impl Checkouts {
    pub fn find(&mut self, file: &Path) -> Option<Tracked> {
        let checkout = self.around(file.parent().filter(|_| cfg!(windows))?)?;
        let name = PathBuf::from(with_slashes(file.strip_prefix(&checkout.top).ok()?.to_str()?));
        Some(Tracked { staged: checkout.index.get_path(&name, 0)?, checkout, name })
    }

    fn around(&mut self, directory: &Path) -> Option<Rc<Checkout>> {
        if let Some(known) = self.0.get(directory) {
            return known.clone();
        }
        let open = || {
            super::git::initialize().ok()?;
            let repository = Repository::open(dunce::simplified(directory)).ok()?;
            Some(Rc::new(Checkout { top: directory.to_owned(), index: repository.index().ok()?, repository }))
        };
        let found =
            if directory.join(".git").exists() { open() } else { directory.parent().and_then(|up| self.around(up)) };
        self.0.insert(directory.to_owned(), found.clone());
        found
    }
}

impl Tracked {
    /// Changes when git's view of the file does: the start of its blob's id, and its mode.
    pub fn stamp(&self) -> (u64, u32) {
        (
            self.staged.id.as_bytes().iter().take(8).fold(0, |start, byte| start << 8 | u64::from(*byte)),
            self.staged.mode,
        )
    }

    /// `entry`, which was imported from the file, as a checkout on Linux gives it.
    pub fn restore(&self, import: &Import, entry: Entry) -> Result<Entry, StoreError> {
        let Entry::File(file) = entry else { return Ok(entry) };
        let mode = Mode::from_unix(self.staged.mode);
        let bytes = if file.size <= MAX_TEXT_BYTES { import.read(&file)? } else { Vec::new() };
        Ok(match self.with_lf(&bytes) {
            _ if self.staged.mode == SYMLINK => Entry::Symlink(String::from_utf8_lossy(&bytes).into_owned()),
            Some(text) => Entry::File(import.add_bytes(&text, mode)?),
            None if mode != file.mode => Entry::File(import.add(import.open(&file)?, mode)?),
            None => entry,
        })
    }

    /// `None` unless the CRLFs in `bytes` are Windows' doing: the staged file has none, and
    /// `.gitattributes` asks for none.
    fn with_lf(&self, bytes: &[u8]) -> Option<Vec<u8>> {
        let has_crlf = |bytes: &[u8]| memmem::find(bytes, b"\r\n").is_some();
        let repository = &self.checkout.repository;
        let attribute = |name| {
            AttrValue::from_string(repository.get_attr(&self.name, name, AttrCheckFlags::default()).ok().flatten())
        };
        let converted = has_crlf(bytes)
            && !bytes.contains(&0)
            && attribute("text") != AttrValue::False
            && attribute("eol") != AttrValue::String("crlf")
            && !has_crlf(repository.find_blob(self.staged.id).ok()?.content());
        let kept = (0..bytes.len()).filter(|at| !bytes[*at..].starts_with(b"\r\n")).map(|at| bytes[at]);
        converted.then(|| kept.collect())
    }
}

/// `bytes`, which the file at `path` holds, with the line endings of a checkout on Linux.
pub fn as_on_linux(path: &Path, bytes: Vec<u8>) -> Vec<u8> {
    let converted = || Checkouts::default().find(&real_path(path).ok()?)?.with_lf(&bytes);
    cfg!(windows).then(converted).flatten().unwrap_or(bytes)
}
