//! Certificates and host names, taken as kubectl and helm take them.
//!
//! rustls holds to the rules of the public web. Clusters and private registries use whatever Go accepts: a server
//! whose certificate is its own authority, a client certificate of version 1, or a key on P-521.

mod curves;
mod explain;
mod identity;
#[allow(unsafe_code, reason = "glibc has no other way to be told")]
mod names;
mod trust;

pub use curves::{is_signed_by, provider};
pub use explain::{causes, explain};
pub use identity::{check_identity, install_provider};
pub use names::use_built_in_name_services;
pub use trust::Trust;
