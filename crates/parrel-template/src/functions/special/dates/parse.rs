//! Reads a time by a layout, as Go's `time.Parse` does.

use std::ops::RangeInclusive;

use super::{
    Civil, Time,
    layout::{MONTHS, Piece, WEEKDAYS, pieces},
};

#[derive(Default)]
struct Reader<'a> {
    rest: &'a [u8],
    civil: Civil,
    month: Option<i64>,
    day: Option<i64>,
    year_day: Option<i64>,
    is_afternoon: Option<bool>,
    is_utc: bool,
    offset: Option<i64>,
    zone: String,
}

pub fn parse(layout: &[u8], text: &[u8]) -> Option<Time> {
    let mut reader = Reader { rest: text, ..Reader::default() };
    let mut pieces = pieces(layout).peekable();
    while let Some(piece) = pieces.next() {
        match piece {
            Piece::Literal(b' ') => {
                while pieces.next_if(|piece| matches!(piece, Piece::Literal(b' '))).is_some() {}
                (reader.rest.is_empty() || reader.take(" ")).then_some(())?;
                while reader.take(" ") {}
            }
            Piece::Literal(byte) => reader.rest = reader.rest.strip_prefix(&[byte])?,
            Piece::Fraction { trimmed: true, .. } => reader.any_fraction(),
            Piece::Fraction { digits, .. } => reader.fraction(digits)?,
            Piece::Field(field) => {
                reader.field(field)?;
                // Seconds may have a fraction that the layout does not show.
                let next = || pieces.clone().find(|piece| !matches!(piece, Piece::Literal(_)));
                if matches!(field, "5" | "05") && !matches!(next(), Some(Piece::Fraction { .. })) {
                    reader.any_fraction();
                }
            }
        }
    }
    reader.finish()
}

fn count(bytes: &[u8], test: fn(&u8) -> bool) -> usize {
    bytes.iter().take_while(|byte| test(byte)).count()
}

fn decimal<'a>(digits: impl IntoIterator<Item = &'a u8>) -> i64 {
    digits
        .into_iter()
        .fold(0, |number: i64, digit| number.saturating_mul(10).saturating_add((digit - b'0').into()))
}

