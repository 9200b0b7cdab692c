//! Brings the cluster toward the current revision: stage by stage for what is new, at once for what has drifted.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use parrel_manifest::ObjectId;
use tokio::time::Instant;

use super::{
    Pass,
    check::{Finding, Refusal},
    concurrently,
    events::{Event, describe_drift},
    write::{Change, Written},
};
use crate::{
    Problem,
    cluster::builtin,
    fields::Difference,
    observe::ObjectWatch,
    plan::{Planned, Staged},
    problem::{Retry, first_few},
    record::{Entry, Hint, Outcome, Revision, Role},
};

/// The server's handlers take up a changed CRD a moment after the write, and nothing tells when.
const SCHEMA_LAG: Duration = Duration::from_secs(3);

impl Pass {
    pub(super) async fn converge(&mut self) -> Result<(), Problem> {
        if self.record.current().is_none() {
            return Ok(());
        }
        // All at once, or a restart would list one type after another. Each stage reports its own failures.
        self.watch(&self.indices(|entry| entry.role != Role::Borrowed && entry.applied.is_some())).await;
        let mut open = self.hooks_before_revision().await?;
        let wanted = self.indices(|entry| entry.role == Role::Wanted);
        let stages: Vec<Vec<_>> =
            wanted.chunk_by(|a, b| self.stage_of(*a) == self.stage_of(*b)).map(Vec::from).collect();

        for stage in stages {
            let number = self.stage_of(stage[0]);
            open = open
                && self
                    .record
                    .with_role(Role::Wanted)
                    .all(|entry| entry.target.needed_by > number || self.is_healthy(entry));
            open &= self.converge_stage(stage, open).await?;
        }
        self.hooks_after_revision(open).await?;
        let is_pending = self.record.current().is_some_and(|current| current.outcome == Outcome::Pending);
        if !is_pending || (open && !self.awaits_hooks()) {
            self.memory.plan = None;
        }
        self.memory.watches.retain(|watch| self.record.inventory.iter().any(|entry| watch.is_of(entry.id())));
        Ok(())
    }

    pub(super) async fn watch_inventory(&mut self) -> Result<(), Problem> {
        let problems =
            self.watch(&self.indices(|entry| entry.role == Role::Wanted && entry.applied.is_some())).await;
        Problem::gravest(&problems).map_or(Ok(()), Err)
    }

    pub(super) fn indices(&self, picks: impl Fn(&Entry) -> bool) -> Vec<usize> {
        self.record
            .inventory
            .iter()
            .enumerate()
            .filter(|(_, entry)| picks(entry))
            .map(|(index, _)| index)
            .collect()
    }

    pub(super) fn stage_of(&self, index: usize) -> u16 {
        self.record.inventory[index].target.stage
    }

    /// `open` says that all which the stage waits for is there. Returns whether the next stage may follow.
    pub(super) async fn converge_stage(
        &mut self,
        mut stage: Vec<usize>,
        open: bool,
    ) -> Result<bool, Problem> {
        stage.retain(|index| open || self.record.inventory[*index].was_applied());
        let unwatched = self.watch(&stage).await;
        let mut complete = unwatched.is_empty();
        self.problems.extend(unwatched);
        stage.retain(|index| {
            self.watch_of(self.record.inventory[*index].id()).is_some_and(ObjectWatch::is_listed)
        });
        if self.note_finished_jobs(&stage) {
            self.save(None).await?;
        }

        let mut due = Vec::new();
        for &index in &stage {
            let entry = &self.record.inventory[index];
            match self.memory.tallies.paused_until(entry.id()) {
                _ if self.is_left_alone(entry) => {}
                _ if self.is_in_sync(entry) => complete &= entry.was_applied() || entry.finish.is_some(),
                _ if self.awaits_its_server(entry.id(), entry.target.stage) => complete = false,
                Some(until) => self.look_again_at(until),
                None => due.push(index),
            }
        }
        if due.is_empty() {
            return Ok(complete);
        }
        let staged = self.current_plan().await?;
        let by_id: HashMap<_, _> =
            staged.objects.iter().map(|planned| (&planned.target.id, planned)).collect();
        let mut due: Vec<_> = due
            .into_iter()
            .filter_map(|index| Some((index, *by_id.get(self.record.inventory[index].id())?)))
            .collect();

        if !self.check_before_stage(&due, &staged).await {
            complete = false;
            due.retain(|(index, _)| self.record.inventory[*index].was_applied());
        }
        let writes = due.iter().map(|(index, planned)| self.write(planned, &self.record.inventory[*index]));
        let outcomes = concurrently(writes).await;
        let mut adopted = Vec::new();
        let mut events = Vec::new();
        for ((index, planned), outcome) in due.into_iter().zip(outcomes) {
            let is_repair = self.record.inventory[index].was_applied();
            match outcome {
                Ok(Written::LeftAlone) => {}
                Ok(Written::Terminating) => {
                    complete = false;
                    self.wait_until_gone(&planned.target.id);
                }
                Ok(written) => {
                    adopted.extend(
                        matches!(written, Written::InPlace { change: Change::Adopted, .. })
                            .then_some(&planned.target.id),
                    );
                    events.extend(self.note_written(index, written));
                }
                Err(refusal) => complete &= self.note_refusal(index, refusal, planned, &staged) || is_repair,
            }
        }
        if self.note_finished_jobs(&stage) {
            self.save(None).await?;
            self.look_again_at(Instant::now());
        }
        if !adopted.is_empty() {
            events.push(Event::normal("Adopted", format!("took over {}", first_few(adopted, 10, ", "))));
        }
        events.extend(self.server_warnings(&staged));
        self.emit(events).await;
        Ok(complete)
    }

