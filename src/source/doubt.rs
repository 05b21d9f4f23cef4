//! Addresses that share a pin and may not share their files.
//!
//! A pin leaves out logins, tokens and alternates, so that they can change while it stays. Yet a
//! server may choose a file by them. So the store notes, as hashes, which of them have given a
//! pin's files, and any other must show that it does by giving them again.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Fetcher, Pinned};
use crate::digest::{Fields, Key};
use crate::net::Omitted;
use crate::report::{Failure, Message, errors, message};
use crate::store::StoreError;

/// How many addresses are remembered for one pin.
const MAX_PROVEN: usize = 32;

errors!(
    #[derive(Debug, thiserror::Error)]
    pub enum DoubtError {
        #[error("the pin of {pin} leaves out its {parts}, and this address did not give the pinned files: {cause}")]
        #[hints(hints)]
        Differs { pin: String, parts: String, cause: String, hints: Vec<String> },
        #[error("the pin of {pin} was made with another {parts}, which may name another file, and forge is offline")]
        #[hint("run the command once without --offline, or {way_out}")]
        Offline { pin: String, parts: String, way_out: &'static str },
        #[error(transparent)]
        Store(#[from] StoreError),
    }
);

/// What an origin has that its request lacks, and that could choose its files.
pub struct Doubt {
    pub omitted: Vec<Omitted>,
    /// How a recipe says which files it means.
    pub way_out: &'static str,
}

/// What a store knows of one pin.
#[derive(Default, Serialize, Deserialize)]
struct Seen {
    /// The first address that was seen with it, if that was taken on trust.
    trusted: Option<String>,
    /// Those that gave its files, newest last.
    proven: Vec<String>,
    /// Of the parts that these addresses have.
    names: BTreeSet<String>,
    is_doubtful: bool,
}

impl Doubt {
    /// Notes that this address gave the pin.
    pub fn settle(&self, fetcher: &Fetcher, pin: &dyn Pinned) -> Result<(), StoreError> {
        let key = key_of(pin);
        let (mut seen, own) = (self.with_seen(fetcher, key), self.digest(key));
        seen.proven.retain(|other| *other != own);
        seen.proven.push(own);
        seen.proven.drain(..seen.proven.len().saturating_sub(MAX_PROVEN));
        // Two addresses have now met at this pin, so neither is taken on trust.
        save(fetcher, key, &Seen { trusted: None, ..seen })
    }

    /// Makes sure that the pin is this address's, if need be by `fetch`.
    pub fn check<T, E: Failure>(
        &self,
        fetcher: &Fetcher,
        pin: &dyn Pinned,
        fetch: impl FnOnce(&Fetcher) -> Result<T, E>,
    ) -> Result<(), DoubtError> {
        let key = key_of(pin);
        let (seen, own) = (self.with_seen(fetcher, key), self.digest(key));
        let is_new = seen.trusted.is_none() && seen.proven.is_empty();
        if seen.proven.contains(&own) {
            return Ok(());
        }
        // A new machine takes the lockfile's word where it can, so that it downloads nothing for a cached result.
        let is_offline = fetcher.net.is_offline();
        if (is_new || seen.trusted.as_ref() == Some(&own)) && (is_offline || !seen.is_doubtful) {
            if is_new {
                // A store that is full or read-only must still answer.
                drop(save(fetcher, key, &Seen { trusted: Some(own), ..seen }));
            }
            return Ok(());
        }
        let (label, way_out) = (pin.label(), self.way_out);
        let parts = Vec::from_iter(seen.names).join(" or ");
        match fetch(&fetcher.anew()) {
            Ok(_) => Ok(self.settle(fetcher, pin)?),
            // Offline, only an address on this machine can be asked.
            Err(_) if is_offline && seen.is_doubtful => Err(DoubtError::Offline { pin: label, parts, way_out }),
            Err(_) if is_offline => {
                let warning = message!("the pin of {label} was made with another {parts}, which was not checked");
                fetcher.reporter.warn(&warning.hint("run the command once without --offline"));
                Ok(())
            }
            Err(error) => {
                let cause = Message::of(&error);
                let mut hints = vec![format!("if it is meant to give other files, {way_out}")];
                hints.extend_from_slice(cause.hints());
                Err(DoubtError::Differs { pin: label, parts, cause: cause.text().to_owned(), hints })
            }
        }
    }

    /// What the store knows, with the names of this address's parts.
    fn with_seen(&self, fetcher: &Fetcher, key: Key) -> Seen {
        let saved = fetcher.store.history(key).and_then(|bytes| serde_json::from_slice(&bytes).ok());
        let mut seen: Seen = saved.unwrap_or_default();
        seen.names.extend(self.omitted.iter().map(|part| part.name.clone()));
        seen.is_doubtful |= self.omitted.iter().any(|part| part.is_doubtful);
        seen
    }

    fn digest(&self, pin: Key) -> String {
        let values = serde_json::Value::from_iter(self.omitted.iter().map(|part| &*part.value));
        Fields::default().with("pin", pin).with("omitted", values).key("address").short()
    }
}

fn key_of(pin: &dyn Pinned) -> Key {
    let mut fields = pin.request();
    fields.nest("", &pin.fields());
    fields.key("addresses of a pin")
}

fn save(fetcher: &Fetcher, key: Key, seen: &Seen) -> Result<(), StoreError> {
    fetcher.store.set_history(key, &serde_json::to_vec(seen).expect("it has only strings and flags"))
}
