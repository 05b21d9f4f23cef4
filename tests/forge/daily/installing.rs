//! Projects that are built outside forge, and install themselves with `forge_install_runtime`.

use crate::support::material::{bash, wheels};
use crate::support::stack;
use crate::world::World;

const CONFIGURE: &str = r#"cmake -B build -G Ninja --toolchain "$(forge build sdk)/forge/toolchain.cmake""#;

/// A vendor's libraries, with no run paths. `libsdk` links to one, and opens another by its name.
fn world_with_vendor(lists: &str) -> World {
    let world = World::named("a project");
    let make = r#"mkdir -p recipes/vendor/{lib,share/vendor}; cd recipes/vendor; echo terms >LICENSE
        echo data >share/vendor/table; echo other >share/vendor/extra; ln -s lib lib64; cd lib
        library() { echo "$2" | cc -shared -fPIC -xc - -Wl,-soname,$1.1 -o $1.1.0 -L. "${@:3}"; ln -s $1.1.0 $1.1; ln -s $1.1 $1; }
        library libbase.so 'int base(void) { return 1; }'
        library libunused.so ''
        library libplugin.so 'int plugin(void) { return 20; }'
        library libsdk.so '#include <dlfcn.h>
            int base(void); int sdk(void) { return base() + ((int (*)(void))dlsym(dlopen("libplugin.so.1", 2), "plugin"))(); }' -lbase"#;
    world.shell(make).success();
    world
        .recipe("vendor", "source.path = 'vendor'\nbundle.loaded = 'share/vendor/table'")
        .recipe("sdk", "needs = 'vendor'");
    world.write("core.c", "int sdk(void);\nint core(void) { return sdk() + 100; }");
    world.write("main.c", "int core(void);\nint main(void) { return core(); }");
    let targets = "add_library(core SHARED ../core.c)\ntarget_link_libraries(core PRIVATE sdk)\n\
                   set_target_properties(core PROPERTIES INSTALL_RPATH /opt/kept)\n\
                   add_executable(app ../main.c)\ntarget_link_libraries(app core)\n\
                   install(TARGETS app core RUNTIME COMPONENT run LIBRARY DESTINATION lib64/own COMPONENT run)\n\
                   install(FILES ../core.c DESTINATION share COMPONENT source)";
    world.write("app/CMakeLists.txt", targets);
    world.write(
        "CMakeLists.txt",
        format!("cmake_minimum_required(VERSION 3.21)\nproject(app C)\n{lists}\nadd_subdirectory(app)"),
    );
    world
}

fn listing(world: &World, directory: &str) -> String {
    bash(&world.project.join(directory), "find * ! -type d | LC_ALL=C sort | xargs")
}

#[test]
#[ignore = "needs cmake and ninja; run scripts/test"]
fn an_installed_project_has_what_a_bundle_would_and_no_path_into_the_prefix() {
    let world = world_with_vendor("forge_install_runtime()");
    let flags = "-DCMAKE_BUILD_TYPE=Debug -DCMAKE_EXE_LINKER_FLAGS= -DCMAKE_SHARED_LINKER_FLAGS=";
    world.shell(&format!("{CONFIGURE} {flags}; ninja -C build; rm -rf \"$FORGE_STORE\"")).success();
    let install = r#"for _ in 1 2; do DESTDIR="$PWD/../staged" cmake --install build --prefix /opt/app --strip; done
        cmake --install build --prefix ../source --component source
        cmake --install build --prefix ../run --component run"#;
    world.shell(install).success().says("its binaries name them: libplugin.so.1");
    let libraries =
        ["base", "plugin", "sdk"].map(|name| format!("lib/lib{name}.so lib/lib{name}.so.1 lib/lib{name}.so.1.0"));
    let expected = format!(
        "bin/app {} lib64/own/libcore.so share/licenses/vendor/LICENSE share/vendor/table\n",
        libraries.join(" ")
    );
    assert_eq!(listing(&world, "../run"), expected);
    assert_eq!(listing(&world, "../source"), "share/core.c\n");
    assert!(world.read("build/install_manifest.txt").contains("\n/opt/app/lib/libsdk.so.1.0\n"));

    let check = r#"rm -rf .forge build; mv ../staged/opt/app ../moved; cmp {recipes/vendor,../moved}/lib/libsdk.so.1.0
        if grep -r '\.forge' ../moved; then exit 1; fi; readelf -d ../moved/lib64/own/libcore.so; ../moved/bin/app"#;
    let ran = world.shell(check);
    assert!(ran.code == Some(121) && ran.stdout.contains("rpath: [/opt/kept:$ORIGIN/../../lib]"), "{ran:?}");
}

