//! What a job's environment needs on Windows, beyond what every system's has.
//!
//! A scene writes its paths with slashes, which is what templates and CMake get. cmd's own commands
//! take a slash for an option, so the variables that scripts use have backslashes.

use super::Scene;
use crate::platform::with_own_separators;

const DIRECTORIES: [&str; 6] = ["SRC", "BUILD", "TOOLS", "PREFIX", "HOME", "TMPDIR"];
const PRIVATE_DIRECTORIES: [&str; 5] = ["TEMP", "TMP", "USERPROFILE", "APPDATA", "LOCALAPPDATA"];

impl Scene {
    /// Called when the prefix and its `libraries` are known, before the recipe has its say.
    pub(super) fn adapt_to_windows(&mut self, libraries: &[String]) {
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
