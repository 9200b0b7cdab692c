//! Restarts the workloads that a plan names. They are not ours, so nothing else of them is written.

use jiff::Timestamp;
use parrel_manifest::ObjectId;
use serde_json::json;

use super::Work;
use crate::{
    api::ApiError,
    cluster::{Client, Detail, Endpoint, Mode, Patch, concurrently},
    digest::Digest,
    kind::{RESTARTED_AT, is_restarted},
    lifecycle::Event,
};

/// `done` is the digest of the restarts that have been made already.
pub async fn restart_workloads(Work { journal, applier, progress }: Work<'_>, done: &mut Option<Digest>) {
    let wanted = journal.current().map_or(&[][..], |current| &current.about.restarts);
    let digest = Some(Digest::of(&wanted));
    if digest == *done {
        return;
    }
    let outcomes =
        concurrently(wanted.iter().map(|(id, time)| restart(&applier.access.actor, id, *time))).await;
    *done = digest.filter(|_| outcomes.iter().all(Result::is_ok));
    let mut restarted = Vec::new();
    for ((id, _), outcome) in wanted.iter().zip(outcomes) {
        match outcome {
            Ok(was_written) => restarted.extend(was_written.then(|| id.clone())),
            Err(error) => progress.unrepaired.push(error.problem(format!("restarting {id}")).retry_soon()),
        }
    }
    progress.events.extend(Event::about("Restarted", "restarted", &restarted));
}

async fn restart(client: &Client, id: &ObjectId, time: Timestamp) -> Result<bool, ApiError> {
    let plural = format!("{}s", id.kind.to_lowercase());
    let endpoint = Endpoint::collection("apps/v1", &plural, id.namespace.as_deref()).join(&id.name);
    let Some(live) = client.get(&endpoint, Detail::Whole).await?.filter(|it| !is_restarted(it, time)) else {
        return Ok(false);
    };
    let template = json!({"metadata": {"annotations": {RESTARTED_AT: time}}});
    let patch = json!({"metadata": {"uid": live["metadata"]["uid"]}, "spec": {"template": template}});
    client.patch(&endpoint, Patch::Merge(&patch), Mode::Write, Detail::Metadata).await.map(|_| true)
}
