//! A server's answer, whose body cannot take for ever to read.

use std::io::{self, Cursor, Read};
use std::ops::Deref;
use std::time::{Instant, SystemTime};

use reqwest::header::{self, AsHeaderName, HeaderName};
use url::Url;

use super::pace::{Pace, note_moved};
use super::{NetError, public_url};
use crate::report::{AnyError, causes};

/// How much longer than others a server may take, if it sends signs of life while it works.
const PREPARATION: u32 = 10;

/// A read that fails holds a [`NetError`].
#[derive(Debug)]
pub struct Response {
    inner: reqwest::blocking::Response,
    /// The body, if it has been read ahead.
    held: Option<Cursor<Vec<u8>>>,
    pub(super) pace: Pace,
    public_url: String,
    received: u64,
}

impl Response {
    pub(super) fn new(inner: reqwest::blocking::Response, held: Option<Vec<u8>>, pace: Pace) -> Self {
        Self { public_url: public_url(inner.url().as_str()), inner, held: held.map(Cursor::new), pace, received: 0 }
    }

    /// For a body that the server may take many minutes to prepare, as git's does with a pack.
    #[must_use]
    pub fn slow_to_prepare(self) -> Self {
        Self { pace: self.pace.stretched(PREPARATION), ..self }
    }

    /// All of a small body, without resuming.
    pub fn read_all(self, limit: u64) -> Result<Vec<u8>, NetError> {
        let (mut bytes, url) = (Vec::new(), self.public_url.clone());
        self.take(limit.saturating_add(1)).read_to_end(&mut bytes).map_err(NetError::from_read)?;
        if bytes.len() as u64 > limit { Err(NetError::TooLong { url, limit }) } else { Ok(bytes) }
    }

    /// Where the `Link` header says that a listing goes on. Only its query is taken.
    pub fn next_page(&self) -> Option<Url> {
        let values = self.headers().get_all(header::LINK).iter().filter_map(|value| value.to_str().ok());
        let mut links = values.flat_map(|value| value.split('<')).filter_map(|link| link.split_once('>'));
        let (target, _) = links.find(|(_, rest)| rest.replace(['"', ' '], "").contains("rel=next"))?;
        // A server behind a proxy may not know its own address.
        let mut next = self.url().clone();
        next.set_query(self.url().join(target).ok()?.query());
        Some(next)
    }
}

impl Deref for Response {
    type Target = reqwest::blocking::Response;

    fn deref(&self) -> &Self::Target {
        &self.inner
    }
}

impl Read for Response {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if let Some(held) = &mut self.held {
            return held.read(buffer);
        }
        let start = Instant::now();
        let outcome = self.inner.read(buffer);
        if let Ok(count) = outcome {
            self.received += count as u64;
            note_moved(count);
        }
        let failed = |kind, error: NetError| io::Error::new(kind, AnyError::from(error));
        self.pace.spend(start.elapsed(), &self.public_url).map_err(|error| failed(io::ErrorKind::TimedOut, error))?;
        outcome.map_err(|error| {
            let (url, cause) = (self.public_url.clone(), causes(&error).pop().unwrap_or_default());
            failed(error.kind(), NetError::Interrupted { url, received: self.received, cause })
        })
    }
}

/// A header's first value, if it is text.
pub fn header_text(response: &Response, name: impl AsHeaderName) -> Option<&str> {
    response.headers().get(name)?.to_str().ok()
}

pub(super) fn date(response: &Response, name: HeaderName) -> Option<SystemTime> {
    httpdate::parse_http_date(header_text(response, name)?).ok()
}
