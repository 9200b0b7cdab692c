//! The shared sandbox, and short ways to make objects and wait for them.

use std::{
    fmt::Debug,
    fs,
    os::unix::fs::PermissionsExt,
    path::Path,
    time::{Duration, Instant},
};

use k8s_openapi::api::core::v1::{ConfigMap, Namespace, ServiceAccount};
use kube::{Api, Client, Resource, api::PostParams, core::NamespaceResourceScope};
use parrel_sandbox::Sandbox;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tokio::sync::OnceCell;

const PATIENCE: Duration = Duration::from_mins(1);

pub async fn shared() -> &'static Sandbox {
    static SANDBOX: OnceCell<Sandbox> = OnceCell::const_new();
    SANDBOX.get_or_init(|| async { Sandbox::start().await.unwrap() }).await
}

/// An administrator's client that defaults to a new namespace, in which Pods can be made.
pub async fn namespace(sandbox: &Sandbox, name: &str) -> Client {
    let mut config = sandbox.user().unwrap().config().unwrap();
    name.clone_into(&mut config.default_namespace);
    let client = Client::try_from(config).unwrap();
    let manifest = serde_json::from_value(json!({ "metadata": { "name": name } })).unwrap();
    Api::<Namespace>::all(client.clone()).create(&PostParams::default(), &manifest).await.unwrap();
    until(&Api::<ServiceAccount>::default_namespaced(client.clone()), "default", |_| true).await;
    client
}

/// Creates the object in the client's namespace and returns the API of its kind.
pub async fn create<K>(client: &Client, manifest: Value) -> Api<K>
where
    K: Resource<DynamicType = (), Scope = NamespaceResourceScope>
        + Clone
        + Debug
        + Serialize
        + DeserializeOwned,
{
    let api = Api::default_namespaced(client.clone());
    api.create(&PostParams::default(), &serde_json::from_value(manifest).unwrap()).await.unwrap();
    api
}

pub fn config_map(name: &str) -> ConfigMap {
    serde_json::from_value(json!({ "metadata": { "name": name } })).unwrap()
}

/// Asks again until there is an answer; the last `Err` explains a failure.
pub async fn eventually<T>(mut check: impl AsyncFnMut() -> Result<T, String>) -> T {
    let started = Instant::now();
    loop {
        match check().await {
            Ok(value) => return value,
            Err(seen) => assert!(started.elapsed() < PATIENCE, "gave up waiting; last saw {seen}"),
        }
        tokio::time::sleep(Duration::from_millis(25)).await;
    }
}

/// The object as JSON, once it exists and passes the check.
pub async fn until<K>(api: &Api<K>, name: &str, check: impl Fn(&Value) -> bool) -> Value
where
    K: Clone + Debug + Serialize + DeserializeOwned,
{
    eventually(async || {
        let object = json!(api.get(name).await.map_err(|error| error.to_string())?);
        if check(&object) { Ok(object) } else { Err(object["status"].to_string()) }
    })
    .await
}

pub async fn until_gone<K: Clone + Debug + DeserializeOwned>(api: &Api<K>, name: &str) {
    eventually(async || api.get_opt(name).await.unwrap().map_or(Ok(()), |object| Err(format!("{object:?}"))))
        .await;
}

pub async fn soon<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, future).await.unwrap()
}

pub fn code<T: Debug>(outcome: kube::Result<T>) -> u16 {
    match outcome {
        Err(kube::Error::Api(status)) => status.code,
        other => panic!("expected a refusal, got {other:?}"),
    }
}

/// Writes an executable script through `cp`: a file that this process had open for writing can be
/// inherited by another test's child for a moment, and cannot be run until that is over.
pub fn script(path: &Path, body: &str) {
    let draft = path.with_extension("draft");
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&draft, format!("#!/bin/sh\n{body}\n")).unwrap();
    assert!(std::process::Command::new("cp").arg(&draft).arg(path).status().unwrap().success());
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}
