//! Telling a resource that it should look again. It is never told more than how soon.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::mpsc;

use crate::owner::Owner;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wake {
    /// One of its objects was edited or deleted.
    Drift,
    /// How one of its objects is doing, or a Pod that it waits for.
    Health,
    /// Something that its plan asked about.
    Facts,
    /// Something outside the cluster that its plan read, though perhaps not in the part that was read.
    Source,
}

#[derive(Clone)]
pub struct Waker(mpsc::UnboundedSender<(Owner, Wake)>);

impl Waker {
    pub fn channel() -> (Self, mpsc::UnboundedReceiver<(Owner, Wake)>) {
        let (sender, receiver) = mpsc::unbounded_channel();
        (Self(sender), receiver)
    }

    pub fn wake(&self, owner: Owner, wake: Wake) {
        // Nobody listens once the operator is stopping.
        let _ = self.0.send((owner, wake));
    }
}

/// For each topic, how many subscriptions each resource holds.
type Topics = HashMap<Arc<str>, HashMap<Owner, u32>>;

#[derive(Clone)]
pub struct Subscribers {
    topics: Arc<Mutex<Topics>>,
    waker: Waker,
    wake: Wake,
}

/// The resource is woken for its topic until this is dropped.
pub struct Subscription {
    topics: Arc<Mutex<Topics>>,
    topic: Arc<str>,
    owner: Owner,
}

impl Subscribers {
    pub fn new(waker: Waker, wake: Wake) -> Self {
        Self { topics: Arc::default(), waker, wake }
    }

    pub fn subscribe(&self, topic: &str, owner: Owner) -> Subscription {
        let mut topics = self.topics.lock();
        let topic = topics.get_key_value(topic).map_or_else(|| topic.into(), |(known, _)| known.clone());
        *topics.entry(topic.clone()).or_default().entry(owner).or_default() += 1;
        Subscription { topics: self.topics.clone(), topic, owner }
    }

    pub fn wake(&self, topic: &str) {
        for owner in self.topics.lock().get(topic).into_iter().flat_map(HashMap::keys) {
            self.waker.wake(*owner, self.wake);
        }
    }

    pub fn wake_where(&self, changed: impl Fn(&str) -> bool) {
        let topics: Vec<_> = self.topics.lock().keys().filter(|topic| changed(topic)).cloned().collect();
        for topic in topics {
            self.wake(&topic);
        }
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let mut topics = self.topics.lock();
        let Some(owners) = topics.get_mut(&self.topic) else { return };
        if let Some(count) = owners.remove(&self.owner).filter(|count| *count > 1) {
            owners.insert(self.owner, count - 1);
        }
        if owners.is_empty() {
            topics.remove(&self.topic);
        }
    }
}
