//! The directory of a build that draws on a checkout. It stays from one build to the next, and each
//! must still give what a clean build would. `$PREFIX` always begins with the needs alone.
//!
//! | What has changed | What stays |
//! |---|---|
//! | Only the contents of C-like files, which the build tracks and configuring did not read | All, and CMake is not run again |
//! | Other sources, or the files of a need that is made from a checkout | The [`objects`] that Ninja can vouch for |
//! | Anything else in the action | Nothing |
//!
//! ```text
//! kept/state.json       a `State`. It is absent while the files change, so a kill then costs a clean build.
//! kept/sources, needs   the manifests that the last build was given; `gc` may remove the store's
//! kept/configured       the script makes it after CMake has configured, and does not configure if it is there
//! kept/read.json        the sources that were opened until then
//! kept/generated.json   after a sweep, and until a build succeeds: what earlier builds had generated
//! kept/result           the id of the last result, for `gc`
//! ```

mod commands;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod ninja;
mod objects;
mod paths;
mod reading;
mod scripts;
mod sources;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub(super) use paths::in_checkout;

use super::setup::JobSetup;
use super::{ExecError, downloads, workspace};
use crate::action::{Action, Task, key_of};
use crate::assembly::patched_for;
use crate::digest::{Key, TreeId};
use crate::recipe::Command;
use crate::source::{Replacement, fetch_content};
use crate::store::{self, KEPT, KEPT_RESULT, Stamp, Store};
use crate::tree::{Entry, Tree, TreePath};
use sources::{Difference, Survey};

const STATE: &str = "state.json";
const SOURCES: &str = "sources";
const NEEDS: &str = "needs";
const CONFIGURED: &str = "configured";
const READ: &str = "read.json";
const GENERATED: &str = "generated.json";

/// The directories that always stay.
const LASTING: [&str; 4] = ["src", "build", downloads::DIRECTORY, KEPT];

/// What tools print when a script meets what it made last time.
const NOT_REPEATABLE: [&str; 6] = [
    ": File exists",
    ": Directory not empty",
    "previously applied",
    "already exists and is not an empty",
    "could not load cache",
    "missing CMakeCache.txt",
];

/// Why a build must run once more.
pub(super) struct Flaw {
    pub reason: String,
    /// Whether that must be in an empty directory.
    pub needs_clean: bool,
}

/// Asks for a build's directory to stay.
#[derive(Clone)]
pub struct Keeping<'a> {
    /// The recipe's own. With none, it only draws on another's.
    pub checkout: Option<&'a Replacement>,
    /// The needs that change with a checkout.
    pub changing: BTreeSet<&'a str>,
    /// Use nothing that is there.
    pub is_clean: bool,
    /// Whether the build has just run, and had a [`Flaw`].
    pub is_repeated: bool,
}

