//! A record as a cache holds it: the store's JSON, in a signed envelope.

use super::envelope::{Envelope, Opened};
use super::{CacheError, PublicKey, SigningKey};
use crate::digest::Key;
use crate::store::Record;

const ENVELOPE: Envelope = Envelope { prefix: "record" };

/// A record holds its step's script and pins, which come to some kilobytes.
pub(super) const MAX_BYTES: u64 = 4 << 20;

pub(super) fn name(key: Key, signer: &PublicKey) -> String {
    ENVELOPE.name(key, signer)
}

/// The key in an object's name, if it is a record's.
pub(super) fn key_in(name: &str) -> Option<Key> {
    ENVELOPE.key_in(name)
}

pub(super) fn sign(key: Key, record: &Record, signer: &SigningKey) -> Vec<u8> {
    ENVELOPE.seal(key, &record.to_json(), signer)
}

/// A record that has been taken apart, and not yet believed.
pub(super) struct SignedRecord<'a>(Opened<'a>);

impl<'a> SignedRecord<'a> {
    pub(super) fn parse(object: &'a str, bytes: &'a [u8]) -> Result<Self, CacheError> {
        ENVELOPE.open(object, bytes).map(Self)
    }

    pub(super) fn verify(&self, key: Key, signer: &PublicKey) -> Result<Record, CacheError> {
        self.0.verify(key, signer).and_then(|()| self.unverified())
    }

    /// What it claims, which is enough to know which packs to keep.
    pub(super) fn unverified(&self) -> Result<Record, CacheError> {
        let Opened { object, body, .. } = self.0;
        Record::from_json(body).ok_or_else(|| match Record::newer_format(body) {
            Some(format) => CacheError::Newer { object: object.into(), format },
            None => CacheError::damaged(object, "its fields cannot be read"),
        })
    }
}
