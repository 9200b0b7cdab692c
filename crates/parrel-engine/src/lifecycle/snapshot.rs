//! What is kept in memory of a custom resource.

use std::{collections::BTreeMap, sync::Arc};

use parrel_manifest::{ObjectId, items};
use serde_json::Value;

use crate::{
    Api,
    api::Version,
    digest::Digest,
    kind::{Input, string_map},
    names,
    owner::{Owner, owner_of},
};

/// A resource at one version. Spec and status are kept as text, which is far smaller than a tree.
#[derive(Clone, Debug)]
pub struct Snapshot {
    pub id: ObjectId,
    pub owner: Owner,
    pub uid: Box<str>,
    pub version: Version,
    pub generation: i64,
    pub deleting: bool,
    /// It was deleted with `--cascade=orphan`. The mark is soon gone from the resource, so it is carried forward.
    pub orphaning: bool,
    /// The digest of all that its plan depends on.
    pub inputs: Digest,
    /// Its status says that this generation is ready.
    pub is_ready: bool,
    /// The user that a tenant's resource acts as.
    pub account: Option<Box<str>>,
    pub finalizers: Box<[String]>,
    annotations: BTreeMap<String, String>,
    spec: Box<str>,
    status: Box<str>,
}

impl Snapshot {
    pub fn of(api: &Api, object: &Value) -> Self {
        let metadata = &object["metadata"];
        let id = ObjectId::new(
            &api.group,
            &api.kind,
            metadata["namespace"].as_str(),
            metadata["name"].as_str().unwrap_or_default(),
        );
        let finalizers: Box<[_]> =
            items(&metadata["finalizers"]).iter().filter_map(Value::as_str).map(String::from).collect();
        let mut annotations = string_map(&metadata["annotations"]);
        annotations.remove(names::LAST_APPLIED);
        let deleting = !metadata["deletionTimestamp"].is_null();
        let (status, namespace) = (&object["status"], id.namespace.as_deref().unwrap_or_default());
        let is_ready = status["observedGeneration"] == metadata["generation"]
            && items(&status["conditions"]).iter().any(|it| it["type"] == "Ready" && it["status"] == "True");
        let account =
            object["spec"]["serviceAccountName"].as_str().filter(|it| !it.is_empty()).unwrap_or("default");
        Self {
            is_ready: is_ready && !deleting,
            account: api.is_of_tenants.then(|| format!("system:serviceaccount:{namespace}:{account}").into()),
            owner: owner_of(&id),
            id,
            uid: metadata["uid"].as_str().unwrap_or_default().into(),
            version: Version::of(object),
            generation: metadata["generation"].as_i64().unwrap_or(0),
            deleting,
            orphaning: deleting && finalizers.iter().any(|finalizer| finalizer == "orphan"),
            inputs: Digest::of(&(&object["spec"], &annotations)),
            finalizers,
            annotations,
            spec: object["spec"].to_string().into(),
            status: object["status"].to_string().into(),
        }
    }

    /// The later of two views of a resource, with what must be carried forward from the other.
    pub fn latest(known: &Arc<Self>, other: &Arc<Self>) -> Arc<Self> {
        let (earlier, later) =
            if other.version.is_before(known.version) { (other, known) } else { (known, other) };
        if earlier.orphaning && !later.orphaning && earlier.uid == later.uid {
            return Arc::new(Self { orphaning: true, ..Self::clone(later) });
        }
        later.clone()
    }

    /// Whether a pass over one would do the same as a pass over the other.
    pub fn is_like(&self, other: &Self) -> bool {
        self.asks_the_same_as(other) && (&self.finalizers, &self.status) == (&other.finalizers, &other.status)
    }

    /// Whether the two differ at most in what we write ourselves.
    pub fn asks_the_same_as(&self, other: &Self) -> bool {
        let key = |it: &Self| (it.inputs, it.generation, it.deleting, it.orphaning);
        self.uid == other.uid && key(self) == key(other)
    }

    pub fn with_finalizers(&self, finalizers: Vec<String>, version: Version) -> Self {
        Self { finalizers: finalizers.into(), version: version.max(self.version), ..self.clone() }
    }

    /// The revision that status names, which is all that is left of the count when the record has been lost.
    pub fn reported_revision(&self) -> Option<u32> {
        self.status()["revision"].as_u64()?.try_into().ok()
    }

    pub fn input(&self) -> Input {
        Input {
            id: self.id.clone(),
            annotations: self.annotations.clone(),
            spec: serde_json::from_str(&self.spec).unwrap_or_default(),
        }
    }

    pub fn status(&self) -> Value {
        serde_json::from_str(&self.status).unwrap_or_default()
    }

    /// Whether it may have a `dependsOn`, by a glance.
    pub fn may_depend(&self) -> bool {
        self.spec.contains("dependsOn")
            || self.annotations.keys().any(|key| key.to_lowercase().contains("depends"))
    }

    pub fn has_finalizer(&self) -> bool {
        self.finalizers.iter().any(|finalizer| finalizer == names::FINALIZER)
    }
}
