//! The ways to ship an operator, all made from one description of it.
//!
//! The description is a Helm chart, whose roles, CRDs and webhooks follow from the kinds. The installer, the kustomize
//! layout and the OLM bundle are that chart, rendered.
//!
//! ```
//! use parrel_ship::{Installation, Product};
//!
//! let product = Product { name: "ships".into(), version: "1.0.0".into(), description: String::new(), kinds: vec![] };
//! let objects = Installation::new(product, "example.com/ships:1.0.0").objects()?;
//! assert!(objects.iter().any(|it| it.kind() == "Deployment" && it.namespace() == Some("ships-system")));
//! # Ok::<(), parrel_ship::Error>(())
//! ```

mod bundle;
mod chart;
mod files;
mod installation;
mod layout;
mod namespace;

pub use bundle::Bundle;
pub use files::Files;
pub use installation::{Installation, Product, Values};
pub use layout::layout;

/// Why something could not be made.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

impl Error {
    fn of(cause: impl std::fmt::Display) -> Self {
        Self(cause.to_string())
    }
}
