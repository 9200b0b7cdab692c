//! Numbers as Go writes them.

use super::{quote, verb::Flags};

pub(super) fn integer(number: i64, verb: char, flags: Flags) -> Option<String> {
    let magnitude = number.unsigned_abs();
    let rune = u32::try_from(number).ok().and_then(char::from_u32);
    let (digits, prefix) = match verb {
        'd' | 'v' => (magnitude.to_string(), ""),
        'b' => (format!("{magnitude:b}"), "0b"),
        'o' | 'O' => (format!("{magnitude:o}"), "0"),
        'x' => (format!("{magnitude:x}"), "0x"),
        'X' => (format!("{magnitude:X}"), "0X"),
        'c' => return Some(rune.unwrap_or(char::REPLACEMENT_CHARACTER).into()),
        'q' => {
            return Some(quote::between(
                '\'',
                rune.unwrap_or(char::REPLACEMENT_CHARACTER).to_string().as_bytes(),
                flags.plus,
            ));
        }
        'U' => {
            let shown = rune
                .filter(|rune| flags.sharp && quote::is_printable(*rune))
                .map(|rune| format!(" '{rune}'"));
            return Some(format!(
                "U+{}{}",
                zero_filled(&format!("{number:X}"), flags.precision.unwrap_or(0).max(4)),
                shown.unwrap_or_default()
            ));
        }
        _ => return None,
    };
    if number == 0 && flags.precision == Some(0) {
        return Some(String::new());
    }
    let sign = sign(number < 0, flags);
    let by_width = if flags.pads_with_zeros() { flags.width.saturating_sub(sign.len()) } else { 0 };
    let digits = zero_filled(&digits, flags.precision.unwrap_or(by_width));
    let prefix = if flags.sharp && !(prefix == "0" && digits.starts_with('0')) { prefix } else { "" };
    Some(format!("{sign}{}{prefix}{digits}", if verb == 'O' { "0o" } else { "" }))
}

fn sign(is_negative: bool, flags: Flags) -> &'static str {
    [(is_negative, "-"), (flags.plus, "+"), (flags.space, " ")]
        .into_iter()
        .find_map(|(applies, sign)| applies.then_some(sign))
        .unwrap_or("")
}

fn zero_filled(digits: &str, width: usize) -> String {
    "0".repeat(width.saturating_sub(digits.len())) + digits
}

pub(super) fn with_verb(number: f64, verb: char, flags: Flags) -> Option<String> {
    let (form, precision) = match verb {
        'v' => ('g', flags.precision),
        'g' | 'G' | 'b' | 'x' | 'X' => (verb, flags.precision),
        'e' | 'E' | 'f' => (verb, flags.precision.or(Some(6))),
        'F' => ('f', flags.precision.or(Some(6))),
        _ => return None,
    };
    if !number.is_finite() {
        let sign = sign(number < 0.0, Flags { plus: flags.plus || (number > 0.0 && !flags.space), ..flags });
        return Some(format!("{sign}{}", if number.is_nan() { "NaN" } else { "Inf" }));
    }
    let (sign, mut digits) = (sign(number.is_sign_negative(), flags), float(number.abs(), form, precision));
    if flags.sharp && verb != 'b' {
        keep_point_and_zeros(&mut digits, if "gGvx".contains(verb) { precision.unwrap_or(6) } else { 0 });
    }
    Some(format!(
        "{sign}{}",
        zero_filled(
            &digits,
            if flags.pads_with_zeros() { flags.width.saturating_sub(sign.len()) } else { 0 }
        )
    ))
}

fn keep_point_and_zeros(number: &mut String, significant: usize) {
    let exponent =
        number.split_off(number.find(['p', 'P']).or_else(|| number.find(['e', 'E'])).unwrap_or(number.len()));
    let has = if number == "0" { 1 } else { number.trim_start_matches(['0', '.']).replace('.', "").len() };
    if !number.contains('.') {
        number.push('.');
    }
    *number += &"0".repeat(significant.saturating_sub(has));
    *number += &exponent;
}

