//! The hooks of one moment, one after another, and the clearing up after them.

use serde_json::json;
use tokio::time::Instant;

use super::launch::Progress;
use crate::{
    HookDeletion, Moment, Problem,
    cluster::{ApiError, Detail, Mode, Patch, Version},
    digest::Digest,
    names,
    observe::Unhealthy,
    plan::{Planned, is_marked_kept},
    problem::{Retry, first_few},
    reconcile::{Pass, events::Event, report::waiting_for},
    record::{HookRun, Role, Step},
};

impl Pass {
    /// Takes the run as far as it can go now, and returns it as the record then has it.
    pub(super) async fn run_hooks(&mut self, mut run: HookRun) -> Result<HookRun, Problem> {
        if run.step == Step::Over {
            return Ok(run);
        }
        let staged = self.current_plan().await?;
        let hooks: Vec<_> = staged.hooks_at(run.moment).collect();
        if run.step == Step::Due {
            run.step = Step::Running;
            self.record.put_hook_run(run.clone());
            self.save(None).await?;
        }
        if run.step == Step::Running {
            while let Some(hook) = hooks.get(run.passed).filter(|_| run.failure.is_none()) {
                let progress = self.advance_hook(hook, &run).await.map_err(|problem| staged.redact(problem));
                match self.outcome_of(hook, &run, progress).await {
                    None => return Ok(run),
                    Some(Ok(())) => run.passed += 1,
                    Some(Err(failure)) => run.failure = Some(failure),
                }
                self.record.put_hook_run(run.clone());
                self.record_changed();
            }
            run.step = Step::Clearing;
            self.record.put_hook_run(run.clone());
            self.save(None).await?;
        }
        self.clear_up(&hooks, &run).await?;
        run.step = Step::Over;
        self.record.put_hook_run(run.clone());
        self.record_changed();
        if run.moment == Moment::PostDelete {
            // Their own policy has decided what stays, which may be the only account of what they did.
            let made = &hooks[..hooks.len().min(run.passed + 1)];
            self.record.inventory.retain(|entry| {
                entry.role != Role::Hook || made.iter().all(|hook| hook.target.id != *entry.id())
            });
        }
        self.emit(ending(&hooks, &run).into_iter().collect()).await;
        Ok(run)
    }

    /// Nothing while the hook still has time.
    async fn outcome_of(
        &mut self,
        hook: &Planned,
        run: &HookRun,
        progress: Result<Progress, Problem>,
    ) -> Option<Result<(), Problem>> {
        let failure =
            |cause: &str| Some(Err(Problem::new("HookFailed", format!("{} hook {cause}", run.moment))));
        let (unhealthy, problem) = match progress {
            Ok(Progress::Done) => return Some(Ok(())),
            Ok(Progress::Unfinished(unhealthy)) => (Some(unhealthy), None),
            Err(problem) if problem.retry() == Retry::Never => return failure(problem.message()),
            Err(problem) => (None, Some(problem)),
        };
        if problem.as_ref().is_some_and(|problem| problem.reason() == ApiError::OVERLOAD) {
            self.memory.hook_since = None;
        }
        let has_failed = unhealthy.as_ref().is_some_and(|unhealthy| unhealthy.failed);
        let deadline = self.hook_deadline(run.content(&hook.target));
        let id = hook.target.id.clone();
        if !has_failed && Instant::now() < deadline {
            self.look_again_at(deadline);
            self.problems.extend(problem);
            self.running_hook = unhealthy.map(|unhealthy| {
                (id, Unhealthy { message: format!("{} hook {}", run.moment, unhealthy.message), ..unhealthy })
            });
            return None;
        }
        // Its Pods say why, and may be about to go.
        self.running_hook = unhealthy.map(|unhealthy| (id.clone(), unhealthy));
        self.watch_pods().await;
        let unready: Vec<_> = self.unready().into_iter().filter(|it| it.object == id.to_string()).collect();
        self.running_hook = None;
        let cause = problem.map_or_else(|| waiting_for(&unready), |problem| problem.to_string());
        failure(&if has_failed { cause } else { format!("{cause}, after {}", self.timeout_in_words()) })
    }

    fn hook_deadline(&mut self, content: Digest) -> Instant {
        let since = self.memory.hook_since.filter(|(timed, _)| *timed == content);
        let (_, since) = self.memory.hook_since.insert(since.unwrap_or((content, Instant::now())));
        *since + self.memory.controls.timeout()
    }

    /// In Helm's order: backwards after success; after a failure that hook first, and then the others forwards.
    async fn clear_up(&self, hooks: &[&Planned], run: &HookRun) -> Result<(), Problem> {
        let (passed, rest) = hooks.split_at(run.passed.min(hooks.len()));
        let mut ended: Vec<_> = passed.iter().map(|hook| (*hook, HookDeletion::Succeeded)).collect();
        match rest.first() {
            Some(failed) => ended.insert(0, (failed, HookDeletion::Failed)),
            None => ended.reverse(),
        }
        for (hook, end) in ended {
            let cleared = self.clear(hook, run, hook.is_deleted_on(end) && !self.is_wanted(hook)).await;
            cleared.map_err(|error| {
                let problem = error.problem(format!("deleting the hook {}", hook.target.id));
                if problem.retry() == Retry::Never { problem.retry_slowly() } else { problem }
            })?;
        }
        Ok(())
    }

    /// Deletes this run's object, or else gives a Job back the lifetime that was withheld while its outcome mattered.
    async fn clear(&self, hook: &Planned, run: &HookRun, delete: bool) -> Result<(), ApiError> {
        let (target, lifetime) = (&hook.target, hook.body()["spec"]["ttlSecondsAfterFinished"].clone());
        if !delete && (!target.is_job() || lifetime.is_null()) {
            return Ok(());
        }
        let content = run.content(target).to_string();
        let live = self.read(target).await?;
        let Some(live) = live.filter(|live| live["metadata"]["annotations"][names::CONTENT] == content)
        else {
            return Ok(());
        };
        let (endpoint, uid) = (self.endpoint(target), live["metadata"]["uid"].as_str().unwrap_or_default());
        if delete && is_marked_kept(&live) {
            return Ok(());
        }
        if delete {
            return self.actor.delete(&endpoint, uid, Version::of(&live)).await.map(drop);
        }
        let patch = json!({"metadata": {"uid": uid}, "spec": {"ttlSecondsAfterFinished": lifetime}});
        self.actor.patch(&endpoint, Patch::Merge(&patch), Mode::Write, Detail::Metadata).await.map(drop)
    }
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
