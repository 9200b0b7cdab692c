//! `KnativeServing`: samples, dependencies, upgrades and sources.

use std::{
    io::Read,
    path::Path,
    process::Command,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use parrel_sandbox::{Fate, Options, PodMatch};
use serde_json::{Value, json};

use crate::harness::{
    Ref, Test, assert_has, condition, container, is_exhaustive, message, objects, read, shared, uid, web,
};

const NAMESPACE: &str = "knative-serving";

async fn own_cluster() -> Test {
    let test = Test::alone(Options::default().without_admission_webhooks()).await.only("knativeserving");
    test.create("{apiVersion: v1, kind: Namespace, metadata: {name: knative-serving}}").await;
    test
}

pub async fn with_mirror() -> Option<Test> {
    let mirror = shared("upstream")?;
    Some(own_cluster().await.with_flags(&["--mirror", mirror.to_str().unwrap()]))
}

pub async fn install_istio_crds(test: &Test) {
    let chart = std::fs::File::open(shared("upstream/istio/1.30.3/base-1.30.3.tgz").unwrap()).unwrap();
    let mut archive = tar::Archive::new(flate2::read::GzDecoder::new(chart));
    let mut file = archive
        .entries()
        .unwrap()
        .map(Result::unwrap)
        .find(|file| file.path().unwrap().ends_with("crd-all.gen.yaml"))
        .unwrap();
    let mut crds = String::new();
    file.read_to_string(&mut crds).unwrap();
    test.create(&crds).await;
}

fn with_kourier(mut spec: Value) -> Value {
    spec["ingress"] = json!({"kourier": {"enabled": true}});
    let metadata = json!({"name": NAMESPACE, "namespace": NAMESPACE});
    json!({"apiVersion": "operator.knative.dev/v1beta1", "kind": "KnativeServing", "metadata": metadata, "spec": spec})
}

async fn running_version(test: &Test) -> Value {
    test.get(&test.at_in(NAMESPACE, "Deployment", "controller")).await["metadata"]["labels"]["app.kubernetes.io/version"].clone()
}

#[tokio::test]
async fn the_samples_apply_unchanged_and_wait_for_istio() {
    let (Some(samples), Some(test)) = (shared("samples/knative-serving"), with_mirror().await) else {
        return;
    };
    let mut test = test.started().await;
    let submit =
        async |test: &Test, file: &str| test.submit(objects(&read(samples.join(file))).pop().unwrap()).await;

    let mark = test.mark().await;
    let serving = submit(&test, "multicluster-example.yaml").await;
    assert_has(
        &test.stalled(&serving, "MulticlusterDisabled").await,
        &["spec.clusterProfileRef", "its own cluster"],
    );
    assert_eq!(condition(&test.get(&serving).await, "TargetClusterResolved")["status"], "False");

    submit(&test, "operator_v1beta1_knativeserving.yaml").await;
    test.stalled(&serving, "DependencyMissing").await;
    let dependencies = condition(&test.get(&serving).await, "DependenciesInstalled").clone();
    assert_eq!(dependencies["status"], "False");
    assert_has(
        dependencies["message"].as_str().unwrap(),
        &["please install istio or disable the istio ingress plugin"],
    );
    assert_eq!(test.object_writes_since(mark).await, [""; 0]);

    test.sandbox.node().set_fate(PodMatch::any().label("app", "activator"), Fate::Hold);
    install_istio_crds(&test).await;
    test.until(&serving, |it| {
        condition(it, "DeploymentsAvailable")["message"] == "Waiting on deployments: activator"
    })
    .await;
    assert_eq!(
        test.list(&test.at_in(NAMESPACE, "Job", "").collection).await.len(),
        0,
        "the Jobs wait for the rollout"
    );
    test.sandbox.node().set_fate(PodMatch::any(), Fate::Run);
    test.ready(&serving).await;

    for file in ["operator_v1alpha1_knativeserving.yaml", "readme-v1alpha1-example.yaml"] {
        test.ready(&submit(&test, file).await).await;
    }
    assert_eq!(
        test.get(&test.at_in(NAMESPACE, "ConfigMap", "config-logging"))
            .await
            .pointer("/data/loglevel.controller"),
        Some(&json!("debug"))
    );
    let table = Command::new(test.sandbox.kubectl())
        .env("KUBECONFIG", test.sandbox.kubeconfig())
        .args(["get", "knativeserving", "-n", NAMESPACE])
        .output();
    let table =
        String::from_utf8(table.unwrap().stdout).unwrap().split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(table.starts_with("NAME VERSION READY REASON AGE knative-serving 1.23.0 True"), "{table}");
    test.assert_quiet().await;

    let mut second = with_kourier(json!({}));
    second["metadata"]["namespace"] = test.name.clone().into();
    assert_has(
        &test.stalled(&test.submit(second).await, "OwnershipConflict").await,
        &["belongs to KnativeServing knative-serving/"],
    );
}

#[tokio::test]
async fn every_ingress_and_the_guard_install_and_are_pruned() {
    let (Some(crds), Some(test)) = (shared("upstream/crds"), with_mirror().await) else { return };
    let test = test.started().await;
    install_istio_crds(&test).await;
    test.create(&read(crds.join("gateway.networking.k8s.io_httproutes.yaml"))).await;
    for (kind, plural) in
        [("HTTPProxy", "httpproxies"), ("TLSCertificateDelegation", "tlscertificatedelegations")]
    {
        // Contour's own are templates of a chart, so these stand in for them.
        test.create(&format!(
            "{{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {{name: {plural}.projectcontour.io}},
              spec: {{group: projectcontour.io, scope: Namespaced, names: {{kind: {kind}, plural: {plural}}}, versions: [{{name: v1,
                served: true, storage: true, schema: {{openAPIV3Schema: {{type: object, x-kubernetes-preserve-unknown-fields: true}}}}}}]}}}}"
        ))
        .await;
    }
    let mut resource = with_kourier(json!({"security": {"securityGuard": {"enabled": true}}}));
    let server = json!({"hosts": ["*"], "port": {"name": "https", "number": 443, "protocol": "HTTPS", "target_port": 8443},
                        "tls": {"mode": "SIMPLE", "credentialName": "a", "minProtocolVersion": 3}});
    let on = json!({"enabled": true});
    resource["spec"]["ingress"] = json!({"istio": {"enabled": true, "knative-ingress-gateway": {"servers": [server]}}, "contour": on, "kourier": on, "gateway-api": on});
    let serving = test.submit(resource).await;
    assert_eq!(test.ready(&serving).await["status"].get("warnings"), None);
    let deployments = async || test.list(&test.at_in(NAMESPACE, "Deployment", "").collection).await.len();
    assert_eq!(deployments().await, 5 + 2 + 1 + 2 + 2 + 1);

    test.submit(with_kourier(json!({}))).await;
    test.ready(&serving).await;
    assert_eq!(deployments().await, 5 + 2);
}

