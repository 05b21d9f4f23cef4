//! HTTP for every protocol: retries, redirects, resuming, mirrors, proxies and credentials.
//!
//! Bytes arrive as the server holds them: nothing is decoded in transit. A credential goes only to
//! the scheme, host and port that it was given for, or netrc's to its host on any port. Every URL in
//! a message is a [`public_url`].
//! No client is built, and no certificate read, before the first request that needs it.

mod body;
mod client;
mod credentials;
mod limits;
mod mirrors;
mod pace;
mod patience;
mod response;
mod send;
#[cfg(test)]
mod tests;
mod tls;
mod upload;

use std::io::{self, Read};
use std::sync::Arc;

use reqwest::StatusCode;
pub use reqwest::blocking::{Client, RequestBuilder};
use reqwest::header::{CACHE_CONTROL, HeaderMap, HeaderValue};

pub use body::{Body, content_range};
pub use credentials::{Omitted, omitted_from, public_url};
pub use limits::Limits;
pub use mirrors::Mirrors;
pub use patience::may_pass;
pub use response::{Response, header_text};
pub use upload::{Upload, upload_body};

use crate::environment::Environment;
use crate::parallel::{self, Permit, Semaphore};
use crate::report::{AnyError, Message, Reporter, Silent, errors};

/// How many downloads run at once.
pub const DOWNLOADS: usize = 8;

/// In bytes a second. A cache is held to more than an origin, since forge can do without it.
const MIN_SPEED: u64 = 1 << 10;
const MIN_CACHE_SPEED: u64 = 8 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Connectivity {
    Online,
    Offline,
}

