//! A removal lets controllers finish. The controller here holds each `Widget` with a finalizer, and works only while
//! its Deployment and its rights are there.

use serde_json::{Value, json};

use super::{Side, Version};
use crate::{
    fixtures::{config_map, deployment, widget, widget_crd},
    harness::{Ref, assert_has, message},
};

const FINALIZER: &str = "example.com/cleanup";
const RIGHTS: &str = "{apiVersion: v1, kind: ServiceAccount, metadata: {name: controller}}\n---
{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: controller}}\n---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: controller},
 roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: controller},
 subjects: [{kind: ServiceAccount, name: controller}]}\n---\n";

/// Returns a user's instance.
async fn install(side: &Side, controls: Value) -> Ref {
    let templates = deployment("controller", "controller", "") + RIGHTS;
    side.deploy(Version { crds: widget_crd(&["v1"], ""), ..Version::with(templates, controls) }).await;
    side.create(&widget("v1", "").replace("name: w", &format!("name: w, finalizers: [{FINALIZER}]"))).await;
    side.widget("v1")
}

/// Lets the instance go once it is being deleted, which the controller must still be there for.
async fn finalize(side: &Side, instance: &Ref) {
    side.until(instance, |live| live["metadata"]["deletionTimestamp"].is_string()).await;
    side.operator().idle().await;
    for kind in ["Deployment", "RoleBinding"] {
        assert!(side.field(kind, "controller", "/metadata/deletionTimestamp").await.is_null());
    }
    side.patch_as("controller", instance, json!({"metadata": {"finalizers": null}})).await;
}

#[tokio::test]
async fn purge_removes_instances_while_their_controller_runs() {
    let side = Side::parrel().await;
    let (instance, addon) = (install(&side, json!({"deletionPolicy": "Purge"})).await, side.resource("r"));
    side.delete(&addon).await;
    let waiting = message(&side.reason(&addon, "Uninstalling").await);
    assert_has(
        &waiting,
        &["CustomResourceDefinition widgets", &format!("Widget {}/w ({FINALIZER})", side.name)],
    );
    finalize(&side, &instance).await;
    side.until_gone(&addon).await;
    assert_eq!(side.names("Deployment").await, [""; 0]);
}

#[tokio::test]
async fn a_default_uninstall_names_the_instances_that_it_leaves_with_finalizers() {
    let side = Side::parrel().await;
    let instance = install(&side, json!({})).await;
    side.remove("r").await;
    let told = side.events(&side.resource("r"), "FinalizersLeft", 1).await;
    assert_has(&told[0], &[&format!("Widget {}/w ({FINALIZER})", side.name)]);
    assert!(side.get(&instance).await["metadata"]["deletionTimestamp"].is_null());
}

/// Keeps the controller's Pod from ending.
async fn hold_pod(side: &Side) -> Ref {
    let pod = side.at("Pod", &side.names("Pod").await[0]);
    side.patch_as("kubelet", &pod, json!({"metadata": {"finalizers": [FINALIZER]}})).await;
    pod
}

#[tokio::test]
async fn pods_keep_their_rights_until_they_have_ended() {
    for is_uninstall in [true, false] {
        let side = Side::parrel().await;
        install(&side, json!({})).await;
        let (pod, addon) = (hold_pod(&side).await, side.resource("r"));
        if is_uninstall {
            side.delete(&addon).await;
        } else {
            side.offer(config_map("rest", "1")).await;
        }
        side.until(&addon, |live| message(live).contains("waits for its Pods to end")).await;
        side.until(&pod, |live| live["metadata"]["deletionTimestamp"].is_string()).await;
        side.operator().idle().await;
        assert_eq!(side.names("RoleBinding").await, ["controller"]);
        side.patch_as("kubelet", &pod, json!({"metadata": {"finalizers": null}})).await;
        side.until_gone(&side.at("ServiceAccount", "controller")).await;
    }
}

#[tokio::test]
async fn a_pod_that_never_ends_holds_up_no_uninstall() {
    let side = Side::parrel().await;
    install(&side, json!({})).await;
    side.annotate(&side.resource("r"), "timeout", "2s").await;
    let pod = hold_pod(&side).await;
    side.remove("r").await;
    assert_eq!([side.names("Deployment").await, side.names("Role").await], [[""; 0]; 2]);
    side.get(&pod).await;
}