#[derive(Serialize, Deserialize)]
struct State {
    /// The action, but for its sources and the needs that change.
    setting: Key,
    /// The sources that do not have the store's mtime.
    stamps: BTreeMap<TreePath, Stamp>,
    ending: Ending,
    /// Where the last build's files lie in the directory.
    prefix: PathBuf,
    /// Stands for the needs that were put there.
    needs: Option<Key>,
    /// What builds have installed since the directory was last swept.
    installed: BTreeSet<TreePath>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
enum Ending {
    Orderly,
    /// Files may be half written, which Ninja sees and Make does not.
    Abrupt,
    /// A person has had a shell there.
    Visited,
}

pub(super) struct Kept {
    directory: PathBuf,
    state: State,
    /// The sources and the needs of the last build, if its files are still here.
    earlier: Option<[Tree; 2]>,
    /// This build's sources.
    sources: Tree,
    /// Whether this build finds anything that an earlier one made.
    is_reused: bool,
}

impl Kept {
    /// Empties `directory` but for what may stay.
    pub fn open(store: &Store, directory: &Path, action: &Action, keeping: &Keeping) -> Result<Self, ExecError> {
        let (own, setting) = (directory.join(KEPT), setting(store, action, keeping)?);
        let is_real = |name: &&str| directory.join(name).symlink_metadata().is_ok_and(|found| found.is_dir());
        let manifest = |name| Tree::from_manifest(&std::fs::read(own.join(name)).ok()?).ok();
        let state = read_json::<State>(&own.join(STATE)).filter(|state| state.setting == setting && !keeping.is_clean);
        let found = state.filter(|_| LASTING.iter().all(is_real));
        let Some((mut state, earlier)) = found.and_then(|it| Some((it, [manifest(SOURCES)?, manifest(NEEDS)?]))) else {
            store::optional(fs_err::remove_file(own.join(STATE))).ok();
            workspace::remove(directory)?;
            store::remove_all(directory)?;
            fs_err::create_dir_all(&own)?;
            let (stamps, prefix, installed) = Default::default();
            let state = State { setting, stamps, ending: Ending::Abrupt, prefix, needs: None, installed };
            return Ok(Self::new(directory, state, None));
        };
        let prefix = directory.join(&state.prefix);
        let files = walkdir::WalkDir::new(&prefix).into_iter().flatten().filter(|found| found.file_type().is_file());
        let files = files.filter_map(|found| TreePath::from_native(found.path().strip_prefix(&prefix).ok()?).ok());
        state.installed.extend(files.filter(|path| earlier[1].get(path).is_none()));
        // An override may have the size and the mtime of the file that it replaces.
        let may_override = matches!(&action.declared.task, Task::Build(task) if !task.overrides.is_empty());
        state.needs.take_if(|needs| may_override || *needs != key_of(NEEDS, &action.inputs.needs));
        save(&own, &state)?;
        // With no overlay, the needs and tools are copies, which take long to make.
        let has_needs = state.needs.is_some() && sources::reset(directory, &state.prefix, &earlier[1]);
        let copies = state.prefix.iter().take(usize::from(has_needs)).chain([OsStr::new("tools")]);
        let lasting = Vec::from_iter(copies.chain(LASTING.map(OsStr::new)));
        for entry in fs_err::read_dir(directory)? {
            let entry = entry?;
            if !lasting.contains(&&*entry.file_name()) {
                remove(&entry.path())?;
            }
        }
        Ok(Self::new(directory, state, Some(earlier)))
    }

    fn new(directory: &Path, state: State, earlier: Option<[Tree; 2]>) -> Self {
        Self { directory: directory.to_owned(), state, is_reused: earlier.is_some(), earlier, sources: Tree::default() }
    }

    /// Brings the sources up to date, and removes what no longer follows from them. All else of `setup`
    /// is in place, and the build's files will lie in `prefix`.
    pub fn update(
        &mut self,
        store: &Store,
        setup: &JobSetup,
        action: &Action,
        command: &Command,
        needs: &Tree,
        prefix: &Path,
    ) -> Result<(), ExecError> {
        backdate_settings(&self.directory)?;
        let import = store.import()?;
        let (own, _) = fetch_content::split(&*store.require(action.inputs.sources)?);
        let sources = patched_for(&import, own, Path::new(&setup.prefix))?;
        if let Some([old_sources, old_needs]) = self.earlier.take() {
            let top = self.directory.join("src");
            let survey = Survey::of(&top, &old_sources, &self.state.stamps)?;
            let (edits, of_needs) = (Difference::of(&old_sources, &sources), Difference::of(&old_needs, needs));
            let goes_on = of_needs.is_empty() && self.can_go_on(setup, command, &edits, &survey);
            fs_err::remove_file(self.own(STATE))?;
            // Configuring, or `before`, may be what changed the sources that are now put back.
            if !(goes_on && survey.is_whole) {
                remove(&self.own(CONFIGURED))?;
            }
            if !goes_on {
                let generated = survey.generated(&self.directory);
                remove(&self.own(READ))?;
                self.state.installed.clear();
                downloads::forget_notes(setup)?;
                survey.strays.iter().try_for_each(|path| remove(path))?;
                objects::sweep(setup, [&edits, &of_needs], generated, &self.own(GENERATED))?;
            } else if matches!(command, Command::Script(_)) {
                scripts::forget_configuration(&self.directory, &survey)?;
            }
            survey.sync(&import, &sources, &self.own("incoming"), &mut self.state.stamps)?;
        } else {
            setup.add_sources(store, action)?;
        }
        replace(&self.own(SOURCES), &sources.to_manifest())?;
        replace(&self.own(NEEDS), &needs.to_manifest())?;
        self.sources = sources;
        self.state.prefix = prefix.strip_prefix(&self.directory).unwrap_or(prefix).to_owned();
        (self.state.needs, self.state.ending) = (Some(key_of(NEEDS, &action.inputs.needs)), Ending::Abrupt);
        Ok(self.save()?)
    }

