//! Whether a server's certificate is trusted.

use std::{
    path::PathBuf,
    sync::{Arc, OnceLock},
};

use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature},
    pki_types::{CertificateDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
};
use rustls_platform_verifier::Verifier;
use x509_parser::{certificate::X509Certificate, parse_x509_certificate, x509::X509Version};

use crate::{is_signed_by, provider};

/// The authorities that a client trusts.
#[derive(Debug, Default)]
pub struct Trust {
    given: Vec<CertificateDer<'static>>,
    file: Option<PathBuf>,
    /// They are loaded when the given ones have first failed. Nothing if they do not count.
    system: Option<OnceLock<Option<Verifier>>>,
}

impl Trust {
    /// These alone.
    pub fn of(given: Vec<CertificateDer<'static>>) -> Self {
        Self { given, ..Self::default() }
    }

    /// The system's as well.
    #[must_use]
    pub fn and_system(self) -> Self {
        Self { system: Some(OnceLock::new()), ..self }
    }

    /// Whatever a PEM file holds at the time of each handshake replaces the given ones, so that it can be rotated.
    #[must_use]
    pub fn following(self, file: Option<PathBuf>) -> Self {
        Self { file, ..self }
    }

    /// For a client that has no certificate of its own.
    pub fn client_config(self) -> Result<ClientConfig, Error> {
        let builder =
            ClientConfig::builder_with_provider(provider().into()).with_safe_default_protocol_versions()?;
        Ok(builder.dangerous().with_custom_certificate_verifier(Arc::new(self)).with_no_client_auth())
    }

    fn authorities(&self) -> Vec<CertificateDer<'static>> {
        let read = |file| CertificateDer::pem_file_iter(file).ok()?.collect::<Result<Vec<_>, _>>().ok();
        self.file
            .as_ref()
            .and_then(read)
            .filter(|found| !found.is_empty())
            .unwrap_or_else(|| self.given.clone())
    }
}

impl ServerCertVerifier for Trust {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let (parsed, mut authorities, mut store) =
            (ParsedCertificate::try_from(leaf)?, self.authorities(), RootCertStore::empty());
        store.add_parsable_certificates(authorities.iter().cloned());
        let Err(mut refusal) =
            verify_server_cert_signed_by_trust_anchor(&parsed, &store, intermediates, now, algorithms().all)
        else {
            return verify_server_name(&parsed, name).map(|()| ServerCertVerified::assertion());
        };
        if let Some(system) = &self.system {
            if let Some(system) = system.get_or_init(|| Verifier::new(provider().into()).ok()) {
                match system.verify_server_cert(leaf, intermediates, name, ocsp, now) {
                    Ok(verified) => return Ok(verified),
                    Err(own) if refusal == CertificateError::UnknownIssuer.into() => refusal = own,
                    Err(_) => {}
                }
            }
            authorities.extend(rustls_native_certs::load_native_certs().certs);
        }
        let Ok((_, certificate)) = parse_x509_certificate(leaf) else { return Err(refusal) };
        // Go takes two kinds of certificate that the web's rules do not: one that is trusted itself, whoever signed it,
        // and one that is marked as an authority, as `openssl req -x509` marks all that it makes.
        if !authorities.contains(leaf) {
            if !certificate.is_ca() {
                return Err(refusal);
            } else if !authorities.iter().any(|authority| has_issued(authority, &certificate, now)) {
                return Err(CertificateError::UnknownIssuer.into());
            }
        }
        check_time(&certificate, now)?;
        check_purpose(&certificate)?;
        verify_server_name(&parsed, name).map(|()| ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, leaf, signed, &algorithms())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, leaf, signed, &algorithms())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        algorithms().supported_schemes()
    }
}

fn algorithms() -> WebPkiSupportedAlgorithms {
    provider().signature_verification_algorithms
}

/// An authority that is limited to some names does not count, since only the web's verifier checks such limits.
fn has_issued(authority: &[u8], certificate: &X509Certificate, now: UnixTime) -> bool {
    parse_x509_certificate(authority).is_ok_and(|(_, authority)| {
        authority.subject().as_raw() == certificate.issuer().as_raw()
            && (authority.is_ca() || authority.version() == X509Version::V1)
            && authority.key_usage().is_ok_and(|usage| usage.is_none_or(|it| it.value.key_cert_sign()))
            && authority.name_constraints().is_ok_and(|limits| limits.is_none())
            && check_time(&authority, now).and(check_purpose(&authority)).is_ok()
            && is_signed_by(
                authority.public_key(),
                certificate.tbs_certificate.as_ref(),
                &certificate.signature_value.data,
            )
    })
}

fn check_time(certificate: &X509Certificate, now: UnixTime) -> Result<(), CertificateError> {
    let (validity, now) = (certificate.validity(), now.as_secs().cast_signed());
    if now < validity.not_before.timestamp() {
        return Err(CertificateError::NotValidYet);
    }
    if now > validity.not_after.timestamp() { Err(CertificateError::Expired) } else { Ok(()) }
}

fn check_purpose(certificate: &X509Certificate) -> Result<(), CertificateError> {
    let usage = certificate.extended_key_usage().map_err(|_| CertificateError::BadEncoding)?;
    let may_serve = usage.is_none_or(|usage| usage.value.server_auth || usage.value.any);
    if may_serve { Ok(()) } else { Err(CertificateError::InvalidPurpose) }
}
