//! forge.exe, which `scripts/windows` builds, under Wine.

mod building;
mod rules;
mod sources;
mod using;

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::material::{bash, material};
use crate::support::wine::{Wine, windows_path};
use crate::world::{Ran, World};

/// `probe print A...` and `probe env NAME...` print a line for each; `probe exit N` exits; `probe lock FILE`
/// writes FILE and lives on, keeping others from removing it. It also answers as `cl` and `vswhere`.
const PROBE: &str = r#"
#include <windows.h>
#include <stdio.h>
int wmain(int count, wchar_t **words) {
    char text[32768];
    if (count < 3) return fputs("Microsoft (R) C/C++ Optimizing Compiler Version 19.44.35207 for x64\n", stderr), 2;
    if (words[1][0] == '-') return puts("installationName: VisualStudio/17\ninstallationPath: C:\\VS\ninstallationVersion: 17.14") < 0;
    if (words[1][1] == 'x') return _wtoi(words[2]);
    if (words[1][0] == 'l') {
        DWORD written;
        WriteFile(CreateFileW(words[2], GENERIC_WRITE, FILE_SHARE_READ, 0, CREATE_ALWAYS, 0, 0), "x", 1, &written, 0);
        Sleep(120000);
    }
    for (int i = 2; i < count; i++) {
        wchar_t *word = words[1][0] == 'e' ? _wgetenv(words[i]) : words[i];
        WideCharToMultiByte(CP_UTF8, 0, word ? word : L"(unset)", -1, text, sizeof text, 0, 0);
        puts(text);
    }
    return 0;
}"#;

fn probe() -> PathBuf {
    let staged = material(&format!("probe-{}", &blake3::hash(PROBE.as_bytes()).to_hex()[..8]), |directory| {
        fs_err::write(directory.join("probe.c"), PROBE).unwrap();
        bash(directory, "x86_64-w64-mingw32-gcc -municode -s probe.c -o probe.exe");
    });
    staged.join("probe.exe")
}

/// A Windows machine. Its project is `world`'s, and its store is its own, on `C:`.
struct Windows {
    wine: Wine,
    world: World,
    env: Vec<(&'static str, String)>,
}

impl Windows {
    /// The project has the recipe `probe`.
    fn new() -> Self {
        Self::around(World::named("my project & é"))
    }

    fn around(world: World) -> Self {
        world.write("recipes/probe.exe", fs_err::read(probe()).unwrap());
        world.recipe("probe", "source = { path = 'probe.exe', unpack = false, into = 'bin' }");
        Self { wine: Wine::start(), world, env: vec![("FORGE_STORE", r"C:\forge store".to_owned())] }
    }

    fn store(&self) -> PathBuf {
        self.wine.drive_c().join("forge store")
    }

    fn command(&self, arguments: &str) -> Command {
        let target = Path::new(env!("CARGO_BIN_EXE_forge")).ancestors().nth(2).unwrap();
        let program = target.join("x86_64-pc-windows-gnu/debug/forge.exe");
        assert!(program.exists(), "run scripts/windows first");
        let mut command = self.wine.command(program);
        command.args(shlex::split(arguments).unwrap()).current_dir(&self.world.project).envs(self.env.clone());
        command
    }

    /// What it prints has LF endings.
    fn forge(&self, arguments: &str) -> Ran {
        let ran = Ran::of(self.command(arguments).output().unwrap());
        Ran { stdout: ran.stdout.replace("\r\n", "\n"), ..ran }
    }

    fn identity(&self, arguments: &str) -> [String; 2] {
        self.forge(&format!("build --json {arguments}")).success().identity()
    }

    /// A path in the project, as Windows writes it.
    fn path(&self, path: &str) -> String {
        windows_path(self.world.project.join(path))
    }

    fn read(&self, path: &str) -> String {
        self.world.read(path).replace("\r\n", "\n")
    }
}

/// For what another process does, and tells nobody.
#[track_caller]
fn wait_until(mut done: impl FnMut() -> bool) {
    let is_done = |_| done() || (std::thread::sleep(std::time::Duration::from_millis(100)), false).1;
    assert!((0..600).any(is_done), "it did not happen within a minute");
}
