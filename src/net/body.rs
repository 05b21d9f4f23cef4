//! A download as one stream, however often its connection breaks.
//!
//! The reader sees each byte once. If the file changes between two connections, reading fails.

use std::io::{self, Read};
use std::path::Path;

use reqwest::blocking::{Client, RequestBuilder};
use reqwest::header::{self, HeaderValue};
use reqwest::{Method, StatusCode};

use super::patience::{Trouble, Wait};
use super::response::date;
use super::{Net, NetError, Response, header_text, public_url};
use crate::report::AnyError;

/// A connection that brought this much was not a failed attempt, so a long download on a poor line
/// never runs out of retries.
const PROGRESS_BYTES: u64 = 64 << 10;

/// The bytes of a download. A read that fails holds a [`NetError`], and so does each one after it.
pub struct Body<'a> {
    length: Option<u64>,
    origin: Origin<'a>,
}

enum Origin<'a> {
    File(fs_err::File),
    Http(Box<Transfer<'a>>),
}

struct Transfer<'a> {
    net: Net,
    request: Box<dyn Fn(&Client) -> RequestBuilder + Send + 'a>,
    response: Response,
    url: String,
    length: Option<u64>,
    version: Version,
    received: u64,
    /// What had been received when `wait` began.
    milestone: u64,
    wait: Option<Wait>,
    abandoned: bool,
}

/// How to tell that a second answer is the same file.
enum Version {
    Validator(HeaderValue),
    /// With no strong validator, two answers may not be joined. So the file is read again from its
    /// start, and compared with this hash of what has been received.
    Unnamed(Box<blake3::Hasher>),
}

impl Net {
    /// Reads `response`, a 200 answer to `request`, which is sent again if the connection breaks.
    pub fn resuming<'a>(
        &self,
        response: Response,
        request: impl Fn(&Client) -> RequestBuilder + Send + 'a,
    ) -> Body<'a> {
        let length = response.content_length();
        let transfer = Transfer {
            net: self.clone(),
            request: Box::new(request),
            url: public_url(response.url().as_str()),
            length,
            version: validator(&response).cloned().map_or_else(|| Version::Unnamed(Box::default()), Version::Validator),
            response,
            received: 0,
            milestone: 0,
            wait: None,
            abandoned: false,
        };
        Body { length, origin: Origin::Http(Box::new(transfer)) }
    }
}

impl Body<'_> {
    pub(super) fn of_file(path: &Path) -> Result<Self, NetError> {
        let metadata = fs_err::metadata(path).map_err(NetError::File)?;
        if !metadata.is_file() {
            return Err(NetError::File(io::Error::other(format!("`{}` is not a file", path.display()))));
        }
        let file = fs_err::File::open(path).map_err(NetError::File)?;
        Ok(Self { length: Some(metadata.len()), origin: Origin::File(file) })
    }

    /// The whole length, as the server states it.
    pub fn length(&self) -> Option<u64> {
        self.length
    }
}

impl Read for Body<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match &mut self.origin {
            Origin::File(file) => file.read(buffer),
            Origin::Http(transfer) => transfer.read(buffer).map_err(|error| {
                transfer.abandoned = true;
                io::Error::other(AnyError::from(error))
            }),
        }
    }
}

impl Transfer<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> Result<usize, NetError> {
        if self.abandoned {
            return Err(self.interrupted("it could not be resumed".to_owned()));
        }
        while !buffer.is_empty() && Some(self.received) != self.length {
            match self.response.read(buffer) {
                Ok(0) if self.length.is_some() => self.recover("the answer ended early".to_owned())?,
                Ok(count) => {
                    self.received += count as u64;
                    if let Version::Unnamed(hasher) = &mut self.version {
                        hasher.update(&buffer[..count]);
                    }
                    return Ok(count);
                }
                Err(error) => match NetError::from_read(error) {
                    NetError::Interrupted { cause, .. } => self.recover(cause)?,
                    error => return Err(error),
                },
            }
        }
        Ok(0)
    }

    fn recover(&mut self, mut cause: String) -> Result<(), NetError> {
        let mut wait = match self.wait.take() {
            Some(wait) if self.received - self.milestone < PROGRESS_BYTES => wait,
            _ => {
                self.milestone = self.received;
                self.net.wait()?
            }
        };
        wait.aim_at(self.response.url(), &Method::GET);
        while wait.outlast(&Trouble::in_connection(&cause)) {
            match self.reconnect(&mut wait) {
                Err(NetError::Interrupted { cause: next, .. }) => cause = next,
                outcome => {
                    self.wait = Some(wait);
                    return outcome;
                }
            }
        }
        Err(self.interrupted(cause))
    }

    fn reconnect(&mut self, wait: &mut Wait) -> Result<(), NetError> {
        let mut response = self.net.send_within(wait, &|client| {
            let (request, rest) = ((self.request)(client), format!("bytes={}-", self.received));
            match &self.version {
                Version::Validator(value) => request.header(header::RANGE, rest).header(header::IF_RANGE, value),
                Version::Unnamed(_) => request,
            }
        })?;
        response.pace = self.response.pace;
        let changed = || NetError::Changed { url: self.url.clone() };
        let (start, length) = match response.status() {
            StatusCode::OK => (0, response.content_length()),
            StatusCode::PARTIAL_CONTENT => content_range(&response)
                .filter(|(start, _)| *start <= self.received)
                .ok_or_else(|| self.interrupted("the server sent another part than was asked for".to_owned()))?,
            StatusCode::RANGE_NOT_SATISFIABLE => return Err(changed()),
            _ => return Err(NetError::status(&response)),
        };
        if length.zip(self.length).is_some_and(|(now, before)| now != before) {
            return Err(changed());
        }
        if let Version::Validator(before) = &self.version
            && label(&response).map_or(response.status() == StatusCode::OK, |now| now != before)
        {
            return Err(changed());
        }
        // A server that ignores `Range` sends again what the reader already has.
        let mut repeated = blake3::Hasher::new();
        let skipped = io::copy(&mut (&mut response).take(self.received - start), &mut repeated);
        if skipped.map_err(NetError::from_read)? < self.received - start {
            return Err(changed());
        }
        if matches!(&self.version, Version::Unnamed(first) if first.finalize() != repeated.finalize()) {
            return Err(changed());
        }
        (self.response, self.length) = (response, self.length.or(length));
        Ok(())
    }

    fn interrupted(&self, cause: String) -> NetError {
        NetError::Interrupted { url: self.url.clone(), received: self.received, cause }
    }
}

fn label(response: &Response) -> Option<&HeaderValue> {
    response.headers().get(header::ETAG).or_else(|| response.headers().get(header::LAST_MODIFIED))
}

/// The label, if it promises the same bytes. A weak ETag does not, and nor does the date of a file
/// that could still change within that second.
fn validator(response: &Response) -> Option<&HeaderValue> {
    let is_strong = match response.headers().get(header::ETAG) {
        Some(tag) => !tag.as_bytes().starts_with(b"W/"),
        None => date(response, header::LAST_MODIFIED)? < date(response, header::DATE)?,
    };
    label(response).filter(|_| is_strong)
}

/// The first byte's offset and the whole length, from `bytes 100-199/200`.
pub fn content_range(response: &Response) -> Option<(u64, Option<u64>)> {
    let (range, length) = header_text(response, header::CONTENT_RANGE)?.strip_prefix("bytes ")?.split_once('/')?;
    Some((range.split_once('-')?.0.trim().parse().ok()?, length.trim().parse().ok()))
}
