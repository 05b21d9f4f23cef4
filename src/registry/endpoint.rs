//! Reaching one repository: its address, and answering its challenges.
//!
//! A thread that is challenged gets a token for itself, and shares it once it has worked. So no
//! thread waits for another, and a fresh token that is refused means that access is denied.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use reqwest::StatusCode;
use reqwest::header::{CONTENT_TYPE, WWW_AUTHENTICATE};
use url::{Position, Url};

use super::challenge::{Challenge, granted_token};
use super::error::Complaint;
use super::reference::{DOCKER_HUB, DOCKER_HUB_API};
use super::{Credentials, Reference, RegistryError};
use crate::environment::Environment;
use crate::net::{Body, Client, Net, NetError, RequestBuilder, Response, header_text, public_url};

/// The challenges that one request answers before it gives up.
const MAX_CHALLENGES: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Access {
    Pull,
    Push,
    Delete,
}

impl Access {
    /// What a token is asked for.
    fn actions(self) -> &'static str {
        match self {
            Self::Pull => "pull",
            Self::Push => "pull,push",
            Self::Delete => "pull,delete",
        }
    }

    fn verb(self) -> &'static str {
        self.actions().trim_start_matches("pull,")
    }
}

#[derive(Clone)]
enum Proof {
    Password { user: String, password: String },
    Token { token: String, challenge: Challenge },
}

pub(super) struct Endpoint {
    pub net: Net,
    pub environment: Environment,
    pub reference: Reference,
    host: String,
    name: String,
    /// The path of the API, with a slash at each end.
    root: String,
    /// Unset for a registry on loopback until its first answer shows which it speaks.
    scheme: OnceLock<&'static str>,
    pub credentials: Option<Credentials>,
    proof: Mutex<Option<Proof>>,
}

impl Endpoint {
    pub fn direct(net: &Net, environment: &Environment, reference: &Reference) -> Self {
        Self {
            net: net.clone(),
            environment: environment.clone(),
            reference: reference.clone(),
            host: reference.host().to_owned(),
            name: reference.name().to_owned(),
            root: "/v2/".to_owned(),
            scheme: if reference.is_loopback() { OnceLock::new() } else { "https".into() },
            credentials: None,
            proof: Mutex::default(),
        }
    }

    /// A mirror's path is a namespace, as in Harbor, unless it has a `v2` and so is the API itself.
    pub fn at_mirror(
        net: &Net,
        environment: &Environment,
        reference: &Reference,
        mirror: &str,
    ) -> Result<Self, RegistryError> {
        let url = Url::parse(mirror).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let why = || "a registry's mirror must speak HTTP".to_owned();
        let url = url.ok_or_else(|| NetError::BadUrl { url: public_url(mirror), why: why() })?;
        let path = format!("{}/", url.path().trim_end_matches('/'));
        let (root, namespace) = path.split_once("/v2/").unwrap_or(("", &path[1..]));
        let decode = |text| percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned();
        let login = |password| Credentials::Password { user: decode(url.username()), password: decode(password) };
        Ok(Self {
            host: url[Position::BeforeHost..Position::AfterPort].to_owned(),
            name: format!("{namespace}{}", reference.name()),
            root: format!("{root}/v2/"),
            scheme: if url.scheme() == "http" { "http" } else { "https" }.into(),
            credentials: url.password().map(login),
            ..Self::direct(net, environment, reference)
        })
    }

    pub fn label(&self) -> String {
        format!("{}/{}", self.host, self.name)
    }

    pub fn url(&self, path: &str) -> String {
        let host = if self.host == DOCKER_HUB { DOCKER_HUB_API } else { &self.host };
        format!("{}://{host}{}{}/{path}", self.scheme.get().unwrap_or(&"http"), self.root, self.name)
    }

    /// Sends a request, answering challenges. A denial is an error; any other status is the caller's.
    pub fn send(&self, access: Access, request: impl Fn(&Client) -> RequestBuilder) -> Result<Response, RegistryError> {
        let mut proof = self.proof.lock().clone();
        let (mut challenges, mut has_started_over) = (0, false);
        // A broken helper must not stand in the way of a public image.
        let mut login_failure = None;
        loop {
            let guessed = self.scheme.get().is_none();
            let response = self.net.send(|client| self.sign(request(client), proof.as_ref()))?;
            let status = response.status();
            let scheme = || if self.is_own(response.url()) && wants_tls(&response) { "https" } else { "http" };
            if guessed && *self.scheme.get_or_init(scheme) == "https" && response.url().scheme() == "http" {
                continue;
            }
            if !is_denial(status) {
                if challenges > 0 || has_started_over {
                    *self.proof.lock() = proof;
                }
                return Ok(response);
            }
            if !self.is_own(response.url()) {
                let host = response.url()[Position::BeforeHost..Position::AfterPort].to_owned();
                return Err(RegistryError::DeniedElsewhere { repository: self.label(), host, status });
            }
            let headers = response.headers().get_all(WWW_AUTHENTICATE).iter().filter_map(|it| it.to_str().ok());
            let challenge = Challenge::best(headers);
            // nvcr.io sends an expired token to a service that has nothing for anonymous clients, and
            // some registries answer one that may only pull with a bare 403. Asked with no token,
            // they name the right service.
            if let Some(Proof::Token { challenge: answered, .. }) = proof.take()
                && !has_started_over
                && !challenge.as_ref().is_some_and(|challenge| challenge.has_same_service(&answered))
            {
                (challenges, has_started_over) = (0, true);
                continue;
            }
            let Some(challenge) = challenge.filter(|_| challenges < MAX_CHALLENGES) else {
                return Err(login_failure.unwrap_or_else(|| self.denied(access, response)));
            };
            let credentials = self.login().map_err(|error| login_failure = Some(error)).unwrap_or_default();
            proof = match self.answer(challenge, credentials, access) {
                Ok(Some(proof)) => Some(proof),
                Ok(None) => return Err(login_failure.unwrap_or_else(|| self.denied(access, response))),
                Err(error @ RegistryError::Denied { .. }) => return Err(login_failure.unwrap_or(error)),
                Err(error) => return Err(error),
            };
            challenges += 1;
        }
    }

