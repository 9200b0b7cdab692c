//! The signatures that Go verifies and ring does not: any by a key on P-521, and ECDSA with SHA-512.

use std::sync::LazyLock;

use p521::ecdsa::signature::hazmat::PrehashVerifier;
use rustls::{
    SignatureScheme,
    crypto::{CryptoProvider, WebPkiSupportedAlgorithms},
    pki_types::{AlgorithmIdentifier, InvalidSignature, SignatureVerificationAlgorithm, alg_id},
    sign::public_key_to_spki,
};
use sha2::{Digest, Sha256, Sha384, Sha512};
use x509_parser::x509::SubjectPublicKeyInfo;

type Algorithm = &'static dyn SignatureVerificationAlgorithm;

#[derive(Debug)]
struct Ecdsa(Curve, Hash);

#[derive(Debug)]
enum Curve {
    P256,
    P384,
    P521,
}

#[derive(Debug)]
enum Hash {
    Sha256,
    Sha384,
    Sha512,
}

/// TLS 1.3 takes only the first of a scheme's algorithms, and TLS 1.2 any.
static WITH_SHA512: [Algorithm; 3] =
    [&Ecdsa(Curve::P521, Hash::Sha512), &Ecdsa(Curve::P384, Hash::Sha512), &Ecdsa(Curve::P256, Hash::Sha512)];
static WITH_SHORTER_HASHES: [Algorithm; 2] =
    [&Ecdsa(Curve::P521, Hash::Sha256), &Ecdsa(Curve::P521, Hash::Sha384)];

static ALL: LazyLock<Vec<Algorithm>> = LazyLock::new(|| {
    [ring().signature_verification_algorithms.all, &WITH_SHA512, &WITH_SHORTER_HASHES].concat()
});
static BY_SCHEME: LazyLock<Vec<(SignatureScheme, &[Algorithm])>> = LazyLock::new(|| {
    let own = (SignatureScheme::ECDSA_NISTP521_SHA512, &WITH_SHA512[..]);
    [ring().signature_verification_algorithms.mapping, &[own]].concat()
});

#[allow(deprecated, reason = "ring lacks post-quantum algorithms, but the alternative is a large C build")]
pub(crate) fn ring() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// ring, with the signatures that it cannot verify.
pub fn provider() -> CryptoProvider {
    let signature_verification_algorithms = WebPkiSupportedAlgorithms { all: &ALL, mapping: &BY_SCHEME };
    CryptoProvider { signature_verification_algorithms, ..ring() }
}

/// Whether `key` made the signature, by any algorithm that a certificate may use with such a key.
pub fn is_signed_by(key: &SubjectPublicKeyInfo, message: &[u8], signature: &[u8]) -> bool {
    let bits = &*key.subject_public_key.data;
    ALL.iter()
        .filter(|algorithm| *public_key_to_spki(&algorithm.public_key_alg_id(), bits) == *key.raw)
        .any(|algorithm| algorithm.verify_signature(bits, message, signature).is_ok())
}

impl SignatureVerificationAlgorithm for Ecdsa {
    fn verify_signature(&self, key: &[u8], message: &[u8], signature: &[u8]) -> Result<(), InvalidSignature> {
        let hash = match self.1 {
            Hash::Sha256 => Sha256::digest(message).to_vec(),
            Hash::Sha384 => Sha384::digest(message).to_vec(),
            Hash::Sha512 => Sha512::digest(message).to_vec(),
        };
        macro_rules! verify_on {
            ($curve:ident) => {
                $curve::ecdsa::VerifyingKey::from_sec1_bytes(key).and_then(|key| {
                    key.verify_prehash(&hash, &$curve::ecdsa::Signature::from_der(signature)?)
                })
            };
        }
        match self.0 {
            Curve::P256 => verify_on!(p256),
            Curve::P384 => verify_on!(p384),
            Curve::P521 => verify_on!(p521),
        }
        .map_err(|_| InvalidSignature)
    }

    fn public_key_alg_id(&self) -> AlgorithmIdentifier {
        match self.0 {
            Curve::P256 => alg_id::ECDSA_P256,
            Curve::P384 => alg_id::ECDSA_P384,
            Curve::P521 => alg_id::ECDSA_P521,
        }
    }

    fn signature_alg_id(&self) -> AlgorithmIdentifier {
        match self.1 {
            Hash::Sha256 => alg_id::ECDSA_SHA256,
            Hash::Sha384 => alg_id::ECDSA_SHA384,
            Hash::Sha512 => alg_id::ECDSA_SHA512,
        }
    }
}
