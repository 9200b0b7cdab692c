//! Replacement, health rules, and handing an object over.

use serde_json::{Value, json};

use crate::{
    fixtures::{config_map, deployment, widget, widget_crd},
    harness::{Ref, Test, assert_has, message, uid},
};

#[tokio::test]
async fn with_replace_only_the_object_with_the_fixed_field_is_made_again() {
    let mut test = Test::start().await;
    let manifests = |label: &str| {
        config_map("a", label) + &deployment("web", "web:1", "").replace("app: web", &format!("app: {label}"))
    };
    test.install(&manifests("old")).await;
    let uids = async || {
        [test.at("ConfigMap", "a"), test.at("Deployment", "web")]
            .map(async |it| uid(&test.get(&it).await).clone())
    };
    let before = futures::future::join_all(uids().await).await;
    test.ready(&test.addon_with("a", &manifests("new"), json!({"replace": true})).await).await;
    let after = futures::future::join_all(uids().await).await;
    assert!(before[0] == after[0] && before[1] != after[1]);
    test.assert_quiet().await;
}

#[tokio::test]
async fn changed_claim_templates_are_named_and_a_replacement_keeps_pods_and_claims() {
    let mut test = Test::start().await;
    let set = |version: &str| {
        format!(
            "{{apiVersion: apps/v1, kind: StatefulSet, metadata: {{name: db}}, spec: {{selector: {{matchLabels: {{app: db}}}},
              template: {{metadata: {{labels: {{app: db}}}}, spec: {{containers: [{{name: db, image: db}}]}}}},
              volumeClaimTemplates: [{{metadata: {{name: data, labels: {{version: {version}}}}},
                spec: {{accessModes: [ReadWriteOnce], resources: {{requests: {{storage: 1Gi}}}}}}}}]}}}}"
        )
    };
    let addon = test.install(&set("one")).await;
    let uids = async |test: &Test| {
        let mut uids = Vec::new();
        for (kind, name) in [("Pod", "db-0"), ("PersistentVolumeClaim", "data-db-0"), ("StatefulSet", "db")] {
            uids.push(uid(&test.get(&test.at(kind, name)).await).clone());
        }
        uids
    };
    let before = uids(&test).await;
    test.addon(&set("two")).await;
    assert_has(
        &test.stalled(&addon, "InvalidManifest").await,
        &["/db: spec.volumeClaimTemplates: field is immutable"],
    );
    test.assert_quiet().await;
    test.ready(&test.addon_with("a", &set("two"), json!({"replace": true})).await).await;
    let after = uids(&test).await;
    assert!(before[..2] == after[..2] && before[2] != after[2]);

    test.addon_with("a", &set("two").replace("app: db", "app: new"), json!({"replace": true})).await;
    assert_has(&test.stalled(&addon, "InvalidManifest").await, &["would not select the old one's Pods"]);
    assert_eq!(uids(&test).await, after);
}

#[tokio::test]
async fn a_custom_object_is_healthy_or_failed_by_its_rule() {
    let mut test = Test::start().await;
    let crd = widget_crd(&["v1"], "size: {type: integer}").replace(
        "properties: {spec:",
        "properties: {status: {type: object, x-kubernetes-preserve-unknown-fields: true}, spec:",
    );
    let rule = |ready: &str| json!({"health": [{"kind": "Widget", "ready": ready, "failed": "status.phase == 'Broken'"}]});
    let manifests = crd + &widget("v1", "size: 2");
    let addon = test.addon_with("a", &manifests, rule("status.up ==")).await;
    assert_has(&test.stalled(&addon, "InvalidSpec").await, &["health[0].ready: 1:"]);

    test.addon_with("a", &manifests, rule("status.up == spec.size")).await;
    test.until(&addon, |it| message(it).ends_with("waits for status.up == spec.size (there is no field up)"))
        .await;
    let at = Ref::new(&format!("{}.example.com/v1", test.name), "Widget", &test.name, "w");
    test.patch_as("controller", &at, json!({"status": {"up": 2}})).await;
    test.ready(&addon).await;
    test.patch_as("controller", &at, json!({"status": {"phase": "Broken"}})).await;
    assert_has(&test.stalled(&addon, "Failed").await, &["has failed: status.phase == 'Broken'"]);
    test.assert_quiet().await;
}

#[tokio::test]
async fn a_kept_object_is_handed_over_whichever_side_changes_first() {
    let test = Test::start().await;
    for (name, giver_is_first) in [("one", true), ("two", false)] {
        let (from, to, moved) = (format!("from-{name}"), format!("to-{name}"), config_map(name, "1"));
        let (stays, kept) = (
            config_map(&from, "1"),
            moved.replace("metadata: {", "metadata: {annotations: {parrel.dev/keep: 'true'}, "),
        );
        let give =
            async |manifests: &str| test.ready(&test.addon_with(&from, manifests, json!({})).await).await;
        give(&(stays.clone() + &kept)).await;
        let before: Value = test.get(&test.at("ConfigMap", name)).await;
        if giver_is_first {
            give(&stays).await;
        }
        let taker = test.addon_with(&to, &moved, json!({"adopt": true})).await;
        if !giver_is_first {
            test.stalled(&taker, "OwnershipConflict").await;
            give(&stays).await;
        }
        test.ready(&taker).await;
        test.uninstall(&test.at("ClusterAddon", &format!("{}-{from}", test.name))).await;
        assert_eq!(uid(&test.get(&test.at("ConfigMap", name)).await), uid(&before));
    }
}

#[tokio::test]
async fn a_delete_is_refused_if_the_object_changed_unseen() {
    let test = Test::shared().await.behind_proxy().started().await;
    let addon = test.install(&["a", "edited", "replaced"].map(|name| config_map(name, "1")).concat()).await;
    let mark = test.mark().await;
    // Only the resource's watch is made again, so the operator goes on believing what it last saw of the objects.
    test.proxy().cut_off("/configmaps?");
    test.proxy().cut_watches();
    test.edit(&test.at("ConfigMap", "edited"), json!({"data": {"key": "2"}})).await;
    test.delete(&test.at("ConfigMap", "replaced")).await;
    test.create(&config_map("replaced", "theirs")).await;
    test.addon(&config_map("a", "1")).await;
    test.ready(&addon).await;

    let mut deletes = test.requests_since(mark).await;
    deletes.retain(|request| request.verb == "delete");
    deletes.sort_by(|a, b| a.name.cmp(&b.name));
    let deletes: Vec<_> = deletes.iter().map(|it| (&*it.name, it.code.unwrap())).collect();
    assert_eq!(deletes, [("edited", 409), ("edited", 200), ("replaced", 409)]);
    assert_eq!(test.names("ConfigMap").await, ["a", "replaced"]);
}
