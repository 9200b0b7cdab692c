//! From the resource's inputs to a recorded revision, or to the reason why there is none.

use std::{collections::HashSet, sync::Arc, time::Duration};

use jiff::Timestamp;
use tokio::time::Instant;

use super::{
    Pass, check::Finding, planning::Attempt, reservations::Reservation, resource::Finalizer, tally::Tallies,
};
use crate::{
    Moment, Problem,
    digest::Digest,
    kind::Controls,
    observe::Finish,
    plan::Staged,
    record::{Entry, Hint, Outcome, Packed, Revision, Role, Step},
};

/// The clock of timers stands still while a machine is suspended, and that of certificates does not.
const LONGEST_SLEEP: Duration = Duration::from_hours(1);

impl Pass {
    /// Does nothing unless an input changed or a retry is due.
    pub(super) async fn decide(&mut self) -> Option<Reservation> {
        self.expire_plan();
        let is_decided = self.memory.decided == Some(self.resource.inputs) && !self.refusal_may_have_ended();
        let lacks_finalizer =
            self.memory.refusal.is_none() && !self.memory.controls.suspend && !self.resource.has_finalizer();
        if is_decided && !lacks_finalizer && !self.memory.decide_again.is_due() {
            return None;
        }
        if !is_decided {
            self.memory.decide_again.after(None);
        }
        self.memory.decided = Some(self.resource.inputs);
        self.memory.pending = None;
        let outcome = self.revise().await;
        self.memory.refusal = outcome.as_ref().err().cloned();
        self.memory.decide_again.after(self.memory.refusal.as_ref().and_then(Problem::timed_retry));
        self.expire_plan();
        outcome.ok().flatten()
    }

    fn expire_plan(&mut self) {
        let Some(expires) = self.memory.plan_expires else { return };
        let left = Duration::try_from(Timestamp::now().duration_until(expires)).unwrap_or_default();
        if left.is_zero() {
            (self.memory.plan_expires, self.memory.decided) = (None, None);
        }
        self.look_again_at(Instant::now() + left.min(LONGEST_SLEEP));
    }

    /// The usual cure for an immutable field is to delete the object. The old one must not just be put back.
    fn refusal_may_have_ended(&self) -> bool {
        let is_gone = |entry: &Entry| {
            entry.finish.is_none()
                && self
                    .watch_of(entry.id())
                    .is_some_and(|watch| watch.is_listed() && watch.get(entry.id()).is_none())
        };
        let is_named = |entry: &&Entry| {
            self.memory.refusal.as_ref().is_some_and(|it| it.message().contains(&format!("{}:", entry.id())))
        };
        self.memory.refusal.is_some() && self.record.with_role(Role::Wanted).filter(is_named).any(is_gone)
    }

    async fn revise(&mut self) -> Result<Option<Reservation>, Problem> {
        self.read_controls()?;
        if self.memory.controls.suspend {
            return Ok(None);
        }
        let planned = self.attempt(&self.kind.own_spec(self.resource.input().spec)).await;
        if self.roll_back_if_asked(planned.as_ref().ok()).await? {
            return Ok(None);
        }
        let attempt = planned.map_err(|problem| {
            // What it lacks may be what a dependency brings.
            self.check_dependencies().err().filter(|_| problem.reason() != "InvalidSpec").unwrap_or(problem)
        })?;
        let digest = attempt.staged.digest();
        if self.record.rejected.take_if(|rejected| rejected.attempt != attempt.digest).is_some() {
            self.record_changed();
        }
        let is_rejected = self.record.rejected.is_some();
        if let Some(current) = self.record.current().filter(|it| it.stands_for(digest, attempt.digest)) {
            let about = &attempt.staged.about;
            let has_moved_on =
                (&current.about.hold, &current.about.restarts) != (&about.hold, &about.restarts);
            if self.record.refresh(attempt.staged, attempt.digest) | self.record.proposal.take().is_some() {
                self.record_changed();
            }
            if has_moved_on {
                self.save(None).await?;
            }
        } else if !is_rejected {
            return self.start(attempt).await.map(Some);
        }
        if !is_rejected && self.record.remembered != attempt.remembered {
            self.record.remembered = attempt.remembered;
            self.record_changed();
        }
        self.set_finalizer(Finalizer::Hold).await.map(|()| None)
    }

    /// A control that cannot be read stalls the resource. Repair goes on, with the value that the control last had.
    fn read_controls(&mut self) -> Result<(), Problem> {
        let input = self.resource.input();
        let (given, problem) = self.kind.given_controls(&input, &self.record.controls);
        self.adopt_controls(Controls::of(given.clone(), &input.annotations)?);
        let mut repair = given;
        repair.retain(|field, _| Controls::OF_REPAIR.contains(&field.as_str()));
        if std::mem::replace(&mut self.record.controls, repair) != self.record.controls
            && self.record.current().is_some()
        {
            self.record_changed();
        }
        problem.map_or(Ok(()), Err)
    }

