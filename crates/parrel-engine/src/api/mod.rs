//! What is known of the Kubernetes API without a connection to it.

pub mod builtin;
mod error;
mod resource;
mod selector;
mod version;

pub use error::ApiError;
pub use resource::ApiResource;
pub use selector::selects;
pub use version::Version;
