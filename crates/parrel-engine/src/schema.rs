//! What a CRD's schema allows, and what the API server drops from an object because of it.

use std::collections::HashSet;

use parrel_manifest::items;
use serde_json::Value;

use crate::digest::Digest;

/// How one CRD differs from another in its versions, their fields and those fields' choices. CRDs carry no version
/// number of their own, but an API grows over time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reach {
    pub gains: bool,
    pub loses: bool,
}

impl Reach {
    /// What would change if `live` became `declared`.
    pub fn of(declared: &Value, live: &Value) -> Self {
        let [declared, live] = [declared, live].map(|crd| {
            let mut features = HashSet::new();
            for version in items(&crd["spec"]["versions"]).iter().filter(|it| it["served"] == true) {
                collect(&version["schema"]["openAPIV3Schema"], Digest::of(&version["name"]), &mut features);
            }
            features
        });
        Self { gains: !declared.is_subset(&live), loses: !live.is_subset(&declared) }
    }

    pub fn is_newer(self) -> bool {
        self.gains && !self.loses
    }

    pub fn is_older(self) -> bool {
        self.loses && !self.gains
    }
}

fn collect(schema: &Value, path: Digest, features: &mut HashSet<Digest>) {
    features.insert(path);
    features.extend(items(&schema["enum"]).iter().map(|choice| Digest::of(&(path, "enum", choice))));
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        collect(field, Digest::of(&(path, name)), features);
    }
    for inner in [&schema["items"], &schema["additionalProperties"]].into_iter().filter(|it| it.is_object()) {
        collect(inner, path, features);
    }
}

/// The path of the first thing in this field that `parent`, its mapping's schema, would drop.
pub fn dropped_in_field(name: &str, value: &Value, parent: &Value) -> Option<String> {
    let is_envelope = parent["x-kubernetes-embedded-resource"] == true
        && ["apiVersion", "kind", "metadata"].contains(&name);
    let below = match parent["properties"].get(name).or(parent.get("additionalProperties")) {
        _ if is_envelope => None,
        Some(schema) if schema.is_object() => dropped(value, schema),
        None if parent["x-kubernetes-preserve-unknown-fields"] != true => Some(String::new()),
        _ => None,
    };
    below.map(|below| format!(".{name}{below}"))
}

/// The path of the first thing in `value` that `schema` would drop, such as `.field[].below`.
pub fn dropped(value: &Value, schema: &Value) -> Option<String> {
    match value {
        Value::Object(fields) => {
            fields.iter().find_map(|(name, field)| dropped_in_field(name, field, schema))
        }
        Value::Array(list) => {
            list.iter().find_map(|item| dropped(item, schema.get("items")?)).map(|below| format!("[]{below}"))
        }
        _ => None,
    }
}

/// Drops nulls as the API server does on the way in: a null stays only where the schema says nothing of the field.
pub fn prune_nulls(value: &mut Value, schema: &Value) {
    let of_field = |name: &str| {
        schema["properties"].get(name).or(schema.get("additionalProperties").filter(|it| it.is_object()))
    };
    match value {
        Value::Object(fields) => fields.retain(|name, field| {
            let Some(schema) = of_field(name) else { return true };
            prune_nulls(field, schema);
            !field.is_null() || schema["nullable"] == true
        }),
        Value::Array(items) => items.iter_mut().for_each(|item| prune_nulls(item, &schema["items"])),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_definition_is_newer_if_it_has_all_of_the_other_and_more() {
        let crd = |versions: &[&str], schema: Value| {
            let version = |name| json!({"name": name, "served": true, "schema": {"openAPIV3Schema": schema}});
            json!({"spec": {"versions": versions.iter().map(version).collect::<Vec<_>>()}})
        };
        let field = |schema: Value| json!({"properties": {"list": {"items": {"properties": {"a": schema}}}}});
        let live = crd(&["v1"], field(json!({"enum": ["x"]})));
        let rows = [
            (crd(&["v1"], field(json!({"enum": ["x"], "description": "new"}))), (false, false)),
            (crd(&["v1"], field(json!({"enum": ["x", "y"]}))), (true, false)),
            (crd(&["v1", "v2"], field(json!({"enum": ["x"]}))), (true, false)),
            (crd(&["v1"], json!({"properties": {"list": {}}})), (false, true)),
            (crd(&["v2"], field(json!({"enum": ["x"]}))), (true, true)),
        ];
        for (declared, (gains, loses)) in rows {
            assert_eq!(Reach::of(&declared, &live), Reach { gains, loses }, "{declared}");
        }
    }

    #[test]
    fn only_what_the_schema_neither_declares_nor_preserves_is_dropped() {
        let schema = json!({"properties": {
            "open": {"x-kubernetes-preserve-unknown-fields": true},
            "map": {"additionalProperties": {"properties": {"a": {}}}},
            "list": {"items": {"properties": {"a": {}}}},
        }});
        assert_eq!(
            dropped(&json!({"open": {"x": [{"y": 1}]}, "map": {"k": {"a": 1}}, "list": [{"a": 1}]}), &schema),
            None
        );
        assert_eq!(dropped(&json!({"map": {"k": {"b": 1}}}), &schema).as_deref(), Some(".map.k.b"));
        assert_eq!(dropped(&json!({"list": [{"a": 1}, {"b": 1}]}), &schema).as_deref(), Some(".list[].b"));
    }
}
