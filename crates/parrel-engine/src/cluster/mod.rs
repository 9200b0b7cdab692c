//! Talking to the API server: requests, discovery and watches.

mod client;
mod concurrently;
mod connection;
mod credentials;
mod discovery;
mod endpoint;
mod fence;
mod followed;
mod headers;
mod page;
pub mod warnings;
mod watch;
mod window;

pub use client::{Client, Detail, Mode, Patch};
pub use concurrently::{CONCURRENCY, concurrently};
pub use connection::connect;
pub use discovery::{Discovery, join_api_version};
pub use endpoint::{Endpoint, Query};
pub use fence::Fence;
pub use followed::{Followed, Sighting};
pub use watch::{Name, Sink, Watch};
