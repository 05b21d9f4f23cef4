//! One cache's warnings: each cause is told once, however many results it touches.

use std::collections::HashSet;
use std::mem::{Discriminant, discriminant};
use std::sync::Arc;

use parking_lot::Mutex;

use super::CacheError;
use crate::report::{Message, Reporter};

#[derive(PartialEq, Eq, Hash)]
pub(super) enum Cause {
    Error(Discriminant<CacheError>),
    /// It was written with a key that is not trusted.
    Untrusted,
    /// It is being given copies of records whose key it does not trust.
    UntrustedPush,
    /// It answers 403, which may or may not mean that an object is absent.
    Forbidden,
    /// Its service is a poor place for a cache.
    Unfit,
    /// A prune had to leave an object.
    Undeletable,
}

pub(super) struct Warnings {
    cache: String,
    reporter: Arc<dyn Reporter>,
    told: Mutex<HashSet<Cause>>,
}

impl Warnings {
    pub(super) fn new(cache: String, reporter: Arc<dyn Reporter>) -> Self {
        Self { cache, reporter, told: Mutex::default() }
    }

    /// `predicate` goes on from "the cache NAME".
    pub(super) fn tell(&self, cause: Cause, predicate: Message) {
        if self.told.lock().insert(cause) {
            self.reporter.warn(&predicate.after(format!("the cache {} ", self.cache)));
        }
    }

    /// Tells of an error that became a miss.
    pub(super) fn miss(&self, error: &CacheError) {
        let effect = match error {
            CacheError::Unreachable(_) => "is unavailable, so forge goes on without it",
            CacheError::Refused(_) => "could not be read",
            _ => "has an entry that cannot be used",
        };
        self.tell(Cause::Error(discriminant(error)), Message::of(error).after(format!("{effect}: ")));
    }
}
