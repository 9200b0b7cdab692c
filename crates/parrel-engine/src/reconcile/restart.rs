//! Restarts the workloads that a plan names. They are not ours, so nothing else of them is written.

use jiff::Timestamp;
use parrel_manifest::ObjectId;
use serde_json::json;

use super::{Pass, concurrently, events::Event};
use crate::{
    cluster::{ApiError, Detail, Endpoint, Mode, Patch},
    digest::Digest,
    kind::{RESTARTED_AT, is_restarted},
    problem::first_few,
    record::Outcome,
};

impl Pass {
    pub(super) async fn restart_workloads(&mut self) {
        let healthy = self.record.current().filter(|current| current.outcome == Outcome::Healthy);
        let wanted = healthy.map(|current| current.about.restarts.clone()).unwrap_or_default();
        let digest = Digest::of_any(&wanted);
        if digest.is_none() || digest == self.memory.restarted || self.record.rejected.is_some() {
            return;
        }
        let outcomes = concurrently(wanted.iter().map(|(id, time)| self.restart(id, *time))).await;
        self.memory.restarted = digest.filter(|_| outcomes.iter().all(Result::is_ok));
        let mut restarted = Vec::new();
        for ((id, _), outcome) in wanted.iter().zip(outcomes) {
            match outcome {
                Ok(was_written) => restarted.extend(was_written.then_some(id)),
                Err(error) => self.unrepaired.push(error.problem(format!("restarting {id}")).retry_soon()),
            }
        }
        if !restarted.is_empty() {
            self.emit(vec![Event::normal(
                "Restarted",
                format!("restarted {}", first_few(restarted, 10, ", ")),
            )])
            .await;
        }
    }

    async fn restart(&self, id: &ObjectId, time: Timestamp) -> Result<bool, ApiError> {
        let plural = format!("{}s", id.kind.to_lowercase());
        let endpoint = Endpoint::collection("apps/v1", &plural, id.namespace.as_deref()).join(&id.name);
        let Some(live) = self.actor.get(&endpoint, Detail::Whole).await?.filter(|it| !is_restarted(it, time))
        else {
            return Ok(false);
        };
        let template = json!({"metadata": {"annotations": {RESTARTED_AT: time}}});
        let patch = json!({"metadata": {"uid": live["metadata"]["uid"]}, "spec": {"template": template}});
        self.actor.patch(&endpoint, Patch::Merge(&patch), Mode::Write, Detail::Metadata).await.map(|_| true)
    }
}
