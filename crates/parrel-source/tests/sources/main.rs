//! Every source, against real servers on loopback.
#![allow(clippy::unwrap_used, clippy::panic, reason = "a test's helpers fail it by panicking")]

mod archives;
mod charts;
mod client;
mod dialects;
mod downloads;
mod files;
mod git;
mod git_access;
mod guard;
mod hosts;
mod http;
mod mirror;
mod process;
mod registry;
mod servers;
mod signatures;
