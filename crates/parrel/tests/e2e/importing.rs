//! Moving in from the real helm: import, adoption, and an upgrade that does what its diff said.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use parrel_sandbox::Options;
use serde_json::{Value, json};

use crate::{
    corpus::{settled, unpack, with_each},
    fixtures::{chart_archive, deployment},
    harness::{Helm, Test, helm, objects, output, uid},
};

/// CI takes the first few.
const CHARTS: &str =
    "bitnami-kafka cilium kubernetes-ingress-nginx bitnami-harbor bitnami-wordpress bitnami-postgresql
    bitnami-airflow argo-cd coredns traefik";
const SAMPLE: usize = 2;

async fn install_by_helm(test: &Test, chart: &Path, flags: &[&str]) {
    let arguments = [&["install", "rel", chart.to_str().unwrap()], flags].concat();
    Helm::on(test).unwrap().run(&arguments, &Value::Null).await;
}

async fn import(test: &Test, path: &str) -> Value {
    objects(
        &output(test.cli(&["import", "helm", "rel", "-n", "ns", "--path", path]), String::new())
            .await
            .unwrap(),
    )
    .remove(0)
}

/// Every Pod template, Secret and `ConfigMap` of the release, with its UID.
async fn essentials(test: &Test) -> BTreeMap<String, Value> {
    let mut found = BTreeMap::new();
    for kind in ["Deployment", "StatefulSet", "DaemonSet", "Secret", "ConfigMap"] {
        for live in test.list(&test.at_in("ns", kind, "").collection).await {
            if live["metadata"]["annotations"]["meta.helm.sh/release-name"] == "rel" {
                let essence = json!([uid(&live), live["spec"]["template"], live["data"]]);
                found.insert(format!("{kind} {}", live["metadata"]["name"]), essence);
            }
        }
    }
    found
}

async fn assert_unchanged(test: &Test, before: &BTreeMap<String, Value>) {
    let mut after = essentials(test).await;
    for (name, essence) in before {
        // The annotation is the former installer's, so it may have gone.
        if after.remove(name).is_none_or(|now| now != *essence) {
            let (kind, name) = name.split_once(' ').unwrap();
            let live = test.get(&test.at_in("ns", kind, name.trim_matches('"'))).await;
            assert_eq!(
                json!([uid(&live), live["spec"]["template"], live["data"]]),
                *essence,
                "{kind} {name}"
            );
        }
    }
}

async fn move_in(archive: &Path) {
    let packages = tempfile::tempdir().unwrap();
    unpack(archive, packages.path());
    let flags = ["--packages", packages.path().to_str().unwrap()];
    let mut test =
        Test::alone(Options::default().without_admission_webhooks()).await.with_flags(&flags).started().await;
    test.rename_to("ns").await;
    install_by_helm(&test, &packages.path().join("1"), &[]).await;
    let (before, mut resource) = (essentials(&test).await, import(&test, "1").await);
    settled(&test, &test.submit(resource.clone()).await).await;
    assert!(before.keys().any(|name| !name.starts_with("Secret") && !name.starts_with("ConfigMap")));
    assert_unchanged(&test, &before).await;
    test.assert_quiet().await;

    resource["spec"]["source"]["path"] = "2".into();
    let mut command = test.cli(&["diff", "-f", "-", "-o", "json"]);
    command.args(flags);
    let printed = output(command, resource.to_string()).await.unwrap_err();
    let printed: Value = serde_json::Deserializer::from_str(&printed).into_iter().next().unwrap().unwrap();
    let mark = test.mark().await;
    settled(&test, &test.submit(resource).await).await;

    let (mut said, mut hooks) = (BTreeSet::new(), BTreeSet::new());
    for change in printed[0]["changes"].as_array().unwrap() {
        let (id, verbs) = (
            &change["id"],
            match change["action"].as_str().unwrap() {
                "Create" | "Update" | "Adopt" => &["patch"][..],
                "Delete" => &["delete"],
                "Replace" => &["delete", "patch"],
                _ => &[],
            },
        );
        let at =
            crate::harness::Ref::new("v1", id["kind"].as_str().unwrap(), "", id["name"].as_str().unwrap());
        let object = format!("{}/{}", at.collection.rsplit('/').next().unwrap(), at.name);
        said.extend(verbs.iter().map(|verb| format!("{verb} {object}")));
        hooks.extend((change["action"] == "RunHook").then_some(object));
    }
    let writes = test.object_writes_since(mark).await.into_iter();
    let (of_hooks, done): (BTreeSet<_>, BTreeSet<_>) =
        writes.partition(|it| hooks.contains(it.split(' ').nth(1).unwrap()));
    assert_eq!(done, said);
    assert!(
        said.contains("delete configmaps/only1")
            && hooks.iter().all(|it| of_hooks.contains(&format!("patch {it}")))
    );
}

