//! One Kubernetes object, kept as untyped JSON so that no field is lost.

use std::fmt;

use crate::body::Body;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::id::{ObjectId, split_api_version};

/// Where an object was written.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    /// The file, or the field of a resource that holds the text.
    pub file: String,
    /// The line on which the object starts, from 1.
    pub line: usize,
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

/// Why a value is not a Kubernetes object. It never quotes the value.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ShapeError {
    /// A field that every object needs is absent or empty.
    #[error("{0} is missing")]
    Missing(&'static str),
    /// A field has the wrong type.
    #[error("{field} must be {expected}, not {found}")]
    WrongType {
        /// The field's path.
        field: String,
        /// What it must be, such as `a string`.
        expected: &'static str,
        /// What it is, such as `a number`.
        found: &'static str,
    },
}

/// A Kubernetes object: a mapping with `apiVersion`, `kind` and a name or a `generateName`.
#[derive(Clone, PartialEq)]
pub struct Object {
    pub(crate) body: Body,
    pub(crate) origin: Option<Origin>,
}

impl Object {
    /// Checks that `body` has what every object needs.
    pub fn new(body: Value) -> Result<Self, ShapeError> {
        if !body.is_object() {
            return Err(wrong_type("an object", "a mapping", &body));
        }
        for field in ["apiVersion", "kind"] {
            text(&body[field], field)?.ok_or(ShapeError::Missing(field))?;
        }
        let metadata = &body["metadata"];
        if !metadata.is_object() && !metadata.is_null() {
            return Err(wrong_type("metadata", "a mapping", metadata));
        }
        let name = text(&metadata["name"], "metadata.name")?;
        let prefix = text(&metadata["generateName"], "metadata.generateName")?;
        name.or(prefix).ok_or(ShapeError::Missing("metadata.name"))?;
        text(&metadata["namespace"], "metadata.namespace")?;
        for field in ["labels", "annotations"] {
            match &metadata[field] {
                Value::Null => {}
                Value::Object(entries) => {
                    for (key, value) in entries {
                        text(value, &format!("metadata.{field}[{key:?}]"))?;
                    }
                }
                other => return Err(wrong_type(&format!("metadata.{field}"), "a mapping", other)),
            }
        }
        Ok(Self { body: Body::new(body), origin: None })
    }

    /// Notes where the object was written, for error messages.
    pub fn with_origin(mut self, origin: Origin) -> Self {
        self.origin = Some(origin);
        self
    }

    /// Where the object was written, if it came from text.
    pub fn origin(&self) -> Option<&Origin> {
        self.origin.as_ref()
    }

    /// The whole object.
    pub fn body(&self) -> &Value {
        self.body.whole()
    }

    /// The object, less the schemas of a [folded](Self::fold) CRD. It costs nothing.
    pub fn outline(&self) -> &Value {
        self.body.outline()
    }

    /// Keeps the schemas of a CRD as text until [its body](Self::body) is next asked for. Any other object stays as it is.
    pub fn fold(&mut self) {
        if self.is("apiextensions.k8s.io", "CustomResourceDefinition") {
            self.body.fold();
        }
    }

    /// Whether their bodies are equal, wherever each was written.
    pub fn is_like(&self, other: &Self) -> bool {
        self.body == other.body
    }

    /// The whole object, to edit.
    pub fn body_mut(&mut self) -> &mut Value {
        self.body.whole_mut()
    }

    /// Gives up the object for its JSON.
    pub fn into_body(mut self) -> Value {
        self.body_mut().take()
    }

    /// `apiVersion`, such as `apps/v1`.
    pub fn api_version(&self) -> &str {
        self.outline()["apiVersion"].as_str().unwrap_or_default()
    }

    /// The API group, empty for the core group.
    pub fn group(&self) -> &str {
        split_api_version(self.api_version()).0
    }

    /// `kind`.
    pub fn kind(&self) -> &str {
        self.outline()["kind"].as_str().unwrap_or_default()
    }

    /// Whether the object is of this group and kind.
    pub fn is(&self, group: &str, kind: &str) -> bool {
        self.kind() == kind && self.group() == group
    }

