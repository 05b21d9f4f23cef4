//! `scripts/canary`, with mirrors on loopback in the place of the vendors' hosts.

use serde_json::Value;

use crate::support::amd;
use crate::support::archives::tar_gz;
use crate::support::server::{Response, Server};
use crate::vendors::{Vendors, add};
use crate::world::{Ran, World};

const TOP: &str = env!("CARGO_MANIFEST_DIR");

/// Tries the world's project, and keeps its records in `../out`.
fn canary(world: &World, arguments: &str) -> Ran {
    world.shell(&format!("TMPDIR=$HOME FORGE=forge '{TOP}/scripts/canary' --project . --output ../out {arguments}"))
}

fn on_linux(names: &str) -> String {
    names.split(' ').map(|name| format!("'{name} --platform linux-x86_64' ")).collect()
}

/// The outcome and the detail in the first row of the table that begins with `name`.
#[track_caller]
fn row<'a>(ran: &'a Ran, name: &str) -> (&'a str, &'a str) {
    let mut rows = ran.stdout.lines().map(|line| Vec::from_iter(line.split('|').skip(1).map(str::trim)));
    let cells = rows.find(|cells| cells.first().is_some_and(|first| first.split(' ').next() == Some(name)));
    let cells = cells.unwrap_or_else(|| panic!("no row for {name} in {ran:?}"));
    (cells[1], cells[4])
}

fn sha256(bytes: &[u8]) -> String {
    hex::encode(ring::digest::digest(&ring::digest::SHA256, bytes))
}

/// A project whose `vendor.test` has one archive, and that archive's hash.
fn vendor() -> (World, Server, String) {
    let (world, archive) = (World::new(), tar_gz(&["sdk.h = header"]));
    let hash = sha256(&archive);
    let server = Server::files([("/sdk.tar.gz", archive)]);
    world.write("forge.toml", format!("[mirrors]\n'vendor.test' = '{}'", server.url("")));
    (world, server, hash)
}

fn download(file: &str, hash: &str) -> String {
    format!("source = {{ url = 'https://vendor.test/{file}', sha256 = '{hash}' }}\n")
}

#[test]
#[ignore = "needs Python and CMake; run scripts/test"]
fn a_wrong_hash_a_dead_link_and_a_configure_error_each_fail_a_row_and_the_rest_goes_on() {
    let (world, _server, hash) = vendor();
    world.recipe("android-ndk", "source.url = 'https://vendor.test/unpinned.zip'");
    world.recipe("ccache", download("sdk.tar.gz", &sha256(b"another archive")));
    world.recipe("temurin", download("moved.tar.gz", &hash));
    world.recipe("vcpkg", download("sdk.tar.gz", &hash));
    for (name, line) in [("ort-cpu", "find_package(Absent REQUIRED)"), ("rocblas", "add_custom_target(a ALL false)")] {
        world.recipe(name, format!("source.path = '{name}'\nbuild.cmake.defines.MISSPELT = 1"));
        let text = format!("cmake_minimum_required(VERSION 3.20)\nproject(a NONE)\n{line}");
        world.write(format!("recipes/{name}/CMakeLists.txt"), text);
    }
    let cases = on_linux("android-ndk ccache ort-cpu rocblas temurin vcpkg");
    for ran in [canary(&world, &cases).failure(), canary(&world, &format!("--report {cases}")).failure()] {
        for (name, outcome, detail) in [
            ("android-ndk", "FAILED to lock", "404"),
            ("ccache", "FAILED to build", &*hash),
            ("ort-cpu", "FAILED to configure", "Absent"),
            ("rocblas", "configured", "MISSPELT"),
            ("temurin", "FAILED to build", "404"),
            ("vcpkg", "built", ""),
        ] {
            assert!(row(&ran, name).0 == outcome && row(&ran, name).1.contains(detail), "{name}:\n{}", ran.stdout);
        }
    }
    canary(&world, &on_linux("rocblas vcpkg")).success();
    assert!(!world.project.join("lockfile.toml").exists());
    world.shell("! ls -d ~/canary-*").success();
}

