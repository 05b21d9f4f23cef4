//! A signed object, as a cache holds it under the name `PREFIX-KEY-SIGNER`:
//!
//! ```text
//! forge-PREFIX 1
//! SIGNATURE          in base64, of a domain tag, the key and the body's exact bytes
//! BODY
//! ```

use base64::prelude::*;

use super::{CacheError, PublicKey, SigningKey};
use crate::digest::Key;

const FORMAT: u32 = 1;

/// One kind of signed object. A signature of one kind is of no use for another.
#[derive(Clone, Copy)]
pub(super) struct Envelope {
    pub prefix: &'static str,
}

/// An object that has been taken apart, and not yet believed.
pub(super) struct Opened<'a> {
    envelope: Envelope,
    pub object: &'a str,
    signature: Vec<u8>,
    pub body: &'a [u8],
}

impl Envelope {
    pub fn name(self, key: Key, signer: &PublicKey) -> String {
        format!("{}-{key}-{}", self.prefix, signer.short())
    }

    /// The key in an object's name, if it is of this kind.
    pub fn key_in(self, name: &str) -> Option<Key> {
        let (key, signer) = name.strip_prefix(self.prefix)?.strip_prefix('-')?.split_once('-')?;
        key.parse().ok().filter(|_| hex::decode(signer).is_ok_and(|signer| signer.len() == 8))
    }

    pub fn seal(self, key: Key, body: &[u8], signer: &SigningKey) -> Vec<u8> {
        let signature = BASE64_STANDARD.encode(signer.sign(&self.message(key, body)));
        [format!("forge-{} {FORMAT}\n{signature}\n", self.prefix).as_bytes(), body].concat()
    }

    pub fn open<'a>(self, object: &'a str, bytes: &'a [u8]) -> Result<Opened<'a>, CacheError> {
        let not_a_record = || CacheError::damaged(object, "it is not a record");
        let (mut lines, magic) = (bytes.splitn(3, |&byte| byte == b'\n'), format!("forge-{} ", self.prefix));
        let format = lines.next().and_then(|line| str::from_utf8(line).ok()?.strip_prefix(&magic));
        let format = format.ok_or_else(not_a_record)?;
        if format != FORMAT.to_string() {
            let newer = format.parse().ok().filter(|&format| format > FORMAT);
            return Err(newer.map_or_else(not_a_record, |format| CacheError::Newer { object: object.into(), format }));
        }
        let signature = lines.next().and_then(|line| BASE64_STANDARD.decode(line).ok());
        let (signature, body) = signature.zip(lines.next()).ok_or_else(not_a_record)?;
        Ok(Opened { envelope: self, object, signature, body })
    }

    fn message(self, key: Key, body: &[u8]) -> Vec<u8> {
        [format!("forge cache {} {FORMAT}\0", self.prefix).as_bytes(), key.as_bytes(), body].concat()
    }
}

impl Opened<'_> {
    pub fn verify(&self, key: Key, signer: &PublicKey) -> Result<(), CacheError> {
        let is_signed = signer.signed(&self.envelope.message(key, self.body), &self.signature);
        if is_signed { Ok(()) } else { Err(CacheError::damaged(self.object, "its signature does not match")) }
    }
}
