use std::collections::HashMap;

use super::Project;

/// Runs `script` with the project, the store and the cache on a 32 MB file system of their own.
fn on_small_disk(project: &Project, script: &str) -> String {
    let mount = "mount -t tmpfs -o size=32m small ../disk; cp -r . ../disk/project; cd ../disk/project; export FORGE_STORE=../store";
    fs_err::write(project.world.beside("script"), format!("set -euo pipefail\n{mount}\n{script}")).unwrap();
    project.world.shell("mkdir ../disk; unshare --map-root-user --mount bash ../script").success().stdout
}

/// Each command meets a disk with more and more room, until it has enough.
#[test]
#[ignore = "needs user namespaces; run scripts/test"]
fn a_full_disk_is_named_spoils_nothing_and_a_retry_works() {
    let script = r#"
        state() { cat lockfile.toml; find .forge/app -type f -exec sha256sum {} + | sort; }
        mv recipes/app.toml app.new; echo "build.script = 'echo old >\$PREFIX/app'" >recipes/app.toml
        forge -q build app >/dev/null; echo 'format = 1' >lockfile.toml; mv app.new recipes/app.toml
        squeeze() {
          local room=0 failures=0 before; before=$(state)
          while :; do
            cat /dev/zero >../filler 2>/dev/null || true; truncate -s "-${room}K" ../filler
            if forge "$@" >/dev/null 2>../../said; then rm ../filler; break; fi
            rm ../filler; said=$(cat ../../said)
            [[ $said =~ (No space left|free) && $said =~ /disk/ ]] || { echo "$*, with $room KB: $said"; exit 1; }
            [[ $(state) == "$before" ]] || { echo "$*, with $room KB, changed the lockfile or the prefix"; exit 1; }
            forge -q verify; room=$((room * 3 / 2 + 4)); failures=$((failures + 1))
          done
          echo "$1 $((failures > 0))"
        }
        squeeze lock; squeeze build app
        export FORGE_CACHE=../cache; squeeze push app
        rm -rf ../store; squeeze build app --offline --prefix ../restored
        cp -r ../restored ../../restored
    "#;
    let project = Project::new();
    assert_eq!(on_small_disk(&project, script), "lock 1\nbuild 1\npush 1\nbuild 1\n");
    project.assert_prefix_is_right(&project.world.beside("restored"));
}

#[test]
fn a_limit_on_files_is_an_error_that_names_one_and_a_retry_works() {
    for (limit, cause) in [("-f 1024", "File too large"), ("-n 7", "Too many open files")] {
        let project = Project::new();
        let failed = project.world.shell(&format!("ulimit {limit}; forge build app")).failure().says(cause);
        assert!(!failed.stderr.contains("panicked"), "{}", failed.stderr);
        project.assert_prefix_is_right(&project.world.build("app"));
    }
}

/// A thread that has moved files or a manifest into the store syncs before it moves a record in.
#[test]
#[ignore = "needs strace; run scripts/test"]
fn no_record_reaches_the_disk_before_its_data() {
    let project = Project::new();
    let traced =
        "strace -f -qq -s 4096 -e trace=rename,renameat,renameat2,syncfs -e signal=none -A -o ../trace forge build app";
    let script = format!("export FORGE_CACHE=../cache; {traced} --push; rm -rf ../store .forge; {traced} --offline");
    project.world.shell(&script).success();

    let (mut unsynced, mut records) = (HashMap::new(), 0);
    for line in fs_err::read_to_string(project.world.beside("trace")).unwrap().lines() {
        let (thread, call) = line.split_once(' ').unwrap();
        let destination = call.split('"').nth(3).unwrap_or_default();
        if call.contains("syncfs") && call.ends_with("= 0") {
            unsynced.insert(thread.to_owned(), false);
        } else if destination.contains("/store/files/") || destination.contains("/store/trees/") {
            unsynced.insert(thread.to_owned(), true);
        } else if destination.contains("/store/records/") {
            assert_eq!(unsynced.get(thread), Some(&false), "{line}");
            records += 1;
        }
    }
    // The download, `sdk`, `app` under its two keys, and the two results that were restored.
    assert_eq!(records, 6);
}
