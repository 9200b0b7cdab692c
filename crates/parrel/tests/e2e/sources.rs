//! Add-ons from real servers. `parrel-source` has the tests of each protocol.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
};

use serde_json::{Value, json};

use crate::{
    fixtures::{archive, config_map, deployment},
    harness::{
        Ref, Test, assert_has, condition, eventually, expect_eq, message, objects, parrel, run, shared,
    },
    servers::{
        AUTH, Authority, Charts, Message, PASSWORD, PROXIED_HOST, Proxy, Registry, Repository, Server,
        SignatureLayout, Trouble, USERNAME, behind_password, files,
    },
};

const VERSION: &str = "{{ .Chart.Version }}";

/// Each version of the chart `app` makes a `ConfigMap` with its number.
fn publish(charts: &Charts, version: &str) -> PathBuf {
    let archive = charts.add("app", version, &[("templates/a.yaml", &config_map("a", VERSION))]);
    charts.index(&[]);
    archive
}

fn addon(name: &str, namespace: &str, authority: &Authority, mut source: Value) -> Value {
    source["caBundle"] = authority.pem.as_str().into();
    let spec = json!({"namespace": namespace, "interval": "1s", "source": source});
    json!({"apiVersion": "parrel.dev/v1alpha1", "kind": "ClusterAddon", "metadata": {"name": name}, "spec": spec})
}

async fn submit(test: &Test, authority: &Authority, source: Value) -> Ref {
    test.submit(addon(&test.name, &test.name, authority, source)).await
}

async fn until_key(test: &Test, name: &str, value: &str) {
    test.until(&test.at("ConfigMap", name), |it| it["data"]["key"] == value).await;
}

async fn assert_repairs(test: &Test, value: &str) {
    test.edit(&test.at("ConfigMap", "a"), json!({"data": {"key": "by hand"}})).await;
    until_key(test, "a", value).await;
}

async fn until_warned(test: &Test, resource: &Ref, words: &str) -> Value {
    test.until(resource, |it| it["status"]["warnings"].to_string().contains(words)).await
}

#[tokio::test]
async fn a_range_is_polled_and_a_repository_in_trouble_changes_nothing_and_stops_no_repair() {
    let (Some(charts), authority) = (Charts::new(), Authority::new()) else { return };
    let server = Server::start(&authority, files(&charts.directory()));
    publish(&charts, "1.0.0");
    publish(&charts, "2.0.0");
    let mut test = Test::start().await;
    let app =
        submit(&test, &authority, json!({"chart": {"repo": server.url, "name": "app", "version": "1.x"}}))
            .await;
    assert_eq!(test.ready(&app).await["status"]["version"], "1.0.0");

    let mut polls = Vec::new();
    server.take_requests();
    let mark = test.mark().await;
    eventually(async || {
        polls.extend(server.take_requests());
        (polls.len() >= 2).then_some(()).ok_or("no polls".into())
    })
    .await;
    assert!(polls.iter().all(|it| it.path() == "/index.yaml" && it.header("if-none-match").is_some()));
    assert_eq!(test.object_writes_since(mark).await, [""; 0]);

    server.spoil(Trouble::Corrupt, ".tgz");
    publish(&charts, "1.1.0");
    assert_eq!(condition(&until_warned(&test, &app, "SHA-256").await, "Ready")["reason"], "SourceFailing");
    for trouble in [Trouble::Truncated, Trouble::Down] {
        server.spoil(trouble, ".tgz");
        test.restart().await;
        test.reason(&app, "SourceUnavailable").await;
        assert_repairs(&test, "1.0.0").await;
    }
    server.spoil(Trouble::Slow, ".tgz");
    server.take_requests();
    test.restart().await;
    let is_held = || server.take_requests().iter().any(|it| it.mentions(".tgz"));
    eventually(async || is_held().then_some(()).ok_or("no download".into())).await;
    assert_repairs(&test, "1.0.0").await;

    server.mend();
    test.restart().await;
    until_key(&test, "a", "1.1.0").await;
    assert_eq!(test.ready(&app).await["status"]["warnings"], Value::Null);
}

