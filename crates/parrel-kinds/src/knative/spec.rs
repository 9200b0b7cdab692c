//! The resource's fields. `v1alpha1` and `v1beta1` share them, so no conversion is needed.

use std::collections::BTreeMap;

use parrel_sdk::{IntOrString, Untyped};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::releases::Ingress;
use crate::quantity::Quantity;

pub type Texts = BTreeMap<String, String>;

/// Which Serving to run, and how.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Spec {
    /// `1.23.0`, `1.23` for its newest patch, or `latest`. Parrel goes there one minor at a time. With none,
    /// the newest release that runs on the cluster is installed, and one that is running stays.
    pub version: String,
    /// Entries for Knative's ConfigMaps, each named with or without `config-`.
    pub config: BTreeMap<String, Texts>,
    /// Where images come from.
    pub registry: Registry,
    /// Changes to Deployments, StatefulSets and Jobs.
    pub workloads: Vec<Workload>,
    /// The older name of `workloads`. These are applied first.
    pub deployments: Vec<Workload>,
    /// Requests and limits for the containers of this name in every Deployment. Prefer `workloads`.
    pub resources: Vec<Resources>,
    /// Changes to Services.
    pub services: Vec<Service>,
    /// Changes to disruption budgets.
    pub pod_disruption_budgets: Vec<Budget>,
    /// Labels and annotations for the Namespace.
    pub namespace: Namespace,
    /// More replicas of everything.
    #[serde(rename = "high-availability")]
    pub high_availability: HighAvailability,
    /// CA certificates with which the controller resolves image tags.
    #[serde(rename = "controller-custom-certs")]
    pub custom_certs: CustomCerts,
    /// Which ingresses to install. With none, Istio's; otherwise only those that are enabled.
    pub ingress: Option<Ingresses>,
    /// Security Guard.
    pub security: Security,
    /// Manifests in place of the release's own. `version` is then required.
    pub manifests: Vec<Manifest>,
    /// Manifests to add. An object replaces an earlier one of the same name.
    pub additional_manifests: Vec<Manifest>,
    /// Refused: Parrel installs only into its own cluster.
    pub cluster_profile_ref: Option<Untyped>,
    /// From `v1alpha1`. Prefer `ingress.istio.knative-ingress-gateway`.
    #[serde(rename = "knative-ingress-gateway")]
    pub old_ingress_gateway: Gateway,
    /// From `v1alpha1`. Prefer `ingress.istio.knative-local-gateway`.
    #[serde(rename = "cluster-local-gateway")]
    pub old_local_gateway: Gateway,
}

impl Spec {
    pub fn ingresses(&self) -> Vec<Ingress> {
        let Some(it) = &self.ingress else { return vec![Ingress::Istio] };
        let all = [
            (Ingress::Istio, it.istio.enabled),
            (Ingress::Contour, it.contour.enabled),
            (Ingress::Kourier, it.kourier.enabled),
            (Ingress::GatewayApi, it.gateway_api.enabled),
        ];
        all.into_iter().filter_map(|(ingress, enabled)| enabled.then_some(ingress)).collect()
    }

    pub fn has_guard(&self) -> bool {
        self.security.security_guard.enabled
    }

