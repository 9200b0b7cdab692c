//! What a prune, a rollback or an uninstall must not delete, though the plan does not say so.

use parrel_sandbox::{Fate, Options};
use serde_json::{Value, json};

use crate::{
    fixtures::{CLAIM, config_map, deployment, widget, widget_crd},
    harness::{Ref, Test, assert_has, eventually, objects, parrel, run, uid},
};

const MARKERS: [(&str, &str); 5] = [
    ("parrel.dev/keep", "true"),
    ("helm.sh/resource-policy", "keep"),
    ("kustomize.toolkit.fluxcd.io/prune", "disabled"),
    ("argocd.argoproj.io/sync-options", "Prune=false"),
    ("argocd.argoproj.io/sync-options", "Replace=true,Delete=false"),
];

#[tokio::test]
async fn each_tools_keep_marker_counts_in_a_manifest_and_on_the_live_object() {
    let test = Test::start().await;
    let maps = |prefix: &str| -> String {
        let each = MARKERS.iter().enumerate().map(|(index, (key, value))| {
            let marked = format!("{{name: {prefix}-declared{index}, annotations: {{{key}: '{value}'}}}}");
            config_map(&format!("{prefix}-live{index}"), "")
                + &config_map("x", "").replace("{name: x}", &marked)
        });
        each.collect::<String>() + &config_map(&format!("{prefix}-plain"), "")
    };
    // Strict drift removes what is added by hand, but never a marker.
    let strict = json!({"drift": "Strict"});
    let addon = test.addon_with("a", &(maps("pruned") + &maps("last")), strict.clone()).await;
    test.ready(&addon).await;
    let mut expected = Vec::new();
    for (prefix, (index, (key, value))) in
        ["last", "pruned"].iter().flat_map(|it| MARKERS.iter().enumerate().map(move |marker| (it, marker)))
    {
        let at = test.at("ConfigMap", &format!("{prefix}-live{index}"));
        test.edit(&at, json!({"metadata": {"annotations": {*key: value, "other": "a"}}})).await;
        test.until(&at, |live| live["metadata"]["annotations"]["other"].is_null()).await;
        expected.extend([at.name, format!("{prefix}-declared{index}")]);
    }
    test.addon_with("a", &maps("last"), strict).await;
    assert_eq!(test.ready(&addon).await["status"]["kept"].as_array().unwrap().len(), 10);
    test.uninstall(&addon).await;
    expected.sort();
    assert_eq!(test.names("ConfigMap").await, expected);
}

fn owned_by(owner: &Value, manifest: &str) -> Value {
    let mut object = objects(manifest).remove(0);
    let [name, uid] = ["name", "uid"].map(|key| &owner["metadata"][key]);
    object["metadata"]["ownerReferences"] =
        json!([{"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": name, "uid": uid}]);
    object
}

#[tokio::test]
async fn a_custom_resource_that_owns_a_claim_is_kept() {
    let test = Test::start().await;
    let widgets = |names: &[&str]| -> String {
        let each =
            names.iter().map(|name| widget("v1", "").replace("{name: w}", &format!("{{name: {name}}}")));
        widget_crd(&["v1"], "") + &each.collect::<String>()
    };
    let addon = test.install(&widgets(&["direct", "indirect", "stateless"])).await;
    let at = |name: &str| Ref::new(&format!("{}.example.com/v1", test.name), "Widget", &test.name, name);
    test.create_object("operator", &owned_by(&test.get(&at("direct")).await, CLAIM)).await;
    let between = test
        .create_object("operator", &owned_by(&test.get(&at("indirect")).await, &config_map("between", "")))
        .await;
    test.create_object("operator", &owned_by(&between, &CLAIM.replace("name: data", "name: other"))).await;

    test.install(&widgets(&["renamed"])).await;
    let kept = ["direct", "indirect"].map(|name| format!("Widget {}/{name}", test.name));
    assert_eq!(test.ready(&addon).await["status"]["kept"], json!(kept));
    test.uninstall(&addon).await;
    let left: Vec<_> =
        test.list(&at("").collection).await.iter().map(|it| it["metadata"]["name"].clone()).collect();
    assert_eq!(left, ["direct", "indirect"]);
}

