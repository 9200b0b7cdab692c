//! The functions that Go itself gives a template. `and` and `or` are in the evaluator, since they skip arguments.

use std::{cmp::Ordering, rc::Rc};

use crate::{Failure, Library, List, Rest, Text, Value, format};

pub fn add(library: &mut Library) {
    library.add("not", |value: Value| !value.is_true());
    library.add("len", |value: Value| value.length().ok_or_else(|| wrong_type("it has no length", &value)));
    library.add("index", |value: Value, keys: Rest<Value>| match value {
        Value::Nil => Err(Failure::new("what is indexed is not set")),
        _ => keys.0.iter().try_fold(value, |value, key| index(&value, key)),
    });
    library.add("slice", |value: Value, bounds: Rest<Value>| slice(&value, &bounds.0));
    library
        .add("call", |value: Value, _: Rest<Value>| Err::<Value, _>(wrong_type("it is no function", &value)));

    library.add("eq", |value: Value, others: Rest<Value>| {
        if others.0.is_empty() {
            return Err(Failure::new("missing argument for comparison"));
        }
        others
            .0
            .iter()
            .map(|other| equal(&value, other))
            .find(|outcome| *outcome != Ok(false))
            .unwrap_or(Ok(false))
    });
    library.add("ne", |a: Value, b: Value| equal(&a, &b).map(|equal| !equal));
    library.add("lt", |a: Value, b: Value| order(&a, &b).map(|order| order.is_some_and(Ordering::is_lt)));
    library.add("le", |a: Value, b: Value| order(&a, &b).map(|order| order.is_some_and(Ordering::is_le)));
    library.add("gt", |a: Value, b: Value| order(&a, &b).map(|order| order.is_none_or(Ordering::is_gt)));
    library.add("ge", |a: Value, b: Value| order(&a, &b).map(|order| order.is_none_or(Ordering::is_ge)));

    library.add("print", |values: Rest<Value>| format::print(&values.0));
    library.add("println", |values: Rest<Value>| format::println(&values.0));
    library.add("printf", |pattern: Text, values: Rest<Value>| format::printf(&pattern, &values.0));
    library.add("html", |values: Rest<Value>| escape(values.0, html));
    library.add("js", |values: Rest<Value>| escape(values.0, javascript));
    library.add("urlquery", |values: Rest<Value>| escape(values.0, query));
}

fn wrong_type(cause: &str, value: &Value) -> Failure {
    match value {
        Value::Nil => Failure::new("the value is not set"),
        _ => Failure::new(format!("the value is of type {}, so {cause}", value.type_name())),
    }
}

fn position(key: &Value, end: usize) -> Result<usize, Failure> {
    let number = key.integer().ok_or_else(|| wrong_type("it is no position in a list", key))?;
    usize::try_from(number)
        .ok()
        .filter(|position| *position < end)
        .ok_or_else(|| Failure::new(format!("index out of range: {number}")))
}

fn index(value: &Value, key: &Value) -> Result<Value, Failure> {
    match (value, key) {
        (Value::Text(bytes) | Value::Bytes(bytes), _) => Ok(Value::Byte(bytes[position(key, bytes.len())?])),
        (Value::List(items), _) => Ok(items[position(key, items.len())?].clone()),
        (Value::Map(map), Value::Text(key)) => {
            Ok(map.get(key).unwrap_or_else(|| map.of_type().zero_element()))
        }
        (Value::Map(_), _) => Err(wrong_type("it is no key of a map", key)),
        _ => Err(wrong_type("it can't be indexed", value)),
    }
}

fn slice(value: &Value, bounds: &[Value]) -> Result<Value, Failure> {
    let length = value.length().unwrap_or(0);
    let bounds: Vec<_> = bounds.iter().map(|bound| position(bound, length + 1)).collect::<Result<_, _>>()?;
    if bounds.len() > if matches!(value, Value::Text(_)) { 2 } else { 3 } || !bounds.is_sorted() {
        return Err(Failure::new("too many bounds, or they are out of order"));
    }
    let range = bounds.first().copied().unwrap_or(0)..bounds.get(1).copied().unwrap_or(length);
    match value {
        Value::Text(text) => Ok(Value::Text(text[range].into())),
        Value::Bytes(bytes) => Ok(Value::Bytes(bytes[range].into())),
        Value::List(items) => Ok(List::new(items.of_type(), items[range].to_vec()).into()),
        _ => Err(wrong_type("it can't be sliced", value)),
    }
}

fn incompatible(a: &Value, b: &Value) -> Failure {
    Failure::new(format!("incompatible types for comparison: {} and {}", a.type_name(), b.type_name()))
}

/// Nothing where a NaN leaves them unordered.
fn order(a: &Value, b: &Value) -> Result<Option<Ordering>, Failure> {
    match (a, b, a.integer().zip(b.integer())) {
        (.., Some((a, b))) => Ok(Some(a.cmp(&b))),
        (Value::Float(a), Value::Float(b), _) => Ok(a.partial_cmp(b)),
        (Value::Text(a), Value::Text(b), _) => Ok(Some(a.cmp(b))),
        _ => Err(incompatible(a, b)),
    }
}

fn equal(a: &Value, b: &Value) -> Result<bool, Failure> {
    match (a, b) {
        (Value::Nil, other) | (other, Value::Nil) => Ok(other.is_nil()),
        (Value::Bool(a), Value::Bool(b)) => Ok(a == b),
        (Value::List(_), Value::List(_)) | (Value::Map(_), Value::Map(_)) if a.is_nil() || b.is_nil() => {
            Ok(a.is_nil() == b.is_nil())
        }
        (Value::Object(x), Value::Object(y)) if a.integer().is_none() && b.integer().is_none() => {
            let is_pointer = a.type_name().starts_with('*');
            Ok(Rc::ptr_eq(x, y)
                || (!is_pointer && a.type_name() == b.type_name() && a.text()? == b.text()?))
        }
        _ => order(a, b).map(|order| order == Some(Ordering::Equal)),
    }
}

fn escape(mut values: Vec<Value>, escaped: fn(char, &[u8]) -> Option<String>) -> Result<Vec<u8>, Failure> {
    values
        .iter_mut()
        .filter(|value| matches!(value, Value::Nil))
        .for_each(|value| *value = "<no value>".into());
    let (text, mut output) = (format::print(&values)?, Vec::new());
    for (rune, bytes) in Text::runes(&text) {
        output.extend_from_slice(escaped(rune, bytes).as_ref().map_or(bytes, String::as_bytes));
    }
    Ok(output)
}

fn html(rune: char, _: &[u8]) -> Option<String> {
    let entities =
        [('"', "&#34;"), ('\'', "&#39;"), ('&', "&amp;"), ('<', "&lt;"), ('>', "&gt;"), ('\0', "\u{fffd}")];
    entities.iter().find(|(plain, _)| *plain == rune).map(|(_, entity)| (*entity).into())
}

fn javascript(rune: char, _: &[u8]) -> Option<String> {
    match rune {
        '\\' | '\'' | '"' => Some(format!("\\{rune}")),
        _ if "<>&=".contains(rune) || (rune != '\x7f' && !format::is_printable(rune)) => {
            Some(format!("\\u{:04X}", u32::from(rune)))
        }
        _ => None,
    }
}

fn query(rune: char, bytes: &[u8]) -> Option<String> {
    match rune {
        ' ' => Some("+".into()),
        _ if rune.is_ascii_alphanumeric() || "-_.~".contains(rune) => None,
        _ => Some(bytes.iter().map(|byte| format!("%{byte:02X}")).collect::<Vec<_>>().concat()),
    }
}
