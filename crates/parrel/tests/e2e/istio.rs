//! Today's Istio: order, upgrades, revisions, adoption, and Knative on top of it.

use std::{collections::BTreeMap, fs, path::Path, process::Command};

use parrel_manifest::items;
use parrel_sandbox::{Fate, Options, PodMatch};
use serde_json::{Value, json};

use crate::{
    crashes::{crash_after, crash_during},
    fixtures::deployment,
    harness::{
        Ref, Test, assert_has, condition, container, eventually, expect_eq, helm, is_exhaustive, message,
        objects, read, repository, shared, uid, web,
    },
};

const SYSTEM: &str = "istio-system";
const TAG: &str = "istio-revision-tag-default";

/// Nothing serves Istio's webhooks, and every change stays in etcd for [`assert_safe_history`].
async fn cluster() -> Option<Test> {
    let mirror = shared("upstream")?;
    let options = Options::default().without_admission_webhooks().without_watch_cache();
    let test = Test::alone(options.api_server_flag("--etcd-compaction-interval=0")).await;
    Some(test.with_flags(&["--mirror", mirror.to_str().unwrap()]).behind_proxy().started().await)
}

fn istio(name: &str, spec: Value) -> Value {
    let mut istio = json!({"apiVersion": "operator.ccp.cisco.com/v1alpha1", "kind": "Istio", "metadata": {"name": name, "namespace": "default"}});
    istio["spec"] = spec;
    istio
}

fn with_gateway(version: &str, profile: &str, strategy: &str) -> Value {
    istio(
        "mesh",
        json!({"version": version, "profile": profile, "updateStrategy": strategy, "gateways": [{"name": "ingress", "namespace": "edge"}]}),
    )
}

fn version_of(workload: &Value) -> &str {
    workload["spec"]["template"]["metadata"]["labels"]["app.kubernetes.io/version"].as_str().unwrap()
}

fn is_rolled_out(workload: &Value) -> bool {
    let status = &workload["status"];
    let counts = match workload["kind"].as_str() {
        Some("DaemonSet") => ["desiredNumberScheduled", "updatedNumberScheduled", "numberAvailable"],
        _ => ["replicas", "updatedReplicas", "availableReplicas"],
    };
    status["observedGeneration"] == workload["metadata"]["generation"]
        && counts.iter().all(|count| status[count].as_i64() > Some(0) && status[count] == status[counts[0]])
}

/// Replays every change in etcd's order. No webhook ever names a missing Service, the tag moves only to a control
/// plane that is rolled out, and no workload changes before those that it needs. Returns each change of a version.
async fn assert_safe_history(test: &Test) -> Vec<String> {
    let kinds = [
        "Service",
        "Deployment",
        "DaemonSet",
        "MutatingWebhookConfiguration",
        "ValidatingWebhookConfiguration",
    ];
    let collections = kinds.map(|kind| test.at_in("-", kind, "").collection.replace("/namespaces/-", ""));
    let mut events = futures::future::join_all(collections.iter().map(|it| test.history(it))).await.concat();
    events.sort_by_key(|event| {
        event["object"]["metadata"]["resourceVersion"].as_str().unwrap().parse::<u64>().unwrap()
    });
    let (mut live, mut changes) = (BTreeMap::<(String, String), Value>::new(), Vec::new());
    let key =
        |kind: &Value, name: &Value| (kind.as_str().unwrap().to_owned(), name.as_str().unwrap().to_owned());
    for event in events {
        let (object, name) = (&event["object"], event["object"]["metadata"]["name"].as_str().unwrap());
        let at = key(&object["kind"], &object["metadata"]["name"]);
        let before =
            if event["type"] == "DELETED" { live.remove(&at) } else { live.insert(at, object.clone()) };
        for webhook in live.values().flat_map(|it| items(&it["webhooks"])) {
            assert!(
                live.contains_key(&key(&json!("Service"), &webhook["clientConfig"]["service"]["name"])),
                "at {name}: {webhook}"
            );
        }
        let service = &object["webhooks"][0]["clientConfig"]["service"]["name"];
        if [TAG, "istiod-default-validator"].contains(&name) && event["type"] != "DELETED" {
            assert!(
                is_rolled_out(&live[&key(&json!("Deployment"), service)]),
                "{name} moved to {service} too soon"
            );
        }
        let is_istio = object["metadata"]["labels"]["app.kubernetes.io/part-of"] == "istio"
            && object["spec"]["template"].is_object();
        if is_istio && before.is_none_or(|before| version_of(&before) != version_of(object)) {
            let order = ["istiod", "istio-cni", "ztunnel", "ingress"];
            let rank = |name: &str| order.iter().position(|start| name.starts_with(start));
            let earlier = live.iter().filter(|((_, other), it)| {
                it["spec"]["template"].is_object() && rank(other).is_some() && rank(other) < rank(name)
            });
            earlier
                .for_each(|((_, other), it)| assert!(is_rolled_out(it), "{name} did not wait for {other}"));
            changes.push(format!("{name} {}", version_of(object)));
        }
    }
    changes
}

