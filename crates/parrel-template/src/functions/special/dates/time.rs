//! Go's `time.Time`, whose calendar reaches further than jiff's.

use std::{rc::Rc, sync::LazyLock};

use super::{
    duration::{Duration, SECOND},
    layout::{MONTHS, WEEKDAYS, format, name},
};
use crate::{Element, Library, Object, Text, Type, Value};

const DAY_SECONDS: i64 = 86_400;

#[derive(Clone)]
pub struct Time {
    /// Since 1970.
    pub nanoseconds: i128,
    /// In seconds east of UTC.
    pub offset: i64,
    /// Empty if only the offset is known.
    pub zone: String,
}

/// What a calendar and a clock show.
#[derive(Clone, Copy, Default)]
pub struct Civil {
    pub year: i64,
    pub month: i64,
    pub day: i64,
    pub hour: i64,
    pub minute: i64,
    pub second: i64,
    pub nanosecond: i64,
}

impl Civil {
    /// Since 1970. A month or a day out of its range carries over.
    fn days(&self) -> i128 {
        // Years start in March here, which puts the leap day last.
        let months = i128::from(self.year) * 12 + i128::from(self.month) - 3;
        let (year, month) = (months.div_euclid(12), months.rem_euclid(12));
        let leap_days = year.div_euclid(4) - year.div_euclid(100) + year.div_euclid(400);
        year * 365 + leap_days + (153 * month + 2) / 5 + i128::from(self.day) - 719_469
    }

    pub fn weekday(&self) -> i64 {
        narrow((self.days() + 4).rem_euclid(7))
    }

    pub fn year_day(&self) -> i64 {
        narrow(self.days() - Self { month: 1, day: 0, ..*self }.days())
    }

    pub fn at(&self, offset: i64, zone: &str) -> Time {
        let seconds = self.days() * i128::from(DAY_SECONDS)
            + i128::from(self.hour * 3600 + self.minute * 60 + self.second - offset);
        Time {
            nanoseconds: seconds * i128::from(SECOND) + i128::from(self.nanosecond),
            offset,
            zone: zone.into(),
        }
    }
}

#[allow(clippy::cast_possible_truncation, reason = "Go wraps too")]
fn narrow(number: i128) -> i64 {
    number as i64
}

impl Time {
    pub fn utc(nanoseconds: i128) -> Self {
        Self { nanoseconds, offset: 0, zone: "UTC".into() }
    }

    pub fn zero() -> Self {
        Civil { year: 1, month: 1, day: 1, ..Civil::default() }.at(0, "UTC")
    }

    pub fn seconds(&self) -> i64 {
        narrow(self.nanoseconds.div_euclid(SECOND.into()))
    }

    pub fn plus(&self, nanoseconds: i128) -> Self {
        Self { nanoseconds: self.nanoseconds + nanoseconds, ..self.clone() }
    }

    pub fn since(&self, other: &Self) -> i64 {
        narrow((self.nanoseconds - other.nanoseconds).clamp(i64::MIN.into(), i64::MAX.into()))
    }

    pub fn civil(&self) -> Civil {
        let seconds = self.seconds().wrapping_add(self.offset);
        let (days, clock) = (i128::from(seconds.div_euclid(DAY_SECONDS)), seconds.rem_euclid(DAY_SECONDS));
        let first_day = |year, month| Civil { year, month, day: 1, ..Civil::default() }.days();
        let guess = 1970 + narrow((days * 400).div_euclid(146_097));
        let year = (guess..=guess + 1).rfind(|year| first_day(*year, 1) <= days).unwrap_or(guess - 1);
        let month = (1..=12).rfind(|month| first_day(year, *month) <= days).unwrap_or(1);
        Civil {
            year,
            month,
            day: narrow(days - first_day(year, month)) + 1,
            hour: clock / 3600,
            minute: clock / 60 % 60,
            second: clock % 60,
            nanosecond: narrow(self.nanoseconds.rem_euclid(SECOND.into())),
        }
    }

    /// Down to a multiple of `unit` since the year 1, after adding `halves` of it.
    fn aligned(&self, Duration(unit): Duration, halves: i64) -> Self {
        let shifted = self.plus((unit.max(0) / 2 * halves).into());
        shifted.plus(-(shifted.nanoseconds - Self::zero().nanoseconds).rem_euclid(unit.max(1).into()))
    }
}

