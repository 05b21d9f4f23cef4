//! Making a kept `$SRC` hold a new tree, by changing only what differs.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::{is_link, remove};
use crate::platform::with_slashes;
use crate::store::{self, Import, Sharing, Stamp, StoreError};
use crate::tree::{Entry, Links, Tree, TreePath};

/// The files that compilers are given, and those that they report having included.
const UNITS: [&str; 9] = ["c", "cc", "cpp", "cxx", "c++", "cu", "hip", "m", "mm"];
const HEADERS: [&str; 10] = ["h", "hh", "hpp", "hxx", "h++", "cuh", "inc", "inl", "ipp", "tpp"];
/// Of file systems that keep whole seconds, or every other one.
const COARSE_TICK: Duration = Duration::from_secs(2);

fn has_ending(name: &str, endings: &[&str]) -> bool {
    name.rsplit_once('.').is_some_and(|(_, ending)| endings.contains(&ending))
}

pub(super) fn is_unit(name: &str) -> bool {
    has_ending(name, &UNITS)
}

pub(super) fn is_code(name: &str) -> bool {
    is_unit(name) || has_ending(name, &HEADERS)
}

/// How one tree differs from another.
#[derive(Debug, Default)]
pub(super) struct Difference {
    /// The files that both have, and the links through which one reaches them.
    pub edited: BTreeSet<TreePath>,
    /// What only one has, or has as another kind of entry.
    pub rearranged: BTreeSet<TreePath>,
    /// Whether a symlink is among those, so that a path may lead to another file with an old mtime.
    pub has_links: bool,
}

impl Difference {
    pub fn of(old: &Tree, new: &Tree) -> Self {
        let mut difference = Self::default();
        if old == new {
            return difference;
        }
        for (path, entry) in old.iter().chain(new.iter()) {
            match (old.get(path), new.get(path)) {
                (Some(Entry::File(a)), Some(Entry::File(b))) if a != b => drop(difference.edited.insert(path.clone())),
                (a, b) if a != b => {
                    difference.rearranged.insert(path.clone());
                    difference.has_links |= is_link(entry);
                }
                _ if is_link(entry)
                    && old.follow_file(path, Links::Contained) != new.follow_file(path, Links::Contained) =>
                {
                    difference.edited.insert(path.clone());
                }
                _ => {}
            }
        }
        difference
    }

    pub fn is_empty(&self) -> bool {
        self.edited.is_empty() && self.rearranged.is_empty()
    }

    /// The edited files, if nothing differs but the contents of C-like files.
    pub fn of_code_alone(&self) -> Option<Vec<&TreePath>> {
        let is_all_code = self.edited.iter().all(|path| is_code(path.file_name()));
        (self.rearranged.is_empty() && is_all_code).then(|| self.edited.iter().collect())
    }
}

/// What builds have done to a directory that was given a tree.
pub(super) struct Survey<'a> {
    top: &'a Path,
    pub old: &'a Tree,
    /// The entries that are as they were given.
    intact: HashSet<TreePath>,
    /// Whether all of them are.
    pub is_whole: bool,
    /// What builds have added, without the contents of directories.
    pub strays: Vec<PathBuf>,
}

impl<'a> Survey<'a> {
    /// A file has the store's stamp unless `stamps` gives it another.
    pub fn of(top: &'a Path, old: &'a Tree, stamps: &BTreeMap<TreePath, Stamp>) -> io::Result<Self> {
        let (mut intact, mut strays) = (HashSet::with_capacity(old.len()), Vec::new());
        let mut pending = vec![TreePath::ROOT];
        while let Some(parent) = pending.pop() {
            for found in fs_err::read_dir(top.join(parent.as_str()))? {
                let found = found?;
                let path = found.file_name().to_str().and_then(|name| parent.join(name).ok());
                let Some((entry, path)) = path.and_then(|path| Some((old.get(&path)?, path))) else {
                    strays.push(found.path());
                    continue;
                };
                let is_same = match entry {
                    Entry::Directory => found.file_type()?.is_dir(),
                    Entry::Symlink(to) => {
                        std::fs::read_link(found.path()).is_ok_and(|it| it.as_os_str() == to.as_str())
                    }
                    Entry::File(file) => {
                        stamps.get(&path).copied().unwrap_or(Stamp::stored(file)).matches(&found.metadata()?, file.mode)
                    }
                };
                if is_same {
                    pending.extend((*entry == Entry::Directory).then(|| path.clone()));
                    intact.insert(path);
                }
            }
        }
        Ok(Self { top, old, is_whole: intact.len() == old.len(), intact, strays })
    }

