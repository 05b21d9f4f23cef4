//! A Windows machine, with MSVC wherever Visual Studio's installer put it.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use find_msvc_tools::{Env, EnvGetter};
use windows_sys::Win32::System::SystemInformation::{GlobalMemoryStatusEx, MEMORYSTATUSEX};

use super::Provision;
use crate::environment::Environment;
use crate::platform::Platform;

pub const COMPILERS: [&str; 11] =
    ["cl", "clang-cl", "cc", "c++", "gcc", "g++", "clang", "clang++", "nvcc", "hipcc", "ld"];
pub const CROSS_COMPILERS: &[&str] = &[];
/// The last three are for a developer prompt, which has them apart from the compiler.
pub const OTHER_TOOLS: &[&str] = &["python", "git", "pwsh", "mingw32-make", "rc", "mt", "msbuild"];

pub const WHERE_TO_GET_ONE: &str = "Visual Studio's Build Tools, with \"Desktop development with C++\"";

/// Programs fail in odd ways without these. They say where Windows is, and nothing of the user.
const SYSTEM_VARIABLES: [&str; 14] = [
    "SystemRoot",
    "SystemDrive",
    "windir",
    "ComSpec",
    "PATHEXT",
    "OS",
    "PROCESSOR_ARCHITECTURE",
    "NUMBER_OF_PROCESSORS",
    "ProgramData",
    "ProgramFiles",
    "ProgramFiles(x86)",
    "ProgramW6432",
    "CommonProgramFiles",
    "CommonProgramFiles(x86)",
];
const SYSTEM_DIRECTORIES: [&str; 3] = ["System32", r"System32\Wbem", r"System32\WindowsPowerShell\v1.0"];

pub(super) fn provision(env: &Environment) -> Provision {
    let root = env.path("SystemRoot").unwrap_or_else(|| r"C:\Windows".into());
    let last = SYSTEM_DIRECTORIES.iter().map(|directory| root.join(directory)).chain([root.clone()]).collect();
    let inherited = |name: &str| Some((name.to_owned(), env.get(name)?.to_owned()));
    let variables = SYSTEM_VARIABLES.into_iter().filter_map(inherited).collect();
    let mut provision = Provision { first: Vec::new(), last, variables };

    let Some(cl) = find_msvc_tools::find_tool_with_env(Platform::HOST.arch.name(), "cl.exe", &Inquiry(env)) else {
        return provision;
    };
    // In a developer prompt the library adds nothing, and the prompt's own variables stand.
    let setting = |name: &str| -> Vec<PathBuf> {
        let own = || env.get(name).filter(|_| name != "PATH").map(OsString::from);
        let found = cl.env().into_iter().find(|(other, _)| other == name).map(|(_, value)| value.clone());
        std::env::split_paths(&found.or_else(own).unwrap_or_default()).filter(|path| path.is_absolute()).collect()
    };
    provision.first = cl.path().parent().map(Path::to_owned).into_iter().chain(setting("PATH")).collect();
    for name in ["INCLUDE", "LIB"] {
        let paths = std::env::join_paths(setting(name)).unwrap_or_default();
        provision.variables.insert(name.to_owned(), paths.to_string_lossy().into_owned());
    }
    // Or CMake takes a MinGW that is on the PATH too.
    provision.variables.extend(["CC", "CXX"].map(|name| (name.to_owned(), "cl".to_owned())));
    provision
}

/// The user's environment, less the search paths that the library would append to its own.
struct Inquiry<'a>(&'a Environment);

impl EnvGetter for Inquiry<'_> {
    fn get_env(&self, name: &'static str) -> Option<Env> {
        let hidden = ["PATH", "INCLUDE", "LIB"].contains(&name) && self.0.get("VCINSTALLDIR").is_none();
        self.0.path(name).filter(|_| !hidden).map(|value| Env::Owned(value.into()))
    }
}

/// `cl` has no such option, but prints its banner on stderr whatever it is given.
pub fn version_command(program: &Path) -> duct::Expression {
    duct::cmd!(program, "--version").stderr_to_stdout()
}

/// A build keeps the jobs that it started with.
pub fn jobserver(_: &Path) -> io::Result<Option<fs_err::File>> {
    Ok(None)
}

pub fn memory() -> Option<u64> {
    let mut status = MEMORYSTATUSEX { dwLength: size_of::<MEMORYSTATUSEX>() as u32, ..Default::default() };
    // SAFETY: the structure states its size.
    (unsafe { GlobalMemoryStatusEx(&mut status) } != 0).then_some(status.ullTotalPhys)
}
