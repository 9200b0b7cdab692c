//! Why a resource cannot go on, and when to try again.

use std::fmt;

use parrel_manifest::{ObjectId, ReadError, ShapeError};
use serde::{Deserialize, Serialize};

/// Why a resource cannot go on. It becomes the reason and message of a condition.
///
/// By default the resource is `Stalled` until one of its inputs changes: its spec, its annotations, or a fact
/// that its plan asked for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Problem {
    #[serde(rename = "reason")]
    cause: Cause,
    message: String,
    retry: Retry,
    #[serde(skip)]
    wait: Option<Wait>,
    #[serde(skip)]
    objects: Box<[ObjectId]>,
}

/// The causes that some decision depends on. A cause is stored and shown as its [reason](Problem::reason), which
/// two causes may share.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
#[non_exhaustive]
pub enum Cause {
    /// A field of the resource is wrong.
    InvalidSpec,
    /// `dependsOn` names a kind that this operator does not serve.
    UnservedKind,
    /// The plan changes a field that is fixed when an object is created.
    ImmutableField,
    /// An object exists, and belongs to someone else.
    OwnershipConflict,
    /// A file or a version that the resource names is not in its source.
    SourceMissing,
    /// The API server or an admission policy does not permit a request.
    Refused,
    /// The API server did not answer, or is overloaded.
    ServerUnavailable,
    /// A revision did not become healthy within its timeout.
    TimedOut,
    /// A new revision waits for a hook of the current one.
    HookRunning,
    /// The plan needs more memory than it may take beside others. Status never shows this.
    AwaitsTurn,
    /// The plan has no object.
    EmptyPlan,
    /// A resource that this one depends on is not ready.
    DependencyNotReady,
    /// The resource's parent is about to change it.
    ParentNotReady,
    /// The resource's parent is about to delete it.
    Dropped,
    /// An object is on its way from one resource to another.
    Moving,
    /// Nothing failed, but someone asked for a rollback.
    Asked,
    /// Any other cause, with its reason.
    Other(Box<str>),
}

impl Cause {
    fn reason(&self) -> &str {
        match self {
            Self::InvalidSpec | Self::UnservedKind => "InvalidSpec",
            Self::ImmutableField => "InvalidManifest",
            Self::OwnershipConflict => "OwnershipConflict",
            Self::SourceMissing => "SourceMissing",
            Self::Refused => "Refused",
            Self::ServerUnavailable => "ServerUnavailable",
            Self::TimedOut => "TimedOut",
            Self::HookRunning => "HookRunning",
            Self::AwaitsTurn => "AwaitsTurn",
            Self::EmptyPlan => "EmptyPlan",
            Self::DependencyNotReady => "DependencyNotReady",
            Self::ParentNotReady => "ParentNotReady",
            Self::Dropped => "Dropped",
            Self::Moving => "Moving",
            Self::Asked => "Asked",
            Self::Other(reason) => reason,
        }
    }
}

impl From<String> for Cause {
    fn from(reason: String) -> Self {
        use Cause::{
            Asked, InvalidSpec, OwnershipConflict, Refused, ServerUnavailable, SourceMissing, TimedOut,
        };
        let known =
            [InvalidSpec, OwnershipConflict, SourceMissing, Refused, ServerUnavailable, TimedOut, Asked];
        known.into_iter().find(|cause| cause.reason() == reason).unwrap_or(Self::Other(reason.into()))
    }
}

impl From<Cause> for String {
    fn from(cause: Cause) -> Self {
        cause.reason().into()
    }
}

/// A problem that waits is ended by an event, so no timer tries it again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Wait {
    Shown,
    UnderWay,
}

/// How soon to try again. The later a variant, the more a person needs to know of the problem.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Retry {
    Soon,
    Slowly,
    Never,
}

impl Problem {
    /// `reason` is one CamelCase word that programs can rely on. `message` must hold no secret.
    pub fn new(reason: &str, message: impl Into<String>) -> Self {
        Self::of(reason.to_owned().into(), message)
    }

    /// As [`Self::new`], for a cause that has a type.
    pub fn of(cause: Cause, message: impl Into<String>) -> Self {
        Self { cause, message: message.into(), retry: Retry::Never, wait: None, objects: Box::default() }
    }

    /// Says which object the problem concerns.
    pub fn about(self, object: &ObjectId) -> Self {
        Self { objects: [object.clone()].into(), ..self }
    }

    /// A field of the resource is wrong: `Problem::invalid("spec.replicas", "must not be negative")`.
    pub fn invalid(field: &str, cause: impl fmt::Display) -> Self {
        Self::of(Cause::InvalidSpec, format!("{field}: {cause}"))
    }

    /// Marks a refusal that may end with no change to the resource. It is `Stalled`, and tried again slowly.
    pub fn retry_slowly(self) -> Self {
        Self { retry: Retry::Slowly, ..self }
    }

    /// Marks a passing fault. The resource stays `Reconciling`, and is tried again with back-off.
    pub fn retry_soon(self) -> Self {
        Self { retry: Retry::Soon, ..self }
    }

    /// Marks a plan that cannot be made until work in the background calls [`Replan::now`](crate::Replan::now).
    /// Status stays as it is meanwhile, unless the spec is new.
    pub fn under_way(self) -> Self {
        Self { wait: Some(Wait::UnderWay), ..self.retry_soon() }
    }

