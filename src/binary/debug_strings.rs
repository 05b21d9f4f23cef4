//! Where debug information keeps its strings.

use std::io::{self, Read, Seek};
use std::ops::Range;

use super::elf::sections;
use super::window::{Window, if_sound};

/// The tables of strings in a 64-bit ELF file, or in an archive of them. Only offsets lead into these, so
/// a string there may end early.
pub fn debug_strings(input: impl Read + Seek) -> io::Result<Vec<Range<u64>>> {
    let (mut window, mut tables) = (Window::new(input)?, Vec::new());
    let is_archive = if_sound(window.bytes(0, 8))?.is_some_and(|magic| magic == b"!<arch>\n");
    let mut starts = Vec::from_iter((!is_archive).then_some(0));
    if is_archive {
        if_sound(super::gpu::each_member(&mut window, |_, start| {
            starts.push(start);
            Ok(())
        }))?;
    }
    for start in starts {
        tables.extend(if_sound(sections(&mut window, start, &[".debug_str", ".debug_line_str"]))?.unwrap_or_default());
    }
    tables.sort_by_key(|table| table.start);
    Ok(tables)
}
