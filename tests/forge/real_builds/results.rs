//! A result that will not work from its prefix says so when it is built, and an ordinary one says nothing.

use crate::world::{Ran, World};

/// A static library `low` with a `.pc` file and a CMake package, and a shared library `dyn`.
fn world() -> World {
    let world = World::new();
    world.recipe(
        "low",
        r#"build.script = '''
        mkdir -p "$PREFIX"/lib/{pkgconfig,cmake/Deep}; cd "$PREFIX/lib"
        echo 'int low(void) { return 0; }' | cc -c -fPIC -xc - -o "$BUILD/low.o"
        ar rc liblow.a "$BUILD/low.o"; cc -shared "$BUILD/low.o" -o libdyn.so.1 -Wl,-soname,libdyn.so.1
        printf 'Name: low\nVersion: 1\nDescription: low\nLibs: -llow\n' >pkgconfig/low.pc
        echo 'add_library(Deep::core INTERFACE IMPORTED)' >cmake/Deep/DeepConfig.cmake
        '''"#,
    );
    world
}

#[track_caller]
fn assert_silent(ran: &Ran) {
    let mut warnings = ran.stderr.lines().filter(|line| line.starts_with("warning") && line.contains("`high`"));
    assert_eq!(warnings.next(), None, "{}", ran.stderr);
}

#[test]
#[ignore = "needs CMake; run scripts/test"]
fn a_cmake_package_that_links_to_a_build_only_library_is_reported() {
    let world = world();
    world.write("recipes/high/high.c", "int low(void);\nint high(void) { return low(); }");
    world.write(
        "recipes/high/CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.21)
        project(high C)
        find_library(LOW low HINTS $ENV{TOOLS}/lib REQUIRED)
        find_package(Deep REQUIRED HINTS $ENV{TOOLS})
        add_library(high high.c)
        target_link_libraries(high PRIVATE ${LOW} Deep::core m)
        install(TARGETS high EXPORT all)
        install(EXPORT all FILE HighConfig.cmake DESTINATION lib/cmake/High)",
    );
    let build =
        |recipe: &str| world.recipe("high", format!("source.path = 'high'\n{recipe}")).forge("build high").success();
    for key in ["needs", "tools"] {
        let file = "`lib/cmake/High/HighConfig.cmake`";
        build(&format!("build = {{ {key} = 'low', cmake = {{}} }}"))
            .says(&format!("links to `low`, which comes from `build.{key}`"))
            .says(&format!("{file} names Deep::core, {file} names liblow.a\nhint: add `low` to `needs`"));
    }
    assert_silent(&build("needs = 'low'\nbuild.cmake = {}"));
    assert_silent(&build("build.needs = 'low'\nbuild.cmake.defines.BUILD_SHARED_LIBS = true"));
}

#[test]
fn other_links_to_a_build_only_library_are_reported_unless_they_do_no_harm() {
    let world = world();
    let build = |top: &str, script: &str| {
        let script = format!("cd $PREFIX/lib; pc() {{ printf '%s\\n' \"$@\" >pkgconfig/high.pc; }}; {script}");
        world.recipe("high", format!("{top}\nbuild.needs = 'low'\nbuild.script = '''{script} '''"));
        world.forge("build high").success()
    };
    let shared = "echo 'int low(void); int high(void) { return low(); }' | cc -shared -fPIC -xc - -o libhigh.so";
    let private = "pc 'Libs: -lhigh -lm' 'Libs.private: -llow'";
    for (script, expected) in [
        ("pc 'Libs: -llow'", "`lib/pkgconfig/high.pc` names -llow"),
        ("pc 'Requires.private: low >= 1'", "names low.pc"),
        (&format!("{private}; echo >libhigh.a"), "names -llow"),
        ("pc \"Libs: $BUILD/libown.a\"", "existed only during its build: `lib/pkgconfig/high.pc` names libown.a"),
        ("echo \"dependency_libs=' $PREFIX/lib/liblow.a -lm'\" >libhigh.la", "`lib/libhigh.la` names liblow.a"),
        ("mkdir cmake/H; echo 'find_dependency(Deep 1)' >cmake/H/HConfig.cmake", "names the package Deep"),
        (&format!("{shared} -l:libdyn.so.1"), "`lib/libhigh.so` names libdyn.so.1"),
    ] {
        build("", script).says(expected);
    }
    assert_silent(&build("", &format!("{private}; {shared} -llow")));
    assert_silent(&build("", "pc 'Libs: -llow'; cp liblow.a liblow.so"));
    assert_silent(&build("from-host = 'libdyn.so.*'", &format!("{shared} -l:libdyn.so.1")));
}

/// Builds a program with these definitions, in which `P` is the prefix and `S` the sources.
fn compile(world: &World, definitions: &str, after: &str) -> Ran {
    world.write(
        "recipes/high/code/main.c",
        format!("#include <assert.h>\n{definitions}\nint main(int n) {{ assert(n); }}"),
    );
    let script = format!(
        r#"mkdir -p $PREFIX/{{bin,share/man}}; cc -g -O2 -DP="\"$PREFIX\"" -DS="\"$SRC\"" $SRC/code/main.c -o $PREFIX/bin/app $LDFLAGS
        cd $PREFIX; {after}"#
    );
    world.recipe("high", format!("source.path = 'high'\nbuild.script = '''{script}\n'''")).forge("build high").success()
}

#[test]
fn a_path_that_cannot_be_patched_or_that_padding_makes_too_long_is_reported() {
    let world = World::new();
    world.write("recipes/high/data/table.json", "{}");
    for (definitions, after, expected) in [
        (r#"char *a = P "/run/app.sock";"#, "", "`bin/app` of `high` has `$PREFIX/run/app.sock` compiled in"),
        (r##"char *a = "#!" P "/bin/lua";"##, "", "too long for a `#!` line"),
        (r#"void *a = L"" P "/share";"#, "", "`bin/app` of `high` holds the build's $PREFIX in wide characters"),
        (r#"void *a = u"" P "/share";"#, "", "in wide characters"),
        ("char a[108] = P;", "", "cut short"),
        ("", "echo $PREFIX | fold >wrapped", "`wrapped` of `high` holds the build's $PREFIX cut short or in pieces"),
        ("", r"echo $PREFIX | sed 's,/,\\/,g' >a.json", "with its slashes escaped"),
        ("", "echo $PREFIX | gzip >a.gz", "`a.gz` of `high` holds the build's $PREFIX inside compressed data"),
        (r#"char *a = S "/data/%s";"#, "", "names `$SRC/data/%s`, which existed only during the build"),
        ("", r##"echo "#!$TOOLS/bin/python" >bin/script"##, "`bin/script` of `high` names `$TOOLS/bin/python`"),
    ] {
        compile(&world, definitions, after).says(expected);
    }
}

#[test]
fn the_paths_of_an_ordinary_library_raise_no_alarm() {
    let world = World::new();
    world.write("recipes/high/code/notes.txt", "");
    let definitions =
        r#"char *a[] = { P, P "/share/data", P "/include/net/socket.h", P "/run/app.pid", S, S "/code" };"#;
    let after = r#"echo $PREFIX | gzip >share/man/app.1.gz; echo plain | gzip >a.gz; printf '\37\213' >damaged.gz
        echo "built in $BUILD from $SRC for $PREFIX/run/app.sock" >settings"#;
    assert_silent(&compile(&world, definitions, after));
}
