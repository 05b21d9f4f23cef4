//! What a newcomer types and gets wrong, and the next step that forge gives.

use crate::support::archives::tar_gz;
use crate::support::server::Server;
use crate::world::World;

const APP: &str = "build.script = 'echo 1 >$PREFIX/v'";

#[test]
fn bad_usage_is_answered_with_the_next_step() {
    let world = World::new();
    for (arguments, step) in [
        ("install zlib", "`forge add`"),
        ("clean", "`forge gc`"),
        ("new", "`forge add`"),
        ("init", "--needs"),
        ("biuld", "'build'"),
        ("build", "`forge list`"),
        ("run app argument", "after `--`"),
        ("gc --max-size 50", "a number and a unit"),
        ("cache prune --max-size 50", "a number and a unit"),
    ] {
        let ran = world.forge(arguments).says(step);
        assert_eq!(ran.code, Some(2), "{arguments}");
    }
    assert!(!world.forge("clean").stderr.contains("plan"));
    assert!(!world.forge("key test").stderr.contains("[test]"));
}

#[test]
fn a_command_s_help_describes_its_own_arguments_and_only_names_the_global_ones() {
    let world = World::new();
    for command in crate::manual::commands(&world) {
        let help = world.forge(&format!("{command} --help")).success().stdout;
        assert!(help.contains("--offline") && help.contains("--offline  ") == command.is_empty(), "{help}");
        // clap pads an argument that has no description.
        assert!(!help.lines().any(|line| line.ends_with(' ') && !line.trim().is_empty()), "{help}");
    }
}

#[test]
fn a_recipe_s_file_or_capitals_lead_to_its_name() {
    let world = World::new();
    world.recipe("app", APP);
    for name in ["recipes/app.toml", "app.toml", "App"] {
        world.forge(&format!("build {name}")).failure().says("did you mean `app`?");
    }
    world.forge("build app --with version=2").failure().says("edit it in the recipe");
    assert!(!world.forge("build app --prefix .").failure().stderr.contains("remove"));
}

#[test]
fn a_failing_test_can_be_tried_in_a_shell() {
    let world = World::new();
    world.recipe("app", format!("{APP}\ntest.script = 'grep -q 2 $PREFIX/v'"));
    let ran = world.forge("build app --json").failure().says("`forge shell app`").says("`set -x`");
    assert!(ran.json()[0]["error"].as_str().unwrap().starts_with("the test of `app` failed"));
    world.forge("log app --test").success().says("the test printed nothing");
    world.forge("shell app --failed").failure().says("leave out --failed");
    assert_eq!(world.forge("shell app -- bash -c 'cat $PREFIX/v'").success().stdout, "1\n");
}

#[test]
fn a_recipe_with_no_build_is_said_to_have_no_log() {
    let world = World::new();
    world.recipe("sdk", "").build("sdk");
    world.forge("log sdk").failure().says("has no [build]");
}

#[test]
fn a_fault_that_several_recipes_meet_is_listed_once() {
    let world = World::new();
    world.recipe("lib", "neds = []").recipe("a", "needs = 'lib'").recipe("b", "needs = 'lib'");
    assert_eq!(world.forge("list").failure().stderr.matches("unknown key").count(), 1);
}

#[test]
fn a_command_that_adds_a_pin_says_so() {
    let (world, server) = (World::new(), Server::files([("sdk.tar.gz", tar_gz(&["a = 1"]))]));
    world.recipe("sdk", format!("source.url = '{}'", server.url("sdk.tar.gz")));
    world.forge("why sdk").success().says("Updated lockfile.toml");
    assert!(!world.forge("build sdk").success().stderr.contains("lockfile.toml"));
}

#[test]
fn a_runner_is_told_why_its_cache_gave_nothing() {
    let mut world = World::new();
    let (key, cache) = (world.forge("key new --json").success().json(), world.beside("misspelt"));
    world.set("FORGE_CACHE", cache).set("FORGE_CACHE_KEYS", key["public"].as_str().unwrap()).recipe("app", APP);
    assert!(world.forge("doctor").success().stdout.contains("misspelt does not exist"));
    world.forge("build app").success().says("only if FORGE_HOST_ID is set");
    assert!(!world.forge("build app").success().stderr.contains("FORGE_HOST_ID"));
}

#[test]
fn a_script_in_place_of_cmake_is_one_cause() {
    let world = World::new();
    world.recipe("app", APP).build("app");
    world.recipe("app", "[build.cmake]");
    assert_eq!(world.forge("why app").success().stdout, "app: `script` was removed\n");
}
