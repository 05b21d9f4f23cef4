//! One request, through its retries and redirects.

use std::error::Error;
use std::time::{Duration, SystemTime};

use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::blocking::{Client, Request, RequestBuilder, Response};
use reqwest::header::{self, HeaderName, HeaderValue};
use reqwest::{Method, StatusCode};
use url::Url;

use super::{Net, NetError, header_text, public_url};
use crate::report::causes;

const MAX_REDIRECTS: usize = 20;
const FIRST_DELAY: Duration = Duration::from_millis(if cfg!(test) { 1 } else { 100 });
/// The longest wait between attempts, whatever `Retry-After` asks for.
const MAX_DELAY: Duration = Duration::from_secs(if cfg!(test) { 1 } else { 30 });

/// A body up to this size is sent well within the stall timeout.
const SMALL_BODY_BYTES: usize = 64 << 10;
/// The client cannot see an upload advance, so a stalled one is left to TCP's timeouts.
const UPLOAD_TIMEOUT: Duration = Duration::from_secs(24 * 3600);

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
    /// Connection failures, 408, 429 and 5xx are retried. Whatever status comes last is the
    /// caller's to judge. Mirrors are not applied: see [`Net::mirrored`].
    pub fn send(&self, request: impl Fn(&Client) -> RequestBuilder) -> Result<Response, NetError> {
        let retries = self.0.clients.retries()?;
        let mut attempt = 0;
        loop {
            let delay = match self.follow(&request) {
                Ok(response) if attempt < retries && is_transient(response.status()) => {
                    retry_after(&response).unwrap_or_default().max(backoff(attempt))
                }
                Err(NetError::Unreachable { .. }) if attempt < retries => backoff(attempt),
                outcome => return outcome,
            };
            std::thread::sleep(delay.min(MAX_DELAY));
            attempt += 1;
        }
    }

    fn follow(&self, make: &dyn Fn(&Client) -> RequestBuilder) -> Result<Response, NetError> {
        let build = || make(self.0.clients.plain()?).build().map_err(|error| NetError::BadRequest(cause(error)));
        let mut request = build()?;
        let first = request.url().clone();
        if self.is_offline() {
            return Err(NetError::Offline { url: public_url(first.as_str()) });
        }
        let refuse = |why| NetError::Redirect { url: public_url(first.as_str()), why };
        let mut method = request.method().clone();
        for _ in 0..=MAX_REDIRECTS {
            let response = self.execute(request)?;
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
        if request.body().is_some_and(|body| body.as_bytes().is_none_or(|bytes| bytes.len() > SMALL_BODY_BYTES)) {
            request.timeout_mut().get_or_insert(UPLOAD_TIMEOUT);
        }
        self.0.clients.for_url(request.url())?.execute(request).map_err(|error| {
            if error.is_builder() {
                NetError::BadUrl { url, why: cause(error) }
            } else if is_about_certificate(&error) {
                NetError::Untrusted { url, cause: cause(error) }
            } else {
                NetError::Unreachable { url, cause: cause(error) }
            }
        })
    }

    /// The caller's own header beats a login in the URL, which reqwest has put before it, and
    /// either beats netrc.
    fn authorize(&self, request: &mut Request) -> Result<(), NetError> {
        let mut value = request.headers().get_all(header::AUTHORIZATION).iter().next_back().cloned();
        if value.is_none()
            && let Some(entry) = self.0.logins.of_host(request.url().host_str().unwrap_or_default())?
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

/// 501 and 505 say that the server will never do this.
fn is_transient(status: StatusCode) -> bool {
    matches!(status.as_u16(), 408 | 429 | 500 | 502..=504 | 506..)
}

pub(super) fn backoff(attempt: u32) -> Duration {
    FIRST_DELAY.saturating_mul(3_u32.saturating_pow(attempt)).min(MAX_DELAY)
}

/// The header holds seconds, or a time by the server's clock.
fn retry_after(response: &Response) -> Option<Duration> {
    match date(response, header::RETRY_AFTER) {
        Some(then) => then.duration_since(date(response, header::DATE).unwrap_or_else(SystemTime::now)).ok(),
        None => header_text(response, header::RETRY_AFTER)?.parse().ok().map(Duration::from_secs),
    }
}

pub(super) fn date(response: &Response, name: HeaderName) -> Option<SystemTime> {
    httpdate::parse_http_date(header_text(response, name)?).ok()
}

/// The innermost message, which says what happened. The outermost would quote the whole URL.
fn cause(error: reqwest::Error) -> String {
    innermost(&error.without_url())
}

pub(super) fn innermost(error: &dyn Error) -> String {
    causes(error).pop().unwrap_or_default()
}

fn is_about_certificate(error: &(dyn Error + 'static)) -> bool {
    // An `io::Error`'s `source` skips the error that it wraps.
    let wrapped = error.downcast_ref::<std::io::Error>().and_then(|error| error.get_ref());
    matches!(error.downcast_ref(), Some(rustls::Error::InvalidCertificate(_)))
        || wrapped.map(|inner| inner as &(dyn Error + 'static)).or(error.source()).is_some_and(is_about_certificate)
}
