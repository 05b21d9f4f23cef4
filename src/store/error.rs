//! What goes wrong with a store.

use std::io::{self, ErrorKind};
use std::path::PathBuf;

use bytesize::ByteSize;

use super::disk;
use super::layout::FORMAT;
use crate::tree::TreeError;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    /// The store's own files; the message names the path.
    #[error("{0}{hint}", hint = hint(.0))]
    Io(#[from] io::Error),
    /// What was being imported could not be read. The store is not at fault.
    #[error(transparent)]
    Input(io::Error),
    #[error(transparent)]
    Tree(#[from] TreeError),
    #[error(
        "the store at {} has format {found}, and this forge reads format {FORMAT}\n\
         hint: upgrade forge, or set FORGE_STORE to another directory",
        root.display()
    )]
    Format { root: PathBuf, found: String },
    #[error(
        "{} is not a store, and forge would remove what its `{name}` holds\n\
         hint: give the store a directory of its own, with FORGE_STORE or `store` in forge.toml",
        root.display()
    )]
    Occupied { root: PathBuf, name: &'static str },
    #[error(
        "{} does not hold a store's version\n\
         hint: if it is damaged, empty it; if the directory is not a store, set FORGE_STORE to another",
        .0.display()
    )]
    Marker(PathBuf),
    #[error(
        "{what} is {}, and the disk of the store at {} has {} free\n\
         hint: free some space, with `forge gc` for one, or set FORGE_STORE to a directory on a larger disk",
        ByteSize(*bytes),
        root.display(),
        ByteSize(*free)
    )]
    NoRoom { what: String, bytes: u64, root: PathBuf, free: u64 },
    #[error("{} changed after it was stored\nhint: run `forge verify --repair`", .0.display())]
    Damaged(PathBuf),
}

fn hint(error: &io::Error) -> &'static str {
    match error.kind() {
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => {
            "\nhint: free some space, with `forge gc` for one, and run the command again"
        }
        ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem => disk::DENIED_HINT,
        ErrorKind::FileTooLarge => "\nhint: raise the limit on a file's size, which `ulimit -f` shows",
        ErrorKind::ResourceBusy => "\nhint: close the program that is using it",
        _ => "",
    }
}
