//! Kustomizations, built in-process as kustomize 5.8 builds them. No program is run.
//!
//! ```
//! use parrel_kustomize::{Build, Package};
//!
//! let package = Package::of_files([
//!     ("kustomization.yaml".into(), b"{namePrefix: my-, resources: [a.yaml]}".into()),
//!     ("a.yaml".into(), b"{apiVersion: v1, kind: Service, metadata: {name: web}}".into()),
//! ]);
//! let built = Build::new(&package).run(".".as_ref())?;
//! assert_eq!(built.documents[0].value["metadata"]["name"], "my-web");
//! # Ok::<(), parrel_kustomize::Error>(())
//! ```

mod budget;
mod build;
mod config;
mod error;
mod field_path;
mod generate;
mod go_json;
mod kustomization;
mod label_selector;
mod order;
mod overlay;
mod package;
mod patch;
mod pattern;
mod plugins;
mod provenance;
mod references;
mod remote;
mod resource;
mod schema;
mod selector;
mod transform;
mod typed;
mod vars;

pub use build::{Amendment, Build, Built, Document, RenderChart};
pub use error::Error;
pub use kustomization::FILE_NAMES;
pub use overlay::Overlay;
pub use package::{Fetch, Files, Package};
pub use remote::{Download, RemoteSource};
