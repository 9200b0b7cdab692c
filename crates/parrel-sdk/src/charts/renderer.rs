//! Renders one package as often as it takes to learn what its random values do.

use std::collections::HashMap;

use parrel_engine::{Context, Occasion, Problem};
use serde_json::Value;

use super::{
    Output,
    session::{Session, Setting, Shared, Trace},
    sight::{Sight, is_same},
    supply::{Call, Supply, Treatment},
};

/// From the source to the finished objects, with each chart rendered through the session.
pub type Work<'w, 'c> = dyn FnMut(&mut Session<'_, 'c>) -> Result<Output, Problem> + 'w;

pub struct Renderer<'r, 'c> {
    pub context: &'r mut Context<'c>,
    pub work: &'r mut Work<'r, 'c>,
    /// Of the objects that name none.
    pub namespace: &'r str,
    pub shared: Shared,
    pub sight: Sight,
}

pub struct Run {
    pub output: Output,
    pub trace: Trace,
}

/// How a render departs from the one that will be applied.
#[derive(Clone, Copy)]
pub struct Departure<'a> {
    pub sight: Option<&'a Sight>,
    pub occasion: fn(Occasion) -> Occasion,
    pub values: Option<&'a Value>,
}

impl Departure<'_> {
    pub const NONE: Self = Self { sight: None, occasion: |same| same, values: None };
    pub const NEXT_UPGRADE: Self =
        Self { occasion: |now| Occasion::new(now.revision.saturating_add(1), true), ..Self::NONE };
}

impl Run {
    pub fn has_random_values(&self) -> bool {
        self.trace.calls.iter().any(Call::is_random)
    }

    /// What lookups gave of the objects that are the release's own, or are about to be.
    pub fn own_objects_seen(&self) -> impl Iterator<Item = &Value> {
        let is_planned = |seen: &Value| self.output.with_hooks().any(|it| is_same(it.outline(), seen));
        self.trace.seen.iter().filter(move |(seen, is_own)| *is_own || is_planned(seen)).map(|(seen, _)| seen)
    }
}

impl Renderer<'_, '_> {
    pub fn run(&mut self, supply: Supply, departure: Departure) -> Result<Run, Problem> {
        let Departure { sight, occasion, values } = departure;
        let setting = Setting { supply, sight: sight.unwrap_or(&self.sight), occasion, values };
        let mut session = Session::new(self.context, &mut self.shared, setting);
        let output = (self.work)(&mut session)?;
        Ok(Run { output, trace: session.trace })
    }

    /// Renders as `base` was rendered, with some of its values changed. What then differs depends on those values.
    pub fn probe(
        &mut self,
        base: &Run,
        treat: impl Fn(&Call) -> Treatment,
        departure: Departure,
    ) -> Result<Run, Problem> {
        let calls: HashMap<_, _> = base.trace.calls.iter().map(|call| (call.slot.as_str(), call)).collect();
        self.run(Supply::Probe(&calls, &treat), departure)
    }
}

/// Disturbs the calls that `picks` picks, and those whose arguments depend on them.
pub fn disturbing(picks: impl Fn(&Call) -> bool) -> impl Fn(&Call) -> Treatment {
    move |call| if picks(call) { Treatment::Disturb } else { Treatment::Follow }
}
