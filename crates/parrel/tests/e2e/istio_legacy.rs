//! `Istio` as the original operator's users have it: the charts of Istio 1.1.

use std::{fs, io::Write, process::Command, time::Instant};

use parrel_sandbox::Options;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::{Ref, Test, assert_has, container, helm, objects, parrel, read, run, shared, uid, web};

const SYSTEM: &str = "istio-system";

/// The real charts, under the samples' names.
fn ccp_charts() -> Option<TempDir> {
    let (upstream, charts) = (shared("upstream/istio")?, tempfile::tempdir().unwrap());
    for (name, version) in ["istio", "istio-init"].iter().flat_map(|name| [(name, "1.1.3"), (name, "1.1.8")])
    {
        let original = upstream.join(format!("{version}/{name}-{version}.tgz"));
        fs::copy(original, charts.path().join(format!("{name}-{version}-ccp1.tgz"))).unwrap();
    }
    Some(charts)
}

fn sample(version: &str) -> Value {
    let mut sample =
        objects(&read(shared(&format!("samples/istio/ccp-istio-{version}-cr.yaml")).unwrap())).remove(0);
    sample["metadata"]["namespace"] = "default".into();
    sample
}

async fn cluster(charts: &TempDir) -> Test {
    let test = Test::alone(Options::default().without_admission_webhooks()).await.only("istio");
    test.with_flags(&["--ccp-charts", charts.path().to_str().unwrap()])
}

async fn active(test: &Test, istio: &Ref, version: &str) -> Value {
    let status = test.ready(istio).await["status"].clone();
    assert_eq!(
        (&status["active"], &status["version"]),
        (&json!("IstioInstalledActive"), &json!(format!("istio-{version}-ccp1.tgz")))
    );
    status
}

async fn names(test: &Test, kind: &str) -> Vec<String> {
    let all = test.list(&test.at_in(SYSTEM, kind, "").collection).await;
    all.iter().map(|object| object["metadata"]["name"].as_str().unwrap().into()).collect()
}

#[tokio::test]
async fn the_originals_readme_works_and_nothing_is_reinstalled() {
    let Some(charts) = ccp_charts() else { return };
    let mut test = cluster(&charts).await.started().await;
    let istio = test.submit(sample("1.1.3")).await;
    let status = active(&test, &istio, "1.1.3").await;
    assert_has(
        &status["warnings"].to_string(),
        &[
            "Deployment in extensions/v1beta1; 10 converted to apps/v1",
            "53 converted",
            "programs of Istio 1.1 call APIs",
        ],
    );
    test.create("{apiVersion: networking.istio.io/v1alpha3, kind: VirtualService, metadata: {name: mine}, spec: {hosts: [a]}}").await;
    let (mine, pilot) = (
        Ref::new("networking.istio.io/v1alpha3", "VirtualService", &test.name, "mine"),
        test.at_in(SYSTEM, "Deployment", "istio-pilot"),
    );
    let before = test.get(&pilot).await;
    test.assert_quiet().await;

    let mut resource = sample("1.1.8");
    test.submit(resource.clone()).await;
    active(&test, &istio, "1.1.8").await;
    let after = test.get(&pilot).await;
    assert!(
        uid(&after) == uid(&before) && container(&after)["image"].as_str().unwrap().ends_with(":1.1.8-ccp1")
    );
    assert_eq!(
        (names(&test, "Deployment").await.len(), names(&test, "Job").await),
        (10, vec!["istio-init-crd-10".into(), "istio-init-crd-11".into()])
    );

    let values = resource["spec"]["istio"]["values"].as_str().unwrap();
    let mut values = parrel_manifest::yaml::from_str(values).unwrap();
    values["gateways"]["enabled"] = false.into();
    resource["spec"]["istio"]["values"] = parrel_manifest::yaml::to_string(&values).into();
    let (mark, started) = (test.mark().await, Instant::now());
    test.submit(resource).await;
    active(&test, &istio, "1.1.8").await;
    writeln!(std::io::stderr(), "turning the gateways off took {:.2?}", started.elapsed()).unwrap();
    let mut writes = test.object_writes_since(mark).await;
    // The mesh's settings name the ingress gateway.
    assert_eq!(writes.remove(0), "patch configmaps/istio");
    assert!(
        writes.len() > 10 && writes.iter().all(|it| it.starts_with("delete") && it.contains("gressgateway")),
        "{writes:?}"
    );

    test.delete(&pilot).await;
    test.until(&pilot, |repaired| uid(repaired) != uid(&after)).await;
    test.uninstall(&istio).await;
    assert_eq!((names(&test, "Deployment").await, names(&test, "Job").await), (vec![], vec![]));
    assert_eq!(test.get(&mine).await["spec"], json!({"hosts": ["a"]}));
    let hooks = test.events(&istio, "HooksRan", 2).await.join("; ");
    assert_has(
        &hooks,
        &["istio-security-post-install-1.1.3", "post-delete hooks", "istio-cleanup-secrets-1.1.8"],
    );
}

