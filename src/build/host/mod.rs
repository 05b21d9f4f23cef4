//! This machine as a base: its compilers, where they are, and its memory.
//!
//! `unix.rs` and `windows.rs` have the same items, which the first describes.

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod system;

use std::collections::BTreeMap;
use std::env::consts::EXE_SUFFIX;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use system::{COMPILERS, OTHER_TOOLS};
pub(super) use system::{jobserver, memory};

use super::{BuildError, Builder};
use crate::digest::Fields;
use crate::environment::Environment;
use crate::parallel;
use crate::recipe::{Command, Graph, Node, Version};
use crate::store::{Stamp, Store};

pub(super) const SYSTEM_PATH: [&str; 6] =
    ["/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"];

/// Found where the user has them, but not fingerprinted: a recipe that cares names its tools.
const BUILD_TOOLS: [&str; 4] = ["cmake", "ninja", "make", "ccache"];
/// Variables that name a compiler, if `pass-env` lets them in.
const COMPILER_VARIABLES: [&str; 4] = ["CC", "CXX", "CUDACXX", "HIPCXX"];

const ASKED_AT_ONCE: usize = 3;

const C: [&str; 5] = ["cl", "cc", "gcc", "clang", "clang-cl"];
const CXX: [&str; 5] = ["cl", "c++", "g++", "clang++", "clang-cl"];

pub struct Host {
    /// The directories of the user's `PATH` that hold a compiler or a build tool, then the system's.
    pub(super) path: Vec<PathBuf>,
    /// What else the system's programs and the compilers need in the environment.
    pub(super) variables: BTreeMap<String, String>,
    compilers: BTreeMap<String, Compiler>,
}

/// What a system gives builds, whatever the user's `PATH` has.
#[derive(Default)]
struct Provision {
    /// Directories of programs, to come before the user's and after them.
    first: Vec<PathBuf>,
    last: Vec<PathBuf>,
    variables: BTreeMap<String, String>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Compiler {
    /// The line of `--version` that has the number.
    banner: String,
    hash: String,
}

impl Host {
    /// A compiler: the end of a hint.
    pub const WHERE_TO_GET_ONE: &str = system::WHERE_TO_GET_ONE;

    pub(super) fn examine(env: &Environment, store: &Store) -> Self {
        let Provision { first, last, variables } = system::provision(env);
        let users =
            std::env::split_paths(env.get("PATH").unwrap_or_default()).filter(|directory| directory.is_absolute());
        let holds_tools = |directory: &PathBuf| {
            [&COMPILERS[..], &BUILD_TOOLS, OTHER_TOOLS]
                .into_iter()
                .flatten()
                .any(|name| program_in(directory, name).is_some())
        };
        let mut path = Vec::new();
        for directory in first.into_iter().chain(users.filter(holds_tools)).chain(last) {
            if !path.contains(&directory) {
                path.push(directory);
            }
        }
        let found: BTreeMap<_, _> = COMPILERS.iter().filter_map(|name| Some((*name, find(&path, name)?))).collect();

        // Asking the compilers takes longer than all the rest of a build with nothing to do.
        let stamp = |program: &Path| {
            format!("{} {:?}", program.display(), fs_err::metadata(program).and_then(|it| Stamp::of(&it)).ok())
        };
        let key = found
            .iter()
            .fold(Fields::default(), |fields, (name, program)| fields.with(*name, stamp(program)))
            .key("compilers");
        let compilers = store.memo(key).and_then(|memo| serde_json::from_slice(&memo).ok()).unwrap_or_else(|| {
            let ask = |(name, program): &(&&str, &PathBuf)| (name.to_string(), Compiler::ask(program, env));
            let compilers = BTreeMap::from_iter(parallel::map(&Vec::from_iter(&found), ASKED_AT_ONCE, ask));
            serde_json::to_vec(&compilers).ok().map(|memo| store.set_memo(key, &memo).ok());
            compilers
        });
        Self { path, variables, compilers }
    }

    pub(super) fn fingerprint(&self, passed: &BTreeMap<String, String>, env: &Environment) -> Fields {
        let named = COMPILER_VARIABLES.iter().filter_map(|variable| {
            let program = find(&self.path, passed.get(*variable)?.split_whitespace().next()?)?;
            Some((variable.to_string(), Compiler::ask(&program, env)))
        });
        let named: BTreeMap<_, _> = named.collect();
        // These name the versions of MSVC's libraries and of the Windows SDK.
        let searched = ["INCLUDE", "LIB"].into_iter().filter_map(|name| Some((name, self.variables.get(name)?)));
        let fields = searched.fold(Fields::default(), |fields, (name, paths)| fields.with(name, paths));
        self.compilers.iter().chain(&named).fold(fields, |fields, (name, compiler)| {
            fields.with(name, format_args!("{} ({})", compiler.banner, compiler.hash))
        })
    }

    /// The banner of the C++ compiler.
    pub fn compiler(&self) -> Option<&str> {
        CXX.iter().find_map(|name| self.banner(name))
    }

    /// The first line of a compiler's `--version`.
    pub fn banner(&self, program: &str) -> Option<&str> {
        Some(&self.compilers.get(program)?.banner)
    }

