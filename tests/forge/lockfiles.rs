//! The lockfile, and a project's files as different machines save them.

use crate::support::archives::tar_gz;
use crate::support::git::Repositories;
use crate::support::material::bash;
use crate::support::server::Server;
use crate::world::World;

const PATCH: &str = "--- a/f\n+++ b/f\n@@ -1 +1 @@\n-old\n+new\n";
const RECIPE: &str = "# Café.
version = '1.0'
[[source]]
url = 'https://vendor.test/sdk-{{ version }}.tgz'
patches = ['patches/a.patch']
[when.'platform == \"windows-x86_64\"']
source = { url = 'https://vendor.test/windows.tgz' }
[build]
script = '''
cp f $PREFIX
echo $FLAVOUR >$PREFIX/flavour
'''
[options]
flavour = 'plain'
";

/// Gives the server, which the project reaches as a mirror.
fn project(world: &World) -> Server {
    let server = Server::files([("sdk-1.0.tgz", tar_gz(&["f = old\n"])), ("windows.tgz", tar_gz(&["w"]))]);
    let platforms = "platforms = ['linux-x86_64', 'windows-x86_64']";
    let config =
        format!("{platforms}\noptions.flavour = 'épicé'\n[mirrors]\n'https://vendor.test/' = '{}'\n", server.url(""));
    world.write("forge.toml", config).recipe("sdk", RECIPE).write("recipes/patches/a.patch", PATCH);
    server
}

#[test]
fn line_endings_byte_order_marks_and_accents_change_no_key() {
    let clean = World::new();
    let _server = project(&clean);
    clean.forge("lock").success();
    let identity = clean.identity("sdk");
    for (folder, mark, newline) in
        [("crlf", "", "\r\n"), ("bom", "\u{feff}", "\n"), ("Thèse de Zoë", "\u{feff}", "\r\n")]
    {
        let world = clean.second_machine(folder);
        for file in ["recipes/sdk.toml", "forge.toml", "lockfile.toml"] {
            world.write(file, format!("{mark}{}", clean.read(file).replace('\n', newline)));
        }
        let saved = world.read("lockfile.toml");
        assert_eq!(world.identity("sdk --locked"), identity, "{folder}");
        assert_eq!(world.read(".forge/sdk/flavour"), "épicé\n");
        world.shell("forge lock --locked; forge lock").success();
        assert_eq!(world.read("lockfile.toml"), saved);
    }
}

#[test]
fn a_patch_that_was_given_crlf_gives_the_same_files() {
    let world = World::new();
    let _server = project(&world);
    let [_, tree] = world.identity("sdk");
    world.write("recipes/patches/a.patch", PATCH.replace('\n', "\r\n"));
    assert_eq!(world.identity("sdk --locked")[1], tree);
}

#[test]
fn every_machine_writes_the_same_lockfile_in_whatever_order_it_pins() {
    let (first, second) = (World::new(), World::named("dépôt").unprivileged());
    let _mirrors = (project(&first), project(&second));
    first.forge("lock").success();
    second.shell("umask 077; forge lock --platform windows-x86_64; forge build sdk").success();
    let hash = |bytes| hex::encode(ring::digest::digest(&ring::digest::SHA256, &tar_gz(&[bytes])));
    let expected = format!(
        "# Written by forge. Commit it; `forge update` moves its pins.\nformat = 1\nbuilder = 2\n\n\
         [[url]]\nurl = \"https://vendor.test/sdk-1.0.tgz\"\nhash = \"sha256:{}\"\n\n\
         [[url]]\nurl = \"https://vendor.test/windows.tgz\"\nhash = \"sha256:{}\"\n",
        hash("f = old\n"),
        hash("w")
    );
    assert_eq!([first.read("lockfile.toml"), second.read("lockfile.toml")], [&*expected; 2]);
}

#[test]
fn locked_mode_adds_nothing_and_lock_drops_what_is_unused() {
    let world = World::new();
    let server = project(&world);
    world.forge("build sdk --locked").failure().says("has no pin for https://vendor.test/sdk-1.0.tgz");
    assert!(server.requests() == 0 && !world.project.join("lockfile.toml").exists());
    assert!(world.forge("lock").success().subjects("Building").is_empty());

    world.recipe("sdk", "source.url = 'https://vendor.test/windows.tgz'");
    world.forge("lock --locked").failure().says("no recipe uses");
    world.forge("lock").success().says("Removed https://vendor.test/sdk-1.0.tgz");
    assert_eq!(world.read("lockfile.toml").matches("[[url]]").count(), 1);
}

#[test]
fn a_branch_stays_pinned_until_it_is_updated() {
    let (world, repositories) = (World::new(), Repositories::default());
    let (old, server) = (repositories.commit("r", "echo 1 >v"), repositories.serve());
    world.recipe("lib", format!("source = {{ git = '{}', rev = 'main' }}", server.url("r"))).build("lib");
    let (new, other) = (repositories.commit("r", "echo 2 >v"), world.second_machine("other"));
    assert_eq!(bash(&other.build("lib"), "cat v"), "1\n");
    assert!(other.forge("update lib").success().stdout.contains(&format!("{old} -> {new}")));
    assert_eq!(bash(&other.build("lib"), "cat v"), "2\n");
}

#[test]
fn adding_from_the_catalog_copies_needs_and_pins_with_no_network() {
    let world = World::new();
    world.recipe("ninja", "description = 'mine'").forge("add hello-openvino --offline").success();
    let copied = bash(&world.project, "cd recipes; find * -type f | LC_ALL=C sort | xargs");
    let own = "hello-openvino.toml hello-openvino/CMakeLists.txt hello-openvino/LICENSE \
        hello-openvino/main.c hello-openvino/main.cpp";
    assert_eq!(copied, format!("cmake.toml {own} ninja.toml openvino.toml shared/windows.toml\n"));
    assert!(world.forge("list").success().stdout.contains("mine"));
    world.forge("lock --locked --offline").success();
}

#[test]
fn a_chain_of_a_thousand_recipes_is_planned() {
    let world = World::new();
    world.recipe("r0", "build.script = ''");
    for number in 1..1000 {
        world.recipe(&format!("r{number}"), format!("needs = 'r{}'\nbuild.script = ''", number - 1));
    }
    world.forge("lock r999").success().says("up to date");
}
