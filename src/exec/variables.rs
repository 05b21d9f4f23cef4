//! The variables and the toolchain file that point a job at its prefix.

use super::ExecError;
use super::setup::JobSetup;
use crate::action::Declaration;
use crate::assembly::{Exports, Location, mingw_variables, toolchain_file};
use crate::platform::{Os, with_own_separators};

const DIRECTORIES: [&str; 6] = ["SRC", "BUILD", "TOOLS", "PREFIX", "HOME", "TMPDIR"];
const PRIVATE_DIRECTORIES: [&str; 5] = ["TEMP", "TMP", "USERPROFILE", "APPDATA", "LOCALAPPDATA"];

/// What a job does with its prefix.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Access {
    Install,
    Read,
}

impl JobSetup {
    /// Points CMake, pkg-config, the compiler and the linker at `self.prefix`, and completes the
    /// environment. The recipe's and the user's variables beat all others.
    pub fn point_at_prefix(
        &mut self,
        exports: Exports,
        declared: &Declaration,
        access: Access,
    ) -> Result<(), ExecError> {
        let platform = declared.platform;
        let mut exports = exports.over_tools(self.tools.clone()).map(|value| self.localize(value));
        let location =
            if access == Access::Install { Location::Building(&self.prefix) } else { Location::Using(&self.prefix) };
        fs_err::write(self.directory.join("toolchain.cmake"), toolchain_file(&exports, platform, location))?;

        let run_path = exports.libraries.join(":");
        for (name, paths) in
            [("CPATH", vec![format!("{}/include", self.prefix)]), ("LIBRARY_PATH", exports.libraries.clone())]
        {
            exports.prepend.entry(name.to_owned()).or_default().extend(paths);
        }
        let mut variables = exports.variables(|name| self.env.get(name).cloned())?;
        let mut set = |name: &str, value: String| {
            variables.entry(name.to_owned()).or_insert(value);
        };
        set("PREFIX", self.prefix.clone());
        // An image that is made for cross builds names its own compilers.
        let mingw = mingw_variables(&exports, platform);
        mingw.into_iter().filter(|(name, _)| !self.env.contains_key(*name)).for_each(|(name, value)| set(name, value));
        set("CMAKE_TOOLCHAIN_FILE", format!("{}/toolchain.cmake", self.inside));
        // With fixed mtimes, CMake would call a differing file up to date.
        set("CMAKE_INSTALL_ALWAYS", "1".to_owned());
        set("CMAKE_BUILD_PARALLEL_LEVEL", self.env["JOBS"].clone());
        // Flags are split at spaces, so with one in the path only the variables above serve.
        let mut flags: Vec<_> = exports.libraries.iter().map(|directory| format!("-L{directory}")).collect();
        if platform.os == Os::Linux {
            set("LD_RUN_PATH", run_path.clone());
            flags.push(format!("-Wl,-rpath,{run_path} -Wl,--disable-new-dtags"));
        }
        // MSVC's linker knows none of them, and reads LIB.
        if !self.prefix.contains([' ', ',']) && !cfg!(windows) {
            set("LDFLAGS", flags.join(" "));
        }
        self.env.extend(variables);
        if cfg!(windows) {
            self.adapt_to_windows(&exports.libraries);
        }
        let options = declared.options.iter().map(|(name, value)| (name.to_ascii_uppercase(), value));
        let given = declared.env.iter().chain(&declared.passed).map(|(name, value)| (name.clone(), value));
        let last_word: Vec<_> = options.chain(given).map(|(name, value)| (name, self.localize(value))).collect();
        self.env.extend(last_word);
        Ok(())
    }

    /// Paths are written with slashes, which is what templates and CMake get. cmd's own commands
    /// take a slash for an option, so the variables that scripts use have backslashes.
    fn adapt_to_windows(&mut self, libraries: &[String]) {
        for name in DIRECTORIES {
            self.env.entry(name.to_owned()).and_modify(|path| *path = with_own_separators(path));
        }
        let temporary = with_own_separators(&format!("{}/tmp", self.inside));
        self.env.extend(PRIVATE_DIRECTORIES.map(|name| (name.to_owned(), temporary.clone())));
        for (name, first) in [("INCLUDE", format!("{}/include", self.prefix)), ("LIB", libraries.join(";"))] {
            let paths = [with_own_separators(&first)].into_iter().chain(self.env.remove(name));
            self.env.insert(name.to_owned(), paths.collect::<Vec<_>>().join(";"));
        }
        // MSVC's server for debug files is otherwise shared, and ends with the job that started it.
        let endpoint = blake3::hash(self.inside.as_bytes()).to_hex()[..16].to_owned();
        self.env.insert("_MSPDBSRV_ENDPOINT_".to_owned(), endpoint);
    }
}
