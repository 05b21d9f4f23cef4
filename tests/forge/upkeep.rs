//! `verify`, `du`, `gc` and `doctor`.

use std::process::Stdio;

use crate::support::material::bash;
use crate::world::{Ran, World};

#[test]
fn verify_finds_a_change_that_kept_size_and_time_and_repair_brings_the_file_back() {
    let world = World::new();
    world.recipe("lib", "build.script = 'echo right >$PREFIX/v'").build("lib");
    let damage =
        "file=$(grep -rlx right files); chmod u+w $file; touch -r $file ../t; echo wrong >$file; touch -r ../t $file";
    bash(&world.store, damage);
    assert!(world.forge("verify").failure().says("--repair").stdout.contains("lib: v is changed"));
    world.forge("verify --repair").success();
    assert_eq!(world.forge("build lib").success().subjects("Building"), ["lib"]);
    assert_eq!(world.read(".forge/lib/v"), "right\n");
    world.forge("verify").success();
}

#[test]
fn gc_keeps_what_prefixes_use() {
    let world = World::new();
    world.recipe("kept", "build.script = 'echo k >$PREFIX/k'\ntest.script = 'true'");
    world.recipe("dropped", "build.script = 'echo d >$PREFIX/d'");
    world.shell("forge build kept dropped; rm -r .forge/dropped").success();
    assert_eq!(world.forge("gc --older-than 1d --json").success().json()["results"], serde_json::json!([]));
    assert_eq!(world.forge("gc --dry-run").success().stdout, "dropped\n");
    world.forge("gc").success().says("1 result");
    let ran = world.forge("build kept dropped").success();
    assert_eq!((ran.subjects("Building"), ran.subjects("Testing")), (vec!["dropped"], vec![]));
}

#[test]
fn du_names_the_prefixes_that_gc_spares_and_foretells_what_it_frees() {
    let world = World::new();
    world.recipe("big", "build.script = 'head -c 90000 /dev/zero >$PREFIX/b'");
    world.recipe("small", "build.script = 'head -c 20000 /dev/zero >$PREFIX/s'");
    let (small, big) = (world.build("small"), world.build("big"));
    let listing = world.forge("du").success().stdout;
    assert!(listing.find(big.to_str().unwrap()).unwrap() < listing.find(small.to_str().unwrap()).unwrap());

    world.shell("rm -rf .forge/big").success();
    let usage = world.forge("du --json").success().json();
    assert_eq!(usage["prefixes"].as_array().unwrap().len(), 1);
    assert!(
        usage["unused-bytes"].as_u64().unwrap() >= 90000 && usage["prefixes"][0]["bytes"].as_u64().unwrap() >= 20000
    );
    let freed = world.forge("gc --json").success().says("`forge du`").json();
    assert_eq!([&freed["freed-bytes"], &freed["kept-bytes"]], [&usage["unused-bytes"], &usage["used-bytes"]]);
}

#[test]
fn gc_beside_a_paused_build_takes_none_of_its_inputs_nor_its_log() {
    for isolation in ["", "--no-sandbox"] {
        let world = World::new();
        for name in ["need", "tool", "source"] {
            world.write(format!("recipes/{name}/{name}"), name).recipe(name, format!("source.path = '{name}'"));
        }
        let script = "mkfifo go; echo paused; read -r <go; cat source $TOOLS/tool $PREFIX/need >$PREFIX/all";
        let build = format!("build = {{ tools = 'tool', script = '{script}' }}");
        world.recipe("app", format!("needs = 'need'\nsource.recipe = 'source'\n{build}"));
        let mut command = world.command(&format!("build app -v {isolation}"));
        let mut building = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let mut said = std::io::BufRead::lines(std::io::BufReader::new(building.stderr.take().unwrap()));
        assert!(said.any(|line| line.unwrap().ends_with("paused")));

        let collected = world.forge("gc");
        bash(&world.store, "echo >builds/*/src/go");
        assert!(!collected.success().stderr.contains("failed build"));
        Ran::of(building.wait_with_output().unwrap()).success();
        assert_eq!(world.read(".forge/app/all"), "sourcetoolneed");
        assert!(world.forge("log app").success().stdout.contains("paused\n"));
        world.forge("verify").success();
    }
}

#[test]
fn doctor_fails_only_for_a_store_that_cannot_be_used() {
    let mut world = World::new();
    let checks = world.forge("doctor --json").success().json();
    let compiler = checks.as_array().unwrap().iter().find(|check| check["name"] == "compiler").unwrap();
    assert_eq!(compiler["status"], "ok");
    world.write("file", "");
    assert!(world.set("FORGE_STORE", "file/store").forge("doctor").failure().stdout.starts_with("error    store"));
}

#[test]
fn a_store_in_the_home_directory_may_be_written_with_a_tilde() {
    let mut world = World::new();
    world.unset("FORGE_STORE").write("forge.toml", "store = '~/sdks'").forge("verify").success();
    assert!(world.beside("home/sdks/format").exists());
}
