//! What scripts, Make, autoconf, Meson and pkg-config are told in a job for another platform.

use super::ExecError;
use super::setup::JobSetup;
use crate::action::Declaration;
use crate::assembly::cross::{NO_ROOT, has_usual_compilers, pkg_config_directory, triple};
use crate::assembly::{Exports, HEADER_VARIABLES};
use crate::platform::{Os, Platform};
use crate::sandbox::SandboxError;

const MESON_FILE: &str = "meson-cross.ini";
/// Besides those for headers, the variables that lead compilers to libraries.
const SEARCH_VARIABLES: [&str; 4] = ["CPATH", "LIBRARY_PATH", "PKG_CONFIG_PATH", "CMAKE_PREFIX_PATH"];

/// Drops the search paths that the base and the tools set for this machine. An image or a tool that
/// names a compiler is made for cross builds, and keeps its own.
pub(super) fn forget_this_machine(setup: &mut JobSetup) {
    let names = || SEARCH_VARIABLES.into_iter().chain(HEADER_VARIABLES);
    if !setup.env.contains_key("CC") {
        setup.env.retain(|name, _| !names().any(|it| it == name));
    }
    if !setup.tools.env.contains_key("CC") && setup.tools.toolchain.is_none() {
        // CMake finds programs by its prefix path too, and the toolchain file keeps it from libraries.
        setup.tools.prepend.retain(|name, _| name == "CMAKE_PREFIX_PATH" || !names().any(|it| it == name));
    }
}

/// Sets what is not yet set, in a job whose `PATH` is complete.
pub(super) fn set_up(setup: &mut JobSetup, exports: &Exports, declared: &Declaration) -> Result<(), ExecError> {
    let (platform, triple) = (declared.platform, triple(declared.platform));
    fs_err::write(setup.directory.join(MESON_FILE), meson_file(platform))?;
    let mut variables = vec![
        ("PKG_CONFIG_LIBDIR", pkg_config_directory(platform)),
        ("MESON_CROSS_FILE", format!("{}/{MESON_FILE}", setup.inside)),
    ];
    if has_usual_compilers(exports, platform) && !cfg!(windows) {
        let sysroot = sysroot_of(setup, &format!("{triple}-gcc"))?;
        if sysroot.is_none() && !setup.env.contains_key("CC") {
            setup.missing_compiler = Some(format!("{triple}-gcc"));
        }
        // A recipe may have another way to compile for Linux, and what it makes is checked.
        if sysroot.is_some() || platform.os == Os::Windows {
            // Debian's cross compilers have this machine's root for their own, and so read /usr/include.
            let headers = if sysroot.as_deref() == Some("/") { format!(" -isysroot {NO_ROOT}") } else { String::new() };
            variables
                .extend([("CC", "gcc"), ("CXX", "g++")].map(|(name, it)| (name, format!("{triple}-{it}{headers}"))));
            let programs = [("AR", "ar"), ("RANLIB", "ranlib"), ("STRIP", "strip")];
            variables.extend(programs.map(|(name, program)| (name, format!("{triple}-{program}"))));
        }
    }
    for (name, value) in variables {
        setup.env.entry(name.to_owned()).or_insert(value);
    }
    Ok(())
}

/// `None` if the job has no such compiler.
fn sysroot_of(setup: &JobSetup, compiler: &str) -> Result<Option<String>, SandboxError> {
    let (job, mut output) = (setup.question(compiler, "-print-sysroot"), Vec::new());
    match job.run(|line| output.extend(line)) {
        Err(SandboxError::Run { source, .. }) if source.kind() == std::io::ErrorKind::NotFound => Ok(None),
        ran => ran.map(|_| Some(String::from_utf8_lossy(&output).trim().to_owned())),
    }
}

/// For autoconf's site file: as if `--host` were given, unless a script configures for this machine.
pub(super) fn for_autoconf(platform: Platform) -> String {
    let triple = triple(platform);
    format!(
        "case $host_alias:$CC in\n  :{triple}-*) host_alias={triple} ac_tool_prefix={triple}- cross_compiling=yes ;;\nesac\n"
    )
}

/// Meson takes the compilers and their flags from the variables.
fn meson_file(platform: Platform) -> String {
    let (system, processor) = (platform.os.name(), platform.arch.name());
    format!(
        "[binaries]\npkgconfig = 'pkg-config'\npkg-config = 'pkg-config'\n\n[host_machine]\nsystem = '{system}'\n\
         cpu_family = '{processor}'\ncpu = '{processor}'\nendian = 'little'\n"
    )
}
