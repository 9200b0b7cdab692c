//! The spec, in its two forms: the charts of Istio 1.1, or a version of today's.

use parrel_sdk::Untyped;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Give either `version`, or the charts in `istio-init` and `istio`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Spec {
    /// The release of Istio, such as `1.30.3`. `1.30` follows the patches of that minor, and `latest` every release.
    pub version: Option<String>,
    /// Where the control plane runs. The default is `istio-system`. It cannot be changed later.
    pub namespace: Option<String>,
    /// `default`, `ambient`, `demo`, `preview`, `remote`, `stable`, `openshift`, `openshift-ambient`, or a platform
    /// such as `gke` or `k3s`.
    pub profile: Option<String>,
    /// Helm values for every chart. Gateways get only `global`, `platform` and `compatibilityVersion`.
    pub values: Option<Untyped>,
    /// The chart of the CRDs.
    pub base: Option<Component>,
    /// The control plane.
    pub istiod: Option<Component>,
    /// The CNI agent. It is installed if this is given, or if the profile needs it.
    pub cni: Option<NodeAgent>,
    /// The proxy of ambient mode. It is installed if this is given, or if the profile needs it.
    pub ztunnel: Option<NodeAgent>,
    /// Ingress and egress gateways. There are none by default.
    pub gateways: Option<Vec<Gateway>>,
    /// `InPlace`, the default, upgrades the control plane one minor at a time. `Canary` installs the new one beside
    /// it, and removes the old one when nothing uses it.
    pub update_strategy: Option<UpdateStrategy>,
    /// After a canary upgrade, restart the workloads whose sidecars use the old revision, and go back if they fail.
    pub restart_workloads: Option<bool>,
    /// How many are restarted at once. The default is 5.
    #[schemars(range(min = 1))]
    pub restart_batch_size: Option<u16>,

    /// The chart of Istio 1.1's CRDs.
    #[serde(rename = "istio-init")]
    pub init: Option<ChartAndValues>,
    /// Istio 1.1's main chart.
    pub istio: Option<ChartAndValues>,
    /// The chart for a remote cluster. It is installed if its `chart` is not empty.
    #[serde(rename = "istio-remote")]
    pub remote: Option<ChartAndValues>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Component {
    /// Helm values for this chart, over `spec.values`.
    pub values: Option<Untyped>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct NodeAgent {
    /// False leaves it out, whatever the profile.
    pub enabled: Option<bool>,
    /// The default is the control plane's, or `kube-system` on OpenShift.
    pub namespace: Option<String>,
    /// Helm values for this chart, over `spec.values`.
    pub values: Option<Untyped>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Gateway {
    /// The name of its Deployment and Service, such as `istio-ingressgateway`.
    pub name: String,
    /// It is created if it is absent. The default is the control plane's.
    pub namespace: Option<String>,
    /// Helm values for the `gateway` chart.
    pub values: Option<Untyped>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum UpdateStrategy {
    InPlace,
    Canary,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ChartAndValues {
    /// A URL, or the path of an archive or directory under `/opt/ccp/charts` or a `--packages` directory.
    pub chart: String,
    /// A values file, as YAML text.
    pub values: String,
}

impl Spec {
    pub fn asked_version(&self) -> &str {
        self.version.as_deref().unwrap_or_default().trim()
    }

    pub fn namespace(&self) -> &str {
        self.namespace.as_deref().filter(|name| !name.is_empty()).unwrap_or("istio-system")
    }

    pub fn is_canary(&self) -> bool {
        self.update_strategy == Some(UpdateStrategy::Canary)
    }

    pub fn gateways(&self) -> &[Gateway] {
        self.gateways.as_deref().unwrap_or_default()
    }

    pub fn names_charts(&self) -> bool {
        [&self.init, &self.istio, &self.remote]
            .into_iter()
            .flatten()
            .any(|it| *it != ChartAndValues::default())
    }

    /// Whether it has a field that only the form with `version` reads.
    pub fn has_more_than_charts(&self) -> bool {
        let rest = Self { namespace: None, init: None, istio: None, remote: None, ..self.clone() };
        Self { version: rest.version.clone().filter(|version| !version.is_empty()), ..rest }
            != Self::default()
    }
}
