//! An Istio of Serving's own, where it needs one and finds none.

use parrel_sdk::{Context, Plan, Problem, Resource, names};
use serde_json::{Value, json};

use super::{releases::Ingress, spec::Spec};
use crate::istio;

/// `"true"` asks for one on any cluster, and `"false"` refuses one on OpenShift.
pub const ANNOTATION: &str = "parrel.dev/install-istio";
/// A note: the spec of the `Istio`, which stays as it was first made.
const NOTE: &str = "istio";

/// Adds the `Istio` as a part of its own. Returns whether there is one.
pub fn add(
    plan: &mut Plan,
    resource: &Resource<Spec>,
    releases: &istio::Releases,
    context: &mut Context,
) -> Result<bool, Problem> {
    let asked = is_asked_for(resource)?;
    if asked == Some(false) || !resource.spec.ingresses().contains(&Ingress::Istio) {
        return Ok(false);
    }
    let spec = match context.noted(NOTE) {
        Some(spec) => Some(spec.clone()),
        None => new_spec(asked.is_some(), resource, releases, context)?,
    };
    let Some(spec) = spec else { return Ok(false) };
    plan.add_json(json!({"apiVersion": istio::API_VERSION, "kind": "Istio", "metadata": {"name": resource.name}, "spec": spec}))?;
    plan.then();
    plan.note(NOTE, spec);
    Ok(true)
}

pub fn is_asked_for(resource: &Resource<Spec>) -> Result<Option<bool>, Problem> {
    let asked = resource.annotations.get(ANNOTATION).map(|text| text.parse()).transpose();
    asked.map_err(|_| {
        Problem::invalid(&format!("metadata.annotations[{ANNOTATION:?}]"), "must be true or false")
    })
}

fn new_spec(
    is_asked: bool,
    resource: &Resource<Spec>,
    releases: &istio::Releases,
    context: &mut Context,
) -> Result<Option<Value>, Problem> {
    let is_openshift = context.serves("route.openshift.io/v1", "Route")?
        || context.serves("security.openshift.io/v1", "SecurityContextConstraints")?;
    if !(is_asked || is_openshift) || !context.requires(istio::API_VERSION, "Istio")? || has_istio(context)? {
        return Ok(None);
    }
    let Some(version) = istio::newest_release(releases, resource, context)? else {
        return Err(Problem::new(
            "SourceMissing",
            "Serving needs Istio, and the mirror has no release of it",
        )
        .retry_slowly());
    };
    // That profile hands Pods to Istio's CNI agent through Multus.
    let has_multus = context.serves("k8s.cni.cncf.io/v1", "NetworkAttachmentDefinition")?;
    let profile = if is_openshift && has_multus { "openshift" } else { "default" };
    Ok(Some(json!({"version": version, "profile": profile, "gateways": [{"name": "istio-ingressgateway"}]})))
}

/// The CRDs that an uninstalled `Istio` left are no mesh.
fn has_istio(context: &Context) -> Result<bool, Problem> {
    if !context.list(istio::API_VERSION, "Istio", None)?.is_empty() {
        return Ok(true);
    }
    let crd = context.get(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        None,
        "gateways.networking.istio.io",
    )?;
    let Some(crd) = crd else { return Ok(false) };
    if !crd.annotation(names::OWNER).is_some_and(|owner| owner.starts_with("Istio ")) {
        return Ok(true);
    }
    Ok(context
        .list("apps/v1", "Deployment", Some("istio-system"))?
        .iter()
        .any(|it| it.label("app") == Some("istiod")))
}
