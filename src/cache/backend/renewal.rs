//! A login that expires, and is asked for again when it does.

use std::time::{Duration, SystemTime};

use parking_lot::Mutex;

use crate::cache::CacheError;

/// A login is renewed this long before it expires.
const MARGIN: Duration = Duration::from_secs(60);
/// A failure answers for this long, so that the threads that waited do not each ask again.
const FAILURE_LIFE: Duration = Duration::from_secs(60);

pub(super) struct Issued<T> {
    pub login: T,
    pub expires: Option<SystemTime>,
}

pub(super) struct Renewed<T>(Mutex<Option<Issued<Result<T, CacheError>>>>);

impl<T: Clone> Renewed<T> {
    pub fn new() -> Self {
        Self(Mutex::default())
    }

    /// One thread runs `issue` while the others wait, as it may ask for a touch or a password.
    pub fn current(&self, issue: impl FnOnce() -> Result<Issued<T>, CacheError>) -> Result<T, CacheError> {
        let mut latest = self.0.lock();
        latest.take_if(|issued| issued.expires.is_some_and(|end| end <= SystemTime::now() + MARGIN));
        let issued = latest.get_or_insert_with(|| match issue() {
            Ok(Issued { login, expires }) => Issued { login: Ok(login), expires },
            Err(error) => Issued { login: Err(error), expires: Some(SystemTime::now() + MARGIN + FAILURE_LIFE) },
        });
        issued.login.clone()
    }
}

/// A time as RFC 3339 writes it, in any zone.
pub(super) fn instant(text: &str) -> Option<SystemTime> {
    let seconds = text.parse::<chrono::DateTime<chrono::FixedOffset>>().ok()?.timestamp();
    SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(seconds.try_into().ok()?))
}
