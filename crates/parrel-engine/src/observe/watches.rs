//! The watches that one resource holds: one for each type among its objects.

use std::sync::Arc;

use parking_lot::Mutex;
use parrel_manifest::ObjectId;

use super::{Observer, objects::ObjectWatch};
use crate::{
    Problem,
    observation::{Observation, Observations},
    plan::Target,
};

#[derive(Default)]
pub struct Watches(Mutex<Vec<ObjectWatch>>);

impl Watches {
    pub fn of(&self, id: &ObjectId) -> Option<ObjectWatch> {
        self.0.lock().iter().find(|watch| watch.is_of(id)).cloned()
    }

    /// Starts to watch the types of these objects all at once, and waits for their first lists.
    pub async fn start(&self, observer: &Observer, targets: Vec<&Target>) -> Vec<Problem> {
        let mut unlisted: Vec<(ObjectWatch, &Target)> = Vec::new();
        for target in targets {
            let watch = self.of(&target.id).unwrap_or_else(|| {
                let watch = ObjectWatch::start(observer, target);
                self.0.lock().push(watch.clone());
                watch
            });
            if !watch.is_listed() && !unlisted.iter().any(|(other, _)| other.is_of(&target.id)) {
                unlisted.push((watch, target));
            }
        }
        let mut problems = Vec::new();
        for (watch, target) in unlisted {
            let failure = watch.listed().await.err();
            problems.extend(failure.map(|error| error.problem(format!("watching {}", target.plural))));
        }
        problems
    }

    /// Gives up the watches of types that none of these objects has.
    pub fn retain<'a>(&self, ids: &(impl Iterator<Item = &'a ObjectId> + Clone)) {
        self.0.lock().retain(|watch| ids.clone().any(|id| watch.is_of(id)));
    }
}

impl Observations for Watches {
    fn get(&self, id: &ObjectId) -> Option<Arc<Observation>> {
        Some(self.of(id)?.get(id)?.0)
    }

    fn is_listed(&self, id: &ObjectId) -> bool {
        self.of(id).is_some_and(|watch| watch.is_listed())
    }
}
