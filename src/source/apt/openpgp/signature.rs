//! Signatures: what they state, and which bytes they cover.

use std::borrow::Cow;

use super::algorithms;
use super::key::framed;
use super::packet::{self, Reader};
use super::{Key, Malformed};

// The types of subpacket that forge reads.
const CREATED: u8 = 2;
const LIFETIME: u8 = 3;
const KEY_LIFETIME: u8 = 9;
const ISSUER_ID: u8 = 16;
const KEY_FLAGS: u8 = 27;
const EMBEDDED: u8 = 32;
const ISSUER_FINGERPRINT: u8 = 33;

const CRITICAL: u8 = 0x80;
const MAY_SIGN: u8 = 2;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Binary,
    Text,
    /// That a name belongs to a key.
    Certification,
    SubkeyBinding,
    /// A subkey's consent to its binding.
    PrimaryKeyBinding,
    Direct,
    KeyRevocation,
    SubkeyRevocation,
    Other,
}

/// Of version 3, 4 or 6.
#[derive(Default)]
pub struct Signature {
    version: u8,
    kind: u8,
    hash: u8,
    /// The subpackets that it covers, by their types as written.
    stated: Vec<(u8, Vec<u8>)>,
    /// Those that anybody may have added.
    unsigned: Vec<(u8, Vec<u8>)>,
    /// What is hashed before and after the signed bytes.
    salt: Vec<u8>,
    trailer: Vec<u8>,
    material: Vec<u8>,
}

impl Signature {
    /// One of a version that forge does not know is left out.
    pub fn all_in(bytes: &[u8]) -> Result<Vec<Self>, Malformed> {
        let packets = packet::packets(bytes).collect::<Result<Vec<_>, _>>()?;
        let bodies =
            packets.into_iter().filter(|(tag, body)| *tag == packet::SIGNATURE && matches!(body, [3 | 4 | 6, ..]));
        bodies.map(|(_, body)| Self::parse(body).ok_or("it is cut short")).collect()
    }

    pub(super) fn parse(body: &[u8]) -> Option<Self> {
        let mut reader = Reader(body);
        let mut it = Self { version: reader.byte()?, ..Self::default() };
        match it.version {
            3 => {
                let [kind, created @ ..]: [u8; 5] = reader.counted(1)?.try_into().ok()?;
                (it.kind, it.trailer) = (kind, [&[kind][..], &created].concat());
                (it.stated, it.unsigned) = (vec![(CREATED, created.into())], vec![(ISSUER_ID, reader.take(8)?.into())]);
                [_, it.hash] = [reader.byte()?, reader.byte()?];
            }
            4 | 6 => {
                let width = if it.version == 4 { 2 } else { 4 };
                // The second is the algorithm, which is the key's to say.
                [it.kind, _, it.hash] = [reader.byte()?, reader.byte()?, reader.byte()?];
                it.stated = subpackets(reader.counted(width)?)?;
                let covered = &body[..body.len() - reader.0.len()];
                it.trailer = [covered, &[it.version, 0xff], &(covered.len() as u32).to_be_bytes()].concat();
                it.unsigned = subpackets(reader.counted(width)?)?;
            }
            _ => return None,
        }
        // The start of the hash, which proves nothing.
        reader.take(2)?;
        if it.version == 6 {
            it.salt = reader.counted(1)?.into();
        }
        Some(Self { material: reader.0.into(), ..it })
    }

    pub fn kind(&self) -> Kind {
        match self.kind {
            0 => Kind::Binary,
            1 => Kind::Text,
            0x10..=0x13 => Kind::Certification,
            0x18 => Kind::SubkeyBinding,
            0x19 => Kind::PrimaryKeyBinding,
            0x1f => Kind::Direct,
            0x20 => Kind::KeyRevocation,
            0x28 => Kind::SubkeyRevocation,
            _ => Kind::Other,
        }
    }

    pub(super) fn is_on_key_alone(&self) -> bool {
        matches!(self.kind(), Kind::Direct | Kind::KeyRevocation)
    }

    pub fn has_weak_hash(&self) -> bool {
        algorithms::WEAK_HASHES.contains(&self.hash)
    }

