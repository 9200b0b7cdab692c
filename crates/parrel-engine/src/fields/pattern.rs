//! Fields as users name them in `ignore`.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    FieldPath,
    path::{Step, plain},
};

/// `spec.containers[name=app].image`, `metadata.labels["a.b/c"]`, `webhooks[*].rules` or `/spec/containers/0/image`.
/// It covers the field and all below it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Pattern(Vec<Part>);

#[derive(Clone, Debug, PartialEq, Serialize)]
pub enum Part {
    Any,
    /// A field's name, or an item's position in the declared list.
    Name(String),
    Key(Vec<(String, String)>),
}

impl Part {
    fn named(name: &str) -> Self {
        if name == "*" { Self::Any } else { Self::Name(name.into()) }
    }

    /// Whether it stands for the field of this name.
    pub fn names(&self, field: &str) -> bool {
        *self == Self::Any || matches!(self, Self::Name(name) if name == field)
    }

    /// Whether it stands for this item of a list.
    pub fn picks(&self, index: usize, item: &Value) -> bool {
        match self {
            Self::Any => true,
            Self::Name(position) => position.parse() == Ok(index),
            Self::Key(wanted) => wanted.iter().all(|(name, value)| plain(&item[name]) == *value),
        }
    }

    fn matches(&self, step: &Step, parent: Option<&Value>) -> bool {
        match (self, step.field_name()) {
            (Self::Any, _) => true,
            (Self::Name(name), Some(field)) => name == field,
            (Self::Name(index), None) => {
                let position = parent.and_then(Value::as_array).and_then(|items| step.position(items));
                position.is_some() && position == index.parse().ok()
            }
            (Self::Key(wanted), _) => step.key().is_some_and(|key| {
                wanted.iter().all(|(name, value)| key.get(name).is_some_and(|has| plain(has) == *value))
            }),
        }
    }
}

impl Pattern {
    pub fn covers(&self, path: &FieldPath, declared: &Value) -> bool {
        self.0.len() <= path.steps().len() && self.agrees_with(path, declared)
    }

    /// The rest of a pattern that goes through `path` to a field below it.
    pub(super) fn below(&self, path: &FieldPath, declared: &Value) -> Option<&[Part]> {
        self.0.get(path.steps().len()..).filter(|rest| !rest.is_empty() && self.agrees_with(path, declared))
    }

    fn agrees_with(&self, path: &FieldPath, declared: &Value) -> bool {
        let mut parent = Some(declared);
        self.0.iter().zip(path.steps()).all(|(part, step)| {
            let matches = part.matches(step, parent);
            parent = parent.and_then(|value| step.follow(value));
            matches
        })
    }
}

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let parts = match text.strip_prefix('/') {
            Some(pointer) => Some(
                pointer
                    .split('/')
                    .map(|name| Part::named(&name.replace("~1", "/").replace("~0", "~")))
                    .collect(),
            ),
            None => dotted(text.strip_prefix('.').unwrap_or(&text)),
        };
        parts
            .filter(|parts: &Vec<Part>| !parts.is_empty() && !parts.contains(&Part::Name(String::new())))
            .map(Self)
            .ok_or_else(|| {
                format!("{text:?} is not a path such as spec.containers[name=app].image or /spec/replicas")
            })
    }
}

fn dotted(mut rest: &str) -> Option<Vec<Part>> {
    let mut parts = Vec::new();
    while !rest.is_empty() {
        if let Some(bracketed) = rest.strip_prefix('[') {
            let (inside, after) = bracketed.split_once(']')?;
            parts.push(match inside.strip_prefix(['"', '\'']) {
                Some(quoted) => Part::Name(quoted.strip_suffix(['"', '\''])?.into()),
                None if inside.contains('=') => {
                    let pairs = inside
                        .split(',')
                        .map(|pair| pair.split_once('=').map(|(name, value)| (name.into(), value.into())));
                    Part::Key(pairs.collect::<Option<_>>()?)
                }
                None => Part::named(inside),
            });
            rest = after;
        } else {
            let (name, after) = rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len()));
            parts.push(Part::named(name));
            rest = after;
        }
        rest = rest.strip_prefix('.').unwrap_or(rest);
    }
    Some(parts)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_spelling_names_the_same_field() {
        let declared = json!({"spec": {"containers": [{"name": "a"}, {"name": "app", "a.b/c": 1}]}});
        let path = FieldPath::fields(&["spec", "containers"])
            .child(Step::raw(r#"k:{"name":"app"}"#))
            .child(Step::field("a.b/c"));
        let covers = |text: &str| Pattern::try_from(text.to_owned()).unwrap().covers(&path, &declared);
        assert_eq!(path.to_string(), r#"spec.containers[name=app]["a.b/c"]"#);
        for text in
            [&path.to_string(), "spec", ".spec.containers[*]", "spec.*[1]", "/spec/containers/1/a.b~1c"]
        {
            assert!(covers(text), "{text}");
        }
        for text in
            ["status", "spec.containers[name=a]", "/spec/containers/0", "spec.containers[name=app].a.b/c"]
        {
            assert!(!covers(text), "{text}");
        }
    }

    #[test]
    fn what_is_no_path_is_refused() {
        for text in ["", "/", "a..b", "a[", "a[\"b]", "a[b=1,c]"] {
            assert!(Pattern::try_from(text.to_owned()).is_err(), "{text}");
        }
    }
}
