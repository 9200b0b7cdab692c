//! Private keys. Sprig writes RSA as PKCS #1 and ECDSA as SEC 1, while ring reads only PKCS #8.

use crypto_bigint::BoxedUint;
use rcgen::KeyPair;
use rsa::pkcs1::EncodeRsaPrivateKey;

use super::random::{bytes, generated_text};
use crate::{Failure, Library, Render, Text};

/// What making a 2048-bit RSA key is counted as.
pub const RSA_STEPS: u64 = 1_000_000;

const INTEGER: u8 = 2;
const OCTETS: u8 = 4;
const SEQUENCE: u8 = 0x30;
/// The field of a SEC 1 key that names its curve.
const CURVE: u8 = 0xa0;
const VERSION_0: &[u8] = &[INTEGER, 1, 0];
const RSA_ALGORITHM: &[u8] = b"\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x01\x01\x05\x00";
/// The curve follows it.
const EC_ALGORITHM: &[u8] = b"\x06\x07\x2a\x86\x48\xce\x3d\x02\x01";
const ED25519_ALGORITHM: &[u8] = b"\x06\x03\x2b\x65\x70";

pub fn add(library: &mut Library) {
    library.add("genPrivateKey", |render: &mut Render, kind: Text| {
        let (steps, generate): (_, fn() -> Result<String, Failure>) = match &*kind {
            b"" | b"rsa" => (8 * RSA_STEPS, || Ok(Key::rsa(4096)?.to_pem())),
            b"ecdsa" => (1000, || Ok(Key::ecdsa()?.to_pem())),
            b"ed25519" => (1000, || {
                Ok(Key { algorithm: ED25519_ALGORITHM.into(), secret: element(OCTETS, &bytes::<32>()?) }
                    .to_pem())
            }),
            b"dsa" => (20 * RSA_STEPS, dsa_pem),
            _ => return Ok([b"Unknown type ", &*kind].concat().into()),
        };
        render.work(steps)?;
        let label = match &*kind {
            b"ecdsa" => "EC PRIVATE KEY",
            b"ed25519" => "PRIVATE KEY",
            b"dsa" => "DSA PRIVATE KEY",
            _ => "RSA PRIVATE KEY",
        };
        let fits = |text: &str| pem::parse(text).is_ok_and(|block| block.tag() == label);
        generated_text(render, &format!("genPrivateKey {}", kind.lossy()), fits, generate)
    });
}

/// The two parts of a PKCS #8 key, in DER.
pub struct Key {
    algorithm: Vec<u8>,
    secret: Vec<u8>,
}

impl Key {
    pub fn rsa(bits: usize) -> Result<Self, Failure> {
        let key = rsa::PrivateKey::new(&mut getrandom::SysRng, bits).map_err(|_| not_made())?;
        let der = key.to_pkcs1_der().map_err(|_| not_made())?;
        Ok(Self { algorithm: RSA_ALGORITHM.into(), secret: der.as_bytes().into() })
    }

