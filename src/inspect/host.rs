//! Whether this machine has what a prefix leaves to it.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ffi::CStr;
use std::path::{Path, PathBuf};

use super::linked::{Linked, LoadReport, Supply};
use super::report::version_number;
use crate::binary::{Elf, elf_machine};
use crate::tree::TreePath;

/// Where a machine's loader looks.
pub struct HostLibraries {
    /// `e_machine`. Files for any other are not meant to run here.
    machine: Option<u16>,
    library_path: Vec<PathBuf>,
    /// The contents of `ld.so.cache`.
    cache: Vec<u8>,
}

impl HostLibraries {
    /// `library_path` is the `LD_LIBRARY_PATH` that programs will run with.
    pub fn this_machine(library_path: Vec<PathBuf>) -> Self {
        let machine = elf_machine(std::env::consts::ARCH).filter(|_| cfg!(target_os = "linux"));
        let cache = fs_err::read("/etc/ld.so.cache").unwrap_or_default();
        Self { machine, library_path, cache }
    }

    /// One line, if a file that `is_built`, or a library of the prefix that it loads, would not load here.
    /// It costs a few small reads for each library that is left to the host.
    pub fn cannot_load(&self, report: &LoadReport, is_built: impl Fn(&TreePath) -> bool) -> Option<String> {
        let by_path: HashMap<_, _> = report.files.iter().map(|file| (&file.path, file)).collect();
        let is_start = |file: &&Linked| Some(file.machine) == self.machine && is_built(&file.path);
        let mut pending: Vec<_> = report.files.iter().filter(is_start).collect();
        let mut seen: HashSet<_> = pending.iter().map(|file| &file.path).collect();
        let mut libraries = HashMap::new();
        let (mut absent, mut versions) = (BTreeSet::new(), BTreeSet::new());
        while let Some(file) = pending.pop() {
            for need in &file.needs {
                if let Supply::Prefix { file } = &need.supply {
                    pending.extend(by_path.get(file).filter(|_| seen.insert(file)));
                    continue;
                }
                let library = libraries.entry((&need.name, &file.host_run_path));
                match library.or_insert_with(|| self.find(&need.name, &file.host_run_path)) {
                    Some(library) => versions.extend(library.lacks(&need.versions).map(String::as_str)),
                    None => absent.extend([need.name.as_str()]),
                }
            }
        }
        let is_highest = |version: &&str| {
            let Some((family, number)) = version_number(version) else { return true };
            !versions.iter().filter_map(|other| version_number(other)).any(|it| it.0 == family && it.1 > number)
        };
        let lacking: Vec<_> = versions.iter().copied().filter(is_highest).chain(absent).collect();
        let more = if lacking.len() > 6 { format!(" and {} more", lacking.len() - 6) } else { String::new() };
        let listed = lacking[..lacking.len().min(6)].join(", ");
        (!lacking.is_empty()).then(|| format!("this machine cannot load all that was built: it lacks {listed}{more}"))
    }

    fn find(&self, name: &str, run_path: &[String]) -> Option<Elf> {
        let first = self.library_path.iter().map(PathBuf::as_path).chain(run_path.iter().map(Path::new));
        let last = system_directories(std::env::consts::ARCH).map(|directory| Path::new(&directory).join(name));
        let paths =
            first.map(|directory| directory.join(name)).chain(cached(&self.cache, name).map(PathBuf::from)).chain(last);
        let libraries =
            paths.filter(|path| path.is_file()).filter_map(|path| Elf::read(fs_err::File::open(path).ok()?).ok()?);
        libraries.into_iter().find(|library| Some(library.machine) == self.machine)
    }
}

/// Where one distribution's loader or another's looks last.
pub(super) fn system_directories(arch: &str) -> [String; 6] {
    let (first, second) = (format!("/lib/{arch}-linux-gnu"), format!("/usr/lib/{arch}-linux-gnu"));
    [&*first, &*second, "/lib64", "/usr/lib64", "/lib", "/usr/lib"].map(str::to_owned)
}

/// The paths that glibc's cache gives for `name`.
pub(super) fn cached<'a>(cache: &'a [u8], name: &str) -> impl Iterator<Item = &'a str> {
    // Before glibc 2.32, a table in an older format comes first.
    let cache = memchr::memmem::find(cache, b"glibc-ld.so.cache1.1").map_or(&[][..], |start| &cache[start..]);
    let number = |at: usize| Some(u32::from_ne_bytes(*cache.get(at..)?.first_chunk()?) as usize);
    let text = move |at| CStr::from_bytes_until_nul(cache.get(number(at)?..)?).ok()?.to_str().ok();
    let entries = (48..cache.len()).step_by(24).take(number(20).unwrap_or(0));
    entries.filter(move |entry| text(entry + 4) == Some(name)).filter_map(move |entry| text(entry + 8))
}
