//! `CoreDNS`: samples, channels, upgrades and adoption.

use std::{
    fs,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use parrel_sandbox::{Fate, Options, PodMatch};
use serde_json::{Value, json};

use crate::harness::{
    Ref, Test, assert_has, container, objects, parrel, read, repository, run, shared, uid, web,
};

pub const SYSTEM: &str = "kube-system";

/// As kubeadm wrote it for 1.3.1, with a site's own changes.
pub const OLD_COREFILE: &str = "# the site's own
.:53 {
    errors
    health
    kubernetes cluster.local in-addr.arpa ip6.arpa {
       pods insecure
       upstream
       resyncperiod 5m
       fallthrough in-addr.arpa ip6.arpa
    }
    hosts {
       192.0.2.7 printer.example
       fallthrough
    }
    prometheus :9153
    proxy corp.example 192.0.2.53
    proxy . /etc/resolv.conf
    cache 30
}
";

pub fn resource(mut spec: Value) -> Value {
    spec.as_object_mut().unwrap().retain(|_, field| !field.is_null());
    let mut resource = json!({"apiVersion": "addons.x-k8s.io/v1alpha1", "kind": "CoreDNS", "metadata": {"name": "dns", "namespace": SYSTEM}});
    resource["spec"] = spec;
    resource
}

fn deployment(test: &Test) -> Ref {
    test.at_in(SYSTEM, "Deployment", "coredns")
}

fn service(test: &Test) -> Ref {
    test.at_in(SYSTEM, "Service", "kube-dns")
}

/// The image, and the Corefile that is mounted with it.
pub async fn running(test: &Test) -> (String, String) {
    let live = test.get(&deployment(test)).await;
    let name = live["spec"]["template"]["spec"]["volumes"][0]["configMap"]["name"].as_str().unwrap();
    let config_map = test.get(&test.at_in(SYSTEM, "ConfigMap", name)).await;
    [&container(&live)["image"], &config_map["data"]["Corefile"]]
        .map(|it| it.as_str().unwrap().to_owned())
        .into()
}

async fn count_corefiles(test: &Test) -> usize {
    let all = test.list(&test.at_in(SYSTEM, "ConfigMap", "").collection).await;
    all.iter().filter(|it| it["data"]["Corefile"].is_string()).count()
}

/// The samples name an address in this range. Nothing here makes the API server dial a Service.
fn usual_range() -> Options {
    Options::default().without_admission_webhooks().api_server_flag("--service-cluster-ip-range=10.96.0.0/16")
}

#[tokio::test]
async fn the_samples_apply_unchanged_but_for_the_one_that_lacks_ready() {
    let Some(samples) = shared("samples/coredns") else { return };
    let test = Test::alone(usual_range()).await.only("coredns");
    test.create(&read(samples.join("crd/addons.x-k8s.io_coredns.yaml"))).await;
    let mut test = test.started().await;
    let sample = |name: &str| objects(&read(samples.join(name))).remove(0);
    for (name, version) in [
        ("simple-stable.in.yaml", "1.14.7"),
        ("patches-stable.in.yaml", "1.14.7"),
        ("addons_v1alpha1_coredns.yaml", "1.8.4"),
    ] {
        let status = test.ready(&test.submit(sample(name)).await).await["status"].take();
        assert_eq!(
            [&status["healthy"], &status["errors"], &status["version"]],
            [&json!(true), &Value::Null, &json!(version)]
        );
        assert_eq!(test.get(&service(&test)).await["spec"]["clusterIP"], "10.96.0.10");
    }
    let mark = test.mark().await;
    let dns = test.submit(sample("readme-example.yaml")).await;
    let cause = "spec.corefile: it lacks the ready plugin, which the readiness probe needs";
    assert_eq!(test.stalled(&dns, "InvalidCorefile").await, cause);
    let status = test.get(&dns).await["status"].take();
    assert_eq!((&status["healthy"], &status["errors"]), (&json!(false), &json!([cause])));

    let second = test.submit(resource(json!({}))).await;
    assert_has(
        &test.stalled(&second, "OwnershipConflict").await,
        &["belongs to CoreDNS kube-system/coredns-operator"],
    );
    assert_eq!(test.object_writes_since(mark).await, [""; 0]);
    test.uninstall(&second).await;
    test.assert_quiet().await;
    test.uninstall(&dns).await;
    for object in [deployment(&test), service(&test), test.at("ClusterRole", "system:coredns")] {
        assert_eq!(test.find(&object).await, None);
    }
    assert_eq!(count_corefiles(&test).await, 0);
}

#[test]
fn the_upstream_channel_gives_the_originals_renderings_from_a_directory_and_from_a_server() {
    let (Some(samples), Some(channels)) = (shared("samples/coredns"), shared("upstream/coredns/channels"))
    else {
        return;
    };
    let (served, cache) = (channels.clone(), tempfile::tempdir().unwrap());
    let url = web::serve(move |path| fs::read(served.join(path)).ok().into());
    let sorted = |printed: &str| {
        let mut all = objects(printed);
        for metadata in all.iter_mut().map(|object| object["metadata"].as_object_mut().unwrap()) {
            for marks in metadata.values_mut().filter_map(Value::as_object_mut) {
                marks.retain(|key, _| !key.starts_with("parrel.dev/"));
            }
            metadata.retain(|_, field| *field != json!({}));
        }
        all.sort_by_key(|object| object["kind"].to_string());
        all
    };
    for (name, root) in ["simple-stable", "patches-stable"]
        .iter()
        .flat_map(|it| [(it, channels.to_str().unwrap()), (it, &url)])
    {
        let mut command = parrel();
        command.current_dir(&samples).args(["render", "--channel", root, "-f", &format!("{name}.in.yaml")]);
        command.args(["--facts", "expected/starting-state.yaml", "--cache-dir"]).arg(cache.path());
        let expected = read(samples.join(format!("expected/{name}.out.yaml")));
        assert_eq!(sorted(&run(&mut command, "").unwrap()), sorted(&expected), "{name} from {root}");
    }
}

#[tokio::test]
async fn an_address_outside_the_range_stalls_and_another_within_it_replaces_the_service() {
    let mut test = Test::alone(Options::default()).await.only("coredns").started().await;
    let outside = resource(json!({"dnsIP": "10.96.0.10"}));
    let (mark, dns) = (test.mark().await, test.submit(outside.clone()).await);
    let refusal = ["Service kube-system/kube-dns", "10.96.0.10", "range"];
    assert_has(&test.stalled(&dns, "InvalidManifest").await, &refusal);
    assert_eq!(test.object_writes_since(mark).await, [""; 0]);

    test.ready(&test.submit(resource(json!({}))).await).await;
    assert_eq!(test.get(&service(&test)).await["spec"]["clusterIP"], "127.96.0.10");
    let mark = test.mark().await;
    test.submit(outside).await;
    assert_has(&test.stalled(&dns, "InvalidManifest").await, &refusal);
    test.submit(resource(json!({"dnsIP": "127.96.0.1"}))).await;
    assert_has(&test.stalled(&dns, "Refused").await, &["Service default/kubernetes has 127.96.0.1"]);
    test.ready(&test.submit(resource(json!({"dnsIP": "127.96.0.53"}))).await).await;
    assert_eq!(
        test.object_writes_since(mark).await,
        ["patch services/kube-dns", "delete services/kube-dns", "patch services/kube-dns"]
    );
    test.ready(&test.submit(resource(json!({}))).await).await;
    assert_eq!(test.get(&service(&test)).await["spec"]["clusterIP"], "127.96.0.53");
    test.assert_quiet().await;
}

#[tokio::test]
async fn releases_follow_one_another_and_leave_no_old_config_map() {
    let mut test = Test::alone(Options::default()).await.only("coredns").started().await;
    let own_sample = objects(&read(repository().join("config/samples/coredns.yaml"))).remove(0);
    for corefile in [None, Some(OLD_COREFILE)] {
        let mut dns = None;
        for version in [Some("1.3.1"), Some("1.6.7"), Some("1.6.9"), None] {
            let mut next = resource(json!({"version": version, "corefile": corefile}));
            if corefile.is_some() {
                next["metadata"] = own_sample["metadata"].clone();
            }
            test.ready(dns.insert(test.submit(next).await)).await;
            let (image, printed) = running(&test).await;
            assert!(image.ends_with(version.unwrap_or("1.14.7")), "{image}");
            assert_eq!(
                (printed.contains("ready"), count_corefiles(&test).await),
                (version != Some("1.3.1"), 1)
            );
        }
        test.assert_quiet().await;
        test.uninstall(&dns.unwrap()).await;
    }
    // The sample says `Orphan`.
    assert_has(&running(&test).await.1, &["# the site's own", "forward . /etc/resolv.conf"]);
}

const KUBEADM: &str = "
{apiVersion: v1, kind: ServiceAccount, metadata: {name: coredns, namespace: kube-system}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: 'system:coredns'}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: coredns, namespace: kube-system}, data: {Corefile: COREFILE}}
---
{apiVersion: v1, kind: Service, metadata: {name: kube-dns, namespace: kube-system},
  spec: {clusterIP: 127.96.0.77, selector: {k8s-app: kube-dns}, ports: [{name: dns, port: 53, protocol: UDP}]}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: coredns, namespace: kube-system},
  spec: {replicas: 2, selector: {matchLabels: {k8s-app: kube-dns}}, template: {metadata: {labels: {k8s-app: kube-dns}},
    spec: {containers: [{name: coredns, image: 'k8s.gcr.io/coredns:1.3.1'}],
      volumes: [{name: config-volume, configMap: {name: coredns}}]}}}}
