//! What `pass-env` lets in.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::symlink;

use super::{Cache, read, use_store};
use crate::world::World;

fn world(command: &str) -> World {
    let world = World::new();
    world.recipe("app", format!("[build]\npass-env = 'SDK_ROOT'\nscript = '{command} >$PREFIX/seen'"));
    world
}

#[test]
fn an_empty_value_is_not_an_unset_one() {
    let mut world = world("echo \"[${SDK_ROOT-unset}]\"");
    assert_eq!(read(&world.build("app"), "seen"), "[unset]");
    assert_eq!(read(&world.set("SDK_ROOT", "").build("app"), "seen"), "[]");
}

#[test]
fn a_value_that_looks_like_a_path_of_the_sandbox_stays_as_it_is() {
    let mut world = world("echo $SDK_ROOT");
    world.set("SDK_ROOT", "/nowhere/forge/tools");
    assert_eq!(read(&world.build("app --no-sandbox"), "seen"), "/nowhere/forge/tools");
}

#[test]
fn so_does_an_option_s_though_a_template_s_path_is_the_job_s_own() {
    let world = World::new();
    let env = "env.OWN = '-I{{ src }} file://{{ src }}/a'";
    world.recipe(
        "app",
        format!("options.dir = '/me/forge/src'\n[build]\n{env}\nscript = 'echo $DIR ${{OWN//$SRC/S}} >$PREFIX/seen'"),
    );
    assert_eq!(read(&world.build("app --no-sandbox"), "seen"), "/me/forge/src -IS file://S/a");
}

#[test]
fn a_value_that_is_not_utf8_is_refused() {
    let mut world = world("echo \"${SDK_ROOT-unset}\"");
    world.set("SDK_ROOT", OsString::from_vec(b"caf\xe9".to_vec()));
    world.forge("build app").failure().says("SDK_ROOT").says("UTF-8");
}

#[test]
fn a_symlink_that_is_repointed_rebuilds() {
    let mut world = world("cat $SDK_ROOT/version");
    let (link, versions) = (world.beside("cuda"), ["cuda-11", "cuda-12"]);
    world.set("SDK_ROOT", &link);
    versions.iter().for_each(|version| _ = world.write(world.beside(version).join("version"), version));
    for version in versions {
        fs_err::remove_file(&link).ok();
        symlink(version, &link).unwrap();
        assert_eq!(read(&world.build("app"), "seen"), version);
    }
}

#[test]
fn a_file_that_is_edited_in_place_below_the_path_rebuilds() {
    let mut world = world("cat $SDK_ROOT/include/sdk/version.h");
    let sdk = world.beside("sdk");
    world.set("SDK_ROOT", &sdk);
    // Neither the file's size nor any directory changes.
    for version in ["11", "12"] {
        world.write(sdk.join("include/sdk/version.h"), version);
        assert_eq!(read(&world.build("app"), "seen"), version);
        assert!(world.forge("build app").success().subjects("Building").is_empty());
    }
}

#[test]
fn files_behind_a_link_or_in_another_project_s_prefix_are_followed() {
    for inside in ["linked", ".forge/dependency"] {
        let mut world = world(&format!("cat $SDK_ROOT/{inside}/version"));
        let sdk = world.beside("sdk");
        world
            .set("SDK_ROOT", &sdk)
            .shell("mkdir ../sdk ../real; cd ../sdk; ln -s ../real linked; ln -s . loop; ln -s no dangling")
            .success();
        for version in ["11", "12"] {
            world.write(sdk.join(inside).join("version"), version);
            assert_eq!(read(&world.build("app --no-sandbox"), "seen"), version);
        }
    }
}

#[test]
fn the_project_itself_can_be_passed() {
    let mut world = world("ls $SDK_ROOT/recipes");
    let project = world.project.clone();
    world.set("SDK_ROOT", project).build("app");
    assert!(world.forge("build app").success().subjects("Building").is_empty());
}

#[test]
fn a_rebuild_after_a_job_changed_the_passed_files_says_so() {
    let mut world = world("echo 2 | tee $SDK_ROOT/version");
    let sdk = world.beside("sdk");
    world.set("SDK_ROOT", &sdk).write(sdk.join("version"), "1");
    world.build("app --no-sandbox");
    world.write(sdk.join("version"), "1");
    world.forge("build app --no-sandbox").success().says("passed files changed while it was last made");
}

#[test]
fn what_was_made_from_changed_files_is_never_found_under_the_earlier_ones() {
    let mut world = world("cat $SDK_ROOT/version");
    Cache::new(&mut world);
    let (sdk, once) = (world.beside("sdk"), world.beside("once"));
    world.set("SDK_ROOT", &sdk).write(sdk.join("version"), "1").write(&once, "");
    world.recipe("meddler", format!("build.script = 'touch $PREFIX/m; ! rm {once:?} || echo 2 >{sdk:?}/version'"));
    world.edit("recipes/app.toml", "[build]", "needs = 'meddler'\n[build]");
    world.recipe("top", "build = { tools = 'app', script = 'cp $TOOLS/seen $PREFIX/copied' }");
    world.forge("build top --no-sandbox --push").success().says("will be made again");
    assert_eq!(read(&world.project.join(".forge/top"), "copied"), "2");

    world.write(sdk.join("version"), "1");
    assert_eq!(read(&world.build("top --no-sandbox"), "copied"), "1");
    use_store(&mut world, "empty");
    assert_eq!(read(&world.build("top --no-sandbox"), "copied"), "1");
}
