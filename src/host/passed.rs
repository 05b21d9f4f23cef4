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
pub(super) fn paths(store: &Store, project: &Path, passed: &Variables) -> Result<Vec<PassedPath>, StoreError> {
    let mut paths = Vec::new();
    for (variable, value) in passed {
        for named in std::env::split_paths(value).filter(|path| path.is_absolute() && path.parent().is_some()) {
            let Ok(real) = real_path(&named) else { continue };
            let contents = contents(store, project, &real)?;
            let [named, real] = [named, real].map(|path| path.to_string_lossy().into_owned());
            paths.push(PassedPath { variable: variable.clone(), named, real, contents });
        }
    }
    Ok(paths)
}

/// All that a job can reach from `top`, unless that is too much or holds the store.
fn list(store: &Store, project: &Path, top: &Path) -> Result<Option<Vec<PathBuf>>, StoreError> {
    let [store, state] = [store.root(), &project.join(".forge")].map(|path| real_path(path).unwrap_or_default());
    let (mut walk, mut paths) =
        (walkdir::WalkDir::new(top).follow_links(true).sort_by_file_name().into_iter(), Vec::new());
    while let Some(entry) = walk.next() {
        match entry {
            Ok(entry) => {
                let may_be_forge_s = entry.depth() == 0 || entry.path_is_symlink() || entry.file_name() == ".forge";
                match may_be_forge_s.then(|| real_path(entry.path()).ok()).flatten() {
                    Some(real) if store.starts_with(&real) => return Ok(None),
                    // forge itself writes there.
                    Some(real) if real == state && entry.depth() > 0 => walk.skip_current_dir(),
                    _ => paths.push(entry.into_path()),
                }
            }
            // A link that dangles or loops still has its text.
            Err(error) => {
                paths.extend(error.path().map(Path::to_owned));
                if_usable(top, "list", error.into_io_error().map_or(Ok(()), Err))?;
            }
        }
        if paths.len() > MAX_FILES {
            return Ok(None);
        }
    }
    Ok(Some(paths))
}

fn contents(store: &Store, project: &Path, top: &Path) -> Result<Option<Key>, StoreError> {
    let settled = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().saturating_sub(TICK);
    let Some(paths) = list(store, project, top)? else { return Ok(None) };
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
