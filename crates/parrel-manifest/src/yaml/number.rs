//! Numbers as Go reads and prints them.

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
pub(super) fn format_float(float: impl std::fmt::Display + std::fmt::LowerExp) -> String {
    let scientific = format!("{float:e}");
    let Some((digits, exponent)) = scientific.split_once('e') else {
        return scientific.to_lowercase().replace("inf", ".inf").replace("nan", ".nan");
    };
    match exponent.parse::<i32>() {
        Ok(exponent) if !(-4..6).contains(&exponent) => format!("{digits}e{exponent:+03}"),
        _ => float.to_string(),
    }
}
