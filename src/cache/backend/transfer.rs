//! What the back ends that speak HTTP share: peeking, uploading a file, and judging a failure.

use std::io::{self, Read};
use std::ops::Range;
use std::path::Path;

use reqwest::StatusCode;
use reqwest::header::{CONTENT_TYPE, RANGE};

use super::Peek;
use crate::cache::CacheError;
use crate::cache::pack::PartId;
use crate::net::{NetError, RequestBuilder, Response, Upload, content_range, upload_body};
use crate::report::{Message, message};

/// The longest is a page of Azure's listing, with 5,000 blobs in about 4 MB.
const MAX_ANSWER_BYTES: u64 = 16 << 20;

/// An answer that is no object, such as a listing or a token.
pub(super) fn read_answer(response: Response) -> Result<Vec<u8>, CacheError> {
    let mut bytes = Vec::new();
    response.take(MAX_ANSWER_BYTES).read_to_end(&mut bytes).map_err(broke_off)?;
    Ok(bytes)
}

/// `answered 403 Forbidden (AccessDenied)`, with a code that is safe to print.
pub(super) fn answered(status: StatusCode, code: &str) -> String {
    let code: String = code.chars().filter(char::is_ascii_alphanumeric).take(64).collect();
    if code.is_empty() { format!("answered {status}") } else { format!("answered {status} ({code})") }
}

/// The error for a status that outlasted the retries.
pub(super) fn by_status(status: StatusCode, message: Message) -> CacheError {
    match status.as_u16() {
        408 | 429 | 500 | 502..=504 | 520.. => CacheError::Unreachable(message),
        _ => CacheError::Refused(message),
    }
}

impl From<NetError> for CacheError {
    fn from(error: NetError) -> Self {
        match error {
            NetError::Offline { .. } => Self::Offline,
            NetError::Unreachable { cause, .. } => {
                Self::Unreachable(message!("{cause}").hint("check the cache's URL, the network and any proxy"))
            }
            other => Self::unreachable(other),
        }
    }
}

pub(super) fn first_bytes(request: RequestBuilder, count: u64) -> RequestBuilder {
    request.header(RANGE, format!("bytes=0-{}", count - 1))
}

/// Reads the answer to [`first_bytes`], also from a server that ignores ranges.
pub(super) fn read_peek(mut response: Response, count: u64) -> Result<Peek, CacheError> {
    let stated = match response.status() {
        StatusCode::RANGE_NOT_SATISFIABLE => return Ok(Peek { size: 0, start: Vec::new() }),
        StatusCode::PARTIAL_CONTENT => content_range(&response).and_then(|(_, length)| length),
        _ => response.content_length(),
    };
    let mut start = Vec::new();
    (&mut response).take(count).read_to_end(&mut start).map_err(broke_off)?;
    let count_rest = || io::copy(&mut response.take(PartId::MAX_BYTES), &mut io::sink()).map_err(broke_off);
    let size = stated.map_or_else(|| count_rest().map(|rest| start.len() as u64 + rest), Ok)?;
    Ok(Peek { size, start })
}

/// The client's own message would quote the URL, which after a redirect may be a secret.
pub(super) fn broke_off(error: io::Error) -> CacheError {
    CacheError::Unreachable(message!("its answer broke off: {}", error.kind()).hint("try again later"))
}

pub(super) fn file_size(path: &Path) -> Result<u64, CacheError> {
    Ok(fs_err::metadata(path).map_err(CacheError::in_store)?.len())
}

pub(super) fn with_file(request: RequestBuilder, path: &Path, range: &Range<u64>) -> RequestBuilder {
    let body = upload_body(Upload::open(path, range), range.end - range.start);
    request.header(CONTENT_TYPE, "application/octet-stream").body(body)
}
