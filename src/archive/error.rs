//! What can be wrong with an archive.

use std::io::{self, ErrorKind};

use super::MAX_EXPANDED_BYTES;
use super::compression::WindowTooLarge;
use crate::report::errors;
use crate::store::StoreError;
use crate::tree::{TreeError, TreePath};

const FETCH_AGAIN: &str = "fetch it again; if it stays the same, the publisher's copy is bad";
const KEEP_WHOLE: &str = "repack it, or keep the file whole with `unpack = false`";

errors!(
    #[derive(Debug, thiserror::Error)]
    #[error("cannot unpack {name}: {fault}")]
    pub struct ArchiveError {
        pub name: String,
        pub fault: Fault,
    }
);

impl ArchiveError {
    pub(super) fn new(name: &str, fault: Fault) -> Self {
        Self { name: name.to_owned(), fault }
    }
}

errors!(
    #[derive(Debug, thiserror::Error)]
    pub enum Fault {
        /// The reader failed, with this very error. The archive may be sound.
        #[error(transparent)]
        Input(io::Error),
        #[error(transparent)]
        Store(StoreError),
        #[error("it is empty")]
        #[hint("check that the address or path names the archive")]
        Empty,
        #[error("it is an HTML page, not an archive")]
        #[hint("open the address in a browser; it may be a login, licence or error page")]
        Html,
        #[error("it is a Git LFS pointer, not the archive itself")]
        #[hint("run `git lfs pull`, or use the address that serves the file's contents")]
        LfsPointer,
        #[error("it is not a zip, a tar or a deb; it begins with `{0}`")]
        #[hint("to keep a file as it is, say `unpack = false`")]
        Unknown(String),
        #[error("it is cut short{}", at(.entry))]
        #[hint("{FETCH_AGAIN}")]
        Truncated { entry: Option<TreePath> },
        #[error("it is damaged{}: {why}", at(.entry))]
        #[hint("{FETCH_AGAIN}")]
        Damaged { entry: Option<TreePath>, why: String },
        #[error("`{entry}` {what}, which forge does not read")]
        #[hint("{KEEP_WHOLE}")]
        Unsupported { entry: String, what: String },
        #[error("{0}")]
        #[hint("{KEEP_WHOLE}")]
        Entry(#[from] TreeError),
        #[error("`{path}` would be written through `{link}`, a symlink that loops or leaves the tree")]
        #[hint("{KEEP_WHOLE}")]
        Escapes { path: TreePath, link: TreePath },
        #[error("`{path}` is a hard link to `{target}`, and no such file comes before it")]
        #[hint("{KEEP_WHOLE}")]
        BrokenHardLink { path: TreePath, target: TreePath },
        #[error(
            "it expands to more than {} GiB, which is forge's limit for one archive",
            MAX_EXPANDED_BYTES >> 30
        )]
        #[hint("split it")]
        TooLarge,
        #[error("{0}")]
        #[hint("{KEEP_WHOLE}")]
        Window(WindowTooLarge),
    }
);

fn at(entry: &Option<TreePath>) -> String {
    entry.as_ref().map(|path| format!(" at `{path}`")).unwrap_or_default()
}

impl Fault {
    pub(super) fn damaged(why: impl ToString) -> Self {
        Self::Damaged { entry: None, why: why.to_string() }
    }

    /// For bytes that begin no archive.
    pub(super) fn unrecognised(head: &[u8]) -> Self {
        let text = encoding_rs::UTF_8.decode(head).0.trim_start().to_ascii_lowercase();
        let marks = ["<!doctype html", "<html", "<head", "<body", "<title", "<meta", "<script", "<h1"];
        if text.starts_with('<') && marks.iter().any(|mark| text.contains(mark)) {
            Self::Html
        } else if text.starts_with("version https://git-lfs") {
            Self::LfsPointer
        } else {
            Self::Unknown(head[..head.len().min(40)].escape_ascii().to_string())
        }
    }

    /// Names the entry that was being read.
    pub(super) fn in_entry(mut self, path: &TreePath) -> Self {
        if let Self::Truncated { entry } | Self::Damaged { entry, .. } = &mut self {
            entry.get_or_insert_with(|| path.clone());
        }
        self
    }
}

/// For errors from decoding. The store's own come as [`StoreError`].
impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        match error.downcast() {
            Ok(window) => Self::Window(window),
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => Self::Truncated { entry: None },
            Err(error) => Self::damaged(error),
        }
    }
}

impl From<StoreError> for Fault {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::Input(error) => error.into(),
            other => Self::Store(other),
        }
    }
}
