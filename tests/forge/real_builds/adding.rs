//! `forge add` on sources: what it learns by configuring and building them, and what it says where it cannot.

use crate::adding::{ANSWER, USES_ANSWER, real_wheels, use_as_shown};
use crate::support::archives::{tar_gz, zip};
use crate::support::git::Repositories;
use crate::support::material::{bash, material};
use crate::support::server::Server;
use crate::world::World;

/// With the catalog's CMake and Ninja at hand.
fn with_tools() -> World {
    let mut world = World::new().on_shared_store();
    world.set("PIP_NO_INDEX", "1").set("PIP_FIND_LINKS", real_wheels());
    world
}

/// A project in `../NAME` that needs no compiler.
fn write_project(world: &World, name: &str, body: &str) {
    let start = format!("cmake_minimum_required(VERSION 3.24)\nproject({name} NONE)\ninclude(FetchContent)");
    world.write(format!("../{name}/CMakeLists.txt"), format!("{start}\n{body}"));
}

#[test]
#[ignore = "needs cmake, ninja, make, pkgconf, pip and Debian's sources; run scripts/test"]
fn real_libraries_of_each_build_system_link_from_a_moved_prefix() {
    crate::needs_namespaces!();
    let (script, forge) = (concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/real-projects"), env!("CARGO_BIN_EXE_forge"));
    let (tarballs, run) = (material("real-projects", |_| {}), tempfile::tempdir().unwrap());
    let commands = format!(
        "cp '{0}'/*.orig.tar.* . 2>/dev/null || true
        FORGE='{forge}' '{script}' . tinyxml2 libinih libev || {{ tail -n 40 ./*.log; false; }}
        cp -n ./*.orig.tar.* '{0}' || true",
        tarballs.display()
    );
    assert!(bash(run.path(), &commands).ends_with("3 of 3 are right\n"));
}

#[test]
#[ignore = "needs cmake, ninja, pip and real wheels; run scripts/test"]
fn cmake_tells_the_options_and_the_result_tells_the_targets() {
    crate::needs_namespaces!();
    let world = with_tools();
    // The second and third options exist only once the first has let configuring go on.
    let more = r#"sed -i 's/TARGETS answer/TARGETS ${all}/; s,/cmake/${PROJECT_NAME},/odd,; s/^include(GNU.*/&\nset(all answer)/' CMakeLists.txt
        echo 'include(CMakeDependentOption)
        cmake_dependent_option(Answer_BuildExamples "" ${PROJECT_IS_TOP_LEVEL} UNIX OFF)
        option(ANSWER_SKIP_DOCS "" OFF)
        option(ANSWER_FAST "" ON)' >>CMakeLists.txt"#;
    world.shell(&format!("mkdir -p ../answer/libs/c; cd ../answer/libs/c\n{ANSWER}\n{more}")).success();
    let added = world.forge("add ../answer").success();
    assert!(!added.stderr.contains("warning"), "{added:?}");
    assert!(world.read("recipes/answer.toml").ends_with(
        "[build.cmake]\ndir = \"libs/c\"\n\
         defines = { ANSWER_SKIP_DOCS = true, ANSWER_TESTS = false, Answer_BuildExamples = false }\n\n\
         [export.cmake]\nAnswer_DIR = \"{{ prefix }}/lib/odd\"\n"
    ));
    assert!(added.stdout.ends_with("target_link_libraries(app PRIVATE Answer::answer)\n"));
    assert_eq!(world.forge("build answer --json").success().json()[0]["status"], "stored");
    use_as_shown(&world, &added, USES_ANSWER);
}

#[test]
#[ignore = "needs cmake, pip and real wheels; run scripts/test"]
fn what_cmake_would_download_is_pinned_and_then_builds_offline() {
    crate::needs_namespaces!();
    let inner = tar_gz(&["Inner-1.0/CMakeLists.txt = install(FILES inner.h TYPE INCLUDE)", "Inner-1.0/inner.h = 42"]);
    let hash = hex::encode(ring::digest::digest(&ring::digest::SHA256, &inner));
    let (files, repositories) = (Server::files([("/inner.tar.gz", inner)]), Repositories::default());
    let declare =
        |name: &str, how: String| format!("FetchContent_Declare({name} {how})\nFetchContent_MakeAvailable({name})\n");
    let lists = declare("Inner", format!("URL {} URL_HASH SHA256={hash}", files.url("/inner.tar.gz")));
    let commit = repositories.commit("outer", &format!("echo '{lists}' >CMakeLists.txt"));
    repositories.run("outer", "git tag v1");
    let (git, world) = (repositories.serve(), with_tools());
    let for_tests = declare("gtest", format!("URL {}", files.url("/gtest.tar.gz")));
    let outer = declare("outer", format!("GIT_REPOSITORY {} GIT_TAG v1", git.url("/outer")));
    write_project(&world, "app", &format!("option(APP_TESTS \"\" ON)\nif(APP_TESTS)\n{for_tests}endif()\n{outer}"));

    let added = world.forge("add ../app").success();
    assert!(
        added.stdout.starts_with("find_path(APP_INCLUDE_DIR inner.h") && !added.stderr.contains("warning"),
        "{added:?}"
    );
    let expected = format!(
        "[[source]]\ngit = \"{}\"\nrev = \"v1\"\nfetch-content = \"outer\"\n\n\
         [[source]]\nurl = \"{}\"\nsha256 = \"{hash}\"\nfetch-content = \"inner\"\n\n[build]",
        git.url("/outer"),
        files.url("/inner.tar.gz")
    );
    assert!(world.read("recipes/app.toml").contains(&expected), "{}", world.read("recipes/app.toml"));
    assert!(world.read("lockfile.toml").contains(&commit));
    assert_eq!(files.requests(), 1);
    world.forge("lock --locked --offline").success();
    assert_eq!(world.read(world.build("app --locked --offline --check").join("include/inner.h")), "42");
}

#[test]
#[ignore = "needs cmake, pip and real wheels; run scripts/test"]
fn a_dependency_that_cannot_be_pinned_is_named_and_leaves_no_pin() {
    crate::needs_namespaces!();
    let (server, world) = (Server::files([("/dep.tgz", tar_gz(&["dep/a"]))]), with_tools());
    let declared = format!("URL {} URL_HASH SHA256={}", server.url("/dep.tgz"), "0".repeat(64));
    write_project(&world, "app", &format!("FetchContent_Declare(dep {declared})\nFetchContent_MakeAvailable(dep)"));
    let added =
        world.forge("add ../app --json").success().says("downloads `dep`, which has no pin").says("does not match");
    // CMake alone would try the download for 85 seconds, when configuring and again when building.
    assert!(!world.forge("log app").success().stdout.contains("Retry after"));
    assert!(added.json()[0]["cmake"].is_null() && !world.read("recipes/app.toml").contains("dep"));
    world.forge("lock --locked --offline").success();
}

#[test]
#[ignore = "needs cmake, pip and real wheels; run scripts/test"]
fn a_source_that_fails_or_is_not_built_gets_its_recipe_and_no_lines() {
    crate::needs_namespaces!();
    let world = with_tools();
    write_project(&world, "broken", "message(FATAL_ERROR \"no such SDK\")");
    let added =
        world.forge("add ../broken").success().says("the lines to link `broken` are not known").says("no such SDK");
    assert!(added.stdout.is_empty() && world.read("recipes/broken.toml").contains("[build.cmake]"));

    write_project(&world, "long", "option(LONG_TESTS \"\" ON)");
    let added = world.forge("add ../long --no-build --json").success().says("`long` was not built");
    assert!(added.subjects("Building").is_empty() && added.json()[0]["packages"].is_null());
    assert!(world.read("recipes/long.toml").contains("LONG_TESTS = false"));
}

#[test]
#[ignore = "needs cmake; run scripts/test"]
fn offline_with_an_empty_store_this_machine_s_cmake_is_asked() {
    crate::needs_namespaces!();
    let world = World::new();
    write_project(&world, "lib", "option(LIB_TESTS \"\" ON)\ninstall(FILES CMakeLists.txt TYPE INCLUDE RENAME lib.h)");
    let added = world.forge("add ../lib --offline").success().says("is tried with this machine's");
    assert!(added.stdout.starts_with("find_path(LIB_INCLUDE_DIR lib.h"), "{added:?}");
    assert!(
        world
            .read("recipes/lib.toml")
            .contains("tools = [\"cmake\", \"ninja\"]\n\n[build.cmake]\ndefines = { LIB_TESTS")
    );
}

#[test]
#[ignore = "needs meson and ninja; run scripts/test"]
fn meson_tells_its_options() {
    crate::needs_namespaces!();
    let world = World::new();
    let options = "option('tests', type: 'boolean')\noption('docs', type: 'feature')\noption('simd', type: 'boolean')";
    world.write("../m/meson.build", "project('m')").write("../m/meson_options.txt", options);
    world.forge("add ../m --offline --no-build").success();
    assert!(world.read("recipes/m.toml").contains("=nodownload -Ddocs=disabled -Dtests=false\n"));
}

#[test]
fn a_source_runs_in_the_sandbox_or_not_at_all() {
    crate::needs_namespaces!();
    let world = World::new();
    let mark = world.beside("mark");
    let configure = format!("configure = #!/bin/sh\ntouch '{}'\necho '  --disable-tests  none'", mark.display());
    world.write("a.zip", zip(&[&configure])).write("b.zip", zip(&[&configure]));
    let added =
        world.forge("add a.zip --no-sandbox --json").success().says("only in the sandbox").says("are not known");
    assert!(added.json()[0]["packages"].is_null() && added.json()[0]["cmake"].is_null());
    assert!(world.read("recipes/a.toml").contains("./configure --prefix=\"$PREFIX\"\n"));
    world.forge("add b.zip --no-build").success();
    assert!(world.read("recipes/b.toml").contains("./configure --prefix=\"$PREFIX\" --disable-tests\n"));
    assert!(!mark.exists());
}

#[test]
#[ignore = "needs cmake, ninja, pip and a C compiler; run scripts/test"]
fn a_pip_requirement_is_pinned_at_the_version_that_pip_chose_and_links() {
    let mut world = World::new();
    let wheels = world.beside("wheels");
    let make = r#"mkdir ../wheels; cd ../wheels
        wheel() { mkdir -p $1-$2/$1-$2.dist-info; (cd $1-$2
          printf 'Metadata-Version: 2.1\nName: %s\nVersion: %s\n%s\n' $1 $2 "$3" >$1-$2.dist-info/METADATA
          printf 'Wheel-Version: 1.0\nTag: py3-none-any\n' >$1-$2.dist-info/WHEEL
          python3 -m zipfile -c ../$1-$2-py3-none-any.whl *); }
        mkdir -p the_answer-2.5/sdk/{lib,include}; echo 'extern "C" int answer();' >the_answer-2.5/sdk/include/answer.h
        echo 'int answer(void) { return 42; }' | cc -xc - -shared -fPIC -Wl,-soname,libanswer.so.2 -o the_answer-2.5/sdk/lib/libanswer.so.2
        touch the_answer-2.5/sdk/lib/libaid.a; mkdir -p aid-7/aid-7.dist-info; touch aid-7/aid.py
        printf '[console_scripts]\naid = aid:main\n' >aid-7/aid-7.dist-info/entry_points.txt
        wheel the_answer 2.5 'Requires-Dist: aid'; wheel the_answer 3.0 ''; wheel aid 7 ''"#;
    world.set("PIP_NO_INDEX", "1").set("PIP_FIND_LINKS", wheels).shell(make).success();
    world.forge("add pip:aid").success().says("Next forge run aid");
    world.forge("add pip:absent").failure().says("pip could not get");
    world.forge("add pip:--pre").failure().says("is not a requirement");
    let added = world.forge("add 'pip:The.Answer<3'").success().says("recipes/the-answer.toml at 2.5");
    assert!(added.stdout.ends_with("# Other libraries: aid\n"), "{added:?}");
    let recipe = world.read("recipes/the-answer.toml");
    assert_eq!(recipe, "version = \"2.5\"\n\n[[source]]\npip = \"The.Answer=={{ version }}\"\n");
    use_as_shown(world.set("FORGE_OFFLINE", "1"), &added, USES_ANSWER);
}
