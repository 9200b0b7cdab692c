//! Starting, restarting, compacting and dropping.

use std::{fs, path::Path};

use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::{
    admissionregistration::v1::ValidatingWebhookConfiguration,
    apps::v1::Deployment,
    core::v1::{ConfigMap, Namespace},
};
use kube::{
    Api,
    api::{DeleteParams, ListParams, PostParams, WatchEvent, WatchParams},
};
use parrel_sandbox::{Binaries, Options, Sandbox, Stage};
use serde_json::json;

use crate::{
    fixtures::{config_map, create, namespace, script, shared, soon, until, until_gone},
    lifetime::processes_of,
    node::workload,
};

async fn check_compaction_expires_watches(sandbox: &Sandbox) {
    let maps = Api::<ConfigMap>::default_namespaced(sandbox.client().unwrap());
    maps.create(&PostParams::default(), &config_map("doomed")).await.unwrap();
    let version = maps.list(&ListParams::default()).await.unwrap().metadata.resource_version.unwrap();
    maps.delete("doomed", &DeleteParams::default()).await.unwrap();

    sandbox.compact().await.unwrap();

    let maps = Api::<ConfigMap>::default_namespaced(sandbox.client().unwrap());
    let mut events = maps.watch(&WatchParams::default(), &version).await.unwrap().boxed();
    let event = soon(events.try_next()).await.unwrap();
    assert!(matches!(&event, Some(WatchEvent::Error(status)) if status.code == 410), "{event:?}");
}

#[tokio::test]
async fn kubectl_works_with_the_kubeconfig() {
    let sandbox = shared().await;
    let output = tokio::process::Command::new(sandbox.kubectl())
        .arg("--kubeconfig")
        .arg(sandbox.kubeconfig())
        .arg("--cache-dir")
        .arg(sandbox.dir().join("kubectl-cache"))
        .args(["get", "nodes,services", "--no-headers"])
        .output()
        .await
        .unwrap();
    let listing = String::from_utf8_lossy(&output.stdout);
    assert!(listing.contains("node/sandbox   Ready") && listing.contains("127.96.0.1"), "{output:?}");
}

#[tokio::test]
async fn a_watch_from_any_version_starts_with_what_exists() {
    let namespaces = Api::<Namespace>::all(shared().await.client().unwrap());
    let mut events = namespaces.watch(&WatchParams::default(), "0").await.unwrap().boxed();
    let event = soon(events.try_next()).await.unwrap();
    assert!(matches!(event, Some(WatchEvent::Added(_))), "{event:?}");
}

#[tokio::test]
async fn a_deleted_namespace_goes_with_its_pods() {
    let client = namespace(shared().await, "doomed").await;
    let deployments = create::<Deployment>(&client, workload("web", "web:1")).await;
    until(&deployments, "web", |web| web["status"]["availableReplicas"] == 1).await;
    let namespaces = Api::<Namespace>::all(client);
    namespaces.delete("doomed", &DeleteParams::default()).await.unwrap();
    until_gone(&namespaces, "doomed").await;
}

#[tokio::test]
async fn a_restart_keeps_the_data_and_drop_leaves_nothing() {
    let sandbox = Sandbox::start_with(Options::default().without_admission_webhooks()).await.unwrap();
    let webhook = json!({
        "metadata": { "name": "unserved" },
        "webhooks": [{
            "name": "unserved.parrel.dev",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "failurePolicy": "Fail",
            "clientConfig": { "service": { "namespace": "default", "name": "absent" } },
            "rules": [{ "apiGroups": ["*"], "apiVersions": ["*"], "resources": ["*"], "operations": ["CREATE"] }],
        }],
    });
    let webhooks = Api::<ValidatingWebhookConfiguration>::all(sandbox.client().unwrap());
    webhooks.create(&PostParams::default(), &serde_json::from_value(webhook).unwrap()).await.unwrap();
    let user = sandbox.user().unwrap();
    let maps = Api::<ConfigMap>::default_namespaced(user.client().unwrap());
    let _watch = maps.watch(&WatchParams::default(), "0").await.unwrap();
    assert_eq!(user.open_watches().await.unwrap().len(), 1);

    // With the watch cache on, this restarts the API server.
    check_compaction_expires_watches(&sandbox).await;

    assert_eq!(user.requests().await.unwrap()[0].stage, Stage::Interrupted);
    until(&webhooks, "unserved", |_| true).await;
    let deployments = create::<Deployment>(&user.client().unwrap(), workload("web", "web:1")).await;
    assert_eq!(user.writes().await.unwrap().len(), 1, "auditing goes on");
    until(&deployments, "web", |web| web["status"]["availableReplicas"] == 1).await;

    let dir = sandbox.dir().to_owned();
    drop(sandbox);
    assert_eq!((processes_of(&dir), dir.exists()), (Vec::new(), false));
}

/// A wrapper that fails once, as the program does when it loses the race for its port.
fn lose_the_port_once(dir: &Path, name: &str, program: &Path) -> std::path::PathBuf {
    let wrapper = dir.join(name);
    let lose = "[ -e \"$0.lost\" ] || { : > \"$0.lost\"; echo 'bind: address already in use'; exit 1; }";
    script(&wrapper, &format!("{lose}\nexec '{}' \"$@\"", program.display()));
    wrapper
}

#[tokio::test]
async fn a_lost_port_is_retried_and_compaction_needs_no_restart_without_the_cache() {
    let wrappers = tempfile::tempdir().unwrap();
    let mut binaries = Binaries::resolve().await.unwrap();
    binaries.etcd = lose_the_port_once(wrappers.path(), "etcd", &binaries.etcd);
    binaries.api_server = lose_the_port_once(wrappers.path(), "api", &binaries.api_server);
    let sandbox =
        Sandbox::start_with(Options::default().binaries(binaries).without_watch_cache()).await.unwrap();
    assert!(wrappers.path().join("etcd.lost").exists() && wrappers.path().join("api.lost").exists());

    let before = processes_of(sandbox.dir());
    assert!(before.len() >= 3, "{before:?}");
    check_compaction_expires_watches(&sandbox).await;
    assert_eq!(processes_of(sandbox.dir()), before);
}

#[tokio::test]
async fn a_failed_start_shows_the_log_and_leaves_nothing() {
    let wrappers = tempfile::tempdir().unwrap();
    let mut binaries = Binaries::resolve().await.unwrap();
    let wrapper = wrappers.path().join("etcd");
    script(&wrapper, &format!("dirname \"$2\" > \"$0.dir\"\nexec '{}' \"$@\"", binaries.etcd.display()));
    binaries.etcd = wrapper;

    let options = Options::default().binaries(binaries).api_server_flag("--no-such-flag=1");
    let error = Sandbox::start_with(options).await.unwrap_err().to_string();
    assert!(error.starts_with("kube-apiserver stopped while starting"), "{error}");
    assert!(error.contains("unknown flag: --no-such-flag"), "{error}");

    let dir = fs::read_to_string(wrappers.path().join("etcd.dir")).unwrap();
    let dir = Path::new(dir.trim());
    assert_eq!((processes_of(dir), dir.exists()), (Vec::new(), false));
}

#[tokio::test]
async fn a_client_outside_a_runtime_is_an_error() {
    let sandbox = shared().await;
    let error = std::thread::spawn(|| sandbox.client().err()).join().unwrap().unwrap();
    assert!(error.to_string().contains("Tokio runtime"), "{error}");
}
