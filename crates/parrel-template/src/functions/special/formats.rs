//! The functions that read and write YAML, JSON and TOML, and what each makes of a failure.

use parrel_manifest::yaml;

use super::{
    json::{self, Form},
    json_reader, pretty_yaml, toml,
};
use crate::{Failure, Library, List, Map, Render, Text, Value};

type Write = fn(&Render, &Value) -> Result<String, Failure>;
type Read = fn(&[u8]) -> Result<Value, Failure>;

pub fn add(library: &mut Library) {
    let compact: Write = |render, value| json::write(render, value, Form::Compact);
    let pretty: Write = |render, value| json::write(render, value, Form::Pretty);
    let raw: Write = |render, value| json::write(render, value, Form::Raw);
    for (name, write) in [
        ("mustToYaml", to_yaml as Write),
        ("mustToJson", compact),
        ("mustToToml", toml::write),
        ("mustToPrettyJson", pretty),
        ("mustToRawJson", raw),
        ("toRawJson", raw),
    ] {
        library.add(name, move |render: &mut Render, value: Value| write(render, &value));
    }
    for (name, write) in [
        ("toYaml", to_yaml as Write),
        ("toYamlPretty", pretty_yaml::write),
        ("toJson", compact),
        ("toPrettyJson", pretty),
    ] {
        library.add(name, move |render: &mut Render, value: Value| {
            recover(write(render, &value), |_| String::new())
        });
    }

    let yaml_prefix = "error unmarshaling JSON: while decoding JSON: ";
    for (map, list, read, prefix) in [
        ("fromYaml", "fromYamlArray", from_yaml as Read, yaml_prefix),
        ("fromJson", "fromJsonArray", json_reader::read, ""),
    ] {
        library.add(map, move |text: Text| {
            recover(read(&text).and_then(|value| fit(value, Map::default().into(), prefix)), error_map)
        });
        library.add(list, move |text: Text| {
            let empty = List::new(List::ANY, Vec::new()).into();
            recover(read(&text).and_then(|value| fit(value, empty, prefix)), |cause| {
                vec![Value::from(cause)].into()
            })
        });
    }
    library.add("toToml", |render: &mut Render, value: Value| match value {
        // Go panics on it, which Helm does not swallow.
        Value::Nil => toml::write(render, &value),
        _ => recover(toml::write(render, &value), str::to_owned),
    });
    library.add("fromToml", |text: Text| recover(toml::read(&text), error_map));
    library.add("mustFromJson", |text: Text| {
        let hide =
            |error: Failure| if error.is_limit() { error } else { Failure::new("the text is not JSON") };
        json_reader::read(&text).map_err(hide)
    });
}

/// Helm's functions swallow their errors, but a limit must still end the render.
fn recover<T>(outcome: Result<T, Failure>, instead: fn(&str) -> T) -> Result<T, Failure> {
    outcome.or_else(|error| if error.is_limit() { Err(error) } else { Ok(instead(error.message())) })
}

fn error_map(cause: &str) -> Value {
    Map::from_iter([("Error", cause.into())]).into()
}

/// Checks that what was read is of the type of `target`.
fn fit(value: Value, target: Value, prefix: &str) -> Result<Value, Failure> {
    let kind = match (&value, &target) {
        (Value::Map(_), Value::Map(_)) | (Value::List(_), Value::List(_)) => return Ok(value),
        (Value::Nil, Value::Map(_)) if prefix.is_empty() => return Ok(Map::nil(Map::ANY).into()),
        (Value::Nil, Value::List(_)) if prefix.is_empty() => return Ok(List::nil(List::ANY).into()),
        (Value::Nil, _) => return Ok(target),
        (Value::Map(_), _) => "object",
        (Value::List(_), _) => "array",
        (Value::Text(_), _) => "string",
        (Value::Bool(_), _) => "bool",
        _ => "number",
    };
    Err(Failure::new(format!(
        "{prefix}json: cannot unmarshal {kind} into Go value of type {}",
        target.type_name()
    )))
}

fn to_yaml(render: &Render, value: &Value) -> Result<String, Failure> {
    let json = value.to_json()?;
    render.afford_bytes(least_yaml_bytes(&json, 0))?;
    let mut text = yaml::to_string(&json);
    text.pop();
    Ok(text)
}

/// Each line is indented, so a deep value can be written far larger than it is. `to_json` has bounded the depth.
fn least_yaml_bytes(json: &serde_json::Value, depth: usize) -> usize {
    use serde_json::Value as Json;
    match json {
        // Past the width of the page, each word takes a line.
        Json::String(text) if depth > 40 => text.len() + depth * text.matches([' ', '\n']).count(),
        Json::String(text) => text.len(),
        Json::Array(items) => items.iter().map(|item| depth + least_yaml_bytes(item, depth + 1)).sum(),
        Json::Object(entries) => {
            entries.iter().map(|(key, item)| depth + key.len() + least_yaml_bytes(item, depth + 1)).sum()
        }
        _ => 1,
    }
}

fn from_yaml(text: &[u8]) -> Result<Value, Failure> {
    let fault =
        |cause: &dyn std::fmt::Display| Failure::new(format!("error converting YAML to JSON: yaml: {cause}"));
    let text = std::str::from_utf8(text).map_err(|_| fault(&"invalid leading UTF-8 octet"))?;
    yaml::from_str(text).map(|json| Value::from_json(&json)).map_err(|error| fault(&error))
}
