//! One hook's object: checking it, making it, and telling whether it is done.

use serde_json::Value;

use crate::{
    HookDeletion, Moment, Problem,
    cluster::{ApiError, Detail, Endpoint, Version},
    digest::Digest,
    names,
    observe::{Finish, Observation, Unhealthy},
    owner::Listed,
    plan::{Planned, Staged, Target, is_marked_kept},
    reconcile::{
        Pass,
        check::Refusal,
        concurrently,
        events::Event,
        object::{creation, update},
    },
    record::{HookRun, Role},
};

pub enum Progress {
    Done,
    Unfinished(Unhealthy),
}

/// A hook's object is in the inventory before it is made, though never with its UID.
const LISTED: Listed = Listed::Yes { uid: None };

impl Pass {
    /// Only ownership and validity count, since whatever else a hook needs may come from the hooks before it.
    pub(in crate::reconcile) async fn check_hooks(
        &self,
        staged: &Staged,
        moments: &[Moment],
    ) -> Vec<Problem> {
        let hooks = staged.hooks.iter().filter(|hook| moments.iter().any(|moment| hook.runs_at(*moment)));
        let checks = hooks.map(|hook| async move {
            match self.check_hook(hook).await {
                Err(Refusal::Server(error)) if !error.is_invalid() && !error.is_overload() => None,
                outcome => outcome.err().map(|refusal| refusal.problem(hook)),
            }
        });
        concurrently(checks).await.into_iter().flatten().collect()
    }

    async fn check_hook(&self, hook: &Planned) -> Result<(), Refusal> {
        let mut body = creation(hook.body());
        match self.dry_run(&hook.target, &body).await {
            Err(error) if error.is_missing_namespace() => {
                body["metadata"]["namespace"] = self.engine.namespace.as_str().into();
            }
            Err(error) if error.is_conflict() => {
                if let Some(live) = self.read(&hook.target).await? {
                    self.title(hook, &live, LISTED).await.map_err(Refusal::Ours)?;
                }
                if !is_replaced(hook) {
                    return Ok(());
                }
                body["metadata"]["name"] = format!("check-{}", hook.target.content).into();
            }
            outcome => return Ok(outcome?),
        }
        Ok(self.dry_run(&hook.target, &body).await?)
    }

    pub(super) async fn advance_hook(&mut self, hook: &Planned, run: &HookRun) -> Result<Progress, Problem> {
        let (target, content) = (&hook.target, run.content(&hook.target));
        if target.runs_to_an_end() {
            if self.watch_type_of(target).await?.take_finish(&target.id, content) == Some(Finish::Succeeded) {
                return Ok(Progress::Done);
            }
            if let Some(seen) = self.observed(&target.id).filter(|seen| seen.content == Some(content)) {
                return Ok(progress(target, &seen));
            }
        }
        if run.moment.is_of_uninstall()
            && !self.has_a_home(target).await.map_err(|it| it.problem(&target.id))?
        {
            let message = format!("{} hook {}: its namespace is being deleted", run.moment, target.id);
            self.emit(vec![Event::warning("HookSkipped", message)]).await;
            return Ok(Progress::Done);
        }
        let live = self.launch(hook, content).await.map_err(|refusal| refusal.problem(hook))?;
        let Some(live) = live else {
            return Err(Problem::new("Terminating", format!("{} is being deleted", target.id)).retry_soon());
        };
        Ok(match self.watch_of(&target.id).filter(|_| target.runs_to_an_end()) {
            Some(watch) => progress(target, &watch.note(&live, self.owner)),
            None => Progress::Done,
        })
    }

    /// Returns the object of this run, or nothing while an earlier one is still going.
    async fn launch(&self, hook: &Planned, content: Digest) -> Result<Option<Value>, Refusal> {
        let (target, mut body) = (&hook.target, hook.body());
        body["metadata"]["annotations"][names::CONTENT] = content.to_string().into();
        if let Some(spec) = body.get_mut("spec").and_then(Value::as_object_mut).filter(|_| target.is_job()) {
            // A Job that ended and expired while the operator was down would run twice.
            spec.remove("ttlSecondsAfterFinished");
        }
        if let Some(live) = self.read(target).await? {
            let metadata = &live["metadata"];
            let title = self.title(hook, &live, LISTED).await.map_err(Refusal::Ours)?;
            if metadata["deletionTimestamp"].is_string() {
                return Ok(None);
            }
            if metadata["annotations"][names::CONTENT] == content.to_string()
                || (self.is_wanted(hook) && !target.runs_to_an_end())
            {
                return Ok(Some(live));
            }
            if !is_replaced(hook) || (is_marked_kept(&live) && !target.runs_to_an_end()) {
                let rules = self.rules(&body, &live, target, None, title).await?;
                let mut update = update(&body, &live, &rules, &self.resource.id);
                let version = Some(metadata["resourceVersion"].clone());
                return Ok(Some(self.send(target, &mut update, &live, version).await?));
            }
            let uid = metadata["uid"].as_str().unwrap_or_default();
            if self.actor.delete(&self.endpoint(target), uid, Version::of(&live)).await?.is_some() {
                return Ok(None);
            }
        }
        Ok(Some(self.apply(target, &creation(body)).await?))
    }

    /// Charts declare an object both ways to have it early. Its hook must not take it away again.
    pub(super) fn is_wanted(&self, hook: &Planned) -> bool {
        self.record.with_role(Role::Wanted).any(|entry| *entry.id() == hook.target.id)
    }

    async fn has_a_home(&self, target: &Target) -> Result<bool, ApiError> {
        let Some(name) = &target.id.namespace else { return Ok(true) };
        let endpoint = Endpoint::collection("v1", "namespaces", None).join(name);
        match self.actor.get(&endpoint, Detail::Metadata).await {
            Err(error) if error.is_forbidden() => Ok(true),
            namespace => Ok(namespace?.is_some_and(|it| it["metadata"]["deletionTimestamp"].is_null())),
        }
    }
}

fn is_replaced(hook: &Planned) -> bool {
    hook.target.runs_to_an_end() || hook.is_deleted_on(HookDeletion::BeforeCreation)
}

fn progress(target: &Target, seen: &Observation) -> Progress {
    if !target.runs_to_an_end() || seen.finish.as_deref() == Some(&Finish::Succeeded) {
        return Progress::Done;
    }
    let running = || Unhealthy { message: "has not finished".into(), failed: false, pods: Value::Null };
    Progress::Unfinished(seen.unhealthy.as_deref().cloned().unwrap_or_else(running))
}
