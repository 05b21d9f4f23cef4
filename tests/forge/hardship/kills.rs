use std::process::Stdio;
use std::time::{Duration, Instant};

use super::Project;
use crate::support::material::bash;

/// What is being done, how to get to just before it, and the command that does it.
const PHASES: [(&str, &str, &str); 8] = [
    ("import", "rm -rf ../store .forge", "build sdk"),
    ("build", "rm -rf ../store .forge; forge build sdk", "build app"),
    ("build without namespaces", "rm -rf ../store .forge; forge build sdk", "build app --no-sandbox"),
    ("compose", "forge build app; rm -f .forge/app/include/1/1.h", "build app"),
    ("push", "forge build app; rm -rf ../cache", "push app"),
    ("pull", "forge build app --push; rm -rf ../store .forge", "build app --offline"),
    ("lock", "rm -rf ../store .forge lockfile.toml", "lock"),
    ("gc", "forge build app; rm -rf .forge", "gc"),
];

/// The processes that have `text` in their environment.
fn processes_with(text: &str) -> Vec<String> {
    let has_it = |process: &fs_err::DirEntry| {
        std::fs::read(process.path().join("environ"))
            .is_ok_and(|env| memchr::memmem::find(&env, text.as_bytes()).is_some())
    };
    let found = fs_err::read_dir("/proc").unwrap().flatten().filter(has_it);
    found.map(|process| std::fs::read_to_string(process.path().join("cmdline")).unwrap_or_default()).collect()
}

/// `scripts/kills` asks for 500.
#[test]
fn a_kill_at_any_moment_costs_only_a_second_try() {
    let kills: usize = std::env::var("FORGE_TEST_KILLS").map_or(16, |number| number.parse().unwrap());
    let mut project = Project::new();
    let cache = project.world.beside("cache");
    let lockfile = project.world.shell("forge lock; cat lockfile.toml").success().stdout;
    let (mut durations, mut landed, mut tries) = ([None; PHASES.len()], 0, 0_u32);
    while landed < kills {
        let phase = landed % PHASES.len();
        let (name, prepare, command) = PHASES[phase];
        if ["push", "pull"].contains(&name) {
            project.world.set("FORGE_CACHE", &cache)
        } else {
            project.world.unset("FORGE_CACHE")
        };
        let world = &project.world;
        let duration = *durations[phase].get_or_insert_with(|| {
            world.shell(prepare).success();
            let started = Instant::now();
            world.forge(command).success();
            started.elapsed()
        });

        world.shell(prepare).success();
        tries += 1;
        let share = f64::from(blake3::hash(&tries.to_le_bytes()).as_bytes()[0]) / 256.0;
        let mut victim = world.command(command).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        std::thread::sleep(duration.mul_f64(share));
        victim.kill().unwrap();
        if victim.wait().unwrap().success() {
            durations[phase] = Some(duration.mul_f64(0.9));
            continue;
        }
        landed += 1;
        println!("kill {landed}: {name}, {:.0}% of the way", share * 100.0);

        let (killed, mark) = (Instant::now(), world.store.to_str().unwrap());
        while let [survivor, ..] = &processes_with(mark)[..] {
            assert!(killed.elapsed() < Duration::from_secs(30), "{survivor} outlived forge");
            std::thread::sleep(Duration::from_millis(10));
        }
        world.forge(command).success();
        world.forge("verify").success();
        if name == "push" {
            world.shell("rm -rf ../store .forge").success();
        }
        let offline = if name == "push" { "--offline" } else { "" };
        project.assert_prefix_is_right(&world.build(&format!("app {offline}")));
        assert_eq!(world.read("lockfile.toml"), lockfile);
        let leftovers = "find ../store/tmp ../store/builds -mindepth 1; find . -name '*draft*' -o -name '*.new'";
        assert_eq!(bash(&world.project, leftovers), "");
    }
}