#[test]
#[ignore = "needs cmake and ninja; run scripts/test"]
fn installing_takes_its_arguments_and_fails_for_a_file_that_would_need_the_prefix() {
    let world = world_with_vendor("include(rules.cmake)");
    let install = |rules: &str| {
        world.write("rules.cmake", rules);
        world.shell(&format!("{CONFIGURE}; ninja -C build; rm -rf ../out; cmake --install build --prefix ../out"))
    };
    install("forge_install_runtime(DESTINATION \"my libs\" NO_SYMLINKS FILES share/vendor/extra EXCLUDE share/vendor/table)").success();
    let expected =
        "lib/libbase.so.1 lib/libplugin.so.1 lib/libsdk.so.1 share/licenses/vendor/LICENSE share/vendor/extra\n";
    assert_eq!(listing(&world, "../out/my libs"), expected);
    assert_eq!(world.shell("../out/bin/app").code, Some(121));

    let settings = "file(WRITE ../app.conf \"data=${FORGE_PREFIX}/share\")\ninstall(FILES ../app.conf DESTINATION etc)";
    install(&format!("{settings}\nforge_install_runtime()"))
        .failure()
        .says("still name the prefix")
        .says("etc/app.conf");
    install(&format!("{settings}\nforge_install_runtime(ALLOW etc)")).success();
    let compiled_in = "add_compile_definitions(DATA=\"${FORGE_PREFIX}/share/vendor\")\nforge_install_runtime()";
    world.write(
        "main.c",
        "int core(void);\n#ifdef DATA\nchar data[] = DATA;\n#endif\nint main(void) { return core(); }",
    );
    install(compiled_in).failure().says("bin/app: ").says("/.forge/sdk/share/vendor");
    install("set(CMAKE_SKIP_INSTALL_RPATH ON)\nforge_install_runtime()")
        .failure()
        .says("`bin/app` does not find libcore.so");
    let clash = "install(FILES core.c DESTINATION share/vendor RENAME table)\nforge_install_runtime()";
    install(clash).failure().says("the project installs `share/vendor/table`");
    install("forge_install_runtime(FILES nothing)").failure().says("`nothing` matches nothing");
    install("forge_install_runtime(TARGETS app)").failure().says("every installed target");

    world.shell("cd recipes/vendor/lib; mkdir deep; echo 'int deep(void) { return 1; }' | cc -shared -xc - -Wl,-soname,libdeep.so -o deep/libdeep.so").success();
    world.write("main.c", "int core(void), deep(void);\nint main(void) { return core() + deep(); }");
    install("link_libraries(\"${FORGE_PREFIX}/lib/deep/libdeep.so\")\nforge_install_runtime()").success();
    assert_eq!(world.shell("../out/bin/app").code, Some(122));
    world.write("recipes/vendor/new", "").build("sdk");
    world.shell("cmake --install build --prefix ../out").failure().says("has changed since this project was built");
}

#[test]
#[ignore = "needs cmake and ninja; run scripts/test"]
fn an_install_works_through_links_and_fails_for_a_program_that_would_not_start() {
    let world = world_with_vendor("forge_install_runtime()");
    let through_link = "mkdir -p ../disk/build; ln -s ../disk/build build";
    let install =
        "ninja -C build; cd build; cmake --install . --prefix ../out; cd ..; mv .forge away; ../disk/out/bin/app";
    assert_eq!(world.shell(&format!("{through_link}; {CONFIGURE}; {install}")).code, Some(121));

    world.shell("mv away .forge; cp recipes/vendor/lib/lib{unused.so.1.0,new.so}").success();
    world.shell(&format!("{CONFIGURE}; cmake --install build --prefix ../out")).failure().says("was linked before");
    world.edit("app/CMakeLists.txt", "own COMPONENT run", "own COMPONENT libraries");
    let by_parts =
        "ninja -C build; for part in libraries run; do cmake --install build --prefix ../parts --component $part; done";
    world.shell(by_parts).failure().says("`bin/app` needs the project's own libcore.so");
    let way = "set_property(TARGET app PROPERTY INSTALL_RPATH $ORIGIN/../lib64/own)\ninstall(FILES";
    let ran = world.edit("app/CMakeLists.txt", "install(FILES", way).shell(&format!("{by_parts}; ../parts/bin/app"));
    assert_eq!(ran.code, Some(121), "{ran:?}");
}

