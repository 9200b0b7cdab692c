//! Which of the objects that are no longer wanted stay.

use parrel_manifest::ObjectId;

use super::{Observed, Snapshot, Step};
use crate::{
    keep::holds,
    kind::{Controls, DeletionPolicy},
    observation::Unhealthy,
    record::{Entry, Record, Role},
};

/// What the record says of an unwanted object. The live object may still be [spared](crate::keep::is_spared).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Stays,
    Goes,
    /// Even `Purge` spares a Namespace or a CRD that would take another resource's objects with it.
    GoesUnlessInUse,
}

/// `homes` are the namespaces of the resource and of the operator.
pub fn fate(entry: &Entry, record: &Record, controls: &Controls, is_uninstall: bool, homes: &[&str]) -> Fate {
    let id = entry.id();
    // What ran before we came must survive the rollback of its adoption.
    if entry.target.is_vital
        || ((entry.adopted || (entry.hints.is_in_use && controls.purges())) && !is_uninstall)
    {
        return Fate::Stays;
    }
    let is_needed = || {
        (id.is("", "Namespace") && homes.contains(&id.name.as_str()))
            || record
                .wanted()
                .any(|it| holds(id, &it.id().group, &it.target.plural, it.id().namespace.as_deref()))
    };
    match entry.target.keep {
        false => Fate::Goes,
        true if controls.purges() && !is_needed() => Fate::GoesUnlessInUse,
        true => Fate::Stays,
    }
}

/// An object that is left alone was not upgraded, and may still use what the revision before had.
pub fn may_prune(record: &Record, observed: Observed) -> bool {
    record.inventory.iter().any(Entry::is_unwanted)
        && !record.wanted().any(|entry| observed.is_left_alone(entry) && !entry.was_applied())
}

/// Whether this step deletes a leftover.
pub fn is_removed_by(step: Step, entry: &Entry) -> bool {
    step != Step::RemoveObjects || !entry.id().is("", "Namespace")
}

/// The leftovers go in the falling order of this number, which is that of the stages with one exception. A CRD goes
/// before the workloads, because its instances may have finalizers that only those can remove.
pub fn turn(entry: &Entry, record: &Record) -> u32 {
    let workloads = record.with_role(Role::Leftover).filter(|it| it.target.is_workload());
    match entry.target.is_crd().then(|| workloads.map(|it| it.target.stage).max()).flatten() {
        Some(last) => u32::from(last.max(entry.target.stage)) * 2 + 1,
        None => u32::from(entry.target.stage) * 2,
    }
}

/// Whether a workload's Pods must end before the removal goes on. They need their rights while they shut down, to
/// release a Lease or a finalizer.
pub fn awaits_pods(record: &Record) -> bool {
    let grants = |id: &ObjectId| id.group == "rbac.authorization.k8s.io" || id.is("", "ServiceAccount");
    record.with_role(Role::Leftover).any(|entry| grants(entry.id()))
}

/// The Jobs of a failed revision that have not ended. Nobody asked for the rollback, so it does not cut them short.
pub fn unfinished_jobs<'r>(
    record: &'r Record,
    observed: Observed,
) -> impl Iterator<Item = (&'r Entry, Unhealthy)> {
    let jobs =
        record.with_role(Role::Leftover).filter(|entry| entry.target.is_job() && record.is_rolling_back());
    jobs.filter_map(move |entry| Some((entry, observed.unfinished(entry.id())?)))
        .filter(|(_, unfinished)| unfinished.pods.is_object())
}

/// Whether deleting the resource leaves all its objects running.
pub fn orphans(record: &Record, resource: &Snapshot, controls: &Controls) -> bool {
    record.orphaned
        || resource.orphaning
        || match controls.deletion_policy {
            DeletionPolicy::Orphan => true,
            // What a failed adoption touched ran before Parrel came, and the other tool still counts on it.
            DeletionPolicy::Delete => record.is_adopting(),
            DeletionPolicy::Purge => false,
        }
}
