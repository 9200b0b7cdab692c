//! Brings the cluster toward the current revision: stage by stage for what is new, at once for what has drifted.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    time::{Duration, Instant},
};

use parrel_manifest::ObjectId;

use super::{Work, observed, preflight::silent_registration};
use crate::{
    Moment, Problem,
    api::{ApiError, builtin::is_builtin},
    apply::{Change, Desired, Refusal, Written},
    cluster::concurrently,
    fields::{Contest, Difference},
    lifecycle::{Decided, Event, Need, Observed, Tallies, hooks},
    observation::Observations,
    plan::{Planned, Staged, Tier},
    problem::{Retry, first_few},
    record::{Entry, Finding, Outcome, Record, Role},
};

/// The server's handlers take up a changed CRD a moment after the write, and nothing tells when.
const SCHEMA_LAG: Duration = Duration::from_secs(3);

/// What earlier writes have taught.
#[derive(Default)]
pub struct Repairs {
    tallies: Tallies,
    /// Until then, a custom resource may be judged by the schema that its CRD had before our write.
    schemas_settle: Option<Instant>,
}

pub struct Rollout<'a> {
    pub work: Work<'a>,
    pub repairs: &'a mut Repairs,
    pub decided: &'a Decided,
}

type Picks<'a> = &'a (dyn Fn(&Entry) -> bool + Sync);

/// Starts all the watches at once, or a restart would list one type after another.
pub async fn watch(Work { journal, applier, .. }: &Work<'_>) -> Vec<Problem> {
    let applied =
        journal.inventory.iter().filter(|entry| entry.role != Role::Borrowed && entry.applied.is_some());
    applier.watch(applied.map(|entry| &entry.target).collect()).await
}

/// Watches show an object's end only if it has our label, so for any other the wait is a problem to try again.
pub fn wait_until_gone(id: &ObjectId, observed: Observed) -> Option<Problem> {
    let is_watched =
        observed.get(id).is_some_and(|seen| seen.terminating && seen.owner == Some(observed.owner));
    (!is_watched).then(|| Problem::new("Terminating", format!("{id} is being deleted")).retry_soon())
}

