//! Archives, read in one pass straight into an [`Import`].
//!
//! The format is told from the bytes, never from the name. Every name becomes a [`TreePath`]
//! before it is used, and nothing is laid out on disk, so no entry can reach outside its tree.
//! On success the input has been read to its end, so a checksum taken around it is complete.

mod compression;
mod conda;
mod deb;
mod error;
mod members;
mod postinst;
mod sieve;
mod stream;
mod tar;
#[cfg(test)]
mod tests;
mod zip;

use std::io::{self, Read};
use std::path::Path;

pub use compression::{decompress, is_compressed};
pub use deb::install;
pub use error::{ArchiveError, Fault};
pub use members::{Member, MemberKind};
pub use postinst::{Alternative, POSTINST, ScriptedLink, scripted_links};
pub use sieve::Sieve;

use crate::store::Import;
use crate::tree::Tree;
#[cfg(doc)]
use crate::tree::TreePath;
use compression::Compression;

/// What one archive may expand to. The largest ROCm and CUDA archives are a tenth of it.
pub const MAX_EXPANDED_BYTES: u64 = 256 << 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// Also wheels and nupkgs.
    Zip,
    Tar,
    Deb,
}

/// An archive's files. They are in the import, and stay only if a committed tree names them.
#[derive(Clone, Debug)]
pub struct Unpacked {
    /// For a deb, its payload.
    pub tree: Tree,
    pub format: Format,
    /// A deb's `control`, `postinst` and the like; empty for other formats.
    pub control: Tree,
}

/// How a zip spells its entries' names. This is all that an archive's own name decides, so it
/// belongs in the key of what is unpacked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Naming {
    Literal,
    /// As NuGet packages do.
    PercentEncoded,
}

impl Naming {
    /// What a file name, path or URL implies.
    pub fn of(name: &str) -> Self {
        let path = if name.contains("://") { name.split(['?', '#']).next().unwrap_or(name) } else { name };
        match path.rsplit_once('.') {
            Some((_, extension)) if extension.eq_ignore_ascii_case("nupkg") => Self::PercentEncoded,
            _ => Self::Literal,
        }
    }
}

impl std::fmt::Display for Naming {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Literal => "literal",
            Self::PercentEncoded => "percent-encoded",
        })
    }
}

/// Unpacks a zip, a tar or a deb. `name` is shown in errors, and gives the [`Naming`].
pub fn unpack(import: &Import, input: impl Read + Send, name: &str) -> Result<Unpacked, ArchiveError> {
    watching(input, name, |input| unpack_any(import, input, None, name))
}

/// Like [`unpack`], but a zip is read where it lies.
pub fn unpack_file(import: &Import, path: &Path, name: &str) -> Result<Unpacked, ArchiveError> {
    let file = fs_err::File::open(path).map_err(|error| ArchiveError::new(name, Fault::Input(error)))?;
    watching(file, name, |input| unpack_any(import, input, Some(path), name))
}

/// A conda package's files, with its description under `info/`.
pub fn unpack_conda(import: &Import, path: &Path, name: &str) -> Result<Tree, ArchiveError> {
    conda::read(import, path).map_err(|fault| ArchiveError::new(name, fault))
}

/// The members of an image layer, compressed or not, in order and as the tar states them: no
/// parent is implied and no link is followed. The caller checks the layer's digest, because a
/// layer need not mark its end.
pub fn tar_members(
    import: &Import,
    sieve: &Sieve,
    input: impl Read + Send,
    name: &str,
) -> Result<Vec<Member>, ArchiveError> {
    watching(input, name, |input| stream::read_ahead(input, |input| tar::read_rooted(import, sieve, input)))
}

/// A deb's payload. The caller checks the deb's hash, which may take reading on.
pub fn deb_payload(import: &Import, sieve: &Sieve, input: impl Read + Send, name: &str) -> Result<Tree, ArchiveError> {
    watching(input, name, |input| stream::read_ahead(input, |input| Ok(deb::read(import, sieve, input, name)?.tree)))
}

pub fn begins_as_deb(input: impl Read + Send) -> io::Result<bool> {
    Ok(stream::peek(input, deb::MAGIC.len())?.0.starts_with(deb::MAGIC))
}

/// Whether the file at `path` is a deb, by its first bytes.
pub fn is_deb(path: &Path) -> bool {
    fs_err::File::open(path).and_then(begins_as_deb).unwrap_or(false)
}

/// Tells a failure of the input, which a retry may mend, from the damage that it looks like to
/// a decoder.
fn watching<T>(
    input: impl Read + Send,
    name: &str,
    work: impl FnOnce(&mut (dyn Read + Send)) -> Result<T, Fault>,
) -> Result<T, ArchiveError> {
    let mut input = stream::Watched::new(input);
    let outcome = work(&mut input);
    outcome.map_err(|fault| ArchiveError::new(name, input.failure().map_or(fault, Fault::Input)))
}

fn unpack_any(
    import: &Import,
    input: &mut (dyn Read + Send),
    on_disk: Option<&Path>,
    name: &str,
) -> Result<Unpacked, Fault> {
    let (head, mut input) = stream::peek(input, tar::BLOCK)?;
    let plain = |members, format| Ok(Unpacked { tree: members::assemble(members)?, format, control: Tree::default() });
    if zip::begins(&head) && !tar::begins(&head) {
        let members = match on_disk {
            Some(path) => zip::read(import, path, name)?,
            None => zip::spool_and_read(import, &mut input, name)?,
        };
        return plain(members, Format::Zip);
    }
    stream::read_ahead(input, |input| {
        if head.starts_with(deb::MAGIC) {
            let unpacked = deb::read(import, &Sieve::All, input, name)?;
            io::copy(input, &mut io::sink())?;
            return Ok(unpacked);
        }
        // Compression has an end mark of its own, which shows that nothing was cut off.
        let end = if Compression::of(&head).is_some() { tar::End::Optional } else { tar::End::Required };
        match tar::read(import, input, end)? {
            members if members.is_empty() => Err(Fault::Empty),
            members => plain(members, Format::Tar),
        }
    })
}