";

#[tokio::test]
async fn kubeadms_corefile_and_address_are_kept_and_image_and_corefile_roll_together() {
    let mut test = Test::alone(Options::default()).await.only("coredns").started().await;
    let unknown = OLD_COREFILE.replace("cache 30", "home_made on");
    test.create_as("kubeadm", &KUBEADM.replace("COREFILE", &json!(unknown).to_string())).await;
    let (address, mark) = (test.get(&service(&test)).await, test.mark().await);
    let dns = test.submit(resource(json!({"version": "1.3.1"}))).await;
    assert_has(&test.stalled(&dns, "OwnershipConflict").await, &["parrel.dev/adopt"]);
    test.submit(resource(json!({"version": "1.3.1", "dnsIP": "127.96.0.10"}))).await;
    test.annotate(&dns, "adopt", "true").await;
    assert_has(&test.stalled(&dns, "InvalidManifest").await, &["clusterIP", "may not change"]);
    assert_eq!(test.object_writes_since(mark).await, [""; 0]);
    test.ready(&test.submit(resource(json!({"version": "1.3.1"}))).await).await;
    let before = running(&test).await;
    assert_eq!((&before.1, &test.get(&deployment(&test)).await["spec"]["replicas"]), (&unknown, &json!(2)));

    let mark = test.mark().await;
    test.submit(resource(json!({"corefile": unknown.replace("    }\n    hosts", "    hosts")}))).await;
    assert_has(&test.stalled(&dns, "InvalidCorefile").await, &["line 2: this { is never closed"]);
    assert_eq!(test.object_writes_since(mark).await, [""; 0]);

    test.sandbox.node().set_fate(PodMatch::any().image("1.8.4"), Fate::CrashLoopBackOff);
    test.annotate(&dns, "timeout", "10s").await;
    test.submit(resource(json!({"version": "1.8.4"}))).await;
    let unavailable = json!(["deployment (kube-system/coredns) does not meet condition: Available"]);
    test.until(&dns, |it| it["status"]["errors"] == unavailable && it["status"]["healthy"] == false).await;
    assert_eq!(test.get(&deployment(&test)).await["status"]["availableReplicas"], 2);
    test.stalled(&dns, "RolledBack").await;
    assert_eq!(running(&test).await, before);

    test.annotate(&dns, "timeout", "5m").await;
    test.ready(&test.submit(resource(json!({"dnsDomain": "new.test"}))).await).await;
    let (_, printed) = running(&test).await;
    assert_has(
        &printed,
        &["# the site's own", "printer.example", "home_made on", "\ncorp.example {", "kubernetes new.test "],
    );
    let after = test.get(&service(&test)).await;
    assert_eq!((uid(&after), &after["spec"]["clusterIP"]), (uid(&address), &json!("127.96.0.77")));
    test.assert_quiet().await;
}

