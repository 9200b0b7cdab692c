//! Objects as the check read them, so that a write in the same pass need not read them again.

use parking_lot::Mutex;
use parrel_manifest::ObjectId;
use serde_json::Value;

use super::{CONCURRENCY, Pass};
use crate::{
    cluster::{ApiError, Version},
    plan::Target,
};

#[derive(Default)]
pub struct Checked(Mutex<Vec<(ObjectId, Value)>>);

impl Checked {
    /// Only a few are kept: most changes are small, and a large one must not hold all its objects in memory.
    pub fn keep(&self, id: &ObjectId, live: Value) {
        let mut kept = self.0.lock();
        if kept.len() < CONCURRENCY {
            kept.push((id.clone(), live));
        }
    }

    fn take(&self, id: &ObjectId) -> Option<Value> {
        let mut kept = self.0.lock();
        let place = kept.iter().position(|(known, _)| known == id)?;
        Some(kept.swap_remove(place).1)
    }
}

impl Pass {
    /// The watch may lag, but the write of new content names the version that was read, and a conflict reads again.
    pub(super) async fn read_unless_checked(&self, target: &Target) -> Result<Option<Value>, ApiError> {
        let seen =
            self.watch_of(&target.id).and_then(|watch| watch.get(&target.id)).map(|(_, version)| version);
        let is_current =
            |live: &Value| seen == Some(Version::of(live)) && Version::of(live).precondition().is_some();
        match self.checked.take(&target.id).filter(is_current) {
            Some(live) => Ok(Some(live)),
            None => self.read(target).await,
        }
    }
}
