//! Public keys, and the signatures that a file lists with each.

use super::Signature;
use super::algorithms::{self, SHA1, SHA256};
use super::packet::{self, Reader};

/// Of version 4 or 6.
pub struct Key {
    pub(super) version: u8,
    pub created: u32,
    pub(super) algorithm: u8,
    pub(super) material: Vec<u8>,
    /// As a signature covers it.
    pub framed: Vec<u8>,
    pub(super) fingerprint: Vec<u8>,
}

impl Key {
    fn parse(body: &[u8]) -> Option<Self> {
        let mut reader = Reader(body);
        let (version, created, algorithm) = (reader.byte()?, reader.number(4)?, reader.byte()?);
        let (material, framed, hash) = match version {
            4 => (reader.0, [&[0x99][..], &u16::try_from(body.len()).ok()?.to_be_bytes(), body].concat(), SHA1),
            6 => (reader.counted(4)?, framed(0x9b, body), SHA256),
            _ => return None,
        };
        let fingerprint = algorithms::hash(hash, &[&framed])?.bytes;
        Some(Self { version, created, algorithm, material: material.to_vec(), framed, fingerprint })
    }

    /// In capitals.
    pub fn fingerprint(&self) -> String {
        hex::encode_upper(&self.fingerprint)
    }

    /// Whether its signatures on its names state its uses and its expiry. From version 6, a direct one does.
    pub fn has_terms_on_names(&self) -> bool {
        self.version == 4
    }

    /// The eight bytes by which older signatures name it.
    pub(super) fn id(&self) -> &[u8] {
        if self.version == 4 { &self.fingerprint[12..] } else { &self.fingerprint[..8] }
    }
}

pub(super) fn framed(mark: u8, body: &[u8]) -> Vec<u8> {
    [&[mark][..], &(body.len() as u32).to_be_bytes(), body].concat()
}

/// A primary key with all that is listed after it. Nothing in it is checked yet.
pub struct Certificate {
    pub primary: Key,
    /// Those on the primary key alone.
    pub signatures: Vec<Signature>,
    pub users: Vec<(Vec<u8>, Vec<Signature>)>,
    pub subkeys: Vec<(Key, Vec<Signature>)>,
}

impl Certificate {
    /// What cannot be read is passed over, as a keyring may hold kinds of key that nothing signs with any more.
    /// A revocation may follow its key in a block of its own.
    pub fn all_in(blocks: &[Vec<u8>]) -> Vec<Self> {
        let packets = Vec::from_iter(blocks.iter().flat_map(|block| packet::packets(block).flatten()));
        let is_primary = |tag| [packet::PUBLIC_KEY, packet::SECRET_KEY].contains(&tag);
        packets.chunk_by(|_, (tag, _)| !is_primary(*tag)).filter_map(Self::of).collect()
    }

    fn of(packets: &[(u8, &[u8])]) -> Option<Self> {
        let primary = packets.first().filter(|(tag, _)| *tag == packet::PUBLIC_KEY)?;
        let (signatures, users, subkeys) = Default::default();
        let mut certificate = Self { primary: Key::parse(primary.1)?, signatures, users, subkeys };
        let is_subject = |tag| [packet::USER_ID, packet::USER_ATTRIBUTE, packet::PUBLIC_SUBKEY].contains(&tag);
        for part in packets.chunk_by(|_, (tag, _)| !is_subject(*tag)) {
            let signatures = part.iter().filter(|(tag, _)| *tag == packet::SIGNATURE);
            let (direct, others): (Vec<_>, _) =
                signatures.filter_map(|(_, body)| Signature::parse(body)).partition(Signature::is_on_key_alone);
            certificate.signatures.extend(direct);
            match part[0] {
                (packet::USER_ID, name) => certificate.users.push((name.to_vec(), others)),
                (packet::PUBLIC_SUBKEY, key) => certificate.subkeys.extend(Key::parse(key).map(|key| (key, others))),
                _ => {}
            }
        }
        Some(certificate)
    }

    /// Takes in another copy of the same key.
    pub fn merge(&mut self, copy: Self) {
        self.signatures.extend(copy.signatures);
        self.users.extend(copy.users);
        for (subkey, signatures) in copy.subkeys {
            match self.subkeys.iter_mut().find(|(known, _)| known.fingerprint == subkey.fingerprint) {
                Some((_, known)) => known.extend(signatures),
                None => self.subkeys.push((subkey, signatures)),
            }
        }
    }
}
