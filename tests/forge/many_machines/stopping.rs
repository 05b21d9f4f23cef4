//! What a build has compiled outlives it, however it ends.

use std::os::unix::process::ExitStatusExt;

use super::*;
use crate::support::server::{Response, Server};

const SAVED: &str = "Saved the compiler cache of app";

fn half_way(runner: &World, flags: &str) -> Running {
    let mut running = Running::start(runner, &format!("build app --jobs 3 {flags}"));
    running.reach("| half-way");
    running
}

/// A machine that has fetched the compiler cache, and compiled nothing.
fn with_compiler_cache(fleet: &Fleet) -> World {
    let reader = fleet.runner();
    reader
        .edit("recipes/app.toml", "after = 'true'", "before = 'touch $PREFIX/file; exit'")
        .forge("build app")
        .success();
    reader
}

#[track_caller]
fn assert_first_half_is_kept(fleet: &Fleet) {
    let next = fleet.runner();
    assert_eq!(counts(&next.forge("build app --jobs 2").success()), [[FILES, OBJECTS - FILES]]);
    assert_works(&next, 2 * FILES);
}

#[test]
#[ignore = "needs ccache, cmake and ninja; run scripts/test"]
fn a_signal_saves_what_is_compiled_and_then_ends_forge_as_it_would_have() {
    for (name, number) in [("TERM", 15), ("INT", 2)] {
        let fleet = Fleet::new();
        let runner = fleet.runner();
        let running = half_way(&runner, "--push");
        // `timeout` sends two.
        running.signal(name);
        running.signal("TERM");
        let (status, ran) = running.finish();
        // A shell has its background jobs ignore SIGINT, and so may whatever started the tests.
        assert!([Some(number), Some(15)].contains(&status.signal()), "{status}");
        ran.says(SAVED);
        assert_first_half_is_kept(&fleet);
    }
}

