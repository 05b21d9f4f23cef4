use super::Project;
use crate::support::archives::tar;
use crate::support::material::bash;
use crate::support::registry::Contents;
use crate::support::repository::ARCHITECTURE;

/// Changes `$f`, and leaves its size, mode and mtime as they were.
const FLIP: &str = "touch -r $f ../time; chmod u+w $f; printf 12345 1<>$f; chmod u-w $f; touch -r ../time $f";
/// Gives `$f` bytes of its own, as a reflink or another file system does.
const UNLINK: &str = "cp -p $f ../copy; mv -f ../copy $f";

#[test]
fn a_file_that_root_damages_through_a_prefix_reaches_no_other() {
    let project = Project::new();
    for (number, damage) in ["echo x >>", ": >", "printf 12345 1<>", "rm -f "].into_iter().enumerate() {
        let file = project.world.build("app").join("include/1/1.h");
        project.world.shell(&format!("chmod u+w '{0}'; {damage}'{0}'", file.display())).success();
        project.assert_prefix_is_right(&project.world.build(&format!("app --prefix ../other-{number}")));
        project.assert_prefix_is_right(&project.world.build("app"));
    }
    project.world.forge("verify").success();
}

#[test]
fn no_edit_cut_or_loss_in_the_store_gives_a_wrong_prefix() {
    let project = Project::new();
    let world = &project.world;
    world.build("app");
    // The most recent files are of the last build, and the largest is the one that it reads.
    let some = "$(find $part -type f -printf '%s %T@ %p\\n' | sort -nr | sed -n '1,20s/.* //p')";
    let each = |damage| format!("for f in {some}; do chmod u+w $f; {damage}$f; done");
    for part in bash(&world.store, "ls -d */").lines() {
        for damage in [each("printf 12345 1<>"), each(": >"), "rm -rf $part".to_owned()] {
            bash(&world.store, &format!("part={part}; {damage}"));
            world.edit("recipes/app.toml", "cat ", "cat  ");
            let prefix = world.build("app");
            println!("{part}: {damage}");
            project.assert_prefix_is_right(&prefix);
        }
    }
    world.write("../store/format", "1\0").forge("build app").failure().says("empty it");
    world.write("../store/format", "").shell("forge verify --repair; forge verify; forge gc").success();
}

#[test]
fn a_repair_reaches_a_flipped_bit_in_a_prefix_whether_or_not_the_store_shares_it() {
    let project = Project::new();
    let world = &project.world;
    for damage in [FLIP.to_owned(), format!("{UNLINK}; {FLIP}")] {
        world.shell(&format!("forge build app; f=.forge/app/include/1/1.h; {damage}")).success();
        assert!(world.forge("verify").failure().stdout.contains("include/1/1.h"));
        world.shell("forge verify --repair; forge verify").success();
        project.assert_prefix_is_right(&world.build("app"));
    }
}

#[test]
fn a_repair_reaches_a_flipped_bit_in_what_builds_are_shown() {
    let (world, images) = (crate::world::World::new(), Contents::default());
    let right = "right".repeat(1000);
    images.image("1", &format!("linux/{ARCHITECTURE}"), &[&tar(&[&format!("etc/a = {right}")])]);
    let registry = images.serve();
    world.recipe("base", format!("base.image = '{}/base:1'", registry.host()));
    world.shell(&format!("f=$(forge build base)/etc/a; {UNLINK}; {FLIP}")).success();
    assert!(world.forge("verify").failure().stdout.contains("etc/a"));
    world.forge("verify --repair").success();
    assert_eq!(world.read(world.build("base").join("etc/a")), right);
}

#[test]
fn a_repair_removes_nothing_through_a_symlink_in_a_prefix() {
    let project = Project::new();
    let script = "forge build app >/dev/null; mkdir mine; echo precious >mine/1.h
                  rm -rf .forge/app/include/1; ln -s $PWD/mine .forge/app/include/1
                  forge verify --repair >/dev/null; forge build app >/dev/null; cat mine/1.h";
    assert_eq!(project.world.shell(script).success().stdout, "precious\n");
    project.assert_prefix_is_right(&project.world.project.join(".forge/app"));
}

#[test]
fn an_edit_to_a_prefix_s_description_is_undone() {
    let world = crate::world::World::new();
    world.recipe("sdk", "export.env.V = 'right'").build("sdk");
    world.edit(".forge/sdk/forge/prefix.json", "right", "wrong");
    assert_eq!(world.forge("run sdk -- printenv V").success().stdout, "right\n");
}
