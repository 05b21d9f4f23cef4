//! Keys that a program prints: a profile's `credential_process`, or AWS's own command line for the
//! profiles that need a sign-on or a chain of roles. No error quotes its standard output.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use object_store::aws::AwsCredential;
use parking_lot::Mutex;
use serde::Deserialize;

use super::profile::Profile;
use crate::cache::CacheError;
use crate::environment::Environment;
use crate::report::message;

/// A profile with one of these is left to AWS's command line.
const DELEGATED: [&str; 4] = ["role_arn", "sso_session", "sso_start_url", "login_session"];

/// Keys are renewed this long before they expire.
const MARGIN: Duration = Duration::from_secs(60);
/// A failure answers for this long, so that the threads that waited do not each ask again.
const FAILURE_LIFE: Duration = Duration::from_secs(60);

pub(super) struct Process {
    profile: String,
    /// Empty if the profile's command cannot be split into words.
    command: Vec<String>,
    latest: Mutex<Option<Issued>>,
}

struct Issued {
    /// Or why there are none.
    keys: Result<Arc<AwsCredential>, String>,
    renewal: Option<SystemTime>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Answer {
    access_key_id: String,
    secret_access_key: String,
    session_token: Option<String>,
    expiration: Option<String>,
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
        Self { profile: profile.name.clone(), command, latest: Mutex::default() }
    }

    /// One thread runs the program while the others wait, as it may ask for a touch or a password.
    pub fn keys(&self, env: &Environment) -> Result<Arc<AwsCredential>, CacheError> {
        let mut latest = self.latest.lock();
        latest.take_if(|issued| issued.renewal.is_some_and(|renewal| renewal <= SystemTime::now()));
        let failed = |why| Issued { keys: Err(why), renewal: Some(SystemTime::now() + FAILURE_LIFE) };
        latest.get_or_insert_with(|| self.run(env).unwrap_or_else(failed)).keys.clone().map_err(|why| {
            CacheError::Unreachable(message!("the AWS profile `{}` gave no keys: {why}", self.profile).hint(
                "check that `aws configure export-credentials` works, with version 2 of AWS's command line; \
                 a public bucket needs only AWS_SKIP_SIGNATURE=true",
            ))
        })
    }

    fn run(&self, env: &Environment) -> Result<Issued, String> {
        let (name, arguments) = self.command.split_first().ok_or("its credential_process is not a command")?;
        let program = env.which(name).ok_or_else(|| format!("`{name}` is not on PATH"))?;
        let command = duct::cmd(program, arguments).full_env(env.iter()).stdin_null().unchecked();
        let output = command.stdout_capture().stderr_capture().run().map_err(|error| error.to_string())?;
        if !output.status.success() {
            let said = String::from_utf8_lossy(&output.stderr);
            let last_line: String = said.trim().lines().last().unwrap_or_default().chars().take(300).collect();
            return Err(format!("`{name}` failed ({}): {last_line}", output.status));
        }
        let malformed = || format!("the answer of `{name}` is malformed");
        let answer: Answer = serde_json::from_slice(&output.stdout).map_err(|_| malformed())?;
        let expires = answer.expiration.map(|text| instant(&text).ok_or_else(malformed)).transpose()?;
        let token = answer.session_token.filter(|token| !token.is_empty());
        let keys = AwsCredential { key_id: answer.access_key_id, secret_key: answer.secret_access_key, token };
        Ok(Issued { keys: Ok(Arc::new(keys)), renewal: expires.map(|end| end - MARGIN) })
    }
}

fn instant(text: &str) -> Option<SystemTime> {
    let seconds = text.parse::<chrono::DateTime<chrono::FixedOffset>>().ok()?.timestamp();
    SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(seconds.try_into().ok()?))
}