    /// `metadata.name`; empty when there is only a `generateName`.
    pub fn name(&self) -> &str {
        self.outline()["metadata"]["name"].as_str().unwrap_or_default()
    }

    /// `metadata.namespace`, unless it is absent or empty.
    pub fn namespace(&self) -> Option<&str> {
        self.outline()["metadata"]["namespace"].as_str().filter(|namespace| !namespace.is_empty())
    }

    /// The object's identity.
    pub fn id(&self) -> ObjectId {
        ObjectId::new(self.group(), self.kind(), self.namespace(), self.name())
    }

    /// The value of one label.
    pub fn label(&self, key: &str) -> Option<&str> {
        self.outline()["metadata"]["labels"][key].as_str()
    }

    /// The value of one annotation.
    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.outline()["metadata"]["annotations"][key].as_str()
    }

    /// Sets `metadata.name`.
    pub fn set_name(&mut self, name: &str) {
        self.set(&["metadata", "name"], name.into());
    }

    /// Sets or removes `metadata.namespace`.
    pub fn set_namespace(&mut self, namespace: Option<&str>) {
        match namespace {
            Some(namespace) => self.set(&["metadata", "namespace"], namespace.into()),
            None => drop(self.remove(&["metadata", "namespace"])),
        }
    }

    /// Sets one label.
    pub fn set_label(&mut self, key: &str, value: &str) {
        self.set(&["metadata", "labels", key], value.into());
    }

    /// Sets one annotation.
    pub fn set_annotation(&mut self, key: &str, value: &str) {
        self.set(&["metadata", "annotations", key], value.into());
    }

    /// Sets the field at `path`, making mappings on the way.
    pub fn set(&mut self, path: &[&str], value: Value) {
        *field_mut(self.around(path), path) = value;
    }

    /// Removes the field at `path` and returns it.
    pub fn remove(&mut self, path: &[&str]) -> Option<Value> {
        let (last, parents) = path.split_last()?;
        let parent = parents.iter().try_fold(self.around(path), |value, key| value.get_mut(key))?;
        parent.as_object_mut()?.remove(*last)
    }

    /// Enough of the body for an edit at `path`.
    fn around(&mut self, path: &[&str]) -> &mut Value {
        if matches!(path, [] | ["spec", ..]) { self.body.whole_mut() } else { self.body.outline_mut() }
    }
}

/// Shows the identity alone, since the body may be a Secret's.
impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Object({})", self.id())
    }
}

/// The field at `path`. Whatever on the way is not a mapping becomes one, so this cannot panic as indexing can.
pub fn field_mut<'a>(value: &'a mut Value, path: &[&str]) -> &'a mut Value {
    path.iter().fold(value, |value, key| {
        if !value.is_object() {
            *value = Value::Object(serde_json::Map::new());
        }
        &mut value[*key]
    })
}

/// The items of a list; none for any other value.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The items of the list at a JSON pointer, to edit; none if there is no list.
pub fn items_mut<'a>(value: &'a mut Value, pointer: &str) -> &'a mut [Value] {
    value.pointer_mut(pointer).and_then(Value::as_array_mut).map_or(&mut [], Vec::as_mut_slice)
}

/// A value's type in the words of error messages, such as `a number`.
pub fn type_name(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "a boolean",
        Value::Number(_) => "a number",
        Value::String(_) => "a string",
        Value::Array(_) => "a list",
        Value::Object(_) => "a mapping",
    }
}

fn text<'a>(value: &'a Value, field: &str) -> Result<Option<&'a str>, ShapeError> {
    match value {
        Value::Null => Ok(None),
        Value::String(text) => Ok(Some(text.as_str()).filter(|text| !text.is_empty())),
        Value::Bool(_) | Value::Number(_) => Err(wrong_type(field, "a string (put it in quotes)", value)),
        other => Err(wrong_type(field, "a string", other)),
    }
}

fn wrong_type(field: &str, expected: &'static str, found: &Value) -> ShapeError {
    ShapeError::WrongType { field: field.into(), expected, found: type_name(found) }
}
