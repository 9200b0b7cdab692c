//! Go's `time.Duration`: a number of nanoseconds.

use std::{rc::Rc, sync::LazyLock};

use crate::{Argument, Element, Failure, FromArgument, Library, Object, Type, Value};

pub const SECOND: i64 = 1_000_000_000;
const MINUTE: i64 = 60 * SECOND;
const HOUR: i64 = 60 * MINUTE;
const DAY: i64 = 24 * HOUR;

#[derive(Clone, Copy)]
pub struct Duration(pub i64);

impl Object for Duration {
    fn of_type(&self) -> &'static Type {
        &Type { name: "time.Duration", element: Element::Any, methods: Some(methods) }
    }

    fn text(&self) -> Option<String> {
        Some(text(self.0))
    }

    fn integer(&self) -> Option<i64> {
        Some(self.0)
    }
}

/// A number converts only where it is written out.
impl FromArgument for Duration {
    fn convert(argument: Argument) -> Result<Self, Failure> {
        if argument.is_literal {
            return i64::convert(argument).map(Self);
        }
        argument.value.downcast().map(|own: Rc<Self>| *own).ok_or_else(|| argument.mismatch("time.Duration"))
    }
}

#[allow(clippy::cast_precision_loss, reason = "as in Go")]
fn methods() -> &'static Library {
    static METHODS: LazyLock<Library> = LazyLock::new(|| {
        let mut methods = Library::default();
        for (name, unit) in [("Hours", HOUR), ("Minutes", MINUTE), ("Seconds", SECOND)] {
            methods.add(name, move |Duration(own)| (own / unit) as f64 + (own % unit) as f64 / unit as f64);
        }
        for (name, unit) in [("Milliseconds", 1_000_000), ("Microseconds", 1000), ("Nanoseconds", 1)] {
            methods.add(name, move |Duration(own)| Value::Int64(own / unit));
        }
        methods.add("String", |Duration(own)| text(own));
        methods
    });
    &METHODS
}

/// `time.ParseDuration`
pub fn parse(text: &[u8]) -> Option<i64> {
    let text = std::str::from_utf8(text).ok()?;
    let mut rest = text.strip_prefix(['-', '+']).unwrap_or(text);
    if rest == "0" {
        return Some(0);
    }
    let is_numeric = |c: char| c.is_ascii_digit() || c == '.';
    let mut total = 0_i128;
    loop {
        let (number, after) = rest.split_at(rest.find(|c| !is_numeric(c))?);
        let (unit, after) = after.split_at(after.find(is_numeric).unwrap_or(after.len()));
        let unit = i128::from(match unit {
            "ns" => 1,
            "us" | "µs" | "μs" => 1000,
            "ms" => 1_000_000,
            "s" => SECOND,
            "m" => MINUTE,
            "h" => HOUR,
            _ => return None,
        });
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        if whole.len() + fraction.len() == 0 || fraction.contains('.') {
            return None;
        }
        total += i128::from(format!("0{whole}").parse::<u64>().ok()?) * unit;
        total +=
            fraction.bytes().rev().fold(0, |lower, digit| (lower + i128::from(digit - b'0') * unit) / 10);
        rest = after;
        if rest.is_empty() {
            return (if text.starts_with('-') { -total } else { total }).try_into().ok();
        }
    }
}

/// As `1h2m3.5s`.
pub fn text(nanoseconds: i64) -> String {
    let (sign, size) = (if nanoseconds < 0 { "-" } else { "" }, nanoseconds.unsigned_abs());
    let decimal = |size: u64, places: u32| {
        let (unit, width) = (10_u64.pow(places), places as usize);
        format!("{}.{:0width$}", size / unit, size % unit)
            .trim_end_matches('0')
            .trim_end_matches('.')
            .to_owned()
    };
    let (minutes, seconds) = (size / MINUTE.unsigned_abs(), decimal(size % MINUTE.unsigned_abs(), 9));
    match (size, minutes) {
        (1..1000, _) => format!("{sign}{size}ns"),
        (1000..1_000_000, _) => format!("{sign}{}µs", decimal(size, 3)),
        (1_000_000..1_000_000_000, _) => format!("{sign}{}ms", decimal(size, 6)),
        (_, 0) => format!("{sign}{seconds}s"),
        (_, 1..60) => format!("{sign}{minutes}m{seconds}s"),
        _ => format!("{sign}{}h{}m{seconds}s", minutes / 60, minutes % 60),
    }
}

/// In the largest unit that it exceeds, without its sign.
pub fn rounded(nanoseconds: i64) -> String {
    let size = nanoseconds.saturating_abs();
    let units = [(365 * DAY, "y"), (30 * DAY, "mo"), (DAY, "d"), (HOUR, "h"), (MINUTE, "m"), (SECOND, "s")];
    units
        .iter()
        .find(|(unit, _)| size > *unit)
        .map_or_else(|| "0s".into(), |(unit, name)| format!("{}{name}", size / unit))
}
