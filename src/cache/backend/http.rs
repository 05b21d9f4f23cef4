//! A cache on a web server: read with GET, and written with PUT.

use std::path::Path;
use std::sync::Arc;

use reqwest::Method;
use url::Url;

use super::transfer::{by_status, file_size, first_bytes, read_peek, with_file};
use super::{Backend, Body, Inventory, Peek};
use crate::cache::CacheError;
use crate::cache::warnings::{Cause, Warnings};
use crate::net::{Client, Net, RequestBuilder, Response};
use crate::report::message;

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
                let predicate = message!("answers 403, which forge takes for a miss")
                    .hint(format!("if it is one that needs a login, {LOGIN_HINT}"));
                self.warnings.tell(Cause::Forbidden, predicate);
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
        303 | 401 | 403 => LOGIN_HINT,
        405 | 501 => "let the server take PUT, or set `push = false` for the cache",
        413 => "let the server take bodies of 64 MiB; in nginx, that is client_max_body_size",
        507 => "free some space on the server, and push again",
        408 | 429 | 500.. => "try again later",
        _ => "check the cache's URL and the server's settings",
    };
    by_status(response.status(), message!("it answered {}", response.status()).hint(hint))
}
