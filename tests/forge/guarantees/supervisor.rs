//! The processes between forge and a job have nothing of forge's, and start however forge was started.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal};

use super::planted::signing_key;
use crate::world::{Ran, World};

const SECRET: &str = "hunter2";

/// A forge whose build waits to be killed.
struct Waiting(Child);

impl Waiting {
    fn start(world: &World, flags: &str) -> Self {
        world.recipe("app", "build.script = 'echo waiting; sleep 600'").write("private", "");
        let mut command = world.command(&format!("build app --verbose {flags}"));
        let private = fs_err::File::open(world.project.join("private")).unwrap();
        let hand_down = move || Ok(rustix::io::fcntl_setfd(&private, rustix::io::FdFlags::empty())?);
        // SAFETY: it makes one system call.
        unsafe { command.pre_exec(hand_down) };
        let mut forge = Self(command.stderr(Stdio::piped()).spawn().unwrap());
        let mut lines = BufReader::new(forge.0.stderr.as_mut().unwrap()).lines();
        assert!(lines.any(|line| line.unwrap().ends_with("waiting")));
        forge
    }

    /// forge, its child, and so on down to the job's shell.
    fn chain(&self) -> Vec<Process> {
        let child = |process: &Process| process.child().filter(|_| process.text("comm") != "bash\n");
        std::iter::successors(Some(Process(self.0.id() as i32)), child).collect()
    }
}

impl Drop for Waiting {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

struct Process(i32);

impl Process {
    fn path(&self, name: &str) -> PathBuf {
        format!("/proc/{}/{name}", self.0).into()
    }

    fn text(&self, name: &str) -> String {
        String::from_utf8_lossy(&std::fs::read(self.path(name)).unwrap_or_default()).into_owned()
    }

    fn child(&self) -> Option<Self> {
        let threads = fs_err::read_dir(self.path("task")).unwrap().map(|thread| thread.unwrap().path());
        let children: String = threads.filter_map(|it| std::fs::read_to_string(it.join("children")).ok()).collect();
        children.split_whitespace().next().map(|id| Self(id.parse().unwrap()))
    }

    fn is_alive(&self) -> bool {
        self.text("status").lines().any(|line| line.starts_with("State:") && !line.contains("zombie"))
    }

    /// Whether its writable memory, which holds its variables and arguments too, has this text.
    fn remembers(&self, text: &str) -> bool {
        let memory = std::fs::File::open(self.path("mem")).unwrap();
        self.text("maps").lines().filter(|line| line.contains(" rw")).any(|line| {
            let (start, end) = line.split(' ').next().unwrap().split_once('-').unwrap();
            let [start, end] = [start, end].map(|address| u64::from_str_radix(address, 16).unwrap());
            let mut bytes = vec![0; (end - start) as usize];
            memory.read_exact_at(&mut bytes, start).is_ok() && memchr::memmem::find(&bytes, text.as_bytes()).is_some()
        })
    }

