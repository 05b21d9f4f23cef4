//! Projects that download their dependencies, built with real CMake and Meson and no network.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use crate::support::archives::tar_gz;
use crate::support::git::Repositories;
use crate::support::material::wheels;
use crate::support::server::Server;
use crate::world::{Ran, World};

const RECIPE: &str = "[build.cmake]\n[[source]]\npath = '../app'\n";

/// The project `app`, which needs no compiler unless `body` enables one.
fn project(minimum: &str, body: &str) -> World {
    let world = World::new();
    let start = format!("cmake_minimum_required(VERSION {minimum})\nproject(app NONE)");
    world.write("app/CMakeLists.txt", format!("{start}\ninclude(FetchContent)\ninclude(ExternalProject)\n{body}"));
    world.recipe("app", RECIPE);
    world
}

fn installed(world: &World, file: &str) -> String {
    let built = world.forge("build app").success();
    assert!(!built.stderr.contains("warning"), "{}", built.stderr);
    world.read(PathBuf::from(built.stdout.trim_end()).join(file))
}

/// CMake alone would try for 85 seconds, and Meson for 31.
fn fails_at_once(world: &World) -> Ran {
    let start = Instant::now();
    let ran = world.forge("build app").failure();
    assert!(start.elapsed() < Duration::from_secs(30), "{:?}", start.elapsed());
    ran
}

/// Adds to the recipe the table that the error shows.
fn follow_hint(world: &World, ran: &Ran) {
    let (_, rest) = ran.stderr.split_once("[[source]]\n").unwrap_or_else(|| panic!("{}", ran.stderr));
    let keys: Vec<_> = rest.lines().take_while(|line| line.contains(" = ")).collect();
    world.recipe("app", format!("{}\n[[source]]\n{}\n", world.read("recipes/app.toml"), keys.join("\n")));
}

#[test]
#[ignore = "needs cmake; run scripts/test"]
fn a_project_that_takes_a_dependency_by_fetch_content_builds_offline_from_its_lockfile() {
    crate::needs_namespaces!();
    let archive = tar_gz(&["Inner-1.0/CMakeLists.txt = add_library(inner inner.c)", "Inner-1.0/inner.c = int n = 42;"]);
    let (files, repositories) = (Server::files([("/inner.tar.gz", archive)]), Repositories::default());
    let lists = format!(
        "FetchContent_Declare(Inner URL {})\nFetchContent_MakeAvailable(Inner)\n\
         add_library(outer outer.c)\ntarget_link_libraries(outer inner)",
        files.url("/inner.tar.gz")
    );
    let code = "extern int n; int answer(void) { return n; }";
    let commit = repositories.commit("outer", &format!("echo '{lists}' >CMakeLists.txt; echo '{code}' >outer.c"));
    repositories.run("outer", "git tag v1");
    let git = repositories.serve();
    let (outer, inner) = (git.url("/outer"), files.url("/inner.tar.gz"));
    let world = project(
        "3.16",
        &format!(
            "enable_language(C)\nFetchContent_Declare(outer GIT_REPOSITORY {outer} GIT_TAG v1 GIT_SHALLOW ON)\n\
             FetchContent_MakeAvailable(outer)\nfile(GLOB_RECURSE own *.c)\nlist(LENGTH own count)\n\
             add_executable(app ${{own}})\ntarget_compile_definitions(app PRIVATE OWN=${{count}})\n\
             target_link_libraries(app outer)\ninstall(TARGETS app)"
        ),
    );
    world.write("app/main.c", "#include <stdio.h>\nint answer(void); int main() { printf(\"%d %d\", answer(), OWN); }");

    for (name, address) in [("outer", &outer), ("inner", &inner)] {
        let said = format!("it tried to download `{name}` from {address}, and a build has no network");
        follow_hint(&world, &fails_at_once(&world).says(&said));
    }
    world.forge("lock").success();
    let lockfile = world.read("lockfile.toml");
    assert!(lockfile.contains(&commit) && lockfile.contains(&inner), "{lockfile}");

    let requests = git.requests() + files.requests();
    let ran = world.forge("run --offline --locked app").success();
    assert_eq!((ran.subjects("Building"), &*ran.stdout), (vec!["app"], "42 1"));
    assert!(!ran.stderr.contains("warning"), "{}", ran.stderr);
    assert_eq!(git.requests() + files.requests(), requests);
}

