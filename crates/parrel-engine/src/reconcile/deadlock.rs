//! A resource's own webhook can fail closed, have no server, and guard what that server needs in order to start.

use parrel_manifest::{ObjectId, items};

use super::Pass;
use crate::{
    Problem,
    cluster::ApiError,
    plan::{Planned, Staged, Tier},
    problem::first_few,
    record::{Entry, Role},
};

/// The webhook configuration in the plan that did not answer, if that is why the request failed.
pub fn silent_registration<'a>(error: &ApiError, staged: &'a Staged) -> Option<&'a Planned> {
    let webhook = error.unreachable_webhook()?;
    let mut registrations =
        staged.objects.iter().filter(|it| it.target.id.group == "admissionregistration.k8s.io");
    registrations.find(|it| items(&it.body()["webhooks"]).iter().any(|hook| hook["name"] == webhook))
}

impl Pass {
    /// Parrel does not weaken a webhook, so it says what a person can do.
    pub(super) fn deadlock(&self, error: &ApiError, refused: &Planned, staged: &Staged) -> Option<Problem> {
        let registration = &silent_registration(error, staged)?.target.id;
        let webhook = error.unreachable_webhook()?;
        let down: Vec<_> =
            self.unhealthy().map(|(entry, _)| entry).map(Entry::id).filter(|id| id.group == "apps").collect();
        (!down.is_empty()).then(|| {
            let message = format!(
                "{} cannot be written while this resource's own webhook {webhook} is down, and {} may need it in order to start. \
                 If so, delete {registration}: it is put back once its server is healthy",
                refused.subject(),
                first_few(down, 3, ", "),
            );
            Problem::new("WebhookDeadlock", message).retry_slowly()
        })
    }

    /// A registration that has gone is not put back while it would only block requests.
    pub(super) fn awaits_its_server(&self, id: &ObjectId, stage: u16) -> bool {
        Tier::Served.holds(stage)
            && self.observed(id).is_none()
            && self
                .record
                .with_role(Role::Wanted)
                .any(|entry| entry.target.needed_by == stage && !self.is_healthy(entry))
    }
}
