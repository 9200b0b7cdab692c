//! A watch on one object, which is kept whole.

use std::{collections::HashSet, sync::Arc, time::Duration};

use serde_json::Value;
use tokio::{sync::watch, time::Instant};

use super::{Client, Detail, Endpoint, Name, Query, Sink, Watch};
use crate::api::{ApiError, Version};

/// Clones share one watch, and each notices changes for itself.
#[derive(Clone)]
pub struct Followed {
    collection: Endpoint,
    name: String,
    latest: watch::Receiver<Sighting>,
    _watch: Arc<Watch>,
}

#[derive(Clone)]
pub struct Sighting {
    pub object: Option<Arc<Value>>,
    /// When we first saw it so, by our own clock.
    pub since: Instant,
}

struct Latest {
    collection: Endpoint,
    sender: watch::Sender<Sighting>,
}

impl Followed {
    /// It selects by name, so the right to that one object is enough.
    pub async fn start(
        client: &Client,
        collection: Endpoint,
        name: &str,
        silence: Duration,
    ) -> Result<Self, ApiError> {
        let (sender, latest) = watch::channel(Sighting { object: None, since: Instant::now() });
        let sink = Arc::new(Latest { collection: collection.clone(), sender });
        let query = Query::fields(format!("metadata.name={name}"));
        let watch = Watch::start(client.clone(), query, Detail::Whole, silence, sink);
        watch.listed().await?;
        Ok(Self { collection, name: name.into(), latest, _watch: Arc::new(watch) })
    }

    pub fn collection(&self) -> &Endpoint {
        &self.collection
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn endpoint(&self) -> Endpoint {
        self.collection.join(&self.name)
    }

    pub fn peek(&self) -> Option<Arc<Value>> {
        self.latest.borrow().object.clone()
    }

    pub fn look(&mut self) -> Sighting {
        self.latest.borrow_and_update().clone()
    }

    /// Completes once it differs from the last [look](Self::look).
    pub async fn changed(&mut self) {
        if self.latest.changed().await.is_err() {
            std::future::pending::<()>().await;
        }
    }
}

impl Latest {
    fn set(&self, object: Option<Value>) {
        self.sender.send_if_modified(|seen| {
            let is_news =
                seen.object.as_deref().map(|it| &it["metadata"]) != object.as_ref().map(|it| &it["metadata"]);
            if is_news {
                *seen = Sighting { object: object.map(Arc::new), since: Instant::now() };
            }
            is_news
        });
    }
}

impl Sink for Latest {
    fn collection(&self) -> Endpoint {
        self.collection.clone()
    }

    fn put(&self, object: Value) {
        self.set(Some(object));
    }

    fn remove(&self, _: Value) {
        self.set(None);
    }

    fn listed(&self, names: HashSet<Name>, _: Version) {
        if names.is_empty() {
            self.set(None);
        }
    }
}
