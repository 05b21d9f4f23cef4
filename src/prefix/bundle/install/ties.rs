//! Finding the installed files that would still look for something in the prefix.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use super::InstallError;
use crate::binary::scan;
use crate::platform::with_own_separators;
use crate::relocate::is_source_code;

/// `spellings` are the prefix's paths.
pub(super) fn refuse(paths: impl Iterator<Item = PathBuf>, spellings: &[String]) -> Result<(), InstallError> {
    // The other prefixes of the project are no better.
    let widened = spellings
        .iter()
        .map(|it| it.rsplit_once('/').filter(|(up, _)| up.ends_with("/.forge")).map_or(&**it, |it| it.0));
    let needles = BTreeSet::from_iter(widened.flat_map(|it| [it.to_owned(), with_own_separators(it)]));
    let mut tied = Vec::new();
    for path in BTreeSet::from_iter(paths) {
        let target = std::fs::read_link(&path).ok().filter(|to| needles.iter().any(|it| to.starts_with(it)));
        let named = match target {
            Some(target) => Some(target.display().to_string()),
            None if path.is_file() => first_mention(&path, &needles)?,
            None => None,
        };
        tied.extend(named.map(|named| format!("{}: {named}", path.display())));
    }
    if tied.is_empty() { Ok(()) } else { Err(InstallError::Tied(tied)) }
}

/// A binary's notes on how it was made do not count: a header's name in an assertion, the directories in its
/// debug information, and the command that nvcc linked it with.
fn first_mention(path: &Path, places: &BTreeSet<String>) -> io::Result<Option<String>> {
    let needles = Vec::from_iter(places.iter().map(String::as_str).chain([".debug_"]));
    let (mut certain, mut unless_debug, mut has_debug) = (None, None, false);
    scan(fs_err::File::open(path)?, &needles, |index, before, from| {
        let is_binary = before.contains(&0) || from.contains(&0);
        if index == places.len() {
            has_debug |= is_binary;
            return;
        }
        let rest = from.get(needles[index].len()..).unwrap_or_default();
        let rest = rest.split(|byte| *byte <= b' ' || b"\"':;)".contains(byte)).next().unwrap_or_default();
        if rest.first().is_some_and(|next| !b"/\\".contains(next)) {
            return;
        }
        let rest = String::from_utf8_lossy(rest);
        let names = Vec::from_iter(rest.split(['/', '\\']).filter(|name| !name.is_empty()));
        let before = before.strip_suffix(b"\"").unwrap_or(before).trim_ascii_end();
        let is_header = names.contains(&"include") || before.ends_with(b"sysroot=");
        if is_binary && (before.ends_with(b"-L") || (is_header && is_source_code(&rest))) {
            return;
        }
        let slot = if is_header { &mut unless_debug } else { &mut certain };
        slot.get_or_insert_with(|| format!("{}/{}", needles[index], names.join("/")));
    })?;
    Ok(certain.or(unless_debug.filter(|_| !has_debug)))
}
