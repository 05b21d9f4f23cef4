//! `--on`, through real ssh and through launchers that are shell scripts.

use super::*;
use crate::support::git::Sshd;

/// Adds a remote with a store of its own, and gives that store.
pub fn add_remote(world: &World, name: &str, settings: &str) -> PathBuf {
    let (store, before) =
        (world.beside(name), fs_err::read_to_string(world.project.join("forge.toml")).unwrap_or_default());
    world.write(
        "forge.toml",
        format!("{before}[[remote]]\nname = '{name}'\nstore = {store:?}\nforge = {:?}\n{settings}\n", forge_of(world)),
    );
    store
}

/// A launcher that runs `script`, where `"$@"` is forge's command line.
fn by_script(script: &str) -> String {
    format!("command = ['bash', '-c', '''{script}''', 'launcher']")
}

fn with_inputs() -> World {
    let world = World::new();
    world.recipe("lib", "build.script = 'echo lib >$PREFIX/lib.txt; ln -s lib.txt $PREFIX/link'");
    world.recipe("tool", "source.path = '../tool'").write("tool/bin/shout", "#!/bin/sh\ntr a-z A-Z\n");
    world.write("code/input", "source\n").shell("chmod +x tool/bin/shout").success();
    let script = "echo at work; cat input $PREFIX/link | shout >$PREFIX/app.txt";
    world
        .recipe("app", format!("needs = 'lib'\nsource.path = '../code'\n[build]\ntools = 'tool'\nscript = '{script}'"));
    world
}

