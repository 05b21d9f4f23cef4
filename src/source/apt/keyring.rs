//! OpenPGP keys, and whether one of them vouches for a Release file.
//!
//! Only signatures that a key made on itself count towards its bindings, flags, expiry and revocation.

use std::io::Read;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::AptError;
use super::openpgp::{Certificate, Cleartext, Key, Kind, Malformed, Signature, cleartext, packets_in};
use super::sources::MAX_FILE_BYTES;
use crate::net::public_url;
use crate::report::errors;
use crate::source::Fetcher;

errors!(
    /// Why a Release file is not believed.
    #[derive(Debug, thiserror::Error)]
    pub enum Distrust {
        #[error("it is not signed")]
        #[hint("check the URL and the suite; `trusted = true` uses a repository with no signature")]
        Unsigned,
        #[error("its signature cannot be read: {0}")]
        #[hint("check that the URL is a repository's, and try again")]
        Unreadable(Malformed),
        #[error("it is signed by the unknown key {signers}, and the given keys are {known}")]
        #[hint("if the vendor has changed its key, confirm the new one and set `key` to it")]
        UnknownKey { signers: String, known: String },
        #[error("it was altered after the key {0} signed it")]
        #[hint("try again later, or use another mirror")]
        Altered(String),
        #[error("its signing key {fingerprint} expired on {date}")]
        #[hint("vendors extend a key under the same fingerprint; get its current copy and set `key` to that")]
        Expired { fingerprint: String, date: String },
        #[error("its signing key {0} is revoked")]
        #[hint("get the vendor's new key and set `key` to it")]
        Revoked(String),
        #[error("its signature by the key {fingerprint} {why}")]
        #[hint("ask the repository's owner to sign it again")]
        Unfit { fingerprint: String, why: &'static str },
    }
);

/// A text and its signatures, not yet checked.
pub(super) struct Signed {
    text: Vec<u8>,
    signatures: Vec<Signature>,
}

impl Signed {
    /// An `InRelease` file. Nothing outside its signed part is kept.
    pub fn inline(bytes: &[u8]) -> Result<Self, Distrust> {
        let Cleartext { text, packets } = cleartext(bytes).ok_or(Distrust::Unsigned)?.map_err(Distrust::Unreadable)?;
        Ok(Self { text, signatures: Signature::all_in(&packets).map_err(Distrust::Unreadable)? })
    }

    /// `Release` and `Release.gpg`.
    pub fn detached(text: Vec<u8>, signature: &[u8]) -> Result<Self, Distrust> {
        let mut signatures = Vec::new();
        for packets in packets_in(signature) {
            signatures.extend(packets.and_then(|it| Signature::all_in(&it)).map_err(Distrust::Unreadable)?);
        }
        Ok(Self { text, signatures })
    }

    pub fn into_text(self) -> Vec<u8> {
        self.text
    }
}

#[derive(Default)]
pub(super) struct Keyring {
    keys: Vec<Certificate>,
    /// The hash of each file that was added.
    files: Vec<String>,
}

impl Keyring {
    /// The keys at a URL or a path.
    pub fn load(fetcher: &Fetcher<'_>, place: &str) -> Result<Self, AptError> {
        let (place, mut bytes) = (place.trim(), Vec::new());
        if place.contains("://") {
            bytes = fetcher.net.read(place, MAX_FILE_BYTES)?;
        } else {
            let read = fs_err::File::open(place).and_then(|file| file.take(MAX_FILE_BYTES).read_to_end(&mut bytes));
            read.map_err(AptError::KeyFile)?;
        }
        let mut keyring = Self::default();
        keyring.add(&bytes);
        if keyring.is_empty() { Err(AptError::NoKey(public_url(place))) } else { Ok(keyring) }
    }

    /// Adds the keys in a file, binary or armoured. Copies of one key are joined, so that an old one hides
    /// neither an extension nor a revocation.
    pub fn add(&mut self, bytes: &[u8]) {
        self.files.push(blake3::hash(bytes).to_string());
        for key in Certificate::all_in(&Vec::from_iter(packets_in(bytes).into_iter().flatten())) {
            match self.keys.iter_mut().find(|known| known.primary.framed == key.primary.framed) {
                Some(known) => known.merge(key),
                None => self.keys.push(key),
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.keys.is_empty()
    }

    /// Keeps the keys that have one of these fingerprints, or whose subkey has.
    pub fn keep_only(&mut self, fingerprints: &[&str]) {
        let is_wanted =
            |key: &Key| fingerprints.iter().any(|it| it.trim_end_matches('!').eq_ignore_ascii_case(&key.fingerprint()));
        self.keys.retain(|key| is_wanted(&key.primary) || key.subkeys.iter().any(|(subkey, _)| is_wanted(subkey)));
    }

    pub fn has(&self, signer: &str) -> bool {
        self.fingerprints().any(|fingerprint| fingerprint == signer)
    }

    /// The names and addresses on the key with this fingerprint.
    pub fn owners(&self, signer: &str) -> Vec<String> {
        let users = self.keys.iter().filter(|key| key.primary.fingerprint() == signer).flat_map(|key| &key.users);
        users.map(|(name, _)| String::from_utf8_lossy(name).into_owned()).collect()
    }

    /// Differs between keyrings that might judge a signature differently.
    pub fn identity(&self) -> String {
        blake3::hash(String::from_iter(self.files.iter().cloned().chain(self.fingerprints())).as_bytes()).to_string()
    }

    fn fingerprints(&self) -> impl Iterator<Item = String> {
        self.keys.iter().map(|key| key.primary.fingerprint())
    }

    /// The fingerprint of the first primary key that vouches for the text. One is enough, as for apt.
    pub fn verify(&self, signed: &Signed, now: SystemTime) -> Result<String, Distrust> {
        let mut refusal = None;
        for signature in &signed.signatures {
            for key in &self.keys {
                let subkeys = key.subkeys.iter().filter(|(subkey, _)| signature.names(subkey)).map(Some);
                for subkey in signature.names(&key.primary).then_some(None).into_iter().chain(subkeys) {
                    match check(key, subkey, signature, &signed.text, now) {
                        Ok(()) => return Ok(key.primary.fingerprint()),
                        Err(why) => refusal = refusal.or(Some(why)),
                    }
                }
            }
        }
        let list = |names: Vec<String>| if names.is_empty() { "none".to_owned() } else { names.join(", ") };
        Err(refusal.unwrap_or_else(|| match &signed.signatures[..] {
            [] => Distrust::Unsigned,
            signatures => Distrust::UnknownKey {
                signers: list(signatures.iter().filter_map(|it| it.issuers().next()).map(hex::encode_upper).collect()),
                known: list(self.fingerprints().collect()),
            },
        }))
    }
}

fn check(
    key: &Certificate,
    subkey: Option<&(Key, Vec<Signature>)>,
    signature: &Signature,
    text: &[u8],
    now: SystemTime,
) -> Result<(), Distrust> {
    let unfit = |why| Distrust::Unfit { fingerprint: key.primary.fingerprint(), why };
    if !matches!(signature.kind(), Kind::Binary | Kind::Text) {
        return Err(unfit("is not one over a document"));
    }
    if signature.has_weak_hash() {
        return Err(unfit("uses a hash that is too weak"));
    }
    let signer = subkey.map_or(&key.primary, |(subkey, _)| subkey);
    if !signature.can_be_checked(signer) {
        return Err(unfit("uses something that forge lacks: Ed448, a Brainpool curve, SHA-3 or a critical notation"));
    }
    if !signature.is_over_document(signer, text) {
        return Err(Distrust::Altered(key.primary.fingerprint()));
    }
    if signature.created().and_then(|created| end(created, signature.lifetime())).is_some_and(|end| end <= now) {
        return Err(unfit("has expired"));
    }
    let mut terms = certifications(key)?;
    check_expiry(&key.primary, &terms, now)?;
    if let Some((subkey, signatures)) = subkey {
        terms = bindings(&key.primary, subkey, signatures)?;
        check_expiry(subkey, &terms, now)?;
    }
    // A key from before key flags states none, and may do anything.
    if terms.is_empty() || terms.iter().find_map(|it| it.lets_sign()) == Some(false) {
        return Err(unfit("comes from a key that is not certified for signing"));
    }
    Ok(())
}

/// The primary key's signatures on itself and its names, newest first.
fn certifications(Certificate { primary, signatures, users, .. }: &Certificate) -> Result<Vec<&Signature>, Distrust> {
    let is_own = |it: &Signature, kind| it.kind() == kind && it.is_over(primary, &[&primary.framed]);
    if signatures.iter().any(|it| is_own(it, Kind::KeyRevocation)) {
        return Err(Distrust::Revoked(primary.fingerprint()));
    }
    let mut own = Vec::new();
    for (name, signatures) in users.iter().filter(|_| primary.has_terms_on_names()) {
        let claims = signatures.iter().filter(|it| it.kind() == Kind::Certification && it.names(primary));
        own.extend(claims.filter(|it| it.is_over_name(primary, name)));
    }
    // Debian's keys have direct signatures that only name a revoker, and say nothing of expiry.
    let has_names = !own.is_empty();
    let direct = signatures.iter().filter(|it| !has_names || it.key_lifetime().is_some());
    own.extend(direct.filter(|it| it.names(primary) && is_own(it, Kind::Direct)));
    Ok(newest_first(own))
}

/// The signatures that bind a subkey to its primary key and that it signed back, newest first.
fn bindings<'a>(primary: &Key, subkey: &Key, signatures: &'a [Signature]) -> Result<Vec<&'a Signature>, Distrust> {
    let is = |it: &Signature, kind, by| it.kind() == kind && it.is_over(by, &[&primary.framed, &subkey.framed]);
    if signatures.iter().any(|it| is(it, Kind::SubkeyRevocation, primary)) {
        return Err(Distrust::Revoked(subkey.fingerprint()));
    }
    let is_mutual = |it: &&Signature| {
        is(it, Kind::SubkeyBinding, primary) && it.embedded().any(|back| is(&back, Kind::PrimaryKeyBinding, subkey))
    };
    Ok(newest_first(signatures.iter().filter(is_mutual).collect()))
}

fn newest_first(mut signatures: Vec<&Signature>) -> Vec<&Signature> {
    signatures.sort_by_key(|signature| std::cmp::Reverse(signature.created()));
    signatures
}

fn check_expiry(key: &Key, terms: &[&Signature], now: SystemTime) -> Result<(), Distrust> {
    match end(key.created, terms.first().and_then(|newest| newest.key_lifetime())).filter(|end| *end <= now) {
        Some(end) => {
            let date = humantime::format_rfc3339_seconds(end).to_string()[.."2000-01-01".len()].to_owned();
            Err(Distrust::Expired { fingerprint: key.fingerprint(), date })
        }
        None => Ok(()),
    }
}

fn end(start: u32, lifetime: Option<u32>) -> Option<SystemTime> {
    let lifetime = lifetime.filter(|seconds| *seconds != 0)?;
    Some(UNIX_EPOCH + Duration::from_secs(u64::from(start) + u64::from(lifetime)))
}
