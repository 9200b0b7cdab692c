//! What a value is: its type, whether it is empty, and whether it equals another.

use std::rc::Rc;

use crate::{Failure, Library, Rest, Text, Value, value::Walk};

pub fn add(library: &mut Library) {
    library.add("default", |fallback: Value, Rest(given): Rest<Value>| {
        given.into_iter().next().filter(Value::is_true).unwrap_or(fallback)
    });
    library.add("empty", |value: Value| !value.is_true());
    library.add("coalesce", |Rest(values): Rest<Value>| {
        values.into_iter().find(Value::is_true).unwrap_or(Value::Nil)
    });
    library.add("all", |Rest(values): Rest<Value>| values.iter().all(Value::is_true));
    library.add("any", |Rest(values): Rest<Value>| values.iter().any(Value::is_true));
    library.add("ternary", |yes: Value, no: Value, condition: bool| if condition { yes } else { no });
    library.add("typeOf", |value: Value| value.type_name());
    library.add("typeIs", |name: Text, value: Value| *name == *value.type_name().as_bytes());
    library.add("typeIsLike", |name: Text, value: Value| {
        let own = value.type_name().as_bytes();
        own == &*name || own.strip_prefix(b"*") == Some(&name)
    });
    library.add("kindOf", |value: Value| kind(&value));
    library.add("kindIs", |name: Text, value: Value| *name == *kind(&value).as_bytes());
    library.add("deepEqual", |left: Value, right: Value| equal(&left, &right, &mut Walk::default()));
}

fn kind(value: &Value) -> &'static str {
    match value {
        Value::Missing | Value::Nil => "invalid",
        Value::List(_) | Value::Bytes(_) => "slice",
        Value::Map(_) => "map",
        Value::Object(object) => match value.type_name() {
            name if name.starts_with('*') => "ptr",
            "time.Duration" => "int64",
            _ if object.integer().is_some() => "int",
            _ => "struct",
        },
        _ => value.type_name(),
    }
}

/// `reflect.DeepEqual`: values of two types are never equal.
#[allow(clippy::float_cmp, reason = "as Go compares")]
pub fn equal(left: &Value, right: &Value, walk: &mut Walk) -> Result<bool, Failure> {
    walk.visit(left)?;
    if left.type_name() != right.type_name()
        || left.is_nil() != right.is_nil()
        || left.length() != right.length()
    {
        return Ok(false);
    }
    match (left, right) {
        (Value::Bool(left), Value::Bool(right)) => Ok(left == right),
        (Value::Float(left), Value::Float(right)) => Ok(left == right),
        (Value::Text(left), Value::Text(right)) | (Value::Bytes(left), Value::Bytes(right)) => {
            Ok(left == right)
        }
        (Value::List(left), Value::List(right)) => {
            Ok(left.as_ptr() == right.as_ptr() || all_equal(left.iter().zip(right.iter()), walk)?)
        }
        (Value::Map(left), Value::Map(right)) if left.is_same(right) => Ok(true),
        (Value::Map(left), Value::Map(right)) => {
            let (left, right) = (left.entries(), right.entries());
            Ok(left.keys().eq(right.keys()) && all_equal(left.values().zip(right.values()), walk)?)
        }
        (Value::Object(left), Value::Object(right)) => Ok(Rc::ptr_eq(left, right)
            || (left.text() == right.text()
                && walk.within(|walk| equal(&left.encoded(), &right.encoded(), walk))?)),
        _ => Ok(left.integer() == right.integer()),
    }
}

fn all_equal<'a>(
    pairs: impl Iterator<Item = (&'a Value, &'a Value)>,
    walk: &mut Walk,
) -> Result<bool, Failure> {
    walk.within(|walk| {
        for (left, right) in pairs {
            if !equal(left, right, walk)? {
                return Ok(false);
            }
        }
        Ok(true)
    })
}
