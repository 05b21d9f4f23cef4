//! Profiles: what they reach and what they leave, in each build system and in the user's own project.

use serde_json::{Value, json};

use crate::support::material::bash;
use crate::support::stack;
use crate::world::World;

const ASAN: &str = "[profile.asan]\nbuild-type = 'RelWithDebInfo'\ncflags = ['-fsanitize=address']\n";
const MARKED: &str = "[profile.marked]\nbuild-type = 'Debug'\ncflags = '-DMARK'\ncxxflags = ['-DPLUS']\n\
                      ldflags = ['-Wl,--defsym=linked=1']\n";
/// Compiles only with [`MARKED`].
const CHECK: &str = "#if !defined MARK || defined __OPTIMIZE__ || defined NDEBUG || defined PLUS != defined __cplusplus\n\
                     #error\n#endif\nint main(void) { return 0; }\n";

fn world(profiles: &str) -> World {
    let world = World::new();
    world.write("forge.toml", profiles);
    world
}

/// A recipe whose file `NAME` has the flags that it was built with, and those of its tool `gen`, if it has one.
fn noting(world: &World, name: &str, more: &str) {
    let script = format!("echo $FORGE_BUILD_TYPE ${{CFLAGS-}} $(cat $TOOLS/gen || :) >$PREFIX/{name}");
    world.recipe(name, format!("build.script = '{script}'\n{more}"));
}

fn share_a_cache(world: &mut World, cache: &std::path::Path, key: &Value) {
    world.set("FORGE_CACHE", cache).set("FORGE_HOST_ID", "fleet");
    world.set("FORGE_CACHE_KEYS", key["public"].as_str().unwrap());
    world.set("FORGE_SIGNING_KEY", key["secret"].as_str().unwrap());
}

#[test]
#[ignore = "needs cmake, ninja and Debian's sources of fmt and spdlog; run scripts/test"]
fn asan_catches_an_overflow_inside_the_real_fmt_and_going_back_builds_nothing() {
    let world = world(ASAN);
    stack::write(&world.project);
    let planted = "int planted(int n) { auto *p = new int[2](); volatile int *q = p; n = q[n]; delete[] p; return n; }";
    let substitute = format!(
        "subdir = \"fmt\"\nsubstitute = [{{ file = 'src/format.cc', from = 'FMT_END_NAMESPACE', \
         to = 'FMT_END_NAMESPACE FMT_API {planted}' }}]"
    );
    world.edit("recipes/fmt.toml", "subdir = \"fmt\"", &substitute);
    world.edit("app/app.cpp", "int main() {", "int planted(int);\nint main() {\n    planted(2);");
    // Optimising takes most of the time, and proves nothing here.
    let quick = "LIBS = true, CMAKE_CXX_FLAGS_RELEASE = '-O0', CMAKE_CXX_FLAGS_RELWITHDEBINFO = '-O0 -g1',";
    world.edit("recipes/fmt.toml", "LIBS = true,", quick).edit("recipes/spdlog.toml", "LIBS = true,", quick);

    assert!(world.forge("run app").success().stdout.contains(stack::GREETING));
    let caught = world.forge("run app --profile asan").failure().says("AddressSanitizer: heap-buffer-overflow");
    assert_eq!(caught.subjects("Building"), ["app", "fmt", "spdlog"]);
    caught.says("app-asan/debug-sources/fmt/src/src/format.cc:");
    let back = world.forge("run app").success();
    assert!(back.stdout.contains(stack::GREETING) && back.stderr.is_empty(), "{back:?}");
}