    fn has_open(&self, name: &str) -> bool {
        let mut open =
            fs_err::read_dir(self.path("fd")).unwrap().map(|entry| std::fs::read_link(entry.unwrap().path()));
        open.any(|file| file.is_ok_and(|file| file.ends_with(name)))
    }
}

fn assert_only_forge_knows(flags: &str, processes: usize) {
    let (mut world, key) = (World::new(), signing_key());
    world.set("FORGE_SIGNING_KEY", &key).set("OF_THE_USER", SECRET);
    let forge = Waiting::start(&world, &format!("{flags} --prefix ../named-in-an-argument"));
    let chain = forge.chain();
    for (depth, process) in chain.iter().enumerate() {
        let remembers = [&key, SECRET, "named-in-an-argument"].map(|text| process.remembers(text));
        assert_eq!((remembers, process.has_open("private")), ([depth == 0; 3], depth == 0), "at depth {depth}");
    }
    assert_eq!(chain.len(), processes);
}

#[test]
fn no_process_of_a_sandbox_has_forge_s_memory_variables_arguments_or_descriptors() {
    crate::needs_namespaces!();
    assert_only_forge_knows("", 4);
}

#[test]
fn nor_has_the_supervisor_of_a_job_with_no_sandbox() {
    assert_only_forge_knows("--no-sandbox", 3);
}

#[test]
fn a_sandbox_ends_with_any_process_above_its_job() {
    crate::needs_namespaces!();
    for victim in 0..3 {
        let world = World::new().unprivileged();
        let forge = Waiting::start(&world, "");
        let (chain, killed) = (forge.chain(), Instant::now());
        rustix::process::kill_process(Pid::from_raw(chain[victim].0).unwrap(), Signal::KILL).unwrap();
        while let Some(depth) = chain.iter().position(Process::is_alive) {
            // The limit allows for a busy machine.
            assert!(killed.elapsed() < Duration::from_secs(20), "depth {depth} outlived depth {victim}");
            std::thread::sleep(Duration::from_millis(5));
        }
    }
}

/// Runs a script in a project where `app` has a build, and checks that the build has run.
#[track_caller]
fn assert_builds(world: &World, script: &str) -> Ran {
    let ran = world.recipe("app", "build.script = 'echo built >$PREFIX/app'").shell(script).success();
    assert_eq!(world.read(".forge/app/app"), "built\n");
    assert!(!ran.stderr.contains("without a sandbox"), "{}", ran.stderr);
    ran
}

#[test]
fn jobs_start_after_forge_s_file_is_deleted_or_replaced() {
    crate::needs_namespaces!();
    for replace in ["", "cp /bin/false ../bin/forge"] {
        // An open descriptor starts the program when its name is already gone.
        assert_builds(&World::new(), &format!("exec 5<../bin/forge; rm ../bin/forge\n{replace}\n/dev/fd/5 build app"));
    }
}

#[test]
fn jobs_start_when_forge_is_run_by_the_loader() {
    crate::needs_namespaces!();
    assert_builds(&World::new(), r#"$(ldd ../bin/forge | grep -o '/\S*/ld-linux\S*') ../bin/forge build app"#);
}

#[test]
fn jobs_start_when_forge_finds_a_library_only_by_the_user_s_search_path() {
    crate::needs_namespaces!();
    let script = r#"library=$(ldd ../bin/forge | grep -o '/\S*/libgcc_s\S*'); mkdir ../lib; cp $library ../lib
        unshare -rm bash -ec "mount --bind /dev/null $library; if forge --version; then exit 1; fi
                              LD_LIBRARY_PATH=$PWD/../lib forge build app""#;
    assert_builds(&World::new(), script).says("libgcc_s");
}

#[test]
fn a_supervisor_that_cannot_start_is_not_taken_for_a_refused_sandbox() {
    crate::needs_namespaces!();
    let world = World::new();
    // forge gets the library from a descriptor, and the directory that it came from is gone.
    let script = r#"library=$(ldd ../bin/forge | grep -o '/\S*/libgcc_s\S*'); cp $library ../gone; exec 5<../gone; rm ../gone
        unshare -rm bash -ec "mount --bind /dev/null $library; LD_PRELOAD=/dev/fd/5 forge build app""#;
    let ran = world.recipe("app", "build.script = 'true'").shell(script).failure();
    let ran = ran.says("could not find out whether this machine allows a sandbox").says("libgcc_s");
    assert!(!ran.stderr.contains("without a sandbox"), "{}", ran.stderr);
}

#[test]
fn jobs_with_no_sandbox_start_where_proc_is_not_mounted() {
    crate::needs_namespaces!();
    assert_builds(&World::new(), "unshare -rm bash -ec 'mount -t tmpfs none /proc; forge build app --no-sandbox'");
}

#[test]
fn a_shell_in_a_sandbox_has_forge_s_input_and_no_other_descriptor() {
    crate::needs_namespaces!();
    let script = "echo typed | forge shell app -- sh -c 'cat; ls /proc/self/fd' 7</dev/null; forge -q build app >&2";
    assert_eq!(assert_builds(&World::new(), script).stdout, "typed\n0\n1\n2\n3\n");
}
