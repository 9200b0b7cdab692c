//! The connection, which is made again when the server stops accepting its credentials.
//!
//! `kube` renews only a token whose expiry it was told, and reads a token file once a minute. Kubernetes' own clients
//! also answer a 401 by asking the plugin, or reading the files, again.

use std::{fs, sync::Arc, time::Duration};

use hyper_util::{
    client::legacy::{self, connect::HttpConnector},
    rt::{TokioExecutor, TokioTimer},
};
use kube::client::ConfigExt;
use parking_lot::Mutex;
use tokio::{task, time::Instant};
use tower::{BoxError, ServiceBuilder};

/// A plugin may be slow, or ask a person.
const RENEWAL_PACE: Duration = Duration::from_secs(2);
const CONNECTION_BUFFER: usize = 32 << 10;
const IDLE_CONNECTION: Duration = Duration::from_secs(20);

pub struct Credentials {
    config: kube::Config,
    current: Mutex<Arc<kube::Client>>,
    /// Held while renewing, so that many refusals cause one renewal.
    renewed: tokio::sync::Mutex<Option<Instant>>,
}

impl Credentials {
    pub fn new(mut config: kube::Config) -> kube::Result<Self> {
        config.default_retry = false;
        config.read_timeout = None;
        let current = Mutex::new(Arc::new(connect_without_delay(config.clone())?));
        Ok(Self { config, current, renewed: tokio::sync::Mutex::default() })
    }

    pub fn current(&self) -> Arc<kube::Client> {
        self.current.lock().clone()
    }

    /// Returns whether there is now another connection than `refused`.
    pub async fn renew(&self, refused: &Arc<kube::Client>) -> bool {
        let mut renewed = self.renewed.lock().await;
        if Arc::ptr_eq(refused, &self.current()) && renewed.is_none_or(|when| when.elapsed() > RENEWAL_PACE) {
            let config = self.config.clone();
            // The error could quote what a plugin printed.
            if let Ok(Ok(fresh)) = task::spawn_blocking(|| connect_without_delay(config)).await {
                *self.current.lock() = Arc::new(fresh);
            } else {
                tracing::warn!("the API server refuses the credentials, and no new ones could be had");
            }
            *renewed = Some(Instant::now());
        }
        !Arc::ptr_eq(refused, &self.current())
    }
}

/// A client for `config`, which finds its token as the operator's does.
pub fn connect(config: kube::Config) -> kube::Result<kube::Client> {
    with_token_of_file(config).try_into()
}

/// `kube` leaves Nagle's algorithm on, which holds the first request of each TLS connection for 40 ms.
fn connect_without_delay(config: kube::Config) -> kube::Result<kube::Client> {
    if config.proxy_url.is_some() {
        return connect(config);
    }
    let (config, mut tcp) = (with_token_of_file(config), HttpConnector::new());
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(config.connect_timeout);
    let tls = config.rustls_https_connector_with_connector(tcp)?;
    let mut http = legacy::Builder::new(TokioExecutor::new());
    // A connection keeps the largest buffers that it ever needed, and each watch has a connection.
    http.http1_max_buf_size(CONNECTION_BUFFER).http1_writev(true);
    http.pool_timer(TokioTimer::new()).pool_idle_timeout(IDLE_CONNECTION);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(http.build(tls));
    Ok(kube::Client::new(service, config.default_namespace))
}

/// As with kubectl, a token file outranks a token, and may end with a newline.
fn with_token_of_file(mut config: kube::Config) -> kube::Config {
    let login = &mut config.auth_info;
    if let Some(text) = login.token_file.as_ref().and_then(|file| fs::read_to_string(file).ok()) {
        // With no token, `kube` follows the file by itself.
        login.token = (text.trim() != text).then(|| text.trim().into());
    }
    config
}