#[test]
fn a_profile_reaches_needs_build_needs_and_tests_but_no_tool_and_no_vendor_s_files() {
    let world = world("[profile.p]\nbuild-type = 'MinSizeRel'\ncflags = '-DP'");
    world.write("recipes/sdk/file", "x").recipe("sdk", "source.path = 'sdk'");
    noting(&world, "both", "needs = 'sdk'");
    noting(&world, "gen", "needs = 'both'\nexport.env.GEN = '{{ prefix }}'");
    noting(&world, "static", "");
    let test = "test.script = 'test \"$(cat $PREFIX/both)\" = \"$(echo $FORGE_BUILD_TYPE ${CFLAGS-})\"'";
    noting(&world, "app", &format!("needs = 'both'\nbuild.tools = 'gen'\nbuild.needs = 'static'\n{test}"));
    let release = world.forge("build app --json").success().json();
    assert_eq!(world.forge("why both --profile p").success().stdout, "both: the profile: release to p\n");

    let ran = world.forge("build app --profile p --json").success().says("Testing app [p]");
    assert_eq!(ran.subjects("Building"), ["app", "both", "static"]);
    assert_eq!(world.read(".forge/app-p/app"), "MinSizeRel -Os -DP Release\n");
    assert_eq!([&release[0]["profile"], &ran.json()[0]["profile"]], ["release", "p"]);
    // With nothing to pin, the keys that are shown are the first release's wherever its results would do.
    let keys = |json: &Value| [0, 1, 2].map(|place| json[0]["recipes"][place]["key"].clone());
    let ([sdk, both, app], in_profile) = (keys(&release), keys(&ran.json()));
    assert!(sdk == in_profile[0] && both != in_profile[1] && app != in_profile[2]);
    assert_ne!(
        world.forge("cache key app").success().stdout,
        world.forge("cache key app --profile p").success().stdout
    );

    let plan = world.forge("plan app --profile p").success().json();
    let mut args = Vec::from_iter(plan["include"].as_array().unwrap().iter().map(|it| it["args"].as_str().unwrap()));
    args.sort();
    let profiled = ["app --profile p", "both --profile p", "both --profile release", "gen --profile release"];
    assert_eq!(args, [&profiled[..], &["sdk --profile release", "static --profile p"]].concat());

    assert!(world.forge("build app").success().subjects("Building").is_empty());
    assert_eq!(world.read(".forge/app/app"), "Release Release\n");
    world.edit("forge.toml", "-DP", "-DQ");
    assert_eq!(world.forge("why both --profile p").success().stdout, "both: the profile's `cflags`: -DP to -DQ\n");
}

#[test]
fn a_profile_is_an_axis_of_a_matrix_and_lock_pins_what_its_options_choose() {
    let mut world = world("[profile.next]\noptions.edition = 'two'");
    let source = format!("source = {{ url = 'file://{}/{{{{ edition }}}}', unpack = false }}", world.project.display());
    world.write("one", "1").write("two", "2").write("three", "3");
    let debug = format!("[[when.'profile == \"debug\"'.source]]\nurl = 'file://{}/three'", world.project.display());
    world.recipe("data", format!("options.edition = 'one'\n{source}\n{debug}\nunpack = false"));
    noting(&world, "app", "needs = 'data'\nmatrix.profile = ['release', 'next']");
    world.shell("forge lock; forge lock --profile next; forge lock --locked").success();
    assert!(world.build("app --profile debug --locked").join("three").exists());

    let built = world.forge("build app --matrix --locked").success().says("profile=next");
    assert_eq!(built.stdout, format!("{0}/.forge/app\n{0}/.forge/app-next\n", world.project.display()));
    assert_eq!([world.read(".forge/app/one"), world.read(".forge/app-next/two")], ["1", "2"]);
    assert!(world.build("app --profile next --with edition=one").join("one").exists());
    assert!(world.set("FORGE_PROFILE", "next").build("app --matrix").ends_with("app-next"));

    // In the first release it was an option like any other.
    world.unset("FORGE_PROFILE").recipe("old", "matrix.profile = ['fast']\nbuild.script = 'echo $PROFILE >$PREFIX/a'");
    world.forge("build old --matrix").success().says("lists no known profile");
    assert_eq!(world.read(".forge/old-profile-fast/a"), "fast\n");
}

#[test]
fn a_mistake_in_a_profile_or_its_name_is_an_error() {
    let world = world(ASAN);
    noting(&world, "app", "");
    assert_eq!(world.forge("list --profiles --json").success().json()[1]["cflags"], json!(["-fsanitize=address"]));
    for command in ["build app", "lock", "plan", "list"] {
        world.forge(&format!("{command} --profile asna")).failure().says("did you mean `asan`?");
    }
    noting(&world, "ci", "matrix.profile = ['debug', 'tsan']");
    world.forge("build ci --matrix").failure().says("there is no profile `tsan`").says("ci.toml");
    for (table, complaint) in [
        ("[profile.release]\ncflags = '-g'", "cannot be changed"),
        ("[profile.'../x']", "cannot name a profile"),
        ("[profile.x]\ncflag = '-g'", "did you mean `cflags`?"),
        ("[profile.x]\nbuild-type = 'debug'", "`Debug`"),
        ("[profile.x]\ncflags = ['-DA=$(id)']", "cannot hold `$`"),
    ] {
        world.write("forge.toml", table).forge("build app").failure().says(complaint).says("forge.toml");
    }
}

