//! Trying a refused plan again for the price of one object.

use crate::{
    Cause, Problem,
    apply::{Applier, Desired},
    plan::{Planned, Staged},
    record::Record,
};

/// Each stalled resource keeps one.
const HEAVIEST: usize = 128 << 10;

/// One of the objects for which a plan was refused. While it is, the plan need not be made or checked again.
pub struct Obstacle {
    planned: Planned,
    cause: Cause,
}

impl Obstacle {
    pub fn of(refusal: &Problem, staged: &Staged) -> Option<Box<Self>> {
        let refused = staged.objects.iter().filter(|it| refusal.objects().contains(&it.target.id));
        let planned = refused.min_by_key(|it| it.weight()).filter(|it| it.weight() <= HEAVIEST)?;
        refusal
            .timed_retry()
            .map(|_| Box::new(Self { planned: planned.clone(), cause: refusal.cause().clone() }))
    }

    pub async fn stands(&self, record: &Record, applier: Applier<'_>) -> bool {
        let entry = record.inventory.iter().find(|entry| *entry.id() == self.planned.target.id);
        let outcome = applier.check(Desired::new(&self.planned, entry).after(&record.revisions)).await;
        outcome.is_err_and(|refusal| *refusal.problem(&self.planned).cause() == self.cause)
    }
}
