//! What went wrong in a template, and where.

use std::fmt;

/// An include chain longer than this is a recursion, and its middle says nothing new.
const PLACES_SHOWN: usize = 8;

/// Why a function or a template failed. It gains a place for each template that it passes through.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(Box<Details>);

/// An [`Error`] as a function returns it, with no place yet.
pub type Failure = Error;

#[derive(Clone, Debug, PartialEq, Eq)]
struct Details {
    message: String,
    origin: Origin,
    places: Vec<Place>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Origin {
    Fault,
    Raised,
    Limit,
}

/// A place in a template.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Place {
    /// The file, or `tpl` for text that was given to that function.
    pub file: String,
    /// From 1.
    pub line: usize,
    /// From 1, in characters.
    pub column: usize,
    /// The whole line. Empty for text given to `tpl`, which comes from values and may be secret.
    pub text: String,
}

impl From<parrel_semver::Error> for Error {
    fn from(error: parrel_semver::Error) -> Self {
        Self::new(error.to_string())
    }
}

impl Error {
    /// A mistake in the template or its data. Do not quote values in it: they may be secret.
    pub fn new(message: impl Into<String>) -> Self {
        Self::with_origin(message.into(), Origin::Fault)
    }

    /// The chart's own complaint, from `fail` or `required`.
    pub fn raised(message: impl Into<String>) -> Self {
        Self::with_origin(message.into(), Origin::Raised)
    }

    /// A limit was reached. A function that swallows errors must pass this one on.
    pub fn limit(message: impl Into<String>) -> Self {
        Self::with_origin(message.into(), Origin::Limit)
    }

    fn with_origin(message: String, origin: Origin) -> Self {
        Self(Box::new(Details { message, origin, places: Vec::new() }))
    }

    /// Whether a limit was reached.
    pub fn is_limit(&self) -> bool {
        self.0.origin == Origin::Limit
    }

    /// The cause, without its place.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// Where it happened, then each template that led there.
    pub fn places(&self) -> &[Place] {
        &self.0.places
    }

    /// The message, the line with a caret under it, and the include chain.
    pub fn report(&self) -> String {
        let mut lines = vec![self.0.message.clone()];
        for (index, place) in self.places().iter().enumerate() {
            lines.push(format!("  {} {place}", if index == 0 { "-->" } else { "included from" }));
            if index == 0 && !place.text.is_empty() {
                let indent: String = place
                    .text
                    .chars()
                    .take(place.column - 1)
                    .map(|c| if c == '\t' { c } else { ' ' })
                    .collect();
                lines.extend([format!("   | {}", place.text), format!("   | {indent}^")]);
            }
        }
        lines.join("\n")
    }

    /// Names the function that it came from, unless it came from a template further in.
    pub(crate) fn in_function(mut self, name: &str) -> Self {
        if self.0.places.is_empty() && self.0.origin != Origin::Raised {
            self.0.message = format!("{name}: {}", self.0.message);
        }
        self
    }

    pub(crate) fn at(mut self, place: impl FnOnce() -> Place) -> Self {
        // The last stays the outermost.
        self.0.places.truncate(PLACES_SHOWN - 1);
        self.0.places.push(place());
        self
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.file, self.line, self.column)
    }
}

/// On one line, for a condition's message.
impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some((place, chain)) = self.places().split_first() else { return f.write_str(self.message()) };
        write!(f, "{place}: {}", self.message())?;
        chain.iter().try_for_each(|place| write!(f, "; included from {place}"))
    }
}

impl std::error::Error for Error {}
