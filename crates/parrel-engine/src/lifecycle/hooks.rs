//! Which hooks are due: around a revision, around an uninstall, and on request.

use std::time::Instant;

use super::{Situation, State, Step, failure};
use crate::{
    Moment,
    kind::Hooks,
    plan::Tier,
    record::{HookPhase, HookRun, Record},
    status::Condition,
};

/// An install waits for health for this share of its timeout, and then runs its hooks: its workloads may need them.
const PATIENCE_DIVISOR: u32 = 5;

/// The run of one of the moments that `picks` picks, unless it has succeeded.
pub fn unfinished(record: &Record, picks: fn(Moment) -> bool) -> Option<&HookRun> {
    record.hook_run(picks).filter(|run| !run.has_succeeded())
}

/// The run that a step takes further, if it is a step of hooks and has any.
pub fn run_of(step: Step, at: &Situation) -> Option<HookRun> {
    match step {
        Step::PreHooks => unfinished(at.record, Moment::precedes_revision).cloned(),
        Step::PostHooks => unfinished(at.record, Moment::follows_revision).cloned(),
        Step::PreDeleteHooks => of_uninstall(Moment::PreDelete, at),
        Step::PostDeleteHooks => of_uninstall(Moment::PostDelete, at),
        Step::Test => of_tests(at),
        _ => None,
    }
}

/// Whether a run holds the revision up.
pub fn are_awaited(record: &Record) -> bool {
    record.hooks.iter().any(|run| run.moment != Moment::Test && !run.has_succeeded())
}

/// `hooks: Skip` ends a run at any point.
pub fn are_skipped(at: &Situation) -> bool {
    at.controls.hooks == Hooks::Skip && are_awaited(at.record)
}

/// Whether the CRDs and Namespaces are there that the hooks before a revision may need. A change to one that
/// already exists waits for those hooks.
pub fn is_defined(at: &Situation) -> bool {
    let mut definitions = at.record.wanted().filter(|it| it.target.stage == Tier::Definitions.stage(0));
    at.progress.is_applied && definitions.all(|entry| !entry.was_applied() || at.observed.is_healthy(entry))
}

/// Whether the hooks that follow a revision may begin, or have begun.
pub fn may_follow(at: &Situation) -> bool {
    let Some(run) = unfinished(at.record, Moment::follows_revision) else { return false };
    let has_waited = || {
        at.controls.hooks != Hooks::Run
            || at.observed.are_all_healthy(at.record)
            || end_of_patience(at).is_some_and(|end| end <= at.now.instant)
    };
    run.phase != HookPhase::Due || (at.progress.is_applied && at.progress.problems.is_empty() && has_waited())
}

/// When the post-install hooks run though the install is not healthy. Never, if an object has failed.
pub fn end_of_patience(at: &Situation) -> Option<Instant> {
    at.record.hook_run(|it| it == Moment::PostInstall).filter(|run| run.phase == HookPhase::Due)?;
    let timeout = at.controls.timeout();
    let has_failed = at.observed.unhealthy(at.record).any(|(_, unhealthy)| unhealthy.failed);
    (failure::deadline(at) + timeout / PATIENCE_DIVISOR).checked_sub(timeout).filter(|_| !has_failed)
}

/// What to add to the message of a revision that timed out, in case it was waiting for its own hooks.
pub fn hint(at: &Situation) -> &'static str {
    match at.record.hook_run(|moment| moment == Moment::PostUpgrade) {
        Some(run) if run.phase == HookPhase::Due && at.controls.hooks == Hooks::Run => {
            "; the post-upgrade hooks have not run, and the control hooks: Eager would run them first"
        }
        _ => "",
    }
}

/// The run of the pre-delete or the post-delete hooks. One that failed begins again when that is asked for.
fn of_uninstall(moment: Moment, at: &Situation) -> Option<HookRun> {
    let record = at.record;
    let was_never_installed =
        record.is_adopting() || unfinished(record, |it| it == Moment::PreInstall).is_some();
    if was_never_installed || at.controls.hooks == Hooks::Skip || at.progress.deletion.is_with_namespace {
        return None;
    }
    let current = record.current().filter(|current| current.about.moments.contains(&moment))?;
    let request = &at.controls.reconcile;
    Some(match record.hook_run(|it| it == moment) {
        Some(run) if run.failure.is_none() || run.request == *request => run.clone(),
        _ => HookRun::due(moment, current.number, request.clone()),
    })
}

/// The run of the tests. A healthy revision is tested once for each value of the annotation.
fn of_tests(at: &Situation) -> Option<HookRun> {
    let request = at.controls.test.as_ref()?;
    let earlier =
        at.record.hook_run(|it| it == Moment::Test).filter(|it| it.request.as_ref() == Some(request));
    let tested =
        at.record.current().filter(|_| at.state() == State::Healthy && at.decided.refusal().is_none());
    earlier.cloned().or_else(|| Some(HookRun::due(Moment::Test, tested?.number, Some(request.clone()))))
}

pub fn test_condition(at: &Situation) -> Option<Condition> {
    let request = at.controls.test.as_ref()?;
    let run = at.record.hook_run(|it| it == Moment::Test).filter(|it| it.request.as_ref() == Some(request));
    let (status, reason, message) = match run {
        None => (None, "Waiting", "the tests wait for a healthy revision".into()),
        Some(run) if !run.is_over() => {
            (None, "Testing", format!("revision {} is being tested", run.revision))
        }
        Some(HookRun { failure: Some(failure), revision, .. }) => {
            (Some(false), "TestFailed", format!("revision {revision}: {failure}"))
        }
        Some(HookRun { passed: 0, revision, .. }) => {
            (Some(true), "NoTests", format!("revision {revision} has no tests"))
        }
        Some(run) => (Some(true), "TestsPassed", format!("revision {} passed its tests", run.revision)),
    };
    Some(Condition::new("Tested", status, reason, &message))
}
