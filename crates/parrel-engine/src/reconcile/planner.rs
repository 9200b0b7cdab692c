//! Asks the kind for its plan: first as each earlier plan was made, and only then for a new revision.

use std::{sync::Arc, time::Duration};

use futures::{FutureExt, future::BoxFuture};
use jiff::Timestamp;
use parking_lot::Mutex;
use parrel_manifest::Object;
use tokio::{runtime::Handle, task, time};

use super::{
    preflight,
    world::{LiveWorld, Questions},
};
use crate::{
    AnyKind, Occasion, Problem,
    apply::{Access, Applier},
    digest::Digest,
    kind::{Controls, History, Input},
    lifecycle::{
        Snapshot,
        arrival::{Arrival, Findings, Precedents},
    },
    plan::{Draft, Memos, Staged},
    problem::Retry,
    record::{Record, Remembered, Revision},
};

/// How often drift is looked for, in memory, while a plan is slow to come.
const REPAIR_PACE: Duration = Duration::from_secs(1);

/// A plan for the resource as it is now.
pub struct Attempt {
    pub staged: Staged,
    pub remembered: Remembered,
    /// The digest of the plan, the spec and the controls: what must change for a failure to be tried again.
    pub digest: Digest,
    /// The plan was made before.
    is_repeat: bool,
}

/// All that a plan is made from. It borrows nothing, since plans are made on a thread of their own: a kind may be
/// slow, and a panic in it costs only this resource.
pub struct Planner {
    kind: AnyKind,
    input: Input,
    controls: Controls,
    history: History,
    precedents: Precedents,
    world: LiveWorld,
    asked: Mutex<Asked>,
}

/// What the last plan depends on besides the resource.
#[derive(Default)]
pub struct Asked {
    pub questions: Questions,
    pub expires: Option<Timestamp>,
}

/// A plan that is being made.
pub struct Planning {
    pub planner: Arc<Planner>,
    attempt: BoxFuture<'static, Result<Attempt, Problem>>,
}

impl Planning {
    pub fn start(planner: Planner) -> Self {
        let planner = Arc::new(planner);
        Self { attempt: planner.clone().attempt().boxed(), planner }
    }

    pub async fn wait_a_moment(&mut self) -> Option<Result<Attempt, Problem>> {
        time::timeout(REPAIR_PACE, &mut self.attempt).await.ok()
    }
}

impl Planner {
    pub fn new(
        access: &Access,
        kind: &AnyKind,
        resource: &Snapshot,
        record: &Record,
        controls: &Controls,
    ) -> Self {
        let history = History {
            occasion: Arrival::new(record, resource, controls).occasion(),
            reached: record.reached().map(Into::into),
            notes: record.current().map(|current| current.about.notes.clone()).unwrap_or_default(),
            reached_notes: record.last_healthy().map(|it| it.about.notes.clone()).unwrap_or_default(),
            timeout: controls.timeout(),
            remembered: record.remembered.clone(),
            is_healthy: record.current().map(Revision::is_healthy),
            earlier_memos: record.memos().clone(),
            ..History::default()
        };
        let world = LiveWorld {
            engine: access.engine.clone(),
            client: access.actor.clone(),
            runtime: Handle::current(),
            owner: access.owner,
            questions: Mutex::default(),
            given: None,
        };
        let (kind, input, controls) = (kind.clone(), resource.input(), controls.clone());
        Self {
            kind,
            input,
            controls,
            history,
            precedents: Precedents::of(record),
            world,
            asked: Mutex::default(),
        }
    }

    /// The plan sees `given` as if those objects had been applied.
    pub fn for_preview(mut self, given: &[Object]) -> Self {
        self.world.given = Some(given.into());
        self
    }

    pub fn take_asked(&self) -> Asked {
        std::mem::take(&mut self.asked.lock())
    }

    /// A plan that holds its revision's number, the time or random values would differ each time. So it is made as
    /// the rejected plan, the current one and the one that awaits approval were, and anew only if it is none of them.
    pub async fn attempt(self: Arc<Self>) -> Result<Attempt, Problem> {
        on_own_thread(move || {
            for Draft { occasion, memos } in &self.precedents.drafts {
                let Some(occasion) = occasion else { continue };
                let attempt = match self.plan(*occasion, Some(memos)) {
                    // The kind has no way to repeat it, or a chart refuses on install what it allows on upgrade.
                    Err(problem) if problem.retry() == Retry::Never => continue,
                    outcome => outcome?,
                };
                let is_known = self.precedents.include(attempt.staged.digest(), attempt.digest);
                if is_known || attempt.staged.about.occasion.is_none() {
                    return Ok(attempt);
                }
            }
            self.plan(self.history.occasion, None)
        })
        .await
    }

    /// Only the check finds that the resource's objects already run with no record of them. The plan is then made
    /// again as an upgrade, unless it is just what runs.
    pub async fn check(
        self: &Arc<Self>,
        attempt: &mut Attempt,
        applier: Applier<'_>,
        arrival: Arrival<'_>,
    ) -> Result<Findings, Problem> {
        let (staged, findings) =
            (&attempt.staged, preflight::check(&attempt.staged, applier, arrival, None).await?);
        let is_misjudged = !attempt.is_repeat
            && staged.about.occasion.is_some()
            && arrival.finds_own_objects(staged, &findings)
            && !arrival.changes_nothing(staged, &findings);
        if !is_misjudged {
            return Ok(findings);
        }
        let (planner, upgrade) = (self.clone(), Occasion::new(arrival.next_number(), true));
        match on_own_thread(move || planner.plan(upgrade, None)).await {
            // Too little is left for the chart to upgrade.
            Err(problem) if problem.retry() == Retry::Never => return Ok(findings),
            upgrade => *attempt = upgrade?,
        }
        preflight::check(&attempt.staged, applier, arrival, None).await
    }

    /// `repeated` are the memos of the plan that this one is to repeat.
    fn plan(&self, occasion: Occasion, repeated: Option<&Memos>) -> Result<Attempt, Problem> {
        let mut history = History { occasion, repeats: repeated.is_some(), ..self.history.clone() };
        if let Some(memos) = repeated {
            history.earlier_memos = memos.clone();
        }
        let staged = self.kind.stage(self.input.clone(), &self.world, &mut history);
        let questions = std::mem::take(&mut *self.world.questions.lock());
        *self.asked.lock() = Asked { questions, expires: history.expires };
        let (staged, spec) = (staged?, self.kind.own_spec(self.input.spec.clone()));
        let digest = Digest::of(&(staged.digest(), spec, &self.controls));
        Ok(Attempt { staged, remembered: history.remembered, digest, is_repeat: repeated.is_some() })
    }
}

async fn on_own_thread(
    plan: impl FnOnce() -> Result<Attempt, Problem> + Send + 'static,
) -> Result<Attempt, Problem> {
    let panicked =
        |_| Problem::new("InternalError", "the kind's code panicked; the operator's log has the place");
    task::spawn_blocking(plan).await.map_err(panicked)?
}