errors!(
    #[derive(Debug, thiserror::Error)]
    pub enum NetError {
        #[error("{url} is needed, and forge is offline")]
        #[hint("run the command once without --offline")]
        Offline { url: String },
        #[error("`{url}` is not a URL that forge can fetch: {why}")]
        #[hint("write it with https://, http:// or file://")]
        BadUrl { url: String, why: String },
        #[error("cannot make a request: {0}")]
        #[hint("check the address, and any token for stray characters")]
        BadRequest(String),
        #[error("cannot reach {url}: {cause}")]
        #[hint("check the address, the network and any proxy; [mirrors] in forge.toml can name another server")]
        Unreachable { url: String, cause: String },
        #[error("the certificate of {url} is not trusted: {cause}")]
        Untrusted { url: String, cause: Message },
        #[error("{url} answered {status}")]
        #[hint("{}", status_hint(*status))]
        Status { url: String, status: StatusCode },
        #[error("{url} redirects {why}")]
        #[hint("use the address where the file really is")]
        Redirect { url: String, why: &'static str },
        #[error("the download of {url} broke off after {received} bytes: {cause}")]
        #[hint("run the command again")]
        Interrupted { url: String, received: u64, cause: String },
        #[error("{url} stayed slower than {} a second", bytesize::ByteSize(*min_speed))]
        #[hint("try again later; if your link is that slow, lower FORGE_HTTP_MIN_SPEED")]
        TooSlow { url: String, min_speed: u64 },
        #[error("{url} changed while it was being downloaded")]
        #[hint("run the command again")]
        Changed { url: String },
        #[error("{url} is longer than {limit} bytes, which is forge's limit for such a file")]
        #[hint("check the address")]
        TooLong { url: String, limit: u64 },
        /// A `file://` URL; the message names the path.
        #[error("{0}")]
        #[hint("check the path in the URL")]
        File(io::Error),
        #[error("cannot use {name}: {why}")]
        #[hint("{hint}")]
        Setting { name: String, why: String, hint: &'static str },
    }
);

fn status_hint(status: StatusCode) -> &'static str {
    match status.as_u16() {
        401 | 403 => "if the server wants a login, put it in ~/.netrc, or in the file that NETRC names",
        407 => "put the proxy's login in its address, as in http://USER:PASSWORD@HOST:PORT",
        408 | 429 | 500.. => "the server is in trouble; try again later, or name another under [mirrors] in forge.toml",
        _ => "check the address; if the file has moved, [mirrors] in forge.toml can say where",
    }
}

impl NetError {
    /// The error for a response that the caller has no use for.
    pub fn status(response: &Response) -> Self {
        Self::Status { url: public_url(response.url().as_str()), status: response.status() }
    }

    /// Whether the server, or the file system, said that there is no such file.
    pub fn is_not_found(&self) -> bool {
        match self {
            Self::Status { status, .. } => matches!(*status, StatusCode::NOT_FOUND | StatusCode::GONE),
            Self::File(error) => error.kind() == io::ErrorKind::NotFound,
            _ => false,
        }
    }

    /// The error inside one that reading a [`Body`] gave.
    pub fn from_read(error: io::Error) -> Self {
        AnyError::take_from(error).unwrap_or_else(Self::File)
    }
}

/// The way to the network. Clones share their connections and their download slots.
#[derive(Clone)]
pub struct Net {
    shared: Arc<Shared>,
    servers: Arc<patience::Servers>,
    reporter: Arc<dyn Reporter>,
    usual_min_speed: u64,
}

struct Shared {
    mirrors: Mirrors,
    connectivity: Connectivity,
    clients: client::Clients,
    logins: credentials::Logins,
    slots: Semaphore,
    local_slots: Semaphore,
}

impl Net {
    pub fn new(env: &Environment, mirrors: Mirrors, connectivity: Connectivity) -> Self {
        let (clients, logins) = (client::Clients::new(env), credentials::Logins::new(env));
        let (slots, local_slots) = (Semaphore::new(DOWNLOADS), Semaphore::new(parallel::cores() + 1));
        let shared = Arc::new(Shared { mirrors, connectivity, clients, logins, slots, local_slots });
        Self { shared, servers: Arc::default(), reporter: Arc::new(Silent), usual_min_speed: MIN_SPEED }
    }

    /// Tells `reporter` whenever it waits for a server.
    #[must_use]
    pub fn reporting_to(self, reporter: Arc<dyn Reporter>) -> Self {
        Self { reporter, ..self }
    }

    /// The same network for one cache, whose servers are judged apart from all others.
    #[must_use]
    pub fn for_cache(&self) -> Self {
        Self { servers: Arc::default(), usual_min_speed: MIN_CACHE_SPEED, ..self.clone() }
    }

    pub fn limits(&self) -> Result<Limits, NetError> {
        Limits::new(&self.shared.clients.env, self.usual_min_speed)
    }

    /// Whether a server has given an answer that asks for a wait, such as 429 or 503.
    pub fn has_met_busy_server(&self) -> bool {
        self.servers.has_any_been_busy()
    }

    /// The same network as a stranger on this machine has it, and that stranger's environment.
    pub fn without_logins(&self, env: &Environment) -> (Self, Environment) {
        // Whatever leads to a login, such as HOME, is left out.
        let is_kept =
            |name: &str| name.ends_with("_PROXY") || name.starts_with("SSL_CERT_") || name.starts_with("FORGE_");
        let env = env.iter().filter(|(name, _)| is_kept(&name.to_string_lossy().to_ascii_uppercase())).collect();
        let net = Self::new(&env, self.shared.mirrors.without_logins(), self.shared.connectivity);
        (net.reporting_to(self.reporter.clone()), env)
    }

    pub fn is_offline(&self) -> bool {
        self.shared.connectivity == Connectivity::Offline
    }

    /// For a service beside this machine, such as a cloud's for its instances. Nothing is retried.
    pub fn client_for_neighbour(&self, url: &str) -> Result<&Client, NetError> {
        match url::Url::parse(url) {
            _ if self.is_offline() => Err(NetError::Offline { url: public_url(url) }),
            Ok(url) if url.scheme() == "https" => self.shared.clients.for_url(&url),
            _ => self.shared.clients.near(),
        }
    }

    /// Where `url` is to be fetched from: its mirror, or itself.
    pub fn mirrored(&self, url: &str) -> String {
        self.shared.mirrors.apply(url).unwrap_or_else(|| url.to_owned())
    }

    /// The URL, with no slash at its end, of the server that stands in for a registry.
    pub fn registry_mirror(&self, host: &str) -> Option<&str> {
        self.shared.mirrors.of_host(host)
    }

    /// Waits for a turn to download. Whoever holds one must not ask for another.
    pub fn slot(&self) -> Permit<'_> {
        self.shared.slots.acquire()
    }

    /// A further turn, if `url` or its mirror is a file here. Only the processor holds that up, and with fewer at
    /// once, no large one is left to finish alone.
    pub fn local_slot(&self, url: &str) -> Option<Permit<'_>> {
        self.mirrored(url).starts_with("file:").then(|| self.shared.local_slots.acquire())
    }

    /// The bytes at `url` or at its mirror. A `file://` URL works offline too.
    pub fn open(&self, url: &str) -> Result<Body<'static>, NetError> {
        self.open_with(url, HeaderMap::new())
    }

    /// The same for a file that is rewritten in place: a proxy must check its copy with the origin.
    pub fn open_current(&self, url: &str) -> Result<Body<'static>, NetError> {
        self.open_with(url, HeaderMap::from_iter([(CACHE_CONTROL, HeaderValue::from_static("max-age=0"))]))
    }

    fn open_with(&self, url: &str, headers: HeaderMap) -> Result<Body<'static>, NetError> {
        let url = self.mirrored(url);
        let bad = |why: &dyn ToString| NetError::BadUrl { url: public_url(&url), why: why.to_string() };
        let parsed = url::Url::parse(&url).map_err(|error| bad(&error))?;
        match parsed.scheme() {
            "file" => Body::of_file(&parsed.to_file_path().map_err(|()| bad(&"its path is not absolute"))?),
            "http" | "https" => self.download(move |client| client.get(parsed.clone()).headers(headers.clone())),
            _ => Err(bad(&"its scheme is unknown")),
        }
    }

    /// All of a small file, such as an index or a key, as [`Net::open`] finds it.
    pub fn read(&self, url: &str, limit: u64) -> Result<Vec<u8>, NetError> {
        let too_long = || NetError::TooLong { url: public_url(url), limit };
        let body = self.open(url)?;
        if body.length().is_some_and(|length| length > limit) {
            return Err(too_long());
        }
        let mut bytes = Vec::new();
        body.take(limit.saturating_add(1)).read_to_end(&mut bytes).map_err(NetError::from_read)?;
        if bytes.len() as u64 > limit { Err(too_long()) } else { Ok(bytes) }
    }

    /// Sends a GET and reads its answer, resuming if need be. Any status but 200 is an error.
    pub fn download<'a>(&self, request: impl Fn(&Client) -> RequestBuilder + Send + 'a) -> Result<Body<'a>, NetError> {
        let response = self.send(&request)?;
        if response.status() != StatusCode::OK {
            return Err(NetError::status(&response));
        }
        Ok(self.resuming(response, request))
    }
}