#[tokio::test]
async fn a_range_never_moves_a_chart_down_until_it_changes() {
    let (Some(charts), authority) = (Charts::new(), Authority::new()) else { return };
    let server = Server::start(&authority, files(&charts.directory()));
    publish(&charts, "1.0.0");
    let newest = publish(&charts, "1.5.0");
    let source = |range: &str| json!({"chart": {"repo": server.url, "name": "app", "version": range}});
    let mut test = Test::start().await;
    let app = submit(&test, &authority, source("1.x")).await;
    assert_eq!(test.ready(&app).await["status"]["version"], "1.5.0");

    fs::remove_file(newest).unwrap();
    charts.index(&[]);
    assert_has(&test.stalled(&app, "SourceMissing").await, &["is now 1.0.0, but 1.5.0 is installed"]);
    test.restart().await;
    assert_repairs(&test, "1.5.0").await;
    let newest = publish(&charts, "1.5.0");
    assert_eq!(test.ready(&app).await["status"]["revision"], 1);

    fs::remove_file(newest).unwrap();
    charts.index(&[]);
    submit(&test, &authority, source("1.0")).await;
    until_key(&test, "a", "1.0.0").await;
}

#[tokio::test]
async fn a_401_changes_nothing_and_a_rotated_secret_is_used_at_once() {
    let authority = Authority::new();
    let (Some(charts), Some(registry)) = (Charts::new(), Registry::start(&authority)) else { return };
    charts.push(&publish(&charts, "1.0.0"), &registry);
    let test = Test::start().await;
    let log_in = async |auth: &str| {
        let config = json!({"auths": {&registry.host: {"auth": auth}}}).to_string();
        let metadata = json!({"name": "login", "namespace": test.name});
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {".dockerconfigjson": config}});
        test.apply_as("test", secret).await;
    };
    log_in(AUTH).await;
    let chart = json!({"repo": format!("oci://{}/charts", registry.host), "name": "app"});
    let mut source = json!({"chart": chart, "secretRef": {"name": "login"}});
    let app = submit(&test, &authority, source.clone()).await;
    test.ready(&app).await;

    log_in("b2xkOmV4cGlyZWQ=").await;
    assert_has(&message(&test.reason(&app, "SourceRefused").await), &["401"]);
    charts.push(&publish(&charts, "1.1.0"), &registry);
    assert_repairs(&test, "1.0.0").await;
    log_in(AUTH).await;
    until_key(&test, "a", "1.1.0").await;

    let Some(key) = registry.sign("charts/app:1.1.0", SignatureLayout::Bundle) else { return };
    source["publicKey"] = String::from_utf8(key).unwrap().into();
    test.ready(&submit(&test, &authority, source).await).await;
    charts.push(&publish(&charts, "1.2.0"), &registry);
    until_warned(&test, &app, "sign").await;
    assert_eq!(test.get(&test.at("ConfigMap", "a")).await["data"]["key"], "1.1.0");
}

#[tokio::test]
async fn a_branch_is_followed_with_its_remote_bases_and_chart_dependencies() {
    let authority = Authority::new();
    let (Some(charts), Some(repository)) = (Charts::new(), Repository::new()) else { return };
    publish(&charts, "1.0.0");
    let index = Server::start(&authority, files(&charts.directory()));
    let git = Server::start(&authority, behind_password(repository.backend()));
    let url = format!("{}/repo.git", git.url);
    let parent = format!(
        "{{apiVersion: v2, name: parent, version: 1.0.0, dependencies: [{{name: app, version: 1.x, repository: '{}'}}]}}",
        index.url
    );
    let base = repository.commit(&[
        ("base/kustomization.yaml", "resources: [b.yaml]"),
        ("base/b.yaml", &config_map("b", "base")),
    ]);
    let overlay = |prefix| format!("{{namePrefix: {prefix}, resources: ['{url}//base?ref={base}']}}");
    repository.commit(&[("chart/Chart.yaml", &parent), ("overlay/kustomization.yaml", &overlay("one-"))]);

    let test = Test::start().await;
    test.create(&format!(
        "{{apiVersion: v1, kind: Secret, metadata: {{name: login}}, stringData: {{username: {USERNAME}, password: {PASSWORD}}}}}"
    ))
    .await;
    let at =
        |path| json!({"git": {"url": url, "branch": "main", "path": path}, "secretRef": {"name": "login"}});
    let app = submit(&test, &authority, at("overlay")).await;
    until_key(&test, "one-b", "base").await;
    let commit = repository.commit(&[("overlay/kustomization.yaml", &overlay("two-"))]);
    until_key(&test, "two-b", "base").await;
    test.until(&app, |it| it["status"]["sourceRevision"] == commit).await;

    test.ready(&submit(&test, &authority, at("chart")).await).await;
    assert_eq!(test.names("ConfigMap").await, ["a"]);
    assert!(index.take_requests().iter().all(|it| it.header("authorization").is_none()));
    let absent = submit(&test, &authority, at("absent")).await;
    assert_has(&test.stalled(&absent, "SourceMissing").await, &["absent"]);
}

