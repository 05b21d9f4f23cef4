//! One cache: the records in it, and what this run has learnt about it.

mod delays;
mod packs;

use std::collections::HashSet;
use std::io::Read;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, mpsc};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

pub(super) use packs::Scrutiny;

use super::backend::{self, Backend};
use super::record::{self, SignedRecord};
use super::warnings::{Cause, Warnings};
use super::{CacheConfig, CacheError, PublicKey};
use crate::digest::{Key, TreeId};
use crate::environment::Environment;
use crate::net::Net;
use crate::report::{Reporter, message};
use crate::store::Record;
use delays::Delays;

/// An object with the public key of whoever pushed last. It is never believed: it only explains
/// the misses of a runner that trusts the wrong key.
pub(super) const LAST_SIGNER: &str = "signer";

/// How long a cache may take over its first answer. Any later one that takes as long is late.
const ANSWER_TIME: Duration = Duration::from_secs(15);

/// A cache is read no more once its late answers have cost as much as this many outages.
const OUTAGES: u32 = 5;

/// How long pushes fail at once after the cache was unreachable. They then try it again, as a
/// build that ends hours later is too dear to lose to an outage that has passed.
const PUSH_PAUSE: Duration = Duration::from_secs(60);

pub(super) struct Remote {
    pub(super) config: CacheConfig,
    pub(super) name: String,
    pub(super) backend: Arc<dyn Backend>,
    pub(super) warnings: Arc<Warnings>,
    /// Whether `--offline` rules it out.
    pub(super) forbidden: bool,
    /// Whether this run has seen to [`LAST_SIGNER`].
    pub(super) announced: AtomicBool,
    net: Net,
    answer_time: Duration,
    delays: Delays,
    has_answered: AtomicBool,
    outage: Mutex<Option<(Instant, CacheError)>>,
    last_signer: OnceLock<Option<PublicKey>>,
    /// The trees that its trusted records have named, whose packs it ought to hold.
    promised: Mutex<HashSet<TreeId>>,
    damaged: Mutex<HashSet<TreeId>>,
}

impl Remote {
    pub(super) fn new(config: CacheConfig, net: &Net, env: &Environment, reporter: Arc<dyn Reporter>) -> Self {
        let warnings = Arc::new(Warnings::new(config.url.to_string(), reporter));
        let timeout = env.get("FORGE_HTTP_TIMEOUT").and_then(|seconds| seconds.trim().parse::<u16>().ok());
        let answer_time = timeout.map_or(ANSWER_TIME, |seconds| Duration::from_secs(seconds.max(1).into()));
        // A setting that cannot be read fails the first request.
        let patience = net.limits().map_or(Duration::MAX, |limits| limits.patience);
        let net = net.for_cache();
        Self {
            name: config.url.to_string(),
            forbidden: net.is_offline() && config.url.as_directory().is_none(),
            backend: backend::open(&config, &net, env, &warnings),
            config,
            warnings,
            net,
            answer_time,
            delays: Delays::new(answer_time, patience.saturating_mul(OUTAGES)),
            has_answered: AtomicBool::new(false),
            announced: AtomicBool::new(false),
            outage: Mutex::default(),
            last_signer: OnceLock::new(),
            promised: Mutex::default(),
            damaged: Mutex::default(),
        }
    }

    fn is_directory(&self) -> bool {
        self.config.url.as_directory().is_some()
    }

    pub(super) fn is_readable(&self) -> bool {
        !self.forbidden && self.outage.lock().is_none() && !self.delays.are_too_long()
    }

    pub(super) fn check_reachable(&self) -> Result<(), CacheError> {
        match &*self.outage.lock() {
            _ if self.forbidden => Err(CacheError::Offline),
            Some((since, error)) if since.elapsed() < PUSH_PAUSE => Err(error.clone()),
            _ => Ok(()),
        }
    }

    /// Gives up on the cache if the error says that it is unreachable.
    pub(super) fn note(&self, error: &CacheError) {
        if let CacheError::Unreachable(_) = error {
            *self.outage.lock() = Some((Instant::now(), error.clone()));
        }
    }

    /// Turns a failed read into a warning and a miss.
    pub(super) fn or_miss<T>(&self, result: Result<Option<T>, CacheError>) -> Option<T> {
        result.unwrap_or_else(|error| {
            self.note(&error);
            self.warnings.miss(&error);
            None
        })
    }

