//! `tests/formats/N` holds a project, a store and a cache as a forge once wrote them, and the keys
//! and trees that it gave. Every later forge must pass these tests on each, and none is ever edited.
//!
//! When a release raises a format or the builder number, add the next:
//!
//! ```sh
//! FORGE_TEST_FIXTURE=$PWD/tests/formats/3 cargo test --test forge a_new_fixture -- --ignored
//! ```
#![cfg(target_arch = "x86_64")]

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::image_of;
use super::planted::signing_key;
use crate::support::archives::{deb, tar, tar_gz, zip};
use crate::support::conda;
use crate::support::git::Repositories;
use crate::support::material::bash;
use crate::support::registry::{Contents, sha256, shell_layer};
use crate::support::server::Server;
use crate::world::World;

/// The layers of an image whose cut is held back, and gets a file list. That needs only the first.
const LISTED: [&str; 2] = ["opt/wanted = from a listed layer", "opt/unwanted"];

/// A recipe of each kind. `built` needs all those before it, and `configured` is never built.
const RECIPES: [(&str, &str); 10] = [
    (
        "archive",
        r#"version = "1.0"
relocate = ["/opt/sdk"]

[[source]]
url = "https://vendor.test/sdk-{{ version }}.tar.gz"
subdir = "sdk-*"
exclude = ["doc"]
patches = ["archive.patch"]
substitute = [{ file = "inc/sdk.h", from = "old", to = "new" }]
move = { inc = "include" }
link = { lib64 = "lib" }
"#,
    ),
    ("commit", "[[source]]\ngit = \"https://git.vendor.test/project\"\nrev = \"main\"\ninto = \"src\"\n"),
    (
        "debs",
        r#"redistributable = true

[[source]]
apt = ["package"]
repository = { url = "https://vendor.test/", suite = "./", trusted = true }
"#,
    ),
    ("package", "redistributable = true\n\n[[source]]\nconda = [\"package\"]\n"),
    ("wheel", "[[source]]\npip = [\"tool==1.0\"]\n"),
    ("layer", "redistributable = true\n\n[[source]]\nimage = \"sdk.vendor.test/sdk:1\"\n"),
    ("base", "[base]\nimage = \"base.vendor.test/sdk:1\"\n"),
    (
        "built",
        r#"needs = ["archive", "commit", "debs", "layer", "package"]
redistributable = true

[options]
archs = [89, 90]

[build]
base = "base"
tools = ["wheel"]
env = { GREETING = "a b" }
script = '''
echo "$GREETING $ARCHS $PREFIX" >"$PREFIX/text"
printf '\0%s\0' "$PREFIX/share" >"$PREFIX/binary"
'''

[export]
env = { ROOT = "{{ prefix }}" }
"#,
    ),
    (
        "configured",
        r#"needs = ["built"]

[[source]]
recipe = "commit"

[build]
base = "base"

[build.cmake]
dir = "src"
defines = { SHARED = true, ARCHS = "{{ ['a', 'b'] }}" }
"#,
    ),
    ("listed", "[[source]]\nimage = \"held.vendor.test/sdk:1\"\ninclude = [\"opt/wanted\"]\n"),
];

fn fixtures() -> Vec<PathBuf> {
    let formats = fs_err::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/formats")).unwrap();
    let fixtures: Vec<_> = formats.map(|entry| entry.unwrap().path()).filter(|path| path.is_dir()).collect();
    assert!(!fixtures.is_empty());
    fixtures
}

/// Has the fixture's project, and its store or its cache.
fn world_of(fixture: &Path, part: &str) -> World {
    let mut world = World::new();
    bash(&world.beside(""), &format!("cp -r '{}'/{{project,{part}}} .", fixture.display()));
    let cache = world.beside("cache");
    world.set("FORGE_CACHE", cache).set("FORGE_SIGNING_KEY", signing_key());
    world.set("FORGE_OFFLINE", "1").set("FORGE_LOCKED", "1");
    world
}

