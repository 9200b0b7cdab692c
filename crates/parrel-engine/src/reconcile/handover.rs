//! Keeping from deletion what another resource wants, or may turn out to want.

use std::collections::{BTreeMap, HashMap, HashSet};

use parrel_manifest::ObjectId;

use super::{Work, observed};
use crate::{
    Problem,
    apply::{Access, hand_over},
    owner::{Owner, owner_of},
    problem::first_few,
    record::{Entry, Record, Role},
    status::Unready,
};

/// A relative that must be planned before anything is deleted.
pub fn undecided(access: &Access) -> Option<Unready> {
    let relative = access.engine.family.undecided(access.owner)?;
    Some(Unready {
        object: relative.to_string(),
        message: "must be planned before anything is deleted here".into(),
    })
}

/// The leftovers that are not to be pruned yet. `unready` are the resource's children that are not ready.
pub fn deferred(
    Work { journal, applier, progress }: &mut Work<'_>,
    unready: &[ObjectId],
) -> HashSet<ObjectId> {
    let (family, owner) = (&applier.access.engine.family, applier.access.owner);
    if let Some(commit) = journal.current().and_then(|it| it.made_at.clone()) {
        journal.defer_leftovers(&family.in_doubt_since(owner, &commit));
    }
    let children: HashMap<_, _> = journal.children().map(|it| (owner_of(it.id()), it.id())).collect();
    let wait_for = |awaited: &Owner| match children.get(awaited) {
        Some(child) if unready.contains(child) => Some(format!("{child} is ready")),
        _ => family.in_doubt(owner, *awaited).map(|other| format!("it is known what {other} wants")),
    };
    let (mut deferred, mut by_cause) = (HashSet::new(), BTreeMap::<_, Vec<_>>::new());
    for entry in journal.with_role(Role::Leftover).filter(|it| !observed(*applier).has_moved(it.id())) {
        let heir = family.heir(owner, entry.id()).map(|heir| format!("{heir} has taken over"));
        if let Some(cause) = heir.or_else(|| entry.awaits.iter().find_map(wait_for)) {
            deferred.insert(entry.id().clone());
            by_cause.entry(cause).or_default().push(entry.id());
        }
    }
    let told =
        by_cause.into_iter().map(|(cause, ids)| format!("left until {cause}: {}", first_few(ids, 3, ", ")));
    progress.deferrals = told.collect();
    deferred
}

/// Whether the software of a resource that is being deleted goes on under another.
pub fn is_succeeded(record: &Record, access: &Access) -> bool {
    let has_heir = |entry: &Entry| access.engine.family.heir(access.owner, entry.id()).is_some();
    let removable = || record.wanted().filter(|entry| !entry.target.keep);
    removable().any(|entry| entry.target.is_workload() && has_heir(entry))
        || (removable().next().is_some() && removable().all(has_heir))
}

/// Gives away what a relative wants of a resource that is being deleted. To wait for that one instead could deadlock,
/// since it may depend on the parent, which waits for this deletion.
pub async fn bequeath(Work { journal, applier, .. }: &mut Work<'_>) -> Result<(), Problem> {
    let mut given = HashSet::new();
    for entry in journal.inventory.iter().filter(|entry| entry.role != Role::Borrowed) {
        if let Some(heir) = applier.access.engine.family.heir(applier.access.owner, entry.id()) {
            hand_over(*applier, &entry.target, &heir).await.map_err(|error| error.problem(entry.id()))?;
            given.insert(entry.id().clone());
        }
    }
    journal.forget(|entry| given.contains(entry.id()));
    Ok(())
}
