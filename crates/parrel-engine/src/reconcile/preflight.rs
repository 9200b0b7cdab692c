//! Before the first write: is each changed object ours to write, and will the API server take it?

use std::collections::HashMap;

use parrel_manifest::{ObjectId, items};

use super::hooks::{as_listed, is_replaced};
use crate::{
    Problem,
    api::ApiError,
    apply::{Applier, Desired, Refusal},
    cluster::concurrently,
    lifecycle::arrival::{Arrival, Findings},
    plan::{Planned, Staged},
    record::Finding,
};

/// Goes stage by stage, so that each object is judged knowing what the plan changes before it.
pub async fn check(staged: &Staged, applier: Applier<'_>, arrival: Arrival<'_>) -> Result<Findings, Problem> {
    let listed: HashMap<_, _> = arrival.record.inventory.iter().map(|entry| (entry.id(), entry)).collect();
    let (mut findings, mut problems) = (Findings::new(), Vec::new());
    for stage in staged.objects.chunk_by(|a, b| a.target.stage == b.target.stage) {
        let desired =
            stage.iter().map(|planned| Desired::new(planned, listed.get(&planned.target.id).copied()));
        let changed: Vec<_> = desired
            .filter(|it| !it.entry.is_some_and(|entry| entry.is_settled_at(&it.planned.target)))
            .collect();
        let outcomes =
            concurrently(changed.iter().map(|it| check_object(*it, applier, staged, &findings))).await;
        for (Desired { planned, .. }, outcome) in changed.into_iter().zip(outcomes) {
            // What depends on a refused object should not be blamed as well.
            findings.insert(planned.target.id.clone(), *outcome.as_ref().unwrap_or(&Finding::Absent));
            problems.extend(outcome.err().map(|refusal| refusal.problem(planned)));
        }
    }
    let moments = arrival.moments(staged, &findings);
    let hooks: Vec<_> =
        staged.hooks.iter().filter(|hook| moments.iter().any(|it| hook.runs_at(*it))).collect();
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
    staged: &Staged,
    earlier: &Findings,
) -> Result<Finding, Refusal> {
    let (planned, id) = (desired.planned, &desired.planned.target.id);
    let crd = format!("{}.{}", planned.target.plural, id.group);
    let crd = earlier.get(&ObjectId::new("apiextensions.k8s.io", "CustomResourceDefinition", None, &crd));
    let namespace =
        id.namespace.as_ref().and_then(|name| earlier.get(&ObjectId::new("", "Namespace", None, name)));
    let outcome = match (crd, namespace) {
        (Some(Finding::Absent), _) => return Ok(Finding::Unchecked),
        // In another namespace, only what is wrong with the object itself counts.
        (_, Some(Finding::Absent)) => match applier.rehearse_elsewhere(planned).await {
            Err(error) if !error.is_invalid() && !error.is_overload() => Ok(Finding::Unchecked),
            outcome => outcome.map(|()| Finding::Absent).map_err(Refusal::Server),
        },
        _ => applier.check(desired).await,
    };
    let may_be_cured = |refusal: &Refusal| match refusal.error() {
        Some(error) => {
            !error.is_overload() && (crd.is_some() || plan_may_cure(error, planned, staged, earlier))
        }
        None => crd.is_some() && refusal.is_invalid(),
    };
    if outcome.as_ref().is_err_and(may_be_cured) { Ok(Finding::Unchecked) } else { outcome }
}

async fn check_hook(hook: &Planned, applier: Applier<'_>) -> Result<(), Refusal> {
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

/// The webhook configuration in the plan that did not answer, if that is why the request failed.
pub fn silent_registration<'a>(error: &ApiError, staged: &'a Staged) -> Option<&'a Planned> {
    let webhook = error.unreachable_webhook()?;
    let mut registrations =
        staged.objects.iter().filter(|it| it.target.id.group == "admissionregistration.k8s.io");
    registrations.find(|it| items(&it.body()["webhooks"]).iter().any(|hook| hook["name"] == webhook))
}