    fn adopt_controls(&mut self, controls: Controls) {
        let handled = self.resource.status()["lastHandledReconcile"].as_str().map(String::from);
        let asked = controls.reconcile.is_some() && controls.reconcile != handled;
        let judged_anew =
            self.memory.reported.is_some() && !controls.judge_drift_alike(&self.memory.controls);
        for entry in self.record.inventory.iter_mut().filter(|_| asked || judged_anew) {
            entry.applied.iter_mut().for_each(|applied| applied.fields = None);
        }
        if asked {
            self.memory.tallies = Tallies::default();
            self.doubt_autoscalers();
            self.record.inventory.iter_mut().for_each(|entry| entry.conceded.clear());
            self.record_changed();
        }
        if controls.timeout() != self.memory.controls.timeout() {
            self.memory.deadline = None;
        }
        self.memory.controls = controls;
    }

    async fn start(&mut self, mut attempt: Attempt) -> Result<Reservation, Problem> {
        self.check_dependencies()?;
        let reservation = self.reserve(&attempt.staged);
        // A lasting refusal goes first, or two resources that are both refused would take turns in status.
        let findings = Box::pin(self.check_attempt(&mut attempt)).await?;
        let reservation = reservation?;
        self.set_finalizer(Finalizer::Hold).await?;
        let Attempt { staged, remembered, digest, .. } = attempt;
        if let Some(pending) = self.unapproved(&staged) {
            // What is approved must be planned the same again.
            let proposal = staged.about.occasion.map(|_| Box::new((staged.digest(), staged.about.draft())));
            if self.record.proposal != proposal || self.record.remembered != remembered {
                (self.record.proposal, self.record.remembered) = (proposal, remembered);
                self.record_changed();
            }
            return Err(self.await_approval(pending));
        }
        self.record.remembered = remembered;
        self.add_witness().await?;
        let (moments, has_run) =
            (self.moments_around(&staged, &findings), self.changes_nothing(&staged, &findings));
        let packed = self.begin(staged, digest, None, moments);
        for index in 0..self.record.inventory.len() {
            let entry = &self.record.inventory[index];
            let failed = self
                .observed(entry.id())
                .is_some_and(|seen| seen.unhealthy.as_ref().is_some_and(|it| it.failed));
            let entry = &mut self.record.inventory[index];
            match findings.get(entry.id()) {
                Some(Finding::Absent) if has_run && entry.target.is_job() => {
                    entry.finish = Some(Finish::Succeeded);
                }
                Some(Finding::Absent) => entry.hint = Hint::Absent,
                Some(Finding::Unchecked) => entry.hint = Hint::Unchecked,
                Some(Finding::Adoptable) => entry.adopted = true,
                Some(Finding::Borrowed) => entry.role = Role::Borrowed,
                Some(Finding::Ours | Finding::InPlace) | None if failed && entry.target.is_job() => {
                    entry.hint = Hint::Rerun;
                }
                Some(Finding::Ours | Finding::InPlace) | None => {}
            }
        }
        self.save(Some(&packed)).await?;
        Ok(reservation)
    }

    fn reserve(&self, staged: &Staged) -> Result<Reservation, Problem> {
        let listed: HashSet<_> = self.record.inventory.iter().map(Entry::id).collect();
        let targets = staged.objects.iter().map(|planned| &planned.target);
        let new = targets
            .filter(|target| !target.if_absent && !listed.contains(&target.id))
            .map(|target| target.id.clone());
        self.engine.reservations.reserve(new.collect(), &self.resource.id).map_err(|(object, holder)| {
            Problem::new("Contended", format!("{object} is also wanted by {holder}, which goes first"))
                .retry_soon()
        })
    }

    /// Makes `staged` the current revision, in memory. Save the record, with what this returns, before any write.
    pub(super) fn begin(
        &mut self,
        staged: Staged,
        attempt: Digest,
        restores: Option<u32>,
        moments: &[Moment],
    ) -> Packed {
        let number = self.next_number().max(staged.about.takeover.map_or(0, |takeover| takeover.revision));
        let packed = Packed::plan(&staged.stored());
        if self.record.current().is_some_and(|current| matches!(current.outcome, Outcome::Failed(_))) {
            self.record.hooks.retain(|run| run.step == Step::Over);
        }
        self.record.schedule_hooks(&staged, number, moments);
        let revision = Revision {
            number,
            digest: staged.digest(),
            plan: packed.blob,
            attempt,
            spec: Some(self.spec_digest()),
            started: Timestamp::now(),
            outcome: Outcome::Pending,
            restores,
            about: staged.about.clone(),
        };
        tracing::info!(resource = %self.resource.id, revision = number, objects = staged.objects.len(), "applying");
        self.record.begin(revision, &staged);
        self.memory.plan = Some(Arc::new(staged));
        self.memory.deadline = None;
        self.memory.apply_again.after(None);
        packed
    }
}
