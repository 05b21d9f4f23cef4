//! A build that only configures, and installs what its build system reports.

use super::build_system::{Build, System};
use super::contents::Files;
use super::switches::{self, Switches};
use crate::exec::Dependency;

/// Stands in for `cmake`, so that it configures with the very arguments of the real build, and ends there.
const CMAKE: &str = r#"cmake() {
  command cmake "$@" || touch "$PREFIX/failed"
  grep -a ':BOOL=' "$BUILD/CMakeCache.txt" >"$PREFIX/options" || true
  cp "${CMAKE_TOOLCHAIN_FILE%/*}/fetch-content/notes" "$PREFIX/notes" 2>/dev/null || true
  exit 0
}
"#;

pub(super) struct Answers {
    pub failed: bool,
    /// Those that are yet to be set.
    pub switches: Switches,
    /// Those that have no pin.
    pub dependencies: Vec<Dependency>,
}

/// The `before` of a CMake build, or another's whole script. Make has nothing to ask.
pub(super) fn script(build: &Build) -> Option<String> {
    let question = match build.system {
        System::CMake => return Some(CMAKE.to_owned()),
        System::Meson => "meson introspect --buildoptions meson.build",
        System::Configure(_) | System::Autoconf => "./configure --help",
        System::Make => return None,
    };
    let ending = r#"trap '(($? == 0)) || touch "$PREFIX/failed"; exit 0' EXIT"#;
    Some(format!("{ending}\n{}{question} >\"$PREFIX/options\"\n", build.preparation()))
}

pub(super) fn answers(build: &Build, result: &Files) -> Answers {
    let options = result.text("options");
    let mut switches = match build.system {
        System::CMake => switches::of_cmake(&options),
        System::Meson => switches::of_meson(&options),
        System::Configure(_) | System::Autoconf | System::Make => switches::of_configure(&options),
    };
    // A project may force an option back on.
    switches.retain(|name, _| !build.switches.contains_key(name));
    Answers { failed: result.has("failed"), switches, dependencies: Dependency::all_in(&result.text("notes")) }
}
