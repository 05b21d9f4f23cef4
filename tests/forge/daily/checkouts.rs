//! `--source NAME=DIR`: a checkout in place of a source.

use std::path::{Path, PathBuf};

use crate::support::archives::tar_gz;
use crate::support::material::bash;
use crate::support::server::Server;
use crate::support::stack;
use crate::world::{Ran, World};

const SOURCE: &str = "--source lib=../lib";
const GIT: &str = "git -c user.name=a -c user.email=a@example.com -c protocol.file.allow=always";

const LISTS: &str = r#"cmake_minimum_required(VERSION 3.21)
project(lib C)
option(LOUD "" OFF)
file(STRINGS include/version.h version)
string(REGEX MATCH "[0-9]+" version "${version}")
file(GLOB sources src/*.c)
add_library(lib ${sources})
target_include_directories(lib PRIVATE first include)
target_compile_definitions(lib PRIVATE $<$<BOOL:${LOUD}>:LOUD>)
file(WRITE ${CMAKE_BINARY_DIR}/made/version-${version} "")
install(TARGETS lib)
install(DIRECTORY ${CMAKE_BINARY_DIR}/made DESTINATION share)
install(FILES include/lib.h DESTINATION include)
"#;

/// A project whose recipe `lib` has these keys, and beside it the checkout `lib`. Its pinned source is never there.
fn with_checkout(keys: &str, files: &[(&str, &str)]) -> World {
    let world = World::new();
    world.recipe("lib", format!("source.url = 'file:///absent/lib.tar.gz'\n{keys}"));
    files.iter().for_each(|(path, text)| _ = world.write(format!("../lib/{path}"), text));
    world
}

/// A library of two files that CMake builds, with a need that has a header.
fn with_library(keys: &str) -> World {
    let files = [
        ("CMakeLists.txt", LISTS),
        ("include/version.h", "#define VERSION 1\n"),
        ("include/lib.h", "int one(void);\n"),
        ("src/one.c", "#include <lib.h>\nint one(void) { return 1; }\n"),
        ("src/two.c", "#include <need.h>\n#ifdef LOUD\nint loud;\n#endif\nint two(void) { return NEED; }\n"),
    ];
    let world = with_checkout(&format!("needs = 'need'\n{keys}\n[build.cmake]"), &files);
    world.recipe("need", "source.path = 'need'").write("recipes/need/include/need.h", "#define NEED 2\n");
    world
}

fn build(world: &World, arguments: &str) -> Ran {
    world.forge(&format!("build -v {SOURCE} {arguments}")).success()
}

/// The files that Ninja or Make says it compiled, and `configure` if CMake ran.
fn work(ran: &Ran) -> Vec<&str> {
    let objects = ran.stderr.lines().filter(|line| line.contains("] Building C"));
    let mut work = Vec::from_iter(objects.filter_map(|line| line.rsplit('/').next()?.strip_suffix(".o")));
    work.sort();
    work.extend(ran.stderr.contains("Configuring done").then_some("configure"));
    work
}

fn in_checkout(world: &World, script: &str) {
    bash(&world.beside("lib"), &script.replace("GIT", GIT));
}

fn listing(directory: &Path) -> String {
    bash(directory, "find . -name .forge -prune -o -type f -printf '%p %s %T@\\n' | sort")
}

fn commands(world: &World) -> Vec<serde_json::Value> {
    serde_json::from_str(&world.read(".forge/lib.checkout/compile_commands.json")).unwrap()
}

#[test]
#[ignore = "needs a Debian mirror, cmake and ninja; run scripts/test"]
fn real_spdlog_compiles_one_file_for_an_edit_and_stays_equal_to_a_clean_build() {
    let world = World::new();
    stack::write(&world.project);
    for name in ["fmt", "spdlog"] {
        // Optimising would triple the time.
        world.edit(&format!("recipes/{name}.toml"), "defines = {", "defines = { CMAKE_CXX_FLAGS_RELEASE = '-O0',");
    }
    bash(&world.beside(""), &format!("cp -r '{}' lib", stack::sources().join("spdlog").display()));
    in_checkout(&world, "git init -qb main; git add -f .; GIT commit -qm first");
    let build = |more: &str| world.forge(&format!("build -v spdlog --source spdlog=../lib {more}")).success();
    let prefix = PathBuf::from(build("").stdout.trim_end());

    in_checkout(&world, "echo 'int edited;' >>src/cfg.cpp");
    assert_eq!(work(&build("")), ["cfg.cpp"]);

    let bump = "substitute = { file = 'include/fmt/core.h', from = 'VERSION 100100', to = 'VERSION 100101' }\nsubdir";
    world.edit("recipes/fmt.toml", "subdir", bump);
    assert!(work(&build("")).contains(&"spdlog.cpp"));

    // CMake reads the version from a header, and does not know that it has.
    let version = "sed -i 's/VER_PATCH .*/VER_PATCH 99/' include/spdlog/version.h";
    in_checkout(&world, &format!("git checkout -q -- .; git switch -qc next; {version}; GIT commit -qam next"));
    build("");
    assert!(world.read(prefix.join("lib/pkgconfig/spdlog.pc")).contains(".99\n"));
    in_checkout(&world, "sed -i '/install(FILES \"${pkg_config}\"/d' CMakeLists.txt");
    assert_eq!(work(&build("")), ["configure"]);
    assert!(!prefix.join("lib/pkgconfig/spdlog.pc").exists());
    build("--check").says("a second build gives the same files");
}

