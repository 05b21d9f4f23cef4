//! One long build on several machines: saving its work, slicing it, and running it elsewhere.

mod action;
mod remotes;
mod slices;
mod slurm;
mod stopping;

use std::io::{BufRead, BufReader, Lines, Read};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStderr, ExitStatus, Stdio};

use crate::world::{Ran, World};

/// Of each of the two libraries.
const FILES: usize = 8;
const OBJECTS: usize = 2 * FILES + 1;

const APP: &str = "source = [{ path = '../code' }]\n[build]\nccache = true\n[build.cmake]\nafter = 'true'\n";

/// With `--jobs 3`, which is in no key, the build hangs between its two libraries.
const PROJECT: &str = r#"cmake_minimum_required(VERSION 3.20)
project(app C ASM)
file(GLOB early early/*.c)
file(GLOB late late/*.c)
add_library(early STATIC ${early})
add_library(late STATIC ${late})
add_library(unwanted EXCLUDE_FROM_ALL "never built.c")
if("$ENV{JOBS}" STREQUAL 3)
  add_custom_target(gate COMMAND echo half-way COMMAND sleep 3600 DEPENDS early USES_TERMINAL)
  add_dependencies(late gate)
endif()
add_executable(app "the main.c" plain.S)
target_link_libraries(app late early)
install(TARGETS app)
"#;

/// A CMake project of [`OBJECTS`] C files and one of assembly, a signing key and a cache.
struct Fleet {
    source: World,
    cache: String,
    key: serde_json::Value,
}

impl Fleet {
    fn new() -> Self {
        let source = World::new();
        source.recipe("app", APP).write("code/CMakeLists.txt", PROJECT).write("code/never built.c", "#error no");
        source.write("code/plain.S", ".section .note.GNU-stack, \"\", %progbits\n");
        let mut sum = String::new();
        for (library, index) in ["early", "late"].into_iter().flat_map(|it| (0..FILES).map(move |index| (it, index))) {
            source.write(format!("code/{library}/{index}.c"), format!("int {library}{index}(void) {{ return 1; }}\n"));
            sum += &format!("int {library}{index}(void); sum += {library}{index}();\n");
        }
        source.write(
            "code/the main.c",
            format!("int printf(const char*, ...);\nint main() {{ int sum = 0; {sum} printf(\"%d\", sum); }}"),
        );
        let key = source.forge("key new --json").success().json();
        Self { cache: source.beside("cache").display().to_string(), source, key }
    }

    /// A machine with an empty store.
    fn runner(&self) -> World {
        let mut world = self.source.second_machine("runner");
        world.set("FORGE_CACHE", &self.cache).set("FORGE_HOST_ID", "fleet");
        world.set("FORGE_SIGNING_KEY", self.key["secret"].as_str().unwrap());
        world
    }
}

/// The hits and misses of each ccache line.
fn counts(ran: &Ran) -> Vec<[usize; 2]> {
    let lines = ran.stderr.lines().filter_map(|line| Some(line.split_once("(ccache: ")?.1));
    let numbers = |line: &str| Vec::from_iter(line.split(' ').filter_map(|word| word.parse().ok()));
    lines.map(|line| numbers(line).try_into().unwrap()).collect()
}

/// The program that a build installed prints how many functions it has.
#[track_caller]
fn assert_works(world: &World, expected: usize) {
    assert_eq!(world.shell(".forge/app/bin/app").success().stdout, expected.to_string());
}

fn forge_of(world: &World) -> PathBuf {
    PathBuf::from(world.command("").get_program())
}

/// The processes whose command line holds `word`.
fn processes_with(word: &str) -> Vec<PathBuf> {
    let all = fs_err::read_dir("/proc").unwrap().flatten().map(|entry| entry.path());
    let has_word = |process: &Path| {
        std::fs::read(process.join("cmdline")).is_ok_and(|it| String::from_utf8_lossy(&it).contains(word))
    };
    all.filter(|process| has_word(process)).collect()
}

#[track_caller]
fn wait_until(what: &str, is_so: impl Fn() -> bool) {
    let started = std::time::Instant::now();
    while !is_so() {
        assert!(started.elapsed().as_secs() < 120, "it never came about that {what}");
        std::thread::sleep(std::time::Duration::from_millis(50));
    }
}

/// A forge that is running with `--verbose`. It is killed when dropped.
struct Running {
    process: Child,
    lines: Lines<BufReader<ChildStderr>>,
    said: String,
}

impl Running {
    fn start(world: &World, arguments: &str) -> Self {
        let mut command = world.command(&format!("{arguments} --verbose"));
        let mut process = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        Self { lines: BufReader::new(process.stderr.take().unwrap()).lines(), process, said: String::new() }
    }

    /// Reads on until a line ends with `text`, or has it before a bracket.
    #[track_caller]
    fn reach(&mut self, text: &str) -> String {
        for line in self.lines.by_ref().map(Result::unwrap) {
            self.said += &format!("{line}\n");
            if line.ends_with(text) || line.contains(&format!("{text} (")) {
                return line;
            }
        }
        panic!("it ended with no `{text}`:\n{}", self.said);
    }

    fn signal(&self, name: &str) {
        duct::cmd!("bash", "-c", format!("kill -{name} {}", self.process.id())).run().unwrap();
    }

    fn finish(mut self) -> (ExitStatus, Ran) {
        let rest: String = self.lines.by_ref().map(|line| line.unwrap() + "\n").collect();
        let mut stdout = String::new();
        self.process.stdout.take().unwrap().read_to_string(&mut stdout).unwrap();
        let status = self.process.wait().unwrap();
        (status, Ran { code: status.code(), stdout, stderr: format!("{}{rest}", self.said) })
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.process.kill().ok();
        self.process.wait().ok();
    }
}
