//! The form that names its charts, as the original operator's resources do.

use std::sync::Arc;

use parrel_sdk::{
    Context, Plan, Problem, Resource,
    charts::{self, Chart, Installation, Release, Values},
    manifest::Object,
    sources::{self, Address, Directories, Sources},
};
use serde_json::Value;

use super::{
    API_VERSION, add_crd, owner,
    spec::{ChartAndValues, Spec},
    support,
};
use crate::{Settings, versions::Minor};

const CCP_CHARTS: &str = "/opt/ccp/charts";
/// Notes: what `.Release.Service` is, and whether the original operator installed the mesh for this resource.
const SERVICE: &str = "service";
const INHERITED: &str = "inherited";

pub struct Legacy {
    sources: Arc<Sources>,
    ccp_charts: Directories,
}

impl Legacy {
    pub fn new(settings: &Settings, sources: Arc<Sources>) -> Self {
        let root = settings.ccp_charts.clone().unwrap_or_else(|| CCP_CHARTS.into());
        Self { sources, ccp_charts: Directories::new("--ccp-charts", vec![root]) }
    }

    pub fn plan(&self, resource: &Resource<Spec>, context: &mut Context) -> Result<Plan, Problem> {
        let spec = &resource.spec;
        let (sections, main) = (sections(spec), main_section(spec)?);
        let (service, is_inherited) = predecessor(resource, context)?;
        let mut plan = Plan::new();
        for (name, section) in sections {
            let Some(section) = section else { continue };
            let chart = self.chart(&format!("spec.{name}.chart"), section.chart.trim())?;
            if std::ptr::eq(section, main) {
                let minor = Minor::of(chart.version()).filter(|minor| minor.0 == 1);
                let kubernetes = Minor::of_kubernetes(context)?;
                minor
                    .and_then(|minor| support::warning(minor, kubernetes))
                    .into_iter()
                    .for_each(|it| plan.warn(it));
            }
            let mut release = Release::new(name, spec.namespace());
            release.service.clone_from(&service);
            let values = values(&format!("spec.{name}.values"), &section.values)?;
            let installation = Installation {
                owner: owner(resource),
                release,
                occasion: context.occasion(),
                values: super::releases::with_living_hub(&chart, values),
                secrets: Value::Null,
            };
            let mut output = charts::render(&chart, &installation, context)?;
            // The chart's Jobs apply these too. As objects of the plan they are checked, waited for and repaired.
            let mut crds: Vec<_> =
                output.objects.iter().flat_map(Object::carried_crds).flat_map(|(_, crds)| crds).collect();
            crds.extend(output.objects.extract_if(.., |object| object.kind() == "CustomResourceDefinition"));
            for object in crds.iter().chain(&output.objects).filter(|_| is_inherited) {
                let mut converted = object.clone();
                converted.convert_removed_api();
                plan.adopt(&converted);
            }
            for mut crd in crds {
                // Its ConfigMap gives the warning.
                crd.convert_removed_api();
                add_crd(&mut plan, crd);
            }
            output.add_to(&mut plan);
            plan.then();
        }
        plan.convert_removed_apis();
        plan.set_version(file_name(main.chart.trim()));
        plan.note(SERVICE, service);
        plan.note(INHERITED, is_inherited);
        Ok(plan)
    }

    fn chart(&self, field: &str, reference: &str) -> Result<Arc<Chart>, Problem> {
        if reference.contains("://") {
            let address = Address::parse(reference).map_err(|error| sources::problem(field, &error))?;
            return self.sources.download_chart(field, &address, None);
        }
        match reference.strip_prefix(CCP_CHARTS).and_then(|rest| rest.strip_prefix('/')) {
            Some(path) if !self.sources.packages.has(reference) => {
                self.sources.charts.at(&self.ccp_charts, field, path)
            }
            _ => self.sources.charts.at(&self.sources.packages, field, reference),
        }
    }
}

/// Each that names a chart.
fn sections(spec: &Spec) -> [(&'static str, Option<&ChartAndValues>); 3] {
    let sections = [("istio-init", &spec.init), ("istio", &spec.istio), ("istio-remote", &spec.remote)];
    sections.map(|(name, section)| (name, section.as_ref().filter(|it| !it.chart.trim().is_empty())))
}

fn main_section(spec: &Spec) -> Result<&ChartAndValues, Problem> {
    match sections(spec) {
        [(_, None), ..] => Err(Problem::invalid("spec.istio-init.chart", "must not be empty")),
        [_, (_, Some(main)), _] | [_, _, (_, Some(main))] => Ok(main),
        _ => Err(Problem::invalid("spec.istio.chart", "must not be empty")),
    }
}

pub fn check(spec: &Spec) -> Result<(), Problem> {
    main_section(spec)?;
    let mut given = sections(spec).into_iter().filter_map(|(name, section)| Some((name, section?)));
    given.try_for_each(|(name, section)| values(&format!("spec.{name}.values"), &section.values).map(drop))
}

fn values(field: &str, text: &str) -> Result<Value, Problem> {
    let mut values = Values::default();
    values
        .merge_file(field, text.as_bytes())
        .map_err(|error| Problem::new("InvalidSpec", error.to_string()))?;
    Ok(values.into_json())
}

/// A URL's query may hold a token.
fn file_name(reference: &str) -> &str {
    let path = reference.split(['?', '#']).next().unwrap_or_default();
    path.trim_end_matches('/').rsplit('/').next().unwrap_or_default()
}

/// The charts put `.Release.Service` into selectors, so a mesh that Tiller installed must keep its name. The cluster
/// is asked only before the first revision, which changes the answer.
fn predecessor(resource: &Resource<Spec>, context: &Context) -> Result<(String, bool), Problem> {
    if let Some(service) = context.noted(SERVICE).and_then(Value::as_str) {
        return Ok((service.into(), context.noted(INHERITED).is_some_and(|inherited| *inherited == true)));
    }
    let deployments = context.list("apps/v1", "Deployment", Some(resource.spec.namespace()))?;
    if !deployments
        .iter()
        .any(|it| (it.label("heritage"), it.label("release")) == (Some("Tiller"), Some("istio")))
    {
        return Ok(("Helm".into(), false));
    }
    // The original left no mark on what it made, but it wrote a state and never a condition.
    let own = context.get(API_VERSION, "Istio", Some(&resource.namespace), &resource.name)?;
    let is_inherited = own.is_some_and(|own| {
        let status = &own.body()["status"];
        status["active"] == super::status::ACTIVE && status["conditions"].is_null()
    });
    Ok(("Tiller".into(), is_inherited))
}
