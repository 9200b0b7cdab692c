//! How a plan follows what is outside the cluster, such as a repository.

use std::{sync::Arc, time::SystemTime};

use jiff::Timestamp;
use serde_json::{Map, Value};

use crate::{Source, owner::Owner, plan::SOURCE_REVISION};

/// Has a resource planned again, from any thread. It does nothing if the resource has gone.
#[derive(Clone)]
pub struct Replan {
    /// Its argument says that the plan may yet stand.
    pub(crate) wake: Arc<dyn Fn(bool) + Send + Sync>,
    pub(crate) owner: Owner,
}

impl Replan {
    /// In any case.
    pub fn now(&self) {
        (self.wake)(false);
    }

    /// Only if the plan no longer [stands](crate::Context::stands_while).
    pub fn if_changed(&self) {
        (self.wake)(true);
    }
}

/// Two for the same resource are equal.
impl PartialEq for Replan {
    fn eq(&self, other: &Self) -> bool {
        self.owner == other.owner
    }
}

/// Says that a plan would come out as it did.
#[derive(Default)]
pub struct Standing {
    pub(crate) until: Option<Timestamp>,
    /// Each note's key, its former value and its new one.
    renoted: Vec<(String, Value, Value)>,
}

impl Standing {
    /// It is asked again at that time, and on [`Replan::if_changed`].
    pub fn until(time: Option<SystemTime>) -> Self {
        Self { until: time.and_then(|time| time.try_into().ok()), renoted: Vec::new() }
    }

    /// The plan would differ in one [note](crate::Plan::note) alone.
    pub fn renoting(mut self, key: &str, from: impl Into<Value>, to: impl Into<Value>) -> Self {
        self.renoted.push((key.into(), from.into(), to.into()));
        self
    }

    /// The plan would differ in the revision of its [source](crate::Context::read_from) alone.
    pub fn moving(self, from: &str, to: &str) -> Self {
        self.renoting(SOURCE_REVISION, from, to)
    }

    /// Returns whether the source has moved.
    pub(crate) fn advance(&self, source: &mut Source) -> bool {
        let step =
            self.renoted.iter().find(|(key, from, _)| key == SOURCE_REVISION && *from == source.revision);
        step.and_then(|(.., to)| to.as_str()).map(|to| to.clone_into(&mut source.revision)).is_some()
    }

    /// A note that has another value came from elsewhere, and stays.
    pub(crate) fn renote(self, notes: &mut Map<String, Value>) {
        for (key, from, to) in self.renoted {
            if let Some(note) = notes.get_mut(&key).filter(|note| **note == from) {
                *note = to;
            }
        }
    }
}

/// The ways to find out whether a plan stands without making it again.
#[derive(Clone, Default)]
pub struct Polls {
    each: Vec<Arc<dyn Fn() -> Option<Standing> + Send + Sync>>,
    /// When the first is due.
    pub due: Option<Timestamp>,
}

impl Polls {
    pub fn add(
        &mut self,
        due: Option<SystemTime>,
        poll: impl Fn() -> Option<Standing> + Send + Sync + 'static,
    ) {
        self.due = self.due.into_iter().chain(Standing::until(due).until).min();
        self.each.push(Arc::new(poll));
    }

    /// It blocks. Nothing if the plan must be made again.
    pub fn ask(&self) -> Option<Standing> {
        let mut all = Standing::default();
        for poll in &self.each {
            let Standing { until, renoted } = poll()?;
            all.until = all.until.into_iter().chain(until).min();
            all.renoted.extend(renoted);
        }
        Some(all)
    }
}