    /// Waits for an answer, and gives up reading the cache if too many have been late.
    fn timed<T>(&self, question: impl FnOnce() -> T) -> T {
        let asked = Instant::now();
        let answer = question();
        if self.delays.note(asked) && self.delays.are_too_long() {
            let hint = format!("a cache may take {OUTAGES} times FORGE_HTTP_PATIENCE over its late answers");
            self.warnings.miss(&CacheError::Unreachable(message!("it keeps answering late").hint(hint)));
        }
        answer
    }

    /// Asks about one object. Until the cache has answered once, the question runs on a thread
    /// that can be left behind, so a dead server or mount does not cost every retry's timeout.
    fn ask<T: Send + 'static>(
        &self,
        name: &str,
        question: impl FnOnce(&dyn Backend, &str) -> Result<T, CacheError> + Send + 'static,
    ) -> Result<T, CacheError> {
        if self.has_answered.load(Ordering::Relaxed) {
            return self.timed(|| question(&*self.backend, name));
        }
        let (backend, name, (reply, answer)) = (self.backend.clone(), name.to_owned(), mpsc::channel());
        let asking = move || reply.send(question(&*backend, &name)).ok();
        std::thread::Builder::new().spawn(asking).map_err(CacheError::refused)?;
        // A cache that has asked for a wait is alive, and the network's own limits end that wait.
        let after_wait = || self.net.has_met_busy_server().then(|| answer.recv().ok())?;
        let silence = || {
            CacheError::Unreachable(
                message!("it gave no answer in {} s", self.answer_time.as_secs())
                    .hint("check the cache's URL; FORGE_HTTP_TIMEOUT sets how long forge waits"),
            )
        };
        (answer.recv_timeout(self.answer_time).ok().or_else(after_wait).ok_or_else(silence)?)
            .inspect(|_| self.has_answered.store(true, Ordering::Relaxed))
    }

    /// The first `limit` bytes of an object.
    pub(super) fn read(&self, name: &str, limit: u64) -> Result<Option<Vec<u8>>, CacheError> {
        let failure = if self.is_directory() { CacheError::refused } else { CacheError::unreachable };
        self.ask(name, move |backend, name| {
            let Some(body) = backend.get(name)? else { return Ok(None) };
            let mut bytes = Vec::new();
            body.take(limit).read_to_end(&mut bytes).map_err(failure)?;
            Ok(Some(bytes))
        })
    }

    pub(super) fn record(&self, key: Key, signer: &PublicKey) -> Result<Option<Record>, CacheError> {
        Ok(self.signed_record(key, signer)?.map(|(record, _)| record))
    }

    /// A record, and the object that it was read from.
    pub(super) fn signed_record(&self, key: Key, signer: &PublicKey) -> Result<Option<(Record, Vec<u8>)>, CacheError> {
        let name = record::name(key, signer);
        let Some(bytes) = self.read(&name, record::MAX_BYTES)? else { return Ok(None) };
        Ok(Some((SignedRecord::parse(&name, &bytes)?.verify(key, signer)?, bytes)))
    }

    pub(super) fn promise(&self, record: &Record) {
        self.promised.lock().extend(record.needs.values().chain([&record.tree]));
    }

    pub(super) fn has_promised(&self, tree: TreeId) -> bool {
        self.promised.lock().contains(&tree)
    }

    pub(super) fn knows_last_signer(&self) -> bool {
        self.last_signer.get().is_some()
    }

    /// Asked once in a run.
    pub(super) fn last_signer(&self) -> Option<PublicKey> {
        *self.last_signer.get_or_init(|| {
            let text = self.or_miss(self.read(LAST_SIGNER, 128))?;
            str::from_utf8(&text).ok()?.parse().ok()
        })
    }

    /// Says why a lookup found nothing, if it may be for want of trust.
    pub(super) fn explain_miss(&self) {
        if let Some(signer) = self.last_signer().filter(|signer| !self.config.keys.contains(signer)) {
            let predicate = message!(
                "has records that are not trusted, and are ignored: it names {signer} as their signer"
            )
            .hint("if you know that key to be your team's, add it to the cache's `keys` or to FORGE_CACHE_KEYS");
            self.warnings.tell(Cause::Untrusted, predicate);
        }
    }
}

/// `None` for an object that a push should replace.
pub(super) fn usable<T>(result: Result<T, CacheError>) -> Result<Option<T>, CacheError> {
    match result {
        Err(error) if error.calls_for_repair() => Ok(None),
        other => other.map(Some),
    }
}
