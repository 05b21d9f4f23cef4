//! The SHA family, in which vendors, registries and lockfiles state their hashes.

use std::fmt;
use std::io::{self, Read, Write};

use ring::digest;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::BadHash;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Algorithm {
    /// Checked where it is all that a vendor publishes, but never enough for a pin.
    Sha1,
    Sha256,
    Sha512,
}

impl Algorithm {
    pub fn name(self) -> &'static str {
        match self {
            Self::Sha1 => "sha1",
            Self::Sha256 => "sha256",
            Self::Sha512 => "sha512",
        }
    }

    fn implementation(self) -> &'static digest::Algorithm {
        match self {
            Self::Sha1 => &digest::SHA1_FOR_LEGACY_USE_ONLY,
            Self::Sha256 => &digest::SHA256,
            Self::Sha512 => &digest::SHA512,
        }
    }

    pub fn hash(self, bytes: &[u8]) -> Checksum {
        Checksum { algorithm: self, bytes: digest::digest(self.implementation(), bytes).as_ref().into() }
    }

    /// Reads hexadecimal as people paste it: in either case, with stray spaces, or after `sha256:`.
    pub fn parse(self, text: &str) -> Result<Checksum, BadHash> {
        let lower = text.trim().to_ascii_lowercase();
        let digits = lower.strip_prefix(self.name()).and_then(|rest| rest.strip_prefix(':'));
        let length = self.implementation().output_len();
        match hex::decode(digits.unwrap_or(&lower)) {
            Ok(bytes) if bytes.len() == length => Ok(Checksum { algorithm: self, bytes: bytes.into() }),
            _ => Err(BadHash { text: text.to_owned(), kind: self.name(), digits: length * 2 }),
        }
    }
}

/// A published hash. It is written `sha256:41c7…`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Checksum {
    algorithm: Algorithm,
    bytes: Box<[u8]>,
}

impl Checksum {
    pub fn algorithm(&self) -> Algorithm {
        self.algorithm
    }

    pub fn hex(&self) -> String {
        hex::encode(&self.bytes)
    }
}

impl std::str::FromStr for Checksum {
    type Err = BadHash;

    /// Text that names no algorithm is SHA-256.
    fn from_str(text: &str) -> Result<Self, BadHash> {
        let name = text.trim().split_once(':').map_or("", |(name, _)| name);
        let named = [Algorithm::Sha1, Algorithm::Sha512].into_iter().find(|it| it.name().eq_ignore_ascii_case(name));
        named.unwrap_or(Algorithm::Sha256).parse(text)
    }
}

impl fmt::Display for Checksum {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.algorithm.name(), self.hex())
    }
}

impl fmt::Debug for Checksum {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Serialize for Checksum {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Checksum {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

/// Hashes what is read through it.
pub struct ChecksumReader<R> {
    inner: R,
    contexts: Vec<(Algorithm, digest::Context)>,
}

impl<R: Read> ChecksumReader<R> {
    pub fn new(inner: R, algorithms: impl IntoIterator<Item = Algorithm>) -> Self {
        let start = |algorithm: Algorithm| (algorithm, digest::Context::new(algorithm.implementation()));
        Self { inner, contexts: algorithms.into_iter().map(start).collect() }
    }

    /// Reads what a decoder left unread, then gives one checksum for each algorithm, in order.
    pub fn finish(mut self) -> io::Result<Vec<Checksum>> {
        io::copy(&mut self, &mut io::sink())?;
        let finish = |(algorithm, context): (Algorithm, digest::Context)| Checksum {
            algorithm,
            bytes: context.finish().as_ref().into(),
        };
        Ok(self.contexts.into_iter().map(finish).collect())
    }
}

impl<R: Read> Read for ChecksumReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        for (_, context) in &mut self.contexts {
            context.update(&buffer[..count]);
        }
        Ok(count)
    }
}

/// Hashes what is written through it.
pub struct Sha256Writer<W> {
    inner: W,
    context: digest::Context,
}

impl<W: Write> Sha256Writer<W> {
    pub fn new(inner: W) -> Self {
        Self { inner, context: digest::Context::new(&digest::SHA256) }
    }

    pub fn finish(self) -> (W, Checksum) {
        (self.inner, Checksum { algorithm: Algorithm::Sha256, bytes: self.context.finish().as_ref().into() })
    }
}

impl<W: Write> Write for Sha256Writer<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.inner.write(bytes).inspect(|count| self.context.update(&bytes[..*count]))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ABC: &str = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";

    #[test]
    fn a_pasted_hash_reads_like_a_clean_one() {
        for text in [ABC.to_owned(), ABC.to_uppercase(), format!(" SHA256:{ABC}\n")] {
            assert_eq!(text.parse::<Checksum>().unwrap(), Algorithm::Sha256.hash(b"abc"));
        }
        assert!(ABC[1..].parse::<Checksum>().is_err());
        assert!(Algorithm::Sha512.parse(ABC).is_err());
    }

    #[test]
    fn unread_bytes_are_hashed_too() {
        let mut reader = ChecksumReader::new(&b"abc"[..], [Algorithm::Sha256]);
        reader.read_exact(&mut [0]).unwrap();
        assert_eq!(reader.finish().unwrap()[0].hex(), ABC);
    }
}
