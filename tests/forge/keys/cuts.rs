//! A prefix holds one build of a recipe, whether its files come whole or through cuts.

use std::collections::BTreeSet;

use super::{Cache, DICE, read, use_store, was_asked_for};
use crate::world::World;

/// Ways for `right` to bring the mark of `whole`, as the file `right`, beside the cut `left`.
const CUT: &str = "source = { recipe = 'whole', include = 'mark', move = { mark = 'right' } }";
const WHOLE: &str = "needs = 'whole'\nsource.path = '../link'";
const DEPENDENT: &str = "needs = 'whole'\nbuild.script = 'cp $PREFIX/mark $PREFIX/right'";
const BUILT_FROM_CUT: &str = "source.recipe = 'whole'\nbuild.script = 'cp mark $PREFIX/right'";
const CUT_AND_NEED: &str = "needs = 'whole'\nsource.recipe = 'whole'\nbuild.script = 'cp mark $PREFIX/right'";

fn world(right: &str) -> World {
    let world = World::new();
    world.shell("mkdir link; ln -s mark link/right").success();
    world.recipe("whole", format!("build.script = '{DICE} >$PREFIX/mark'"));
    world.recipe("left", CUT.replace("right", "left")).recipe("right", right);
    world.recipe("app", "needs = ['left', 'right']");
    world
}

#[track_caller]
fn assert_one_build(world: &World) {
    let prefix = world.build("app");
    let names = ["left", "right"].into_iter().chain(prefix.join("mark").exists().then_some("mark"));
    let marks = BTreeSet::from_iter(names.map(|name| read(&prefix, name)));
    assert_eq!(marks.len(), 1, "two builds of `whole`, where `right` is:\n{}", world.read("recipes/right.toml"));
}

fn after_gc(right: &str) {
    let world = world(right);
    world.build("left");
    world.forge("gc").success();
    assert_one_build(&world);
}

fn from_two_runners(right: &str) {
    let mut world = world(right);
    Cache::new(&mut world);
    // Both build before either pushes.
    for command in ["build", "push"] {
        for name in ["right", "left"] {
            use_store(&mut world, name);
            world.forge(&format!("{command} {name}")).success();
        }
    }
    for store in ["empty", "left", "right"] {
        use_store(&mut world, store);
        assert_one_build(&world);
    }
}

fn with_packs_missing(right: &str) {
    let mut world = world(right);
    let cache = Cache::new(&mut world);
    world.build("app --push");
    for lost in ["whole", "left"] {
        cache.delete_pack(lost);
        use_store(&mut world, lost);
        assert_one_build(&world);
    }
}

macro_rules! in_each_way {
    ($($name:ident: $right:expr,)+) => {$(
        mod $name {
            use super::*;

            #[test]
            fn are_of_one_build_after_gc() {
                after_gc($right);
            }

            #[test]
            fn are_of_one_build_from_two_runners() {
                from_two_runners($right);
            }

            #[test]
            fn are_of_one_build_with_packs_missing() {
                with_packs_missing($right);
            }
        }
    )+};
}

in_each_way! {
    two_cuts: CUT,
    a_cut_and_the_whole: WHOLE,
    a_cut_and_what_needs_the_whole: DEPENDENT,
    a_cut_and_what_is_built_from_another: BUILT_FROM_CUT,
    the_cut_and_the_need_of_one_recipe: CUT_AND_NEED,
}

#[test]
fn a_cached_cut_fetches_nothing_of_the_whole() {
    for right in [CUT, BUILT_FROM_CUT] {
        let mut world = world(right);
        let cache = Cache::new(&mut world);
        let mark = read(&world.build("app --push"), "left");
        let server = cache.serve(&mut world);
        use_store(&mut world, "empty");
        assert!(world.forge("build app").success().subjects("Building").is_empty());
        assert_eq!(world.read(".forge/app/right").trim_end(), mark);
        assert!(was_asked_for(&server, &cache.pack("left")) && !was_asked_for(&server, &cache.pack("whole")));
    }
}
