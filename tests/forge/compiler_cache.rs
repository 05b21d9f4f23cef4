//! `ccache = true`, with the real ccache.

use crate::support::material::wheels;
use crate::world::World;

const SCRIPT: &str = "source = [{ path = '../code' }]\n[build]\nccache = true\n\
                      script = 'cc -g -c main.c; cc -g -c value.c; mkdir $PREFIX/bin; cc main.o value.o -o $PREFIX/bin/app'";

fn world(recipe: &str) -> World {
    let world = World::new();
    world.recipe("app", recipe);
    world.write("code/main.c", "#include <stdio.h>\nint value(void);\nint main() { printf(\"%d\", value()); }\n");
    world.write("code/value.c", "#include \"value.h\"\nint value(void) { return VALUE; }\n");
    world.write("code/value.h", "#define VALUE 1\n");
    world
}

#[test]
#[ignore = "needs ccache and namespaces; run scripts/test"]
fn only_what_changed_is_compiled_again() {
    for flags in ["", "--no-sandbox"] {
        let (world, run) = (world(SCRIPT), format!("run app {flags}"));
        assert_eq!(world.forge(&run).success().says("0 hits, 2 misses").stdout, "1");
        world.edit("recipes/app.toml", "mkdir", "mkdir -p");
        world.forge(&run).success().says("2 hits, 0 misses");
        // The header's size and mtime stay as they were.
        world.edit("code/value.h", "1", "2");
        assert_eq!(world.forge(&run).success().says("1 hit, 1 miss)").stdout, "2");
    }
}

#[test]
#[ignore = "needs ccache, cmake and namespaces; run scripts/test"]
fn cmake_builds_use_it_and_a_check_does_not() {
    let world = world("source = [{ path = '../code' }]\n[build]\nccache = true\n[build.cmake]\nafter = 'true'");
    let project = "project(app C CXX)\nadd_executable(app main.c value.c more.cpp)\ninstall(TARGETS app)";
    world.write("code/CMakeLists.txt", format!("cmake_minimum_required(VERSION 3.20)\n{project}"));
    world.write("code/more.cpp", "int more() { return 0; }");
    world.forge("build app").success().says("0 hits, 3 misses");
    world.edit("recipes/app.toml", "'true'", "'! grep -qs cache_hit $CCACHE_STATSLOG || touch $PREFIX/hit'");
    world.forge("build app").success().says("3 hits, 0 misses");
    world.forge("build app --check").failure().says("differs in 1 file:\n  hit");
    world.edit("recipes/app.toml", "! grep", "grep -c ^direct_cache_hit $CCACHE_STATSLOG >$PREFIX/direct; ! grep");
    assert!(world.read(world.build("app").join("direct")).trim().parse::<usize>().unwrap() >= 3);
}

#[test]
#[ignore = "needs ccache and namespaces; run scripts/test"]
fn a_compiler_that_changes_behind_its_driver_is_noticed() {
    let world = world(&SCRIPT.replace("ccache = true", "ccache = true\ntools = ['compiler']"));
    world.edit("code/value.h", "1", "BUILT_IN");
    world.recipe("compiler", "source = [{ path = '../compiler' }]");
    world.write("compiler/bin/cc", "#!/bin/sh\nexec /usr/bin/cc -DBUILT_IN=$(cat $TOOLS/value) \"$@\"\n");
    world.write("compiler/value", "3").shell("chmod +x compiler/bin/cc").success();
    assert_eq!(world.forge("run app").success().stdout, "3");
    world.write("compiler/value", "4");
    assert_eq!(world.forge("run app").success().says("0 hits, 2 misses").stdout, "4");
}

#[test]
#[ignore = "needs ccache; run scripts/test"]
fn a_failed_build_fills_it_and_gc_frees_it() {
    let world = world(&SCRIPT.replace("mkdir", "false; mkdir"));
    world.forge("build app").failure().says("0 hits, 2 misses");
    assert_eq!(world.forge("gc --json --max-size 1GiB").success().json()["compiler-caches"], 0);
    world.forge("build app").failure().says("2 hits, 0 misses");
    assert_eq!(world.forge("gc --json").success().json()["compiler-caches"], 1);
    world.forge("build app").failure().says("0 hits, 2 misses");
}

