//! Keys that a program prints: a profile's `credential_process`, or AWS's own command line for the
//! profiles that need a sign-on or a chain of roles. No error quotes its standard output.

use std::sync::Arc;

use super::answer::Keys;
use super::profile::Profile;
use super::signature::AccessKeys;
use crate::cache::CacheError;
use crate::cache::backend::renewal::{Issued, Renewed};
use crate::environment::Environment;
use crate::report::message;

/// A profile with one of these is left to AWS's command line.
const DELEGATED: [&str; 4] = ["role_arn", "sso_session", "sso_start_url", "login_session"];

pub(super) struct Process {
    profile: String,
    /// Empty if the profile's command cannot be split into words.
    command: Vec<String>,
    keys: Renewed<Arc<AccessKeys>>,
}

impl Process {
    pub fn delegated(profile: &Profile) -> Option<Self> {
        let command =
            ["aws", "configure", "export-credentials", &format!("--profile={}", profile.name)].map(Into::into);
        DELEGATED.iter().any(|setting| profile.get(setting).is_some()).then(|| Self::new(profile, command.into()))
    }

    pub fn named_by(profile: &Profile) -> Option<Self> {
        let line = profile.get("credential_process")?;
        // On Windows a backslash separates directories, and escapes nothing.
        let line = if cfg!(windows) { line.replace('\\', r"\\") } else { line.to_owned() };
        Some(Self::new(profile, shlex::split(&line).unwrap_or_default()))
    }

    fn new(profile: &Profile, command: Vec<String>) -> Self {
        Self { profile: profile.name.clone(), command, keys: Renewed::new() }
    }

    pub fn keys(&self, env: &Environment) -> Result<Arc<AccessKeys>, CacheError> {
        let failure = |why| {
            CacheError::Unreachable(message!("the AWS profile `{}` gave no keys: {why}", self.profile).hint(
                "check that `aws configure export-credentials` works, with version 2 of AWS's command line; \
                 a public bucket needs only AWS_SKIP_SIGNATURE=true",
            ))
        };
        self.keys.current(|| self.run(env).map_err(failure))
    }

    fn run(&self, env: &Environment) -> Result<Issued<Arc<AccessKeys>>, String> {
        let (name, arguments) = self.command.split_first().ok_or("its credential_process is not a command")?;
        let program = env.which(name).ok_or_else(|| format!("`{name}` is not on PATH"))?;
        let command = duct::cmd(program, arguments).full_env(env.iter()).stdin_null().unchecked();
        let output = command.stdout_capture().stderr_capture().run().map_err(|error| error.to_string())?;
        if !output.status.success() {
            let said = String::from_utf8_lossy(&output.stderr);
            let last_line: String = said.trim().lines().last().unwrap_or_default().chars().take(300).collect();
            return Err(format!("`{name}` failed ({}): {last_line}", output.status));
        }
        let keys = serde_json::from_slice(&output.stdout).ok();
        keys.and_then(Keys::issued).ok_or_else(|| format!("the answer of `{name}` is malformed"))
    }
}
