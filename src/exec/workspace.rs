//! A build's directory. It is named by the build's sources, inputs and options but not by its
//! commands, so a failed build can be resumed after its script is mended. It is removed on success,
//! unless it is [kept](super::kept).

use std::path::Path;

use super::ccache::Headers;
use super::changes::Changes;
use super::kept::{self, Kept};
use super::script::{self, JOBSERVER};
use super::setup::{Attendance, JobSetup};
use super::variables::Access;
use super::{ExecError, LocalExecutor, Resources, ccache, downloads, first_line, flags, slice};
use crate::action::{Action, BuildTask, key_of};
use crate::assembly::{Exports, merge_for_build, patched_for};
use crate::ccache::CompilerCache;
use crate::digest::Key;
use crate::recipe::Command;
use crate::store::{self, Lock, READY};
use crate::tree::Tree;

/// A file in the directory with the key of the action that last ran there.
const LAST_KEY: &str = "key";

/// Why a build's directory is wanted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    Build,
    /// To go on in the one that is there, or else to build.
    Resume,
    /// For a person to work in the one that is there.
    Visit,
}

/// A build's directory, locked and ready to run in.
pub(super) struct Workspace {
    pub setup: JobSetup,
    /// The needs as the store has them, and as the build finds them. The store may lack the second's files.
    pub merged: Tree,
    pub needs: Tree,
    pub changes: Changes,
    pub resumed: bool,
    pub kept: Option<Kept>,
    _lock: Lock,
}

impl Workspace {
    pub fn prepare(
        local: &LocalExecutor,
        action: &Action,
        task: &BuildTask,
        resources: &Resources,
        purpose: Purpose,
    ) -> Result<Self, ExecError> {
        let (store, (key, lock)) = (&*local.store, lock(local, resources)?);
        let directory = store.build_directory(key);
        let made_from = key_of("inputs", &action.inputs).to_string();
        let resumed =
            purpose != Purpose::Build && fs_err::read_to_string(directory.join(READY)).is_ok_and(|it| it == made_from);
        let mut kept = None;
        if resumed {
            kept::note_visit(&directory)?;
        } else if purpose == Purpose::Visit {
            return Err(ExecError::NoFailedBuild { recipe: resources.name.to_owned() });
        } else if let Some(keeping) = &resources.keeping {
            kept = Some(Kept::open(store, &directory, action, keeping)?);
        } else {
            remove(&directory)?;
            // Nothing of an earlier build may stay, whoever is using it.
            store::remove_all(&directory)?;
        }

        let attendance = if purpose == Purpose::Visit { Attendance::Interactive } else { Attendance::Unattended };
        let mut setup = JobSetup::new(local, action, resources, &directory, attendance)?;
        let merged = merge_for_build(store, &action.inputs.needs)?;
        // It is never committed, or the store would grow with the square of a chain of builds.
        let import = store.import()?;
        let needs = patched_for(&import, merged.clone(), Path::new(&setup.prefix))?;
        let changes = Changes::watch(local, &mut setup, action, &import, &needs, resumed)?;
        drop(import);
        let exports = Exports::gather(&action.inputs.needs, &needs, action.declared.platform)?;
        setup.point_at_prefix(exports, &action.declared, Access::Install)?;
        downloads::set_up(store, &mut setup, action)?;
        first_line::set_up(local, &mut setup, action)?;
        if resources.keeping.as_ref().is_some_and(|keeping| keeping.checkout.is_some()) {
            setup.env.entry("CMAKE_EXPORT_COMPILE_COMMANDS".to_owned()).or_insert_with(|| "ON".to_owned());
        }
        if task.ccache {
            // A person may have edited the files, and a script may write headers after its slices have ended.
            let is_early = resources.slicing.is_some() && matches!(task.command, Command::Script(_));
            let headers =
                if resumed || is_early || kept.is_some() { Headers::MayDiffer } else { Headers::AsInWholeBuild };
            ccache::set_up(store, &mut setup, action, resources.compiler_cache.map(CompilerCache::entries), headers)?;
            slice::set_up(&mut setup, resources.slicing.as_ref())?;
        }
        let command = match &task.command {
            Command::Script(script) => Command::Script(flags::with_wrappers(&setup, script)?),
            Command::CMake(cmake) => Command::CMake(script::with_build_type(cmake, &action.declared)),
        };
        for (name, script) in script::files(&command, resources.until, &|text| setup.localize(text)) {
            fs_err::write(directory.join(name), script)?;
        }
        // Nobody serves it any more.
        store::optional(fs_err::remove_file(directory.join(JOBSERVER)))?;
        if resumed && purpose == Purpose::Resume {
            clear_leftovers(action.key(), &directory)?;
        }
        if purpose != Purpose::Visit {
            fs_err::write(directory.join(LAST_KEY), action.key().to_string())?;
        }
        if !resumed {
            match &mut kept {
                Some(kept) => kept.update(store, &setup, action, &task.command, &needs, changes.directory())?,
                None => setup.add_sources(store, action)?,
            }
            fs_err::write(directory.join(READY), made_from)?;
        }
        Ok(Self { setup, merged, needs, changes, resumed, kept, _lock: lock })
    }
}

/// Slices may share a store, so each has a directory of its own. But with no sandbox the directory's path
/// gets into objects, so a slice takes the whole build's if that is free.
fn lock(local: &LocalExecutor, resources: &Resources) -> Result<(Key, Lock), ExecError> {
    let mut key = name(local, resources.workspace);
    if let Some(slicing) = &resources.slicing {
        if !local.namespaces.are_allowed()
            && !resources.resume
            && let Some(lock) = local.store.try_lock_build_directory(key)?
        {
            return Ok((key, lock));
        }
        key = key_of("slice", &(key, slicing.slice));
    }
    let waiting = || local.reporter.status("Waiting", &format!("for the directory of {}", resources.label));
    Ok((key, local.store.lock_build_directory(key, waiting)?))
}

/// Files in the directory hold the paths that the build saw, which the sandbox changes.
fn name(local: &LocalExecutor, workspace: Key) -> Key {
    key_of("workspace", &(workspace, local.namespaces.are_allowed()))
}

pub(super) fn exists(local: &LocalExecutor, workspace: Key) -> bool {
    local.store.build_directory(name(local, workspace)).join(READY).exists()
}

/// A directory that is half removed must not pass for one to resume.
pub(super) fn remove(directory: &Path) -> std::io::Result<()> {
    store::optional(fs_err::remove_file(directory.join(READY)))?;
    store::remove_unless_in_use(directory)
}

/// Removes what would mislead a build that goes on in `directory`.
fn clear_leftovers(action: Key, directory: &Path) -> std::io::Result<()> {
    let mut leftovers = Vec::new();
    if !fs_err::read_to_string(directory.join(LAST_KEY)).is_ok_and(|key| key == action.to_string()) {
        // It would keep a define that the recipe has dropped, and the flags of the old environment.
        leftovers.push(directory.join("build/CMakeCache.txt"));
    }
    // An assembler that was killed leaves its output empty, and Make would call that up to date.
    let is_empty_object = |found: &walkdir::DirEntry| {
        found.path().extension().is_some_and(|extension| extension == "o" || extension == "obj")
            && found.metadata().is_ok_and(|metadata| metadata.is_file() && metadata.len() == 0)
    };
    let files = ["src", "build"].into_iter().flat_map(|name| walkdir::WalkDir::new(directory.join(name))).flatten();
    leftovers.extend(files.filter(is_empty_object).map(walkdir::DirEntry::into_path));
    leftovers.iter().try_for_each(|path| store::optional(fs_err::remove_file(path)).map(drop))
}
