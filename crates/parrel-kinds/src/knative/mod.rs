//! `KnativeServing`: a release of Knative Serving, rewritten from the spec, in the resource's own namespace.

mod dependencies;
mod kubernetes;
mod manifests;
mod mesh;
mod releases;
mod rewrite;
mod spec;
mod status;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use manifests::{Chosen, PLACEHOLDER, VERSION_LABEL};
use parrel_sdk::{
    Api, Column, Context, Kind, Plan, Problem, Report, Resource,
    manifest::{Object, items},
    names,
    sources::Sources,
    status::Condition,
};
use releases::{Ingress, Releases};
use serde_json::{Value, json};
use spec::Spec;

use crate::{
    Settings, istio,
    versions::{Known, Minor, NOT_ELIGIBLE, Position, Version, list},
};

const MULTICLUSTER: &str = "MulticlusterDisabled";
/// Notes: the version of the plan, the version that was running before Parrel, whether the Knative operator had
/// installed that for this resource, and where the manifests came from.
const ATTEMPTED: &str = "version";
const FOUND: &str = "found";
const INHERITED: &str = "inherited";
const MANIFESTS: &str = "manifests";
/// A note: the version of each ingress.
const INGRESSES: &str = "ingresses";

pub struct KnativeServing {
    releases: Releases,
    istio: istio::Releases,
    kubernetes_min_version: Option<String>,
}

impl KnativeServing {
    pub fn new(settings: &Settings, sources: Arc<Sources>) -> Self {
        let base = settings.knative_releases.clone().unwrap_or_else(|| releases::OFFICIAL.into());
        Self {
            istio: istio::Releases::new(settings, sources.clone()),
            releases: Releases { sources, base },
            kubernetes_min_version: settings.kubernetes_min_version.clone(),
        }
    }

    /// Where no version is named, the newest that is sure to run on the cluster.
    fn target(
        &self,
        spec: &Spec,
        position: &Position,
        known: &Known,
        cluster: Option<Minor>,
    ) -> Result<Version, Problem> {
        let asked = spec.version.trim();
        match (Version::parse(asked), cluster.filter(|_| self.kubernetes_min_version.is_none())) {
            (Some(as_written), _) if !spec.manifests.is_empty() => Ok(as_written),
            (None, _) if !spec.manifests.is_empty() => Err(Problem::invalid(
                "spec.version",
                "with spec.manifests, it must be their version, such as 1.23.0",
            )),
            (None, Some(cluster)) => {
                let mut fitting = known.clone();
                fitting.versions.retain(|version| kubernetes::surely_fits(version.minor, cluster));
                // If none is, the refusal of the oldest says what it would take.
                position.target(asked, &fitting).or_else(|none| known.versions.first().cloned().ok_or(none))
            }
            _ => position.target(asked, known),
        }
    }

    /// The versions still to install. Each has been loaded once, so that a walk that cannot end does not begin.
    fn way(
        &self,
        resource: &Resource<Spec>,
        position: &Position,
        context: &mut Context,
    ) -> Result<(Vec<Version>, Chosen), Problem> {
        let spec = &resource.spec;
        let known = self.releases.known(position.needs_releases(spec.version.trim()), resource, context)?;
        let target = self.target(spec, position, &known, Minor::of_kubernetes(context)?)?;
        let way = position.way(target.clone(), &known)?;
        let on_the_way =
            |cause: &str| format!("the way to {target} is {}, and {cause}", list(&way, ", then "));
        if way.len() > 1
            && !spec.manifests.is_empty()
            && !spec.manifests.iter().any(|it| it.url.contains(PLACEHOLDER))
        {
            let cause = on_the_way(&format!(
                "spec.manifests holds one version: use {PLACEHOLDER} in it, or take the steps yourself"
            ));
            return Err(Problem::new(NOT_ELIGIBLE, cause));
        }
        let mut load = |version: &Version| {
            let version_of = |ingress| {
                let in_use =
                    ingress_in_use(ingress, context).filter(|_| position.attempted.as_ref() == Some(version));
                self.releases.version_of(ingress, version, in_use, resource, context)
            };
            let chosen = manifests::choose(&self.releases, spec, version, &target, version_of);
            chosen.map_err(|problem| if way.len() > 1 { problem.reworded(on_the_way) } else { problem })
        };
        way[1..].iter().try_for_each(|later| load(later).map(drop))?;
        let mut chosen = load(&way[0])?;
        chosen.warnings.extend(known.warning);
        Ok((way, chosen))
    }
}