#[test]
#[ignore = "needs cmake, ninja and namespaces; run scripts/test"]
fn each_kind_of_change_compiles_what_it_must_and_gives_what_a_clean_build_does() {
    let changes: [(&str, &[&str]); 8] = [
        ("cp -p src/one.c ../old; sed -i s/1/3/ src/one.c; touch -r ../old src/one.c", &["one.c"]),
        ("echo 'int more(void);' >>include/lib.h; touch .one.c.swp src/one.c~", &["one.c"]),
        ("echo 'int three;' >src/three.c", &["three.c", "configure"]),
        ("sed -i s/1/2/ include/version.h", &["configure"]),
        ("mkdir first; echo '#define NEED 5' >first/need.h", &["two.c", "configure"]),
        ("rm src/three.c; sed -i /lib.h/d CMakeLists.txt", &["configure"]),
        ("sed -i s/OFF/ON/ CMakeLists.txt", &["one.c", "two.c", "configure"]),
        ("cp -p ../old src/one.c", &["one.c"]),
    ];
    let world = with_library("");
    assert_eq!(work(&build(&world, "lib")), ["one.c", "two.c", "configure"]);
    for (change, expected) in changes {
        in_checkout(&world, change);
        assert_eq!(work(&build(&world, "lib")), expected, "{change}");
    }
    let prefix = world.project.join(".forge/lib");
    assert_eq!(bash(&prefix, "ls include share/made"), "include:\nneed.h\n\nshare/made:\nversion-2\n");
    assert_eq!(build(&world, "lib").subjects("Building"), [""; 0]);
    assert_eq!(work(&build(&world, "lib --check")), ["one.c", "two.c", "configure"]);
}

