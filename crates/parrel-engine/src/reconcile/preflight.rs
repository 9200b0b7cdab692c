//! Before the first write: is each changed object ours to write, and will the API server take it?

use std::collections::{HashMap, HashSet};

use parrel_manifest::ObjectId;

use super::hooks::{as_listed, is_replaced};
use crate::{
    Moment, Problem,
    apply::{Applier, Desired, Refusal},
    cluster::concurrently,
    lifecycle::{
        arrival::{Arrival, Findings},
        cure::{Cure, Forerunners},
    },
    plan::{Planned, Staged},
    record::{Finding, Role},
};

/// Goes stage by stage, so that each object is judged knowing what the plan changes before it. `moments` are those of
/// a rollback; for any other revision they follow from what is found.
pub async fn check(
    staged: &Staged,
    applier: Applier<'_>,
    arrival: Arrival<'_>,
    moments: Option<&[Moment]>,
) -> Result<Findings, Problem> {
    let listed: HashMap<_, _> = arrival.record.inventory.iter().map(|entry| (entry.id(), entry)).collect();
    let mut findings: Findings =
        applier.access.forthcoming.iter().map(|id| (id.clone(), Finding::Absent)).collect();
    let mut refused = Vec::new();
    for stage in staged.objects.chunk_by(|a, b| a.target.stage == b.target.stage) {
        let desired = stage.iter().map(|planned| {
            Desired::new(planned, listed.get(&planned.target.id).copied()).after(&arrival.record.revisions)
        });
        let changed: Vec<_> = desired
            .filter(|it| !it.entry.is_some_and(|entry| entry.is_settled_at(&it.planned.target)))
            .collect();
        let outcomes = concurrently(changed.iter().map(|it| check_object(*it, applier, &findings))).await;
        for (desired, outcome) in changed.into_iter().zip(outcomes) {
            // What depends on a refused object should not be blamed as well.
            findings.insert(desired.planned.target.id.clone(), *outcome.as_ref().unwrap_or(&Finding::Absent));
            refused.extend(outcome.err().map(|refusal| (desired, refusal)));
        }
    }
    let moments = moments.unwrap_or_else(|| arrival.moments(staged, &findings));
    let hooks: Vec<_> =
        staged.hooks.iter().filter(|hook| moments.iter().any(|it| hook.runs_at(*it))).collect();
    let revision = Revision {
        staged,
        arrival,
        first_hooks: moments.iter().take(1).flat_map(|moment| staged.hooks_at(*moment)).collect(),
        findings: &findings,
        refused: refused.iter().map(|(it, _)| &it.planned.target.id).collect(),
    };
    let verdicts =
        concurrently(refused.iter().map(|(it, refusal)| revision.defer(*it, refusal, applier))).await;
    let mut problems = Vec::new();
    for ((Desired { planned, .. }, refusal), verdict) in refused.into_iter().zip(verdicts) {
        match verdict {
            Ok(Some(finding)) => drop(findings.insert(planned.target.id.clone(), finding)),
            Ok(None) => problems.push(refusal.problem(planned)),
            Err(graver) => problems.push(graver.problem(planned)),
        }
    }
    for (hook, outcome) in
        hooks.iter().zip(concurrently(hooks.iter().map(|it| check_hook(it, applier))).await)
    {
        // Only ownership and validity count, since whatever else a hook needs may come from the hooks before it.
        let counts = |refusal: &Refusal| refusal.error().is_none_or(|it| it.is_invalid() || it.is_overload());
        problems.extend(outcome.err().filter(counts).map(|refusal| refusal.problem(hook)));
    }
    Problem::gravest(&problems).map_or(Ok(findings), |problem| Err(staged.redact(problem)))
}

