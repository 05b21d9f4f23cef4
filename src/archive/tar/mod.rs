//! Tars, as a pipeline: one thread decompresses, the caller's parses and writes the large files,
//! and a few more write the small ones, whose cost is in creating them.

mod header;
mod sparse;
mod writers;

use std::collections::HashSet;
use std::io::{self, BufRead, Read};

use ::tar::EntryType;

use super::members::{self, Member, MemberKind};
use super::stream::{self, Exactly};
use super::{Fault, MAX_EXPANDED_BYTES, Sieve, decompress};
use crate::store::Import;
use crate::tree::{Entry, Mode, Tally, TreeError, TreePath};
pub(super) use header::begins;
use header::{Headers, Stated};
use writers::Writers;

pub(super) const BLOCK: usize = 512;

/// Whether the tar must mark its end. `umoci insert`, for one, stops at the last file's last byte.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum End {
    Required,
    /// Something else shows that the tar is whole.
    Optional,
}

/// What becomes of a name that begins with `/`.
#[derive(Clone, Copy)]
enum Absolute {
    Refused,
    /// The tar is a root file system, so the name is already inside it.
    Rooted,
}

impl Absolute {
    fn path(self, name: &[u8]) -> Result<TreePath, TreeError> {
        let slashes = name.iter().take_while(|byte| **byte == b'/').count();
        TreePath::from_bytes(if matches!(self, Self::Rooted) || name == b"/" { &name[slashes..] } else { name })
    }
}

/// Reads a tar, compressed or not, and whatever follows it in `input`.
pub(super) fn read(import: &Import, input: impl Read + Send, end: End) -> Result<Vec<Member>, Fault> {
    read_members(import, &Sieve::All, input, end, Absolute::Refused)
}

/// The same for an image's layer or a deb's part. Bazel and ko, among others, write names from `/`.
pub(super) fn read_rooted(import: &Import, sieve: &Sieve, input: impl Read + Send) -> Result<Vec<Member>, Fault> {
    read_members(import, sieve, input, End::Optional, Absolute::Rooted)
}

fn read_members(
    import: &Import,
    sieve: &Sieve,
    input: impl Read + Send,
    end: End,
    absolute: Absolute,
) -> Result<Vec<Member>, Fault> {
    let mut bounded = decompress(input).take(MAX_EXPANDED_BYTES);
    let members = stream::read_ahead(&mut bounded, |input| {
        std::thread::scope(|scope| {
            let mut writers = Writers::new(import, scope);
            let parser = Parser { import, sieve, absolute, members: vec![], skipped: HashSet::new(), expanded: 0 };
            let outcome = parser.parse(input, end, &mut writers);
            let written = writers.finish()?;
            let mut members = outcome?;
            for (index, file) in written {
                members[index].kind = MemberKind::Entry(Entry::File(file));
            }
            // The decompressor's check comes after the tar's end.
            io::copy(input, &mut io::sink())?;
            Ok(members)
        })
    });
    if bounded.limit() == 0 { Err(Fault::TooLarge) } else { members }
}

struct Parser<'a> {
    import: &'a Import<'a>,
    sieve: &'a Sieve<'a>,
    absolute: Absolute,
    members: Vec<Member>,
    /// Devices and FIFOs, whose hard links are skipped with them.
    skipped: HashSet<TreePath>,
    expanded: u64,
}

impl Parser<'_> {
    fn parse(mut self, input: &mut impl BufRead, end: End, writers: &mut Writers) -> Result<Vec<Member>, Fault> {
        let mut headers = Headers::new(end, self.absolute);
        let mut tally = Tally::default();
        while let Some(stated) = headers.next(input)? {
            tally.add(stated.path.as_str().len() + stated.link.len())?;
            let (path, size) = (stated.path.clone(), stated.size);
            let mut data = Exactly::new(&mut *input, size);
            let kind = self.member(stated, &mut data, writers).map_err(|fault| fault.in_entry(&path))?;
            data.skip().and_then(|()| headers.skip_padding(input, size)).map_err(|e| Fault::from(e).in_entry(&path))?;
            match kind {
                Some(kind) => {
                    self.skipped.remove(&path);
                    self.members.push(Member { path, kind });
                }
                None => drop(self.skipped.insert(path)),
            }
        }
        Ok(self.members)
    }

    fn member(
        &mut self,
        stated: Stated,
        data: &mut impl Read,
        writers: &mut Writers,
    ) -> Result<Option<MemberKind>, Fault> {
        let entry = match stated.kind {
            EntryType::Directory => Entry::Directory,
            EntryType::Symlink => members::symlink(&stated.path, stated.link)?,
            EntryType::Link => {
                let target = self.absolute.path(&stated.link)?;
                return Ok((!self.skipped.contains(&target)).then_some(MemberKind::HardLink(target)));
            }
            EntryType::Char | EntryType::Block | EntryType::Fifo => return Ok(None),
            other if other.as_byte() == b'M' => {
                let what = "is continued from another volume".to_owned();
                return Err(Fault::Unsupported { entry: stated.path.to_string(), what });
            }
            // POSIX has a type that the reader does not know taken for a file.
            _ => self.file(stated, data, writers)?,
        };
        Ok(Some(MemberKind::Entry(entry)))
    }

    fn file(&mut self, stated: Stated, data: &mut impl Read, writers: &mut Writers) -> Result<Entry, Fault> {
        let mode = Mode::from_unix(stated.mode);
        let size = stated.sparse.as_ref().map_or(stated.size, |map| map.size);
        self.expanded = self.expanded.saturating_add(size);
        if self.expanded > MAX_EXPANDED_BYTES {
            return Err(Fault::TooLarge);
        }
        let is_admitted = self.sieve.admits(&stated.path, size);
        Ok(Entry::File(match stated.sparse {
            Some(map) if !is_admitted => self.sieve.examine(self.import, map.expand(data)?, size, mode)?,
            None if !is_admitted => self.sieve.examine(self.import, data, size, mode)?,
            Some(map) => self.import.add(map.expand(data)?, mode)?,
            None if stated.size > writers::SMALL_FILE_BYTES => self.import.add(data, mode)?,
            None => {
                writers.queue(self.members.len(), data, stated.size as usize, mode)?;
                // Holds the member's place until a writer has the file's id.
                return Ok(Entry::Directory);
            }
        }))
    }
}
