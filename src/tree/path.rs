//! The only kind of name that reaches the disk from an archive, a manifest or a recipe.

use std::borrow::Borrow;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::TreeError;

/// Linux's own limits on a path and on one name in it.
pub(super) const MAX_PATH_BYTES: usize = 4095;
const MAX_NAME_BYTES: usize = 255;
const MAX_DEPTH: usize = 256;

/// A path inside a tree: relative, in UTF-8, joined by `/`, with no `.` or `..`.
/// The empty path is the root. Paths sort by their bytes, so a parent comes before its children.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct TreePath(String);

impl TreePath {
    pub const ROOT: Self = Self(String::new());

    /// Drops `.` and repeated or trailing slashes; refuses whatever could leave the tree.
    pub fn new(text: &str) -> Result<Self, TreeError> {
        let refuse = |why| Err(TreeError::BadPath { path: text.chars().take(300).collect(), why });
        if text.starts_with('/') {
            return refuse("it is absolute");
        }
        if text.len() > MAX_PATH_BYTES {
            return refuse("it is longer than 4095 bytes");
        }
        // Nearly every path is plain, and is spared being taken apart.
        let bytes = text.as_bytes();
        let is_plain_at = |start: usize| !matches!(bytes.get(start), None | Some(b'/' | b'.'));
        if text.len() <= MAX_NAME_BYTES
            && is_plain_at(0)
            && memchr::memchr2_iter(b'/', 0, bytes).all(|at| bytes[at] == b'/' && is_plain_at(at + 1))
        {
            return Ok(Self(text.to_owned()));
        }
        let mut clean = String::with_capacity(text.len());
        for (depth, name) in text.split('/').filter(|name| !matches!(*name, "" | ".")).enumerate() {
            match name {
                ".." => return refuse("it would leave the tree"),
                _ if name.contains('\0') => return refuse("it holds a NUL byte"),
                _ if name.len() > MAX_NAME_BYTES => return refuse("a name in it is longer than 255 bytes"),
                _ if depth == MAX_DEPTH => return refuse("it is more than 256 levels deep"),
                _ if depth > 0 => clean.push('/'),
                _ => {}
            }
            clean.push_str(name);
        }
        // Room kept for a thousand dropped `./` would escape the limit on a tree's names.
        clean.shrink_to(clean.len() + 16);
        Ok(Self(clean))
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self, TreeError> {
        Self::new(utf8(bytes)?)
    }

    /// From a relative path of this machine, whatever its separator.
    pub fn from_native(path: &std::path::Path) -> Result<Self, TreeError> {
        let names: Result<Vec<_>, _> = path.iter().map(|name| utf8(name.as_encoded_bytes())).collect();
        Self::new(&names?.join("/"))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn is_root(&self) -> bool {
        self.0.is_empty()
    }

    pub fn names(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.0.split('/').filter(|name| !name.is_empty())
    }

    pub fn file_name(&self) -> &str {
        &self.0[memchr::memrchr(b'/', self.0.as_bytes()).map_or(0, |slash| slash + 1)..]
    }

    /// The root is its own parent.
    pub fn parent(&self) -> Self {
        Self(self.parent_str().to_owned())
    }

    pub(crate) fn parent_str(&self) -> &str {
        &self.0[..memchr::memrchr(b'/', self.0.as_bytes()).unwrap_or(0)]
    }

    pub fn join(&self, rest: impl AsRef<str>) -> Result<Self, TreeError> {
        match self.0.as_str() {
            "" => Self::new(rest.as_ref()),
            this => Self::new(&format!("{this}/{}", rest.as_ref())),
        }
    }

    /// This path as seen from `directory`, if it is that directory or lies inside it.
    pub fn within(&self, directory: &Self) -> Option<Self> {
        match self.0.strip_prefix(&directory.0)? {
            rest if rest.is_empty() || directory.is_root() => Some(Self(rest.to_owned())),
            rest => rest.strip_prefix('/').map(|rest| Self(rest.to_owned())),
        }
    }

    /// The relative path that leads from `directory` to this path: `../lib`, or `.`.
    pub fn relative_from(&self, directory: &Self) -> String {
        let shared = self.names().zip(directory.names()).take_while(|(a, b)| a == b).count();
        let up = directory.names().skip(shared).map(|_| "..");
        let steps: Vec<_> = up.chain(self.names().skip(shared)).collect();
        if steps.is_empty() { ".".to_owned() } else { steps.join("/") }
    }
}

fn utf8(bytes: &[u8]) -> Result<&str, TreeError> {
    str::from_utf8(bytes)
        .map_err(|_| TreeError::BadPath { path: String::from_utf8_lossy(bytes).into_owned(), why: "it is not UTF-8" })
}

impl TryFrom<String> for TreePath {
    type Error = TreeError;

    fn try_from(text: String) -> Result<Self, TreeError> {
        Self::new(&text)
    }
}

impl AsRef<str> for TreePath {
    fn as_ref(&self) -> &str {
        &self.0
    }
}

impl Borrow<str> for TreePath {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for TreePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(if self.is_root() { "." } else { &self.0 })
    }
}

impl fmt::Debug for TreePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
