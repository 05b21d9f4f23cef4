//! Trees whose files lie in a prefix or among the installed ones, and not in a store.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};

use super::{InstallError, within};
use crate::digest::FileId;
use crate::store::{Contents, make_writable, optional};
use crate::tree::{Entry, File, Mode, Tree};

pub(super) struct OnDisk(HashMap<FileId, PathBuf>);

impl Contents for OnDisk {
    fn path_of(&self, file: &File) -> PathBuf {
        self.0.get(&file.id).cloned().unwrap_or_default()
    }
}

impl OnDisk {
    pub fn of(tree: &Tree, directory: &Path) -> Self {
        Self(tree.files().map(|(path, file)| (file.id, directory.join(path.as_str()))).collect())
    }

    /// Those of `paths` that lie in `top`. Their ids stand for their paths, as their bytes are about to change.
    pub fn add_installed(&mut self, top: &Path, paths: &[PathBuf]) -> Result<Tree, InstallError> {
        let mut tree = Tree::default();
        for path in paths {
            // An install(CODE) may have removed it.
            let Some((name, found)) = within(path, top).zip(optional(fs_err::symlink_metadata(path))?) else {
                continue;
            };
            if found.is_symlink() {
                tree.insert(name, Entry::Symlink(fs_err::read_link(path)?.to_string_lossy().into_owned()))?;
            } else if found.is_file() {
                let id = blake3::hash(path.as_os_str().as_encoded_bytes()).into();
                self.0.insert(id, path.clone());
                tree.insert(name, Entry::File(File { id, size: found.len(), mode: Mode::Executable, mention: None }))?;
            }
        }
        Ok(tree)
    }

    /// Writes `tree` into `top`, beside the project's `own` files. Gives it less the links that a directory displaces.
    pub fn copy(&self, tree: &Tree, own: &Tree, top: &Path) -> Result<Tree, InstallError> {
        let mut written = Tree::default();
        for (name, entry) in tree.iter() {
            let path = top.join(name.as_str());
            match (entry, own.get(name)) {
                (Entry::Directory, _) => fs_err::create_dir_all(&path)?,
                // Such as a system's own `lib64`.
                (Entry::Symlink(_), _) if path.is_dir() && !path.is_symlink() => continue,
                (Entry::File(file), Some(Entry::File(_))) if hash(&path)? == hash(&self.path_of(file))? => {}
                (_, Some(other)) if other == entry => {}
                (_, Some(_)) => return Err(InstallError::Clash(name.clone())),
                (Entry::Symlink(target), None) => {
                    optional(fs_err::remove_file(&path))?;
                    link(target, &path)?;
                }
                (Entry::File(file), None) => {
                    // A running program keeps the old file.
                    optional(fs_err::remove_file(&path))?;
                    let mut output = fs_err::File::create_new(&path)?;
                    io::copy(fs_err::File::open(self.path_of(file))?.file_mut(), output.file_mut())?;
                    make_writable(&output, file.mode)?;
                }
            }
            written.insert(name.clone(), entry.clone())?;
        }
        Ok(written)
    }
}

fn hash(path: &Path) -> io::Result<blake3::Hash> {
    Ok(blake3::Hasher::new().update_reader(fs_err::File::open(path)?)?.finalize())
}

#[cfg(unix)]
fn link(target: &str, path: &Path) -> io::Result<()> {
    fs_err::os::unix::fs::symlink(target, path)
}

#[cfg(not(unix))]
fn link(_: &str, path: &Path) -> io::Result<()> {
    Err(io::Error::other(format!("{} would be a symlink, which Windows cannot hold", path.display())))
}
