//! The catalog's `cuda`, `cudnn` and `tensorrt` from each source. Wheels and conda packages are the real ones.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use crate::support::conda;
use crate::support::images::{staged, stand_in};
use crate::support::material::bash;
use crate::support::server::{Response, Server};
use crate::vendors::Vendors;
use crate::world::World;

const NVIDIA: &str = "developer.download.nvidia.com";
const EVERY_LIBRARY: &str = "--with cuda_libraries=cufft,curand,cusolver,npp,nvjpeg,nvtx";

/// What every source gives, with no library chosen.
const LAYOUT: [&str; 14] = [
    "bin/nvcc",
    "bin/crt/link.stub",
    "include/cuda_profiler_api.h",
    "include/crt/host_config.h",
    "lib/cmake/cub/cub-config.cmake",
    "lib/libcudadevrt.a",
    "lib/libcudart_static.a",
    "lib64/libcudart.so",
    "nvvm/bin/cicc",
    "nvvm/lib64/libnvvm.so",
    "nvvm/libdevice/libdevice.10.bc",
    "share/licenses/cuda",
    "targets/x86_64-linux/include/cuda.h",
    "targets/x86_64-linux/lib/libcudart.so",
];

fn conda_world(requests: &[&str]) -> World {
    let world = World::new();
    world.write("forge.toml", format!("[mirrors]\n{}", conda::mirror(&conda::channel("cuda", requests))));
    world
}

fn archive_world(request: &str) -> (World, Server) {
    let world = World::new();
    let server = serve_archives(world.write("forge.toml", "[mirrors]\n"), request);
    (world, server)
}

/// Has `request` take the stand-ins of NVIDIA's archives, changing only their hashes. `forge.toml` ends in `[mirrors]`.
pub fn serve_archives(world: &World, request: &str) -> Server {
    let served = staged("downloads/nvidia.sh", &["downloads/common.sh", "images/nvidia"], &[]);
    let server = Server::directory(served.join(NVIDIA));
    world.write("forge.toml", world.read("forge.toml") + &format!("'https://{NVIDIA}/' = '{}'\n", server.url("/")));
    world.forge(&format!("lock --offline {request}")).success();
    let lockfile: toml::Table = world.read("lockfile.toml").parse().unwrap();
    for pin in lockfile["url"].as_array().unwrap() {
        let [url, hash] = ["url", "hash"].map(|key| pin[key].as_str().unwrap().split_once(':').unwrap().1);
        let own = &bash(&served, &format!("sha256sum .{url}"))[..64];
        bash(&world.project, &format!("find recipes -type f -exec sed -i s/{hash}/{own}/ {{}} +; rm -f lockfile.toml"));
    }
    server
}

/// Builds one of `tests/stand-ins/consumers` with nothing of the prefix but its toolchain file, and runs it.
fn consume(world: &World, prefix: &Path, name: &str) -> String {
    let (source, prefix) = (stand_in(&format!("consumers/{name}")), prefix.display());
    let configure = format!("cmake -S '{}' -B {name} --toolchain '{prefix}/forge/toolchain.cmake'", source.display());
    world.shell(&format!("{configure} >&2; cmake --build {name} >&2; env -i {name}/{name}")).success().stdout
}

fn assert_compiles_with_cub(world: &World, prefix: &Path, [major, minor]: [u32; 2]) {
    let (headers, runtime) = (major * 1000 + minor * 10, prefix.join(format!("lib/libcudart.so.{major}")));
    let expected = format!("nvcc {major}.{minor}, headers {headers}, {}\n", runtime.display());
    assert_eq!(consume(world, prefix, "reduce"), expected);
}

fn assert_has_the_layout(prefix: &Path) {
    LAYOUT.iter().for_each(|path| assert!(prefix.join(path).exists(), "there is no {path}"));
    assert_eq!(bash(prefix, "find . -xtype l"), "");
    assert_eq!(bash(prefix, "ls"), "bin\nforge\ninclude\nlib\nlib64\nnvvm\nshare\ntargets\n");
}

fn assert_is_held_back(world: &mut World, request: &str) {
    let (key, cache) = (world.forge("key new --json").success().json(), world.beside("cache"));
    world.write(
        "forge.toml",
        format!("cache = [{{ url = '../cache', keys = [{}] }}]\n", key["public"]) + &world.read("forge.toml"),
    );
    world.set("FORGE_SIGNING_KEY", key["secret"].as_str().unwrap());
    world.forge(&format!("push --sources {request}")).success().says("not redistributable");
    assert_eq!(bash(&world.project, &format!("mkdir -p '{0}'; find '{0}' -type f -size +16k", cache.display())), "");
}