/// Each program exits with 1, and after the change with 2. No compiler's record of what it read shows why.
#[test]
#[ignore = "needs cmake, ninja and namespaces; run scripts/test"]
fn an_object_is_not_kept_over_a_change_that_ninja_cannot_see() {
    let lists = "cmake_minimum_required(VERSION 3.21)\nproject(lib C)\nadd_executable(lib main.c other.c)\n\
                 target_include_directories(lib PRIVATE ${CMAKE_BINARY_DIR}/made .)\ninstall(TARGETS lib)\n";
    let flags =
        "file(WRITE ${CMAKE_BINARY_DIR}/flags -DN=1)\nset_property(SOURCE main.c PROPERTY COMPILE_OPTIONS @flags)";
    let own_flags = "set_property(SOURCE main.c PROPERTY COMPILE_OPTIONS @${CMAKE_SOURCE_DIR}/flags)";
    let embed = |file: &str| {
        format!("asm(\".data; blob: .incbin \\\"{file}\\\"; .text\");\nextern char blob;\n#define N (blob - 48)")
    };
    let generate = |file: &str| {
        format!("echo 'file(WRITE ${{CMAKE_BINARY_DIR}}/made/{file} \"#define N 2\\n\")' >>CMakeLists.txt")
    };
    let cases = [
        ("", "#include <n.h>".to_owned(), generate("n.h")),
        ("", "#include <need.h>".to_owned(), generate("mine.h")),
        ("", "#include <need.h>".to_owned(), "echo '#define N 2' >mine.h".to_owned()),
        (flags, String::new(), "sed -i s/N=1/N=2/ CMakeLists.txt".to_owned()),
        (own_flags, String::new(), "echo -DN=2 >flags".to_owned()),
        ("", embed("../src/data.bin"), "echo 2 >data.bin".to_owned()),
        (
            "file(WRITE ${CMAKE_BINARY_DIR}/blob.bin 1)",
            embed("blob.bin"),
            "sed -i 's/bin 1/bin 2/' CMakeLists.txt".to_owned(),
        ),
    ];
    for (more, head, change) in cases {
        let (lists, main) = (format!("{lists}{more}\n"), format!("{head}\nint main(void) {{ return N; }}\n"));
        let files = [("n.h", "#define N 1\n"), ("data.bin", "1"), ("flags", "-DN=1"), ("other.c", "int other;\n")];
        let world = with_checkout(
            "needs = 'need'\n[build.cmake]",
            &[&files[..], &[("CMakeLists.txt", &lists), ("main.c", &main)]].concat(),
        );
        let need = "#if __has_include(<mine.h>)\n#include <mine.h>\n#else\n#define N 1\n#endif\n";
        world.recipe("need", "source.path = 'need'").write("recipes/need/include/need.h", need);
        let status = || world.forge(&format!("run lib {SOURCE}")).code;
        assert_eq!(status(), Some(1), "{change}");
        in_checkout(&world, &change);
        assert_eq!((work(&build(&world, "lib")), status()), (vec!["main.c", "configure"], Some(2)), "{change}");
    }
}

#[test]
#[ignore = "needs cmake and ninja; run scripts/test"]
fn an_edit_reaches_what_the_assembler_reads() {
    for (file, line, edited) in
        [("n.s", ".incbin \"../src/n.bin\"", "n.bin"), ("n.S", ".include \"../src/outer\"", "n.inc")]
    {
        let lists = format!(
            "cmake_minimum_required(VERSION 3.21)\nproject(lib C ASM)\nadd_executable(lib main.c {file})\ninstall(TARGETS lib)"
        );
        let assembly = format!(".section .note.GNU-stack, \"\", %progbits\n.data\n.globl n\nn: {line}\n");
        let main = "extern char n;\nint main(void) { return n - '0'; }";
        let data = [("n.bin", "1"), ("outer", ".include \"../src/n.inc\"\n"), ("n.inc", ".ascii \"1\"\n")];
        let world = with_checkout(
            "[build.cmake]",
            &[&data[..], &[("CMakeLists.txt", &lists), (file, &assembly), ("main.c", main)]].concat(),
        );
        let status = || world.forge(&format!("run lib {SOURCE}")).code;
        assert_eq!(status(), Some(1));
        in_checkout(&world, &format!("sed -i s/1/2/ {edited}"));
        assert_eq!(status(), Some(2), "{file}");
    }
}

