//! What is installed, and how.

use std::collections::BTreeMap;

use parrel_engine::AnyKind;
use parrel_helm::{Chart, NoCluster, Release};
use parrel_manifest::{Object, read_objects};
use serde::Serialize;

use crate::Error;

/// An operator.
#[derive(Clone, Debug)]
pub struct Product {
    /// Names its chart and its OLM package, and by default its objects.
    pub name: String,
    /// A semantic version.
    pub version: String,
    /// One sentence.
    pub description: String,
    /// What it can serve.
    pub kinds: Vec<AnyKind>,
}

/// One installation of an operator.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Installation {
    /// What is installed.
    pub product: Product,
    /// Where it runs and keeps its records.
    pub namespace: String,
    /// How.
    pub values: Values,
}

/// The chart's values that are not simply a part of the Pod.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
#[expect(clippy::struct_excessive_bools, reason = "they are independent choices")]
pub struct Values {
    /// What its objects are called.
    pub name: String,
    /// The operator's image.
    pub image: String,
    /// The Secrets with which that is pulled.
    pub image_pull_secrets: Vec<String>,
    /// The kinds that it serves, in lower case. With none, all that it can.
    pub kinds: Vec<String>,
    /// One of them works, and all serve the webhooks.
    pub replicas: u16,
    /// The shard that it serves, or nothing.
    pub shard: String,
    /// The namespaces that it serves. With none, the whole cluster.
    pub watch_namespaces: Vec<String>,
    /// Whether it has admission webhooks.
    pub webhooks: bool,
    /// Whether it listens for pushes to git repositories.
    pub push: bool,
    /// Whether cert-manager issues its certificate.
    pub cert_manager: bool,
    /// Whether its metrics are behind TLS and Kubernetes' authorisation.
    pub secure_metrics: bool,
    /// Whether it has a `ServiceMonitor`, alert rules and a dashboard.
    pub monitoring: bool,
    /// The labels by which Prometheus selects them.
    pub monitoring_labels: BTreeMap<String, String>,
    /// A directory of the node that holds charts, or nothing.
    pub charts_host_path: String,
    /// Further flags of the operator.
    pub args: Vec<String>,
}

/// The objects of one template.
pub(crate) struct Part {
    /// The template's name, without its directory and its ending.
    pub name: &'static str,
    pub objects: Vec<Object>,
}

/// In the order in which they are applied.
const PARTS: [&str; 5] = ["crd", "rbac", "manager", "webhook", "prometheus"];

impl Installation {
    /// One replica for every kind, with webhooks, in the namespace `NAME-system`.
    pub fn new(product: Product, image: &str) -> Self {
        let values = Values {
            name: product.name.clone(),
            image: image.into(),
            image_pull_secrets: Vec::new(),
            kinds: Vec::new(),
            replicas: 1,
            shard: String::new(),
            watch_namespaces: Vec::new(),
            webhooks: true,
            push: false,
            cert_manager: false,
            secure_metrics: false,
            monitoring: false,
            monitoring_labels: BTreeMap::new(),
            charts_host_path: String::new(),
            args: Vec::new(),
        };
        Self { namespace: format!("{}-system", product.name), product, values }
    }

    /// The installer: the Namespace, then all that the chart gives, and last the guard of the Namespace.
    pub fn objects(&self) -> Result<Vec<Object>, Error> {
        let parts = self.parts()?.into_iter().flat_map(|part| part.objects);
        Ok([crate::namespace::namespace_object(self)?]
            .into_iter()
            .chain(parts)
            .chain(crate::namespace::namespace_guard(self)?)
            .collect())
    }

    /// The kinds that it serves.
    pub fn kinds(&self) -> Vec<AnyKind> {
        let Values { kinds, watch_namespaces, .. } = &self.values;
        let is_named = |it: &AnyKind| kinds.is_empty() || kinds.contains(&it.api().kind().to_lowercase());
        let is_served =
            |it: &&AnyKind| is_named(it) && (watch_namespaces.is_empty() || it.api().is_namespaced());
        self.product.kinds.iter().filter(is_served).cloned().collect()
    }

    /// The label selector of its objects, apart from the Namespace and the CRDs, which others may share.
    pub fn selector(&self) -> String {
        format!(
            "app.kubernetes.io/name={},app.kubernetes.io/instance={}",
            self.product.name, self.values.name
        )
    }

    pub(crate) fn parts(&self) -> Result<Vec<Part>, Error> {
        let chart = Chart::from_files(self.chart().into_bytes()).map_err(Error::of)?;
        let release = Release::new(&self.product.name, &self.namespace);
        let rendered =
            chart.render(&release, &parrel_helm::Values::default(), &mut NoCluster::new(None, vec![]));
        let manifests = rendered.map_err(Error::of)?.manifests;
        let part = |name| {
            let mut objects = Vec::new();
            for manifest in manifests.iter().filter(|it| it.path.ends_with(&format!("/{name}.yaml"))) {
                objects.extend(read_objects(&manifest.path, manifest.text.as_bytes()).map_err(Error::of)?);
            }
            Ok(Part { name, objects })
        };
        PARTS.into_iter().map(part).collect()
    }
}
