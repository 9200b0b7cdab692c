//! Reads a manifest file as `kubectl apply -f` does.

mod again;
mod encoding;
mod json;
mod outline;

use std::{borrow::Cow, fmt};

use serde_json::Value;

use crate::object::{Object, Origin, ShapeError, type_name};
use crate::yaml;
pub use again::Rereader;
use outline::Outline;

/// Why a file does not hold Kubernetes objects: `file:line: cause` or `file:line:column: cause`.
/// It never quotes a value.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{file}:{fault}")]
pub struct ReadError {
    file: String,
    fault: Fault,
}

/// What is wrong, and where in the file.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Fault {
    line: usize,
    column: Option<usize>,
    cause: String,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.column {
            Some(column) => write!(f, "{}:{column}: {}", self.line, self.cause),
            None => write!(f, "{}: {}", self.line, self.cause),
        }
    }
}

impl From<yaml::Error> for Fault {
    fn from(error: yaml::Error) -> Self {
        Self { line: error.line, column: Some(error.column), cause: error.cause() }
    }
}

/// Reads the objects of a YAML or JSON file, in order, with lists replaced by their items.
///
/// `file` is only a name, for each object's [`Origin`] and for errors.
pub fn read_objects(file: &str, bytes: &[u8]) -> Result<Vec<Object>, ReadError> {
    parrel_memory::working_on(file);
    let read = || {
        let mut objects = Vec::new();
        for (value, outline) in documents(&encoding::decode(bytes)?)? {
            if !value.is_null() {
                collect(file, value, &outline, &mut objects)?;
            }
        }
        Ok(objects)
    };
    read().map_err(|fault| ReadError { file: file.into(), fault })
}

/// The text of a file in UTF-8, or in UTF-16 with a byte order mark. The error has the line and the cause.
pub fn read_text(bytes: &[u8]) -> Result<Cow<'_, str>, String> {
    encoding::decode(bytes).map_err(|fault| format!("line {fault}"))
}

/// Reads JSON objects for as long as there are any, and the rest as YAML.
fn documents(text: &str) -> Result<Vec<(Value, Outline)>, Fault> {
    let mut text = yaml::tidy_boundaries(text);
    // kubectl ends the last line, so there a `|` block keeps a final newline that Helm would not give it.
    if !text.ends_with('\n') {
        text.to_mut().push('\n');
    }
    let json::Prefix { mut documents, length, fault } = json::read_prefix(&text);
    if length > 0 {
        let (taken, rest) = text.split_at(length);
        let column = taken.rsplit('\n').next().unwrap_or_default().chars().count();
        text = ("\n".repeat(taken.matches('\n').count()) + &" ".repeat(column) + rest).into();
    }
    match (yaml_documents(&text), fault) {
        (Ok(more), _) => documents.extend(more),
        // Whichever reader got further is the one that the file was meant for.
        (Err(yaml), Some(json)) if (json.line, json.column) > (yaml.line, yaml.column) => return Err(json),
        (Err(yaml), _) => return Err(yaml),
    }
    Ok(documents)
}

fn yaml_documents(text: &str) -> Result<Vec<(Value, Outline)>, Fault> {
    let documents = yaml::documents(text)?;
    let outlines = if documents.iter().any(|document| is_list(&document.value)) {
        outline::of_documents(text)?
    } else {
        documents.iter().map(|document| Outline::at(document.line)).collect()
    };
    Ok(documents.into_iter().map(|document| document.value).zip(outlines).collect())
}

fn is_list(value: &Value) -> bool {
    let kind = value["kind"].as_str().unwrap_or_default();
    kind == "List" || (kind.ends_with("List") && value.get("items").is_some())
}

fn collect(file: &str, mut value: Value, outline: &Outline, objects: &mut Vec<Object>) -> Result<(), Fault> {
    let line = outline.line;
    let misshapen = |error: ShapeError| Fault { line, column: None, cause: error.to_string() };
    if !is_list(&value) {
        let object = Object::new(value).map_err(misshapen)?;
        objects.push(object.with_origin(Origin { file: file.into(), line }));
        return Ok(());
    }
    let items = match value.get_mut("items").map(Value::take) {
        Some(Value::Array(items)) => items,
        Some(Value::Null) => Vec::new(),
        None => return Err(misshapen(ShapeError::Missing("items"))),
        Some(other) => {
            let found = type_name(&other);
            return Err(misshapen(ShapeError::WrongType {
                field: "items".into(),
                expected: "a list",
                found,
            }));
        }
    };
    for (index, mut item) in items.into_iter().enumerate() {
        inherit_type(&mut item, &value);
        collect(file, item, outline.items.get(index).unwrap_or(&Outline::at(line)), objects)?;
    }
    Ok(())
}

/// The API server leaves `apiVersion` and `kind` out of the items of a typed list, such as `ConfigMapList`.
fn inherit_type(item: &mut Value, list: &Value) {
    let kind = list["kind"].as_str().and_then(|kind| kind.strip_suffix("List")).unwrap_or_default();
    let untyped = ["apiVersion", "kind"].iter().all(|field| item[field].is_null() || item[field] == "");
    if untyped
        && !kind.is_empty()
        && let Some(fields) = item.as_object_mut()
    {
        fields.insert("apiVersion".into(), list["apiVersion"].clone());
        fields.insert("kind".into(), kind.into());
    }
}
