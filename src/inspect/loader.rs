//! Whether a prefix's programs and libraries load with no `LD_LIBRARY_PATH`.
//!
//! A program is loaded by itself. A library in `lib/`, and one that nothing needs, is loaded as by
//! a consumer whose RPATH is `lib/`. Any other is judged as the files that need it load it.

use std::collections::{BTreeMap, HashMap, HashSet};

use rayon::prelude::*;

use super::linked::{Linked, Need, Stub};
pub use super::linked::{LoadReport, Supply};
use super::search::{Opened, Search};
use super::{InspectError, windows};
use crate::binary::Elf;
use crate::relocate::{PREFIX, in_prefix, inside};
use crate::store::Contents;
use crate::tree::{File, Links, Mode, Tree, TreePath};

/// NVIDIA's stub takes under 100 kB, and its driver over 10 MB.
const MAX_STUB_BYTES: u64 = 1 << 20;

/// Resolves the needs of every program and library in a tree.
pub fn check(contents: &dyn Contents, tree: &Tree) -> Result<LoadReport, InspectError> {
    check_outside(contents, tree, &[])
}

/// The same for a prefix that may hold compilers, with these `sysroots`.
pub fn check_outside(contents: &dyn Contents, tree: &Tree, sysroots: &[TreePath]) -> Result<LoadReport, InspectError> {
    let candidates: Vec<_> =
        tree.files().filter(|(path, file)| may_be_elf(path, file) && !is_in_sysroot(path, sysroots)).collect();
    let read = |&(path, file): &(&TreePath, &File)| -> Result<_, InspectError> {
        Ok(Elf::read(contents.open(file)?).map_err(InspectError::io(path))?.map(|elf| (path.clone(), elf)))
    };
    let files: BTreeMap<_, _> =
        candidates.par_iter().filter_map(|it| read(it).transpose()).collect::<Result<_, _>>()?;

    let mut search = Search::new(tree, &files);
    let lib = tree.resolve("lib", Links::Contained).unwrap_or_default();
    let outcomes = load_all(&mut search, &files, &lib);
    let mut linked: Vec<_> = files.iter().map(|(path, elf)| linked(path, elf, &files, &search, &outcomes)).collect();
    linked.extend(windows::check(contents, tree)?);
    linked.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(LoadReport { files: linked, stubs: stubs(tree, &mut search, &files, &lib) })
}

fn linked(path: &TreePath, elf: &Elf, files: &BTreeMap<TreePath, Elf>, search: &Search, outcomes: &Outcomes) -> Linked {
    let need = |name: &String| {
        let versions = elf.needed_versions.get(name).cloned().unwrap_or_default();
        let outcome = outcomes[&(path, name.as_str())];
        let supply = match outcome {
            Ok(file) => Supply::Prefix { file: file.clone() },
            Err(_) if is_expected_from_host(name) => Supply::Host { expected: true },
            Err(from) => {
                let usable = |it: &&Opened| elf.can_load(&files[it.file]) && !is_in_stubs(it.file);
                let present = search.named(name.rsplit('/').next().unwrap_or(name)).iter().find(usable);
                let unreachable = |it: &Opened| Supply::Unreachable { file: it.file.clone(), from: from.clone() };
                present.map_or(Supply::Host { expected: false }, unreachable)
            }
        };
        let missing_versions = outcome.map_or(vec![], |file| files[file].lacks(&versions).cloned().collect());
        Need { name: name.clone(), versions, missing_versions, delayed: false, supply }
    };
    let run_path = elf.run_path().filter(|entry| entry.starts_with('/') && in_prefix(entry, PREFIX).is_none());
    Linked {
        path: path.clone(),
        machine: elf.machine,
        is_program: is_program(elf),
        soname: elf.soname.clone(),
        needs: elf.needed.iter().map(need).collect(),
        host_run_path: run_path.map(str::to_owned).collect(),
        detours: search.detours(&Opened { file: path, directory: path.parent().into() }),
    }
}

/// For each file and name: what supplies it, or else the first file whose loading misses it.
type Outcomes<'a> = HashMap<(&'a TreePath, &'a str), Result<&'a TreePath, &'a TreePath>>;

/// Why a file is loaded by itself, in the order in which that is done.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Start {
    InLib,
    Program,
    Unneeded,
    /// Only if no other file has loaded it by then.
    Needed,
}

