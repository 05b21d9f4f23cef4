//! `path` sources: an archive, a single file or a directory of this machine.
//!
//! A memo keeps the last tree, and a stamp of each file in it. A file whose stamp is the same is
//! not read again, so an unchanged source costs one walk and writes nothing.

mod origin;
mod working_copy;

use std::collections::BTreeMap;
use std::fs::Metadata;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

pub use origin::{PathSource, Reading, package};
pub use working_copy::WorkingCopy;

use super::Handling;
use super::checkout::{Checkouts, Tracked};
use crate::archive::{self, ArchiveError, Format, ScriptedLink};
use crate::digest::{Fields, TreeId};
use crate::report::errors;
use crate::source::SkippedLinks;
use crate::store::{Contents, Import, Store, StoreError, StoredTree};
use crate::tree::{Entry, Links, MAX_ENTRIES, Mode, Tree, TreeError, TreePath};

/// Within one tick of the file system's clock, a file can change again and keep its stamp.
const FINE_TICK: Duration = Duration::from_millis(20);
/// For file systems that keep whole seconds, or every other one.
const COARSE_TICK: Duration = Duration::from_secs(2);

errors!(
    #[derive(Debug, thiserror::Error)]
    pub enum PathError {
        #[error("{0}")]
        #[hint("a source's `path` is relative to its recipe")]
        Unreadable(std::io::Error),
        #[error("{} is neither a file nor a directory", .0.display())]
        #[hint("name an archive, a file or a directory")]
        Special(PathBuf),
        #[error("{0}")]
        #[hint("make it readable, or list it in a .gitignore")]
        Walk(#[from] ignore::Error),
        #[error("cannot import {}: {error}", path.display())]
        #[hint("rename it, or list it in a .gitignore")]
        Entry { path: PathBuf, error: TreeError },
        #[error(transparent)]
        Archive(#[from] ArchiveError),
        #[error(transparent)]
        Store(#[from] StoreError),
    }
);

/// Size, mtime, ctime, inode and mode. On Windows the last two stand for what git has staged.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Stamp(u64, Duration, Duration, u64, u32);

impl Stamp {
    /// A directory's times also move with what is ignored in it.
    const DIRECTORY: Self = Self(0, Duration::ZERO, Duration::ZERO, 0, 0);

    /// `None` for a file that changed too near `started` to be trusted next time.
    fn of(path: &Path, metadata: &Metadata, tracked: Option<Tracked>, started: Duration) -> Option<Self> {
        let modified = metadata.modified().ok()?.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        let (changed, inode, mode) = crate::store::marks_of_change(path, metadata)?;
        let (inode, mode) = tracked.map_or((inode, mode), |tracked| tracked.stamp());
        let tick = if changed.subsec_nanos() == 0 { COARSE_TICK } else { FINE_TICK };
        (changed.saturating_add(tick) < started).then_some(Self(metadata.len(), modified, changed, inode, mode))
    }
}

/// By path in the source; a source that is one file is the root.
type Stamps = BTreeMap<TreePath, Option<Stamp>>;

#[derive(PartialEq, Serialize, Deserialize)]
struct Memo {
    tree: TreeId,
    deb: Option<Vec<ScriptedLink>>,
    stamps: Stamps,
}

/// A source's files, and what was learned by reading them.
#[derive(Clone)]
pub struct Imported {
    pub tree: StoredTree,
    pub links: Links,
    pub is_directory: bool,
    pub skipped: Option<SkippedLinks>,
}

/// Which files of a directory count.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Listing {
    /// Only the `.gitignore` files inside the directory leave any out, so every machine sees the same.
    Shared,
    /// What git would show this user, less what editors and builds have left.
    WorkingCopy,
}

pub fn import(store: &Store, source: &PathSource) -> Result<Imported, PathError> {
    import_listed(store, source, Listing::Shared)
}

pub fn import_working_copy(store: &Store, copy: &WorkingCopy) -> Result<Imported, PathError> {
    import_listed(store, &PathSource { path: copy.directory.clone(), handling: Handling::Unpack }, Listing::WorkingCopy)
}

fn import_listed(store: &Store, source: &PathSource, listing: Listing) -> Result<Imported, PathError> {
    let started = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    let path = fs_err::canonicalize(&source.path).map_err(PathError::Unreadable)?;
    let metadata = fs_err::metadata(&path).map_err(PathError::Unreadable)?;
    let mut checkouts = Checkouts::default();
    let stamps = match metadata.file_type() {
        kind if kind.is_dir() => walk(store, &path, listing, &mut checkouts, started)?,
        kind if kind.is_file() => {
            Stamps::from([(TreePath::ROOT, Stamp::of(&path, &metadata, checkouts.find(&path), started))])
        }
        _ => return Err(PathError::Special(source.path.clone())),
    };
    let imported = |tree, deb: Option<Vec<ScriptedLink>>| {
        let links = if deb.is_some() { Links::Rooted } else { Links::Contained };
        let name = source.path.file_name().unwrap_or_default().display();
        let skipped = deb.map(|links| SkippedLinks { deb: name.to_string(), links });
        Imported { tree, links, is_directory: metadata.is_dir(), skipped }
    };
    let fields = Fields::default().with("path", source.path.display()).with("handling", source.handling as u8);
    let key = fields.key(if listing == Listing::Shared { "path stamps 4" } else { "working copy's stamps" });
    let last: Option<Memo> = store.memo(key).and_then(|bytes| serde_json::from_slice(&bytes).ok());
    if let Some(last) = &last
        && last.stamps == stamps
        && stamps.values().all(Option::is_some)
        && let Some(tree) = store.tree(last.tree)?
    {
        return Ok(imported(tree, last.deb.clone()));
    }
    let import = store.import()?;
    let (tree, deb) = if metadata.is_dir() {
        (add_directory(&import, &path, &mut checkouts, &stamps, last.as_ref())?, None)
    } else {
        add_file(&import, source, &path)?
    };
    let tree = import.commit(tree)?;
    let memo = Memo { tree: tree.id(), deb, stamps };
    if last.as_ref() != Some(&memo) {
        store.set_memo(key, &serde_json::to_vec(&memo).expect("a memo's keys are strings"))?;
    }
    Ok(imported(tree, memo.deb))
}

fn walk(
    store: &Store,
    directory: &Path,
    listing: Listing,
    checkouts: &mut Checkouts,
    started: Duration,
) -> Result<Stamps, PathError> {
    let store = fs_err::canonicalize(store.root()).map_err(StoreError::Io)?;
    let mut builder = ignore::WalkBuilder::new(directory);
    builder.standard_filters(false).add_custom_ignore_filename(".gitignore");
    let is_working_copy = listing == Listing::WorkingCopy;
    let is_repository = is_working_copy && directory.join(".git").exists();
    builder.require_git(false).git_exclude(is_repository).git_global(is_repository).current_dir(directory);
    builder.filter_entry(move |entry| {
        let is_own = entry.file_name() == ".git" || entry.file_name() == ".forge" || entry.path() == store;
        !(is_own || (is_working_copy && working_copy::is_litter(entry)))
    });
    let mut stamps = Stamps::new();
    for entry in builder.build() {
        let entry = entry?;
        let Some(inner) = entry.path().strip_prefix(directory).ok().filter(|_| entry.depth() > 0) else { continue };
        let refuse = |error| PathError::Entry { path: entry.path().to_owned(), error };
        if stamps.len() >= MAX_ENTRIES {
            return Err(refuse(TreeError::TooManyEntries));
        }
        let stamp = match entry.file_type() {
            Some(kind) if kind.is_dir() => Some(Stamp::DIRECTORY),
            _ => Stamp::of(entry.path(), &entry.metadata()?, checkouts.find(entry.path()), started),
        };
        stamps.insert(TreePath::from_native(inner).map_err(refuse)?, stamp);
    }
    for path in is_working_copy.then(|| working_copy::tracked(directory)).into_iter().flatten() {
        if !stamps.contains_key(&path) {
            stamps.extend(with_parents(directory, path, checkouts, started).into_iter().flatten());
        }
    }
    Ok(stamps)
}

/// The stamps of one file and of the directories that lead to it. `None` if it is not there.
fn with_parents(directory: &Path, path: TreePath, checkouts: &mut Checkouts, started: Duration) -> Option<Stamps> {
    let place = directory.join(path.as_str());
    let metadata = place.symlink_metadata().ok().filter(|found| !found.is_dir())?;
    let (mut stamps, mut parent) = (Stamps::new(), path.parent());
    while !parent.is_root() {
        directory.join(parent.as_str()).symlink_metadata().ok().filter(Metadata::is_dir)?;
        stamps.insert(parent.clone(), Some(Stamp::DIRECTORY));
        parent = parent.parent();
    }
    stamps.insert(path, Stamp::of(&place, &metadata, checkouts.find(&place), started));
    Some(stamps)
}

fn add_directory(
    import: &Import,
    directory: &Path,
    checkouts: &mut Checkouts,
    stamps: &Stamps,
    last: Option<&Memo>,
) -> Result<Tree, PathError> {
    // Holding the whole tree costs less than holding each file.
    let whole = last.map(|last| import.store().tree(last.tree)).transpose()?.flatten();
    let listed = last.filter(|_| whole.is_none()).map(|last| import.store().manifest(last.tree)).transpose()?.flatten();
    let last_tree = whole.as_deref().or(listed.as_ref());
    let unchanged = |path: &TreePath, stamp: &Option<Stamp>| {
        let entry = last_tree?.get(path)?;
        let same = stamp.is_some() && last?.stamps.get(path) == Some(stamp);
        (same && (whole.is_some() || entry.as_file().is_none_or(|file| import.has(file)))).then(|| entry.clone())
    };
    let add = |(path, stamp)| match unchanged(path, stamp) {
        Some(entry) => Ok(Some((entry, None))),
        None => {
            let place = directory.join(path.as_str());
            Ok(import.add_path(&place)?.map(|entry| (entry, Some(place))))
        }
    };
    let entries: Vec<_> = stamps.par_iter().map(add).collect::<Result<_, StoreError>>()?;
    let mut tree = Tree::default();
    for (path, (mut entry, read_from)) in stamps.keys().zip(entries).filter_map(|(path, entry)| Some((path, entry?))) {
        if let Some(tracked) = read_from.and_then(|place| checkouts.find(&place)) {
            entry = tracked.restore(import, entry)?;
        }
        tree.insert(path.clone(), entry)
            .map_err(|error| PathError::Entry { path: directory.join(path.as_str()), error })?;
    }
    Ok(tree)
}

/// If the file was unpacked as a deb, also the links that it leaves to its script.
fn add_file(import: &Import, source: &PathSource, real: &Path) -> Result<(Tree, Option<Vec<ScriptedLink>>), PathError> {
    let mode = match source.handling {
        Handling::Unpack => {
            let unpacked = archive::unpack_file(import, real, &source.path.to_string_lossy())?;
            let links = archive::scripted_links(import, &unpacked.control)?;
            return Ok((unpacked.tree, (unpacked.format == Format::Deb).then_some(links)));
        }
        Handling::Keep => Mode::Plain,
        Handling::KeepExecutable => Mode::Executable,
    };
    let mut file = import.add(fs_err::File::open(real).map_err(PathError::Unreadable)?, mode)?;
    if let Some(tracked) = Checkouts::default().find(real)
        && let Entry::File(restored) = tracked.restore(import, Entry::File(file))?
    {
        // The recipe decides the mode.
        file = import.add(import.open(&restored)?, mode)?;
    }
    let mut tree = Tree::default();
    TreePath::from_native(source.path.file_name().unwrap_or_default().as_ref())
        .and_then(|name| tree.insert(name, Entry::File(file)))
        .map_err(|error| PathError::Entry { path: source.path.clone(), error })?;
    Ok((tree, None))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::tests::TestStore;
    use crate::support::material::bash;
    use crate::tree::tests::tree;

    #[test]
    fn a_directory_loses_what_is_ignored_and_every_edit_is_seen() {
        let store = TestStore::default();
        let source = PathSource { path: store.beside(""), handling: Handling::Unpack };
        bash(&source.path, "mkdir .git .forge out; touch .git/x out/x; printf out/ >.gitignore; printf 1 >a");
        assert_eq!(*import(&store, &source).unwrap().tree, tree(&[".gitignore = out/", "a = 1"]));
        bash(&source.path, "touch -r a out/x; printf 2 >a; touch -r out/x a");
        assert_eq!(*import(&store, &source).unwrap().tree, tree(&[".gitignore = out/", "a = 2"]));
    }

    #[test]
    fn an_unchanged_source_writes_nothing() {
        let store = TestStore::default();
        let source = PathSource { path: store.beside("x.tgz"), handling: Handling::Unpack };
        fs_err::write(&source.path, crate::support::archives::tar_gz(&["a = 1"])).unwrap();
        while Stamp::of(&source.path, &source.path.metadata().unwrap(), None, SystemTime::UNIX_EPOCH.elapsed().unwrap())
            .is_none()
        {
            std::thread::sleep(FINE_TICK);
        }
        let state = || bash(store.root(), "stat -c '%n %i %z' tmp/* memos/* trees/*");
        import(&store, &source).unwrap();
        let before = state();
        assert_eq!(*import(&store, &source).unwrap().tree, tree(&["a = 1"]));
        assert_eq!(state(), before);
    }
}
