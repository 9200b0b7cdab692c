//! What a new revision finds on the cluster, which decides whether it is an install, an upgrade or no change at all.

use super::{
    Pass,
    check::{Finding, Findings},
};
use crate::{
    Moment,
    kind::Hooks,
    plan::{Planned, Staged},
    record::Role,
};

impl Pass {
    /// The moments before and after a new revision. To take over what already runs is no install.
    pub(super) fn moments_around(&self, staged: &Staged, findings: &Findings) -> &'static [Moment] {
        let is_adoptable =
            |it: &Planned| !it.target.keep && findings.get(&it.target.id) == Some(&Finding::Adoptable);
        let is_upgrade = self.record.last_healthy().is_some()
            || staged.about.takeover.is_some()
            || staged.objects.iter().any(is_adoptable)
            || self.record.is_adopting()
            || self.finds_own_objects(staged, findings);
        if self.memory.controls.hooks == Hooks::Skip || self.changes_nothing(staged, findings) {
            &[]
        } else if is_upgrade {
            &[Moment::PreUpgrade, Moment::PostUpgrade]
        } else {
            &[Moment::PreInstall, Moment::PostInstall]
        }
    }

    /// Whether the resource had revisions, and only its objects are known now.
    pub(super) fn is_rebuilt(&self) -> bool {
        self.record.current().is_none()
            && self.record.inventory.iter().any(|entry| entry.role != Role::Kept)
            && self.resource.status()["revision"].is_number()
    }

    /// Whether the resource's software runs, though no revision says so: the record was lost, or an earlier resource
    /// of this name was orphaned. What an uninstall leaves behind does not count.
    pub(super) fn finds_own_objects(&self, staged: &Staged, findings: &Findings) -> bool {
        let is_ours =
            |it: &Planned| matches!(findings.get(&it.target.id), Some(Finding::Ours | Finding::InPlace));
        let removable = || staged.objects.iter().filter(|it| !it.target.keep && !it.target.is_job());
        let is_running = removable().any(|it| it.target.id.group == "apps" && is_ours(it))
            || (removable().next().is_some() && removable().all(is_ours));
        self.record.current().is_none()
            && staged.about.takeover.is_none()
            && (self.is_rebuilt() || is_running)
    }

    /// Whether the plan only describes what runs already, so that no hook and no Job is due.
    pub(super) fn changes_nothing(&self, staged: &Staged, findings: &Findings) -> bool {
        let is_in_place = |it: &Planned| match findings.get(&it.target.id) {
            Some(Finding::InPlace | Finding::Borrowed) | None => true,
            Some(Finding::Absent) => it.target.is_job() && super::job::expires(&it.body()),
            Some(_) => it.target.if_absent,
        };
        match staged.about.takeover {
            Some(takeover) => takeover.is_unchanged,
            None => self.finds_own_objects(staged, findings) && staged.objects.iter().all(is_in_place),
        }
    }
}
