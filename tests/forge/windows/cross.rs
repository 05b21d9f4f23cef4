//! Windows prefixes and bundles, made on Linux with this machine's MinGW.

use serde_json::json;

use crate::support::wine::{Wine, windows_path};
use crate::world::World;

/// A library that needs one which is out of reach, and loads a plug-in from beside itself.
const ENGINE: &str = r#"
bundle.loaded = "lib/plugins"
build.script = '''
mkdir -p "$PREFIX"/{lib/plugins,include,vendor}; cd "$PREFIX"; echo terms >LICENSE; echo 'int ask(void);' >include/engine.h
library() { $CC -shared -xc - -xnone -o "$@" $LDFLAGS; }
echo 'int deepest(void) { return 20; }' | library vendor/deepest.dll
echo 'int deepest(void); int deep(void) { return 2 * deepest(); }' | library vendor/Deep.dll vendor/deepest.dll
echo 'int unused;' | library lib/unused.dll
echo 'int answer(void) { return 2; }' | library vendor/plugin-1.dll
ln -s ../../vendor/plugin-1.dll lib/plugins/plugin.dll
library lib/engine.dll vendor/Deep.dll -Wl,--out-implib,lib/engine.lib <<'C'
#include <windows.h>
int deep(void);
int ask(void) {
    char path[999];
    GetModuleFileNameA(GetModuleHandleA("engine.dll"), path, 900);
    strcpy(strrchr(path, '\\'), "\\plugins\\plugin.dll");
    return deep() + GetProcAddress(LoadLibraryA(path), "answer")();
}
C
mv vendor/Deep.dll vendor/DEEP.DLL
'''
"#;

const APP: &str = r#"
needs = ["engine"]
bundle.files = "share/app"
build.script = '''
mkdir "$PREFIX"/{bin,etc,share/tools}; echo x >"$PREFIX/etc/app.cfg"; ln -s ../etc "$PREFIX/share/app"
echo '#include <engine.h>
#include <stdio.h>
int main(void) { printf("%d\n", ask()); }' | $CC -xc - -o "$PREFIX/bin/app" $LDFLAGS -lengine
cp "$PREFIX/bin/app.exe" "$PREFIX/share/tools/tool.exe"
'''
"#;

fn world() -> World {
    let world = World::new();
    world.recipe("engine", ENGINE).recipe("app", APP);
    world
}

#[test]
#[ignore = "needs Wine and MinGW; run scripts/test"]
fn a_bundle_has_its_dlls_beside_each_program_and_runs_from_its_zip() {
    let (world, wine) = (world(), Wine::start());
    let bundle = "bundle app --platform windows-x86_64 --json";
    let ran = world.forge(&format!("{bundle} -o app-1.zip")).success();
    let ran = ran.says("`lib/engine.dll` needs Deep.dll, but `vendor/DEEP.DLL` is not beside it, nor in bin/ or lib/");
    assert!(!ran.stderr.contains("in the bundle,"), "{}", ran.stderr);
    let beside = ["DEEP.DLL", "app.exe", "deepest.dll", "engine.dll", "plugins/plugin.dll"];
    let others = ["share/app/app.cfg", "share/licenses/engine/LICENSE"].map(str::to_owned);
    assert_eq!(ran.json()["files"], json!([&beside.map(|name| format!("bin/{name}"))[..], &others].concat()));
    assert_eq!(ran.json()["dlls"], json!({ "windows": ["kernel32.dll", "msvcrt.dll"] }));

    let other = world.second_machine("other");
    other.forge(&format!("{bundle} -o app-1.zip")).success();
    world
        .shell(&format!("cmp app-1.zip '{}'; unzip -q app-1.zip", other.project.join("app-1.zip").display()))
        .success();
    world.forge(&format!("{bundle} --program '**/*.exe' -o both")).success();
    assert_eq!(world.shell("rm -rf .forge; find app-1 both -type l").success().stdout, "");
    for program in ["app-1/bin/app.exe", "both/bin/app.exe", "both/share/tools/tool.exe"] {
        assert_eq!(wine.run(&world.beside("home"), world.project.join(program), &[]), "42\n");
    }
}