impl From<Time> for Value {
    fn from(time: Time) -> Self {
        Self::Object(Rc::new(time))
    }
}

impl Object for Time {
    fn of_type(&self) -> &'static Type {
        &Type { name: "time.Time", element: Element::Any, methods: Some(methods) }
    }

    fn text(&self) -> Option<String> {
        String::from_utf8(format(self, b"2006-01-02 15:04:05.999999999 -0700 MST")).ok()
    }

    fn encoded(&self) -> Value {
        format(self, b"2006-01-02T15:04:05.999999999Z07:00").into()
    }
}

/// A month or a day of the week.
struct Named(&'static Type, i64, &'static str);

impl Object for Named {
    fn of_type(&self) -> &'static Type {
        self.0
    }

    fn text(&self) -> Option<String> {
        Some(self.2.into())
    }

    fn integer(&self) -> Option<i64> {
        Some(self.1)
    }
}

fn named_methods() -> &'static Library {
    static METHODS: LazyLock<Library> = LazyLock::new(|| {
        let mut methods = Library::default();
        methods.add("String", |own: Rc<Named>| own.2);
        methods
    });
    &METHODS
}

fn methods() -> &'static Library {
    type Own = Rc<Time>;
    const MONTH: &Type = &Type { name: "time.Month", element: Element::Any, methods: Some(named_methods) };
    const WEEKDAY: &Type = &Type { name: "time.Weekday", ..*MONTH };
    static METHODS: LazyLock<Library> = LazyLock::new(|| {
        let mut methods = Library::default();
        for (name, unit) in [("Unix", SECOND), ("UnixMilli", 1_000_000), ("UnixMicro", 1000), ("UnixNano", 1)]
        {
            methods.add(name, move |own: Own| Value::Int64(narrow(own.nanoseconds.div_euclid(unit.into()))));
        }
        for (name, part) in [
            ("YearDay", Civil::year_day as fn(&Civil) -> i64),
            ("Year", |civil| civil.year),
            ("Day", |civil| civil.day),
            ("Hour", |civil| civil.hour),
            ("Minute", |civil| civil.minute),
            ("Second", |civil| civil.second),
            ("Nanosecond", |civil| civil.nanosecond),
        ] {
            methods.add(name, move |own: Own| Value::Int(part(&own.civil())));
        }
        methods.add("Month", |own: Own| {
            let month = own.civil().month;
            Value::Object(Rc::new(Named(MONTH, month, name(&MONTHS, month - 1))))
        });
        methods.add("Weekday", |own: Own| {
            let day = own.civil().weekday();
            Value::Object(Rc::new(Named(WEEKDAY, day, name(&WEEKDAYS, day))))
        });
        methods.add("UTC", |own: Own| Time::utc(own.nanoseconds));
        methods.add("Local", |own: Own| Time::utc(own.nanoseconds));
        methods.add("Format", |own: Own, layout: Text| format(&own, &layout));
        methods.add("String", |own: Own| own.text().unwrap_or_default());
        methods.add("Add", |own: Own, Duration(change)| own.plus(change.into()));
        methods.add("AddDate", |own: Own, years: i64, months: i64, days: i64| {
            let civil = own.civil();
            let (year, month) = (civil.year.wrapping_add(years), civil.month.wrapping_add(months));
            Civil { year, month, day: civil.day.wrapping_add(days), ..civil }.at(own.offset, &own.zone)
        });
        methods.add("Sub", |own: Own, other: Own| Value::Object(Rc::new(Duration(own.since(&other)))));
        methods.add("Truncate", |own: Own, unit: Duration| own.aligned(unit, 0));
        methods.add("Round", |own: Own, unit: Duration| own.aligned(unit, 1));
        methods.add("Before", |own: Own, other: Own| own.since(&other) < 0);
        methods.add("After", |own: Own, other: Own| own.since(&other) > 0);
        methods.add("Equal", |own: Own, other: Own| own.since(&other) == 0);
        methods.add("Compare", |own: Own, other: Own| Value::Int(own.since(&other).signum()));
        methods.add("IsZero", |own: Own| own.since(&Time::zero()) == 0);
        methods
    });
    &METHODS
}
