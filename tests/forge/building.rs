use crate::world::World;

#[test]
fn a_change_that_leaves_a_need_s_files_the_same_stops_there() {
    let world = World::new();
    world.recipe("lib", "build.script = 'echo 1 >$PREFIX/lib.txt'");
    world.recipe("app", "needs = ['lib']\nbuild.script = 'cp $PREFIX/lib.txt $PREFIX/app.txt'");
    assert_eq!(world.forge("build app").success().subjects("Building"), ["app", "lib"]);
    assert!(world.forge("build app").success().subjects("Building").is_empty());

    world.edit("recipes/lib.toml", "echo 1", "echo  1");
    assert_eq!(world.forge("build app").success().subjects("Building"), ["lib"]);
    world.edit("recipes/lib.toml", "echo  1", "echo 2");
    assert_eq!(world.forge("build app").success().subjects("Building"), ["app", "lib"]);
    assert_eq!(world.read(".forge/app/app.txt"), "2\n");
}
