//! The declared fields that belong to someone else. They are left out of every apply, on repair and on upgrade.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Cause, Difference, FieldPath, ManagedFields, Pattern,
    compare::is_empty,
    managers::{is_autoscaler, is_person},
};
use crate::names;

/// A field that another controller keeps taking back.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Contest {
    pub field: String,
    pub manager: String,
}

impl Contest {
    /// A person is not a controller: a hand edit is undone however often it is made.
    pub fn over(difference: &Difference) -> Option<Self> {
        match &difference.cause {
            Cause::Taken(manager) if !is_person(manager) => {
                Some(Self { field: difference.path.to_string(), manager: manager.clone() })
            }
            _ => None,
        }
    }
}

/// What is known of an object from outside it.
#[derive(Clone, Debug, Default)]
pub struct Rules<'a> {
    pub ignored: Vec<&'a Pattern>,
    /// Contests that we have given up.
    pub conceded: Vec<Contest>,
    /// The object is being taken from another tool.
    pub adopting: bool,
    /// Its replicas are an autoscaler's.
    pub autoscaled: bool,
    /// Remove what was added by hand.
    pub strict: bool,
}

pub fn replicas() -> FieldPath {
    FieldPath::fields(&["spec", "replicas"])
}

/// Who holds a declared count of replicas.
pub enum Scaler {
    /// We do, or none is declared.
    Parrel,
    /// A manager with an autoscaler's name.
    Autoscaler,
    Other,
}

pub fn scaler(declared: &Value, live: &Value) -> Scaler {
    let path = replicas();
    match path.find(declared).map(|_| ManagedFields::of(live)).filter(|managed| !managed.we_own(&path)) {
        None => Scaler::Parrel,
        Some(managed) if managed.others_owning(&path).any(|manager| is_autoscaler(manager.name())) => {
            Scaler::Autoscaler
        }
        Some(_) => Scaler::Other,
    }
}

/// The label and the annotations by which we know our objects. No rule can give them away.
fn is_our_mark(path: &FieldPath) -> bool {
    matches!(
        path.names()[..],
        ["metadata", "labels" | "annotations"] | ["metadata", _, names::OWNER | names::CONTENT]
    )
}

/// A volume cannot shrink, so one that someone has grown stays so until the plan asks for more.
fn is_grown_volume(path: &FieldPath, declared: &Value, live: &Value) -> bool {
    let size = |object| path.find(object).and_then(parrel_manifest::quantity);
    declared["kind"] == "PersistentVolumeClaim"
        && path.names().ends_with(&["requests", "storage"])
        && size(live) > size(declared)
}

impl Rules<'_> {
    pub(super) fn ignores(&self, path: &FieldPath, declared: &Value) -> bool {
        !is_our_mark(path) && self.ignored.iter().any(|pattern| pattern.covers(path, declared))
    }

    pub(super) fn concedes(&self, difference: &Difference) -> Option<Contest> {
        Contest::over(difference)
            .filter(|contest| self.conceded.contains(contest) && !is_our_mark(&difference.path))
    }

    pub(super) fn shares(&self, difference: &Difference, declared: &Value, live: &Value) -> bool {
        let path = &difference.path;
        match &difference.cause {
            Cause::Changed => false,
            _ if self.ignores(path, declared) => true,
            Cause::Removed => false,
            Cause::Taken(_) if *path == replicas() => self.autoscaled,
            Cause::Taken(_) if is_grown_volume(path, declared, live) => true,
            Cause::Taken(manager) if is_person(manager) => false,
            Cause::Taken(_) => is_filled_in(path, declared) || path.find(declared).is_some_and(is_empty),
        }
    }
}

/// What a webhook's own server, or a certificate injector, writes into a registration.
fn is_filled_in(path: &FieldPath, declared: &Value) -> bool {
    let group = parrel_manifest::split_api_version(declared["apiVersion"].as_str().unwrap_or_default()).0;
    matches!(
        (group, &path.names()[..]),
        ("apiextensions.k8s.io" | "apiregistration.k8s.io", [.., "caBundle"])
            | (
                "admissionregistration.k8s.io",
                ["webhooks", "clientConfig", "caBundle"]
                    | ["webhooks", "clientConfig", "service", "path"]
                    | ["webhooks", "failurePolicy" | "namespaceSelector" | "objectSelector" | "rules"]
            )
    )
}
