use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal};

use super::Project;
use crate::support::archives::tar_of;
use crate::support::material::bash;
use crate::support::registry::{Contents, shell_layer};
use crate::support::repository::ARCHITECTURE;
use crate::world::World;

struct Stage {
    name: &'static str,
    /// Changes the project before it is locked.
    arrange: fn(&mut Project),
    /// From a locked project, with no store and no cache, to just before the command.
    prepare: &'static str,
    command: &'static str,
    /// Whether the directory of the project, the store and the cache shows it begun and not finished.
    is_under_way: fn(&Path) -> bool,
}

const STAGES: [Stage; 9] = [
    Stage {
        name: "import",
        arrange: |_| (),
        prepare: "",
        command: "build app",
        is_under_way: |top| is_importing(top) && list(top, "store/records").is_empty(),
    },
    Stage {
        name: "build",
        arrange: |_| (),
        prepare: "forge build sdk",
        command: "build app",
        is_under_way: is_building,
    },
    Stage {
        name: "build without namespaces",
        arrange: |_| (),
        prepare: "forge build sdk",
        command: "build app --no-sandbox",
        is_under_way: is_building,
    },
    Stage {
        name: "compose",
        arrange: |_| (),
        prepare: "forge build sdk --prefix .forge/app; forge build app --prefix ../other",
        command: "build app",
        is_under_way: |top| list(top, "project/.forge").iter().any(|path| path.to_string_lossy().contains("-draft-")),
    },
    Stage {
        name: "push",
        arrange: with_cache,
        prepare: "forge build app",
        command: "push app",
        is_under_way: |top| !list(top, "cache").is_empty(),
    },
    Stage {
        name: "pull",
        arrange: with_cache,
        prepare: "forge build app --push; rm -rf ../store .forge",
        command: "build app --offline",
        is_under_way: |top| is_importing(top) && list(top, "store/records").len() < 2,
    },
    Stage {
        name: "lock",
        arrange: |_| (),
        prepare: "rm lockfile.toml",
        command: "lock",
        is_under_way: |top| top.join("store").exists() && !top.join("project/lockfile.toml").exists(),
    },
    Stage {
        name: "gc",
        arrange: |_| (),
        prepare: "forge build app; rm -rf .forge",
        command: "gc",
        is_under_way: |top| list(top, "store/records").is_empty() && has_files(top),
    },
    Stage {
        name: "anywhere in a first build",
        arrange: |_| (),
        prepare: "rm lockfile.toml",
        command: "build app",
        is_under_way: |top| top.join("store").exists(),
    },
];

/// Each is under way until `app` is composed or pushed.
const WITH_SERVICES: [Stage; 4] = [
    Stage {
        name: "image import",
        arrange: from_an_image,
        prepare: "",
        command: "build app",
        is_under_way: |top| is_importing(top) && !is_building(top) && !has_prefix(top),
    },
    Stage {
        name: "base",
        arrange: in_a_base,
        prepare: "forge build sdk",
        command: "build app",
        is_under_way: |top| !has_prefix(top),
    },
    Stage {
        name: "slice",
        arrange: sliced,
        prepare: "forge build sdk",
        command: "build app --shard 1/2 --push",
        is_under_way: |top| is_building(top) || !list(top, "cache").is_empty(),
    },
    Stage {
        name: "remote",
        arrange: with_a_remote,
        prepare: "forge build sdk",
        command: "build app --on far",
        is_under_way: |top| top.join("far").exists() && !has_prefix(top),
    },
];

fn with_cache(project: &mut Project) {
    let cache = project.world.beside("cache");
    project.world.set("FORGE_CACHE", cache);
}

/// Gives the name of an image with these layers.
fn serve_image(project: &mut Project, layers: &[&[u8]]) -> String {
    let contents = Contents::default();
    contents.image("1", &format!("linux/{ARCHITECTURE}"), layers);
    project.origins.push(contents.serve());
    format!("{}/sdk:1", project.origins[1].host())
}

fn from_an_image(project: &mut Project) {
    let layers = Vec::from_iter(project.items.chunks(50).map(tar_of));
    let image = serve_image(project, &Vec::from_iter(layers.iter().map(Vec::as_slice)));
    project.world.recipe("sdk", format!("source.image = '{image}'"));
}

fn in_a_base(project: &mut Project) {
    bash(&project.world.beside(""), "tar -chf programs /bin/cat /bin/sleep");
    let image = serve_image(project, &[&shell_layer(), &fs_err::read(project.world.beside("programs")).unwrap()]);
    project.world.recipe("os", format!("base.image = '{image}'")).edit(
        "recipes/app.toml",
        "[build]",
        "[build]\nbase = 'os'",
    );
}

