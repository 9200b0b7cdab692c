//! Stopping work that holds too much.
//!
//! The work is stopped by unwinding. An error could be swallowed, as Helm's `fromYaml` does with its own, and the
//! work would then go on to a wrong result.

use std::{
    cell::{Cell, RefCell},
    fmt,
    panic::{self, AssertUnwindSafe},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use crate::{allocator::HELD, weight_of_json};

/// Work may hold this much outside its pool, so that a full pool never stops what is small.
const UNPOOLED: usize = 1 << 20;
/// A pool is drawn on in steps of this size.
const STEP: usize = 256 << 10;
const LONGEST_PLACE: usize = 200;

static RENDER_LIMIT: AtomicUsize = AtomicUsize::new(192 << 20);

thread_local! {
    /// While no more than this is held, the meter need not be looked at.
    static GRANTED: Cell<usize> = const { Cell::new(usize::MAX) };
    static METER: RefCell<Option<Meter>> = const { RefCell::new(None) };
}

/// The bytes that one render may hold, with all its files, values, objects and copies.
pub fn limit_of_a_render() -> usize {
    RENDER_LIMIT.load(Relaxed)
}

/// Sets it for the whole process.
pub fn set_limit_of_a_render(bytes: usize) {
    RENDER_LIMIT.store(bytes, Relaxed);
}

/// Bytes that several pieces of work share.
#[derive(Clone, Debug)]
pub struct Pool(Arc<AtomicUsize>);

impl Pool {
    /// A pool of so many bytes.
    pub fn of(bytes: usize) -> Self {
        Self(Arc::new(bytes.into()))
    }
}

/// What one piece of work may hold.
#[derive(Clone, Debug)]
pub struct Allowance {
    most: usize,
    pool: Option<Pool>,
}

/// Why work was stopped.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Excess {
    /// It would hold more than its own limit.
    OfItsOwn {
        /// The limit, in bytes.
        most: usize,
        /// What it was [working on](working_on), or nothing.
        place: String,
    },
    /// Its pool is empty, and it may pass when other work has ended.
    OfThePool,
}

impl fmt::Display for Excess {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self::OfItsOwn { most, place } = self else {
            return f.write_str("other work holds the memory that this needs");
        };
        let colon = if place.is_empty() { "" } else { ": " };
        write!(
            f,
            "{place}{colon}the work as a whole takes more than the limit of {} MiB of memory",
            most >> 20
        )
    }
}

impl std::error::Error for Excess {}

struct Meter {
    allowance: Allowance,
    /// What it has taken from the pool.
    drawn: usize,
    place: String,
}

impl Allowance {
    /// So many bytes.
    pub fn of(most: usize) -> Self {
        Self { most, pool: None }
    }

    /// As much as [one render](limit_of_a_render) may hold.
    pub fn of_a_render() -> Self {
        Self::of(limit_of_a_render())
    }

    /// No more than the pool has left, either.
    #[must_use]
    pub fn from(self, pool: &Pool) -> Self {
        Self { pool: Some(pool.clone()), ..self }
    }

    /// Runs `work` on this thread. If it is stopped, all that it made is dropped.
    pub fn run<T>(self, work: impl FnOnce() -> T) -> Result<T, Excess> {
        let meter = Meter { allowance: self, drawn: 0, place: String::new() };
        let (granted, held) = (GRANTED.replace(meter.granted()), HELD.replace(0));
        let outer = METER.replace(Some(meter));
        let outcome = panic::catch_unwind(AssertUnwindSafe(work));
        METER.set(outer);
        GRANTED.set(granted);
        HELD.set(HELD.get().saturating_add(held));
        outcome.map_err(|cause| *cause.downcast().unwrap_or_else(|other| panic::resume_unwind(other)))
    }
}

impl Meter {
    fn granted(&self) -> usize {
        let Allowance { most, pool } = &self.allowance;
        if pool.is_some() { (UNPOOLED + self.drawn).min(*most) } else { *most }
    }