/// From 1.28.10 to 1.30.3 by one edit, killed on the way, and then uninstalled.
async fn upgrade(profile: &str, from: &str, to: &str) -> Option<String> {
    let mut test = cluster().await?;
    let mesh = test.submit(with_gateway("1.28.10", profile, from)).await;
    assert_eq!(test.ready(&mesh).await["status"]["version"], "1.28.10");
    test.submit(with_gateway("1.30.3", profile, to)).await;
    let (writes, mut kills) = (if is_exhaustive() { 5 } else { 35 }, 0);
    test.restart().await;
    while crash_after(&mut test, writes, async |test| drop(test.ready(&mesh).await)).await {
        test.restart().await;
        kills += 1;
    }
    test.restart().await;
    let status = test.ready(&mesh).await["status"].clone();
    assert_eq!(
        (&status["active"], &status["version"], items(&status["revisions"]).len()),
        (&json!("IstioInstalledActive"), &json!("1.30.3"), 1)
    );
    assert!(kills > 0);
    assert_eq!(test.list(&test.at_in(SYSTEM, "Deployment", "").collection).await.len(), 1);
    assert_eq!(container(&test.get(&test.at_in("edge", "Deployment", "ingress")).await)["image"], "auto");
    test.assert_quiet().await;
    crash_during(&mut test, 9, async |test| test.uninstall(&mesh).await).await;
    test.restart().await;
    test.until_gone(&mesh).await;
    Some(assert_safe_history(&test).await.join(", "))
}

fn at_each_minor(workloads: impl Fn(&str) -> String) -> String {
    ["1.28.10", "1.29.6", "1.30.3"].map(workloads).join(", ")
}

#[tokio::test]
#[ignore = "make test-slow runs it; CI walks once with each strategy and once in each mode"]
async fn in_place_walks_each_minor_with_sidecars() {
    let Some(changes) = upgrade("default", "InPlace", "InPlace").await else { return };
    assert_eq!(changes, at_each_minor(|it| format!("istiod {it}, ingress {it}")));
}

#[tokio::test]
async fn in_place_walks_each_minor_in_ambient_mode() {
    let Some(changes) = upgrade("ambient", "InPlace", "InPlace").await else { return };
    assert_eq!(
        changes,
        at_each_minor(|it| format!("istiod {it}, istio-cni-node {it}, ztunnel {it}, ingress {it}"))
    );
}

#[tokio::test]
async fn a_canary_goes_two_minors_with_sidecars() {
    let Some(changes) = upgrade("default", "InPlace", "Canary").await else { return };
    assert_eq!(changes, "istiod 1.28.10, ingress 1.28.10, istiod-1-30-3 1.30.3, ingress 1.30.3");
}

#[tokio::test]
#[ignore = "make test-slow runs it; CI walks once with each strategy and once in each mode"]
async fn a_canary_walks_each_minor_in_ambient_mode() {
    let Some(changes) = upgrade("ambient", "Canary", "Canary").await else { return };
    let step = |it: &str| {
        format!("istiod-{} {it}, istio-cni-node {it}, ztunnel {it}, ingress {it}", it.replace('.', "-"))
    };
    assert_eq!(changes, at_each_minor(step));
}