    pub(crate) fn until_woken(self) -> Self {
        Self { wait: Some(Wait::Shown), ..self.retry_soon() }
    }

    pub(crate) fn is_under_way(&self) -> bool {
        self.wait == Some(Wait::UnderWay)
    }

    /// How to try again, if by time.
    pub(crate) fn timed_retry(&self) -> Option<Retry> {
        self.wait.is_none().then_some(self.retry)
    }

    /// The stable name of the cause.
    pub fn reason(&self) -> &str {
        self.cause.reason()
    }

    /// The cause, for code that decides by it.
    pub fn cause(&self) -> &Cause {
        &self.cause
    }

    /// The objects that the problem [concerns](Self::about). The message may mask their names.
    pub fn objects(&self) -> &[ObjectId] {
        &self.objects
    }

    /// The cause in words.
    pub fn message(&self) -> &str {
        &self.message
    }

    pub(crate) fn invalid_manifest(message: impl fmt::Display) -> Self {
        Self::new("InvalidManifest", message.to_string())
    }

    pub(crate) fn terminating(id: &ObjectId) -> Self {
        Self::new("Terminating", format!("{id} is being deleted")).retry_soon()
    }

    pub(crate) fn retry(&self) -> Retry {
        self.retry
    }

    /// The same problem in other words, such as with what was being attempted.
    pub fn reworded(self, change: impl FnOnce(&str) -> String) -> Self {
        Self { message: change(&self.message), ..self }
    }

    /// One problem that stands for them all: the gravest, with the first few of its like.
    pub(crate) fn gravest(problems: &[Self]) -> Option<Self> {
        let retry = problems.iter().map(Self::retry).max()?;
        let alike: Vec<_> = problems.iter().filter(|problem| problem.retry == retry).collect();
        let message = first_few(alike.iter().map(|problem| problem.message()), 3, "; ");
        // Deleting the objects cures the whole only if it cures each part.
        let other = alike.iter().map(|problem| &problem.cause).find(|it| **it != Cause::ImmutableField);
        let objects = alike.iter().flat_map(|problem| problem.objects.iter().cloned()).collect();
        Some(Self { retry, objects, ..Self::of(other.cloned().unwrap_or(Cause::ImmutableField), message) })
    }
}

impl From<ReadError> for Problem {
    fn from(error: ReadError) -> Self {
        Self::invalid_manifest(error)
    }
}

impl From<ShapeError> for Problem {
    fn from(error: ShapeError) -> Self {
        Self::invalid_manifest(error)
    }
}

/// `a, b, and 3 more`: messages stay bounded however many things they are about.
pub(crate) fn first_few(
    things: impl IntoIterator<Item = impl fmt::Display>,
    most: usize,
    separator: &str,
) -> String {
    let mut things = things.into_iter();
    let mut shown: Vec<_> = things.by_ref().take(most).map(|thing| thing.to_string()).collect();
    match things.count() {
        0 => {}
        rest => shown.push(format!("and {rest} more")),
    }
    shown.join(separator)
}

/// Such as `1 object` or `2 objects`.
pub(crate) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// At most `most` bytes of `text`, with a mark where it was cut.
pub(crate) fn shorten(text: &str, most: usize) -> String {
    if text.len() <= most {
        return text.into();
    }
    format!("{}...", &text[..text.floor_char_boundary(most - 3)])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_gravest_problem_speaks_for_its_like() {
        let mut problems = vec![Problem::new("Busy", "later").retry_soon()];
        problems.extend((1..=5).map(|n| Problem::new("Wrong", format!("w{n}"))));
        assert_eq!(Problem::gravest(&problems), Some(Problem::new("Wrong", "w1; w2; w3; and 2 more")));
        assert_eq!(Problem::gravest(&[]), None);
    }

    #[test]
    fn a_merged_problem_has_every_object_and_is_of_immutable_fields_only_if_all_are() {
        let id = |name| ObjectId::new("", "Service", None, name);
        let immutable = ["a", "b", "c", "d"].map(|it| Problem::of(Cause::ImmutableField, "").about(&id(it)));
        let merged = Problem::gravest(&immutable).unwrap();
        assert_eq!(
            (merged.cause(), merged.objects()),
            (&Cause::ImmutableField, &["a", "b", "c", "d"].map(id)[..])
        );
        let mixed = Problem::gravest(&[merged, Problem::invalid_manifest("")]).unwrap();
        assert_ne!(*mixed.cause(), Cause::ImmutableField);
    }

    #[test]
    fn a_cause_is_stored_as_its_reason() {
        for (reason, cause) in [("TimedOut", Cause::TimedOut), ("Mine", Cause::Other("Mine".into()))] {
            let stored = serde_json::json!({"reason": reason, "message": "m", "retry": "Never"});
            assert_eq!(serde_json::json!(Problem::of(cause.clone(), "m")), stored);
            assert_eq!(*serde_json::from_value::<Problem>(stored).unwrap().cause(), cause);
        }
    }

    #[test]
    fn text_is_cut_between_characters() {
        assert_eq!(shorten("aéééé", 7), "aé...");
        assert_eq!(shorten("short", 7), "short");
    }
}
