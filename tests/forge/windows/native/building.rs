//! Builds by cmd and CMake, and what their results say of the prefix.

use std::process::Stdio;

use super::{Windows, probe, wait_until};
use crate::support::material::{bash, material, wheels};
use crate::support::wine::windows_path;
use crate::world::World;

fn script(windows: &Windows, name: &str, lines: &str) {
    windows.world.recipe(name, format!("[build]\ntools = 'probe'\nscript = '''\n{lines}\n'''"));
}

#[test]
#[ignore = "needs Wine, MinGW and forge.exe; run scripts/test"]
fn a_script_stops_at_its_first_failing_line_unless_it_handles_the_failure() {
    let windows = Windows::new();
    for (lines, says) in [
        ("echo first\nprobe exit 3", "line 2 of the script failed with 3"),
        ("probe exit -1073741819", "line 1 of the script failed with -1073741819"),
        ("for %%n in (0 4 0) do (\n  probe exit %%n\n)", "line 2 of the script failed with 4"),
        ("copy absent x", "line 1 of the script failed with 1"),
        ("no-such-program", "line 1 of the script failed with 9009"),
        ("exit /b 5", "the build of `fails` failed"),
    ] {
        script(&windows, "fails", &format!("{lines}\necho went on"));
        let failed = windows.forge("build fails").failure().says(says);
        assert!(!failed.stderr.contains("went on"), "{}", failed.stderr);
    }
    let handled = "probe exit 1\nif errorlevel 8 exit /b 1\nprobe exit 2 || echo forgiven\nprobe print a ^\n b >\"%PREFIX%\\out\"";
    script(&windows, "passes", handled);
    windows.forge("build passes").success();
    assert_eq!(windows.read(".forge/passes/out"), "a\nb\n");

    script(&windows, "calls", "call :last\necho back>\"%PREFIX%\\out\"\ngoto :eof\n:last\necho in");
    windows.forge("build calls").success();
    assert_eq!(windows.read(".forge/calls/out"), "back\n");

    script(&windows, "resumed", "echo kept>\"%BUILD%\\kept\"\nprobe exit 1");
    windows.forge("build resumed").failure();
    assert_eq!(windows.forge("shell resumed --failed -- cmd /c type '..\\build\\kept'").success().stdout, "kept\n");
    script(&windows, "resumed", "copy \"%BUILD%\\kept\" \"%PREFIX%\"");
    windows.forge("build resumed --resume").success().says("Resuming");

    windows.world.recipe("tested", "needs = 'passes'\ntest.script = '''\ntype \"%PREFIX%\\out\"\ntype absent\n'''");
    windows.forge("build tested").failure().says("the test of `tested` failed").says("line 2 of");
    windows.world.edit("recipes/tested.toml", "test.script", "test.gpu = true\ntest.script");
    windows.forge("build tested").success().says("no GPU");
    fs_err::write(windows.wine.drive_c().join("windows/system32/nvcuda.dll"), "").unwrap();
    windows.forge("build tested").failure().says("line 2 of");
}

#[test]
#[ignore = "needs Wine, MinGW and forge.exe; run scripts/test"]
fn what_a_build_started_ends_with_the_build_and_with_forge() {
    let windows = Windows::new();
    let is_free = |name: &str| {
        windows.wine.command("cmd").args(["/c", "del", name]).output().unwrap();
        !windows.wine.drive_c().join(&name[3..]).exists()
    };
    script(
        &windows,
        "leaves",
        "start /b probe lock C:\\left\n:wait\nif not exist C:\\left goto wait\necho a>\"%PREFIX%\\a\"",
    );
    windows.forge("build leaves").success();
    wait_until(|| is_free(r"C:\left"));

    script(&windows, "hangs", r"probe lock C:\held");
    let mut forge = windows.command("build hangs").stderr(Stdio::null()).spawn().unwrap();
    wait_until(|| windows.wine.drive_c().join("held").exists());
    assert!(!is_free(r"C:\held"));
    // It is running, so `gc` spares its directory and its tools.
    assert_eq!(windows.forge("gc --json").success().json()["failed-builds"], 0);
    forge.kill().and_then(|()| forge.wait()).unwrap();
    wait_until(|| is_free(r"C:\held"));
    assert_eq!(windows.forge("gc --json").success().json()["failed-builds"], 1);
}

