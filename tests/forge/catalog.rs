//! The catalog's recipes as shipped, built through mirrors against stand-ins in their vendors' layouts.

use std::path::Path;

use crate::support::images::stand_in;
use crate::support::material::bash;
use crate::support::server::{Response, Server};
use crate::vendors::{Vendors, add, downloads};
use crate::world::World;

pub const NVIDIA_PROVIDERS: &str = "TensorrtExecutionProvider\nCUDAExecutionProvider\nCPUExecutionProvider\n";

/// A command that runs a program with nothing in its environment, but NVIDIA's stub as the driver if `prefix` has it.
fn alone(world: &World, prefix: &Path) -> String {
    let (stub, driver) = (prefix.join("lib/stubs/libcuda.so"), world.beside("driver"));
    if !stub.exists() {
        return "env -i".into();
    }
    bash(prefix, &format!("install -D '{}' '{}/libcuda.so.1'", stub.display(), driver.display()));
    format!("env -i LD_LIBRARY_PATH='{}'", driver.display())
}

/// Builds one of `tests/stand-ins/consumers` with this machine's CMake and compiler, and runs it.
pub fn consume(world: &World, prefix: &Path, name: &str, arguments: &str) -> String {
    let alone = if name == "providers" { alone(world, prefix) } else { "env -i".into() };
    let (source, prefix) = (stand_in(&format!("consumers/{name}")), prefix.display());
    let script = format!(
        "cmake -S '{}' -B {name} --toolchain '{prefix}/forge/toolchain.cmake' >&2
         cmake --build {name} >&2
         {alone} {name}/{name} {arguments}",
        source.display()
    );
    world.shell(&script).success().stdout
}

/// Builds and tests KataGo, and gives the providers that work in its release directory once that has moved.
fn release_katago(world: &World, ort: &str, provider: &str) -> String {
    let built = world.forge(&format!("build katago --with ort={ort}")).success().says("Testing katago");
    let alone = alone(world, Path::new(built.stdout.trim_end()));
    world.forge(&format!("bundle katago --with ort={ort} --output bundle")).success();
    world.shell("rm -rf .forge release; mv bundle release").success();
    assert!(world.read("release/share/katago/gtp_example.cfg").ends_with(&format!("\nonnxProvider = {provider}\n")));
    let licensed = ["katago".to_owned()].into_iter().chain((ort != "prebuilt").then(|| format!("ort-{ort}")));
    licensed.for_each(|name| assert!(world.project.join(format!("release/share/licenses/{name}/LICENSE")).is_file()));
    let needed = bash(&world.project, "readelf -d release/bin/katago");
    assert!(!needed.contains("libz.") && !needed.contains("libprotobuf"), "{needed}");
    bash(&world.project, &format!("{alone} release/bin/katago runtinynntests . 1.0"))
}

#[test]
#[ignore = "needs namespaces, docker-registry, nvcc and real packages; run scripts/test"]
fn ort_tensorrt_builds_from_an_empty_directory_and_reaches_a_second_store_without_its_image() {
    let vendors = Vendors::shared();
    let mut world = vendors.world();
    let ran = world.forge("build ort-tensorrt").success();
    assert_eq!(ran.subjects("Building"), ["ort-tensorrt"]);
    let prefix = Path::new(ran.stdout.trim_end());
    assert_eq!(prefix, world.project.join(".forge/ort-tensorrt"));
    let recipes = ["cmake", "cuda", "cudnn", "ngc-tensorrt", "ninja", "ort-tensorrt", "tensorrt", "ubuntu"];
    assert_eq!(
        bash(&world.project, "cd recipes; test -f shared/ort.toml; ls *.toml"),
        recipes.map(|name| format!("{name}.toml\n")).concat()
    );

    let lockfile = world.read("lockfile.toml");
    for pinned in ["nvcr.io/nvidia/tensorrt:25.03-py3", &vendors.ort_commit, "github.com/NVIDIA/cutlass"] {
        assert!(lockfile.contains(pinned), "{pinned} is not in {lockfile}");
    }
    assert!(!lockfile.contains("127.0.0.1"), "{lockfile}");
    assert!(world.forge("log ort-tensorrt").success().stdout.contains("Network interfaces: lo.\n"));
    world.forge("inspect ort-tensorrt --strict --gpu-target sm_89 --gpu-target sm_90 --gpu-target sm_120").success();
    assert_eq!(consume(&world, prefix, "providers", ""), NVIDIA_PROVIDERS);

    let key = world.forge("key new --json").success().json();
    let cache =
        format!("[[cache]]\nurl = '{}'\nkeys = [{}]\nprivate = true\n", world.beside("cache").display(), key["public"]);
    world.write("forge.toml", world.read("forge.toml") + &cache);
    world.set("FORGE_SIGNING_KEY", key["secret"].as_str().unwrap()).forge("push ort-tensorrt").success();

    let (second, nothing) = (world.second_machine("second"), Server::new(|_| Response::status(404)));
    second.shell("rm -r providers").success();
    second.edit("forge.toml", vendors.registry.host(), &nothing.host());
    second.edit("forge.toml", &vendors.web.host(), &nothing.host());
    let ran = second.forge("build --locked ort-tensorrt").success();
    assert!(ran.subjects("Building").is_empty() && nothing.requests() == 0, "{}", ran.stderr);
    assert_eq!(consume(&second, Path::new(ran.stdout.trim_end()), "providers", ""), NVIDIA_PROVIDERS);

    add(&world, "katago");
    assert_eq!(release_katago(&world, "tensorrt", "tensorrt"), NVIDIA_PROVIDERS);
    // The real CUDA provider opens it only when a model needs it.
    assert!(world.project.join("release/lib/libcufft.so.11").is_file());
}

