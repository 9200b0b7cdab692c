//! What is told of a resource, as a Kubernetes Event and as a line in the log.

use parrel_manifest::ObjectId;

use crate::{
    fields::{Cause, Difference},
    problem::first_few,
};

#[derive(Debug, PartialEq, Eq)]
pub struct Event {
    pub is_warning: bool,
    pub reason: String,
    pub message: String,
}

impl Event {
    pub fn normal(reason: &str, message: impl Into<String>) -> Self {
        Self { is_warning: false, reason: reason.into(), message: message.into() }
    }

    pub fn warning(reason: &str, message: impl Into<String>) -> Self {
        Self { is_warning: true, ..Self::normal(reason, message) }
    }

    /// Says what was done to some objects, such as "deleted". Nothing if there are none.
    pub fn about(reason: &str, done: &str, objects: &[ObjectId]) -> Option<Self> {
        (!objects.is_empty())
            .then(|| Self::normal(reason, format!("{done} {}", first_few(objects, 10, ", "))))
    }

    pub fn orphaned() -> Self {
        Self::normal("Orphaned", "left every object running")
    }

    /// A message is limited to 1 KiB, so a long list takes several Events.
    pub fn kept(objects: &[ObjectId]) -> impl Iterator<Item = Self> {
        objects.chunks(8).take(8).filter_map(|some| Self::about("Kept", "kept", some))
    }

    /// Names fields and managers, never values. No differences means that the whole object was missing.
    pub fn repaired(id: &ObjectId, differences: &[Difference]) -> Self {
        let describe = |Difference { path, cause, .. }: &Difference| match cause {
            Cause::Taken(manager) => format!("{path} was set by {manager}"),
            Cause::Removed => format!("{path} was removed"),
            Cause::Changed => format!("{path} was changed"),
        };
        let drift = match differences {
            [] => "it was deleted".into(),
            some => first_few(some.iter().map(describe), 5, ", "),
        };
        Self::warning("Repaired", format!("{id}: {drift}"))
    }
}
