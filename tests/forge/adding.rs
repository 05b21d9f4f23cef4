//! `forge add URL`: the recipe that it writes, and the lines that it shows.

use std::path::{Path, PathBuf};

use crate::support::archives::{deb, tar_gz, zip};
use crate::support::git::Repositories;
use crate::support::material::{bash, material};
use crate::support::registry::Registry;
use crate::support::repository::Deb;
use crate::support::server::{Response, Server};
use crate::world::{Ran, World};

pub const USES_ANSWER: &str = "#include <answer.h>\nint main() { return answer() - 42; }";

/// Writes a library's sources into the working directory.
pub const ANSWER: &str = r#"echo 'extern "C" int answer();' > answer.h
echo 'int answer(void) { return 42; }' > answer.c
echo 'include(${CMAKE_CURRENT_LIST_DIR}/targets.cmake)' > Config.cmake.in
cat > CMakeLists.txt <<'END'
cmake_minimum_required(VERSION 3.18)
project(Answer C)
option(ANSWER_TESTS "Needs the network" ON)
if(ANSWER_TESTS)
  message(FATAL_ERROR "no network")
endif()
include(GNUInstallDirs)
set(place ${CMAKE_INSTALL_LIBDIR}/cmake/${PROJECT_NAME} CACHE STRING "")
add_library(answer SHARED answer.c)
target_include_directories(answer INTERFACE $<INSTALL_INTERFACE:include>)
configure_file(Config.cmake.in ${PROJECT_NAME}Config.cmake COPYONLY)
install(TARGETS answer EXPORT targets)
install(FILES answer.h TYPE INCLUDE)
install(EXPORT targets NAMESPACE Answer:: DESTINATION ${place})
install(FILES ${PROJECT_BINARY_DIR}/${PROJECT_NAME}Config.cmake DESTINATION ${place})
END"#;

/// Has CMake build that library and install it in `prefix`, below a new directory.
fn installed(prefix: &str, arguments: &str) -> tempfile::TempDir {
    let directory = tempfile::tempdir().unwrap();
    let install = format!(
        "cmake -B b -G Ninja -DANSWER_TESTS=OFF {arguments}; ninja -C b; cmake --install b --prefix ../{prefix}"
    );
    bash(directory.path(), &format!("mkdir source; cd source\n{ANSWER}\n{install}; cd ..; rm -r source"));
    directory
}

/// Builds with no new pin and no network, then links and runs a program with the lines shown.
#[track_caller]
pub fn use_as_shown(world: &World, added: &Ran, program: &str) {
    let lists =
        format!("cmake_minimum_required(VERSION 3.18)\nproject(p CXX)\nadd_executable(app main.cpp)\n{}", added.stdout);
    world.write("CMakeLists.txt", lists).write("main.cpp", program);
    let next = added.stderr.lines().find_map(|line| line.trim().strip_prefix("Next ")).unwrap();
    world.shell(&format!("export FORGE_LOCKED=1; forge lock\n{next} -G Ninja\nninja -C build; build/app")).success();
}

pub fn real_wheels() -> PathBuf {
    material("pip-source-wheels", |directory| {
        let target = "--python-version 3.12 --platform manylinux_2_28_x86_64 --platform manylinux2014_x86_64";
        let names = "cmake==3.31.6 ninja==1.13.2 openvino==2026.2.1";
        bash(directory, &format!("python3 -m pip download --no-deps --only-binary :all: {target} {names}"));
    })
}

fn listing(directory: &Path) -> String {
    bash(directory, "find . -mindepth 1 -printf '%p %s\\n' | sort")
}