/// CMake and Ninja for Windows, as a `PATH`.
fn build_tools() -> String {
    let cmake = wheels("windows-cmake", "--platform win_amd64 --no-deps cmake==3.31.6");
    let ninja = wheels("windows-ninja", "--platform win_amd64 --no-deps ninja==1.11.1.4");
    [cmake.join("cmake/data/bin"), ninja.join("bin")].map(windows_path).join(";")
}

#[test]
#[ignore = "needs Wine, MinGW, forge.exe, and CMake, Ninja and GCC for Windows; run scripts/test"]
fn a_dll_and_a_program_are_compiled_and_a_prefix_compiled_in_is_reported() {
    let gcc = material("windows-gcc", |directory| {
        bash(
            directory,
            "micromamba create -q -y -p \"$PWD/env\" --override-channels -c conda-forge --platform win-64 m2w64-gcc",
        );
    });
    let mut windows = Windows::around(World::new());
    windows
        .env
        .push(("WINEPATH", format!("{};{}", build_tools(), windows_path(gcc.join("env/Library/mingw-w64/bin")))));
    bash(&windows.world.project, &format!("cp -r '{}'/tests/msvc/recipes .", env!("CARGO_MANIFEST_DIR")));
    let app = r#"
        needs = "answer"
        source.path = "app"
        test.script = "app"
        build.env.WHERE = 'char where[] = "{{ prefix }}";'
        build.script = '''
        echo %WHERE% >where.c
        gcc app.c where.c -lanswer -o "%PREFIX%\bin\app.exe"
        '''"#;
    windows.world.recipe("app", app);
    let ran = windows.forge("run app").success().says("into 1 file that forge cannot patch, such as `bin/app.exe`");
    assert_eq!((ran.subjects("Building"), ran.subjects("Testing")), (vec!["answer", "app"], vec!["app"]));
}

