//! Go's literals.

use super::Term;
use crate::Text;

pub fn number(written: &str) -> Option<Term> {
    let (is_negative, unsigned) =
        (written.starts_with('-'), written.trim_start_matches(['+', '-']).to_ascii_lowercase());
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x', ..] => (16, &unsigned[2..]),
        [b'0', b'o', ..] => (8, &unsigned[2..]),
        [b'0', b'b', ..] => (2, &unsigned[2..]),
        [b'0', _, ..] if !unsigned.contains(['.', 'e']) => (8, &unsigned[1..]),
        _ => (10, &unsigned[..]),
    };
    // An underscore stands between two digits, or after a prefix.
    let is_digit = |byte: Option<u8>| byte.is_some_and(|byte| char::from(byte).is_digit(radix));
    let mut underscores = digits.match_indices('_').map(|(at, _)| at);
    if !underscores.all(|at| {
        is_digit(digits[at + 1..].bytes().next())
            && (at == 0 && radix != 10 || is_digit(digits[..at].bytes().last()))
    }) {
        return None;
    }
    let digits = digits.replace('_', "");
    if let Ok(magnitude) = u64::from_str_radix(&digits, radix) {
        let whole = i64::try_from(if is_negative { -i128::from(magnitude) } else { magnitude.into() });
        return whole.map(Term::Int).ok().or((!is_negative).then_some(Term::Overflow));
    }
    let magnitude = match radix {
        10 if digits.contains(['.', 'e']) => digits.parse().ok()?,
        16 => hexadecimal_float(&digits)?,
        _ => return None,
    };
    magnitude.is_finite().then_some(Term::Float(if is_negative { -magnitude } else { magnitude }))
}

fn hexadecimal_float(digits: &str) -> Option<f64> {
    let (mantissa, exponent) = digits.split_once('p')?;
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let value = whole
        .chars()
        .chain(fraction.chars())
        .try_fold(0.0, |value, digit| Some(value * 16.0 + f64::from(digit.to_digit(16)?)))?;
    let exponent = exponent.parse::<i32>().ok()?.checked_sub(4 * i32::try_from(fraction.len()).ok()?)?;
    (whole.len() + fraction.len() > 0).then(|| value * 2f64.powi(exponent))
}

/// With its quotes.
pub fn string(written: &[u8]) -> Option<Text> {
    let mut rest = &written[1..written.len() - 1];
    if written[0] == b'`' {
        return Some(rest.iter().copied().filter(|byte| *byte != b'\r').collect::<Vec<_>>().into());
    }
    if !rest.contains(&b'\\') {
        return Some(rest.into());
    }
    let mut bytes = Vec::with_capacity(rest.len());
    while !rest.is_empty() {
        match unit(&mut rest, b'"')? {
            Unit::Byte(byte) => bytes.push(byte),
            Unit::Rune(rune) => bytes.extend_from_slice(rune.encode_utf8(&mut [0; 4]).as_bytes()),
        }
    }
    Some(bytes.into())
}

/// With its quotes.
pub fn character(written: &[u8]) -> Option<i64> {
    let mut rest = &written[1..written.len() - 1];
    let code = match unit(&mut rest, b'\'')? {
        Unit::Byte(byte) => byte.into(),
        Unit::Rune(rune) => u32::from(rune).into(),
    };
    rest.is_empty().then_some(code)
}

enum Unit {
    Byte(u8),
    Rune(char),
}

fn unit(rest: &mut &[u8], quote: u8) -> Option<Unit> {
    let code = |digits: std::ops::Range<usize>, radix| {
        rest.get(digits)?.iter().try_fold(0u32, |code, digit| {
            code.checked_mul(radix)?.checked_add(char::from(*digit).to_digit(radix)?)
        })
    };
    let (unit, length) = match **rest {
        [b'\\', b'x', ..] => (Unit::Byte(code(2..4, 16)?.try_into().ok()?), 4),
        [b'\\', b'0'..=b'7', ..] => (Unit::Byte(code(1..4, 8)?.try_into().ok()?), 4),
        [b'\\', b'u', ..] => (Unit::Rune(char::from_u32(code(2..6, 16)?)?), 6),
        [b'\\', b'U', ..] => (Unit::Rune(char::from_u32(code(2..10, 16)?)?), 10),
        [b'\\', same, ..] if same == quote || same == b'\\' => (Unit::Byte(same), 2),
        [b'\\', letter, ..] => {
            (Unit::Byte(b"\x07\x08\x0c\n\r\t\x0b"[b"abfnrtv".iter().position(|known| *known == letter)?]), 2)
        }
        _ => Text::runes(&rest[..rest.len().min(4)])
            .next()
            .map(|(rune, bytes)| (Unit::Rune(rune), bytes.len()))?,
    };
    *rest = &rest[length..];
    Some(unit)
}