impl Kind for KnativeServing {
    type Spec = Spec;
    type Status = status::Status;

    fn api(&self) -> Api {
        Api::namespaced("operator.knative.dev/v1beta1", "KnativeServing", "knativeservings")
            .also_at("v1alpha1")
            .describe("Installs Knative Serving in this namespace, and upgrades it one minor at a time.")
            .manages_anything()
            .reads_annotation(mesh::ANNOTATION)
            .replaces_finalizer("knativeservings.operator.knative.dev")
            .columns([
                Column::new("Version", "string", ".status.version"),
                Column::condition("Ready", "Ready", "status"),
                Column::condition("Reason", "Ready", "reason"),
                Column::age(),
                Column::condition("Message", "Ready", "message").wide(),
            ])
    }

    fn validate(&self, resource: &Resource<Spec>) -> Result<(), Problem> {
        let spec = &resource.spec;
        if spec.cluster_profile_ref.is_some() {
            let cause = "Parrel installs only into its own cluster; run it in the other one, and apply the resource there without this field";
            return Err(Problem::new(MULTICLUSTER, format!("spec.clusterProfileRef: {cause}")));
        }
        mesh::is_asked_for(resource)?;
        if spec.manifests.is_empty() {
            Position::check(spec.version.trim())?;
        }
        rewrite::check(spec)
    }

    fn plan(&self, resource: &Resource<Spec>, context: &mut Context) -> Result<Plan, Problem> {
        let spec = &resource.spec;
        let (position, is_inherited) = position(resource, context)?;
        let (way, Chosen { mut objects, locations, mut warnings, ingresses: versions }) =
            self.way(resource, &position, context)?;
        let version = &way[0];
        let (mut plan, mut ingresses) = (Plan::new(), spec.ingresses());
        if mesh::add(&mut plan, resource, &self.istio, context)?
            && dependencies::check(&[Ingress::Istio], &objects, context).is_err()
        {
            ingresses.retain(|ingress| *ingress != Ingress::Istio);
            objects.retain(|object| !object.group().ends_with(".istio.io"));
            plan.hold(Problem::new("Progressing", "waiting for Istio's APIs").retry_soon());
        }
        dependencies::check(&ingresses, &objects, context)?;
        let rewritten = rewrite::rewrite(objects, resource, version, self.kubernetes_min_version.as_deref())?;

        if let Some(cluster) = Minor::of_kubernetes(context)? {
            // What already runs has proved that it can.
            for step in way.iter().filter(|step| position.start().is_none_or(|it| it.minor < step.minor)) {
                warnings.extend(kubernetes::check(step, cluster, &rewritten.objects)?);
            }
        }
        if way.len() > 1 && rewritten.is_pinned {
            let cure =
                format!("use {PLACEHOLDER} in it, leave out the default's tag, or take the steps yourself");
            let message = format!(
                "spec.registry names images of one version, and the way is {}: {cure}",
                list(&way, ", then ")
            );
            return Err(Problem::new(NOT_ELIGIBLE, message));
        }

        // The Jobs migrate stored objects through the new webhook, so they wait until all of it is up.
        let (jobs, rest): (Vec<_>, Vec<_>) =
            rewritten.objects.into_iter().partition(|object| object.is("batch", "Job"));
        for object in rest {
            allow_adoption(&mut plan, &object, resource, is_inherited);
            plan.add(object);
        }
        plan.then();
        plan.extend(jobs);
        // A Job's name has the version in it, as it had under the Knative operator. Its Pods need no host name.
        plan.expect_warning("a DNS label is recommended");
        warnings.into_iter().chain(rewritten.warnings).for_each(|warning| plan.warn(warning));

        plan.set_version(&version.to_string());
        plan.note(ATTEMPTED, version.to_string());
        plan.note(MANIFESTS, locations);
        plan.note(INGRESSES, json!(versions));
        plan.note(FOUND, position.found.as_ref().map(Version::to_string));
        plan.note(INHERITED, is_inherited);
        if way.len() > 1 {
            plan.mark_step();
        }
        // Once objects may have been stored in a newer form, only a person can say that going back is safe.
        if position.reached.is_some_and(|reached| reached.minor != version.minor) {
            plan.mark_irreversible();
        }
        Ok(plan)
    }

