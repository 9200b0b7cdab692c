//! Fields that belong to other controllers.

use serde_json::{Value, json};

use crate::{
    fixtures::{config_map, deployment, service},
    harness::{Test, container},
};

const AUTOSCALER: &str = "{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: web},
  spec: {minReplicas: 1, maxReplicas: 9, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}}\n---\n";

#[tokio::test]
async fn replicas_under_an_autoscaler_survive_repair_restart_and_upgrade() {
    // The first is known by its name, the second by the HorizontalPodAutoscaler that someone made.
    for (manager, autoscaler) in [("kube-controller-manager", ""), ("anonymous", AUTOSCALER)] {
        let mut test = Test::start().await;
        test.create(autoscaler).await;
        let addon = test.install(&deployment("web", "web:1", "replicas: 2,")).await;
        let web = test.at("Deployment", "web");
        test.patch_as(manager, &web.subresource("scale"), json!({"spec": {"replicas": 7}})).await;
        test.edit(
            &web,
            json!([{"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": "other"}]),
        )
        .await;
        let is_whole = |live: &Value| {
            let status = &live["status"];
            status["observedGeneration"] == live["metadata"]["generation"]
                && status["replicas"] == 7
                && status["availableReplicas"] == 7
        };
        test.until(&web, |live| {
            container(live)["image"] == "web:1" && is_whole(live) && live["status"]["updatedReplicas"] == 7
        })
        .await;
        test.ready(&addon).await;
        test.assert_quiet().await;
        test.install(&deployment("web", "web:2", "replicas: 3,")).await;
        assert_eq!(test.get(&web).await["spec"]["replicas"], 7);
    }
}

#[tokio::test]
async fn dropping_replicas_for_an_autoscaler_keeps_the_count() {
    let mut test = Test::start().await;
    test.install(&deployment("web", "web:1", "replicas: 3,")).await;
    let before = test.get(&test.at("Deployment", "web")).await;
    test.install(&(deployment("web", "web:1", "") + AUTOSCALER)).await;
    let after = test.get(&test.at("Deployment", "web")).await;
    assert_eq!(after["spec"]["replicas"], 3);
    // One change, for the annotation: a dip to 1 and back would be more.
    assert_eq!(after["metadata"]["generation"], before["metadata"]["generation"].as_i64().unwrap() + 1);
    test.assert_quiet().await;

    // Without the autoscaler, the count is ours again.
    let web = test.at("Deployment", "web");
    test.patch_as("kube-controller-manager", &web.subresource("scale"), json!({"spec": {"replicas": 4}}))
        .await;
    test.install(&deployment("web", "web:1", "replicas: 1,")).await;
    test.until(&web, |live| live["spec"]["replicas"] == 1).await;
}

#[tokio::test]
async fn the_rules_of_an_aggregated_role_are_never_ours() {
    let mut test = Test::start().await;
    let roles = |version: &str| {
        let role = |(name, rules): (&str, &str)| {
            format!(
                "{{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {{name: $NS-{name}, labels: {{v: {version}}}}},
                  {rules} aggregationRule: {{clusterRoleSelectors: [{{matchLabels: {{into: $NS}}}}]}}}}\n---\n"
            )
        };
        [("absent", ""), ("null", "rules: null,"), ("empty", "rules: [],")].map(role).concat()
    };
    let part = "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $NS-part, labels: {into: $NS}},
      rules: [{apiGroups: [''], resources: [pods], verbs: [get]}]}";
    test.create(part).await;
    test.install(&roles("a")).await;
    let filler = |role: &Value| {
        let managers = role["metadata"]["managedFields"].as_array().unwrap().iter();
        managers.filter(|entry| entry["fieldsV1"]["f:rules"].is_object()).cloned().collect::<Vec<_>>()
    };
    let mut before = Vec::new();
    for name in ["$NS-absent", "$NS-null", "$NS-empty"] {
        let at = test.at("ClusterRole", name);
        before.push((test.until(&at, |role| role["rules"].is_array()).await, at));
    }
    test.install(&roles("b")).await;
    test.assert_quiet().await;
    for (before, at) in before {
        let after = test.get(&at).await;
        assert_eq!((&after["rules"], &after["metadata"]["labels"]["v"]), (&before["rules"], &json!("b")));
        assert_eq!(filler(&after), filler(&before));
        assert!(
            matches!(&filler(&after)[..], [entry] if entry["manager"] == "clusterrole-aggregation-controller")
        );
    }
}

