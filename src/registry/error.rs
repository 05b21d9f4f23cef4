//! What can go wrong with a registry, and its own account of a refusal.

use std::fmt;
use std::io::Read;
use std::path::PathBuf;

use reqwest::StatusCode;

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
    /// Such as `NAME_UNKNOWN`. Either text is empty if the answer has none.
    code: String,
    message: String,
}

impl Complaint {
    pub(super) fn of(response: Response) -> Self {
        let status = response.status();
        let answer: serde_json::Value = serde_json::from_reader(response.take(MAX_ANSWER_BYTES)).unwrap_or_default();
        let first_text = |places: &[&str]| {
            let text = places.iter().find_map(|place| answer.pointer(place)?.as_str()).unwrap_or_default();
            text.chars().filter(|it| !it.is_control()).take(300).collect()
        };
        // The protocol's form, then those of Docker Hub's token service and of OAuth 2.
        let message = first_text(&["/errors/0/message", "/details", "/error_description"]);
        Self { status, code: first_text(&["/errors/0/code", "/error"]), message }
    }

    fn hint(&self) -> &'static str {
        match (self.status.as_u16(), &*self.code) {
            (429, _) => "log in for a higher limit, try again later, or name a mirror under [mirrors] in forge.toml",
            (500.., _) => "the registry is in trouble; try again later",
            (_, "NAME_UNKNOWN") => "make the repository first; some registries, such as ECR, make none for a push",
            (_, "TAG_INVALID") => "let the repository's tags be overwritten",
            (413, _) => "let the registry, and any proxy before it, take bodies of 64 MiB",
            _ => "check the repository's name and the registry's settings",
        }
    }
}

impl fmt::Display for Complaint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match [&self.message, &self.code].into_iter().find(|text| !text.is_empty()) {
            Some(words) => write!(f, "{} ({words})", self.status),
            None => self.status.fmt(f),
        }
    }
}