    fn status(&self, report: &Report) -> status::Status {
        status::status(report)
    }

    fn conditions(&self, report: &Report) -> Vec<Condition> {
        status::conditions(report)
    }
}

/// Also says whether the Knative operator made what runs, for this resource. The cluster is asked only before the
/// first revision, which changes the answer.
fn position(resource: &Resource<Spec>, context: &Context) -> Result<(Position, bool), Problem> {
    let noted = |key: &str| context.noted(key).and_then(Value::as_str).and_then(Version::parse);
    let mut position = Position {
        reached: context.reached().and_then(Version::parse),
        attempted: noted(ATTEMPTED),
        found: None,
    };
    if position.reached.is_some() {
        return Ok((position, false));
    }
    if position.attempted.is_some() {
        position.found = noted(FOUND);
        return Ok((position, context.noted(INHERITED).is_some_and(|inherited| *inherited == true)));
    }
    let Some(controller) = context.get("apps/v1", "Deployment", Some(&resource.namespace), "controller")?
    else {
        return Ok((position, false));
    };
    let is_serving = controller.label("app.kubernetes.io/name") == Some("knative-serving");
    position.found = controller.label(VERSION_LABEL).filter(|_| is_serving).and_then(Version::parse);
    if is_serving && position.found.is_none() && Version::parse(resource.spec.version.trim()).is_none() {
        let cause =
            "spec.version: Serving is running here, and its version cannot be told; name the one that runs";
        return Err(Problem::new(NOT_ELIGIBLE, cause));
    }
    let is_ours = |owner: &Value| owner["kind"] == "KnativeServing" && owner["name"] == resource.name;
    Ok((position, items(&controller.body()["metadata"]["ownerReferences"]).iter().any(is_ours)))
}

/// A record that notes none is of a time when each was at the table's patch, or at 0.
fn ingress_in_use(ingress: Ingress, context: &Context) -> Option<Version> {
    match context.noted(INGRESSES) {
        Some(noted) => Version::parse(noted[ingress.name()].as_str()?),
        None => Some(Version::new(Minor(0, 0), 0)),
    }
}

fn allow_adoption(plan: &mut Plan, object: &Object, resource: &Resource<Spec>, is_inherited: bool) {
    let is_own_namespace = object.is("", "Namespace") && object.name() == resource.namespace;
    // The Knative operator could put no owner reference on what lies outside the resource's namespace.
    let is_unmarked = object.namespace() != Some(&resource.namespace) || rewrite::is_cluster_scoped(object);
    if is_own_namespace || (is_inherited && is_unmarked) {
        plan.adopt(object);
    } else if object.kind() == "CustomResourceDefinition" {
        // An uninstall by either operator leaves them for the next installation.
        plan.adopt_if_annotated(object, names::OWNER);
        plan.adopt_if_annotated(object, "manifestival");
    }
}
