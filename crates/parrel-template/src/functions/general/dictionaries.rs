//! Reading, making and copying maps. Where Go's order is random, it is that of the keys.

use super::{convert, lists::add_as};
use crate::{Failure, Library, List, Map, Render, Rest, Text, Value, value::Walk};

pub fn add(library: &mut Library) {
    library.add("dict", |render: &mut Render, Rest(values): Rest<Value>| {
        render.spend_items(values.len())?;
        let (mut values, mut entries) = (values.into_iter(), std::collections::BTreeMap::new());
        while let Some(key) = values.next() {
            entries.insert(convert::text(&key)?, values.next().unwrap_or_else(|| "".into()));
        }
        Ok::<_, Failure>(Map::new(Map::ANY, entries))
    });
    library.add("get", |map: Map, key: Text| map.get(&key).unwrap_or_else(|| "".into()));
    library.add("hasKey", |map: Map, key: Text| map.entries().contains_key(&key));
    library.add("set", |render: &mut Render, map: Map, key: Text, value: Value| {
        if map.is_nil() {
            return Err(Failure::new("assignment to entry in nil map"));
        }
        render.spend_items(1)?;
        map.insert(key, value);
        Ok(map)
    });
    library.add("unset", |map: Map, key: Text| {
        map.remove(&key);
        map
    });
    library.add("pluck", |key: Text, Rest(maps): Rest<Map>| {
        maps.iter().filter_map(|map| map.get(&key)).collect::<Vec<_>>()
    });
    library.add("keys", |render: &mut Render, Rest(maps): Rest<Map>| {
        let mut keys = Vec::new();
        for map in &maps {
            render.afford_items(keys.len() + map.entries().len())?;
            keys.extend(map.entries().keys().cloned());
        }
        Ok::<_, Failure>(keys)
    });
    library.add("values", |map: Map| map.entries().values().cloned().collect::<Vec<_>>());
    library.add("pick", |render: &mut Render, map: Map, Rest(keys): Rest<Text>| {
        render.spend_items(keys.len())?;
        Ok::<_, Failure>(
            keys.into_iter().filter_map(|key| map.get(&key).map(|value| (key, value))).collect::<Map>(),
        )
    });
    library.add("omit", |render: &mut Render, map: Map, Rest(keys): Rest<Text>| {
        render.spend_items(map.entries().len())?;
        let mut entries = map.entries().clone();
        for key in &keys {
            entries.remove(key);
        }
        Ok::<_, Failure>(Map::new(Map::ANY, entries))
    });
    library.add("dig", |Rest(arguments): Rest<Value>| dig(&arguments));
    add_as(library, &["deepCopy", "mustDeepCopy"], |render: &mut Render, value: Value| match value {
        Value::Nil => Err(Failure::new("the value is not set")),
        _ => copy(render, &value, &mut Walk::default()),
    });
}

fn dig(arguments: &[Value]) -> Result<Value, Failure> {
    let [keys @ .., fallback, start] = arguments else { return Err(too_few()) };
    if keys.is_empty() {
        return Err(too_few());
    }
    let mut found = Some(start.clone());
    for key in keys {
        let Value::Text(key) = key else {
            return Err(Failure::new(format!("expected a string as a key; got {}", key.type_name())));
        };
        found = match found {
            None => None,
            // A type assertion, which a named map type does not pass.
            Some(Value::Map(map)) if map.of_type().name == Map::ANY.name => map.get(key),
            Some(other) => {
                return Err(Failure::new(format!("expected {}; got {}", Map::ANY.name, other.type_name())));
            }
        };
    }
    Ok(found.unwrap_or_else(|| fallback.clone()))
}

fn too_few() -> Failure {
    Failure::new("expected at least a key, a default and a map")
}

fn copy(render: &mut Render, value: &Value, walk: &mut Walk) -> Result<Value, Failure> {
    walk.visit(value)?;
    match value {
        Value::List(list) if !list.is_nil() => walk.within(|walk| {
            render.spend_items(list.len())?;
            let items = list.iter().map(|item| copy(render, item, walk));
            Ok(List::new(list.of_type(), items.collect::<Result<_, _>>()?).into())
        }),
        Value::Map(map) if !map.is_nil() => walk.within(|walk| {
            let entries = map.entries();
            render.spend_items(entries.len())?;
            let copies = entries.iter().map(|(key, value)| Ok((key.clone(), copy(render, value, walk)?)));
            Ok(Map::new(map.of_type(), copies.collect::<Result<_, Failure>>()?).into())
        }),
        _ => Ok(value.clone()),
    }
}
