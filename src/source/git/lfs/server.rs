//! Finding a repository's LFS server, and asking its batch API where objects are.

use std::collections::{BTreeMap, HashMap};
use std::io::{BufReader, Read};

use reqwest::StatusCode;
use reqwest::header::{ACCEPT, CONTENT_TYPE};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use url::Url;

use super::Wanted;
use crate::net::{Body, Net, NetError, RequestBuilder, Response};
use crate::source::git::location::Ssh;
use crate::source::git::program::Program;
use crate::source::git::{Failure, transport};

const MAX_ANSWER_BYTES: u64 = 16 << 20;
const MAX_MESSAGE_CHARS: usize = 300;
const MEDIA_TYPE: &str = "application/vnd.git-lfs+json";

/// Where to send a request, and the headers that open it.
pub(super) struct Endpoint {
    url: Url,
    headers: BTreeMap<String, String>,
}

/// An [`Endpoint`], as the batch API and `git-lfs-authenticate` both say it. The latter may leave
/// the address out.
#[derive(Default, Deserialize)]
struct Action {
    href: Option<String>,
    header: Option<BTreeMap<String, String>>,
}

#[derive(Deserialize)]
struct Batch {
    objects: Vec<Offer>,
}

#[derive(Deserialize)]
struct Offer {
    oid: String,
    authenticated: Option<bool>,
    actions: Option<HashMap<String, Action>>,
    error: Option<Refusal>,
}

#[derive(Deserialize)]
struct Refusal {
    message: String,
}

impl Refusal {
    fn shown(&self) -> String {
        self.message.trim().chars().take(MAX_MESSAGE_CHARS).filter(|it| !it.is_control()).collect()
    }
}

impl Endpoint {
    pub fn at(url: Url) -> Self {
        Self { url, headers: BTreeMap::new() }
    }

    /// The server that goes with a repository: `NAME.git/info/lfs`.
    pub fn beside(repository: &Url) -> Self {
        let suffix = if repository.path().trim_end_matches('/').ends_with(".git") { "" } else { ".git" };
        Self::at(transport::below(repository, &format!("{suffix}/info/lfs")))
    }

    pub fn over_https(net: &Net, host: &str, path: &str) -> Result<Self, Failure> {
        Ok(Self::beside(&parse_url(&net.mirrored(&https_address(host, path)))?))
    }

    /// What the server grants, if anything. A public repository's files need no grant.
    pub fn over_ssh(net: &Net, program: &Program, ssh: &Ssh) -> Result<Self, Failure> {
        let granted = program.lfs_authenticate(ssh).ok().and_then(|text| serde_json::from_str(&text).ok());
        let Action { href, header } = granted.unwrap_or_default();
        let usual = https_address(&ssh.host(), &ssh.path);
        let url = match href.filter(|href| !href.is_empty()) {
            Some(href) => parse_url(&href)?,
            None if net.mirrored(&usual) == usual => Self::beside(&parse_url(&usual)?).url,
            // A mirror does not get the origin's grant.
            None => return Self::over_https(net, &ssh.host(), &ssh.path),
        };
        Ok(Self { url, headers: header.unwrap_or_default() })
    }

    /// Where each object of `batch`, which is not empty, can be downloaded for a while.
    pub fn locate(&self, net: &Net, batch: &[&Wanted]) -> Result<Vec<Self>, Failure> {
        let url = transport::below(&self.url, "/objects/batch");
        let objects: Vec<_> =
            batch.iter().map(|it| json!({"oid": it.pointer.oid.hex(), "size": it.pointer.size})).collect();
        let body = json!({"operation": "download", "transfers": ["basic"], "objects": objects}).to_string();
        let response = net.send(|client| {
            let request = client.post(url.clone()).header(ACCEPT, MEDIA_TYPE).header(CONTENT_TYPE, MEDIA_TYPE);
            self.sign(request.body(body.clone()))
        })?;
        match response.status() {
            StatusCode::OK => {
                let garbled = || batch[0].fail("cannot be had: the server's answer is not that of the batch API");
                let Batch { objects } = answer(response).ok_or_else(garbled)?;
                batch.iter().map(|wanted| self.offered(&objects, wanted)).collect()
            }
            StatusCode::PAYLOAD_TOO_LARGE if batch.len() > 1 => {
                let (first, second) = batch.split_at(batch.len() / 2);
                Ok(self.locate(net, first)?.into_iter().chain(self.locate(net, second)?).collect())
            }
            _ => {
                let status = NetError::status(&response);
                let said = answer(response).map(|refusal: Refusal| format!(" (\"{}\")", refusal.shown()));
                Err(batch[0].fail(format!("is refused{}: {status}", said.unwrap_or_default())))
            }
        }
    }

    pub fn download<'a>(&'a self, net: &Net) -> Result<Body<'a>, NetError> {
        net.download(|client| self.sign(client.get(self.url.clone())))
    }

    fn offered(&self, offers: &[Offer], wanted: &Wanted) -> Result<Self, Failure> {
        let oid = wanted.pointer.oid.hex();
        let offer = offers.iter().find(|offer| offer.oid == oid);
        let Some(Action { href: Some(href), header }) = offer.and_then(|it| it.actions.as_ref()?.get("download"))
        else {
            let said = offer.and_then(|offer| offer.error.as_ref()).map_or("no reason given".into(), Refusal::shown);
            return Err(wanted.fail(format!("is not offered by the server: {said}")));
        };
        let mut url = parse_url(href)?;
        // The repository's login also opens the objects that its own server holds.
        let is_open = offer.is_some_and(|offer| offer.authenticated == Some(true));
        if !is_open && url.origin() == self.url.origin() && url.username().is_empty() {
            url.set_username(self.url.username()).and_then(|()| url.set_password(self.url.password())).ok();
        }
        Ok(Self { url, headers: header.clone().unwrap_or_default() })
    }

    fn sign(&self, request: RequestBuilder) -> RequestBuilder {
        self.headers.iter().fold(request, |request, (name, value)| request.header(name, value))
    }
}

fn answer<T: DeserializeOwned>(response: Response) -> Option<T> {
    serde_json::from_reader(BufReader::new(response.take(MAX_ANSWER_BYTES))).ok()
}

fn https_address(host: &str, path: &str) -> String {
    format!("https://{host}/{}", path.trim_start_matches('/'))
}

fn parse_url(text: &str) -> Result<Url, Failure> {
    Url::parse(text).map_err(|error| Failure::BadUrl(format!("its LFS server's address has a fault: {error}")))
}
