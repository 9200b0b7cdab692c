//! Where the charts of a release are: in Istio's repository, or in a mirror.

use std::sync::Arc;

use parrel_sdk::{
    Context, Problem, Resource, Value,
    charts::Chart,
    manifest::field_mut,
    sources::{self, Address, Listing, Sources},
};

use crate::{
    Settings,
    versions::{Known, Minor, Version},
};

const OFFICIAL: &str = "https://blob.istio.io/istio-release/charts";
/// For a source that cannot be listed: the patch of each minor that Parrel is tested with.
const CATALOGUE: [(Minor, u32); 3] = [(Minor(1, 28), 10), (Minor(1, 29), 6), (Minor(1, 30), 3)];

/// Istio stopped serving images from these at the end of 2026, though the charts that it had published name them.
const RETIRED_HUBS: [&str; 2] = ["registry.istio.io/release", "gcr.io/istio-release"];
const HUB: &str = "docker.io/istio";

pub struct Releases {
    sources: Arc<Sources>,
    /// Stands for [`OFFICIAL`].
    base: String,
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

impl Releases {
    pub fn new(settings: &Settings, sources: Arc<Sources>) -> Self {
        Self { sources, base: settings.istio_releases.clone().unwrap_or_else(|| OFFICIAL.into()) }
    }

    /// The source is asked only if `is_needed`. With a mirror, nothing else can be had.
    pub fn known<S>(
        &self,
        is_needed: bool,
        resource: &Resource<S>,
        context: &mut Context,
    ) -> Result<Known, Problem> {
        let mirror = &self.sources.mirror;
        if !mirror.is_empty() {
            let mut known = Known::all(&mirror.names("istio"));
            known.versions.retain(|version| mirror.has(&in_mirror("istiod", version)));
            return Ok(known);
        }
        let (table, listing) = (Known::some(CATALOGUE), Listing::Chart { repo: &self.base, name: "istiod" });
        if is_needed { table.or_listed(listing, &self.sources, resource, context) } else { Ok(table) }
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
