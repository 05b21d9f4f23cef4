//! What a project would download while it builds. CMake gets the recipe's `fetch-content` sources
//! in place of its downloads, and any other download is explained.
//!
//! All of it lies in the job's `fetch-content` directory: the sources in `pinned/NAME`, the hooks
//! that the toolchain file includes, and the `notes` that those write.

mod diagnosis;
mod notes;

use std::io::Write;
use std::path::PathBuf;

pub(super) use diagnosis::diagnosis;
pub use notes::{Dependency, Kind as DependencyKind};

use super::ExecError;
use super::setup::JobSetup;
use crate::action::Action;
use crate::report::{Message, message, suggestion};
use crate::sandbox::Network;
use crate::source::fetch_content;
use crate::store::Store;
use notes::Notes;

pub(super) const DIRECTORY: &str = "fetch-content";
const NOTES: &str = "notes";

/// Where the `fetch-content` sources go, on this machine.
pub(super) fn pinned_directory(setup: &JobSetup) -> PathBuf {
    setup.directory.join(DIRECTORY).join("pinned")
}

/// Adds the hooks to the job's toolchain file, which must have been written.
pub(super) fn set_up(store: &Store, setup: &mut JobSetup, action: &Action) -> Result<(), ExecError> {
    let directory = setup.directory.join(DIRECTORY);
    fs_err::create_dir_all(&directory)?;
    fs_err::write(directory.join("hooks.cmake"), include_str!("hooks.cmake"))?;
    fs_err::write(directory.join("copy.cmake"), include_str!("copy.cmake"))?;
    let (pinned, offline) = (pinned_names(store, action)?.join(";"), is_offline(setup));
    writeln!(
        fs_err::OpenOptions::new().create(true).append(true).open(setup.directory.join("toolchain.cmake"))?,
        "set_property(GLOBAL PROPERTY FORGE_PINNED \"{pinned}\")\n\
         set_property(GLOBAL PROPERTY FORGE_OFFLINE {offline})\n\
         include(\"${{CMAKE_CURRENT_LIST_DIR}}/{DIRECTORY}/hooks.cmake\")"
    )?;
    if offline {
        // The diagnosis reads Meson's lines and git's in the order in which they were written.
        setup.env.entry("PYTHONUNBUFFERED".to_owned()).or_insert_with(|| "1".to_owned());
    }
    Ok(())
}

/// For a build that succeeded: the pins that it did not use, and what it was able to download.
pub(super) fn warnings(
    store: &Store,
    setup: &JobSetup,
    action: &Action,
    recipe: &str,
) -> Result<Vec<Message>, ExecError> {
    let Notes { used, wanted, .. } = Notes::read(setup);
    let unused = pinned_names(store, action)?.into_iter().filter(|name| !used.contains(name)).map(|name| {
        message!("the build of `{recipe}` never asked for `{name}`, which a source gives as `fetch-content`")
            .with_hints(suggestion(&name, wanted.iter().map(|it| &it.name)))
            .hint(
                "check the name against the project's FetchContent_Declare, or remove the source; \
                 it has no effect with FETCHCONTENT_FULLY_DISCONNECTED or another toolchain file",
            )
    });
    let unpinned = wanted.iter().filter(|_| !is_offline(setup)).map(|it| {
        message!("the build of `{recipe}` has no sandbox, and takes `{}` from {} with no pin", it.name, it.public())
            .hint(format!("pin it in the recipe:\n{}", it.source()))
    });
    Ok(unused.chain(unpinned).collect())
}

/// Whether CMake has met an external project that is given any of the build's own sources.
pub(super) fn has_nested_build(setup: &JobSetup) -> bool {
    Notes::read(setup).is_nested
}

/// For a directory that will be configured from nothing.
pub(super) fn forget_notes(setup: &JobSetup) -> std::io::Result<()> {
    crate::store::optional(fs_err::remove_file(setup.directory.join(DIRECTORY).join(NOTES))).map(drop)
}

fn pinned_names(store: &Store, action: &Action) -> Result<Vec<String>, ExecError> {
    Ok(fetch_content::names(&*store.require(action.inputs.sources)?))
}

fn is_offline(setup: &JobSetup) -> bool {
    setup.sandbox.as_ref().is_some_and(|sandbox| sandbox.network == Network::None)
}