#[test]
#[ignore = "needs namespaces, docker-registry, nvcc and real packages; run scripts/test"]
fn the_image_s_cuda_compiles_a_kernel_in_the_image_and_cut_out_on_this_machine() {
    let vendors = Vendors::shared();
    let world = vendors.world();
    bash(&world.project, &format!("mkdir recipes; cp -r '{}' recipes", stand_in("consumers/kernel").display()));
    world.recipe(
        "kernel",
        "source = { path = 'kernel' }
         build = { base = 'ngc-tensorrt', tools = ['cmake', 'ninja'], cmake = {} }
         test.script = 'LD_LIBRARY_PATH=/usr/local/cuda/lib64 kernel | grep -x \"/usr/local/cuda/bin: cudaSuccess\"'",
    );
    add(&world, "ngc-tensorrt cmake ninja");
    world.forge("build kernel").success().says("Testing kernel");
    world.forge("inspect kernel --gpu-target sm_90").success();

    let prefix = world.build("cuda");
    assert_eq!(consume(&world, &prefix, "kernel", ""), format!("{}/bin: cudaSuccess\n", prefix.display()));
    world.forge("inspect cuda --strict").success();
    world.forge("build cuda --with cuda=12.9").failure().says("CUDA_VERSION says 12.8.1");
}

#[test]
#[ignore = "needs namespaces, docker-registry and real packages; run scripts/test"]
fn katago_runs_from_its_release_directory_on_each_onnx_runtime() {
    let vendors = Vendors::shared();
    let world = vendors.world();
    add(&world, "katago ort-cpu ort-openvino");
    assert!(release_katago(&world, "prebuilt", "cpu").ends_with("CPUExecutionProvider\n"));
    assert_eq!(release_katago(&world, "cpu", "cpu"), "CPUExecutionProvider\n");
    assert_eq!(release_katago(&world, "openvino", "openvino"), "OpenVINOExecutionProvider\nCPUExecutionProvider\n");
    for name in ["ort-cpu", "ort-openvino"] {
        world.forge(&format!("build {name}")).success().says(&format!("Testing {name}"));
        world.forge(&format!("inspect {name} --strict")).success();
    }
}

#[test]
#[ignore = "needs docker-registry, CMake and real packages; run scripts/test"]
fn the_prebuilt_onnx_runtime_s_mended_packages_lead_to_a_real_inference() {
    let vendors = Vendors::shared();
    let world = vendors.world();
    world.forge("build ort-prebuilt").failure().says("a3e1b79d7bb1bf09");
    world.shell("rm -f lockfile.toml").success();
    add(&world, "ort-prebuilt");
    let (prefix, model) = (world.build("ort-prebuilt"), downloads("ort-prebuilt").join("mul_1.onnx"));
    assert_eq!(consume(&world, &prefix, "inference", &format!("'{}'", model.display())), "1 4 9 16 25 36 ");
    let source = stand_in("consumers/providers/main.c");
    let flags = "$(forge run ort-prebuilt -- pkg-config --cflags --libs libonnxruntime)";
    world.shell(&format!("cc '{}' {flags}", source.display())).success();
    world.forge("inspect ort-prebuilt --strict").success();
}