#[test]
#[ignore = "needs cmake, ninja and make; run scripts/test"]
fn a_script_sees_an_edit_of_an_included_source_and_of_what_its_cmake_cached() {
    let lists = "cmake_minimum_required(VERSION 3.21)\nproject(lib C)\nfile(STRINGS n.c n)\nstring(REGEX MATCH [0-9] n ${n})\n\
                 set(M ${n} CACHE STRING \"\")\nadd_executable(lib main.c)\nadd_compile_definitions(M=${M})\n";
    let files = [
        ("Makefile", "lib: main.c\n\tcc -DM=N $< -o $@\n"),
        ("CMakeLists.txt", lists),
        ("main.c", "#include \"n.c\"\nint main(void) { return N + M; }\n"),
        ("n.c", "#define N 1\n"),
    ];
    for script in
        ["make", "cd $BUILD; cmake -G Ninja $SRC; ninja", "cd $BUILD; [ -e lib ] || cmake $SRC; cmake --build ."]
    {
        let world = with_checkout(&format!("build.script = '{script}; install -D lib $PREFIX/bin/lib'"), &files);
        let status = || world.forge(&format!("run lib {SOURCE}")).code;
        assert_eq!(status(), Some(2), "{script}");
        in_checkout(&world, "sed -i s/1/2/ n.c");
        assert_eq!(status(), Some(4), "{script}");
    }
}

#[test]
#[ignore = "needs make; run scripts/test"]
fn make_is_not_trusted_with_a_header_that_its_rules_read_or_that_only_resembles_a_recorded_one() {
    let compile = "lib: main.o\n\tcc $< -o $@\nmain.o: main.c\n\tcc -MMD -isystem vendor -c $<\n-include main.d\n";
    let files = [
        ("Makefile", &*format!("{compile}version:\n\tcut -c11 own/v.h >$@\n")),
        ("main.c", "#include <n.h>\n#include \"own/n.h\"\n#include \"own/v.h\"\nint main(void) { return N; }\n"),
        ("vendor/n.h", "#define N 1\n"),
        ("own/n.h", ""),
        ("own/v.h", "#define V 1\n"),
    ];
    let world = with_checkout("build.script = 'make lib version; install -Dt $PREFIX/bin lib version'", &files);
    let state = || (world.forge(&format!("run lib {SOURCE}")).code, world.read(".forge/lib/bin/version"));
    assert_eq!(state(), (Some(1), "1\n".into()));
    in_checkout(&world, "sed -i s/1/2/ vendor/n.h");
    assert_eq!(state(), (Some(2), "1\n".into()));
    in_checkout(&world, "sed -i s/1/2/ own/v.h");
    assert_eq!(state(), (Some(2), "2\n".into()));
}

#[test]
#[ignore = "needs cmake and ninja; run scripts/test"]
fn with_no_sandbox_an_edit_compiles_one_file_and_a_changed_need_all() {
    let world = with_library("");
    build(&world, "lib --no-sandbox");
    in_checkout(&world, "sed -i s/1/3/ src/one.c");
    assert_eq!(work(&build(&world, "lib --no-sandbox")), ["one.c"]);
    world.edit("recipes/need/include/need.h", "2", "3");
    assert_eq!(work(&build(&world, "lib --no-sandbox")), ["one.c", "two.c", "configure"]);
    assert_eq!(work(&build(&world, "lib --no-sandbox --clean")), ["one.c", "two.c", "configure"]);
}

#[test]
#[ignore = "needs cmake, ninja and namespaces; run scripts/test"]
fn errors_and_compile_commands_name_the_checkout_and_a_failure_loses_nothing() {
    let world = with_library("");
    let checkout = world.beside("my \"lib\"");
    bash(&world.beside(""), "mv lib 'my \"lib\"'; ln -s 'my \"lib\"' lib");
    in_checkout(&world, "echo 'int wrong = ;' >>src/one.c");
    let failed = world.forge(&format!("build lib -j2 {SOURCE}")).failure();
    failed.says(&format!("{}/src/one.c:3:", checkout.display()));
    for entry in commands(&world) {
        assert!(Path::new(entry["file"].as_str().unwrap()).starts_with(&checkout), "{entry}");
    }
    world.forge(&format!("shell lib --failed {SOURCE} -- test -f src/one.c")).success();
    in_checkout(&world, "sed -i /wrong/d src/one.c");
    assert_eq!(work(&build(&world, "lib")), ["one.c", "configure"]);
    // Each runs as it stands, outside the build.
    let first = commands(&world);
    for entry in &first {
        let words = Vec::from_iter(entry["arguments"].as_array().unwrap().iter().map(|word| word.as_str().unwrap()));
        let words = words.iter().map(|word| if word.ends_with(".o") { "/dev/null" } else { word });
        bash(Path::new(entry["directory"].as_str().unwrap()), &shlex::try_join(words).unwrap());
    }
    in_checkout(&world, "echo 'int three;' >src/three.c");
    build(&world, "lib");
    assert_eq!(commands(&world).len(), 3);
    in_checkout(&world, "rm src/three.c");
    assert_eq!(build(&world, "lib").subjects("Building"), [""; 0]);
    assert_eq!(commands(&world), first);
}

