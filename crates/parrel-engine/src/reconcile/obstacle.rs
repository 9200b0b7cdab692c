//! Trying a refused plan again for the price of one object.

use crate::{
    Problem,
    apply::{Applier, Desired},
    plan::{Planned, Staged},
    record::Record,
};

/// Each stalled resource keeps one.
const HEAVIEST: usize = 128 << 10;

/// The first object for which a plan was refused. While it is refused in the same words, the plan need not be made or
/// checked again.
pub struct Obstacle(Planned);

impl Obstacle {
    pub fn of(refusal: &Problem, staged: &Staged) -> Option<Box<Self>> {
        let first = refusal.objects().first().filter(|_| refusal.timed_retry().is_some())?;
        let planned = staged.objects.iter().find(|it| it.target.id == *first && it.weight() <= HEAVIEST)?;
        Some(Box::new(Self(planned.clone())))
    }

    pub async fn stands(&self, refusal: &Problem, record: &Record, applier: Applier<'_>) -> bool {
        let entry = record.inventory.iter().find(|entry| *entry.id() == self.0.target.id);
        let outcome = applier.check(Desired::new(&self.0, entry).after(&record.revisions)).await;
        outcome.is_err_and(|again| refusal.message().starts_with(again.problem(&self.0).message()))
    }
}
