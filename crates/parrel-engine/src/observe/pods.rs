//! The Pods that are in trouble in one namespace. Watched only while a workload there keeps a resource waiting.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use parking_lot::Mutex;
use parrel_manifest::items;
use serde_json::Value;

use super::{Observer, Shared, Subscription, Wake, wake::Subscribers};
use crate::{
    cluster::{Detail, Endpoint, Name, Query, Sink, Version},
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

impl Observer {
    pub fn pods(&self, namespace: &str, owner: Owner) -> PodWatch {
        let shared = self.pods.get(namespace.into(), || {
            let subscribers = Subscribers::new(self.waker.clone(), Wake::Health);
            let pods = Pods { namespace: namespace.into(), subscribers, troubled: Mutex::default() };
            self.start(Query::fields("status.phase!=Succeeded"), Detail::Whole, pods)
        });
        PodWatch { _subscription: shared.sink.subscribers.subscribe("", owner), shared }
    }
}

impl PodWatch {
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

pub fn selects(selector: &Value, labels: &Value) -> bool {
    let satisfies = |requirement: &Value| {
        let value = &labels[requirement["key"].as_str().unwrap_or_default()];
        match requirement["operator"].as_str() {
            Some("In") => items(&requirement["values"]).contains(value),
            Some("NotIn") => !items(&requirement["values"]).contains(value),
            Some("Exists") => !value.is_null(),
            _ => value.is_null(),
        }
    };
    selector["matchLabels"].as_object().into_iter().flatten().all(|(key, value)| labels[key] == *value)
        && items(&selector["matchExpressions"]).iter().all(satisfies)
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn selectors_have_labels_and_expressions() {
        let selector = json!({"matchLabels": {"app": "a"}, "matchExpressions": [
            {"key": "tier", "operator": "In", "values": ["web"]},
            {"key": "canary", "operator": "DoesNotExist"},
        ]});
        assert!(selects(&selector, &json!({"app": "a", "tier": "web"})));
        for labels in [
            json!({"app": "b", "tier": "web"}),
            json!({"app": "a"}),
            json!({"app": "a", "tier": "web", "canary": ""}),
        ] {
            assert!(!selects(&selector, &labels), "{labels}");
        }
    }
}