#[test]
#[ignore = "needs cmake, ninja and namespaces; run scripts/test"]
fn a_dependent_compiles_only_what_includes_a_changed_header() {
    let world = with_library("");
    let app = "add_executable(app main.c other.c)\ntarget_link_libraries(app lib)\ninstall(TARGETS app)";
    world.recipe("app", "needs = 'lib'\nsource.path = 'app'\n[build.cmake]");
    world.write("recipes/app/CMakeLists.txt", format!("cmake_minimum_required(VERSION 3.21)\nproject(app C)\n{app}"));
    world.write("recipes/app/main.c", "#include <lib.h>\nint main(void) { return one(); }\n");
    world.write("recipes/app/other.c", "int other;\n");
    build(&world, "app");
    let status = || world.forge(&format!("run app {SOURCE}")).code;
    in_checkout(&world, "sed -i s/1/7/ src/one.c");
    assert_eq!((work(&build(&world, "app")), status()), (vec!["one.c", "configure"], Some(7)));
    in_checkout(&world, "echo '#define one() 9' >include/lib.h; echo 'int none;' >src/one.c");
    assert_eq!((work(&build(&world, "app")), status()), (vec!["main.c", "one.c", "configure"], Some(9)));
}

#[test]
#[ignore = "needs cmake and ninja; run scripts/test"]
fn a_hook_edits_the_sources_once_and_what_is_installed_while_building_is_not_lost() {
    let world = with_library("");
    world.edit("recipes/lib.toml", "[build.cmake]", "[build.cmake]\nbefore = 'echo // hook >>include/lib.h'");
    let early = r#"add_custom_command(OUTPUT stamp COMMAND touch stamp $ENV{PREFIX}/early)
        add_custom_target(early ALL DEPENDS stamp)"#;
    build(&world, "lib");
    in_checkout(&world, "sed -i s/NEED/4/ src/two.c");
    build(&world, "lib");
    assert_eq!(world.read(".forge/lib/include/lib.h"), "int one(void);\n// hook\n");
    world.write("../lib/CMakeLists.txt", format!("{LISTS}{early}"));
    build(&world, "lib");
    in_checkout(&world, "sed -i s/4/5/ src/two.c");
    build(&world, "lib").says("from nothing, as it did not install `early` again");
    assert!(world.project.join(".forge/lib/early").exists());
}

#[test]
#[ignore = "needs cmake, ninja and make; run scripts/test"]
fn an_edit_reaches_an_external_project_and_a_command_that_hides_its_input() {
    let copy = "${CMAKE_COMMAND} -E copy ${CMAKE_SOURCE_DIR}/value.h ${CMAKE_BINARY_DIR}/copy";
    let external = "include(ExternalProject)\nExternalProject_Add(inner SOURCE_DIR ${CMAKE_SOURCE_DIR} \
                    CONFIGURE_COMMAND \"\" INSTALL_COMMAND \"\" BUILD_COMMAND COPY)";
    let hidden = "add_custom_command(OUTPUT copy COMMAND COPY)\nadd_custom_target(inner ALL DEPENDS copy)";
    for (step, generator) in [(external, "Unix Makefiles"), (hidden, "Ninja")] {
        let (step, install) = (step.replace("COPY", copy), "install(FILES ${CMAKE_BINARY_DIR}/copy DESTINATION .)");
        let lists = format!("cmake_minimum_required(VERSION 3.21)\nproject(lib NONE)\n{step}\n{install}");
        let keys = format!("build.env.CMAKE_GENERATOR = '{generator}'\n[build.cmake]");
        let world = with_checkout(&keys, &[("CMakeLists.txt", &lists), ("value.h", "1")]);
        build(&world, "lib");
        build(world.write("../lib/value.h", "2"), "lib");
        assert_eq!(world.read(".forge/lib/copy"), "2", "{step}");
    }
}

