//! A Linux machine.

use std::io;
use std::path::{Path, PathBuf};

use super::{Provision, SYSTEM_PATH};
use crate::environment::Environment;

/// What goes into the fingerprint. `ldd` stands for the C library, which it comes with.
pub const COMPILERS: [&str; 13] = [
    "cc",
    "c++",
    "gcc",
    "g++",
    "clang",
    "clang++",
    "nvcc",
    "hipcc",
    "ld",
    "ldd",
    "x86_64-w64-mingw32-gcc",
    "x86_64-w64-mingw32-g++",
    "x86_64-w64-mingw32-ld",
];
/// For Linux on the other processor.
pub const CROSS_COMPILERS: &[&str] = if cfg!(target_arch = "aarch64") {
    &["x86_64-linux-gnu-gcc", "x86_64-linux-gnu-g++", "x86_64-linux-gnu-ld"]
} else {
    &["aarch64-linux-gnu-gcc", "aarch64-linux-gnu-g++", "aarch64-linux-gnu-ld"]
};
/// Programs that builds count on, and that the system's own directories lack.
pub const OTHER_TOOLS: &[&str] = &[];

pub const WHERE_TO_GET_ONE: &str = "with `sudo apt install build-essential`";

pub(super) fn provision(_: &Environment) -> Provision {
    Provision { last: SYSTEM_PATH.map(PathBuf::from).into(), ..Provision::default() }
}

/// A command that prints the compiler's banner.
pub fn version_command(program: &Path) -> duct::Expression {
    duct::cmd!(program, "--version").stderr_null()
}

/// A pipe for job tokens, if build tools can take them from one. It is opened for reading too, so
/// that it keeps its tokens while no tool has it open.
pub fn jobserver(path: &Path) -> io::Result<Option<fs_err::File>> {
    rustix::fs::mkfifoat(rustix::fs::CWD, path, rustix::fs::Mode::from_raw_mode(0o600))?;
    fs_err::OpenOptions::new().read(true).write(true).open(path).map(Some)
}

/// The bytes of memory that builds can use: the machine's, or less if a control group says so.
pub fn memory() -> Option<u64> {
    memory_under(Path::new("/"))
}

/// `root` is where the machine's `/proc` and `/sys` are.
fn memory_under(root: &Path) -> Option<u64> {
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
        assert_eq!(memory_under(root.path()), Some(8192));
        fs_err::write(root.path().join("sys/fs/cgroup/ci/memory.max"), "4096\n").unwrap();
        assert_eq!(memory_under(root.path()), Some(4096));
    }
}
