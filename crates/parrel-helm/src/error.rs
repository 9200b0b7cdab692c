//! Why a chart could not be loaded or rendered.

use std::fmt::Display;

/// On one line it names the file and the cause. It quotes no values, except as a chart's own `fail` does.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file, a flag or a rendered document is not what it must be.
    #[error("{place}: {cause}")]
    Invalid {
        /// The file or the flag.
        place: String,
        /// What is wrong with it.
        cause: String,
    },
    /// A template failed, or the cluster could not answer.
    #[error("{}", .0.to_string().split_whitespace().collect::<Vec<_>>().join(" "))]
    Template(#[from] parrel_template::Error),
}

impl Error {
    pub(crate) fn new(place: impl Display, cause: impl Display) -> Self {
        let one_line = |text: String| text.replace(char::is_control, " ");
        Self::Invalid { place: one_line(place.to_string()), cause: one_line(cause.to_string()) }
    }

    /// Puts the path of a subchart before the file's.
    pub(crate) fn within(self, directory: &str) -> Self {
        match self {
            Self::Invalid { place, cause } => Self::new(format!("{directory}/{place}"), cause),
            Self::Template(_) => self,
        }
    }

    /// For a terminal: a template's error has the line with a caret, and the include chain.
    pub fn report(&self) -> String {
        match self {
            Self::Template(error) => error.report(),
            Self::Invalid { .. } => self.to_string(),
        }
    }
}
