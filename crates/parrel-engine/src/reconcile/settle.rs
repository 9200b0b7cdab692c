//! The end of a revision: it becomes healthy and prunes, or it fails and goes back.

use jiff::SignedDuration;
use tokio::time::Instant;

use super::{Pass, events::Event, report::waiting_for};
use crate::{
    Moment, Problem,
    cluster::ApiError,
    problem::Retry,
    record::{Hint, Outcome, Rejection, Role},
};

pub const TIMED_OUT: &str = "TimedOut";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    Wait,
    /// There is a new revision to apply, or a next step to ask for.
    GoOn,
}

impl Pass {
    pub(super) async fn settle(&mut self) -> Result<Next, Problem> {
        let Some(outcome) = self.record.current().map(|current| current.outcome.clone()) else {
            return Ok(Next::Wait);
        };
        let is_there = self.problems.is_empty()
            && !self.awaits_hooks()
            && self.record.with_role(Role::Wanted).all(|entry| self.is_healthy(entry));
        match outcome {
            Outcome::Healthy => self.prune().await,
            _ if is_there => return self.succeed().await,
            Outcome::Pending => {
                if let Some(failure) = self.failure().await {
                    return self.fail(failure).await;
                }
            }
            Outcome::Failed(_) => {}
        }
        Ok(Next::Wait)
    }

    async fn succeed(&mut self) -> Result<Next, Problem> {
        self.delete_former_records().await?;
        let is_first = self.record.last_healthy().is_none();
        for entry in self.record.inventory.iter_mut().filter(|entry| entry.role == Role::Wanted) {
            (entry.adopted, entry.written, entry.hint) = (false, false, Hint::Nothing);
        }
        self.prune().await;
        self.memory.deadline = None;
        self.record.hooks.retain(|run| run.moment == Moment::Test);
        let objects = self.record.with_role(Role::Wanted).count();
        let Some(current) = self.record.revisions.last_mut() else { return Ok(Next::Wait) };
        current.outcome = Outcome::Healthy;
        let version =
            current.about.version.as_ref().map(|version| format!(" ({version})")).unwrap_or_default();
        let message =
            format!("revision {}{version} is healthy, with {}", current.number, count(objects, "object"));
        let (is_rollback, is_step) = (current.restores.is_some(), current.about.step);
        self.record.drop_unused_memos();
        self.save(None).await?;
        if is_rollback {
            return Ok(Next::Wait);
        }
        self.emit(vec![Event::normal(if is_first { "Installed" } else { "Upgraded" }, message)]).await;
        if is_step {
            self.memory.decided = None;
        }
        Ok(if is_step { Next::GoOn } else { Next::Wait })
    }

    /// Why the pending revision cannot succeed, once that is certain.
    async fn failure(&mut self) -> Option<Problem> {
        if let Some(wrong) =
            Problem::gravest(&self.problems).filter(|problem| problem.retry() == Retry::Never)
        {
            return Some(wrong);
        }
        // Time in which the server was away, or the operator was, says nothing about the revision.
        if self.problems.iter().any(|problem| problem.reason() == ApiError::OVERLOAD) {
            self.memory.deadline = None;
        }
        let timeout = self.memory.controls.timeout();
        let deadline = *self.memory.deadline.get_or_insert_with(|| Instant::now() + timeout);
        // On the way back, a workload can still show the failure that we are leaving.
        let is_rollback = self.record.current().is_some_and(|current| current.restores.is_some());
        let failed =
            !is_rollback && self.unhealthy().any(|(entry, unhealthy)| unhealthy.failed && entry.written);
        if !failed && Instant::now() < deadline {
            self.look_again_at(deadline);
            return None;
        }
        self.watch_pods().await;
        let cause = Problem::gravest(&self.problems)
            .map_or_else(|| waiting_for(&self.unready()), |problem| problem.message().into());
        Some(if failed {
            Problem::new("Failed", cause)
        } else {
            Problem::new(TIMED_OUT, self.timed_out(&cause) + self.hint_at_waiting_hooks())
        })
    }

    pub(super) fn timed_out(&self, cause: &str) -> String {
        format!("not healthy within {}: {cause}", self.timeout_in_words())
    }

    pub(super) fn timeout_in_words(&self) -> String {
        format!(
            "{:#}",
            SignedDuration::try_from(self.memory.controls.timeout()).unwrap_or(SignedDuration::MAX)
        )
    }

    /// Nothing is uninstalled. With no revision to go back to, the failed one stays and may yet become healthy.
    async fn fail(&mut self, cause: Problem) -> Result<Next, Problem> {
        let way_back = match self.way_back().cloned() {
            Some(good) => self.plan_back_to(&good).await?.map(|staged| (good.number, staged)),
            None => None,
        };
        let Some(failed) = self.record.revisions.last_mut() else { return Ok(Next::Wait) };
        failed.outcome = Outcome::Failed(cause.clone());
        let (attempt, revision, draft) = (failed.attempt, failed.number, Some(failed.draft()));
        let Some((good, staged)) = way_back else {
            self.record_changed();
            return Ok(Next::Wait);
        };
        // A newer spec has been refused. Deciding again drops the rejection now, which else a restart would write.
        if self.memory.refusal.is_some() {
            self.memory.decided = None;
        }
        self.go_back(good, staged, Rejection { attempt, revision, cause, draft }).await.map(|()| Next::GoOn)
    }
}

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