/// Each build makes `c` and `cxx` from [`CHECK`].
fn assert_marked(world: &World, builds: &[&str], flags: &str) {
    world.write("code/a.c", CHECK).write("code/a.cpp", CHECK);
    for build in builds {
        let prefix = world.recipe("app", format!("source.path = '../code'\n{build}")).build(&format!("app {flags}"));
        assert_eq!(bash(&prefix, "nm c cxx | grep -c 'A linked'"), "2\n", "{build}");
    }
}

#[test]
fn a_script_gets_the_flags_whatever_it_does_to_its_variables() {
    let world = world(MARKED);
    world.write(
        "code/Makefile",
        "CFLAGS = -O2\nall:\n\tgcc $(CFLAGS) a.c -o $(PREFIX)/c\n\tg++ $(CXXFLAGS) -O3 a.cpp -o $(PREFIX)/cxx\n",
    );
    let by_path = "/usr/bin/cc $CFLAGS a.c $LDFLAGS -o $PREFIX/c; /usr/bin/c++ $CXXFLAGS a.cpp $LDFLAGS -o $PREFIX/cxx";
    let own = format!("build.env = {{ CFLAGS = '-O3', LDFLAGS = '-lm' }}\nbuild.script = '{by_path}'");
    assert_marked(&world, &[&own, "build.script = 'cc -v; make'"], "--profile marked");
}

const LISTS: &str = "cmake_minimum_required(VERSION 3.18)\nproject(app C CXX)\nset(CMAKE_C_FLAGS -Wall)\n\
                     add_executable(c a.c)\nadd_executable(cxx a.cpp)\ninstall(TARGETS c cxx DESTINATION .)";

#[test]
#[ignore = "needs cmake, Meson and a cross compiler; run scripts/test"]
fn cmake_meson_and_cross_builds_follow_the_profile_though_a_recipe_says_release() {
    let world = world(MARKED);
    let program =
        |name, file| format!("executable('{name}', '{file}', install: true, install_dir: get_option('prefix'))");
    let meson = format!("project('app', 'c', 'cpp')\n{}\n{}", program("c", "a.c"), program("cxx", "a.cpp"));
    world.write("code/CMakeLists.txt", LISTS).write("code/meson.build", meson);
    let builds = [
        "build.cmake.defines = { CMAKE_BUILD_TYPE = 'MinSizeRel', CMAKE_CXX_FLAGS = '-Wall' }",
        "build.script = 'cmake -B $BUILD -DCMAKE_BUILD_TYPE=Release; make -C $BUILD install'",
        "build.script = 'meson setup $BUILD --prefix $PREFIX --buildtype release; meson install -C $BUILD'",
    ];
    assert_marked(&world, &builds, "--profile marked");
    for undo in ["set(CMAKE_BUILD_TYPE Release)", "set(CMAKE_BUILD_TYPE Release CACHE STRING \"\" FORCE)"] {
        let replaced = "set_target_properties(c cxx PROPERTIES COMPILE_OPTIONS -Wall)";
        world.write("code/CMakeLists.txt", format!("{LISTS}\n{undo}\n{replaced}"));
        assert_marked(&world, &["[build.cmake]"], "--profile marked");
    }
    let helper = "echo \"#ifdef MARK\n#error\n#endif\" | cc -xc -c -";
    let cross = format!("build.script = '''{helper}\n$CC a.c -o $PREFIX/c; cp $PREFIX/c $PREFIX/cxx'''");
    assert_marked(&world, &[&cross], "--profile marked --platform linux-aarch64");
}