/// Serves a mirror in the layout of Istio's repository.
pub fn chart_repository(mirror: &Path) -> String {
    let releases = mirror.join("istio");
    web::serve(move |file| {
        let version = file.rsplit('-').next().unwrap().trim_end_matches(".tgz");
        fs::read(releases.join(version).join(file)).ok().into()
    })
}

#[tokio::test]
async fn the_sample_is_downloaded_a_failed_step_goes_back_and_gateways_follow_the_proxys_image() {
    let Some(repository_url) = shared("upstream").map(|mirror| chart_repository(&mirror)) else { return };
    let cache = tempfile::tempdir().unwrap();
    let test = Test::alone(Options::default().without_admission_webhooks()).await;
    let flags = ["--istio-releases", &repository_url, "--cache-dir", cache.path().to_str().unwrap()];
    let test = test.with_flags(&flags).started().await;
    let sample = objects(&read(repository().join("config/samples/istio.yaml"))).remove(0);
    let mut resource = istio("mesh", sample["spec"].clone());
    resource["spec"]["version"] = "1.28.10".into();
    let mesh = test.submit(resource.clone()).await;
    test.ready(&mesh).await;
    let table = test.kubectl(&["get", "istio", "-n", "default"]);
    let table: Vec<_> = table.split_whitespace().collect();
    assert_eq!(table[..5], ["NAME", "AGE", "STATUS", "VERSION", "mesh"]);
    assert_eq!(table[6..], ["IstioInstalledActive", "1.28.10"]);

    let gateway = test.at_in(SYSTEM, "Deployment", "istio-ingressgateway");
    resource["spec"]["values"] = json!({"global": {"proxy": {"image": "patched"}}});
    test.submit(resource.clone()).await;
    test.ready(&mesh).await;
    let rolled = test.get(&gateway).await["spec"]["template"].take();
    assert_eq!(rolled["metadata"]["annotations"]["parrel.dev/proxy"], "patched");

    let next = PodMatch::any().label("app.kubernetes.io/version", "1.29.6");
    test.sandbox.node().set_fate(next, Fate::CrashLoopBackOff);
    resource["spec"]["version"] = "1.30.3".into();
    resource["metadata"]["annotations"] = json!({"parrel.dev/timeout": "20s"});
    test.submit(resource).await;
    assert_has(&test.stalled(&mesh, "RolledBack").await, &["istio-system/istiod"]);
    let status = test.get(&mesh).await["status"].take();
    assert_eq!((&status["active"], &status["version"]), (&json!("InstallationFailed"), &json!("1.28.10")));
    assert_eq!(version_of(&test.get(&test.at_in(SYSTEM, "Deployment", "istiod")).await), "1.28.10");
    assert_eq!(test.get(&gateway).await["spec"]["template"], rolled);
}

async fn tagged(test: &Test) -> Value {
    test.get(&test.at("MutatingWebhookConfiguration", TAG)).await["metadata"]["labels"]["istio.io/rev"]
        .clone()
}

/// Plays the injector, for as long as `work` goes on: each new Pod of the test's namespace gets the tag's revision.
async fn injecting<T>(test: &Test, work: impl Future<Output = T>) -> T {
    let inject = async {
        loop {
            for pod in test.list(&test.at("Pod", "").collection).await {
                if pod["metadata"]["annotations"]["istio.io/rev"].is_null() {
                    let patch = json!({"metadata": {"annotations": {"istio.io/rev": tagged(test).await}}});
                    let _ = test
                        .send(
                            http::Method::PATCH,
                            &test
                                .ref_of(
                                    &json!({"apiVersion": "v1", "kind": "Pod", "metadata": pod["metadata"]}),
                                )
                                .path(),
                            "application/merge-patch+json",
                            &patch,
                        )
                        .await;
                }
            }
            tokio::time::sleep(std::time::Duration::from_millis(50)).await;
        }
    };
    tokio::select! { done = work => done, () = inject => unreachable!() }
}

