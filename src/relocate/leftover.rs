//! Mentions of a sandboxed build's own directories, which exist nowhere afterwards.

use std::fmt;

use memchr::memmem;
use serde::Serialize;

use super::pieces::Pieces;
use super::roots::{may_precede_a_path, path_at};
use super::{PREFIX, RelocateError, is_temporary};
use crate::store::Contents;
use crate::tree::{Entry, TreePath};

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct Leftover {
    pub file: TreePath,
    /// The first that the file names.
    pub path: String,
    /// There it is mostly a source file's name in a message, and harmless.
    pub in_binary: bool,
}

impl fmt::Display for Leftover {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` names `{}`, which existed only during its build", self.file, self.path)
    }
}

/// Reads the whole of a file that names none.
pub fn leftover(contents: &dyn Contents, path: &TreePath, entry: &Entry) -> Result<Option<Leftover>, RelocateError> {
    let found = |named: &str, in_binary| Leftover { file: path.clone(), path: named.to_owned(), in_binary };
    let file = match entry {
        Entry::Directory => return Ok(None),
        Entry::Symlink(target) => return Ok(is_temporary(target, PREFIX).then(|| found(target, false))),
        Entry::File(file) => file,
    };
    let mut pieces = Pieces::new(contents.open(file)?, file.size, "/forge/build/");
    let mut in_binary = false;
    while let Some(piece) = pieces.next().map_err(RelocateError::io(path))? {
        in_binary = in_binary || memchr::memchr(0, piece).is_some();
        let starts = memmem::find_iter(piece, "/forge/").filter(|&start| may_precede_a_path(&piece[..start]));
        if let Some(named) = starts.filter_map(|start| path_at(&piece[start..])).find(|it| is_temporary(it, PREFIX)) {
            return Ok(Some(found(named, in_binary)));
        }
    }
    Ok(None)
}
