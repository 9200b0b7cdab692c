//! The hooks of one moment, one after another, and the clearing up after them.

use std::{collections::HashMap, time::Instant};

use serde_json::json;

use super::{Work, observed, pods::PodWatches};
use crate::{
    Cause, HookDeletion, Moment, Problem,
    api::{ApiError, Version},
    apply::{Action, Applier, Desired, Refusal, Written},
    cluster::{Detail, Endpoint, Mode, Patch, concurrently},
    fields::Contest,
    keep::is_marked_kept,
    lifecycle::{Event, Timers, hooks, status::waiting_for},
    observation::{Finish, Observations, Unhealthy},
    plan::{Planned, Staged, Target},
    problem::{Retry, first_few},
    record::{Entry, HookPhase, HookRun, Record, Role},
};

pub struct HookRunner<'a> {
    pub work: Work<'a>,
    pub timers: &'a mut Timers,
    pub pods: &'a mut PodWatches,
}

impl HookRunner<'_> {
    /// Takes the run as far as it can go now.
    pub async fn run(mut self, mut run: HookRun) -> Result<(), Problem> {
        if !run.is_over() {
            // Each hook has the timeout to itself, and so has the rollout.
            self.timers.rollout.take_if(|_| run.moment != Moment::Test);
            self.advance(&mut run).await?;
        }
        match (run.failure.clone().filter(|_| run.is_over()), run.moment) {
            (None, _) | (_, Moment::PostDelete | Moment::Test) => {}
            // As in Helm, a chart can guard its data with a hook that fails.
            (Some(failure), Moment::PreDelete) => {
                let ways_on = "nothing was removed. Change the annotation parrel.dev/reconcile to try again, or set \
                               parrel.dev/hooks: Skip to go on without";
                return Err(failure.reworded(|cause| format!("{cause}; {ways_on}")));
            }
            (Some(failure), _) => self.work.progress.problems.push(failure),
        }
        Ok(())
    }

    async fn advance(&mut self, run: &mut HookRun) -> Result<(), Problem> {
        let access = self.work.applier.access;
        let staged = self.work.journal.plan(access).await?;
        let hooks: Vec<_> = staged.hooks_at(run.moment).collect();
        if run.phase == HookPhase::Due {
            self.work.journal.enter(run, HookPhase::Running, access).await?;
        }
        if run.phase == HookPhase::Running {
            while let Some(hook) = hooks.get(run.passed).filter(|_| run.failure.is_none()) {
                let unfinished = self.launch(hook, run).await.map_err(|problem| staged.redact(problem));
                match self.outcome_of(hook, run, unfinished).await {
                    None => return Ok(()),
                    Some(Ok(())) => run.passed += 1,
                    Some(Err(failure)) => run.failure = Some(failure),
                }
                self.work.journal.note_hook_run(run);
            }
            if run.moment.follows_revision() {
                concede_changes(&hooks, &staged, &mut self.work).await?;
            }
            self.work.journal.enter(run, HookPhase::Clearing, access).await?;
        }
        let Work { journal, applier, progress } = &mut self.work;
        clear_up(&hooks, run, journal, *applier).await?;
        run.phase = HookPhase::Over;
        journal.note_hook_run(run);
        if run.moment == Moment::PostDelete {
            // Their own policy has decided what stays, which may be the only account of what they did.
            let made = &hooks[..hooks.len().min(run.passed + 1)];
            journal.forget(|entry| {
                entry.role == Role::Hook && made.iter().any(|it| it.target.id == *entry.id())
            });
        }
        progress.events.extend(ending(&hooks, run));
        Ok(())
    }

    /// Makes the hook's object unless this run has done so. Returns how it stands, or nothing if it is done.
    async fn launch(&mut self, hook: &Planned, run: &HookRun) -> Result<Option<Unhealthy>, Problem> {
        let Work { journal, applier, progress } = &mut self.work;
        let (id, content) = (&hook.target.id, run.content(&hook.target));
        let seen = || applier.watches.get(id).filter(|seen| seen.content == Some(content));
        if hook.target.runs_to_an_end() {
            applier.watch(vec![&hook.target]).await.pop().map_or(Ok(()), Err)?;
            if applier.watches.of(id).and_then(|watch| watch.take_finish(id, content))
                == Some(Finish::Succeeded)
            {
                return Ok(None);
            }
        }
        if self.timers.overdue == Some(content) && seen().is_none_or(|seen| seen.terminating) {
            return Err(Problem::new("HookFailed", format!("{id} was deleted before it had finished")));
        }
        if !hook.target.runs_to_an_end() || seen().is_none() {
            if run.moment.is_of_uninstall()
                && !has_namespace(&hook.target, *applier).await.map_err(|it| it.problem(id))?
            {
                let message = format!("{} hook {id}: its namespace is being deleted", run.moment);
                progress.events.push(Event::warning("HookSkipped", message));
                return Ok(None);
            }
            match make(&hook.for_run(content), run.moment, journal, *applier)
                .await
                .map_err(|refusal| refusal.problem(hook))?
            {
                Some(Written::Terminating) => return Err(Problem::terminating(id)),
                Some(Written::Borrowed { .. } | Written::LeftAlone) => return Ok(None),
                Some(Written::InPlace { .. }) | None => {}
            }
        }
        let seen = seen();
        if !hook.target.runs_to_an_end()
            || seen.as_ref().is_some_and(|it| it.finish.as_deref() == Some(&Finish::Succeeded))
        {
            return Ok(None);
        }
        Ok(Some(
            seen.and_then(|seen| seen.unhealthy.as_deref().cloned()).unwrap_or_else(Unhealthy::unfinished),
        ))
    }

    /// Nothing while the hook still has time, or is still at work.
    async fn outcome_of(
        &mut self,
        hook: &Planned,
        run: &HookRun,
        unfinished: Result<Option<Unhealthy>, Problem>,
    ) -> Option<Result<(), Problem>> {
        let (Work { journal, applier, progress }, id) = (&mut self.work, &hook.target.id);
        let failure =
            |cause: &str| Some(Err(Problem::new("HookFailed", format!("{} hook {cause}", run.moment))));
        let (unhealthy, problem) = match unfinished {
            Ok(None) => return Some(Ok(())),
            Ok(unhealthy) => (unhealthy, None),
            Err(problem) if problem.retry() == Retry::Never => return failure(problem.message()),
            Err(problem) => (None, Some(problem)),
        };
        let (content, now) = (run.content(&hook.target), Instant::now());
        let is_stopped = problem.as_ref().is_some_and(|problem| *problem.cause() == Cause::ServerUnavailable);
        let timer =
            self.timers.hook.filter(|(timed, _)| *timed == content && !is_stopped).unwrap_or((content, now));
        let deadline = self.timers.hook.insert(timer).1 + applier.controls.timeout();
        let (has_failed, timeout) =
            (unhealthy.as_ref().is_some_and(|it| it.failed), applier.controls.timeout_in_words());
        let waited_for = Vec::from_iter(unhealthy.clone().map(|unhealthy| (id.clone(), unhealthy)));
        if !has_failed && now < deadline {
            progress.look_again_at(deadline);
            progress.problems.extend(problem);
        } else {
            // Its Pods say why, and may be about to go.
            self.pods.follow(*applier, journal, &waited_for).await;
            let was_overdue = self.timers.overdue == Some(content);
            if !unhealthy
                .as_ref()
                .is_some_and(|it| hooks::outlasts_timeout(run, id, it, was_overdue, observed(*applier)))
            {
                let cause = problem.map_or_else(
                    || waiting_for(&self.pods.explain(applier.watches, &waited_for)),
                    |it| it.to_string(),
                );
                return failure(&if has_failed { cause } else { format!("{cause}, after {timeout}") });
            }
            self.timers.overdue = Some(content);
            let message = format!(
                "{} hook {id} still runs after {timeout}, and nothing goes on or back until it ends; delete it to give up",
                run.moment
            );
            progress.unrepaired.push(Problem::of(Cause::TimedOut, message));
        }
        progress.running_hook = unhealthy.map(|it| {
            (id.clone(), Unhealthy { message: format!("{} hook {}", run.moment, it.message), ..it })
        });
        None
    }
}

