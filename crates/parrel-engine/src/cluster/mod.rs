//! Talking to the API server: requests, their errors, discovery and watches.

pub mod builtin;
mod client;
mod credentials;
mod discovery;
mod endpoint;
mod error;
mod fence;
mod followed;
mod headers;
mod watch;
mod window;

pub use client::{Client, Detail, Mode, Patch};
pub use credentials::connect;
pub use discovery::{Discovery, Served, join_api_version};
pub use endpoint::{Endpoint, Query};
pub use error::ApiError;
pub use fence::Fence;
pub use followed::{Followed, Sighting};
pub use watch::{Name, Sink, Version, Watch};