#[tokio::test]
async fn a_bomb_fails_only_its_own_resource() {
    let (directory, authority) = (tempfile::tempdir().unwrap(), Authority::new());
    let nested = format!(
        "a0: &a0 [x, x]\n{}",
        (1..40).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1)).collect::<Vec<_>>().concat()
    );
    fs::write(directory.path().join("aliases.tgz"), archive(&[("all.yaml", &nested)])).unwrap();
    fs::write(directory.path().join("endless.yaml"), "#".repeat(1 << 20)).unwrap();
    fs::write(directory.path().join("good.yaml"), config_map("a", "1")).unwrap();
    let server = Server::start(&authority, files(directory.path()));
    server.spoil(Trouble::Endless, "endless");
    let test = Test::start().await;
    let from = |file| json!({"url": format!("{}/{file}", server.url)});
    let good = submit(&test, &authority, from("good.yaml")).await;
    for (file, reason, words) in
        [("aliases.tgz", "InvalidManifest", "alias"), ("endless.yaml", "SourceRefused", "32 MiB")]
    {
        let bomb =
            test.submit(addon(&format!("{}-{file}", test.name), &test.name, &authority, from(file))).await;
        assert_has(&test.stalled(&bomb, reason).await, &[words]);
    }
    test.ready(&good).await;
    assert_repairs(&test, "1").await;
}

#[tokio::test]
async fn a_source_goes_through_the_proxy_and_the_api_does_not() {
    let (Some(charts), authority, proxy) = (Charts::new(), Authority::new(), Proxy::start()) else { return };
    publish(&charts, "1.0.0");
    let host = Server::start(&authority, files(&charts.directory()));
    let proxied = host.host.replace("127.0.0.1", PROXIED_HOST);
    let test = Test::shared().await.with_variable("HTTPS_PROXY", &proxy.url).started().await;
    let source = json!({"chart": {"repo": format!("https://{proxied}"), "name": "app"}});
    test.ready(&submit(&test, &authority, source).await).await;
    let mut targets = proxy.targets();
    targets.dedup();
    assert_eq!(targets, [proxied]);
}

#[tokio::test]
async fn a_mirror_lists_every_image_and_stands_in_for_the_network() {
    let (Some(charts), authority, mirror) = (Charts::new(), Authority::new(), tempfile::tempdir().unwrap())
    else {
        return;
    };
    let web = deployment("web", "example.com/web:1", "")
        .replace("name: app,", "name: app, env: [{name: WORKER_IMAGE, value: 'example.com/worker:2'}],");
    let hook = crate::fixtures::job("hook", "example.com/hook:1", "")
        .replace("name: hook", "name: hook, annotations: {helm.sh/hook: pre-install}");
    charts.add("app", "1.0.0", &[("templates/all.yaml", &(web + &hook))]);
    charts.index(&[]);
    let server = Server::start(&authority, files(&charts.directory()));
    let source = json!({"chart": {"repo": server.url, "name": "app", "version": "1.x"}});
    let resource = addon("app", "ns", &authority, source.clone()).to_string();
    let images = run(parrel().args(["mirror", "-f", "-"]).arg(mirror.path()), &resource).unwrap();
    assert_eq!(images, "example.com/hook:1\nexample.com/web:1\nexample.com/worker:2\n");

    drop(server);
    let test =
        Test::shared().await.with_flags(&["--mirror", mirror.path().to_str().unwrap()]).started().await;
    test.ready(&submit(&test, &authority, source).await).await;
    assert_eq!(test.names("Deployment").await, ["web"]);
}

