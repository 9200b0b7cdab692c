//! A Pod may have two list items with one key, and server-side apply refuses the pair. They are made one here, so that
//! the container sees what it would have seen.

use std::{collections::HashSet, ops::Range};

use parrel_manifest::items;
use serde_json::Value;

/// Goes through an object of one of Kubernetes' own kinds.
pub fn merge(value: &mut Value, warnings: &mut Vec<String>) {
    let (container, is_container) = (name(value).to_owned(), value["image"].is_string());
    let is_pod = value["containers"].is_array();
    match value {
        Value::Object(fields) => {
            for (field, value) in fields {
                match (field.as_str(), value) {
                    ("env", Value::Array(variables)) => {
                        warnings.extend(merge_variables(variables).into_iter().map(|name| {
                            format!(
                                "container {container} sets the variable {name} twice; the later one counts"
                            )
                        }));
                    }
                    ("hostAliases", Value::Array(aliases)) => merge_aliases(aliases),
                    ("ports", Value::Array(ports)) if is_container => drop_repeats(ports),
                    ("imagePullSecrets", Value::Array(secrets)) if is_pod => drop_repeats(secrets),
                    (_, value) => merge(value, warnings),
                }
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|item| merge(item, warnings)),
        _ => {}
    }
}

fn name(item: &Value) -> &str {
    item["name"].as_str().unwrap_or_default()
}

fn text(variable: &Value) -> &str {
    variable["value"].as_str().unwrap_or_default()
}

fn drop_repeats(list: &mut Vec<Value>) {
    let mut seen = HashSet::new();
    list.retain(|item| seen.insert(item.to_string()));
}

fn merge_aliases(aliases: &mut Vec<Value>) {
    for alias in std::mem::take(aliases) {
        match aliases.iter_mut().find(|first| first["ip"].is_string() && first["ip"] == alias["ip"]) {
            Some(first) => {
                let both = items(&first["hostnames"]).iter().chain(items(&alias["hostnames"]));
                first["hostnames"] = both.cloned().collect();
            }
            None => aliases.push(alias),
        }
    }
}

/// The kubelet goes down the list, expands each `$(NAME)` from what it has so far, and lets the last of a name win. So
/// an earlier entry matters to those that refer to it, up to and including the next of its name. Returns the names
/// that were repeated.
fn merge_variables(variables: &mut Vec<Value>) -> Vec<String> {
    let (mut repeated, mut index) = (Vec::new(), 0);
    while let Some(first) = variables.get(index).cloned() {
        let own = name(&first);
        let distance = variables[index + 1..].iter().position(|it| !own.is_empty() && name(it) == own);
        let Some(next) = distance.map(|distance| index + 1 + distance) else {
            index += 1;
            continue;
        };
        repeated.push(own.to_owned());
        let refers = |at: &usize| references(text(&variables[*at])).any(|(_, name)| name == own);
        let users: Vec<_> = (index + 1..=next).filter(refers).collect();
        let stays_the_same_until = |end: usize| {
            let is_set_again = |needed: &str| variables[index + 1..end].iter().any(|it| name(it) == needed);
            !references(text(&first)).any(|(_, needed)| is_set_again(needed))
        };
        match users.last().copied() {
            None => drop(variables.remove(index)),
            Some(last) if last < next && variables[next] == first && stays_the_same_until(next) => {
                variables.remove(next);
            }
            Some(last) if can_be_pasted(&first) && stays_the_same_until(last) => {
                for user in &users {
                    substitute(&mut variables[*user], own, text(&first));
                }
                variables.remove(index);
            }
            // Only the kubelet knows the value, so it needs a name of its own.
            Some(_) => {
                let mut unused = (1..=variables.len()).map(|number| format!("{own}_{number}_SHADOWED"));
                let alias =
                    unused.find(|it| variables.iter().all(|other| name(other) != it)).unwrap_or_default();
                for user in &users {
                    substitute(&mut variables[*user], own, &format!("$({alias})"));
                }
                variables[index]["name"] = alias.into();
            }
        }
    }
    repeated
}

/// Whether the value means the same in the middle of another text. Repeated pasting could double it each time, so
/// only a short one is.
fn can_be_pasted(variable: &Value) -> bool {
    const LONGEST: usize = 4096;
    let value = text(variable);
    let rest = &value[references(value).last().map_or(0, |(range, _)| range.end)..];
    let is_literal = variable["valueFrom"].is_null() && !variable["value"].is_number();
    is_literal && !rest.contains('$') && value.len() <= LONGEST
}

fn substitute(variable: &mut Value, name: &str, replacement: &str) {
    let mut value = text(variable).to_owned();
    let places: Vec<_> = references(&value).filter(|(_, it)| *it == name).map(|(range, _)| range).collect();
    for range in places.into_iter().rev() {
        value.replace_range(range, replacement);
    }
    variable["value"] = value.into();
}

/// Each `$(NAME)` with its place. `$$` is a plain `$`, and begins none.
fn references(value: &str) -> impl Iterator<Item = (Range<usize>, &str)> {
    let mut from = 0;
    std::iter::from_fn(move || {
        loop {
            let start = from + value.get(from..)?.find('$')?;
            let rest = &value[start + 1..];
            from = start + 1 + usize::from(rest.starts_with('$'));
            if let Some((name, _)) = rest.strip_prefix('(').and_then(|it| it.split_once(')')) {
                from = start + name.len() + "$()".len();
                return Some((start..from, name));
            }
        }
    })
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use serde_json::json;

    use super::*;

    /// `A=b` is a value, and `A<b` comes from the Secret `b`.
    fn variables(list: &str) -> Vec<Value> {
        let variable = |entry: &str| match entry.split_once('=') {
            Some((name, value)) => json!({"name": name, "value": value}),
            None => json!({"name": entry[..1], "valueFrom": entry[2..]}),
        };
        list.split(", ").map(variable).collect()
    }

    #[test]
    fn an_earlier_variable_still_reaches_those_that_refer_to_it() {
        let rows = [
            ("A=1, B=x, A=2", "B=x, A=2"),
            ("HOST=db, URL=$(HOST), HOST=db", "HOST=db, URL=$(HOST)"),
            ("OPTS=-a, OPTS=$(OPTS) -b", "OPTS=-a -b"),
            ("A=1, B=$(A)$$(A), A=2, C=$(A)", "B=1$$(A), A=2, C=$(A)"),
            ("A=$(A) x, A=$(A) y, A=$(A) z", "A=$(A) x y z"),
            ("A<s, B=$(A), A<s", "A<s, B=$(A)"),
        ];
        for (given, expected) in rows {
            let mut merged = variables(given);
            merge_variables(&mut merged);
            assert_eq!(merged, variables(expected), "{given}");
        }
    }

    /// What the container sees. `A` is also set by `envFrom`.
    fn environment(variables: &[Value]) -> BTreeMap<String, String> {
        let pattern = regex::Regex::new(r"\$\$|\$\(([^)]*)\)").unwrap();
        let mut seen = BTreeMap::from([("A".to_owned(), "inherited".to_owned())]);
        for variable in variables {
            let expanded = pattern.replace_all(text(variable), |found: &regex::Captures| {
                found.get(1).map_or("$", |it| seen.get(it.as_str()).map_or(&found[0], |it| it)).to_owned()
            });
            let value = variable["valueFrom"].as_str().map_or(expanded.into_owned(), String::from);
            seen.insert(name(variable).into(), value);
        }
        seen.retain(|name, _| !name.ends_with("_SHADOWED"));
        seen
    }

    #[test]
    fn the_container_sees_the_same_whatever_is_repeated() {
        let mut dice = fastrand::Rng::with_seed(19);
        let pieces = ["$(A)", "$(B)", "$(C)", "$$", "$", "(A)", "$(", "x", "é"];
        for _ in 0..5000 {
            let entry = |_| {
                let name = ["A", "B", "C"][dice.usize(..3)];
                let value: String = (0..dice.u8(..4)).map(|_| pieces[dice.usize(..pieces.len())]).collect();
                if dice.u8(..5) == 0 {
                    format!("{name}<s{}", dice.u8(..2))
                } else {
                    format!("{name}={value}")
                }
            };
            let list = (0..6).map(entry).collect::<Vec<_>>().join(", ");
            let (given, mut merged) = (variables(&list), variables(&list));
            merge_variables(&mut merged);
            assert_eq!(merged.iter().map(name).collect::<HashSet<_>>().len(), merged.len(), "{list}");
            assert_eq!(environment(&merged), environment(&given), "{list}");
        }
    }

    #[test]
    fn other_repeated_items_become_one() {
        let port = json!({"containerPort": 80});
        let mut pod = json!({
            "containers": [{"image": "a", "ports": [port, port]}],
            "imagePullSecrets": [{"name": "a"}, {"name": "a"}],
            "hostAliases": [{"ip": "::1", "hostnames": ["a"]}, {"ip": "::1", "hostnames": ["b"]}],
        });
        merge(&mut pod, &mut Vec::new());
        let expected = json!({
            "containers": [{"image": "a", "ports": [port]}],
            "imagePullSecrets": [{"name": "a"}],
            "hostAliases": [{"ip": "::1", "hostnames": ["a", "b"]}],
        });
        assert_eq!(pod, expected);
    }
}
