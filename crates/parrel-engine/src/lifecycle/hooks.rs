//! Which hooks are due: around a revision, around an uninstall, and on request.

use parrel_manifest::ObjectId;

use super::{Observed, Situation, State, Step, patience};
use crate::{
    Cause, Moment, Problem,
    kind::Hooks,
    observation::Unhealthy,
    plan::{Staged, Tier},
    record::{Entry, HookPhase, HookRun, Outcome, Record, Role},
    status::Condition,
};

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
    record.hooks.iter().any(HookRun::holds_up_revision)
}

/// Whether a hook may be changing the object on purpose, so that nothing is drift for now. Hooks that have yet to
/// begin [wait for the definitions](is_defined), so those are still repaired.
pub fn suspend_repair(record: &Record, entry: &Entry) -> bool {
    record.hooks.iter().any(|run| match run.phase {
        HookPhase::Due => run.moment.precedes_revision() && entry.target.stage != Tier::Definitions.stage(0),
        HookPhase::Running => run.moment != Moment::Test,
        HookPhase::Clearing | HookPhase::Over => false,
    })
}

/// The Job or Pod of the current revision's hooks that has been made and has not ended, with its run.
pub fn running<'r>(record: &'r Record, observed: Observed) -> Option<(&'r HookRun, &'r ObjectId, Unhealthy)> {
    let run = record.hooks.iter().find(|run| run.phase == HookPhase::Running && run.holds_up_revision())?;
    record.with_role(Role::Hook).filter(|entry| entry.target.runs_to_an_end()).find_map(|entry| {
        observed.get(entry.id()).filter(|seen| seen.content == Some(run.content(&entry.target)))?;
        Some((run, entry.id(), observed.unfinished(entry.id())?))
    })
}

/// Whether a hook is at work that a new revision would have to wait for.
pub fn is_one_at_work(record: &Record, observed: Observed) -> bool {
    running(record, observed).is_some_and(|(_, id, unfinished)| observed.may_be_at_work(id, &unfinished))
}

/// Whether a hook that has had its time is still waited for. To fail it would lead to a rollback in the middle of its
/// work, and how that work ends says more than a clock does.
pub fn outlasts_timeout(
    run: &HookRun,
    id: &ObjectId,
    hook: &Unhealthy,
    was_overdue: bool,
    observed: Observed,
) -> bool {
    // Its Pod is gone a moment before its Job says that it has succeeded.
    let is_at_work =
        if was_overdue { observed.may_be_at_work(id, hook) } else { observed.is_at_work(id, hook) };
    (run.moment.precedes_revision() || run.moment.follows_revision()) && !hook.failed && is_at_work
}

pub fn wait_for(run: &HookRun, id: &ObjectId) -> Problem {
    let message = format!(
        "the next revision waits for the {} hook {id} of revision {}, which still runs; delete it to go on without",
        run.moment, run.revision
    );
    Problem::of(Cause::HookRunning, message).until_woken()
}

/// Whether a new revision with the hooks of these moments goes on with the run, rather than making its own. A change
/// of spec does not cut off a hook that it leaves the same, nor repeat those of an install.
pub fn is_taken_over(run: &HookRun, record: &Record, staged: &Staged, moments: &[Moment]) -> bool {
    let has_failed = record.current().is_some_and(|current| matches!(current.outcome, Outcome::Failed(_)));
    let is_of_install = matches!(run.moment, Moment::PreInstall | Moment::PostInstall);
    moments.contains(&run.moment)
        && (run.hooks, &run.failure) == (Some(staged.digest_of_hooks(run.moment)), &None)
        && if run.is_over() {
            is_of_install
        } else {
            !has_failed && (is_of_install || run.moment.precedes_revision())
        }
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
    // A workload may need a hook in order to start, as it may a migration. But a hook may do what a rollback cannot
    // undo, so it does not run for a revision that is plainly broken.
    let is_broken =
        || at.observed.lagging(at.record).any(|(entry, it)| at.observed.is_broken(entry.id(), &it));
    let has_waited = || {
        at.controls.hooks != Hooks::Run
            || at.observed.have_all_arrived(at.record)
            || (patience::is_long_over(at) && !is_broken())
    };
    run.phase != HookPhase::Due || (at.progress.is_applied && at.progress.problems.is_empty() && has_waited())
}

/// The run of the pre-delete or the post-delete hooks. One that failed begins again when that is asked for.
fn of_uninstall(moment: Moment, at: &Situation) -> Option<HookRun> {
    let record = at.record;
    let was_never_installed =
        record.is_adopting() || unfinished(record, |it| it == Moment::PreInstall).is_some();
    let deletion = at.progress.deletion;
    if was_never_installed
        || at.controls.hooks == Hooks::Skip
        || deletion.is_with_namespace
        || deletion.is_succeeded
    {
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
