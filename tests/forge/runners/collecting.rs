//! What the store keeps, what `du` counts of it, and `gc` beside other work.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::MetadataExt;
use std::process::Stdio;

use crate::support::material::bash;
use crate::world::{Ran, World};

const MIB: u64 = 1 << 20;

/// The lengths of the store's files, each counted once.
fn true_size(world: &World) -> u64 {
    bash(&world.store, "find . -type f -printf '%i %s\\n' | sort -u | awk '{ sum += $2 } END { print sum }'")
        .trim()
        .parse()
        .unwrap()
}

fn number(json: &serde_json::Value, pointer: &str) -> u64 {
    json.pointer(pointer).unwrap().as_u64().unwrap()
}

#[test]
fn builds_go_on_while_gc_is_stopped_in_the_middle_of_a_large_directory() {
    let world = World::new();
    world.recipe("app", "build.script = 'echo 1 >$PREFIX/app'").build("app");
    world.recipe("broken", "build.script = 'seq 20000 | xargs touch; false'").forge("build broken").failure();
    let litter = fs_err::File::open(bash(&world.store, "ls -d $PWD/builds/*/src").trim()).unwrap();
    let changed = || litter.metadata().map(|found| (found.mtime(), found.mtime_nsec())).unwrap();
    let before = changed();
    let mut gc = world.command("gc").stderr(Stdio::null()).spawn().unwrap();
    while changed() == before {
        assert!(gc.try_wait().unwrap().is_none());
    }
    bash(&world.store, &format!("kill -STOP {}", gc.id()));
    // Even the one whose directory is going.
    world.recipe("broken", "build.script = 'echo >$PREFIX/mended'");
    let others = world.shell("for command in 'build app broken' du verify; do timeout 60 forge $command || exit; done");
    gc.kill().and_then(|()| gc.wait()).unwrap();
    others.success();
    world.forge("gc").success();
    assert_eq!(bash(&world.store, "find builds trash tmp -mindepth 1"), "");
}

#[test]
fn gc_du_and_verify_do_not_wait_for_a_long_test_and_gc_frees_others_logs_meanwhile() {
    let world = World::new();
    world.recipe("broken", "build.script = 'echo why; false'").forge("build broken").failure();
    world.recipe("app", "test.script = 'mkfifo go; echo paused; read -r <go'");
    let mut testing = world.command("build app -v").stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut said = BufReader::new(testing.stderr.take().unwrap()).lines();
    assert!(said.any(|line| line.unwrap().ends_with("paused")));

    let others = world
        .shell("for command in gc du verify; do timeout 60 forge -q $command || exit; done >&2; cat ../store/logs/*");
    bash(&world.store, "echo >$(find tmp -name go)");
    Ran::of(testing.wait_with_output().unwrap()).success();
    assert_eq!(others.success().stdout, "paused\n");
}

#[test]
fn du_counts_all_that_is_in_the_store_and_a_log_goes_before_its_result() {
    let world = World::new();
    world.recipe("app", "build.script = 'head -c 3M /dev/zero | base64 -w 4000; echo 1 >$PREFIX/app'").build("app");
    world.recipe("broken", "build.script = 'head -c 1M /dev/zero >large; false'").forge("build broken").failure();
    let usage = world.forge("du --json").success().json();
    let counted = number(&usage, "/used-bytes") + number(&usage, "/unused-bytes");
    assert!(counted.abs_diff(true_size(&world)) < 100, "{usage}, for {}", true_size(&world));
    assert_eq!(["/parts/logs", "/parts/builds"].map(|part| number(&usage, part) / MIB), [4, 1]);
    assert!(world.forge("du").success().stdout.contains("4.0 MiB  logs"));

    world.shell("forge gc --max-size 5MiB; forge log app >/dev/null; rm -r .forge").success();
    let freed = world.forge("gc --json --max-size 1MiB").success().json();
    assert!(number(&freed, "/freed-bytes") >= 4 * MIB && true_size(&world) < MIB, "{freed}");
    assert!(world.forge("build app").success().subjects("Building").is_empty());
}

#[test]
fn a_chain_of_builds_takes_room_by_its_length_while_it_runs_and_after() {
    for isolation in ["", "--no-sandbox"] {
        let world = World::new();
        // A binary that names the prefix is patched for each build that has no sandbox.
        let script = r#"for i in $(seq 40); do printf "\0$PREFIX/$i/NAME\0" >$PREFIX/NAME-$i; done"#;
        for link in 0..6 {
            let needs = if link > 0 { format!("needs = 'link{}'", link - 1) } else { String::new() };
            world.recipe(
                &format!("link{link}"),
                format!("{needs}\nbuild.script = '{}'", script.replace("NAME", &link.to_string())),
            );
        }
        world.recipe("last", "needs = 'link5'\nbuild.script = 'mkfifo go; echo paused; read -r <go; echo >$PREFIX/z'");
        let mut command = world.command(&format!("build last -v {isolation}"));
        let mut building = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let mut said = BufReader::new(building.stderr.take().unwrap()).lines();
        assert!(said.any(|line| line.unwrap().ends_with("paused")));
        let files = || bash(&world.store, "find . -type f | wc -l").trim().parse::<usize>().unwrap();
        let during = files();
        bash(&world.store, "echo >builds/*/src/go");
        Ran::of(building.wait_with_output().unwrap()).success();
        // The results have 240 files, the last build's needs and the prefix as many, and the needs of all the builds 840.
        assert!(during < 700 && files() < 700, "{during} files, and then {}", files());
        assert_eq!(
            bash(&world.store, "find trees -size +8k | wc -l").trim(),
            "1",
            "only the prefix has a long manifest"
        );
    }
}