    /// Reads a response to its end. A download can outlast its token, so it resumes with a new one
    /// from the service that gave the old.
    pub fn resuming<'a>(
        &'a self,
        response: Response,
        request: impl Fn(&Client) -> RequestBuilder + Send + 'a,
    ) -> Body<'a> {
        let renewable = AtomicBool::new(true);
        self.net.resuming(response, move |client| {
            let mut proof = self.proof.lock().clone();
            if let Some(Proof::Token { challenge, .. }) = &proof
                && renewable.load(Ordering::Relaxed)
            {
                match self.answer(challenge.clone(), self.login().unwrap_or_default(), Access::Pull) {
                    Ok(fresh) => proof = fresh,
                    Err(_) => renewable.store(false, Ordering::Relaxed),
                }
            }
            self.sign(request(client), proof.as_ref())
        })
    }

    pub fn accepted(&self, response: Response) -> Result<Response, RegistryError> {
        if response.status().is_success() {
            return Ok(response);
        }
        Err(RegistryError::Refused { repository: self.label(), said: Complaint::of(response) })
    }

    pub fn protocol(&self, why: impl Into<String>) -> RegistryError {
        RegistryError::Protocol { repository: self.label(), why: why.into() }
    }

    fn denied(&self, access: Access, response: Response) -> RegistryError {
        RegistryError::Denied {
            repository: self.label(),
            host: self.host.clone(),
            access: access.verb(),
            said: Complaint::of(response),
        }
    }

    fn is_own(&self, url: &Url) -> bool {
        Url::parse(&self.url("")).is_ok_and(|own| own.origin() == url.origin())
    }

    pub fn login(&self) -> Result<Option<Credentials>, RegistryError> {
        match &self.credentials {
            Some(given) => Ok(Some(given.clone())),
            None => Credentials::saved_for(&self.host, &self.environment),
        }
    }

    /// An upload may be bound for another host, which gets no proof.
    fn sign(&self, builder: RequestBuilder, proof: Option<&Proof>) -> RequestBuilder {
        let Some(proof) = proof else { return builder };
        let (client, request) = builder.build_split();
        // Only a URL that is not HTTP fails to build, and an empty one keeps the request an error.
        let Ok(request) = request else { return client.get("") };
        let own = self.is_own(request.url());
        match (RequestBuilder::from_parts(client, request), proof) {
            (builder, _) if !own => builder,
            (builder, Proof::Password { user, password }) => builder.basic_auth(user, Some(password)),
            (builder, Proof::Token { token, .. }) => builder.bearer_auth(token),
        }
    }

    /// `None` if there is nothing to answer with.
    fn answer(
        &self,
        challenge: Challenge,
        credentials: Option<Credentials>,
        access: Access,
    ) -> Result<Option<Proof>, RegistryError> {
        let Challenge::Bearer(service) = &challenge else {
            return Ok(match credentials {
                Some(Credentials::Password { user, password }) => Some(Proof::Password { user, password }),
                _ => None,
            });
        };
        if self.scheme.get() == Some(&"https") && service.exposes_logins() {
            return Err(self.protocol("names a token service that does not use HTTPS"));
        }
        let actions = access.actions();
        let response = self.net.send(|client| service.request(client, &self.name, actions, credentials.as_ref()))?;
        if is_denial(response.status()) {
            return Err(self.denied(access, response));
        }
        let token = granted_token(self.accepted(response)?)?;
        let token = token.ok_or_else(|| self.protocol("has a token service that gave no token"))?;
        Ok(Some(Proof::Token { token, challenge }))
    }
}

/// A TLS server answers plain HTTP with a 400, which unlike a registry's own is not JSON.
fn wants_tls(response: &Response) -> bool {
    let is_json = header_text(response, CONTENT_TYPE).is_some_and(|kind| kind.contains("json"));
    response.status() == StatusCode::BAD_REQUEST && !is_json
}

fn is_denial(status: StatusCode) -> bool {
    matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN)
}
