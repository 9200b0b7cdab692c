//! `Addon`: everything as a `ServiceAccount`, and nothing from elsewhere.

use std::{
    fs,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use parrel_sandbox::Options;
use serde_json::{Value, json};

use crate::{
    fixtures::{chart_archive, config_map, job},
    harness::{Ref, Test, assert_has, describe, run, web},
};

/// The account `deployer` may do anything in its namespace but read the Secret `private`.
const RIGHTS: &str = "
{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: deployer}, rules: [
  {apiGroups: ['', batch], resources: [configmaps, jobs], verbs: ['*']},
  {apiGroups: [''], resources: [secrets], resourceNames: [own], verbs: [get]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: deployer},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: deployer}, subjects: [{kind: ServiceAccount, name: deployer, namespace: $NS}]}
---
{apiVersion: v1, kind: Secret, metadata: {name: private}, stringData: {a: hunter2}}
---
{apiVersion: v1, kind: Secret, metadata: {name: own}, stringData: {a: mine}}
";

async fn addon(test: &Test, account: Option<&str>, mut spec: Value) -> Ref {
    if let Some(account) = account {
        spec["serviceAccountName"] = account.into();
    }
    let metadata = json!({"name": "app", "namespace": test.name});
    test.submit(
        json!({"apiVersion": "parrel.dev/v1alpha1", "kind": "Addon", "metadata": metadata, "spec": spec}),
    )
    .await
}

fn inline(manifests: &str) -> Value {
    json!({"source": {"inline": manifests}})
}

/// Serves a chart for each template, at `/INDEX.tgz`. Also returns how many requests it has had.
fn charts(templates: &[String]) -> (String, Arc<AtomicUsize>) {
    let (archives, count) = (
        templates.iter().map(|it| chart_archive("1.0.0", it)).collect::<Vec<_>>(),
        Arc::<AtomicUsize>::default(),
    );
    let counted = count.clone();
    let url = web::serve(move |path| {
        counted.fetch_add(1, Ordering::SeqCst);
        path.trim_end_matches(".tgz")
            .parse()
            .ok()
            .and_then(|index: usize| archives.get(index).cloned())
            .into()
    });
    (url, count)
}

#[tokio::test]
async fn apply_hooks_lookup_adoption_and_prune_have_only_the_accounts_rights() {
    let lookup = |name| {
        config_map(
            "seen",
            &format!("{{{{ (lookup \"v1\" \"Secret\" .Release.Namespace \"{name}\").data.a }}}}"),
        )
    };
    let hook = |manifest: String| {
        manifest.replacen("metadata: {", "metadata: {annotations: {helm.sh/hook: pre-upgrade}, ", 1)
    };
    let account = "{apiVersion: v1, kind: ServiceAccount, metadata: {name: new}}\n---\n";
    let (url, _) = charts(&[
        lookup("own") + &hook(job("hook", "a", "")),
        lookup("private"),
        lookup("own") + &hook(account.into()),
        lookup("own").replace("name: seen", "name: shown"),
    ]);
    let mut test = Test::shared()
        .await
        .only("addon")
        .with_flags(&["--allow-tenant-source", "127.0.0.1"])
        .started()
        .await;
    test.create(RIGHTS).await;
    let (deployer, as_deployer) = (Some("deployer"), format!("system:serviceaccount:{}:deployer", test.name));
    let app = addon(&test, None, inline(&config_map("a", "1"))).await;
    assert_has(
        &test.stalled(&app, "Refused").await,
        &[&format!("system:serviceaccount:{}:default", test.name)],
    );
    test.ready(&addon(&test, deployer, inline(&config_map("a", "1"))).await).await;

    let chart = |index: usize| json!({"source": {"url": format!("{url}/{index}.tgz")}});
    test.ready(&addon(&test, deployer, chart(0)).await).await;
    assert_eq!(
        (test.names("ConfigMap").await, test.names("Job").await),
        (vec!["seen".into()], vec!["hook".into()])
    );
    test.assert_quiet().await;

    let binding =
        "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: $NS},
      roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}}";
    let mut adopting = inline("{apiVersion: v1, kind: Secret, metadata: {name: private}}");
    adopting["adopt"] = true.into();
    let mark = test.mark().await;
    for spec in [inline(&binding.replace("$NS", &test.name)), chart(1), chart(2), adopting] {
        addon(&test, deployer, spec).await;
        assert_has(&test.stalled(&app, "Refused").await, &[&as_deployer]);
    }
    assert_eq!(test.object_writes_since(mark).await, [""; 0]);

    // An administrator's diff sees no more than the account does, and hides what was looked up.
    let diff = |index| {
        let mut resource =
            json!({"apiVersion": "parrel.dev/v1alpha1", "kind": "Addon", "spec": chart(index)});
        resource["metadata"] = json!({"name": "other", "namespace": test.name});
        resource["spec"]["serviceAccountName"] = "deployer".into();
        let mut command = test.cli(&["diff", "-f", "-", "--allow-tenant-source", "127.0.0.1"]);
        run(&mut command, &resource.to_string()).unwrap_err()
    };
    assert_has(&diff(1), &[&as_deployer]);
    let shown = diff(3);
    assert!(shown.contains("key: '[redacted]'") && !shown.contains("bWluZQ"), "{shown}");

    // A forged mark, a lost record, and no right to delete: neither the rebuilt inventory nor the prune reaches it.
    test.ready(&addon(&test, deployer, chart(0)).await).await;
    let marks = test.get(&test.at("ConfigMap", "seen")).await["metadata"].take();
    let metadata = json!({"name": "private", "namespace": test.name, "labels": marks["labels"], "annotations": marks["annotations"]});
    test.apply_as("parrel", json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata})).await;
    test.kill();
    let record = format!("record-{}", marks["labels"]["parrel.dev/owner"].as_str().unwrap());
    test.delete(&test.at_in(&test.records_namespace(), "Secret", &record)).await;
    test.restart().await;
    assert_has(&test.stalled(&app, "Refused").await, &["deleting Secret", &as_deployer]);
    assert!(test.find(&test.at("Secret", "private")).await.is_some());
}