#[test]
#[ignore = "needs cmake and ninja; run scripts/test"]
fn an_archive_with_a_nested_package_links_and_a_bump_is_one_edit() {
    let served = installed("answer-1.2.0/runtime", "-Dplace=cmake");
    let pack = "for v in 1.2.0 1.3.0; do mv answer-*/ x; mv x answer-$v; touch answer-$v/README; mkdir $v
        tar czf $v/answer-sdk-$v.tar.gz answer-$v; done";
    bash(served.path(), pack);
    let (server, world) = (Server::directory(served.path()), World::new());
    let added = world.forge(&format!("add {}", server.url("/1.2.0/answer-sdk-1.2.0.tar.gz"))).success();
    assert_eq!(
        added.stdout,
        "find_package(Answer CONFIG REQUIRED)\ntarget_link_libraries(app PRIVATE Answer::answer)\n"
    );
    let expected = format!(
        "version = \"1.2.0\"\n\n[[source]]\nurl = \"{}\"\nsubdir = \"answer-*\"\n\n\
         [export.cmake]\nAnswer_DIR = \"{{{{ prefix }}}}/runtime/cmake\"\n",
        server.url("/{{ version }}/answer-sdk-{{ version }}.tar.gz")
    );
    assert_eq!(world.read("recipes/answer-sdk.toml"), expected);
    use_as_shown(&world, &added, USES_ANSWER);
    assert_eq!(server.requests(), 1);
    let prefix = world.edit("recipes/answer-sdk.toml", "1.2.0", "1.3.0").build("answer-sdk");
    assert!(prefix.join("runtime/cmake/AnswerConfig.cmake").exists());
    assert_eq!(server.log()[1].path(), "/1.3.0/answer-sdk-1.3.0.tar.gz");
}

#[test]
#[ignore = "needs cmake, ninja, pip and real wheels; run scripts/test"]
fn a_repository_s_web_address_gives_a_cmake_build_that_links() {
    let repositories = Repositories::default();
    let commit = repositories.commit("owner/answer", ANSWER);
    repositories.run("owner/answer", "git tag v2.0.1; git rm -q answer.c; git commit -qm later");
    let (server, mut world) = (repositories.serve(), World::new());
    world.set("PIP_NO_INDEX", "1").set("PIP_FIND_LINKS", real_wheels());
    let added = world.forge(&format!("add {}@v2.0.1", server.url("/owner/answer"))).success();
    assert!(world.read("recipes/answer.toml").contains("rev = \"v{{ version }}\""));
    assert!(world.read("lockfile.toml").contains(&commit));
    let requests = server.requests();
    use_as_shown(&world, &added, USES_ANSWER);
    assert_eq!(server.requests(), requests);
}

#[test]
#[ignore = "needs cmake, ninja and apt-get; run scripts/test"]
fn a_real_deb_is_named_by_its_control_file_and_links() {
    let debs = material("adding-debs", |directory| {
        bash(
            directory,
            "apt-get download libmsgpack-dev libgtest-dev; mv libgtest-dev_* package.deb; mv libmsg* lacking.deb",
        );
    });
    let (server, world) = (Server::directory(debs), World::new());
    let added =
        world.forge(&format!("add {}", server.url("/package.deb"))).success().says("recipes/libgtest-dev.toml at 1.");
    assert!(
        added
            .stdout
            .starts_with("find_package(GTest CONFIG REQUIRED)\ntarget_link_libraries(app PRIVATE GTest::gtest)\n")
    );
    let program = "namespace testing { void InitGoogleTest(); }\nint main() { testing::InitGoogleTest(); }";
    use_as_shown(&world, &added, program);
    assert_eq!(server.requests(), 1);
    world
        .forge(&format!("add {}", server.url("/lacking.deb")))
        .success()
        .says("libmsgpackc.so` links to a library that is not there");
}

