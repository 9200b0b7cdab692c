//! What a resource that [listens](crate::Context::listen) is told of the others.

use std::{sync::Arc, time::SystemTime};

use parrel_manifest::ObjectId;

use crate::Source;

pub type Listener = Arc<dyn Fn(&Notice) + Send + Sync>;

/// A turn in a resource's fortunes. It holds only what status does, and so no secret.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Notice {
    /// Whom it is about.
    pub resource: ObjectId,
    /// What happened.
    pub turn: Turn,
    /// As in the `Ready` condition.
    pub reason: String,
    /// As in the `Ready` condition.
    pub message: String,
    /// What the resource last tried to install.
    pub source: Option<Source>,
    /// Its cause has been told already, of a child or at an earlier commit.
    pub is_echo: bool,
    /// When the operator noticed.
    pub time: SystemTime,
}

/// What happened to a resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Turn {
    /// It needs a person.
    Failed,
    /// It went back to an earlier revision.
    RolledBack,
    /// It is ready after one of those.
    Recovered,
    /// It has become ready, or is ready at a new revision of its source.
    Succeeded,
}
