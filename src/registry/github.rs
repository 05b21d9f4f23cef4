//! GitHub's packages API. Its registry answers DELETE with 405, so this is the only way to delete there.

use std::sync::OnceLock;
use std::time::SystemTime;

use parking_lot::Mutex;
use reqwest::header::ACCEPT;
use reqwest::{Method, StatusCode};
use serde::Deserialize;
use url::Url;

use super::error::Complaint;
use super::reference::is_loopback;
use super::{Credentials, MAX_PAGE_BYTES, Reference, RegistryError};
use crate::digest::Checksum;
use crate::environment::Environment;
use crate::net::{Net, NetError, Response, public_url};

const REGISTRY: &str = "ghcr.io";
const API: &str = "https://api.github.com";

/// A repository of GitHub's registry, as its API knows it.
pub struct Package {
    net: Net,
    api: Url,
    owner: String,
    name: String,
    token: String,
    /// `orgs` or `users`. Only asking shows which the owner is.
    owners: OnceLock<&'static str>,
    /// GitHub asks that writes come one at a time.
    turn: Mutex<()>,
}

/// One manifest of a package. It has no tags once they have moved to others.
pub struct Version {
    pub id: u64,
    pub digest: Checksum,
    pub tags: Vec<String>,
    pub written: Option<SystemTime>,
}

#[derive(Deserialize)]
struct Entry {
    id: u64,
    name: Checksum,
    updated_at: String,
    metadata: Metadata,
}

#[derive(Deserialize)]
struct Metadata {
    container: Container,
}

#[derive(Deserialize)]
struct Container {
    tags: Vec<String>,
}

/// The API of the GitHub that a registry belongs to, if it belongs to one. Every workflow has
/// `GITHUB_API_URL`, so a login goes there only if the registry is that very GitHub's.
pub(super) fn api_for(reference: &Reference, environment: &Environment) -> Option<Url> {
    if reference.host() == REGISTRY {
        return Url::parse(API).ok();
    }
    let api = Url::parse(environment.get("GITHUB_API_URL")?.trim()).ok()?;
    let enterprise = api.host_str()?.trim_start_matches("api.");
    let is_its_own = api.scheme() == "https" && reference.host() == format!("containers.{enterprise}");
    (is_its_own || (reference.is_loopback() && is_loopback(&api))).then_some(api)
}

impl Package {
    pub(super) fn new(
        net: &Net,
        api: Url,
        reference: &Reference,
        login: Option<Credentials>,
    ) -> Result<Self, RegistryError> {
        let (owner, name) = reference.name().split_once('/').unwrap_or((reference.name(), ""));
        let Some(Credentials::Password { password: token, .. }) = login else {
            return Err(RegistryError::NoGithubToken { host: reference.host().to_owned() });
        };
        let (net, owner, name) = (net.clone(), owner.to_owned(), name.replace('/', "%2F"));
        Ok(Self { net, api, owner, name, token, owners: OnceLock::new(), turn: Mutex::default() })
    }

    pub fn versions(&self) -> Result<Vec<Version>, RegistryError> {
        let first_page = |owners| self.send(Method::GET, &self.url(owners, "?per_page=100"));
        let (owners, mut response) = match first_page("orgs")? {
            absent if absent.status() == StatusCode::NOT_FOUND => ("users", first_page("users")?),
            found => ("orgs", found),
        };
        self.owners.set(owners).ok();
        let mut versions = Vec::new();
        loop {
            let next = response.next_page().filter(|next| next != response.url());
            let page = self.accepted(response)?.read_all(MAX_PAGE_BYTES)?;
            let entries: Vec<Entry> =
                serde_json::from_slice(&page).map_err(|_| RegistryError::NotGithub(public_url(self.api.as_str())))?;
            versions.extend(entries.into_iter().map(|entry| Version {
                id: entry.id,
                digest: entry.name,
                tags: entry.metadata.container.tags,
                written: humantime::parse_rfc3339_weak(&entry.updated_at).ok(),
            }));
            let Some(next) = next else { break };
            response = self.send(Method::GET, next.as_str())?;
        }
        // A push between two pages moves a version from one to the next.
        versions.sort_by_key(|version| version.id);
        versions.dedup_by_key(|version| version.id);
        Ok(versions)
    }

    /// Deletes one of [`Package::versions`]. Deleting what is gone succeeds.
    pub fn delete(&self, id: u64) -> Result<(), RegistryError> {
        let _turn = self.turn.lock();
        let url = self.url(self.owners.get().unwrap_or(&"orgs"), &format!("/{id}"));
        let response = self.send(Method::DELETE, &url)?;
        match response.status() {
            // GitHub says the same to a token that may read a version and not delete it.
            StatusCode::NOT_FOUND if self.send(Method::GET, &url)?.status() == StatusCode::NOT_FOUND => Ok(()),
            _ => self.accepted(response).map(drop),
        }
    }

    fn url(&self, owners: &str, rest: &str) -> String {
        let Self { owner, name, .. } = self;
        format!("{}/{owners}/{owner}/packages/container/{name}/versions{rest}", self.api.as_str().trim_end_matches('/'))
    }

    fn send(&self, method: Method, url: &str) -> Result<Response, NetError> {
        self.net.send(|client| {
            let request = client.request(method.clone(), url).bearer_auth(&self.token);
            request.header(ACCEPT, "application/vnd.github+json").header("X-GitHub-Api-Version", "2022-11-28")
        })
    }

    fn accepted(&self, response: Response) -> Result<Response, RegistryError> {
        if response.status().is_success() {
            Ok(response)
        } else {
            Err(RegistryError::Github { said: Complaint::of(response) })
        }
    }
}
