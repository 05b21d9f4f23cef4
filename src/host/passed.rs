//! The files that passed variables name. A host build can read them, so they count in its key.
//!
//! They are hashed by their contents, so that machines with the same files agree. A memo keeps the
//! hash for as long as no file shows a change.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::Serialize;

use super::{Variables, if_usable};
use crate::action::{PassedPath, key_of};
use crate::digest::Key;
use crate::parallel;
use crate::platform::real_path;
use crate::store::{Stamp, Store, StoreError, marks_of_change};
use crate::tree::Mode;

pub(super) const MAX_FILES: usize = 200_000;

/// Within one tick of a file system's clock, a file can change again and show nothing.
const TICK: Duration = Duration::from_secs(2);

/// One entry at or below the path.
#[derive(Serialize)]
struct Found {
    /// From the top.
    name: String,
    link: Option<String>,
    /// If it is a file or leads to one: its size and mtime, and when else it changed, its inode and its mode.
    file: Option<(Stamp, (Duration, u64, u32))>,
    #[serde(skip)]
    path: PathBuf,
}

/// Those that exist, in the order of the variables.
pub(super) fn paths(store: &Store, passed: &Variables) -> Result<Vec<PassedPath>, StoreError> {
    let mut paths = Vec::new();
    for (variable, value) in passed {
        for named in std::env::split_paths(value).filter(|path| path.is_absolute() && path.parent().is_some()) {
            let Ok(real) = real_path(&named) else { continue };
            let contents = contents(store, &real)?;
            let [named, real] = [named, real].map(|path| path.to_string_lossy().into_owned());
            paths.push(PassedPath { variable: variable.clone(), named, real, contents });
        }
    }
    Ok(paths)
}

fn contents(store: &Store, top: &Path) -> Result<Option<Key>, StoreError> {
    let settled = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().saturating_sub(TICK);
    if real_path(store.root()).is_ok_and(|store| store.starts_with(top)) {
        return Ok(None);
    }
    let (walk, mut paths) = (walkdir::WalkDir::new(top).sort_by_file_name().into_iter(), Vec::new());
    // forge itself writes to `.forge`.
    for entry in walk.filter_entry(|entry| entry.depth() == 0 || entry.file_name() != ".forge") {
        let entry = entry.map_err(|error| error.into_io_error().unwrap_or_else(|| std::io::ErrorKind::NotFound.into()));
        paths.extend(if_usable(top, "list", entry)?.map(walkdir::DirEntry::into_path));
        if paths.len() > MAX_FILES {
            return Ok(None);
        }
    }
    let found = parallel::compute(&paths, |path| look_at(top, path));
    let memo = key_of("passed path", &(top.to_string_lossy(), &found));
    if let Some(known) = store.memo(memo).and_then(|bytes| bytes.try_into().ok()) {
        return Ok(Some(Key::from_bytes(known)));
    }
    let hash = |found: &Found| {
        let Some((_, (_, _, mode))) = found.file else { return Ok(None) };
        let read = |file| Ok(Key::from(blake3::Hasher::new().update_reader(file)?.finalize()));
        let hash = if_usable(&found.path, "read", std::fs::File::open(&found.path).and_then(read))?;
        Ok(hash.map(|hash| (hash, Mode::from_unix(mode) == Mode::Executable)))
    };
    let hashes = parallel::compute(&found, hash).into_iter().collect::<Result<Vec<_>, StoreError>>()?;
    let key = key_of("contents", &Vec::from_iter(found.iter().map(|found| (&found.name, &found.link)).zip(hashes)));
    if found.iter().filter_map(|found| found.file).all(|(_, (changed, ..))| changed < settled) {
        store.set_memo(memo, key.as_bytes()).ok();
    }
    Ok(Some(key))
}

fn look_at(top: &Path, path: &Path) -> Found {
    let text = |path: &Path| path.to_string_lossy().into_owned();
    let metadata = std::fs::metadata(path).ok().filter(std::fs::Metadata::is_file);
    Found {
        name: text(path.strip_prefix(top).unwrap_or(path)),
        link: std::fs::read_link(path).ok().map(|target| text(&target)),
        file: metadata.and_then(|metadata| Some((Stamp::of(&metadata).ok()?, marks_of_change(path, &metadata)?))),
        path: path.to_owned(),
    }
}