/// Gives `built` its prefix, and lists the recipes' keys and trees.
fn known(world: &World) -> Value {
    let ran = world.forge("build built").success();
    assert!(ran.subjects("Building").is_empty() && !ran.stderr.contains("warning"), "{}", ran.stderr);
    let composed: Value = serde_json::from_str(&world.read(".forge/built/forge/prefix.json")).unwrap();
    let pair = |recipe: &Value| {
        (recipe["name"].as_str().unwrap().to_owned(), json!({"key": recipe["key"], "tree": recipe["tree"]}))
    };
    let mut known: Value = composed["recipes"].as_array().unwrap().iter().map(pair).collect();
    let unbuilt = |flags: &str| {
        let plan = world.forge(&format!("plan configured {flags}")).success().json();
        let step = plan["include"].as_array().unwrap().iter().find(|step| step["name"] == "configured").unwrap();
        json!({"key": step["key"]})
    };
    known["configured"] = unbuilt("");
    if is_since_second_release(world) {
        known["configured in debug"] = unbuilt("--profile debug");
    }
    known
}

fn is_since_second_release(world: &World) -> bool {
    world.project.join("recipes/package.toml").exists()
}

/// A manifest with placeholders, and a file list.
fn assert_has_second_release_s_formats(world: &mut World, part: &str) {
    let prefix = world.project.join(".forge/built").display().to_string();
    assert_eq!(world.read(".forge/built/bin/package"), format!("{:\0<260}", format!("{prefix}/lib")));
    if part == "cache" {
        let (contents, [wanted, unwanted]) = (Contents::default(), LISTED.map(|line| tar(&[line])));
        contents.image("1", "linux/amd64", &[&wanted, &unwanted]);
        let server = contents.serve();
        world.write("forge.toml", format!("mirrors.'held.vendor.test' = '{}'", server.url("")));
        world.unset("FORGE_OFFLINE").build("listed");
        assert_eq!(world.read(".forge/listed/opt/wanted"), "from a listed layer");
        assert!(server.log().iter().all(|request| !request.path().ends_with(&sha256(&unwanted))));
    }
}

fn assert_is_read(fixture: &Path) {
    let expected: Value = serde_json::from_slice(&fs_err::read(fixture.join("known.json")).unwrap()).unwrap();
    for part in ["store", "cache"] {
        let mut world = world_of(fixture, part);
        world.forge("lock").success();
        assert_eq!(known(&world), expected, "from the {part} of {}", fixture.display());
        let prefix = world.project.join(".forge/built").display().to_string();
        assert_eq!(world.read(".forge/built/text"), format!("a b 89;90 {prefix}\n"));
        assert_eq!(world.read(".forge/built/binary"), format!("\0{prefix:/<320}/share\0"));
        assert_eq!(
            world.shell(".forge/built/bin/run; cat .forge/built/lib64/a").success().stdout,
            format!("{prefix}\npatched\n")
        );
        world.forge("verify").success();

        bash(&world.project, r"sed -i 's/$/\r/' lockfile.toml recipes/*.toml");
        assert_eq!(known(&world), expected, "with CRLF");
        if is_since_second_release(&world) {
            assert_has_second_release_s_formats(&mut world, part);
        }
    }
}

#[test]
fn every_fixture_is_read_and_gives_its_known_keys() {
    fixtures().iter().for_each(|fixture| assert_is_read(fixture));
}

#[test]
fn the_first_release_s_results_are_pushed_and_kept_under_its_keys() {
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/formats/1");
    let mut world = world_of(&fixture, "store");
    let (expected, cache) = (known(&world), world.beside("cache"));
    world.shell("forge gc; forge push built").success();
    assert_eq!(world.forge("cache prune --max-size 0 --json").success().json()["records"], 0);
    assert_eq!(world.forge("why built --json").success().json()["built"], true);
    assert_eq!(world.forge("build built --json").success().json()[0]["key"], expected["built"]["key"]);
    // Under the very names that the first release gave them, and no others.
    let records = |cache: &Path| bash(cache, "ls record-*");
    let (pushed, released) = (records(&cache), records(&fixture.join("cache")));
    assert!(pushed.lines().all(|name| released.contains(name)), "{pushed}");

    let cold = world.beside("cold");
    assert_eq!(known(world.set("FORGE_STORE", cold)), expected);
}

