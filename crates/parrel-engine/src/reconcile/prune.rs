//! Deleting what is no longer wanted, last stage first. Only the inventory says what that is.

use std::{
    collections::{BTreeSet, HashSet},
    time::Instant,
};

use parrel_manifest::ObjectId;

use super::{Work, observed, rollout::wait_until_gone};
use crate::{
    Problem,
    api::ApiError,
    apply::{Applier, Removal, Remover, is_in_use},
    cluster::concurrently,
    lifecycle::{
        Event, Step,
        retention::{self, Fate},
    },
    observation::Observations,
    owner::{Ownership, ownership},
    record::{Entry, Record, Role},
    status::Unready,
};

/// Removes the leftovers of a healthy revision, and sets aside those that hold data.
pub async fn prune(work: &mut Work<'_>) {
    if !retention::may_prune(work.journal, observed(work.applier)) {
        return;
    }
    let mut kept = match set_aside(work, false).await {
        Ok(kept) => kept,
        Err(problem) => return work.progress.problems.push(problem),
    };
    let deleted = remove_leftovers(work, Step::Prune, &mut kept).await;
    if deleted.iter().any(|id| id.kind == "HorizontalPodAutoscaler") {
        work.journal.doubt_autoscalers();
        work.progress.look_again_at(Instant::now());
    }
    work.progress.events.extend(Event::kept(&kept).chain(Event::about("Pruned", "deleted", &deleted)));
}

/// Gives up the objects with this role, and removes the leftovers that `step` is for.
pub async fn uninstall(work: &mut Work<'_>, role: Role, step: Step) -> Result<(), Problem> {
    work.journal.give_up(role);
    let mut kept = set_aside(work, true).await?;
    remove_leftovers(work, step, &mut kept).await;
    Ok(())
}

/// Whether an unwanted object stays by what the record knows of it, and by what else is in it.
pub async fn stays(
    entry: &Entry,
    record: &Record,
    applier: Applier<'_>,
    is_uninstall: bool,
) -> Result<bool, Problem> {
    let access = applier.access;
    let homes: Vec<_> =
        access.resource.namespace.iter().chain([&access.engine.namespace]).map(String::as_str).collect();
    match retention::fate(entry, record, applier.controls, is_uninstall, &homes) {
        Fate::GoesUnlessInUse => is_in_use(access, entry.id()).await,
        fate => Ok(fate == Fate::Stays),
    }
}

/// Sorts what is unwanted into what stays and what goes. Returns what stays from now on.
async fn set_aside(
    Work { journal, applier, .. }: &mut Work<'_>,
    is_uninstall: bool,
) -> Result<Vec<ObjectId>, Problem> {
    let mut staying = Vec::new();
    for entry in &journal.inventory {
        if entry.is_unwanted() && stays(entry, journal, *applier, is_uninstall).await? {
            staying.push(entry);
        }
    }
    applier.watch(staying.iter().map(|entry| &entry.target).collect()).await;
    let (mut kept, mut newly_kept, mut gone) = (HashSet::new(), Vec::new(), HashSet::new());
    for entry in staying {
        if is_there(entry, *applier).await.map_err(|error| error.problem(entry.id()))? {
            kept.insert(entry.id().clone());
            newly_kept.extend((entry.role != Role::Kept).then(|| entry.id().clone()));
        } else {
            gone.insert(entry.id().clone());
        }
    }
    journal.forget(|entry| gone.contains(entry.id()));
    journal.keep_only(&kept, applier.controls.purges());
    Ok(newly_kept)
}

/// Whether the object exists, and is ours. The watch may not yet show one whose create went unanswered.
async fn is_there(entry: &Entry, applier: Applier<'_>) -> Result<bool, ApiError> {
    if let Some(seen) = applier.watches.get(entry.id()) {
        return Ok(seen.owner == Some(applier.access.owner));
    }
    let may_be = !applier.watches.is_listed(entry.id());
    if entry.applied.is_some() {
        return Ok(may_be);
    }
    let is_ours = |live| ownership(&live, &applier.access.resource, entry.listed()) == Ownership::Ours;
    match applier.read(&entry.target).await {
        Err(error) if error.is_forbidden() => Ok(may_be),
        live => Ok(live?.is_some_and(is_ours)),
    }
}

/// A stage goes only when the one after it has gone, so that a controller outlives its custom resources. What the
/// live cluster shows to hold data is added to `kept`. Returns what was deleted.
async fn remove_leftovers(
    Work { journal, applier, progress }: &mut Work<'_>,
    step: Step,
    kept: &mut Vec<ObjectId>,
) -> Vec<ObjectId> {
    let goes = |entry: &&Entry| entry.role == Role::Leftover && retention::is_removed_by(step, entry);
    let stages: BTreeSet<_> = journal.inventory.iter().filter(goes).map(|it| it.target.stage).collect();
    let (mut remover, mut deleted) = (Remover::new(*applier, journal.wanted()), Vec::new());
    for stage in stages.into_iter().rev() {
        let entries: Vec<_> =
            journal.inventory.iter().filter(goes).filter(|it| it.target.stage == stage).collect();
        if let Err(problem) = remover.prepare(entries.iter().map(|entry| entry.id()).collect()).await {
            progress.problems.push(problem);
            break;
        }
        let outcomes = concurrently(entries.iter().map(|entry| remover.remove(entry))).await;
        let (mut gone, mut spared, mut is_over) = (HashSet::new(), HashSet::new(), true);
        for (entry, outcome) in entries.into_iter().zip(outcomes) {
            let id = entry.id().clone();
            match outcome {
                Ok(removal @ (Removal::Deleted | Removal::Forgotten)) => {
                    deleted.extend(matches!(removal, Removal::Deleted).then(|| id.clone()));
                    gone.insert(id);
                }
                Ok(Removal::Kept) => {
                    kept.push(id.clone());
                    spared.insert(id);
                }
                Ok(Removal::Held(message)) => {
                    applier.watch(vec![&entry.target]).await;
                    progress.problems.extend(wait_until_gone(&id, observed(*applier)));
                    progress.lingering.push(Unready { object: id.to_string(), message });
                    is_over = false;
                }
                Err(error) => {
                    let problem = error.problem(format!("deleting {id}"));
                    progress.problems.push(if error.is_invalid() { problem.retry_slowly() } else { problem });
                    // The right will not come back, and the account may still have those for earlier stages.
                    is_over &= error.is_forbidden() && progress.deletion.is_with_namespace;
                }
            }
        }
        journal.spare(&spared);
        journal.forget(|entry| gone.contains(entry.id()));
        if !is_over {
            break;
        }
    }
    deleted
}