    /// The files that builds have made here and in `$BUILD`, by their paths in the job's `directory`.
    pub fn generated(&self, directory: &Path) -> BTreeSet<String> {
        let places = self.strays.iter().cloned().chain([directory.join("build")]);
        let found = places.flat_map(|place| walkdir::WalkDir::new(place).follow_root_links(false)).flatten();
        let inside = |path: &Path| Some(with_slashes(path.strip_prefix(directory).ok()?.to_str()?));
        found.filter(|found| !found.file_type().is_dir()).filter_map(|found| inside(found.path())).collect()
    }

    /// Makes the directory hold `new`, besides the strays. Each file that is written gets the present time,
    /// even if its contents are older. They come by way of the directory `incoming`.
    pub fn sync(
        &self,
        import: &Import,
        new: &Tree,
        incoming: &Path,
        stamps: &mut BTreeMap<TreePath, Stamp>,
    ) -> Result<(), StoreError> {
        let stays = |path: &str| path.is_empty() || (self.intact.contains(path) && self.old.get(path) == new.get(path));
        let is_outermost = |path: &&TreePath| !stays(path.as_str()) && stays(path.parent_str());
        let mut fresh = Tree::default();
        for (path, entry) in new.iter().filter(|(path, _)| !stays(path.as_str())) {
            fresh.insert(path.clone(), entry.clone())?;
        }
        for path in self.old.iter().chain(fresh.iter()).map(|(path, _)| path).filter(is_outermost) {
            remove(&self.top.join(path.as_str()))?;
        }
        stamps.retain(|path, _| stays(path.as_str()));
        remove(incoming)?;
        store::make_for_job(incoming)?;
        let now = present_time(incoming)?;
        import.place(&fresh, incoming, Sharing::WritableCopies)?;
        for (path, _) in fresh.files() {
            let file = fs_err::OpenOptions::new().write(true).open(incoming.join(path.as_str()))?;
            file.file().set_modified(now)?;
            stamps.insert(path.clone(), Stamp::of(&file.metadata()?)?);
        }
        for path in fresh.iter().map(|(path, _)| path).filter(is_outermost) {
            store::rename(incoming.join(path.as_str()), self.top.join(path.as_str()))?;
        }
        Ok(remove(incoming)?)
    }
}

/// Removes what builds have added to the copy of `tree` at `place` in `directory`, if all of that is as it was.
pub(super) fn reset(directory: &Path, place: &Path, tree: &Tree) -> bool {
    let is_real = |way: &Path| directory.join(way).symlink_metadata().is_ok_and(|found| found.is_dir());
    let clear = |survey: Survey| survey.is_whole && survey.strays.iter().all(|path| remove(path).is_ok());
    place.ancestors().all(is_real) && Survey::of(&directory.join(place), tree, &BTreeMap::new()).is_ok_and(clear)
}

/// By the clock of the file system, which has just made `new`, and later than any file that it has.
fn present_time(new: &Path) -> io::Result<SystemTime> {
    let now = fs_err::metadata(new)?.modified()?;
    if now.duration_since(SystemTime::UNIX_EPOCH).is_ok_and(|time| time.subsec_nanos() != 0) {
        return Ok(now);
    }
    std::thread::sleep(COARSE_TICK);
    Ok(now + COARSE_TICK)
}

#[cfg(all(test, unix))]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::store::tests::TestStore;

    /// Few names, so that a path is often a file in one tree, and a link or a directory in another.
    fn listing() -> impl Strategy<Value = Vec<String>> {
        let forms = |name: &'static str| {
            let forms = [" = 1", " = 22", " -> a", "/x = 1", "/y/z = 22"].map(|form| format!("{name}{form}"));
            proptest::option::of(proptest::sample::select(forms.to_vec()))
        };
        [forms("a"), forms("b"), forms("c")].prop_map(|lines| lines.into_iter().flatten().collect())
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 24, ..crate::tree::tests::seeded() })]

        #[test]
        fn whatever_a_build_left_the_directory_gets_the_new_tree(old in listing(), left in listing(), new in listing()) {
            let store = TestStore::default();
            let [old, left, new] = [old, left, new].map(|it| store.add(&Vec::from_iter(it.iter().map(String::as_str))));
            let (top, import, mut stamps) = (store.beside("src"), store.import().unwrap(), BTreeMap::new());
            fs_err::create_dir(&top).unwrap();
            import.place(&left, &top, Sharing::WritableCopies).unwrap();
            let survey = Survey::of(&top, &old, &stamps).unwrap();
            survey.strays.iter().for_each(|path| remove(path).unwrap());
            survey.sync(&import, &new, &store.beside("incoming"), &mut stamps).unwrap();
            prop_assert_eq!(&import.add_directory(&top).unwrap(), &*new);
            prop_assert!(store::is_placed(&new, &top, &stamps, &[]));
            for (path, entry) in new.iter().filter(|(_, entry)| entry.as_file().is_some()) {
                let is_untouched = [&old, &left].iter().all(|tree| tree.get(path) == Some(entry));
                prop_assert_eq!(stamps.contains_key(path), !is_untouched);
            }
        }
    }
}
