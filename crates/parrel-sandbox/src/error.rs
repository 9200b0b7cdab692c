//! What can go wrong, in words that say what was attempted.

use std::{fmt::Write, io, path::Path};

/// The result of anything a sandbox does.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a sandbox could not do what was asked. Each message includes its cause.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file, socket or process could not be used.
    #[error("cannot {attempt}: {cause}")]
    Io {
        /// What was being done.
        attempt: String,
        /// What the system said.
        cause: io::Error,
    },
    /// A request to the API server or to etcd failed.
    #[error("cannot {attempt}: {cause}")]
    Request {
        /// What was being done.
        attempt: &'static str,
        /// What the server or the connection said.
        cause: String,
    },
    /// A program of the control plane exited, or never became ready.
    #[error("{program} {problem}; its log ends with:\n{log_tail}")]
    Program {
        /// The program's name.
        program: &'static str,
        /// What happened to it.
        problem: String,
        /// The last lines that it wrote.
        log_tail: String,
    },
    /// The programs are not on this machine, and every way to get them failed.
    #[error(
        "cannot install the Kubernetes control plane:\n- {}\nhint: set KUBEBUILDER_ASSETS to a directory \
         with etcd, kube-apiserver, kube-controller-manager and kubectl",
        failures.join("\n- ")
    )]
    Install {
        /// Why each way failed, in the order tried.
        failures: Vec<String>,
    },
    /// A release file could not be fetched, or is not what was published.
    #[error("cannot download {url}: {problem}")]
    Download {
        /// The file's address.
        url: String,
        /// What was wrong.
        problem: String,
    },
    /// The environment or the call asks for something impossible.
    #[error("{0}")]
    Usage(String),
}

impl Error {
    pub(crate) fn io(attempt: &str) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io { attempt: attempt.to_owned(), cause }
    }

    pub(crate) fn file(verb: &str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io { attempt: format!("{verb} {}", path.display()), cause }
    }

    pub(crate) fn request(attempt: &'static str) -> impl FnOnce(kube::Error) -> Self {
        move |cause| match cause {
            kube::Error::Api(status) => Self::Request { attempt, cause: status.message },
            other => Self::Request { attempt, cause: with_causes(&other) },
        }
    }
}

/// HTTP libraries keep the useful part, such as "connection refused", deep in the chain.
pub(crate) fn with_causes(error: &dyn std::error::Error) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| cause.source()) {
        if !text.contains(&cause.to_string()) {
            let _ = write!(text, ": {cause}");
        }
    }
    text
}

/// The last lines of a program's output, for an error message.
pub(crate) fn tail(output: &[u8]) -> String {
    const LINES: usize = 20;
    let text = String::from_utf8_lossy(output);
    let lines: Vec<&str> = text.trim().lines().collect();
    lines[lines.len().saturating_sub(LINES)..].join("\n")
}
