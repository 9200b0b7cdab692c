//! When a resource tries again.

use std::time::{Duration, Instant};

use parrel_retry::Pace;

use crate::problem::Retry;

const SOON: Pace = Pace { first: Duration::from_millis(100), longest: Duration::from_secs(30) };
const SLOWLY: Pace = Pace { first: Duration::from_secs(2), longest: Duration::from_secs(16) };
/// How long a stalled resource goes on at the pace above. Someone who is mending the cause is often done by then.
const EAGER: Duration = Duration::from_secs(45);
/// After that it waits this long at least, and so long for each request that its last try made.
const PATIENT: Duration = Duration::from_secs(90);
const PER_REQUEST: Duration = Duration::from_secs(40);
const LONGEST: Duration = Duration::from_mins(30);

#[derive(Clone, Copy, Debug, Default)]
pub struct Backoff {
    failures: u32,
    due: Option<Instant>,
    /// When the first failure came, and the last.
    span: Option<(Instant, Instant)>,
    is_slow: bool,
}

impl Backoff {
    /// Notes how a try ended. A try that came early does not lengthen the wait.
    pub fn after(&mut self, failure: Option<Retry>, now: Instant) {
        let pace = match failure {
            Some(Retry::Soon) => SOON,
            Some(Retry::Slowly) => SLOWLY,
            Some(Retry::Never) | None => return *self = Self::default(),
        };
        if self.due.is_none() || self.is_due(now) {
            self.failures = self.failures.saturating_add(1);
            self.due = Some(now + pace.pause(self.failures));
            self.span = Some((self.span.map_or(now, |(first, _)| first), now));
            self.is_slow = failure == Some(Retry::Slowly);
        }
    }

    /// Lengthens the wait after a try that began at `began` and made so many requests, if the failures have lasted.
    /// Without `is_stalled`, a passing fault keeps its pace.
    pub fn slow_down(&mut self, began: Instant, requests: u32, is_stalled: bool) {
        let (Some(due), Some((first, last))) = (&mut self.due, self.span) else { return };
        if last >= began && *due > first + EAGER && (self.is_slow || is_stalled) {
            let pause = PER_REQUEST.saturating_mul(requests).clamp(PATIENT, LONGEST);
            *due = last + pause + pause.mul_f64(fastrand::f64() / 4.0);
        }
    }

    pub fn due(&self) -> Option<Instant> {
        self.due
    }

    /// Whether the failures so far could be a hiccup.
    pub fn is_young(&self) -> bool {
        self.failures < 4
    }

    pub fn is_due(&self, now: Instant) -> bool {
        self.due.is_some_and(|due| due <= now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_resource_that_stays_stalled_makes_under_two_requests_a_minute() {
        for (failure, is_stalled, requests) in
            [(Retry::Slowly, false, 1), (Retry::Slowly, true, 30), (Retry::Soon, true, 3)]
        {
            let (mut backoff, mut tries) = (Backoff::default(), vec![Instant::now()]);
            for _ in 0..40 {
                let now = tries[tries.len() - 1];
                backoff.after(Some(failure), now);
                backoff.slow_down(now, requests, is_stalled);
                tries.extend(backoff.due());
            }
            let (eager, later) =
                tries.split_at(tries.partition_point(|it| *it < tries[0] + Duration::from_mins(1)));
            assert!(
                eager.len() > 4
                    && later.windows(2).all(|it| it[1] - it[0] > Duration::from_secs(30) * requests)
            );
        }
    }

    #[test]
    fn waits_double_up_to_a_limit_and_end_with_success() {
        let (mut backoff, mut now, mut waits) = (Backoff::default(), Instant::now(), Vec::new());
        for _ in 0..40 {
            backoff.after(Some(Retry::Soon), now);
            let due = backoff.due().unwrap();
            backoff.after(Some(Retry::Soon), now);
            assert_eq!(backoff.due(), Some(due));
            waits.push((due - now).as_millis());
            now = due;
        }
        assert!((75..=125).contains(&waits[0]) && (600..=1000).contains(&waits[3]), "{waits:?}");
        assert!((22_500..=37_500).contains(&waits[39]), "{waits:?}");
        for end in [None, Some(Retry::Never)] {
            let mut ended = backoff;
            ended.after(end, now);
            assert_eq!(ended.due(), None);
        }
    }
}
