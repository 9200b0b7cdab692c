//! `Istio`: a mesh, from the charts of Istio 1.1 or from a version of today's.

mod components;
mod legacy;
mod mesh;
mod objects;
mod releases;
mod restarts;
mod spec;
mod status;
mod support;
mod takeover;
#[cfg(test)]
mod tests;
mod usage;

use std::{collections::BTreeSet, sync::Arc};

use parrel_sdk::{
    Api, Column, Context, Kind, Plan, Problem, Report, Resource, check_namespace, manifest::Object, names,
    sources::Sources,
};
pub use releases::Releases;
use serde_json::{Value, json};
use spec::Spec;

use crate::{
    Settings,
    versions::{Minor, Position, Version},
};

pub const API_VERSION: &str = "operator.ccp.cisco.com/v1alpha1";

pub struct Istio {
    releases: Releases,
    legacy: legacy::Legacy,
}

impl Istio {
    pub fn new(settings: &Settings, sources: Arc<Sources>) -> Self {
        Self {
            legacy: legacy::Legacy::new(settings, sources.clone()),
            releases: Releases::new(settings, sources),
        }
    }

    fn plan_version(&self, resource: &Resource<Spec>, context: &mut Context) -> Result<Plan, Problem> {
        let usage = usage::Usage::survey(context)?;
        let step = mesh::next(resource, &self.releases, &usage, context)?;
        let mut plan = objects::plan(&step.mesh, resource, &self.releases, &usage, context)?;
        let kubernetes = Minor::of_kubernetes(context)?;
        let minors: BTreeSet<_> = step.mesh.planes().map(|plane| plane.version.minor).collect();
        minors
            .into_iter()
            .filter_map(|minor| support::warning(minor, kubernetes))
            .for_each(|it| plan.warn(it));
        if resource.spec.restart_workloads == Some(true) && !resource.spec.is_canary() {
            plan.warn("spec.restartWorkloads has no effect without updateStrategy: Canary");
        }
        plan.note(status::REVISIONS, status::revisions(&step.mesh, &usage));
        step.add_to(&mut plan);
        Ok(plan)
    }
}

/// The newest that supports the cluster, or else the newest of all.
pub fn newest_release<S>(
    releases: &Releases,
    resource: &Resource<S>,
    context: &mut Context,
) -> Result<Option<Version>, Problem> {
    let (known, kubernetes) = (releases.known(true, resource, context)?, Minor::of_kubernetes(context)?);
    Ok(known.versions.into_iter().max_by_key(|version| support::warning(version.minor, kubernetes).is_none()))
}

impl Kind for Istio {
    type Spec = Spec;
    type Status = status::Status;

    fn api(&self) -> Api {
        Api::namespaced(API_VERSION, "Istio", "istios")
            .describe("Installs Istio, and upgrades it in place or by canary. A cluster has one.")
            .manages_anything()
            .columns([
                Column::age(),
                Column::new("Status", "string", ".status.active"),
                Column::new("Version", "string", ".status.version"),
                Column::condition("Message", "Ready", "message").wide(),
            ])
    }

    fn defaults(&self, _: &Resource<Spec>) -> Value {
        json!({"namespace": Spec::default().namespace()})
    }

    fn validate(&self, Resource { spec, .. }: &Resource<Spec>) -> Result<(), Problem> {
        check_namespace("spec.namespace", spec.namespace())?;
        if spec.names_charts() && spec.has_more_than_charts() {
            let cause = "with istio-init, istio or istio-remote, the only other field is namespace";
            return Err(Problem::invalid("spec", cause));
        }
        if !spec.names_charts() && spec.asked_version().is_empty() {
            return Err(Problem::invalid(
                "spec",
                "give version, such as 1.30.3, or istio-init.chart and istio.chart",
            ));
        }
        if spec.names_charts() {
            return legacy::check(spec);
        }
        Position::check(spec.asked_version())?;
        components::check(spec)
    }

    fn plan(&self, resource: &Resource<Spec>, context: &mut Context) -> Result<Plan, Problem> {
        let spec = &resource.spec;
        let was_by_version = context.noted_when_healthy(mesh::NOTE).is_some();
        if context.reached().is_some() && was_by_version == spec.names_charts() {
            let cause = "there is no safe way between a mesh from named charts and one from spec.version; \
                         delete this resource first, which keeps the mesh's configuration";
            return Err(Problem::invalid("spec", cause));
        }
        if let Some(before) =
            context.noted_when_healthy(NAMESPACE).filter(|before| *before != spec.namespace())
        {
            let cause = format!("the mesh is in {before}, with its root certificate, and cannot be moved");
            return Err(Problem::invalid("spec.namespace", cause));
        }
        let mut plan = if spec.names_charts() {
            self.legacy.plan(resource, context)
        } else {
            self.plan_version(resource, context)
        }?;
        plan.set_namespace(spec.namespace());
        plan.note(NAMESPACE, spec.namespace());
        Ok(plan)
    }

    fn status(&self, report: &Report) -> status::Status {
        status::status(report)
    }
}

/// A note.
const NAMESPACE: &str = "namespace";

fn owner(resource: &Resource<Spec>) -> String {
    format!("Istio {}/{}", resource.namespace, resource.name)
}

/// An uninstall leaves the CRDs for the next mesh. While another resource wants them, they refuse this one.
fn add_crd(plan: &mut Plan, crd: Object) {
    plan.adopt_if_annotated(&crd, names::OWNER);
    plan.add(crd);
}
