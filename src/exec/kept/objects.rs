//! Emptying `$BUILD` but for the objects that a clean build would compile the same.
//!
//! CMake's cache and all that was generated go, so nothing of another branch can be found or installed.
//! Ninja compiles an object again if its command or the mtime of a header that it read has changed. Here go those
//! for which that is not enough:
//!
//! - They read a generated file, or a changed file of a need.
//! - What they read spells a name that has come or gone. It may now be another file, or answer `__has_include`.
//! - What they read, or their flags, name a changed or generated file that no compiler reports, as `.incbin` and
//!   `@flags` do.
//! - They are made from assembly, whose `.include` nothing reports.
//!
//! Which generated names have come or gone shows only after the build, so [`recheck`] looks again.

use std::collections::{BTreeSet, HashSet};
use std::io;
use std::path::{Component, Path, PathBuf};

use rayon::prelude::*;

use super::ninja::{self, DEPENDENCIES, Dependencies, LOG, RULES};
use super::sources::{Difference, is_code};
use super::{read_json, remove, replace};
use crate::exec::setup::JobSetup;
use crate::platform::with_slashes;
use crate::store;
use crate::tree::TreePath;

/// What may have changed since some objects were compiled. Paths are as the job sees them.
#[derive(Default)]
struct Suspects {
    /// No file that was read may have one of these names.
    read: HashSet<String>,
    /// Nor may it spell one of these.
    spelled: HashSet<String>,
    /// No flag may name one of these.
    in_flags: HashSet<PathBuf>,
}

/// `generated` is what builds have made, by its path in the job's directory. It is saved in `note` for [`recheck`].
pub(super) fn sweep(
    setup: &JobSetup,
    [sources, needs]: [&Difference; 2],
    generated: BTreeSet<String>,
    note: &Path,
) -> io::Result<()> {
    let (build, inside) = (setup.directory.join("build"), PathBuf::from(plain(&setup.inside)));
    let is_program = |path: &TreePath| path.parent_str().split('/').any(|name| name == "bin" || name == "libexec");
    let may_compile = needs.edited.iter().chain(&needs.rearranged).any(is_program);
    let log = std::fs::read(build.join(DEPENDENCIES)).ok();
    let log = log.filter(|_| !(may_compile || sources.has_links || needs.has_links)).unwrap_or_default();

    let mut suspects = Suspects::default();
    let moved = sources.rearranged.iter().chain(&needs.rearranged).map(|path| plain(path.file_name()));
    suspects.spelled.extend(moved);
    suspects.read = needs.edited.iter().map(|path| plain(path.file_name())).chain(suspects.spelled.clone()).collect();
    let edited = [(inside.join("src"), sources), (plain(&setup.prefix).into(), needs)];
    let edited = edited.iter().flat_map(|(top, it)| it.edited.iter().map(|path| top.join(plain(path.as_str()))));
    let log = Dependencies::parse(&log).unwrap_or_default();
    let recorded = HashSet::<_>::from_iter(log.paths.iter().map(|path| resolved(&inside.join("build"), &plain(path))));
    let made = generated.iter().map(|path| inside.join(plain(path)));
    for (path, is_edited) in edited.map(|path| (path, true)).chain(made.map(|path| (path, false))) {
        let is_unreported = !is_code(&name_of(&path)) || (is_edited && !recorded.contains(&path));
        suspects.spelled.extend(is_unreported.then(|| name_of(&path)));
        suspects.in_flags.insert(path);
    }
    let (sound, _) = suspects.divide(setup, &log, &|_| true);

    // A build that was killed has had no second look.
    let earlier = read_json::<BTreeSet<String>>(note);
    let known = Vec::from_iter(generated.iter().filter(|path| earlier.as_ref().is_none_or(|it| it.contains(*path))));
    replace(note, &serde_json::to_vec(&known)?)?;
    keep_only(setup, &sound)
}

/// After the build that follows a [`sweep`], removes the objects that it kept and that a file which is newly
/// generated, or no longer, may change. Gives whether there were any.
pub(super) fn recheck(setup: &JobSetup, generated: BTreeSet<String>, note: &Path) -> io::Result<bool> {
    let (build, known) = (setup.directory.join("build"), read_json::<BTreeSet<String>>(note).unwrap_or_default());
    let names = HashSet::from_iter(generated.symmetric_difference(&known).map(|path| name_of(plain(path).as_ref())));
    let modified = |path: &Path| path.symlink_metadata().and_then(|found| found.modified()).ok();
    let swept = modified(note);
    let was_kept = |object: &TreePath| modified(&build.join(object.as_str())).is_some_and(|time| Some(time) <= swept);
    let log = std::fs::read(build.join(DEPENDENCIES)).ok().filter(|_| !names.is_empty()).unwrap_or_default();
    let suspects = Suspects { read: names.clone(), spelled: names, in_flags: HashSet::new() };
    let (_, stale) = suspects.divide(setup, &Dependencies::parse(&log).unwrap_or_default(), &was_kept);
    stale.iter().filter_map(|object| real_file(&build, object)).try_for_each(|path| remove(&path))?;
    replace(note, &serde_json::to_vec(&generated)?)?;
    Ok(!stale.is_empty())
}

