//! Helm charts, rendered in-process as Helm 4 renders them.
//!
//! ```
//! use parrel_helm::{Chart, NoCluster, Release, Values};
//!
//! let chart = Chart::from_files(vec![
//!     ("Chart.yaml".into(), b"{apiVersion: v2, name: ship, version: 1.0.0}".into()),
//!     ("templates/a.yaml".into(), b"sails: {{ .Values.sails }}".into()),
//! ])?;
//! let mut values = Values::default();
//! values.set("sails=3")?;
//! let rendered = chart.render(&Release::new("one", "default"), &values, &mut NoCluster::new(None, vec![]))?;
//! assert_eq!(rendered.manifests[0].text, "sails: 3");
//! # Ok::<(), parrel_helm::Error>(())
//! ```

mod assignments;
mod capabilities;
mod chart;
mod cluster;
mod coalesce;
mod dependencies;
mod error;
mod expansion;
mod files;
mod glob;
mod ignore;
mod metadata;
mod metered;
mod render;
mod rendered;
mod schema;
mod shape;
mod stored;
mod unpack;
mod values;

pub use chart::Chart;
pub use cluster::{Cluster, NoCluster};
pub use error::Error;
pub use render::Release;
pub use rendered::{Hook, Manifest, Rendered};
pub use stored::StoredRelease;
pub use values::Values;
