//! Windows' search for DLLs: beside the file, then the prefix's directories on `PATH`, in any case.

use std::collections::{BTreeSet, HashMap};

use rayon::prelude::*;

use super::InspectError;
use super::loader::{Linked, Need, Supply};
use crate::binary::{Pe, PeImport};
use crate::store::Contents;
use crate::tree::{File, Links, Tree, TreePath};

pub(super) fn check(contents: &dyn Contents, tree: &Tree) -> Result<Vec<Linked>, InspectError> {
    let candidates = tree.iter().map(|(path, _)| path).filter(|path| is_named_so(path.as_str()));
    let candidates: Vec<_> =
        candidates.filter_map(|path| Some((path, tree.follow_file(path, Links::Contained)?))).collect();
    let read = |&(path, file): &(&TreePath, &File)| -> Result<_, InspectError> {
        Ok(Pe::read(contents.open(file)?).map_err(InspectError::io(path))?.map(|pe| (path.clone(), pe)))
    };
    let files: Vec<_> = candidates.par_iter().filter_map(|it| read(it).transpose()).collect::<Result<_, _>>()?;

    let mut by_name = HashMap::<_, Vec<_>>::new();
    for (path, pe) in &files {
        by_name.entry((path.file_name().to_ascii_lowercase(), pe.machine)).or_default().push(path);
    }
    let linked = |(path, pe): &(TreePath, Pe)| {
        let need = |import: &PeImport| {
            let name = import.name.to_ascii_lowercase();
            let present = by_name.get(&(name.clone(), pe.machine)).map_or(&[][..], Vec::as_slice);
            let in_directory = |directory| present.iter().copied().find(|file| file.parent_str() == directory);
            let supply = match ([path.parent_str(), "bin", "lib"].into_iter().find_map(in_directory), present.first()) {
                (Some(file), _) => Supply::Prefix { file: file.clone() },
                _ if is_expected_from_host(&name) => Supply::Host { expected: true },
                (None, Some(&file)) => Supply::Unreachable { file: file.clone(), from: path.clone() },
                (None, None) => Supply::Host { expected: false },
            };
            Need {
                name: import.name.clone(),
                versions: BTreeSet::new(),
                missing_versions: vec![],
                delayed: import.delayed,
                supply,
            }
        };
        let needs = pe.imports.iter().map(need).collect();
        Linked {
            path: path.clone(),
            machine: pe.machine,
            is_program: !pe.is_dll,
            soname: None,
            needs,
            host_run_path: vec![],
        }
    };
    Ok(files.iter().map(linked).collect())
}

/// Whether a file is named as Windows names its programs and libraries.
pub(super) fn is_named_so(name: &str) -> bool {
    let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
    ["dll", "exe", "pyd"].iter().any(|it| it.eq_ignore_ascii_case(extension))
}

/// Who puts a DLL on a machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum DllOrigin {
    Windows,
    /// Microsoft's Visual C++ Redistributable, which a fresh Windows lacks.
    Msvc,
    Driver,
    /// Nobody: a program must bring these along.
    Mingw,
}

impl DllOrigin {
    /// `name` is in small letters.
    pub fn of(name: &str) -> Option<Self> {
        // `msvcrt.dll` and `msvcp_win.dll` are Windows' own, and the numbered ones are not.
        const FAMILIES: [(DllOrigin, &str); 4] = [
            (DllOrigin::Windows, "api-ms- ext-ms- ucrtbase d3d msvcrt msvcp_win"),
            (DllOrigin::Msvc, "vcruntime msvcp msvcr concrt vcomp"),
            (DllOrigin::Driver, "amdhip64 nvcuda nvml"),
            (DllOrigin::Mingw, "libatomic- libgcc_s_ libgomp- libssp- libstdc++- libwinpthread-"),
        ];
        let family = FAMILIES.iter().find(|(_, starts)| starts.split(' ').any(|start| name.starts_with(start)));
        family.map(|(origin, _)| *origin).or(is_of_windows(name).then_some(Self::Windows))
    }
}

fn is_expected_from_host(name: &str) -> bool {
    DllOrigin::of(name).is_some_and(|origin| origin != DllOrigin::Mingw)
}

fn is_of_windows(name: &str) -> bool {
    const NAMES: &str = "advapi32 bcrypt bcryptprimitives cfgmgr32 comctl32 comdlg32 crypt32 dbghelp dxcore dxgi gdi32 \
        imm32 iphlpapi kernel32 mscoree ncrypt netapi32 ntdll ole32 oleaut32 opengl32 pdh powrprof psapi rpcrt4 secur32 \
        setupapi shell32 shlwapi user32 userenv version winhttp wininet winmm wintrust ws2_32";
    NAMES.split(' ').any(|known| name.strip_suffix(".dll") == Some(known))
}
