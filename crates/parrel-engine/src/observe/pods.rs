//! The Pods that are in trouble in one namespace. Watched only while a workload there keeps a resource waiting.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use parking_lot::Mutex;
use serde_json::Value;

use super::{Observer, Shared, Subscription, Wake, wake::Subscribers};
use crate::{
    api::Version,
    api::selects,
    cluster::{Detail, Endpoint, Name, Query, Sink},
    health::pod_trouble,
    owner::Owner,
};

pub struct PodWatch {
    shared: Arc<Shared<Pods>>,
    _subscription: Subscription,
}

pub struct Pods {
    namespace: String,
    subscribers: Subscribers,
    /// By name, so that the same Pod speaks for a workload each time.
    troubled: Mutex<BTreeMap<String, Trouble>>,
}

#[derive(Clone, PartialEq)]
struct Trouble {
    labels: Value,
    cause: String,
}

impl PodWatch {
    pub fn start(observer: &Observer, namespace: &str, owner: Owner) -> Self {
        let shared = observer.pods.get(namespace.into(), || {
            let subscribers = Subscribers::new(observer.waker.clone(), Wake::Health);
            let pods = Pods { namespace: namespace.into(), subscribers, troubled: Mutex::default() };
            observer.start(Query::fields("status.phase!=Succeeded"), Detail::Whole, pods)
        });
        Self { _subscription: shared.sink.subscribers.subscribe("", owner), shared }
    }

    pub fn namespace(&self) -> &str {
        &self.shared.sink.namespace
    }

    /// Without the right to list Pods, status says less, and nothing else changes.
    pub async fn listed(&self) {
        let _ = self.shared.watch.listed().await;
    }

    pub fn trouble(&self, selector: &Value) -> Option<String> {
        let troubled = self.shared.sink.troubled.lock();
        let (name, trouble) = troubled.iter().find(|(_, trouble)| selects(selector, &trouble.labels))?;
        Some(format!("Pod {name}: {}", trouble.cause))
    }
}

impl Pods {
    fn set(&self, pod: &Value, trouble: Option<&Trouble>) {
        let name = pod["metadata"]["name"].as_str().unwrap_or_default();
        let before = match trouble.cloned() {
            Some(trouble) => self.troubled.lock().insert(name.into(), trouble),
            None => self.troubled.lock().remove(name),
        };
        if before.as_ref() != trouble {
            self.subscribers.wake("");
        }
    }
}

impl Sink for Pods {
    fn collection(&self) -> Endpoint {
        Endpoint::collection("v1", "pods", Some(&self.namespace))
    }

    fn put(&self, pod: Value) {
        let cause = pod_trouble(&pod).filter(|_| pod["metadata"]["deletionTimestamp"].is_null());
        self.set(
            &pod,
            cause.map(|cause| Trouble { labels: pod["metadata"]["labels"].clone(), cause }).as_ref(),
        );
    }

    fn remove(&self, pod: Value) {
        self.set(&pod, None);
    }

    fn listed(&self, names: HashSet<Name>, _: Version) {
        self.troubled.lock().retain(|name, _| names.contains(&Name::new(Some(&self.namespace), name)));
        self.subscribers.wake("");
    }
}