#[test]
#[ignore = "needs cmake and ninja; run scripts/test"]
fn the_user_s_project_gets_the_flags_and_its_build_directory_keeps_no_other_profile() {
    let world = world(MARKED);
    world.write("recipes/sdk/file", "x").recipe("sdk", "source.path = 'sdk'");
    world.write("CMakeLists.txt", LISTS).write("a.c", CHECK).write("a.cpp", CHECK);
    let configure =
        |how: &str| format!("cmake -GNinja -B b --toolchain $(forge build sdk {how})/forge/toolchain.cmake");
    let marked = configure("--profile marked --prefix here");
    world
        .shell(&format!("eval \"$(forge env sdk --profile marked)\"; c++ $CXXFLAGS a.cpp; {marked}; ninja -C b"))
        .success();
    world
        .shell("forge run sdk --profile marked -- sh -c 'cc $CFLAGS $LDFLAGS a.c'; nm a.out b/cxx | grep linked")
        .success();

    world.edit("forge.toml", "-DPLUS", "-DOTHER");
    let commands = world.shell(&format!("{marked}; ninja -C b -t commands")).success().stdout;
    assert!(commands.contains("-DOTHER") && !commands.contains("-DPLUS"), "{commands}");
    world.shell(&configure("")).failure().says("this build directory keeps the prefix");
    world.shell(&configure("--prefix here")).failure().says("this build directory keeps the profile marked");
    world.forge("shell sdk --profile debug -- cmake -GNinja -B in-shell").success();
    world.forge("shell sdk -- cmake -GNinja -B in-shell").failure().says("this build directory keeps the profile");
}

#[test]
#[ignore = "needs lld; run scripts/test"]
fn a_recipe_s_own_ldflags_lose_no_run_path() {
    let world = World::new();
    world.write("code/lib.c", "int one(void) { return 1; }");
    world.write("code/main.c", "int one(void); int main(void) { return one() - 1; }");
    let library = "mkdir $PREFIX/lib; cc -shared -fPIC lib.c -o $PREFIX/lib/libone.so";
    world.recipe("one", format!("source.path = '../code'\nbuild.script = '{library}'"));
    let link = "cc main.c $LDFLAGS -lone -o $PREFIX/app";
    for build in [
        format!("build.env.LDFLAGS = '-Wl,-rpath,/opt/mine'\nbuild.script = '{link}'"),
        format!("build.script = 'export LDFLAGS=-Wl,-rpath,/opt/mine; {link} -fuse-ld=lld'"),
    ] {
        let prefix = world.recipe("app", format!("needs = 'one'\nsource.path = '../code'\n{build}")).build("app");
        assert!(bash(&prefix, "env -i ./app; readelf -d app | grep RPATH").contains("/opt/mine"), "{build}");
    }
}

#[test]
#[ignore = "needs gdb; run scripts/test"]
fn gdb_shows_the_patched_and_generated_sources_of_dependencies_from_a_cache() {
    let mut world = World::new();
    world.write("lib/lib.c", "int lib(void) { return 1; }\n").write("lib/unused.c", "");
    world.write("app/app.c", "int lib(void), made(void);\nint main(void) { return lib() + made(); }\n");
    let shared = "sed -i s/1/41/ lib.c; mkdir -p $PREFIX/lib $BUILD/deep; cd $BUILD/deep; \
                  cc -shared -fPIC ../../src/lib.c -o $PREFIX/lib/liblib.so";
    world.recipe("lib", format!("source.path = '../lib'\nbuild.script = '{shared}'"));
    let generated = "cd $BUILD; echo \"int made(void) { return 7; }\" >made.c; cc -c $PWD/made.c; \
                     mkdir $PREFIX/lib; ar rc $PREFIX/lib/libmade.a made.o";
    world.recipe("made", format!("build.script = '{generated}'"));
    let app = "mkdir $PREFIX/bin; cc app.c $LDFLAGS -llib -lmade -o $PREFIX/bin/app";
    world.recipe("app", format!("needs = 'lib'\nsource.path = '../app'\nbuild.needs = 'made'\nbuild.script = '{app}'"));
    let (mut second, cache) = (world.second_machine("second machine"), world.beside("cache"));
    let key = world.forge("key new --json").success().json();
    [&mut world, &mut second].into_iter().for_each(|world| share_a_cache(world, &cache, &key));
    world.shell("forge build app --profile debug --no-sandbox; forge push").success();

    assert!(second.forge("build app --profile debug").success().subjects("Building").is_empty());
    let debugger =
        "cd /; gdb -batch -ex start -ex 'break lib' -ex 'break made' -ex c -ex c \"$OLDPWD/.forge/app-debug/bin/app\"";
    let shown = second.shell(debugger).success().stdout;
    assert!(shown.contains("{ return 41; }") && shown.contains("{ return 7; }") && !shown.contains("///"), "{shown}");
    assert!(!second.project.join(".forge/app-debug/debug-sources/lib/src/unused.c").exists());
    let bundled = second.forge("bundle app --profile debug --output app.tar").success();
    assert!(!bundled.stderr.contains("compiled in"), "{}", bundled.stderr);
    assert!(!bash(&second.project, "tar tf app.tar").contains("debug-sources"));

    // Its code may be passed on, and the sources of its build need may not.
    second.edit("recipes/made.toml", "build.", "redistributable = false\nbuild.");
    second.edit("recipes/app.toml", "source.", "redistributable = true\nsource.");
    assert!(!second.build("app --profile debug").join("debug-sources/made").exists());
    second.write("forge.toml", "profile.debug.debug-sources = false");
    assert!(!second.build("app --profile debug").join("debug-sources").exists());
}

