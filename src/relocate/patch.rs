//! Writing the real prefix into the files that still name the build's.

use std::io::Write;
use std::path::Path;

use memchr::memmem;

use super::pieces::{Pieces, replace};
use super::unpadded::SEPARATORS;
use super::{MAX_PARSED_BYTES, PREFIX, RelocateError, cmake, pkgconfig, placeholder};
use crate::binary::debug_strings;
use crate::store::Contents;
use crate::tree::{File, Mention, TreePath};

/// Writes `file` as it must read in `prefix`, an absolute path. It fails if that is too long for a binary.
pub fn patch(
    contents: &dyn Contents,
    path: &TreePath,
    file: &File,
    prefix: &Path,
    output: &mut dyn Write,
) -> Result<(), RelocateError> {
    let failed = RelocateError::io(path);
    let mut new = prefix.as_os_str().as_encoded_bytes().to_vec();
    if cfg!(windows) {
        new = replace(&new, "\\", "/");
    }
    match file.mention {
        None => new = PREFIX.into(),
        Some(Mention::Binary) if new.len() > PREFIX.len() => {
            return Err(RelocateError::PrefixTooLong {
                path: path.clone(),
                room: PREFIX.len(),
                prefix: prefix.to_owned(),
            });
        }
        Some(Mention::Placeholder) => return placeholder::patch(contents, path, file, &new, output),
        // Slashes, not NULs: whatever follows stays in place, and so does a length compiled in.
        Some(Mention::Binary) => new.resize(PREFIX.len(), b'/'),
        Some(Mention::Text) if cmake::is_one(path) && file.size <= MAX_PARSED_BYTES => {
            return output.write_all(&cmake::patched(&contents.read(file)?, &new)).map_err(failed);
        }
        Some(Mention::Text) if pkgconfig::is_one(path) => new = pkgconfig::escaped(&new),
        Some(Mention::Text) if cfg!(windows) && file.size <= MAX_PARSED_BYTES => {
            let spell = |text: Vec<u8>, by: &&str| replace(&text, &PREFIX.replace('/', by), replace(&new, "/", by));
            return output.write_all(&SEPARATORS.iter().fold(contents.read(file)?, spell)).map_err(failed);
        }
        Some(Mention::Text) => {}
    }
    let mut pieces = Pieces::new(contents.open(file)?, file.size, PREFIX);
    let tables = match file.mention {
        Some(Mention::Binary) => debug_strings(contents.open(file)?).map_err(&failed)?,
        _ => Vec::new(),
    };
    let mut start = 0;
    while let Some(piece) = pieces.next().map_err(&failed)? {
        let mut patched = replace(piece, PREFIX, &new);
        for at in memmem::find_iter(piece, PREFIX).filter(|_| !tables.is_empty()) {
            let offset = start + at as u64;
            let table = tables.get(tables.partition_point(|table| table.end <= offset));
            let starts_string = at == 0 || piece[at - 1] == 0;
            if table.is_some_and(|table| table.start == offset || (table.start < offset && starts_string)) {
                drop_padding(&mut patched[at..], prefix.as_os_str().len());
            }
        }
        output.write_all(&patched).map_err(&failed)?;
        start += piece.len() as u64;
    }
    Ok(())
}

/// Repeats the rest of the string in the padding that follows its first `length` bytes, if it fits, so that
/// backtraces show a plain path. The old rest stays too: the linker may have made it serve as another string.
fn drop_padding(string: &mut [u8], length: usize) {
    let end = memchr::memchr(0, string).filter(|end| length + (end - PREFIX.len()) < PREFIX.len());
    end.into_iter().for_each(|end| string.copy_within(PREFIX.len()..=end, length));
}
