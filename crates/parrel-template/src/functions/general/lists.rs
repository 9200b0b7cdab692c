//! Lists. A `must` twin differs from its function only in how Go reports the error.

use std::collections::BTreeSet;

use super::{bytes, convert, reflection::equal};
use crate::{Callable, Element, Failure, Library, List, Render, Rest, Type, Value, value::Walk};

const CHUNKS: &Type = &Type::new("[][]interface {}", Element::Any);

type Transform = fn(&[Value]) -> Result<Value, Failure>;

pub fn add(library: &mut Library) {
    add_as(library, &["list", "tuple"], |Rest(items): Rest<Value>| items);
    add_as(
        library,
        &["append", "push", "mustAppend", "mustPush"],
        |render: &mut Render, list: Value, item: Value| {
            items(render, &list).map(|items| [&*items, &[item]].concat())
        },
    );
    add_as(library, &["prepend", "mustPrepend"], |render: &mut Render, list: Value, item: Value| {
        items(render, &list).map(|items| [&[item], &*items].concat())
    });
    let transforms: [(_, Transform); 7] = [
        (["first", "mustFirst"], |items| Ok(items.first().cloned().unwrap_or(Value::Nil))),
        (["last", "mustLast"], |items| Ok(items.last().cloned().unwrap_or(Value::Nil))),
        (["rest", "mustRest"], |items| Ok(remainder(items.split_first()))),
        (["initial", "mustInitial"], |items| Ok(remainder(items.split_last()))),
        (["reverse", "mustReverse"], |items| Ok(items.iter().rev().cloned().collect::<Vec<_>>().into())),
        (["compact", "mustCompact"], |items| {
            Ok(items.iter().filter(|item| item.is_true()).cloned().collect::<Vec<_>>().into())
        }),
        (["uniq", "mustUniq"], unique),
    ];
    for (names, transform) in transforms {
        add_as(library, &names, move |render: &mut Render, list: Value| transform(&items(render, &list)?));
    }
    add_as(
        library,
        &["without", "mustWithout"],
        |render: &mut Render, list: Value, Rest(unwanted): Rest<Value>| {
            let (mut kept, mut walk) = (Vec::new(), Walk::default());
            for item in items(render, &list)?.iter() {
                if !holds(&unwanted, item, &mut walk)? {
                    kept.push(item.clone());
                }
            }
            Ok::<_, Failure>(kept)
        },
    );
    add_as(library, &["has", "mustHas"], |render: &mut Render, item: Value, list: Value| match list {
        Value::Nil => Ok(false),
        _ => holds(&items(render, &list)?, &item, &mut Walk::default()),
    });
    add_as(
        library,
        &["slice", "mustSlice"],
        |render: &mut Render, list: Value, Rest(bounds): Rest<Value>| slice(render, &list, &bounds),
    );
    add_as(library, &["chunk", "mustChunk"], |render: &mut Render, size: i64, list: Value| {
        let items = items(render, &list)?;
        render.spend_items(items.len())?;
        chunks(&items, size)
    });
    library.add("concat", |render: &mut Render, Rest(lists): Rest<Value>| {
        let mut all = Vec::new();
        for list in &lists {
            let items = items(render, list)?;
            render.afford_items(all.len() + items.len())?;
            all.extend_from_slice(&items);
        }
        Ok::<_, Failure>(if all.is_empty() { List::nil(List::ANY) } else { List::new(List::ANY, all) })
    });
}

pub fn add_as<Shape>(library: &mut Library, names: &[&'static str], function: impl Callable<Shape> + Copy) {
    for name in names {
        library.add(name, function);
    }
}

fn items(render: &Render, list: &Value) -> Result<List, Failure> {
    convert::list(render, list)?
        .ok_or_else(|| Failure::new(format!("expected a list; got {}", list.type_name())))
}

fn remainder(parts: Option<(&Value, &[Value])>) -> Value {
    parts.map_or_else(|| List::nil(List::ANY).into(), |(_, rest)| rest.to_vec().into())
}

fn holds(items: &[Value], wanted: &Value, walk: &mut Walk) -> Result<bool, Failure> {
    for item in items {
        if equal(item, wanted, walk)? {
            return Ok(true);
        }
    }
    Ok(false)
}

fn unique(items: &[Value]) -> Result<Value, Failure> {
    let (mut kept, mut walk) = (Vec::new(), Walk::default());
    // The sets keep the usual lists from taking quadratic time.
    let (mut texts, mut numbers) = (BTreeSet::new(), BTreeSet::new());
    for item in items {
        let is_new = match item {
            Value::Text(text) => texts.insert(text),
            Value::Int(number) => numbers.insert(number),
            _ => !holds(&kept, item, &mut walk)?,
        };
        if is_new {
            kept.push(item.clone());
        }
    }
    Ok(kept.into())
}

fn slice(render: &Render, list: &Value, bounds: &[Value]) -> Result<Value, Failure> {
    let bound = |index: usize| bounds.get(index).map(|bound| bytes::limit(convert::integer(bound)));
    let range = bound(0).unwrap_or(0)..bound(1).or(list.length()).unwrap_or(0);
    let part = match list {
        Value::Bytes(bytes) if !bytes.is_empty() => bytes.get(range).map(|part| Value::Bytes(part.into())),
        _ => match items(render, list)? {
            items if items.is_empty() => Some(Value::Nil),
            items => items.get(range).map(|part| List::new(items.of_type(), part.to_vec()).into()),
        },
    };
    part.ok_or_else(|| Failure::new("slice index out of bounds"))
}

fn chunks(items: &[Value], size: i64) -> Result<List, Failure> {
    let length = bytes::limit(size.saturating_abs());
    // Sprig's arithmetic lets a few negative sizes through.
    let chunks = match items.len() {
        _ if size > 0 => items.chunks(length).map(|chunk| chunk.to_vec().into()).collect(),
        1 if size < -1 => vec![items.to_vec().into()],
        count @ 2.. if count - 1 <= length => Vec::new(),
        _ => return Err(Failure::new("the size is not positive")),
    };
    Ok(List::new(CHUNKS, chunks))
}
