//! A record as a cache holds it:
//!
//! ```text
//! forge-record 1
//! SIGNATURE          in base64, of a domain tag, the key and the JSON's exact bytes
//! { … }              the store's record
//! ```

use base64::prelude::*;

use super::{CacheError, PublicKey, SigningKey};
use crate::digest::Key;
use crate::store::Record;

const MAGIC: &str = "forge-record ";
const FORMAT: u32 = 1;
const DOMAIN: &[u8] = b"forge cache record 1\0";

/// A record holds its step's script and pins, which come to some kilobytes.
pub(super) const MAX_BYTES: u64 = 4 << 20;

pub(super) fn name(key: Key, signer: &PublicKey) -> String {
    format!("record-{key}-{}", signer.short())
}

/// The key in an object's name, if it is a record's.
pub(super) fn key_in(name: &str) -> Option<Key> {
    let (key, signer) = name.strip_prefix("record-")?.split_once('-')?;
    key.parse().ok().filter(|_| hex::decode(signer).is_ok_and(|signer| signer.len() == 8))
}

fn message(key: Key, json: &[u8]) -> Vec<u8> {
    [DOMAIN, key.as_bytes(), json].concat()
}

pub(super) fn sign(key: Key, record: &Record, signer: &SigningKey) -> Vec<u8> {
    let json = record.to_json();
    let signature = BASE64_STANDARD.encode(signer.sign(&message(key, &json)));
    [format!("{MAGIC}{FORMAT}\n{signature}\n").into_bytes(), json].concat()
}

/// A record that has been taken apart, and not yet believed.
pub(super) struct SignedRecord<'a> {
    object: &'a str,
    signature: Vec<u8>,
    json: &'a [u8],
}

impl<'a> SignedRecord<'a> {
    pub(super) fn parse(object: &'a str, bytes: &'a [u8]) -> Result<Self, CacheError> {
        let not_a_record = || CacheError::damaged(object, "it is not a record");
        let mut lines = bytes.splitn(3, |&byte| byte == b'\n');
        let format = lines.next().and_then(|line| str::from_utf8(line).ok()?.strip_prefix(MAGIC));
        let format = format.ok_or_else(not_a_record)?;
        if format != FORMAT.to_string() {
            let newer = format.parse().ok().filter(|&format| format > FORMAT);
            return Err(newer.map_or_else(not_a_record, |format| CacheError::Newer { object: object.into(), format }));
        }
        let signature = lines.next().and_then(|line| BASE64_STANDARD.decode(line).ok());
        let (signature, json) = signature.zip(lines.next()).ok_or_else(not_a_record)?;
        Ok(Self { object, signature, json })
    }

    pub(super) fn verify(&self, key: Key, signer: &PublicKey) -> Result<Record, CacheError> {
        if !signer.signed(&message(key, self.json), &self.signature) {
            return Err(CacheError::damaged(self.object, "its signature does not match"));
        }
        self.unverified()
    }

    /// What it claims, which is enough to know which packs to keep.
    pub(super) fn unverified(&self) -> Result<Record, CacheError> {
        Record::from_json(self.json).ok_or_else(|| match Record::newer_format(self.json) {
            Some(format) => CacheError::Newer { object: self.object.into(), format },
            None => CacheError::damaged(self.object, "its fields cannot be read"),
        })
    }
}
