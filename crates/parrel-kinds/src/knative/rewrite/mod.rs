//! Rewrites a release from the spec. The steps and their order are the Knative operator's, so that a Pod template
//! comes out the same and taking over restarts nothing.

mod config;
mod ingress;
mod placement;
mod registry;
mod services;
mod workloads;

use parrel_sdk::{
    Problem, Resource,
    manifest::{Object, field_mut, items_mut},
};
pub use placement::is_cluster_scoped;
use serde_json::{Value, json};

use super::spec::{CustomCerts, Spec, Texts};
use crate::versions::Version;

const POD_SPEC: [&str; 3] = ["spec", "template", "spec"];

pub struct Release {
    pub objects: Vec<Object>,
    pub warnings: Vec<String>,
    /// Some image of Knative's would be the same whatever the version.
    pub is_pinned: bool,
}

pub fn rewrite(
    objects: Vec<Object>,
    resource: &Resource<Spec>,
    version: &Version,
    kubernetes_min_version: Option<&str>,
) -> Result<Release, Problem> {
    let Resource { namespace, spec, .. } = resource;
    let mut release = Release {
        objects: placement::move_to(objects, namespace, &spec.namespace),
        warnings: Vec::new(),
        is_pinned: false,
    };
    workloads::raise_availability(&mut release, spec);
    registry::replace_images(&mut release, &spec.registry, version);
    release.name_jobs(version);
    config::merge_config(&mut release, spec);
    if let Some(least) = kubernetes_min_version {
        for workload in release.objects.iter_mut().filter(|object| is_workload(object)) {
            for_each_container(workload, |container| {
                set_variable(container, json!({"name": super::kubernetes::VARIABLE, "value": least}));
            });
        }
    }
    workloads::apply_overrides(&mut release, spec)?;
    services::apply_overrides(&mut release, spec);
    release.mount_certificates(&spec.custom_certs)?;
    for object in &mut release.objects {
        object.set_label("app.kubernetes.io/name", "knative-serving");
    }
    ingress::configure(&mut release, resource)?;
    Ok(release)
}

impl Release {
    fn of_kind<'a>(&'a mut self, kind: &'a str) -> impl Iterator<Item = &'a mut Object> {
        // Knative has a `Service` of its own, and Istio a `Gateway`; no two that are rewritten share a name.
        self.objects
            .iter_mut()
            .filter(move |object| object.kind() == kind && !object.group().ends_with("knative.dev"))
    }

    fn named<'a>(&'a mut self, kind: &'a str, name: &str) -> Option<&'a mut Object> {
        self.of_kind(kind).find(|object| object.name() == name)
    }

    /// The object of that name, or a warning that `field` names none.
    fn overridden<'a>(&'a mut self, field: &str, kind: &'a str, name: &str) -> Option<&'a mut Object> {
        if self.named(kind, name).is_none() {
            let names: Vec<_> = self.of_kind(kind).map(|object| object.name().to_owned()).collect();
            self.warnings.push(no_such(field, kind, name, &names));
        }
        self.named(kind, name)
    }

    /// The version in the name makes each release's Jobs new ones, which run once.
    fn name_jobs(&mut self, version: &Version) {
        let version = version.to_string().replace('+', "-").to_lowercase();
        for job in self.of_kind("Job") {
            let prefix = job.body()["metadata"]["generateName"]
                .as_str()
                .map_or_else(|| format!("{}-", job.name()), String::from);
            job.set_name(&format!("{prefix}serving-{version}"));
            let sidecar = field_mut(
                job.body_mut(),
                &["spec", "template", "metadata", "labels", "sidecar.istio.io/inject"],
            );
            if sidecar.is_null() {
                *sidecar = "false".into();
            }
        }
    }

