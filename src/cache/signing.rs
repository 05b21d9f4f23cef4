//! Ed25519 keys, as people write them down.

use std::fmt;
use std::str::FromStr;

use base64::prelude::*;
use ring::signature::{ED25519, Ed25519KeyPair, KeyPair, UnparsedPublicKey};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::ConfigError;

const PUBLIC: &str = "ed25519:";
const SECRET: &str = "ed25519-secret:";

/// Names a signer: `ed25519:` and the key in base64.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct PublicKey([u8; 32]);

/// Signs records. Only [`SigningKey::expose`] shows it.
pub struct SigningKey {
    seed: [u8; 32],
    pair: Ed25519KeyPair,
}

impl SigningKey {
    pub fn generate() -> Self {
        let seed = ring::rand::generate(&ring::rand::SystemRandom::new());
        Self::from_seed(seed.expect("the system has a source of random numbers").expose())
    }

    fn from_seed(seed: [u8; 32]) -> Self {
        Self { seed, pair: Ed25519KeyPair::from_seed_unchecked(&seed).expect("any 32 bytes are a seed") }
    }

    pub fn public(&self) -> PublicKey {
        PublicKey(self.pair.public_key().as_ref().try_into().expect("an Ed25519 key has 32 bytes"))
    }

    /// The secret, as `FORGE_SIGNING_KEY` takes it.
    pub fn expose(&self) -> String {
        format!("{SECRET}{}", BASE64_STANDARD.encode(self.seed))
    }

    pub(super) fn sign(&self, message: &[u8]) -> Vec<u8> {
        self.pair.sign(message).as_ref().to_vec()
    }
}

impl PublicKey {
    pub(super) fn signed(&self, message: &[u8], signature: &[u8]) -> bool {
        UnparsedPublicKey::new(&ED25519, self.0).verify(message, signature).is_ok()
    }

    /// Keeps the records of different signers apart. It proves nothing.
    pub(super) fn short(&self) -> String {
        hex::encode(&self.0[..8])
    }
}

/// The text without what pasting, wrapping or saving it has added.
fn bare(text: &str) -> String {
    text.chars().filter(|&character| !character.is_whitespace() && character != '\u{feff}').collect()
}

fn decode(text: &str, prefix: &str) -> Option<[u8; 32]> {
    BASE64_STANDARD.decode(text.strip_prefix(prefix)?).ok()?.try_into().ok()
}

impl FromStr for SigningKey {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Self, ConfigError> {
        let text = bare(text);
        let error = if text.starts_with(PUBLIC) { ConfigError::PublicAsSecret } else { ConfigError::SigningKey };
        decode(&text, SECRET).map(Self::from_seed).ok_or(error)
    }
}

impl FromStr for PublicKey {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Self, ConfigError> {
        let text = bare(text);
        let error = if text.starts_with(SECRET) { ConfigError::SecretAsPublic } else { ConfigError::PublicKey };
        decode(&text, PUBLIC).map(Self).ok_or(error)
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{PUBLIC}{}", BASE64_STANDARD.encode(self.0))
    }
}

impl fmt::Debug for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl fmt::Debug for SigningKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "SigningKey(for {})", self.public())
    }
}

impl Serialize for PublicKey {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for PublicKey {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        super::config::parse_text(deserializer)
    }
}
