//! When a generated certificate is due for renewal.

use std::time::{Duration, SystemTime};

use parrel_engine::Context;

/// If it is not due yet, the plan is made again when it is.
pub fn is_due(pem: &str, context: &mut Context) -> bool {
    renewal(pem.as_bytes()).is_some_and(|time| context.is_past(time))
}

/// Two thirds into its life, which leaves time to notice an upgrade that fails. Nothing for any other text, nor for
/// a certificate that was never valid, since the next would be no better.
fn renewal(pem: &[u8]) -> Option<SystemTime> {
    let (_, block) = x509_parser::pem::parse_x509_pem(pem).ok()?;
    let certificate = block.parse_x509().ok()?;
    let [from, until] =
        [certificate.validity().not_before, certificate.validity().not_after].map(|time| time.timestamp());
    let life = u64::try_from(until - from).ok().filter(|life| *life > 0)?;
    Some(SystemTime::UNIX_EPOCH + Duration::from_secs(u64::try_from(from).ok()? + (life * 2).div_ceil(3)))
}
