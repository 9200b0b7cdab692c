//! Which objects go before which, and which must be healthy first.

use parrel_manifest::{Object, items};
use serde_json::Value;

use crate::{api::builtin, names};

/// The order within one part of a plan. Removal goes the other way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tier {
    Definitions,
    Configuration,
    /// Aggregated roles. Their controller makes one again if it goes at the same time as its parts.
    Aggregates,
    /// The server refuses these, or removes them again, while what they name is missing.
    Bindings,
    Workloads,
    CustomResources,
    /// Policies, and webhooks that block nothing while their server is down.
    Admission,
    /// Webhooks and APIServices that break other requests until their server is up.
    Served,
}

impl Tier {
    const COUNT: u16 = Self::Served as u16 + 1;

    pub fn of(group: &str, kind: &str, body: &Value) -> Self {
        let early = body["metadata"]["annotations"][names::EARLY] == "true";
        match (group, kind) {
            ("apiextensions.k8s.io", _) | ("", "Namespace") => Self::Definitions,
            ("rbac.authorization.k8s.io", "RoleBinding" | "ClusterRoleBinding") => Self::Bindings,
            ("rbac.authorization.k8s.io", "ClusterRole") if body["aggregationRule"].is_object() => {
                Self::Aggregates
            }
            ("", "Secret") if body["type"] == "kubernetes.io/service-account-token" => Self::Bindings,
            ("apps" | "batch" | "autoscaling", _)
            | ("", "Pod" | "ReplicationController")
            | ("networking.k8s.io", "Ingress") => Self::Workloads,
            ("apiregistration.k8s.io", _) if !early => Self::Served,
            ("admissionregistration.k8s.io", _)
                if !early && items(&body["webhooks"]).iter().any(fails_closed) =>
            {
                Self::Served
            }
            ("admissionregistration.k8s.io" | "apiregistration.k8s.io", _) => Self::Admission,
            _ if builtin::is_builtin(group) => Self::Configuration,
            _ => Self::CustomResources,
        }
    }

    pub fn holds(self, stage: u16) -> bool {
        stage % Self::COUNT == self as u16
    }

    pub fn stage(self, part: u16) -> u16 {
        part * Self::COUNT + self as u16
    }
}

fn fails_closed(webhook: &Value) -> bool {
    webhook["failurePolicy"] != "Ignore" && !items(&webhook["rules"]).is_empty()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    pub stage: u16,
    /// The first stage that waits for the object to be healthy.
    pub needed_by: u16,
}

/// Custom resources do not wait for workloads, since a workload may need one of them in order to start.
pub fn places(objects: &[(u16, Object)]) -> Vec<Place> {
    let tier = |object: &Object| Tier::of(object.group(), object.kind(), object.outline());
    let mut places: Vec<_> = objects
        .iter()
        .map(|(part, object)| {
            let needed_by = match tier(object) {
                Tier::Definitions => Tier::Configuration.stage(*part),
                _ => Tier::Definitions.stage(part + 1),
            };
            Place { stage: tier(object).stage(*part), needed_by }
        })
        .collect();
    for (part, registration) in objects.iter().filter(|(_, object)| tier(object) == Tier::Served) {
        let stage = Tier::Served.stage(*part);
        for index in servers(registration.body(), objects) {
            let place = &mut places[index];
            if place.stage < stage {
                place.needed_by = place.needed_by.min(stage);
            }
        }
    }
    places
}

/// The places in `objects` of the workloads that serve a webhook configuration or an APIService.
pub fn servers<'a>(registration: &'a Value, objects: &'a [(u16, Object)]) -> impl Iterator<Item = usize> {
    let selected =
        move |service| (0..objects.len()).filter(move |index| selects(service, &objects[*index].1));
    services(registration, objects).flat_map(selected)
}

/// The Services in the plan that a webhook configuration or an APIService names.
fn services<'a>(body: &'a Value, objects: &'a [(u16, Object)]) -> impl Iterator<Item = &'a Object> {
    let mut named: Vec<_> =
        items(&body["webhooks"]).iter().map(|hook| &hook["clientConfig"]["service"]).collect();
    named.push(&body["spec"]["service"]);
    objects.iter().map(|(_, object)| object).filter(move |object| {
        object.is("", "Service")
            && named
                .iter()
                .any(|name| name["name"] == object.name() && name["namespace"].as_str() == object.namespace())
    })
}

fn selects(service: &Object, workload: &Object) -> bool {
    let labels = &workload.outline()["spec"]["template"]["metadata"]["labels"];
    let selector = service.body()["spec"]["selector"].as_object().filter(|selector| !selector.is_empty());
    workload.group() == "apps"
        && workload.namespace() == service.namespace()
        && selector.is_some_and(|selector| selector.iter().all(|(key, value)| labels[key] == *value))
}