#[tokio::test]
async fn the_originals_objects_are_inherited_and_repair_needs_no_source() {
    let Some(channels) = shared("upstream/coredns/channels") else { return };
    let (online, cache) = (Arc::new(AtomicBool::new(true)), tempfile::tempdir().unwrap());
    let is_online = online.clone();
    let url = web::serve(move |path| {
        if is_online.load(Ordering::SeqCst) {
            fs::read(channels.join(path)).ok().into()
        } else {
            web::Reply::HangUp
        }
    });
    let flags = ["--channel", &url, "--cache-dir", cache.path().to_str().unwrap()];
    let mut test = Test::alone(Options::default()).await.only("coredns").with_flags(&flags).started().await;
    test.kill();
    let dns = test.submit(resource(json!({}))).await;
    let owner = json!([{"apiVersion": "addons.x-k8s.io/v1alpha1", "kind": "CoreDNS", "name": "dns", "uid": uid(&test.get(&dns).await), "controller": true}]);
    for mut object in objects(&KUBEADM.replace("COREFILE", &json!(OLD_COREFILE).to_string())) {
        object["metadata"]["ownerReferences"] = owner.clone();
        test.create_object("manager", &object).await;
    }
    test.restart().await;
    assert_eq!(test.ready(&dns).await["status"]["version"], "1.8.4");
    assert_eq!(
        test.get(&test.at("ClusterRole", "system:coredns")).await["metadata"].get("ownerReferences"),
        None
    );

    online.store(false, Ordering::SeqCst);
    test.restart().await;
    test.reason(&dns, "SourceUnavailable").await;
    let before = running(&test).await;
    for object in [deployment(&test), service(&test)] {
        let old = test.get(&object).await;
        test.delete(&object).await;
        test.until(&object, |new| {
            uid(new) != uid(&old) && new["spec"]["clusterIP"] == old["spec"]["clusterIP"]
        })
        .await;
    }
    assert_eq!(running(&test).await, before);
}

