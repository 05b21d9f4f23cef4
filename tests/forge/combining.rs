//! Matrices, and pinning and updating their variants.

use serde_json::json;

use crate::support::archives::tar_gz;
use crate::support::material::bash;
use crate::support::repository::{Deb, Repository, Signer, rocm_version};
use crate::support::server::Server;
use crate::world::World;

const RELEASES: [&str; 3] = ["7.0.3", "7.1.1", "7.2.1"];

/// One signed repository in AMD's layout for each release, and a project that builds against them all.
struct Rocm {
    world: World,
    server: Server,
    signer: Signer,
}

impl Rocm {
    fn new() -> Self {
        let world = World::new();
        let rocm = Self { server: Server::directory(world.beside("apt")), signer: Signer::default(), world };
        for release in RELEASES {
            rocm.publish(release, &[hip("1.0", release).field("Depends", "old"), Deb::rocm("old", "1", release)]);
        }
        let url = rocm.server.url("{{ rocm }}");
        rocm.world.recipe(
            "rocm",
            format!(
                "version = '{{{{ rocm }}}}'\noptions.rocm = '7.2.1'\nconfirm.rocm.file = '.info/version'\n\
                 [[source]]\napt = ['rocm-core', 'hip']\nsubdir = 'opt/rocm-*'\n\
                 repository = {{ url = '{url}', suite = 'noble', key = '{url}/key.asc' }}"
            ),
        );
        rocm.world.recipe("shared", "build.script = 'echo >$PREFIX/shared'");
        rocm.world.recipe(
            "app",
            format!(
                "needs = ['rocm', 'shared']\nmatrix.rocm = {RELEASES:?}\n[build]\nscript = '''\n\
                 echo '#include <rocm-core/rocm_version.h>\nint main() {{ return ROCM_VERSION_MINOR; }}' >app.c\n\
                 cc app.c -o $PREFIX/app'''"
            ),
        );
        rocm
    }

    fn publish(&self, release: &str, debs: &[Deb]) {
        let repository = Repository::pooled("noble", &[debs, &[Deb::rocm_core(release)]].concat(), &self.signer);
        let place = self.world.beside("apt").join(release).display().to_string();
        bash(repository.path(), &format!("rm -rf '{place}'; mkdir -p '{place}'; cp -r . '{place}'"));
    }
}

fn hip(version: &str, release: &str) -> Deb {
    Deb::rocm("hip", version, release).file("include/hip.h", version)
}

fn statuses(world: &World, flags: &str) -> Vec<String> {
    let results = world.forge(&format!("build app --matrix --json {flags}")).success().json();
    results.as_array().unwrap().iter().map(|result| result["status"].as_str().unwrap().to_owned()).collect()
}

#[test]
#[ignore = "needs reprepro and gpg; run scripts/test"]
fn three_releases_build_from_one_lockfile_and_one_pin_rebuilds_one_variant() {
    let rocm = Rocm::new();
    let world = &rocm.world;
    world.forge("lock").success();
    let locked = world.read("lockfile.toml");
    assert_eq!(locked.matches("[[apt]]").count(), 3);
    let built = world.forge("build app --matrix --locked").success().says("app     rocm=7.1.1  built\n");
    assert_eq!(built.subjects("Building"), ["app", "app", "app", "shared"]);
    assert!(built.stderr.contains("Building app rocm=7.1.1") && !built.stderr.contains("shared rocm="));
    assert_eq!(built.stdout.lines().count(), 3);
    for (minor, prefix) in (0..).zip(built.stdout.lines()) {
        assert_eq!(world.shell(&format!("'{prefix}/app'")).code, Some(minor));
    }

    rocm.publish("7.1.1", &[hip("1.1", "7.1.1").field("Depends", "new"), Deb::rocm("new", "2", "7.1.1")]);
    // The same packages in a new index are no movement.
    rocm.publish("7.0.3", &[hip("1.0", "7.0.3").field("Depends", "old"), Deb::rocm("old", "1", "7.0.3")]);
    assert_eq!(statuses(world, "--locked --offline"), ["stored"; 3]);
    let [old, new, added, dropped] = ["1.0", "1.1", "2", "1"].map(|version| rocm_version(version, "7.1.1"));
    let shown = format!(
        "hip, rocm-core from {}\n  hip {old} -> {new}\n  added new {added}\n  dropped old {dropped}\n\
         will rebuild, unless the files turn out the same:\n  app rocm=7.1.1\n",
        rocm.server.url("7.1.1")
    );
    assert_eq!(world.forge("update --dry-run").success().says("Would move 1 pin").stdout, shown);
    assert_eq!(world.read("lockfile.toml"), locked);
    assert_eq!(world.forge("update rocm").success().says("Moved 1 pin").stdout, shown);

    let why = world.forge("why app --with rocm=7.1.1").success().stdout;
    let pins = [format!("`hip`: {old} to {new}"), "`new` was added".into(), "`old` was removed".into()];
    assert_eq!(why, pins.map(|pin| format!("rocm: the pin of {pin}\n")).concat());
    assert_eq!(statuses(world, "--locked"), ["stored", "built", "stored"]);

    rocm.publish("7.2.1", &[hip("1.0", "7.2.1").field("Depends", "old"), Deb::rocm("old", "1", "7.2.1").file("x", "")]);
    let shown = world.forge("update --dry-run").success().stdout;
    assert!(shown.contains(&format!("  old {} has other bytes\n", rocm_version("1", "7.2.1"))), "{shown}");
}

