use std::collections::HashMap;

use super::Project;
use crate::support::registry::Contents;
use crate::support::repository::ARCHITECTURE;
use crate::support::server::Server;

/// Each stage meets a limit that gives it more and more room, until it has enough.
const SQUEEZE: &str = r#"
    state() { cat lockfile.toml; find .forge/app -type f -exec cksum {} + | sort; }
    squeeze() {
      local stage=$1 room=0 before said; shift; before=$(state)
      until said=$(limit $room; forge "$@" 2>&1 >/dev/null); do
        lift; echo "$stage, with $room: $said" >&2
        [[ $said =~ $cause && $said =~ /disk/|http://|network|run.\` && ! $said =~ panicked ]] || exit 1
        [[ $(state) == "$before" ]] || { echo "the lockfile or the prefix changed" >&2; exit 1; }
        forge -q verify; room=$((room * growth / 100 + 1))
      done
      [[ $said != *"without a sandbox"* ]] || { echo "$stage, with $room: $said" >&2; exit 1; }
      lift; ((room == 0)) || echo $stage
    }
    old() { forge -q build old --prefix .forge/app >/dev/null; }
    echo "build.script = 'echo old >\$PREFIX/app'" >recipes/old.toml; old; echo 'format = 1' >lockfile.toml

    squeeze lock lock; forge -q gc
    squeeze import build sdk
    squeeze build build app --prefix ../built
    squeeze compose build app
    export FORGE_CACHE=../cache; squeeze push push app
    rm -rf ../store; old; squeeze pull build app --offline
    cp -r .forge/app ../../restored
"#;

/// Runs `script` with the project, the store and the cache on a file system of their own, which
/// `leave` resizes to what it holds and so many more kilobytes or inodes.
fn on_small_disk(project: &Project, script: &str) -> String {
    let setup = r#"
        mount -t tmpfs -o size=99m,nr_inodes=99k small ../disk; cp -r . ../disk/project; cd ../disk/project
        export FORGE_STORE=../store FORGE_HTTP_RETRIES=0
        # Otherwise mount repeats the owner's id outside the namespace, which the kernel refuses.
        resize() { mount --options-mode ignore -o remount,$1 ..; }
        leave() { resize $1=$(($(df -k --output=$2 . | sed 1d) + $3))$4; }
        lift() { resize size=99m,nr_inodes=99k; }"#;
    fs_err::write(project.world.beside("script"), format!("set -euo pipefail\n{setup}\n{script}")).unwrap();
    let ran = project.world.shell("mkdir ../disk; unshare --map-root-user --mount bash ../script").success();
    println!("{}", ran.stderr);
    ran.stdout
}

/// `limit` defines that function, the `cause` that an error must give, and the room's `growth` in percent.
#[track_caller]
fn assert_named_and_harmless(limit: &str, stages_that_fail: &str) {
    let project = Project::new();
    assert_eq!(on_small_disk(&project, &format!("{limit}\n{SQUEEZE}")).trim().replace('\n', " "), stages_that_fail);
    project.assert_prefix_is_right(&project.world.beside("restored"));
}

const EVERY_STAGE: &str = "lock import build compose push pull";

#[test]
fn a_full_disk_is_named_spoils_nothing_and_a_retry_works() {
    crate::needs_namespaces!();
    let limit = "limit() { leave size used $(($1 * 4)) k; }; cause='No space left|free'; growth=220";
    assert_named_and_harmless(limit, EVERY_STAGE);
}

#[test]
fn so_is_a_disk_that_is_out_of_inodes() {
    crate::needs_namespaces!();
    let limit = "limit() { leave nr_inodes iused $(($1 + 1)) ''; }; cause='No space left'; growth=220";
    assert_named_and_harmless(limit, EVERY_STAGE);
}

#[test]
fn so_is_a_limit_on_a_file_s_size() {
    crate::needs_namespaces!();
    assert_named_and_harmless("limit() { ulimit -f $1; }; cause='File too large|size limit'; growth=800", EVERY_STAGE);
}

#[test]
fn so_is_a_limit_on_open_files() {
    crate::needs_namespaces!();
    assert_named_and_harmless(
        "limit() { ulimit -n $(($1 + 5)); }; cause='Too many open files'; growth=120",
        EVERY_STAGE,
    );
}

#[test]
fn gc_needs_no_room() {
    crate::needs_namespaces!();
    let script = "forge -q build app >/dev/null; rm -rf .forge; leave size used 0 k
                  leave nr_inodes iused 1 ''; touch ../last
                  mkdir ../more 2>/dev/null || forge -q gc; find ../store/files -type f | wc -l";
    assert_eq!(on_small_disk(&Project::new(), script), "0\n");
}

#[test]
fn what_is_known_not_to_fit_is_refused_before_it_is_downloaded() {
    crate::needs_namespaces!();
    let (project, large, image) = (Project::new(), vec![0; 3 << 20], Contents::default());
    image.image("1", &format!("linux/{ARCHITECTURE}"), &[&large]);
    let hash = "0".repeat(64);
    let index = format!("Package: a\nVersion: 1\nArchitecture: all\nFilename: a.deb\nSize: 3000000\nSHA256: {hash}\n");
    let (registry, repository) = (image.serve(), Server::files([("Packages", index)]));
    let debs = format!("{{ url = '{}', suite = './', trusted = true }}", repository.url(""));
    project.world.recipe("image", format!("source.image = '{}/sdk:1'", registry.host()));
    project.world.recipe("debs", format!("source = {{ apt = 'a', repository = {debs} }}"));
    let script = "export FORGE_CACHE=../../cache; forge -q build app --push >/dev/null; rm -rf ../store .forge
                  leave size used 1000 k
                  refused() { { ! forge build $@; } 2>&1 | grep -c 'the disk of the store at .* has .* free'; }
                  refused image; refused debs; refused app --offline; FORGE_CACHE= refused sdk";
    assert_eq!(on_small_disk(&project, script), "1\n1\n1\n1\n");
    let asked = [registry.log(), repository.log()].concat();
    let layer = crate::support::registry::sha256(&large);
    assert!(!asked.iter().any(|request| request.target.ends_with(&layer) || request.target.ends_with(".deb")));
}

/// A whole sync, by any thread, comes before a thread moves files into the store, and another before
/// it moves a record in.
#[test]
#[ignore = "needs strace; run scripts/test"]
fn no_record_reaches_the_disk_before_its_data() {
    let project = Project::new();
    let traced =
        "strace -f -qq -s 4096 -e trace=rename,renameat,renameat2,syncfs -e signal=none -A -o ../trace forge build app";
    let script = format!("export FORGE_CACHE=../cache; {traced} --push; rm -rf ../store .forge; {traced} --offline");
    project.world.shell(&script).success();

    // By line: where each thread's sync began, its last import ended and its last rename was.
    let (mut began, mut imported, mut renamed) = (HashMap::new(), HashMap::new(), HashMap::new());
    let (mut synced_up_to, mut records) = (None, 0);
    let trace = fs_err::read_to_string(project.world.beside("trace")).unwrap();
    for (number, line) in trace.lines().enumerate() {
        let (thread, call) = line.split_once(' ').unwrap();
        let destination = call.split('"').nth(3).unwrap_or_default();
        if call.contains("syncfs(") {
            began.insert(thread, number);
        }
        if call.contains("syncfs") && call.ends_with("= 0") {
            synced_up_to = synced_up_to.max(Some(began[thread]));
        } else if destination.contains("/store/files/") {
            assert!(synced_up_to > imported.get(thread).copied(), "{line}");
            renamed.insert(thread, number);
        } else if destination.contains("/store/trees/") {
            imported.insert(thread, number);
            renamed.insert(thread, number);
        } else if destination.contains("/store/records/") {
            assert!(synced_up_to > renamed.get(thread).copied(), "{line}");
            imported.insert(thread, number);
            records += 1;
        }
    }
    // The download, `sdk`, `app` under its two keys, and the two results that were restored.
    assert_eq!(records, 6);
}