    /// Whether the build system will see all that follows from `edits`.
    fn can_go_on(&self, setup: &JobSetup, command: &Command, edits: &Difference, survey: &Survey) -> bool {
        let is_sound = match self.state.ending {
            Ending::Orderly => true,
            Ending::Abrupt => self.directory.join("build").join(ninja::RULES).exists(),
            Ending::Visited => false,
        };
        let Some(edited) = edits.of_code_alone().filter(|_| is_sound) else { return false };
        let build = self.directory.join("build");
        if downloads::has_nested_build(setup) || ninja::is_any_unknown(&build, &edited) {
            return false;
        }
        match command {
            // `file(READ)` of a header with the version is common, and CMake does not track it.
            Command::CMake(_) => read_json::<BTreeSet<TreePath>>(&self.own(READ))
                .is_some_and(|read| edited.iter().all(|path| !read.contains(*path))),
            Command::Script(script) => scripts::will_notice(script, &self.directory, survey, &edited),
        }
    }

    /// Runs the build, and notes what the next one must know.
    pub fn run(&mut self, command: &Command, job: impl FnOnce() -> Result<(), ExecError>) -> Result<(), ExecError> {
        let is_cmake = matches!(command, Command::CMake(_));
        let ran = if is_cmake && !self.own(READ).exists() {
            let note = |read: BTreeSet<TreePath>| {
                // Without the note, the next build only configures again.
                serde_json::to_vec(&read).ok().map(|json| replace(&self.own(READ), &json).ok());
            };
            reading::until(&self.directory.join("src"), &self.own(CONFIGURED), note, job)
        } else {
            job()
        };
        // CMake's makefiles delete the output of a command that fails.
        let is_tidy = |status: &str| is_cmake && status.starts_with("exit");
        if ran.is_ok() || matches!(&ran, Err(ExecError::Failed { status, .. }) if is_tidy(status)) {
            self.state.ending = Ending::Orderly;
            self.save()?;
        }
        ran
    }

    /// Why the build that has just `ran` must be repeated, if it must.
    pub fn flaw(&self, setup: &JobSetup, ran: &Result<(), ExecError>) -> io::Result<Option<Flaw>> {
        if let Some(reason) = self.need_for_clean(ran) {
            return Ok(Some(Flaw { reason: format!("from nothing, as {reason}"), needs_clean: true }));
        }
        let (note, top) = (self.own(GENERATED), self.directory.join("src"));
        if !note.exists() || !matches!(ran, Ok(()) | Err(ExecError::Failed { .. })) {
            return Ok(None);
        }
        let generated = Survey::of(&top, &self.sources, &self.state.stamps)?.generated(&self.directory);
        if objects::recheck(setup, generated, &note)? {
            let reason = "again, as a generated file has come or gone".to_owned();
            return Ok(Some(Flaw { reason, needs_clean: false }));
        }
        ran.iter().try_for_each(|()| remove(&note)).map(|()| None)
    }