#[tokio::test]
async fn a_stateful_set_goes_without_the_claims_that_its_policy_would_delete() {
    let test = Test::start().await;
    let policy = "persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}, volumeClaimTemplates: [{metadata: {name: data},
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}],";
    let addon = test.install(&deployment("db", "db", policy).replace("Deployment", "StatefulSet")).await;
    let claim = test.at("PersistentVolumeClaim", "data-db-0");
    test.until(&claim, |live| live["metadata"]["ownerReferences"].is_array()).await;
    test.set_fate("db", Fate::CrashLoopBackOff);
    test.reason(&addon, "Degraded").await;
    test.uninstall(&addon).await;
    test.until_gone(&test.at("Pod", "db-0")).await;
    let left = test.get(&claim).await["metadata"].take();
    assert_eq!((&left["ownerReferences"], &left["deletionTimestamp"]), (&Value::Null, &Value::Null));
}

#[tokio::test]
async fn a_rollback_neither_deletes_nor_reverts_another_resource() {
    let test = Test::start().await;
    test.set_fate("broken", Fate::ImagePullBackOff);
    test.create(&deployment("old", "old:1", "")).await;
    let before = test.get(&test.at("Deployment", "old")).await;
    let child = |name: &str, manifests: &str| {
        let metadata = json!({"name": format!("$NS-{name}"), "labels": {"parrel.dev/shard": "$NS"}});
        let spec = json!({"namespace": "$NS", "adopt": true, "source": {"inline": manifests}});
        format!(
            "{}\n---\n",
            json!({"apiVersion": "parrel.dev/v1alpha1", "kind": "ClusterAddon", "metadata": metadata, "spec": spec})
        )
    };
    test.install(&(deployment("web", "web:1", "") + &child("changed", &config_map("a", "1")))).await;
    let children = child("changed", &config_map("a", "2")) + &child("new", &deployment("old", "old:1", ""));
    let parent =
        test.addon_with("a", &(deployment("web", "broken", "") + &children), json!({"timeout": "5s"})).await;
    test.stalled(&parent, "RolledBack").await;
    for name in ["$NS-changed", "$NS-new"] {
        assert_eq!(
            test.ready(&test.at("ClusterAddon", name)).await["metadata"]["deletionTimestamp"],
            Value::Null
        );
    }
    assert_eq!(uid(&test.get(&test.at("Deployment", "old")).await), uid(&before));
    assert_eq!(test.get(&test.at("ConfigMap", "a")).await["data"]["key"], "2");
}

#[tokio::test]
async fn an_orphaning_delete_is_known_to_an_operator_that_was_down() {
    let mut test = Test::start().await;
    let [orphaned, deleted] = [
        test.addon_with("a", &config_map("a", ""), json!({})).await,
        test.addon_with("b", &config_map("b", ""), json!({})).await,
    ];
    for addon in [&orphaned, &deleted] {
        test.ready(addon).await;
    }
    test.kill();
    test.delete_with(&orphaned, "Orphan").await;
    test.delete(&deleted).await;
    test.until(&orphaned, |live| live["metadata"]["finalizers"] == json!(["parrel.dev/uninstall"])).await;
    test.restart().await;
    for addon in [&orphaned, &deleted] {
        test.until_gone(addon).await;
    }
    assert_eq!(test.names("ConfigMap").await, ["a"]);
    let leases = Ref::new("coordination.k8s.io/v1", "Lease", &test.records_namespace(), "");
    for lease in test.list(&leases.collection).await {
        test.until_gone(&test.ref_of(
            &json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": lease["metadata"]}),
        ))
        .await;
    }
}

#[tokio::test]
async fn an_object_of_another_operators_resource_is_not_adopted_while_that_exists() {
    let (first, second) = (Test::start().await, Test::start().await);
    let manifest =
        config_map("a", "").replace("{name: a}", "{name: a, annotations: {parrel.dev/keep: 'true'}}");
    let owner = first.install(&manifest).await;
    let rival = second.addon_with("a", &manifest, json!({"namespace": first.name, "adopt": true})).await;
    assert_has(&second.stalled(&rival, "OwnershipConflict").await, &[&owner.name, "cannot tell"]);
    first.uninstall(&owner).await;
    second.annotate(&rival, "reconcile", "now").await;
    second.ready(&rival).await;
}

