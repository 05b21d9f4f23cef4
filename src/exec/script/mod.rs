//! The scripts that a build or a test runs: by bash, or on Windows by cmd.

mod bash;
mod batch;

use std::ffi::OsString;

pub use bash::quote;

use crate::action::Declaration;
use crate::recipe::{CMake, Command};

pub(super) const MAIN: &str = if cfg!(windows) { "script.cmd" } else { "script.sh" };
/// A FIFO of job tokens, beside the scripts.
pub(super) const JOBSERVER: &str = "jobs";

/// How far a CMake build goes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Until {
    Configured,
    Installed,
}

/// The files to write, by name. `localize` turns the sandbox's paths into the real ones.
pub(super) fn files(command: &Command, until: Until, localize: &dyn Fn(&str) -> String) -> Vec<(&'static str, String)> {
    match command {
        Command::Script(script) => vec![(MAIN, runnable(script))],
        Command::CMake(cmake) if cfg!(windows) => batch::for_cmake(cmake, until, localize),
        Command::CMake(cmake) => bash::for_cmake(cmake, until, localize),
    }
}

/// A recipe's script as a file that stops at the first failure.
pub(super) fn runnable(script: &str) -> String {
    if cfg!(windows) { batch::file(&batch::checked(script, "the script")) } else { script.to_owned() }
}

/// The command that runs the file `name` of `directory`, from the `src` in it.
pub(super) fn invocation(directory: &str, name: &str) -> (OsString, Vec<OsString>) {
    if cfg!(windows) {
        // A relative path has nothing in it that cmd would read as its own.
        ("cmd".into(), ["/d", "/e:on", "/v:off", "/c", "call", &format!(r"..\{name}")].map(OsString::from).into())
    } else {
        ("bash".into(), ["-euo", "pipefail", &format!("{directory}/{name}")].map(OsString::from).into())
    }
}

/// With the profile's build type as its last word.
pub(super) fn with_build_type(cmake: &CMake, declared: &Declaration) -> CMake {
    let (mut cmake, build_type) = (cmake.clone(), declared.profile.as_ref().and_then(|flags| flags.build_type));
    cmake.args.extend(build_type.map(|it| format!("-DCMAKE_BUILD_TYPE={}", it.name())));
    cmake
}

/// What the recipe adds to the command that configures.
fn arguments(cmake: &CMake) -> impl Iterator<Item = String> {
    cmake.defines.iter().map(|(name, value)| format!("-D{name}={value}")).chain(cmake.args.iter().cloned())
}
