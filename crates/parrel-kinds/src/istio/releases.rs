//! Where the charts of a release are: in Istio's repository, or in a mirror.

use std::sync::Arc;

use parrel_sdk::{
    Problem, Value,
    charts::Chart,
    manifest::field_mut,
    sources::{self, Address, Sources},
};

use crate::{
    Settings,
    versions::{Minor, Version},
};

const OFFICIAL: &str = "https://blob.istio.io/istio-release/charts";
/// The newest patch of each minor that Parrel is tested with.
const CATALOGUE: [(Minor, u32); 3] = [(Minor(1, 28), 10), (Minor(1, 29), 6), (Minor(1, 30), 3)];

/// Istio stopped serving images from these at the end of 2026, though the charts that it had published name them.
const RETIRED_HUBS: [&str; 2] = ["registry.istio.io/release", "gcr.io/istio-release"];
const HUB: &str = "docker.io/istio";

pub struct Releases {
    sources: Arc<Sources>,
    /// Stands for [`OFFICIAL`].
    base: String,
}

/// Oldest first. With a mirror, nothing else can be had.
fn known(sources: &Sources) -> Vec<Version> {
    if sources.mirror.is_empty() {
        return CATALOGUE.iter().map(|(minor, patch)| Version::new(*minor, *patch)).collect();
    }
    let mut known: Vec<_> =
        sources.mirror.names("istio").iter().filter_map(|name| Version::parse(name)).collect();
    known.retain(|version| sources.mirror.has(&in_mirror("istiod", version)));
    known.sort();
    known
}

fn in_mirror(chart: &str, version: &Version) -> String {
    format!("istio/{version}/{chart}-{version}.tgz")
}

/// Gives `values` a hub that still has the images, unless they name one or the chart's own is fine.
pub fn with_living_hub(chart: &Chart, mut values: Value) -> Value {
    // Since 1.24 a chart's defaults are under a key of their own, and before that under `defaults` or under none.
    let roots = [&["_internal_defaults_do_not_set"][..], &["defaults"], &[]];
    let paths =
        roots.iter().flat_map(|root| [&["global", "hub"][..], &["hub"]].map(|rest| [root, rest].concat()));
    let mut hubs = paths.filter_map(|path| chart.default_value(&path)?.as_str());
    if hubs.any(|hub| RETIRED_HUBS.contains(&hub))
        && values["global"]["hub"].as_str().is_none_or(str::is_empty)
    {
        *field_mut(&mut values, &["global", "hub"]) = HUB.into();
    }
    values
}

pub fn newest_release(sources: &Sources) -> Option<Version> {
    known(sources).pop()
}

impl Releases {
    pub fn new(settings: &Settings, sources: Arc<Sources>) -> Self {
        Self { sources, base: settings.istio_releases.clone().unwrap_or_else(|| OFFICIAL.into()) }
    }

    pub fn known(&self) -> Vec<Version> {
        known(&self.sources)
    }

    pub fn chart(&self, name: &str, version: &Version) -> Result<Arc<Chart>, Problem> {
        let subject = format!("Istio {version}");
        if !self.sources.mirror.is_empty() {
            return self.sources.charts.at(&self.sources.mirror, &subject, &in_mirror(name, version));
        }
        let url = format!("{}/{name}-{version}.tgz", self.base.trim_end_matches('/'));
        let address = Address::parse(&url).map_err(|error| sources::problem(&subject, &error))?;
        self.sources.download_chart(&subject, &address.of_release(), Some(&in_mirror(name, version)))
    }
}