#[test]
#[ignore = "needs cmake, ninja and MinGW; run scripts/test"]
fn for_windows_the_dlls_go_beside_each_installed_binary() {
    let world = World::new();
    let make = "mkdir -p recipes/sdk/lib; cd recipes/sdk/lib; echo 'int ask(void) { return 7; }' |
        x86_64-w64-mingw32-gcc -shared -xc - -o sdk.dll -Wl,--out-implib,libsdk.dll.a; cp sdk.dll unused.dll";
    world.recipe("sdk", "source.path = 'sdk'").shell(make).success();
    let lists = "cmake_minimum_required(VERSION 3.21)\nproject(app C)\nlink_libraries(sdk)\nadd_executable(app main.c)\n\
                 add_library(ext MODULE main.c)\ninstall(TARGETS app ext LIBRARY DESTINATION python)\nforge_install_runtime()";
    world.write("CMakeLists.txt", lists).write("main.c", "int ask(void);\nint main(void) { return ask(); }");
    world.forge("init sdk --platform windows-x86_64").success();
    world
        .shell("cmake --preset forge; cmake --build --preset forge; cmake --install build/forge --prefix out")
        .success();
    assert_eq!(listing(&world, "out"), "bin/app.exe bin/sdk.dll python/libext.dll python/sdk.dll\n");
}

const MODULE: &str = r#"#include <Python.h>
#include <fmt/core.h>
namespace spdlog { void shutdown(); }

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "answer"};

PyMODINIT_FUNC PyInit_answer() {
    spdlog::shutdown();
    PyObject *module = PyModule_Create(&definition);
    PyModule_AddStringConstant(module, "text", fmt::format("the answer is {}", 42).c_str());
    return module;
}
"#;

const LISTS: &str = "cmake_minimum_required(VERSION 3.21)
project(answer CXX)
find_package(spdlog REQUIRED)
link_libraries(spdlog::spdlog)
if(SKBUILD)
  find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
  Python_add_library(answer MODULE module.cpp WITH_SOABI)
  install(TARGETS answer DESTINATION .)
else()
  add_executable(app app/app.cpp)
  install(TARGETS app)
endif()
forge_install_runtime()
";

const PYPROJECT: &str = r#"[build-system]
requires = ["scikit-build-core"]
build-backend = "scikit_build_core.build"

[project]
name = "answer"
version = "1.0"

[tool.scikit-build]
cmake.args = ["--toolchain=forge.cmake"]
"#;

#[test]
#[ignore = "needs cmake, ninja, pip, Python's headers and real sources; run scripts/test"]
fn a_program_and_a_wheel_on_the_real_spdlog_work_after_the_prefix_and_the_store_are_deleted() {
    let mut world = World::named("a project");
    stack::write(&world.project);
    // Unoptimised, it compiles in half the time.
    world.edit("recipes/spdlog.toml", "defines = { ", "defines = { CMAKE_CXX_FLAGS_RELEASE = '-DNDEBUG', ");
    world.write("CMakeLists.txt", LISTS).write("module.cpp", MODULE).write("pyproject.toml", PYPROJECT);
    world.set("PYTHONPATH", wheels("scikit-build-core", "scikit-build-core==1.2.1"));
    world.forge("init sdk --needs spdlog").success();
    let ship = r#"cmake --preset forge; cmake --build --preset forge; cmake --install build/forge --prefix ../installed
        python3 -m pip wheel --no-index --no-build-isolation -w ../wheels .
        python3 -m pip install --no-index --target ../site ../wheels/*.whl"#;
    world.shell(ship).success();
    let files = listing(&world, "../site/answer.libs");
    assert_eq!(files.matches(".so").count(), 2, "{files}");
    assert!(files.contains("share/licenses/fmt/LICENSE") && files.contains("share/licenses/spdlog/LICENSE"), "{files}");

    let run = r#"rm -rf .forge build "$FORGE_STORE"; cd ..; if grep -r '\.forge' installed site; then exit 1; fi
        installed/bin/app; PYTHONPATH=site python3 -c 'import answer; print(answer.text)'
        ldd installed/bin/app site/answer*.so | grep -E 'fmt|spdlog' | grep -c "$PWD""#;
    assert_eq!(world.shell(run).success().stdout, format!("{0}\n{0}\n4\n", stack::GREETING));
}
