//! A cache in a directory, which other machines and users may share. An object appears by
//! rename, after it is on the disk; no lock is needed, so any shared mount will do.

use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

use super::{Backend, Body, Inventory, Listed, Peek};
use crate::cache::CacheError;
use crate::report::message;
use crate::store::{hand_over, make_directories, naming, optional};

/// Begins the name of an object that is still being written, or whose writer was killed.
pub const UNFINISHED: &str = ".forge-unfinished-";

pub struct Directory(pub PathBuf);

impl Directory {
    fn open(&self, name: &str) -> io::Result<Option<fs_err::File>> {
        let path = self.0.join(name);
        // Opening a pipe would wait for ever.
        let is_file = optional(fs_err::metadata(&path))?.is_some_and(|metadata| metadata.is_file());
        if is_file { optional(fs_err::File::open(path)) } else { Ok(None) }
    }

    fn write(&self, name: &str, source: &Path) -> io::Result<()> {
        make_directories(&self.0)?;
        let create = |path: &Path| fs_err::File::create_new(path);
        let (mut draft, path) =
            tempfile::Builder::new().prefix(UNFINISHED).rand_bytes(16).make_in(&self.0, create)?.into_parts();
        io::copy(fs_err::File::open(source)?.file_mut(), draft.file_mut())
            .map_err(|error| naming(&path, "write", error))?;
        hand_over(&path);
        share(&draft, &self.0)?;
        draft.sync_all()?;
        drop(draft);
        fs_err::rename(&path, self.0.join(name))?;
        sync_names(&self.0)
    }

    fn entries(&self) -> io::Result<Vec<Listed>> {
        let mut listed = Vec::new();
        for entry in optional(fs_err::read_dir(&self.0))?.into_iter().flatten() {
            let entry = entry?;
            if let (Ok(name), Some(metadata)) = (entry.file_name().into_string(), optional(entry.metadata())?)
                && metadata.is_file()
            {
                listed.push(Listed { name, size: metadata.len(), written: metadata.modified()? });
            }
        }
        Ok(listed)
    }
}

impl Backend for Directory {
    fn get(&self, name: &str) -> Result<Option<Body<'_>>, CacheError> {
        Ok(self.open(name).map_err(CacheError::refused)?.map(|file| Box::new(file) as Body))
    }

    fn peek(&self, name: &str, count: u64) -> Result<Option<Peek>, CacheError> {
        let peek = |file: fs_err::File| {
            let mut peek = Peek { size: file.metadata()?.len(), start: Vec::new() };
            file.take(count).read_to_end(&mut peek.start).map(|_| peek)
        };
        self.open(name).and_then(|file| file.map(peek).transpose()).map_err(CacheError::refused)
    }

    fn put(&self, name: &str, source: &Path) -> Result<(), CacheError> {
        self.write(name, source).map_err(|error| match error.kind() {
            ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem => CacheError::Refused(
                message!("{error}").hint("let this user write to the directory, or set `push = false` for the cache"),
            ),
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded => {
                CacheError::Refused(message!("{error}").hint("prune the cache, and push again"))
            }
            _ => CacheError::refused(error),
        })
    }

    fn inventory(&self) -> Option<&dyn Inventory> {
        Some(self)
    }
}

impl Inventory for Directory {
    fn list(&self) -> Result<Vec<Listed>, CacheError> {
        self.entries().map_err(CacheError::refused)
    }

    fn delete(&self, name: &str) -> Result<(), CacheError> {
        optional(fs_err::remove_file(self.0.join(name))).map(drop).map_err(CacheError::refused)
    }
}

/// Lets whoever can read the directory read the file, whatever this user's umask and group are.
#[cfg(unix)]
fn share(file: &fs_err::File, directory: &Path) -> io::Result<()> {
    use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
    let directory = fs_err::metadata(directory)?;
    // Some mounts have fixed owners and modes, and a user may not be in the directory's group.
    fchown(file.file(), None, Some(directory.gid())).ok();
    file.set_permissions(PermissionsExt::from_mode(0o600 | (directory.mode() & 0o044))).ok();
    Ok(())
}

#[cfg(not(unix))]
fn share(_: &fs_err::File, _: &Path) -> io::Result<()> {
    Ok(())
}

/// Puts a rename on the disk, where the system and the mount have a call for that.
fn sync_names(directory: &Path) -> io::Result<()> {
    if !cfg!(unix) {
        return Ok(());
    }
    match fs_err::File::open(directory)?.sync_all() {
        Err(error) if matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::Unsupported) => Ok(()),
        other => other,
    }
}
