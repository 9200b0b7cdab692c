//! All the objects of a type, each folded to a summary. Resources are woken only when the set of summaries changes.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use parking_lot::Mutex;
use serde_json::Value;

use super::{Observer, Shared, Subscription, Wake, wake::Subscribers};
use crate::{
    Survey,
    api::{ApiError, Version},
    cluster::{Detail, Endpoint, Name, Query, Sink},
    owner::Owner,
};

pub struct SurveyWatch {
    shared: Arc<Shared<Summaries>>,
    _subscription: Subscription,
}

pub struct Summaries {
    collection: Endpoint,
    summarize: fn(&Value) -> Option<Value>,
    subscribers: Subscribers,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    by_object: HashMap<Name, Arc<str>>,
    /// Each summary as JSON, and how many objects have it.
    counts: BTreeMap<Arc<str>, usize>,
    listed: bool,
}

impl SurveyWatch {
    pub fn start(observer: &Observer, collection: &Endpoint, survey: &Survey, owner: Owner) -> Self {
        let shared =
            observer.surveys.get((collection.clone(), survey.fields, survey.summarize as usize), || {
                let summaries = Summaries {
                    collection: collection.clone(),
                    summarize: survey.summarize,
                    subscribers: Subscribers::new(observer.waker.clone(), Wake::Facts),
                    state: Mutex::default(),
                };
                observer.start(
                    survey.fields.map(Query::fields).unwrap_or_default(),
                    Detail::Metadata,
                    summaries,
                )
            });
        Self { _subscription: shared.sink.subscribers.subscribe("", owner), shared }
    }

    pub async fn summaries(&self) -> Result<Vec<Value>, ApiError> {
        self.shared.watch.listed().await?;
        Ok(self
            .shared
            .sink
            .state
            .lock()
            .counts
            .keys()
            .filter_map(|it| serde_json::from_str(it).ok())
            .collect())
    }
}

impl State {
    /// Returns whether the set of summaries changed.
    fn set(&mut self, name: Name, summary: Option<String>) -> bool {
        let mut is_news = false;
        let before = match summary {
            None => self.by_object.remove(&name),
            Some(text) => {
                let known = self.counts.get_key_value(text.as_str()).map(|(known, _)| known.clone());
                is_news = known.is_none();
                let summary = known.unwrap_or_else(|| text.into());
                *self.counts.entry(summary.clone()).or_default() += 1;
                self.by_object.insert(name, summary)
            }
        };
        if let Some((before, count)) = before.and_then(|before| self.counts.remove_entry(&before)) {
            is_news |= count == 1;
            self.counts.extend((count > 1).then(|| (before, count - 1)));
        }
        is_news
    }
}

impl Summaries {
    fn note(&self, name: Name, summary: Option<String>) {
        let mut state = self.state.lock();
        if state.set(name, summary) && state.listed {
            self.subscribers.wake("");
        }
    }
}

impl Sink for Summaries {
    fn collection(&self) -> Endpoint {
        self.collection.clone()
    }

    fn put(&self, object: Value) {
        self.note(
            Name::of(&object),
            (self.summarize)(&object["metadata"]).map(|summary| summary.to_string()),
        );
    }

    fn remove(&self, object: Value) {
        self.note(Name::of(&object), None);
    }

    fn listed(&self, names: HashSet<Name>, _: Version) {
        let gone: Vec<_> =
            self.state.lock().by_object.keys().filter(|name| !names.contains(name)).cloned().collect();
        for name in gone {
            self.note(name, None);
        }
        self.state.lock().listed = true;
    }
}
