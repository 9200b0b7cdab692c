//! The cheapest node: it makes a Deployment available with one write, and no ReplicaSet or Pod is made.

use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::apps::v1::Deployment;
use kube::{
    Api, Client, ResourceExt,
    api::{Patch, PatchParams},
    runtime::{WatchStreamExt, watcher},
};
use serde_json::json;
use tokio::{sync::watch, task::JoinHandle};

const AT_ONCE: usize = 32;

pub struct Node {
    task: JoinHandle<()>,
    started: watch::Receiver<usize>,
}

impl Node {
    pub fn start(client: Client) -> Self {
        let (count, started) = watch::channel(0);
        let changes = watcher(Api::<Deployment>::all(client.clone()), watcher::Config::default());
        let work = changes.default_backoff().applied_objects().into_stream().for_each_concurrent(
            AT_ONCE,
            move |seen| {
                let (client, count) = (client.clone(), count.clone());
                async move {
                    let Ok(deployment) = seen else { return };
                    let observed = deployment.status.as_ref().and_then(|status| status.observed_generation);
                    if observed != deployment.metadata.generation && roll_out(client, &deployment).await {
                        count.send_modify(|count| *count += usize::from(observed.is_none()));
                    }
                }
            },
        );
        Self { task: tokio::spawn(work), started }
    }

    /// Waits until so many Deployments have become available.
    pub async fn until_started(&self, count: usize) {
        self.started.clone().wait_for(|started| *started >= count).await.unwrap();
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// False if it has changed or gone meanwhile.
async fn roll_out(client: Client, deployment: &Deployment) -> bool {
    let replicas = deployment.spec.as_ref().and_then(|spec| spec.replicas);
    let patch = json!({
        "metadata": {"resourceVersion": deployment.resource_version()},
        "status": {
            "observedGeneration": deployment.metadata.generation,
            "replicas": replicas,
            "updatedReplicas": replicas,
            "readyReplicas": replicas,
            "availableReplicas": replicas,
        },
    });
    let api = Api::<Deployment>::namespaced(client, &deployment.namespace().unwrap());
    api.patch_status(&deployment.name_any(), &PatchParams::default(), &Patch::Merge(patch)).await.is_ok()
}
