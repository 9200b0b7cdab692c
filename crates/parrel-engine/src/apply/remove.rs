//! Deleting one object, if it is still ours and would take no data with it.

use std::collections::HashSet;

use parrel_manifest::ObjectId;
use serde_json::Value;

use super::{Applier, claims::ClaimOwners};
use crate::{
    Problem,
    api::{ApiError, Version},
    health::deletion_delay,
    keep::is_spared,
    owner::{Ownership, ownership},
    record::Entry,
};

/// How often the object may change under our hands before the pass gives way.
const TRIES: usize = 4;

pub enum Removal {
    Deleted,
    /// The object was gone already, or is not ours.
    Forgotten,
    /// Finalizers hold the object, and this says which. They are never ours to strip.
    Held(String),
    /// The live object is marked to be kept, or would take a claim with it.
    Kept,
}

pub struct Remover<'a> {
    applier: Applier<'a>,
    /// The UIDs of the objects that are still wanted. Two groups can serve one object, so a leftover may be a wanted
    /// object under another name.
    wanted: HashSet<Box<str>>,
    claims: ClaimOwners,
}

impl<'a> Remover<'a> {
    pub fn new<'e>(applier: Applier<'a>, wanted: impl Iterator<Item = &'e Entry>) -> Self {
        let wanted = wanted.filter_map(Entry::uid).map(Into::into).collect();
        Self { applier, wanted, claims: ClaimOwners::default() }
    }

    /// Finds out which of these objects own claims. It must come before they are removed.
    pub async fn prepare(&mut self, doomed: Vec<&ObjectId>) -> Result<(), Problem> {
        if self.applier.controls.purges() {
            return Ok(());
        }
        self.claims.search(self.applier.access, doomed).await
    }

    /// What would become of a live object short of a delete. Nothing means that it would be deleted.
    pub fn assess(&self, entry: &Entry, live: &Value) -> Option<Removal> {
        let uid = live["metadata"]["uid"].as_str().unwrap_or_default();
        let is_ours = ownership(live, &self.applier.access.resource, entry.listed()) == Ownership::Ours;
        if !is_ours || self.wanted.contains(uid) {
            return Some(Removal::Forgotten);
        }
        if live["metadata"]["deletionTimestamp"].is_string() {
            return Some(Removal::Held(deletion_delay(live)));
        }
        let owns_claim = self.claims.may_include(entry.id(), uid);
        (!self.applier.controls.purges() && is_spared(entry.id(), live, owns_claim)).then_some(Removal::Kept)
    }

    pub async fn remove(&self, entry: &Entry) -> Result<Removal, ApiError> {
        // What the watch saw is enough to act on, since the delete is refused if the object has changed since.
        let seen = self.applier.watches.of(entry.id()).and_then(|watch| watch.get(entry.id()));
        let seen = seen.filter(|(seen, _)| {
            let may_stay = seen.is_marked_kept || self.claims.may_include(entry.id(), &seen.uid);
            let is_ours = seen.owner == Some(self.applier.access.owner) && Some(&*seen.uid) == entry.uid();
            is_ours && !self.wanted.contains(&seen.uid) && !may_stay
        });
        let mut outcome = match seen {
            Some((seen, _)) if seen.terminating => {
                Ok(Removal::Held(seen.unhealthy.as_ref().map(|it| it.message.clone()).unwrap_or_default()))
            }
            Some((seen, version)) => self.delete(entry, &seen.uid, version).await,
            None => self.remove_after_reading(entry).await,
        };
        for _ in 1..TRIES {
            if outcome.as_ref().is_err_and(ApiError::is_conflict) {
                outcome = self.remove_after_reading(entry).await;
            }
        }
        outcome
    }

    async fn remove_after_reading(&self, entry: &Entry) -> Result<Removal, ApiError> {
        let Some(live) = self.applier.read(&entry.target).await? else { return Ok(Removal::Forgotten) };
        if let Some(removal) = self.assess(entry, &live) {
            return Ok(removal);
        }
        let uid = live["metadata"]["uid"].as_str().unwrap_or_default();
        if self.claims.may_include(entry.id(), uid) {
            match self.claims.release(self.applier.access, self.applier.endpoint(&entry.target), &live).await
            {
                Ok(true) => {}
                Ok(false) => return Ok(Removal::Held("is letting go of its claims".into())),
                Err(error) if error.is_forbidden() => return Ok(Removal::Kept),
                Err(error) => return Err(error),
            }
        }
        self.delete(entry, uid, Version::of(&live)).await
    }

    async fn delete(&self, entry: &Entry, uid: &str, version: Version) -> Result<Removal, ApiError> {
        let Applier { access, watches, .. } = self.applier;
        let left = access.actor.delete(&self.applier.endpoint(&entry.target), uid, version).await?;
        match (watches.of(entry.id()), &left) {
            (Some(watch), Some(left)) => drop(watch.note(left, access.owner)),
            (Some(watch), None) => watch.forget(entry.id(), uid, access.owner),
            (None, _) => {}
        }
        Ok(left.map_or(Removal::Deleted, |left| Removal::Held(deletion_delay(&left))))
    }
}