#[test]
#[ignore = "needs ccache, cmake and ninja; run scripts/test"]
fn a_build_that_is_killed_loses_only_what_came_after_its_last_save() {
    let fleet = Fleet::new();
    let mut runner = fleet.runner();
    runner.set("FORGE_SAVE_EVERY", "200ms");
    let mut running = half_way(&runner, "--push");
    let entries =
        |world: &World| world.shell(r#"find "$FORGE_STORE" -path '*/entries/?/*[RM]' | wc -l"#).success().stdout;
    let is_saved = || entries(&with_compiler_cache(&fleet)) == entries(&runner);
    wait_until("the cache has every entry", is_saved);
    running.process.kill().unwrap();
    running.finish().1.says(SAVED);
    assert_first_half_is_kept(&fleet);
}

#[test]
#[ignore = "needs ccache, cmake and ninja; run scripts/test"]
fn a_later_push_sends_what_a_killed_build_left() {
    let fleet = Fleet::new();
    let runner = fleet.runner();
    drop(half_way(&runner, ""));
    runner.forge("push").success().says(SAVED);
    assert!(!runner.forge("push").success().stderr.contains(SAVED));
    assert_first_half_is_kept(&fleet);
}

#[test]
#[ignore = "needs ccache, cmake and ninja; run scripts/test"]
fn stop_after_saves_the_work_and_exits_with_75() {
    // On a busy machine, the time may be up before the build is half-way.
    for seconds in [4, 16, 64] {
        let fleet = Fleet::new();
        let ran = fleet.runner().forge(&format!("build app --jobs 3 --push --verbose --stop-after {seconds}s"));
        assert_eq!((ran.code, &*ran.stdout), (Some(75), ""), "{}", ran.stderr);
        if ran.says("on any runner goes on").stderr.split_once("Stopping").unwrap().0.contains("| half-way") {
            return assert_first_half_is_kept(&fleet);
        }
    }
    panic!("the build never came half-way");
}

#[test]
fn stop_after_ends_the_jobs_and_changes_nothing_for_a_build_that_is_in_time() {
    let world = World::new();
    let word = format!("3600.{}", std::process::id());
    world.recipe("slow", format!("build.script = 'sleep {word}'")).recipe("quick", "build.script = 'touch $PREFIX/a'");
    assert_eq!(world.forge("build slow --stop-after 1s").says("--resume goes on").code, Some(75));
    wait_until("the job is gone", || processes_with(&word).is_empty());
    assert!(world.build("quick --stop-after 1h").join("a").exists());
}

#[test]
#[ignore = "needs ccache, cmake and ninja; run scripts/test"]
fn a_cache_that_hangs_does_not_keep_forge_from_ending() {
    let (mut fleet, (release, released)) = (Fleet::new(), std::sync::mpsc::channel::<()>());
    let released = parking_lot::Mutex::new(released);
    let server = Server::new(move |request| {
        (request.method == "PUT").then(|| released.lock().recv());
        Response::status(404)
    });
    fleet.cache = server.url("/");
    let mut runner = fleet.runner();
    runner.set("FORGE_HTTP_PATIENCE", "600");
    let running = half_way(&runner, "--push");
    running.signal("TERM");
    let (status, ran) = running.finish();
    drop(release);
    assert_eq!(status.signal(), Some(15));
    ran.says("no time to finish the last push");
}

#[test]
#[ignore = "needs ccache, cmake and ninja; run scripts/test"]
fn a_new_commit_on_a_cold_runner_compiles_and_sends_only_what_changed() {
    let fleet = Fleet::new();
    assert_eq!(counts(&fleet.runner().forge("build app --push -j2").success()), [[0, OBJECTS]]);
    fleet.source.edit("code/late/3.c", "return 1", "return 5");
    let second = fleet.runner();
    assert_eq!(counts(&second.forge("build app --push -j2").success()), [[OBJECTS - 1, 1]]);
    assert_works(&second, 2 * FILES + 4);
    let sent_twice = r#"cat "$FORGE_STORE"/*/*/taken/* | sort | uniq -d"#;
    assert_eq!(with_compiler_cache(&fleet).shell(sent_twice).success().stdout, "");

    fleet.source.edit("code/early/0.c", "return 1", "return 2");
    assert_eq!(counts(&fleet.runner().forge("build app -j2").success()), [[OBJECTS - 1, 1]]);
}

#[test]
#[ignore = "needs ccache, cmake and ninja; run scripts/test"]
fn a_cache_that_is_added_later_gets_the_earlier_objects_too() {
    let mut fleet = Fleet::new();
    fleet.runner().forge("build app --push -j2").success();
    let added = fleet.source.beside("added").display().to_string();
    fleet.cache = format!("{},{added}", fleet.cache);
    fleet.source.edit("code/late/3.c", "return 1", "return 5");
    fleet.runner().forge("build app --push -j2").success();

    fleet.cache = added;
    fleet.source.edit("code/late/3.c", "return 5", "return 6");
    let ran = fleet.runner().forge("build app -j2").success();
    assert_eq!((counts(&ran), ran.stderr.contains("warning")), (vec![[OBJECTS - 1, 1]], false), "{}", ran.stderr);
}

#[test]
#[ignore = "needs ccache, cmake and ninja; run scripts/test"]
fn work_that_no_cache_may_have_is_warned_of_at_the_start() {
    let fleet = Fleet::new();
    let ran = fleet.runner().unset("FORGE_HOST_ID").forge("build app --push --stop-after 1h -j2").success();
    ran.says("the objects of `app` would reach no other machine");
}

#[test]
#[ignore = "needs ccache; run scripts/test"]
fn what_a_resumed_build_compiled_does_not_mislead_a_clean_one() {
    let fleet = Fleet::new();
    let script = "[ $JOBS != 1 ]; cc -Ifirst -Isecond -c main.c; mkdir $PREFIX/bin; cc main.o -o $PREFIX/bin/app";
    fleet.source.write("code/first/number.h", "#define NUMBER 1\n").write("code/second/number.h", "#define NUMBER 2\n");
    fleet
        .source
        .write("code/main.c", "#include <number.h>\n#include <stdio.h>\nint main() { printf(\"%d\", NUMBER); }");
    fleet.source.recipe("app", format!("source.path = '../code'\n[build]\nccache = true\nscript = '{script}'"));
    let (resumed, clean) = (fleet.runner(), fleet.runner());
    resumed.forge("build app -j1").failure();
    resumed.forge("shell app --failed -- rm first/number.h").success();
    resumed.forge("build app --resume --push -j2").success().says(SAVED);
    assert_works(&resumed, 2);
    clean.forge("build app -j2").success();
    assert_works(&clean, 1);
}

#[test]
#[ignore = "needs ccache; run scripts/test"]
fn the_objects_of_a_restricted_variant_do_not_go_with_an_open_one_s() {
    let fleet = Fleet::new();
    let build = "[build]\nccache = true\nenv.FILE = '{{ 1 if vendor else 0 }}'\nscript = 'cc -c early/$FILE.c -o $PREFIX/app.o'";
    let restricted = "[when.vendor]\nredistributable = false";
    fleet.source.recipe("app", format!("source.path = '../code'\noptions.vendor = false\n{build}\n{restricted}"));
    let (maker, stranger) = (fleet.runner(), fleet.runner());
    maker.forge("build app --with vendor=true --push").success();
    maker.forge("build app --push").success().says(SAVED);
    stranger.edit("recipes/app.toml", "1 if vendor else 0", "1");
    assert_eq!(counts(&stranger.forge("build app").success()), [[0, 1]]);
}
