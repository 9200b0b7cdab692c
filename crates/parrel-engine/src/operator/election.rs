//! Leader election by a Lease.
//!
//! No clock is compared with another's. A standby counts the Lease's duration from the last change that it saw, and
//! the leader stops writing two thirds of it after it began its last renewal.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::time::{self, Instant};

use crate::{
    api::{ApiError, Version},
    cluster::{Client, Detail, Endpoint, Fence, Followed, Mode, Patch, Sighting},
};

/// How long a release may delay the end of the process.
const RELEASE_WITHIN: Duration = Duration::from_millis(700);

pub struct Election {
    client: Client,
    lease: Followed,
    identity: String,
    duration: Duration,
    /// As our last write left it.
    written: Option<Value>,
    /// Whether the Lease, when it was last seen, was another's. Deleting it does not end that one's term.
    was_taken: bool,
}

fn holder(lease: &Value) -> Option<&str> {
    lease["spec"]["holderIdentity"].as_str().filter(|holder| !holder.is_empty())
}

impl Election {
    pub async fn join(
        client: &Client,
        namespace: &str,
        name: &str,
        duration: Duration,
        silence: Duration,
    ) -> Result<Self, ApiError> {
        let client = client.separate_lane();
        let leases = Endpoint::collection("coordination.k8s.io/v1", "leases", Some(namespace));
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| name.into());
        Ok(Self {
            lease: Followed::start(&client, leases, name, silence).await?,
            client,
            identity: format!("{host}_{:016x}", getrandom::u64().unwrap_or_else(|_| fastrand::u64(..))),
            duration,
            written: None,
            was_taken: false,
        })
    }

    /// Waits until the Lease is ours.
    pub async fn win(&mut self) -> Fence {
        tracing::info!(lease = self.lease.name(), identity = self.identity, "standing by");
        let mut seen = self.lease.look();
        loop {
            let lease = seen.object.as_deref();
            self.was_taken = lease.map_or(self.was_taken, |it| self.is_anothers(it));
            let theirs = lease.and_then(|it| it["spec"]["leaseDurationSeconds"].as_u64()?.try_into().ok());
            let duration = theirs.map_or(self.duration, |seconds: u32| Duration::from_secs(seconds.into()));
            tokio::select! {
                           biased;
                           () = self.lease.changed() => {
            seen = self.lease.look();
            continue;
            }
                           () = time::sleep_until(seen.since + duration), if self.was_taken => {}
                           () = std::future::ready(()), if !self.was_taken => {}
                       }
            let began = Instant::now();
            match time::timeout(self.renewal_pace(), self.claim(lease)).await {
                Ok(Ok(())) => {
                    tracing::info!(lease = self.lease.name(), identity = self.identity, "leading");
                    return Fence::until(began + self.term());
                }
                Ok(Err(error)) if !error.is_conflict() => tracing::warn!(%error, "cannot take the Lease"),
                _ => {}
            }
            let _ = time::timeout(self.retry_pace(), self.lease.clone().changed()).await;
            // The watch may have died with the leader's machine.
            let endpoint = self.lease.endpoint();
            if let Ok(Ok(live)) =
                time::timeout(self.renewal_pace(), self.client.get(&endpoint, Detail::Whole)).await
                && live.as_ref().map(Version::of) != lease.map(Version::of)
            {
                seen = Sighting { object: live.map(Arc::new), since: Instant::now() };
            }
        }
    }

    /// Renews the Lease, and moves the fence with it. It completes when the fence has closed.
    pub async fn hold(&mut self, fence: &Fence) {
        let mut next = fence.end() - self.term() + self.renewal_pace();
        loop {
            time::sleep_until(next.min(fence.end())).await;
            if fence.is_closed() {
                return;
            }
            let began = Instant::now();
            next = began + self.retry_pace();
            match time::timeout_at(fence.end().min(began + self.renewal_pace()), self.renew()).await {
                Ok(Ok(true)) => {
                    fence.move_to(began + self.term());
                    next = began + self.renewal_pace();
                }
                Ok(Ok(false)) => fence.move_to(began),
                Ok(Err(error)) => tracing::warn!(%error, "cannot renew the Lease"),
                Err(_) => tracing::warn!("cannot renew the Lease: no answer in time"),
            }
        }
    }

    /// Lets a standby take over at once. Call it only when the last write has been made.
    pub async fn resign(&self) {
        let release = async {
            loop {
                let endpoint = self.lease.endpoint();
                let live = self.client.get(&endpoint, Detail::Whole).await?;
                let Some(live) = live.filter(|it| holder(it) == Some(&self.identity)) else { return Ok(()) };
                match self.write(&live, json!({"holderIdentity": null})).await {
                    Err(error) if error.is_conflict() => {}
                    outcome => return outcome.map(drop),
                }
            }
        };
        if !matches!(time::timeout(RELEASE_WITHIN, release).await, Ok(Ok(()))) {
            tracing::warn!("cannot release the Lease, so a standby waits for it to lapse");
        }
    }

    fn term(&self) -> Duration {
        self.duration * 2 / 3
    }

    fn renewal_pace(&self) -> Duration {
        self.duration / 5
    }

    fn retry_pace(&self) -> Duration {
        self.duration / 30
    }

    fn is_anothers(&self, lease: &Value) -> bool {
        holder(lease).is_some_and(|holder| holder != self.identity)
    }

    /// False if it is no longer ours.
    async fn renew(&mut self) -> Result<bool, ApiError> {
        // After a failure nothing is known, since the write may have gone through.
        let lease = match self.written.take() {
            Some(written) => Some(written),
            None => self.client.get(&self.lease.endpoint(), Detail::Whole).await?,
        };
        if lease.as_ref().is_some_and(|it| holder(it) != Some(&self.identity)) {
            return Ok(false);
        }
        self.claim(lease.as_ref()).await.map(|()| true)
    }

    /// It fails with a conflict unless the Lease is still as `seen`.
    async fn claim(&mut self, seen: Option<&Value>) -> Result<(), ApiError> {
        let now = format!("{:.6}", Timestamp::now());
        let mut spec = json!({
            "holderIdentity": self.identity,
            "leaseDurationSeconds": self.duration.as_secs(),
            "renewTime": now,
        });
        if seen.and_then(holder) != Some(&self.identity) {
            let before = seen.and_then(|it| it["spec"]["leaseTransitions"].as_i64());
            spec["leaseTransitions"] = before.map_or(0, |count| count + 1).into();
            spec["acquireTime"] = now.into();
        }
        self.written = if let Some(seen) = seen {
            Some(self.write(seen, spec).await?)
        } else {
            let metadata = json!({"name": self.lease.name()});
            let lease = json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata, "spec": spec});
            self.client.create(self.lease.collection(), &lease).await.map(|_| None)?
        };
        Ok(())
    }

    async fn write(&self, seen: &Value, spec: Value) -> Result<Value, ApiError> {
        let mut patch = json!({"metadata": {"resourceVersion": seen["metadata"]["resourceVersion"]}});
        patch["spec"] = spec;
        self.client.patch(&self.lease.endpoint(), Patch::Merge(&patch), Mode::Write, Detail::Whole).await
    }
}
