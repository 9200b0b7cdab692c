//! Calls a function for each object of a kind whenever it changes.

use std::{convert::Infallible, fmt::Debug, sync::Arc, time::Duration};

use futures::{Stream, StreamExt, stream};
use kube::{
    Api, Client, Resource,
    api::{Patch, PatchParams},
    core::NamespaceResourceScope,
    runtime::{
        WatchStreamExt, applier,
        controller::{Action, Config},
        reflector::{self, ObjectRef, Store},
        watcher::{self, Event},
    },
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

const CONCURRENCY: u16 = 32;
/// Short and fixed: the server is local, and a test is waiting for it to come back.
const RETRY_DELAY: Duration = Duration::from_millis(250);

/// Runs `reconcile` on each change, and on every object whenever `revisit` yields.
pub(super) fn spawn<K, F>(
    client: &Client,
    revisit: impl Stream<Item = ()> + Send + 'static,
    reconcile: impl Fn(Client, Arc<K>) -> F + Send + 'static,
) where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static,
    F: Future<Output = kube::Result<()>> + Send + 'static,
{
    let (store, writer) = reflector::store();
    let events = watcher::watcher(Api::<K>::all(client.clone()), watcher::Config::default())
        .modify(|object| object.meta_mut().managed_fields = None)
        .reflect(writer)
        .filter_map(|event| async {
            if let Err(error) = &event {
                tracing::debug!(%error, "the simulated node lost a watch");
                tokio::time::sleep(RETRY_DELAY).await;
            }
            event.ok()
        });
    // A list reaches the store only when it is complete, so that is when its objects are visited.
    let known = store.clone();
    let queue = stream::select(events, revisit.map(|()| Event::InitDone))
        .flat_map(move |event| stream::iter(affected(&event, &known)))
        .map(Ok::<_, Infallible>);

    let client = client.clone();
    let run = move |object, _| {
        let step = reconcile(client.clone(), object);
        Box::pin(async { step.await.map(|()| Action::await_change()) })
    };
    let work = applier(run, on_error, Arc::new(()), store, queue, Config::default().concurrency(CONCURRENCY));
    tokio::spawn(work.for_each(|_| async {}));
}

fn affected<K: Resource<DynamicType = ()> + Clone>(event: &Event<K>, store: &Store<K>) -> Vec<ObjectRef<K>> {
    match event {
        Event::Apply(object) => vec![ObjectRef::from_obj(object)],
        Event::InitDone => store.state().iter().map(|object| ObjectRef::from_obj(&**object)).collect(),
        Event::Init | Event::InitApply(_) | Event::Delete(_) => Vec::new(),
    }
}

fn on_error<K>(_: Arc<K>, error: &kube::Error, _: Arc<()>) -> Action {
    match error {
        // The object has changed or gone, and the watch is about to say so.
        kube::Error::Api(status) if matches!(status.code, 404 | 409) => Action::await_change(),
        kube::Error::Api(status) if matches!(status.code, 400 | 403 | 422) => {
            tracing::warn!(reason = status.message, "the API server refused a write of the simulated node");
            Action::requeue(Duration::from_secs(5))
        }
        _ => Action::requeue(RETRY_DELAY),
    }
}

/// The API of the object's kind in the object's namespace.
pub(super) fn api_of<K>(client: Client, object: &K) -> Api<K>
where
    K: Resource<DynamicType = (), Scope = NamespaceResourceScope>,
{
    Api::namespaced(client, object.meta().namespace.as_deref().unwrap_or_default())
}

/// Merges `status` into the object's, unless the object has changed since it was seen.
pub(super) async fn patch_status<K>(client: Client, object: &K, status: Value) -> kube::Result<()>
where
    K: Resource<DynamicType = (), Scope = NamespaceResourceScope> + DeserializeOwned,
{
    let meta = object.meta();
    let patch = json!({ "metadata": { "resourceVersion": meta.resource_version }, "status": status });
    let params = PatchParams { field_manager: Some("parrel-sandbox".into()), ..PatchParams::default() };
    let name = meta.name.as_deref().unwrap_or_default();
    api_of(client, object).patch_status(name, &params, &Patch::Merge(patch)).await.map(drop)
}
