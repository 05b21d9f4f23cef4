//! The hash of its own bytes that a linker leaves in an ELF file.

use std::io::{self, Read, Seek};
use std::ops::Range;

use super::elf::sections;
use super::window::{Window, if_sound};

/// A note's two sizes, its type and `GNU\0`.
const HEADER_BYTES: u64 = 16;
const MAX_BYTES: u64 = 64;

/// Where the build id of a 64-bit file lies, unless it has or names debug information, which the id
/// may tie to another file.
pub fn untied_build_id(input: impl Read + Seek) -> io::Result<Option<Range<u64>>> {
    let mut window = Window::new(input)?;
    let mut find = |names| if_sound(sections(&mut window, 0, names)).map(Option::unwrap_or_default);
    let (notes, debug) = (find(&[".note.gnu.build-id"][..])?, find(&[".debug_info", ".gnu_debuglink"])?);
    let id = notes.first().filter(|_| debug.is_empty()).map(|note| note.start.saturating_add(HEADER_BYTES)..note.end);
    Ok(id.filter(|id| !id.is_empty() && id.end - id.start <= MAX_BYTES))
}
