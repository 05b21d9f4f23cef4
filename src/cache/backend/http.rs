//! A cache on a web server: read with GET, and written with PUT.

use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use reqwest::header::{CONTENT_RANGE, CONTENT_TYPE, RANGE};
use reqwest::{Method, StatusCode};
use url::Url;

use super::{Backend, Body, Inventory, Peek};
use crate::cache::CacheError;
use crate::cache::pack::PartId;
use crate::cache::warnings::{Cause, Warnings};
use crate::net::{Client, Net, NetError, RequestBuilder, Response};

const LOGIN_HINT: &str = "give a login in the URL or in ~/.netrc, or a bearer token in FORGE_CACHE_TOKEN";

pub struct Http {
    base: Url,
    token: Option<String>,
    net: Net,
    warnings: Arc<Warnings>,
}

impl Http {
    pub(in crate::cache) fn new(base: &Url, token: Option<&str>, net: &Net, warnings: &Arc<Warnings>) -> Self {
        let token = token.filter(|_| base.username().is_empty() && base.password().is_none()).map(str::to_owned);
        Self { base: base.clone(), token, net: net.clone(), warnings: warnings.clone() }
    }

    fn request(&self, client: &Client, method: Method, name: &str) -> RequestBuilder {
        let request = client.request(method, self.base.join(name).expect("an object's name is a URL segment"));
        match &self.token {
            Some(token) => request.bearer_auth(token),
            None => request,
        }
    }

    /// `None` if the answer says that the object is absent.
    fn found(&self, response: Response) -> Result<Option<Response>, CacheError> {
        match response.status().as_u16() {
            200 | 206 | 416 => Ok(Some(response)),
            404 | 410 => Ok(None),
            // A bucket behind a web address says this of what it does not hold.
            403 => {
                let predicate = format!(
                    "answers 403, which forge takes for a miss\nhint: if it is one that needs a login, {LOGIN_HINT}"
                );
                self.warnings.tell(Cause::Forbidden, &predicate);
                Ok(None)
            }
            _ => Err(refusal(&response)),
        }
    }
}

impl Backend for Http {
    fn get(&self, name: &str) -> Result<Option<Body<'_>>, CacheError> {
        let name = name.to_owned();
        let request = move |client: &Client| self.request(client, Method::GET, &name);
        let response = self.found(self.net.send(&request)?)?;
        Ok(response.map(|response| Box::new(self.net.resuming(response, request)) as Body))
    }

    fn peek(&self, name: &str, count: u64) -> Result<Option<Peek>, CacheError> {
        let response = self.net.send(|client| first_bytes(self.request(client, Method::GET, name), count))?;
        self.found(response)?.map(|response| read_peek(response, count)).transpose()
    }

    fn put(&self, name: &str, source: &Path) -> Result<(), CacheError> {
        let whole = 0..file_size(source)?;
        let response = self.net.send(|client| with_file(self.request(client, Method::PUT, name), source, &whole))?;
        if response.status().is_success() { Ok(()) } else { Err(refusal(&response)) }
    }

    fn inventory(&self) -> Option<&dyn Inventory> {
        None
    }
}

fn refusal(response: &Response) -> CacheError {
    let hint = match response.status().as_u16() {
        401 | 403 => LOGIN_HINT,
        405 | 501 => "let the server take PUT, or set `push = false` for the cache",
        413 => "let the server take bodies of 64 MiB; in nginx, that is client_max_body_size",
        507 => "free some space on the server, and push again",
        408 | 429 | 500.. => "try again later",
        _ => "check the cache's URL and the server's settings",
    };
    by_status(response.status(), format!("it answered {}\nhint: {hint}", response.status()))
}

/// The error for a status that outlasted the retries.
pub(super) fn by_status(status: StatusCode, message: String) -> CacheError {
    match status.as_u16() {
        408 | 429 | 500 | 502..=504 | 520.. => CacheError::Unreachable(message),
        _ => CacheError::Refused(message),
    }
}

impl From<NetError> for CacheError {
    fn from(error: NetError) -> Self {
        match error {
            NetError::Offline { .. } => Self::Offline,
            NetError::Unreachable { cause, .. } => {
                Self::Unreachable(format!("{cause}\nhint: check the cache's URL, the network and any proxy"))
            }
            other => Self::unreachable(other),
        }
    }
}

pub(super) fn first_bytes(request: RequestBuilder, count: u64) -> RequestBuilder {
    request.header(RANGE, format!("bytes=0-{}", count - 1))
}

/// Reads the answer to [`first_bytes`], also from a server that ignores ranges.
pub(super) fn read_peek(mut response: Response, count: u64) -> Result<Peek, CacheError> {
    let stated = match response.status() {
        StatusCode::RANGE_NOT_SATISFIABLE => return Ok(Peek { size: 0, start: Vec::new() }),
        StatusCode::PARTIAL_CONTENT => {
            let range = response.headers().get(CONTENT_RANGE).and_then(|range| range.to_str().ok());
            range.and_then(|range| range.rsplit_once('/')?.1.parse().ok())
        }
        _ => response.content_length(),
    };
    let mut start = Vec::new();
    (&mut response).take(count).read_to_end(&mut start).map_err(broke_off)?;
    let count_rest = || io::copy(&mut response.take(PartId::MAX_BYTES), &mut io::sink()).map_err(broke_off);
    let size = stated.map_or_else(|| count_rest().map(|rest| start.len() as u64 + rest), Ok)?;
    Ok(Peek { size, start })
}

/// The client's own message would quote the URL, which after a redirect may be a secret.
pub(super) fn broke_off(error: io::Error) -> CacheError {
    CacheError::Unreachable(format!("its answer broke off: {}\nhint: try again later", error.kind()))
}

pub(super) fn file_size(path: &Path) -> Result<u64, CacheError> {
    Ok(fs_err::metadata(path).map_err(CacheError::in_store)?.len())
}

pub(super) fn with_file(request: RequestBuilder, path: &Path, range: &Range<u64>) -> RequestBuilder {
    let body = reqwest::blocking::Body::sized(Upload::open(path, range), range.end - range.start);
    request.header(CONTENT_TYPE, "application/octet-stream").body(body)
}

/// Some of a file, opened anew for each attempt. If it cannot be opened, reading it fails.
pub(super) struct Upload(io::Result<io::Take<fs_err::File>>);

impl Upload {
    pub(super) fn open(path: &Path, range: &Range<u64>) -> Self {
        Self(fs_err::File::open(path).and_then(|mut file| {
            file.seek(SeekFrom::Start(range.start))?;
            Ok(file.take(range.end - range.start))
        }))
    }
}

impl Read for Upload {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.as_mut().map_err(|error| io::Error::new(error.kind(), error.to_string()))?.read(buffer)
    }
}
