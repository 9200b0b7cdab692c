//! Why a source gave nothing.

use std::{fmt, time::Duration};

use reqwest::StatusCode;

use crate::Lack;

/// Why a source gave nothing. The message names the path or URL, and never a credential.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    fault: Fault,
    /// What a server answered, if that is the cause.
    status: Option<StatusCode>,
    message: String,
    lack: Option<Lack>,
    wait: Duration,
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
    /// `subject` is the path or URL.
    pub fn new(fault: Fault, subject: impl fmt::Display, cause: impl fmt::Display) -> Self {
        Self { fault, status: None, message: format!("{subject}: {cause}"), lack: None, wait: Duration::ZERO }
    }

    pub(crate) fn lacking(subject: &str, lack: Lack) -> Self {
        Self {
            lack: Some(lack),
            ..Self::new(Fault::Unavailable, subject, "some of its files are yet to be downloaded")
        }
    }

    /// What must be [supplied](crate::Content::supply) for the same request to work.
    pub fn lack(&self) -> Option<&Lack> {
        self.lack.as_ref()
    }

    pub(crate) fn with_status(self, status: Option<StatusCode>) -> Self {
        Self { status, ..self }
    }

    pub(crate) fn with_wait(self, wait: Duration) -> Self {
        Self { wait, ..self }
    }

    /// How long the server asked to be left alone.
    pub fn wait(&self) -> Duration {
        self.wait
    }

    pub(crate) fn status(&self) -> Option<u16> {
        self.status.map(|status| status.as_u16())
    }

    /// What it would take for the same request to work.
    pub fn fault(&self) -> Fault {
        self.fault
    }
}
