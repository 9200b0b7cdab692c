//! Deleting what is no longer wanted, last stage first. Only the inventory says what that is.

use std::collections::HashSet;

use parrel_manifest::ObjectId;

use super::{Pass, claims::ClaimOwners, concurrently, events::Event};
use crate::{
    cluster::{ApiError, Version},
    health::deletion_delay,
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
    /// The live object is marked to be kept, or would take a claim with it.
    Kept,
}

/// What became of the leftovers.
#[derive(Default)]
pub struct Removed {
    deleted: Vec<ObjectId>,
    kept: Vec<ObjectId>,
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
        let Removed { deleted, kept: spared } = self.remove_leftovers(|_| true).await;
        if deleted.iter().any(|id| id.kind == "HorizontalPodAutoscaler") {
            self.doubt_autoscalers();
            self.look_again_at(tokio::time::Instant::now());
        }
        let mut events = kept_events(&[kept, spared].concat());
        if !deleted.is_empty() {
            events.push(Event::normal("Pruned", format!("deleted {}", first_few(&deleted, 10, ", "))));
        }
        self.emit(events).await;
    }

    /// A stage goes only when the one after it has gone, so that a controller outlives its custom resources.
    pub(super) async fn remove_leftovers(&mut self, picks: fn(&Entry) -> bool) -> Removed {
        let (mut removed, mut abandoned, mut owners) =
            (Removed::default(), HashSet::new(), ClaimOwners::default());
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
            let entries = || stage.iter().map(|index| &self.record.inventory[*index]);
            if let Err(problem) =
                self.find_claim_owners(&mut owners, entries().map(Entry::id).collect()).await
            {
                self.problems.push(problem);
                break;
            }
            let outcomes = concurrently(entries().map(|entry| self.remove(entry, &wanted, &owners))).await;
            let (mut gone, staying_before) = (HashSet::new(), abandoned.len() + removed.kept.len());
            for (&index, outcome) in stage.iter().zip(outcomes) {
                let id = self.record.inventory[index].id().clone();
                match outcome {
                    Ok(Removal::Deleted) => {
                        removed.deleted.push(id.clone());
                        gone.insert(id);
                    }
                    Ok(Removal::Forgotten) => drop(gone.insert(id)),
                    Ok(Removal::Kept) => {
                        let entry = &mut self.record.inventory[index];
                        (entry.role, entry.target.keep) = (Role::Kept, true);
                        self.record_changed();
                        removed.kept.push(id);
                    }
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
            if gone.len() + abandoned.len() + removed.kept.len() - staying_before < stage.len() {
                break;
            }
        }
        removed
    }

    pub(super) fn forget(&mut self, gone: &HashSet<ObjectId>) {
        if !gone.is_empty() {
            self.record.inventory.retain(|entry| !gone.contains(entry.id()));
            self.record_changed();
        }
    }

    async fn remove(
        &self,
        entry: &Entry,
        wanted: &HashSet<&str>,
        owners: &ClaimOwners,
    ) -> Result<Removal, ApiError> {
        // What the watch saw is enough to act on, since the delete is refused if the object has changed since.
        let seen = self.watch_of(entry.id()).and_then(|watch| watch.get(entry.id()));
        let seen = seen.filter(|(seen, _)| {
            let may_stay = seen.is_marked_kept || owners.may_include(entry.id(), &seen.uid);
            seen.owner == Some(self.owner)
                && Some(&*seen.uid) == entry.uid()
                && !wanted.contains(&*seen.uid)
                && !may_stay
        });
        let mut outcome = match seen {
            Some((seen, _)) if seen.terminating => {
                return Ok(Removal::Held(
                    seen.unhealthy.as_ref().map(|it| it.message.clone()).unwrap_or_default(),
                ));
            }
            Some((seen, version)) => self.delete(entry, &seen.uid, version).await,
            None => self.remove_after_reading(entry, wanted, owners).await,
        };
        for _ in 0..3 {
            if outcome.as_ref().is_err_and(ApiError::is_conflict) {
                outcome = self.remove_after_reading(entry, wanted, owners).await;
            }
        }
        outcome
    }

    async fn remove_after_reading(
        &self,
        entry: &Entry,
        wanted: &HashSet<&str>,
        owners: &ClaimOwners,
    ) -> Result<Removal, ApiError> {
        let Some(live) = self.read(&entry.target).await? else { return Ok(Removal::Forgotten) };
        let uid = live["metadata"]["uid"].as_str().unwrap_or_default();
        if standing(&live, &self.resource.id, entry.listed()) != Standing::Ours || wanted.contains(uid) {
            return Ok(Removal::Forgotten);
        }
        if live["metadata"]["deletionTimestamp"].is_string() {
            return Ok(Removal::Held(deletion_delay(&live)));
        }
        if self.is_spared(entry.id(), &live, owners) {
            return Ok(Removal::Kept);
        }
        if !self.purges() && owners.may_include(entry.id(), uid) {
            match self.release_claims(entry, &live, owners).await {
                Ok(true) => {}
                Ok(false) => return Ok(Removal::Held("is letting go of its claims".into())),
                Err(error) if error.is_forbidden() => return Ok(Removal::Kept),
                Err(error) => return Err(error),
            }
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
