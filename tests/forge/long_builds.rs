//! Builds that fail, are stopped or run out of memory, and going on from there.

use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal};

use crate::world::World;

/// Counts its runs in `$BUILD`, and leaves a file in the prefix before it gets to END.
const APP: &str = "needs = ['lib']\nbuild.script = '''\n\
                   echo run >>$BUILD/runs\n[[ -e $PREFIX/early ]] || cat $PREFIX/lib $BUILD/runs >$PREFIX/early\n\
                   END\ncp $BUILD/runs $PREFIX/runs'''";

fn world(end: &str) -> World {
    let world = World::new().unprivileged();
    world.recipe("lib", "build.script = 'echo lib >$PREFIX/lib'").recipe("app", APP.replace("END", end));
    world
}

#[track_caller]
fn assert_resumes(world: &World, flags: &str) {
    assert_eq!(world.forge(&format!("build app --resume {flags}")).success().subjects("Resuming"), ["app"]);
    assert_eq!([world.read(".forge/app/early"), world.read(".forge/app/runs")], ["lib\nrun\n", "run\nrun\n"]);
    world.forge(&format!("shell app --failed {flags}")).failure().says("has no failed build");
}

fn a_mended_script_goes_on(flags: &str) {
    let world = world("false");
    world.forge(&format!("build app {flags}")).failure().says("--resume");
    world.edit("recipes/app.toml", "false", "true");
    world.forge("gc --max-size 1GiB").success();
    assert_resumes(&world, flags);
    world.forge(&format!("build app {flags}")).success().says("whose build was resumed");
    world.forge(&format!("build app --check --resume {flags}")).failure().says("differs in 1 file:\n  runs");
    world.recipe("top", "needs = 'app'\nbuild.script = 'cp $PREFIX/runs $PREFIX/seen'");
    let (twice, once) = ("run\nrun\n", "run\n");
    for (request, built, seen) in
        [("top", 1, twice), ("app --clean", 1, twice), ("top", 1, once), ("top --clean", 0, once)]
    {
        let ran = world.forge(&format!("build {request} {flags}")).success();
        assert_eq!((ran.subjects("Building").len(), &*world.read(".forge/top/seen")), (built, seen));
    }
}

#[test]
fn a_resumed_result_stays_away_after_a_clean_build_has_failed() {
    let world = world("[[ $(wc -l <$BUILD/runs) == 2 ]]");
    world.forge("build app").failure();
    assert_resumes(&world, "");
    world.forge("build app --clean").failure();
    assert_eq!(world.forge("build app").failure().subjects("Building"), ["app"]);
}

#[test]
fn a_mended_script_goes_on_without_namespaces() {
    a_mended_script_goes_on("--no-sandbox");
}

#[test]
fn a_mended_script_goes_on_under_the_overlay() {
    crate::needs_namespaces!();
    a_mended_script_goes_on("");
}

#[test]
fn a_shell_in_a_failed_build_can_mend_it() {
    let world = world("test -e mended");
    world.forge("build app").failure();
    let visit = world.forge("shell app --failed -- bash -c 'cat $PREFIX/early; touch mended'").success();
    assert_eq!(visit.stdout, "lib\nrun\n");
    assert_resumes(&world, "");
}

#[test]
fn a_build_starts_over_unless_it_is_resumed_with_the_same_inputs() {
    let world = world("false");
    world.forge("build app").failure();
    world.forge("build app").failure();
    assert_eq!(world.forge("shell app --failed -- bash -c 'cat $BUILD/runs'").success().stdout, "run\n");
    world.edit("recipes/lib.toml", "echo lib", "echo new").edit("recipes/app.toml", "false", "true");
    world.forge("build app --resume").success().says("no stopped build has these sources");
    assert_eq!([world.read(".forge/app/early"), world.read(".forge/app/runs")], ["new\nrun\n", "run\n"]);
}

