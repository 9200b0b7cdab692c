//! An add-on's way from a source to a plan, for any kind: a chart, a kustomization or manifests, from anywhere.

mod check;
mod copy;
mod dependencies;
mod downloads;
mod kustomization;
mod overlay;
mod package;
mod references;
mod spec;
mod tree;
mod values;

#[doc(hidden)]
pub use dependencies::with_dependencies;
use parrel_engine::{Api, Resource, names};
pub use spec::{Recipe, Source};

use crate::{given, sources::Sources};

/// The note with the version, commit or digest that the source gave.
pub const SOURCE_REVISION: &str = "sourceRevision";

/// A [`Recipe`] for one resource.
pub struct Job<'a> {
    sources: &'a Sources,
    spec: &'a Recipe,
    name: &'a str,
    /// As the `parrel.dev/owner` annotation names the resource.
    owner: String,
    /// Of the objects and references that name none.
    namespace: &'a str,
    is_tenants: bool,
    /// That of the resource itself.
    home: &'a str,
    /// The value of `parrel.dev/reconcile`.
    request: Option<&'a str>,
}

impl<'a> Job<'a> {
    /// `resource` is of the kind `api`.
    pub fn new<Spec>(
        recipe: &'a Recipe,
        resource: &'a Resource<Spec>,
        api: &Api,
        sources: &'a Sources,
    ) -> Self {
        let (kind, name) = (api.kind(), resource.name.as_str());
        let (owner, namespace) = if api.is_namespaced() {
            (format!("{kind} {}/{name}", resource.namespace), resource.namespace.as_str())
        } else {
            (format!("{kind} {name}"), "default")
        };
        Self {
            sources,
            spec: recipe,
            name,
            owner,
            namespace: given(recipe.namespace.as_ref()).unwrap_or(namespace),
            is_tenants: api.is_of_tenants(),
            home: namespace,
            request: resource.annotations.get(names::RECONCILE).map(String::as_str),
        }
    }
}
