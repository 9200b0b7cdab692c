//! Takes a Pod one step further: bound, given its status, or removed.

use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Client, ResourceExt,
    api::{DeleteParams, PostParams, Preconditions},
};
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::sync::watch;

use super::{
    NODE_NAME,
    driver::{api_of, patch_status},
    fate::Rules,
    pod_status,
};

pub(super) async fn reconcile(
    client: Client,
    pod: Arc<Pod>,
    rules: watch::Receiver<Rules>,
) -> kube::Result<()> {
    let Some(spec) = &pod.spec else { return Ok(()) };
    if pod.metadata.deletion_timestamp.is_some() {
        return finish(client, &pod).await;
    }
    match spec.node_name.as_deref() {
        None if spec.scheduling_gates.as_ref().is_none_or(Vec::is_empty) => bind(client, &pod).await,
        Some(NODE_NAME) => {
            let status = pod_status::next(&pod, &rules.borrow(), Timestamp::now());
            match status {
                Some(status) => patch_status(client, &*pod, status).await,
                None => Ok(()),
            }
        }
        _ => Ok(()),
    }
}

async fn bind(client: Client, pod: &Pod) -> kube::Result<()> {
    let name = pod.name_any();
    let binding = json!({
        "apiVersion": "v1",
        "kind": "Binding",
        "metadata": { "name": name, "uid": pod.metadata.uid },
        "target": { "kind": "Node", "name": NODE_NAME },
    });
    let pods = api_of(client, pod);
    pods.create_subresource::<_, IgnoredAny>("binding", &name, &PostParams::default(), &binding)
        .await
        .map(drop)
}

async fn finish(client: Client, pod: &Pod) -> kube::Result<()> {
    // A Job keeps its finalizer on a Pod until the Pod has ended. Without one, nobody would see the status.
    if !pod.finalizers().is_empty()
        && let Some(status) = pod_status::killed(pod, Timestamp::now())
    {
        return patch_status(client, pod, status).await;
    }
    if pod.metadata.deletion_grace_period_seconds == Some(0) {
        return Ok(());
    }
    // A StatefulSet may already have made another Pod of this name.
    let same_pod = Preconditions { uid: pod.uid(), resource_version: None };
    let at_once = DeleteParams::default().grace_period(0).preconditions(same_pod);
    api_of(client, pod).delete(&pod.name_any(), &at_once).await.map(drop)
}