fn sliced(project: &mut Project) {
    with_cache(project);
    let lists = "cmake_minimum_required(VERSION 3.20)\nproject(app C)\nadd_library(four 0.c 1.c 2.c 3.c)\ninstall(TARGETS four)\n\
                 install(FILES $ENV{PREFIX}/include/0/0.h DESTINATION . RENAME app)";
    let world = project.world.write("code/CMakeLists.txt", lists);
    (0..4).for_each(|number| _ = world.write(format!("code/{number}.c"), format!("int number{number};")));
    let build = format!("[build]\nccache = true\nenv.OWNER = '{}'\n[build.cmake]", world.store.display());
    world.recipe("app", format!("needs = 'sdk'\nsource.path = '../code'\n{build}"));
}

fn with_a_remote(project: &mut Project) {
    let [forge, store] = ["bin/forge", "far"].map(|name| project.world.beside(name).display().to_string());
    project.world.write(
        "forge.toml",
        format!("[[remote]]\nname = 'far'\ncommand = 'env'\nforge = '{forge}'\nstore = '{store}'"),
    );
}

fn has_prefix(top: &Path) -> bool {
    top.join("project/.forge/app").exists()
}

fn list(top: &Path, directory: impl AsRef<Path>) -> Vec<PathBuf> {
    std::fs::read_dir(top.join(directory)).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

fn is_importing(top: &Path) -> bool {
    list(top, "store/tmp").iter().flat_map(|process| list(top, process)).any(|staging| staging.is_dir())
}

fn is_building(top: &Path) -> bool {
    !list(top, "store/builds").is_empty()
}

fn has_files(top: &Path) -> bool {
    list(top, "store/files").iter().any(|shard| !list(top, shard).is_empty())
}

/// The processes that have `text` in their environment.
fn processes_with(text: &str) -> Vec<String> {
    let has_it = |process: &fs_err::DirEntry| {
        std::fs::read(process.path().join("environ"))
            .is_ok_and(|env| memchr::memmem::find(&env, text.as_bytes()).is_some())
    };
    let found = fs_err::read_dir("/proc").unwrap().flatten().filter(has_it);
    found.map(|process| std::fs::read_to_string(process.path().join("cmdline")).unwrap_or_default()).collect()
}

fn assert_nothing_survives(world: &World) {
    let killed = Instant::now();
    while let [survivor, ..] = &processes_with(world.store.to_str().unwrap())[..] {
        // The limit allows for a busy machine.
        assert!(killed.elapsed() < Duration::from_secs(10), "{survivor} outlived forge");
        std::thread::sleep(Duration::from_millis(2));
    }
}

impl Stage {
    fn begin(&self, project: &Project) -> Child {
        let mut command = project.world.command(self.command);
        // A shell ignores SIGINT for what it starts in the background, which these tests may be.
        let heed_interrupts = || {
            // SAFETY: the default action is no handler.
            unsafe { libc::signal(libc::SIGINT, libc::SIG_DFL) };
            Ok(())
        };
        // SAFETY: `signal` may be called between fork and exec.
        unsafe { command.pre_exec(heed_interrupts) };
        let mut forge = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        while !(self.is_under_way)(&project.world.beside("")) && forge.try_wait().unwrap().is_none() {
            std::thread::sleep(Duration::from_micros(100));
        }
        forge
    }

    fn length(&self, project: &Project) -> Duration {
        let (mut forge, begun) = (self.begin(project), Instant::now());
        while (self.is_under_way)(&project.world.beside("")) && forge.try_wait().unwrap().is_none() {
            std::thread::sleep(Duration::from_millis(1));
        }
        let length = begun.elapsed();
        assert!(forge.wait().unwrap().success());
        length.max(Duration::from_millis(1))
    }

    /// Signals forge `delay` after the stage begins. If it died with the stage under way, gives how
    /// long everything took to stop.
    fn stop(&self, project: &Project, delay: Duration, signal: Signal) -> Option<Duration> {
        let mut victim = self.begin(project);
        std::thread::sleep(delay);
        let signalled = Instant::now();
        if victim.try_wait().unwrap().is_none() {
            rustix::process::kill_process(Pid::from_child(&victim), signal).unwrap();
        }
        let status = victim.wait().unwrap();
        assert!(matches!(status.code(), None | Some(0)), "{}: {status}", self.name);
        assert_nothing_survives(&project.world);
        let taken = signalled.elapsed();
        (!status.success() && (self.is_under_way)(&project.world.beside(""))).then_some(taken)
    }

    fn assert_recovers(&self, project: &Project, lockfile: &str) {
        let (world, prefix) = (&project.world, project.world.project.join(".forge/app"));
        assert!(!world.project.join("lockfile.toml").exists() || world.read("lockfile.toml") == lockfile);
        if prefix.join("app").exists() {
            project.assert_prefix_is_right(&prefix);
        } else if prefix.exists() || self.name == "compose" {
            project.assert_has_the_sdk(&prefix);
        }
        world.forge("verify").success();

        world.forge(self.command).success();
        assert_eq!(world.read("lockfile.toml"), lockfile);
        // The threads that save a build's work end with the process, whose few files the next one removes.
        self.command.contains("--push").then(|| world.forge("du").success());
        let leftovers = "find ../store/tmp ../store/builds -mindepth 1
                         find . -maxdepth 2 -name '.?*' ! -name .forge ! -name .gitignore ! -name .lockfile.lock";
        assert_eq!(bash(&world.project, leftovers), "");
        assert_eq!(has_files(&world.beside("")), self.name != "gc");
        match self.name {
            "push" => drop(world.shell("rm -rf ../store .forge; forge build app --offline").success()),
            "lock" | "gc" => drop(world.build("app")),
            "slice" => drop(world.shell("rm -rf ../store; forge build app --check").success().says("ccache: 2 hits")),
            "remote" => drop(world.shell("FORGE_STORE=../far forge verify").success()),
            _ => {}
        }
        project.assert_prefix_is_right(&prefix);
        world.forge("verify").success();
    }
}

#[test]
fn a_kill_at_any_moment_costs_only_a_second_try() {
    kill_during(&STAGES);
}

#[test]
#[ignore = "needs namespaces, cmake, ninja and ccache; run scripts/test"]
fn so_does_one_in_an_image_import_a_base_a_slice_or_a_remote_build() {
    kill_during(&WITH_SERVICES);
}

/// Once in each stage, unless `scripts/kills` asks for more.
fn kill_during(stages: &[Stage]) {
    let asked = std::env::var("FORGE_TEST_KILLS").ok().map(|number| number.parse::<usize>().unwrap());
    let (wanted, mut tries) = (asked.unwrap_or(1).div_ceil(STAGES.len() + WITH_SERVICES.len()), 0_u32);
    for stage in stages {
        let mut project = Project::new();
        (stage.arrange)(&mut project);
        let (top, places) = (project.world.beside(""), "project store cache far");
        let lockfile = project.world.shell("forge lock; rm -r ../store; cat lockfile.toml").success().stdout;
        let restore = || bash(&top, &format!("rm -rf {places} other; cp -a prepared/* ."));
        project.world.shell(stage.prepare).success();
        bash(&top, &format!("mkdir prepared; cp -a $(ls -d {places}) prepared"));
        // It settles a little above the stage's length, where about one try in five comes too late.
        let mut span = stage.length(&project);
        let (mut landed, mut missed, mut latest) = (0, 0, Duration::ZERO);
        let mut interrupted = Duration::ZERO;
        // The last is Ctrl-C.
        while landed <= wanted {
            restore();
            tries += 1;
            let delay = span.mul_f64(f64::from(blake3::hash(&tries.to_le_bytes()).as_bytes()[0]) / 256.0);
            if let Some(taken) = stage.stop(&project, delay, if landed < wanted { Signal::KILL } else { Signal::INT }) {
                interrupted = taken;
                (landed, latest, span) = (landed + 1, latest.max(delay), span.mul_f64(1.12));
                stage.assert_recovers(&project, &lockfile);
            } else {
                (missed, span) = (missed + 1, span.mul_f64(0.65));
                assert!(missed < 50 + 5 * wanted, "{} is never seen under way", stage.name);
            }
        }
        println!(
            "{}: {wanted} kills, up to {latest:.0?} into it, and {missed} too late; Ctrl-C took {interrupted:.0?}",
            stage.name
        );
        // Beside the other tests, a sync that cannot be interrupted may take longer.
        assert!(asked.is_none() || interrupted < Duration::from_secs(1));
    }
}

#[test]
fn pip_and_git_die_with_forge() {
    for (program, source) in [("python3", "pip = 'a'"), ("git", "git = 'ssh://127.0.0.1/r'")] {
        let mut world = World::new();
        let (directory, started) = (world.beside("programs"), world.beside("started"));
        let script = format!("#!/bin/sh\n: >{}\nexec /bin/sleep 60\n", started.display());
        world.write(directory.join("text"), script).recipe("sdk", format!("source.{source}"));
        bash(&directory, &format!("install text {program}"));
        let mut forge = world.set("PATH", directory).command("lock").stderr(Stdio::null()).spawn().unwrap();
        while !started.exists() {
            assert_eq!(forge.try_wait().unwrap(), None, "{program} was not started");
            std::thread::sleep(Duration::from_millis(5));
        }
        forge.kill().and_then(|()| forge.wait()).unwrap();
        assert_nothing_survives(&world);
    }
}