async fn check_object(
    desired: Desired<'_>,
    applier: Applier<'_>,
    earlier: &Findings,
) -> Result<Finding, Refusal> {
    let (planned, id) = (desired.planned, &desired.planned.target.id);
    let crd = format!("{}.{}", planned.target.plural, id.group);
    let crd = earlier.get(&ObjectId::new("apiextensions.k8s.io", "CustomResourceDefinition", None, &crd));
    let namespace =
        id.namespace.as_ref().and_then(|name| earlier.get(&ObjectId::new("", "Namespace", None, name)));
    match (crd, namespace) {
        (Some(Finding::Absent), _) => Ok(Finding::Unchecked),
        // In another namespace, only what is wrong with the object itself counts.
        (_, Some(Finding::Absent)) => {
            let _claim = applier.claim(planned).await;
            match applier.rehearse_elsewhere(planned).await {
                Err(error) if !error.is_invalid() && !error.is_overload() => Ok(Finding::Unchecked),
                outcome => outcome.map(|()| Finding::Absent).map_err(Refusal::Server),
            }
        }
        _ => applier.check(desired).await,
    }
}

async fn check_hook(hook: &Planned, applier: Applier<'_>) -> Result<(), Refusal> {
    let _claim = applier.claim(hook).await;
    match applier.rehearse_creation(&hook.target, hook.body()).await {
        Err(error) if error.is_missing_namespace() => applier.rehearse_elsewhere(hook).await?,
        Err(error) if error.is_conflict() => {
            let live = applier.read(&hook.target).await?;
            applier.assess(Desired::new(hook, Some(&as_listed(hook))), live).await?;
            if is_replaced(hook) {
                applier.rehearse_successor(hook).await?;
            }
        }
        outcome => outcome?,
    }
    Ok(())
}

/// What the dry runs have shown of the revision as a whole.
struct Revision<'a> {
    staged: &'a Staged,
    arrival: Arrival<'a>,
    /// The hooks that run before any object is written.
    first_hooks: Vec<&'a Planned>,
    findings: &'a Findings,
    refused: HashSet<&'a ObjectId>,
}

impl Revision<'_> {
    /// When to check a refused object again. Nothing if the refusal is final, and an error if the object has a graver
    /// fault.
    async fn defer(
        &self,
        desired: Desired<'_>,
        refusal: &Refusal,
        applier: Applier<'_>,
    ) -> Result<Option<Finding>, Refusal> {
        let (planned, target) = (desired.planned, &desired.planned.target);
        let _claim = applier.claim(planned).await;
        let is_own_webhook = |name| self.staged.registration_of(name).is_some();
        let cure = match refusal {
            Refusal::Server(error) if error.unreachable_webhook().is_some_and(is_own_webhook) => {
                Cure::Possible
            }
            Refusal::Server(error) => {
                let exists = desired.entry.is_some_and(|entry| entry.applied.is_some());
                self.forerunners(target.stage).cure_of_error(error, target, &planned.body(), exists)
            }
            Refusal::Ours(problem) => self.forerunners(target.stage).cure_of_problem(problem, target),
        };
        match cure {
            Cure::None => Ok(None),
            Cure::Possible => Ok(Some(Finding::Unchecked)),
            Cure::ByDeletion => match applier.rehearse_successor(planned).await {
                Err(error) if error.is_invalid() && !refusal.is_immutable() => Ok(None),
                Err(error) if error.is_invalid() || error.is_overload() => Err(error.into()),
                _ => Ok(Some(Finding::AwaitsHooks)),
            },
        }
    }

    fn forerunners(&self, stage: u16) -> Forerunners<'_> {
        let is_written = |planned: &&Planned| {
            let (id, own_stage) = (&planned.target.id, planned.target.stage);
            let is_change =
                |it: &Finding| !matches!(it, Finding::InPlace | Finding::Borrowed | Finding::Behind);
            self.findings.get(id).is_some_and(is_change)
                && (own_stage < stage || (own_stage == stage && !self.refused.contains(id)))
        };
        let written = self.staged.objects.iter().filter(is_written).chain(self.first_hooks.iter().copied());
        let planned: HashSet<_> = self.staged.stored().into_iter().map(|it| &it.target.id).collect();
        let running = self
            .arrival
            .record
            .inventory
            .iter()
            .filter(|it| matches!(it.role, Role::Wanted | Role::Leftover));
        Forerunners {
            written: written.map(|it| &it.target.id).collect(),
            has_job: self.first_hooks.iter().any(|hook| hook.target.runs_to_an_end()),
            dropped: running.map(|entry| &entry.target).filter(|it| !planned.contains(&it.id)).collect(),
        }
    }
}
