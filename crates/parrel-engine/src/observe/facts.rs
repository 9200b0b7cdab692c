//! Wakes a resource when an object that its plan read has changed. Nothing of the objects is kept.

use std::{
    collections::HashSet,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use serde_json::Value;

use super::{Observer, Shared, Subscription, Wake, wake::Subscribers};
use crate::{
    api::{ApiError, Version},
    cluster::{Detail, Endpoint, Name, Query, Sink},
    owner::Owner,
};

pub struct FactWatch {
    shared: Arc<Shared<Facts>>,
    _subscription: Subscription,
}

pub struct Facts {
    collection: Endpoint,
    /// By the object's name, or an empty one for all.
    subscribers: Subscribers,
    listed: AtomicBool,
}

impl FactWatch {
    pub fn start(observer: &Observer, collection: &Endpoint, name: &str, owner: Owner) -> Self {
        let shared = observer.facts.get(collection.clone(), || {
            let subscribers = Subscribers::new(observer.waker.clone(), Wake::Facts);
            let facts = Facts { collection: collection.clone(), subscribers, listed: AtomicBool::new(false) };
            observer.start(Query::default(), Detail::Metadata, facts)
        });
        Self { _subscription: shared.sink.subscribers.subscribe(name, owner), shared }
    }

    /// After this, no change can fall between a read of the object and the watch.
    pub async fn listed(&self) -> Result<(), ApiError> {
        self.shared.watch.listed().await
    }
}

impl Sink for Facts {
    fn collection(&self) -> Endpoint {
        self.collection.clone()
    }

    fn put(&self, object: Value) {
        if self.listed.load(Ordering::Relaxed) {
            self.subscribers.wake(Name::of(&object).parts().1);
            self.subscribers.wake("");
        }
    }

    fn remove(&self, object: Value) {
        self.put(object);
    }

    fn listed(&self, _: HashSet<Name>, _: Version) {
        if self.listed.swap(true, Ordering::Relaxed) {
            self.subscribers.wake_where(|_| true);
        }
    }
}
