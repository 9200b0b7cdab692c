//! Templates against the real helm, and what helm cannot judge: limits and messages.
#![allow(clippy::unwrap_used, clippy::panic, reason = "a test's helpers fail it by panicking")]

mod general;
mod judge;
mod language;
mod special;
