//! Builds need not be deterministic, and a prefix never mixes two builds of one recipe.

use super::*;
use crate::support::archives::tar_gz;

#[track_caller]
fn assert_one_build(world: &World, prefix: &str, copiers: &[&str]) -> String {
    let lib = world.read(format!(".forge/{prefix}/lib.txt"));
    copiers.iter().for_each(|name| assert_eq!(world.read(format!(".forge/{prefix}/{name}.txt")), lib));
    lib
}

/// A machine that has built `lib` for itself, and has the cache from now on.
fn with_its_own_lib(team: &Team) -> World {
    let mut world = team.writer();
    world.unset("FORGE_CACHE").build("lib");
    world.set("FORGE_CACHE", &team.cache);
    world
}

#[test]
fn a_prefix_takes_the_need_that_its_dependents_were_built_against() {
    let team = Team::new();
    team.recipe("lib", DICE).copier("mid", &["lib"]).copier("app", &["mid"]);
    let (first, second) = (team.writer(), with_its_own_lib(&team));
    first.build("app --push");
    let own = second.read(".forge/lib/lib.txt");
    for _ in 0..2 {
        cached(&second, "build app");
        assert_eq!(assert_one_build(&second, "app", &["mid", "app"]), first.read(".forge/app/lib.txt"));
    }
    cached(&second, "build lib");
    assert_eq!(second.read(".forge/lib/lib.txt"), own);
}

#[test]
fn a_need_whose_record_lost_the_race_is_found_by_its_dependent_s() {
    let team = Team::new();
    team.recipe("lib", DICE).recipe("mid", "needs = ['lib']\nbuild.script = 'echo same >$PREFIX/mid.txt'");
    team.copier("app", &["mid"]);
    let mut late = with_its_own_lib(&team);
    late.unset("FORGE_CACHE").build("app");
    team.writer().build("mid --push");
    late.set("FORGE_CACHE", &team.cache).forge("push app").success();

    let cold = team.reader();
    cached(&cold, "build app");
    assert_eq!(assert_one_build(&cold, "app", &["app"]), late.read(".forge/lib/lib.txt"));
}

#[test]
fn a_diamond_whose_sides_disagree_rebuilds_one_side_once_for_everybody() {
    let team = Team::new();
    team.recipe("lib", DICE).copier("left", &["lib"]).copier("right", &["lib"]).copier("top", &["left", "right"]);
    team.recipe("both", "needs = ['left', 'right']");
    let second = with_its_own_lib(&team);
    team.writer().build("left --push");
    second.build("right --push");

    let third = team.writer();
    assert_eq!(built(&third, "build top --push"), ["left", "top"]);
    let lib = assert_one_build(&third, "top", &["left", "right", "top"]);
    for (root, copiers) in [("top", &["left", "right", "top"][..]), ("both", &["left", "right"])] {
        let cold = team.reader();
        cached(&cold, &format!("build {root}"));
        assert_eq!(assert_one_build(&cold, root, copiers), lib);
    }
}

#[test]
fn an_evicted_need_is_rebuilt_with_its_dependents_and_their_tools_are_pushed() {
    let team = Team::new();
    team.recipe("lib", DICE).recipe("tool", "build.script = 'echo 1 >$PREFIX/tool.txt'");
    team.recipe("app", "needs = ['lib']\nbuild = { tools = ['tool'], script = 'cp $PREFIX/lib.txt $PREFIX/app.txt' }");
    team.writer().build("app --push");
    team.evict("lib");
    team.evict("tool");
    assert_eq!(planned(&team.reader(), "app"), ["lib", "tool", "app"]);

    let second = team.writer();
    let ran = second.forge("build app --push").success().says("is gone").says("against another build of lib");
    assert_eq!(ran.subjects("Building"), ["app", "lib", "tool"]);
    let cold = team.reader();
    cached(&cold, "build app tool");
    assert_eq!(assert_one_build(&cold, "app", &["app"]), assert_one_build(&second, "app", &["app"]));
}

#[test]
fn a_push_takes_the_need_that_was_built_against_and_builds_nothing() {
    let team = Team::new();
    team.recipe("lib", DICE).copier("mid", &["lib"]);
    team.recipe("app", "needs = ['mid']\nbuild.script = 'cp $PREFIX/lib.txt $PREFIX/app.txt'\ntest.script = 'true'");
    let mut second = with_its_own_lib(&team);
    team.writer().build("mid --push");
    assert_eq!(built(&second, "build app"), ["app"]);
    let other = second.beside("other");
    cached(second.set("FORGE_CACHE", &other), "push app").says("held back mid: made on another machine");

    let mut cold = team.reader();
    assert!(cached(cold.set("FORGE_CACHE", &other), "build app").subjects("Testing").is_empty());
    assert_eq!(assert_one_build(&cold, "app", &["mid", "app"]), second.read(".forge/app/lib.txt"));
}

#[test]
fn a_content_key_spares_a_build_through_a_cache_and_then_the_sources_too() {
    let (team, origin) = (Team::new(), Server::files([("app.tar.gz", tar_gz(&["app.txt = app"]))]));
    team.recipe("lib", "build.script = 'echo 1 >$PREFIX/lib.txt'");
    team.recipe("app", source(&origin, "app.tar.gz") + "needs = ['lib']\nbuild.script = 'cp app.txt $PREFIX'");
    team.source.forge("lock").success();
    team.writer().build("app --push");
    team.source.edit("recipes/lib.toml", "echo 1", "echo  1");
    let ran = team.writer().forge("build app --push").success();
    assert_eq!((ran.subjects("Building"), ran.subjects("Reusing")), (vec!["lib"], vec!["app"]));

    drop(origin);
    assert!(planned(&team.reader(), "app").is_empty());
    cached(&team.reader(), "build app");
}
