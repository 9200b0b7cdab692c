//! Deleting what is no longer wanted, last stage first. Only the inventory says what that is.

use std::collections::HashSet;

use parrel_manifest::ObjectId;
use serde_json::Value;

use super::{Pass, concurrently, events::Event};
use crate::{
    Problem,
    cluster::{ApiError, Version},
    health::deletion_delay,
    kind::DeletionPolicy,
    observe::ObjectWatch,
    owner::{Standing, standing},
    problem::first_few,
    record::{Entry, Role},
    status::Unready,
};

enum Removal {
    Deleted,
    /// It was gone already, or is not ours.
    Forgotten,
    /// Finalizers hold it. They are never ours to strip.
    Held(String),
}

impl Pass {
    /// Removes the leftovers, and sets aside those that hold data.
    pub(super) async fn prune(&mut self) {
        if self
            .record
            .inventory
            .iter()
            .all(|entry| matches!(entry.role, Role::Wanted | Role::Borrowed | Role::Hook))
        {
            return;
        }
        // An object that was not upgraded may still use what the revision before had.
        if self.record.with_role(Role::Wanted).any(|entry| self.is_left_alone(entry) && !entry.was_applied())
        {
            return;
        }
        let kept = match self.set_aside().await {
            Ok(kept) => kept,
            Err(problem) => return self.problems.push(problem),
        };
        let deleted = self.remove_leftovers(|_| true).await;
        if deleted.iter().any(|id| id.kind == "HorizontalPodAutoscaler") {
            self.doubt_autoscalers();
            self.look_again_at(tokio::time::Instant::now());
        }
        let mut events = kept_events(&kept);
        if !deleted.is_empty() {
            events.push(Event::normal("Pruned", format!("deleted {}", first_few(&deleted, 10, ", "))));
        }
        self.emit(events).await;
    }

    /// Sorts what is unwanted into what stays and what goes. Returns what stays from now on.
    pub(super) async fn set_aside(&mut self) -> Result<Vec<ObjectId>, Problem> {
        let unwanted = self.indices(|entry| matches!(entry.role, Role::Leftover | Role::Kept));
        let staying: Vec<_> =
            unwanted.iter().copied().filter(|index| self.stays(&self.record.inventory[*index])).collect();
        self.watch(&staying).await;
        let (mut kept, mut gone) = (Vec::new(), HashSet::new());
        for entry in staying.iter().map(|index| &self.record.inventory[*index]) {
            if !self.is_there(entry).await.map_err(|error| error.problem(entry.id()))? {
                gone.insert(entry.id().clone());
            }
        }
        for index in unwanted {
            let entry = &self.record.inventory[index];
            let role = if staying.binary_search(&index).is_ok() { Role::Kept } else { Role::Leftover };
            if role != entry.role && !gone.contains(entry.id()) {
                kept.extend((role == Role::Kept).then(|| entry.id().clone()));
                let entry = &mut self.record.inventory[index];
                entry.role = role;
                entry.target.keep |= entry.adopted;
                self.record_changed();
            }
        }
        self.forget(&gone);
        Ok(kept)
    }

    /// Whether the object exists, and is ours. The watch may not yet show one whose create went unanswered.
    async fn is_there(&self, entry: &Entry) -> Result<bool, ApiError> {
        if let Some(seen) = self.observed(entry.id()) {
            return Ok(seen.owner == Some(self.owner));
        }
        let may_be = !self.watch_of(entry.id()).is_some_and(ObjectWatch::is_listed);
        if entry.applied.is_some() {
            return Ok(may_be);
        }
        let is_ours = |live: Value| standing(&live, &self.resource.id, entry.listed()) == Standing::Ours;
        match self.read(&entry.target).await {
            Err(error) if error.is_forbidden() => Ok(may_be),
            live => Ok(live?.is_some_and(is_ours)),
        }
    }

    pub(super) fn stays(&self, entry: &Entry) -> bool {
        if entry.adopted && !self.resource.deleting {
            return true;
        }
        entry.target.keep
            && (self.memory.controls.deletion_policy != DeletionPolicy::Purge || self.is_in_use(entry.id()))
    }

    /// Even `Purge` spares a Namespace or a CRD that would take objects with it that a resource still wants.
    fn is_in_use(&self, id: &ObjectId) -> bool {
        let holds = |group: &str, plural: &str, namespace: Option<&str>| match id.kind.as_str() {
            "Namespace" => namespace == Some(&id.name),
            "CustomResourceDefinition" => id.name.split_once('.') == Some((plural, group)),
            _ => false,
        };
        let mut wanted = self.record.with_role(Role::Wanted).map(|entry| &entry.target);
        (id.is("", "Namespace")
            && (id.name == self.engine.namespace || self.resource.id.namespace.as_ref() == Some(&id.name)))
            || wanted.any(|target| holds(&target.id.group, &target.plural, target.id.namespace.as_deref()))
            || self.engine.observer.others_have(self.owner, holds)
    }