/// The libraries' names, without their versions.
fn libraries(prefix: &Path, glob: &str) -> BTreeSet<String> {
    let listed = bash(&prefix.join("lib"), &format!("ls -d {glob}"));
    listed.lines().map(|name| name.split(".so").next().unwrap().to_owned()).collect()
}

fn names<const N: usize>(names: [&str; N]) -> BTreeSet<String> {
    names.map(str::to_owned).into()
}

#[test]
fn what_a_source_cannot_serve_is_refused_by_name_before_any_download() {
    let (mut world, server) = (World::new(), Server::new(|_| Response::status(404)));
    let mirrors = [&format!("https://{NVIDIA}/"), "conda-forge", "nvcr.io"];
    let mirrors = mirrors.map(|origin| format!("'{origin}' = '{}'\n", server.url("/")));
    world.write("forge.toml", format!("[mirrors]\n{}", mirrors.concat()));
    world.set("PIP_INDEX_URL", server.url("/simple"));
    for (request, reason) in [
        ("cuda cuda_from=apt", "`cuda_from` is `apt`; choose ngc, wheels, conda or redist"),
        ("tensorrt cuda_from=apt cuda=13.0", "`cuda_from` is `apt`"),
        ("cuda cuda_from=wheels", "wheels serve CUDA 13.x, and not 12.8"),
        ("cuda cuda_from=wheels cuda=13", "wheels serve CUDA 13.x, and not 13;"),
        ("cuda cuda_from=conda cuda=11.8", "has no 11.8"),
        ("cuda cuda_from=conda cuda=12.7", "has no 12.7"),
        ("cuda cuda_from=conda cuda=13.0.2", "has no 13.0.2"),
        ("cuda cuda_from=redist cuda=12.4", "CUDA 12.8, 12.9 and 13.0, and not 12.4"),
        ("cuda cuda_from=redist cuda=latest", "and not latest"),
        ("cuda cuda_from=redist cuda_libraries=cublas,cudnn", "has no library cudnn;"),
        ("cudnn cuda_from=wheels", "wheels serve CUDA 13.x, and not 12.8"),
        ("cudnn cuda_from=wheels cuda=13.0", "from 9.12 on, and not 9.8"),
        ("cudnn cuda_from=conda cuda=13.0 cudnn=9.10", "from 9.12 on, and not 9.10"),
        ("cudnn cuda_from=redist cuda=13.0", "from 9.12 on, and not 9.8"),
        ("cudnn cuda_from=redist cudnn=9.9", "cuDNN 9.8, 9.12 and 9.20, and not 9.9"),
        ("cudnn cuda_from=redist cuda_libraries=cufft", "add cublas to `cuda_libraries`"),
        ("tensorrt cuda_from=wheels cuda=13.0", "no download of TensorRT 10.9 for CUDA 13.0"),
        ("tensorrt cuda_from=conda tensorrt=8.6", "no download of TensorRT 8.6 for CUDA 12.8"),
    ] {
        world.forge(&format!("build {}", request.replace(' ', " --with "))).failure().says(reason);
    }
    assert_eq!(server.requests(), 0);
}

#[test]
fn every_archive_that_the_recipes_offer_has_a_hash_and_parts_of_one_release() {
    let mut hashes = BTreeMap::new();
    for (cuda, cudnn, tensorrt, archives) in [
        ("12.8", "9.8", "10.9", 16),
        ("12.9", "9.12", "10.14", 16),
        ("12.9", "9.20", "10.16", 16),
        ("13.0", "9.12", "10.14", 18),
        ("13.0", "9.20", "10.16", 18),
    ] {
        let world = World::new();
        let releases = format!("--with cuda={cuda} --with cudnn={cudnn} --with tensorrt={tensorrt}");
        world
            .forge(&format!("lock cudnn tensorrt --offline --with cuda_from=redist {releases} {EVERY_LIBRARY}"))
            .success();
        let lockfile: toml::Table = world.read("lockfile.toml").parse().unwrap();
        let pins = lockfile["url"].as_array().unwrap();
        assert_eq!(pins.len(), archives);
        for [url, hash] in pins.iter().map(|pin| ["url", "hash"].map(|key| pin[key].as_str().unwrap().to_owned())) {
            assert!(!url.contains("/cuda_") || url.contains(&format!("-x86_64-{cuda}.")), "{url} is not of {cuda}");
            assert_eq!(*hashes.entry(hash).or_insert(url.clone()), url);
        }
    }
}

