//! The Pods of the workloads that keep a resource waiting. They say why.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use parrel_manifest::ObjectId;

use crate::{apply::Access, cluster::Endpoint, observation::Unhealthy, observe::PodWatch, status::Unready};

/// Most rollouts end sooner, and so never cost a watch on Pods.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct PodWatches {
    watches: Vec<PodWatch>,
    waiting_since: Option<Instant>,
}

fn namespaces(waited_for: &[(ObjectId, Unhealthy)]) -> BTreeSet<&str> {
    let workloads = waited_for.iter().filter(|(_, unhealthy)| unhealthy.pods.is_object());
    workloads.filter_map(|(id, _)| id.namespace.as_deref()).collect()
}

impl PodWatches {
    /// Watches the Pods of workloads that have kept us waiting, and stops when they no longer do. Returns when it
    /// would begin to.
    pub async fn follow_if_slow(
        &mut self,
        access: &Access,
        waited_for: &[(ObjectId, Unhealthy)],
        is_urgent: bool,
    ) -> Option<Instant> {
        if namespaces(waited_for).is_empty() {
            *self = Self::default();
            return None;
        }
        let due = *self.waiting_since.get_or_insert_with(Instant::now) + PATIENCE;
        if !is_urgent && Instant::now() < due && self.watches.is_empty() {
            return Some(due);
        }
        self.follow(access, waited_for).await;
        None
    }

    pub async fn follow(&mut self, access: &Access, waited_for: &[(ObjectId, Unhealthy)]) {
        let mut watches = Vec::new();
        for namespace in namespaces(waited_for) {
            // The watch has the operator's rights, so a tenant must first show that it may read.
            let pods = Endpoint::collection("v1", "pods", Some(namespace));
            if !access.actor.is_impersonating() || access.actor.probe(&pods, "").await.is_ok() {
                watches.push(PodWatch::start(&access.engine.observer, namespace, access.owner));
            }
        }
        self.watches = watches;
        for pods in &self.watches {
            pods.listed().await;
        }
    }

    /// What is wrong with each object, the worst first, with its Pod's reason where that is known.
    pub fn explain(&self, waited_for: &[(ObjectId, Unhealthy)]) -> Vec<Unready> {
        let describe = |(id, unhealthy): &(ObjectId, Unhealthy)| {
            let pods = self.watches.iter().find(|pods| id.namespace.as_deref() == Some(pods.namespace()));
            let trouble =
                pods.filter(|_| unhealthy.pods.is_object()).and_then(|pods| pods.trouble(&unhealthy.pods));
            let rank = (!unhealthy.failed, trouble.is_none());
            let message = trouble
                .map_or(unhealthy.message.clone(), |trouble| format!("{}; {trouble}", unhealthy.message));
            (rank, Unready { object: id.to_string(), message })
        };
        let mut unready: Vec<_> = waited_for.iter().map(describe).collect();
        unready.sort_by_key(|(rank, _)| *rank);
        unready.into_iter().map(|(_, unready)| unready).collect()
    }
}