    fn need_for_clean(&self, ran: &Result<(), ExecError>) -> Option<String> {
        match ran {
            // A step that installs as it builds has a stamp, and did not run again.
            Ok(()) => {
                let prefix = self.directory.join(&self.state.prefix);
                let is_lost = |path: &&TreePath| prefix.join(path.as_str()).symlink_metadata().is_err();
                self.state.installed.iter().find(is_lost).map(|path| format!("it did not install `{path}` again"))
            }
            Err(ExecError::Failed { tail, .. }) if self.is_reused => NOT_REPEATABLE
                .iter()
                .any(|sign| tail.contains(sign))
                .then(|| "its commands cannot run twice in one directory".to_owned()),
            Err(_) => None,
        }
    }

    /// Leaves `compile_commands.json` for the checkout, if the build has written one. Gives whether it is new.
    pub fn leave_commands(
        &self,
        store: &Store,
        setup: &JobSetup,
        action: &Action,
        checkout: &Replacement,
    ) -> Result<bool, ExecError> {
        commands::leave(store, setup, action, checkout, &self.own("commands.json"))
    }

    pub fn finish(&self, result: TreeId) -> io::Result<()> {
        remove(&self.directory.join(store::READY))?;
        replace(&self.own(KEPT_RESULT), result.to_string().as_bytes())
    }

    fn own(&self, name: &str) -> PathBuf {
        self.directory.join(KEPT).join(name)
    }

    fn save(&self) -> io::Result<()> {
        save(&self.directory.join(KEPT), &self.state)
    }
}

fn save(own: &Path, state: &State) -> io::Result<()> {
    replace(&own.join(STATE), &serde_json::to_vec(state)?)
}

/// A person may do anything in the directory, so the next build trusts only the objects.
pub(super) fn note_visit(directory: &Path) -> io::Result<()> {
    let own = directory.join(KEPT);
    read_json(&own.join(STATE)).map_or(Ok(()), |state| save(&own, &State { ending: Ending::Visited, ..state }))
}

fn setting(store: &Store, action: &Action, keeping: &Keeping) -> Result<Key, ExecError> {
    let (mut fixed, nothing) = (action.clone(), Tree::default().id());
    fixed.inputs.sources = fetch_content::pinned(&*store.require(action.inputs.sources)?).id();
    let changing = fixed.inputs.needs.iter_mut().filter(|need| keeping.changing.contains(need.name.as_str()));
    changing.for_each(|need| need.tree = nothing);
    // Another forge may write another toolchain file, which would get the same mtime.
    Ok(key_of("setting", &(fixed, env!("CARGO_PKG_VERSION"))))
}

/// The toolchain file and its kin are written for each build, and a new mtime would make Ninja run CMake.
fn backdate_settings(directory: &Path) -> io::Result<()> {
    for place in [directory.to_owned(), directory.join(downloads::DIRECTORY)] {
        for entry in fs_err::read_dir(place)? {
            let entry = entry?;
            if entry.file_type()?.is_file() {
                fs_err::OpenOptions::new().write(true).open(entry.path())?.file().set_modified(store::fixed_mtime())?;
            }
        }
    }
    Ok(())
}

fn read_json<T: serde::de::DeserializeOwned>(path: &Path) -> Option<T> {
    serde_json::from_slice(&std::fs::read(path).ok()?).ok()
}

/// By a rename, so that it is never half written, and a link that a job left is not followed.
fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let draft = path.with_added_extension(format!("{}.new", std::process::id()));
    remove(&draft)?;
    fs_err::write(&draft, bytes)?;
    store::rename(&draft, path)
}

/// Whatever is there, if anything is.
fn remove(path: &Path) -> io::Result<()> {
    match store::optional(fs_err::symlink_metadata(path))? {
        Some(found) if found.is_dir() => store::remove_all(path),
        Some(_) => store::remove_file(path),
        None => Ok(()),
    }
}

fn is_link(entry: &Entry) -> bool {
    matches!(entry, Entry::Symlink(_))
}
