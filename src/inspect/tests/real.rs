//! Vendors' own files, against the makers' own tools. rocBLAS is here, and not among the tests of
//! the command, because it has 2 GB that would have to be copied into a store.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use super::*;
use crate::digest::FileId;
use crate::store::Contents;
use crate::support::material::{bash, trixie, wheels};
use crate::tree::File;

/// Gigabytes that are read where they lie, each file named by its path.
struct InPlace(HashMap<FileId, PathBuf>);

impl Contents for InPlace {
    fn path_of(&self, file: &File) -> PathBuf {
        self.0[&file.id].clone()
    }
}

fn inspect(directory: &Path) -> Report {
    let (mut contents, mut tree) = (InPlace(HashMap::new()), Tree::default());
    for found in walkdir::WalkDir::new(directory).into_iter().map(Result::unwrap).filter(|it| it.file_type().is_file())
    {
        let name = TreePath::from_native(found.path().strip_prefix(directory).unwrap()).unwrap();
        let id = blake3::hash(name.as_str().as_bytes()).into();
        let file = File { id, size: found.metadata().unwrap().len(), mode: Mode::Plain, mention: None };
        tree.insert(name, Entry::File(file)).unwrap();
        contents.0.insert(id, found.into_path());
    }
    report(&contents, &tree, &[], &[]).unwrap()
}

fn targets(report: &Report, name: &str) -> BTreeSet<String> {
    let file =
        report.gpu.iter().find(|file| file.path.file_name() == name).unwrap_or_else(|| panic!("{name}: {report}"));
    file.code.iter().map(|code| code.target.clone()).collect()
}

fn lines(text: &str) -> BTreeSet<String> {
    text.lines().map(str::to_owned).collect()
}

#[test]
#[ignore = "needs apt-get, Debian's mirror and llvm-19; run scripts/test"]
fn debians_rocblas_has_the_targets_that_llvm_sees() {
    let directory = trixie("inspect-rocblas", "librocblas0");
    let report = inspect(&directory);
    let ids = "find . -name librocblas.so.0.1 -exec grep -aoE 'hipv4-amdgcn-amd-amdhsa--gfx[0-9a-z:+-]+' {} + | sed 's/.*--g/g/'";
    assert_eq!(targets(&report, "librocblas.so.0.1"), lines(&bash(&directory, ids)));
    let flags =
        r"find . -name '*.hsaco' -o -name '*.co' | xargs llvm-readobj-19 -h | sed -nE 's/.*MACH_AMDGCN_(\w+).*/\L\1/p'";
    let processors = targets(&report, "library").into_iter().map(|it| it.split(':').next().unwrap().to_owned());
    assert_eq!(BTreeSet::from_iter(processors), lines(&bash(&directory, flags)));
    let services =
        |target: &str| Vec::from_iter(report.answer(&target.parse().unwrap()).files.into_iter().map(|it| it.service));
    assert_eq!(services("gfx1030"), vec![Service::Native("gfx1030".into()); 2]);
    assert_eq!(services("gfx1031"), vec![Service::Unserved; 2]);
}

#[test]
#[ignore = "needs clang-tools-19; run scripts/test"]
fn a_bundle_that_clang_compressed_is_read() {
    let directory = tempfile::tempdir().unwrap();
    bash(directory.path(), "seq 9999 > code; id=hipv4-amdgcn-amd-amdhsa-
        clang-offload-bundler-19 -type=bc -compress -targets=host-x86_64-unknown-linux-gnu,$id-gfx1031,$id-gfx90a:xnack+ \\
            -input=/dev/null -input=code -input=code -output=k.hipfb; [ $(head -c 4 k.hipfb) = CCOB ]");
    assert_eq!(targets(&inspect(directory.path()), "k.hipfb"), lines("gfx1031\ngfx90a:xnack+"));
}

#[test]
#[ignore = "needs pip, the onnxruntime-directml wheel and llvm-19; run scripts/test"]
fn a_dlls_imports_are_those_that_llvm_lists() {
    let arguments = "--no-deps --platform win_amd64 --python-version 3.12 onnxruntime-directml==1.24.4";
    let directory = wheels("inspect-ort-directml", arguments).join("onnxruntime/capi");
    let report = inspect(&directory);
    let dll = report.load.files.iter().find(|file| file.path.as_str() == "onnxruntime.dll").unwrap();
    for (delayed, heading) in [(false, "Import"), (true, "DelayImport")] {
        let script =
            format!("llvm-readobj-19 --coff-imports onnxruntime.dll | grep -A1 '^{heading} ' | sed -n 's/.*Name: //p'");
        let names = dll.needs.iter().filter(|need| need.delayed == delayed).map(|need| need.name.clone());
        assert_eq!(BTreeSet::from_iter(names), lines(&bash(&directory, &script)));
    }
    let directml = dll.needs.iter().find(|need| need.name == "DirectML.dll").unwrap();
    assert_eq!(directml.supply, loader::Supply::Prefix { file: path("DirectML.dll") });
    assert_eq!(report.findings().iter().filter(|it| !it.contains("python3")).collect::<Vec<_>>(), [""; 0]);
}
