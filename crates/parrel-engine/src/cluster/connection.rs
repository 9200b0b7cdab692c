//! The way to the API server: its proxy, TLS and credentials.
//!
//! `kube` can be given no verifier of certificates, and leaves Nagle's algorithm on, which holds the first request of
//! each TLS connection for 40 ms. So its layers are put together here.

use std::{fs, sync::Arc, time::Duration};

use http::Uri;
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder, MaybeHttpsStream};
use hyper_util::{
    client::{
        legacy::{
            self,
            connect::{
                HttpConnector,
                proxy::{SocksV5, Tunnel},
            },
        },
        proxy::matcher::Matcher,
    },
    rt::{TokioExecutor, TokioIo, TokioTimer},
};
use kube::{
    Config,
    client::{ConfigExt, retry::RetryPolicy},
};
use parrel_net::Trust;
use rustls::ClientConfig;
use tokio::net::TcpStream;
use tower::{BoxError, ServiceBuilder, ServiceExt, retry::RetryLayer, util::BoxCloneSyncService};

const CONNECTION_BUFFER: usize = 32 << 10;
const IDLE_CONNECTION: Duration = Duration::from_secs(20);

/// Opens a stream to the server, which is within TLS already if a proxy speaks that.
type Dialler = BoxCloneSyncService<Uri, MaybeHttpsStream<TokioIo<TcpStream>>, BoxError>;

/// A client for `config`, which connects as the operator's does.
pub fn connect(config: Config) -> kube::Result<kube::Client> {
    if config.cluster_url.scheme().is_none() {
        return Err(invalid("the server's address must begin with https://"));
    }
    let config = with_token_of_file(config);
    let tls = tls(&config)?;
    let mut https = HttpsConnectorBuilder::new().with_tls_config(tls.clone()).https_or_http();
    if let Some(name) = config.tls_server_name.clone().filter(|name| !name.is_empty()) {
        let name = name.try_into().map_err(|_| invalid("tls-server-name is not a host's name"))?;
        https = https.with_server_name_resolver(FixedServerNameResolver::new(name));
    }
    let mut http = legacy::Builder::new(TokioExecutor::new());
    // A connection keeps the largest buffers that it ever needed, and each watch has a connection.
    http.http1_max_buf_size(CONNECTION_BUFFER).http1_writev(true);
    http.pool_timer(TokioTimer::new()).pool_idle_timeout(IDLE_CONNECTION);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.default_retry.then(|| RetryLayer::new(RetryPolicy::server_retry())))
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(http.build(https.enable_http1().wrap_connector(dialler(&config, tls)?)));
    Ok(kube::Client::new(service, config.default_namespace))
}

fn invalid(cause: &str) -> kube::Error {
    kube::Error::Service(cause.into())
}

fn tls(config: &Config) -> kube::Result<ClientConfig> {
    parrel_net::install_provider();
    // With no authority, `kube` loads none of the system's, which may be absent. It still finds the client's key.
    let mut trusting_none = config.clone();
    (trusting_none.root_cert, trusting_none.root_cert_file) = (Some(Vec::new()), None);
    let mut tls = trusting_none.rustls_client_config()?;
    parrel_net::check_identity(&tls).map_err(invalid)?;
    if !config.accept_invalid_certs {
        let trust = match &config.root_cert {
            Some(given) => Trust::of(given.iter().cloned().map(Into::into).collect()),
            None => Trust::default().and_system(),
        };
        tls.dangerous().set_certificate_verifier(Arc::new(trust.following(config.root_cert_file.clone())));
    }
    Ok(tls)
}

/// As in kubectl, a proxy that speaks TLS is trusted as the server is.
fn dialler(config: &Config, tls: ClientConfig) -> kube::Result<Dialler> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(config.connect_timeout);
    let Some(url) = &config.proxy_url else {
        return Ok(Dialler::new(tcp.map_response(MaybeHttpsStream::Http).map_err(BoxError::from)));
    };
    let proxy = Matcher::builder().all(url.to_string()).build().intercept(&config.cluster_url);
    match proxy.as_ref().and_then(|proxy| Some((proxy, proxy.uri().scheme_str()?))) {
        Some((proxy, "http" | "https")) => {
            let https = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http().enable_http1();
            let tunnel = Tunnel::new(proxy.uri().clone(), https.wrap_connector(tcp));
            let tunnel = proxy.basic_auth().cloned().into_iter().fold(tunnel, Tunnel::with_auth);
            Ok(Dialler::new(tunnel.map_err(BoxError::from)))
        }
        Some((proxy, "socks5" | "socks5h")) => {
            let mut socks = SocksV5::new(proxy.uri().clone(), tcp);
            if let Some((user, password)) = proxy.raw_auth() {
                socks = socks.with_auth(user.into(), password.into());
            }
            Ok(Dialler::new(socks.map_response(MaybeHttpsStream::Http).map_err(BoxError::from)))
        }
        _ => Err(invalid("the proxy's address must begin with http://, https:// or socks5://")),
    }
}

/// As with kubectl, a token file outranks a token, and may end with a newline.
fn with_token_of_file(mut config: Config) -> Config {
    let login = &mut config.auth_info;
    if let Some(text) = login.token_file.as_ref().and_then(|file| fs::read_to_string(file).ok()) {
        // With no token, `kube` follows the file by itself.
        login.token = (text.trim() != text).then(|| text.trim().into());
    }
    config
}
