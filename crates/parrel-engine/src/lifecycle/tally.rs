//! Counts repairs, to notice a fight with another controller.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use parrel_manifest::ObjectId;

use crate::{
    digest::Digest,
    fields::{Contest, Difference},
};

/// A controller that writes the same value this often, with no long pause, has won the field.
const SAME_VALUE_ROUNDS: u32 = 5;
const LONGEST_PAUSE: Duration = Duration::from_mins(10);
/// More repairs of one object than any person causes in `STORM_WINDOW`.
const STORM: u32 = 200;
const STORM_WINDOW: Duration = Duration::from_mins(1);
const STORM_PACE: Duration = Duration::from_secs(1);

#[derive(Debug, Default)]
pub struct Tallies(HashMap<ObjectId, Tally>);

#[derive(Debug)]
struct Tally {
    window: Instant,
    in_window: u32,
    last: Instant,
    /// The rival's last value, and how often in a row it wrote that.
    rounds: HashMap<Contest, (Digest, u32)>,
}

impl Tallies {
    pub fn count(&mut self, id: &ObjectId, repaired: &[Difference], now: Instant) {
        self.0.retain(|_, tally| now - tally.last < LONGEST_PAUSE);
        let fresh = || Tally { window: now, in_window: 0, last: now, rounds: HashMap::new() };
        let tally = self.0.entry(id.clone()).or_insert_with(fresh);
        if now - tally.window > STORM_WINDOW {
            (tally.window, tally.in_window) = (now, 0);
        }
        tally.in_window += 1;
        tally.last = now;
        for difference in repaired {
            let Some(contest) = Contest::over(difference) else { continue };
            let (value, rounds) = tally.rounds.entry(contest).or_insert((difference.live, 0));
            *rounds = if *value == difference.live { *rounds + 1 } else { 1 };
            *value = difference.live;
        }
    }

    /// The contests over this object that are not worth another round.
    pub fn lost(&self, id: &ObjectId) -> impl Iterator<Item = Contest> {
        self.0.get(id).into_iter().flat_map(|tally| {
            let lost = tally
                .rounds
                .iter()
                .filter(|(_, (_, rounds))| *rounds >= SAME_VALUE_ROUNDS || tally.in_window >= STORM);
            lost.map(|(contest, _)| contest.clone())
        })
    }

    /// Something that keeps deleting an object leaves no name to concede to, so those repairs are slowed instead.
    pub fn paused_until(&self, id: &ObjectId, now: Instant) -> Option<Instant> {
        let tally = self.0.get(id).filter(|tally| tally.in_window > STORM)?;
        Some(tally.last + STORM_PACE).filter(|until| *until > now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fields::{Cause, FieldPath};

    fn lost_after(manager: &str, values: impl IntoIterator<Item = u32>) -> usize {
        let (id, mut tallies) = (ObjectId::new("", "ConfigMap", None, "a"), Tallies::default());
        for value in values {
            let (path, cause) = (FieldPath::fields(&["data", "a"]), Cause::Taken(manager.into()));
            tallies.count(&id, &[Difference { path, cause, live: Digest::of(&value) }], Instant::now());
        }
        tallies.lost(&id).count()
    }

    #[test]
    fn only_a_persistent_controller_wins() {
        assert_eq!(lost_after("rival", [7; 4]), 0);
        assert_eq!(lost_after("rival", [7; 5]), 1);
        assert_eq!(lost_after("rival", 0..100), 0);
        assert_eq!(lost_after("rival", 0..200), 1);
        assert_eq!(lost_after("kubectl-edit", [7; 300]), 0);
    }

    #[test]
    fn a_storm_of_deletions_is_slowed() {
        let (id, mut tallies) = (ObjectId::new("", "ConfigMap", None, "a"), Tallies::default());
        let now = Instant::now();
        for _ in 0..=STORM {
            assert_eq!(tallies.paused_until(&id, now), None);
            tallies.count(&id, &[], now);
        }
        assert_eq!(tallies.paused_until(&id, now), Some(now + STORM_PACE));
        assert_eq!(tallies.paused_until(&id, now + STORM_PACE), None);
    }
}