#[tokio::test]
async fn one_edit_walks_each_minor_waiting_for_its_jobs_though_killed_on_the_way() {
    let Some(test) = with_mirror().await else { return };
    let mut test = test.behind_proxy().started().await;
    let serving = test.submit(with_kourier(json!({"version": "1.20.3"}))).await;
    test.ready(&serving).await;
    test.submit(with_kourier(json!({}))).await;
    test.restart().await;
    assert_eq!(test.ready(&serving).await["status"]["version"], "1.20.3", "nothing is upgraded unasked");

    let migration = PodMatch::any()
        .label("app", "storage-version-migration-serving")
        .label("app.kubernetes.io/version", "1.21.3");
    test.sandbox.node().set_fate(migration.clone(), Fate::Hold);
    let mark = test.mark().await;
    test.submit(with_kourier(json!({"version": "1.23.0"}))).await;
    let is_migrating = |it: &Value| {
        message(it).starts_with("Job knative-serving/storage-version-migration-serving-serving-1.21.3")
    };
    test.until(&serving, is_migrating).await;
    test.restart().await;
    test.operator().idle().await;
    assert_eq!(
        (&test.until(&serving, is_migrating).await["status"]["version"], &running_version(&test).await),
        (&json!("1.20.3"), &json!("1.21.3"))
    );

    test.sandbox.node().set_fate(migration, Fate::Run);
    let (writes_between_kills, mut kills) = (if is_exhaustive() { 7 } else { 45 }, 0);
    while crate::crashes::crash_during(&mut test, writes_between_kills, async |test| {
        drop(test.ready(&serving).await);
    })
    .await
    {
        test.restart().await;
        kills += 1;
    }
    test.restart().await;
    assert_eq!(
        (&test.ready(&serving).await["status"]["version"], &running_version(&test).await),
        (&json!("1.23.0"), &json!("1.23.0"))
    );
    assert!(kills >= 2);
    let requests = test.requests_since(mark).await;
    let created = requests
        .iter()
        .filter(|it| it.is_write() && it.code == Some(201) && it.name.starts_with("storage-version"));
    assert_eq!(
        created.map(|job| job.name.rsplit('-').next().unwrap()).collect::<Vec<_>>(),
        ["1.21.3", "1.22.1", "1.23.0"]
    );

    test.uninstall(&serving).await;
    let mut left = Vec::new();
    for object in objects(&read(shared("golden/knative/plain/objects.yaml").unwrap())) {
        let ours =
            test.list(&format!("{}?labelSelector=parrel.dev/owner", test.ref_of(&object).collection)).await;
        left.extend((!ours.is_empty()).then(|| object["kind"].clone()));
    }
    left.dedup();
    assert_eq!(left, ["CustomResourceDefinition", "Namespace"]);
}

