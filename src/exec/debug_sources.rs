//! The sources that a result's debug information names.
//!
//! Compilers are told that `$SRC` and `$BUILD` lie in the prefix, and the result gets the files there. That path is
//! patched like any other mention of the prefix, so a debugger needs no settings.

use std::collections::HashSet;

use super::ExecError;
use super::setup::JobSetup;
use crate::action::{BuildTask, Declaration, Task};
use crate::binary::scan;
use crate::parallel;
use crate::recipe::ProfileFlags;
use crate::relocate::{DEBUG_SOURCES, PREFIX};
use crate::store::{Contents, Import, StoreError};
use crate::tree::{File, Mention, Tree, TreePath};

const DIRECTORIES: [&str; 2] = ["src", "build"];
const EXTENSIONS: &str = "c cc cpp cxx c++ C cu hip h hh hpp hxx h++ H cuh inc inl ipp tcc tpp def s S y l";
/// A larger source is generated data.
const MAX_BYTES: u64 = 16 << 20;

/// The flags that move a build's directories into the prefix. None if a flag cannot hold their path.
pub(super) fn flags(setup: &JobSetup, declared: &Declaration) -> Vec<String> {
    match &declared.task {
        Task::Build(task) if task.debug_sources && setup.inside.chars().all(ProfileFlags::may_hold) => {
            // Not the job's own prefix, which a compiler cache would hand on to another job.
            let (from, to) = (&setup.inside, format!("{PREFIX}/{DEBUG_SOURCES}/{}", task.name));
            DIRECTORIES.map(|name| format!("-fdebug-prefix-map={from}/{name}={to}/{name}")).into()
        }
        _ => Vec::new(),
    }
}

/// What binaries say of their sources.
#[derive(Default)]
struct Named {
    /// Of files, with every ending of each: a linker keeps `a.c` as the end of `data.c`.
    names: HashSet<Vec<u8>>,
    /// Below [`DEBUG_SOURCES`]. A relative path starts in one of the directories among these.
    paths: HashSet<Vec<u8>>,
}

/// Adds them to a relocated `result`, as the build left them. Of the `needs` that the build saw, only the `lasting`
/// stay in the prefix, so it also gets the sources of any other that was linked in.
pub(super) fn carry(
    import: &Import,
    setup: &JobSetup,
    task: &BuildTask,
    [needs, lasting]: [&Tree; 2],
    result: &mut Tree,
) -> Result<(), ExecError> {
    let binaries = result.files().filter(|(_, file)| task.debug_sources && file.mention == Some(Mention::Binary));
    let mut named = Named::default();
    for found in parallel::compute(&Vec::from_iter(binaries), |(_, file)| named_by(import, file)) {
        let Named { names, paths } = found?;
        named.names.extend(names);
        named.paths.extend(paths);
    }
    let top = TreePath::new(DEBUG_SOURCES)?;
    let is_used = |recipe: &str| named.paths.iter().any(|path| path.starts_with(format!("{recipe}/").as_bytes()));
    for (shelf, _) in needs.children(&top).filter(|(it, _)| lasting.get(it).is_none() && is_used(it.file_name())) {
        result.graft(shelf, &needs.subtree(shelf))?;
    }
    let shelf = top.join(&task.name)?;
    let walk = |name| walkdir::WalkDir::new(setup.directory.join(name)).follow_root_links(false);
    for found in DIRECTORIES.into_iter().filter(|_| is_used(&task.name)).flat_map(walk).flatten() {
        let relative = found.path().strip_prefix(&setup.directory).ok().and_then(|it| TreePath::from_native(it).ok());
        let Some(relative) = relative else { continue };
        let is_wanted = if found.file_type().is_dir() {
            named.paths.contains(format!("{}/{relative}", task.name).as_bytes())
        } else {
            named.names.contains(relative.file_name().as_bytes())
                && found.metadata().is_ok_and(|it| it.is_file() && it.len() <= MAX_BYTES)
        };
        if is_wanted && let Some(entry) = import.add_path(found.path())? {
            result.insert(shelf.join(&relative)?, entry)?;
        }
    }
    Ok(())
}

/// Goes by strings, and so serves archives and DLLs too.
fn named_by(import: &Import, file: &File) -> Result<Named, StoreError> {
    let (mut named, top) = (Named::default(), format!("_/{DEBUG_SOURCES}/"));
    let endings = EXTENSIONS.split(' ').map(|extension| format!(".{extension}\0"));
    let needles = Vec::from_iter([top.clone()].into_iter().chain(endings));
    scan(import.open(file)?, &needles, |index, before, from| {
        let rest = from.split(|byte| *byte == 0).next().unwrap_or_default();
        if index == 0 {
            named.paths.insert(rest[top.len()..].to_vec());
            return;
        }
        let stem = before.rsplit(|byte| *byte == b'/' || byte.is_ascii_control()).next().unwrap_or_default();
        let stem = &stem[stem.len().saturating_sub(255)..];
        if !named.names.contains(&[stem, rest].concat()) {
            named.names.extend((0..stem.len()).map(|start| [&stem[start..], rest].concat()));
        }
    })?;
    Ok(named)
}