#[test]
#[ignore = "needs Wine and MinGW; run scripts/test"]
fn a_bundle_takes_the_dlls_that_are_named_in_narrow_or_wide_strings() {
    let (world, wine) = (World::new(), Wine::start());
    let net = r#"build.script = '''
mkdir "$PREFIX"/{lib,sdk}; cd "$PREFIX/sdk"
library() { echo "int part(void) { return $2; }" | $CC -shared -xc - -o "$1"; }
library Net_Graph64_9.dll 1; library provider.dll 20; library other.dll 0
$CC -shared -xc - -o net.dll -Wl,--out-implib,../lib/libnet.dll.a <<'C'
#include <windows.h>
static int call(HMODULE library) { return library ? GetProcAddress(library, "part")() : 0; }
int sum(void) {
    char name[99];
    wsprintfA(name, "net_%s64_%d.dll", "graph", 9);
    return call(LoadLibraryA(name)) + call(LoadLibraryW(L"PROVIDER.DLL"));
}
C
'''"#;
    let app = r#"needs = "net"
build.script = '''
mkdir "$PREFIX/bin"
echo '#include <stdio.h>
int sum(void); int main(void) { printf("%d\n", sum()); }' | $CC -xc - -o "$PREFIX/bin/app" $LDFLAGS -lnet
'''"#;
    world.recipe("net", net).recipe("app", app);
    let ran = world.forge("bundle app --platform windows-x86_64 --json -o release").success();
    assert_eq!(ran.json()["files"], json!(["bin/Net_Graph64_9.dll", "bin/app.exe", "bin/net.dll", "bin/provider.dll"]));
    assert_eq!(wine.run(&world.project, "release/bin/app.exe", &[]), "21\n");
}

#[test]
#[ignore = "needs MinGW; run scripts/test"]
fn a_bundle_names_a_missing_runtime_and_files_that_windows_cannot_hold() {
    let world = World::new();
    let script = r#"mkdir $PREFIX/{bin,lib}; echo 1 >$PREFIX/bin/A.json; echo 2 >$PREFIX/lib/a.json; touch $PREFIX/aux.txt
        echo 'int main() { delete new int; }' | $CXX -xc++ - -o $PREFIX/bin/app"#;
    world.recipe("app", format!("build.script = '''{script}'''"));
    let bundle = "bundle app --platform windows-x86_64";
    world.forge(bundle).success().says("lacks MinGW's runtime: libstdc++-6.dll\nhint: add `mingw-runtime`");
    let both = world.forge(&format!("{bundle} --file '*/*.json'")).failure();
    both.says("`bin/A.json` and `lib/a.json` differ, and on Windows both would be `bin/a.json`");
    world.forge(&format!("{bundle} --file aux.txt")).failure().says("is that of a device");
}

#[test]
#[ignore = "needs Wine, MinGW, CMake and Ninja; run scripts/test"]
fn a_windows_prefix_serves_a_cmake_project_outside_forge_and_hides_this_machine_s_libraries() {
    let (world, wine) = (World::named("a project"), Wine::start());
    let sdk = r#"mkdir "$PREFIX"/{lib,include}; echo 'int ask(void);' >"$PREFIX/include/sdk.h"
        echo 'int ask(void) { return 7; }' | $CC -shared -xc - -o "$PREFIX/lib/sdk.dll" -Wl,--out-implib,sdk.lib
        cp sdk.lib "$PREFIX/lib""#;
    world.recipe("sdk", format!("export.env.SDK = '{{{{ prefix }}}}/include'\nbuild.script = '''{sdk}\n'''"));
    let lists = "cmake_minimum_required(VERSION 3.18)
        project(user C)
        find_library(SDK sdk REQUIRED)
        find_path(INCLUDE sdk.h REQUIRED)
        find_file(OF_THIS_MACHINE elf.h PATHS /usr/include)
        find_program(SHELL sh REQUIRED)
        if(OF_THIS_MACHINE OR NOT WIN32)
          message(FATAL_ERROR ${OF_THIS_MACHINE})
        endif()
        add_executable(user main.c)
        target_include_directories(user PRIVATE ${INCLUDE})
        target_link_libraries(user ${SDK})";
    world.write("CMakeLists.txt", lists).write("main.c", "#include <sdk.h>\nint main(void) { return ask(); }");
    let prefix = world.build("sdk --platform windows-x86_64");
    let toolchain = prefix.join("forge/toolchain.cmake");
    world.shell(&format!("cmake -B build -G Ninja --toolchain '{}'; ninja -C build", toolchain.display())).success();

    let exported = world.forge("env sdk --platform windows-x86_64 --json").success().json();
    let mut user = wine.command(world.project.join("build/user.exe"));
    assert_ne!(user.status().unwrap().code(), Some(7));
    assert_eq!(user.env("WINEPATH", exported["WINEPATH"].as_str().unwrap()).status().unwrap().code(), Some(7));

    let copy = world.beside("on windows");
    fs_err::rename(prefix, &copy).unwrap();
    let batch = format!(
        "@call \"{}\"\r\n@build\\user.exe\r\n@echo %errorlevel% %SDK%\r\n@exit 0\r\n",
        windows_path(copy.join("forge/env.cmd"))
    );
    world.write("use.cmd", batch);
    assert_eq!(wine.run(&world.project, "cmd", &["/c", "use.cmd"]), format!("7 {}/include\n", windows_path(copy)));
}