#[test]
fn a_matrix_leaves_out_its_exclusions_and_goes_on_after_a_failure() {
    let world = World::new();
    world.recipe(
        "app",
        "build.script = '[ $MODE$N != b2 ]; echo $MODE$N >$PREFIX/out'\n\
         [matrix]\nmode = ['a', 'b']\nn = [1, 2]\nexclude = [{ mode = 'a', n = 1 }]",
    );
    let table = "recipe  variant     result\napp     mode=a n=2  built\napp     mode=b n=1  built\napp     mode=b n=2  failed\n";
    let built = world.forge("build app --matrix").failure().says(table).says("Building app mode=b n=1");
    let built = built.says("`forge shell app --with mode=b --with n=2 --failed`");
    world.forge("shell app --with mode=b --with n=2 --failed -- true").success();
    let outputs: Vec<_> = built.stdout.lines().map(|prefix| world.read(format!("{prefix}/out"))).collect();
    assert_eq!(outputs, ["a2\n", "b1\n"]);
    assert_eq!(world.forge("build app --matrix --with mode=b --with n=1").success().stdout.lines().count(), 1);
    let built = world.forge("build app --matrix --with mode=a").success();
    assert_eq!(world.read(format!("{}/out", built.stdout.trim())), "a2\n");
    world.forge("build app --matrix --with mode=a --with n=01").failure().says("excludes every variant");
    world.edit("recipes/app.toml", "n = 1 }", "n = 3 }");
    world.forge("build app --matrix").failure().says("the matrix has no `n` of `3` to exclude");
    world.recipe("app", "matrix.exclude = [{}]").forge("build app --matrix").failure().says("excludes every variant");
}

#[test]
fn lock_pins_every_variant_and_platform_and_removes_what_none_uses() {
    let names = ["1-linux-x86_64", "2-linux-x86_64", "1-windows-x86_64", "2-windows-x86_64"];
    let (world, server) = (World::new(), Server::files(names.map(|name| (format!("{name}.tgz"), tar_gz(&[name])))));
    world.write("forge.toml", "platforms = ['linux-x86_64', 'windows-x86_64']");
    world.recipe("sdk", format!("matrix.v = [1, 2]\n[[source]]\nurl = '{}'", server.url("{{ v }}-{{ platform }}.tgz")));
    world.forge("lock --locked").failure().says("has no pin for");
    assert_eq!(world.forge("lock").success().subjects("Pinned").len(), 4);
    world.forge("lock --locked --offline").success().says("lockfile.toml is up to date");
    assert!(world.build("sdk --locked --platform windows-x86_64 --with v=2").join(names[3]).exists());
    assert_eq!(server.requests(), 4);

    world.edit("recipes/sdk.toml", "[1, 2]", "[2]");
    world.forge("lock --locked").failure().says("a pin that no recipe uses");
    assert_eq!(world.forge("lock").success().subjects("Removed").len(), 2);
    assert_eq!(world.read("lockfile.toml").matches("[[url]]").count(), 2);
}

#[test]
fn lock_keeps_the_pins_that_it_made_before_one_failed() {
    let (world, server) = (World::new(), Server::files([("good.tgz", tar_gz(&["deps = x"]))]));
    let prefetch = "prefetch = { format = 'ort-deps', list = 'absent', into = 'mirror' }";
    world.recipe("sdk", format!("[[source]]\nurl = '{}'\n{prefetch}", server.url("good.tgz")));
    world.forge("lock").failure().says("no file `absent`");
    assert!(world.read("lockfile.toml").contains("good.tgz"));
}

#[test]
fn update_moves_only_the_pins_of_the_recipes_named() {
    let world = World::new();
    let server = Server::directory(world.beside("www"));
    let publish = |contents: &str| {
        for name in ["a", "b"] {
            world.write(world.beside(&format!("www/{name}.tgz")), tar_gz(&[&format!("{name} = {contents}")]));
        }
    };
    publish("1");
    for name in ["a", "b"] {
        world.recipe(name, format!("[[source]]\nurl = '{}.tgz'", server.url(name)));
        world.recipe(&format!("on-{name}"), format!("needs = ['{name}']\nbuild.script = 'echo >$PREFIX/out'"));
    }
    let locked = world.forge("lock --json").success().json();
    assert_eq!([&locked["added"][0]["source"], &locked["removed"]], [&json!(server.url("a.tgz")), &json!([])]);
    world.forge("update").success().says("Moved 0 pins");
    publish("2");
    world.recipe("unpinned", format!("[[source]]\nurl = '{}'", server.url("absent.tgz")));
    world.forge("update a --locked").failure().says("--locked forbids moving pins");
    world.forge("update c").failure().says("there is no recipe `c`");
    world.forge("update on-a").success().says("Moved 0 pins").says("the pins of needs");

    let moved = world.forge("update a --json").success().json();
    let platform = format!("linux-{}", std::env::consts::ARCH);
    assert_eq!(moved["rebuilds"], json!([{ "name": "on-a", "variant": {}, "platform": platform }]));
    assert_eq!(moved["moved"][0]["kind"], "url");
    assert_eq!(moved["moved"].as_array().unwrap().len(), 1);
    assert_eq!(moved["moved"][0]["source"], server.url("a.tgz"));
    assert_eq!(["a", "b"].map(|name| world.read(world.build(&format!("{name} --locked")).join(name))), ["2", "1"]);
}