/// As `name workloads/namespaces [tags]`.
async fn until_revisions(test: &Test, mesh: &Ref, expected: &str) {
    let show = |it: &Value| {
        format!("{} {}/{} {}", it["name"], it["workloads"], it["namespaces"], it["tags"]).replace('"', "")
    };
    eventually(async || {
        let revisions: Vec<_> =
            items(&test.get(mesh).await["status"]["revisions"]).iter().map(show).collect();
        expect_eq(&revisions.join("; "), &expected.to_owned())
    })
    .await;
}

fn canary(version: &str, restart: bool) -> Value {
    istio(
        "mesh",
        json!({"version": version, "updateStrategy": "Canary", "restartWorkloads": restart, "restartBatchSize": 2}),
    )
}

#[tokio::test]
async fn the_tag_waits_for_a_ready_revision_and_one_in_use_stays() {
    let Some(test) = cluster().await else { return };
    let mesh = test.submit(canary("1.28.10", false)).await;
    test.ready(&mesh).await;
    test.create(&deployment("a", "app", "")).await;
    test.create("{apiVersion: v1, kind: Namespace, metadata: {name: pinned, labels: {istio.io/rev: 1-28-10}}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: outranked, labels: {istio.io/rev: 1-28-10, istio-injection: enabled}}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {name: prod, labels: {istio.io/tag: prod, istio.io/rev: 1-28-10}}}").await;
    injecting(&test, until_revisions(&test, &mesh, "1-28-10 1/1 [default,prod]")).await;

    let new = PodMatch::any().label("istio.io/rev", "1-30-3");
    test.sandbox.node().set_fate(new.clone(), Fate::Hold);
    test.submit(canary("1.30.3", false)).await;
    test.until(&mesh, |live| message(live).contains("istiod-1-30-3: ")).await;
    test.operator().idle().await;
    assert_eq!(tagged(&test).await, "1-28-10");
    test.sandbox.node().set_fate(new, Fate::Run);
    test.ready(&mesh).await;
    assert_eq!(tagged(&test).await, "1-30-3");

    let old = test.at_in(SYSTEM, "Deployment", "istiod-1-28-10");
    let users = [
        (test.at("MutatingWebhookConfiguration", "prod"), "1/1 [prod]"),
        (test.at("Deployment", "a"), "1/1 []"),
        (test.at("Namespace", "pinned"), "0/1 []"),
    ];
    for (user, usage) in users {
        until_revisions(&test, &mesh, &format!("1-30-3 0/0 [default]; 1-28-10 {usage}")).await;
        assert_eq!(version_of(&test.get(&old).await), "1.28.10");
        test.delete(&user).await;
    }
    test.until_gone(&old).await;
    test.ready(&mesh).await;
    assert_safe_history(&test).await;
}

#[tokio::test]
async fn workloads_are_restarted_in_batches_and_a_failure_goes_back() {
    let Some(mut test) = cluster().await else { return };
    let mesh = test.submit(canary("1.28.10", true)).await;
    test.ready(&mesh).await;
    let account = "{apiVersion: v1, kind: ServiceAccount, metadata: {name: c}}";
    test.create(account).await;
    for name in ["a", "b", "c", "d", "e"] {
        let own_account = if name == "c" { "serviceAccountName: c, containers" } else { "containers" };
        test.create(&deployment(name, "app", "").replace("containers", own_account)).await;
        test.until(&test.at("Deployment", name), is_rolled_out).await;
    }
    injecting(&test, until_revisions(&test, &mesh, "1-28-10 5/0 [default]")).await;
    let restarts = async |test: &Test, mark| {
        let requests = test.requests_since(mark).await;
        let mut names: Vec<_> = requests
            .iter()
            .filter(|it| it.is_write() && it.namespace == test.name)
            .map(|it| it.name.clone())
            .collect();
        names.chunks_mut(2).for_each(<[_]>::sort);
        names.concat()
    };

    // No new Pod of `c` can be made.
    test.delete(&test.at("ServiceAccount", "c")).await;
    let mark = test.mark().await;
    let mut resource = canary("1.30.3", true);
    resource["metadata"]["annotations"] = json!({"parrel.dev/timeout": "25s"});
    test.submit(resource).await;
    injecting(&test, test.reason(&mesh, "RollingBack")).await;
    test.create(account).await;
    let cause = injecting(&test, test.stalled(&mesh, "CanaryFailed")).await;
    assert_has(&cause, &["went back to revision 1-28-10", "/c: not healthy in time", "serviceaccount"]);
    injecting(&test, until_revisions(&test, &mesh, "1-28-10 5/0 [default]")).await;
    assert_eq!((restarts(&test, mark).await, tagged(&test).await), ("abcdcdab".into(), "1-28-10".into()));
    test.until_gone(&test.at_in(SYSTEM, "Deployment", "istiod-1-30-3")).await;
    test.stalled(&mesh, "CanaryFailed").await;
    test.assert_quiet().await;

    let mark = test.mark().await;
    test.annotate(&mesh, "reconcile", "again").await;
    injecting(&test, test.reason(&mesh, "Restarting")).await;
    test.restart().await;
    injecting(&test, until_revisions(&test, &mesh, "1-30-3 5/0 [default]")).await;
    assert_eq!(
        (test.ready(&mesh).await["status"]["version"].clone(), restarts(&test, mark).await),
        ("1.30.3".into(), "abcde".into())
    );
    assert_safe_history(&test).await;
}