fn load_all<'a>(search: &mut Search<'a>, files: &'a BTreeMap<TreePath, Elf>, lib: &TreePath) -> Outcomes<'a> {
    let needed: HashSet<_> = files.values().flat_map(|elf| &elf.needed).map(String::as_str).collect();
    let mut starts = vec![];
    for (file, elf) in files {
        let name = elf.soname.as_deref().unwrap_or(file.file_name());
        let in_lib = search.named(name).iter().find(|it| it.file == file && *it.directory == *lib);
        let in_place = Opened { file, directory: file.parent().into() };
        starts.push(match in_lib {
            _ if is_program(elf) => (Start::Program, in_place),
            Some(in_lib) => (Start::InLib, in_lib.clone()),
            None => (if needed.contains(name) { Start::Needed } else { Start::Unneeded }, in_place),
        });
    }
    starts.sort_by_key(|(rank, _)| *rank);

    let mut outcomes = Outcomes::new();
    for (rank, start) in starts {
        let (from, elf) = (start.file, &files[start.file]);
        if rank == Start::Needed && elf.needed.first().is_some_and(|name| outcomes.contains_key(&(from, name.as_str())))
        {
            continue;
        }
        let inherited = if is_program(elf) { &[] } else { std::slice::from_ref(lib) };
        search.load(start, inherited, |file, name, found| {
            let outcome = outcomes.entry((file, name)).or_insert(found.ok_or(from));
            if outcome.is_ok() && found.is_none() {
                *outcome = Err(from);
            }
        });
    }
    outcomes
}

fn stubs<'a>(tree: &Tree, search: &mut Search<'a>, files: &'a BTreeMap<TreePath, Elf>, lib: &TreePath) -> Vec<Stub> {
    let mut directories = BTreeMap::new();
    for name in ["libcuda.so", "libcuda.so.1"] {
        for it in search.named(name) {
            let is_small = tree.follow_file(it.file, Links::Contained).is_some_and(|file| file.size < MAX_STUB_BYTES);
            if let (true, Ok(stub)) = (is_small, it.directory.join(name)) {
                directories.insert(stub.parent(), stub);
            }
        }
    }
    let mut stubs = Vec::from_iter(directories.remove(lib).map(|stub| Stub { stub, file: None }));
    // cuBLAS's stubs have `$ORIGIN` as their run path, but they too are only linked with.
    for file in files.keys().filter(|file| !directories.is_empty() && !is_in_stubs(file)) {
        let run_path = search.run_path(&Opened { file, directory: file.parent().into() });
        let stub = run_path.iter().find_map(|directory| directories.get(directory));
        stubs.extend(stub.map(|stub| Stub { stub: stub.clone(), file: Some(file.clone()) }));
    }
    stubs
}

/// Spares opening headers and data, which some archives mark executable.
fn may_be_elf(path: &TreePath, file: &File) -> bool {
    const TEXT: [&str; 12] = ["h", "hpp", "cuh", "inc", "c", "cpp", "py", "sh", "cmake", "txt", "json", "html"];
    let name = path.file_name();
    let is_text = name.rsplit_once('.').is_some_and(|(_, extension)| TEXT.contains(&extension));
    file.size >= 52 && !is_text && (file.mode == Mode::Executable || name.ends_with(".so") || name.contains(".so."))
}

fn is_program(elf: &Elf) -> bool {
    elf.interpreter.is_some() && elf.soname.is_none()
}

/// A compiler's C library is linked to, and never loaded. conda's packages declare none, but keep it in one place.
fn is_in_sysroot(path: &TreePath, declared: &[TreePath]) -> bool {
    declared.iter().any(|sysroot| inside(path.as_str(), sysroot.as_str()).is_some())
        || path.names().zip(path.names().skip(1)).any(|(triple, name)| triple.contains("-conda-") && name == "sysroot")
}

pub fn is_in_stubs(path: &TreePath) -> bool {
    path.parent().file_name() == "stubs"
}

pub fn is_expected_from_host(name: &str) -> bool {
    const RUNTIME: [&str; 13] = [
        "libc",
        "libm",
        "libmvec",
        "libdl",
        "librt",
        "libpthread",
        "libutil",
        "libresolv",
        "libanl",
        "libgcc_s",
        "libstdc++",
        "libatomic",
        "ld64",
    ];
    let stem = name.split(".so").next().unwrap_or(name);
    RUNTIME.contains(&stem) || stem.starts_with("ld-linux") || is_driver(name)
}

pub(super) fn is_driver(name: &str) -> bool {
    const DRIVER: [&str; 4] = ["libcuda", "libnvcuvid", "libnvoptix", "libcudadebugger"];
    name.starts_with("libnvidia-") || DRIVER.contains(&name.split(".so").next().unwrap_or(name))
}
