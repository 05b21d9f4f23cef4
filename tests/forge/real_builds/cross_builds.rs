//! A build for another platform finds nothing of this one's, and gives nothing for it.
#![cfg(target_arch = "x86_64")]

use crate::support::material::bash;
use crate::world::World;

const BUILD: &str = "build app --platform linux-aarch64";

#[test]
fn a_test_that_fails_in_a_cross_build_is_told_how_to_be_skipped() {
    let (world, conditional) = (World::new(), "when.'platform == build_platform'.test");
    let ran = world.recipe("app", "test.script = 'app'").forge(BUILD).failure().says(conditional);
    assert!(!ran.stderr.contains("`tools`"), "{}", ran.stderr);
    world.recipe("app", format!("{conditional}.script = 'app'")).forge(BUILD).success();
}

#[test]
fn a_binary_for_another_platform_is_refused_unless_it_is_declared_or_only_copied() {
    let world = World::new();
    world.write("app/a.c", "#include <stdio.h>\nint main(void) { puts(\"\"); }");
    bash(&world.project, "cc app/a.c -O1 -o app/vendor");
    let recipe = |script: &str| world.recipe("app", format!("source.path = '../app'\nbuild.script = '{script}'"));
    for script in ["cc -c a.c -o $PREFIX/out", "cc -c a.c; ar rcs $PREFIX/out a.o", "cc a.c -o $PREFIX/out"] {
        recipe(script)
            .forge(BUILD)
            .failure()
            .says("built for linux-aarch64, but its build made `out` for linux-x86_64");
    }
    for platform in ["android-x86_64", "windows-x86_64"] {
        world.forge(&format!("build app --platform {platform}")).failure().says("`out` for linux-x86_64");
    }
    world.edit("recipes/app.toml", "build.script", "build.foreign = 'o*'\nbuild.script").forge(BUILD).success();
    recipe("cp vendor $PREFIX").forge(BUILD).success();

    // The processor's number is at byte 18: 190 is NVIDIA's, and 183 is AArch64's.
    let marked =
        |number| format!(r#"cp vendor $PREFIX; printf "\{number:o}" | dd of=$PREFIX/vendor bs=1 seek=18 conv=notrunc"#);
    recipe(&marked(190)).forge(BUILD).success();
    recipe(&marked(183)).forge("build app").success().says("made `vendor` for linux-aarch64");
}

#[test]
fn a_vendor_s_files_are_never_refused_and_are_reported_if_none_is_for_the_platform() {
    let world = World::new();
    world.write("sdk/bin/run", fs_err::read("/bin/true").unwrap()).recipe("app", "source.path = '../sdk'");
    world
        .forge(BUILD)
        .success()
        .says("`app` has no program or library for linux-aarch64; `bin/run` is for linux-x86_64");
    let mut library = fs_err::read("/bin/true").unwrap();
    library[18] = 183;
    assert!(!world.write("sdk/lib/libv.so", library).forge(BUILD).success().stderr.contains("warning"));
}

/// `app` needs a library for AArch64, and must not find this machine's hwloc.
fn with_a_need(build: &str) -> World {
    let world = World::new();
    let sdk = r#"cd $PREFIX; mkdir -p include lib/pkgconfig; echo "int n(void);" >include/n.h
        echo "int n(void) { return 0; }" | $CC -xc -shared - -o lib/libn.so
        printf "Name: n\nDescription: n\nVersion: 1\nLibs: -ln\n" >lib/pkgconfig/n.pc"#;
    world.recipe("sdk", format!("build.script = '''{sdk}'''"));
    world.recipe("app", format!("needs = 'sdk'\nsource.path = '../app'\n{build}"));
    world.write(
        "app/main.c",
        "#include <n.h>\n#if __has_include(<hwloc.h>)\n#error\n#endif\nint main(void) { return n(); }",
    );
    bash(&world.project, "pkg-config --exists hwloc");
    world
}

fn assert_for_aarch64(world: &World, program: impl AsRef<std::path::Path>) {
    assert_eq!(fs_err::read(world.project.join(program)).unwrap()[18], 183);
}

#[test]
#[ignore = "needs cmake and gcc for AArch64; run scripts/test"]
fn cmake_finds_the_needs_and_nothing_of_this_machine_in_a_recipe_and_outside() {
    let lists = r#"cmake_minimum_required(VERSION 3.18)
        project(app C)
        find_package(PkgConfig REQUIRED)
        pkg_check_modules(N REQUIRED n)
        pkg_check_modules(PC hwloc)
        find_library(LIBRARY hwloc HINTS /usr/lib/x86_64-linux-gnu)
        find_path(HEADER hwloc.h)
        if(PC_FOUND OR LIBRARY OR HEADER)
          message(FATAL_ERROR "found ${PC_FOUND} ${LIBRARY} ${HEADER}")
        endif()
        add_executable(app main.c)
        target_link_libraries(app n)
        install(TARGETS app)"#;
    let world = with_a_need("build.cmake = {}");
    assert_for_aarch64(
        &world,
        world.write("app/CMakeLists.txt", lists).build("app --platform linux-aarch64").join("bin/app"),
    );
    let toolchain = "$(forge build sdk --platform linux-aarch64)/forge/toolchain.cmake";
    world.shell(&format!("cmake -S app -B build --toolchain {toolchain}; cmake --build build")).success();
    assert_for_aarch64(&world, "build/app");

    world.recipe(
        "app",
        "source.path = '../app'\nbuild.cmake = {}\nbuild.tools = 'few'\nbuild.env.PATH = '{{ tools }}/bin'",
    );
    world.recipe(
        "few",
        "build.script = 'mkdir $PREFIX/bin; for it in bash cmake make uname; do ln -s /usr/bin/$it $PREFIX/bin; done'",
    );
    world.edit("recipes/app.toml", "build.cmake = {}", "build.cmake.defines.CMAKE_FIND_USE_CMAKE_SYSTEM_PATH = false");
    world.forge(BUILD).failure().says("has no cross compiler `aarch64-linux-gnu-gcc`");
}

#[test]
#[ignore = "needs Meson, autoconf and gcc for AArch64; run scripts/test"]
fn so_do_meson_autoconf_and_a_script_whose_tool_exports_this_machine_s_paths() {
    let script = r#"meson setup $BUILD --prefix $PREFIX --cross-file $MESON_CROSS_FILE; meson install -C $BUILD
        autoconf; ./configure; grep -x "ac_cv_header_hwloc_h=no" config.log; grep -x "ac_cv_lib_n_n=yes" config.log
        $CC $LDFLAGS main.c -ln -o $PREFIX/bin/by-hand"#;
    let world = with_a_need(&format!("build.tools = 'tool'\nbuild.script = '''{script}'''"));
    world.recipe("tool", "export.prepend.CPATH = ['/usr/include']");
    world.write("app/configure.ac", "AC_INIT(app, 1)\nAC_PROG_CC\nAC_CHECK_HEADER(hwloc.h)\nAC_CHECK_LIB(n, n)");
    world.write(
        "app/meson.build",
        "project('app', 'c')\nassert(not dependency('hwloc', required: false).found())\n\
         executable('app', 'main.c', dependencies: dependency('n'), install: true)",
    );
    let prefix = world.build("app --platform linux-aarch64");
    ["bin/app", "bin/by-hand"].into_iter().for_each(|program| assert_for_aarch64(&world, prefix.join(program)));
}

#[test]
#[ignore = "needs cmake; run scripts/test"]
fn cmake_still_finds_what_the_project_brings_itself() {
    let lists = "cmake_minimum_required(VERSION 3.18)\nproject(app NONE)\nfind_package(Fast CONFIG REQUIRED)\n\
                 find_file(OWN own.h PATHS ${CMAKE_SOURCE_DIR}/../bundled REQUIRED)\ninstall(FILES ${OWN} TYPE INCLUDE)";
    let world = World::new();
    world.write("app/cmake/CMakeLists.txt", lists).write("app/bundled/own.h", "");
    world.write("app/vendor/lib/cmake/Fast/FastConfig.cmake", "");
    let cmake = "{ dir = 'cmake', defines.CMAKE_PREFIX_PATH = '{{ src }}/vendor' }";
    world.recipe("app", format!("source.path = '../app'\nbuild.cmake = {cmake}")).forge(BUILD).success();
}
