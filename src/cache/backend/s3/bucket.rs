//! Signing and sending a bucket's requests. They travel through [`Net`], so they have the retries,
//! proxies and certificates of all others.

use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::Mutex;
use reqwest::header::CONTENT_TYPE;
use reqwest::{Method, StatusCode};
use url::Url;

use super::address::{Address, is_region};
use super::answer::{Complaint, Failure};
use super::credentials::Credentials;
use super::profile::Profile;
use super::signature::{AccessKeys, Subject};
use crate::cache::CacheError;
use crate::environment::Environment;
use crate::net::{Client, Net, RequestBuilder, Response};

pub(super) struct Bucket {
    net: Net,
    address: Address,
    /// Corrected when S3 says that the bucket is elsewhere.
    region: Mutex<String>,
    credentials: Credentials,
}

/// A request that can be signed afresh for each attempt.
pub(super) struct Call {
    method: Method,
    url: Url,
    region: String,
    keys: Option<Arc<AccessKeys>>,
}

impl Call {
    /// `complete` may add a body or headers.
    pub fn request(&self, client: &Client, complete: impl Fn(RequestBuilder) -> RequestBuilder) -> RequestBuilder {
        let unsigned = || complete(client.request(self.method.clone(), self.url.clone()));
        let Some(keys) = &self.keys else { return unsigned() };
        let Ok(request) = unsigned().build() else { return unsigned() };
        let content_type = request.headers().get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok());
        let subject = Subject { method: &self.method, url: &self.url, content_type, region: &self.region };
        let headers = keys.sign(&subject, SystemTime::now());
        let request = RequestBuilder::from_parts(client.clone(), request);
        headers.into_iter().fold(request, |request, (name, value)| request.header(name, value))
    }
}

impl Bucket {
    pub fn new(name: &str, net: &Net, env: &Environment) -> Result<Self, CacheError> {
        let profile = Profile::load(env)?;
        let address = Address::new(name, env, &profile);
        let credentials = Credentials::new(env, &profile, address.is_at_aws())?;
        Ok(Self { net: net.clone(), region: address.region.clone().into(), address, credentials })
    }

    /// Sends a request, in the bucket's own region if the answer names another, and with new keys if
    /// it says that these have expired. An empty object's 416 counts as a success.
    pub fn send(
        &self,
        method: Method,
        key: &str,
        query: &[(&str, &str)],
        complete: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<(Response, Call), Failure> {
        let once = |region: &str| {
            let (url, keys) = (self.address.url(region, key, query)?, self.credentials.current(&self.net, region)?);
            let call = Call { method: method.clone(), url, region: region.to_owned(), keys };
            let response = self.net.send(|client| call.request(client, &complete)).map_err(CacheError::from)?;
            if response.status().is_success() || response.status() == StatusCode::RANGE_NOT_SATISFIABLE {
                return Ok((response, call));
            }
            Err(Failure::Complaint(Complaint::of(response)))
        };
        let attempt = |region: &str| match once(region) {
            Err(Failure::Complaint(said)) if said.is_expiry() && self.credentials.replace_expired() => once(region),
            outcome => outcome,
        };
        let guess = self.region.lock().clone();
        match attempt(&guess) {
            Err(Failure::Complaint(Complaint { status, region: Some(region), .. }))
                if matches!(status.as_u16(), 301 | 400) && is_region(&region) && region != guess =>
            {
                self.region.lock().clone_from(&region);
                attempt(&region)
            }
            outcome => outcome,
        }
    }
}
