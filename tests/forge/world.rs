//! A project, a store and a home of a test's own, and forge run in them.
#![allow(dead_code, reason = "not every test needs all of it")]

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};
use std::sync::{LazyLock, Once};

use crate::support::material::bash;

/// What package clients need in order to reach this machine's registries.
const INHERITED: [&str; 5] = ["PIP_", "SSL_CERT_", "http_proxy", "https_proxy", "no_proxy"];
const NOBODY: u32 = 65534;

pub struct World {
    directory: tempfile::TempDir,
    pub project: PathBuf,
    pub store: PathBuf,
    env: BTreeMap<OsString, OsString>,
    /// The user to become, when the tests run as root.
    user: Option<u32>,
    /// Threads that share a world all wait for its link to forge.
    linked: Once,
}

/// What one command did.
#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl World {
    pub fn new() -> Self {
        Self::named("project")
    }

    /// With the project in a directory of this name.
    pub fn named(name: &str) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let root = directory.path().canonicalize().unwrap();
        let (project, store, home) = (root.join(name), root.join("store"), root.join("home"));
        for path in [&project, &home] {
            fs_err::create_dir_all(path).unwrap();
        }
        let inherited =
            |(name, _): &(OsString, _)| INHERITED.iter().any(|start| name.to_string_lossy().starts_with(start));
        let mut world = Self {
            directory,
            project,
            store: store.clone(),
            env: std::env::vars_os().filter(inherited).collect(),
            user: None,
            linked: Once::new(),
        };
        world.set("PATH", "/usr/bin:/bin").set("HOME", home).set("FORGE_STORE", store);
        // A deb that this machine's mirror lacks must not send a test to a real snapshot service.
        world.set("FORGE_SNAPSHOTS", "off");
        // A bucket with no keys would otherwise ask this machine's metadata address for a role.
        world.set("AWS_EC2_METADATA_DISABLED", "true");
        world.set("FORGE_HTTP_PATIENCE", "4");
        world
    }

    /// Runs as a user other than root: `nobody` if the tests run as root, and otherwise their own.
    pub fn unprivileged(mut self) -> Self {
        self.user = (fs_err::metadata(&self.project).unwrap().uid() == 0).then_some(NOBODY);
        self
    }

    /// Uses the store that this run's tests share, so that a base is prepared once for them all. It
    /// starts empty in every run. A test that needs a cold store, or harms its store, keeps its own.
    pub fn on_shared_store(mut self) -> Self {
        static SHARED: LazyLock<(PathBuf, Child)> = LazyLock::new(|| {
            let directory = tempfile::tempdir().unwrap().keep();
            // A static is never dropped, but the pipe closes however this program ends.
            let remove = "trap '' INT; cat; chmod -R u+rwx \"$0\"; rm -rf \"$0\"";
            let mut cleaner = std::process::Command::new("sh");
            cleaner.args(["-c", remove]).arg(&directory).stdin(Stdio::piped());
            (directory.join("store"), cleaner.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap())
        });
        self.store = SHARED.0.clone();
        self.set("FORGE_STORE", &SHARED.0);
        self
    }

    /// Another machine, with a copy of the project and an empty store.
    pub fn second_machine(&self, name: &str) -> Self {
        let other = Self::named(name);
        let copy = format!("tar -c --exclude=./.forge . | tar -x --no-same-owner -C '{}'", other.project.display());
        bash(&self.project, &copy);
        other
    }

    pub fn set(&mut self, name: &str, value: impl Into<OsString>) -> &mut Self {
        self.env.insert(name.into(), value.into());
        self
    }

    pub fn unset(&mut self, name: &str) -> &mut Self {
        self.env.remove(&OsString::from(name));
        self
    }

    /// A path outside the project, for the test to use.
    pub fn beside(&self, name: &str) -> PathBuf {
        self.project.with_file_name(name)
    }

    /// Writes a file of the project, with its directories.
    pub fn write(&self, path: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> &Self {
        let path = self.project.join(path);
        fs_err::create_dir_all(path.parent().unwrap()).unwrap();
        fs_err::write(path, contents).unwrap();
        self
    }

    pub fn read(&self, path: impl AsRef<Path>) -> String {
        fs_err::read_to_string(self.project.join(path)).unwrap()
    }

    /// Replaces text that the file must have.
    pub fn edit(&self, path: &str, from: &str, to: &str) -> &Self {
        let text = self.read(path);
        assert!(text.contains(from), "{path} has no {from}");
        self.write(path, text.replace(from, to))
    }

    pub fn recipe(&self, name: &str, text: impl AsRef<[u8]>) -> &Self {
        self.write(format!("recipes/{name}.toml"), text)
    }

    /// Runs forge with arguments split as a shell would.
    pub fn forge(&self, arguments: &str) -> Ran {
        Ran::of(self.command(arguments).output().unwrap())
    }

    /// Builds, and gives the prefix.
    pub fn build(&self, arguments: &str) -> PathBuf {
        self.forge(&format!("build {arguments}")).success().stdout.trim_end().into()
    }

    /// Builds, and gives the recipe's key and the id of its own tree.
    pub fn identity(&self, arguments: &str) -> [String; 2] {
        self.forge(&format!("build --json {arguments}")).success().identity()
    }

    /// Runs a bash script in the project, with `forge` on its `PATH`.
    pub fn shell(&self, script: &str) -> Ran {
        let script = format!("PATH='{}':$PATH\n{script}", self.program().parent().unwrap().display());
        Ran::of(self.prepare("bash").args(["-euo", "pipefail", "-c", &script]).output().unwrap())
    }

    /// forge, ready to start.
    pub fn command(&self, arguments: &str) -> std::process::Command {
        let mut command = self.prepare(self.program());
        command.args(shlex::split(arguments).unwrap());
        command
    }

    /// A link to forge that any user can reach.
    fn program(&self) -> PathBuf {
        let (built, link) = (env!("CARGO_BIN_EXE_forge"), self.beside("bin/forge"));
        self.linked.call_once(|| {
            fs_err::create_dir_all(self.beside("bin")).unwrap();
            if !link.exists() && std::fs::hard_link(built, &link).is_err() {
                // Another thread's child would hold a copy open for writing, and make it "busy".
                duct::cmd!("cp", built, &link).run().unwrap();
            }
        });
        link
    }

    fn prepare(&self, program: impl AsRef<std::ffi::OsStr>) -> std::process::Command {
        let mut command = std::process::Command::new(program);
        command.current_dir(&self.project).env_clear().envs(&self.env).stdin(Stdio::null());
        if let Some(user) = self.user {
            fs_err::set_permissions(self.directory.path(), PermissionsExt::from_mode(0o755)).unwrap();
            // Whatever the test has written since is the user's too.
            let hand_over = format!(
                "find . \\( -path ./bin -o -path './store/*' \\) -prune -o -user 0 -exec chown -h {user}:{user} {{}} +"
            );
            bash(self.directory.path(), &hand_over);
            command.uid(user).gid(user);
        }
        command
    }
}