    /// A stage goes only when the one after it has gone, so that a controller outlives its custom resources.
    pub(super) async fn remove_leftovers(&mut self, picks: fn(&Entry) -> bool) -> Vec<ObjectId> {
        let (mut deleted, mut abandoned) = (Vec::new(), HashSet::new());
        loop {
            let goes = |entry: &Entry| {
                entry.role == Role::Leftover && picks(entry) && !abandoned.contains(entry.id())
            };
            let Some(last) = self.indices(goes).into_iter().map(|index| self.stage_of(index)).max() else {
                break;
            };
            let stage = self.indices(|entry| goes(entry) && entry.target.stage == last);
            // Two groups can serve one object, so a leftover may be a wanted object under another name.
            let wanted: HashSet<_> = self.record.with_role(Role::Wanted).filter_map(Entry::uid).collect();
            let outcomes =
                concurrently(stage.iter().map(|index| self.remove(&self.record.inventory[*index], &wanted)))
                    .await;
            let (mut gone, abandoned_before) = (HashSet::new(), abandoned.len());
            for (&index, outcome) in stage.iter().zip(outcomes) {
                let id = self.record.inventory[index].id().clone();
                match outcome {
                    Ok(Removal::Deleted) => {
                        deleted.push(id.clone());
                        gone.insert(id);
                    }
                    Ok(Removal::Forgotten) => drop(gone.insert(id)),
                    Ok(Removal::Held(message)) => {
                        self.watch(&[index]).await;
                        self.wait_until_gone(&id);
                        self.lingering.push(Unready { object: id.to_string(), message });
                    }
                    Err(error) => {
                        let problem = error.problem(format!("deleting {id}"));
                        self.problems.push(if error.is_invalid() { problem.retry_slowly() } else { problem });
                        // The right will not come back, and the account may still have others.
                        if error.is_forbidden() && self.resource.deleting && self.is_home_going().await {
                            abandoned.insert(id);
                        }
                    }
                }
            }
            self.forget(&gone);
            if gone.len() + abandoned.len() - abandoned_before < stage.len() {
                break;
            }
        }
        deleted
    }

    fn forget(&mut self, gone: &HashSet<ObjectId>) {
        if !gone.is_empty() {
            self.record.inventory.retain(|entry| !gone.contains(entry.id()));
            self.record_changed();
        }
    }

    async fn remove(&self, entry: &Entry, wanted: &HashSet<&str>) -> Result<Removal, ApiError> {
        // What the watch saw is enough to act on, since the delete is refused if the object has changed since.
        let seen = self.watch_of(entry.id()).and_then(|watch| watch.get(entry.id()));
        let seen = seen.filter(|(seen, _)| {
            seen.owner == Some(self.owner) && Some(&*seen.uid) == entry.uid() && !wanted.contains(&*seen.uid)
        });
        let mut outcome = match seen {
            Some((seen, _)) if seen.terminating => {
                return Ok(Removal::Held(
                    seen.unhealthy.as_ref().map(|it| it.message.clone()).unwrap_or_default(),
                ));
            }
            Some((seen, version)) => self.delete(entry, &seen.uid, version).await,
            None => self.remove_after_reading(entry, wanted).await,
        };
        for _ in 0..3 {
            if outcome.as_ref().is_err_and(ApiError::is_conflict) {
                outcome = self.remove_after_reading(entry, wanted).await;
            }
        }
        outcome
    }

    async fn remove_after_reading(&self, entry: &Entry, wanted: &HashSet<&str>) -> Result<Removal, ApiError> {
        let Some(live) = self.read(&entry.target).await? else { return Ok(Removal::Forgotten) };
        let uid = live["metadata"]["uid"].as_str().unwrap_or_default();
        if standing(&live, &self.resource.id, entry.listed()) != Standing::Ours || wanted.contains(uid) {
            return Ok(Removal::Forgotten);
        }
        if live["metadata"]["deletionTimestamp"].is_string() {
            return Ok(Removal::Held(deletion_delay(&live)));
        }
        self.delete(entry, uid, Version::of(&live)).await
    }

    async fn delete(&self, entry: &Entry, uid: &str, version: Version) -> Result<Removal, ApiError> {
        let left = self.actor.delete(&self.endpoint(&entry.target), uid, version).await?;
        match (self.watch_of(entry.id()), &left) {
            (Some(watch), Some(left)) => drop(watch.note(left, self.owner)),
            (Some(watch), None) => watch.forget(entry.id(), uid, self.owner),
            (None, _) => {}
        }
        Ok(left.map_or(Removal::Deleted, |left| Removal::Held(deletion_delay(&left))))
    }
}

pub fn kept_events(kept: &[ObjectId]) -> Vec<Event> {
    // A note is limited to 1 KiB, so a long list takes several.
    kept.chunks(8)
        .take(8)
        .map(|some| Event::normal("Kept", format!("kept {}", first_few(some, 8, ", "))))
        .collect()
}
