//! One request, through its retries and redirects.

use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::Method;
use reqwest::blocking::{Client, Request, RequestBuilder};
use reqwest::header::{self, HeaderName, HeaderValue};
use url::Url;

use super::pace::Pace;
use super::patience::{Trouble, Wait};
use super::{Limits, Net, NetError, Response, public_url, tls, upload};
use crate::report::causes;

const MAX_REDIRECTS: usize = 20;

/// A body up to this size is sent well within the stall timeout.
const SMALL_BODY_BYTES: usize = 64 << 10;

/// All that follows a redirect to another host. Any other may be a credential, as S3's session
/// token and an LFS server's grants are.
static PUBLIC_HEADERS: [HeaderName; 7] = [
    header::ACCEPT,
    header::CACHE_CONTROL,
    header::CONTENT_LENGTH,
    header::CONTENT_TYPE,
    header::IF_RANGE,
    header::RANGE,
    header::USER_AGENT,
];
/// forge sends a form only to trade one token for another.
const FORM: &str = "application/x-www-form-urlencoded";

impl Net {
    /// Sends the request that `request` makes, and makes it again for each retry and redirect.
    ///
    /// Connection failures, 408, 429 and 5xx are retried for a time. Whatever status comes last is
    /// the caller's to judge. Mirrors are not applied: see [`Net::mirrored`].
    pub fn send(&self, request: impl Fn(&Client) -> RequestBuilder) -> Result<Response, NetError> {
        self.send_within(&mut self.wait()?, &request)
    }

    pub(super) fn wait(&self) -> Result<Wait, NetError> {
        Ok(Wait::new(self.servers.clone(), self.reporter.clone(), self.limits()?))
    }

    pub(super) fn send_within(
        &self,
        wait: &mut Wait,
        request: &dyn Fn(&Client) -> RequestBuilder,
    ) -> Result<Response, NetError> {
        loop {
            let outcome = self.follow(wait, request);
            let trouble = match &outcome {
                Ok(response) => Trouble::in_response(response),
                Err(NetError::Unreachable { cause, .. }) => Some(Trouble::in_connection(cause)),
                Err(_) => None,
            };
            if !trouble.is_some_and(|trouble| wait.outlast(&trouble)) {
                return outcome;
            }
        }
    }

    fn follow(&self, wait: &mut Wait, make: &dyn Fn(&Client) -> RequestBuilder) -> Result<Response, NetError> {
        let build = || make(self.shared.clients.plain()?).build().map_err(|error| NetError::BadRequest(cause(error)));
        let mut request = build()?;
        let first = request.url().clone();
        if self.is_offline() {
            return Err(NetError::Offline { url: public_url(first.as_str()) });
        }
        let refuse = |why| NetError::Redirect { url: public_url(first.as_str()), why };
        let mut method = request.method().clone();
        for _ in 0..=MAX_REDIRECTS {
            wait.aim_at(request.url(), &method);
            let response = self.execute(request)?;
            wait.note_answer(&response);
            let status = response.status().as_u16();
            let location = response.headers().get(header::LOCATION).filter(|_| matches!(status, 301..=303 | 307 | 308));
            let Some(location) = location else { return Ok(response) };
            let next = response.url().join(&String::from_utf8_lossy(location.as_bytes()));
            let next = next.map_err(|_| refuse("to something that is not a URL"))?;
            match (response.url().scheme(), next.scheme()) {
                (_, "https") | ("http", "http") => {}
                (_, "http") => return Err(refuse("from HTTPS to plain HTTP")),
                _ => return Err(refuse("to something that is not HTTP")),
            }
            match (status, &method) {
                (303, &Method::POST) => method = Method::GET,
                // It is usually to a login page, whose 200 would pass for the write's success.
                (303, &Method::PUT | &Method::DELETE) => return Ok(response),
                _ => {}
            }
            request = redirected(build()?, &method, next);
            let is_form = request.headers().get(header::CONTENT_TYPE).is_some_and(|kind| kind == FORM);
            if is_form && request.url().origin() != first.origin() {
                return Err(refuse("a login to another host"));
            }
        }
        Err(refuse("more than 20 times"))
    }

    fn execute(&self, mut request: Request) -> Result<Response, NetError> {
        let url = public_url(request.url().as_str());
        self.authorize(&mut request)?;
        request.headers_mut().entry(header::ACCEPT_ENCODING).or_insert(HeaderValue::from_static("identity"));
        let (clients, Limits { stall, patience, min_speed, .. }) = (&self.shared.clients, self.limits()?);
        let client = clients.for_url(request.url())?;
        // The end of an upload drains unseen from the system's buffers, and a server may then be slow to store it.
        let (for_download, for_upload) = (2 * stall, 2 * stall + patience);
        let outcome = match request.body().map(|body| body.as_bytes()) {
            Some(None) => upload::execute(client, request, Pace::new(min_speed, for_upload))?,
            bytes => {
                if bytes.flatten().is_some_and(|bytes| bytes.len() > SMALL_BODY_BYTES) {
                    request.timeout_mut().get_or_insert(for_upload);
                }
                client
                    .execute(request)
                    .map(|response| Response::new(response, None, Pace::new(min_speed, for_download)))
            }
        };
        outcome.map_err(|error| match tls::explain(&error, clients.certificate_file().as_deref()) {
            Some(cause) => NetError::Untrusted { url, cause },
            None if error.is_builder() => NetError::BadUrl { url, why: cause(error) },
            None => NetError::Unreachable { url, cause: cause(error) },
        })
    }

    /// The caller's own header beats a login in the URL, which reqwest has put before it, and
    /// either beats netrc.
    fn authorize(&self, request: &mut Request) -> Result<(), NetError> {
        let mut value = request.headers().get_all(header::AUTHORIZATION).iter().next_back().cloned();
        if value.is_none()
            && let Some(entry) = self.shared.logins.of_host(request.url().host_str().unwrap_or_default())?
        {
            let encoded = BASE64_STANDARD.encode(format!("{}:{}", entry.login, entry.password));
            value = Some(format!("Basic {encoded}").try_into().expect("base64 is fit for a header"));
        }
        if let Some(mut value) = value {
            value.set_sensitive(true);
            request.headers_mut().insert(header::AUTHORIZATION, value);
        }
        Ok(())
    }
}

/// The first request, aimed at where a redirect points.
fn redirected(mut request: Request, method: &Method, target: Url) -> Request {
    if request.url().origin() != target.origin() {
        let all = std::mem::take(request.headers_mut());
        for (name, value) in all.iter().filter(|(name, _)| PUBLIC_HEADERS.contains(name)) {
            request.headers_mut().append(name, value.clone());
        }
    }
    if request.method() != method {
        *request.method_mut() = method.clone();
        *request.body_mut() = None;
        request.headers_mut().remove(header::CONTENT_LENGTH);
        request.headers_mut().remove(header::CONTENT_TYPE);
    }
    *request.url_mut() = target;
    request
}

/// The innermost message, which says what happened. The outermost would quote the whole URL.
fn cause(error: reqwest::Error) -> String {
    causes(&error.without_url()).pop().unwrap_or_default()
}
