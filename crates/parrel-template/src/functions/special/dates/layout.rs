//! Go's layouts, which show how `Mon Jan 2 15:04:05 MST 2006` would be written.

use super::Time;

pub const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
pub const WEEKDAYS: [&str; 7] =
    ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];

/// Each comes before those that it starts with.
const FIELDS: [&str; 33] = [
    "January",
    "Jan",
    "Monday",
    "Mon",
    "MST",
    "01",
    "02",
    "03",
    "04",
    "05",
    "06",
    "002",
    "15",
    "1",
    "2006",
    "2",
    "_2",
    "__2",
    "3",
    "4",
    "5",
    "PM",
    "pm",
    "-070000",
    "-07:00:00",
    "-0700",
    "-07:00",
    "-07",
    "Z070000",
    "Z07:00:00",
    "Z0700",
    "Z07:00",
    "Z07",
];

#[derive(Clone, Copy)]
pub enum Piece {
    Literal(u8),
    /// As the layout spells it.
    Field(&'static str),
    /// Of a second. If it is `trimmed`, zeros at its end are left out.
    Fraction {
        mark: u8,
        digits: usize,
        trimmed: bool,
    },
}

pub fn pieces(mut layout: &[u8]) -> impl Iterator<Item = Piece> + Clone {
    std::iter::from_fn(move || {
        let (piece, length) = first_piece(layout)?;
        layout = &layout[length..];
        Some(piece)
    })
}

fn first_piece(layout: &[u8]) -> Option<(Piece, usize)> {
    if let [mark @ (b'.' | b','), digit @ (b'0' | b'9'), ..] = *layout {
        let digits = layout[1..].iter().take_while(|byte| **byte == digit).count();
        if !layout.get(digits + 1).is_some_and(u8::is_ascii_digit) {
            return Some((Piece::Fraction { mark, digits, trimmed: digit == b'9' }, digits + 1));
        }
    }
    let field = FIELDS.into_iter().find(|field| {
        layout.strip_prefix(field.as_bytes()).is_some_and(|rest| match *field {
            "Jan" | "Mon" => !rest.first().is_some_and(u8::is_ascii_lowercase),
            "_2" => !rest.starts_with(b"006"),
            _ => true,
        })
    });
    Some(field.map_or((Piece::Literal(*layout.first()?), 1), |field| (Piece::Field(field), field.len())))
}

pub fn name(names: &[&'static str], index: i64) -> &'static str {
    usize::try_from(index).ok().and_then(|index| names.get(index)).unwrap_or(&names[0])
}

pub fn format(time: &Time, layout: &[u8]) -> Vec<u8> {
    let civil = time.civil();
    let (month, weekday) = (name(&MONTHS, civil.month - 1), name(&WEEKDAYS, civil.weekday()));
    let field = |field: &str| {
        let number = match field {
            "January" => return month.into(),
            "Jan" => return month[..3].into(),
            "Monday" => return weekday.into(),
            "Mon" => return weekday[..3].into(),
            "MST" if time.zone.is_empty() => return offset(time.offset, "-0700"),
            "MST" => return time.zone.clone(),
            "PM" | "pm" if civil.hour >= 12 => return field.into(),
            "PM" => return "AM".into(),
            "pm" => return "am".into(),
            "2006" if civil.year < 0 => return format!("{:05}", civil.year),
            "2006" => civil.year,
            "06" => civil.year.abs() % 100,
            "1" | "01" => civil.month,
            "2" | "02" | "_2" => civil.day,
            "002" | "__2" => civil.year_day(),
            "15" => civil.hour,
            "3" | "03" => (civil.hour + 11) % 12 + 1,
            "4" | "04" => civil.minute,
            "5" | "05" => civil.second,
            _ => return offset(time.offset, field),
        };
        let width = field.len();
        if field.starts_with('_') { format!("{number:width$}") } else { format!("{number:0width$}") }
    };
    let mut text = Vec::new();
    for piece in pieces(layout) {
        match piece {
            Piece::Literal(byte) => text.push(byte),
            Piece::Field(name) => text.extend(field(name).bytes()),
            Piece::Fraction { mark, digits, trimmed } => {
                let all = format!("{:09}", civil.nanosecond);
                let shown = all[..digits.min(9)].trim_end_matches(|digit| trimmed && digit == '0');
                text.extend((!shown.is_empty()).then_some(mark).into_iter().chain(shown.bytes()));
            }
        }
    }
    text
}

fn offset(seconds: i64, field: &str) -> String {
    if seconds == 0 && field.starts_with('Z') {
        return "Z".into();
    }
    let (sign, size) = (if seconds <= -60 { '-' } else { '+' }, seconds.abs());
    let colon = if field.contains(':') { ":" } else { "" };
    let mut text = format!("{sign}{:02}{colon}{:02}{colon}{:02}", size / 3600, size / 60 % 60, size % 60);
    text.truncate(field.len());
    text
}
