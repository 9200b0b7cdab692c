//! Numbers as Go reads and prints them.

use std::fmt::{Display, LowerExp};
use std::str::FromStr;

use serde_json::Number;

/// An integer in the range of `i64` or `u64`, with Go's prefixes: `0x`, `0o`, `0b`, and `0` for octal.
pub(super) fn parse_integer(text: &str) -> Option<Number> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.as_bytes() {
        // go-yaml takes a sign after this one prefix.
        [b'0', b'b', b'+' | b'-', ..] => {
            return i64::from_str_radix(text.strip_prefix("0b")?, 2).ok().map(Into::into);
        }
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', ..] => (8, unsigned),
        _ => (10, unsigned),
    };
    let magnitude = u64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))?;
    match text.as_bytes().first() {
        Some(b'-') => 0_i64.checked_sub_unsigned(magnitude).map(Into::into),
        Some(b'+') => i64::try_from(magnitude).ok().map(Into::into),
        _ => Some(magnitude.into()),
    }
}

/// A decimal float. One too large for `f64` is not a number.
pub(super) fn parse_float(text: &str) -> Option<f64> {
    text.parse().ok().filter(|float: &f64| float.is_finite())
}

/// A float as Kubernetes ends up holding it: Go's JSON prints a whole one in its shortest digits without
/// a fraction, and that reads back as an integer. Infinity and NaN have no JSON form.
pub(crate) fn from_float(float: f64) -> Option<Number> {
    if float.fract() == 0.0
        && float.abs() < 2e19
        && let Some(integer) = parse_integer(&float.to_string())
    {
        return Some(integer);
    }
    Number::from_f64(float)
}

/// Go's `%g` with the shortest digits: `0.0001` and `100000.5`, but `1e-05` and `1.0000005e+06`.
pub(super) fn format_float<F: Copy + Display + LowerExp + FromStr + PartialEq>(float: F) -> String {
    let shortest = format!("{float:e}");
    let Some((digits, Ok(exponent))) =
        shortest.split_once('e').map(|(digits, rest)| (digits, rest.parse::<i32>()))
    else {
        return shortest.replace("inf", ".inf").replace("NaN", ".nan");
    };
    // Between two equally short forms Go takes the even one, which Rust does only at a stated precision.
    let settle =
        |shortest: String, even: String| if even.parse().ok() == Some(float) { even } else { shortest };
    let decimals = |text: &str| text.split_once('.').map_or(0, |(_, fraction)| fraction.len());
    if (-4..6).contains(&exponent) {
        let shortest = float.to_string();
        let even = format!("{float:.*}", decimals(&shortest));
        return settle(shortest, even);
    }
    let even = format!("{float:.*e}", decimals(digits));
    let settled = settle(shortest, even);
    format!("{}e{exponent:+03}", settled.split('e').next().unwrap_or_default())
}