#[test]
#[ignore = "needs make; run scripts/test"]
fn a_script_goes_on_only_where_its_build_will_notice_the_edit() {
    let makefile = "app: a.o b.o\n\t@cc $^ -o $@\n%.o: %.c\n\t@echo '[] Building C /$<.o'; cc -c $<\n";
    let files = [
        ("Makefile", makefile),
        ("a.c", "#include \"a.h\"\nextern int b;\nint main(void) { return A + b; }\n"),
        ("a.h", "#define A 10\n"),
        ("b.c", "int b = 1;\n"),
    ];
    let scripts: [(&str, &[&str]); 3] = [
        ("make", &["b.c"]),
        ("mkdir out; make", &["a.c", "b.c"]),
        ("cp -r $SRC $BUILD/copy; cd $BUILD/copy; make", &["a.c", "b.c"]),
    ];
    for (script, expected) in scripts {
        let world = with_checkout(&format!("build.script = '{script}; install -D app $PREFIX/bin/lib'"), &files);
        let status = || world.forge(&format!("run lib {SOURCE}")).code;
        assert_eq!(status(), Some(11));
        in_checkout(&world, "sed -i s/1/2/ b.c");
        assert_eq!((&work(&build(&world, "lib"))[..], status()), (expected, Some(12)), "{script}");
        // This makefile knows nothing of headers.
        in_checkout(&world, "sed -i s/10/20/ a.h");
        assert_eq!(status(), Some(22), "{script}");
    }
}

#[test]
fn with_no_sandbox_each_build_finds_its_needs_and_tools_untouched_and_nothing_else() {
    let script = "found=$(cat $PREFIX/* $TOOLS/*); echo $found >$PREFIX/found; . ./a.c";
    let world = with_checkout(&format!("needs = 'need'\nbuild = {{ tools = 'need', script = '{script}' }}"), &[]);
    world.recipe("need", "source.path = 'need'").write("recipes/need/value", "1");
    let build = |code: &str| world.write("../lib/a.c", code).forge(&format!("build lib --no-sandbox {SOURCE}"));
    build("echo 2 >$TOOLS/value; echo 2 >$PREFIX/value").failure();
    for code in ["touch $TOOLS/new; echo 3 >$TOOLS/new", "true"] {
        build(code).success();
        assert_eq!(world.read(".forge/lib/found"), "11\n");
    }
}

#[test]
fn what_a_failed_or_killed_script_half_wrote_is_not_used() {
    let script =
        "[ -f $BUILD/out ] || { echo half >$BUILD/out; . ./a.c; echo whole >$BUILD/out; }; cp $BUILD/out $PREFIX";
    for ending in ["false", "kill -9 $$"] {
        let world = with_checkout(&format!("build.script = '{script}'"), &[("a.c", ending)]);
        world.forge(&format!("build lib {SOURCE}")).failure().says("--clean");
        world.write("../lib/a.c", "true");
        assert_eq!(world.read(world.build(&format!("lib {SOURCE}")).join("out")), "whole\n");
    }
}

/// `app` is built from `lib`, whose pinned source is an archive with a patch, a second source and no build.
fn with_pinned() -> World {
    let world = World::new();
    world.write("../lib.tar.gz", tar_gz(&["lib-1/code/value = pinned\n", "lib-1/code/note = old\n"]));
    world
        .write("recipes/fix.patch", "--- a/note\n+++ b/note\n@@ -1 +1 @@\n-old\n+patched\n")
        .write("recipes/more/more", "");
    let first = format!("url = 'file://{}'\nsubdir = 'lib-*/code'", world.beside("lib.tar.gz").display());
    let rest = "patches = 'fix.patch'\ninto = 'share'\n[[source]]\npath = 'more'";
    world.recipe("lib", format!("version = '1'\n[[source]]\n{first}\n{rest}"));
    world.recipe("app", "needs = 'lib'\nbuild.script = 'cp $PREFIX/share/value $PREFIX/copy'\ntest.script = 'true'");
    world
        .write("../lib/code/value", "pinned\n")
        .write("../lib/code/note", "old\n")
        .write("../lib/lib-x/code/value", "");
    world
}

