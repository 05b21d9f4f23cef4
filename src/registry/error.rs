//! What can go wrong with a registry, and its own account of a refusal.

use std::fmt;
use std::io::{BufReader, Read};
use std::path::PathBuf;

use reqwest::StatusCode;
use serde_json::Value;

use super::{BadReference, MAX_ANSWER_BYTES};
use crate::digest::Checksum;
use crate::net::{NetError, Response};
use crate::report::errors;

errors!(
    #[derive(Debug, thiserror::Error)]
    pub enum RegistryError {
        #[error(transparent)]
        Net(#[from] NetError),
        #[error(transparent)]
        Reference(#[from] BadReference),
        #[error("access to {repository} was denied: {said}")]
        #[hint("check the name, and log in with `docker login {host}` as a user who may {access}")]
        Denied { repository: String, host: String, access: &'static str, said: Complaint },
        #[error("{repository} refused a request: {said}")]
        #[hint("{}", said.hint())]
        Refused { repository: String, said: Complaint },
        #[error("{repository} does not let forge delete: {said}")]
        #[hint("use its own retention rules; in Docker's registry, set REGISTRY_STORAGE_DELETE_ENABLED=true")]
        NoDeletion { repository: String, said: Complaint },
        #[error("GitHub's API needs a token, and there is no login for {host}")]
        #[hint("log in with `docker login {host}`")]
        NoGithubToken { host: String },
        #[error("GitHub's API answered {said}")]
        #[hint("{}", said.github_hint())]
        Github { said: Complaint },
        #[error("{0} does not answer as GitHub's API does")]
        #[hint("check GITHUB_API_URL")]
        NotGithub(String),
        #[error("{repository} sent forge on to {host}, which answered {status}")]
        #[hint("let your proxy pass that host; if it is another registry, name it instead")]
        DeniedElsewhere { repository: String, host: String, status: StatusCode },
        #[error("{repository} {why}")]
        #[hint("check that the address, or its mirror, is an OCI registry")]
        Protocol { repository: String, why: String },
        #[error("the manifest that {repository} sent is not the one asked for\n  asked: {asked}\n  found: {found}")]
        #[hint("the registry or its mirror is damaged; try another")]
        WrongManifest { repository: String, asked: Checksum, found: Checksum },
        #[error("`{0}` is not a tag")]
        #[hint("a tag has 1 to 128 letters, digits, `_`, `.` and `-`")]
        BadTag(String),
        #[error("cannot read {}: {why}", path.display())]
        #[hint("mend it, or set DOCKER_CONFIG to another directory")]
        DockerConfig { path: PathBuf, why: String },
        #[error("{helper} gave no login for {host}: {why}")]
        #[hint("mend the helper, or take it out of Docker's config.json")]
        Helper { helper: String, host: String, why: String },
    }
);

#[derive(Debug)]
pub struct Complaint {
    pub status: StatusCode,
    /// Such as `NAME_UNKNOWN`. Any text is empty if the answer has none.
    code: String,
    message: String,
    detail: String,
}

impl Complaint {
    pub(super) fn of(response: Response) -> Self {
        let status = response.status();
        let answer: Value =
            serde_json::from_reader(BufReader::new(response.take(MAX_ANSWER_BYTES))).unwrap_or_default();
        let shown = |text: &str| text.chars().filter(|it| !it.is_control()).take(300).collect::<String>();
        let first_text = |places: &[&str]| {
            shown(places.iter().find_map(|place| answer.pointer(place)?.as_str()).unwrap_or_default())
        };
        // The protocol's form, then those of Docker Hub's token service, of OAuth 2 and of GitHub's API.
        let message = first_text(&["/errors/0/message", "/details", "/error_description", "/message"]);
        let detail = match answer.pointer("/errors/0/detail") {
            Some(Value::String(text)) => shown(text),
            Some(Value::Object(fields)) if !fields.is_empty() => shown(&Value::Object(fields.clone()).to_string()),
            // A denial's list only repeats what was asked for.
            Some(list @ Value::Array(items)) if !items.is_empty() && status != 401 => shown(&list.to_string()),
            _ => String::new(),
        };
        Self { status, code: first_text(&["/errors/0/code", "/error"]), message, detail }
    }

    fn github_hint(&self) -> &'static str {
        match self.status.as_u16() {
            403 | 429 if self.message.contains("rate limit") => "prune again later; it goes on where it stopped",
            408 | 429 | 500.. => "try again later",
            _ => {
                "check the package's name; a classic token needs read:packages and delete:packages, and a \
                 workflow needs `packages: write` and the package's admin role"
            }
        }
    }

    fn hint(&self) -> &'static str {
        match (self.status.as_u16(), &*self.code) {
            (429, _) => "log in for a higher limit, try again later, or name a mirror under [mirrors] in forge.toml",
            (500.., _) => "the registry is in trouble; try again later",
            (_, "NAME_UNKNOWN") => "make the repository first; some registries, such as ECR, make none for a push",
            (_, "TAG_INVALID") => "let the repository's tags be overwritten",
            (_, "MANIFEST_INVALID") => "let the registry take OCI image manifests whose layers are of any type",
            (413, _) => "let the registry, and any proxy before it, take bodies of 64 MiB, and an image's whole layers",
            _ => "check the repository's name and the registry's settings",
        }
    }
}

impl fmt::Display for Complaint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let summary = if self.message.is_empty() { &self.code } else { &self.message };
        let mut words: Vec<&str> = [summary, &self.detail].map(String::as_str).into();
        words.retain(|text| !text.is_empty());
        words.dedup();
        if words.is_empty() { self.status.fmt(f) } else { write!(f, "{} ({})", self.status, words.join(": ")) }
    }
}