/// What Helm 2 made of the sample, by way of today's helm and a copy of the chart that it can render.
fn by_tiller(helm: &std::path::Path) -> Vec<Value> {
    let (home, spec) = (tempfile::tempdir().unwrap(), sample("1.1.8")["spec"].take());
    let values = home.path().join("values.yaml");
    fs::write(&values, spec["istio"]["values"].as_str().unwrap()).unwrap();
    let mut command = Command::new(helm);
    command
        .args(["template", "istio", "--no-hooks", "-n", SYSTEM, "-f"])
        .arg(values)
        .env_clear()
        .env("HOME", home.path());
    let output = command.arg(shared("golden/istio/istio-1.1.8-patched.tgz").unwrap()).output().unwrap();
    objects(&String::from_utf8(output.stdout).unwrap().replace("heritage: Helm", "heritage: Tiller"))
}

#[tokio::test]
async fn what_tiller_installed_is_adopted_unasked_only_for_the_originals_own_resource() {
    let (Some(charts), Some(helm)) = (ccp_charts(), helm()) else { return };
    let mut test = cluster(&charts).await.started().await;
    test.create("{apiVersion: v1, kind: Namespace, metadata: {name: istio-system}}").await;
    for body in
        by_tiller(&helm).into_iter().filter(|it| !it["apiVersion"].as_str().unwrap().contains("istio.io"))
    {
        let mut object = parrel_manifest::Object::new(body).unwrap();
        object.convert_removed_api();
        object.set_namespace(
            (!object.kind().contains("Cluster") && !object.kind().contains("Webhook")).then_some(SYSTEM),
        );
        test.create_object("tiller", object.body()).await;
    }
    let deployments = test.at_in(SYSTEM, "Deployment", "").collection;
    let identities = |all: Vec<Value>| {
        all.iter().map(|it| (uid(it).clone(), it["spec"]["template"].clone())).collect::<Vec<_>>()
    };
    let before = identities(test.list(&deployments).await);
    let istio = test.submit(sample("1.1.8")).await;
    assert_has(&test.stalled(&istio, "OwnershipConflict").await, &["parrel.dev/adopt"]);

    test.kill();
    let status = json!([{"op": "replace", "path": "/status", "value": {"active": "IstioInstalledActive", "observedGeneration": 1}}]);
    test.patch_as("manager", &istio.subresource("status"), status).await;
    test.restart().await;
    active(&test, &istio, "1.1.8").await;
    assert_eq!(identities(test.list(&deployments).await), before);
    assert!(test.user.writes().await.unwrap().iter().all(|write| !write.name.contains("post-install-1.1.8")));
    test.assert_quiet().await;
}

#[test]
fn the_unmodified_chart_renders_as_its_mended_copy() {
    let Some(golden) = shared("golden/istio") else { return };
    for version in ["1.1.3", "1.1.8"] {
        let template = |chart| parrel().args(["template", "istio"]).arg(chart).output().unwrap().stdout;
        let original = template(shared(&format!("upstream/istio/{version}/istio-{version}.tgz")).unwrap());
        assert!(
            original.len() > 50_000
                && original == template(golden.join(format!("istio-{version}-patched.tgz")))
        );
    }
}

#[test]
fn charts_at_urls_give_what_those_at_paths_do() {
    let Some(charts) = ccp_charts() else { return };
    let (directory, cache) = (charts.path().to_owned(), tempfile::tempdir().unwrap());
    let url = web::serve(move |file| fs::read(directory.join(file)).ok().into());
    let render = |resource: &str| {
        let mut command = parrel();
        command.args(["render", "-f", "-", "--ccp-charts"]).arg(charts.path());
        run(command.arg("--cache-dir").arg(cache.path()), resource).unwrap()
    };
    let resource = sample("1.1.8").to_string();
    let names = |resource: &str| {
        objects(&render(resource)).iter().map(|it| it["metadata"]["name"].clone()).collect::<Vec<_>>()
    };
    let from_paths = names(&resource);
    assert!(from_paths.len() > 100 && from_paths == names(&resource.replace("/opt/ccp/charts", &url)));
}
