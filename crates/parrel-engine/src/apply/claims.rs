//! Finds the objects whose deletion would make the garbage collector delete a claim.

use std::collections::{HashMap, HashSet};

use parrel_manifest::{ObjectId, items, split_api_version};
use serde_json::{Value, json};

use super::Access;
use crate::{
    Problem,
    api::{ApiError, builtin::is_builtin},
    cluster::{Detail, Endpoint, Mode, Patch, Query},
};

const CLAIMS: &str = "persistentvolumeclaims";

#[derive(Default)]
pub struct ClaimOwners {
    /// For the UID of each owner, the metadata of the claims that it owns directly.
    owners: HashMap<String, Vec<Value>>,
    /// The namespaces that have been searched; `None` stands for all.
    searched: HashSet<Option<String>>,
    /// The namespaces in which a claim, or an owner of one, could not be read.
    unknown: HashSet<Option<String>>,
}

impl ClaimOwners {
    /// Where it cannot be told, any custom resource may own a claim.
    pub fn may_include(&self, id: &ObjectId, uid: &str) -> bool {
        self.owners.contains_key(uid) || (!is_builtin(&id.group) && self.unknown.contains(&id.namespace))
    }

    /// Searches wherever one of `doomed` could have dependents.
    pub async fn search(&mut self, access: &Access, doomed: Vec<&ObjectId>) -> Result<(), Problem> {
        for id in doomed.into_iter().filter(|id| id.namespace.is_some() || !is_builtin(&id.group)) {
            if !self.searched.insert(id.namespace.clone()) {
                continue;
            }
            let mut claims = Vec::new();
            let note = |mut claim: Value| claims.push(claim["metadata"].take());
            let collection = Endpoint::collection("v1", CLAIMS, id.namespace.as_deref());
            let listed = access.operator.list(&collection, &Query::default(), Detail::Metadata, note).await;
            let mut outcomes = vec![listed.map(drop)];
            for claim in claims {
                outcomes.push(self.follow_owners(access, claim).await);
            }
            for error in outcomes.into_iter().filter_map(Result::err) {
                if !error.is_forbidden() {
                    return Err(error.problem(format!("looking for the claims that {id} owns")));
                }
                self.unknown.insert(id.namespace.clone());
            }
        }
        Ok(())
    }

    /// An operator's resource often owns a `StatefulSet`, or another resource, which owns the claim.
    async fn follow_owners(&mut self, access: &Access, claim: Value) -> Result<(), ApiError> {
        let owners = &mut self.owners;
        let apis = access.engine.discovery.current().await?;
        let references = |of: &Value| items(&of["ownerReferences"]).to_vec();
        let (direct, mut pending) = (references(&claim), references(&claim));
        while let Some(reference) = pending.pop() {
            let [api_version, kind, name, uid] =
                ["apiVersion", "kind", "name", "uid"].map(|key| reference[key].as_str().unwrap_or_default());
            // A Pod's own claim is scratch space, and goes with each Pod in any case.
            if (api_version, kind) == ("v1", "Pod") {
                continue;
            }
            let is_new = !owners.contains_key(uid);
            owners.entry(uid.into()).or_default().extend(direct.contains(&reference).then(|| claim.clone()));
            let Some(served) = apis.find(split_api_version(api_version).0, kind).filter(|_| is_new) else {
                continue;
            };
            let api_version = access.engine.discovery.living_version(api_version, kind);
            let namespace = claim["namespace"].as_str().filter(|_| served.namespaced);
            let endpoint = Endpoint::collection(&api_version, &served.plural, namespace).join(name);
            // A tenant may read what the operator may only list.
            let owner = match access.operator.get(&endpoint, Detail::Metadata).await {
                Err(error) if error.is_forbidden() && access.actor.is_impersonating() => {
                    access.actor.get(&endpoint, Detail::Metadata).await
                }
                owner => owner,
            };
            pending.extend(owner?.iter().flat_map(|owner| references(&owner["metadata"])));
        }
        Ok(())
    }

    /// Has a `StatefulSet` whose policy would delete its claims let go of them. Returns whether it has.
    pub async fn release(&self, access: &Access, endpoint: Endpoint, live: &Value) -> Result<bool, ApiError> {
        let metadata = &live["metadata"];
        if live["spec"]["persistentVolumeClaimRetentionPolicy"]["whenDeleted"] == "Delete" {
            let policy = json!({"persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Retain"}});
            let patch = json!({"metadata": {"uid": metadata["uid"]}, "spec": policy});
            access.actor.patch(&endpoint, Patch::Merge(&patch), Mode::Write, Detail::Metadata).await?;
            return Ok(false);
        }
        if live["status"]["observedGeneration"] != metadata["generation"] {
            return Ok(false);
        }
        // Its controller releases only the claims of Pods that are ready.
        for claim in self.owners.get(metadata["uid"].as_str().unwrap_or_default()).into_iter().flatten() {
            let endpoint = Endpoint::collection("v1", CLAIMS, claim["namespace"].as_str())
                .join(claim["name"].as_str().unwrap_or_default());
            let Some(claim) = access.actor.get(&endpoint, Detail::Metadata).await? else { continue };
            let mut others = items(&claim["metadata"]["ownerReferences"]).to_vec();
            others.retain(|reference| reference["uid"] != metadata["uid"]);
            let version = &claim["metadata"]["resourceVersion"];
            let patch = json!({"metadata": {"resourceVersion": version, "ownerReferences": others}});
            access.actor.patch(&endpoint, Patch::Merge(&patch), Mode::Write, Detail::Metadata).await?;
        }
        Ok(true)
    }
}
