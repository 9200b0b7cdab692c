//! Charts, rendered here and by the real helm.
#![allow(clippy::unwrap_used, clippy::panic, reason = "tests")]

mod corpus;
mod features;
mod interface;
mod judge;
mod limits;
