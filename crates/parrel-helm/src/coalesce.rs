//! Lays values over the defaults of a chart and its subcharts.

use parrel_template::{List, Map, Text, Value};

use crate::{Error, dependencies::Instance, values::Table};

/// What a null means.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Nulls {
    /// It removes a default. A null that is itself a default is left out.
    Remove,
    /// Nothing yet: it is kept for a later pass.
    Keep,
}

pub(crate) fn from_table(table: &Table) -> Map {
    table.iter().map(|(key, value)| (key.as_str(), Value::from_object_json(value))).collect()
}

/// A copy that shares nothing that a template can change.
pub(crate) fn copy(map: &Map, nulls: Nulls) -> Map {
    parrel_memory::check();
    let entries = map.entries();
    let kept = entries.iter().filter(|(_, value)| nulls == Nulls::Keep || !value.is_nil());
    kept.map(|(key, value)| (key.clone(), copy_value(value, nulls))).collect()
}

fn copy_value(value: &Value, nulls: Nulls) -> Value {
    match value {
        Value::Map(map) => copy(map, nulls).into(),
        Value::List(items) => {
            List::new(List::ANY, items.iter().map(|item| copy_value(item, Nulls::Keep)).collect()).into()
        }
        other => other.clone(),
    }
}

/// The value at a path with dots.
pub(crate) fn at_path(map: &Map, path: &str) -> Option<Value> {
    path.split('.').try_fold(Value::Map(map.clone()), |value, key| match value {
        Value::Map(map) => map.get(key.as_bytes()),
        _ => None,
    })
}

/// Adds to `values` what only `defaults` has, at every depth.
pub(crate) fn fill(values: &Map, defaults: &Map, nulls: Nulls) {
    for (key, default) in snapshot(defaults) {
        match (values.get(&key), default) {
            (Some(Value::Map(inner)), Value::Map(default)) => fill(&inner, &default, nulls),
            (_, Value::Nil) if nulls == Nulls::Remove => {}
            (Some(Value::Nil), _) if nulls == Nulls::Remove => drop(values.remove(&key)),
            (None, default) => values.insert(key, copy_value(&default, nulls)),
            _ => {}
        }
    }
}

fn snapshot(map: &Map) -> Vec<(Text, Value)> {
    map.entries().iter().map(|(key, value)| (key.clone(), value.clone())).collect()
}

/// Completes `values` for a chart, with a section for each subchart.
pub(crate) fn coalesce(instance: &Instance, values: &Map, nulls: Nulls) -> Result<(), Error> {
    for (key, default) in snapshot(&instance.defaults) {
        match (values.get(&key), default) {
            (Some(Value::Nil), _) if nulls == Nulls::Remove => drop(values.remove(&key)),
            (Some(Value::Map(inner)), Value::Map(default)) => {
                // A null for a subchart has yet to meet that chart's own default.
                let is_subchart = instance.children.iter().any(|child| *child.name.as_bytes() == *key);
                fill(&inner, &default, if is_subchart { Nulls::Keep } else { nulls });
            }
            (None, Value::Nil) if nulls == Nulls::Remove => {}
            (None, default) => values.insert(key, copy_value(&default, nulls)),
            _ => {}
        }
    }
    for child in &instance.children {
        let section = match values.get(child.name.as_bytes()) {
            None => Map::default(),
            Some(Value::Map(section)) => section,
            Some(_) => {
                return Err(Error::new(
                    "values",
                    format!("{} must be a map, as it is for a subchart", child.name),
                ));
            }
        };
        values.insert(child.name.into(), section.clone().into());
        pass_globals(values, &section);
        coalesce(child, &section, nulls)?;
    }
    Ok(())
}

fn pass_globals(parent: &Map, child: &Map) {
    let globals = |values: &Map| values.get(b"global").unwrap_or_else(|| Map::default().into());
    let (Value::Map(inherited), Value::Map(own)) = (globals(parent), globals(child)) else { return };
    for (key, value) in snapshot(&inherited) {
        match (value, own.get(&key)) {
            (Value::Map(table), existing @ (None | Some(Value::Map(_)))) => {
                // Helm copies one level only, so deeper tables are shared with the parent.
                let table = Map::from_iter(snapshot(&table));
                if let Some(Value::Map(existing)) = existing {
                    fill(&table, &existing, Nulls::Keep);
                }
                own.insert(key, table.into());
            }
            (Value::Map(_), _) | (_, Some(Value::Map(_))) => {}
            (value, _) => own.insert(key, value),
        }
    }
    child.insert("global".into(), own.into());
}
