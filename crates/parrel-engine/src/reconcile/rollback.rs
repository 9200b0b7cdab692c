//! Going back to an earlier revision, after a failure or on request.

use parrel_manifest::items;

use super::{Pass, planning::Attempt};
use crate::{
    Moment, Problem,
    cluster::{Detail, Endpoint, builtin::is_builtin},
    names,
    observe::Finish,
    plan::{Planned, Staged, Target},
    problem::Retry,
    record::{Outcome, Rejection, Revision, Role},
    status::HandledRollback,
};

/// The reason of a rejection that no failure caused.
pub const ASKED: &str = "Asked";

impl Pass {
    /// The revision that a failed one gives way to.
    pub(super) fn way_back(&self) -> Option<&Revision> {
        let (good, current) = (self.record.last_healthy()?, self.record.current()?);
        let is_safe = self.memory.controls.rolls_back() && self.is_reversible_to(good);
        (is_safe && current.restores.is_none() && current.digest != good.digest).then_some(good)
    }

    fn is_reversible_to(&self, good: &Revision) -> bool {
        !self
            .record
            .revisions
            .iter()
            .any(|revision| revision.number > good.number && revision.about.irreversible)
    }

    /// CRDs and claims stay as the later revision left them: an older schema drops stored fields, and a volume
    /// cannot shrink. So do Parrel's own resources, since to delete or revert one would change all that it installed.
    pub(super) async fn plan_back_to(&mut self, good: &Revision) -> Result<Option<Staged>, Problem> {
        let Some(mut staged) = self.load_plan(good).await? else { return Ok(None) };
        let later = self.current_plan().await?;
        let one_way = later.objects.iter().filter(|newer| {
            matches!(newer.target.id.kind.as_str(), "CustomResourceDefinition" | "PersistentVolumeClaim")
                && self
                    .observed(&newer.target.id)
                    .is_some_and(|seen| seen.content == Some(newer.target.content))
        });
        for newer in one_way {
            if let Some(older) = staged.objects.iter_mut().find(|older| older.target.id == newer.target.id) {
                older.take_spec_of(newer);
            }
        }
        for newer in later.objects.iter().filter(|it| !is_builtin(&it.target.id.group)) {
            let older = staged.objects.iter().position(|older| older.target.id == newer.target.id);
            let is_same =
                older.is_some_and(|index| staged.objects[index].target.content == newer.target.content);
            if is_same || !self.is_live_resource(newer).await? {
                continue;
            }
            match older {
                Some(index) => staged.objects[index] = newer.clone(),
                None => staged.objects.push(newer.clone()),
            }
        }
        staged.objects.sort_by_key(|planned| planned.target.stage);
        if staged.about.memos.is_empty() {
            // Its own have been dropped, and the next plan needs some to start from.
            staged.about.memos = later.about.memos.clone();
        }
        staged.about.supersedes.clear();
        Ok(Some(staged))
    }

    /// Whether the object is as planned, and is itself a resource of Parrel or of an operator that is built with it.
    async fn is_live_resource(&self, planned: &Planned) -> Result<bool, Problem> {
        let Target { id, plural, content, .. } = &planned.target;
        let live = self.read(&planned.target).await.map_err(|error| error.problem(id))?;
        if live.is_none_or(|live| live["metadata"]["annotations"][names::CONTENT] != content.to_string()) {
            return Ok(false);
        }
        // It may be too new to have our finalizer, but every kind's CRD is in our category.
        let crd =
            self.client.get(&Endpoint::crds().join(&format!("{plural}.{}", id.group)), Detail::Whole).await;
        let crd = crd.map_err(|error| error.problem(id))?.unwrap_or_default();
        Ok(items(&crd["spec"]["names"]["categories"]).iter().any(|category| category == names::CATEGORY))
    }

    pub(super) async fn go_back(
        &mut self,
        good: u32,
        staged: Staged,
        rejection: Rejection,
    ) -> Result<(), Problem> {
        let attempt = rejection.attempt;
        self.record.rejected = Some(rejection);
        let packed = self.begin(staged, attempt, Some(good), &[Moment::PreRollback, Moment::PostRollback]);
        for entry in &mut self.record.inventory {
            // They all ran when that revision became healthy.
            if entry.role == Role::Wanted && entry.target.is_job() {
                entry.finish = Some(Finish::Succeeded);
            }
        }
        self.save(Some(&packed)).await
    }

    /// Acts once on each value of the annotation. `attempt` is the plan of the present spec, if there is one: that
    /// is what is then not applied again. Returns whether it went back.
    pub(super) async fn roll_back_if_asked(&mut self, attempt: Option<&Attempt>) -> Result<bool, Problem> {
        let is_new = |request: &String| {
            self.record.rollback.as_ref().is_none_or(|handled| handled.request != *request)
        };
        let (Some(request), Some(current)) =
            (self.memory.controls.rollback_to.clone().filter(is_new), self.record.current())
        else {
            return Ok(false);
        };
        let earlier = self.record.rejected.as_ref();
        let rejection = Rejection {
            attempt: attempt.map(|it| it.digest).or(earlier.map(|it| it.attempt)).unwrap_or(current.attempt),
            draft: match (attempt, earlier) {
                (Some(attempt), _) => Some(attempt.staged.about.draft()),
                (None, Some(earlier)) => earlier.draft.clone(),
                (None, None) => Some(current.draft()),
            },
            revision: earlier.map_or(current.number, |it| it.revision),
            cause: Problem::new(
                ASKED,
                "as asked; the spec is applied again when it changes, or on parrel reconcile",
            ),
        };
        let (prepared, refusal) = match self.prepare_rollback(&request).await {
            Err(problem) if problem.retry() == Retry::Soon => return Err(problem),
            Err(problem) => (None, Some(problem.message().into())),
            Ok(prepared) => (Some(prepared), None),
        };
        self.record.rollback = Some(HandledRollback { request, refusal });
        self.record_changed();
        let Some((good, staged)) = prepared else { return Ok(false) };
        self.go_back(good, staged, rejection).await.map(|()| true)
    }

    async fn prepare_rollback(&mut self, request: &str) -> Result<(u32, Staged), Problem> {
        let refused = |cause: String| Problem::new("RollbackRefused", cause);
        let number = request.split_whitespace().next().and_then(|it| it.parse::<u32>().ok());
        let number = number.ok_or_else(|| refused("it must start with the number of a revision".into()))?;
        let good = match self.record.revisions.iter().find(|revision| revision.number == number) {
            None => Err("is not kept"),
            Some(it) if it.outcome != Outcome::Healthy => Err("never became healthy"),
            Some(it) if self.record.current().is_some_and(|current| current.digest == it.digest) => {
                Err("is what runs now")
            }
            Some(it) if !self.is_reversible_to(it) => Err("is behind a step that cannot be undone"),
            Some(it) => Ok(it.clone()),
        };
        let good = good.map_err(|cause| refused(format!("revision {number} {cause}")))?;
        self.watch_inventory().await?;
        let staged = self.plan_back_to(&good).await?;
        let staged = staged.ok_or_else(|| refused(format!("the plan of revision {number} is lost")))?;
        self.check(&staged).await.map_err(|problem| staged.redact(problem))?;
        Ok((number, staged))
    }
}