impl Ran {
    pub fn of(output: std::process::Output) -> Self {
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Self { code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }

    #[track_caller]
    pub fn success(self) -> Self {
        assert_eq!(self.code, Some(0), "{}{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn failure(self) -> Self {
        assert_eq!(self.code, Some(1), "{}{}", self.stdout, self.stderr);
        self
    }

    /// Its stderr has this text.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "no `{text}` in:\n{}", self.stderr);
        self
    }

    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap()
    }

    /// The key and the tree id that `build --json` printed for its one recipe.
    pub fn identity(&self) -> [String; 2] {
        ["key", "tree"].map(|field| self.json()[0][field].as_str().unwrap().to_owned())
    }

    /// The first word after each status line's `verb`, sorted: the recipes that were `Building`.
    pub fn subjects(&self, verb: &str) -> Vec<&str> {
        let lines = self.stderr.lines().filter_map(|line| line.trim_start().strip_prefix(verb)?.strip_prefix(' '));
        // A line that only reports progress has a colon after its subject.
        let is_first = |rest: &&str| !rest.split(" (").next().unwrap().contains(": ");
        let mut subjects: Vec<_> = lines.filter(is_first).map(|rest| rest.split(' ').next().unwrap()).collect();
        subjects.sort();
        subjects
    }
}