#[test]
fn a_checkout_is_reshaped_as_its_source_is_and_nothing_is_edited() {
    let world = with_pinned();
    world.write("../lib/code/value", "edited\n").recipe("other", "source.url = 'file:///absent'");
    let files = || [listing(&world.project), listing(&world.beside("lib"))];
    let before = files();
    let prefix = world.build(&format!("app {SOURCE} --locked"));
    assert_eq!(bash(&prefix, "cat copy share/note more"), "edited\npatched\n");
    assert_eq!(files(), before);
    assert!(world.read(prefix.join("forge/prefix.json")).contains(&*world.beside("lib").to_string_lossy()));
    let bom = world.forge(&format!("sbom app {SOURCE}")).success().json();
    let lib = bom["components"].as_array().unwrap().iter().find(|it| it["name"] == "lib").unwrap();
    assert!(
        lib["version"].is_null() && lib.to_string().contains("forge:checkout") && !lib.to_string().contains("tar.gz")
    );

    // A pin that is missing serves this run alone.
    world.edit("recipes/other.toml", "/absent", &world.beside("lib.tar.gz").to_string_lossy());
    world.forge(&format!("build app other {SOURCE}")).success();
    assert!(!world.project.join("lockfile.toml").exists());
    assert_eq!(world.build("app"), prefix);
}

#[test]
fn results_from_a_checkout_answer_no_ordinary_look_up_and_going_back_builds_nothing() {
    let world = with_pinned();
    let steps = |arguments: &str| {
        let ran = world.forge(&format!("build app {arguments}")).success();
        (ran.subjects("Building").len(), ran.subjects("Testing").len(), world.read(".forge/app/copy"))
    };
    // The checkout has the very files of the pinned source.
    assert_eq!(steps(SOURCE), (1, 1, "pinned\n".to_owned()));
    assert_eq!(steps(""), (1, 1, "pinned\n".to_owned()));
    world.write("../lib/code/value", "edited\n");
    assert_eq!(steps(SOURCE), (1, 1, "edited\n".to_owned()));
    assert_eq!(steps(SOURCE), (0, 0, "edited\n".to_owned()));
    assert_eq!(steps(""), (0, 0, "pinned\n".to_owned()));
}

fn with_cache(world: &mut World) {
    let (key, cache) = (world.forge("key new --json").success().json(), world.beside("cache"));
    world.set("FORGE_CACHE", cache).set("FORGE_SIGNING_KEY", key["secret"].as_str().unwrap()).set("FORGE_HOST_ID", "x");
}

#[test]
fn nothing_made_from_a_checkout_is_pushed() {
    let mut world = with_pinned();
    with_cache(&mut world);
    build(&world, "app");
    for command in ["build app --push", "build app --shard 1/2", "build app --on box", "push", "plan", "lock", "update"]
    {
        world.forge(&format!("{command} {SOURCE}")).failure().says("--source");
    }
    assert_eq!(world.forge("push --json").success().json()["uploaded"], serde_json::json!([]));
}

#[test]
#[ignore = "needs ccache and namespaces; run scripts/test"]
fn a_checkout_takes_from_the_compiler_cache_and_adds_nothing_to_it() {
    let mut world = World::new();
    with_cache(&mut world);
    let script = "cc -c a.c; cc -c b.c; cp a.o b.o $PREFIX";
    world.recipe("lib", format!("source.path = 'lib'\nbuild = {{ ccache = true, script = '{script}' }}"));
    world.write("recipes/lib/a.c", "int a;").write("recipes/lib/b.c", "int b;");
    world.write("../lib/a.c", "int a;").write("../lib/b.c", "int secret;");
    world.forge("build lib --push").success();
    let packs = || bash(&world.beside("cache"), "ls pack-*");
    let before = packs();
    build(&world, "lib").says("1 hit, 1 miss");
    world.forge("push").success();
    assert_eq!(packs(), before);
    world.write("recipes/lib/b.c", "int secret;");
    world.forge("build lib").success().says("1 hit, 1 miss");
}

