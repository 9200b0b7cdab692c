//! YAML as kustomize holds it: in the dialect of go-yaml v3, with each scalar as it was written.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{
    resolve::{Typed, non_text},
    timestamp::{is_timestamp, to_rfc3339},
};

/// The entries of a mapping.
pub type Fields = BTreeMap<String, Node>;

/// A value that still knows `1.10` from `1.1`, and `null` from nothing. Only `true` and `false` are booleans.
#[derive(Clone, PartialEq, Eq)]
pub enum Node {
    /// A string.
    Text(String),
    /// A null, boolean, number or time, as it was written. A value that was left out is empty.
    Plain(String),
    /// A list.
    List(Vec<Node>),
    /// A mapping.
    Map(Fields),
}

static ABSENT: Node = Node::BLANK;

/// What is no string when it has no quotes. Infinity and NaN are strings, since JSON lacks them.
fn typed(text: &str) -> Option<Typed<'static>> {
    non_text(text).filter(|typed| match typed {
        Typed::Bool(_) => text.len() > "off".len(),
        Typed::Float(float) => float.is_finite(),
        _ => true,
    })
}

impl Node {
    /// A value that was left out.
    pub const BLANK: Self = Self::Plain(String::new());

    /// What `text` means without quotes.
    pub fn plain(text: String) -> Self {
        if typed(&text).is_some() || is_timestamp(&text) { Self::Plain(text) } else { Self::Text(text) }
    }

    /// A scalar's text, whatever its type.
    pub fn scalar(&self) -> Option<&str> {
        match self {
            Self::Text(text) | Self::Plain(text) => Some(text),
            _ => None,
        }
    }

    /// A scalar's text. It is empty for null, a list and a mapping.
    pub fn text(&self) -> &str {
        self.scalar().filter(|_| !self.is_null()).unwrap_or_default()
    }

    /// Whether it is null, in any spelling.
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Plain(text) if matches!(text.as_str(), "" | "~" | "null" | "Null" | "NULL"))
    }

    /// The entries, if it is a mapping.
    pub fn fields(&self) -> Option<&Fields> {
        if let Self::Map(fields) = self { Some(fields) } else { None }
    }

    /// The entries, if it is a mapping.
    pub fn fields_mut(&mut self) -> Option<&mut Fields> {
        if let Self::Map(fields) = self { Some(fields) } else { None }
    }

    /// The entries. Anything else first becomes an empty mapping.
    pub fn make_fields(&mut self) -> &mut Fields {
        loop {
            match self {
                Self::Map(fields) => return fields,
                _ => *self = Self::Map(Fields::new()),
            }
        }
    }

    /// The items of a list; none for any other value.
    pub fn items(&self) -> &[Self] {
        if let Self::List(items) = self { items } else { &[] }
    }

    /// The items of a list; none for any other value.
    pub fn items_mut(&mut self) -> &mut [Self] {
        if let Self::List(items) = self { items } else { &mut [] }
    }

    /// A field, if this is a mapping that has it.
    pub fn get(&self, key: &str) -> Option<&Self> {
        self.fields()?.get(key)
    }

    /// A field, if this is a mapping that has it.
    pub fn get_mut(&mut self, key: &str) -> Option<&mut Self> {
        self.fields_mut()?.get_mut(key)
    }

    /// Takes a field out.
    pub fn remove(&mut self, key: &str) -> Option<Self> {
        self.fields_mut()?.remove(key)
    }

    /// Leaves a blank in its place.
    pub fn take(&mut self) -> Self {
        std::mem::replace(self, Self::BLANK)
    }

    /// Its type in the words of error messages, such as `a list`.
    pub fn type_name(&self) -> &'static str {
        match self {
            Self::List(_) => "a list",
            Self::Map(_) => "a mapping",
            Self::Text(_) => "a string",
            Self::Plain(_) => crate::type_name(&self.clone().into()),
        }
    }

    /// About how much memory a copy takes, and how deep it nests.
    pub fn extent(&self) -> (usize, usize) {
        let own = size_of::<Self>();
        let with = |(bytes, depth): (usize, usize), (key, child): (usize, &Self)| {
            let (more, below) = child.extent();
            (bytes + key + more, depth.max(below + 1))
        };
        match self {
            Self::Text(text) | Self::Plain(text) => (own + text.len(), 0),
            Self::List(items) => items.iter().map(|item| (0, item)).fold((own, 1), with),
            Self::Map(fields) => {
                let entries = fields.iter().map(|(key, child)| (size_of::<String>() + key.len(), child));
                entries.fold((own + parrel_memory::MAPPING_WEIGHT, 1), with)
            }
        }
    }
}

/// A field that is absent reads as blank.
impl std::ops::Index<&str> for Node {
    type Output = Self;

    fn index(&self, key: &str) -> &Self {
        self.get(key).unwrap_or(&ABSENT)
    }
}

/// Shows the type alone, since the value may be a Secret's.
impl std::fmt::Debug for Node {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.type_name())
    }
}

impl From<&str> for Node {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl From<Value> for Node {
    fn from(value: Value) -> Self {
        match value {
            Value::String(text) => Self::Text(text),
            Value::Array(items) => Self::List(items.into_iter().map(Self::from).collect()),
            Value::Object(fields) => {
                Self::Map(fields.into_iter().map(|(key, it)| (key, it.into())).collect())
            }
            other => Self::Plain(other.to_string()),
        }
    }
}

impl From<Node> for Value {
    fn from(node: Node) -> Self {
        match node {
            Node::Text(text) => Self::String(text),
            Node::Plain(text) => match typed(&text).map(Typed::into_value) {
                Some(Ok(value)) => value,
                _ => Self::String(to_rfc3339(&text).unwrap_or(text)),
            },
            Node::List(items) => Self::Array(items.into_iter().map(Self::from).collect()),
            Node::Map(fields) => {
                let mut object = serde_json::Map::new();
                object.extend(fields.into_iter().map(|(key, it)| (key, it.into())));
                Self::Object(object)
            }
        }
    }
}
