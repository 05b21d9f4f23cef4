//! Vendors' own files, against the makers' own tools.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use super::*;
use crate::digest::FileId;
use crate::store::Contents;
use crate::support::material::{bash, material};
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
    report(&contents, &tree, &[]).unwrap()
}

fn targets(report: &Report, name: &str) -> BTreeSet<String> {
    let file =
        report.gpu.iter().find(|file| file.path.file_name() == name).unwrap_or_else(|| panic!("{name}: {report}"));
    file.code.iter().map(|code| code.target.clone()).collect()
}

fn lines(text: &str) -> BTreeSet<String> {
    text.lines().map(str::to_owned).collect()
}

/// Trixie's packages, unpacked together, from the mirror that this machine uses.
fn trixie(name: &str, packages: &str) -> PathBuf {
    material(name, |directory| {
        bash(
            directory,
            &format!(
                r#"mkdir -p apt/lists/partial apt/parts; touch apt/status
            mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
            echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror trixie main" > apt/list
            apt=(apt-get -o Dir::State="$PWD/apt" -o Dir::State::status="$PWD/apt/status" -o Dir::Cache="$PWD/apt"
                -o Dir::Etc::sourcelist="$PWD/apt/list" -o Dir::Etc::sourceparts="$PWD/apt/parts")
            "${{apt[@]}}" update; "${{apt[@]}}" download {packages}
            for deb in *.deb; do dpkg-deb -x "$deb" .; done; rm -r apt *.deb"#
            ),
        );
    })
}

fn wheels(name: &str, arguments: &str) -> PathBuf {
    material(name, |directory| {
        bash(directory, &format!("python3 -m pip install -q --no-compile --only-binary :all: --target . {arguments}"));
    })
}

fn cuda_tools() -> PathBuf {
    let pins = "nvidia-cuda-nvcc==13.5.37 nvidia-cuda-cuobjdump==13.5.76 nvidia-cuda-cccl";
    wheels("inspect-nvcc", pins).join("nvidia/cu13/bin")
}

/// What cuobjdump lists, which leaves out the `f` of machine code.
fn cuobjdump(file: &Path) -> BTreeSet<String> {
    let script = r"s/.*\.(sm_\w+)\.cubin/\1/p; s/.*\.sm_(\w+)\.ptx/compute_\1/p";
    lines(&bash(&cuda_tools(), &format!("./cuobjdump -lelf -lptx '{}' | sed -nE '{script}'", file.display())))
}

#[test]
#[ignore = "needs pip and NVIDIA's wheels; run scripts/test"]
fn kernels_from_nvcc_have_the_targets_that_cuobjdump_lists() {
    let directory = tempfile::tempdir().unwrap();
    bash(
        directory.path(),
        &format!(
            "PATH={}:$PATH; echo '__global__ void k(int *p) {{ *p = 1; }}' > k.cu
        nvcc -c k.cu -Xcompiler -fPIC -Xfatbin -compress-all -gencode arch=compute_86,code=sm_89 \\
            -gencode 'arch=compute_90a,code=[sm_90a,compute_90a]' -gencode arch=compute_100f,code=compute_100f
        nvcc -dc k.cu -o j.o --no-compress -arch=sm_75; cc -shared k.o -o k.so; ar rcs k.a k.o j.o
        mkdir loose; for arch in 90a 120; do nvcc -cubin k.cu -arch=sm_$arch -o loose/$arch.cubin; done",
            cuda_tools().display()
        ),
    );
    let report = inspect(directory.path());
    assert_eq!(targets(&report, "k.so"), lines("sm_89\nsm_90a\ncompute_90a\ncompute_100f"));
    assert_eq!(targets(&report, "loose"), lines("sm_90a\nsm_120"));
    for name in ["k.o", "j.o", "k.so", "k.a"] {
        assert_eq!(targets(&report, name), cuobjdump(&directory.path().join(name)), "{name}");
    }
}

#[test]
#[ignore = "needs pip and the onnxruntime-gpu wheel; run scripts/test"]
fn the_gpu_wheels_providers_lack_what_the_loader_misses() {
    let directory = wheels("inspect-ort-gpu", "--no-deps onnxruntime-gpu==1.32.0").join("onnxruntime/capi");
    let report = inspect(&directory);
    let needed = "readelf -d *.so* | sed -nE 's/.*NEEDED.*\\[(lib(cu|nv).*)\\]/\\1/p' | grep -v '^libcuda.so'";
    let lacking: BTreeSet<_> = report.load.unexpected_from_host().into_keys().map(str::to_owned).collect();
    assert_eq!(lacking, lines(&bash(&directory, needed)));
    assert!(
        ["libcudart.", "libnvinfer."].iter().all(|name| lacking.iter().any(|it| it.starts_with(name))),
        "{lacking:?}"
    );
    let provider = "libonnxruntime_providers_cuda.so";
    let plain = |target: String| if target.starts_with("sm_") { target.replace('f', "") } else { target };
    assert_eq!(
        BTreeSet::from_iter(targets(&report, provider).into_iter().map(plain)),
        cuobjdump(&directory.join(provider))
    );
}

#[test]
#[ignore = "needs apt-get and Debian's mirror; run scripts/test"]
fn the_floor_of_trixies_onnx_runtime_is_what_readelf_shows() {
    let directory = trixie("inspect-ort", "libonnxruntime1.21");
    let report = inspect(&directory);
    let floors: Vec<_> = report.floors.iter().map(|(family, floor)| format!("{family}_{}", floor.version)).collect();
    let highest = r#"for family in CXXABI GLIBC GLIBCXX; do
        find . -type f -name '*.so*' | xargs readelf -V | grep -oE "${family}_[0-9.]+" | sort -V | tail -1; done"#;
    assert_eq!(floors, Vec::from_iter(bash(&directory, highest).lines()));
    assert_eq!(report.floors["GLIBC"].version, "2.38");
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
