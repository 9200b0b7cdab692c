//! Manifests at API versions that Kubernetes has removed.

use serde_json::json;

use crate::harness::{Ref, Test, assert_has};

const OLD: &str = "
{apiVersion: extensions/v1beta1, kind: Deployment, metadata: {name: web}, spec: {rollbackTo: {revision: 1}, template: POD}}
---
{apiVersion: apps/v1beta1, kind: StatefulSet, metadata: {name: db}, spec: {serviceName: db, template: POD}}
---
{apiVersion: extensions/v1beta1, kind: DaemonSet, metadata: {name: agent}, spec: {templateGeneration: 1, template: POD}}
---
{apiVersion: rbac.authorization.k8s.io/v1beta1, kind: Role, metadata: {name: none}}
---
{apiVersion: policy/v1beta1, kind: PodDisruptionBudget, metadata: {name: none}, spec: {minAvailable: 1, selector: {}}}
---
{apiVersion: policy/v1beta1, kind: PodSecurityPolicy, metadata: {name: gone}}
---
{apiVersion: autoscaling/v2beta1, kind: HorizontalPodAutoscaler, metadata: {name: web}, spec: {maxReplicas: 2,
  scaleTargetRef: {apiVersion: apps/v1beta1, kind: Deployment, name: web}, metrics: [
    {type: Resource, resource: {name: cpu, targetAverageUtilization: 80}},
    {type: Pods, pods: {metricName: requests, targetAverageValue: 1k}},
    {type: Object, object: {target: {kind: Service, name: web}, metricName: hits, targetValue: 2k}},
    {type: External, external: {metricName: queue, metricSelector: {matchLabels: {a: b}}, targetValue: 3k}}]}}
---
{apiVersion: extensions/v1beta1, kind: Ingress, metadata: {name: web}, spec: {backend: {serviceName: web, servicePort: http},
  rules: [{http: {paths: [{backend: {serviceName: web, servicePort: 80}}]}}]}}
---
{apiVersion: admissionregistration.k8s.io/v1beta1, kind: ValidatingWebhookConfiguration, metadata: {name: $NS}, webhooks: [
  {name: a.example.com, clientConfig: {service: {name: web, namespace: $NS}}},
  {name: a.example.com, clientConfig: {service: {name: web, namespace: $NS}}, sideEffects: Some}]}
---
{apiVersion: apiextensions.k8s.io/v1beta1, kind: CustomResourceDefinition, metadata: {name: widgets.$NS.example.com},
 spec: {group: $NS.example.com, version: v1, names: {kind: Widget, plural: widgets}, subresources: {status: {}},
  additionalPrinterColumns: [{name: Size, type: string, JSONPath: .spec.size}],
  validation: {openAPIV3Schema: {properties: {metadata: {description: loose}, spec: {properties: {
    size: {anyOf: [{type: string}, {type: integer}]}, parts: {items: {properties: {name: {type: string}}}}}}}}}}}
---
{apiVersion: $NS.example.com/v1, kind: Widget, metadata: {name: w}, spec: {size: 1, unknown: kept, parts: [{other: kept}]}}
";

#[tokio::test]
async fn a_removed_api_is_refused_or_on_request_converted_with_its_old_defaults() {
    let mut test = Test::start().await;
    let manifests =
        OLD.replace("POD", "{metadata: {labels: {app: a}}, spec: {containers: [{name: app, image: app}]}}");
    let (mark, addon) = (test.mark().await, test.addon(&manifests).await);
    assert_has(
        &test.stalled(&addon, "UnknownKind").await,
        &["1.16 removed Deployment in extensions/v1beta1; it is now in apps/v1"],
    );
    assert_eq!(test.object_writes_since(mark).await, [""; 0]);

    test.addon_with("a", &manifests, json!({"convertRemovedAPIs": true})).await;
    let warnings = test.ready(&addon).await["status"]["warnings"].to_string();
    assert_has(
        &warnings,
        &[
            "Ingress in extensions/v1beta1; 1 converted to networking.k8s.io/v1",
            "PodSecurityPolicy in policy/v1beta1; 1 left out",
        ],
    );
    let expected = [
        ("Deployment", "web", "/spec/selector", json!({"matchLabels": {"app": "a"}})),
        ("Deployment", "web", "/spec/strategy/rollingUpdate", json!({"maxSurge": 1, "maxUnavailable": 1})),
        ("Deployment", "web", "/spec/progressDeadlineSeconds", json!(i32::MAX)),
        ("StatefulSet", "db", "/spec/updateStrategy/type", json!("OnDelete")),
        ("DaemonSet", "agent", "/spec/updateStrategy/type", json!("OnDelete")),
        ("PodDisruptionBudget", "none", "/spec", json!({"minAvailable": 1})),
        ("HorizontalPodAutoscaler", "web", "/spec/scaleTargetRef/apiVersion", json!("apps/v1")),
        (
            "HorizontalPodAutoscaler",
            "web",
            "/spec/metrics/0/resource/target",
            json!({"type": "Utilization", "averageUtilization": 80}),
        ),
        ("HorizontalPodAutoscaler", "web", "/spec/metrics/2/object/describedObject/name", json!("web")),
        (
            "HorizontalPodAutoscaler",
            "web",
            "/spec/metrics/3/external/metric/selector/matchLabels/a",
            json!("b"),
        ),
        ("Ingress", "web", "/spec/defaultBackend/service", json!({"name": "web", "port": {"name": "http"}})),
        ("Ingress", "web", "/spec/rules/0/http/paths/0/backend/service/port/number", json!(80)),
        ("ValidatingWebhookConfiguration", "$NS", "/webhooks/0/failurePolicy", json!("Ignore")),
        ("ValidatingWebhookConfiguration", "$NS", "/webhooks/1/sideEffects", json!("NoneOnDryRun")),
    ];
    for (kind, name, pointer, value) in expected {
        assert_eq!(test.get(&test.at(kind, name)).await.pointer(pointer), Some(&value), "{kind} {pointer}");
    }
    let widget =
        test.get(&Ref::new(&format!("{}.example.com/v1", test.name), "Widget", &test.name, "w")).await;
    assert_eq!(widget["spec"], json!({"size": 1, "unknown": "kept", "parts": [{"other": "kept"}]}));
    test.assert_quiet().await;
    test.uninstall(&addon).await;
}
