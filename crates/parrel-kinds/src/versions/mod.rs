//! Versions of releases, and the way from one to another.

mod known;
mod walk;

use std::fmt;

pub use known::Known;
use parrel_sdk::{Context, Problem};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};
pub use walk::{Position, list};

pub const NOT_ELIGIBLE: &str = "VersionNotEligible";
/// Far beyond any real upgrade. It keeps a slip of the finger from starting a thousand downloads.
const LONGEST_WALK: u32 = 30;

/// `1.22`, `1.22.1` or `1.22.1-custom`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version {
    pub minor: Minor,
    pub patch: Option<u32>,
    suffix: String,
}

/// `1.22`
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Minor(pub u32, pub u32);

impl Version {
    pub fn new(minor: Minor, patch: u32) -> Self {
        Self { minor, patch: Some(patch), suffix: String::new() }
    }

    pub fn is_stable(&self) -> bool {
        self.patch.is_some() && self.suffix.is_empty()
    }

    pub fn parse(text: &str) -> Option<Self> {
        let text = text.strip_prefix('v').unwrap_or(text);
        let (numbers, suffix) = text.split_at(text.find(['-', '+']).unwrap_or(text.len()));
        let numbers: Vec<u32> =
            numbers.split('.').map(|number| number.parse().ok()).collect::<Option<_>>()?;
        let is_plain =
            suffix.chars().all(|c| c.is_ascii_alphanumeric() || "-+.".contains(c)) && !suffix.contains("..");
        match numbers[..] {
            [major, minor] | [major, minor, _] if is_plain => Some(Self {
                minor: Minor(major, minor),
                patch: numbers.get(2).copied(),
                suffix: suffix.into(),
            }),
            _ => None,
        }
    }
}

impl Minor {
    /// The cluster's. Nothing when rendering with no cluster.
    pub fn of_kubernetes(context: &Context) -> Result<Option<Self>, Problem> {
        Ok(context.kubernetes_version()?.and_then(|text| Self::of(&text)))
    }

    /// Of a version with any ending, such as `v1.34.1-eks-113cf36`.
    pub fn of(text: &str) -> Option<Self> {
        Version::parse(text.split(['-', '+']).next()?).map(|version| version.minor)
    }

    /// Counts minors on one line: Knative's 1.0 came after 0.26.
    fn position(self) -> Option<u32> {
        match self {
            Self(0, minor @ ..=26) => Some(minor),
            Self(1, minor) => minor.checked_add(27),
            _ => None,
        }
    }

    fn at(position: u32) -> Self {
        position.checked_sub(27).map_or(Self(0, position), |minor| Self(1, minor))
    }

    /// The minors strictly between the two, in the order of the way.
    pub fn between(self, target: Self) -> Result<Vec<Self>, Problem> {
        let refused = |cause: &str| {
            Problem::new(NOT_ELIGIBLE, format!("spec.version: cannot go from {self} to {target}: {cause}"))
        };
        let (Some(from), Some(to)) = (self.position(), target.position()) else {
            let is_next = self.0 == target.0 && self.1.abs_diff(target.1) <= 1;
            return if is_next { Ok(Vec::new()) } else { Err(refused("no way between them is known")) };
        };
        if from.abs_diff(to) > LONGEST_WALK {
            return Err(refused(&format!("they are more than {LONGEST_WALK} minors apart")));
        }
        let mut way: Vec<_> = (from.min(to) + 1..from.max(to)).map(Self::at).collect();
        if to < from {
            way.reverse();
        }
        Ok(way)
    }
}

impl fmt::Display for Minor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.0, self.1)
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let patch = self.patch.map(|patch| format!(".{patch}")).unwrap_or_default();
        write!(f, "{}{patch}{}", self.minor, self.suffix)
    }
}

impl Serialize for Version {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Version {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::parse(&String::deserialize(deserializer)?).ok_or_else(|| D::Error::custom("not a version"))
    }
}
