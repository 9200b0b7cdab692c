//! When hooks run: around a revision, around an uninstall, and on request.

mod launch;
mod run;

use tokio::time::Instant;

use super::Pass;
use crate::{
    Moment, Problem,
    kind::Hooks,
    plan::Tier,
    record::{HookRun, Outcome, Role, Step},
    status::Condition,
};

/// An install waits for health for this share of its timeout, and then runs its hooks: its workloads may need them.
const PATIENCE_DIVISOR: u32 = 5;

impl Pass {
    /// Returns whether the revision's objects may be applied.
    pub(super) async fn hooks_before_revision(&mut self) -> Result<bool, Problem> {
        let Some(run) = self.unsettled_run(Moment::precedes_revision) else { return Ok(true) };
        // The hooks may be in a new Namespace or of a new kind. A change to one that exists waits for them.
        let definitions = self
            .indices(|entry| entry.role == Role::Wanted && entry.target.stage == Tier::Definitions.stage(0));
        let (new, old): (Vec<_>, Vec<_>) =
            definitions.into_iter().partition(|index| self.record.inventory[*index].applied.is_none());
        let may_begin =
            self.converge_stage(new.clone(), true).await?
                && new.iter().chain(&old).map(|index| &self.record.inventory[*index]).all(|entry| {
                    entry.role != Role::Wanted || !entry.was_applied() || self.is_healthy(entry)
                });
        if run.step == Step::Due && !may_begin {
            return Ok(false);
        }
        self.run_for_revision(run).await
    }

    /// `is_applied` says that every object of the revision has been written.
    pub(super) async fn hooks_after_revision(&mut self, is_applied: bool) -> Result<(), Problem> {
        let Some(run) = self.unsettled_run(Moment::follows_revision) else { return Ok(()) };
        if run.step != Step::Due
            || (is_applied && self.problems.is_empty() && self.has_waited_for(run.moment))
        {
            self.run_for_revision(run).await?;
        }
        Ok(())
    }

    fn has_waited_for(&mut self, moment: Moment) -> bool {
        let is_healthy = self.record.with_role(Role::Wanted).all(|entry| self.is_healthy(entry));
        if is_healthy || self.memory.controls.hooks != Hooks::Run {
            return true;
        }
        if moment != Moment::PostInstall || self.unhealthy().any(|(_, unhealthy)| unhealthy.failed) {
            return false;
        }
        let timeout = self.memory.controls.timeout();
        let deadline = *self.memory.deadline.get_or_insert_with(|| Instant::now() + timeout);
        let due = deadline - timeout + timeout / PATIENCE_DIVISOR;
        if Instant::now() < due {
            self.look_again_at(due);
        }
        due <= Instant::now()
    }

    /// A run that holds the revision up. `hooks: Skip` ends one at any point.
    fn unsettled_run(&mut self, picks: fn(Moment) -> bool) -> Option<HookRun> {
        let run = self.record.hook_run(picks).filter(|run| !run.has_succeeded())?.clone();
        if self.memory.controls.hooks == Hooks::Skip {
            self.record.hooks.retain(|other| other.moment != run.moment);
            self.record_changed();
            return None;
        }
        Some(run)
    }

    /// Returns whether the run has succeeded. Its failure is the revision's.
    async fn run_for_revision(&mut self, run: HookRun) -> Result<bool, Problem> {
        if run.step != Step::Over {
            // Each hook has the timeout to itself, and so has the rollout.
            self.memory.deadline = None;
        }
        let run = self.run_hooks(run).await?;
        self.problems.extend(run.failure.clone().filter(|_| run.step == Step::Over));
        Ok(run.has_succeeded())
    }

    pub(super) fn awaits_hooks(&self) -> bool {
        self.record.hooks.iter().any(|run| run.moment != Moment::Test && !run.has_succeeded())
    }

    /// For a revision that timed out, in case it was waiting for its own hooks.
    pub(super) fn hint_at_waiting_hooks(&self) -> &'static str {
        match self.record.hook_run(|moment| moment == Moment::PostUpgrade) {
            Some(run) if run.step == Step::Due && self.memory.controls.hooks == Hooks::Run => {
                "; the post-upgrade hooks have not run, and the control hooks: Eager would run them first"
            }
            _ => "",
        }
    }

    pub(super) async fn hooks_of_uninstall(&mut self, moment: Moment) -> Result<Uninstalling, Problem> {
        let never_installed = self.record.is_adopting()
            || self.record.hook_run(|it| it == Moment::PreInstall).is_some_and(|it| !it.has_succeeded());
        let current = self.record.current().filter(|current| current.about.moments.contains(&moment));
        let Some(current) = current.filter(|_| !never_installed && self.memory.controls.hooks != Hooks::Skip)
        else {
            return Ok(Uninstalling::GoOn);
        };
        let request = self.memory.controls.reconcile.clone();
        let run = match self.record.hook_run(|it| it == moment) {
            Some(run) if run.failure.is_none() || run.request == request => run.clone(),
            _ => HookRun { request, ..HookRun::new(moment, current.number) },
        };
        let run = self.run_hooks(run).await?;
        match run.failure {
            _ if run.step != Step::Over => Ok(Uninstalling::Wait),
            // As in Helm, a chart can guard its data with a hook that fails.
            Some(failure) if moment == Moment::PreDelete => Err(failure.reworded(|cause| {
                format!(
                    "{cause}; nothing was removed. Change the annotation parrel.dev/reconcile to try again, \
                     or set parrel.dev/hooks: Skip to go on without"
                )
            })),
            _ => Ok(Uninstalling::GoOn),
        }
    }

    /// Runs the tests of a healthy revision, once for each value of the annotation.
    pub(super) async fn hooks_on_request(&mut self) -> Result<(), Problem> {
        let request = self.memory.controls.test.clone();
        let earlier = self.record.hook_run(|moment| moment == Moment::Test);
        let healthy = self.record.current().filter(|current| current.outcome == Outcome::Healthy);
        let run = match (earlier, healthy) {
            (Some(_), _) if request.is_none() => {
                self.record.hooks.retain(|run| run.moment != Moment::Test);
                self.record_changed();
                return Ok(());
            }
            (Some(run), _) if run.request == request => run.clone(),
            (_, Some(current)) if request.is_some() && self.memory.refusal.is_none() => {
                HookRun { request, ..HookRun::new(Moment::Test, current.number) }
            }
            _ => return Ok(()),
        };
        self.run_hooks(run).await.map(drop)
    }

    pub(super) fn test_condition(&self) -> Option<Condition> {
        let request = self.memory.controls.test.as_ref()?;
        let run =
            self.record.hook_run(|it| it == Moment::Test).filter(|run| run.request.as_ref() == Some(request));
        let (status, reason, message) = match run {
            None => (None, "Waiting", "the tests wait for a healthy revision".into()),
            Some(run) if run.step != Step::Over => {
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
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Uninstalling {
    Wait,
    GoOn,
}
