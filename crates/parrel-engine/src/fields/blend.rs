//! Sharing a field that the API server treats as one piece, such as a selector or most lists of a custom resource.
//!
//! An apply replaces such a field whole. To leave a part of it to someone else, we must send their part with ours.

use parrel_manifest::items;
use serde_json::{Map, Value};

use super::{
    compare::{covers, is_empty},
    pattern::Part,
};

/// One place in an object: as it was last declared, and as it is on the cluster.
#[derive(Clone, Copy)]
pub struct Sides<'a> {
    pub earlier: &'a Value,
    pub live: &'a Value,
}

impl Sides<'_> {
    fn field(self, name: &str) -> Self {
        Self { earlier: &self.earlier[name], live: &self.live[name] }
    }
}

/// Adds to `declared` the keys and items that someone has added to what was declared earlier. Where they also
/// removed something they replaced the value rather than added to it, and nothing of theirs is kept.
pub fn keep_additions(declared: &mut Value, sides @ Sides { earlier, live }: Sides) {
    match live {
        Value::Object(fields) if declared.is_object() || declared.is_null() => {
            let mut before = earlier.as_object().into_iter().flatten();
            if before.any(|(name, value)| !fields.contains_key(name) && !covers(value, &Value::Null)) {
                return;
            }
            for (name, value) in fields {
                let mut own = declared.get(name).cloned().unwrap_or_default();
                if earlier.get(name).is_none() && own.is_null() {
                    own = value.clone();
                } else {
                    keep_additions(&mut own, sides.field(name));
                }
                if !own.is_null() {
                    declared[name] = own;
                }
            }
        }
        Value::Array(present) if declared.is_array() || declared.is_null() => {
            if !items(earlier).iter().all(|item| present.iter().any(|live| covers(item, live))) {
                return;
            }
            let is_ours =
                |live: &Value| items(earlier).iter().chain(items(declared)).any(|it| covers(it, live));
            let added: Vec<_> = present.iter().filter(|live| !is_ours(live)).collect();
            if !added.is_empty() {
                *declared = items(declared).iter().chain(added).cloned().collect();
            }
        }
        _ => {}
    }
}

/// Whether `live` has all of `declared`, though with more keys and items.
pub fn includes(live: &Value, declared: &Value) -> bool {
    match declared {
        Value::Object(fields) => fields.iter().all(|(name, field)| includes(&live[name], field)),
        Value::Array(own) => own.iter().all(|item| items(live).iter().any(|live| includes(live, item))),
        _ => covers(declared, live),
    }
}

/// Gives `declared` the live value of each field at `parts` that someone has changed. A field that nobody has
/// changed still follows the manifest.
pub fn keep_ignored(declared: &mut Value, parts: &[Part], sides: Sides) {
    let Some((part, rest)) = parts.split_first() else {
        if sides.earlier != sides.live && !(is_empty(sides.earlier) && is_empty(sides.live)) {
            *declared = sides.live.clone();
        }
        return;
    };
    match (&mut *declared, sides.live) {
        (Value::Object(fields), Value::Object(live)) => keep_in_fields(fields, live, part, rest, sides),
        (Value::Array(_), Value::Array(_)) if *part == Part::Any && rest.is_empty() => {
            keep_ignored(declared, rest, sides);
        }
        (Value::Array(own), Value::Array(live)) => {
            for (index, item) in own.iter_mut().enumerate() {
                if let Some(sides) = counterparts(item, index, sides).filter(|_| part.picks(index, item)) {
                    keep_ignored(item, rest, sides);
                }
            }
            if rest.is_empty() && matches!(part, Part::Key(_)) {
                let is_known = own.iter().chain(items(sides.earlier)).any(|item| part.picks(0, item));
                own.extend(live.iter().filter(|item| !is_known && part.picks(0, item)).cloned());
            }
        }
        _ => {}
    }
}

fn keep_in_fields(
    fields: &mut Map<String, Value>,
    live: &Map<String, Value>,
    part: &Part,
    rest: &[Part],
    sides: Sides,
) {
    let names: Vec<_> = fields.keys().chain(live.keys()).filter(|name| part.names(name)).cloned().collect();
    for name in names {
        let mut own = fields.get(&name).cloned().unwrap_or_default();
        keep_ignored(&mut own, rest, sides.field(&name));
        if own.is_null() {
            fields.remove(&name);
        } else {
            fields.insert(name, own);
        }
    }
}

