//! With no file list.

use super::*;
use crate::support::registry::shell_layer;

#[test]
fn locking_pulls_no_layer() {
    let vendor = Vendor::sdk();
    let world = vendor.project();
    world.recipe("direct", format!("source = {{ image = '{}', subdir = 'opt/sdk' }}", vendor.image()));
    world.recipe("app", "needs = ['all']\nbuild = { base = 'image', script = ':' }\ntest.script = ':'");
    for command in ["lock", "update", "lock --locked", "plan"] {
        assert_eq!(vendor.read_by(&world, command).1, [0; 0], "{command}");
    }
}

#[test]
fn cuts_keep_little_more_than_their_files_and_are_those_of_a_whole_pull() {
    let vendor = Vendor::sdk();
    let world = vendor.project();
    let (ran, read) = vendor.read_by(&world, "build all");
    // A hard link brings a file in from outside the cut, which shows only after its layer has passed.
    assert_eq!(read, [&[0], &vendor.every_layer()[..]].concat());
    let prefix = Path::new(ran.stdout.trim_end());
    assert_eq!(contents(prefix), from_whole_pull(&world, "all"));
    assert!(disk_usage(&world.store) < disk_usage(prefix) * 6 / 5);
    world.forge("verify").success();
    world.forge("build all --offline").success().says("3 up to date");
}

#[test]
fn a_later_cut_reads_only_its_own_layers_and_a_base_is_still_whole() {
    let vendor = Vendor::sdk();
    let world = vendor.project();
    world.build("sdk");
    assert_eq!(vendor.read_by(&world, "build dnn").1, [2, 4, 7]);
    world.edit("recipes/sdk.toml", "subdir", "exclude = 'bin', subdir");
    assert!(!world.build("sdk --offline").join("bin").exists());
    assert_eq!(fs_err::read(world.build("image").join("var/e")).unwrap(), noise("e", MIB));
}

#[test]
fn an_image_that_is_named_as_the_source_is_sifted_too() {
    let vendor = Vendor::sdk();
    let world = vendor.project();
    for name in ["sdk", "dnn"] {
        world.edit(&format!("recipes/{name}.toml"), "recipe = 'image'", &format!("image = '{}'", vendor.image()));
    }
    let (ran, read) = vendor.read_by(&world, "build all");
    assert_eq!(read.len(), vendor.layers.len() + 1);
    let prefix = Path::new(ran.stdout.trim_end());
    assert_eq!(contents(prefix), from_whole_pull(&world, "all"));
    assert!(disk_usage(&world.store) < disk_usage(prefix) * 6 / 5);
}

#[test]
fn a_damaged_listing_is_read_again() {
    let vendor = Vendor::sdk();
    let world = vendor.project();
    world.build("sdk");
    bash(&world.store, "for memo in memos/*; do printf x | dd of=$memo bs=1 seek=70 conv=notrunc; done");
    let (ran, read) = vendor.read_by(&world, "build dnn");
    assert_eq!(
        (read, contents(Path::new(ran.stdout.trim_end()))),
        (vendor.every_layer(), from_whole_pull(&world, "dnn"))
    );
}

#[test]
fn the_claims_of_a_base_that_is_only_cut_are_checked() {
    let vendor = Vendor::sdk();
    let world = vendor.project();
    let base = world.read("recipes/image.toml");
    world.recipe("image", format!("{base}\nprovides.os = '3.1'\nconfirm.os.file = '/etc/release'"));
    world.build("dnn");
    assert!(disk_usage(&world.store) < 4 * MIB);
    world.edit("recipes/image.toml", "3.1", "3.2").forge("build sdk").failure().says("says 3.1");
}

#[test]
fn an_image_that_a_job_runs_in_is_pulled_once() {
    crate::needs_namespaces!();
    let vendor = Vendor::of([&[shell_layer()], &Vendor::sdk().layers[1..3]].concat());
    let job = "{ base = 'image', script = 'test -s /var/decoy' }";
    for (keys, confirm) in [(format!("build = {job}"), ""), (format!("test = {job}"), ""), (String::new(), "echo 2.0")]
    {
        let world = World::new();
        let claim = format!("provides.os = '2.0'\nconfirm.os.script = '{confirm}'");
        world.recipe(
            "image",
            format!("base.image = '{}'\n{}", vendor.image(), if confirm.is_empty() { "" } else { &claim }),
        );
        world.recipe("sdk", "source = { recipe = 'image', subdir = 'opt/sdk-1' }");
        world.recipe("app", format!("needs = ['sdk']\n{keys}"));
        assert_eq!(vendor.read_by(&world, "build app").1, vendor.every_layer(), "{keys}");
    }
}