/// Fails while a hook is at work that the next revision would cut short or run beside. `next` is that revision's plan
/// with its moments, unless it is a rollback. A hook that cannot run is deleted, or it might yet begin.
pub async fn make_way(
    record: &Record,
    applier: Applier<'_>,
    next: Option<(&Staged, &[Moment])>,
) -> Result<(), Problem> {
    if !hooks::are_awaited(record) {
        return Ok(());
    }
    let jobs = || record.with_role(Role::Hook).map(|entry| &entry.target).filter(|it| it.runs_to_an_end());
    Problem::gravest(&applier.watch(jobs().collect()).await).map_or(Ok(()), Err)?;
    let Some((run, id, unfinished)) = hooks::running(record, observed(applier)) else { return Ok(()) };
    if next.is_some_and(|(staged, moments)| hooks::is_taken_over(run, record, staged, moments)) {
        return Ok(());
    }
    if observed(applier).may_be_at_work(id, &unfinished) {
        return Err(hooks::wait_for(run, id));
    }
    let (Some(target), Some(seen)) = (jobs().find(|it| it.id == *id), applier.watches.get(id)) else {
        return Ok(());
    };
    let deleted = applier.access.actor.delete(&applier.endpoint(target), &seen.uid, Version::default()).await;
    deleted.map(drop).map_err(|error| error.problem(format!("deleting the hook {id}")))
}