#[tokio::test]
async fn helms_istio_is_adopted_when_asked_and_a_second_resource_is_refused_by_name() {
    let (Some(helm), Some(test)) = (helm(), cluster().await) else { return };
    let (user, home) = (test.sandbox.user().unwrap(), tempfile::tempdir().unwrap());
    let releases = [
        ("base", "crds", SYSTEM),
        ("istiod", "pilot", SYSTEM),
        ("cni", "agent", SYSTEM),
        ("ztunnel", "ztunnel", SYSTEM),
        ("gateway", "ingress", "edge"),
    ];
    for (chart, release, namespace) in releases {
        let mut command = Command::new(&helm);
        command
            .args(["install", release])
            .arg(shared(&format!("upstream/istio/1.29.6/{chart}-1.29.6.tgz")).unwrap());
        command.args(["--set=profile=ambient", "--create-namespace", "-n", namespace]).env_clear();
        command.env("HOME", home.path()).env("KUBECONFIG", user.kubeconfig());
        let output = tokio::task::spawn_blocking(move || command.output().unwrap()).await.unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }
    let workloads = async || {
        let all = [test.list("/apis/apps/v1/deployments").await, test.list("/apis/apps/v1/daemonsets").await]
            .concat();
        all.iter().map(|it| (uid(it).clone(), it["spec"]["template"].clone())).collect::<Vec<_>>()
    };
    let (before, mark) = (workloads().await, test.mark().await);
    let mesh = test.submit(with_gateway("1.29.6", "ambient", "InPlace")).await;
    assert_has(&test.stalled(&mesh, "OwnershipConflict").await, &["parrel.dev/adopt"]);
    assert_eq!(test.object_writes_since(mark).await, [""; 0]);
    test.annotate(&mesh, "adopt", "true").await;
    test.ready(&mesh).await;
    assert_eq!((before.len(), workloads().await), (4, before));

    let mark = test.mark().await;
    let mut second = istio("second", json!({"version": "1.30.3", "namespace": "elsewhere"}));
    second["metadata"]["annotations"] = json!({"parrel.dev/adopt": "true"});
    let second = test.submit(second).await;
    assert_has(&test.stalled(&second, "OwnershipConflict").await, &["belongs to Istio default/mesh"]);
    test.uninstall(&second).await;
    assert_eq!(test.object_writes_since(mark).await, [""; 0]);
}

fn serving(test: &Test) -> Value {
    json!({"apiVersion": "operator.knative.dev/v1beta1", "kind": "KnativeServing", "metadata": {"name": "serving", "namespace": test.name}})
}

