//! How long a revision waits for health before it does what its workloads may be waiting for.
//!
//! Helm waits for nothing by default, so a chart can depend on any later step: its webhook's registration, the removal
//! of what it replaces, or a hook.

use std::time::{Duration, Instant};

use super::{Situation, failure};

/// Long enough for Pods to be made, which a webhook without a server could refuse.
const SHORT: Duration = Duration::from_secs(10);

fn start(at: &Situation) -> Instant {
    failure::deadline(at).checked_sub(at.controls.timeout()).unwrap_or(at.now.instant)
}

/// The length of the long wait, which leaves most of the timeout for what follows.
pub fn long(timeout: Duration) -> Duration {
    timeout / 5
}

/// The ends of the short wait, of the long one and of the last.
pub fn ends(at: &Situation) -> [Instant; 3] {
    let timeout = at.controls.timeout();
    [long(timeout).min(SHORT), long(timeout), timeout / 2].map(|wait| start(at) + wait)
}

pub fn is_short_over(at: &Situation) -> bool {
    ends(at)[0] <= at.now.instant
}

pub fn is_long_over(at: &Situation) -> bool {
    ends(at)[1] <= at.now.instant
}

pub fn is_last_over(at: &Situation) -> bool {
    ends(at)[2] <= at.now.instant
}