/// What the hooks after a revision have changed in its objects stays, as it would under Helm. The objects are read,
/// since their watches may lag behind the one that showed the hook's end.
async fn concede_changes(
    hooks: &[&Planned],
    staged: &Staged,
    Work { journal, applier, .. }: &mut Work<'_>,
) -> Result<(), Problem> {
    if !hooks.iter().any(|hook| hook.target.runs_to_an_end() || is_wanted(hook, journal)) {
        return Ok(());
    }
    let listed: HashMap<_, _> =
        journal.wanted().filter(|it| it.was_applied()).map(|it| (it.id(), it)).collect();
    let desired =
        staged.objects.iter().filter_map(|it| Some(Desired::new(it, Some(listed.get(&it.target.id)?))));
    let desired: Vec<_> = desired.collect();
    let taken = concurrently(desired.iter().map(|it| applier.taken_fields(*it))).await;
    let mut contests = HashMap::new();
    for (Desired { planned, .. }, taken) in desired.into_iter().zip(taken) {
        let taken = taken.map_err(|error| error.problem(&planned.target.id))?;
        contests.insert(planned.target.id.clone(), taken.iter().filter_map(Contest::with_hook).collect());
    }
    journal.concede(contests);
    Ok(())
}

/// A hook's object is in the inventory before it is made, though never with its UID.
pub fn as_listed(hook: &Planned) -> Entry {
    Entry::new(hook.target.clone(), Role::Hook)
}

/// Whether an object that an earlier run left is deleted and made again, rather than changed. A new `ServiceAccount`
/// would void the tokens of the Pods that run as the old one.
pub fn is_replaced(hook: &Planned) -> bool {
    hook.target.runs_to_an_end()
        || (hook.is_deleted_on(HookDeletion::BeforeCreation) && !hook.target.id.is("", "ServiceAccount"))
}

/// Charts declare an object both ways to have it early. Its hook must not take it away again.
fn is_wanted(hook: &Planned, record: &Record) -> bool {
    record.wanted().any(|entry| *entry.id() == hook.target.id)
}

