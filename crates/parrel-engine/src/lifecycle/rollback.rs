//! Which revision to go back to, after a failure or on request.

use super::Observed;
use crate::{
    Cause,
    kind::Controls,
    record::{Record, Revision},
};

/// The revision that the current one gives way to if it fails.
pub fn way_back<'a>(record: &'a Record, controls: &Controls) -> Option<&'a Revision> {
    let (good, current) = (record.last_healthy()?, record.current()?);
    let is_safe = controls.rolls_back() && is_reversible_to(good, record);
    (is_safe && current.restores.is_none() && current.digest != good.digest).then_some(good)
}

fn is_reversible_to(good: &Revision, record: &Record) -> bool {
    !record.revisions.iter().any(|revision| revision.number > good.number && revision.about.irreversible)
}

/// Whether an upgrade went back because of an immutable field, and someone has since deleted that object. The upgrade
/// is then tried again, since that is what they mean.
pub fn is_way_cleared(record: &Record, observed: Observed) -> bool {
    let cause =
        record.rejected.as_ref().map(|it| &it.cause).filter(|it| *it.cause() == Cause::ImmutableField);
    let is_wanted = |id| record.wanted().any(|entry| entry.id() == id && entry.was_applied());
    cause.is_some_and(|cause| cause.objects().iter().any(|id| observed.is_gone(id) && is_wanted(id)))
}

/// The value of `parrel.dev/rollback-to`, unless it has been acted on already.
pub fn request<'a>(record: &Record, controls: &'a Controls) -> Option<&'a str> {
    let is_new = |request: &&str| record.rollback.as_ref().is_none_or(|handled| handled.request != *request);
    controls.rollback_to.as_deref().filter(is_new).filter(|_| record.current().is_some())
}

/// The revision that a request names, or why there is no going back to it.
pub fn requested<'a>(request: &str, record: &'a Record) -> Result<&'a Revision, String> {
    let number = request.split_whitespace().next().and_then(|it| it.parse::<u32>().ok());
    let number = number.ok_or("it must start with the number of a revision")?;
    let cause = match record.revisions.iter().find(|revision| revision.number == number) {
        None => "is not kept",
        Some(it) if !it.is_healthy() => "never became healthy",
        Some(it) if record.current().is_some_and(|current| current.digest == it.digest) => "is what runs now",
        Some(it) if !is_reversible_to(it, record) => "is behind a step that cannot be undone",
        Some(it) => return Ok(it),
    };
    Err(format!("revision {number} {cause}"))
}
