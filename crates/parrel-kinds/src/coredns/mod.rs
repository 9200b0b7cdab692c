//! `CoreDNS`: the cluster's DNS, from a package of some channel.

mod choice;
mod cluster;
mod corefile;
mod objects;
mod package;
mod status;
#[cfg(test)]
mod tests;

use std::string::FromUtf8Error;

use choice::{Choice, Past};
use cluster::Found;
use corefile::Release;
use objects::Images;
use parrel_sdk::{
    Api, Column, Context, Kind, Plan, Problem, Report, Resource, Untyped,
    channels::Channels,
    manifest::{Object, items},
    sources::Sources,
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::Settings;

const API_VERSION: &str = "addons.x-k8s.io/v1alpha1";
const NAMESPACE: &str = "kube-system";
/// Notes.
const ADDRESS: &str = "address";
const FOUND: &str = "found";
const WRITTEN: &str = "written";

/// Every field is optional.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Spec {
    /// The release, such as `1.14.7`. It wins over `channel`.
    version: Option<String>,
    /// The channel that picks the release. The default is `stable`.
    channel: Option<String>,
    /// The domain of the cluster's names. The default is discovered.
    dns_domain: Option<String>,
    /// The address of the DNS Service. The default is discovered. A change replaces the Service.
    #[serde(rename = "dnsIP")]
    dns_ip: Option<String>,
    /// The whole Corefile, in which `{{ .DNSDomain }}` and `{{ .DNSIP }}` are filled in. The default is the one that
    /// was running, or else the package's.
    corefile: Option<String>,
    /// Partial objects, each merged into the one that it names.
    patches: Vec<Untyped>,
}

pub struct CoreDns {
    channels: Channels,
    is_built_in: bool,
    images: Images,
    own_domain: Option<String>,
}

impl CoreDns {
    pub fn new(settings: &Settings, sources: &Sources) -> Self {
        let given = |setting: &Option<String>| setting.clone().filter(|it| !it.is_empty());
        Self {
            channels: match &settings.channel {
                Some(location) => Channels::at("coredns", location, "--channel", sources),
                None => Channels::built_in("coredns", package::file),
            },
            is_built_in: settings.channel.is_none(),
            images: Images {
                registry: given(&settings.private_registry),
                pull_secret: given(&settings.image_pull_secret),
            },
            own_domain: settings.cluster_domain.clone(),
        }
    }
}

impl Kind for CoreDns {
    type Spec = Spec;
    type Status = status::Status;

    fn api(&self) -> Api {
        Api::namespaced(API_VERSION, "CoreDNS", "coredns")
            .describe("Installs the cluster's DNS in kube-system, and upgrades it. A cluster has one.")
            .honours_ignore_annotation()
            .manages("", &["configmaps", "serviceaccounts", "services"])
            .manages("apps", &["deployments"])
            .manages("rbac.authorization.k8s.io", &["clusterrolebindings", "clusterroles"])
            // Only who has a right can grant it to the server.
            .may("", &["endpoints", "namespaces", "nodes", "pods"], &["get", "list", "watch"])
            .may("discovery.k8s.io", &["endpointslices"], &["list", "watch"])
            .columns([
                Column::condition("Ready", "Ready", "status"),
                Column::condition("Reason", "Ready", "reason"),
                Column::new("Version", "string", ".status.version"),
                Column::age(),
                Column::condition("Message", "Ready", "message").wide(),
            ])
    }

    fn defaults(&self, Resource { spec, .. }: &Resource<Spec>) -> Value {
        if spec.version.is_none() { json!({"channel": "stable"}) } else { Value::Null }
    }

    fn validate(&self, Resource { spec, .. }: &Resource<Spec>) -> Result<(), Problem> {
        Channels::check(spec.version.as_deref(), spec.channel.as_deref())?;
        Choice::check(spec)
    }

    fn plan(&self, resource: &Resource<Spec>, context: &mut Context) -> Result<Plan, Problem> {
        let (spec, mut plan) = (&resource.spec, Plan::new());
        let package = self.channels.package(spec.version.as_deref(), spec.channel.as_deref())?;
        let noted = context.noted(FOUND).and_then(|note| Found::deserialize(note).ok());
        let mut found = noted.map_or_else(|| Found::on_cluster(context), Ok)?;
        let release = Release::parse(package.version());
        // Later upgrades need a release to start from, also where the image named none.
        found.release = found.release.or(release);
        let past = Past {
            written: context.noted(WRITTEN).and_then(|note| Deserialize::deserialize(note).ok()),
            running: context.reached().map_or(found.release, Release::parse),
            address: context.noted_when_healthy(ADDRESS).and_then(|note| Deserialize::deserialize(note).ok()),
        };
        let in_use = past.address;
        let choice = Choice::new(spec, &package, &found, past, self.own_domain.as_deref())?;
        if in_use != Some(choice.address) {
            cluster::check_free(choice.address, context)?;
        }

        let fill = |file: Vec<u8>| {
            String::from_utf8(file).map_or_else(FromUtf8Error::into_bytes, |it| choice.fill(&it).into())
        };
        let mut objects = package.objects(fill)?;
        for object in &mut objects {
            self.images.apply(object);
            object.set_label("k8s-app", "kube-dns");
        }
        let objects = objects::patch(objects, &spec.patches)?;
        let warning = objects::check(&objects, release).map_err(|it| choice.refuse(&it))?;
        // A release that has run can be pulled.
        let is_new = context.reached() != Some(package.version());
        if let Some(release) = release.filter(|_| self.is_built_in) {
            let image =
                objects.iter().find_map(|it| cluster::server(it)?["image"].as_str()).filter(|_| is_new);
            package::check(release, image.unwrap_or_default())?.into_iter().for_each(|it| plan.warn(it));
        }
        for mut object in objects {
            object.set_label(objects::RESOURCE_LABEL, objects::label_of(&resource.name));
            if object.is("", "Service") {
                plan.allow_replacing(&object);
            }
            if context.reached().is_none() && is_inherited(&object, resource, context)? {
                plan.adopt(&object);
            }
            plan.add(object);
        }
        for warning in choice.warning.iter().map(String::as_str).chain(warning) {
            plan.warn(warning);
        }
        plan.set_version(package.version());
        plan.note(ADDRESS, json!(choice.address));
        plan.note(FOUND, json!(found));
        plan.note(WRITTEN, json!(choice.written));
        Ok(plan)
    }

    fn status(&self, report: &Report) -> status::Status {
        status::status(report)
    }
}

/// The original named its resource as the owner of cluster-scoped objects too, where that means nothing to the engine.
fn is_inherited(object: &Object, resource: &Resource<Spec>, context: &Context) -> Result<bool, Problem> {
    if object.namespace().is_some() {
        return Ok(false);
    }
    let live = context.get(object.api_version(), object.kind(), None, object.name())?;
    let owners = live.iter().flat_map(|live| items(&live.body()["metadata"]["ownerReferences"]));
    Ok(resource.namespace == NAMESPACE
        && owners.into_iter().any(|it| {
            it["apiVersion"] == API_VERSION && it["kind"] == "CoreDNS" && it["name"] == resource.name
        }))
}