    fn mount_certificates(&mut self, CustomCerts { r#type, name }: &CustomCerts) -> Result<(), Problem> {
        const FIELD: &str = "spec.controller-custom-certs";
        let volume_name = format!("custom-certs-{}", name.replace('.', "-"));
        let volume = match (r#type.as_str(), name.as_str()) {
            ("", "") => return Ok(()),
            (_, "") => return Err(Problem::invalid(&format!("{FIELD}.name"), "must be given")),
            ("ConfigMap", _) => json!({"name": volume_name, "configMap": {"name": name}}),
            ("Secret", _) => json!({"name": volume_name, "secret": {"secretName": name}}),
            _ => return Err(Problem::invalid(&format!("{FIELD}.type"), "must be ConfigMap or Secret")),
        };
        let Some(controller) = self.overridden(FIELD, "Deployment", "controller") else { return Ok(()) };
        put(field_mut(pod_spec(controller), &["volumes"]), "name", volume);
        if let Some(container) = containers(controller).first_mut() {
            put(
                field_mut(container, &["volumeMounts"]),
                "mountPath",
                json!({"name": volume_name, "mountPath": "/custom-certs"}),
            );
            set_variable(container, json!({"name": "SSL_CERT_DIR", "value": "/custom-certs"}));
        }
        Ok(())
    }
}

/// A warning for an override that names nothing, with the nearest name that would.
fn no_such(field: &str, what: &str, name: &str, known: &[String]) -> String {
    let nearest = known.iter().min_by_key(|known| strsim::damerau_levenshtein(known, name));
    let hint = nearest.map(|nearest| format!("; the nearest is {nearest}")).unwrap_or_default();
    format!("{field}: there is no {what} {name:?}, so this has no effect{hint}")
}

fn is_workload(object: &Object) -> bool {
    matches!(
        (object.group(), object.kind()),
        ("apps", "Deployment" | "DaemonSet" | "StatefulSet") | ("batch", "Job")
    )
}

/// What overrides call a workload: a Job goes by its `generateName`.
fn workload_name(workload: &Object) -> String {
    workload.body()["metadata"]["generateName"].as_str().unwrap_or(workload.name()).into()
}

fn pod_spec(workload: &mut Object) -> &mut Value {
    field_mut(workload.body_mut(), &POD_SPEC)
}

fn containers(workload: &mut Object) -> &mut [Value] {
    items_mut(pod_spec(workload), "/containers")
}

/// Init containers too.
fn for_each_container(workload: &mut Object, mut change: impl FnMut(&mut Value)) {
    for list in ["/containers", "/initContainers"] {
        items_mut(pod_spec(workload), list)
            .iter_mut()
            .filter(|container| container.is_object())
            .for_each(&mut change);
    }
}

fn name_of(item: &Value) -> String {
    item["name"].as_str().unwrap_or_default().into()
}

fn merge(value: &mut Value, path: &[&str], entries: &Texts) {
    for (key, text) in entries {
        *field_mut(field_mut(value, path), &[key]) = text.as_str().into();
    }
}

/// Replaces the item with the same `key` where it stands, or adds `item` at the end.
fn put(list: &mut Value, key: &str, item: Value) {
    match list.as_array_mut() {
        None => *list = json!([item]),
        Some(items) => match items.iter_mut().find(|other| other[key] == item[key]) {
            Some(same) => *same = item,
            None => items.push(item),
        },
    }
}

fn set_variable(container: &mut Value, variable: Value) {
    put(field_mut(container, &["env"]), "name", variable);
}

/// What is wrong with the spec for any release.
pub fn check(spec: &Spec) -> Result<(), Problem> {
    let mut budgets = spec.pod_disruption_budgets.iter();
    budgets.position(|it| it.min_available.is_some() && it.max_unavailable.is_some()).map_or(
        Ok(()),
        |index| {
            let field = format!("spec.podDisruptionBudgets[{index}]");
            Err(Problem::invalid(&field, "give minAvailable or maxUnavailable, not both"))
        },
    )
}
