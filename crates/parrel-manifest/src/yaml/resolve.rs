//! The type of a scalar, by go-yaml v2's reading of YAML 1.1.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::{GeneralPurpose, general_purpose};
use serde_json::{Number, Value};

use super::error::Problem;
use super::event::{Scalar, Tag};
use super::number::{format_float, from_float, parse_float, parse_integer};
use super::timestamp::is_timestamp;

/// A scalar with its type.
#[derive(Clone, Debug)]
pub(super) enum Typed<'a> {
    Null,
    Bool(bool),
    Integer(Number),
    Float(f64),
    Text(Cow<'a, str>),
}

impl<'a> Typed<'a> {
    pub fn new(Scalar { text, plain }: Scalar<'a>, tag: Option<Tag>) -> Result<Self, Problem> {
        let Some(tag) = tag else {
            return Ok(plain.then(|| non_text(&text)).flatten().unwrap_or(Self::Text(text)));
        };
        match (tag, non_text(&text)) {
            (Tag::Text | Tag::Merge, _) => Ok(Self::Text(text)),
            (Tag::Timestamp, _) if is_timestamp(&text) => Ok(Self::Text(text)),
            (Tag::Binary, _) => decode_binary(&text).map(|text| Self::Text(text.into())),
            (Tag::Float, Some(Self::Integer(integer))) if integer.is_i64() => {
                integer.as_f64().map(Self::Float).ok_or(Problem::TagMismatch)
            }
            (Tag::Null, Some(typed @ Self::Null))
            | (Tag::Bool, Some(typed @ Self::Bool(_)))
            | (Tag::Int, Some(typed @ Self::Integer(_)))
            | (Tag::Float, Some(typed @ Self::Float(_))) => Ok(typed),
            _ => Err(Problem::TagMismatch),
        }
    }

    pub fn into_value(self) -> Result<Value, Problem> {
        Ok(match self {
            Self::Null => Value::Null,
            Self::Bool(boolean) => boolean.into(),
            Self::Integer(integer) => integer.into(),
            Self::Float(float) => from_float(float).ok_or(Problem::NotFinite)?.into(),
            Self::Text(text) => text.into(),
        })
    }

    /// The string that sigs.k8s.io/yaml makes of a key: `on` gives `true`, and `1.10` gives `1.1`.
    pub fn into_key(self) -> Result<String, Problem> {
        Ok(match self {
            Self::Null => return Err(Problem::NullKey),
            Self::Bool(boolean) => boolean.to_string(),
            Self::Integer(integer) => integer.to_string(),
            #[expect(
                clippy::cast_possible_truncation,
                reason = "Kubernetes prints keys with 32-bit precision"
            )]
            Self::Float(float) => format_float(float as f32),
            Self::Text(text) => text.into_owned(),
        })
    }
}

/// What `text` means without quotes, unless it is a string.
pub(super) fn non_text(text: &str) -> Option<Typed<'static>> {
    match text.as_bytes().first() {
        None => Some(Typed::Null),
        Some(b'0'..=b'9') => number(text),
        Some(b'+' | b'-' | b'.') => keyword(text).or_else(|| number(text)),
        _ if text.len() <= "false".len() => keyword(text),
        _ => None,
    }
}

fn keyword(text: &str) -> Option<Typed<'static>> {
    Some(match text {
        "~" | "null" | "Null" | "NULL" => Typed::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => {
            Typed::Bool(true)
        }
        "n" | "N" | "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => {
            Typed::Bool(false)
        }
        ".inf" | ".Inf" | ".INF" | "+.inf" | "+.Inf" | "+.INF" => Typed::Float(f64::INFINITY),
        "-.inf" | "-.Inf" | "-.INF" => Typed::Float(f64::NEG_INFINITY),
        ".nan" | ".NaN" | ".NAN" => Typed::Float(f64::NAN),
        _ => return None,
    })
}

fn number(text: &str) -> Option<Typed<'static>> {
    let parse =
        |text| parse_integer(text).map(Typed::Integer).or_else(|| parse_float(text).map(Typed::Float));
    if !text.contains('_') {
        return parse(text);
    }
    // Underscores may stand anywhere, except that after a leading point each needs a digit on both sides.
    let digit = |character: char| character.is_ascii_digit();
    let between_digits = |(at, _)| text[..at].ends_with(digit) && text[at + 1..].starts_with(digit);
    if text.starts_with('.') && !text.match_indices('_').all(between_digits) {
        return None;
    }
    parse(&text.replace('_', ""))
}

/// Each byte that is not UTF-8 becomes U+FFFD, as it does in Go's JSON.
fn decode_binary(text: &str) -> Result<String, Problem> {
    const BASE64: GeneralPurpose = GeneralPurpose::new(
        &base64::alphabet::STANDARD,
        general_purpose::PAD.with_decode_allow_trailing_bits(true),
    );
    let bytes = BASE64.decode(text.replace(['\n', '\r'], "")).map_err(|_| Problem::BadBinary)?;
    let mut decoded = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        decoded.push_str(chunk.valid());
        decoded.extend(chunk.invalid().iter().map(|_| char::REPLACEMENT_CHARACTER));
    }
    Ok(decoded)
}
