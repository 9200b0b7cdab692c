//! When to try again.

use std::time::Duration;

use tokio::time::Instant;

use crate::problem::Retry;

#[derive(Debug, Default)]
pub struct Backoff {
    failures: u32,
    due: Option<Instant>,
}

impl Backoff {
    /// Notes how a try ended, and says when the next is due. A try that came early does not lengthen the wait.
    pub fn after(&mut self, failure: Option<Retry>) -> Option<Instant> {
        let (first, longest) = match failure {
            Some(Retry::Soon) => (Duration::from_millis(100), Duration::from_secs(30)),
            Some(Retry::Slowly) => (Duration::from_secs(2), Duration::from_mins(2)),
            Some(Retry::Never) | None => {
                *self = Self::default();
                return None;
            }
        };
        if self.due.is_none() || self.is_due() {
            let pause = (first * 2u32.pow(self.failures.min(10))).min(longest);
            self.due = Some(Instant::now() + pause.mul_f64(0.75 + fastrand::f64() / 2.0));
            self.failures += 1;
        }
        self.due
    }

    pub fn due(&self) -> Option<Instant> {
        self.due
    }

    /// Whether the failures so far could be a hiccup.
    pub fn is_young(&self) -> bool {
        self.failures < 4
    }

    pub fn is_due(&self) -> bool {
        self.due.is_some_and(|due| due <= Instant::now())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn waits_double_up_to_a_limit_and_end_with_success() {
        let mut backoff = Backoff::default();
        let mut waits = Vec::new();
        for _ in 0..40 {
            let due = backoff.after(Some(Retry::Soon)).unwrap();
            assert_eq!(backoff.after(Some(Retry::Soon)), Some(due));
            waits.push((due - Instant::now()).as_millis());
            tokio::time::sleep_until(due).await;
        }
        assert!((75..=125).contains(&waits[0]) && (600..=1000).contains(&waits[3]), "{waits:?}");
        assert!((22_500..=37_500).contains(&waits[39]), "{waits:?}");
        assert_eq!(backoff.after(None), None);
        assert_eq!(backoff.after(Some(Retry::Never)), None);
    }
}