/// Ninja gives each command a process group of its own, as `set -m` does.
fn everything_stops_and_goes_on(flags: &str) {
    for signal in [Signal::INT, Signal::KILL] {
        let world = world("");
        let name = format!("worker-of-{}", world.project.display());
        let work = format!("(set -m; (trap '' INT TERM; echo working; exec -a {name} sleep 300) & wait)");
        world.recipe("app", APP.replace("END", &format!("[[ -e stopped ]] || {{ touch stopped; {work}; }}")));
        let mut command = world.command(&format!("build app --verbose {flags}"));
        // A shell ignores SIGINT for what it starts in the background, which these tests may be.
        let heed_interrupts = || {
            // SAFETY: the default action is no handler.
            unsafe { libc::signal(libc::SIGINT, libc::SIG_DFL) };
            Ok(())
        };
        // SAFETY: `signal` may be called between fork and exec.
        unsafe { command.pre_exec(heed_interrupts) };
        let mut forge = command.process_group(0).stderr(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(forge.stderr.take().unwrap()).lines();
        assert!(lines.any(|line| line.unwrap().ends_with("working")));
        wait_until(|| is_running(&name));

        rustix::process::kill_process_group(Pid::from_child(&forge), signal).unwrap();
        assert!(!forge.wait().unwrap().success());
        wait_until(|| !is_running(&name));
        assert_resumes(&world, flags);
    }
}

fn is_running(name: &str) -> bool {
    let command = |process: std::fs::DirEntry| std::fs::read(process.path().join("cmdline")).ok();
    std::fs::read_dir("/proc").unwrap().flatten().filter_map(command).any(|line| line.starts_with(name.as_bytes()))
}

/// The limit allows for a busy machine; scripts/real-ort measures the real delay.
#[track_caller]
fn wait_until(condition: impl Fn() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < Duration::from_secs(20), "it did not happen");
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[test]
fn everything_stops_with_forge_and_goes_on_without_namespaces() {
    everything_stops_and_goes_on("--no-sandbox");
}

#[test]
fn everything_stops_with_forge_and_goes_on_under_the_overlay() {
    crate::needs_namespaces!();
    everything_stops_and_goes_on("");
}

#[test]
fn an_object_that_a_killed_assembler_left_empty_is_made_again() {
    let world =
        world("[[ -e tried ]] || { touch tried cut.o; echo code >whole.o; false; }; [[ ! -e cut.o && -e whole.o ]]");
    world.forge("build app").failure();
    assert_resumes(&world, "");
}

#[test]
#[ignore = "needs cmake and ninja; run scripts/test"]
fn a_resumed_cmake_build_keeps_its_objects_and_forgets_a_dropped_define() {
    let world = World::new();
    world.recipe("app", "source = [{ path = '../code' }]\n[build.cmake]\ndefines.WRONG = true");
    world.write("code/main.c", "int main() {}").write(
        "code/CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.20)\nproject(app C)\nadd_executable(app main.c)\ninstall(TARGETS app)\n\
         if(WRONG)\ninstall(FILES absent DESTINATION .)\nendif()",
    );
    world.forge("build app --verbose").failure().says("Building C object");
    world.edit("recipes/app.toml", "defines.WRONG = true", "");
    world.forge("build app --resume --verbose").success().says("no work to do");
}

#[test]
fn a_resumed_result_is_pushed_only_on_request() {
    let mut world = world("test -e tried || { touch tried; false; }");
    let key = world.forge("key new --json").success().json();
    world.write("forge.toml", format!("[[cache]]\nurl = {:?}\nkeys = [{}]", world.beside("cache"), key["public"]));
    world.set("FORGE_HOST_ID", "fleet").set("FORGE_SIGNING_KEY", key["secret"].as_str().unwrap());
    let elsewhere = || world.second_machine("other").set("FORGE_HOST_ID", "fleet").forge("build app");
    world.forge("build app --push").failure();
    world.forge("build app --push --resume").success().says("from a resumed build");
    assert_eq!(elsewhere().failure().subjects("Building"), ["app"]);
    world.forge("push app --resumed").success();
    assert!(elsewhere().success().subjects("Building").is_empty());
}

#[test]
fn jobs_are_as_many_as_fit_in_memory() {
    for (each, jobs) in [("1MiB", "6 6\n"), ("1000TiB", "1 1\n")] {
        let world = World::new();
        let script = "echo $JOBS $CMAKE_BUILD_PARALLEL_LEVEL >$PREFIX/jobs";
        world.recipe("app", format!("[build]\nmemory-per-job = '{each}'\nscript = '{script}'")).build("app --jobs 6");
        assert_eq!(world.read(".forge/app/jobs"), jobs);
    }
}

/// The kernel ends a process for its memory with SIGKILL, and tells it nothing more.
#[test]
fn a_compiler_that_is_killed_is_reported_as_short_of_memory() {
    let compiler = "printf '#!/bin/sh\\nkill -9 $$' >cc1; chmod +x cc1; touch a.c";
    for command in ["gcc -B. -c a.c", "./cc1", "make -f - <<<'all: ; ./cc1'"] {
        let world = World::new();
        world.recipe("app", format!("build.script = '''\n{compiler}\n{command}\n'''"));
        world.forge("build app --jobs 3").failure().says("lack of memory").says("JOBS=3").says("memory-per-job");
    }
    let world = World::new();
    let ordinary = world.recipe("app", "build.script = 'gcc -c absent.c'").forge("build app").failure();
    assert!(!ordinary.stderr.contains("memory"), "{}", ordinary.stderr);
}
