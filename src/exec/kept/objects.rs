//! Emptying `$BUILD` but for the objects that a clean build would compile the same.
//!
//! CMake's cache and all that was generated go, so nothing of another branch can be found or installed.
//! Ninja compiles an object again if its command or the mtime of a file that it read has changed. Here go those
//! for which that is not enough: they read a generated file, a changed file of a need, or a name that has come or gone.

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::{Component, Path, PathBuf};

use memchr::memmem;

use super::remove;
use super::sources::Difference;
use crate::exec::setup::JobSetup;
use crate::platform::with_slashes;
use crate::store;
use crate::tree::TreePath;

const DEPENDENCIES: &str = ".ninja_deps";
const LOG: &str = ".ninja_log";
/// With the version of the format, which Ninja has had since 1.9.
const SIGNATURE: &[u8] = b"# ninjadeps\n\x04\0\0\0";
const IS_LIST: u32 = 1 << 31;

/// Whether `build` is Ninja's, and one of the `sources` is no input of any step. A command may still read that file.
pub(super) fn is_any_unknown(build: &Path, sources: &[&TreePath]) -> bool {
    let mut unknown = Vec::from_iter(sources.iter().map(|path| format!("src/{path}")));
    let headers = std::fs::read(build.join(DEPENDENCIES)).unwrap_or_default();
    unknown.retain(|path| memmem::find(&headers, path.as_bytes()).is_none());
    if unknown.is_empty() {
        return false;
    }
    let Ok(rules) = std::fs::read(build.join("build.ninja")) else { return false };
    let edges = || rules.split(|byte| *byte == b'\n').filter(|line| line.starts_with(b"build "));
    unknown.iter().any(|path| edges().all(|edge| memmem::find(edge, path.as_bytes()).is_none()))
}

pub(super) fn sweep(setup: &JobSetup, sources: &Difference, needs: &Difference) -> io::Result<()> {
    let build = setup.directory.join("build");
    let is_program = |path: &TreePath| path.parent_str().split('/').any(|name| name == "bin" || name == "libexec");
    let may_compile = needs.edited.iter().chain(&needs.rearranged).any(is_program);
    let log = std::fs::read(build.join(DEPENDENCIES)).ok();
    let log = log.filter(|_| !(may_compile || sources.has_links || needs.has_links)).unwrap_or_default();
    let sound = Dependencies::parse(&log).map(|log| log.sound(setup, sources, needs)).unwrap_or_default();

    let aside = setup.directory.join("swept");
    store::rename(&build, &aside)?;
    store::make_for_job(&build)?;
    let logs = [DEPENDENCIES, LOG].into_iter().filter(|_| !sound.is_empty()).filter_map(|it| TreePath::new(it).ok());
    let real = fs_err::canonicalize(&aside)?;
    for path in logs.chain(sound.iter().cloned()) {
        // The job may have left a link on the way.
        let from = real.join(path.as_str());
        if std::fs::canonicalize(&from).is_ok_and(|found| found == from && found.is_file()) {
            store::make_for_job(&build.join(path.parent_str()))?;
            store::rename(&from, build.join(path.as_str()))?;
        }
    }
    remove(&aside)
}

/// Ninja's record of the files that each compiler read.
struct Dependencies<'a> {
    paths: Vec<&'a str>,
    /// By the object. Both are places in `paths`.
    read: HashMap<usize, Vec<usize>>,
}

impl<'a> Dependencies<'a> {
    /// A record is its length and then a padded path with a checksum, or else an object, its mtime, and its inputs.
    fn parse(log: &'a [u8]) -> Option<Self> {
        let (mut rest, mut paths, mut read) = (log.strip_prefix(SIGNATURE)?, Vec::new(), HashMap::new());
        while let Some((head, after)) = rest.split_first_chunk() {
            let head = u32::from_le_bytes(*head);
            let record;
            (record, rest) = after.split_at_checked((head & !IS_LIST) as usize)?;
            if head & IS_LIST == 0 {
                paths.push(str::from_utf8(record.split_last_chunk::<4>()?.0).ok()?.trim_end_matches('\0'));
            } else {
                let mut numbers = record.as_chunks().0.iter().map(|bytes| u32::from_le_bytes(*bytes) as usize);
                read.insert(numbers.next()?, numbers.skip(2).collect());
            }
        }
        Some(Self { paths, read })
    }

    /// By their paths in `$BUILD`.
    fn sound(&self, setup: &JobSetup, sources: &Difference, needs: &Difference) -> Vec<TreePath> {
        let plain = |text: &str| if cfg!(windows) { with_slashes(text).to_lowercase() } else { text.to_owned() };
        let inside = PathBuf::from(plain(&setup.inside));
        let (build, top) = (inside.join("build"), inside.join("src"));
        let rearranged = || sources.rearranged.iter().chain(&needs.rearranged).map(TreePath::file_name);
        let names: HashSet<_> = rearranged().chain(needs.edited.iter().map(TreePath::file_name)).map(plain).collect();
        // One that is gone may be generated again with an old mtime. And no record names a header that was
        // asked after and not found.
        let is_unsafe_source = |path: &Path| {
            let Ok(text) = std::fs::read(setup.directory.join("src").join(path)) else { return true };
            let has = |word: &str| memmem::find(&text, word.as_bytes()).is_some();
            has("__has_include") && rearranged().any(has)
        };
        let is_doubtful = |path: &&str| {
            let path = resolved(&build, &plain(path));
            path.starts_with(&build)
                || path.file_name().is_some_and(|name| names.contains(&*name.to_string_lossy()))
                || path.strip_prefix(&top).is_ok_and(is_unsafe_source)
        };
        let doubtful = Vec::from_iter(self.paths.iter().map(is_doubtful));
        let is_sound = |inputs: &[usize]| inputs.iter().all(|input| doubtful.get(*input) == Some(&false));
        let objects = self.read.iter().filter(|(_, inputs)| is_sound(inputs)).filter_map(|(it, _)| self.paths.get(*it));
        let objects = objects.filter(|path| path.ends_with(".o") || path.ends_with(".obj"));
        objects.filter_map(|path| TreePath::new(path).ok()).collect()
    }
}

/// `path` as seen from `directory`, with no `..` in it.
fn resolved(directory: &Path, path: &str) -> PathBuf {
    let mut whole = PathBuf::new();
    for part in directory.join(path).components() {
        if part == Component::ParentDir {
            whole.pop();
        } else {
            whole.push(part);
        }
    }
    whole
}

#[cfg(test)]
proptest::proptest! {
    #![proptest_config(crate::tree::tests::seeded())]

    #[test]
    fn a_log_that_a_job_has_damaged_causes_no_panic(bytes in proptest::collection::vec(proptest::sample::select(vec![0u8, 0, 0, 4, 8, 128]), 0..40)) {
        Dependencies::parse(&[SIGNATURE, &bytes].concat());
    }
}
