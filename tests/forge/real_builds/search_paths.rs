//! A prefix comes after a project's own directories and before the system's, in a recipe's build
//! and through the toolchain file alike.

use crate::support::material::{bash, wheels};
use crate::world::World;

/// Exits with 0 if it has its own `pick.h` and `libpick`, and the need's `err.h` and `libanl`,
/// which the C library has too.
const MAIN: &str = "#include <pick.h>\n#include <err.h>\nint pick(void), anl(void);\n\
                    int main(void) { return (PICK != 1) + 2 * (pick() != 1) + 4 * (anl() != NEEDS_ERR); }";

const LIBRARY: &str =
    r#"library() { echo "int $2(void) { return $3; }" | ${CC:-cc} -xc -shared -fPIC - -o "$1/lib$2.so"; }"#;

fn rivals(name: &str) -> World {
    let world = World::named(name);
    let sdk = "cd \"$PREFIX\"; mkdir include lib; library lib pick 2; library lib anl 7\n\
               echo '#define PICK 2' >include/pick.h; echo '#define NEEDS_ERR 7' >include/err.h";
    world.recipe("sdk", format!("build.script = '''{LIBRARY}\n{sdk}\n'''"));
    world.write("app/own/pick.h", "#define PICK 1").write("app/main.c", MAIN);
    world
}

fn assert_picks_rightly(world: &World, compiler: &str, build: &str) {
    let script = format!(
        "{LIBRARY}\nmkdir -p $PREFIX/{{bin,lib/own}}; library own pick 1; cp own/libpick.so $PREFIX/lib/own\n{build}"
    );
    let recipe =
        format!("needs = 'sdk'\nsource.path = '../app'\nbuild.env.CC = '{compiler}'\nbuild.script = '''{script}\n'''");
    world.recipe("app", recipe).build("app");
    assert_eq!(world.shell("env -i .forge/app/bin/app").code, Some(0), "{compiler} {build}");
}

const BY_HAND: &str = "$CC -Werror -c -isystem own main.c\n\
                       $CC -Werror $LDFLAGS main.o -Lown -lpick -lanl -Wl,-rpath,$PREFIX/lib/own -o $PREFIX/bin/app";

#[test]
fn a_command_s_own_directories_beat_the_prefix_and_the_prefix_beats_the_system() {
    let world = rivals("project");
    assert_picks_rightly(&world, "cc", BY_HAND);
    // The library that was linked, whichever is loaded.
    let linked = "$CC $LDFLAGS -Iown main.c -Lown -lpick -lanl -Wl,--trace | grep -x own/libpick.so";
    assert_picks_rightly(&world, "cc", &format!("{BY_HAND}\n{linked}"));
}

#[test]
#[ignore = "needs clang, Meson and autoconf; run scripts/test"]
fn so_it_is_with_clang_meson_and_autoconf() {
    let world = rivals("project");
    assert_picks_rightly(
        &world,
        "clang-19",
        &BY_HAND.replace("/bin/app", "/bin/app -Wl,--trace | grep -x own/libpick.so"),
    );
    world.write(
        "app/meson.build",
        "project('app', 'c')\nexecutable('app', 'main.c', include_directories: include_directories('own', is_system: true), \
         link_args: ['-L' + meson.current_source_dir() / 'own', '-lpick', '-lanl'], install: true, install_rpath: '$ORIGIN/../lib/own')",
    );
    assert_picks_rightly(&world, "cc", "meson setup $BUILD --prefix $PREFIX; meson install -C $BUILD");
    world.write("app/configure.ac", "AC_INIT(app, 1)\nAC_PROG_CC\nAC_CONFIG_FILES(link)\nAC_OUTPUT");
    // As libtool does, it leaves out the flags that it does not know.
    world.write("app/link.in", "env -u LIBRARY_PATH @CC@ -Iown main.c -Lown -lpick -lanl @LIBS@");
    assert_picks_rightly(&world, "cc", &format!("autoconf; ./configure; sh link; {BY_HAND}"));
}

