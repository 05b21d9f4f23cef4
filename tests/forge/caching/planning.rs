//! `forge plan` and `forge cache key`: what a CI system is told.

use serde_json::{Value, json};

use super::*;
use crate::support::archives::tar_gz;

fn entries(world: &World, arguments: &str) -> Vec<Value> {
    world.forge(&format!("plan {arguments}")).success().json()["include"].as_array().unwrap().clone()
}

/// Builds and pushes an entry by its `args`, as a shell reads them, and gives what was built.
fn work(runner: &World, entry: &Value) -> Vec<String> {
    let ran =
        runner.shell(&format!("forge build --locked --push --json {}", entry["args"].as_str().unwrap())).success();
    assert_eq!(ran.json()[0]["key"], entry["key"]);
    ran.subjects("Building").into_iter().map(str::to_owned).collect()
}

#[test]
fn three_runners_work_through_a_plan_and_build_each_recipe_once() {
    let team = Team::new();
    team.recipe("lib", DICE).recipe("tool", "build.script = 'echo $RANDOM >$PREFIX/tool.txt'");
    team.copier("a", &["lib"]).copier("b", &["lib"]).copier("top", &["a", "b", "c"]);
    team.recipe("c", "needs = ['lib']\nbuild = { tools = ['tool'], script = 'cp $PREFIX/lib.txt $PREFIX/c.txt' }");
    let (plan, runners) = (entries(&team.reader(), "top"), [(); 3].map(|()| team.writer()));
    let outline: Vec<_> = plan.iter().map(|entry| json!([entry["name"], entry["stage"], entry["needs"]])).collect();
    let expected = json!([
        ["lib", 0, []],
        ["tool", 0, []],
        ["a", 1, ["lib"]],
        ["b", 1, ["lib"]],
        ["c", 1, ["lib", "tool"]],
        ["top", 2, ["a", "b", "c"]]
    ]);
    assert_eq!(json!(outline), expected);

    let mut all = Vec::new();
    for stage in 0..3 {
        let now: Vec<_> = plan.iter().filter(|entry| entry["stage"] == stage).collect();
        assert_eq!(entries(&team.reader(), "top --stage 0").len(), now.len());
        std::thread::scope(|scope| {
            let jobs = runners.iter().cycle().skip(stage).zip(now);
            let jobs: Vec<_> = jobs.map(|(runner, entry)| scope.spawn(|| work(runner, entry))).collect();
            all.extend(jobs.into_iter().flat_map(|job| job.join().unwrap()));
        });
    }
    assert_eq!(all, ["lib", "tool", "a", "b", "c", "top"]);
    assert_eq!(team.reader().forge("plan top").success().stdout, "{\"include\":[]}\n");
    cached(&team.reader(), "build top");
}

#[test]
fn recipes_that_were_made_from_different_builds_of_a_need_are_each_cached() {
    let team = Team::new();
    team.recipe("lib", DICE).copier("a", &["lib"]).copier("b", &["lib"]);
    let runners = ["a", "b"].map(|name| (team.writer(), name));
    runners.iter().for_each(|(runner, name)| _ = runner.build(name));
    runners.iter().for_each(|(runner, name)| _ = runner.forge(&format!("push {name}")).success());
    assert_eq!(planned(&team.reader(), ""), [""; 0]);
    cached(&team.reader(), "build a");
    cached(&team.reader(), "build b");
}

#[test]
fn each_entry_of_a_matrix_s_plan_builds_its_own_key() {
    let team = Team::new();
    team.recipe("common", DICE);
    team.recipe(
        "lib",
        "needs = ['common']\noptions = { flavour = 'plain', archs = ['75'], fast = false }\n\
         build.script = 'echo \"$FLAVOUR $ARCHS $FAST\" >$PREFIX/flavour.txt'",
    );
    team.copier("app", &["lib"]);
    team.recipe("ci", "needs = ['app']\noptions.archs = ['89', '90']\nmatrix.flavour = ['plain', \"it's $HOME\"]");
    let plan = entries(&team.reader(), "ci --with fast=true");
    assert_eq!(plan[1]["with"], json!({"archs": ["89", "90"], "fast": true}));
    let runner = team.writer();
    let built: Vec<_> = plan.iter().flat_map(|entry| work(&runner, entry)).collect();
    assert_eq!(built, ["common", "lib", "lib", "app", "app"]);
    cached(&team.reader(), "build ci --matrix --with fast=true");
}

#[test]
fn a_plan_downloads_no_source_and_no_result_and_lists_what_a_test_needs() {
    let (team, origin) = (Team::new(), Server::files([("sdk.tar.gz", tar_gz(&["lib.txt = 1"]))]));
    team.recipe("sdk", source(&origin, "sdk.tar.gz")).recipe("checker", DICE);
    team.recipe("lib", "build.script = 'head -c 300000 /dev/urandom >$PREFIX/large'");
    team.recipe(
        "app",
        "needs = ['lib', 'sdk']\nbuild.script = 'true'\ntest = { tools = ['checker'], script = 'true' }",
    );
    team.source.forge("lock").success();
    team.writer().build("lib --push");
    let directory = team.cache.clone();
    let (cache, before) = (Server::new(move |request| shelf(&directory, request)), origin.requests());
    assert_eq!(planned(team.reader().set("FORGE_CACHE", cache.url("")), "app --locked"), ["sdk", "checker", "app"]);
    let packs: Vec<_> = cache.log().into_iter().filter(|request| request.path().starts_with("/pack-")).collect();
    assert!(matches!(&packs[..], [only] if only.header("range").is_some()), "{packs:?}");
    assert_eq!(origin.requests(), before);
}

#[test]
fn the_key_for_a_ci_system_s_cache_follows_what_the_cache_would_hold() {
    let team = Team::new();
    team.recipe("lib", DICE).copier("app", &["lib"]).recipe("other", DICE);
    let key = |world: &World| world.forge("cache key app").success().stdout;
    let (first, mut world) = (key(&team.writer()), team.reader());
    world.edit("recipes/other.toml", "16", "8").edit("recipes/lib.toml", "build", "# A comment.\nbuild");
    assert_eq!(key(&world), first);
    let keys = [
        first,
        key(world.edit("recipes/lib.toml", "16", "8")),
        key(world.edit("recipes/app.toml", "needs", "test.script = 'true'\nneeds")),
        key(world.set("FORGE_HOST_ID", "another fleet")),
        key(world.set("FORGE_CACHE_KEYS", KeyPair::new(&team.source).public)),
    ];
    assert_eq!(std::collections::HashSet::from(keys).len(), 5);
}