#[tokio::test]
async fn what_a_webhook_fills_in_survives_repair_and_upgrade() {
    let mut test = Test::start().await;
    let manifests = |timeout: u8| {
        service("hook", "")
            + &format!(
                "{{apiVersion: v1, kind: Secret, metadata: {{name: certs}}, data: {{tls.crt: ''}}}}
---
{{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {{name: $NS}}, webhooks: [
  {{name: hook.example.com, admissionReviewVersions: [v1], sideEffects: None, failurePolicy: Ignore, timeoutSeconds: {timeout},
   rules: [{{apiGroups: [none.example.com], apiVersions: [v1], operations: [CREATE], resources: [a]}}],
   clientConfig: {{caBundle: '', service: {{name: hook, namespace: $NS}}}}}}]}}"
            )
    };
    let addon = test.install(&manifests(5)).await;
    let (hook, certs) = (test.at("ValidatingWebhookConfiguration", "$NS"), test.at("Secret", "certs"));
    let filled = json!([
        {"op": "add", "path": "/webhooks/0/clientConfig/caBundle", "value": "Y2E="},
        {"op": "add", "path": "/webhooks/0/failurePolicy", "value": "Fail"},
        {"op": "add", "path": "/webhooks/0/rules/0/resources/-", "value": "b"},
    ]);
    let mut expected = test.patch_as("pilot-discovery", &hook, filled).await["webhooks"].clone();
    test.patch_as("webhook", &certs, json!({"data": {"tls.crt": "Y2E="}})).await;
    test.edit(&hook, json!([{"op": "add", "path": "/webhooks/0/timeoutSeconds", "value": 1}])).await;
    test.until(&hook, |live| live["webhooks"] == expected).await;
    test.until(&addon, |addon| addon["status"]["additions"].get(1).is_some()).await;
    test.assert_quiet().await;

    test.install(&manifests(6)).await;
    expected[0]["timeoutSeconds"] = 6.into();
    assert_eq!(
        (&test.get(&hook).await["webhooks"], &test.get(&certs).await["data"]["tls.crt"]),
        (&expected, &json!("Y2E="))
    );
}

#[tokio::test]
async fn a_controller_that_keeps_taking_a_field_back_wins_it_and_is_named() {
    let mut test = Test::start().await;
    let addon = test.install(&config_map("a", "ours")).await;
    let map = test.at("ConfigMap", "a");
    for _ in 0..5 {
        test.patch_as("rival", &map, json!({"data": {"key": "theirs"}})).await;
        test.until(&map, |live| live["data"]["key"] == "ours").await;
    }
    test.patch_as("rival", &map, json!({"data": {"key": "theirs"}})).await;
    let contested =
        json!([{"object": format!("ConfigMap {}/a", test.name), "manager": "rival", "fields": ["data.key"]}]);
    test.until(&addon, |addon| addon["status"]["contested"] == contested).await;
    test.assert_quiet().await;
    assert_eq!(test.get(&map).await["data"]["key"], "theirs");

    test.annotate(&addon, "reconcile", "now").await;
    let asked = test.until(&addon, |addon| addon["status"]["lastHandledReconcile"] == "now").await;
    assert_eq!(
        (&test.get(&map).await["data"]["key"], &asked["status"]["contested"]),
        (&json!("ours"), &Value::Null)
    );
}
