//! A small dependent of each resource, which shows afterwards that the resource was deleted with `--cascade=orphan`.
//!
//! The sign on the resource itself lasts only a moment. The garbage collector also takes the owner reference off
//! every dependent, and that stays for an operator that was down.

use parrel_manifest::items;
use serde_json::{Value, json};

use super::Pass;
use crate::{
    Problem,
    cluster::{ApiError, Detail, Endpoint, Version},
};

impl Pass {
    /// A dependent must be in its owner's namespace, if that has one.
    fn witnesses(&self) -> Endpoint {
        let namespace = self.resource.id.namespace.as_deref().unwrap_or(&self.engine.namespace);
        Endpoint::collection("coordination.k8s.io/v1", "leases", Some(namespace))
    }

    /// By UID, since a restore may bring back an old one without its reference.
    fn witness_name(&self) -> String {
        format!("parrel-{}", self.resource.uid)
    }

    pub(super) async fn add_witness(&mut self) -> Result<(), Problem> {
        if self.record.has_witness || self.memory.lacks_witness {
            return Ok(());
        }
        let id = &self.resource.id;
        let owner = json!({
            "apiVersion": self.kind.api().api_version(), "kind": id.kind, "name": id.name, "uid": self.resource.uid,
        });
        let metadata = json!({"name": self.witness_name(), "ownerReferences": [owner]});
        let lease = json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata});
        match self.client.create(&self.witnesses(), &lease).await {
            // A quota or a policy must not stop the install. The watch still sees the sign.
            Err(error) if error.is_forbidden() || error.is_invalid() => {
                tracing::warn!(resource = %id, %error, "its Lease cannot be made");
                self.memory.lacks_witness = true;
            }
            Err(error) if !error.is_conflict() => return Err(error.problem("the resource's Lease")),
            _ => {
                self.record.has_witness = true;
                self.record_changed();
            }
        }
        Ok(())
    }

    /// Whether the witness has lost its owner. A foreground deletion deletes it instead.
    pub(super) async fn is_witness_orphaned(&self) -> Result<bool, Problem> {
        let is_orphan = |lease: Value| items(&lease["metadata"]["ownerReferences"]).is_empty();
        match self.client.get(&self.witnesses().join(&self.witness_name()), Detail::Metadata).await {
            Err(error) if error.is_forbidden() && !self.record.has_witness => Ok(false),
            found => Ok(found.map_err(|error| error.problem("the resource's Lease"))?.is_some_and(is_orphan)),
        }
    }

    /// The garbage collector will not, since the witness no longer has an owner.
    pub(super) async fn delete_witness(&self) -> Result<(), ApiError> {
        let endpoint = self.witnesses().join(&self.witness_name());
        let Some(lease) = self.client.get(&endpoint, Detail::Metadata).await? else { return Ok(()) };
        let uid = lease["metadata"]["uid"].as_str().unwrap_or_default();
        // The collector may be changing it just now, and any version of it will do.
        self.client.delete(&endpoint, uid, Version::default()).await.map(drop)
    }
}