#[test]
#[ignore = "needs Python; run scripts/test"]
fn a_stated_hash_that_no_case_downloads_fails_and_so_does_a_case_with_no_record() {
    let (world, _server, hash) = vendor();
    let other = sha256(b"another edition");
    let variant = format!("options.other = false\nwhen.other.{}", download("other.tar.gz", &other));
    world.recipe("vcpkg", download("sdk.tar.gz", &hash) + &variant);
    let ran = canary(&world, "vcpkg").failure();
    assert_eq!([row(&ran, "vcpkg").0, row(&ran, "recipes/vcpkg.toml").0], ["built", "FAILED to check"]);
    assert!(ran.stdout.contains(&other[..12]) && !ran.stdout.contains(&hash[..12]), "{}", ran.stdout);
    assert_eq!(row(&canary(&world, "--report").failure(), "temurin").0, "FAILED to finish");
    assert_eq!(canary(&world, "no-such-recipe").code, Some(2));
}

#[test]
#[ignore = "needs Python; run scripts/test"]
fn a_case_that_never_ends_is_stopped() {
    let world = World::new();
    world.recipe("vcpkg", "build.script = 'sleep 1000'");
    let ran = canary(&world, "vcpkg --minutes 0.01").failure();
    assert!(row(&ran, "vcpkg").1.contains("0.01 minutes"), "{}", ran.stdout);
}

#[test]
#[ignore = "needs Python; run scripts/test"]
fn every_recipe_has_a_case_on_each_of_its_platforms_and_every_case_loads() {
    let world = World::new();
    let cases = canary(&world, "--list").success().json();
    let cases = cases.as_array().unwrap();
    assert!(cases.len() <= 256, "a workflow's matrix takes no more");
    let workflow = fs_err::read_to_string(format!("{TOP}/.github/workflows/canary.yml")).unwrap();
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    for case in cases {
        world.forge(&format!("graph --offline {}", text(&case["case"]))).success();
        // `graph` lets releases clash, and `lock` refuses that before it asks for the network.
        let locked = world.forge(&format!("lock --offline {}", text(&case["case"])));
        assert!(locked.code == Some(0) || locked.stderr.contains("--offline"), "{case}: {}", locked.stderr);
        assert!(workflow.contains(&text(&case["runner"])), "{case}");
    }
    for recipe in world.forge("list --catalog --json").success().json().as_array().unwrap() {
        let platforms = recipe["platforms"].as_array().unwrap().iter().map(text).chain([String::new()]);
        for start in platforms.map(|platform| format!("{} --platform {platform}", text(&recipe["name"]))) {
            assert!(cases.iter().any(|case| text(&case["case"]).starts_with(&start)), "no case is {start}");
        }
    }
}

#[test]
#[ignore = "needs Python; run scripts/test"]
fn a_table_that_names_a_recipe_or_a_platform_that_the_catalog_lacks_stops_the_canary() {
    let (world, script) = (World::new(), fs_err::read_to_string(format!("{TOP}/scripts/canary")).unwrap());
    world.write("canary", script).edit("canary", r#""likwid": {LINUX"#, r#""likwid": {WINDOWS"#);
    let ran = world.edit("canary", r#""rocblas","#, r#""roc-blas","#).shell("python3 canary --list");
    assert_eq!(ran.says("has no likwid on windows-x86_64, roc-blas;").code, Some(2));
}

#[test]
#[ignore = "needs namespaces, docker-registry and real packages; run scripts/test"]
fn the_catalog_s_own_recipes_pass_against_the_stand_ins() {
    let (vendors, elsewhere) = (Vendors::shared(), Server::new(|_| Response::status(404)));
    let mut world = vendors.world();
    let apt = amd::apt();
    world.write("forge.toml", world.read("forge.toml") + &amd::mirrors(&apt));
    add(&world, "ort-android ort-cpu zlib");
    // Wheels come from the shared store, so that all else can be kept to loopback.
    world.forge("build cmake ninja").success();
    world.set("http_proxy", elsewhere.url("")).set("https_proxy", elsewhere.url("")).set("no_proxy", "127.0.0.1");
    let cases = on_linux("cuda ort-cpu zlib") + "aqlprofile 'ort-android --platform android-x86_64'";
    let ran = canary(&world, &format!("--store \"$FORGE_STORE\" {cases}")).success();
    let outcomes = ["aqlprofile", "cuda", "ort-android", "ort-cpu", "zlib"].map(|name| row(&ran, name).0);
    assert_eq!(outcomes, ["built", "built", "configured", "configured", "built"]);
    assert_eq!(elsewhere.requests(), 0);
}
