//! `forge inspect`, and the warning for what this machine cannot load. Vendors' own files are held
//! against the makers' own tools.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::Value;

use crate::support::material::{bash, trixie, wheels};
use crate::world::World;

/// `lib/libapp.so` and `bin/app` need `libgone.so.1`, which only their build had.
const LACKING: &str = "[build]\nscript = '''\nmkdir $PREFIX/{bin,lib}; echo 'int f() { return 0; }' >f.c\n\
    cc -shared f.c -o libgone.so.1 -Wl,-soname,libgone.so.1\n\
    cc -shared f.c -o $PREFIX/lib/libapp.so -Wl,--no-as-needed libgone.so.1\n\
    echo 'int f(); int main() { return f(); }' | cc -x c - -x none libgone.so.1 -o $PREFIX/bin/app'''";

fn lines(text: &str) -> BTreeSet<String> {
    text.lines().map(str::to_owned).collect()
}

/// A project whose recipe `sdk` has the files of `directory` in `lib/`.
fn holding(directory: &Path) -> World {
    let world = World::new();
    world.recipe("sdk", format!("[[source]]\npath = '{}'\ninto = 'lib'", directory.display()));
    world
}

fn targets(report: &Value, name: &str) -> BTreeSet<String> {
    let file = report["gpu"].as_array().unwrap().iter().find(|file| file["path"] == format!("lib/{name}")).unwrap();
    file["code"].as_array().unwrap().iter().map(|code| code["target"].as_str().unwrap().to_owned()).collect()
}

fn cuda_tools() -> std::path::PathBuf {
    let pins = "nvidia-cuda-nvcc==13.5.37 nvidia-cuda-cuobjdump==13.5.76 nvidia-cuda-cccl";
    wheels("inspect-nvcc", pins).join("nvidia/cu13/bin")
}

/// What cuobjdump lists, which leaves out the `f` of machine code.
fn cuobjdump(file: &Path) -> BTreeSet<String> {
    let script = r"s/.*\.(sm_\w+)\.cubin/\1/p; s/.*\.sm_(\w+)\.ptx/compute_\1/p";
    lines(&bash(&cuda_tools(), &format!("./cuobjdump -lelf -lptx '{}' | sed -nE '{script}'", file.display())))
}

#[test]
fn strict_fails_on_a_library_that_no_recipe_supplies_or_leaves_to_the_host() {
    let world = World::new();
    let shown = world.recipe("app", LACKING).forge("inspect app").success().stdout;
    let prefix: Value = serde_json::from_str(&world.read(".forge/app/forge/prefix.json")).unwrap();
    assert!(shown.starts_with(&format!("Tree {}\n", prefix["tree"].as_str().unwrap())), "{shown}");
    assert!(shown.contains("  lib/libapp.so (app)\n    libgone.so.1: the host\n"), "{shown}");
    let finding = "no recipe supplies libgone.so.1, which is needed by `bin/app` and 1 more";
    assert_eq!(world.forge("inspect app --strict --json").failure().says(finding).json()["findings"][0], finding);

    world.recipe("app", format!("from-host = ['libgone.so.*']\n{LACKING}"));
    let accepted = world.forge("inspect app --strict").success();
    assert!(accepted.stdout.contains("  libgone.so.1 (expected)\n") && accepted.subjects("Building").is_empty());
    let unserved = world.forge("inspect app --gpu-target 8.9").failure().says("`app` does not serve sm_89");
    assert!(unserved.stdout.ends_with("sm_89 is not served\n  no file has code for its maker's cards\n"));
    assert_eq!(world.forge("inspect app --gpu-target rtx4090").says("is not a GPU target").code, Some(2));
}