#[test]
#[ignore = "needs cmake, ninja, pip and real wheels; run scripts/test"]
fn the_real_openvino_wheel_links() {
    let (wheels, world) = (real_wheels(), World::new());
    let (name, server) = (bash(&wheels, "printf %s openvino-*.whl"), Server::directory(wheels));
    let added =
        world.forge(&format!("add {}", server.url(&format!("/{name}")))).success().says("place of the catalog's");
    assert!(
        added.stdout.starts_with(
            "find_package(OpenVINO CONFIG REQUIRED)\ntarget_link_libraries(app PRIVATE openvino::runtime)\n"
        )
    );
    assert!(world.read("recipes/openvino.toml").contains("version = \"2026.2.1\"\nlicense = \"Apache-2.0\""));
    let program =
        "#include <openvino/core/version.hpp>\nint main() { return !ov::get_openvino_version().buildNumber; }";
    use_as_shown(&world, &added, program);
    assert_eq!(server.requests(), 1);
}

#[test]
#[ignore = "needs cmake, ninja, pip and real wheels; run scripts/test"]
fn openvino_in_the_layout_of_intel_s_archive_links_and_starts() {
    let (directory, world) = (crate::vendors::downloads("openvino-toolkit"), World::new());
    let archive = directory.join(bash(&directory, "find . -name '*.tgz' -printf %P"));
    let added = world.forge(&format!("add file://{}", archive.display())).success();
    assert!(world.read("recipes/openvino-toolkit.toml").contains(r#"{ "runtime/3rdparty/tbb/lib/*.so*" = "lib/" }"#));
    let program = "#include <openvino/openvino.hpp>\nint main() { return ov::Core().get_available_devices().empty(); }";
    use_as_shown(&world, &added, program);
}

#[test]
#[ignore = "needs cmake, ninja, umoci, skopeo and docker-registry; run scripts/test"]
fn an_image_is_a_base_and_a_directory_of_it_links() {
    let made = installed("root/opt/answer-3.1", "-DCMAKE_INSTALL_LIBDIR=lib64");
    let pack =
        "umoci init --layout layout; umoci new --image layout:x; umoci insert --rootless --image layout:x root /";
    bash(made.path(), pack);
    let (registry, world) = (Registry::plain(), World::new());
    let image = registry.push(&made.path().join("layout"), "x", "vendor/toolkit:3.1-devel");
    let base = world.forge(&format!("add {image}")).success().says("forge shell toolkit");
    assert!(base.stdout.starts_with("find_package(Answer CONFIG REQUIRED PATHS /opt/answer-3.1/lib64/cmake/Answer)\n"));
    let expected = format!(
        "version = \"3.1\"\n\n[base]\nimage = \"{}/vendor/toolkit:{{{{ version }}}}-devel\"\n",
        registry.host()
    );
    assert_eq!(world.read("recipes/toolkit.toml"), expected);
    drop(registry);
    assert!(world.build("toolkit --locked --offline").join("opt/answer-3.1/include/answer.h").exists());
    let added = world.forge(&format!("add {image} --subdir /opt/answer-3.1 --offline --locked")).success();
    use_as_shown(&world, &added, USES_ANSWER);
}

#[test]
#[ignore = "needs cmake, ninja, pkgconf and dpkg-deb; run scripts/test"]
fn files_with_pkg_config_with_moved_packages_or_with_neither_link() {
    let made = installed("sdk", "-DCMAKE_INSTALL_LIBDIR=lib64");
    let read = |path: &str| fs_err::read(made.path().join("sdk").join(path)).unwrap();
    let pc = "prefix=/opt/v/sdk-1.0\nName: a\nDescription: a\nVersion: 1\nCflags: -I${prefix}/include\nLibs: -L${prefix}/lib -lanswer\n";
    let files = [
        ("include/answer.h", read("include/answer.h")),
        ("lib/libanswer.so", read("lib64/libanswer.so")),
        ("pc/answer-1.pc", pc.into()),
    ];
    let deb = files
        .into_iter()
        .fold(Deb::new("answer", "1:1.0-2"), |deb, (path, bytes)| deb.file(&format!("opt/v/sdk-1.0/{path}"), bytes));
    let deb = deb.build(made.path());
    // As in ONNX Runtime's archive, the package names lib64 and include/answer, and there is neither.
    // As in NVIDIA's, the .pc file is for the layout of an installation.
    let pack = r#"tar cf plain.tar --exclude cmake sdk; mkdir -p pc/sdk/pkg-config; cp plain.tar other.tar
        printf 'root=/usr/local/v\nName: a\nDescription: a\nVersion: 1\nCflags: -I${root}/targets/x/include\n' >pc/sdk/pkg-config/a.pc
        tar rf other.tar -C pc sdk/pkg-config; mv sdk/lib64 sdk/lib
        sed -i 's,/include",/include/answer",' sdk/lib/cmake/Answer/targets.cmake; tar cf moved.tar sdk"#;
    bash(made.path(), pack);
    for (file, shown) in [
        (deb, "pkg_check_modules(ANSWER_1 REQUIRED IMPORTED_TARGET answer-1)"),
        (made.path().join("moved.tar"), "find_package(Answer CONFIG REQUIRED)"),
        (made.path().join("plain.tar"), "find_library(PLAIN_LIBRARY answer PATH_SUFFIXES lib64 REQUIRED)"),
        (made.path().join("other.tar"), "find_library(OTHER_LIBRARY answer PATH_SUFFIXES lib64 REQUIRED)"),
    ] {
        let world = World::new();
        let added = world.forge(&format!("add {}", file.display())).success();
        assert!(added.stdout.contains(shown) && !added.stderr.contains("warning"), "{added:?}");
        use_as_shown(&world, &added, USES_ANSWER);
    }
}

#[test]
fn nested_libraries_are_gathered_behind_a_link_to_lib64() {
    let world = World::new();
    let script = r#"mkdir -p sdk/{lib64/cmake/a,dep}; cd sdk; echo 'int f(){return 0;}' >f.c
        cc -shared -fPIC f.c -o dep/libdep.so; cc -shared -Wl,--no-as-needed -Ldep -ldep -o lib64/liba.so
        cat >lib64/cmake/a/aConfig.cmake <<'END'
get_filename_component(_IMPORT_PREFIX "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
add_library(a SHARED IMPORTED)
set_target_properties(a PROPERTIES IMPORTED_LOCATION "${_IMPORT_PREFIX}/lib/liba.so")
END
        cd ..; tar cf a.tar sdk"#;
    world.shell(script).success();
    world.forge("add a.tar").success();
    assert!(world.read("recipes/a.toml").contains(r#"link = { lib = "lib64" }"#));
    assert!(world.build("a").join("lib/libdep.so").exists());
}

#[test]
#[ignore = "needs make; run scripts/test"]
fn other_build_systems_get_a_script_or_a_next_step() {
    let makefile = "Makefile = all:\n\techo made >out\ninstall:\n\tcp out $(PREFIX)\n";
    let configure =
        "configure = #!/bin/sh\nprintf 'all:\\ninstall:\\n\\techo configured >%s/out\\n' \"${1#*=}\" >Makefile";
    let world = World::new();
    world.write("a.tgz", tar_gz(&[makefile])).write("b.zip", zip(&[configure])).write("c/Cargo.toml", "");
    world
        .forge("add a.tgz b.zip ./c")
        .success()
        .says("`c` is built with Cargo")
        .says("hint: give recipes/c.toml a [build]");
    assert_eq!(["a", "b"].map(|name| world.read(world.build(name).join("out"))), ["made\n", "configured\n"]);
}

#[test]
fn a_deb_in_opt_survives_a_bump() {
    let package = |version: &str| {
        let control =
            format!("Package: hip\nVersion: 1:{version}\nArchitecture: all\nDescription: \"{{{{ x }}}}\"\n more\n");
        let files = [
            &*format!("opt/rocm-{}/bin/hipcc* = #!/bin/sh\necho {version}", &version[..3]),
            "usr/share/doc/hip/copyright",
        ];
        (format!("/hip_{version}_all.deb"), deb(&control, &files))
    };
    let (server, world) = (Server::files(["7.1+a-1", "7.2+a-3"].map(package)), World::new());
    world.forge(&format!("add {}", server.url("/hip_7.1%2Ba-1_all.deb"))).success().says("Next forge run hip -- hipcc");
    assert!(world.read("recipes/hip.toml").contains("subdir = \"opt/rocm-*\""));
    assert!(world.forge("sbom hip --locked").success().stdout.contains(r#""description": "\"{{ x }}\"""#));
    assert_eq!(
        world.edit("recipes/hip.toml", "7.1+a-1", "7.2+a-3").forge("run hip -- hipcc").success().stdout,
        "7.2+a-3\n"
    );
}

#[test]
fn single_files_are_put_where_they_are_looked_for() {
    let server =
        Server::files([("/v1.7/jq-linux-amd64", "#!/bin/sh\necho ran"), ("/json.hpp", "//"), ("/net.onnx", "PK")]);
    let world = World::new();
    let urls = ["/v1.7/jq-linux-amd64", "/json.hpp", "/net.onnx"].map(|path| server.url(path));
    assert!(
        world
            .forge(&format!("add {}", urls.join(" ")))
            .success()
            .stdout
            .starts_with("find_path(JSON_INCLUDE_DIR json.hpp")
    );
    drop(server);
    assert_eq!(world.forge("run jq --locked --offline").success().stdout, "ran\n");
    assert!(world.build("json --locked --offline").join("include/json.hpp").exists());
    assert!(world.build("net --locked --offline").join("share/net/net.onnx").exists());
}

#[test]
fn local_paths_start_at_the_recipe_and_a_repository_is_pinned() {
    let (repositories, world) = (Repositories::default(), World::new());
    let commit = repositories.commit("llama.cpp", "echo 1 > a");
    bash(&world.project, &format!("cp -r '{}/llama.cpp' ..", repositories.root().display()));
    world.write("forge.toml", "").write("vendor/sdk-1.0.zip", zip(&["sdk/a = 1"]));
    world.forge("add -C vendor sdk-1.0.zip ../../llama.cpp@main").success();
    assert!(world.read("recipes/sdk.toml").contains("path = \"../vendor/sdk-{{ version }}.zip\""));
    assert!(world.read("recipes/llama.cpp.toml").contains("git = \"../../llama.cpp\"\nrev = \"main\""));
    assert!(world.read("lockfile.toml").contains(&commit));
    world.forge("build sdk llama.cpp --locked --offline").success();

    let server = repositories.serve();
    world.forge(&format!("add {} --name served", server.url("/llama.cpp"))).success();
    assert_eq!(world.read("recipes/served.toml"), format!("[[source]]\ngit = \"{}\"\n", server.url("/llama.cpp")));
}

#[test]
fn odd_characters_stay_text() {
    let top = r#" {{ a }}[b]*'"\{%-1.0"#;
    let archive = tar_gz(&[&format!("{top}/x/{{{{ y }}}}/zConfig.cmake = "), &format!("{top}/a = 1")]);
    let (server, world) = (Server::new(move |_| Response::ok(archive.clone())), World::new());
    let url = server.url(r#"/{{ oops }}"'{#/sdk-{1.0.tgz"#.replace('#', "%23").as_str());
    world.forge(&format!("add {} --name sdk", shlex::try_quote(&url).unwrap())).success();
    let prefix = world.build("sdk --locked --offline");
    assert_eq!(world.read(prefix.join("a")), "1");
    assert!(world.read(prefix.join("forge/toolchain.cmake")).contains("z_DIR \"${FORGE_PREFIX}/x/{{ y }}\""));
}

#[test]
fn a_login_is_used_once_and_written_nowhere() {
    let server = Server::new(|request| match (request.header("authorization"), request.query("token")) {
        (Some(_), Some(_)) => Response::ok(tar_gz(&["sdk/a"])),
        _ => Response::status(401),
    });
    let world = World::new();
    let url = format!("http://me:hunter2@{}/sdk.tgz?token=hunter2&os=linux", server.host());
    let added = world.forge(&format!("add '{url}' --json")).success().says("is left out of the recipe");
    assert!(world.read("recipes/sdk.toml").contains(&server.url("/sdk.tgz?os=linux")));
    world.forge("build sdk --locked").success();
    assert!(!format!("{added:?}").contains("hunter2"));
    assert_eq!(world.shell("grep -r hunter2 . \"$FORGE_STORE\"").code, Some(1));
}

#[test]
fn a_failure_leaves_nothing_and_no_recipe_is_replaced() {
    let files = [
        ("/sdk.tgz", tar_gz(&["sdk/a"])),
        ("/page.zip", b"<html>".to_vec()),
        ("/built.tgz", tar_gz(&["CMakeLists.txt"])),
    ];
    let (server, world) = (Server::files(files), World::new());
    let add = |path: &str, flags: &str| world.forge(&format!("add {} {flags}", server.url(path)));
    add("/sdk.tgz", "--offline").failure().says("forge is offline");
    add("/sdk.tgz", "--locked").failure().says("--locked forbids pinning");
    add("/sdk.tgz", "--name host").failure().says("cannot name a recipe");
    add("/sdk.tgz", "no-such-name").failure().says("there is no recipe");
    assert_eq!(server.requests(), 0);
    add("/sdk.tgz", "--subdir other").failure().says("the top level holds sdk/");
    add("/sdk.tgz", &server.url("/gone.tgz")).failure().says("404");
    add("/sdk.tgz", &server.url("/sdk.tgz")).failure().says("exists already");
    add("/page.zip", "").failure().says("HTML page");
    add("/owner/repo", "").failure().says("neither a download nor a git repository");
    add(&format!("/sdk.tgz#sha256={}", "0".repeat(64)), "").failure().says("does not match");
    assert_eq!(world.forge("add openvino --name other").code, Some(2));
    assert_eq!(listing(&world.project), "");

    let before = listing(&world.recipe("sdk", "# mine").recipe("cmake", "broken").project);
    let requests = server.requests();
    add("/sdk.tgz", "").failure().says("recipes/sdk.toml exists already").says("--name");
    assert_eq!(server.requests(), requests);
    add("/built.tgz", "").failure().says("cmake.toml");
    assert_eq!(listing(&world.project), before);
}

#[test]
fn a_mirror_serves_the_download_and_json_describes_each_recipe() {
    let config = "sdk-1.0/lib/cmake/Sdk/SdkConfig.cmake = add_library(Sdk::sdk INTERFACE IMPORTED)";
    let (server, world) = (Server::files([("/sdk-1.0.zip", zip(&[config]))]), World::new());
    world.write("forge.toml", format!("mirrors.'https://vendor.invalid/' = '{}'", server.url("/")));
    let json = world.forge("add ninja https://vendor.invalid/sdk-1.0.zip --json").success().json();
    assert_eq!([&json[0]["kind"], &json[0]["file"]], ["catalog", "recipes/ninja.toml"]);
    let expected = serde_json::json!({
        "name": "sdk", "version": "1.0", "kind": "archive", "file": "recipes/sdk.toml",
        "packages": [{ "name": "Sdk", "kind": "cmake", "directory": "lib/cmake/Sdk", "targets": ["Sdk::sdk"] }],
        "cmake": "find_package(Sdk CONFIG REQUIRED)\ntarget_link_libraries(app PRIVATE Sdk::sdk)\n",
    });
    assert_eq!(json[1], expected);
    assert!(!(world.read("recipes/sdk.toml") + &world.read("lockfile.toml")).contains(&server.host()));
    world.forge("lock --locked --offline").success();
}