#[test]
fn an_upgrade_moves_no_pin_and_leaves_the_first_release_s_results_behind() {
    let mut world = world_of(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/formats/1"), "{store,cache}");
    let (before, former) = (world.read("lockfile.toml"), known(&world));
    let advice = |world: &World| world.forge("doctor").success().stdout.contains("forge lock --upgrade");
    assert!(advice(&world));
    world.forge("lock --upgrade").failure().says("--locked forbids upgrading");
    assert_eq!(world.read("lockfile.toml"), before);

    let upgraded = world.unset("FORGE_LOCKED").forge("lock --upgrade --json").success().json();
    assert_eq!(world.read("lockfile.toml"), before.replace("builder = 1", "builder = 2"));
    assert_eq!([0, 1].map(|place| &upgraded["rebuilds"][place]["name"]), ["built", "configured"]);
    assert!(!advice(&world) && world.forge("lock --upgrade --locked").success().stdout.is_empty());
    let plan = world.forge("plan built").success().json();
    let built = plan["include"].as_array().unwrap().iter().find(|step| step["name"] == "built").unwrap();
    assert_ne!(built["key"], former["built"]["key"]);
    assert!(world.forge("why built").success().stdout.contains("`builder`: 1 to 2"));
}

#[test]
#[ignore = "needs user namespaces and pip; run scripts/test"]
fn a_new_fixture_can_be_written() {
    let mut world = World::new();
    let package = deb("Package: package\n", &["usr/share/package = from a deb"]);
    let index = format!(
        "Package: package\nVersion: 1\nArchitecture: all\nFilename: package.deb\nSize: {}\nSHA256: {}\n",
        package.len(),
        sha256(&package).trim_start_matches("sha256:")
    );
    let sdk = ["bin/run* = #!/bin/sh\necho /opt/sdk\n", "doc/manual", "empty/", "inc/sdk.h = old", "lib/a = a\n"];
    let sdk = tar_gz(&sdk.map(|line| format!("sdk-1.0/{line}")).each_ref().map(String::as_str));
    let files = Server::files([("sdk-1.0.tar.gz", sdk), ("Packages", index.into()), ("package.deb", package)]);
    let repositories = Repositories::default();
    repositories.commit("project", "echo 'project(p NONE)' >CMakeLists.txt");
    let git = repositories.serve();
    let [(_, layer), (_, base)] = [tar(&["etc/layer = from an image"]), shell_layer()].map(|it| image_of(&[&it]));
    let (_, held) = image_of(&LISTED.map(|line| tar(&[line])).each_ref().map(Vec::as_slice));
    let channel = world.beside("channel");
    conda::publish(&channel, "linux-64/package-1.0-h0_0.conda", json!({}), &[("bin/package", "@/lib\0")]);
    let mirrors = [("", &files), ("git.", &git), ("sdk.", &layer), ("base.", &base), ("held.", &held)];
    let mirrors = mirrors.map(|(host, server)| format!("mirrors.'{host}vendor.test' = '{}'\n", server.url("")));
    let wheel = zip(&[
        "tool-1.0.dist-info/METADATA = Metadata-Version: 2.1\nName: tool\nVersion: 1.0\n",
        "tool-1.0.dist-info/WHEEL = Wheel-Version: 1.0\nTag: py3-none-any\n",
    ]);
    world
        .write("forge.toml", mirrors.concat() + "mirrors." + &conda::mirror(&channel))
        .write("../wheels/tool-1.0-py3-none-any.whl", wheel);
    world.write("recipes/archive.patch", "--- a/lib/a\n+++ b/lib/a\n@@ -1 +1 @@\n-a\n+patched\n");
    RECIPES.iter().for_each(|(name, text)| _ = world.recipe(name, text));
    let (cache, wheels) = (world.beside("cache"), world.beside("wheels"));
    world.set("FORGE_CACHE", cache).set("FORGE_SIGNING_KEY", signing_key());
    world.set("PIP_NO_INDEX", "1").set("PIP_FIND_LINKS", wheels);
    world.shell("forge lock; forge build built listed --push").success();
    world.write("../known.json", format!("{:#}\n", known(&world)));

    // What names this machine stays behind, and so do empty directories, which git would drop.
    let fixture = std::env::var_os("FORGE_TEST_FIXTURE").map_or(world.beside("fixture"), PathBuf::from);
    let script = r#"forge gc; rm -rf .forge forge.toml; cd ..; chmod -R u+w store
        for tree in store/trees/*; do grep -q ${tree##*/} store/records/* || rm $tree; done
        grep -rlF "$PWD" store/files | xargs rm -f
        mkdir "$FIXTURE"; cp -r --parents project cache known.json store/{format,files,trees,records} "$FIXTURE"
        find "$FIXTURE" -type d -empty -delete"#;
    world.set("FIXTURE", &fixture).shell(script).success();
    assert_is_read(&fixture);
}