#[test]
fn a_remote_gives_the_key_and_the_tree_that_this_machine_does_and_its_log_comes_back() {
    let world = with_inputs();
    let local = world.second_machine("local").identity("app");
    add_remote(&world, "box", &by_script(r#"echo "Welcome to the box"; exec "$@""#));
    let ran =
        world.forge("build app --on box --json --verbose").success().says("Building app on box").says("app | at work");
    assert_eq!(ran.identity(), local);
    assert_eq!(world.read(".forge/app/app.txt"), "SOURCE\nLIB\n");
    assert_eq!(world.forge("log app").success().stdout, "at work\n");
    assert!(world.forge("build app").success().subjects("Building").is_empty());
}

#[test]
fn a_build_that_fails_there_is_not_tried_again() {
    let world = World::new();
    add_remote(&world, "box", &by_script(r#"echo >>launches; exec "$@""#));
    let ran = world.recipe("app", "build.script = 'echo no such header; false'").forge("build app --on box").failure();
    let ran = ran.says("on box: the build of `app` failed").says("| no such header");
    let log = ran.stderr.split_once("the whole log is at ").unwrap().1.lines().next().unwrap();
    assert!(Path::new(log).starts_with(&world.store) && !ran.stderr.contains("--failed"), "{}", ran.stderr);
    assert_eq!((world.read(log), world.read("launches")), ("no such header\n".into(), "\n".into()));
}

#[test]
fn a_job_that_dies_is_tried_three_times() {
    let world = with_inputs();
    // The far side gets only the start of its order.
    let flaky = r#"echo >>launches; if (($(wc -l <launches) > 2)); then exec "$@"; else exec "$@" < <(head -c 70); fi"#;
    add_remote(&world, "flaky", &by_script(flaky));
    add_remote(&world, "dead", &by_script("echo >>deaths; echo no route to it >&2; exit 255"));
    world
        .forge("build lib --on dead")
        .failure()
        .says("after 3 attempts, forge did not start on dead")
        .says("| no route to it");
    assert_eq!(world.read("deaths"), "\n\n\n");
    world.forge("build lib --on flaky").success().says("trying again");
    assert_eq!((world.read("launches"), world.read(".forge/lib/lib.txt")), ("\n\n\n".into(), "lib\n".into()));
}

#[test]
fn another_version_or_other_compilers_there_are_an_error() {
    let mut world = with_inputs();
    add_remote(&world, "newer", &by_script("echo forge-remote-job 9.0.0; cat >/dev/null"));
    add_remote(&world, "other", &by_script(r#"PATH=$PWD/theirs:$PATH exec "$@""#));
    add_remote(&world, "named", &by_script(r#"FORGE_HOST_ID=theirs exec "$@""#));
    world.write("theirs/gcc", "#!/bin/sh\necho gcc 1.0\n").shell("chmod +x theirs/gcc").success();
    world.forge("build lib --on newer").failure().says("on newer: forge is 9.0.0 there");
    world
        .forge("build lib --on other")
        .failure()
        .says("on other: `lib` was planned for a machine that differs from this one in its gcc");
    world.set("FORGE_HOST_ID", "ours").forge("build lib --on named").failure().says("in its FORGE_HOST_ID");
    assert_eq!(world.forge("build lib").success().subjects("Building"), ["lib"]);
}

#[test]
fn a_result_that_is_changed_on_its_way_is_not_taken() {
    let world = World::new();
    add_remote(&world, "box", &by_script(r#""$@" | LC_ALL=C sed -u s/genuine/spoiled/"#));
    world.recipe("app", "build.script = 'echo genuine >$PREFIX/file'");
    world.forge("build app --on box").failure().says("did not arrive as its id says");
    assert_eq!(fs_err::read_to_string(world.build("app").join("file")).unwrap(), "genuine\n");
}

#[test]
fn the_signing_key_does_not_travel_and_this_machine_pushes() {
    let fleet = Fleet::new();
    fleet.source.recipe("app", "build.script = 'echo made >$PREFIX/file'");
    let mut runner = fleet.runner();
    add_remote(&runner, "box", &by_script(r#"env >seen; exec "$@" < <(tee -a seen)"#));
    runner.set("FORGE_CACHE_TOKEN", "a-login").forge("build app --on box --push").success();
    let seen = String::from_utf8_lossy(&fs_err::read(runner.project.join("seen")).unwrap()).into_owned();
    let secret = fleet.key["secret"].as_str().unwrap().split_once(':').unwrap().1;
    assert!(
        seen.contains("PATH=") && seen.contains("echo made") && !seen.contains(secret) && !seen.contains("a-login")
    );
    assert!(fleet.runner().forge("build app").success().subjects("Building").is_empty());
}

#[test]
fn no_more_jobs_run_at_once_than_there_are_slots() {
    let world = World::new();
    add_remote(
        &world,
        "box",
        &format!("slots = 2\njobs = 5\n{}", by_script(r#"echo + >>count; "$@"; echo - >>count"#)),
    );
    let names = ["a", "b", "c", "d", "e"];
    names.iter().for_each(|name| _ = world.recipe(name, format!("build.script = 'echo $JOBS >$PREFIX/{name}'")));
    world.recipe("all", format!("needs = {names:?}")).forge("build all --on box --jobs 1").success();
    let step = |running: &mut i32, sign: &str| {
        Some(*running + if sign == "+" { 1 } else { -1 }).inspect(|now| *running = *now)
    };
    assert_eq!((world.read("count").lines().scan(0, step).max(), world.read(".forge/all/e")), (Some(2), "5\n".into()));
}

#[test]
fn a_test_that_needs_a_gpu_goes_to_the_remote_that_has_one() {
    crate::needs_namespaces!();
    let world = World::new();
    let card = r#"mkdir -p dev; mount -t tmpfs none dev; ln -s /proc/self/fd dev/fd
        for name in null zero full random urandom tty; do touch dev/$name; mount --bind /dev/$name dev/$name; done
        touch dev/dxg; mount --bind /dev/null dev/dxg; mount --rbind dev /dev; exec "$@""#;
    add_remote(&world, "cpu", "command = ['env']");
    add_remote(
        &world,
        "card",
        &format!("gpu = true\n{}", by_script(card).replace("['bash'", "['unshare', '-rm', 'bash'")),
    );
    world.recipe(
        "app",
        "build.script = 'echo made >$PREFIX/file'\n[test]\ngpu = true\nscript = 'cat $PREFIX/file; ls /dev/dxg'",
    );
    let ran = world.forge("build app --on cpu --verbose").success().says("Building app on cpu");
    ran.says("Testing app on card").says("app | made").says("app | /dev/dxg");
    assert!(!world.forge("build app").success().stderr.contains("was not run"));
    world
        .edit("recipes/app.toml", "ls /dev/dxg", "false")
        .forge("build app --on card")
        .failure()
        .says("on card: the test of `app` failed");
}

#[test]
fn a_remote_that_is_wrongly_named_or_written_is_explained() {
    let world = with_inputs();
    world.forge("build app --on box").failure().says("add a [[remote]]");
    add_remote(&world, "cluster", "command = ['no-such-launcher']");
    world.forge("build app --on clustr").failure().says("did you mean `cluster`?");
    world.forge("build app --on cluster").failure().says("could not run `no-such-launcher`");
    assert_eq!(world.forge("build app --shards 2").says("--on").code, Some(2));
    for (settings, complaint) in [
        ("", "exactly one of"),
        ("ssh = 'a'\nslurm = []", "exactly one of"),
        ("ssh = '-oProxyCommand=x'", "has no destination"),
        ("command = []", "has no program"),
        ("slurm = []\nslots = 0", "nonzero"),
    ] {
        world.write("forge.toml", format!("[[remote]]\nname = 'box'\n{settings}"));
        world.forge("build app --on box").failure().says("forge.toml").says(complaint);
    }
    world.write("forge.toml", "[[remote]]\nname = ' '\nslurm = []").forge("list").failure().says("empty `name`");
}

fn by_ssh(sshd: &Sshd) -> String {
    format!("ssh = ['-F', {:?}, '127.0.0.1']", sshd.client_config())
}

#[test]
#[ignore = "needs sshd, ccache, cmake and ninja; run scripts/test"]
fn slices_and_their_link_run_through_ssh_and_the_objects_reach_the_cache() {
    let (fleet, sshd) = (Fleet::new(), Sshd::start());
    let runner = fleet.runner();
    add_remote(&runner, "box", &format!("slots = 2\njobs = 1\n{}", by_ssh(&sshd)));
    let ran = runner.forge("build app --on box --shards 3 --push").success().says("Building slice 3/3 of app on box");
    let mut counts = counts(&ran);
    counts.sort();
    assert_eq!(counts, [[0, 5], [0, 6], [0, 6], [OBJECTS, 0]]);
    assert_works(&runner, 2 * FILES);

    // Another far machine is given what the first one compiled.
    fleet.source.edit("code/late/3.c", "return 1", "return 5");
    let next = fleet.runner();
    add_remote(&next, "box", &format!("jobs = 1\n{}", by_ssh(&sshd)));
    assert_eq!(super::counts(&next.forge("build app --on box").success()), [[OBJECTS - 1, 1]]);
    assert_works(&next, 2 * FILES + 4);
}

#[test]
#[ignore = "needs sshd; run scripts/test"]
fn a_run_that_is_cancelled_or_killed_ends_its_job_behind_ssh() {
    let (world, sshd) = (World::new(), Sshd::start());
    add_remote(&world, "box", &by_ssh(&sshd));
    let word = format!("3601.{}", std::process::id());
    world.recipe("app", format!("build.script = 'echo asleep; sleep {word}'"));
    for signal in ["TERM", "KILL"] {
        let mut running = Running::start(&world, "build app --on box");
        running.reach("| asleep");
        wait_until("the job sleeps", || !processes_with(&word).is_empty());
        running.signal(signal);
        wait_until("the job is gone", || processes_with(&word).is_empty());
    }
}

#[test]
fn a_job_that_one_remote_loses_goes_to_another_even_one_with_a_gpu() {
    let world = with_inputs();
    add_remote(&world, "dead", "command = ['false']");
    add_remote(&world, "card", "command = ['env']\ngpu = true");
    world.forge("build lib --on dead").failure().says("after 3 attempts");
    world.forge("build lib --on dead,card").success().says("Building lib on card");
}
