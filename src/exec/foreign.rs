//! Finding the binaries that a build made for another platform than its own.

use std::collections::HashSet;

use super::{ExecError, LocalExecutor};
use crate::action::{Action, BuildTask};
use crate::assembly::cross::triple;
use crate::binary::Fit;
use crate::parallel;
use crate::platform::Os;
use crate::report::{count, message};
use crate::store::{Contents, Import, StoreError};
use crate::tree::Tree;

/// `added` is what the build wrote. What it only copied from its sources or its `needs` is a vendor's
/// choice. A build for this machine may well be of a cross compiler, so there it is only a warning.
pub(super) fn check(
    local: &LocalExecutor,
    action: &Action,
    task: &BuildTask,
    import: &Import,
    added: &Tree,
    needs: &Tree,
) -> Result<(), ExecError> {
    let (platform, sources) = (action.declared.platform, local.store.require(action.inputs.sources)?);
    let made: Vec<_> = added.files().filter(|(path, _)| !task.foreign.matches(path)).collect();
    let read = parallel::compute(&made, |(_, file)| Ok::<_, StoreError>(Fit::read(import.open(file)?, platform)?));
    let mut wrong = Vec::new();
    for ((path, file), found) in made.into_iter().zip(read) {
        if let Fit::IsFor(found) = found? {
            wrong.push((path, file, found));
        }
    }
    if !wrong.is_empty() {
        let given: HashSet<_> = sources.files().chain(needs.files()).map(|(_, file)| file.id).collect();
        wrong.retain(|(_, file, _)| !given.contains(&file.id));
    }
    let Some((path, _, found)) = wrong.first() else { return Ok(()) };
    let others =
        if wrong.len() > 1 { format!(", and {}", count(wrong.len() - 1, "more such file")) } else { String::new() };
    let fault = message!("`{}` is built for {platform}, but its build made `{path}` for {found}{others}", task.name);
    let way_out = format!("if that is intended, add foreign = [\"{path}\"] to [build]");
    if platform == action.declared.build_platform {
        local.reporter.warn(&fault.hint(way_out));
        return Ok(());
    }
    let remedy = match platform.os {
        Os::Android => "compile with the NDK's compiler; `android-ndk` in `tools` gives it to CMake".to_owned(),
        _ => {
            format!("compile with $CC, which is the cross compiler `{}-gcc` where that is installed", triple(platform))
        }
    };
    Err(ExecError::Foreign(fault.hint(remedy).hint(way_out)))
}
