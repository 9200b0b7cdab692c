//! The live cluster as a plan sees it. Each question starts a watch for a new answer.

use std::sync::Arc;

use parking_lot::Mutex;
use parrel_manifest::{Object, ObjectId, split_api_version};
use tokio::runtime::Handle;

use super::Engine;
use crate::{
    Problem,
    cluster::{Client, Detail, Endpoint, Served},
    kind::World,
    observe::{FactWatch, Subscription},
    owner::Owner,
};

/// Held for as long as the plan that asked them stands.
#[derive(Default)]
pub struct Questions {
    apis: Vec<Subscription>,
    objects: Vec<FactWatch>,
}

/// Its methods block, so it belongs on a thread outside the runtime.
pub struct LiveWorld {
    pub engine: Arc<Engine>,
    pub client: Client,
    pub runtime: Handle,
    pub owner: Owner,
    pub questions: Mutex<Questions>,
}

impl LiveWorld {
    fn ask(
        &self,
        group: &str,
        kind: &str,
        matters: impl Fn(Option<&Served>) -> bool,
    ) -> Result<Option<Served>, Problem> {
        // Subscribed first, so that no change falls between the answer and the subscription.
        let subscription = self.engine.observer.api(group, kind, self.owner);
        let served = self.runtime.block_on(self.engine.discovery.served(group, kind));
        if !served.as_ref().is_ok_and(|served| !matters(served.as_ref())) {
            self.questions.lock().apis.push(subscription);
        }
        served
    }
}

impl World for LiveWorld {
    fn served(&self, group: &str, kind: &str) -> Result<Option<Served>, Problem> {
        self.ask(group, kind, |_| true)
    }

    fn needed(&self, api_version: &str, kind: &str) -> Result<Option<Served>, Problem> {
        let (group, version) = split_api_version(api_version);
        self.ask(group, kind, |served| served.is_none_or(|served| !served.has_version(version)))
    }

    fn object(&self, api_version: &str, id: &ObjectId) -> Result<Option<Object>, Problem> {
        let version = split_api_version(api_version).1;
        let served = self.needed(api_version, &id.kind)?.filter(|served| served.has_version(version));
        let Some(served) = served.filter(|_| !matches!(id.name.as_str(), "" | "." | "..")) else {
            return Ok(None);
        };
        let collection = Endpoint::collection(
            api_version,
            &served.plural,
            id.namespace.as_deref().filter(|_| served.namespaced),
        );
        let found = self.runtime.block_on(async {
            let watch = self.engine.observer.fact(&collection, &id.name, self.owner);
            let listed = watch.listed().await;
            self.questions.lock().objects.push(watch);
            listed?;
            self.client.get(&collection.join(&id.name), Detail::Whole).await
        });
        Ok(found.map_err(|error| error.problem(id))?.map(Object::new).transpose()?)
    }
}
