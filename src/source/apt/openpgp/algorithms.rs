//! From OpenPGP's numbers for algorithms to the libraries that have them.

use rsa::pkcs8::AssociatedOid;
use rsa::signature::hazmat::PrehashVerifier;
use rsa::traits::PublicKeyParts;
use rsa::{BigUint, Pkcs1v15Sign, RsaPublicKey};
use sha2::Digest;

use super::Key;
use super::packet::Reader;

pub(super) const SHA1: u8 = 2;
pub(super) const SHA256: u8 = 8;
/// MD5, SHA-1 and RIPEMD-160. The last two still serve in a key's signatures on itself, as they do for apt.
pub(super) const WEAK_HASHES: [u8; 3] = [1, SHA1, 3];

/// Larger keys would only make the arithmetic slow.
const MAX_BITS: usize = 16384;
const MAX_DSA_BITS: usize = 4096;

// The curves, by their object identifiers.
const P256: &[u8] = b"\x2a\x86\x48\xce\x3d\x03\x01\x07";
const P384: &[u8] = b"\x2b\x81\x04\x00\x22";
const P521: &[u8] = b"\x2b\x81\x04\x00\x23";
const SECP256K1: &[u8] = b"\x2b\x81\x04\x00\x0a";
const ED25519: &[u8] = b"\x2b\x06\x01\x04\x01\xda\x47\x0f\x01";

pub(super) struct Hash {
    pub bytes: Vec<u8>,
    /// RSA signs the hash's name with it.
    padding: Pkcs1v15Sign,
}

pub(super) fn hash(algorithm: u8, parts: &[&[u8]]) -> Option<Hash> {
    fn by<D: Digest + AssociatedOid>(parts: &[&[u8]]) -> Hash {
        let bytes = parts.iter().fold(D::new(), D::chain_update).finalize().to_vec();
        Hash { bytes, padding: Pkcs1v15Sign::new::<D>() }
    }
    Some(match algorithm {
        SHA1 => by::<sha1_checked::Sha1>(parts),
        3 => by::<ripemd::Ripemd160>(parts),
        SHA256 => by::<sha2::Sha256>(parts),
        9 => by::<sha2::Sha384>(parts),
        10 => by::<sha2::Sha512>(parts),
        11 => by::<sha2::Sha224>(parts),
        _ => return None,
    })
}

/// Gives `None` unless the signature, its second argument, is one over the hash.
type Verifier<'a> = Box<dyn Fn(&Hash, Reader) -> Option<()> + 'a>;

/// `None` if forge lacks the key's algorithm or its curve.
pub(super) fn verifier(key: &Key) -> Option<Verifier<'_>> {
    let mut public = Reader(&key.material);
    macro_rules! ecdsa {
        ($curve:ident, $width:literal) => {{
            let key = $curve::ecdsa::VerifyingKey::from_sec1_bytes(public.integer()?).ok()?;
            Box::new(move |hash, signature| {
                let signature = $curve::ecdsa::Signature::from_slice(&pair(signature, $width)?).ok()?;
                // Either sign of `s` is sound, and one library takes only the lower. Another takes no short hash.
                let (signature, whole) = (signature.normalize_s().unwrap_or(signature), padded(&hash.bytes, $width));
                key.verify_prehash(whole.as_ref().unwrap_or(&hash.bytes), &signature).ok()
            })
        }};
    }
    let curve = if matches!(key.algorithm, 19 | 22) { public.counted(1)? } else { &[] };
    Some(match (key.algorithm, curve) {
        (1 | 3, _) => Box::new(move |hash, signature| rsa(public, hash, signature)),
        (17, _) => Box::new(move |hash, signature| dsa(public, &hash.bytes, signature)),
        (19, P256) => ecdsa!(p256, 32),
        (19, P384) => ecdsa!(p384, 48),
        (19, P521) => ecdsa!(p521, 66),
        (19, SECP256K1) => ecdsa!(k256, 32),
        (22, ED25519) => {
            let point = public.integer()?.strip_prefix(&[0x40])?;
            Box::new(|hash, signature| ed25519(point, &hash.bytes, &pair(signature, 32)?))
        }
        (27, _) => Box::new(move |hash, signature| ed25519(public.0, &hash.bytes, signature.0)),
        _ => return None,
    })
}

fn rsa(mut public: Reader, hash: &Hash, mut signature: Reader) -> Option<()> {
    let [modulus, exponent] = [public.integer()?, public.integer()?].map(BigUint::from_bytes_be);
    let key = RsaPublicKey::new_with_max_size(modulus, exponent, MAX_BITS).ok()?;
    key.verify(hash.padding.clone(), &hash.bytes, &padded(signature.integer()?, key.size())?).ok()
}

fn dsa(mut public: Reader, hash: &[u8], mut signature: Reader) -> Option<()> {
    let number =
        |from: &mut Reader| Some(BigUint::from_bytes_be(from.integer()?)).filter(|it| it.bits() <= MAX_DSA_BITS);
    let components = dsa::Components::from_components(number(&mut public)?, number(&mut public)?, number(&mut public)?);
    let key = dsa::VerifyingKey::from_components(components.ok()?, number(&mut public)?).ok()?;
    let signature = dsa::Signature::from_components(number(&mut signature)?, number(&mut signature)?).ok()?;
    key.verify_prehash(hash, &signature).ok()
}

fn ed25519(key: &[u8], hash: &[u8], signature: &[u8]) -> Option<()> {
    ring::signature::UnparsedPublicKey::new(&ring::signature::ED25519, key).verify(hash, signature).ok()
}

/// Two numbers of `width` bytes each.
fn pair(mut numbers: Reader, width: usize) -> Option<Vec<u8>> {
    Some([padded(numbers.integer()?, width)?, padded(numbers.integer()?, width)?].concat())
}

/// With the leading zeros that OpenPGP leaves out.
fn padded(number: &[u8], width: usize) -> Option<Vec<u8>> {
    Some([&vec![0; width.checked_sub(number.len())?], number].concat())
}
