//! Asks the kind for its plan: first as each earlier plan was made, and only then for a new revision.

use std::time::Duration;

use parking_lot::Mutex;
use serde_json::Value;
use tokio::{runtime::Handle, task, time};

use super::{
    Pass, RecordSync,
    check::Findings,
    world::{LiveWorld, Questions},
};
use crate::{
    Occasion, Problem,
    digest::Digest,
    kind::History,
    plan::Staged,
    problem::Retry,
    record::{Draft, Memos, Outcome, Remembered, Revision},
};

/// How often drift is looked for, in memory, while a plan is slow to come.
const REPAIR_PACE: Duration = Duration::from_secs(1);

/// A plan for the resource as it is now.
pub struct Attempt {
    pub staged: Staged,
    pub remembered: Remembered,
    /// Of the plan, the spec and the controls: what must change for a failure to be tried again.
    pub digest: Digest,
    /// It is a plan that was made before.
    is_repeat: bool,
}

impl Pass {
    /// A plan that holds its revision's number, the time or random values would differ each time. So it is made as
    /// the rejected plan, the current one and the one that awaits approval were, and anew only if it is none of them.
    pub(super) async fn attempt(&mut self, spec: &Value) -> Result<Attempt, Problem> {
        for Draft { occasion, memos } in self.drafts() {
            let Some(occasion) = occasion else { continue };
            let attempt = match self.make_plan(spec, occasion, Some(memos)).await {
                // The kind has no way to repeat it, or a chart refuses on install what it allows on upgrade.
                Err(problem) if problem.retry() == Retry::Never => continue,
                outcome => outcome?,
            };
            let (record, digest) = (&self.record, attempt.staged.digest());
            let is_known = record.rejected.as_ref().is_some_and(|it| it.attempt == attempt.digest)
                || record.current().is_some_and(|current| current.stands_for(digest, attempt.digest))
                || record.proposal.as_ref().is_some_and(|proposal| proposal.0 == digest);
            if is_known || attempt.staged.about.occasion.is_none() {
                return Ok(attempt);
            }
        }
        let next = self.next_number();
        let occasion = if self.is_rebuilt() {
            // As its last revision probably was. The check shows whether that is what runs.
            Occasion::new(next - 1, next > 2)
        } else {
            Occasion::new(next, self.record.last_healthy().is_some())
        };
        self.make_plan(spec, occasion, None).await
    }

    fn drafts(&self) -> Vec<Draft> {
        let record = &self.record;
        let rejected = record.rejected.as_ref().and_then(|rejected| {
            let of_revision =
                || Some(record.revisions.iter().find(|it| it.number == rejected.revision)?.draft());
            rejected.draft.clone().or_else(of_revision)
        });
        let proposed = record.proposal.as_ref().map(|proposal| proposal.1.clone());
        [rejected, record.current().map(Revision::draft), proposed].into_iter().flatten().collect()
    }

    /// Only the check finds that the resource's objects already run with no record of them. The plan is then made
    /// again as an upgrade, unless it is just what runs.
    pub(super) async fn check_attempt(&mut self, attempt: &mut Attempt) -> Result<Findings, Problem> {
        let findings = self.check(&attempt.staged).await.map_err(|problem| attempt.staged.redact(problem))?;
        let is_misjudged = !attempt.is_repeat
            && attempt.staged.about.occasion.is_some()
            && self.finds_own_objects(&attempt.staged, &findings)
            && !self.changes_nothing(&attempt.staged, &findings);
        if !is_misjudged {
            return Ok(findings);
        }
        let spec = self.kind.own_spec(self.resource.input().spec);
        match self.make_plan(&spec, Occasion::new(self.next_number(), true), None).await {
            // Too little is left for the chart to upgrade.
            Err(problem) if problem.retry() == Retry::Never => return Ok(findings),
            upgrade => *attempt = upgrade?,
        }
        self.check(&attempt.staged).await.map_err(|problem| attempt.staged.redact(problem))
    }

    pub(super) fn next_number(&self) -> u32 {
        // Status remembers the count when the record has been lost.
        let reported =
            || self.resource.status()["revision"].as_u64().and_then(|number| number.try_into().ok());
        self.record
            .current()
            .map(|current| current.number)
            .or_else(reported)
            .unwrap_or(0u32)
            .saturating_add(1)
    }

    /// On a thread of its own: a kind may be slow, and a panic in it costs only this resource.
    async fn make_plan(
        &mut self,
        spec: &Value,
        occasion: Occasion,
        repeated: Option<Memos>,
    ) -> Result<Attempt, Problem> {
        let world = LiveWorld {
            engine: self.engine.clone(),
            client: self.actor.clone(),
            is_preview: self.is_preview,
            runtime: Handle::current(),
            owner: self.owner,
            questions: Mutex::<Questions>::default(),
            given: self.given.clone(),
        };
        let (kind, input, record) = (self.kind.clone(), self.resource.input(), &self.record);
        let is_repeat = repeated.is_some();
        let mut history = History {
            occasion,
            reached: record.reached().map(Into::into),
            notes: record.current().map(|current| current.about.notes.clone()).unwrap_or_default(),
            reached_notes: record.last_healthy().map(|it| it.about.notes.clone()).unwrap_or_default(),
            timeout: self.memory.controls.timeout(),
            remembered: record.remembered.clone(),
            is_healthy: record.current().map(|current| current.outcome == Outcome::Healthy),
            repeats: is_repeat,
            earlier_memos: repeated.unwrap_or_else(|| record.memos().clone()),
            ..History::default()
        };
        let mut planning = task::spawn_blocking(move || {
            let staged = kind.stage(input, &world, &mut history);
            (staged.map(|staged| (staged, history.remembered)), world.questions.into_inner(), history.expires)
        });
        let planned = loop {
            match time::timeout(REPAIR_PACE, &mut planning).await {
                Ok(planned) => break planned,
                Err(_) => self.repair_meanwhile().await,
            }
        };
        let (staged, questions, expires) = planned.map_err(|_| {
            Problem::new("InternalError", "the kind's code panicked; the operator's log has the place")
        })?;
        (self.memory.questions, self.memory.plan_expires) = (questions, expires);
        let (staged, remembered) = staged?;
        let digest = Digest::of(&(staged.digest(), spec, &self.memory.controls));
        Ok(Attempt { staged, remembered, digest, is_repeat })
    }

    /// The rest of the pass meets any problem again, and reports it. After a refusal, an object may have been deleted
    /// to make way for the new plan.
    async fn repair_meanwhile(&mut self) {
        let is_settled = self.record.current().is_some_and(|current| current.outcome == Outcome::Healthy);
        let makes_way = self.memory.refusal.as_ref().is_some_and(|it| it.retry() == Retry::Never);
        if is_settled && !makes_way && !self.is_preview && self.sync != RecordSync::Unknown {
            let _ = Box::pin(self.converge()).await;
            (self.problems, self.unrepaired) = (Vec::new(), Vec::new());
        }
    }
}
