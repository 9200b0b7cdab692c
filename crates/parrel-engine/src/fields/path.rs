//! The address of one field, in the terms of `managedFields`.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// One key of a `FieldsV1` tree: `f:name`, `k:{"name":"app"}` for a keyed item, or `v:"x"` for an item of a set.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Step(String);

impl Step {
    pub fn raw(key: &str) -> Self {
        Self(key.into())
    }

    pub fn field(name: &str) -> Self {
        Self(format!("f:{name}"))
    }

    pub fn keyed(key: Map<String, Value>) -> Self {
        Self(format!("k:{}", Value::Object(key)))
    }

    pub fn member(value: &Value) -> Self {
        Self(format!("v:{value}"))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn field_name(&self) -> Option<&str> {
        self.0.strip_prefix("f:")
    }

    pub fn key(&self) -> Option<Map<String, Value>> {
        serde_json::from_str(self.0.strip_prefix("k:")?).ok()
    }

    fn value(&self) -> Option<Value> {
        serde_json::from_str(self.0.strip_prefix("v:")?).ok()
    }

    /// Where the item that this step names is in a list.
    pub fn position(&self, items: &[Value]) -> Option<usize> {
        match (self.key(), self.value()) {
            (Some(key), _) => items.iter().position(|item| has_key(item, &key)),
            (_, value) => items.iter().position(|item| Some(item) == value.as_ref()),
        }
    }

    pub fn follow<'a>(&self, value: &'a Value) -> Option<&'a Value> {
        match self.field_name() {
            Some(name) => value.get(name),
            None => value.get(self.position(value.as_array()?)?),
        }
    }

    fn follow_mut<'a>(&self, value: &'a mut Value) -> Option<&'a mut Value> {
        match self.field_name() {
            Some(name) => value.get_mut(name),
            None => value.get_mut(self.position(value.as_array()?)?),
        }
    }
}

/// The server fills in the parts of a key that have defaults, such as a port's protocol.
pub fn has_key(item: &Value, key: &Map<String, Value>) -> bool {
    let matches = |(name, value): (&String, &Value)| match item.get(name) {
        Some(own) => own == value,
        None => name != "protocol" || value == "TCP",
    };
    key.iter().all(matches) && key.keys().any(|name| item.get(name).is_some())
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct FieldPath(Vec<Step>);

impl FieldPath {
    pub fn fields(names: &[&str]) -> Self {
        Self(names.iter().map(|name| Step::field(name)).collect())
    }

    pub fn steps(&self) -> &[Step] {
        &self.0
    }

    pub fn child(&self, step: Step) -> Self {
        Self(self.0.iter().cloned().chain([step]).collect())
    }

    pub fn parent(&self) -> Option<Self> {
        Some(Self(self.0.split_last()?.1.to_vec()))
    }

    /// The names on the path, without its list items.
    pub fn names(&self) -> Vec<&str> {
        self.0.iter().filter_map(Step::field_name).collect()
    }

    pub fn find<'a>(&self, root: &'a Value) -> Option<&'a Value> {
        self.0.iter().try_fold(root, |value, step| step.follow(value))
    }

    /// Gives the field a value. Nothing happens if what would hold the field is absent.
    pub fn set(&self, root: &mut Value, value: Value) {
        let Some((last, parents)) = self.0.split_last() else { return };
        let parent = parents.iter().try_fold(root, |value, step| step.follow_mut(value));
        if let (Some(Value::Object(fields)), Some(name)) = (parent, last.field_name()) {
            fields.insert(name.into(), value);
        }
    }

    /// Removes the field, and the mappings that it leaves empty: applying `{}` would claim one.
    pub fn remove_from(&self, root: &mut Value) {
        remove(root, &self.0);
    }
}

fn remove(value: &mut Value, steps: &[Step]) {
    let Some((step, rest)) = steps.split_first() else { return };
    if !rest.is_empty() {
        let Some(child) = step.follow_mut(value) else { return };
        remove(child, rest);
        if child.as_object().is_none_or(|fields| !fields.is_empty()) {
            return;
        }
    }
    match (value, step.field_name()) {
        (Value::Object(fields), Some(name)) => drop(fields.remove(name)),
        (Value::Array(items), None) => drop(step.position(items).map(|position| items.remove(position))),
        _ => {}
    }
}

/// `spec.containers[name=app].image`, or `metadata.labels["example.com/team"]`.
impl fmt::Display for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, step) in self.0.iter().enumerate() {
            match (step.field_name(), step.key()) {
                (Some(name), _) if name.contains(['.', '/', '[', '*']) => {
                    write!(f, "[{}]", Value::from(name))?;
                }
                (Some(name), _) => write!(f, "{}{name}", if index == 0 { "" } else { "." })?,
                (_, Some(key)) => {
                    let parts: Vec<_> =
                        key.iter().map(|(name, value)| format!("{name}={}", plain(value))).collect();
                    write!(f, "[{}]", parts.join(","))?;
                }
                _ => write!(f, "[={}]", plain(&step.value().unwrap_or_default()))?,
            }
        }
        Ok(())
    }
}

pub fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}
