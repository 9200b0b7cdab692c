//! The declared fields that belong to someone else. They are left out of every apply, on repair and on upgrade.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Cause, Difference, FieldPath, ManagedFields, Pattern,
    compare::is_empty,
    managers::{is_autoscaler, is_person},
};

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
    /// An autoscaler names the object as its target.
    pub autoscaled: bool,
    /// Remove what was added by hand.
    pub strict: bool,
}

pub fn replicas() -> FieldPath {
    FieldPath::fields(&["spec", "replicas"])
}

/// Whether it is worth a request to learn [`Rules::autoscaled`].
pub fn replicas_in_question(declared: &Value, live: &Value) -> bool {
    replicas().find(declared).is_some() && {
        let (managed, path) = (ManagedFields::of(live), replicas());
        !managed.we_own(&path) && !managed.others_owning(&path).any(|manager| is_autoscaler(manager.name()))
    }
}

impl Rules<'_> {
    pub(super) fn ignores(&self, path: &FieldPath, declared: &Value) -> bool {
        self.ignored.iter().any(|pattern| pattern.covers(path, declared))
    }

    pub(super) fn concedes(&self, difference: &Difference) -> Option<Contest> {
        Contest::over(difference).filter(|contest| self.conceded.contains(contest))
    }

    pub(super) fn shares(&self, difference: &Difference, declared: &Value) -> bool {
        let path = &difference.path;
        match &difference.cause {
            Cause::Changed => false,
            _ if self.ignores(path, declared) => true,
            Cause::Removed => false,
            Cause::Taken(manager) if *path == replicas() => self.autoscaled || is_autoscaler(manager),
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