#[tokio::test]
async fn real_releases_are_adopted_unchanged_and_upgraded_as_the_diff_said() {
    let Some(_) = helm() else { return };
    with_each(CHARTS, SAMPLE, async |archive| move_in(archive).await).await;
}

#[tokio::test]
async fn what_a_chart_generated_keeps_its_value_wherever_it_is_used_later() {
    let (Some(_), packages) = (helm(), tempfile::tempdir().unwrap()) else { return };
    let web = deployment("web", "web:1", "").replace(
        "template: {metadata: {",
        "template: {metadata: {annotations: {sum: x{{ sha256sum $password }} }, ",
    );
    let template = "{{ $password := randAlphaNum 16 }}{{ $ca := genCA \"ca\" 365 }}
apiVersion: v1
kind: Secret
metadata: {name: db}
data: {ca: {{ b64enc $ca.Cert }} }
stringData:
  url: db://{{ $password }}@{{ .Values.host }}
  gone: '{{ hasKey .Values.defaults \"gone\" }}'
  last: |
    a block at the end of a document
---
apiVersion: v1
kind: Secret
metadata: {name: hook, annotations: {helm.sh/hook: 'pre-install,pre-upgrade'}}
stringData: {a: x{{ randAlpha 9 }} }
---\n"
        .to_owned()
        + &web;
    fs::write(packages.path().join("c.tgz"), chart_archive("1.0.0", &template)).unwrap();
    let flags = ["--packages", packages.path().to_str().unwrap()];
    let mut test = Test::alone(Options::default()).await.with_flags(&flags).started().await;
    test.rename_to("ns").await;
    install_by_helm(&test, &packages.path().join("c.tgz"), &["--set", "host=one,defaults.gone=null"]).await;
    let (before, mut resource) = (essentials(&test).await, import(&test, "c.tgz").await);
    assert_eq!(
        (&resource["spec"]["values"]["host"], &resource["spec"]["unset"]),
        (&json!("one"), &json!(["defaults.gone"]))
    );
    let hook = test.at_in("ns", "Secret", "hook");
    let of_hook = test.get(&hook).await["data"].take();
    test.ready(&test.submit(resource.clone()).await).await;
    assert_unchanged(&test, &before).await;
    assert_eq!(test.get(&hook).await["data"], of_hook);
    test.assert_quiet().await;

    let url = async |test: &Test| {
        test.kubectl(&[
            "get",
            "secret/db",
            "-n",
            "ns",
            "-o",
            "go-template={{base64decode .data.url}} {{.data.ca}}",
        ])
    };
    let old = url(&test).await;
    resource["spec"]["values"]["host"] = "two".into();
    test.ready(&test.submit(resource).await).await;
    assert_eq!(url(&test).await, old.replace("@one", "@two"));
    assert_unchanged(&test, &before.into_iter().filter(|(name, _)| name.starts_with("Deployment")).collect())
        .await;
}

#[tokio::test]
async fn a_chart_in_a_kustomization_keeps_its_password() {
    let packages = tempfile::tempdir().unwrap();
    let template =
        "{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {a: {{ randAlpha 9 }} }}";
    let archive = chart_archive("1.0.0", template);
    tar::Archive::new(flate2::read::GzDecoder::new(&archive[..]))
        .unpack(packages.path().join("k/charts"))
        .unwrap();
    let test =
        Test::shared().await.with_flags(&["--packages", packages.path().to_str().unwrap()]).started().await;
    let kustomization = format!("helmCharts: [{{name: c, releaseName: rel, namespace: {}}}]", test.name);
    fs::write(packages.path().join("k/kustomization.yaml"), kustomization).unwrap();
    test.create(&template.replace("{{ randAlpha 9 }}", "theirs")).await;
    let spec = json!({"namespace": test.name, "adopt": true, "source": {"path": "k"}});
    let addon = json!({"apiVersion": "parrel.dev/v1alpha1", "kind": "ClusterAddon", "metadata": {"name": test.name}, "spec": spec});
    test.ready(&test.submit(addon).await).await;
    assert_eq!(test.get(&test.at("Secret", "db")).await["data"]["a"], "dGhlaXJz");
}
