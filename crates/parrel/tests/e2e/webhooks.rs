//! Webhooks that a resource brings, with the API server really calling them. Nothing answers.

use parrel_sandbox::Fate;
use serde_json::json;

use crate::{
    fixtures::{config_map, deployment, service, widget_crd},
    harness::{Test, assert_has, container, message},
};

/// It fails closed, and guards the ConfigMaps of the test's namespace.
const GUARD: &str = "{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: $NS},
  webhooks: [{name: $NS.example.com, admissionReviewVersions: [v1], sideEffects: None, timeoutSeconds: 1,
    clientConfig: {service: {name: hook, namespace: $NS, port: 80}},
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $NS}},
    rules: [{apiGroups: [''], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [configmaps]}]}]}\n---\n";

pub fn release(version: &str) -> String {
    [
        GUARD,
        &config_map("settings", version),
        &service("hook", ""),
        &deployment("hook", &format!("hook:{version}"), ""),
    ]
    .concat()
}

#[tokio::test]
async fn a_fresh_install_registers_its_webhook_last_and_a_rejected_object_holds_up_no_server() {
    let test = Test::start().await;
    test.set_fate("hook", Fate::Hold);
    let addon = test.addon(&release("1")).await;
    test.until(&addon, |addon| message(addon).contains("0 of 1 replicas are available")).await;
    assert_eq!(test.find(&test.at("ValidatingWebhookConfiguration", "$NS")).await, None);
    test.set_fate("hook", Fate::Run);
    test.ready(&addon).await;

    test.until_guarded().await;
    test.addon(&release("2")).await;
    test.until(&test.at("Deployment", "hook"), |live| container(live)["image"] == "hook:2").await;
    assert_eq!(test.get(&test.at("ConfigMap", "settings")).await["data"]["key"], "1");
}

#[tokio::test]
async fn a_deadlock_is_named_and_ends_as_status_says() {
    let test = Test::start().await;
    let addon = test.install(&release("1")).await;
    let (guard, settings) =
        (test.at("ValidatingWebhookConfiguration", "$NS"), test.at("ConfigMap", "settings"));
    test.until_guarded().await;
    test.set_fate("hook", Fate::CrashLoopBackOff);
    test.reason(&addon, "Degraded").await;
    test.delete(&settings).await;
    let advice = format!("delete ValidatingWebhookConfiguration {}", test.name);
    assert_has(
        &test.stalled(&addon, "WebhookDeadlock").await,
        &["/settings cannot be written", "/hook may need it", &advice],
    );

    test.delete(&guard).await;
    test.until(&settings, |_| true).await;
    test.reason(&addon, "Degraded").await;
    assert_eq!(test.find(&guard).await, None);
    test.set_fate("hook", Fate::Run);
    test.ready(&addon).await;
    test.get(&guard).await;
}

#[tokio::test]
async fn another_owners_webhook_is_reported_and_never_touched() {
    let test = Test::start().await;
    test.create(&(service("hook", "") + GUARD)).await;
    test.until_guarded().await;
    let mark = test.mark().await;
    let addon = test.addon(&(config_map("a", "1") + &deployment("web", "web:1", ""))).await;
    assert_has(
        &message(&test.reason(&addon, "RequestFailed").await),
        &["ConfigMap", "failed calling webhook"],
    );
    assert_eq!(test.object_writes_since(mark).await, [""; 0]);
    test.delete(&test.at("ValidatingWebhookConfiguration", "$NS")).await;
    test.ready(&addon).await;
}

#[tokio::test]
async fn a_bundle_injected_into_a_crd_or_an_api_service_survives_repair_and_upgrade() {
    // An APIService with no server would upset every other test's discovery.
    let mut test = Test::alone(parrel_sandbox::Options::default()).await.started().await;
    let manifests = |version: u8| {
        let conversion = "conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1],
          clientConfig: {caBundle: Cg==, service: {name: hook, namespace: $NS}}}}, scope:";
        widget_crd(&["v1"], &format!("field{version}: {{type: string}}")).replace("scope:", conversion)
            + &format!(
                "{{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {{name: v1.other.example.com}}, spec:
                  {{group: other.example.com, version: v1, groupPriorityMinimum: 100, versionPriority: {version},
                   caBundle: b2xk, service: {{name: hook, namespace: $NS}}}}}}"
            )
    };
    let addon = test.addon(&manifests(1)).await;
    let bundle = base64::Engine::encode(
        &base64::engine::general_purpose::STANDARD,
        std::fs::read(test.sandbox.ca_file()).unwrap(),
    );
    let places = [
        (
            test.at("CustomResourceDefinition", "widgets.$NS.example.com"),
            "/spec/conversion/webhook/clientConfig/caBundle",
        ),
        (test.at("APIService", "v1.other.example.com"), "/spec/caBundle"),
    ];
    for (at, field) in &places {
        test.until(at, |_| true).await;
        test.patch_as("cainjector", at, json!([{"op": "add", "path": field, "value": bundle}])).await;
    }
    test.until(&addon, |addon| addon["status"]["additions"].get(1).is_some()).await;
    let mark = test.mark().await;
    test.restart().await;
    test.addon(&manifests(2)).await;
    test.until(&places[1].0, |service| service["spec"]["versionPriority"] == 2).await;
    for (at, field) in &places {
        assert_eq!(test.get(at).await.pointer(field), Some(&json!(bundle)));
    }
    let mut writes = test.object_writes_since(mark).await;
    writes.dedup();
    assert_eq!(writes.len(), 2, "{writes:?}");
}
