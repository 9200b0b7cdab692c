//! Bytes from directories and URLs: bounded, verified and cached by digest. Nothing here knows a cluster.
//!
//! Every call blocks.

mod address;
mod cache;
mod directory;
mod error;
mod http;

pub use address::Address;
pub use directory::{Depth, Directories};
pub use error::{Error, Fault};
pub use http::{Downloader, Limits};

/// The content of one file.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct File {
    /// What to call it in messages: a path within its directory, or a URL without its credentials.
    pub name: String,
    /// Its bytes.
    pub bytes: Vec<u8>,
}
