//! One watch for all who want the same thing.

use std::{
    collections::HashMap,
    hash::Hash,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;

use crate::cluster::Watch;

pub struct Shared<S> {
    pub sink: Arc<S>,
    pub watch: Watch,
}

pub struct Pool<K, S>(Mutex<HashMap<K, Weak<Shared<S>>>>);

impl<K, S> Default for Pool<K, S> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Eq + Hash, S> Pool<K, S> {
    pub fn get(&self, key: K, start: impl FnOnce() -> Shared<S>) -> Arc<Shared<S>> {
        let mut watches = self.0.lock();
        if let Some(running) = watches.get(&key).and_then(Weak::upgrade) {
            return running;
        }
        if watches.len() == watches.capacity() {
            watches.retain(|_, watch| watch.strong_count() > 0);
        }
        let started = Arc::new(start());
        watches.insert(key, Arc::downgrade(&started));
        started
    }
}