fn keep_only(setup: &JobSetup, objects: &[TreePath]) -> io::Result<()> {
    let (build, aside) = (setup.directory.join("build"), setup.directory.join("swept"));
    store::rename(&build, &aside)?;
    store::make_for_job(&build)?;
    let logs = [DEPENDENCIES, LOG].into_iter().filter(|_| !objects.is_empty()).filter_map(|it| TreePath::new(it).ok());
    for path in logs.chain(objects.iter().cloned()) {
        if let Some(from) = real_file(&aside, &path) {
            store::make_for_job(&build.join(path.parent_str()))?;
            store::rename(&from, build.join(path.as_str()))?;
        }
    }
    remove(&aside)
}

/// `None` if the job has left a link on the way.
fn real_file(top: &Path, path: &TreePath) -> Option<PathBuf> {
    let file = std::fs::canonicalize(top).ok()?.join(path.as_str());
    std::fs::canonicalize(&file).ok().filter(|found| *found == file && found.is_file())
}

impl Suspects {
    /// Of the objects that are `wanted`, those that nothing here bears on, and the others.
    fn divide(
        &self,
        setup: &JobSetup,
        log: &Dependencies,
        wanted: &dyn Fn(&TreePath) -> bool,
    ) -> (Vec<TreePath>, Vec<TreePath>) {
        let objects = Vec::from_iter(log.objects().filter(|(object, _)| wanted(object)));
        if objects.is_empty() {
            return Default::default();
        }
        let build = PathBuf::from(plain(&setup.inside)).join("build");
        let is_clear = |input: &usize| {
            let Some(path) = log.paths.get(*input).map(|path| resolved(&build, &plain(path))) else { return false };
            let outside = setup.sandbox.as_ref().map_or_else(|| path.clone(), |sandbox| sandbox.outside(&path));
            // One that is gone may be generated again with an old mtime.
            let text = || Some(outside).filter(|it| it.is_file()).and_then(|it| std::fs::read(it).ok());
            !path.starts_with(&build)
                && !path.extension().is_some_and(|ending| ["s", "asm"].iter().any(|it| ending.eq_ignore_ascii_case(it)))
                && !self.read.contains(&name_of(&path))
                && text().is_some_and(|text| quoted_names(&text).all(|name| !self.spelled.contains(&*plain(name))))
        };
        let inputs = HashSet::<usize>::from_iter(objects.iter().flat_map(|(_, inputs)| inputs.iter().copied()));
        let clear: HashSet<_> = inputs.into_par_iter().filter(is_clear).collect();

        let rules = std::fs::read_to_string(setup.directory.join("build").join(RULES)).unwrap_or_default();
        let variables = ninja::variables(&rules);
        let has_clear_flags = |object: &TreePath| {
            let is_clear = |path: &str| !self.in_flags.contains(&resolved(&build, &plain(path)));
            variables.get(object.as_str()).is_some_and(|text| paths_among(text).all(is_clear))
        };
        let has_clear_inputs = |inputs: &[usize]| !inputs.is_empty() && inputs.iter().all(|it| clear.contains(it));
        let (sound, others): (Vec<_>, Vec<_>) =
            objects.into_iter().partition(|(object, inputs)| has_clear_inputs(inputs) && has_clear_flags(object));
        [sound, others].map(|objects| objects.into_iter().map(|(object, _)| object).collect()).into()
    }
}

/// The last name of each path that `text` may have in quotes or angle brackets.
pub(super) fn quoted_names(text: &[u8]) -> impl Iterator<Item = &str> {
    memchr::memchr2_iter(b'"', b'>', text).filter_map(|end| {
        // Inside a string, as in `asm`, the quote is escaped.
        let before = text[..end].strip_suffix(b"\\").unwrap_or(&text[..end]);
        let start = before.iter().rev().take(256).position(|byte| b"\"</\\\n".contains(byte))?;
        str::from_utf8(&before[before.len() - start..]).ok()
    })
}

/// Whatever may be a path in `flags`: `@PATH`, `-specs=PATH`, `-T/PATH`.
fn paths_among(flags: &str) -> impl Iterator<Item = &str> {
    let words = flags.split([' ', '\n', '\r', '=', '@', ',', '"', '\'']).map(|word| word.trim_end_matches('\\'));
    words.filter_map(|word| if word.starts_with('-') { word.find('/').map(|at| &word[at..]) } else { Some(word) })
}

fn plain(text: &str) -> String {
    if cfg!(windows) { with_slashes(text).to_lowercase() } else { text.to_owned() }
}

fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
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