/// The items that a declared one was and is. A list without keys gives only an item's name and its place to go by.
fn counterparts<'a>(item: &Value, index: usize, sides: Sides<'a>) -> Option<Sides<'a>> {
    let (earlier, live) = (items(sides.earlier), items(sides.live));
    let find = |list: &[Value], first: usize, is_it: &dyn Fn(&Value) -> bool| {
        list.get(first).filter(|it| is_it(it)).map(|_| first).or_else(|| list.iter().position(is_it))
    };
    let is_namesake = |other: &Value| other["name"] == item["name"];
    let before =
        find(earlier, index, &|other| other == item).or_else(|| find(earlier, index, &is_namesake))?;
    Some(Sides { earlier: &earlier[before], live: &live[find(live, before, &is_namesake)?] })
}

#[cfg(test)]
mod tests {
    use parrel_manifest::yaml;

    use super::*;
    use crate::fields::{FieldPath, Pattern};

    fn columns(row: &str) -> Vec<Value> {
        row.split(" | ").map(|cell| yaml::from_str(cell).unwrap()).collect()
    }

    /// Each line: earlier | live | declared | expected.
    const ADDITIONS: &str = "
{a: 1} | {a: 1, hash: x} | {a: 1} | {a: 1, hash: x}
{a: 1, b: 1} | {a: 1, b: 1, hash: x} | {a: 2} | {a: 2, hash: x}
{a: 1} | {a: 9, hash: x} | {a: 1} | {a: 1, hash: x}
{a: 1} | {other: 1} | {a: 1} | {a: 1}
{in: [a]} | {in: [a, theirs]} | {in: [a, b]} | {in: [a, b, theirs]}
{in: [a]} | {in: [a, theirs]} | null | {in: [theirs]}
[{name: a}] | [{name: a, default: 1}, {name: theirs}] | [{name: b}] | [{name: b}, {name: theirs}]
[a] | [theirs] | [b] | [b]
[] | [theirs] | [b] | [b, theirs]
";

    #[test]
    fn what_was_added_is_kept_beside_a_new_declaration() {
        for row in ADDITIONS.trim().lines() {
            let [earlier, live, mut declared, expected] = columns(row).try_into().unwrap();
            keep_additions(&mut declared, Sides { earlier: &earlier, live: &live });
            assert_eq!(declared, expected, "{row}");
        }
    }

    /// Each line: pattern | earlier | live | declared | expected.
    const IGNORED: &str = "
'[*].w' | [{w: 1, p: 1}] | [{w: 5, p: 9}] | [{w: 1, p: 1}] | [{w: 5, p: 1}]
'[*].w' | [{w: 1}, {w: 1}] | [{w: 5}, {w: 1}] | [{w: 2}, {w: 2}] | [{w: 5}, {w: 2}]
'[*].w' | [{w: 1}] | [{}] | [{w: 1}] | [{}]
'[*].w' | [{p: 1}] | [{p: 1, w: 5}] | [{p: 1}] | [{p: 1, w: 5}]
'[*].w' | [{name: a, w: 1}] | [{name: a, w: 5}] | [{name: b, w: 1}, {name: a, w: 2}] | [{name: b, w: 1}, {name: a, w: 5}]
'[*].to[*].w' | [{to: [{w: 1}]}] | [{to: [{w: 5}]}] | [{new: 1}, {to: [{w: 1}]}] | [{new: 1}, {to: [{w: 5}]}]
'[1].w' | [{w: 1}, {w: 1}] | [{w: 5}, {w: 5}] | [{w: 1}, {w: 1}] | [{w: 1}, {w: 5}]
'[name=b]' | [{name: a}] | [{name: a, w: 1}, {name: b}] | [{name: a}] | [{name: a}, {name: b}]
'[*]' | [a] | [b, c] | [a] | [b, c]
hash | {a: 1} | {a: 2, hash: x} | {a: 1} | {a: 1, hash: x}
";

    #[test]
    fn an_ignored_part_follows_the_manifest_until_someone_changes_it() {
        for row in IGNORED.trim().lines() {
            let [pattern, earlier, live, mut declared, expected] = columns(row).try_into().unwrap();
            let pattern: Pattern = serde_json::from_value(pattern).unwrap();
            let parts = pattern.below(&FieldPath::default(), &declared).unwrap();
            keep_ignored(&mut declared, parts, Sides { earlier: &earlier, live: &live });
            assert_eq!(declared, expected, "{row}");
        }
    }
}
