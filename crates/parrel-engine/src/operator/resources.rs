//! The watch on one kind's resources.

use std::{collections::HashSet, sync::Arc};

use serde_json::Value;
use tokio::sync::mpsc::UnboundedSender;

use crate::{
    Api,
    cluster::{Endpoint, Name, Sink, Version},
    reconcile::Snapshot,
};

pub enum News {
    Seen { kind: usize, resource: Arc<Snapshot> },
    Gone(Box<Snapshot>),
    Listed { kind: usize, names: HashSet<Name> },
}

pub struct Resources {
    /// The kind's position among those served.
    pub kind: usize,
    pub api: Api,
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
        Endpoint::collection(&self.api.api_version(), &self.api.plural, None)
    }

    fn put(&self, object: Value) {
        self.tell(News::Seen { kind: self.kind, resource: Arc::new(Snapshot::of(&self.api, &object)) });
    }

    fn remove(&self, object: Value) {
        self.tell(News::Gone(Box::new(Snapshot::of(&self.api, &object))));
    }

    fn listed(&self, names: HashSet<Name>, _: Version) {
        self.tell(News::Listed { kind: self.kind, names });
    }
}
