//! When a resource tries again.

use std::time::{Duration, Instant};

use parrel_retry::Pace;

use crate::problem::Retry;

const SOON: Pace = Pace { first: Duration::from_millis(100), longest: Duration::from_secs(30) };
const SLOWLY: Pace = Pace { first: Duration::from_secs(2), longest: Duration::from_mins(2) };

#[derive(Clone, Copy, Debug, Default)]
pub struct Backoff {
    failures: u32,
    due: Option<Instant>,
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