#[tokio::test]
async fn knative_is_ready_on_an_istio_whichever_is_applied_first() {
    let Some(test) = cluster().await else { return };
    let knative = test.submit(serving(&test)).await;
    test.stalled(&knative, "DependencyMissing").await;
    test.ready(&test.submit(istio("mesh", json!({"version": "1.30.3"}))).await).await;
    test.ready(&knative).await;

    let Some(test) = cluster().await else { return };
    test.ready(&test.submit(istio("mesh", json!({"version": "1.30.3"}))).await).await;
    let mut asking = serving(&test);
    asking["metadata"]["annotations"] = json!({"parrel.dev/install-istio": "true"});
    assert_eq!(test.ready(&test.submit(asking).await).await["status"].get("warnings"), None);
    assert_eq!(test.list("/apis/operator.ccp.cisco.com/v1alpha1/istios").await.len(), 1);
}

#[tokio::test]
async fn on_openshift_knative_gets_an_istio_of_its_own() {
    let Some(mut test) = cluster().await else { return };
    test.create(&read(shared("upstream/crds/route.openshift.io_routes.yaml").unwrap())).await;
    test.create("{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: network-attachment-definitions.k8s.cni.cncf.io},
      spec: {group: k8s.cni.cncf.io, scope: Namespaced, names: {kind: NetworkAttachmentDefinition, plural: network-attachment-definitions},
      versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}").await;
    let knative = test.submit(serving(&test)).await;
    test.ready(&knative).await;
    let own = Ref::new("operator.ccp.cisco.com/v1alpha1", "Istio", &test.name, "serving");
    assert_eq!(condition(&test.get(&own).await, "Ready")["status"], "True");
    test.get(&test.at_in("kube-system", "DaemonSet", "istio-cni-node")).await;
    test.get(&test.at_in(SYSTEM, "Deployment", "istio-ingressgateway")).await;
    test.get(&Ref::new("networking.istio.io/v1", "Gateway", &test.name, "knative-ingress-gateway")).await;
    test.assert_quiet().await;
    test.uninstall(&knative).await;
    assert_eq!((test.find(&own).await, test.list("/apis/apps/v1/deployments").await), (None, vec![]));
}

/// The copies beside the repository name Docker Hub. The charts that Istio published do not.
#[test]
fn no_image_comes_from_a_hub_that_is_retired_unless_the_spec_names_it() {
    let (Some(upstream), mirror) = (shared("upstream/istio/1.30.3"), tempfile::tempdir().unwrap()) else {
        return;
    };
    let (retired, release) = ("registry.istio.io/release", mirror.path().join("istio/1.30.3"));
    fs::create_dir_all(&release).unwrap();
    for chart in ["base", "istiod", "cni", "ztunnel", "gateway"].map(|name| format!("{name}-1.30.3.tgz")) {
        let mut files =
            tar::Archive::new(flate2::read::GzDecoder::new(fs::File::open(upstream.join(&chart)).unwrap()));
        let files =
            files.entries().unwrap().map(Result::unwrap).filter(|it| it.header().entry_type().is_file());
        let restamped = |file: tar::Entry<_>| {
            let path = file.path().unwrap().to_str().unwrap().to_owned();
            (path, std::io::read_to_string(file).unwrap().replace("docker.io/istio", retired))
        };
        let files: Vec<_> = files.map(restamped).collect();
        let files: Vec<_> = files.iter().map(|(path, text)| (path.as_str(), text.as_str())).collect();
        fs::write(release.join(chart), crate::fixtures::archive(&files)).unwrap();
    }
    for (values, hub) in
        [(json!({}), "docker.io/istio"), (json!({"global": {"hub": "example.com/a"}}), "example.com/a")]
    {
        let mesh = istio("mesh", json!({"version": "1.30.3", "profile": "ambient", "values": values}));
        let mut render = crate::harness::parrel();
        render.args(["render", "-f", "-", "--mirror"]).arg(mirror.path());
        let rendered = crate::harness::run(&mut render, &mesh.to_string()).unwrap();
        assert_has(
            &rendered,
            &["pilot", "install-cni", "ztunnel"]
                .map(|it| format!("{hub}/{it}:1.30.3"))
                .each_ref()
                .map(String::as_str),
        );
        assert_eq!(rendered.lines().find(|line| line.contains(retired)), None);
    }
}
