//! What a kind must know in order to make one revision's plan again, such as the random values that went into it.

use serde::{Deserialize, Serialize};

/// Which revision a plan is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Occasion {
    /// From 1.
    pub revision: u32,
    /// Whether an earlier revision became healthy.
    pub is_upgrade: bool,
}

impl Occasion {
    /// For a revision that another tool made, or for the one after it.
    pub fn new(revision: u32, is_upgrade: bool) -> Self {
        Self { revision, is_upgrade }
    }
}

impl Default for Occasion {
    fn default() -> Self {
        Self { revision: 1, is_upgrade: false }
    }
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Memos(Vec<Memo>);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Memo {
    key: Box<str>,
    value: Box<str>,
    /// It outlives an uninstall for as long as kept objects do.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    lasts: bool,
}

/// How to make a plan again that is not the current revision's.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Draft {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub occasion: Option<Occasion>,
    #[serde(default, skip_serializing_if = "Memos::is_empty")]
    pub memos: Memos,
}

impl Memos {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|memo| (&*memo.key, &*memo.value))
    }

    pub fn set(&mut self, key: &str, value: &str, lasts: bool) {
        self.0.retain(|memo| *memo.key != *key);
        self.0.reserve_exact(1);
        self.0.push(Memo { key: key.into(), value: value.into(), lasts });
    }

    pub fn any_lasts(&self) -> bool {
        self.0.iter().any(|memo| memo.lasts)
    }

    pub fn lasting(mut self) -> Self {
        self.0.retain(|memo| memo.lasts);
        self
    }
}

impl std::fmt::Debug for Memos {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} memos", self.0.len())
    }
}