    /// Each with the field that it is in.
    pub fn all_workloads(&self) -> impl Iterator<Item = (String, &Workload)> {
        let lists = [("deployments", &self.deployments), ("workloads", &self.workloads)].into_iter();
        lists.flat_map(|(field, list)| {
            list.iter().enumerate().map(move |(index, entry)| (format!("spec.{field}[{index}]"), entry))
        })
    }
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Registry {
    /// A pattern for every image, such as `registry.example.com/knative/${NAME}`. Without a tag, each image keeps
    /// its own tag and digest.
    pub default: String,
    /// Images by `workload/container`, by container, or by the name of a variable that holds one. `queue-proxy` is
    /// the sidecar.
    pub r#override: Texts,
    /// Added to every Pod.
    pub image_pull_secrets: Vec<Named>,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Named {
    /// The Secret's name.
    pub name: String,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Workload {
    /// The workload's name, or a Job's `generateName`.
    pub name: String,
    /// For an autoscaled workload, this raises its autoscaler's minimum.
    #[schemars(range(min = 0))]
    pub replicas: Option<i32>,
    /// Merged into the workload and its Pods.
    pub labels: Texts,
    /// Merged into the workload and its Pods.
    pub annotations: Texts,
    /// Replaces the Pods' node selector.
    pub node_selector: Texts,
    /// Replaces the Pods' tolerations.
    pub tolerations: Vec<Untyped>,
    /// Replaces the Pods' spread constraints.
    pub topology_spread_constraints: Vec<Untyped>,
    /// Replaces the Pods' affinity.
    pub affinity: Option<Untyped>,
    /// Requests and limits for its containers.
    pub resources: Vec<Resources>,
    /// Environment variables for its containers.
    pub env: Vec<Variables>,
    /// Timings for its containers' readiness probes. An entry with no timing removes the probe.
    pub readiness_probes: Vec<Probe>,
    /// Timings for its containers' liveness probes. An entry with no timing removes the probe.
    pub liveness_probes: Vec<Probe>,
    /// Whether its Pods use the node's network.
    pub host_network: Option<bool>,
    /// Mounts of the Pod's own volumes, for its first container.
    pub volume_mounts: Vec<Untyped>,
    /// Has no effect.
    pub version: String,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Resources {
    /// The container's name.
    pub container: String,
    /// Merged into the container's limits.
    pub limits: BTreeMap<String, Quantity>,
    /// Merged into the container's requests.
    pub requests: BTreeMap<String, Quantity>,
    /// Has no effect.
    pub claims: Vec<Untyped>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Variables {
    /// The container's name.
    pub container: String,
    /// Each replaces the variable of its name, or is added.
    pub env_vars: Vec<Untyped>,
}

/// Timings for a container's probe. With none, the probe is removed.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Probe {
    /// The container's name.
    pub container: String,
    /// How long after the start the first probe is made.
    initial_delay_seconds: i32,
    /// How long one probe may take.
    timeout_seconds: i32,
    /// The time between probes.
    period_seconds: i32,
    /// How many probes in a row must pass after a failure.
    success_threshold: i32,
    /// How many probes in a row may fail.
    failure_threshold: i32,
    /// How long the container gets to stop after its probe has failed.
    termination_grace_period_seconds: i64,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Service {
    /// The Service's name.
    pub name: String,
    /// Merged into its labels.
    pub labels: Texts,
    /// Merged into its annotations.
    pub annotations: Texts,
    /// Merged into its selector.
    pub selector: Texts,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!has(self.minAvailable) || !has(self.maxUnavailable)",
    "message": "give minAvailable or maxUnavailable, not both",
}]))]
pub struct Budget {
    /// The disruption budget's name.
    pub name: String,
    /// Give this or `maxUnavailable`.
    pub min_available: Option<IntOrString>,
    /// Give this or `minAvailable`.
    pub max_unavailable: Option<IntOrString>,
    /// Replaces its selector.
    pub selector: Option<Untyped>,
    /// `IfHealthyBudget` or `AlwaysAllow`.
    pub unhealthy_pod_eviction_policy: Option<String>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Namespace {
    /// Merged into the Namespace's labels.
    pub labels: Texts,
    /// Merged into the Namespace's annotations.
    pub annotations: Texts,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct HighAvailability {
    /// For each Deployment, or as its autoscaler's minimum.
    #[schemars(range(min = 0))]
    pub replicas: Option<i32>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct CustomCerts {
    /// `ConfigMap` or `Secret`.
    pub r#type: String,
    /// The name of the ConfigMap or the Secret.
    pub name: String,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case", default)]
pub struct Ingresses {
    /// The adapter for Istio.
    pub istio: Istio,
    /// The adapter for Contour, which you install yourself.
    pub contour: Switch,
    /// Kourier, which needs nothing else.
    pub kourier: Kourier,
    /// The adapter for the Gateway API, whose implementation you install yourself.
    pub gateway_api: Switch,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Switch {
    /// Whether to install it.
    pub enabled: bool,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case", default)]
pub struct Istio {
    /// Whether to install it.
    pub enabled: bool,
    /// Changes to the Gateway for traffic from outside the cluster.
    pub knative_ingress_gateway: Gateway,
    /// Changes to the Gateway for traffic within the cluster.
    pub knative_local_gateway: Gateway,
}

/// Each field that is given replaces that of the Istio Gateway.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Gateway {
    /// The labels of the gateway's Pods.
    pub selector: Texts,
    /// As in Istio. `port.target_port`, and numbers for TLS versions, are accepted too.
    pub servers: Vec<Untyped>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case", default)]
pub struct Kourier {
    /// Whether to install it.
    pub enabled: bool,
    /// `ClusterIP`, `NodePort` or `LoadBalancer`, which is the default.
    pub service_type: String,
    /// The address that its load balancer should have.
    pub service_load_balancer_ip: String,
    /// A node port.
    pub http_port: i32,
    /// A node port.
    pub https_port: i32,
    /// A ConfigMap for the gateway in place of `kourier-bootstrap`.
    pub bootstrap_configmap: String,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Security {
    /// Knative's Security Guard, which watches the requests to each Service.
    pub security_guard: Switch,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Manifest {
    /// HTTPS URLs, or paths within a `--packages` directory, separated by commas. `${VERSION}` is the version. A URL
    /// may end in `#sha256=<digest>`; plain HTTP must.
    #[serde(rename = "URL")]
    pub url: String,
}