impl Reader<'_> {
    fn take(&mut self, text: &str) -> bool {
        self.rest.strip_prefix(text.as_bytes()).map(|rest| self.rest = rest).is_some()
    }

    fn number(&mut self, digits: RangeInclusive<usize>, allowed: RangeInclusive<i64>) -> Option<i64> {
        let length = count(&self.rest[..self.rest.len().min(*digits.end())], u8::is_ascii_digit);
        Some(decimal(self.rest.split_off(..length)?))
            .filter(|number| digits.contains(&length) && allowed.contains(number))
    }

    fn name(&mut self, names: &[&str], is_short: bool) -> Option<i64> {
        names.iter().zip(1..).find_map(|(name, number)| {
            let name = if is_short { &name[..3] } else { name };
            let (head, rest) = self.rest.split_at_checked(name.len())?;
            head.eq_ignore_ascii_case(name.as_bytes()).then(|| self.rest = rest).map(|()| number)
        })
    }

    fn fraction(&mut self, digits: usize) -> Option<()> {
        let [b'.' | b',', digits @ ..] = self.rest.split_off(..=digits)? else { return None };
        digits
            .iter()
            .all(u8::is_ascii_digit)
            .then(|| self.civil.nanosecond = decimal(digits.iter().chain(&[b'0'; 9]).take(9)))
    }

    fn any_fraction(&mut self) {
        if let [b'.' | b',', b'0'..=b'9', ..] = self.rest {
            self.fraction(count(&self.rest[1..], u8::is_ascii_digit));
        }
    }

    fn field(&mut self, field: &str) -> Option<()> {
        let digits = if field.starts_with('0') { 2..=2 } else { 1..=2 };
        for _ in field.matches('_') {
            self.take(" ");
        }
        match field {
            "January" | "Jan" => self.month = Some(self.name(&MONTHS, field.len() == 3)?),
            "Monday" | "Mon" => _ = self.name(&WEEKDAYS, field.len() == 3)?,
            "MST" => self.zone()?,
            "PM" | "pm" => {
                let morning = if field == "PM" { "AM" } else { "am" };
                self.is_afternoon = Some([field, morning].into_iter().find(|half| self.take(half))? == field);
            }
            "2006" => self.civil.year = self.number(4..=4, 0..=9999)?,
            "06" => {
                let year: i64 = std::str::from_utf8(self.rest.split_off(..2)?).ok()?.parse().ok()?;
                self.civil.year = year + if year < 69 { 2000 } else { 1900 };
            }
            "1" | "01" => self.month = Some(self.number(digits, 1..=12)?),
            "2" | "02" | "_2" => self.day = Some(self.number(digits, 0..=99)?),
            "002" => self.year_day = Some(self.number(3..=3, 0..=999)?),
            "__2" => self.year_day = Some(self.number(1..=3, 0..=999)?),
            "15" => self.civil.hour = self.number(digits, 0..=23)?,
            "3" | "03" => self.civil.hour = self.number(digits, 0..=12)?,
            "4" | "04" => self.civil.minute = self.number(digits, 0..=59)?,
            "5" | "05" => self.civil.second = self.number(digits, 0..=59)?,
            _ if field.starts_with('Z') && self.take("Z") => self.is_utc = true,
            _ => self.offset = Some(self.offset(field)?),
        }
        Some(())
    }

    fn offset(&mut self, field: &str) -> Option<i64> {
        let sign = if self.take("-") { -1 } else { self.take("+").then_some(1)? };
        let mut seconds = self.number(2..=2, 0..=24)? * 3600;
        for unit in [60, 1].into_iter().take(field.matches("00").count()) {
            (!field.contains(':') || self.take(":")).then_some(())?;
            seconds += self.number(2..=2, 0..=60)? * unit;
        }
        Some(sign * seconds)
    }

    /// Anything that looks like an abbreviation is one.
    fn zone(&mut self) -> Option<()> {
        if self.take("UTC") {
            self.is_utc = true;
            return Some(());
        }
        let signed_hours = |text: &[u8]| {
            let [b'+' | b'-', rest @ ..] = text else { return None };
            let digits = count(rest, u8::is_ascii_digit);
            (digits > 0 && decimal(&rest[..digits]) <= 23).then_some(digits + 1)
        };
        let length = match (self.rest, count(self.rest, u8::is_ascii_uppercase)) {
            ([] | [_] | [_, _], _) => return None,
            ([b'G', b'M', b'T', rest @ ..], _) => 3 + signed_hours(rest).unwrap_or(0),
            (rest, _) if [b"ChST", b"MeST"].iter().any(|name| rest.starts_with(*name)) => 4,
            (rest, length @ 3..=5)
                if length == 3 || rest[length - 1] == b'T' || &rest[..length] == b"WITA" =>
            {
                length
            }
            (rest, _) => signed_hours(rest)?,
        };
        self.zone = String::from_utf8_lossy(self.rest.split_off(..length)?).into();
        Some(())
    }

    fn finish(self) -> Option<Time> {
        let mut civil = Civil { month: self.month.unwrap_or(1), day: self.day.unwrap_or(1), ..self.civil };
        match (self.is_afternoon, civil.hour) {
            (Some(true), ..12) => civil.hour += 12,
            (Some(false), 12) => civil.hour = 0,
            _ => {}
        }
        if let Some(day) = self.year_day {
            civil = Civil { month: 1, day, ..civil };
        }
        let carried = civil.at(0, "").civil();
        let is_real = carried.year == civil.year
            && self.month.is_none_or(|month| month == carried.month)
            && self.day.is_none_or(|day| day == carried.day);
        (is_real && self.rest.is_empty()).then(|| match (self.is_utc, self.offset, self.zone.as_str()) {
            (true, ..) | (_, None | Some(0), "") => civil.at(0, "UTC"),
            (_, Some(offset), zone) => civil.at(offset, zone),
            // Go shows the offset of `GMT+3`, but does not apply it.
            (_, None, zone) => {
                let hours = zone.strip_prefix("GMT").and_then(|hours| hours.parse().ok()).unwrap_or(0);
                Time { offset: hours * 3600, ..civil.at(0, zone) }
            }
        })
    }
}
