//! CMake and Ninja, inside builds and as the users of a prefix.

use crate::support::archives::{Item, tar_of};
use crate::support::material::{bash, material};
use crate::world::World;

const PREAMBLE: &str = "cmake_minimum_required(VERSION 3.18)\nproject(p C)\n";

fn configure(recipe: &str) -> String {
    format!("cmake -B build -G Ninja --toolchain \"$(forge build {recipe})/forge/toolchain.cmake\"")
}

#[test]
#[ignore = "needs pip and real wheels; run scripts/test"]
fn an_ordinary_user_runs_openvino_from_the_catalog_and_then_builds_against_it() {
    let wheels = material("pip-source-wheels", |directory| {
        let target = "--python-version 3.12 --platform manylinux_2_28_x86_64 --platform manylinux2014_x86_64";
        let names = "cmake==3.31.6 ninja==1.13.2 openvino==2026.2.1";
        bash(directory, &format!("python3 -m pip download --no-deps --only-binary :all: {target} {names}"));
    });
    let mut world = World::named("a path with spaces").unprivileged();
    world.set("PIP_NO_INDEX", "1").set("PIP_FIND_LINKS", wheels);
    let first = world.forge("run hello-openvino").success();
    assert!(first.stdout.ends_with("relu([1 2 3] W) = 14 0 42, as expected\n"), "{}", first.stdout);
    assert_eq!((first.subjects("Fetching").len(), first.subjects("Building")), (3, vec!["hello-openvino"]));

    let second = world.unset("PIP_FIND_LINKS").forge("run hello-openvino --offline --locked").success();
    assert_eq!((&second.stdout, &*second.stderr), (&first.stdout, ""));

    let outside = r#"toolchain="$(forge build openvino)/forge/toolchain.cmake"
        cp -r recipes/hello-openvino "../home/my program"; cd "../home/my program"
        env -i PATH=/usr/bin:/bin cmake -B build --toolchain "$toolchain" -G Ninja >&2
        env -i PATH=/usr/bin:/bin cmake --build build >&2
        rm -r "$FORGE_STORE"; env -i build/hello-openvino"#;
    assert_eq!(world.shell(outside).success().stdout, first.stdout);
}

#[test]
#[ignore = "needs cmake and ninja; run scripts/test"]
fn ninja_rebuilds_when_a_header_changes_and_when_it_changes_back() {
    let world = World::new();
    let lists = "find_path(V v.h REQUIRED)\nadd_executable(app main.c)\ntarget_include_directories(app PRIVATE ${V})";
    world
        .write("CMakeLists.txt", [PREAMBLE, lists].concat())
        .write("main.c", "#include <v.h>\nint main() { return V; }");
    let set = |value| world.write("recipes/sdk/include/v.h", format!("#define V {value}\n"));
    set(1).recipe("sdk", "source.path = 'sdk'").shell(&configure("sdk")).success();
    for (value, first) in [(1, ""), (2, ""), (1, ""), (2, "rm -r .forge"), (1, "rm -r .forge")] {
        let ran = set(value).shell(&format!("{first}\nforge build sdk; ninja -C build; build/app"));
        assert_eq!(ran.code, Some(value), "{ran:?}");
    }
    let ran = world.write("recipes/sdk/other", "").shell("forge build sdk; ninja -C build").success();
    assert!(ran.stdout.contains("no work to do"), "{}", ran.stdout);
}

#[test]
#[ignore = "needs cmake and ninja; run scripts/test"]
fn a_package_that_says_lib64_is_reported_and_links_mend_it() {
    let world = World::new();
    bash(&world.project, "echo 'int o(void) { return 42; }' | cc -xc -shared -fPIC -Wl,-soname,libo.so.1 -o libo -");
    let config = r#"get_filename_component(_IMPORT_PREFIX "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
add_library(o SHARED IMPORTED)
set_target_properties(o PROPERTIES
  IMPORTED_LOCATION "${_IMPORT_PREFIX}/lib64/libo.so.1"
  INTERFACE_INCLUDE_DIRECTORIES "${_IMPORT_PREFIX}/include/o")"#;
    let library = Item::file("lib/libo.so.1", fs_err::read(world.project.join("libo")).unwrap());
    let files = [library, Item::file("include/o.h", "int o(void);"), Item::file("lib/cmake/o/oConfig.cmake", config)];
    world.write("recipes/o.tar", tar_of(&files)).recipe("o", "[[source]]\npath = 'o.tar'");
    world.forge("build o").success().says("lib64/libo.so.1").says("include/o");

    world.edit("recipes/o.toml", ".tar'", ".tar'\nlink.lib64 = 'lib'\nmove.'include/o.h' = 'include/o/'");
    let lists = "find_package(o REQUIRED)\nadd_executable(app main.c)\ntarget_link_libraries(app o)";
    world
        .write("CMakeLists.txt", [PREAMBLE, lists].concat())
        .write("main.c", "#include <o.h>\nint main() { return o(); }");
    let ran = world.shell(&format!("{}; ninja -C build; env -i build/app", configure("o")));
    assert!(ran.code == Some(42) && !ran.stderr.contains("warning"), "{ran:?}");
}

#[test]
#[ignore = "needs cmake, ninja and user namespaces; run scripts/test"]
fn a_cmake_build_takes_its_defines_and_hooks_and_gives_one_tree_with_or_without_namespaces() {
    let lists = "add_library(l SHARED ../l.c)\nadd_executable(app ../main.c)\ntarget_link_libraries(app l)\n\
                 file(WRITE ${CMAKE_INSTALL_PREFIX}/seen \"${ARCHS} ${FLAG} ${ODD} $ENV{EARLY} ${CMAKE_BUILD_TYPE}\")\n\
                 install(TARGETS l app)";
    let recipe = r#"options.archs = [89, 90]
        source.path = 'src'
        [build.cmake]
        dir = 'cmake'
        args = ['-DCMAKE_BUILD_TYPE=MinSizeRel']
        defines = { ARCHS = '{{ archs }}', FLAG = true, ODD = '"a" $b' }
        before = 'export EARLY=early'
        after = 'echo " late" >>"$PREFIX/seen"'"#;
    let identities = ["", "--no-sandbox"].map(|isolation| {
        let world = World::new();
        world.recipe("app", recipe).write("recipes/src/cmake/CMakeLists.txt", [PREAMBLE, lists].concat());
        world.write("recipes/src/l.c", "int l(void) { return 5; }");
        world.write("recipes/src/main.c", "int l(void); int main() { return l(); }");
        let identity = world.identity(&format!("app {isolation}"));
        assert_eq!(world.read(".forge/app/seen"), "89;90 true \"a\" $b early MinSizeRel late\n");
        assert_eq!(world.shell("mv .forge/app moved; env -i moved/bin/app").code, Some(5));
        identity
    });
    assert_eq!(identities[0], identities[1]);
}
