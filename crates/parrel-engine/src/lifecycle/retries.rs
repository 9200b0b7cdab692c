//! Whether a revision that failed is tried again, as the control `retries` asks.

use std::time::Duration;

use parrel_retry::Pace;

use super::Situation;
use crate::{
    Cause,
    digest::Digest,
    record::{Outcome, Record},
};

const PACE: Pace = Pace { first: Duration::from_secs(5), longest: Duration::from_mins(5) };

/// The attempt that has failed, once any rollback is over. One that a person rolled back has not.
pub fn failed_attempt(record: &Record) -> Option<Digest> {
    let current = record.current()?;
    match (&current.outcome, &record.rejected) {
        (Outcome::Pending, _) | (Outcome::Healthy, None) => None,
        (_, Some(rejected)) => (*rejected.cause.cause() != Cause::Asked).then_some(rejected.attempt),
        (Outcome::Failed(_), None) => Some(current.attempt),
    }
}

/// The number of the next retry, from 1, if there is to be one.
pub fn next(at: &Situation) -> Option<u32> {
    let attempt = failed_attempt(at.record).filter(|_| !at.controls.suspend && !at.resource.deleting)?;
    let made = at.record.retried.filter(|(known, _)| *known == attempt).map_or(0, |(_, count)| count);
    (made < at.controls.most_retries() && at.decided.refusal().is_none()).then_some(made + 1)
}

pub fn pause(retry: u32) -> Duration {
    PACE.pause(retry)
}

pub fn is_due(at: &Situation) -> bool {
    at.timers.retry.is_some_and(|due| due <= at.now.instant)
}
