//! Why a source gave nothing.

use std::fmt;

/// Why a source gave nothing. The message names the path or URL, and never a credential.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    fault: Fault,
    message: String,
}

/// What it would take for the same request to work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fault {
    /// Nothing would: it is wrong, or breaks a rule.
    Invalid,
    /// Someone must put the file there.
    Missing,
    /// Someone must mend the file, or let us have it.
    Refused,
    /// Time: the server is down or slow.
    Unavailable,
}

impl Error {
    pub(crate) fn new(fault: Fault, subject: impl fmt::Display, cause: impl fmt::Display) -> Self {
        Self { fault, message: format!("{subject}: {cause}") }
    }

    /// What it would take for the same request to work.
    pub fn fault(&self) -> Fault {
        self.fault
    }
}
