//! A cache in a container of Azure Blob Storage. Each object is a block blob, written in one request.

mod answer;
mod entra;
mod login;

use std::convert::identity;
use std::path::Path;
use std::time::SystemTime;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{Method, StatusCode};
use url::Url;

use super::transfer::{file_size, first_bytes, read_peek, with_file};
use super::{Backend, Body, Inventory, Listed, Peek};
use crate::cache::CacheError;
use crate::cache::container::Container;
use crate::environment::Environment;
use crate::net::{Client, Net, RequestBuilder, Response};
use answer::{Page, is_absent, not_azure, refusal};
use login::{Login, Proof};

/// Of the protocol. Without one, Azure speaks that of 2009, which has no bearer tokens.
const VERSION: &str = "2021-08-06";

pub struct Azure {
    container: Container,
    login: Login,
    net: Net,
}

/// A request that can be made again.
struct Call {
    method: Method,
    url: Url,
    proof: Proof,
}

impl Call {
    fn request(&self, client: &Client) -> RequestBuilder {
        let mut url = self.url.clone();
        if let Proof::Sas(sas) = &self.proof {
            url.set_query(Some(&Vec::from_iter(self.url.query().into_iter().chain([sas.expose()])).join("&")));
        }
        let request = client.request(self.method.clone(), url).header("x-ms-version", VERSION);
        let request = request.header("x-ms-date", httpdate::fmt_http_date(SystemTime::now()));
        if let Proof::Bearer(token) = &self.proof { request.bearer_auth(token) } else { request }
    }
}

impl Azure {
    /// `env` is for a cache that may use the logins in it.
    pub(in crate::cache) fn new(container: &Container, env: Option<&Environment>, net: &Net) -> Self {
        Self { container: container.clone(), login: Login::of(container, env), net: net.clone() }
    }

    fn blob(&self, name: &str) -> Url {
        let mut url = self.container.url.clone();
        let path = format!("{}{name}", self.container.prefix);
        url.path_segments_mut().expect("an HTTP URL has a path").extend(path.split('/'));
        url
    }

    fn call(&self, method: Method, url: Url) -> Result<Call, CacheError> {
        Ok(Call { method, url, proof: self.login.proof(&self.container, &self.net)? })
    }

    /// `None` if there is no such blob. An empty blob's 416 counts as a success.
    fn send(
        &self,
        call: &Call,
        complete: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<Option<Response>, CacheError> {
        let response = self.net.send(|client| complete(call.request(client)))?;
        if response.status().is_success() || response.status() == StatusCode::RANGE_NOT_SATISFIABLE {
            Ok(Some(response))
        } else if call.method != Method::PUT && is_absent(&response) {
            Ok(None)
        } else {
            Err(refusal(&response, &call.proof))
        }
    }

    /// A login in the environment may be for something else, and must not keep a public container from being read.
    fn read(
        &self,
        name: &str,
        complete: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<Option<(Response, Call)>, CacheError> {
        let attempt = |call: Call| Ok(self.send(&call, &complete)?.map(|response| (response, call)));
        let anonymously = |error: CacheError| {
            let call = Call { method: Method::GET, url: self.blob(name), proof: Proof::None };
            let is_ambient = self.container.sas.is_none() && !matches!(self.login, Login::Fixed(Proof::None));
            if is_ambient { attempt(call).map_err(|_| error) } else { Err(error) }
        };
        match self.call(Method::GET, self.blob(name)).map(&attempt) {
            Err(error) | Ok(Err(error @ CacheError::Refused(_))) => anonymously(error),
            Ok(outcome) => outcome,
        }
    }
}

impl Backend for Azure {
    fn get(&self, name: &str) -> Result<Option<Body<'_>>, CacheError> {
        let Some((response, call)) = self.read(name, identity)? else { return Ok(None) };
        Ok(Some(Box::new(self.net.resuming(response, move |client| call.request(client)))))
    }

    fn peek(&self, name: &str, count: u64) -> Result<Option<Peek>, CacheError> {
        self.read(name, |get| first_bytes(get, count))?.map(|(response, _)| read_peek(response, count)).transpose()
    }

    fn put(&self, name: &str, source: &Path) -> Result<(), CacheError> {
        let (call, whole) = (self.call(Method::PUT, self.blob(name))?, 0..file_size(source)?);
        self.send(&call, |put| with_file(put.header("x-ms-blob-type", "BlockBlob"), source, &whole)).map(drop)
    }

    fn inventory(&self) -> Option<&dyn Inventory> {
        Some(self)
    }
}

impl Inventory for Azure {
    fn list(&self) -> Result<Vec<Listed>, CacheError> {
        let (prefix, mut listed, mut marker) = (&self.container.prefix, Vec::new(), String::new());
        loop {
            let pairs = [
                ("restype", "container"),
                ("comp", "list"),
                ("delimiter", "/"),
                ("prefix", prefix),
                ("marker", &marker),
            ];
            let given = pairs.iter().filter(|(_, value)| !value.is_empty());
            let query = given.map(|(name, value)| format!("{name}={}", utf8_percent_encode(value, NON_ALPHANUMERIC)));
            let mut url = self.container.url.clone();
            url.set_query(Some(&Vec::from_iter(query).join("&")));
            let page = Page::read(self.send(&self.call(Method::GET, url)?, identity)?.ok_or_else(not_azure)?)?;
            listed.extend(page.objects(prefix)?);
            // A page may be empty and still not be the last.
            match page.next_marker {
                next if next.is_empty() => return Ok(listed),
                next if next == marker => return Err(not_azure()),
                next => marker = next,
            }
        }
    }

    fn delete(&self, name: &str) -> Result<(), CacheError> {
        let call = self.call(Method::DELETE, self.blob(name))?;
        self.send(&call, |delete| delete.header("x-ms-delete-snapshots", "include")).map(drop)
    }
}
