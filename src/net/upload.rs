//! Sending a body of any length, for as long as it advances.
//!
//! The client has one timeout for a whole upload and its answer. So it runs on a thread that can be
//! left behind, while the caller watches the pace.

use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use reqwest::blocking::{Body, Client, Request};

use super::pace::{Pace, note_moved};
use super::{NetError, Response, public_url};

/// Only ends a thread that was left behind.
const TIMEOUT: Duration = Duration::from_secs(24 * 3600);
const GLANCE: Duration = Duration::from_millis(500);
/// The answer to an upload is a receipt or a complaint.
const MAX_ANSWER_BYTES: u64 = 1 << 20;

/// A request's body of `size` bytes, whose advance is seen.
pub fn upload_body(bytes: impl Read + Send + 'static, size: u64) -> Body {
    Body::sized(Counted(bytes), size)
}

/// Some of a file, opened anew for each attempt. If it cannot be opened, reading it fails.
pub struct Upload(io::Result<io::Take<fs_err::File>>);

impl Upload {
    pub fn open(path: &Path, range: &Range<u64>) -> Self {
        Self(fs_err::File::open(path).and_then(|mut file| {
            file.seek(SeekFrom::Start(range.start))?;
            Ok(file.take(range.end - range.start))
        }))
    }
}

impl Read for Upload {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.as_mut().map_err(|error| io::Error::new(error.kind(), error.to_string()))?.read(buffer)
    }
}

struct Counted<R>(R);

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|count| note_moved(*count))
    }
}

/// The inner result is the client's own.
pub(super) fn execute(
    client: &Client,
    mut request: Request,
    mut pace: Pace,
) -> Result<reqwest::Result<Response>, NetError> {
    let (client, url, (reply, answer)) = (client.clone(), public_url(request.url().as_str()), mpsc::channel());
    *request.timeout_mut() = Some(TIMEOUT);
    let send = move || {
        let outcome = client.execute(request).map(|mut response| {
            let mut body = Vec::new();
            // The status stands without it.
            (&mut response).take(MAX_ANSWER_BYTES).read_to_end(&mut body).ok();
            Response::new(response, Some(body), pace)
        });
        reply.send(outcome).ok()
    };
    let unsent = |cause: &dyn ToString| NetError::Unreachable { url: url.clone(), cause: cause.to_string() };
    std::thread::Builder::new().spawn(send).map_err(|error| unsent(&error))?;
    loop {
        match answer.recv_timeout(GLANCE) {
            Ok(outcome) => return Ok(outcome),
            Err(RecvTimeoutError::Timeout) => pace.spend(GLANCE, &url)?,
            Err(error) => return Err(unsent(&error)),
        }
    }
}
