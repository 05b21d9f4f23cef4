//! Two results never share a prefix's path.

use std::path::Path;

use super::read;
use crate::world::World;

/// Each command's prefixes must still hold their texts at the end, unless forge names the `clash`.
fn assert_kept_apart(world: &World, clash: &str, commands: &[(&str, &[&str])]) {
    let mut prefixes = Vec::new();
    for (index, (arguments, texts)) in commands.iter().enumerate() {
        let ran = world.forge(&format!("build {arguments}"));
        if index == commands.len() - 1 && ran.code != Some(0) {
            let ran = ran.failure();
            assert!(ran.stderr.split_once("error:").is_some_and(|(_, error)| error.contains(clash)), "{}", ran.stderr);
            continue;
        }
        let paths = Vec::from_iter(ran.success().stdout.lines().map(str::to_owned));
        assert_eq!(paths.len(), texts.len());
        prefixes.extend(paths.into_iter().zip(*texts));
    }
    for (path, text) in prefixes {
        assert_eq!(read(Path::new(&path), "which"), *text, "in {path}");
    }
}

fn engines() -> World {
    let world = World::new();
    world.recipe("engine", "options.cuda = '11'\nbuild.script = 'echo variant >$PREFIX/which'");
    world.recipe("engine-cuda-12", "build.script = 'echo recipe >$PREFIX/which'");
    world
}

#[test]
fn a_variant_and_a_recipe_of_its_name_are_kept_apart_in_one_command() {
    assert_kept_apart(
        &engines(),
        "engine-cuda-12",
        &[("engine engine-cuda-12 --with cuda=12", &["variant", "recipe"])],
    );
}

#[test]
fn a_variant_and_a_recipe_of_its_name_are_kept_apart_in_two_commands() {
    let (variant, recipe) = (("engine --with cuda=12", &["variant"][..]), ("engine-cuda-12", &["recipe"][..]));
    for commands in [[variant, recipe], [recipe, variant]] {
        assert_kept_apart(&engines(), "engine-cuda-12", &commands);
    }
}

#[test]
fn variants_whose_names_look_alike_are_kept_apart() {
    let (one, two) = (("app --with x=1-y-2", &["1-y-2 0"][..]), ("app --with x=1 --with y=2", &["1 2"][..]));
    for commands in [[one, two], [two, one]] {
        let world = World::new();
        world.recipe("app", "options = { x = '0', y = '0' }\nbuild.script = 'echo $X $Y >$PREFIX/which'");
        assert_kept_apart(&world, "app-x-1-y-2", &commands);
    }
}

#[test]
fn with_no_lockfile_a_recipe_s_key_does_not_depend_on_what_else_is_named() {
    let mut world = World::new();
    super::Cache::new(&mut world);
    let download = world.beside("download");
    world.write(&download, "text").recipe("a", "build.script = 'touch $PREFIX/a'").build("a");
    world.recipe("b", format!("source = {{ url = 'file://{}', unpack = false }}", download.display()));
    assert_eq!(world.forge("push --json").success().json()["uploaded"], serde_json::json!(["a"]));
}