    /// The version of `gcc`, `clang`, `msvc` or `glibc`, for a recipe's `requires`.
    pub fn provides(&self, name: &str) -> Option<String> {
        let program = match name {
            "gcc" | "clang" => name,
            "msvc" => "cl",
            "glibc" => "ldd",
            _ => return None,
        };
        // What is in brackets is the distribution's own numbering.
        let outside_brackets = self.banner(program)?.split(['(', ')']).step_by(2).collect::<String>();
        let number = outside_brackets.split_whitespace().find(|word| word.starts_with(|c: char| c.is_ascii_digit()))?;
        Version::find(number).map(|version| version.to_string())
    }

    /// Whether it compiles both C and C++.
    pub fn has_compiler(&self) -> bool {
        self.has_any(&C) && self.has_any(&CXX)
    }

    fn has_any(&self, programs: &[&str]) -> bool {
        programs.iter().any(|name| self.compilers.contains_key(*name))
    }

    /// What a sandbox must show, beyond the system's directories, for these programs to run: the
    /// installation around each directory, but never a whole home.
    pub(super) fn installations(&self, home: Option<&Path>) -> Vec<PathBuf> {
        let around = |directory: &PathBuf| match directory.parent().filter(|_| directory.ends_with("bin")) {
            Some(parent) if parent.components().count() > 2 && home.is_none_or(|home| !home.starts_with(parent)) => {
                parent.to_owned()
            }
            _ => directory.clone(),
        };
        self.path
            .iter()
            .filter(|directory| !SYSTEM_PATH.iter().any(|system| directory.as_path() == Path::new(system)))
            .map(around)
            .collect()
    }
}

impl Builder {
    /// Refuses, before anything is pinned or fetched, a CMake build that has no compiler to find.
    pub fn check_compilers(&self, graph: &Graph) -> Result<(), BuildError> {
        let has_none = || !self.host().has_any(&[C, CXX].concat());
        match graph.nodes.iter().find(|node| counts_on_host_compiler(graph, node)).filter(|_| has_none()) {
            Some(node) => Err(BuildError::NoCompiler { recipe: node.recipe.name.clone() }),
            None => Ok(()),
        }
    }
}

/// Where that is in doubt, as with a script or a tool that may be a compiler, the build is tried.
fn counts_on_host_compiler(graph: &Graph, node: &Node) -> bool {
    let Some(build) = node.recipe.build().filter(|_| node.inputs.base.is_none()) else { return false };
    let Command::CMake(cmake) = &build.command else { return false };
    let names_one = |text: &String| {
        COMPILER_VARIABLES.contains(&text.as_str()) || text.contains("_COMPILER") || text.contains("TOOLCHAIN")
    };
    let exports_one = |node: &Node| {
        let export = &node.recipe.export;
        export.toolchain.is_some() || export.env.keys().chain(export.cmake.keys()).any(names_one)
    };
    let mut own =
        cmake.defines.keys().chain(&cmake.args).chain(build.setting.env.keys()).chain(&build.setting.pass_env);
    build.setting.tools.iter().all(|tool| BUILD_TOOLS.contains(&tool.get_ref().as_str()))
        && cmake.before.is_none()
        && !own.any(names_one)
        && !graph.nodes.iter().any(exports_one)
}

fn find(path: &[PathBuf], name: &str) -> Option<PathBuf> {
    path.iter().find_map(|directory| program_in(directory, name))
}

fn program_in(directory: &Path, name: &str) -> Option<PathBuf> {
    Some(directory.join(format!("{}{EXE_SUFFIX}", name.strip_suffix(EXE_SUFFIX).unwrap_or(name))))
        .filter(|program| program.is_file())
}

impl Compiler {
    fn ask(program: &Path, env: &Environment) -> Self {
        let asked = system::version_command(program).env("LC_ALL", "C").full_env(env.iter());
        let output = asked.stdin_null().stdout_capture().unchecked().run().map(|ran| ran.stdout).unwrap_or_default();
        let output = String::from_utf8_lossy(&output);
        let banner = output
            .lines()
            .find(|line| line.contains('.') && line.contains(|c: char| c.is_ascii_digit()))
            .unwrap_or_default();
        let hash = blake3::hash(&fs_err::read(program).unwrap_or_default());
        Self { banner: banner.trim().to_owned(), hash: hash.to_hex()[..16].to_owned() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_are_read_from_real_banners() {
        for (program, banner, name, version) in [
            ("gcc", "gcc (Ubuntu 13.3.0-6ubuntu2~24.04) 13.3.0", "gcc", "13.3.0"),
            ("gcc", "gcc (GCC) 8.5.0 20210514 (Red Hat 8.5.0-22)", "gcc", "8.5.0"),
            ("clang", "Debian clang version 14.0.6", "clang", "14.0.6"),
            ("cl", "Microsoft (R) C/C++ Optimizing Compiler Version 19.44.35207 for x64", "msvc", "19.44.35207"),
            ("ldd", "ldd (Debian GLIBC 2.36-9+deb12u14) 2.36", "glibc", "2.36"),
        ] {
            let compiler = Compiler { banner: banner.into(), hash: String::new() };
            let host = Host {
                path: Vec::new(),
                variables: BTreeMap::new(),
                compilers: [(program.to_owned(), compiler)].into(),
            };
            assert_eq!(host.provides(name).as_deref(), Some(version));
        }
    }
}
