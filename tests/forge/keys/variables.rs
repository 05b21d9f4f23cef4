//! What `pass-env` lets in.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::symlink;

use super::read;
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
