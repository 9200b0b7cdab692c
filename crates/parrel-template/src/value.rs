//! The values that templates work with. Go's types are kept apart, because templates can tell them apart.

use std::{any::Any, rc::Rc};

use crate::{Failure, Library, List, Map, Text, render::with_stack};

/// Deeper than any honest data. It also ends the walk of a map that holds itself.
pub(crate) const DEEPEST: usize = 200;
/// Shared collections can stand for far more values than they take memory.
pub(crate) const MOST_VISITED: usize = 5_000_000;

/// A Go value.
#[derive(Clone, Default)]
pub enum Value {
    /// No value: the result of a pipeline that gave nil, or the literal `nil`. A field of it is again no value.
    #[default]
    Missing,
    /// A nil in a map or a list, or an absent key. A field of it is an error.
    Nil,
    /// `bool`
    Bool(bool),
    /// `int`, the type of whole literals.
    Int(i64),
    /// `int64`, the type of most arithmetic.
    Int64(i64),
    /// `uint8`, an element of a string.
    Byte(u8),
    /// `float64`, the type of every number in a values file.
    Float(f64),
    /// `string`
    Text(Text),
    /// `[]uint8`
    Bytes(Text),
    /// Any other slice.
    List(List),
    /// A map with string keys.
    Map(Map),
    /// A struct, or a named scalar such as a duration.
    Object(Rc<dyn Object>),
}

/// A Go type of a slice, a map or an object.
pub struct Type {
    /// As `%T` prints it.
    pub name: &'static str,
    /// What it holds, if it is a slice or a map.
    pub element: Element,
    /// Its methods. Each takes the value itself as its first argument.
    pub methods: Option<fn() -> &'static Library>,
}

/// The type of a collection's elements, which decides what an absent key gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Element {
    /// `interface {}`
    Any,
    /// `string`
    Text,
    /// `[]uint8`
    Bytes,
}

impl Type {
    /// A type with no methods.
    pub const fn new(name: &'static str, element: Element) -> Self {
        Self { name, element, methods: None }
    }

    pub(crate) fn zero_element(&self) -> Value {
        match self.element {
            Element::Any => Value::Nil,
            Element::Text => Value::Text(Text::default()),
            Element::Bytes => Value::Bytes(Text::default()),
        }
    }
}

/// A value that Rust code defines.
pub trait Object: Any {
    /// Its Go type. A name that starts with `*` is a pointer's.
    fn of_type(&self) -> &'static Type;

    /// Its exported fields, in their order.
    fn fields(&self) -> Vec<(&'static str, Value)> {
        Vec::new()
    }

    /// One field.
    fn field(&self, name: &str) -> Option<Value> {
        self.fields().into_iter().find_map(|(own, value)| (own == name).then_some(value))
    }

    /// What its `String` method gives, if it has one.
    fn text(&self) -> Option<String> {
        None
    }

    /// The number behind a named integer type, such as `time.Month`.
    fn integer(&self) -> Option<i64> {
        None
    }

    /// What `encoding/json` sees in its place: by default its integer, or a map of its fields.
    fn encoded(&self) -> Value {
        self.integer().map_or_else(|| Map::from_iter(self.fields()).into(), Value::Int64)
    }
}

impl Value {
    /// As Helm reads values: every number is a `float64`.
    pub fn from_json(json: &serde_json::Value) -> Self {
        Self::decode(json, |number| Self::Float(number.as_f64().unwrap_or_default()))
    }

    /// As Kubernetes reads objects: a whole number is an `int64`.
    pub fn from_object_json(json: &serde_json::Value) -> Self {
        Self::decode(json, |number| {
            number.as_i64().map_or_else(|| Self::Float(number.as_f64().unwrap_or_default()), Self::Int64)
        })
    }

    fn decode(json: &serde_json::Value, number: fn(&serde_json::Number) -> Self) -> Self {
        use serde_json::Value as Json;
        match json {
            Json::Null => Self::Nil,
            Json::Bool(truth) => Self::Bool(*truth),
            Json::Number(value) => number(value),
            Json::String(text) => text.as_str().into(),
            Json::Array(items) => {
                items.iter().map(|item| Self::decode(item, number)).collect::<Vec<_>>().into()
            }
            Json::Object(fields) => Self::Map(
                fields.iter().map(|(key, field)| (key.as_str(), Self::decode(field, number))).collect(),
            ),
        }
    }

    /// As `encoding/json` would write it and a reader read it back: a whole float becomes an integer.
    pub fn to_json(&self) -> Result<serde_json::Value, Failure> {
        self.encode(&mut Walk::default())
    }