#[test]
#[ignore = "needs clang-cl, cmake and ninja; run scripts/test"]
fn msvc_s_runtime_is_the_profile_s_in_builds_and_in_every_configuration_of_a_project() {
    let world = world("profile.fast.build-type = 'Release'");
    let toolchain = "set(CMAKE_SYSTEM_NAME Windows)\nset(CMAKE_C_COMPILER clang-cl-19)\nset(CMAKE_AR /usr/bin/llvm-lib-19)\n\
                     set(CMAKE_RC_COMPILER llvm-rc-19)\nset(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)";
    world
        .write("recipes/msvc/msvc.cmake", toolchain)
        .recipe("msvc", "source.path = 'msvc'\nexport.toolchain = 'msvc.cmake'");
    let start = "cmake_minimum_required(VERSION 3.18)\nproject(a C)\nadd_library(a STATIC a.c)\n";
    world.write("code/a.c", "int a;").write("code/CMakeLists.txt", format!("{start}install(TARGETS a)"));
    let runtime = |file: &str| bash(&world.project, &format!("grep -aoE '(msvcrt|libcmt)d?\\.lib' {file}"));
    for (build, expected) in [
        ("cmake = {}", "msvcrtd.lib\n"),
        ("cmake.defines.CMAKE_MSVC_RUNTIME_LIBRARY = 'MultiThreaded'", "libcmtd.lib\n"),
        ("script = 'mkdir $PREFIX/lib; clang-cl-19 -c a.c; llvm-lib-19 a.obj -out:$PREFIX/lib/a.lib'", "msvcrtd.lib\n"),
    ] {
        world.recipe("a", format!("needs = 'msvc'\nsource.path = '../code'\nbuild.{build}"));
        let prefix = world.build("a --platform windows-x86_64 --profile debug");
        assert_eq!(runtime(&format!("{}/lib/a.lib", prefix.display())), expected, "{build}");
    }

    let imported = "add_library(v STATIC IMPORTED)\nset_target_properties(v PROPERTIES IMPORTED_CONFIGURATIONS \
                    \"DEBUG;RELEASE\" IMPORTED_LOCATION_DEBUG /debug IMPORTED_LOCATION_RELEASE /release)\n\
                    file(GENERATE OUTPUT $<CONFIG>.txt CONTENT $<TARGET_FILE:v>)";
    world.write("code/CMakeLists.txt", format!("{start}{imported}"));
    for (profile, other, expected) in
        [("debug", "Release", "msvcrtd.lib\n/debug"), ("fast", "Debug", "msvcrt.lib\n/release")]
    {
        let prefix = world.build(&format!("msvc --platform windows-x86_64 --profile {profile}"));
        let configure = format!("-G 'Ninja Multi-Config' --toolchain {}/forge/toolchain.cmake", prefix.display());
        world
            .shell(&format!("cmake -S code -B {profile} {configure}; cmake --build {profile} --config {other}"))
            .success();
        let found = runtime(&format!("{profile}/{other}/a.lib")) + &world.read(format!("{profile}/{other}.txt"));
        assert_eq!(found, expected);
    }
}