#[test]
fn build_and_run_warn_in_one_line_until_this_machine_has_the_library() {
    let mut world = World::new();
    world.recipe("app", LACKING);
    for command in ["build app", "build app", "run app -- true"] {
        let ran = world.forge(command).success();
        let warnings: Vec<_> = ran.stderr.lines().filter(|line| line.starts_with("warning")).collect();
        assert_eq!(warnings, ["warning: this machine cannot load all that was built: it lacks libgone.so.1"]);
    }
    assert_eq!(world.shell(".forge/app/bin/app").says("libgone.so.1").code, Some(127));
    bash(&world.project, "echo 'int f() { return 0; }' | cc -x c - -shared -o libgone.so.1");
    let directory = world.project.clone();
    assert_eq!(world.set("LD_LIBRARY_PATH", directory).forge("run app").success().stderr, "");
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
    let world = holding(directory.path());
    let report = world.forge("inspect sdk --json --gpu-target sm_90").success().json();
    assert_eq!(targets(&report, "k.so"), lines("sm_89\nsm_90a\ncompute_90a\ncompute_100f"));
    assert_eq!(targets(&report, "loose"), lines("sm_90a\nsm_120"));
    for name in ["k.o", "j.o", "k.so", "k.a"] {
        assert_eq!(targets(&report, name), cuobjdump(&directory.path().join(name)), "{name}");
    }
    let shown = world.forge("inspect sdk --gpu-target 90,86").failure().says("does not serve sm_86\n").stdout;
    assert!(shown.contains("sm_90 is served\n  lib/j.o: served by compute_75, compiled when loaded\n"), "{shown}");
    assert!(shown.contains("  lib/k.so: served by sm_90a\n") && shown.contains("  lib/k.so: not served\n"), "{shown}");
}

#[test]
#[ignore = "needs pip and the onnxruntime-gpu wheel; run scripts/test"]
fn the_gpu_wheel_s_providers_lack_what_the_loader_misses() {
    let directory = wheels("inspect-ort-gpu", "--no-deps onnxruntime-gpu==1.32.0").join("onnxruntime/capi");
    let report = holding(&directory).forge("inspect sdk --json --strict").failure().json();
    assert_eq!(report["files"][0]["machine"], "x86_64");
    let from_host = report["from-host"].as_object().unwrap();
    let lacking: BTreeSet<_> = from_host.iter().filter(|(_, it)| **it == false).map(|(name, _)| name.clone()).collect();
    // Without the cache, the loader does not see a CUDA that this machine has installed.
    let missed = "for file in $PWD/*providers*.so; do LD_LIBRARY_PATH= LD_TRACE_LOADED_OBJECTS=1 \
        /lib64/ld-linux-x86-64.so.2 --inhibit-cache $file; done | awk '/not found/ && !/libcuda.so/ { print $1 }'";
    assert_eq!(lacking, lines(&bash(&directory, missed)));
    assert!(lacking.is_superset(&lines("libcudart.so.13\nlibcudnn.so.9\nlibnvinfer.so.10")), "{lacking:?}");
    assert_eq!(from_host["libcuda.so.1"], true);

    let provider = "libonnxruntime_providers_cuda.so";
    let plain = |target: String| if target.starts_with("sm_") { target.replace('f', "") } else { target };
    let found: BTreeSet<_> = targets(&report, provider).into_iter().map(plain).collect();
    assert_eq!(found, cuobjdump(&directory.join(provider)));
}

#[test]
#[ignore = "needs apt-get and Debian's mirror; run scripts/test"]
fn the_floor_of_trixie_s_onnx_runtime_is_what_readelf_shows() {
    let directory = trixie("inspect-ort", "libonnxruntime1.21").join("usr/lib/x86_64-linux-gnu");
    let ran = holding(&directory).forge("inspect sdk --json").success();
    let report = ran.json();
    for family in ["CXXABI", "GLIBC", "GLIBCXX"] {
        let highest = bash(&directory, &format!("readelf -V *.so* | grep -oE '{family}_[0-9.]+' | sort -V | tail -1"));
        assert_eq!(format!("{family}_{}\n", report["floors"][family]["version"].as_str().unwrap()), highest);
    }
    assert_eq!(report["floors"]["GLIBC"]["version"], "2.38");
    let loader = bash(&directory, "ldd ./libonnxruntime.so.1.21 2>&1");
    assert_eq!(ran.stderr.contains("GLIBC_2.38"), loader.contains("`GLIBC_2.38' not found"), "{}{loader}", ran.stderr);
}
