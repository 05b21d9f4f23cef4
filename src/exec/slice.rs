//! Ending a build after its share of the objects, and reading how long each one took.
//!
//! `slice.sh` does the first inside the build, and this side talks to it through files.

use std::io::Read;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::ExecError;
use super::setup::JobSetup;
use crate::ccache::{Slice, Timings};
use crate::report::{Message, count, message};
use crate::store;
use crate::tree::TreePath;

/// The shell function that every build with a compiler cache has.
pub const SLICE_COMMAND: &str = "forge_slice";
pub(super) const FUNCTION: &str = include_str!("slice.sh");

const OWN: &str = "slice";

/// Which objects a build is to compile, in place of making a result.
#[derive(Clone, Serialize, Deserialize)]
pub struct Slicing {
    pub slice: Slice,
    pub timings: Timings,
}

pub(super) fn set_up(setup: &mut JobSetup, slicing: Option<&Slicing>) -> std::io::Result<()> {
    let own = setup.directory.join(OWN);
    store::remove_all(&own)?;
    fs_err::create_dir(&own)?;
    setup.env.insert("FORGE_SLICE_FILES".to_owned(), format!("{}/{OWN}", setup.inside));
    let Some(Slicing { slice, timings }) = slicing else { return Ok(()) };
    let owners: String = timings.divide(slice.count).iter().map(|(owner, it)| format!("{owner} {it}\n")).collect();
    fs_err::write(own.join("division"), format!("{} {}\n{owners}", slice.number, slice.count))
}

/// How many objects the slice that has just ended has compiled.
pub(super) fn share(setup: &JobSetup, recipe: &str) -> Result<usize, ExecError> {
    let cannot = |why: &str| message!("`{recipe}` cannot be sliced, because {why}");
    let compiled = read(&setup.directory.join(OWN).join("compiled"));
    let counts = compiled.as_ref().and_then(|text| text.trim().split_once(' '));
    let obstacle = match counts.and_then(|(own, all)| Some((own.parse().ok()?, all.parse::<usize>().ok()?))) {
        Some((_, 0)) => cannot("its Ninja build has no objects that CMake or Meson compiles")
            .hint("what a custom command or an external project compiles is not divided"),
        Some((own, _)) => return Ok(own),
        None if setup.directory.join(OWN).join("directory").exists() => cannot("its build does not use Ninja")
            .hint("add \"ninja\" to `tools`, or ninja-build to `apt`, and choose no other generator"),
        None => cannot(&format!("its script never reached `{SLICE_COMMAND}`")),
    };
    Err(ExecError::Refused(obstacle))
}

/// For a slice that compiled `objects`, of which only so many were `cached`.
pub(super) fn warning(label: &str, objects: usize, cached: usize) -> Option<Message> {
    let lost = objects.checked_sub(cached).filter(|lost| *lost > 0)?;
    Some(
        message!("ccache did not keep {} of {label}, which the whole build will compile again", count(lost, "object"))
            .hint("precompiled headers, C++ modules and a compiler launcher of the project's own are the usual causes"),
    )
}

/// Of the job that has just run.
pub(super) fn timings(setup: &JobSetup) -> Timings {
    let log = ninja_directory(setup).and_then(|directory| read(&directory.join(".ninja_log")));
    Timings::from_ninja_log(&log.unwrap_or_default())
}

fn ninja_directory(setup: &JobSetup) -> Option<PathBuf> {
    let named = read(&setup.directory.join(OWN).join("directory"))?;
    let within = TreePath::new(named.trim_end().strip_prefix(&setup.inside)?.strip_prefix('/')?).ok()?;
    Some(setup.directory.join(within.as_str()))
}

/// A plain file that the job wrote.
fn read(path: &Path) -> Option<String> {
    path.symlink_metadata().ok().filter(|metadata| metadata.is_file())?;
    std::io::read_to_string(fs_err::File::open(path).ok()?.take(Timings::MAX_BYTES)).ok()
}
