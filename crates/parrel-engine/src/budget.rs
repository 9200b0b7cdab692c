//! The memory that work in flight may take, over all resources.
//!
//! Rendering is measured as it goes. What is done with its result is paid for beforehand, by weight. Nobody waits for
//! one kind of room while holding that kind or a later one, so there is no deadlock: first the turn to render, then
//! room for a plan, then room for an object.

use std::sync::Arc;

use parking_lot::Mutex;
use parrel_memory::{Allowance, Pool};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::{Cause, Problem, limits};

const MIB: usize = 1 << 20;
/// A render that takes more waits for its turn, and begins again.
const SMALL_RENDER: usize = 6 * MIB;
const SMALL_RENDERS: usize = 12 * MIB;
/// Checking or writing an object holds about so many trees of it: as declared, as it is, as sent and as answered.
const COPIES: usize = 5;

/// Held for as long as the memory is.
pub type Claim = Option<OwnedSemaphorePermit>;

pub struct Budget {
    small_renders: Pool,
    large_render: Mutex<()>,
    /// For the plans that passes work with, as text.
    plans: Room,
    /// For those that are kept from one pass to the next.
    kept_plans: Room,
    /// Large objects have room of their own, so that they hold up no others.
    objects: [Room; 2],
}

struct Room {
    free: Arc<Semaphore>,
    bytes: usize,
    /// Anything up to this size needs no room. The number of workers bounds its sum.
    negligible: usize,
}

impl Room {
    fn new(bytes: usize, negligible: usize) -> Self {
        Self { free: Arc::new(Semaphore::new(bytes)), bytes, negligible }
    }

    /// What is larger than the whole room gets all of it.
    async fn claim(&self, bytes: usize) -> Claim {
        let bytes = u32::try_from(bytes.min(self.bytes)).ok().filter(|_| bytes > self.negligible)?;
        self.free.clone().acquire_many_owned(bytes).await.ok()
    }
}

impl Default for Budget {
    fn default() -> Self {
        Self {
            small_renders: Pool::of(SMALL_RENDERS),
            large_render: Mutex::default(),
            plans: Room::new(16 * MIB, MIB / 4),
            kept_plans: Room::new(6 * MIB, 0),
            objects: [Room::new(12 * MIB, MIB / 4), Room::new(16 * MIB, 0)],
        }
    }
}

impl Budget {
    /// It blocks. Work that is not `large` fails with [`Cause::AwaitsTurn`] if it proves to be.
    pub fn render<T>(&self, is_large: bool, work: impl FnOnce() -> Result<T, Problem>) -> Result<T, Problem> {
        if !is_large {
            let allowance = Allowance::of(SMALL_RENDER.min(parrel_memory::limit_of_a_render()));
            return allowance.from(&self.small_renders).run(work).unwrap_or_else(|_| Err(awaits_turn()));
        }
        let _turn = self.large_render.lock();
        limits::render(work)
    }

    pub async fn claim_plan(&self, bytes: usize) -> Claim {
        self.plans.claim(bytes).await
    }

    /// Nothing if there is no room, and the plan must be read again when it is needed.
    pub fn keep_plan(&self, bytes: usize) -> Claim {
        self.kept_plans.free.clone().try_acquire_many_owned(bytes.try_into().ok()?).ok()
    }

    pub async fn claim_object(&self, weight: usize) -> Claim {
        self.objects[usize::from(weight > MIB / 2)].claim(COPIES * weight).await
    }
}

pub fn awaits_turn() -> Problem {
    Problem::of(Cause::AwaitsTurn, "the plan is large, and waits for its turn").retry_soon()
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn large_objects_take_turns_and_hold_up_no_others() {
        let budget = Budget::default();
        let claim = |weight| budget.claim_object(weight).now_or_never();
        let huge = claim(100 * MIB).unwrap();
        assert!(huge.is_some() && claim(MIB).is_none());
        assert!(claim(MIB / 4).unwrap().is_some() && claim(1000).unwrap().is_none());
        drop(huge);
        assert!(claim(MIB).is_some());
    }
}
