//! The Pods of the workloads that keep a resource waiting. They say why.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::{Duration, Instant},
};

use parrel_manifest::ObjectId;

use super::last_words;
use crate::{
    apply::Applier,
    cluster::Endpoint,
    health::PodState,
    lifecycle::patience,
    observation::{Observations, SeenPod, Unhealthy},
    observe::PodWatch,
    record::Record,
    status::Unready,
};

/// Most rollouts end sooner, and so never cost a watch on Pods.
const PATIENCE: Duration = Duration::from_secs(2);
/// The output of so many crashed containers is read. A message names no more objects than this.
const MOST_CRASHES: usize = 3;

#[derive(Default)]
pub struct PodWatches {
    waiting_since: Option<Instant>,
    is_following: bool,
    /// For each workload, the Pod that crashed and what may be shown of its output.
    last_words: HashMap<ObjectId, (Arc<SeenPod>, Option<String>)>,
}

fn namespaces(waited_for: &[(ObjectId, Unhealthy)]) -> BTreeSet<&str> {
    let workloads =
        waited_for.iter().filter(|(id, unhealthy)| unhealthy.pods.is_object() || id.is("", "Pod"));
    workloads.filter_map(|(id, _)| id.namespace.as_deref()).collect()
}

/// The Pod that says most about why the object is unhealthy.
fn worst(seen: &dyn Observations, id: &ObjectId, unhealthy: &Unhealthy) -> Option<Arc<SeenPod>> {
    let pods = seen.pods(id, &unhealthy.pods)?.into_iter().filter(|pod| pod.cause.is_some());
    pods.rev().max_by_key(|pod| (pod.state >= PodState::Unplaced || pod.crash.is_some(), pod.state))
}

impl PodWatches {
    /// Watches the Pods of workloads that have kept us waiting, and stops when they no longer do. Returns when it
    /// would begin to.
    pub async fn follow_if_slow(
        &mut self,
        applier: Applier<'_>,
        record: &Record,
        waited_for: &[(ObjectId, Unhealthy)],
        is_urgent: bool,
    ) -> Option<Instant> {
        if namespaces(waited_for).is_empty() {
            *self = Self::default();
            applier.watches.follow_pods(Vec::new());
            return None;
        }
        // The Pods must be known by the time that the revision's patience ends.
        let wait = PATIENCE.min(patience::long(applier.controls.timeout()) / 2);
        let due = *self.waiting_since.get_or_insert_with(Instant::now) + wait;
        if !is_urgent && Instant::now() < due && !self.is_following {
            return Some(due);
        }
        self.follow(applier, record, waited_for).await;
        None
    }

    pub async fn follow(
        &mut self,
        applier: Applier<'_>,
        record: &Record,
        waited_for: &[(ObjectId, Unhealthy)],
    ) {
        let (access, mut watches) = (applier.access, Vec::new());
        for namespace in namespaces(waited_for) {
            // The watch has the operator's rights, so a tenant must first show that it may read.
            let pods = Endpoint::collection("v1", "pods", Some(namespace));
            if !access.actor.is_impersonating() || access.actor.probe(&pods, "").await.is_ok() {
                let watch = PodWatch::start(&access.engine.observer, namespace, access.owner);
                watches.extend(watch.listed().await.then_some(watch));
            }
        }
        self.is_following = !watches.is_empty();
        applier.watches.follow_pods(watches);

        let mut known = std::mem::take(&mut self.last_words);
        let pods = waited_for.iter().filter_map(|(id, it)| Some((id, worst(applier.watches, id, it)?)));
        let crashed: Vec<_> = pods.filter(|(_, pod)| pod.crash.is_some()).take(MOST_CRASHES).collect();
        for (id, pod) in crashed {
            let Some((crash, spec)) = pod.crash.as_deref() else { continue };
            let is_same_run = |read: &SeenPod| (&read.name, &read.crash) == (&pod.name, &pod.crash);
            let words = if let Some((_, words)) = known.remove(id).filter(|(read, _)| is_same_run(read)) {
                words
            } else {
                let pod = ObjectId::new("", "Pod", id.namespace.as_deref(), &pod.name);
                Box::pin(last_words::read(access, record, &pod, crash, spec)).await
            };
            self.last_words.insert(id.clone(), (pod, words));
        }
    }

    /// What is wrong with each object, the worst first, with its Pod's reason where that is known.
    pub fn explain(&self, seen: &dyn Observations, waited_for: &[(ObjectId, Unhealthy)]) -> Vec<Unready> {
        let describe = |(id, unhealthy): &(ObjectId, Unhealthy)| {
            let pod = worst(seen, id, unhealthy);
            let rank = (
                !unhealthy.failed,
                pod.as_ref().is_none_or(|pod| pod.state.is_alive() && pod.crash.is_none()),
            );
            // A Pod's own health has its reason already.
            let reason = pod
                .filter(|_| !id.is("", "Pod"))
                .and_then(|pod| Some(format!("Pod {}: {}", pod.name, pod.cause.as_ref()?)));
            let words =
                self.last_words.get(id).and_then(|(_, words)| Some(format!("it said: {}", words.as_ref()?)));
            let parts: Vec<_> =
                [Some(unhealthy.message.clone()), reason, words].into_iter().flatten().collect();
            (rank, Unready { object: id.to_string(), message: parts.join("; ") })
        };
        let mut unready: Vec<_> = waited_for.iter().map(describe).collect();
        unready.sort_by_key(|(rank, _)| *rank);
        unready.into_iter().map(|(_, unready)| unready).collect()
    }
}