    /// Such as of a deprecated API or of Pod security. A repair would only repeat them.
    fn server_warnings(&self, staged: &Staged) -> Option<Event> {
        let warnings: BTreeSet<_> = self.actor.take_warnings().into_iter().collect();
        let is_pending = self.record.current().is_some_and(|current| current.outcome == Outcome::Pending);
        (is_pending && !warnings.is_empty())
            .then(|| Event::warning("ServerWarning", staged.secrets().redact(&first_few(warnings, 5, "; "))))
    }

    /// Dry-runs what could not be checked at the start. False if the stage must not begin.
    async fn check_before_stage(&mut self, due: &[(usize, &Planned)], staged: &Staged) -> bool {
        let unchecked: Vec<_> =
            due.iter().filter(|(index, _)| self.record.inventory[*index].hint == Hint::Unchecked).collect();
        let checks = unchecked
            .iter()
            .map(|(index, planned)| self.check_object(planned, Some(&self.record.inventory[*index])));
        let outcomes = concurrently(checks).await;
        let mut passed = true;
        for (&(index, planned), outcome) in unchecked.into_iter().zip(outcomes) {
            match outcome {
                Ok(Finding::Absent) => self.record.inventory[index].hint = Hint::Absent,
                Ok(_) => self.record.inventory[index].hint = Hint::Nothing,
                // The write will report it.
                Err(Refusal::Server(error)) if error.unreachable_webhook().is_some() => {}
                Err(refusal) => passed &= self.note_refusal(index, refusal, planned, staged),
            }
        }
        passed
    }

    /// Returns whether later stages may go on: what would answer a silent webhook may be among them.
    fn note_refusal(&mut self, index: usize, refusal: Refusal, planned: &Planned, staged: &Staged) -> bool {
        let entry = &mut self.record.inventory[index];
        if entry.hint == Hint::Absent {
            entry.hint = Hint::Nothing;
        }
        let (mut may_go_on, mut may_pass) = (false, false);
        if let Refusal::Server(error) = &refusal {
            may_go_on = error.unreachable_webhook().is_some();
            let settling = self.memory.schemas_settle.is_some_and(|until| Instant::now() < until);
            may_pass = error.is_invalid() && settling && !builtin::is_builtin(&planned.target.id.group);
            if error.is_missing_namespace() {
                may_pass = self.stop_borrowing(planned.target.id.namespace.as_deref());
            }
        }
        let deadlock = match &refusal {
            Refusal::Server(error) => self.deadlock(error, planned, staged),
            Refusal::Ours(_) => None,
        };
        let problem = staged.redact(deadlock.unwrap_or_else(|| refusal.problem(planned)));
        if problem.retry() == Retry::Never && !may_pass && self.record.inventory[index].was_applied() {
            self.unrepaired.push(
                Problem::new("RepairFailed", format!("cannot undo a change to {problem}")).retry_slowly(),
            );
        } else {
            self.problems.push(if may_pass { problem.retry_soon() } else { problem });
        }
        // Whatever can go back should.
        may_go_on |= self.record.current().is_some_and(|current| current.restores.is_some());
        may_go_on
    }