#[tokio::test]
async fn an_ignored_object_is_left_alone_with_what_it_uses_and_a_patch_survives_the_server() {
    let mut test = Test::alone(Options::default()).await.only("coredns").started().await;
    let patch = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "coredns", "namespace": SYSTEM}, "spec": {"replicas": 2}});
    let dns = test.submit(resource(json!({"version": "1.6.7", "patches": [patch]}))).await;
    test.ready(&dns).await;
    assert_eq!(test.get(&deployment(&test)).await["spec"]["replicas"], 2);

    let (before, mark) = (running(&test).await, test.mark().await);
    let by_hand = json!({"metadata": {"annotations": {"addons.k8s.io/ignore": ""}}, "spec": {"replicas": 1}});
    test.edit(&deployment(&test), by_hand).await;
    test.until(&dns, |it| {
        it["status"]["warnings"].to_string().contains("Deployment kube-system/coredns is left alone")
    })
    .await;
    test.ready(&test.submit(resource(json!({"version": "1.8.4", "patches": [patch]}))).await).await;
    test.assert_quiet().await;
    assert!(
        test.object_writes_since(mark)
            .await
            .iter()
            .all(|it| !it.contains("deployments") && !it.contains("delete"))
    );
    assert_eq!(running(&test).await, before);

    test.edit(&deployment(&test), json!({"metadata": {"annotations": {"addons.k8s.io/ignore": null}}})).await;
    test.until(&deployment(&test), |it| it["spec"]["replicas"] == 2).await;
    test.until(&dns, |it| it["status"]["warnings"].is_null() && it["status"]["healthy"] == true).await;
    assert_eq!((running(&test).await.0.ends_with("1.8.4"), count_corefiles(&test).await), (true, 1));
}
