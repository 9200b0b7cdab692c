//! A wrong spec or manifest changes nothing, and says where and why.

use serde_json::json;

use crate::{
    fixtures::{config_map, deployment},
    harness::{Test, assert_has},
};

#[tokio::test]
async fn a_wrong_manifest_changes_nothing_and_the_last_good_revision_is_still_repaired() {
    let mut test = Test::start().await;
    let addon = test.install(&config_map("a", "good")).await;
    let (changed, map) = (config_map("a", "changed"), test.at("ConfigMap", "a"));
    let cases = [
        ("kind: [\n".to_owned(), "InvalidManifest", vec!["spec.source.inline:"]),
        (
            "kind: Service\napiVersion: v1\n".into(),
            "InvalidManifest",
            vec!["spec.source.inline:3: metadata.name is missing"],
        ),
        (
            deployment("web", "a", "replica: 2,"),
            "InvalidManifest",
            vec![":3: Deployment", "spec.replica: field not declared"],
        ),
        (
            deployment("web", "a", "replicas: two,"),
            "InvalidManifest",
            vec!["/web: spec.replicas: expected numeric"],
        ),
        (
            deployment("web", "a", "replicas: -1,"),
            "InvalidManifest",
            vec!["/web: spec.replicas", "greater than or equal to 0"],
        ),
        (
            deployment("web", "a", "").replace("name: app,", "name: app, resources: {limits: {cpu: lots}},"),
            "InvalidManifest",
            vec!["/web", "quantities"],
        ),
        (config_map("Upper_Case", "a"), "InvalidManifest", vec!["metadata.name"]),
        (
            deployment("web", "a", "").replace("apps/v1", "apps/v1beta1"),
            "UnknownKind",
            vec!["the versions of Deployment are v1"],
        ),
        (
            config_map("b, namespace: absent", "a"),
            "Refused",
            vec!["ConfigMap absent/b", "\"absent\" not found"],
        ),
    ];
    for (wrong, reason, parts) in cases {
        let mark = test.mark().await;
        test.addon(&(changed.clone() + &wrong)).await;
        assert_has(&test.stalled(&addon, reason).await, &parts);
        assert_eq!(test.object_writes_since(mark).await, [""; 0], "{wrong}");
    }
    test.assert_quiet().await;
    test.edit(&map, json!({"data": {"key": "edited"}})).await;
    test.until(&map, |live| live["data"]["key"] == "good").await;
    test.install(&changed).await;
    assert_eq!(test.get(&addon).await["status"]["revision"], 2);
}

#[tokio::test]
async fn a_namespace_that_is_yet_to_be_made_hides_no_error() {
    let test = Test::start().await;
    let (namespace, mark) = (json!({"namespace": format!("{}-new", test.name)}), test.mark().await);
    let addon = test.addon_with("a", &deployment("web", "a", "replicas: -1,"), namespace.clone()).await;
    assert_has(&test.stalled(&addon, "InvalidManifest").await, &["-new/web: spec.replicas"]);
    assert_eq!(test.object_writes_since(mark).await, [""; 0]);
    assert_eq!(test.get(&addon).await["metadata"]["finalizers"], json!(null));
    test.addon_with("a", &deployment("web", "a", ""), namespace).await;
    test.ready(&addon).await;
}

#[tokio::test]
async fn a_plan_is_not_refused_for_want_of_what_it_brings() {
    let test = Test::start().await;
    let manifests = "
{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {serviceAccountName: a, priorityClassName: $NS, containers: [{name: a, image: a}]}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: a},
 roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: a}, subjects: [{kind: ServiceAccount, name: a}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: a}}
---
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: $NS}, value: 1}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: a}}";
    let addon = test.install(manifests).await;
    assert_eq!(test.get(&addon).await["status"]["objects"], 5);
}

#[tokio::test]
async fn a_wrong_control_stalls_and_names_the_annotation() {
    let test = Test::start().await;
    let addon = test.install(&config_map("a", "1")).await;
    test.annotate(&addon, "deletionPolicy", "Orphaned").await;
    assert_has(&test.stalled(&addon, "InvalidSpec").await, &["parrel.dev/deletionPolicy", "`Orphan`"]);

    // It may have meant to keep the objects, so they stay until it is clear.
    test.delete(&addon).await;
    test.stalled(&addon, "InvalidSpec").await;
    test.annotate(&addon, "deletionPolicy", "Orphan").await;
    test.until_gone(&addon).await;
    assert_eq!(test.names("ConfigMap").await, ["a"]);
}

#[tokio::test]
async fn secret_values_reach_no_status_event_log_or_metric() {
    const MARKER: &str = "marker-s3cr3t";
    let test = Test::start().await;
    let secret =
        |fields: &str| format!("{{apiVersion: v1, kind: Secret, metadata: {{name: s}}, {fields}}}\n---\n");
    let good = secret(&format!("stringData: {{key: {MARKER}}}"));
    let addon = test.install(&good).await;
    test.edit(&test.at("Secret", "s"), json!({"data": {"key": null}})).await;
    let mut seen = test.events(&addon, "Repaired", 1).await;
    let wrong = [
        secret(&format!("data: {{key: {MARKER}}}")),
        secret(&format!("stringData: {{key: [{MARKER}]}}")),
        secret(&format!("stringData: {{'bad key': {MARKER}}}")),
        secret(&format!("stringData: {{key: \"{MARKER}}}")),
        secret(&format!("immutable: {MARKER}, stringData: {{key: {MARKER}}}")),
        good.clone()
            + &deployment("web", "a", "")
                .replace("name: app,", &format!("name: app, workingDir: [{MARKER}],")),
        good.clone() + &config_map(&format!("b, labels: {{a: '{MARKER} !'}}"), "1"),
    ];
    for manifests in &wrong {
        test.addon(manifests).await;
        seen.push(test.stalled(&addon, "InvalidManifest").await);
    }
    seen.extend(test.events(&addon, "InvalidManifest", wrong.len()).await);
    seen.extend([test.operator().log(), test.operator().http("/metrics").await.1]);
    let encoded = base64::Engine::encode(&base64::engine::general_purpose::STANDARD, MARKER);
    for text in seen {
        assert!(!text.contains(MARKER) && !text.contains(&encoded), "{text}");
    }
}
