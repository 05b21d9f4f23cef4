//! Waiting for a server's trouble to pass.
//!
//! A server that has answered gets the whole of [`Limits::patience`]. One that never has is more
//! likely a wrong address, and gets a few seconds. So does one that has used its time up, until it
//! serves such a request again: an outage costs one wait, however many requests meet it.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;
use reqwest::{Method, StatusCode, header};

use super::response::date;
use super::{Limits, Response, header_text};
use crate::report::{Reporter, message};

const FIRST_DELAY: Duration = Duration::from_millis(if cfg!(test) { 1 } else { 100 });
const LONGEST_DELAY: Duration = FIRST_DELAY.saturating_mul(150);
/// Four retries.
const BRIEF_PATIENCE: Duration = FIRST_DELAY.saturating_mul(40);
/// A shorter wait is not worth a warning.
const NOTICEABLE: Duration = FIRST_DELAY.saturating_mul(10);

/// What this run has seen of each server, by its origin.
#[derive(Default)]
pub(super) struct Servers(Mutex<HashMap<String, Server>>);

#[derive(Default)]
struct Server {
    has_answered: bool,
    has_been_busy: bool,
    /// A server may go on serving reads while it fails every write.
    given_up: HashSet<Method>,
    warned: Option<Instant>,
}

impl Servers {
    pub fn has_any_been_busy(&self) -> bool {
        self.0.lock().values().any(|server| server.has_been_busy)
    }
}

/// A failure that may pass.
pub(super) struct Trouble {
    /// Goes on from the server's name.
    predicate: String,
    retry_after: Duration,
}

impl Trouble {
    pub fn in_response(response: &Response) -> Option<Self> {
        let (status, retry_after) = (response.status(), retry_after(response));
        // GitHub tells of its rate limits with a 403.
        let may_pass = may_pass(status) || (status == StatusCode::FORBIDDEN && retry_after.is_some());
        may_pass.then(|| Self { predicate: format!("answered {status}"), retry_after: retry_after.unwrap_or_default() })
    }

    pub fn in_connection(cause: &str) -> Self {
        Self { predicate: format!("stopped answering ({cause})"), retry_after: Duration::ZERO }
    }
}

/// Whether a status says that the server is in trouble, and nothing of the request. 501 and 505 say
/// that it will never do this.
pub fn may_pass(status: StatusCode) -> bool {
    matches!(status.as_u16(), 408 | 429 | 500 | 502..=504 | 506..)
}

/// The header holds seconds, or a time by the server's clock.
fn retry_after(response: &Response) -> Option<Duration> {
    match date(response, header::RETRY_AFTER) {
        Some(then) => then.duration_since(date(response, header::DATE).unwrap_or_else(SystemTime::now)).ok(),
        None => header_text(response, header::RETRY_AFTER)?.parse().ok().map(Duration::from_secs),
    }
}

/// The retries of one request.
pub(super) struct Wait {
    servers: Arc<Servers>,
    reporter: Arc<dyn Reporter>,
    limits: Limits,
    /// Of the latest request, which after a redirect is not the first.
    origin: String,
    method: Method,
    retries: u32,
    spent: Duration,
    woke: Option<Instant>,
}

impl Wait {
    pub fn new(servers: Arc<Servers>, reporter: Arc<dyn Reporter>, limits: Limits) -> Self {
        let (origin, method) = (String::new(), Method::GET);
        Self { servers, reporter, limits, origin, method, retries: 0, spent: Duration::ZERO, woke: None }
    }

    pub fn aim_at(&mut self, url: &url::Url, method: &Method) {
        (self.origin, self.method) = (url.origin().ascii_serialization(), method.clone());
    }

    pub fn note_answer(&self, response: &Response) {
        let mut servers = self.servers.0.lock();
        let server = servers.entry(self.origin.clone()).or_default();
        server.has_answered = true;
        match Trouble::in_response(response) {
            Some(_) => server.has_been_busy = true,
            None => _ = server.given_up.remove(&self.method),
        }
    }

    /// Sleeps until the next attempt, or says that there is to be none.
    pub fn outlast(&mut self, trouble: &Trouble) -> bool {
        let Some(delay) = self.next_delay(trouble) else { return false };
        std::thread::sleep(delay);
        (self.retries, self.spent, self.woke) = (self.retries + 1, self.spent + delay, Some(Instant::now()));
        true
    }

    fn next_delay(&mut self, trouble: &Trouble) -> Option<Duration> {
        // Attempts count in whole seconds, so timeouts use the time up and a busy machine does not.
        self.spent += Duration::from_secs(self.woke.map_or(0, |woke| woke.elapsed().as_secs()));
        let Limits { patience, retries, .. } = self.limits;
        let mut servers = self.servers.0.lock();
        let server = servers.entry(self.origin.clone()).or_default();
        let may_recover = server.has_answered && !server.given_up.contains(&self.method);
        let left = match retries {
            Some(retries) => (self.retries < retries.into()).then_some(patience),
            None if may_recover => patience.checked_sub(self.spent).filter(|left| !left.is_zero()),
            None => patience.min(BRIEF_PATIENCE).checked_sub(self.spent).filter(|left| !left.is_zero()),
        };
        let Some(left) = left else {
            server.given_up.insert(self.method.clone());
            return None;
        };
        let backoff = FIRST_DELAY.saturating_mul(3_u32.saturating_pow(self.retries)).min(LONGEST_DELAY);
        let delay = backoff.max(trouble.retry_after).min(left);
        let is_news = server.warned.is_none_or(|warned| warned.elapsed() > patience);
        if may_recover && is_news && self.spent + delay >= NOTICEABLE {
            server.warned = Some(Instant::now());
            self.warn(trouble);
        }
        Some(delay)
    }

    fn warn(&self, trouble: &Trouble) {
        let (limit, setting) = match self.limits.retries {
            Some(retries) => (format!("up to {retries} times"), "FORGE_HTTP_RETRIES"),
            None => (format!("for up to {} s", self.limits.patience.as_secs()), "FORGE_HTTP_PATIENCE"),
        };
        let warning = message!("{} {}, so forge tries again {limit}", self.origin, trouble.predicate);
        self.reporter.warn(&warning.hint(format!("{setting} sets that limit")));
    }
}
