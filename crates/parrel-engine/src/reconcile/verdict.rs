//! How each object stands, from the record and the watches alone.

use std::time::Duration;

use parrel_manifest::ObjectId;
use serde_json::Value;
use tokio::time::Instant;

use super::Pass;
use crate::{
    cluster::Endpoint,
    kind::Drift,
    observe::{Finish, Observation, Unhealthy},
    record::{Entry, Hint, Role},
    status::Unready,
};

/// Most rollouts end sooner, and so never cost a watch on Pods.
const PATIENCE: Duration = Duration::from_secs(2);

pub enum Verdict {
    Healthy,
    Unhealthy(Unhealthy),
    /// It is absent, or has another revision's content.
    Unapplied,
}

impl Pass {
    /// Whether the watch shows the object as our last apply left it. If not, it takes a closer look to say more.
    pub(super) fn is_in_sync(&self, entry: &Entry) -> bool {
        let seen = self.observed(entry.id());
        // After a rollback, the Job that is there may be the one of the revision that failed.
        let is_other_job = |seen: &Observation| {
            let is_same_work =
                entry.applied.as_ref().is_some_and(|it| it.work.is_some() && it.work == entry.target.work);
            seen.content != Some(entry.target.content) && !entry.was_applied() && !is_same_work
        };
        if entry.finish.is_some() && seen.as_ref().is_none_or(|seen| seen.terminating || is_other_job(seen)) {
            return true;
        }
        let (Some(seen), Some(applied)) = (seen, &entry.applied) else { return false };
        if seen.terminating {
            // Nothing can be done until it has gone, which the watch will tell.
            return true;
        }
        entry.hint != Hint::Rerun
            && entry.was_applied()
            && !(seen.awaits_lifetime && entry.finish.is_some())
            && (seen.owner, seen.content) == (Some(self.owner), Some(entry.target.content))
            && (&seen.uid, seen.generation, seen.fields) == (&applied.uid, applied.generation, applied.fields)
            && (self.memory.controls.drift != Drift::Strict || seen.hand_additions() == applied.tolerated)
    }

    pub(super) fn verdict(&self, entry: &Entry) -> Verdict {
        let seen = self.observed(entry.id());
        let seen = seen.filter(|seen| {
            seen.terminating
                || self.is_left_alone(entry)
                || (seen.owner, seen.content) == (Some(self.owner), Some(entry.target.content))
        });
        match (seen, &entry.finish) {
            (_, Some(Finish::Succeeded)) => Verdict::Healthy,
            _ if entry.hint == Hint::Rerun => Verdict::Unapplied,
            (Some(seen), _) => {
                seen.unhealthy.as_deref().cloned().map_or(Verdict::Healthy, Verdict::Unhealthy)
            }
            (None, Some(Finish::Failed(message))) => {
                Verdict::Unhealthy(Unhealthy { message: message.clone(), failed: true, pods: Value::Null })
            }
            (None, None) => Verdict::Unapplied,
        }
    }

    pub(super) fn is_healthy(&self, entry: &Entry) -> bool {
        matches!(self.verdict(entry), Verdict::Healthy)
    }

    pub(super) fn unhealthy(&self) -> impl Iterator<Item = (&Entry, Unhealthy)> {
        self.record.with_role(Role::Wanted).filter_map(|entry| match self.verdict(entry) {
            Verdict::Unhealthy(unhealthy) => Some((entry, unhealthy)),
            Verdict::Healthy | Verdict::Unapplied => None,
        })
    }

    fn waited_for(&self) -> impl Iterator<Item = (&ObjectId, Unhealthy)> {
        let hook = self.running_hook.iter().map(|(id, unhealthy)| (id, unhealthy.clone()));
        hook.chain(
            self.unhealthy()
                .map(|(entry, unhealthy)| (entry.id(), unhealthy))
                .filter(|_| !self.resource.deleting),
        )
    }

    /// What is wrong with each unhealthy object, the worst first, with its Pod's reason where that is known.
    pub(super) fn unready(&self) -> Vec<Unready> {
        let describe = |id: &ObjectId, unhealthy: Unhealthy| {
            let pods = self.memory.pods.iter().find(|pods| id.namespace.as_deref() == Some(pods.namespace()));
            let trouble =
                pods.filter(|_| unhealthy.pods.is_object()).and_then(|pods| pods.trouble(&unhealthy.pods));
            let rank = (!unhealthy.failed, trouble.is_none());
            let message = trouble
                .map_or(unhealthy.message.clone(), |trouble| format!("{}; {trouble}", unhealthy.message));
            (rank, Unready { object: id.to_string(), message })
        };
        let mut unready: Vec<_> = self.waited_for().map(|(id, unhealthy)| describe(id, unhealthy)).collect();
        unready.sort_by_key(|(rank, _)| *rank);
        unready.into_iter().map(|(_, unready)| unready).collect()
    }

    /// Watches the Pods of workloads that have kept us waiting, and stops when they no longer do.
    pub(super) async fn watch_pods_if_slow(&mut self) {
        if self.waiting_namespaces().is_empty() {
            (self.memory.unready_since, self.memory.pods) = (None, Vec::new());
            return;
        }
        let due = *self.memory.unready_since.get_or_insert_with(Instant::now) + PATIENCE;
        // After a restart, status must not lose the reason that it already gives.
        let resumed = self.memory.reported.is_none() && self.resource.status()["unready"].is_array();
        if resumed || due <= Instant::now() || !self.memory.pods.is_empty() {
            self.watch_pods().await;
        } else {
            self.look_again_at(due);
        }
    }

    pub(super) async fn watch_pods(&mut self) {
        let mut watches = Vec::new();
        for namespace in self.waiting_namespaces() {
            // The watch has the operator's rights, so a tenant must first show that it may read.
            let pods = Endpoint::collection("v1", "pods", Some(namespace));
            if !self.actor.is_impersonating() || self.actor.probe(&pods, "").await.is_ok() {
                watches.push(self.engine.observer.pods(namespace, self.owner));
            }
        }
        self.memory.pods = watches;
        for pods in &self.memory.pods {
            pods.listed().await;
        }
    }

    fn waiting_namespaces(&self) -> Vec<&str> {
        let workloads = self.waited_for().filter(|(_, unhealthy)| unhealthy.pods.is_object());
        let mut namespaces: Vec<_> = workloads.filter_map(|(id, _)| id.namespace.as_deref()).collect();
        namespaces.sort_unstable();
        namespaces.dedup();
        namespaces
    }
}
