//! Before the first write: is each changed object ours to write, and will the API server take it?

use std::collections::HashMap;

use parrel_manifest::ObjectId;
use serde_json::Value;

use super::{
    Pass, concurrently,
    deadlock::silent_registration,
    job,
    object::{Title, creation, declared_endpoint, fixed_fields, update},
};
use crate::{
    Problem,
    cluster::{ApiError, Detail, Mode, Patch},
    names,
    observe::selects,
    owner::Listed,
    plan::{Planned, Staged, Target},
    record::{Entry, Role},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Finding {
    Absent,
    Ours,
    /// It is ours, and has the plan's content already.
    InPlace,
    Adoptable,
    Borrowed,
    /// It depends on an earlier stage, and is checked before its own.
    Unchecked,
}

pub enum Refusal {
    Server(ApiError),
    Ours(Problem),
}

impl From<ApiError> for Refusal {
    fn from(error: ApiError) -> Self {
        Self::Server(error)
    }
}

impl Refusal {
    pub fn problem(self, planned: &Planned) -> Problem {
        match self {
            Self::Server(error) => error.problem(planned.subject()),
            Self::Ours(problem) => problem,
        }
    }
}

pub type Findings = HashMap<ObjectId, Finding>;

impl Pass {
    /// Goes stage by stage, so that each object is judged knowing what the plan changes before it.
    pub(super) async fn check(&self, staged: &Staged) -> Result<Findings, Problem> {
        let listed: HashMap<_, _> = self.record.inventory.iter().map(|entry| (entry.id(), entry)).collect();
        let is_settled = |target: &Target| {
            listed.get(&target.id).is_some_and(|entry| {
                let there = entry.role == Role::Wanted && (entry.was_applied() || entry.finish.is_some());
                there && entry.target.content == target.content
            })
        };
        let (mut findings, mut problems) = (Findings::new(), Vec::new());
        for stage in staged.objects.chunk_by(|a, b| a.target.stage == b.target.stage) {
            let changed: Vec<_> = stage.iter().filter(|planned| !is_settled(&planned.target)).collect();
            let checks = changed.iter().map(|planned| {
                self.check_in_plan(planned, listed.get(&planned.target.id).copied(), staged, &findings)
            });
            let outcomes = concurrently(checks).await;
            for (planned, outcome) in changed.into_iter().zip(outcomes) {
                // What depends on a refused object should not be blamed as well.
                findings.insert(planned.target.id.clone(), *outcome.as_ref().unwrap_or(&Finding::Absent));
                problems.extend(outcome.err().map(|refusal| refusal.problem(planned)));
            }
        }
        problems.extend(self.check_hooks(staged, self.moments_around(staged, &findings)).await);
        Problem::gravest(&problems).map_or(Ok(findings), Err)
    }

    async fn check_in_plan(
        &self,
        planned: &Planned,
        entry: Option<&Entry>,
        staged: &Staged,
        earlier: &Findings,
    ) -> Result<Finding, Refusal> {
        let target = &planned.target;
        let crd = earlier.get(&ObjectId::new(
            "apiextensions.k8s.io",
            "CustomResourceDefinition",
            None,
            &format!("{}.{}", target.plural, target.id.group),
        ));
        let namespace = target
            .id
            .namespace
            .as_ref()
            .and_then(|name| earlier.get(&ObjectId::new("", "Namespace", None, name)));
        if crd == Some(&Finding::Absent) {
            return Ok(Finding::Unchecked);
        }
        let outcome = match namespace {
            Some(Finding::Absent) => self.check_elsewhere(planned).await,
            _ => self.check_object(planned, entry).await,
        };
        match outcome {
            Err(Refusal::Server(error))
                if !error.is_overload()
                    && (crd.is_some() || plan_may_cure(&error, planned, staged, earlier)) =>
            {
                Ok(Finding::Unchecked)
            }
            outcome => outcome,
        }
    }

    /// A missing namespace hides validation errors, so the object is tried in one that exists. Only what is wrong
    /// with the object itself counts there.
    async fn check_elsewhere(&self, planned: &Planned) -> Result<Finding, Refusal> {
        let mut body = planned.body();
        body["metadata"]["namespace"] = self.engine.namespace.as_str().into();
        match self.dry_run(&planned.target, &creation(body)).await {
            Ok(()) => Ok(Finding::Absent),
            Err(error) if error.is_invalid() || error.is_overload() => Err(error.into()),
            Err(_) => Ok(Finding::Unchecked),
        }
    }

    pub(super) async fn check_object(
        &self,
        planned: &Planned,
        entry: Option<&Entry>,
    ) -> Result<Finding, Refusal> {
        let (target, declared) = (&planned.target, planned.body());
        let mut expect_absent = entry.is_none_or(|entry| entry.applied.is_none()) && !target.if_absent;
        let live = loop {
            if !expect_absent && let Some(live) = self.read(target).await? {
                break live;
            }
            match self.dry_run(target, &creation(declared.clone())).await {
                Err(error) if error.is_conflict() && expect_absent => expect_absent = false,
                outcome => return Ok(outcome.map(|()| Finding::Absent)?),
            }
        };
        let title = self
            .title(planned, &live, entry.map_or(Listed::No, Entry::listed))
            .await
            .map_err(Refusal::Ours)?;
        let finding = match title {
            Title::Borrowed => return Ok(Finding::Borrowed),
            Title::Ours if live["metadata"]["annotations"][names::CONTENT] == target.content.to_string() => {
                Finding::InPlace
            }
            Title::Ours => Finding::Ours,
            Title::Adopted => Finding::Adoptable,
        };
        if self.is_ignored(&live) {
            return Ok(finding);
        }
        let declared = job::body(planned, entry, Some(&live));
        self.check_stored_data(planned, &declared, &live).await?;
        let rules = self.rules(&declared, &live, target, entry, title).await?;
        let mut update = update(&declared, &live, &rules, &self.resource.id);
        if update.is_needed(None)
            && let Err(error) = self.dry_run(target, &update.body(None)).await
        {
            if self.may_replace(planned, entry, &live, title, &error) {
                let old_pods = &live["spec"]["template"]["metadata"]["labels"];
                if target.id.is("apps", "StatefulSet") && !selects(&declared["spec"]["selector"], old_pods) {
                    let cause = "spec.selector: field is immutable, and a new StatefulSet would not select the old one's Pods; delete it first";
                    return Err(Refusal::Ours(Problem::invalid_manifest(format!(
                        "{}: {cause}",
                        planned.subject()
                    ))));
                }
                return Ok(self.check_successor(planned).await.map(|()| finding)?);
            }
            if error.is_immutable() && error.fields().eq(["spec"]) {
                let fields = fixed_fields(&error, &update);
                return Err(Refusal::Ours(Problem::invalid_manifest(format!(
                    "{}: {fields}: field is immutable",
                    planned.subject()
                ))));
            }
            let is_curable = update.answer(&error) || (error.is_unprocessable() && update.moves_fields());
            if !is_curable {
                return Err(error.into());
            }
            let rehearsal = update.rehearsal();
            self.actor
                .patch(
                    &declared_endpoint(target, &declared),
                    Patch::Merge(&rehearsal),
                    Mode::DryRun,
                    Detail::Metadata,
                )
                .await?;
        }
        if entry.is_some_and(|entry| entry.target.content != target.content) {
            self.checked.keep(&target.id, live);
        }
        Ok(finding)
    }

    /// Under another name, since the object that it replaces is still there.
    async fn check_successor(&self, planned: &Planned) -> Result<(), ApiError> {
        let mut successor = creation(planned.body());
        successor["metadata"]["name"] = format!("check-{}", planned.target.content).into();
        self.dry_run(&planned.target, &successor).await
    }

    pub(super) async fn dry_run(&self, target: &Target, body: &Value) -> Result<(), ApiError> {
        self.actor
            .patch(&declared_endpoint(target, body), Patch::Apply(body), Mode::DryRun, Detail::Metadata)
            .await
            .map(drop)
    }
}

/// Whether the refusal is for want of something that the plan itself brings.
fn plan_may_cure(error: &ApiError, planned: &Planned, staged: &Staged, earlier: &Findings) -> bool {
    if silent_registration(error, staged).is_some() {
        return true;
    }
    let body = planned.body();
    let referred = [
        (body["roleRef"]["kind"].as_str().unwrap_or_default(), &body["roleRef"]["name"]),
        ("ServiceAccount", &body["spec"]["serviceAccountName"]),
        ("PriorityClass", &body["spec"]["priorityClassName"]),
        ("RuntimeClass", &body["spec"]["runtimeClassName"]),
    ];
    (error.is_forbidden() || error.is_not_found())
        && earlier
            .keys()
            .chain(staged.hooks.iter().map(|hook| &hook.target.id))
            .any(|id| referred.iter().any(|(kind, name)| id.kind == *kind && **name == id.name))
}
