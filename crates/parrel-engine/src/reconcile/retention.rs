//! Which of the objects that are no longer wanted stay.

use std::collections::HashSet;

use parrel_manifest::{ObjectId, items};
use serde_json::Value;

use super::{Pass, claims::ClaimOwners, concurrently};
use crate::{
    Problem,
    cluster::{ApiError, Detail, Endpoint, Query, join_api_version},
    fields::applied_digest,
    kind::DeletionPolicy,
    names,
    observe::ObjectWatch,
    owner::{Standing, labelled_owner, standing},
    plan::is_marked_kept,
    record::{Entry, Hint, Role},
};

impl Pass {
    pub(super) fn purges(&self) -> bool {
        self.memory.controls.deletion_policy == DeletionPolicy::Purge
    }

    /// Sorts what is unwanted into what stays and what goes. Returns what stays from now on.
    pub(super) async fn set_aside(&mut self) -> Result<Vec<ObjectId>, Problem> {
        let unwanted = self.indices(|entry| matches!(entry.role, Role::Leftover | Role::Kept));
        let mut staying = Vec::new();
        for &index in &unwanted {
            if self.stays(&self.record.inventory[index]).await? {
                staying.push(index);
            }
        }
        self.watch(&staying).await;
        let (mut kept, mut gone) = (Vec::new(), HashSet::new());
        for entry in staying.iter().map(|index| &self.record.inventory[*index]) {
            if !self.is_there(entry).await.map_err(|error| error.problem(entry.id()))? {
                gone.insert(entry.id().clone());
            }
        }
        let purges = self.purges();
        for index in unwanted {
            let entry = &mut self.record.inventory[index];
            let role = if staying.binary_search(&index).is_ok() { Role::Kept } else { Role::Leftover };
            if role == Role::Kept && purges {
                entry.hint = Hint::InUse;
            }
            if role != entry.role && !gone.contains(entry.id()) {
                kept.extend((role == Role::Kept).then(|| entry.id().clone()));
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

    /// By what the record knows of it. The live object may still [spare](Self::is_spared) one that does not.
    pub(super) async fn stays(&self, entry: &Entry) -> Result<bool, Problem> {
        if (entry.adopted || (entry.hint == Hint::InUse && self.purges())) && !self.resource.deleting {
            return Ok(true);
        }
        Ok(entry.target.keep && (!self.purges() || self.is_in_use(entry.id()).await?))
    }

    /// Whether the live object is marked to be kept, or would take a claim with it. A `StatefulSet` is made to let go
    /// of its claims instead, since nobody wants its Pods to run on.
    pub(super) fn is_spared(&self, id: &ObjectId, live: &Value, owners: &ClaimOwners) -> bool {
        let owns_claim = owners.may_include(id, live["metadata"]["uid"].as_str().unwrap_or_default());
        !self.purges() && (is_marked_kept(live) || (owns_claim && !id.is("apps", "StatefulSet")))
    }

    /// Even `Purge` spares a Namespace or a CRD that would take another resource's objects with it. That resource may
    /// be another shard's or another operator's, so the cluster is asked. What cannot be listed may hold such objects.
    async fn is_in_use(&self, id: &ObjectId) -> Result<bool, Problem> {
        let is_namespace = id.is("", "Namespace");
        let holds = |group: &str, plural: &str, namespace: Option<&str>| match id.kind.as_str() {
            "Namespace" => is_namespace && namespace == Some(&id.name),
            "CustomResourceDefinition" => id.name.split_once('.') == Some((plural, group)),
            _ => false,
        };
        let mut wanted = self.record.with_role(Role::Wanted).map(|entry| &entry.target);
        let is_home =
            id.name == self.engine.namespace || self.resource.id.namespace.as_ref() == Some(&id.name);
        if (is_namespace && is_home)
            || wanted.any(|it| holds(&it.id.group, &it.plural, it.id.namespace.as_deref()))
        {
            return Ok(true);
        }
        let apis = self.engine.discovery.current().await.map_err(|error| error.problem("discovery"))?;
        let types = apis.all().filter(|(group, _, served)| {
            let namespace = served.namespaced.then_some(id.name.as_str());
            served.listable && !apis.is_unreachable(group) && holds(group, &served.plural, namespace)
        });
        let collections = types.filter_map(|(group, _, served)| {
            let api_version = join_api_version(group, served.versions.first()?);
            Some(Endpoint::collection(&api_version, &served.plural, is_namespace.then_some(&id.name)))
        });
        let searches: Vec<_> = collections.map(|it| self.has_objects_of_others(it, is_namespace)).collect();
        for found in concurrently(searches.into_iter()).await {
            match found {
                Ok(false) => {}
                Err(error) if error.is_not_found() => {}
                Err(error) if error.is_overload() => return Err(error.problem(id)),
                Ok(true) | Err(_) => return Ok(true),
            }
        }
        Ok(false)
    }

    /// With `or_resources`, a resource that has something installed counts too.
    async fn has_objects_of_others(
        &self,
        collection: Endpoint,
        or_resources: bool,
    ) -> Result<bool, ApiError> {
        let mut found = false;
        let note = |object: Value| {
            let (metadata, owner) = (&object["metadata"], labelled_owner(&object));
            // Controllers copy labels onto objects of their own, so a label alone proves nothing.
            let is_managed =
                applied_digest(&object).is_some() || metadata["annotations"][names::OWNER].is_string();
            let is_resource = items(&metadata["finalizers"]).iter().any(|it| it == names::FINALIZER);
            found |= owner != Some(self.owner) && ((owner.is_some() && is_managed) || is_resource);
        };
        let query = if or_resources { Query::default() } else { Query::labels(names::OWNER) };
        self.client.list(&collection, &query, Detail::Metadata, note).await?;
        Ok(found)
    }
}
