//! Git's smart HTTP protocol for libgit2, carried by [`Net`].
//!
//! libgit2 keeps transports in one table for the process. So ours has a scheme of its own, and
//! finds its `Net` and its real URL on the thread that is using it.

use std::cell::RefCell;
use std::io::{self, Cursor, Read, Write};
use std::sync::Arc;

use git2::transport::{Service, SmartSubtransport, SmartSubtransportStream, Transport};
use parking_lot::Mutex;
use reqwest::StatusCode;
use reqwest::header::{ACCEPT, CONTENT_TYPE, USER_AGENT};
use url::Url;

use super::Failure;
use crate::net::{Net, NetError, Response};

const SCHEME: &str = "forge";
const LISTING: &str = "/info/refs";
/// About two million refs.
const MAX_LISTING_BYTES: u64 = 128 << 20;
/// Some hosts serve the protocol only to agents whose name begins so.
const AGENT: &str = concat!("git/2.0 (forge ", env!("CARGO_PKG_VERSION"), ")");

thread_local!(static CURRENT: RefCell<Option<Http>> = const { RefCell::new(None) });

#[derive(Clone)]
struct Http(Arc<Shared>);

struct Shared {
    net: Net,
    /// Follows the listing's redirect, as git does.
    base: Mutex<Url>,
    /// libgit2 passes on only an error's text.
    failure: Mutex<Option<Failure>>,
}

/// # Safety
///
/// No other thread may be making a libgit2 transport.
pub(super) unsafe fn register() -> Result<(), git2::Error> {
    let make = |remote: &git2::Remote<'_>| {
        let http =
            CURRENT.with_borrow(Clone::clone).ok_or_else(|| git2::Error::from_str("no transfer is under way"))?;
        Transport::smart(remote, true, http)
    };
    // SAFETY: the caller's promise.
    unsafe { git2::transport::register(SCHEME, make) }
}

/// Runs `work` on a remote that reaches `url`.
pub(super) fn with_remote<T>(
    net: &Net,
    url: &Url,
    repository: &git2::Repository,
    work: impl FnOnce(&mut git2::Remote) -> Result<T, git2::Error>,
) -> Result<T, Failure> {
    let http = Http(Arc::new(Shared { net: net.clone(), base: url.clone().into(), failure: Mutex::default() }));
    CURRENT.set(Some(http.clone()));
    let outcome = repository.remote_anonymous(&format!("{SCHEME}://remote/")).and_then(|mut it| work(&mut it));
    CURRENT.set(None);
    outcome.map_err(|error| http.0.failure.lock().take().unwrap_or(error.into()))
}

/// `url` with `path` added to its own, and its query kept.
pub(super) fn below(url: &Url, path: &str) -> Url {
    let mut below = url.clone();
    below.set_path(&format!("{}{path}", url.path().trim_end_matches('/')));
    below
}

impl Http {
    fn list(&self) -> Result<Vec<u8>, Failure> {
        let mut base = self.0.base.lock();
        let mut url = below(&base, LISTING);
        url.query_pairs_mut().append_pair("service", "git-upload-pack");
        let response = success(self.0.net.send(|client| client.get(url.clone()).header(USER_AGENT, AGENT))?)?;
        let media_type = response.headers().get(CONTENT_TYPE).map(|value| value.as_bytes());
        if !media_type.is_some_and(|it| it.starts_with(b"application/x-git-upload-pack-advertisement")) {
            return Err(Failure::NotSmart);
        }
        if let Some(path) = response.url().path().strip_suffix(LISTING) {
            if response.url().origin() != base.origin() {
                *base = response.url().clone();
                base.set_query(None);
            }
            base.set_path(path);
        }
        let mut listing = response.read_all(MAX_LISTING_BYTES)?;
        drop_shallow_lines(&mut listing);
        mask_invalid_text(&mut listing);
        Ok(listing)
    }

    fn upload_pack(&self, wants: &[u8]) -> Result<Response, Failure> {
        let url = below(&self.0.base.lock(), "/git-upload-pack");
        let response = self.0.net.send(|client| {
            let request = client.post(url.clone()).header(USER_AGENT, AGENT).body(wants.to_vec());
            let request = request.header(CONTENT_TYPE, "application/x-git-upload-pack-request");
            request.header(ACCEPT, "application/x-git-upload-pack-result")
        })?;
        success(response).map(Response::slow_to_prepare)
    }
}

fn success(response: Response) -> Result<Response, Failure> {
    if response.status() == StatusCode::OK { Ok(response) } else { Err(NetError::status(&response).into()) }
}

impl SmartSubtransport for Http {
    fn action(&self, _: &str, service: Service) -> Result<Box<dyn SmartSubtransportStream>, git2::Error> {
        Ok(Box::new(Exchange { http: self.clone(), service, request: Vec::new(), answer: None }))
    }

    fn close(&self) -> Result<(), git2::Error> {
        Ok(())
    }
}

/// One request, which is sent when libgit2 begins to read its answer.
struct Exchange {
    http: Http,
    service: Service,
    request: Vec<u8>,
    answer: Option<Box<dyn Read + Send>>,
}

impl Exchange {
    fn receive(&mut self, buffer: &mut [u8]) -> Result<usize, Failure> {
        let answer = match &mut self.answer {
            Some(answer) => answer,
            empty if self.service == Service::UploadPackLs => empty.insert(Box::new(Cursor::new(self.http.list()?))),
            empty => empty.insert(Box::new(self.http.upload_pack(&self.request)?)),
        };
        Ok(answer.read(buffer).map_err(NetError::from_read)?)
    }
}

/// A repository that is itself shallow ends its listing with the commits where its history stops.
/// libgit2 refuses those lines, and one commit's files need no history.
fn drop_shallow_lines(listing: &mut Vec<u8>) {
    const FLUSH: &[u8] = b"0000";
    let mut at = 0;
    let parse = |digits: &[u8]| usize::from_str_radix(str::from_utf8(digits).ok()?, 16).ok();
    while let Some(length) = listing.get(at..at + 4).and_then(parse) {
        if length > 0 && listing[at + 4..].starts_with(b"shallow ") {
            listing.splice(at.., FLUSH.iter().copied());
            return;
        }
        at += length.max(FLUSH.len());
    }
}

/// git2 panics on a ref whose name is not UTF-8. With `?` in their place, libgit2 passes it over.
fn mask_invalid_text(listing: &mut [u8]) {
    let mut checked = 0;
    while let Err(error) = str::from_utf8(&listing[checked..]) {
        checked += error.valid_up_to();
        listing[checked] = b'?';
    }
}

impl Read for Exchange {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.receive(buffer).map_err(|failure| {
            *self.http.0.failure.lock() = Some(failure);
            io::Error::other("the transfer failed")
        })
    }
}

impl Write for Exchange {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.request.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
