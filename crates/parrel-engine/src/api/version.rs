//! The order of two views of one object.

use serde_json::Value;

/// A `resourceVersion`, for telling the older of two views of one type. Zero if it is not a number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(u64);

impl Version {
    pub fn of(object: &Value) -> Self {
        Self::parse(object["metadata"]["resourceVersion"].as_str().unwrap_or_default())
    }

    pub fn parse(text: &str) -> Self {
        Self(text.parse().unwrap_or(0))
    }

    /// False when either cannot be compared.
    pub fn is_before(self, other: Self) -> bool {
        self.0 != 0 && self.0 < other.0
    }

    pub fn precondition(self) -> Option<String> {
        (self.0 != 0).then(|| self.0.to_string())
    }
}
