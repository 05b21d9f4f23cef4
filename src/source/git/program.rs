//! The `git` and `ssh` programs, which hold the user's keys and settings. They only transfer.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::Failure;
use super::location::Ssh;
use super::refs::{Refs, full_commit};
use super::remote::Depth;
use crate::environment::Environment;
use crate::sandbox::start_tied;

/// Git sets these for hooks and aliases, where they would point it at the user's own repository.
const REPOSITORY_VARIABLES: [&str; 9] = [
    "GIT_DIR",
    "GIT_COMMON_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_QUARANTINE_PATH",
    "GIT_SHALLOW_FILE",
    "GIT_NAMESPACE",
];

/// `git`, at work in one temporary repository.
pub(super) struct Program<'a> {
    pub environment: &'a Environment,
    pub repository: &'a Path,
}

impl Program<'_> {
    pub fn list(&self, url: &str) -> Result<Refs, Failure> {
        let listing = self.git(&["ls-remote", "--", url])?;
        let lines = listing.lines().filter_map(|line| line.split_once('\t'));
        if lines.clone().any(|(id, _)| id.len() == 64) {
            return Err(Failure::Sha256);
        }
        Ok(Refs::from_listing(lines.filter_map(|(id, name)| Some((name, full_commit(id)?)))))
    }

    pub fn fetch(&self, url: &str, refspecs: &[&str], depth: Depth) -> Result<(), Failure> {
        let mut arguments = vec!["fetch", "--quiet", "--no-tags", "--no-recurse-submodules", "--no-auto-gc", "--keep"];
        arguments.extend((depth == Depth::Shallow).then_some("--depth=1"));
        self.git(&[&arguments[..], &["--", url], refspecs].concat()).map(drop)
    }

    /// The directory that holds the objects of the local repository at `path`.
    pub fn common_directory(&self, path: &Path) -> Result<PathBuf, Failure> {
        let arguments = vec!["-C".into(), path.into(), "rev-parse".into(), "--git-common-dir".into()];
        Ok(path.join(self.run("git", arguments)?.trim_end_matches(['\r', '\n'])))
    }

    /// Runs `git-lfs-authenticate` on the server, through the `ssh` that git would use.
    pub fn lfs_authenticate(&self, ssh: &Ssh) -> Result<String, Failure> {
        let configured = || Some(self.git(&["config", "core.sshCommand"]).ok()?.trim().to_owned());
        let mut words = match self.environment.get("GIT_SSH_COMMAND").map(str::to_owned).or_else(configured) {
            Some(line) => vec!["sh".to_owned(), "-c".to_owned(), format!("{line} \"$@\""), "ssh".to_owned()],
            None => vec![self.environment.get("GIT_SSH").unwrap_or("ssh").to_owned()],
        };
        words.extend(ssh.port.iter().flat_map(|port| ["-p".to_owned(), port.to_string()]));
        let path = shlex::try_quote(&ssh.path).map_err(|error| Failure::BadUrl(error.to_string()))?;
        words.extend([ssh.destination.clone(), format!("git-lfs-authenticate {path} download")]);
        self.run(&words[0], words[1..].iter().map(OsString::from).collect())
    }

    fn git(&self, arguments: &[&str]) -> Result<String, Failure> {
        let (mut directory, mut hooks) = (OsString::from("--git-dir="), OsString::from("core.hooksPath="));
        directory.push(self.repository);
        hooks.push(self.repository.join("no-hooks"));
        self.run("git", [directory, "-c".into(), hooks].into_iter().chain(arguments.iter().map(Into::into)).collect())
    }

    fn run(&self, name: &str, arguments: Vec<OsString>) -> Result<String, Failure> {
        let program = self.environment.which(name).ok_or_else(|| Failure::MissingProgram(name.to_owned()))?;
        let kept = self.environment.iter().filter(|(name, _)| !REPOSITORY_VARIABLES.iter().any(|it| name == it));
        let variables = kept.chain([("GIT_TERMINAL_PROMPT".as_ref(), "0".as_ref())]);
        let command = duct::cmd(program, arguments).full_env(variables).stdin_null();
        let output = start_tied(&command.stdout_capture().stderr_capture().unchecked())?.into_output()?;
        if output.status.success() {
            return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
        }
        // An `insteadOf` rule may have put a token in the URL that git quotes.
        let said = String::from_utf8_lossy(&output.stderr);
        let words: Vec<_> =
            said.split_whitespace().take(120).map(|word| crate::net::public_url(word.trim_matches('\''))).collect();
        Err(Failure::Program { name: name.to_owned(), said: words.join(" ") })
    }
}
