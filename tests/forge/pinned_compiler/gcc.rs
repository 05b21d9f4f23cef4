//! The catalog's `gcc`, from the real packages that the catalog pins.

use std::path::PathBuf;
use std::sync::LazyLock;

use super::*;
use crate::support::conda;

const OLD: &str = "--with glibc=2.17";
const SYSROOT: &str = "opt/gcc/x86_64-conda-linux-gnu/sysroot";

/// Debian has all of these, so each is a way for the machine to get in.
const CMAKE: &str = r#"cmake_minimum_required(VERSION 3.20)
project(app CXX)
set(CMAKE_CXX_STANDARD 20)
find_package(Threads REQUIRED)
find_library(MATH m REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(MODULE zlib)
find_package(ZLIB)
find_path(HEADER zlib.h PATHS /usr/include)
find_program(PERL perl)
file(WRITE ${CMAKE_BINARY_DIR}/found "${MODULE_FOUND},${ZLIB_FOUND},${HEADER},${PERL}")
add_library(words SHARED words.cpp)
target_link_libraries(words PUBLIC ${MATH} Threads::Threads)
add_executable(app main.cpp)
target_link_libraries(app words)
install(TARGETS app words EXPORT app)
install(EXPORT app DESTINATION lib/cmake/app)
install(FILES ${CMAKE_BINARY_DIR}/found DESTINATION share)
"#;
const WORDS: &str = "#include <stdexcept>\nvoid fail() { throw std::runtime_error(\"thrown\"); }";
const MAIN: &str = r#"#include <cstdio>
#include <span>
#include <stdexcept>
#include <thread>
void fail();
int main() {
  int numbers[] = {__GNUC__, __GLIBC_MINOR__};
  std::jthread([all = std::span(numbers)] {
    try { fail(); } catch (std::exception& error) { printf("%s %d %d", error.what(), all[0], all[1]); }
  });
}"#;

/// A channel with the packages of each pin in the catalog that asks for one of `names`, and not for cuBLAS.
fn channel_of(names: &[&str], others: &[&str]) -> PathBuf {
    let lockfile: toml::Table = include_str!("../../../lockfile.toml").parse().unwrap();
    let exactly = |package: &toml::Value| {
        let file = package["file"].as_str().unwrap().trim_end_matches(".conda").trim_end_matches(".tar.bz2");
        let [name, version] = ["name", "version"].map(|field| package[field].as_str().unwrap());
        format!(" {name}=={version}={}", file.rsplit('-').next().unwrap())
    };
    let pins = lockfile["conda"].as_array().unwrap().iter();
    let pins = pins.filter(|pin| names.iter().any(|name| pin["request"].to_string().contains(&format!("\"{name}"))));
    let pins = pins.filter(|pin| !pin["request"].to_string().contains("libcublas"));
    let requests = pins.map(|pin| String::from_iter(pin["packages"].as_array().unwrap().iter().map(exactly)));
    let requests = Vec::from_iter(requests.map(|specs| format!("--no-deps{specs}")));
    conda::channel("gcc", &Vec::from_iter(requests.iter().map(String::as_str).chain(others.iter().copied())))
}

fn world() -> World {
    static CHANNEL: LazyLock<PathBuf> =
        LazyLock::new(|| channel_of(&["gxx_impl", "libstdcxx=", "python=", "cuda-nvcc"], &["ccache"]));
    let world = World::new().on_shared_store();
    world.write("forge.toml", format!("[mirrors]\n{}", conda::mirror(&CHANNEL)));
    world.write("code/CMakeLists.txt", CMAKE).write("code/words.cpp", WORDS).write("code/main.cpp", MAIN);
    world
}

#[test]
#[ignore = "needs micromamba, pip and zlib's headers; run scripts/test"]
fn with_namespaces_refused_two_machines_share_a_cxx20_program_that_needs_only_glibc_2_17() {
    crate::needs_namespaces!();
    let mut first = world();
    first.recipe("app", "source.path = '../code'\n[build]\ntools = ['gcc', 'cmake', 'ninja']\ncmake = {}");
    first.forge(&format!("lock app {OLD}")).success();
    let mut second = with_other_compilers(&first);
    share_a_cache([&mut first, &mut second]);
    let built = without_namespaces(&first, &format!("build app {OLD} --push --json")).success();
    assert!(!built.stderr.contains("warning") || !has_landlock(2), "{}", built.stderr);

    let restored = without_namespaces(&second, &format!("build app {OLD} --locked --json")).success();
    assert_eq!(restored.identity(), built.identity());
    assert!(restored.subjects("Building").is_empty() && !restored.stderr.contains("gxx_impl"), "{restored:?}");
    let prefix = second.build(&format!("app {OLD}"));
    assert!(Path::new("/usr/include/zlib.h").exists());
    assert_eq!(read(prefix.join("share/found")), ",FALSE,HEADER-NOTFOUND,PERL-NOTFOUND");
    let own = format!("grep -rlaE 'placehold|/tools/|{}' bin lib/cmake lib/libwords.so || true", first.store.display());
    assert_eq!(bash(&prefix, &own), "");

    // The real glibc 2.17 loads the bundle, and takes nothing from this machine.
    second.forge(&format!("bundle app {OLD} --output bundle")).success();
    let libc = first.build(&format!("gcc {OLD}")).join(SYSROOT).join("lib64");
    let load = format!("{0}/ld-2.17.so --inhibit-cache --library-path {0}", libc.display());
    assert_eq!(second.shell(&format!("{load} $PWD/bundle/bin/app")).success().stdout, "thrown 14 17");
    let loaded = second.shell(&format!("{load} --list $PWD/bundle/bin/app")).success().stdout;
    assert!(
        loaded.contains("bundle/bin/../lib/libstdc++.so.6")
            && !loaded.contains("=> /lib")
            && !loaded.contains("=> /usr"),
        "{loaded}"
    );
}

#[test]
#[ignore = "needs micromamba, pip and autoconf; run scripts/test"]
fn scripts_make_autoconf_and_meson_get_the_compiler_and_the_needs_of_needs() {
    let world = world();
    // Only the linker's own search can find `inner`.
    let libraries = "mkdir $PREFIX/lib -p; cd $PREFIX/lib; unset LD_RUN_PATH
        echo 'int inner(void) { return 7; }' | cc -xc -shared -fPIC - -o libinner.so
        echo 'int inner(void); int outer(void) { return inner(); }' | cc -xc -shared -fPIC - -linner -o libouter.so";
    world.recipe("outer", format!("build.script = '''\n{libraries}'''"));
    let main = "#include <stdio.h>\nint outer(void);\nint main(void) { printf(\"%d %d %d\\n\", __GNUC__, __GLIBC_MINOR__, outer()); }";
    world.write("code/main.c", main).write("code/Makefile.in", "main: main.c\n\t@CC@ main.c @LDFLAGS@ @LIBS@ -o $@\n");
    world.write(
        "code/configure.ac",
        "AC_INIT(a, 1)\nAC_PROG_CC\nAC_SEARCH_LIBS(outer, outer)\nAC_CONFIG_FILES(Makefile)\nAC_OUTPUT\n",
    );
    let meson = "project('a', 'c')\nassert(not dependency('zlib', required: false).found())
        executable('by-meson', 'main.c', dependencies: meson.get_compiler('c').find_library('outer'), install: true)";
    world.write("code/meson.build", meson).shell("cd code; autoconf; rm -r autom4te.cache").success();
    let script = "mkdir $PREFIX/bin; cc main.c -louter -o $PREFIX/bin/by-hand
        ./configure; make; cp main $PREFIX/bin/by-make
        meson setup $BUILD --prefix $PREFIX; meson install -C $BUILD";
    let start = "needs = 'outer'\nsource.path = '../code'\n[build]\ntools = ['meson', 'ninja', 'python']";
    world.recipe("app", format!("{start}\nscript = '''\n{script}'''"));
    let prefix = world.build("app --base gcc");
    assert_eq!(bash(&prefix, "bin/by-hand; bin/by-make; bin/by-meson").trim(), ["14 28 7"; 3].join("\n"));
}

#[test]
#[ignore = "needs micromamba; run scripts/test"]
fn a_profile_s_sanitizer_brings_the_compiler_s_own_library() {
    let world = world();
    world.write("forge.toml", world.read("forge.toml") + "\n[profile.asan]\ncflags = '-fsanitize=address'");
    let source = "int main(int n) { volatile int *p = __builtin_malloc(4); return p[n]; }";
    world.recipe("app", format!("build.script = 'echo \"{source}\" | cc -xc -std=c89 - -o $PREFIX/app'"));
    assert!(!world.build("app --base gcc").join("lib/libasan.so.8").exists());
    let ran = world.forge("build app --base gcc --profile asan").success();
    assert!(ran.subjects("Building") == ["app"] && !ran.stderr.contains("from the host"), "{ran:?}");
    assert!(bash(&world.project, "ldd .forge/app-asan/app").contains("app-asan/lib/libasan.so.8"));
    world.shell(".forge/app-asan/app").failure().says("heap-buffer-overflow");
}

#[test]
#[ignore = "needs micromamba and zlib's headers; run scripts/test"]
fn a_link_to_the_machines_library_is_refused() {
    let world = world();
    let script = "echo 'char zlibVersion(); int main() { zlibVersion(); }' | cc -xc - -xnone /usr/lib/*-gnu/libz.so -o $PREFIX/app";
    world.recipe("app", format!("[build]\ntools = 'gcc'\nscript = '''\n{script}'''"));
    world.forge("build app").failure().says("made `app`, which links to this machine's libz.so.1");
    world.edit("recipes/app.toml", "echo", "cp /usr/lib/*-gnu/libz.so.1 $PREFIX; echo");
    world.forge("build app").failure().says("made `libz.so.1`, which is a copy of this machine's library");
}

#[test]
#[ignore = "needs micromamba, cmake, ninja and zlib's headers; run scripts/test"]
fn the_toolchain_file_gives_a_users_project_the_compiler_unless_it_names_its_own() {
    let world = world();
    let built = world.forge("build gcc").success();
    assert!(!built.stderr.contains("warning"), "{}", built.stderr);
    let configure = "cmake -GNinja -S code --toolchain $PWD/.forge/gcc/forge/toolchain.cmake";
    world.shell(&format!("{configure} -B pinned; cmake pinned; cmake --build pinned")).success();
    assert_eq!(world.shell("pinned/app").success().stdout, "thrown 14 28");
    assert!(world.read("pinned/found").starts_with(",FALSE,HEADER-NOTFOUND,/"));
    assert!(world.shell("ldd pinned/app").success().stdout.contains(".forge/gcc/lib/libstdc++.so.6"));

    world.shell(&format!("{configure} -B own -DCMAKE_CXX_COMPILER=g++; cmake own")).success();
    assert!(world.read("own/found").starts_with("1,TRUE,/usr/include"));
}

#[test]
#[ignore = "needs micromamba and pip; run scripts/test"]
fn slices_from_machines_with_other_compilers_leave_no_miss() {
    let mut first = world();
    first.recipe("cache", "source.conda = 'ccache'");
    first.write("code/CMakeLists.txt", "project(a C)\nadd_library(a STATIC a.c b.c)\ninstall(TARGETS a)");
    first.write("code/a.c", "#include <stdio.h>\nint a;").write("code/b.c", "#include <stdio.h>\nint b;");
    let build = "[build]\ntools = ['gcc', 'cmake', 'ninja', 'cache']\nccache = true\ncmake = {}";
    first.recipe("app", format!("source.path = '../code'\n{build}")).forge("lock app").success();
    let mut second = with_other_compilers(&first);
    share_a_cache([&mut first, &mut second]);
    for slice in ["1/2", "2/2"] {
        first.forge(&format!("build app --shard {slice} --push --no-sandbox")).success().says("0 hits, 1 miss");
    }
    second.forge("build app --no-sandbox").success().says("2 hits, 0 misses");
}

#[test]
#[ignore = "needs micromamba and pip; run scripts/test"]
fn nvcc_takes_it_as_its_host_compiler() {
    let world = world();
    let project =
        "cmake_minimum_required(VERSION 3.20)\nproject(a CUDA)\nadd_executable(app app.cu)\ninstall(TARGETS app)";
    let program =
        "#include <cstdio>\n__global__ void kernel() {}\nint main() { printf(\"%d %d\", __GNUC__, __GLIBC_MINOR__); }";
    world.write("code/CMakeLists.txt", project).write("code/app.cu", program);
    let build = "[build]\nneeds = 'cuda'\ntools = ['gcc', 'cmake', 'ninja']\ncmake.after = 'nvcc -E app.cu >/dev/null'";
    world.recipe("app", format!("source.path = '../code'\n{build}"));
    let prefix = world.build("app --with cuda_from=conda --with cuda=13.0");
    assert_eq!(bash(&prefix, "bin/app").trim(), "14 28");
}
