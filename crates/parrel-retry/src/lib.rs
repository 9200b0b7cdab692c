//! Parrel's one retry policy: the pause doubles with each failure up to a limit, and is spread at random.

use std::time::Duration;

/// How long to pause after failures of one sort.
#[derive(Clone, Copy, Debug)]
pub struct Pace {
    /// The pause after the first failure.
    pub first: Duration,
    /// The pause at which doubling ends.
    pub longest: Duration,
}

impl Pace {
    /// The pause after this many failures in a row, give or take a quarter, so that those who failed together do
    /// not try again together.
    pub fn pause(self, failures: u32) -> Duration {
        let doubled = self.first.saturating_mul(2u32.saturating_pow(failures.saturating_sub(1)));
        doubled.min(self.longest).mul_f64(0.75 + fastrand::f64() / 2.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pause_doubles_up_to_the_limit() {
        let pace = Pace { first: Duration::from_secs(1), longest: Duration::from_secs(30) };
        for (failures, seconds) in [(1, 1.0), (2, 2.0), (3, 4.0), (6, 30.0), (u32::MAX, 30.0)] {
            let share = pace.pause(failures).as_secs_f64() / seconds;
            assert!((0.75..=1.25).contains(&share), "{failures}: {share}");
        }
    }
}
