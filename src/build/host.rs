//! This machine as a base: its compilers, where they are, and its memory.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{BuildError, Builder};
use crate::digest::Fields;
use crate::environment::Environment;
use crate::recipe::{Command, Graph, Node, Version};
use crate::store::{Stamp, Store};

pub(super) const SYSTEM_PATH: [&str; 6] =
    ["/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"];

/// What goes into the fingerprint. `ldd` stands for the C library, which it comes with.
const COMPILERS: [&str; 10] = ["cc", "c++", "gcc", "g++", "clang", "clang++", "nvcc", "hipcc", "ld", "ldd"];
/// Found where the user has them too, but not fingerprinted: a recipe that cares names its tools.
const BUILD_TOOLS: [&str; 4] = ["cmake", "ninja", "make", "ccache"];
/// Variables that name a compiler, if `pass-env` lets them in.
const COMPILER_VARIABLES: [&str; 4] = ["CC", "CXX", "CUDACXX", "HIPCXX"];

const C: [&str; 3] = ["cc", "gcc", "clang"];
const CXX: [&str; 3] = ["c++", "g++", "clang++"];

pub struct Host {
    /// The directories of the user's `PATH` that hold a compiler or a build tool, then the system's.
    pub(super) path: Vec<PathBuf>,
    compilers: BTreeMap<String, Compiler>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Compiler {
    /// The line of `--version` that has the number.
    banner: String,
    hash: String,
}

impl Host {
    pub(super) fn examine(env: &Environment, store: &Store) -> Self {
        let system = SYSTEM_PATH.map(PathBuf::from);
        let users =
            std::env::split_paths(env.get("PATH").unwrap_or_default()).filter(|directory| directory.is_absolute());
        let holds_tools =
            |directory: &PathBuf| COMPILERS.iter().chain(&BUILD_TOOLS).any(|name| directory.join(name).is_file());
        let mut path = Vec::new();
        for directory in users.filter(holds_tools).chain(system) {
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
            let compilers: BTreeMap<_, _> =
                found.iter().map(|(name, program)| (name.to_string(), Compiler::ask(program, env))).collect();
            serde_json::to_vec(&compilers).ok().map(|memo| store.set_memo(key, &memo).ok());
            compilers
        });
        Self { path, compilers }
    }

    pub(super) fn fingerprint(&self, passed: &BTreeMap<String, String>, env: &Environment) -> Fields {
        let named = COMPILER_VARIABLES.iter().filter_map(|variable| {
            let program = find(&self.path, passed.get(*variable)?.split_whitespace().next()?)?;
            Some((variable.to_string(), Compiler::ask(&program, env)))
        });
        let all = self.compilers.clone().into_iter().chain(named);
        all.fold(Fields::default(), |fields, (name, compiler)| {
            fields.with(name, format!("{} ({})", compiler.banner, compiler.hash))
        })
    }

    /// The first line of a compiler's `--version`.
    pub fn banner(&self, program: &str) -> Option<&str> {
        Some(&self.compilers.get(program)?.banner)
    }

    /// The version of `gcc`, `clang` or `glibc`, for a recipe's `requires`.
    pub fn provides(&self, name: &str) -> Option<String> {
        let program = match name {
            "gcc" | "clang" => name,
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
    path.iter().map(|directory| directory.join(name)).find(|program| program.is_file())
}

impl Compiler {
    fn ask(program: &Path, env: &Environment) -> Self {
        let asked = duct::cmd!(program, "--version")
            .full_env(env.iter())
            .env("LC_ALL", "C")
            .stdin_null()
            .stderr_null()
            .unchecked()
            .read();
        let output = asked.unwrap_or_default();
        let banner = output
            .lines()
            .find(|line| line.contains('.') && line.contains(|c: char| c.is_ascii_digit()))
            .unwrap_or_default();
        let hash = blake3::hash(&fs_err::read(program).unwrap_or_default());
        Self { banner: banner.trim().to_owned(), hash: hash.to_hex()[..16].to_owned() }
    }
}

/// The bytes of memory that builds can use: the machine's, or less if a control group says so.
/// `root` is where the machine's `/proc` and `/sys` are.
pub(super) fn memory(root: &Path) -> Option<u64> {
    let read = |path: PathBuf| std::fs::read_to_string(path).ok();
    let machine = read(root.join("proc/meminfo")).and_then(|text| {
        let kilobytes = text.lines().find_map(|line| line.strip_prefix("MemTotal:"))?.split_whitespace().next()?;
        Some(kilobytes.parse::<u64>().ok()? << 10)
    });
    let groups = read(root.join("proc/self/cgroup")).unwrap_or_default();
    let limits = groups.lines().filter_map(|line| match line.splitn(3, ':').collect::<Vec<_>>()[..] {
        [_, "", group] => Some(("", group, "memory.max")),
        [_, "memory", group] => Some(("memory", group, "memory.limit_in_bytes")),
        _ => None,
    });
    let limits = limits.flat_map(|(controller, group, file)| {
        let top = root.join("sys/fs/cgroup").join(controller);
        Path::new(group.trim_start_matches('/'))
            .ancestors()
            .filter_map(move |group| read(top.join(group).join(file))?.trim().parse().ok())
    });
    limits.chain(machine).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tightest_control_group_bounds_the_memory() {
        let root = tempfile::tempdir().unwrap();
        let script = "mkdir -p proc/self sys/fs/cgroup/ci/job; echo 'MemTotal:  8 kB' >proc/meminfo; echo 0::/ci/job >proc/self/cgroup; \
                      echo max >sys/fs/cgroup/ci/job/memory.max";
        crate::support::material::bash(root.path(), script);
        assert_eq!(memory(root.path()), Some(8192));
        fs_err::write(root.path().join("sys/fs/cgroup/ci/memory.max"), "4096\n").unwrap();
        assert_eq!(memory(root.path()), Some(4096));
    }

    #[test]
    fn versions_are_read_from_real_banners() {
        for (program, banner, name, version) in [
            ("gcc", "gcc (Ubuntu 13.3.0-6ubuntu2~24.04) 13.3.0", "gcc", "13.3.0"),
            ("gcc", "gcc (GCC) 8.5.0 20210514 (Red Hat 8.5.0-22)", "gcc", "8.5.0"),
            ("clang", "Debian clang version 14.0.6", "clang", "14.0.6"),
            ("ldd", "ldd (Debian GLIBC 2.36-9+deb12u14) 2.36", "glibc", "2.36"),
        ] {
            let compiler = Compiler { banner: banner.into(), hash: String::new() };
            let host = Host { path: Vec::new(), compilers: [(program.to_owned(), compiler)].into() };
            assert_eq!(host.provides(name).as_deref(), Some(version));
        }
    }
}