#[test]
#[ignore = "needs ccache; run scripts/test"]
fn the_latest_copy_in_a_cache_serves_a_cold_runner_that_has_to_build() {
    let first = world(SCRIPT);
    let key = first.forge("key new --json").success().json();
    first.write("forge.toml", format!("[[cache]]\nurl = {:?}\nkeys = [{}]", first.beside("cache"), key["public"]));
    let runner = |world: &World| {
        let mut runner = world.second_machine("runner");
        runner.set("FORGE_HOST_ID", "fleet").set("FORGE_SIGNING_KEY", key["secret"].as_str().unwrap());
        runner
    };
    runner(&first).forge("build app --push").success().says("0 hits, 2 misses");
    let restored = runner(&first).forge("build app").success();
    assert!(!restored.stderr.contains("compiler cache"), "{}", restored.stderr);

    first.edit("code/value.h", "1", "2");
    runner(&first).forge("build app --push").success().says("1 hit, 1 miss)");
    first.edit("recipes/app.toml", "mkdir", "mkdir -p");
    let last = runner(&first);
    assert_eq!(last.forge("run app").success().says("2 hits, 0 misses").stdout, "2");
    last.edit("code/value.h", "2", "1");
    let warm = last.forge("build app").success().says("2 hits, 0 misses");
    assert!(!warm.stderr.contains("compiler cache"), "{}", warm.stderr);
}

#[test]
fn a_build_with_no_ccache_program_says_where_to_get_one() {
    let world = World::new();
    world.shell("mkdir bin; for name in bash ln; do ln -s $(type -P $name) bin; done").success();
    let path = world.project.join("bin");
    world.recipe("app", format!("[build]\nccache = true\nenv.PATH = {path:?}\nscript = 'true'"));
    world.forge("build app --no-sandbox").failure().says("has no `ccache` program").says("add \"ccache\" to `tools`");
}

#[test]
#[ignore = "needs ccache, cmake and nvcc from pip; run scripts/test"]
fn cuda_is_cached_under_cmake_and_by_name() {
    let pins = "nvidia-cuda-nvcc==13.5.37 nvidia-cuda-cuobjdump==13.5.76 nvidia-cuda-cccl";
    let programs = wheels("inspect-nvcc", pins).join("nvidia/cu13/bin");
    let mut world = World::new();
    world.set("PATH", format!("{}:/usr/bin:/bin", programs.display()));
    let cmake = "defines.CMAKE_CUDA_ARCHITECTURES = 90\nafter = 'ccache nvcc -c kernel.cu -o $PREFIX/first.o'";
    world.recipe("app", format!("source = [{{ path = '../code' }}]\n[build]\nccache = true\n[build.cmake]\n{cmake}"));
    world.write("code/kernel.cu", "__global__ void kernel(int* value) { *value = 1; }");
    let project = "project(app CUDA)\nadd_library(app kernel.cu)\ninstall(TARGETS app)";
    world.write("code/CMakeLists.txt", format!("cmake_minimum_required(VERSION 3.20)\n{project}"));
    world.forge("build app").success().says("0 hits, 2 misses");
    world.edit("recipes/app.toml", "first.o", "second.o");
    world.forge("build app").success().says("2 hits, 0 misses");
}

#[test]
#[ignore = "needs ccache, cmake and namespaces; run scripts/test"]
fn a_header_that_the_install_step_writes_is_used_by_what_it_compiles() {
    let after = "ccache cc -Inew -I. -c late.c; cc late.o -o $PREFIX/late";
    let world = world(&format!("source.path = '../code'\n[build]\nccache = true\ncmake.after = '{after}'"));
    world.write("code/CMakeLists.txt", "cmake_minimum_required(VERSION 3.20)\nproject(app NONE)");
    world
        .write("code/late.c", "#include <late.h>\nint main() { return CODE; }")
        .write("code/late.h", "#define CODE 1\n");
    world.write("code/new/zero", "#define CODE 0\n").forge("build app").success();
    world.edit("recipes/app.toml", "ccache cc", "cp new/zero new/late.h; ccache cc").forge("build app").success();
    world.shell(".forge/app/late").success();
}