#[test]
#[ignore = "needs Wine, MinGW, forge.exe and CMake and Ninja for Windows; run scripts/test"]
fn cmake_gets_the_recipe_s_text_as_it_is_and_its_result_moves() {
    let mut windows = Windows::new();
    windows.env.push(("WINEPATH", build_tools()));
    let text = r#"a "b c" & d | %PATH% !x! ^ <é漢> ]=] ${y} e;f \"#;
    let recipe = format!(
        r#"source.path = "app"
        options.text = '{text}'
        [build.cmake]
        before = "set EARLY=seen\ncd ..\ngoto :eof"
        defines = {{ TEXT = "{{{{ text }}}}", WHERE = "{{{{ prefix }}}}/data" }}
        after = 'echo %PREFIX%\bin>"%PREFIX%\run.cmd"'"#
    );
    let project = r#"
        cmake_minimum_required(VERSION 3.20)
        project(app NONE)
        set(out "${CMAKE_BINARY_DIR}/out")
        file(WRITE "${out}/text" "${TEXT}\n$ENV{TEXT}\n$ENV{EARLY} ${CMAKE_GENERATOR}")
        file(WRITE "${out}/app.cmake" "set(DATA \"${WHERE}\")")
        string(REPLACE "/" "\\\\" doubled "${CMAKE_INSTALL_PREFIX}")
        string(TOLOWER "${CMAKE_INSTALL_PREFIX}" small)
        file(WRITE "${out}/app.json" "${doubled} ${small}")
        add_custom_target(made ALL COMMAND "${CMAKE_COMMAND}" -E touch out/made)
        install(DIRECTORY "${out}/" DESTINATION share)"#;
    windows.world.recipe("app", recipe).write("recipes/app/CMakeLists.txt", project);
    let first = windows.identity("app");
    let prefix = windows.path(".forge/app");
    assert_eq!(windows.read(".forge/app/share/text"), format!("{text}\n{text}\nseen Ninja"));
    assert_eq!(windows.read(".forge/app/share/made"), "");
    assert_eq!(windows.read(".forge/app/share/app.cmake"), r#"set(DATA "${CMAKE_CURRENT_LIST_DIR}/../data")"#);
    assert_eq!(windows.read(".forge/app/run.cmd"), format!("{prefix}\\bin\n"));
    let spelled = [r"\\", "/"].map(|separator| prefix.replace('\\', separator));
    assert_eq!(windows.read(".forge/app/share/app.json"), spelled.join(" "));

    windows.env.push(("FORGE_STORE", r"C:\s".to_owned()));
    assert_eq!(windows.identity("app"), first);
    windows.world.write("recipes/app/CMakeLists.txt", "project(app NONE)\nmessage(FATAL_ERROR broken)");
    windows.forge("build app").failure().says("broken").says("the CMake build failed");
}

#[test]
#[ignore = "needs Wine, MinGW and forge.exe; run scripts/test"]
fn msvc_s_environment_reaches_the_build_and_its_key() {
    let mut windows = Windows::new();
    script(&windows, "app", r#"probe env CC INCLUDE SECRET >"%PREFIX%\env.txt""#);
    let [without, _] = windows.identity("app");
    assert!(windows.forge("doctor").success().stdout.contains("Build Tools"));

    // A stand-in for what Visual Studio's installer leaves.
    let install = format!(
        "installer='Program Files (x86)/Microsoft Visual Studio/Installer' bin=VS/VC/Tools/MSVC/14.44.1/bin/HostX64/x64
         mkdir -p \"$installer\" $bin VS/VC/Auxiliary/Build Kits/lib/10.0.1.0/ucrt
         cp '{0}' $bin/cl.exe; cp '{0}' \"$installer/vswhere.exe\"",
        probe().display()
    );
    let drive = windows.wine.drive_c();
    bash(&drive, &install);
    let roots = r"HKLM\SOFTWARE\Wow6432Node\Microsoft\Windows Kits\Installed Roots";
    windows.wine.run(&drive, "reg", &["add", roots, "/v", "KitsRoot10", "/d", r"C:\Kits", "/f"]);
    windows.env.extend([("INCLUDE", r"C:\Mine".to_owned()), ("SECRET", "x".to_owned())]);
    let own = windows.path(".forge/app/include");
    let seen = |include: &str| format!("cl\n{own};{include}\n(unset)\n");
    let [found, _] = windows.identity("app");
    assert_eq!(
        windows.read(".forge/app/env.txt"),
        seen(r"C:\VS\VC\Tools\MSVC\14.44.1\include;C:\Kits\include\10.0.1.0\ucrt")
    );
    assert!(windows.forge("doctor").success().stdout.contains("Version 19.44.35207"));
    windows.world.recipe("new", "requires.msvc = '>=19.50'\nbuild.script = 'rem'");
    windows.forge("build new").failure().says("19.44.35207");

    bash(&drive, "mkdir -p Kits/lib/10.0.2.0/ucrt");
    let [newer_sdk, _] = windows.identity("app");
    let prompt = [("VCINSTALLDIR", r"C:\VS\VC"), ("WINEPATH", r"C:\VS\VC\Tools\MSVC\14.44.1\bin\HostX64\x64")];
    windows.env.extend(prompt.map(|(name, value)| (name, value.to_owned())));
    let [in_prompt, _] = windows.identity("app");
    assert_eq!(windows.read(".forge/app/env.txt"), seen(r"C:\Mine"));
    assert_eq!(std::collections::BTreeSet::from([without, found, newer_sdk, in_prompt]).len(), 4);
}