/// `strconv.FormatFloat`. With no precision, the fewest digits that read back the same.
pub fn float(number: f64, form: char, precision: Option<usize>) -> String {
    if !number.is_finite() {
        return with_verb(number, 'v', Flags::default()).unwrap_or_default();
    }
    if number.is_sign_negative() {
        return format!("-{}", float(-number, form, precision));
    }
    // No double has more digits, and Rust's formatting takes no precision above 65,535.
    let (exact, zeros) = (
        precision.map(|precision| precision.min(1100)),
        "0".repeat(precision.unwrap_or(0).saturating_sub(1100)),
    );
    let text = match form.to_ascii_lowercase() {
        'f' => exact.map_or_else(|| number.to_string(), |precision| format!("{number:.precision$}{zeros}")),
        'e' => {
            let (digits, exponent) = decimal(number, exact);
            scientific(&(digits + &zeros), exponent)
        }
        'b' | 'x' => binary(number, form != 'b', exact),
        _ => {
            let (digits, exponent) = decimal(number, exact.map(|precision| precision.saturating_sub(1)));
            let digits = &digits[..digits.trim_end_matches('0').len().max(1)];
            let whole_digits = usize::try_from(exponent + 1).unwrap_or(0);
            if exponent < -4 || whole_digits > precision.map_or(6, |precision| precision.max(1)) {
                scientific(digits, exponent)
            } else {
                float(number, 'f', Some(digits.len().saturating_add_signed(-1 - exponent as isize)))
            }
        }
    };
    if form.is_ascii_uppercase() { text.to_ascii_uppercase() } else { text }
}

/// The significant digits, and the power of ten of the first.
fn decimal(number: f64, after_first: Option<usize>) -> (String, i32) {
    let text =
        after_first.map_or_else(|| format!("{number:e}"), |precision| format!("{number:.precision$e}"));
    let (mantissa, exponent) = text.split_once('e').unwrap_or_default();
    (mantissa.replace('.', ""), exponent.parse().unwrap_or(0))
}

fn scientific(digits: &str, exponent: i32) -> String {
    let (first, rest) = digits.split_at(1);
    format!("{first}{}{rest}e{exponent:+03}", if rest.is_empty() { "" } else { "." })
}

fn binary(number: f64, is_hexadecimal: bool, precision: Option<usize>) -> String {
    let (biased, fraction) =
        (i32::try_from(number.to_bits() >> 52).unwrap_or(0), number.to_bits() & ((1 << 52) - 1));
    let (mantissa, exponent) =
        if biased == 0 { (fraction, -1074) } else { (fraction | 1 << 52, biased - 1075) };
    if !is_hexadecimal {
        return format!("{mantissa}p{exponent:+}");
    }
    let shift = if mantissa == 0 { 0 } else { mantissa.leading_zeros() - 11 };
    let (mut mantissa, mut exponent) =
        (mantissa << shift, if mantissa == 0 { 0 } else { exponent + 52 - shift.cast_signed() });
    if let Some(dropped) = precision.filter(|precision| *precision < 13).map(|precision| 52 - 4 * precision) {
        // To the nearest, and to even from a tie.
        mantissa = (mantissa + (1 << (dropped - 1)) - 1 + ((mantissa >> dropped) & 1)) >> dropped << dropped;
        (mantissa, exponent) =
            if mantissa >> 53 == 1 { (mantissa >> 1, exponent + 1) } else { (mantissa, exponent) };
    }
    let digits = format!("{:013x}", mantissa & ((1 << 52) - 1));
    let digits = digits.trim_end_matches('0');
    let digits = format!("{digits}{}", "0".repeat(precision.unwrap_or(0).saturating_sub(digits.len())));
    format!("0x{}{}{digits}p{exponent:+03}", mantissa >> 52, if digits.is_empty() { "" } else { "." })
}
