//! The HTTP clients, set up from the caller's environment when they are first needed.

use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::Duration;

use reqwest::blocking::{Client, ClientBuilder};
use reqwest::{NoProxy, Proxy, redirect};

use super::{Limits, NetError, public_url, tls};
use crate::environment::Environment;
use crate::report::causes;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
/// For connecting, and for an answer.
const NEAR_TIMEOUTS: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(5));

pub(super) struct Clients {
    pub env: Environment,
    plain: OnceLock<Client>,
    secure: OnceLock<Client>,
    near: OnceLock<Client>,
}

impl Clients {
    pub(super) fn new(env: &Environment) -> Self {
        Self { env: env.clone(), plain: OnceLock::new(), secure: OnceLock::new(), near: OnceLock::new() }
    }

    /// Trusts nobody, so it works on a machine that has no certificates.
    pub(super) fn plain(&self) -> Result<&Client, NetError> {
        self.build_once(&self.plain, |builder| Ok(builder.tls_certs_only([])))
    }

    /// For a service on this machine's own link, which no proxy can reach and which answers at once if it is there.
    pub(super) fn near(&self) -> Result<&Client, NetError> {
        self.build_once(&self.near, |builder| {
            Ok(builder.no_proxy().connect_timeout(NEAR_TIMEOUTS.0).timeout(NEAR_TIMEOUTS.1).tls_certs_only([]))
        })
    }

    pub(super) fn for_url(&self, url: &url::Url) -> Result<&Client, NetError> {
        let proxy_is_secure = self.proxy("http").is_some_and(|(_, address)| address.starts_with("https:"));
        if url.scheme() == "http" && !proxy_is_secure {
            return self.plain();
        }
        self.build_once(&self.secure, |builder| match self.certificate_file() {
            Some(path) => tls::trusting_file(builder, &path),
            None => tls::trusting_system(builder),
        })
    }

    pub(super) fn certificate_file(&self) -> Option<PathBuf> {
        self.env.path("SSL_CERT_FILE")
    }

    fn build_once<'a>(
        &self,
        cell: &'a OnceLock<Client>,
        trust: impl FnOnce(ClientBuilder) -> Result<ClientBuilder, NetError>,
    ) -> Result<&'a Client, NetError> {
        if let Some(client) = cell.get() {
            return Ok(client);
        }
        tls::install_tls();
        let client = trust(self.builder()?)?.build().map_err(unbuilt)?;
        Ok(cell.get_or_init(|| client))
    }

    fn builder(&self) -> Result<ClientBuilder, NetError> {
        let stall = Limits::new(&self.env, 0)?.stall;
        let mut builder = Client::builder()
            .user_agent(concat!("forge/", env!("CARGO_PKG_VERSION")))
            .redirect(redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT.min(stall))
            // The blocking client counts this afresh for the answer's head and for each read.
            .timeout(stall)
            .tcp_keepalive(Duration::from_secs(15))
            // HTTP/2 would put all downloads from a host on one connection, under one window.
            .http1_only()
            .no_proxy();
        #[cfg(target_os = "linux")]
        {
            builder = builder.tcp_user_timeout(stall);
        }
        let exempt = self.either_case("no_proxy").map(|(_, hosts)| hosts);
        if exempt.is_some_and(|hosts| hosts.split(',').any(|host| host.trim() == "*")) {
            return Ok(builder);
        }
        for scheme in ["http", "https"] {
            let Some((name, address)) = self.proxy(scheme) else { continue };
            let proxy = if scheme == "http" { Proxy::http(address) } else { Proxy::https(address) };
            let proxy = proxy.ok().filter(|_| !address.starts_with("socks")).ok_or_else(|| NetError::Setting {
                name,
                why: format!("`{}` is not an HTTP proxy's address", public_url(&with_scheme(address))),
                hint: "write it as http://HOST:PORT; forge does not speak SOCKS",
            })?;
            builder = builder.proxy(proxy.no_proxy(exempt.and_then(NoProxy::from_string)));
        }
        Ok(builder)
    }

    /// The variable that names the proxy for a scheme, and its value.
    fn proxy(&self, scheme: &str) -> Option<(String, &str)> {
        self.either_case(&format!("{scheme}_proxy")).or_else(|| self.either_case("all_proxy"))
    }

    fn either_case(&self, name: &str) -> Option<(String, &str)> {
        let names = [name.to_owned(), name.to_ascii_uppercase()];
        names.into_iter().find_map(|name| self.env.get(&name).map(|value| (name, value.trim())))
    }
}

/// A client needs a thread and some descriptors.
fn unbuilt(error: reqwest::Error) -> NetError {
    let hint = "raise the limits on open files and processes, which `ulimit -a` shows";
    NetError::Setting { name: "the network".to_owned(), why: causes(&error).join(": "), hint }
}

fn with_scheme(address: &str) -> String {
    if address.contains("://") { address.to_owned() } else { format!("http://{address}") }
}