    fn ecdsa() -> Result<Self, Failure> {
        KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)
            .ok()
            .and_then(|pair| Self::from_pkcs8(pair.serialized_der()))
            .ok_or_else(not_made)
    }

    pub fn from_pem(text: &[u8]) -> Result<Self, Failure> {
        let read = || {
            let block = pem::parse(text).ok()?;
            let secret = block.contents().to_vec();
            match (block.tag(), fields(block.contents())?.as_slice()) {
                ("PRIVATE KEY", _) => Self::from_pkcs8(&secret),
                ("RSA PRIVATE KEY", [(INTEGER, _), _, _, _, _, _, _, _, _, ..]) => {
                    Some(Self { algorithm: RSA_ALGORITHM.into(), secret })
                }
                ("EC PRIVATE KEY", [_, _, (CURVE, curve), ..]) => {
                    Some(Self { algorithm: [EC_ALGORITHM, curve].concat(), secret })
                }
                _ => None,
            }
        };
        read().ok_or_else(|| Failure::new("the private key is not an RSA, ECDSA or Ed25519 key in PEM"))
    }

    fn from_pkcs8(der: &[u8]) -> Option<Self> {
        let [_, (SEQUENCE, algorithm), (OCTETS, secret), ..] = fields(der)?[..] else { return None };
        let mut key = Self { algorithm: algorithm.into(), secret: secret.into() };
        if let Some(curve) = algorithm.strip_prefix(EC_ALGORITHM) {
            let mut parts = fields(secret)?;
            if parts.iter().all(|(tag, _)| *tag != CURVE) {
                parts.insert(parts.len().min(2), (CURVE, curve));
            }
            key.secret = element(
                SEQUENCE,
                &parts.iter().flat_map(|(tag, body)| element(*tag, body)).collect::<Vec<_>>(),
            );
        }
        Some(key)
    }

    fn to_pkcs8(&self) -> Vec<u8> {
        element(
            SEQUENCE,
            &[VERSION_0, &element(SEQUENCE, &self.algorithm), &element(OCTETS, &self.secret)].concat(),
        )
    }

    pub fn to_pem(&self) -> String {
        match self.algorithm.as_slice() {
            RSA_ALGORITHM => to_pem("RSA PRIVATE KEY", &self.secret),
            algorithm if algorithm.starts_with(EC_ALGORITHM) => to_pem("EC PRIVATE KEY", &self.secret),
            _ => to_pem("PRIVATE KEY", &self.to_pkcs8()),
        }
    }

    pub fn signer(&self) -> Result<KeyPair, Failure> {
        KeyPair::try_from(self.to_pkcs8()).map_err(|_| {
            Failure::new("the private key must be RSA of 2048 to 4096 bits, P-256, P-384 or Ed25519")
        })
    }
}

/// In OpenSSL's layout, as Sprig writes it. No certificate can be made with it, in Helm either.
fn dsa_pem() -> Result<String, Failure> {
    let random = &mut getrandom::SysRng;
    let key = dsa::Components::try_generate_from_rng_with_key_size(random, dsa::KeySize::DSA_2048_256)
        .and_then(|group| dsa::SigningKey::try_generate_from_rng_with_components(random, group))
        .map_err(|_| not_made())?;
    let (public, group) = (key.verifying_key(), key.verifying_key().components());
    let numbers: [&BoxedUint; 5] = [group.p(), group.q(), group.g(), public.y(), key.x()];
    Ok(to_pem("DSA PRIVATE KEY", &element(SEQUENCE, &[VERSION_0, &numbers.map(integer).concat()].concat())))
}

fn integer(number: &BoxedUint) -> Vec<u8> {
    let digits = number.to_be_bytes_trimmed_vartime();
    // A top bit would read as a minus sign.
    let sign: &[u8] = if digits.first().is_none_or(|first| *first >= 0x80) { &[0] } else { &[] };
    element(INTEGER, &[sign, &digits].concat())
}

fn not_made() -> Failure {
    Failure::new("cannot make a key")
}

pub fn to_pem(label: &str, der: &[u8]) -> String {
    pem::encode_config(
        &pem::Pem::new(label, der),
        pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF),
    )
}

fn element(tag: u8, body: &[u8]) -> Vec<u8> {
    let length: Vec<_> = body.len().to_be_bytes().into_iter().skip_while(|byte| *byte == 0).collect();
    match length[..] {
        [] => vec![tag, 0],
        [short @ ..0x80] => [&[tag, short], body].concat(),
        _ => [&[tag, 0x80 | length.len().to_le_bytes()[0]], &length[..], body].concat(),
    }
}

fn take_element<'a>(der: &mut &'a [u8]) -> Option<(u8, &'a [u8])> {
    let (tag, first) = (*der.split_off_first()?, usize::from(*der.split_off_first()?));
    let length = match first {
        ..=0x7f => first,
        0x81..=0x83 => {
            der.split_off(..first - 0x80)?.iter().fold(0, |length, byte| length << 8 | usize::from(*byte))
        }
        _ => return None,
    };
    Some((tag, der.split_off(..length)?))
}

/// The tag and the body of each element of a sequence.
fn fields(mut der: &[u8]) -> Option<Vec<(u8, &[u8])>> {
    let (SEQUENCE, mut body) = take_element(&mut der)? else { return None };
    let mut fields = Vec::new();
    while !body.is_empty() {
        fields.push(take_element(&mut body)?);
    }
    Some(fields)
}
