//! The text files that stand in for libraries: `GROUP ( /lib/libq.so.1 )`.
//!
//! Linkers look for a relative name beside the script first, and put no sysroot before it.

use super::pieces::contains;
use super::{PREFIX, inside, way_to};
use crate::tree::TreePath;

pub(super) fn is_one(path: &TreePath, text: &[u8]) -> bool {
    let name = path.file_name();
    ([".so", ".a", ".ld", ".lds"].iter().any(|ending| name.ends_with(ending)) || name.contains(".so."))
        && (contains(text, "GROUP") || contains(text, "INPUT"))
}

pub(super) fn relative(text: &[u8], script: &TreePath) -> Vec<u8> {
    let is_separator = |byte: &u8| byte.is_ascii_whitespace() || b"(),\"".contains(byte);
    let mut output = Vec::with_capacity(text.len());
    let mut previous: &[u8] = b"";
    for token in text.split_inclusive(is_separator) {
        let (word, separator) = token.split_at(token.len() - usize::from(token.last().is_some_and(is_separator)));
        match str::from_utf8(word).ok().and_then(|word| inside(word, PREFIX)) {
            // A search directory is relative to where the linker runs.
            Some(place) if previous != b"SEARCH_DIR" => output.extend(way_to(place, script).bytes()),
            _ => output.extend(word),
        }
        output.extend(separator);
        if !word.is_empty() {
            previous = word;
        }
    }
    output
}
