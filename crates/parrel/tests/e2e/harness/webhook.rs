//! An admission webhook on loopback, which the API server really calls.

use std::sync::Arc;

use base64::{Engine, engine::general_purpose::STANDARD};
use futures::future::BoxFuture;
use rustls::{ServerConfig, crypto::CryptoProvider, pki_types::PrivateKeyDer};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
};
use tokio_rustls::TlsAcceptor;

use super::{Cluster, Test, eventually, objects};

/// Given the cluster and the object, it says why that is denied.
pub type Judge = fn(Arc<Cluster>, Value) -> BoxFuture<'static, Option<String>>;

/// The name of a `ConfigMap` that every such webhook denies, which shows that it is in force.
const PROBE: &str = "webhook-probe";

impl Test {
    /// Serves and registers someone else's webhook for these types in the test's namespace.
    pub async fn guard(&self, plurals: &[&str], judge: Judge) {
        let certified = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        let key = PrivateKeyDer::Pkcs8(certified.signing_key.serialize_der().into());
        let config = ServerConfig::builder_with_provider(CryptoProvider::get_default().unwrap().clone());
        let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let config = config.with_single_cert(vec![certified.cert.der().clone()], key).unwrap();
        let (acceptor, listener) =
            (TlsAcceptor::from(Arc::new(config)), TcpListener::bind("127.0.0.1:0").await.unwrap());
        let url = format!("https://{}", listener.local_addr().unwrap());
        let cluster = Arc::new(Cluster::new(self.sandbox.client().unwrap(), &self.name));
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(answer(acceptor.clone(), stream, cluster.clone(), judge));
            }
        });
        let resources = [plurals, &["configmaps"]].concat();
        let webhook = json!({
            "name": format!("{}.example.com", self.name), "admissionReviewVersions": ["v1"], "sideEffects": "None",
            "clientConfig": {"url": url, "caBundle": STANDARD.encode(certified.cert.pem())},
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": self.name}},
            "rules": [{"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["CREATE", "UPDATE"], "resources": resources, "scope": "Namespaced"}],
        });
        let registration = json!({
            "apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration",
            "metadata": {"name": self.name}, "webhooks": [webhook],
        });
        self.create_object("platform", &registration).await;
        self.until_guarded().await;
    }

    /// Waits until a webhook denies, or fails to answer for, the `ConfigMap`s of the test's namespace.
    pub async fn until_guarded(&self) {
        self.until_refused(&format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {PROBE}}}}}"))
            .await;
    }

    /// The API server's admission learns of a webhook, a quota or a range a moment after it is stored.
    pub async fn until_refused(&self, manifest: &str) {
        let probe = &objects(manifest)[0];
        eventually(async || {
            self.try_apply("probe", probe, "&dryRun=All").await.err().ok_or("admitted".into())
        })
        .await;
    }
}

async fn answer(
    acceptor: TlsAcceptor,
    stream: TcpStream,
    cluster: Arc<Cluster>,
    judge: Judge,
) -> std::io::Result<()> {
    let (mut stream, mut length) = (BufReader::new(acceptor.accept(stream).await?), 0);
    loop {
        let mut line = String::new();
        stream.read_line(&mut line).await?;
        match line.trim().to_lowercase().split_once("content-length: ") {
            Some((_, number)) => length = number.parse().unwrap(),
            None if line.trim().is_empty() => break,
            None => {}
        }
    }
    let mut body = vec![0; length];
    stream.read_exact(&mut body).await?;
    let mut review: Value = serde_json::from_slice(&body)?;
    let (uid, object) = (review["request"]["uid"].take(), review["request"]["object"].take());
    let denial = match object["kind"].as_str() {
        Some("ConfigMap") => (object["metadata"]["name"] == PROBE).then(|| "a probe".into()),
        _ => judge(cluster, object).await,
    };
    review["response"] = json!({"uid": uid, "allowed": denial.is_none(), "status": {"message": denial}});
    let body = review.to_string();
    let head = "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Type: application/json\r\nContent-Length";
    stream.write_all(format!("{head}: {}\r\n\r\n{body}", body.len()).as_bytes()).await?;
    stream.shutdown().await
}
