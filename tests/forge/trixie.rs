//! Real SDKs in one base of pinned trixie debs, as a user other than root.

use serde_json::json;

use crate::support::likwid;
use crate::world::World;

const PACKAGES: [&str; 7] = ["ccache", "cmake", "g++", "hipcc", "libamdhip64-dev", "libonnxruntime-dev", "ninja-build"];

const KERNEL_PROJECT: &str = "cmake_minimum_required(VERSION 3.21)
project(kernel HIP)
add_executable(kernel kernel.hip)
install(TARGETS kernel)
";

const KERNEL: &str = r#"#include <hip/hip_runtime.h>
#include <cstdio>
__global__ void twice(float *values) { values[threadIdx.x] *= 2; }
int main() {
    int cards = 0;
    float *values;
    if (hipGetDeviceCount(&cards) == hipSuccess && hipMalloc(&values, 256) == hipSuccess) twice<<<1, 64>>>(values);
    std::puts("the runtime answered");
}
"#;

const INFERENCE_PROJECT: &str = "cmake_minimum_required(VERSION 3.21)
project(infer CXX)
find_package(onnxruntime REQUIRED)
add_executable(infer infer.cc)
target_link_libraries(infer onnxruntime::onnxruntime)
install(TARGETS infer)
";

const INFERENCE: &str = r#"#include <onnxruntime_cxx_api.h>
#include <cstdio>
int main(int, char **arguments) {
    Ort::Env env;
    Ort::Session session(env, arguments[1], Ort::SessionOptions());
    float x[] = {2, 3, 6};
    int64_t shape = 3;
    auto memory = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
    auto input = Ort::Value::CreateTensor(memory, x, 3, &shape, 1);
    const char *in = "x", *out = "y";
    auto outputs = session.Run(Ort::RunOptions(), &in, &input, 1, &out, 1);
    auto y = outputs[0].GetTensorData<float>();
    std::printf("%s: %g %g %g\n", OrtGetApiBase()->GetVersionString(), y[0], y[1], y[2]);
}
"#;

/// An ONNX model of `y = x * x`, for three floats.
fn squaring_model() -> Vec<u8> {
    let number = |field: u8, value: u8| vec![field << 3, value];
    let bytes = |field: u8, value: &[u8]| [&[field << 3 | 2, value.len() as u8], value].concat();
    let three_floats = bytes(1, &[number(1, 1), bytes(2, &bytes(1, &number(1, 3)))].concat());
    let value = |name: &[u8]| [bytes(1, name), bytes(2, &three_floats)].concat();
    let node = [bytes(1, b"x"), bytes(1, b"x"), bytes(2, b"y"), bytes(4, b"Mul")].concat();
    let graph = [bytes(1, &node), bytes(2, b"square"), bytes(11, &value(b"x")), bytes(12, &value(b"y"))].concat();
    [number(1, 8), bytes(7, &graph), bytes(8, &number(2, 13))].concat()
}

fn cmake_recipe(world: &World, name: &str, files: [(&str, &str); 2], defines: &str) {
    for (file, text) in files {
        world.write(format!("recipes/{name}/{file}"), text);
    }
    world.recipe(name, format!("[[source]]\npath = '{name}'\n[build]\nbase = 'trixie'\ncmake.defines = {defines}"));
}

#[test]
#[ignore = "needs user namespaces, apt and a Debian mirror; run scripts/test"]
fn hip_onnx_runtime_and_likwid_work_in_a_base_that_is_the_same_on_every_machine() {
    let world = World::new().unprivileged();
    let packages = [&PACKAGES[..], &likwid::PACKAGES].concat();
    world.recipe("trixie", format!("[base]\napt = {packages:?}\nrepository.suite = 'trixie'"));
    world.forge("lock").success();
    assert_ne!(world.shell("id -u").success().stdout, "0\n");
    let other = world.second_machine("elsewhere");
    let tree_of_base = |world: &World| {
        let built = world.forge("build trixie --locked --json").success();
        assert!(!built.subjects("Installing").is_empty(), "{built:?}");
        built.json()[0]["tree"].as_str().unwrap().to_owned()
    };
    std::thread::scope(|scope| {
        let second = scope.spawn(move || tree_of_base(&other));
        assert_eq!(tree_of_base(&world), second.join().unwrap());
    });

    let hip = "{ CMAKE_HIP_COMPILER = 'clang++-17', CMAKE_HIP_ARCHITECTURES = 'gfx1030;gfx1100' }";
    cmake_recipe(&world, "kernel", [("CMakeLists.txt", KERNEL_PROJECT), ("kernel.hip", KERNEL)], hip);
    cmake_recipe(&world, "infer", [("CMakeLists.txt", INFERENCE_PROJECT), ("infer.cc", INFERENCE)], "{}");
    world.recipe("likwid", likwid::recipe("trixie"));
    assert!(world.forge("build kernel infer likwid").success().subjects("Installing").is_empty());

    let report = world.forge("inspect kernel --json").success().json();
    let targets: Vec<_> = report["gpu"][0]["code"].as_array().unwrap().iter().map(|code| &code["target"]).collect();
    assert_eq!(json!([report["gpu"][0]["path"], targets]), json!(["bin/kernel", ["gfx1030", "gfx1100"]]), "{report}");
    assert_eq!(world.forge("shell kernel -- kernel").success().stdout, "the runtime answered\n");

    let recipe = world.read("recipes/kernel.toml").replace("[build]", "[build]\nccache = true");
    world.recipe("sliced", recipe).forge("build sliced --shard 1/2").success().says("ccache: 0 hits, 1 miss");
    world.forge("build sliced").success().says("ccache: 1 hit, 0 misses");

    world.write("square.onnx", squaring_model());
    assert_eq!(world.forge("shell infer -- infer square.onnx").success().stdout, "1.21.0: 4 9 36\n");

    // LIKWID compiles its prefix into its library and writes it into its scripts.
    let moved = world.build("likwid --prefix 'moved/likwid'");
    fs_err::remove_dir_all(world.project.join(".forge/likwid")).unwrap();
    let programs = format!("{0}/bin/likwid-topology; {0}/bin/likwid-bench -a", moved.display());
    let output = world.forge(&format!("shell trixie -- sh -ec '{programs}'")).success().stdout;
    assert!(output.contains("Hardware Thread Topology") && output.contains("stream"), "{output}");
}
