//! What goes wrong with a store.

use std::io::{self, ErrorKind};
use std::path::PathBuf;

use bytesize::ByteSize;

use super::layout::FORMAT;
use super::{Need, disk, room};
use crate::digest::TreeId;
use crate::report::errors;
use crate::tree::TreeError;

errors!(
    #[derive(Debug, thiserror::Error)]
    pub enum StoreError {
        /// The store's own files; the message names the path.
        #[error("{0}")]
        #[hints_of(remedy)]
        Io(#[from] io::Error),
        /// What was being imported could not be read. The store is not at fault.
        #[error(transparent)]
        Input(io::Error),
        #[error(transparent)]
        Tree(#[from] TreeError),
        #[error("the store at {} has format {found}, and this forge reads format {FORMAT}", root.display())]
        #[hint("upgrade forge, or set FORGE_STORE to another directory")]
        Format { root: PathBuf, found: String },
        #[error("{} is not a store, and forge would remove what its `{name}` holds", root.display())]
        #[hint("give the store a directory of its own, with FORGE_STORE or `store` in forge.toml")]
        Occupied { root: PathBuf, name: &'static str },
        #[error("the store at {} belongs to user {user}, who could not use what root wrote there", root.display())]
        #[hint("run forge as that user, or set FORGE_STORE to a directory of root's own")]
        Foreign { root: PathBuf, user: u32 },
        #[error("{} does not hold a store's version", .0.display())]
        #[hint("if it is damaged, empty it; if the directory is not a store, set FORGE_STORE to another")]
        Marker(PathBuf),
        #[error("{what} needs {need}, and the disk of the store at {} has {} free", root.display(), ByteSize(*free))]
        #[hint("{}", room::remedy(root))]
        NoRoom { what: String, need: Need, root: PathBuf, free: u64 },
        #[error("{} changed after it was stored", .0.display())]
        #[hint("run `forge verify --repair`")]
        Damaged(PathBuf),
        #[error("the store lacks the tree {0}, or some of its files")]
        #[hint("run the command again")]
        Absent(TreeId),
    }
);

fn remedy(error: &io::Error) -> Option<&'static str> {
    Some(match error.kind() {
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => {
            "free some space, with `forge gc` for one, and run the command again"
        }
        ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem => disk::DENIED_HINT,
        ErrorKind::FileTooLarge => "raise the limit on a file's size, which `ulimit -f` shows",
        ErrorKind::ResourceBusy => "close the program that is using it",
        _ => return None,
    })
}
