//! Keeps discovery current by watching CRDs and APIServices, and wakes those who asked about a kind.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use serde_json::Value;
use tokio::{sync::Notify, time};

use super::{Observer, Shared, Subscription, wake::Subscribers};
use crate::{
    api::{ApiError, Version},
    cluster::{Detail, Discovery, Endpoint, Name, Query, Sink},
    owner::Owner,
};

/// In place of a group or a kind: all of them.
pub const ANY: &str = "*";
/// Lets a burst of CRDs cause one reading.
const SETTLE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

pub struct ApiFollower {
    watches: [Shared<Definitions>; 2],
    changed: Arc<Notify>,
    discovery: Arc<Discovery>,
    subscribers: Subscribers,
}

struct Definitions {
    are_crds: bool,
    discovery: Arc<Discovery>,
    changed: Arc<Notify>,
    /// The version of each, once the first list is in.
    seen: Mutex<(HashMap<Name, Version>, bool)>,
}

impl Observer {
    pub fn api(&self, group: &str, kind: &str, owner: Owner) -> Subscription {
        self.apis.subscribe(&format!("{group}/{kind}"), owner)
    }

    pub fn follow_apis(&self) -> ApiFollower {
        let changed = Arc::new(Notify::new());
        let watches = [true, false].map(|are_crds| {
            let (discovery, changed) = (self.discovery.clone(), changed.clone());
            self.start(
                Query::default(),
                Detail::Metadata,
                Definitions { are_crds, discovery, changed, seen: Mutex::default() },
            )
        });
        ApiFollower { watches, changed, discovery: self.discovery.clone(), subscribers: self.apis.clone() }
    }
}

impl ApiFollower {
    pub async fn listed(&self) -> Result<(), ApiError> {
        self.watches[0].watch.listed().await.and(self.watches[1].watch.listed().await)
    }

    pub async fn run(self) {
        let mut known = self.discovery.last();
        loop {
            self.changed.notified().await;
            let mut pause = SETTLE;
            loop {
                time::sleep(pause).await;
                self.discovery.mark_outdated();
                if let Ok(apis) = self.discovery.current().await {
                    self.subscribers.wake_where(|topic| {
                        let (group, kind) = topic.split_once('/').unwrap_or_default();
                        let some = Some(group).filter(|group| *group != ANY);
                        if kind == ANY {
                            known.names(some) != apis.names(some)
                        } else {
                            known.find(group, kind) != apis.find(group, kind)
                        }
                    });
                    known = apis;
                    if !self.discovery.is_lagging() {
                        break;
                    }
                }
                pause = (pause * 2).min(LONGEST_PAUSE);
            }
        }
    }
}

impl Definitions {
    fn announce(&self, name: &Name, exists: bool) {
        if self.are_crds {
            self.discovery.expect_crd(name.parts().1, exists);
        } else {
            self.discovery.mark_outdated();
        }
        self.changed.notify_one();
    }
}

impl Sink for Definitions {
    fn collection(&self) -> Endpoint {
        if self.are_crds {
            Endpoint::crds()
        } else {
            Endpoint::collection("apiregistration.k8s.io/v1", "apiservices", None)
        }
    }

    fn put(&self, definition: Value) {
        let (name, version) = (Name::of(&definition), Version::of(&definition));
        let (versions, listed) = &mut *self.seen.lock();
        if versions.insert(name.clone(), version) != Some(version) && *listed {
            self.announce(&name, true);
        }
    }

    fn remove(&self, definition: Value) {
        let name = Name::of(&definition);
        self.seen.lock().0.remove(&name);
        self.announce(&name, false);
    }

    fn listed(&self, names: HashSet<Name>, _: Version) {
        let (versions, listed) = &mut *self.seen.lock();
        versions
            .extract_if(|name, _| !names.contains(name))
            .for_each(|(name, _)| self.announce(&name, false));
        *listed = true;
    }
}