    fn grant(&mut self, wanted: usize) -> Result<usize, Excess> {
        let Allowance { most, pool } = &self.allowance;
        let Some(Pool(left)) = pool.as_ref().filter(|_| wanted <= *most) else {
            return Err(Excess::OfItsOwn { most: *most, place: self.place.clone() });
        };
        let more = (wanted - self.granted()).next_multiple_of(STEP);
        left.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(more)).map_err(|_| Excess::OfThePool)?;
        self.drawn += more;
        Ok(self.granted())
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        if let Some(Pool(left)) = &self.allowance.pool {
            left.fetch_add(self.drawn, Relaxed);
        }
    }
}

/// Stops the work if it holds more than its allowance. It costs next to nothing, and does nothing outside
/// [`Allowance::run`].
pub fn check() {
    expect(0);
}

/// As [`check`], before so many bytes more are taken.
pub fn expect(bytes: usize) {
    let wanted = HELD.get().saturating_add(bytes);
    if wanted <= GRANTED.get() {
        return;
    }
    match METER.with_borrow_mut(|meter| meter.as_mut().map(|meter| meter.grant(wanted))) {
        Some(Ok(granted)) => GRANTED.set(granted),
        // Unlike a panic, this prints nothing.
        Some(Err(excess)) => panic::resume_unwind(Box::new(excess)),
        None => {}
    }
}

/// As [`check`], before this text is read as JSON by a parser that does not check.
pub fn expect_json(text: &[u8]) {
    if GRANTED.get() < usize::MAX {
        expect(weight_of_json(text));
    }
}

/// Says which file or field to name if the work is stopped.
pub fn working_on(place: &str) {
    METER.with_borrow_mut(|meter| {
        if let Some(meter) = meter {
            place[..place.floor_char_boundary(LONGEST_PLACE)].clone_into(&mut meter.place);
        }
    });
}

#[cfg(test)]
mod tests {
    use std::hint::black_box;

    use super::*;

    #[global_allocator]
    static ALLOCATOR: crate::Allocator = crate::Allocator;

    fn hold(mebibytes: usize) -> Vec<u8> {
        let held = black_box(vec![0; mebibytes << 20]);
        check();
        held
    }

    #[test]
    fn what_is_held_at_once_counts_and_what_was_freed_does_not() {
        let allowance = Allowance::of(5 << 20);
        assert_eq!(allowance.clone().run(|| (0..9).map(|_| hold(4).len() >> 20).sum::<usize>()), Ok(36));
        let piled = allowance.run(|| ["a.yaml", "b.yaml", "c.yaml"].map(|file| (working_on(file), hold(3))));
        assert_eq!(piled.err(), Some(Excess::OfItsOwn { most: 5 << 20, place: "b.yaml".into() }));
        assert_eq!(hold(9).len(), 9 << 20);
    }

    #[test]
    fn freeing_what_was_there_before_earns_nothing() {
        let earlier = hold(9);
        assert!(Allowance::of(5 << 20).run(|| (drop(earlier), hold(6))).is_err());
    }

    #[test]
    fn a_pool_is_shared_and_filled_again_however_work_ends() {
        let pool = Pool::of(4 << 20);
        let run = |mebibytes| Allowance::of(9 << 20).from(&pool).run(|| hold(mebibytes).len() >> 20);
        let beside = Allowance::of(9 << 20).from(&pool).run(|| (hold(4).len() >> 20, run(3), run(0)));
        assert_eq!(beside, Ok((4, Err(Excess::OfThePool), Ok(0))));
        assert_eq!((run(8), run(4)), (Err(Excess::OfThePool), Ok(4)));
    }

    #[test]
    fn a_panic_is_not_taken_for_an_excess() {
        let outcome = panic::catch_unwind(|| Allowance::of(1).run(|| panic::resume_unwind(Box::new(7))));
        assert_eq!(outcome.err().and_then(|cause| cause.downcast().ok()), Some(Box::new(7)));
    }
}
