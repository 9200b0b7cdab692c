//! The sandbox against the real programs. One binary, so that most tests share one control plane.

#![allow(clippy::unwrap_used, clippy::panic, reason = "fixtures fail the test that calls them")]

mod audit;
mod binaries;
mod control_plane;
mod fixtures;
mod lifetime;
mod node;
mod proxy;
