//! The managed objects of one type, as last seen by the watch or in a reply.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use parking_lot::Mutex;
use parrel_manifest::ObjectId;
use serde_json::Value;

use super::{Observer, Shared, Wake, Waker};
use crate::{
    api::{ApiError, Version},
    cluster::{Detail, Discovery, Endpoint, Name, Query, Sink},
    digest::Digest,
    health::needs_status,
    names,
    observation::{Finish, Observation},
    owner::Owner,
    plan::Target,
};

#[derive(Clone)]
pub struct ObjectWatch(Arc<Shared<Objects>>);

pub struct Objects {
    group: String,
    kind: String,
    api_version: String,
    plural: String,
    discovery: Arc<Discovery>,
    waker: Waker,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    seen: HashMap<Name, (Arc<Observation>, Version)>,
    /// Jobs that finished and went before their resource could look.
    expired: HashMap<Name, Arc<Observation>>,
    /// Whatever is older than this and not in `seen` is gone.
    complete_until: Version,
    listed: bool,
}

fn name_of(id: &ObjectId) -> Name {
    Name::new(id.namespace.as_deref(), &id.name)
}

impl ObjectWatch {
    pub fn start(observer: &Observer, target: &Target) -> Self {
        let ObjectId { group, kind, .. } = &target.id;
        Self(observer.objects.get((group.clone(), kind.clone()), || {
            let objects = Objects {
                group: group.clone(),
                kind: kind.clone(),
                api_version: target.api_version.clone(),
                plural: target.plural.clone(),
                discovery: observer.discovery.clone(),
                waker: observer.waker.clone(),
                state: Mutex::default(),
            };
            let detail = if needs_status(group, kind) { Detail::Whole } else { Detail::Metadata };
            observer.start(Query::labels(names::OWNER), detail, objects)
        }))
    }

    pub fn is_of(&self, id: &ObjectId) -> bool {
        id.is(&self.0.sink.group, &self.0.sink.kind)
    }

    pub fn is_listed(&self) -> bool {
        self.0.sink.state.lock().listed
    }

    pub async fn listed(&self) -> Result<(), ApiError> {
        self.0.watch.listed().await
    }

    pub fn get(&self, id: &ObjectId) -> Option<(Arc<Observation>, Version)> {
        self.0.sink.state.lock().seen.get(&name_of(id)).cloned()
    }

    /// How the Job with this content ended, whether or not it is still there.
    pub fn take_finish(&self, id: &ObjectId, content: Digest) -> Option<Finish> {
        let (name, mut state) = (name_of(id), self.0.sink.state.lock());
        let expired = state.expired.remove(&name);
        let job = state.seen.get(&name).map(|(seen, _)| seen.clone()).or(expired)?;
        job.finish.as_deref().filter(|_| job.content == Some(content)).cloned()
    }

    /// Takes in a reply, so that no decision rests on a watch that lags behind our own write. The watch will then
    /// find no news in it, so whoever else it concerns is woken here.
    pub fn note(&self, object: &Value, reader: Owner) -> Arc<Observation> {
        let sink = &self.0.sink;
        let (observation, version) = Observation::of(&sink.group, &sink.kind, object);
        let (name, observation) = (Name::of(object), Arc::new(observation));
        let mut state = sink.state.lock();
        let is_news = match state.seen.get(&name) {
            Some((_, seen)) => !version.is_before(*seen),
            None => !version.is_before(state.complete_until),
        };
        if is_news && observation.owner.is_some() {
            let before = state.seen.insert(name, (observation.clone(), version));
            sink.tell(before.as_ref().map(|(before, _)| &**before), &observation, Some(reader));
        }
        observation
    }

    /// The object with this UID is known to be gone.
    pub fn forget(&self, id: &ObjectId, uid: &str, reader: Owner) {
        let (name, mut state) = (name_of(id), self.0.sink.state.lock());
        if let Some((seen, _)) = state.seen.get(&name).filter(|(seen, _)| *seen.uid == *uid) {
            self.0.sink.wake(seen, Wake::Drift, Some(reader));
            state.seen.remove(&name);
        }
    }
}

impl Objects {
    /// `reader` knows already.
    fn wake(&self, observation: &Observation, wake: Wake, reader: Option<Owner>) {
        if let Some(owner) = observation.owner.filter(|owner| Some(*owner) != reader) {
            self.waker.wake(owner, wake);
        }
    }

    /// Wakes the owner of an object that has changed, and whoever has lost it.
    fn tell(&self, before: Option<&Observation>, now: &Observation, reader: Option<Owner>) {
        if before == Some(now) {
            return;
        }
        let is_edited = before.is_some_and(|before| now.departs_from(before));
        self.wake(now, if is_edited { Wake::Drift } else { Wake::Health }, reader);
        if let Some(lost) = before.filter(|before| before.owner != now.owner) {
            self.wake(lost, Wake::Drift, reader);
        }
    }
}

impl Sink for Objects {
    fn collection(&self) -> Endpoint {
        Endpoint::collection(
            &self.discovery.living_version(&self.api_version, &self.kind),
            &self.plural,
            None,
        )
    }

    fn put(&self, object: Value) {
        let (observation, version) = Observation::of(&self.group, &self.kind, &object);
        let (name, observation) = (Name::of(&object), Arc::new(observation));
        let mut state = self.state.lock();
        if state.seen.get(&name).is_some_and(|(_, seen)| version.is_before(*seen)) {
            return;
        }
        let before = state.seen.insert(name, (observation.clone(), version)).map(|(before, _)| before);
        if state.listed {
            self.tell(before.as_deref(), &observation, None);
        }
    }

    fn remove(&self, object: Value) {
        let (last, version) = Observation::of(&self.group, &self.kind, &object);
        let (name, mut state) = (Name::of(&object), self.state.lock());
        state.complete_until = state.complete_until.max(version);
        if state.seen.get(&name).is_none_or(|(_, seen)| version.is_before(*seen)) {
            return;
        }
        state.seen.remove(&name);
        self.wake(&last, Wake::Drift, None);
        if last.finish.is_some() && last.fields.is_some() {
            state.expired.insert(name, Arc::new(last));
        }
    }

    fn listed(&self, names: HashSet<Name>, version: Version) {
        let mut state = self.state.lock();
        state.seen.retain(|name, (observation, seen)| {
            let stays = names.contains(name) || version.is_before(*seen);
            if !stays {
                self.wake(observation, Wake::Drift, None);
            }
            stays
        });
        state.complete_until = state.complete_until.max(version);
        state.listed = true;
    }
}
