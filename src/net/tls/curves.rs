//! The ECDSA signatures that ring cannot check: those of P-521, and any over SHA-512.

use std::sync::LazyLock;

use p521::ecdsa::signature;
use p521::ecdsa::signature::hazmat::PrehashVerifier;
use ring::digest;
use rustls::SignatureScheme;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::{AlgorithmIdentifier, InvalidSignature, SignatureVerificationAlgorithm, alg_id};

type Algorithm = &'static dyn SignatureVerificationAlgorithm;

const P521_SCALAR_BYTES: usize = 66;

static P521_SHA512: Ecdsa = Ecdsa(Curve::P521, &digest::SHA512, alg_id::ECDSA_SHA512);
static P521_SHA384: Ecdsa = Ecdsa(Curve::P521, &digest::SHA384, alg_id::ECDSA_SHA384);
static P521_SHA256: Ecdsa = Ecdsa(Curve::P521, &digest::SHA256, alg_id::ECDSA_SHA256);
static P384_SHA512: Ecdsa = Ecdsa(Curve::P384, &digest::SHA512, alg_id::ECDSA_SHA512);
static P256_SHA512: Ecdsa = Ecdsa(Curve::P256, &digest::SHA512, alg_id::ECDSA_SHA512);

/// TLS 1.3 takes only the first for its scheme. In TLS 1.2 a scheme names no curve.
static OVER_SHA512: [Algorithm; 3] = [&P521_SHA512, &P384_SHA512, &P256_SHA512];

/// ring's cryptography, with these signatures added.
pub(super) fn provider() -> CryptoProvider {
    static ALL: LazyLock<Vec<Algorithm>> = LazyLock::new(|| {
        [ring_provider().signature_verification_algorithms.all, &OVER_SHA512, &[&P521_SHA384, &P521_SHA256]].concat()
    });
    static SCHEMES: LazyLock<Vec<(SignatureScheme, &[Algorithm])>> = LazyLock::new(|| {
        let added = (SignatureScheme::ECDSA_NISTP521_SHA512, &OVER_SHA512[..]);
        [ring_provider().signature_verification_algorithms.mapping, &[added]].concat()
    });
    let mut provider = ring_provider();
    provider.signature_verification_algorithms.all = &ALL;
    provider.signature_verification_algorithms.mapping = &SCHEMES;
    provider
}

#[expect(deprecated, reason = "ring lacks post-quantum key exchange, but is far lighter to build than aws-lc")]
fn ring_provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

#[derive(Debug)]
enum Curve {
    P256,
    P384,
    P521,
}

/// The key's curve, the hash, and the name that a certificate has for a signature over that hash.
#[derive(Debug)]
struct Ecdsa(Curve, &'static digest::Algorithm, AlgorithmIdentifier);

impl Curve {
    fn verify(&self, key: &[u8], hash: &[u8], signature: &[u8]) -> signature::Result<()> {
        match self {
            Self::P256 => p256::ecdsa::VerifyingKey::from_sec1_bytes(key)?
                .verify_prehash(hash, &p256::ecdsa::Signature::from_der(signature)?),
            Self::P384 => p384::ecdsa::VerifyingKey::from_sec1_bytes(key)?
                .verify_prehash(hash, &p384::ecdsa::Signature::from_der(signature)?),
            Self::P521 => {
                // The crate refuses a hash as short as SHA-256, which is openssl's default. Leading
                // zeros leave it the same number.
                let padded = [&[0; P521_SCALAR_BYTES][hash.len()..], hash].concat();
                p521::ecdsa::VerifyingKey::from_sec1_bytes(key)?
                    .verify_prehash(&padded, &p521::ecdsa::Signature::from_der(signature)?)
            }
        }
    }
}

impl SignatureVerificationAlgorithm for Ecdsa {
    fn verify_signature(&self, key: &[u8], message: &[u8], signature: &[u8]) -> Result<(), InvalidSignature> {
        self.0.verify(key, digest::digest(self.1, message).as_ref(), signature).map_err(|_| InvalidSignature)
    }

    fn public_key_alg_id(&self) -> AlgorithmIdentifier {
        match self.0 {
            Curve::P256 => alg_id::ECDSA_P256,
            Curve::P384 => alg_id::ECDSA_P384,
            Curve::P521 => alg_id::ECDSA_P521,
        }
    }

    fn signature_alg_id(&self) -> AlgorithmIdentifier {
        self.2
    }
}
