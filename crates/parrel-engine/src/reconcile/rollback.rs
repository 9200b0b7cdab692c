//! Going back to an earlier revision, after a failure or on request.

use parrel_manifest::items;

use super::{Attempt, handle::Handle, hooks, observed, preflight};
use crate::{
    Cause, Moment, Problem,
    api::builtin::is_builtin,
    apply::Applier,
    cluster::{Detail, Endpoint},
    journal::{Journal, Origin, plan_of},
    lifecycle::{arrival::Arrival, rollback},
    names,
    observation::Observations,
    plan::{Planned, Staged, Target},
    problem::Retry,
    record::{Rejection, Revision},
    status::HandledRollback,
};

const MOMENTS: &[Moment] = &[Moment::PreRollback, Moment::PostRollback];

/// Nothing is uninstalled. With no revision to go back to, the failed one stays and may yet become healthy. Returns
/// whether a rollback has begun.
pub async fn fail(
    journal: &mut Journal,
    applier: Applier<'_>,
    handle: &Handle,
    cause: Problem,
) -> Result<bool, Problem> {
    let way_back = match rollback::way_back(journal, applier.controls).cloned() {
        Some(good) => plan_back_to(&good, journal, applier).await?.map(|staged| (good.number, staged)),
        None => None,
    };
    journal.fail(cause.clone());
    let (Some(way_back), Some(failed)) = (way_back, journal.current()) else { return Ok(false) };
    let rejection = Rejection {
        attempt: failed.attempt,
        revision: failed.number,
        cause,
        draft: Some(failed.about.draft()),
    };
    go_back(way_back, rejection, journal, applier, handle).await.map(|()| true)
}

/// Acts once on each value of the annotation. `attempt` is the plan of the present spec, if there is one: that is
/// what is then not applied again. Returns whether a rollback has begun.
pub async fn on_request(
    journal: &mut Journal,
    applier: Applier<'_>,
    handle: &Handle,
    attempt: Option<&Attempt>,
) -> Result<bool, Problem> {
    let (Some(request), Some(current)) = (rollback::request(journal, applier.controls), journal.current())
    else {
        return Ok(false);
    };
    let earlier = journal.rejected.as_ref();
    let (attempt, draft) = match (attempt, earlier) {
        (Some(attempt), _) => (attempt.digest, Some(attempt.staged.about.draft())),
        (None, Some(earlier)) => (earlier.attempt, earlier.draft.clone()),
        (None, None) => (current.attempt, Some(current.about.draft())),
    };
    let cause = Problem::of(
        Cause::Asked,
        "as asked; the spec is applied again when it changes, or on parrel reconcile",
    );
    let rejection =
        Rejection { attempt, draft, revision: earlier.map_or(current.number, |it| it.revision), cause };
    let way_back = match prepare(request, journal, applier, handle).await {
        Err(problem) if problem.retry() == Retry::Soon => return Err(problem),
        outcome => outcome,
    };
    let refusal = way_back.as_ref().err().map(Problem::to_string);
    journal.note_rollback_request(HandledRollback { request: request.into(), refusal });
    let Ok(way_back) = way_back else { return Ok(false) };
    journal.note_unhealthy(observed(applier));
    go_back(way_back, rejection, journal, applier, handle).await.map(|()| true)
}

async fn prepare(
    request: &str,
    journal: &mut Journal,
    applier: Applier<'_>,
    handle: &Handle,
) -> Result<(u32, Staged), Problem> {
    let refused = |why: String| Problem::new("RollbackRefused", why);
    let good = rollback::requested(request, journal).map_err(refused)?.clone();
    let targets = journal.wanted().filter(|entry| entry.applied.is_some()).map(|entry| &entry.target);
    Problem::gravest(&applier.watch(targets.collect()).await).map_or(Ok(()), Err)?;
    let staged = plan_back_to(&good, journal, applier).await?;
    let staged = staged.ok_or_else(|| refused(format!("the plan of revision {} is lost", good.number)))?;
    let arrival = Arrival::new(journal, &handle.resource, applier.controls);
    preflight::check(&staged, applier, arrival, Some(MOMENTS)).await?;
    hooks::make_way(journal, applier, None).await?;
    Ok((good.number, staged))
}

async fn go_back(
    (good, staged): (u32, Staged),
    rejection: Rejection,
    journal: &mut Journal,
    applier: Applier<'_>,
    handle: &Handle,
) -> Result<(), Problem> {
    let origin = Origin {
        number: Arrival::new(journal, &handle.resource, applier.controls).next_number(),
        attempt: rejection.attempt,
        spec: handle.resource.spec_digest,
        restores: Some(good),
        moments: MOMENTS,
    };
    journal.reject(Some(rejection));
    journal.begin(staged, origin);
    journal.save(applier.access).await
}

/// CRDs and claims stay as the later revision left them: an older schema drops stored fields, and a volume
/// cannot shrink. So do Parrel's own resources, since to delete or revert one would change all that it installed.
async fn plan_back_to(
    good: &Revision,
    journal: &mut Journal,
    applier: Applier<'_>,
) -> Result<Option<Staged>, Problem> {
    let Some(mut staged) = plan_of(good, applier.access).await? else { return Ok(None) };
    let later = journal.plan(applier.access).await?;
    let one_way = later.objects.iter().filter(|newer| {
        matches!(newer.target.id.kind.as_str(), "CustomResourceDefinition" | "PersistentVolumeClaim")
            && applier
                .watches
                .get(&newer.target.id)
                .is_some_and(|seen| seen.content == Some(newer.target.content))
    });
    for newer in one_way {
        if let Some(older) = staged.objects.iter_mut().find(|older| older.target.id == newer.target.id) {
            older.take_spec_of(newer);
        }
    }
    for newer in later.objects.iter().filter(|it| !is_builtin(&it.target.id.group)) {
        let older = staged.objects.iter().position(|older| older.target.id == newer.target.id);
        let is_same = older.is_some_and(|index| staged.objects[index].target.content == newer.target.content);
        if is_same || !is_live_resource(newer, applier).await? {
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
async fn is_live_resource(planned: &Planned, applier: Applier<'_>) -> Result<bool, Problem> {
    let Target { id, plural, .. } = &planned.target;
    let live = applier.read(&planned.target).await.map_err(|error| error.problem(id))?;
    if live.is_none_or(|live| !planned.target.is_content_of(&live)) {
        return Ok(false);
    }
    // It may be too new to have our finalizer, but every kind's CRD is in our category.
    let crd = applier
        .access
        .operator
        .get(&Endpoint::crds().join(&format!("{plural}.{}", id.group)), Detail::Whole)
        .await;
    let crd = crd.map_err(|error| error.problem(id))?.unwrap_or_default();
    Ok(items(&crd["spec"]["names"]["categories"]).iter().any(|category| category == names::CATEGORY))
}