#[tokio::test]
async fn purge_spares_a_namespace_that_holds_an_object_of_another_shard() {
    let (first, second) = (Test::start().await, Test::start().await);
    let name = format!("{}-shared", first.name);
    let purging = first
        .addon_with("a", &config_map("a", ""), json!({"namespace": name, "deletionPolicy": "Purge"}))
        .await;
    first.ready(&purging).await;
    second.ready(&second.addon_with("a", CLAIM, json!({"namespace": name})).await).await;
    first.uninstall(&purging).await;
    assert_eq!(first.get(&first.at("Namespace", &name)).await["metadata"]["deletionTimestamp"], Value::Null);
}

#[tokio::test]
async fn repair_goes_on_after_a_restart_with_a_control_that_cannot_be_read() {
    let mut test = Test::start().await;
    let addon = test.install(&(config_map("a", "1") + &config_map("theirs", "1"))).await;
    test.annotate(&addon, "ignore", "[{name: theirs, paths: [data.key]}]").await;
    test.annotate(&addon, "reconcile", "now").await;
    test.until(&addon, |live| live["status"]["lastHandledReconcile"] == "now").await;
    test.kill();
    test.annotate(&addon, "ignore", "[{name: theirs, paths: [data.key]").await;
    let [ours, theirs] = ["a", "theirs"].map(|name| test.at("ConfigMap", name));
    for at in [&ours, &theirs] {
        test.edit(at, json!({"data": {"key": "edited"}})).await;
    }
    test.restart().await;
    assert_has(&test.stalled(&addon, "InvalidSpec").await, &["parrel.dev/ignore"]);
    assert_eq!(
        [&test.get(&ours).await["data"]["key"], &test.get(&theirs).await["data"]["key"]],
        ["1", "edited"]
    );
}

#[tokio::test]
async fn deleting_the_installer_leaves_the_records() {
    let mut test = Test::alone(Options::default().without_admission_webhooks()).await.started().await;
    let addon = test.install(&config_map("a", "1")).await;
    test.install(&config_map("a", "2")).await;
    let installer = run(parrel().args(["manifests", "--kinds", "clusteraddon"]), "").unwrap();
    let kubectl = |test: &Test, arguments: &[&str]| {
        let mut command = std::process::Command::new(test.sandbox.kubectl());
        run(command.env("KUBECONFIG", test.sandbox.kubeconfig()).args(arguments), &installer)
    };
    kubectl(&test, &["apply", "-f", "-"]).unwrap();
    eventually(async || {
        // The server takes up a policy a moment after it is stored.
        let refusal = kubectl(&test, &["delete", "namespace", "parrel-system", "--dry-run=server"]).err();
        refusal.ok_or("the namespace can be deleted".into())
    })
    .await;
    test.kill();
    assert_has(&kubectl(&test, &["delete", "--wait=false", "-f", "-"]).unwrap_err(), &["holds the records"]);
    assert_eq!(
        test.get(&test.at("Namespace", "parrel-system")).await["metadata"]["deletionTimestamp"],
        Value::Null
    );

    // The resource goes with its CRD. When both are back, it goes on where it stopped.
    test.edit(&addon, json!({"metadata": {"finalizers": null}})).await;
    test.until_gone(&test.at("CustomResourceDefinition", "clusteraddons.parrel.dev")).await;
    kubectl(&test, &["apply", "-f", "-"]).unwrap();
    test.user = test.sandbox.service_account("parrel-system", "parrel").await.unwrap();
    test.until_allowed(test.user.name(), json!({"resourceAttributes": {"verb": "list", "resource": "pods"}}))
        .await;
    test.restart().await;
    assert_eq!(test.ready(&test.addon(&config_map("a", "2")).await).await["status"]["revision"], 2);
}
