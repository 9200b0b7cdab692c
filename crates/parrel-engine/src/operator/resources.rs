//! The watch on one kind's resources.

use std::{collections::HashSet, sync::Arc};

use serde_json::Value;
use tokio::sync::mpsc::UnboundedSender;

use crate::{
    Api,
    api::Version,
    cluster::{Endpoint, Name, Sink},
    lifecycle::Snapshot,
};

pub enum News {
    Seen {
        kind: usize,
        resource: Arc<Snapshot>,
    },
    Gone(Box<Snapshot>),
    /// Of one namespace, or of the whole cluster.
    Listed {
        kind: usize,
        namespace: Option<String>,
        names: HashSet<Name>,
    },
}

pub struct Resources {
    /// The kind's position among those served.
    pub kind: usize,
    pub api: Api,
    pub namespace: Option<String>,
    pub news: UnboundedSender<News>,
}

impl Resources {
    fn tell(&self, news: News) {
        // Nobody listens once the operator is stopping.
        let _ = self.news.send(news);
    }
}

impl Sink for Resources {
    fn collection(&self) -> Endpoint {
        Endpoint::collection(&self.api.api_version(), &self.api.plural, self.namespace.as_deref())
    }

    fn put(&self, object: Value) {
        self.tell(News::Seen {
            kind: self.kind,
            resource: Arc::new(Snapshot::of(&self.api, &object).abridged()),
        });
    }

    fn remove(&self, object: Value) {
        self.tell(News::Gone(Box::new(Snapshot::of(&self.api, &object).abridged())));
    }

    fn listed(&self, names: HashSet<Name>, _: Version) {
        self.tell(News::Listed { kind: self.kind, namespace: self.namespace.clone(), names });
    }
}
