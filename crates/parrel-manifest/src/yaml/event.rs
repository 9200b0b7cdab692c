//! What the parser reports, so that a reader can keep as little of a document as it needs.

use std::borrow::Cow;

use super::error::Problem;

/// One step through a document. Inside a mapping, keys and values alternate.
#[derive(Debug)]
pub(crate) enum Event<'a> {
    Scalar(Scalar<'a>, Properties<'a>),
    Alias(&'a str),
    SequenceStart(Properties<'a>),
    MappingStart(Properties<'a>),
    /// Closes the innermost sequence or mapping.
    End,
}

/// A scalar's text, with escapes and folding undone but no type chosen yet.
#[derive(Debug)]
pub(crate) struct Scalar<'a> {
    pub text: Cow<'a, str>,
    /// Written without quotes, `|` or `>`, so that it may be a number, a boolean or null.
    pub plain: bool,
}

impl Scalar<'_> {
    /// What stands where a value is left out.
    pub const EMPTY: Self = Self { text: Cow::Borrowed(""), plain: true };
}

/// The `&anchor` and `!tag` before a node.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Properties<'a> {
    pub anchor: Option<&'a str>,
    pub tag: Option<Tag>,
}

impl Properties<'_> {
    pub fn is_empty(self) -> bool {
        self.anchor.is_none() && self.tag.is_none()
    }

    /// Both sets as one, unless they overlap.
    pub fn join(self, other: Self) -> Result<Self, Problem> {
        if self.anchor.and(other.anchor).is_some() || self.tag.and(other.tag).is_some() {
            return Err(Problem::ExtraProperty);
        }
        Ok(Self { anchor: self.anchor.or(other.anchor), tag: self.tag.or(other.tag) })
    }
}

/// A tag, as far as it changes how a scalar is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Tag {
    Null,
    Bool,
    Int,
    Float,
    Timestamp,
    Binary,
    /// `!!merge` and the bare `!`: text, except that `<<` still merges.
    Merge,
    /// `!!str` and every tag that is not known.
    Text,
}

impl Tag {
    pub fn from_uri(uri: &str) -> Self {
        match uri.strip_prefix("tag:yaml.org,2002:") {
            Some("null") => Self::Null,
            Some("bool") => Self::Bool,
            Some("int") => Self::Int,
            Some("float") => Self::Float,
            Some("timestamp") => Self::Timestamp,
            Some("binary") => Self::Binary,
            Some("merge") => Self::Merge,
            None if uri == "!" => Self::Merge,
            _ => Self::Text,
        }
    }
}

/// Receives the events of a document as they are parsed.
pub(crate) trait Sink<'a> {
    /// Takes the event that starts on `line`. A problem stops the parser, which adds the position.
    fn event(&mut self, event: Event<'a>, line: usize) -> Result<(), Problem>;
}