/// Each way to declare a dependency installs the file that it got.
const EVERY_WAY: &str = r#"
set(nowhere http://127.0.0.1:1)
set(patch "${CMAKE_COMMAND}" -E copy word patched)
file(WRITE "${CMAKE_BINARY_DIR}/machine/found-config.cmake" "")
FetchContent_Declare(found GIT_REPOSITORY ${nowhere}/a GIT_SUBMODULES "" PATCH_COMMAND ${patch}
  SOURCE_DIR "${CMAKE_BINARY_DIR}/chosen" FIND_PACKAGE_ARGS PATHS "${CMAKE_BINARY_DIR}/machine")
FetchContent_Declare(whole URL ${nowhere}/whole.h DOWNLOAD_NO_EXTRACT ON)
FetchContent_MakeAvailable(found whole)
install(FILES "${CMAKE_BINARY_DIR}/chosen/patched" "${whole_SOURCE_DIR}/whole.h" DESTINATION .)

# As CPM does for DOWNLOAD_ONLY.
FetchContent_Populate(direct URL ${nowhere}/b.zip ${nowhere}/c.zip URL_HASH MD5=00)
install(FILES "${direct_SOURCE_DIR}/word" DESTINATION . RENAME direct)

ExternalProject_Add(External DOWNLOAD_COMMAND false COMMAND false CONFIGURE_COMMAND "" BUILD_COMMAND ""
  INSTALL_COMMAND "${CMAKE_COMMAND}" -E copy <SOURCE_DIR>/word "${CMAKE_INSTALL_PREFIX}/external")
ExternalProject_Add(never-built URL ${nowhere}/d.zip EXCLUDE_FROM_ALL ON)

set(CPM_DOWNLOAD_LOCATION "${CMAKE_BINARY_DIR}/cmake/CPM_1.cmake")
file(SHA256 "${CMAKE_SOURCE_DIR}/expected" hash)
file(DOWNLOAD ${nowhere}/CPM.cmake "${CPM_DOWNLOAD_LOCATION}" EXPECTED_HASH SHA256=${hash})
include("${CPM_DOWNLOAD_LOCATION}")
"#;

/// With the CMake in this directory, or else with the machine's.
fn takes_pins_in_every_way(minimum: &str, cmake: Option<PathBuf>) {
    let world = project(minimum, EVERY_WAY);
    let cmake = cmake.map_or("", |path| {
        world.recipe("cmake", format!("source = {{ path = {path:?}, include = ['bin/cmake', 'share/*/Modules'] }}"));
        "tools = 'cmake'"
    });
    let cpm = "install(FILES expected DESTINATION .)";
    world.write("app/expected", cpm).write("CPM.cmake", cpm).write("whole.h", "whole").write("dep/word", "pinned");
    let folders = ["found", "direct", "external"].map(|name| format!("path = '../dep'\nfetch-content = '{name}'"));
    let files = [("whole.h", "whole"), ("CPM.cmake", "CPM.cmake")]
        .map(|(file, name)| format!("path = '../{file}'\nunpack = false\nfetch-content = '{name}'"));
    let sources: String = folders.iter().chain(&files).map(|keys| format!("[[source]]\n{keys}\n")).collect();
    let script = "cmake -B $BUILD; cmake --build $BUILD; cmake --install $BUILD";
    world.recipe("app", format!("[build]\n{cmake}\nscript = '{script}'\n[[source]]\npath = '../app'\n{sources}"));
    for (file, text) in [("patched", "pinned"), ("direct", "pinned"), ("external", "pinned"), ("whole.h", "whole")] {
        assert_eq!(installed(&world, file), text);
    }
    assert_eq!(installed(&world, "expected"), cpm);
    world.write("dep/word", "edited");
    assert_eq!(installed(&world, "patched"), "edited");
}

#[test]
#[ignore = "needs cmake; run scripts/test"]
fn a_pin_replaces_only_the_download_however_a_script_s_project_declares_it() {
    crate::needs_namespaces!();
    takes_pins_in_every_way("3.24", None);
}

#[test]
#[ignore = "needs pip and real wheels; run scripts/test"]
fn the_same_holds_for_a_cmake_that_populates_with_no_sub_build() {
    crate::needs_namespaces!();
    takes_pins_in_every_way("4.0", Some(new_cmake()));
}

fn new_cmake() -> PathBuf {
    wheels("cmake-4", "'cmake>=4,<5'").join("cmake/data")
}

#[test]
#[ignore = "needs pip and real wheels; run scripts/test"]
fn a_new_cmake_fails_at_once_with_a_sub_build_and_without() {
    crate::needs_namespaces!();
    for minimum in ["3.24", "4.0"] {
        let world =
            project(minimum, "FetchContent_Declare(a URL http://127.0.0.1:1/a.zip)\nFetchContent_MakeAvailable(a)");
        world.recipe(
            "cmake",
            format!("source = {{ path = {:?}, include = ['bin/cmake', 'share/*/Modules'] }}", new_cmake()),
        );
        world.recipe("app", format!("[build]\ntools = 'cmake'\n{RECIPE}")).build("cmake");
        fails_at_once(&world).says("download `a` from http://127.0.0.1:1/a.zip,");
    }
}

#[test]
#[ignore = "needs cmake; run scripts/test"]
fn a_project_that_asks_for_no_version_of_cmake_keeps_its_policies() {
    let world = World::new();
    let lists = "project(app NONE)\ncmake_policy(GET CMP0057 set)\n\
                 file(WRITE ${CMAKE_BINARY_DIR}/policy \"(${set})\")\ninstall(FILES ${CMAKE_BINARY_DIR}/policy DESTINATION .)";
    world.write("app/CMakeLists.txt", lists).recipe("app", RECIPE);
    assert_eq!(installed(&world, "policy"), "()");
}

#[test]
#[ignore = "needs cmake; run scripts/test"]
fn debian_12_s_cmake_takes_a_pin_before_the_project_begins_too() {
    let world = World::new();
    let lists = "cmake_minimum_required(VERSION 3.16)\ninclude(FetchContent)\n\
                 FetchContent_Declare(early GIT_REPOSITORY http://127.0.0.1:1/a)\nFetchContent_MakeAvailable(early)\n\
                 project(app NONE)\ninstall(FILES ${early_SOURCE_DIR}/only/word DESTINATION .)";
    world.write("app/CMakeLists.txt", lists).write("dep/only/word", "early");
    world.recipe("app", format!("{RECIPE}[[source]]\npath = '../dep'\nfetch-content = ' Early '"));
    assert_eq!(installed(&world, "word"), "early");
}

#[test]
#[ignore = "needs cmake; run scripts/test"]
fn an_external_project_s_download_and_cpm_s_own_fail_at_once_and_are_named() {
    crate::needs_namespaces!();
    let world = project("3.16", "ExternalProject_Add(zlib URL http://me:secret@127.0.0.1:1/z.zip LOG_DOWNLOAD ON)");
    fails_at_once(&world).says("download `zlib` from http://127.0.0.1:1/z.zip,").says("fetch-content = \"zlib\"");

    let bootstrap = "set(CPM_DOWNLOAD_VERSION 0.40.2)\nset(CPM_DOWNLOAD_LOCATION ${CMAKE_BINARY_DIR}/CPM.cmake)\n\
                     file(DOWNLOAD http://127.0.0.1:1/CPM.cmake ${CPM_DOWNLOAD_LOCATION})\n\
                     include(${CPM_DOWNLOAD_LOCATION})\nCPMAddPackage(gh:a/b@1)";
    let ran = fails_at_once(&project("3.16", bootstrap));
    ran.says("/v0.40.2/CPM.cmake\"").says("unpack = false").says("fetch-content = \"CPM.cmake\"");
}

#[test]
#[ignore = "needs cmake; run scripts/test"]
fn another_failure_is_not_blamed_on_a_download_that_was_not_tried() {
    crate::needs_namespaces!();
    let world = project("3.16", "ExternalProject_Add(zlib URL http://127.0.0.1:1/z.zip)\nmessage(FATAL_ERROR other)");
    let ran = world.forge("build app").failure();
    assert!(!ran.stderr.contains("no network"), "{}", ran.stderr);
}

#[test]
#[ignore = "needs cmake; run scripts/test"]
fn a_name_that_the_project_never_declares_is_reported_and_so_is_a_download_with_no_sandbox() {
    let server = Server::files([("/fmt.tar.gz", tar_gz(&["fmt/word = downloaded"]))]);
    let url = server.url("/fmt.tar.gz");
    let body = "FetchContent_MakeAvailable(fmt)\ninstall(FILES ${fmt_SOURCE_DIR}/word DESTINATION .)";
    let world = project("3.24", &format!("FetchContent_Declare(fmt URL {url})\n{body}"));
    world.recipe("app", format!("{RECIPE}[[source]]\nurl = '{url}'\nfetch-content = 'fmtt'"));
    let ran =
        world.forge("build app --no-sandbox").success().says("never asked for `fmtt`").says("did you mean `fmt`?");
    ran.says(&format!("takes `fmt` from {url} with no pin"));
}

#[test]
#[ignore = "needs meson; run scripts/test"]
fn a_meson_wrap_fails_and_builds_with_the_source_that_the_error_shows() {
    crate::needs_namespaces!();
    let archive = tar_gz(&["a-1/meson.build = project('a')\ninstall_data('word', install_dir: '.')", "a-1/word = a"]);
    let hash = hex::encode(ring::digest::digest(&ring::digest::SHA256, &archive));
    let (files, repositories) = (Server::files([("/a-1.tar.gz", archive)]), Repositories::default());
    repositories.commit("b", "echo \"project('b')\" >meson.build");
    let git = repositories.serve();
    let (a, b, world) = (files.url("/a-1.tar.gz"), git.url("/b"), World::new());
    world.write("app/meson.build", "project('app')\nsubproject('a')\nsubproject('b')");
    let wrap = format!("directory = a-1\nsource_url = {a}\nsource_filename = a-1.tar.gz\nsource_hash = {hash}");
    world.write("app/subprojects/a.wrap", format!("[wrap-file]\n{wrap}"));
    world.write("app/subprojects/b.wrap", format!("[wrap-git]\nurl = {b}\nrevision = main"));
    let script = "meson setup $BUILD --prefix $PREFIX; meson install -C $BUILD";
    world.recipe("app", format!("build.script = '{script}'\n[[source]]\npath = '../app'"));
    for (name, address) in [("a", a), ("b", b)] {
        follow_hint(&world, &world.forge("build app").failure().says(&format!("download `{name}` from {address},")));
    }
    assert_eq!(installed(&world, "word"), "a");
}

#[test]
fn fetch_content_needs_a_name_and_a_build() {
    let world = World::new();
    world.recipe("app", "source = { path = '.', fetch-content = 'a/b' }\nbuild.script = ':'");
    world.forge("build app").failure().says("`a/b` is not the name of a CMake dependency").says("recipes/app.toml:1");
    world.recipe("app", "source = { path = '.', fetch-content = 'a' }");
    world.forge("build app").failure().says("this recipe has none");
}
