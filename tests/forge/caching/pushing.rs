//! What is pushed and when, and what a cold runner then has to fetch.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use super::*;
use crate::support::archives::tar_gz;

#[test]
fn a_later_failure_loses_nothing_that_had_finished() {
    let team = Team::new();
    team.recipe("lib", DICE).recipe("app", "needs = ['lib']\nbuild.script = 'false'");
    team.writer().forge("build app --push").failure().says("Pushed 1 result");
    assert_eq!(planned(&team.reader(), "app"), ["app"]);
}

#[test]
fn a_build_that_pushes_leaves_no_temporary_files() {
    let team = Team::new();
    team.recipe("lib", DICE);
    let world = team.writer();
    world.forge("build lib --push --stop-after 1h").success().says("Pushed 1 result");
    assert_eq!(world.shell("ls -A \"$FORGE_STORE/tmp\"").success().stdout, "");
}

#[test]
fn a_combination_that_the_matrix_excludes_is_pushed_if_it_was_built() {
    let team = Team::new();
    team.recipe("lib", format!("{DICE}\nmatrix = {{ a = [1, 2], b = [1, 2], exclude = [{{ a = 2, b = 2 }}] }}"));
    let world = team.writer();
    world.build("lib --with a=2 --with b=2");
    world.forge("push --with a=2 --with b=2").success().says("Pushed 1 result");
}

#[test]
fn a_failed_push_names_what_was_not_saved_and_leaves_the_prefix() {
    let team = Team::new();
    team.recipe("lib", DICE).copier("app", &["lib"]).recipe("unbuilt", DICE);
    let read_only = Server::new(|request| Response::status(if request.method == "PUT" { 405 } else { 404 }));
    let mut world = team.writer();
    world.set("FORGE_CACHE", format!("{}\n{}", read_only.url("cache"), team.cache.display()));
    for command in ["build app --push", "push app --json"] {
        let ran = world.forge(command).failure().says(&read_only.url("cache"));
        let errors: String = ran.stderr.lines().filter(|line| line.starts_with("error: could not push")).collect();
        assert!(errors.contains("app") && errors.contains("lib") && !ran.stdout.is_empty(), "{}", ran.stderr);
    }
    let failed = world.forge("push app --json").failure().json()["failed"].take();
    assert!(failed[0]["results"][0].is_string() && !failed[0]["reason"].as_str().unwrap().contains("hint"));
    assert_eq!(world.read(".forge/app/app.txt"), world.read(".forge/app/lib.txt"));
    cached(&team.reader(), "build app");

    world.set("FORGE_CACHE", &team.cache).forge("push unbuilt").failure().says("not built here");
    assert_eq!(world.forge("push --json").success().json()["present"], serde_json::json!(["app", "lib"]));
}

#[test]
fn a_resumed_result_and_what_is_built_on_it_are_pushed_only_on_request() {
    let team = Team::new();
    team.recipe("lib", "build.script = 'echo 1 >$PREFIX/lib.txt; false'").copier("app", &["lib"]);
    let world = team.writer();
    world.forge("build app").failure();
    world.edit("recipes/lib.toml", "false", "true");
    team.source.edit("recipes/lib.toml", "false", "true");
    for command in ["build app --resume --push", "push app"] {
        world.forge(command).success().says("held back app, lib: from a resumed build");
        assert!(team.objects("").is_empty());
    }
    world.forge("push app --resumed").success();
    cached(&team.reader(), "build app");
    assert_eq!(world.forge("build app --clean").success().subjects("Building"), ["lib"]);
}

#[test]
fn a_passed_test_travels_so_that_a_cold_runner_fetches_only_the_prefix() {
    let files = ["tool", "checker", "app"].map(|name| (name.to_owned() + ".tar.gz", tar_gz(&[&format!("{name} = 1")])));
    let (team, origin) = (Team::new(), Server::files(files));
    team.recipe("tool", source(&origin, "tool.tar.gz")).recipe("checker", source(&origin, "checker.tar.gz"));
    let steps = "build = { tools = ['tool'], script = 'cat app $TOOLS/tool >$PREFIX/app' }\n\
                 test = { tools = ['checker'], script = 'test -s $TOOLS/checker' }";
    team.recipe("app", source(&origin, "app.tar.gz") + steps);
    team.source.forge("lock").success();
    assert_eq!(team.writer().forge("build app --push").success().subjects("Testing"), ["app"]);

    let before = origin.requests();
    let ran = cached(&team.reader(), "build app");
    assert!(ran.subjects("Restoring").iter().all(|name| *name == "app"), "{}", ran.stderr);
    assert_eq!((ran.subjects("Testing").len(), origin.requests()), (0, before));
    team.source.edit("recipes/app.toml", "test -s", "test -f");
    assert_eq!(cached(&team.reader(), "build app").subjects("Testing"), ["app"]);
}

/// The cache answers no request for a record until all 30 have come, and likewise for the packs.
/// So a runner that waited for any answer before it asked the next question would be caught.
#[test]
fn a_chain_of_30_cached_recipes_takes_two_round_trips() {
    const RECIPES: usize = 30;
    let team = Team::new();
    for number in 0..RECIPES {
        let needs = Vec::from_iter(number.checked_sub(1).map(|below| format!("r{below}")));
        team.recipe(&format!("r{number}"), format!("needs = {needs:?}\nbuild.script = 'touch $PREFIX/{number}'"));
    }
    team.writer().build("r29 --push");

    let (directory, gate) = (team.cache.clone(), Arc::new((Mutex::new(([0; 2], false)), Condvar::new())));
    let shared = gate.clone();
    let server = Server::new(move |request| {
        if let Some(kind) = ["/record-", "/pack-"].iter().position(|start| request.path().starts_with(start)) {
            let mut state = shared.0.lock();
            state.0[kind] += 1;
            shared.1.notify_all();
            let is_shut = |(come, gave_up): &mut ([usize; 2], bool)| come[kind] < RECIPES && !*gave_up;
            let waited = shared.1.wait_while_for(&mut state, is_shut, Duration::from_secs(30));
            state.1 |= waited.timed_out();
        }
        std::thread::sleep(Duration::from_millis(50));
        shelf(&directory, request)
    });
    let mut cold = team.reader();
    cached(cold.set("FORGE_CACHE", server.url("")).set("FORGE_HTTP_TIMEOUT", "60"), "build r29");
    assert_eq!(*gate.0.lock(), ([RECIPES; 2], false));
    assert_eq!(server.requests(), 2 * RECIPES + 1);
    cached(&cold, "build r29");
    assert_eq!(server.requests(), 2 * RECIPES + 1);
}
