//! What the probes and the metrics show.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use crate::metrics::Metrics;

/// A view of a running operator, for probes and metrics.
#[derive(Clone, Debug)]
pub struct Monitor {
    pub(crate) metrics: Arc<Metrics>,
    pub(crate) ready: Arc<AtomicBool>,
}

impl Monitor {
    /// Whether it stands by or has its first lists, and is not stopping.
    pub fn is_ready(&self) -> bool {
        self.ready.load(Ordering::Relaxed)
    }

    /// The metrics, in the text format of Prometheus.
    pub fn metrics(&self) -> String {
        self.metrics.text()
    }
}