#[test]
#[ignore = "needs pip, CMake and NVIDIA's wheels; run scripts/test"]
fn cuda_from_the_pinned_wheels_serves_an_outside_project() {
    let (mut world, request) = (World::new(), "cuda --with cuda_from=wheels --with cuda=13.0");
    world.write("forge.toml", "");
    world.forge(&format!("lock --offline {request}")).success();
    let prefix = world.build(&format!("--locked {request}"));
    assert_has_the_layout(&prefix);
    assert_compiles_with_cub(&world, &prefix, [13, 0]);
    world.forge(&format!("inspect --strict {request}")).success();
    assert_is_held_back(&mut world, request);
}

#[test]
#[ignore = "needs pip, micromamba and NVIDIA's wheels; run scripts/test"]
fn the_wheels_libraries_come_with_those_that_they_need_from_the_same_release() {
    let world = conda_world(&["cuda-version=13.0 cuda-driver-dev_linux-64"]);
    world.forge("lock cuda --with cuda_from=wheels --with cuda=13.0.0 --with cuda_libraries=nvjitlink").success();
    assert!(world.read("lockfile.toml").contains(r#"name = "nvidia-nvjitlink", version = "13.0.39""#));
    world.shell("rm lockfile.toml").success();
    let prefix = world.build("cuda --with cuda_from=wheels --with cuda=13.0 --with cuda_libraries=cusparse,driver");
    assert_eq!(
        libraries(&prefix, "*.so stubs/*"),
        names(["libcudart", "libcusparse", "libnvJitLink", "stubs/libcuda"])
    );
    assert_has_the_layout(&prefix);
    // Left to itself, pip takes the newest.
    assert!(world.read("lockfile.toml").contains(r#"name = "nvidia-nvjitlink", version = "13.0."#));
}

#[test]
#[ignore = "needs micromamba and conda-forge's index; run scripts/test"]
fn every_part_from_conda_is_of_the_chosen_release() {
    let channel = conda::channel("index", &["--index"]);
    for cuda in ["12.4", "12.8", "13.0"] {
        let world = World::new();
        world.write("forge.toml", format!("[mirrors]\n{}", conda::mirror(&channel)));
        world.forge(&format!("lock cuda --with cuda_from=conda --with cuda={cuda} {EVERY_LIBRARY}")).success();
        let lockfile: toml::Table = world.read("lockfile.toml").parse().unwrap();
        let packages = lockfile["conda"][0]["packages"].as_array().unwrap().iter();
        let packages = packages.map(|it| ["name", "version"].map(|key| it[key].as_str().unwrap()));
        // The other libraries have numbers of their own.
        let parts = Vec::from_iter(packages.filter(|[name, _]| name.starts_with("cuda-") || name.contains("jitlink")));
        assert!(parts.len() > 12 && parts.iter().all(|[_, version]| version.starts_with(cuda)), "{parts:?}");
    }
}

#[test]
fn cuda_beside_cudnn_takes_the_libraries_that_cudnn_opens() {
    let world = World::new();
    world.recipe("sdk", "needs = ['cuda', 'cudnn']").write("forge.toml", "options.cuda_from = 'redist'");
    world.forge("lock sdk --offline").success();
    assert!(world.read("lockfile.toml").contains("libcublas"));
}

#[test]
#[ignore = "needs micromamba, CMake and conda-forge's CUDA; run scripts/test"]
fn cuda_and_cudnn_from_the_pinned_conda_packages_serve_an_outside_project_and_bring_no_gcc() {
    let parts = "cuda-version=13.0 cuda-nvcc-impl cuda-driver-dev cuda-profiler-api libcublas-dev cuda-nvrtc-dev";
    let mut world = conda_world(&[&format!("{parts} cudnn=9.12")]);
    let request = "cuda --with cuda_from=conda --with cuda=13.0";
    world.forge(&format!("lock --offline {request}")).success();
    let prefix = world.build(&format!("--locked {request}"));
    assert_has_the_layout(&prefix);
    assert_compiles_with_cub(&world, &prefix, [13, 0]);
    assert_eq!(libraries(&prefix, "*.so* stubs/*"), names(["libcudart", "stubs/libcuda"]));
    world.forge(&format!("inspect --strict {request}")).success();

    let request = "cudnn --with cuda_from=conda --with cuda=13.0 --with cudnn=9.12";
    world.forge(&format!("lock --offline {request}")).success();
    let prefix = world.build(&format!("--locked {request}"));
    assert_has_the_layout(&prefix);
    assert!(libraries(&prefix, "*.so").is_superset(&names(["libcublasLt", "libcudnn", "libcudnn_ops", "libnvrtc"])));
    assert!(!world.read("lockfile.toml").contains(r#"name = "libgcc"#));
    assert_is_held_back(&mut world, request);
}

#[test]
#[ignore = "needs micromamba, CMake and real packages; run scripts/test"]
fn nvidia_s_archives_give_cuda_13_with_every_library_cudnn_and_tensorrt() {
    let options = "--with cuda_from=redist --with cuda=13.0 --with cudnn=9.12 --with tensorrt=10.14";
    let (mut world, _server) = archive_world(&format!("cudnn tensorrt {options} {EVERY_LIBRARY}"));
    world.recipe("sdk", "needs = ['cudnn', 'tensorrt']");
    let request = format!("sdk {options} {EVERY_LIBRARY}");
    let prefix = world.build(&request);
    assert_has_the_layout(&prefix);
    assert_compiles_with_cub(&world, &prefix, [13, 0]);
    let loaded = Vec::from_iter(consume(&world, &prefix, "libraries").lines().map(PathBuf::from));
    assert!(loaded.len() == 11 && loaded.iter().all(|file| file.starts_with(&prefix)), "{loaded:?}");
    assert_eq!(libraries(&prefix, "*.a stubs/*"), names(["libcudadevrt.a", "libcudart_static.a", "stubs/libcuda"]));
    let resources = ["libnvinfer_builder_resource_ptx", "libnvinfer_builder_resource_sm90"];
    assert_eq!(libraries(&prefix, "libnvinfer_[bl]*"), names(resources));
    assert_is_held_back(&mut world, &request);
}

#[test]
#[ignore = "needs micromamba, CMake and real packages; run scripts/test"]
fn nvidia_s_archives_give_the_default_releases_and_a_false_claim_is_caught() {
    let request = "tensorrt --with cuda_from=redist";
    let (world, _server) = archive_world(request);
    let prefix = world.build(request);
    assert_has_the_layout(&prefix);
    assert_compiles_with_cub(&world, &prefix, [12, 8]);
    let tensorrt = ["libnvinfer", "libnvinfer_builder_resource", "libnvinfer_plugin", "libnvonnxparser"];
    assert_eq!(libraries(&prefix, "libnv[io]*"), names(tensorrt));

    world.edit("recipes/tensorrt.toml", r#"version = "{{ tensorrt }}""#, r#"version = "10.10""#);
    world.forge(&format!("build {request}")).failure().says("`include/NvInferVersion.h` says 10.9.0");
    let mislabelled = world.read("recipes/shared/cuda-redist.toml").replace("'12.8'", "'12.6'");
    world.write("recipes/shared/cuda-redist.toml", mislabelled.replace(r#""12.8""#, r#""12.6""#));
    world
        .forge("build cuda --with cuda_from=redist --with cuda=12.6")
        .failure()
        .says("12060, but `include/cuda.h` says 12080");
}

#[test]
#[ignore = "needs namespaces, docker-registry, nvcc and real packages; run scripts/test"]
fn the_image_gives_cub_and_what_cudnn_opens_whatever_libraries_are_chosen() {
    let vendors = Vendors::shared();
    let world = vendors.world();
    assert_eq!(world.identity("cuda"), world.identity("cuda --with cuda_libraries=curand"));
    let prefix = world.build("cudnn");
    let headers = ["cublasLt", "cudnn", "cufft", "curand_kernel", "cusparse", "nvrtc", "thrust/reduce"];
    world
        .write("all.cpp", headers.map(|name| format!("#include <{name}.h>\n")).concat() + "#include <cub/version.cuh>");
    world.shell(&format!("c++ -E -I'{}/include' all.cpp >/dev/null", prefix.display())).success();

    world.forge("bundle cudnn --program lib/libcudnn.so.9 --output bundle").success();
    let opened = ["libcublasLt", "libcudnn", "libcudnn_graph", "libnvrtc", "libnvrtc-builtins"];
    assert_eq!(libraries(&world.project.join("bundle"), "*"), names(opened));
}