#[test]
fn a_mirror_is_filled_with_the_releases_of_istio_and_knative() {
    let (Some(upstream), mirror) = (shared("upstream"), tempfile::tempdir().unwrap()) else { return };
    let istio = crate::istio::chart_repository(&upstream);
    let knative = crate::knative::bucket(&upstream.join("knative"), Arc::new(true.into()));
    let resources = "{apiVersion: operator.ccp.cisco.com/v1alpha1, kind: Istio, metadata: {name: a}, spec: {version: 1.30.3}}
---
{apiVersion: operator.knative.dev/v1beta1, kind: KnativeServing, metadata: {name: a, namespace: a},
  spec: {version: 1.20.3, ingress: {kourier: {enabled: true}}}}";
    let mut command = parrel();
    command.args(["mirror", "-f", "-", "--istio-releases", &istio, "--knative-releases", &knative]);
    let images = run(command.arg(mirror.path()), resources).unwrap();
    assert_has(
        &images,
        &["/pilot:1.30.3\n", "/proxyv2:1.30.3\n", "/queue@sha256:", "/activator@sha256:", "/envoy:"],
    );

    let objects_from = |mirror: &Path| {
        let printed = run(parrel().args(["render", "-f", "-", "--mirror"]).arg(mirror), resources).unwrap();
        objects(&printed)
            .iter()
            .map(|it| format!("{} {}", it["kind"], it["metadata"]["name"]))
            .collect::<Vec<_>>()
    };
    assert_eq!(objects_from(mirror.path()), objects_from(&upstream));

    let mesh = "{apiVersion: operator.ccp.cisco.com/v1alpha1, kind: Istio, metadata: {name: a},
  spec: {version: 1.30.3, profile: ambient, gateways: [{name: edge}], values: {global: {hub: example.com/istio}}}}";
    let images =
        run(parrel().args(["mirror", "-f", "-", "--istio-releases", &istio]).arg(mirror.path()), mesh)
            .unwrap();
    assert!(
        images.lines().count() >= 4 && images.lines().all(|it| it.starts_with("example.com/istio/")),
        "{images}"
    );
}

#[tokio::test]
async fn a_ca_may_come_from_the_secret() {
    let (directory, authority) = (tempfile::tempdir().unwrap(), Authority::new());
    fs::write(directory.path().join("a.yaml"), config_map("a", "1")).unwrap();
    let (server, test) = (Server::start(&authority, files(directory.path())), Test::start().await);
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "ca"}, "stringData": {"ca.crt": authority.pem}});
    test.apply_as("test", secret).await;
    let source = json!({"url": format!("{}/a.yaml", server.url), "secretRef": {"name": "ca"}});
    // Its `caBundle` is another authority's.
    test.ready(&submit(&test, &Authority::new(), source).await).await;
}

#[tokio::test]
async fn a_poll_waits_for_as_long_as_the_server_asks_unless_a_person_asks_for_one() {
    let (authority, is_busy) = (Authority::new(), Arc::new(AtomicBool::new(false)));
    let serving = |name: &'static str, is_busy: Arc<AtomicBool>| {
        Server::start(&authority, move |_| {
            let refusal = Message::response(429).with("retry-after", "3600");
            if is_busy.load(SeqCst) { refusal } else { Message::ok(config_map(name, "1")) }
        })
    };
    let (limited, clock, test) =
        (serving("a", is_busy.clone()), serving("b", Arc::default()), Test::start().await);
    let app = submit(&test, &authority, json!({"url": format!("{}/a.yaml", limited.url)})).await;
    test.ready(&app).await;
    is_busy.store(true, SeqCst);
    until_warned(&test, &app, "asks for a wait").await;
    limited.take_requests();

    // Another add-on of the same interval shows that time has passed.
    let other = format!("{}-clock", test.name);
    test.submit(addon(&other, &test.name, &authority, json!({"url": format!("{}/b.yaml", clock.url)}))).await;
    eventually(async || expect_eq(&clock.connections().min(5), &5)).await;
    assert_eq!(limited.take_requests().len(), 0);
    is_busy.store(false, SeqCst);
    test.annotate(&app, "reconcile", "1").await;
    test.until(&app, |it| it["status"]["warnings"].is_null()).await;
}