#[test]
#[ignore = "needs cmake and ninja; run scripts/test"]
fn a_cmake_project_finds_the_same_in_a_recipe_and_through_the_toolchain_file() {
    let lists = r#"cmake_minimum_required(VERSION 3.18)
        project(app C)
        add_library(mine STATIC pick.c)
        set_target_properties(mine PROPERTIES OUTPUT_NAME pick ARCHIVE_OUTPUT_DIRECTORY own)
        add_executable(app main.c)
        add_dependencies(app mine)
        target_include_directories(app SYSTEM PRIVATE own)
        target_link_directories(app PRIVATE ${CMAKE_BINARY_DIR}/own)
        target_link_libraries(app pick anl)
        install(TARGETS app)
        include(CheckLibraryExists)
        check_library_exists(anl anl "" HAS_ANL)
        find_file(FIRST pick.h PATH_SUFFIXES own)
        if(NOT HAS_ANL OR NOT FIRST MATCHES "/own/pick.h")
          message(FATAL_ERROR "found ${HAS_ANL} and ${FIRST}")
        endif()"#;
    let world = rivals("a project");
    world.write("app/CMakeLists.txt", lists).write("app/pick.c", "int pick(void) { return 1; }");
    world.recipe("app", "needs = 'sdk'\nsource.path = '../app'\nbuild.cmake.defines.CMAKE_PREFIX_PATH = '{{ src }}'");
    bash(&world.build("app"), "env -i bin/app");
    let outside = r#"cmake -S app -B build --toolchain "$(forge build sdk)/forge/toolchain.cmake" -DCMAKE_PREFIX_PATH="$PWD/app"
        cmake --build build; env -i build/app"#;
    world.shell(outside).success();
}

#[test]
#[ignore = "needs cmake, pip and real wheels; run scripts/test"]
fn nvcc_links_through_the_toolchain_file_although_its_libraries_are_not_in_lib64() {
    let parts = "nvidia-cuda-nvcc==13.0.88 nvidia-cuda-crt==13.0.88 nvidia-nvvm==13.0.88 nvidia-cuda-runtime==13.0.96";
    let toolkit = wheels("cuda-13.0-compiler", &format!("--no-deps {parts} nvidia-cuda-cccl==13.0.85"));
    let world = World::named("a project");
    world.recipe("toolkit", format!("source.path = '{}/nvidia/cu13'", toolkit.display()));
    let lists = "cmake_minimum_required(VERSION 3.21)\nset(CMAKE_CUDA_ARCHITECTURES 80)\nproject(app CUDA)\n\
                 add_executable(app main.cu)\nset_target_properties(app PROPERTIES CUDA_SEPARABLE_COMPILATION ON)";
    world
        .write("CMakeLists.txt", lists)
        .write("main.cu", "__global__ void idle() {}\nint main() { idle<<<1, 1>>>(); }");
    world.shell(r#"cmake -B build --toolchain "$(forge build toolkit)/forge/toolchain.cmake"; cmake --build build; build/app"#).success();
}

#[test]
fn a_script_can_read_cpath_and_add_to_it() {
    let extend = "test -f $CPATH/pick.h; export CPATH=$SRC/more:$CPATH; echo '#error' >stdio.h\n\
                  echo '#include <stdio.h>' | $CC -E - >/dev/null";
    assert_picks_rightly(&rivals("project"), "cc", &format!("{extend}\n{BY_HAND}"));
}

#[test]
#[ignore = "needs autoconf; run scripts/test"]
fn configure_still_reads_a_need_s_site_file() {
    let world = World::new();
    world.recipe("site", "build.script = 'mkdir $PREFIX/share; echo SITE=read >$PREFIX/share/config.site'");
    world.write("app/configure.ac", "AC_INIT(app, 1)\necho $SITE >$prefix/seen");
    world.recipe(
        "app",
        "needs = 'site'\nsource.path = '../app'\nbuild.script = 'autoconf; ./configure --prefix=$PREFIX'",
    );
    assert_eq!(world.read(world.build("app").join("seen")), "read\n");
}