impl Rollout<'_> {
    pub async fn define(mut self) -> Result<(), Problem> {
        let is_new =
            |entry: &Entry| entry.target.stage == Tier::Definitions.stage(0) && entry.applied.is_none();
        self.work.progress.is_applied = self.apply_stage(&is_new).await?;
        Ok(())
    }

    pub async fn apply(mut self) -> Result<(), Problem> {
        let stages: BTreeSet<_> = self.work.journal.wanted().map(|entry| entry.target.stage).collect();
        let mut is_open = hooks::unfinished(self.work.journal, Moment::precedes_revision).is_none();
        for stage in stages {
            is_open = is_open && observed(self.work.applier).may_begin(stage, self.work.journal);
            let picks = move |entry: &Entry| entry.target.stage == stage && (is_open || entry.was_applied());
            is_open &= self.apply_stage(&picks).await?;
        }
        self.work.progress.is_applied = is_open;
        Ok(())
    }

    /// Writes those of the wanted objects that `picks` picks and that need it. Returns whether the next stage may
    /// follow.
    async fn apply_stage(&mut self, picks: Picks<'_>) -> Result<bool, Problem> {
        let (applier, observed) = (self.work.applier, observed(self.work.applier));
        let targets = self.work.journal.wanted().filter(|entry| picks(entry)).map(|entry| &entry.target);
        let unwatched = applier.watch(targets.collect()).await;
        let mut is_complete = unwatched.is_empty();
        self.work.progress.problems.extend(unwatched);
        self.note_finished_jobs(picks).await?;

        let (record, mut due) = (&**self.work.journal, HashSet::new());
        for entry in record.wanted().filter(|entry| picks(entry) && applier.watches.is_listed(entry.id())) {
            let paused_until = self.repairs.tallies.paused_until(entry.id(), Instant::now());
            match (observed.need(entry, record), paused_until) {
                (Need::Nothing, _) => {}
                (Need::Patience, _) => is_complete = false,
                _ if self.decided.keeps_absent(entry.id()) && observed.is_gone(entry.id()) => {}
                (Need::Write, Some(until)) => self.work.progress.look_again_at(until),
                (Need::Write, None) => drop(due.insert(entry.id().clone())),
            }
        }
        if due.is_empty() {
            return Ok(is_complete);
        }
        let staged = self.work.journal.plan(applier.access).await?;
        let due: HashMap<_, _> =
            staged.objects.iter().filter_map(|it| Some((due.get(&it.target.id)?, it))).collect();
        let is_checked = self.check_deferred(&due, &staged).await;
        is_complete &=
            self.write(&due, &staged, &|entry| is_checked || entry.was_applied()).await && is_checked;
        if self.note_finished_jobs(picks).await? {
            self.work.progress.look_again_at(Instant::now());
        }
        // The server warns of such things as a deprecated API or Pod security. A repair would only repeat them.
        let warnings: BTreeSet<_> = applier.access.actor.take_warnings().into_iter().collect();
        if !warnings.is_empty()
            && self.work.journal.current().is_some_and(|it| it.outcome == Outcome::Pending)
        {
            let message = staged.secrets().redact(&first_few(warnings, 5, "; "));
            self.work.progress.events.push(Event::warning("ServerWarning", message));
        }
        Ok(is_complete)
    }

    /// Dry-runs what could not be checked at the start. False if the stage must not begin.
    async fn check_deferred(&mut self, due: &HashMap<&ObjectId, &Planned>, staged: &Staged) -> bool {
        let applier = self.work.applier;
        let unchecked =
            paired(self.work.journal, due, &|entry| entry.hints.finding == Some(Finding::Unchecked));
        let outcomes =
            concurrently(unchecked.iter().map(|(entry, it)| applier.check(Desired::new(it, Some(entry)))))
                .await;
        let (mut findings, mut refusals) = (HashMap::new(), Vec::new());
        for ((entry, planned), outcome) in unchecked.into_iter().zip(outcomes) {
            match outcome {
                Ok(finding) => drop(findings.insert(entry.id().clone(), Some(finding))),
                // The write will report it.
                Err(Refusal::Server(error)) if error.unreachable_webhook().is_some() => {}
                Err(refusal) => refusals.push((planned, refusal, entry.was_applied())),
            }
        }
        self.work.journal.correct_findings(findings);
        refusals.into_iter().fold(true, |has_passed, (planned, refusal, is_repair)| {
            has_passed & self.note_refusal(planned, refusal, is_repair, staged)
        })
    }

    /// Returns whether all that is new was written.
    async fn write(&mut self, due: &HashMap<&ObjectId, &Planned>, staged: &Staged, picks: Picks<'_>) -> bool {
        let Work { journal, applier, progress } = &mut self.work;
        let (due, applier, tallies) = (paired(journal, due, picks), *applier, &self.repairs.tallies);
        let writes = due.iter().map(|(entry, planned)| async move {
            let lost: Vec<_> = tallies.lost(entry.id()).collect();
            applier.write(Desired { planned, entry: Some(entry), lost: &lost }).await
        });
        let outcomes = concurrently(writes).await;
        let (mut is_complete, mut adopted, mut refusals) = (true, Vec::new(), Vec::new());
        let (mut written, mut findings) = (HashMap::new(), HashMap::new());
        for ((entry, planned), outcome) in due.into_iter().zip(outcomes) {
            let id = entry.id();
            match outcome {
                Err(refusal) => {
                    findings
                        .extend((entry.hints.finding == Some(Finding::Absent)).then(|| (id.clone(), None)));
                    refusals.push((planned, refusal, entry.was_applied()));
                }
                Ok(Written::Terminating) => {
                    is_complete = false;
                    progress.problems.extend(wait_until_gone(id, observed(applier)));
                }
                Ok(outcome) => {
                    if let Written::InPlace { change, conceded, .. } = &outcome {
                        adopted.extend(matches!(change, Change::Adopted).then(|| id.clone()));
                        let repaired = self.repairs.note(entry, change);
                        if repaired.is_some() {
                            applier.access.operator.metrics().count_repair(&applier.access.resource.kind);
                        }
                        progress.events.extend(repaired.or_else(|| contested(entry, conceded)));
                    }
                    written.insert(id.clone(), outcome);
                }
            }
        }
        progress.events.extend(Event::about("Adopted", "took over", &adopted));
        journal.note_written(written);
        journal.correct_findings(findings);
        for (planned, refusal, is_repair) in refusals {
            is_complete &= self.note_refusal(planned, refusal, is_repair, staged) || is_repair;
        }
        is_complete
    }

    /// Returns whether later stages may go on. What would answer a silent webhook may be among them, and in a
    /// rollback whatever can go back should.
    fn note_refusal(
        &mut self,
        planned: &Planned,
        refusal: Refusal,
        is_repair: bool,
        staged: &Staged,
    ) -> bool {
        let (Work { journal, applier, progress }, id) = (&mut self.work, &planned.target.id);
        let is_settling = self.repairs.schemas_settle.is_some_and(|until| Instant::now() < until);
        let may_pass =
            match refusal.error().filter(|error| error.is_missing_namespace()).and(id.namespace.as_ref()) {
                Some(namespace) => journal.stop_borrowing(namespace),
                None => refusal.is_invalid() && is_settling && !is_builtin(&id.group),
            };
        let may_go_on =
            refusal.error().and_then(ApiError::unreachable_webhook).is_some() || journal.is_rolling_back();
        let deadlock =
            refusal.error().and_then(|error| deadlock(error, planned, staged, journal, observed(*applier)));
        let problem = staged.redact(deadlock.unwrap_or_else(|| refusal.problem(planned)));
        if problem.retry() == Retry::Never && !may_pass && is_repair {
            let message = format!("cannot undo a change to {problem}");
            progress.unrepaired.push(Problem::new("RepairFailed", message).retry_slowly());
        } else {
            progress.problems.push(if may_pass { problem.retry_soon() } else { problem });
        }
        may_go_on
    }

    /// Puts the ends of Jobs into the record. A Job gets its lifetime only once its end is stored, so the record is
    /// saved if one is waiting for that. Returns whether one is.
    async fn note_finished_jobs(&mut self, picks: Picks<'_>) -> Result<bool, Problem> {
        let Work { journal, applier, .. } = &mut self.work;
        let finishes =
            journal.wanted().filter(|entry| entry.target.is_job() && picks(entry)).filter_map(|entry| {
                let finish = applier.watches.of(entry.id())?.take_finish(entry.id(), entry.target.content)?;
                (entry.finish.as_ref() != Some(&finish) && !entry.hints.reruns)
                    .then(|| (entry.id().clone(), finish))
            });
        let finishes: HashMap<_, _> = finishes.collect();
        let is_awaited =
            finishes.keys().any(|id| applier.watches.get(id).is_some_and(|seen| seen.awaits_lifetime));
        journal.note_finishes(finishes);
        if is_awaited {
            journal.save(applier.access).await?;
        }
        Ok(is_awaited)
    }
}

