//! What the operator counts. Only a resource that is not well has a series of its own.

use std::time::Duration;

use parrel_manifest::ObjectId;
use prometheus_client::{
    encoding::prometheus_text::encode,
    metrics::{counter::Counter, family::Family, gauge::Gauge, histogram::Histogram},
    registry::Registry,
};

use crate::Phase;

type Labels<const N: usize> = [(&'static str, String); N];

#[derive(Debug)]
pub struct Metrics {
    registry: Registry,
    requests: Family<Labels<2>, Counter>,
    reconciles: Family<Labels<1>, Counter>,
    plans: Family<Labels<1>, Counter>,
    repairs: Family<Labels<1>, Counter>,
    resources: Family<Labels<2>, Gauge>,
    unready: Family<Labels<4>, Gauge>,
    failing_sources: Family<Labels<4>, Gauge>,
    durations: Family<Labels<1>, Histogram, fn() -> Histogram>,
    admissions: Family<Labels<2>, Counter>,
    leader: Gauge,
    watches: Gauge,
    queued: Gauge,
    tasks: Gauge,
}

/// Holds one unit of a gauge until it is dropped.
pub struct Counted(Gauge);

impl Counted {
    fn new(gauge: Gauge) -> Self {
        gauge.inc();
        Self(gauge)
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.dec();
    }
}

/// A series that names one resource, until this is dropped.
pub struct Named(Family<Labels<4>, Gauge>, Labels<4>);

impl Named {
    /// Prometheus gives each series the `namespace` of the Pod that it scraped, so the resource's has another label.
    fn new(family: &Family<Labels<4>, Gauge>, id: &ObjectId, reason: &str) -> Self {
        let labels = [
            ("kind", id.kind.clone()),
            ("resource_namespace", id.namespace.clone().unwrap_or_default()),
            ("name", id.name.clone()),
            ("reason", reason.chars().filter(char::is_ascii_alphanumeric).collect()),
        ];
        family.get_or_create(&labels).inc();
        Self(family.clone(), labels)
    }
}

impl Drop for Named {
    fn drop(&mut self) {
        // Its successor may have been made already, and the series must then stay.
        let was_last = self.0.get_or_create(&self.1).dec() <= 1;
        if was_last {
            self.0.remove(&self.1);
        }
    }
}

impl Metrics {
    pub fn new() -> Self {
        let mut metrics = Self {
            registry: Registry::with_prefix("parrel"),
            requests: Family::default(),
            reconciles: Family::default(),
            plans: Family::default(),
            repairs: Family::default(),
            resources: Family::default(),
            unready: Family::default(),
            failing_sources: Family::default(),
            durations: Family::new_with_constructor(|| Histogram::new([0.01, 0.05, 0.25, 1.0, 5.0, 30.0])),
            admissions: Family::default(),
            leader: Gauge::default(),
            watches: Gauge::default(),
            queued: Gauge::default(),
            tasks: Gauge::default(),
        };
        let registry = &mut metrics.registry;
        registry.register(
            "api_requests",
            "Requests to the API server; code 0 is no answer",
            metrics.requests.clone(),
        );
        registry.register("reconciles", "Passes over a resource", metrics.reconciles.clone());
        registry.register("plans", "Times that a kind was asked for its plan", metrics.plans.clone());
        registry.register("repairs", "Objects restored after drift", metrics.repairs.clone());
        registry.register("resources", "Resources in each phase", metrics.resources.clone());
        registry.register(
            "resource_unready",
            "1 for each resource that is not ready",
            metrics.unready.clone(),
        );
        registry.register(
            "source_failing",
            "1 for each resource whose source keeps failing",
            metrics.failing_sources.clone(),
        );
        registry.register("watches", "Watches that are running", metrics.watches.clone());
        registry.register("queued", "Resources that have a pass running or waiting", metrics.queued.clone());
        registry.register("reconcile_duration_seconds", "How long passes took", metrics.durations.clone());
        registry.register(
            "admissions",
            "Resources that the validating webhook judged",
            metrics.admissions.clone(),
        );
        registry.register("tasks", "Asynchronous tasks that have not ended", metrics.tasks.clone());
        registry.register("leader", "1 while this replica does the work", metrics.leader.clone());
        metrics
    }

    pub fn count_request(&self, verb: &str, code: u16) {
        self.requests.get_or_create(&[("verb", verb.into()), ("code", code.to_string())]).inc();
    }

    pub fn count_reconcile(&self, kind: &str, took: Duration) {
        let labels = [("kind", kind.into())];
        self.reconciles.get_or_create(&labels).inc();
        self.durations.get_or_create(&labels).observe(took.as_secs_f64());
    }

    pub fn count_admission(&self, kind: &str, is_allowed: bool) {
        let result = if is_allowed { "allowed" } else { "refused" };
        self.admissions.get_or_create(&[("kind", kind.into()), ("result", result.into())]).inc();
    }

    pub fn count_leader(&self) -> Counted {
        Counted::new(self.leader.clone())
    }

    pub fn count_plan(&self, kind: &str) {
        self.plans.get_or_create(&[("kind", kind.into())]).inc();
    }

    pub fn count_repair(&self, kind: &str) {
        self.repairs.get_or_create(&[("kind", kind.into())]).inc();
    }

    pub fn count_resource(&self, kind: &str, phase: Phase) -> Counted {
        Counted::new(
            self.resources.get_or_create(&[("kind", kind.into()), ("phase", format!("{phase:?}"))]).clone(),
        )
    }

    pub fn name_unready(&self, id: &ObjectId, reason: &str) -> Named {
        Named::new(&self.unready, id, reason)
    }

    pub fn name_failing_source(&self, id: &ObjectId, reason: &str) -> Named {
        Named::new(&self.failing_sources, id, reason)
    }

    pub fn is_leading(&self) -> bool {
        self.leader.get() > 0
    }

    pub fn count_watch(&self) -> Counted {
        Counted::new(self.watches.clone())
    }

    pub fn set_queued(&self, count: usize) {
        self.queued.set(count.try_into().unwrap_or(i64::MAX));
    }

    pub fn text(&self) -> String {
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            self.tasks.set(runtime.metrics().num_alive_tasks().try_into().unwrap_or(i64::MAX));
        }
        let mut text = String::new();
        // Writing to a String cannot fail.
        let _ = encode(&mut text, &self.registry);
        text
    }
}
