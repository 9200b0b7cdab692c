//! A client's own certificate and key.

use std::sync::Arc;

use p521::{
    ecdsa::{DerSignature, signature::Signer as _},
    pkcs8::DecodePrivateKey,
};
use rustls::{
    ClientConfig, Error, SignatureAlgorithm, SignatureScheme,
    crypto::{CryptoProvider, KeyProvider},
    pki_types::PrivateKeyDer,
    sign::{Signer, SigningKey},
};
use x509_parser::parse_x509_certificate;

use crate::{curves::ring, is_signed_by, provider};

/// Makes [`provider`] the process's, with keys as a kubeconfig may have them. `kube` can be given no other.
pub fn install_provider() {
    // It fails only if a provider is already installed.
    let _ = CryptoProvider { key_provider: &ClientKeys, ..provider() }.install_default();
}

/// Refuses a client certificate that does not belong to its key, which the server would answer with a bare alert.
pub fn check_identity(config: &ClientConfig) -> Result<(), &'static str> {
    const PROBE: &[u8] = b"a test of the client's key";
    let schemes = provider().signature_verification_algorithms.supported_schemes();
    let Some(identity) = config.client_auth_cert_resolver.resolve(&[], &schemes) else { return Ok(()) };
    let parsed = identity.cert.first().and_then(|der| parse_x509_certificate(der).ok());
    let (_, certificate) = parsed.ok_or("the client certificate cannot be read")?;
    match identity.key.choose_scheme(&schemes).map(|signer| signer.sign(PROBE)) {
        Some(Ok(signature)) if is_signed_by(certificate.public_key(), PROBE, &signature) => Ok(()),
        _ => Err("the client key does not belong to the client certificate"),
    }
}

#[derive(Debug)]
struct ClientKeys;

/// A key that does not tell its public half. Else rustls would compare that with the certificate's, and to do so it
/// would parse the certificate, which it cannot if that is of version 1.
#[derive(Debug)]
struct Discreet(Arc<dyn SigningKey>);

#[derive(Clone, Debug)]
struct P521Key(p521::ecdsa::SigningKey);

impl KeyProvider for ClientKeys {
    fn load_private_key(&self, der: PrivateKeyDer<'static>) -> Result<Arc<dyn SigningKey>, Error> {
        let on_p521 = match &der {
            PrivateKeyDer::Pkcs8(key) => p521::SecretKey::from_pkcs8_der(key.secret_pkcs8_der()).ok(),
            PrivateKeyDer::Sec1(key) => p521::SecretKey::from_sec1_der(key.secret_sec1_der()).ok(),
            _ => None,
        };
        Ok(match on_p521 {
            Some(key) => Arc::new(P521Key(key.into())),
            None => Arc::new(Discreet(ring().key_provider.load_private_key(der)?)),
        })
    }
}

impl SigningKey for Discreet {
    fn choose_scheme(&self, offered: &[SignatureScheme]) -> Option<Box<dyn Signer>> {
        self.0.choose_scheme(offered)
    }

    fn algorithm(&self) -> SignatureAlgorithm {
        self.0.algorithm()
    }
}

impl SigningKey for P521Key {
    fn choose_scheme(&self, offered: &[SignatureScheme]) -> Option<Box<dyn Signer>> {
        offered.contains(&self.scheme()).then(|| Box::new(self.clone()) as _)
    }

    fn algorithm(&self) -> SignatureAlgorithm {
        SignatureAlgorithm::ECDSA
    }
}

impl Signer for P521Key {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, Error> {
        let signature: DerSignature =
            self.0.try_sign(message).map_err(|it| Error::General(it.to_string()))?;
        Ok(signature.as_bytes().to_vec())
    }

    fn scheme(&self) -> SignatureScheme {
        SignatureScheme::ECDSA_NISTP521_SHA512
    }
}
