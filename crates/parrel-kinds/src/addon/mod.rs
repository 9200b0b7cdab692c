//! `ClusterAddon` and `Addon`: any chart, kustomization or manifests, with the operator's rights or a tenant's.

pub mod adopting;
#[cfg(test)]
mod tests;

use std::{borrow::Cow, sync::Arc};

use parrel_sdk::{
    Api, Column, Context, Kind, Plan, Problem, Report, Resource,
    recipe::{Job, Recipe},
    sources::Sources,
};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub struct AnyAddon<const IS_TENANTS: bool> {
    sources: Arc<Sources>,
}

pub type ClusterAddon = AnyAddon<false>;
pub type Addon = AnyAddon<true>;

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    /// The last version of its chart that became healthy.
    version: Option<String>,
}

/// A tenant's spec has `serviceAccountName` in place of `namespace`.
#[derive(Deserialize)]
#[serde(transparent)]
pub struct Scoped<const IS_TENANTS: bool>(pub Recipe);

impl<const IS_TENANTS: bool> JsonSchema for Scoped<IS_TENANTS> {
    fn schema_name() -> Cow<'static, str> {
        "Spec".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let mut schema = Recipe::json_schema(generator);
        let fields = schema.get_mut("properties").and_then(serde_json::Value::as_object_mut);
        fields.map(|fields| fields.remove(if IS_TENANTS { "namespace" } else { "serviceAccountName" }));
        schema
    }
}

impl<const IS_TENANTS: bool> AnyAddon<IS_TENANTS> {
    pub fn new(sources: Arc<Sources>) -> Self {
        Self { sources }
    }

    fn job<'a>(&'a self, resource: &'a Resource<Scoped<IS_TENANTS>>) -> Job<'a> {
        Job::new(&resource.spec.0, resource, &self.api(), &self.sources)
    }
}

impl<const IS_TENANTS: bool> Kind for AnyAddon<IS_TENANTS> {
    type Spec = Scoped<IS_TENANTS>;
    type Status = Status;

    fn api(&self) -> Api {
        let (api, rights) = if IS_TENANTS {
            (
                Api::namespaced("parrel.dev/v1alpha1", "Addon", "addons")
                    .short_name("ad")
                    .acts_as_service_account(),
                "a ServiceAccount's",
            )
        } else {
            (
                Api::cluster_scoped("parrel.dev/v1alpha1", "ClusterAddon", "clusteraddons")
                    .short_name("cad")
                    .manages_anything(),
                "the operator's",
            )
        };
        let purpose = "Installs manifests, a kustomization or a chart, and keeps them as they are declared";
        api.describe(&format!("{purpose}, with {rights} rights.")).controls_in_spec().column(Column::new(
            "Source",
            "string",
            ".status.sourceRevision",
        ))
    }

    fn defaults(&self, Resource { spec: Scoped(spec), .. }: &Resource<Self::Spec>) -> Value {
        json!({"serviceAccountName": IS_TENANTS.then_some("default"), "interval": spec.is_remote().then_some("10m")})
    }

    fn validate(&self, resource: &Resource<Self::Spec>) -> Result<(), Problem> {
        self.job(resource).check()
    }

    fn plan(&self, resource: &Resource<Self::Spec>, context: &mut Context) -> Result<Plan, Problem> {
        let mut plan = Plan::new();
        self.job(resource).add_to(&mut plan, context)?;
        Ok(plan)
    }

    fn status(&self, report: &Report) -> Status {
        Status { version: report.reached().map(Into::into) }
    }

    fn notice_push(&self, url: Option<&str>) {
        self.sources.notice_push(url);
    }
}
