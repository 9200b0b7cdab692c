//! Sprig's lenient conversions, in which what is no number is zero.

use std::num::IntErrorKind;

use crate::{Element, Failure, Library, List, Render, Text, Value};

pub fn add(library: &mut Library) {
    library.add("toString", |value: Value| text(&value));
    library.add("toStrings", |render: &mut Render, value: Value| match &value {
        Value::List(list) if list.of_type().name == List::TEXTS.name => Ok(value),
        _ => texts(render, &value).map(Value::from),
    });
    library.add("int", |value: Value| Value::Int(integer(&value)));
    library.add("int64", |value: Value| Value::Int64(integer(&value)));
    library.add("float64", |value: Value| float(&value));
    library.add("atoi", |text: Text| {
        Value::Int(text.lossy().parse::<i64>().unwrap_or_else(|error| match error.kind() {
            IntErrorKind::PosOverflow => i64::MAX,
            IntErrorKind::NegOverflow => i64::MIN,
            _ => 0,
        }))
    });
    library.add("toDecimal", |value: Value| {
        value.text().map(|text| Value::Int64(i64::from_str_radix(&text.lossy(), 8).unwrap_or(0)))
    });
}

/// As `%v` prints it, but bytes are text.
pub fn text(value: &Value) -> Result<Text, Failure> {
    match value {
        Value::Text(text) | Value::Bytes(text) => Ok(text.clone()),
        _ => value.text(),
    }
}

/// The value as a slice, if it is one.
pub fn list(render: &Render, value: &Value) -> Result<Option<List>, Failure> {
    const BYTES: &crate::Type = &crate::Type::new("[]uint8", Element::Any);
    Ok(match value {
        Value::List(list) => Some(list.clone()),
        Value::Bytes(bytes) => {
            render.afford_items(bytes.len())?;
            Some(List::new(BYTES, bytes.iter().copied().map(Value::Byte).collect()))
        }
        _ => None,
    })
}

/// The texts of a slice's elements, or of a single value, without any nil.
pub fn texts(render: &Render, value: &Value) -> Result<Vec<Text>, Failure> {
    let list = list(render, value)?;
    let mut size = 0;
    present(list.as_deref().unwrap_or(std::slice::from_ref(value)))
        .map(|item| {
            let text = text(item)?;
            size += text.len();
            render.afford_bytes(size).map(|()| text)
        })
        .collect()
}

pub fn present(values: &[Value]) -> impl Iterator<Item = &Value> {
    values.iter().filter(|value| !matches!(value, Value::Nil | Value::Missing))
}

#[allow(clippy::cast_possible_truncation, reason = "as Go converts")]
pub fn integer(value: &Value) -> i64 {
    match value {
        // What does not fit gives the least integer, as on amd64.
        Value::Float(number) if number.is_nan() || *number >= 2f64.powi(63) => i64::MIN,
        Value::Float(number) => *number as i64,
        Value::Bool(truth) => (*truth).into(),
        Value::Text(text) => parse_integer(&text.lossy()).unwrap_or(0),
        Value::Object(_) if !matches!(value.type_name(), "time.Month" | "time.Weekday") => 0,
        _ => value.integer().unwrap_or(0),
    }
}

#[allow(clippy::cast_precision_loss, reason = "as Go converts")]
pub fn float(value: &Value) -> f64 {
    match value {
        Value::Float(number) => *number,
        Value::Text(text) => parse_float(&text.lossy().to_ascii_lowercase()).unwrap_or(0.0),
        _ => integer(value) as f64,
    }
}

fn split_sign(text: &str) -> (bool, &str) {
    (text.starts_with('-'), text.strip_prefix(['+', '-']).unwrap_or(text))
}

/// An underscore may stand only between two digits, or after the prefix of a base.
fn without_underscores(text: &str, radix: u32, has_prefix: bool) -> Option<String> {
    let is_digit = |c: char| c.is_digit(radix);
    text.match_indices('_')
        .all(|(at, _)| {
            (text[..at].ends_with(is_digit) || (at == 0 && has_prefix))
                && text[at + 1..].starts_with(is_digit)
        })
        .then(|| text.replace('_', ""))
}

/// A Go literal in any base, which may end in a point and zeros.
fn parse_integer(text: &str) -> Option<i64> {
    let text = match text.rsplit_once('.') {
        Some((whole, zeros)) if !zeros.is_empty() && zeros.bytes().all(|digit| digit == b'0') => whole,
        _ => text,
    };
    let (is_negative, text) = split_sign(text);
    let (radix, digits) = match text.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &text[2..]),
        [b'0', b'o' | b'O', ..] => (8, &text[2..]),
        [b'0', b'b' | b'B', ..] => (2, &text[2..]),
        [b'0', ..] => (8, text),
        _ => (10, text),
    };
    let digits = without_underscores(digits, radix, radix != 10).filter(|digits| !digits.starts_with('+'))?;
    let size = i128::from(u64::from_str_radix(&digits, radix).ok()?);
    (if is_negative { -size } else { size }).try_into().ok()
}

fn parse_float(text: &str) -> Option<f64> {
    let (is_negative, unsigned) = split_sign(text);
    let size = match unsigned {
        "nan" => return (text == unsigned).then_some(f64::NAN),
        "inf" | "infinity" => f64::INFINITY,
        _ if unsigned.starts_with(['+', '-']) => return None,
        _ => match unsigned.strip_prefix("0x") {
            Some(digits) => parse_hexadecimal(&without_underscores(digits, 16, true)?),
            None => without_underscores(unsigned, 10, false)?.parse().ok(),
        }
        .filter(|size| size.is_finite())?,
    };
    Some(if is_negative { -size } else { size })
}

fn parse_hexadecimal(text: &str) -> Option<f64> {
    let (mantissa, exponent) = text.split_once('p')?;
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    if whole.is_empty() && fraction.is_empty() {
        return None;
    }
    let digits = whole
        .chars()
        .chain(fraction.chars())
        .try_fold(0.0, |sum, c| Some(sum * 16.0 + f64::from(c.to_digit(16)?)))?;
    let exponent = exponent.parse::<i32>().ok()?.checked_sub(i32::try_from(fraction.len() * 4).ok()?)?;
    Some(digits * 2f64.powi(exponent / 2) * 2f64.powi(exponent - exponent / 2))
}