#[test]
fn a_checkout_has_what_git_tracks_or_would_add_with_its_submodules() {
    let world = with_checkout("", &[(".gitignore", "*.gen\nout/\n"), ("out/forced", ""), ("../sub/inner.gen", "")]);
    in_checkout(
        &world,
        "(cd ../sub; git init -q; git add .; GIT commit -qm a)
         git init -q; GIT submodule -q add ../sub sub; touch gone; git add -f .; rm gone .gitmodules
         echo private >.git/info/exclude; mkdir b; touch new private junk.gen out/junk b/CMakeCache.txt sub/new",
    );
    let files = bash(&world.build(&format!("lib {SOURCE}")), "find * -path forge -prune -o -type f -print | sort");
    assert_eq!(files, "new\nout/forced\nsub/inner.gen\nsub/new\n");
}

#[test]
fn a_checkouts_list_of_downloads_is_followed_with_no_new_pin() {
    let (world, server) = (World::new(), Server::files([("a", b"a".to_vec()), ("b", b"b".to_vec())]));
    let line = |name: &str| {
        format!("{name};{};{}\n", server.url(name), &bash(&world.project, &format!("printf {name} | sha1sum"))[..40])
    };
    world.recipe("lib", "[[source]]\npath = 'lib'\nprefetch = { format = 'ort-deps', list = 'deps', into = 'mirror' }");
    world.write("recipes/lib/deps", line("a")).write("../lib/deps", line("a")).write("../lib/new", "");
    world.build("lib");
    let lockfile = world.read("lockfile.toml");
    let mirrored = |more: &str| bash(&world.build(&format!("lib {SOURCE} --locked {more}")), "cat mirror/*/*");
    assert_eq!(mirrored("--offline"), "a");
    world.write("../lib/deps", line("a") + &line("b"));
    assert_eq!([mirrored(""), mirrored("--offline")], ["ab", "ab"]);
    world.write("../lib/deps", line("b").replace("/b;", "/a;"));
    world.forge(&format!("build lib {SOURCE}")).failure().says("cannot prefetch `b`");
    assert_eq!(world.read("lockfile.toml"), lockfile);
}

#[test]
fn gc_keeps_a_checkouts_build_directory_for_as_long_as_a_prefix_has_its_result() {
    let world = with_checkout("build.script = 'cp a.c $PREFIX'", &[("a.c", "1")]);
    let freed = || world.forge("gc --json").success().json()["kept-builds"].clone();
    build(&world, "lib");
    assert!(world.forge("du --json").success().json()["parts"]["checkouts"].as_u64().unwrap() > 0);
    assert_eq!(freed(), 0);
    world.write("../lib/a.c", "2");
    assert_eq!(world.read(world.build(&format!("lib {SOURCE}")).join("a.c")), "2");
    world.shell("rm -r .forge/lib").success();
    assert_eq!(freed(), 1);
}

#[test]
fn a_wrong_name_or_directory_is_an_error() {
    let world = with_pinned();
    for (arguments, error) in [
        ("--source libs=../lib", "did you mean `lib`?"),
        ("--source app=../lib", "`app` has no source to replace"),
        ("--source lib=../lib.tar.gz", "names no directory"),
        ("--source lib=", "names no directory"),
        ("--source lib=../lib --source lib=.", "two directories"),
    ] {
        world.forge(&format!("build app {arguments}")).failure().says(error);
    }
    world.forge("build zlib --offline --source zlib=../lib").failure().says("only the catalog has");
    assert!(!world.project.join("recipes/zlib.toml").exists());
}
