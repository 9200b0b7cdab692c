//! The address of a server and the means to talk to it.

use std::{
    fs,
    net::SocketAddr,
    path::{Path, PathBuf},
};

use rustls::pki_types::{CertificateDer, pem::PemObject};
use serde_json::json;

use crate::{Error, Result};

#[derive(Clone, Debug)]
pub(crate) struct Endpoint {
    pub url: String,
    ca_file: Option<PathBuf>,
}

impl Endpoint {
    pub fn plain(address: SocketAddr) -> Self {
        Self { url: format!("http://{address}"), ca_file: None }
    }

    pub fn tls(address: SocketAddr, ca_file: PathBuf) -> Self {
        Self { url: format!("https://{address}"), ca_file: Some(ca_file) }
    }

    /// Built directly, because loading a kubeconfig would pick up `HTTPS_PROXY`.
    pub fn config(&self, token: Option<&str>) -> Result<kube::Config> {
        let url = self.url.parse().map_err(|error| Error::Usage(format!("bad URL {}: {error}", self.url)))?;
        let mut config = kube::Config::new(url);
        config.root_cert =
            Some(self.ca_file.as_deref().map(read_certificates).transpose()?.unwrap_or_default());
        config.auth_info.token = token.map(Into::into);
        Ok(config)
    }

    pub fn client(&self, token: Option<&str>) -> Result<kube::Client> {
        connect(self.config(token)?)
    }

    /// A client that hands back 429 and 503 as they come.
    pub fn client_without_retries(&self, token: Option<&str>) -> Result<kube::Client> {
        let mut config = self.config(token)?;
        config.default_retry = false;
        connect(config)
    }

    /// Succeeds if one request for the path does.
    pub async fn probe(&self, path: &'static str, token: Option<&str>) -> Result<()> {
        let mut request = http::Request::new(Vec::new());
        *request.uri_mut() = http::Uri::from_static(path);
        let answer = self.client_without_retries(token)?.request_text(request).await;
        answer.map(drop).map_err(Error::request("pass its health check"))
    }

    pub fn write_kubeconfig(&self, path: &Path, user: &str, token: Option<&str>) -> Result<()> {
        let mut cluster = json!({ "server": self.url });
        if let Some(ca_file) = &self.ca_file {
            cluster["certificate-authority"] = ca_file.to_string_lossy().into();
        }
        let credentials = token.map_or_else(|| json!({}), |token| json!({ "token": token }));
        let kubeconfig = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{ "name": "sandbox", "cluster": cluster }],
            "users": [{ "name": user, "user": credentials }],
            "contexts": [{ "name": "sandbox", "context": { "cluster": "sandbox", "user": user } }],
            "current-context": "sandbox",
        });
        fs::write(path, format!("{kubeconfig:#}\n")).map_err(Error::file("write", path))
    }
}

fn connect(config: kube::Config) -> Result<kube::Client> {
    if tokio::runtime::Handle::try_current().is_err() {
        return Err(Error::Usage("a Kubernetes client can only be made inside a Tokio runtime".into()));
    }
    kube::Client::try_from(config).map_err(Error::request("make a client"))
}

fn read_certificates(path: &Path) -> Result<Vec<Vec<u8>>> {
    let pem = fs::read(path).map_err(Error::file("read", path))?;
    CertificateDer::pem_slice_iter(&pem)
        .map(|certificate| certificate.map(|der| der.to_vec()).map_err(std::io::Error::other))
        .collect::<Result<_, _>>()
        .map_err(Error::file("parse", path))
}
