//! A tree as a layer: a compressed tar, whose bytes depend on the tree alone.

use std::collections::HashMap;
use std::io::{self, BufWriter, Read, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::ImageError;
use super::gzip::Gzip;
use crate::digest::{Checksum, FileId, Sha256Writer};
use crate::report::{Progress, ProgressReader};
use crate::store::{Contents, FIXED_MTIME};
use crate::tree::{Entry, File, Mode, Tree, TreePath};

/// A file this large is written once, and its copies as hard links. Smaller ones may be meant for editing.
const LINKED_BYTES: u64 = 1 << 20;

/// Trees hold no such modes, and a root file system is broken or unsafe without them.
const SPECIAL_MODES: [(&str, u32); 10] = [
    ("tmp", 0o1777),
    ("var/tmp", 0o1777),
    ("run/lock", 0o1777),
    ("root", 0o700),
    ("etc/ssl/private", 0o700),
    ("etc/shadow", 0o600),
    ("etc/shadow-", 0o600),
    ("etc/gshadow", 0o600),
    ("etc/gshadow-", 0o600),
    ("etc/sudoers", 0o440),
];

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Packed {
    pub digest: Checksum,
    pub size: u64,
    /// The digest of the tar itself.
    pub diff_id: Checksum,
}

pub(super) fn pack(
    contents: &dyn Contents,
    tree: &Tree,
    path: &Path,
    progress: &dyn Progress,
) -> Result<Packed, ImageError> {
    let file = Sha256Writer::new(BufWriter::new(fs_err::File::create(path)?));
    let mut archive = tar::Builder::new(Sha256Writer::new(Gzip::new(file)?));
    let mut written = HashMap::<&File, &TreePath>::new();
    for (name, entry) in tree.iter() {
        let mode = SPECIAL_MODES.iter().find(|(special, _)| *special == name.as_str()).map(|(_, mode)| *mode);
        let header = |kind, usual| header(kind, mode.unwrap_or(usual), 0);
        match entry {
            Entry::Directory => {
                archive.append_data(&mut header(tar::EntryType::Directory, 0o755), name.as_str(), io::empty())?
            }
            Entry::Symlink(target) => {
                archive.append_link(&mut header(tar::EntryType::Symlink, 0o777), name.as_str(), target)?
            }
            Entry::File(file) => {
                let usual = if file.mode == Mode::Executable { 0o755 } else { 0o644 };
                if let Some(first) = written.get(file) {
                    archive.append_link(&mut header(tar::EntryType::Link, usual), name.as_str(), first.as_str())?;
                    progress.advance(file.size);
                    continue;
                }
                let mut header = header(tar::EntryType::Regular, usual);
                header.set_size(file.size);
                let input = ProgressReader::new(contents.open(file)?.take(file.size), progress);
                let mut input = Hashed(input, blake3::Hasher::new());
                archive.append_data(&mut header, name.as_str(), io::BufReader::with_capacity(1 << 18, &mut input))?;
                // Root can write to the store through a prefix's hard link.
                if FileId::from(input.1.finalize()) != file.id {
                    return Err(ImageError::Damaged(format!("/{name}")));
                }
                written.extend((file.size >= LINKED_BYTES).then_some((file, name)));
            }
        }
    }
    let (gzip, diff_id) = archive.into_inner()?.finish();
    let (mut file, digest) = gzip.finish()?.finish();
    file.flush()?;
    drop(file);
    Ok(Packed { digest, size: fs_err::metadata(path)?.len(), diff_id })
}

/// Of root, and with the time of every stored file.
pub(super) fn header(kind: tar::EntryType, mode: u32, size: u64) -> tar::Header {
    let mut header = tar::Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_size(size);
    header.set_mtime(FIXED_MTIME);
    header.set_uid(0);
    header.set_gid(0);
    header
}

struct Hashed<R>(R, blake3::Hasher);

impl<R: Read> Read for Hashed<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|count| _ = self.1.update(&buffer[..*count]))
    }
}