    /// Whether forge has its hash and the algorithm of `key`, and knows all that the signer has called essential.
    pub fn can_be_checked(&self, key: &Key) -> bool {
        let is_known = |(written, _): &(u8, _)| {
            written & CRITICAL == 0 || matches!(written & !CRITICAL, 2..=7 | 9 | 11 | 12 | 16 | 21..=35 | 39)
        };
        algorithms::hash(self.hash, &[]).is_some()
            && algorithms::verifier(key).is_some()
            && self.stated.iter().all(is_known)
    }

    /// In seconds since 1970.
    pub fn created(&self) -> Option<u32> {
        self.seconds(CREATED)
    }

    /// In seconds from its making. 0 is for ever.
    pub fn lifetime(&self) -> Option<u32> {
        self.seconds(LIFETIME)
    }

    /// In seconds from the making of the key that it is on. 0 is for ever.
    pub fn key_lifetime(&self) -> Option<u32> {
        self.seconds(KEY_LIFETIME)
    }

    /// Whether the key that it is on may sign, if it states any use for that key.
    pub fn lets_sign(&self) -> Option<bool> {
        let flags = of_type(&self.stated, KEY_FLAGS).last().filter(|flags| flags.iter().any(|byte| *byte != 0))?;
        Some(flags[0] & MAY_SIGN != 0)
    }

    /// These vouch for themselves, so it need not cover them.
    pub fn embedded(&self) -> impl Iterator<Item = Self> {
        self.anywhere(EMBEDDED).filter_map(Self::parse)
    }

    /// The fingerprints, and then the ids, of the key that it says it is by.
    pub fn issuers(&self) -> impl Iterator<Item = &[u8]> {
        self.anywhere(ISSUER_FINGERPRINT).filter_map(|versioned| versioned.get(1..)).chain(self.anywhere(ISSUER_ID))
    }

    pub fn names(&self, key: &Key) -> bool {
        self.issuers().any(|issuer| issuer == key.fingerprint || issuer == key.id())
    }

    /// Whether `key` made it over this text.
    pub fn is_over_document(&self, key: &Key, text: &[u8]) -> bool {
        let with_crlf = || {
            let lines = text.split_inclusive(|byte| *byte == b'\n');
            let ends = |line: &'_ [u8]| line.strip_suffix(b"\r\n").or(line.strip_suffix(b"\n")).map(<[u8]>::len);
            Vec::from_iter(lines.flat_map(|line| ends(line).map_or([line, b""], |end| [&line[..end], b"\r\n"])))
                .concat()
        };
        self.is_over(key, &[&if self.kind() == Kind::Text { Cow::Owned(with_crlf()) } else { Cow::Borrowed(text) }])
    }

    /// Whether `key` made it over itself and one of its names.
    pub fn is_over_name(&self, key: &Key, name: &[u8]) -> bool {
        self.is_over(key, &[&key.framed, &if self.version == 3 { name.to_vec() } else { framed(0xb4, name) }])
    }

    /// Whether `key` made it over these parts.
    pub fn is_over(&self, key: &Key, parts: &[&[u8]]) -> bool {
        let hashed = || algorithms::hash(self.hash, &[&[&self.salt[..]], parts, &[&self.trailer]].concat());
        (self.version == 6) == (key.version == 6)
            && self.can_be_checked(key)
            && algorithms::verifier(key).and_then(|verify| verify(&hashed()?, Reader(&self.material))).is_some()
    }

    fn seconds(&self, wanted: u8) -> Option<u32> {
        Reader(of_type(&self.stated, wanted).last()?).number(4)
    }

    fn anywhere(&self, wanted: u8) -> impl Iterator<Item = &[u8]> {
        of_type(&self.stated, wanted).chain(of_type(&self.unsigned, wanted))
    }
}

fn of_type(subpackets: &[(u8, Vec<u8>)], wanted: u8) -> impl Iterator<Item = &[u8]> {
    subpackets.iter().filter(move |(written, _)| written & !CRITICAL == wanted).map(|(_, value)| &value[..])
}

fn subpackets(area: &[u8]) -> Option<Vec<(u8, Vec<u8>)>> {
    let (mut reader, mut all) = (Reader(area), Vec::new());
    while !reader.0.is_empty() {
        let (written, value) = reader.sized()?.split_first()?;
        all.push((*written, value.to_vec()));
    }
    Some(all)
}
