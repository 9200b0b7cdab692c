//! Where a live object departs from what is declared.
//!
//! There is no schema here. The shape of `managedFields` tells which lists have keys and which fields are atomic.

use parrel_manifest::quantity;
use serde_json::{Map, Value};

use super::{
    FieldPath, ManagedFields,
    path::{Step, has_key, plain},
    set::FieldSet,
};
use crate::digest::Digest;

#[derive(Clone, Debug, PartialEq)]
pub struct Difference {
    pub path: FieldPath,
    pub cause: Cause,
    /// The digest of the live value, which tells a rival that writes the same thing again.
    pub live: Digest,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Cause {
    /// This manager owns the field now.
    Taken(String),
    Removed,
    /// The value or the order differs, and nobody owns up to it. The server's normalising looks the same.
    Changed,
}

pub fn differences(declared: &Value, live: &Value, managed: &ManagedFields) -> Vec<Difference> {
    let owners = Owners {
        ours: managed.ours.as_ref().map(|ours| &ours.fields),
        others: managed.others.iter().map(|manager| (manager.name(), &manager.fields)).collect(),
    };
    let mut found = Vec::new();
    compare_fields(declared, live, &owners, &FieldPath::default(), &mut found);
    found
}

/// Each manager's part of the tree at one path.
struct Owners<'a> {
    ours: Option<&'a FieldSet>,
    others: Vec<(&'a str, &'a FieldSet)>,
}

impl Owners<'_> {
    fn child(&self, step: &Step) -> Self {
        Self {
            ours: self.ours.and_then(|set| set.child(step)),
            others: self.others.iter().filter_map(|(name, set)| Some((*name, set.child(step)?))).collect(),
        }
    }

    fn steps(&self) -> impl Iterator<Item = &Step> {
        let sets = self.ours.into_iter().chain(self.others.iter().map(|(_, set)| *set));
        sets.flat_map(|set| set.children().map(|(step, _)| step))
    }
}

fn compare(
    declared: &Value,
    live: Option<&Value>,
    owners: &Owners,
    path: &FieldPath,
    found: &mut Vec<Difference>,
) {
    let live = live.filter(|live| !live.is_null());
    let granular = owners.steps().next().is_some();
    let cause = match (declared, live) {
        (Value::Object(_), Some(live @ Value::Object(_))) if granular => {
            return compare_fields(declared, live, owners, path, found);
        }
        (Value::Array(declared), Some(Value::Array(live))) if granular => {
            return compare_items(declared, live, owners, path, found);
        }
        _ if owners.ours.is_some() => {
            (!covers(declared, live.unwrap_or(&Value::Null))).then_some(Cause::Changed)
        }
        // The server records no owner for these.
        (Value::Null | Value::Array(_), None) if is_empty(declared) => None,
        (_, None) => Some(Cause::Removed),
        (_, Some(live)) if is_empty(declared) && is_empty(live) => None,
        (_, Some(_)) => {
            Some(owners.others.first().map_or(Cause::Changed, |(name, _)| Cause::Taken((*name).into())))
        }
    };
    found.extend(cause.map(|cause| Difference { path: path.clone(), cause, live: Digest::of(&live) }));
}

fn compare_fields(
    declared: &Value,
    live: &Value,
    owners: &Owners,
    path: &FieldPath,
    found: &mut Vec<Difference>,
) {
    for (name, value) in declared.as_object().into_iter().flatten() {
        let identity = match path.steps() {
            [] => ["apiVersion", "kind"].contains(&name.as_str()),
            [only] => only.field_name() == Some("metadata") && ["name", "namespace"].contains(&name.as_str()),
            _ => false,
        };
        if identity {
            continue;
        }
        let step = Step::field(name);
        let (owners, path) = (owners.child(&step), path.child(step));
        if path.names() == ["metadata"] {
            compare_fields(value, &live[name], &owners, &path, found);
        } else {
            compare(value, live.get(name), &owners, &path, found);
        }
    }
}

fn compare_items(
    declared: &[Value],
    live: &[Value],
    owners: &Owners,
    path: &FieldPath,
    found: &mut Vec<Difference>,
) {
    let keys: Vec<_> = owners.steps().filter_map(Step::key).collect();
    let mut positions = Vec::new();
    for item in declared {
        let step = step_to(item, &keys);
        let position = step.position(live);
        positions.extend(position.filter(|_| !keys.is_empty()));
        compare(
            item,
            position.map(|position| &live[position]),
            &owners.child(&step),
            &path.child(step),
            found,
        );
    }
    // Order decides how variables expand and when init containers run.
    if !positions.is_sorted() {
        found.push(Difference { path: path.clone(), cause: Cause::Changed, live: Digest::of(&positions) });
    }
}

/// An item's key: one that a manager has for it, or else one of the same shape.
fn step_to(item: &Value, keys: &[Map<String, Value>]) -> Step {
    let alike = |key: &Map<String, Value>| {
        key.keys().filter_map(|name| Some((name.clone(), item.get(name)?.clone()))).collect()
    };
    let key = keys.iter().find(|key| has_key(item, key)).cloned().or_else(|| keys.first().map(alike));
    key.map_or_else(|| Step::member(item), Step::keyed)
}

/// Whether `live` has all that `declared` has. The server drops zero values, adds defaults and rewrites quantities.
pub fn covers(declared: &Value, live: &Value) -> bool {
    match (declared, live) {
        (Value::Null, _) => true,
        (Value::Object(fields), Value::Object(_) | Value::Null) => {
            fields.iter().all(|(name, field)| covers(field, &live[name]))
        }
        (Value::Array(declared), Value::Array(live)) => {
            declared.len() == live.len()
                && declared.iter().zip(live).all(|(declared, live)| covers(declared, live))
        }
        (_, Value::Null) => is_empty(declared) || *declared == false || *declared == 0,
        _ => {
            plain(declared) == plain(live)
                || quantity(declared).is_some_and(|amount| Some(amount) == quantity(live))
        }
    }
}

pub fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        Value::Bool(_) | Value::Number(_) => false,
    }
}
