//! Kubernetes Events on the resource. Each is also a line in the log.

use jiff::Timestamp;
use serde_json::json;

use super::{Pass, concurrently};
use crate::{
    cluster::Endpoint,
    fields::{Cause, Difference},
    problem::{first_few, shorten},
};

/// The API's limit for a note.
const LONGEST_MESSAGE: usize = 1024;

pub struct Event {
    warning: bool,
    reason: String,
    message: String,
}

impl Event {
    pub fn normal(reason: &str, message: impl Into<String>) -> Self {
        Self { warning: false, reason: reason.into(), message: message.into() }
    }

    pub fn warning(reason: &str, message: impl Into<String>) -> Self {
        Self { warning: true, ..Self::normal(reason, message) }
    }
}

/// Names fields and managers, never values. No differences means that the whole object was missing.
pub fn describe_drift(differences: &[Difference]) -> String {
    if differences.is_empty() {
        return "it was deleted".into();
    }
    let describe = |Difference { path, cause, .. }: &Difference| match cause {
        Cause::Taken(manager) => format!("{path} was set by {manager}"),
        Cause::Removed => format!("{path} was removed"),
        Cause::Changed => format!("{path} was changed"),
    };
    first_few(differences.iter().map(describe), 5, ", ")
}

impl Pass {
    /// An Event that cannot be written, as in a namespace that is being deleted, stops nothing.
    pub(super) async fn emit(&self, events: Vec<Event>) {
        concurrently(events.into_iter().map(|event| self.emit_one(event))).await;
    }

    async fn emit_one(&self, Event { warning, reason, message }: Event) {
        let id = &self.resource.id;
        if warning {
            tracing::warn!(resource = %id, reason, "{message}");
        } else {
            tracing::info!(resource = %id, reason, "{message}");
        }
        let now = Timestamp::now();
        let time = now.strftime("%FT%TZ").to_string();
        let prefix = id.name[..id.name.floor_char_boundary(200)].trim_end_matches(['.', '-']);
        let mut event = json!({
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"name": format!("{prefix}.{:x}{:04x}", now.as_nanosecond(), fastrand::u16(..))},
            "involvedObject": {
                "apiVersion": self.kind.api().api_version(),
                "kind": id.kind,
                "namespace": id.namespace,
                "name": id.name,
                "uid": self.resource.uid,
            },
            "type": if warning { "Warning" } else { "Normal" },
            "reason": reason,
            "message": shorten(&message, LONGEST_MESSAGE),
            "source": {"component": "parrel"},
            "reportingComponent": "parrel",
            "firstTimestamp": time,
            "lastTimestamp": time,
            "count": 1,
        });
        let mut home = id.namespace.as_deref();
        // Nothing can be made there, so it is told of the Namespace itself.
        if self.is_home_going.get() == Some(&true) || (warning && self.is_home_going().await) {
            event["involvedObject"] = json!({"apiVersion": "v1", "kind": "Namespace", "name": home.take()});
            event["message"] = shorten(&format!("{id}: {message}"), LONGEST_MESSAGE).into();
        }
        let events = Endpoint::collection("v1", "events", Some(home.unwrap_or("default")));
        if let Err(error) = self.client.create(&events, &event).await {
            tracing::debug!(resource = %id, %error, "an event could not be written");
        }
    }
}
