//! A layer, in memory, that gives a checkout's files ordinary modes. Each stand-in has a size and a
//! mode but no bytes, and an overlay reads those from the checkout. Linux lets an ordinary user mount
//! that from 6.16.

use std::fs::{self, OpenOptions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;

use rustix::fs::{XattrFlags, fsetxattr};

/// Fills `layer` for the directory `inside` of a checkout, which is `/` at the top. The umask is 022.
pub(super) fn make(checkout: &Path, layer: &Path, inside: &Path) -> io::Result<()> {
    for entry in fs::read_dir(checkout)? {
        let entry = entry?;
        let (name, original) = (entry.file_name(), entry.metadata()?);
        let (path, inside) = (layer.join(&name), inside.join(&name));
        if original.is_dir() {
            fs::create_dir(&path)?;
            make(&entry.path(), &path, &inside)?;
        } else if original.is_symlink() {
            std::os::unix::fs::symlink(fs::read_link(entry.path())?, path)?;
        } else {
            let mode = if original.mode() & 0o100 == 0 { 0o644 } else { 0o755 };
            let made = OpenOptions::new().write(true).create_new(true).mode(mode).open(path)?;
            made.set_len(original.len())?;
            fsetxattr(&made, "user.overlay.metacopy", &[], XattrFlags::empty())?;
            fsetxattr(&made, "user.overlay.redirect", inside.as_os_str().as_bytes(), XattrFlags::empty())?;
            made.set_modified(original.modified()?)?;
        }
    }
    Ok(())
}
