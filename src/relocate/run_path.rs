//! RUNPATH and RPATH, overwritten where they stand.

use super::pieces::Edit;
use super::roots::{Roots, Standard};
use super::{PREFIX, in_prefix, is_temporary, way_to};
use crate::binary::RunPath;
use crate::tree::TreePath;

/// `None` if the run path is right as it is. `first_symbol` is asked only if the new one comes near its end.
pub(super) fn relative(
    old: &RunPath,
    file: &TreePath,
    built_at: &str,
    roots: &Roots,
    first_symbol: impl Fn() -> Option<usize>,
) -> Option<Edit> {
    // No symbol's name holds a slash, so what is left up to the last one is wiped, and the rest stays.
    let last_slash = memchr::memrchr(b'/', &old.bytes).unwrap_or(0);
    let fits = |new: &Vec<u8>| {
        new.len() <= last_slash
            || (new.len() <= old.bytes.len() && first_symbol().is_none_or(|start| new.len() < start))
    };
    // Only the prefix's padding is sure to leave room, so the second try leaves vendors' roots be.
    let fitting = |roots| Some(entries(old, file, built_at, roots)).filter(fits);
    let new = fitting(Some(roots)).or_else(|| fitting(None)).filter(|new| *new != old.bytes)?;

    let mut bytes = old.bytes.clone();
    bytes[..last_slash].fill(b'X');
    bytes[..new.len()].copy_from_slice(&new);
    if let Some(end) = bytes.get_mut(new.len()) {
        *end = 0;
    }
    Some(Edit { offset: old.offset, bytes })
}

fn entries(old: &RunPath, file: &TreePath, built_at: &str, roots: Option<&Roots>) -> Vec<u8> {
    let is_gone = |entry| is_temporary(entry, built_at) || is_temporary(entry, PREFIX);
    let mut kept: Vec<Vec<u8>> = vec![];
    for entry in own_first(old, built_at) {
        let entry = match str::from_utf8(entry) {
            Ok(entry) if is_gone(entry) || entry.trim_end_matches('/').ends_with("/stubs") => continue,
            Ok(entry) => {
                let place = in_prefix(entry, built_at).map(str::to_owned);
                match place.or_else(|| roots?.place(entry, Standard::Host)).map(|place| way_to(&place, file)) {
                    Some(way) if way == "." => b"$ORIGIN".to_vec(),
                    Some(way) => format!("$ORIGIN/{way}").into_bytes(),
                    None => entry.into(),
                }
            }
            Err(_) => entry.to_vec(),
        };
        if !kept.contains(&entry) {
            kept.push(entry);
        }
    }
    // Older loaders take an empty run path for the working directory.
    if kept.is_empty() && old.bytes.len() >= "$ORIGIN".len() {
        return b"$ORIGIN".to_vec();
    }
    kept.join(&b':')
}

/// forge's flags name the prefix's directories of libraries before a project can name its own. Those
/// then go behind the last directory that the project ships.
fn own_first<'a>(old: &'a RunPath, built_at: &str) -> Vec<&'a [u8]> {
    let place = |entry: &'a [u8]| str::from_utf8(entry).ok().and_then(|entry| in_prefix(entry, built_at));
    let is_shared = |entry: &&'a [u8]| {
        let directory = place(entry).map(|place| place.strip_prefix("usr/").unwrap_or(place));
        directory
            .is_some_and(|it| it == "lib" || it == "lib64" || (it.starts_with("lib/") && it.ends_with("-linux-gnu")))
    };
    let mut entries: Vec<_> = old.entries().collect();
    let is_own = |entry: &&'a [u8]| !is_shared(entry) && (place(entry).is_some() || entry.starts_with(b"$"));
    if let Some(last) = entries.iter().rposition(is_own) {
        entries[..=last].sort_by_key(is_shared);
    }
    entries
}
