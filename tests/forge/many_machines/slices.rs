//! `--shard` and `plan --shards`.

use super::*;
use crate::support::material::wheels;
use crate::support::registry::Registry;
use crate::support::services::Nginx;

/// The `args` of what can start now.
fn first_stage(runner: &World, flags: &str) -> Vec<String> {
    let plan = runner.forge(&format!("plan app --stage 0 {flags}")).success().json();
    plan["include"].as_array().unwrap().iter().map(|entry| entry["args"].as_str().unwrap().to_owned()).collect()
}

/// Runs each entry on a machine of its own, all at once.
fn run_all(entries: &[String], runner: &(dyn Fn() -> World + Sync)) -> Vec<Ran> {
    let run = |args: &String| runner().forge(&format!("build {args} --push -j1")).success();
    std::thread::scope(|scope| {
        let threads = Vec::from_iter(entries.iter().map(|args| scope.spawn(|| run(args))));
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

fn eight_slices_leave_no_miss(fleet: &Fleet, no_sandbox: &str) {
    let runner = || {
        let mut runner = fleet.runner();
        runner.set("FORGE_NO_SANDBOX", no_sandbox);
        runner
    };
    let slices = first_stage(&runner(), "--shards 8");
    assert_eq!((slices.len(), &*slices[2]), (8, "app --shard 3/8 --timings none"));
    let ran = run_all(&slices, &runner);
    let misses = Vec::from_iter(ran.iter().flat_map(counts).map(|[_, misses]| misses));
    assert_eq!(misses, [3, 2, 2, 2, 2, 2, 2, 2]);
    assert!(ran.iter().all(|ran| ran.stdout.is_empty() && !ran.stderr.contains("warning")), "{ran:#?}");

    assert_eq!(first_stage(&runner(), "--shards 8"), ["app"]);
    let linker = runner();
    assert_eq!(counts(&linker.forge("build app --push -j2").success()), [[OBJECTS, 0]]);
    assert_works(&linker, 2 * FILES);
    assert_eq!(first_stage(&runner(), "--shards 8"), [""; 0]);
}

#[test]
#[ignore = "needs ccache, cmake, ninja and docker-registry; run scripts/test"]
fn eight_slices_at_once_through_a_registry_leave_no_miss() {
    let registry = Registry::plain();
    for no_sandbox in ["0", "1"] {
        let cache = format!("oci://{}/cache-{no_sandbox}", registry.host());
        eight_slices_leave_no_miss(&Fleet { cache, ..Fleet::new() }, no_sandbox);
    }
}

#[test]
#[ignore = "needs ccache, cmake, ninja and nginx; run scripts/test"]
fn eight_slices_at_once_through_a_web_server_leave_no_miss() {
    let nginx = Nginx::start();
    for no_sandbox in ["0", "1"] {
        let cache = format!("{}/{no_sandbox}", nginx.writable_url());
        eight_slices_leave_no_miss(&Fleet { cache, ..Fleet::new() }, no_sandbox);
    }
}

#[test]
#[ignore = "needs ccache, cmake and ninja; run scripts/test"]
fn a_missing_slice_costs_only_its_objects_and_the_tree_is_the_unsliced_one() {
    let fleet = Fleet::new();
    for slice in ["2/20", "19/20", "17/20"] {
        fleet.runner().forge(&format!("build app --shard {slice} --push")).success();
    }
    assert_eq!(first_stage(&fleet.runner(), "--shards 20").len(), 17);
    let linked = fleet.runner().forge("build app --json --push -j2").success();
    assert_eq!(counts(&linked), [[2, OBJECTS - 2]]);
    let mut alone = fleet.runner();
    assert_eq!(alone.unset("FORGE_CACHE").identity("app -j2"), linked.identity());
    fleet.runner().forge("build app --shard 1/20 --push").success().says("a cache has the result");
}

#[test]
#[ignore = "needs ccache, cmake and ninja; run scripts/test"]
fn slices_are_balanced_by_an_earlier_builds_times() {
    let fleet = Fleet::new();
    // The one object takes twice as long as all of the others, however slow the machine is.
    let slow = "#!/bin/sh\ncase \"$*\" in *late/5.c) sleep $((2 * ($(date +%s) - $(cat $BUILD/start)) + 2));; esac\nexec \"$@\"\n";
    fleet.source.write("code/slow", slow).shell("chmod +x code/slow").success();
    let before = "before = 'date +%s >$BUILD/start; export CMAKE_C_COMPILER_LAUNCHER=\"$SRC/slow;ccache\"'";
    fleet.source.edit("recipes/app.toml", "after = 'true'", before);
    fleet.runner().forge("build app --push -j1").success();

    fleet.source.write("recipes/app.toml", format!("{APP}defines.CMAKE_C_FLAGS = '-g'"));
    let slices = first_stage(&fleet.runner(), "--shards 2");
    let ran = run_all(&slices, &|| fleet.runner());
    assert_eq!(Vec::from_iter(ran.iter().flat_map(counts)), [[0, 1], [0, OBJECTS - 1]]);
    assert_eq!(counts(&fleet.runner().forge("build app -j2").success()), [[OBJECTS, 0]]);
}

#[test]
#[ignore = "needs ccache, meson and ninja; run scripts/test"]
fn a_script_is_sliced_where_it_says_and_its_needs_come_a_stage_earlier() {
    let fleet = Fleet::new();
    let files =
        Vec::from_iter(["early", "late"].iter().flat_map(|it| (0..FILES).map(move |index| format!("{it}/{index}.c"))));
    let meson = format!(
        "project('app', 'c')\nexecutable('app', 'the main.c', {}, install: true)",
        format!("{files:?}").replace('"', "'")
    );
    let script = r#"meson setup "$BUILD" --prefix "$PREFIX"; forge_slice "$BUILD"; meson install -C "$BUILD""#;
    fleet.source.write("code/meson.build", meson).recipe("lib", "build.script = 'date +%N >$PREFIX/lib.txt'");
    fleet
        .source
        .recipe("app", format!("needs = 'lib'\nsource.path = '../code'\n[build]\nccache = true\nscript = '{script}'"));
    let plan = fleet.runner().forge("plan app --shards 2").success().json();
    let brief =
        |entry: &serde_json::Value| format!("{} {} {}", entry["stage"], entry["name"], entry["shard"]).replace('"', "");
    let entries = Vec::from_iter(plan["include"].as_array().unwrap().iter().map(brief));
    assert_eq!(entries, ["0 lib null", "1 app 1/2", "1 app 2/2", "2 app null"]);

    run_all(&first_stage(&fleet.runner(), "--shards 2"), &|| fleet.runner());
    run_all(&first_stage(&fleet.runner(), "--shards 2"), &|| fleet.runner());
    let linker = fleet.runner();
    let [[hits, misses]] = counts(&linker.forge("build app").success())[..] else { panic!() };
    assert!(hits >= OBJECTS && misses == 0, "{hits} hits and {misses} misses");
    assert_works(&linker, 2 * FILES);
}

#[test]
fn a_recipe_that_cannot_be_sliced_says_why() {
    let fleet = Fleet::new();
    fleet.source.recipe("plain", "source.path = '../code'\n[build.cmake]").recipe("files", "source.path = '../code'");
    fleet.source.recipe("script", "[build]\nccache = true\nscript = 'make'");
    fleet.source.recipe("secret", format!("redistributable = false\n{APP}"));
    let mut runner = fleet.runner();
    runner.forge("build plain --shard 1/2").failure().says("set ccache = true");
    runner.forge("build files --shard 1/2").failure().says("it has no build");
    runner.forge("build script --shard 1/2").failure().says("put `forge_slice \"$BUILD\"` between");
    runner.forge("build secret --shard 1/2 --push").failure().says("marked `private`");
    assert_eq!(
        runner.forge("plan plain --shards 4").success().says("`plain` cannot be sliced").json()["include"][0]["args"],
        "plain"
    );
    assert_eq!(runner.forge("build app --shard 3/2").says("I counts from 1 to N").code, Some(2));
    runner.unset("FORGE_HOST_ID").forge("build app --shard 1/2 --push").failure().says("set one FORGE_HOST_ID");
}

#[test]
#[ignore = "needs ccache, cmake and ninja; run scripts/test"]
fn a_slice_that_leaves_nothing_for_the_others_says_so() {
    let mut fleet = Fleet::new();
    let with = |fleet: &Fleet, setting: &str| {
        let runner = fleet.runner();
        runner.recipe("app", format!("{APP}{setting}")).forge("build app --shard 1/2 --push")
    };
    with(&fleet, "args = ['-G', 'Unix Makefiles']").failure().says("its build does not use Ninja");
    with(&fleet, "defines.CMAKE_C_COMPILER_LAUNCHER = 'env'").success().says("ccache did not keep 9 objects");
    with(&fleet, "defines.CMAKE_C_FLAGS = '-Dearly0=+'").failure().says("the slice of `app` failed");
    fleet.cache = fleet.source.write("a file", "").project.join("a file/cache").display().to_string();
    with(&fleet, "").failure().says("could not push the compiler cache of app");
}

#[test]
#[ignore = "needs ccache, cmake, ninja and nvcc from pip; run scripts/test"]
fn cuda_kernels_are_sliced_and_link_into_the_unsliced_tree() {
    let pins = "nvidia-cuda-nvcc==13.5.37 nvidia-cuda-cuobjdump==13.5.76 nvidia-cuda-cccl";
    let (fleet, programs) = (Fleet::new(), wheels("inspect-nvcc", pins).join("nvidia/cu13/bin"));
    let runner = || {
        let mut runner = fleet.runner();
        runner.set("PATH", format!("{}:/usr/bin:/bin", programs.display()));
        runner
    };
    let project =
        "project(app CUDA)\nadd_library(app SHARED a.cu b.cu)\ntarget_link_options(app PRIVATE -s -Wl,--build-id=none)";
    fleet
        .source
        .write("code/CMakeLists.txt", format!("cmake_minimum_required(VERSION 3.20)\n{project}\ninstall(TARGETS app)"));
    for name in ["a", "b"] {
        fleet.source.write(format!("code/{name}.cu"), format!("__global__ void {name}(int* value) {{ *value = 1; }}"));
    }
    fleet.source.recipe("app", format!("{APP}defines.CMAKE_CUDA_ARCHITECTURES = '80;90'"));
    let ran = run_all(&first_stage(&runner(), "--shards 2"), &runner);
    assert_eq!(Vec::from_iter(ran.iter().flat_map(counts)), [[0, 1], [0, 1]]);
    let linked = runner().forge("build app --json").success();
    assert_eq!(counts(&linked), [[2, 0]]);
    assert_eq!(runner().unset("FORGE_CACHE").identity("app"), linked.identity());
}

#[test]
#[ignore = "needs ccache, cmake and ninja; run scripts/test"]
fn a_header_that_a_script_writes_after_its_slices_is_used() {
    let fleet = Fleet::new();
    let project =
        "cmake_minimum_required(VERSION 3.20)\nproject(app C)\nadd_executable(app main.c)\ninstall(TARGETS app)
                   target_include_directories(app PRIVATE ${CMAKE_BINARY_DIR} fallback)";
    let script = r##"cmake -G Ninja -B "$BUILD" --install-prefix "$PREFIX"; forge_slice "$BUILD"
                     echo "#define NUMBER 2" >"$BUILD/number.h"; ninja -C "$BUILD" install"##;
    fleet.source.write("code/CMakeLists.txt", project).write("code/fallback/number.h", "#define NUMBER 1\n");
    fleet
        .source
        .write("code/main.c", "#include <number.h>\n#include <stdio.h>\nint main() { printf(\"%d\", NUMBER); }");
    fleet.source.recipe("app", format!("source.path = '../code'\n[build]\nccache = true\nscript = '''{script}'''"));
    fleet.runner().forge("build app --shard 1/1 --push").success();
    let linker = fleet.runner();
    linker.forge("build app").success();
    assert_works(&linker, 2);

    // With no fallback the slice fails, and the build does not.
    let runner = fleet.runner();
    fs_err::remove_file(runner.project.join("code/fallback/number.h")).unwrap();
    remotes::add_remote(&runner, "box", "command = ['env']");
    runner.forge("build app --on box --shards 2").success().says("slice 1/2 is left to the whole build");
    assert_works(&runner, 2);
}

#[test]
#[ignore = "needs ccache, cmake and ninja; run scripts/test"]
fn with_no_sandbox_objects_that_hold_the_prefix_hit_in_a_store_at_the_same_path() {
    let fleet = Fleet::new();
    let named = "set_source_files_properties(late/0.c PROPERTIES COMPILE_DEFINITIONS HOME=\"${CMAKE_INSTALL_PREFIX}\")";
    fleet.source.write("code/CMakeLists.txt", format!("{PROJECT}{named}"));
    let runner = fleet.runner();
    runner.write("code/late/0.c", "const char* home = HOME; int late0(void) { return 1; }");
    runner.forge("build app --shard 1/1 --push --no-sandbox -j2").success();
    runner.shell(r#"chmod -R u+w "$FORGE_STORE"; rm -r "$FORGE_STORE""#).success();
    assert_eq!(counts(&runner.forge("build app --no-sandbox -j2").success()), [[OBJECTS, 0]]);
}
