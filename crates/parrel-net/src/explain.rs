//! Why a handshake failed, in words. rustls gives the names of its own types, and dumps of bytes.

use std::{error::Error as StdError, io, iter};

use rustls::{AlertDescription, CertificateError, Error};

/// The innermost cause of any error, which says most and holds no URL.
pub fn explain(error: &(dyn StdError + 'static)) -> String {
    let innermost = causes(error).last().unwrap_or(error);
    match innermost.downcast_ref() {
        Some(Error::InvalidCertificate(fault)) => {
            format!("the server's certificate {}", of_certificate(fault))
        }
        Some(Error::AlertReceived(
            AlertDescription::BadCertificate
            | AlertDescription::CertificateExpired
            | AlertDescription::CertificateRequired
            | AlertDescription::UnknownCA,
        )) => "the server wants a client certificate that it trusts".into(),
        _ => innermost.to_string(),
    }
}

/// The error, and all that led to it.
pub fn causes<'a>(error: &'a (dyn StdError + 'static)) -> impl Iterator<Item = &'a (dyn StdError + 'static)> {
    // An I/O error hides what it wraps from `source`.
    iter::successors(Some(error), |&error| match error.downcast_ref().and_then(io::Error::get_ref) {
        Some(inner) => Some(inner as _),
        None => error.source(),
    })
}

fn of_certificate(fault: &CertificateError) -> String {
    use CertificateError as Fault;
    match fault {
        Fault::UnknownIssuer => "is not from a trusted authority".into(),
        Fault::BadSignature => "is not signed by the trusted authority that it names".into(),
        Fault::Expired | Fault::ExpiredContext { .. } => "has expired".into(),
        Fault::NotValidYet | Fault::NotValidYetContext { .. } => "is not valid yet".into(),
        Fault::InvalidPurpose | Fault::InvalidPurposeContext { .. } => "is not meant for a server".into(),
        Fault::NotValidForNameContext { expected, .. } => {
            format!("does not have {} in its subjectAltName", expected.to_str())
        }
        Fault::UnsupportedSignatureAlgorithmContext { .. }
        | Fault::UnsupportedSignatureAlgorithmForPublicKeyContext { .. } => {
            "must be signed with SHA-256 or longer, by RSA, Ed25519, or ECDSA on P-256, P-384 or P-521".into()
        }
        Fault::Other(other) if other.to_string() == "UnsupportedCertVersion" => {
            "is of X.509 version 1, so it has no subjectAltName".into()
        }
        Fault::Other(other) => format!("is refused: {other}"),
        fault => format!("is refused: {fault}"),
    }
}