#[tokio::test]
async fn other_namespaces_and_the_operators_files_are_refused_whatever_is_there() {
    let (packages, (url, _)) = (tempfile::tempdir().unwrap(), charts(&[config_map("a", "1")]));
    fs::write(packages.path().join("there.yaml"), config_map("a", "1")).unwrap();
    let flags = ["--packages", packages.path().to_str().unwrap(), "--allow-tenant-source", "127.0.0.0/8"];
    let test = Test::shared().await.only("addon").with_flags(&flags).started().await;
    test.create(
        &config_map("there", "1")
            .replace("name: there", &format!("name: there, namespace: {}", test.records_namespace())),
    )
    .await;
    let (chart, elsewhere) = (format!("{url}/0.tgz"), test.records_namespace());
    for name in ["there", "absent"] {
        let reference = json!({"name": name, "namespace": elsewhere});
        let mut values = reference.clone();
        values["kind"] = "ConfigMap".into();
        let other = "an Addon cannot refer to another namespace";
        for (spec, cause) in [
            (
                json!({"source": {"url": chart}, "valuesFrom": [values]}),
                format!("spec.valuesFrom[0].namespace: {other}"),
            ),
            (
                json!({"source": {"url": chart, "secretRef": reference}}),
                format!("spec.source.secretRef.namespace: {other}"),
            ),
            (
                json!({"source": {"url": chart}, "dependsOn": [reference]}),
                "dependsOn[0]: it cannot refer to another namespace".into(),
            ),
            (
                json!({"source": {"path": format!("{name}.yaml")}}),
                "spec.source.path: an Addon cannot read the operator's files".into(),
            ),
        ] {
            assert_eq!(test.stalled(&addon(&test, None, spec).await, "InvalidSpec").await, cause);
        }
    }
}

#[tokio::test]
async fn a_tenant_reaches_loopback_only_where_it_is_allowed() {
    let ((allowed, _), (denied, requests)) =
        (charts(&[config_map("a", "1")]), charts(&[config_map("a", "2")]));
    let flags = ["--allow-tenant-source", allowed.trim_start_matches("http://")];
    let test = Test::shared().await.only("addon,clusteraddon").with_flags(&flags).started().await;
    test.create(RIGHTS).await;
    let from = |url: &str| json!({"source": {"url": format!("{url}/0.tgz")}});
    // The operator's own copy is not the tenant's either.
    let metadata = json!({"name": test.name});
    let spec = json!({"namespace": test.records_namespace(), "source": from(&denied)["source"]});
    test.ready(&test.submit(json!({"apiVersion": "parrel.dev/v1alpha1", "kind": "ClusterAddon", "metadata": metadata, "spec": spec})).await).await;
    let before = requests.load(Ordering::SeqCst);

    let app = addon(&test, Some("deployer"), from(&denied)).await;
    let is_refused = |it: &Value| crate::harness::condition(it, "Stalled")["status"] == "True";
    assert_has(&crate::harness::message(&test.until(&app, is_refused).await), &["spec.source", "127.0.0.1"]);
    test.ready(&addon(&test, Some("deployer"), from(&allowed)).await).await;
    assert_eq!(
        (requests.load(Ordering::SeqCst), &test.get(&test.at("ConfigMap", "a")).await["data"]["key"]),
        (before, &json!("1"))
    );
}

#[tokio::test]
async fn a_namespace_that_takes_the_accounts_rights_with_it_still_goes() {
    let test = Test::alone(Options::default()).await.only("addon").started().await;
    let in_default = RIGHTS
        .split("---")
        .take(2)
        .collect::<Vec<_>>()
        .join("---")
        .replace("{name: deployer}", "{name: deployer, namespace: default}");
    let in_public = in_default.replace("namespace: default", "namespace: kube-public");
    test.create(&[RIGHTS, &in_default, &in_public].join("\n---\n")).await;
    let manifests = config_map("inside", "1")
        + &config_map("outside", "1").replace("name: outside", "name: outside, namespace: default")
        + &job("later", "a", "").replace("name: later", "name: later, namespace: default")
        + &config_map("allowed", "1").replace("name: allowed", "name: allowed, namespace: kube-public");
    let app = addon(&test, Some("deployer"), inline(&manifests)).await;
    test.ready(&app).await;
    test.delete(&test.at_in("default", "RoleBinding", "deployer")).await;

    let (mark, namespace) = (test.mark().await, test.at("Namespace", &test.name));
    test.delete(&namespace).await;
    test.until_gone(&namespace).await;
    assert!(test.find(&test.at_in("default", "ConfigMap", "outside")).await.is_some());
    assert_eq!(test.find(&test.at_in("kube-public", "ConfigMap", "allowed")).await, None);
    assert_has(&test.events(&namespace, "Abandoned", 1).await[0], &["Addon", "ConfigMap default/outside"]);
    let requests = test.requests_since(mark).await;
    let made = requests.iter().filter(|it| {
        it.namespace == test.name && it.is_write() && it.verb != "delete" && it.resource != "addons"
    });
    assert_eq!(made.map(describe).collect::<Vec<_>>(), [""; 0]);
}