#[tokio::test]
async fn a_walk_that_cannot_end_is_refused_and_a_failed_migration_stops_one() {
    let Some(test) = with_mirror().await else { return };
    let test = test.started().await;
    let serving = test.submit(with_kourier(json!({"version": "1.21"}))).await;
    test.ready(&serving).await;
    let mark = test.mark().await;
    test.submit(with_kourier(json!({"version": "1.25.0"}))).await;
    assert_has(
        &test.stalled(&serving, "SourceMissing").await,
        &["1.22.1, then 1.23.0, then 1.24.0, then 1.25.0", "serving 1.24.0"],
    );
    test.submit(with_kourier(json!({"version": "2.0.0"}))).await;
    test.stalled(&serving, "VersionNotEligible").await;
    assert_eq!(condition(&test.get(&serving).await, "VersionMigrationEligible")["status"], "False");
    assert_eq!(test.object_writes_since(mark).await, [""; 0]);

    test.sandbox.node().set_fate(PodMatch::any().image("/migrate"), Fate::Fail);
    test.annotate(&serving, "timeout", "10s").await;
    test.submit(with_kourier(json!({"version": "1.23.0"}))).await;
    let is_stopped = |it: &Value| {
        condition(it, "Stalled")["status"] == "True"
            && message(it).contains("migration-serving-serving-1.22.1")
    };
    assert_eq!(test.until(&serving, is_stopped).await["status"]["version"], "1.21.3");
    assert_eq!(running_version(&test).await, "1.22.1", "it neither goes on nor goes back");
}

/// Serves the mirror in the layout of Knative's bucket, while `online`.
pub fn bucket(mirror: &Path, online: Arc<AtomicBool>) -> String {
    let mirror = mirror.to_owned();
    web::serve(move |path| {
        let (directory, name) = match path.split('/').collect::<Vec<_>>()[..] {
            _ if !online.load(Ordering::SeqCst) => return web::Reply::HangUp,
            ["serving", "previous", "v1.20.3", name] => ("knative-serving/1.20.3", name),
            ["net-kourier", "previous", "v1.20.1", name] => ("ingress/1.20/kourier", name),
            _ => return web::Reply::NotFound,
        };
        let mut files = mirror.join(directory).read_dir().unwrap().map(|entry| entry.unwrap().path());
        files.find(|file| file.to_str().unwrap().ends_with(name)).map(|file| read(file).into_bytes()).into()
    })
}

#[tokio::test]
async fn one_setting_leaves_no_upstream_image_and_repair_needs_no_source() {
    let Some(mirror) = shared("upstream/knative") else { return };
    let (cache, online) = (tempfile::tempdir().unwrap(), Arc::new(AtomicBool::new(true)));
    let flags = [
        "--knative-releases",
        &bucket(&mirror, online.clone()),
        "--cache-dir",
        cache.path().to_str().unwrap(),
    ];
    let mut test = own_cluster().await.with_flags(&flags).started().await;
    let spec = json!({"version": "1.20", "registry": {"default": "registry.example.com/knative/${NAME}"}});
    let serving = test.submit(with_kourier(spec)).await;
    assert_has(
        &test.ready(&serving).await["status"]["manifests"].to_string(),
        &["/serving/previous/v1.20.3", "/net-kourier/previous/v1.20.1"],
    );

    let mut live = test
        .list(&Ref::new("caching.internal.knative.dev/v1alpha1", "Image", NAMESPACE, "").collection)
        .await;
    for kind in ["Deployment", "Job", "ConfigMap"] {
        live.extend(test.list(&test.at_in(NAMESPACE, kind, "").collection).await);
    }
    let everything = json!(live).to_string();
    assert!(!everything.contains("gcr.io/knative") && !everything.contains("docker.io/envoy"));
    let sidecar = test.get(&test.at_in(NAMESPACE, "ConfigMap", "config-deployment")).await["data"]["queue-sidecar-image"].clone();
    let digest =
        sidecar.as_str().unwrap().strip_prefix("registry.example.com/knative/queue@sha256:").unwrap();
    assert!(
        read(mirror.join("knative-serving/1.20.3/2-serving-core.yaml"))
            .contains(&format!("/queue@sha256:{digest}"))
    );

    // A version in full needs no listing.
    test.edit(&serving, json!({"spec": {"version": "1.20.3"}})).await;
    test.ready(&serving).await;
    online.store(false, Ordering::SeqCst);
    test.assert_quiet().await;
    std::fs::remove_dir_all(cache.path().join("downloads")).unwrap();
    test.restart().await;
    test.reason(&serving, "SourceUnavailable").await;
    let at = test.at_in(NAMESPACE, "Deployment", "activator");
    let before = test.get(&at).await;
    test.delete(&at).await;
    assert_eq!(container(&test.until(&at, |after| uid(after) != uid(&before)).await), container(&before));
    online.store(true, Ordering::SeqCst);
    test.ready(&serving).await;
}