/// Returns nothing if the object that is there will do.
async fn make(
    hook: &Planned,
    moment: Moment,
    record: &Record,
    applier: Applier<'_>,
) -> Result<Option<Written>, Refusal> {
    let (target, entry) = (&hook.target, as_listed(hook));
    let (desired, lasts) = (Desired::new(hook, Some(&entry)), !target.runs_to_an_end());
    Ok(Some(match applier.assess(desired, applier.read(target).await?).await? {
        Action::Update(it) if it.is_terminating() => Written::Terminating,
        // A chart declares a webhook configuration empty, for one, and fills it in once its server is up.
        Action::Update(it) if lasts && is_wanted(hook, record) && moment.follows_revision() => {
            return Ok(applier.overlay(target, &it).await.map(|()| None)?);
        }
        Action::Update(it) if target.is_content_of(&it.live) || (lasts && is_wanted(hook, record)) => {
            return Ok(None);
        }
        Action::Update(it) if is_replaced(hook) && !(lasts && is_marked_kept(&it.live)) => {
            applier.replace(desired, &it).await?
        }
        action => applier.perform(desired, action, true).await?,
    }))
}

async fn has_namespace(target: &Target, applier: Applier<'_>) -> Result<bool, ApiError> {
    let Some(name) = &target.id.namespace else { return Ok(true) };
    let endpoint = Endpoint::collection("v1", "namespaces", None).join(name);
    match applier.access.actor.get(&endpoint, Detail::Metadata).await {
        Err(error) if error.is_forbidden() => Ok(true),
        namespace => Ok(namespace?.is_some_and(|it| it["metadata"]["deletionTimestamp"].is_null())),
    }
}

/// Clears in Helm's order: backwards after a success, and after a failure that hook first and the others forwards.
async fn clear_up(
    hooks: &[&Planned],
    run: &HookRun,
    record: &Record,
    applier: Applier<'_>,
) -> Result<(), Problem> {
    let (passed, rest) = hooks.split_at(run.passed.min(hooks.len()));
    let mut ended: Vec<_> = passed.iter().map(|hook| (*hook, HookDeletion::Succeeded)).collect();
    match rest.first() {
        Some(failed) => ended.insert(0, (failed, HookDeletion::Failed)),
        None => ended.reverse(),
    }
    for (hook, end) in ended {
        let cleared = clear(hook, run, hook.is_deleted_on(end) && !is_wanted(hook, record), applier).await;
        cleared.map_err(|error| {
            let problem = error.problem(format!("deleting the hook {}", hook.target.id));
            if problem.retry() == Retry::Never { problem.retry_slowly() } else { problem }
        })?;
    }
    Ok(())
}

/// Deletes this run's object, or else gives a Job back the lifetime that was withheld while its outcome mattered.
async fn clear(hook: &Planned, run: &HookRun, delete: bool, applier: Applier<'_>) -> Result<(), ApiError> {
    let (target, lifetime) = (&hook.target, hook.body()["spec"]["ttlSecondsAfterFinished"].clone());
    if !delete && (!target.is_job() || lifetime.is_null()) {
        return Ok(());
    }
    let of_run = Target { content: run.content(target), ..target.clone() };
    let Some(live) = applier.read(target).await?.filter(|live| of_run.is_content_of(live)) else {
        return Ok(());
    };
    let (endpoint, uid) = (applier.endpoint(target), live["metadata"]["uid"].as_str().unwrap_or_default());
    if delete && is_marked_kept(&live) {
        return Ok(());
    }
    if delete {
        return applier.access.actor.delete(&endpoint, uid, Version::of(&live)).await.map(drop);
    }
    let patch = json!({"metadata": {"uid": uid}, "spec": {"ttlSecondsAfterFinished": lifetime}});
    applier.access.actor.patch(&endpoint, Patch::Merge(&patch), Mode::Write, Detail::Metadata).await.map(drop)
}

/// A failure that stalls the resource is announced with that.
fn ending(hooks: &[&Planned], run: &HookRun) -> Option<Event> {
    let names = first_few(hooks.iter().map(|hook| &hook.target.id), 10, ", ");
    match &run.failure {
        None => {
            (!hooks.is_empty()).then(|| Event::normal("HooksRan", format!("{} hooks: {names}", run.moment)))
        }
        Some(failure) => matches!(run.moment, Moment::PostDelete | Moment::Test)
            .then(|| Event::warning(failure.reason(), failure.message())),
    }
}