impl Repairs {
    /// Takes in a write, of which `entry` does not know yet. Returns the Event if it undid drift.
    fn note(&mut self, entry: &Entry, change: &Change) -> Option<Event> {
        if !entry.is_repaired_by_a_write() {
            if entry.id().kind == "CustomResourceDefinition" && !matches!(change, Change::Created) {
                self.schemas_settle = Some(Instant::now() + SCHEMA_LAG);
            }
            return None;
        }
        // A Job that has ended is given its lifetime, which is no repair.
        let is_lifetime = |it: &Difference| {
            entry.finish.is_some() && it.path.names() == ["spec", "ttlSecondsAfterFinished"]
        };
        let differences = match change {
            Change::Created => &[][..],
            Change::Updated(differences) if !differences.iter().all(is_lifetime) => differences,
            _ => return None,
        };
        self.tallies.count(entry.id(), differences, Instant::now());
        Some(Event::repaired(entry.id(), differences))
    }
}

/// The entries that `picks` picks among those that are due, each with its object in the plan.
fn paired<'r, 'p>(
    record: &'r Record,
    due: &HashMap<&ObjectId, &'p Planned>,
    picks: Picks,
) -> Vec<(&'r Entry, &'p Planned)> {
    record
        .wanted()
        .filter(|entry| picks(entry))
        .filter_map(|entry| Some((entry, *due.get(entry.id())?)))
        .collect()
}

fn contested(entry: &Entry, conceded: &[Contest]) -> Option<Event> {
    let new = conceded.iter().filter(|contest| !entry.conceded.contains(contest));
    let fields = first_few(new.map(|contest| format!("{} to {}", contest.field, contest.manager)), 5, ", ");
    let message = format!("{}: leaving {fields}, which keeps taking it back", entry.id());
    (!fields.is_empty()).then(|| Event::warning("Contested", message))
}

/// A resource's own webhook can fail closed, have no server, and guard what that server needs in order to start.
/// Parrel does not weaken a webhook, so it says what a person can do.
fn deadlock(
    error: &ApiError,
    refused: &Planned,
    staged: &Staged,
    record: &Record,
    observed: Observed,
) -> Option<Problem> {
    let registration = &silent_registration(error, staged)?.target.id;
    let webhook = error.unreachable_webhook()?;
    let down: Vec<_> =
        observed.unhealthy(record).map(|(entry, _)| entry.id()).filter(|id| id.group == "apps").collect();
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