    fn encode(&self, walk: &mut Walk) -> Result<serde_json::Value, Failure> {
        use serde_json::Value as Json;
        walk.visit(self)?;
        Ok(match self {
            Self::Missing | Self::Nil => Json::Null,
            Self::List(_) | Self::Map(_) if self.is_nil() => Json::Null,
            Self::Bool(truth) => (*truth).into(),
            Self::Int(number) | Self::Int64(number) => (*number).into(),
            Self::Byte(byte) => (*byte).into(),
            Self::Float(number) if !number.is_finite() => {
                return Err(Failure::new(format!("json: unsupported value: {}", self.text()?.lossy())));
            }
            Self::Float(number) => {
                let digits = if number.fract() == 0.0 && number.abs() < 2e19 {
                    number.to_string()
                } else {
                    String::new()
                };
                digits
                    .parse::<i64>()
                    .map(Json::from)
                    .or_else(|_| digits.parse::<u64>().map(Json::from))
                    .unwrap_or_else(|_| (*number).into())
            }
            Self::Text(text) => std::str::from_utf8(text).map_or_else(
                |_| Text::runes(text).map(|(rune, _)| rune).collect::<String>().into(),
                Json::from,
            ),
            Self::Bytes(bytes) => {
                base64::Engine::encode(&base64::engine::general_purpose::STANDARD, &**bytes).into()
            }
            Self::List(items) => walk.within(|walk| items.iter().map(|item| item.encode(walk)).collect())?,
            Self::Map(map) => walk.within(|walk| {
                map.entries().iter().map(|(key, value)| Ok((key.lossy(), value.encode(walk)?))).collect()
            })?,
            Self::Object(object) => walk.within(|walk| object.encoded().encode(walk))?,
        })
    }

    /// What `if` makes of it.
    pub fn is_true(&self) -> bool {
        match self {
            Self::Missing | Self::Nil => false,
            Self::Bool(truth) => *truth,
            Self::Float(number) => *number != 0.0,
            _ => self.length().map_or_else(|| self.integer() != Some(0), |length| length > 0),
        }
    }

    /// Whether it is no value, nil, or a nil slice or map.
    pub fn is_nil(&self) -> bool {
        match self {
            Self::Missing | Self::Nil => true,
            Self::List(list) => list.is_nil(),
            Self::Map(map) => map.is_nil(),
            _ => false,
        }
    }

    /// What `len` gives.
    pub fn length(&self) -> Option<usize> {
        match self {
            Self::Text(bytes) | Self::Bytes(bytes) => Some(bytes.len()),
            Self::List(items) => Some(items.len()),
            Self::Map(map) => Some(map.entries().len()),
            _ => None,
        }
    }

    /// The number, if it is of any integer type.
    pub fn integer(&self) -> Option<i64> {
        match self {
            Self::Int(number) | Self::Int64(number) => Some(*number),
            Self::Byte(byte) => Some((*byte).into()),
            Self::Object(object) => object.integer(),
            _ => None,
        }
    }

    /// The object, if it is a `T`.
    pub fn downcast<T: Object>(&self) -> Option<Rc<T>> {
        let Self::Object(object) = self else { return None };
        (object.clone() as Rc<dyn Any>).downcast().ok()
    }

    /// As `%T` prints it.
    pub fn type_name(&self) -> &'static str {
        match self {
            Self::Missing | Self::Nil => "<nil>",
            Self::Bool(_) => "bool",
            Self::Int(_) => "int",
            Self::Int64(_) => "int64",
            Self::Byte(_) => "uint8",
            Self::Float(_) => "float64",
            Self::Text(_) => "string",
            Self::Bytes(_) => "[]uint8",
            Self::List(list) => list.of_type().name,
            Self::Map(map) => map.of_type().name,
            Self::Object(object) => object.of_type().name,
        }
    }

    /// As `%v` prints it.
    pub fn text(&self) -> Result<Text, Failure> {
        match self {
            Self::Text(text) => Ok(text.clone()),
            other => crate::format::print(std::slice::from_ref(other)).map(Into::into),
        }
    }

    /// As it is once it has been put in a collection.
    pub fn into_element(self) -> Self {
        if matches!(self, Self::Missing) { Self::Nil } else { self }
    }
}

/// Bounds a walk over a value, which may hold itself or share its parts many times over.
#[derive(Default)]
pub(crate) struct Walk {
    depth: usize,
    visited: usize,
}

impl Walk {
    pub fn visit(&mut self, value: &Value) -> Result<(), Failure> {
        parrel_memory::check();
        self.visited +=
            1 + if let Value::Text(bytes) | Value::Bytes(bytes) = value { bytes.len() / 16 } else { 0 };
        if self.visited > MOST_VISITED {
            return Err(Failure::limit(format!(
                "a value has more than the limit of {MOST_VISITED} parts, where 16 bytes of text count as one"
            )));
        }
        Ok(())
    }

    pub fn within<T>(&mut self, inside: impl FnOnce(&mut Self) -> Result<T, Failure>) -> Result<T, Failure> {
        if self.depth == DEEPEST {
            return Err(Failure::limit(format!(
                "a value is nested more than {DEEPEST} deep, or holds itself"
            )));
        }
        parrel_memory::check();
        self.depth += 1;
        let outcome = with_stack(|| inside(self));
        self.depth -= 1;
        outcome
    }
}

macro_rules! value_from {
    ($($from:ty => $convert:expr,)*) => {$(
        impl From<$from> for Value {
            fn from(value: $from) -> Self {
                $convert(value)
            }
        }
    )*};
}

value_from! {
    bool => Self::Bool,
    f64 => Self::Float,
    Text => Self::Text,
    List => Self::List,
    Map => Self::Map,
    &str => |text: &str| Self::Text(text.into()),
    String => |text: String| Self::Text(text.into()),
    Vec<u8> => |bytes: Vec<u8>| Self::Text(bytes.into()),
    usize => |number: usize| Self::Int(number.try_into().unwrap_or(i64::MAX)),
    Vec<Value> => |items: Vec<Value>| Self::List(List::new(List::ANY, items.into_iter().map(Self::into_element).collect())),
    Vec<Text> => |items: Vec<Text>| Self::List(List::new(List::TEXTS, items.into_iter().map(Self::Text).collect())),
}
