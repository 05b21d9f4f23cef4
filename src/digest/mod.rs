//! Hashes. forge names its own data by BLAKE3, with one type for each thing named;
//! a [`Checksum`] is a hash that somebody else published.

mod checksum;
mod fields;

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

pub use checksum::{Algorithm, Checksum, ChecksumReader, Sha256Writer};
pub use fields::Fields;

/// Text that should have been a hash.
#[derive(Debug, thiserror::Error)]
#[error("`{text}` is not a {kind} hash, which has {digits} hexadecimal digits")]
pub struct BadHash {
    text: String,
    kind: &'static str,
    digits: usize,
}

macro_rules! blake3_id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name([u8; 32]);

        impl $name {
            pub fn from_bytes(bytes: [u8; 32]) -> Self {
                Self(bytes)
            }

            pub fn as_bytes(&self) -> &[u8; 32] {
                &self.0
            }

            /// The first digits, for messages and directory names.
            pub fn short(&self) -> String {
                hex::encode(&self.0[..8])
            }
        }

        impl From<blake3::Hash> for $name {
            fn from(hash: blake3::Hash) -> Self {
                Self(hash.into())
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(&blake3::Hash::from(self.0).to_hex())
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{}({})", stringify!($name), self.short())
            }
        }

        impl FromStr for $name {
            type Err = BadHash;

            fn from_str(text: &str) -> Result<Self, BadHash> {
                blake3::Hash::from_hex(text).map(Self::from).map_err(|_| BadHash {
                    text: text.to_owned(),
                    kind: "BLAKE3",
                    digits: 64,
                })
            }
        }

        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }
    };
}

blake3_id! {
    /// The hash of a file's contents.
    FileId
}
blake3_id! {
    /// The hash of a tree's manifest: what came out.
    TreeId
}
blake3_id! {
    /// The hash of a step's [`Fields`]: what was asked for.
    Key
}