    /// A borrowed Namespace that has gone is ours to create. Returns whether this was one.
    fn stop_borrowing(&mut self, namespace: Option<&str>) -> bool {
        let mut inventory = self.record.inventory.iter_mut();
        let borrowed = inventory
            .find(|entry| entry.role == Role::Borrowed && Some(entry.id().name.as_str()) == namespace);
        let found = borrowed.map(|entry| entry.role = Role::Wanted).is_some();
        if found {
            self.record_changed();
        }
        found
    }

    /// The watch tells of an object's end only if it has our label.
    pub(super) fn wait_until_gone(&mut self, id: &ObjectId) {
        if !self.observed(id).is_some_and(|seen| seen.terminating && seen.owner == Some(self.owner)) {
            self.problems.push(Problem::new("Terminating", format!("{id} is being deleted")).retry_soon());
        }
    }

    fn note_written(&mut self, index: usize, written: Written) -> Option<Event> {
        let entry = &mut self.record.inventory[index];
        let Written::InPlace { applied, change, conceded } = written else {
            entry.role = Role::Borrowed;
            self.record_changed();
            return None;
        };
        let (id, is_repair) = (entry.id().clone(), entry.was_applied() && entry.hint != Hint::Rerun);
        let newly_conceded: Vec<_> =
            conceded.iter().filter(|contest| !entry.conceded.contains(contest)).cloned().collect();
        let concessions_changed = entry.conceded != conceded;
        let has_ended = entry.finish.is_some();
        entry.finish.take_if(|_| matches!(change, Change::Created));
        entry.applied = Some(applied);
        entry.conceded = conceded;
        if entry.hint == Hint::AutoscalerInDoubt {
            entry.hint = Hint::Nothing;
        }
        if !is_repair {
            (entry.hint, entry.written) = (Hint::Nothing, true);
            if id.kind == "CustomResourceDefinition" && !matches!(change, Change::Created) {
                self.memory.schemas_settle = Some(Instant::now() + SCHEMA_LAG);
            }
        }
        if concessions_changed {
            self.record_changed();
        }
        let is_lifetime = |it: &Difference| it.path.names() == ["spec", "ttlSecondsAfterFinished"];
        let differences = match change {
            Change::Updated(differences) if has_ended && differences.iter().all(is_lifetime) => return None,
            Change::Created if is_repair => Vec::new(),
            Change::Updated(differences) if is_repair && !differences.is_empty() => differences,
            _ => {
                let fields =
                    newly_conceded.iter().map(|contest| format!("{} to {}", contest.field, contest.manager));
                let message =
                    format!("{id}: leaving {}, which keeps taking it back", first_few(fields, 5, ", "));
                return (!newly_conceded.is_empty()).then(|| Event::warning("Contested", message));
            }
        };
        self.client.metrics().count_repair(self.kind.api().kind());
        self.memory.tallies.count(&id, &differences);
        Some(Event::warning("Repaired", format!("{id}: {}", describe_drift(&differences))))
    }

    /// Puts the ends of Jobs into the record. Returns whether one of them is to get its lifetime, which it may only
    /// once the record is saved.
    fn note_finished_jobs(&mut self, stage: &[usize]) -> bool {
        let mut is_awaited = false;
        for &index in stage {
            let entry = &self.record.inventory[index];
            let watch = self.watch_of(entry.id()).filter(|_| entry.target.is_job());
            let finish = watch.and_then(|watch| watch.take_finish(entry.id(), entry.target.content));
            if finish.is_some() && entry.finish != finish && entry.hint != Hint::Rerun {
                is_awaited |= self.observed(entry.id()).is_some_and(|seen| seen.awaits_lifetime);
                self.record.inventory[index].finish = finish;
                self.record_changed();
            }
        }
        is_awaited
    }

    pub(super) async fn current_plan(&mut self) -> Result<Arc<Staged>, Problem> {
        if let Some(plan) = &self.memory.plan {
            return Ok(plan.clone());
        }
        let loaded = match self.record.current() {
            Some(current) => self.load_plan(current).await?,
            None => None,
        };
        let Some(staged) = loaded else {
            self.record.forget_revisions();
            self.memory.decided = None;
            return Err(
                Problem::new("RecordLost", "the recorded plan is gone, and is being made again").retry_soon()
            );
        };
        Ok(self.memory.plan.insert(Arc::new(staged)).clone())
    }

    pub(super) async fn load_plan(&self, revision: &Revision) -> Result<Option<Staged>, Problem> {
        let objects = self.engine.store.plan(&self.client, self.owner, revision.plan).await?;
        Ok(objects.map(|objects| Staged::restored(objects, revision.about.clone())))
    }
}
