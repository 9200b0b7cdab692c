//! The certificate that is shown. It is read at each handshake, so a renewal needs no restart.

use std::{fmt, fs, path::PathBuf, sync::Arc};

use base64::{Engine, engine::general_purpose::STANDARD};
use parking_lot::Mutex;
use parrel_net::provider;
use rustls::{
    ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::{ClientHello, ResolvesServerCert},
    sign::CertifiedKey,
};
use serde_json::Value;
use tokio_rustls::TlsAcceptor;

use crate::{StartError, cluster::Followed};

pub enum Source {
    Secret(Followed),
    Directory(PathBuf),
}

/// As PEM. It has no `Debug`, since it holds a key.
#[derive(Clone, PartialEq)]
pub struct Pair {
    pub certificate: Vec<u8>,
    pub key: Vec<u8>,
}

struct Resolver {
    source: Source,
    /// The last pair that could be used. It bridges the moment between the writes of two files.
    last: Mutex<Option<(Pair, Arc<CertifiedKey>)>>,
}

pub fn secret_key(secret: &Value, key: &str) -> Option<Vec<u8>> {
    STANDARD.decode(secret["data"][key].as_str()?).ok()
}

impl Pair {
    /// The keys `STEM.crt` and `STEM.key`.
    pub fn in_secret(secret: &Value, stem: &str) -> Option<Self> {
        let [certificate, key] = ["crt", "key"].map(|ending| secret_key(secret, &format!("{stem}.{ending}")));
        Some(Self { certificate: certificate?, key: key? })
    }

    pub fn parse(&self) -> Result<CertifiedKey, String> {
        let chain = CertificateDer::pem_slice_iter(&self.certificate).collect::<Result<_, _>>();
        let chain = chain.map_err(|_| "tls.crt is not PEM")?;
        let key = PrivateKeyDer::from_pem_slice(&self.key).map_err(|_| "tls.key has no private key")?;
        CertifiedKey::from_der(chain, key, &provider()).map_err(|error| error.to_string())
    }
}

impl Source {
    fn read(&self) -> Result<Pair, String> {
        match self {
            Self::Secret(secret) => secret
                .peek()
                .and_then(|it| Pair::in_secret(&it, "tls"))
                .ok_or("none has been issued yet".into()),
            Self::Directory(directory) => {
                let read = |name| fs::read(directory.join(name)).map_err(|error| format!("{name}: {error}"));
                Ok(Pair { certificate: read("tls.crt")?, key: read("tls.key")? })
            }
        }
    }
}

impl Resolver {
    fn refresh(&self) -> Result<(), String> {
        let (pair, mut last) = (self.source.read()?, self.last.lock());
        if last.as_ref().is_none_or(|(known, _)| *known != pair) {
            let parsed = Arc::new(pair.parse()?);
            *last = Some((pair, parsed));
        }
        Ok(())
    }
}

impl ResolvesServerCert for Resolver {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        if let Err(cause) = self.refresh() {
            tracing::warn!(cause, "the certificate cannot be read");
        }
        self.last.lock().as_ref().map(|(_, parsed)| parsed.clone())
    }
}

impl fmt::Debug for Resolver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Resolver")
    }
}

pub fn acceptor(source: Source) -> Result<TlsAcceptor, StartError> {
    let resolver = Resolver { source, last: Mutex::default() };
    if let Source::Directory(directory) = &resolver.source {
        let attempt = format!("use the certificate in {}", directory.display());
        resolver.refresh().map_err(|cause| StartError::new(attempt, cause))?;
    }
    let builder =
        ServerConfig::builder_with_provider(Arc::new(provider())).with_safe_default_protocol_versions();
    let builder = builder.map_err(|error| StartError::new("set up TLS", error))?;
    Ok(Arc::new(builder.with_no_client_auth().with_cert_resolver(Arc::new(resolver))).into())
}
