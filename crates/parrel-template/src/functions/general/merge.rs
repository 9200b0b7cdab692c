//! `merge` and `mergeOverwrite`. They change their first map, which comes to share parts with the others.

use super::lists::add_as;
use crate::{Element, Failure, Library, Map, Render, Rest, Value, value::Walk};

pub fn add(library: &mut Library) {
    for (names, overwrites) in
        [(["merge", "mustMerge"], false), (["mergeOverwrite", "mustMergeOverwrite"], true)]
    {
        add_as(library, &names, move |render: &mut Render, mut target: Map, Rest(sources): Rest<Map>| {
            for source in &sources {
                if target.is_nil() && !source.is_nil() {
                    target = Map::default();
                }
                merge(render, &target, source, overwrites, &mut Walk::default())?;
            }
            Ok::<_, Failure>(target)
        });
    }
}

/// Without `overwrites`, a value that is empty (`false` and `0` too) counts as absent, and a nil is never taken.
fn merge(
    render: &mut Render,
    target: &Map,
    source: &Map,
    overwrites: bool,
    walk: &mut Walk,
) -> Result<(), Failure> {
    if target.is_same(source) {
        return Ok(());
    }
    // The source may be among the maps that change.
    let keys: Vec<_> = source.entries().keys().cloned().collect();
    for (key, new) in keys.into_iter().filter_map(|key| source.get(&key).map(|new| (key, new))) {
        walk.visit(&new)?;
        let old = target.get(&key);
        let is_vacant = || !old.as_ref().is_some_and(Value::is_true);
        let is_taken = match (&old, &new) {
            (_, Value::Nil) => overwrites,
            (Some(Value::Map(old)), Value::Map(new)) => {
                if !old.is_nil() {
                    walk.within(|walk| merge(render, old, new, overwrites, walk))?;
                }
                is_vacant()
            }
            _ => overwrites || is_vacant(),
        };
        if !is_taken {
            continue;
        }
        let element = target.of_type().element;
        if element != Element::Any && element != source.of_type().element {
            return Err(Failure::new(format!(
                "cannot merge {} into {}",
                source.of_type().name,
                target.of_type().name
            )));
        }
        if old.is_none() {
            render.spend_items(1)?;
        }
        target.insert(key, new);
    }
    Ok(())
}
