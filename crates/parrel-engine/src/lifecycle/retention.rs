//! Which of the objects that are no longer wanted stay.

use super::{Observed, Snapshot, Step};
use crate::{
    keep::holds,
    kind::{Controls, DeletionPolicy},
    record::{Entry, Record},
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
    if (entry.adopted || (entry.hints.is_in_use && controls.purges())) && !is_uninstall {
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
