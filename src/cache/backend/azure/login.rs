//! Who forge is to Azure: the holder of a SAS, of the account's key or of a token, else nobody.

use std::time::{Duration, SystemTime};

use base64::prelude::{BASE64_STANDARD, Engine};
use ring::hmac;
use url::form_urlencoded;

use super::VERSION;
use super::entra::Application;
use crate::cache::CacheError;
use crate::cache::container::{Container, Sas};
use crate::environment::Environment;
use crate::net::Net;
use crate::report::message;

/// A SAS that forge signs holds from this long ago to this long from now, which allows for clocks that differ.
const SAS_REACH: Duration = Duration::from_secs(30 * 60);

/// What one request carries.
#[derive(Clone)]
pub(super) enum Proof {
    None,
    Sas(Sas),
    Bearer(String),
}

pub(super) enum Login {
    Fixed(Proof),
    AccountKey(hmac::Key),
    Application(Application),
    /// A variable that does not hold what it should.
    Malformed {
        variable: &'static str,
        wanted: &'static str,
    },
}

impl Login {
    pub fn of(container: &Container, env: Option<&Environment>) -> Self {
        let own = container.sas.clone().map(|sas| Self::Fixed(Proof::Sas(sas)));
        own.or_else(|| Self::from_environment(container, env?)).unwrap_or(Self::Fixed(Proof::None))
    }

    fn from_environment(container: &Container, env: &Environment) -> Option<Self> {
        let get = |name| env.get(name).map(str::trim);
        let is_this_account = get("AZURE_STORAGE_ACCOUNT").is_none_or(|account| account == container.account);
        let of_account = |name| get(name).filter(|_| is_this_account);
        let signed = |text: &str| Sas::parse(text).map(|sas| Self::Fixed(Proof::Sas(sas)));
        let token = get("FORGE_CACHE_TOKEN");
        if let Some(login) = token.and_then(signed) {
            Some(login)
        } else if let Some(text) = of_account("AZURE_STORAGE_SAS_TOKEN") {
            signed(text).or(Some(Self::Malformed { variable: "AZURE_STORAGE_SAS_TOKEN", wanted: "a SAS with a `sig`" }))
        } else if let Some(text) = of_account("AZURE_STORAGE_KEY") {
            let key = BASE64_STANDARD.decode(text).map(|key| Self::AccountKey(hmac::Key::new(hmac::HMAC_SHA256, &key)));
            Some(key.unwrap_or(Self::Malformed { variable: "AZURE_STORAGE_KEY", wanted: "a key in base64" }))
        } else if container.url.scheme() == "https" {
            let given = || Some(Self::Fixed(Proof::Bearer(token?.to_owned())));
            Application::named_by(env).map(Self::Application).or_else(given)
        } else {
            None
        }
    }

    pub fn proof(&self, container: &Container, net: &Net) -> Result<Proof, CacheError> {
        match self {
            Self::Fixed(proof) => Ok(proof.clone()),
            Self::AccountKey(key) => Ok(Proof::Sas(sign(container, key))),
            Self::Application(application) => application.token(net).map(Proof::Bearer),
            Self::Malformed { variable, wanted } => Err(CacheError::Unreachable(
                message!("{variable} is not {wanted}").hint("copy all of it again, in quotes, or unset it"),
            )),
        }
    }
}

/// A service SAS for the container. Unlike a signed request, it stays valid when a resumed download adds its range.
fn sign(container: &Container, key: &hmac::Key) -> Sas {
    let (now, permissions) = (SystemTime::now(), "rwdl");
    let [start, end] =
        [now - SAS_REACH, now + SAS_REACH].map(|time| humantime::format_rfc3339_seconds(time).to_string());
    let resource = format!("/blob/{}/{}", container.account, container.name);
    // The empty lines are the fields that this SAS lacks.
    let text = format!("{permissions}\n{start}\n{end}\n{resource}\n\n\n\n{VERSION}\nc\n\n\n\n\n\n\n");
    let signature = BASE64_STANDARD.encode(hmac::sign(key, text.as_bytes()));
    let fields = [("sv", VERSION), ("sr", "c"), ("sp", permissions), ("st", &start), ("se", &end), ("sig", &signature)];
    Sas::parse(&form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish()).expect("it has a `sig`")
}
