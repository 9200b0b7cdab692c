//! How a plan becomes a revision: as an install, as an upgrade, as a mere description of what runs, or not yet.

use std::collections::HashMap;

use parrel_manifest::ObjectId;

use super::Snapshot;
use crate::{
    Moment, Occasion,
    digest::Digest,
    kind::{Approval, Controls, Hooks},
    plan::{Draft, Planned, Staged, Target},
    record::{Finding, Outcome, Record, Role},
    status::Pending,
};

const LONGEST_LIST: usize = 50;

pub type Findings = HashMap<ObjectId, Finding>;

/// The plans that have been made before: the rejected one, the current one, and the one that awaits approval.
pub struct Precedents {
    /// How to make each of them again.
    pub drafts: Vec<Draft>,
    rejected: Option<Digest>,
    /// The digest of the current plan, and that of its attempt if it failed.
    current: Option<(Digest, Option<Digest>)>,
    proposed: Option<Digest>,
}

/// What a plan means for the record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Novelty {
    Current,
    /// It was rolled back, and is not tried again.
    Rejected,
    New,
}

impl Precedents {
    pub fn of(record: &Record) -> Self {
        let (current, proposal) = (record.current(), record.proposal.as_deref());
        let rejected = record.rejected.as_ref().and_then(|rejected| {
            let revision = record.revisions.iter().find(|it| it.number == rejected.revision);
            rejected.draft.clone().or_else(|| Some(revision?.about.draft()))
        });
        let drafts = [rejected, current.map(|it| it.about.draft()), proposal.map(|it| it.1.clone())];
        Self {
            drafts: drafts.into_iter().flatten().collect(),
            rejected: record.rejected.as_ref().map(|rejected| rejected.attempt),
            current: current
                .map(|it| (it.digest, matches!(it.outcome, Outcome::Failed(_)).then_some(it.attempt))),
            proposed: proposal.map(|it| it.0),
        }
    }

    /// A revision that failed stands only for its own attempt, so that any change tries it again.
    pub fn novelty(&self, plan: Digest, attempt: Digest) -> Novelty {
        match self.current {
            Some((current, failed)) if current == plan && failed.is_none_or(|it| it == attempt) => {
                Novelty::Current
            }
            _ if self.rejected == Some(attempt) => Novelty::Rejected,
            _ => Novelty::New,
        }
    }

    pub fn include(&self, plan: Digest, attempt: Digest) -> bool {
        self.novelty(plan, attempt) != Novelty::New || self.proposed == Some(plan)
    }
}

/// What a new plan arrives at.
#[derive(Clone, Copy)]
pub struct Arrival<'a> {
    pub record: &'a Record,
    pub controls: &'a Controls,
    /// The revision that the resource's status names.
    reported: Option<u32>,
}

impl<'a> Arrival<'a> {
    pub fn new(record: &'a Record, resource: &Snapshot, controls: &'a Controls) -> Self {
        Self { record, controls, reported: resource.reported_revision() }
    }

    pub fn next_number(self) -> u32 {
        self.record.current().map(|current| current.number).or(self.reported).unwrap_or(0).saturating_add(1)
    }

    /// The revision that a plan is made for when it is none of the earlier ones.
    pub fn occasion(self) -> Occasion {
        let next = self.next_number();
        if self.is_rebuilt() {
            // This is how its last revision was probably made. The check shows whether that is what runs.
            Occasion::new(next - 1, next > 2)
        } else {
            Occasion::new(next, self.record.last_healthy().is_some())
        }
    }

    /// The moments before and after the new revision. To take over what already runs is no install.
    pub fn moments(self, staged: &Staged, findings: &Findings) -> &'static [Moment] {
        let is_adoptable =
            |it: &Planned| !it.target.keep && findings.get(&it.target.id) == Some(&Finding::Adoptable);
        let is_upgrade = self.record.last_healthy().is_some()
            || staged.about.takeover.is_some()
            || staged.objects.iter().any(is_adoptable)
            || self.record.is_adopting()
            || self.finds_own_objects(staged, findings);
        if self.controls.hooks == Hooks::Skip || self.changes_nothing(staged, findings) {
            &[]
        } else if is_upgrade {
            &[Moment::PreUpgrade, Moment::PostUpgrade]
        } else {
            &[Moment::PreInstall, Moment::PostInstall]
        }
    }

    /// Whether the resource had revisions, and only its objects are known now.
    fn is_rebuilt(self) -> bool {
        self.record.current().is_none()
            && self.record.inventory.iter().any(|entry| entry.role != Role::Kept)
            && self.reported.is_some()
    }

    /// Whether the resource's software runs, though no revision says so: the record was lost, or an earlier resource
    /// of this name was orphaned. What an uninstall leaves behind does not count.
    pub fn finds_own_objects(self, staged: &Staged, findings: &Findings) -> bool {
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
    pub fn changes_nothing(self, staged: &Staged, findings: &Findings) -> bool {
        let is_in_place = |it: &Planned| match findings.get(&it.target.id) {
            Some(Finding::InPlace | Finding::Borrowed | Finding::Behind) | None => true,
            Some(Finding::Absent) => {
                it.target.is_job() && !it.body()["spec"]["ttlSecondsAfterFinished"].is_null()
            }
            Some(_) => it.target.if_absent,
        };
        match staged.about.takeover {
            Some(takeover) => takeover.is_unchanged,
            None => self.finds_own_objects(staged, findings) && staged.objects.iter().all(is_in_place),
        }
    }

    /// What waits for approval, or nothing if the revision may begin. `spec` is the digest of the resource's spec:
    /// an approval covers the later steps toward the same one.
    pub fn unapproved(self, staged: &Staged, spec: Digest) -> Option<Pending> {
        let (controls, id) = (self.controls, staged.digest().to_string());
        let is_next_step =
            self.record.current().is_some_and(|it| it.about.step && it.is_healthy() && it.spec == Some(spec));
        if controls.approval != Approval::Manual || controls.approved.as_ref() == Some(&id) || is_next_step {
            return None;
        }
        let declared =
            self.record.inventory.iter().filter(|it| it.role == Role::Wanted || it.is_borrowed_definition());
        let mut before: HashMap<_, _> = declared.map(|it| (it.id(), it)).collect();
        let mut pending = Pending { id, version: staged.about.version.clone(), ..Pending::default() };
        for Target { id, content, if_absent, .. } in staged.objects.iter().map(|planned| &planned.target) {
            match before.remove(id) {
                None if !if_absent => pending.added.push(id.to_string()),
                Some(entry) if entry.target.content != *content => pending.changed.push(id.to_string()),
                _ => {}
            }
        }
        pending.removed = before.keys().map(ToString::to_string).collect();
        pending.removed.sort();
        pending.summary = format!(
            "{} added, {} changed, {} removed",
            pending.added.len(),
            pending.changed.len(),
            pending.removed.len()
        );
        for list in [&mut pending.added, &mut pending.changed, &mut pending.removed] {
            list.truncate(LONGEST_LIST);
        }
        Some(pending)
    }
}
