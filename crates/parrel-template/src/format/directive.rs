//! Reads the `%` directives of a pattern. As in Go, a mistake is written into the output and is no error.

use super::verb::{Flags, Printer};
use crate::{Failure, Text, Value};

/// Go's own limit on a width or a precision.
const WIDEST: usize = 1_000_000;

struct Pattern<'a> {
    rest: &'a [u8],
    values: &'a [Value],
    next: usize,
    printer: Printer,
    /// Some directive named its argument, so unused ones are no mistake.
    is_reordered: bool,
    has_bad_index: bool,
}

pub fn printf(pattern: &[u8], values: &[Value]) -> Result<Vec<u8>, Failure> {
    let mut pattern = Pattern {
        rest: pattern,
        values,
        next: 0,
        printer: Printer::default(),
        is_reordered: false,
        has_bad_index: false,
    };
    loop {
        let (plain, rest) = pattern
            .rest
            .split_at(pattern.rest.iter().position(|byte| *byte == b'%').unwrap_or(pattern.rest.len()));
        pattern.printer.output.extend_from_slice(plain);
        pattern.rest = rest;
        if !pattern.take(b'%') {
            break;
        }
        pattern.directive()?;
    }
    let (mut printer, unused) = (pattern.printer, &values[pattern.next..]);
    for (index, value) in unused.iter().enumerate().filter(|_| !pattern.is_reordered) {
        printer.write(if index == 0 { "%!(EXTRA " } else { ", " });
        printer.typed(value, Flags::default())?;
        printer.write(if index + 1 == unused.len() { ")" } else { "" });
    }
    Ok(printer.output)
}

impl Pattern<'_> {
    fn take(&mut self, byte: u8) -> bool {
        self.rest.strip_prefix(&[byte]).map(|rest| self.rest = rest).is_some()
    }

    fn directive(&mut self) -> Result<(), Failure> {
        self.has_bad_index = false;
        let mut flags = Flags::default();
        while let Some(flag) = self.rest.first().and_then(|byte| flags.named(*byte)) {
            *flag = true;
            self.rest = &self.rest[1..];
        }
        let mut after_index = self.index();
        if self.take(b'*') {
            let width = self.starred("%!(BADWIDTH)", |_| true);
            (flags.width, after_index) = (width.map_or(0, isize::unsigned_abs), false);
            flags.left |= width.is_some_and(isize::is_negative);
        } else if let Some(width) = self.number() {
            flags.width = width;
            self.has_bad_index |= after_index;
        }
        if self.rest.len() > 1 && self.take(b'.') {
            self.has_bad_index |= after_index;
            after_index = self.index();
            flags.precision = if self.take(b'*') {
                after_index = false;
                self.starred("%!(BADPREC)", |precision| precision >= 0).map(isize::unsigned_abs)
            } else {
                Some(self.number().unwrap_or(0))
            };
        }
        if !after_index {
            self.index();
        }
        self.verb(flags)
    }

    fn verb(&mut self, flags: Flags) -> Result<(), Failure> {
        let Some((verb, length)) =
            Text::runes(&self.rest[..self.rest.len().min(4)]).next().map(|(verb, bytes)| (verb, bytes.len()))
        else {
            self.printer.write("%!(NOVERB)");
            return Ok(());
        };
        self.rest = &self.rest[length..];
        match self.values.get(self.next) {
            _ if verb == '%' => self.printer.write("%"),
            _ if self.has_bad_index => self.printer.write(&format!("%!{verb}(BADINDEX)")),
            None => self.printer.write(&format!("%!{verb}(MISSING)")),
            Some(value) => {
                self.next += 1;
                self.printer.value(value, verb, if verb == 'v' { flags.for_plain_verb() } else { flags })?;
            }
        }
        Ok(())
    }

    /// A number that is too large takes the rest of the pattern with it.
    fn number(&mut self) -> Option<usize> {
        let (digits, rest) =
            self.rest.split_at(self.rest.iter().take_while(|byte| byte.is_ascii_digit()).count());
        let number = digits
            .iter()
            .try_fold(0, |number, digit| (number <= WIDEST).then(|| number * 10 + usize::from(digit - b'0')));
        self.rest = if number.is_some() { rest } else { &[] };
        number.filter(|_| !digits.is_empty())
    }

    fn starred(&mut self, complaint: &str, is_allowed: impl Fn(isize) -> bool) -> Option<isize> {
        let value = self.values.get(self.next).inspect(|_| self.next += 1);
        let number = value.and_then(Value::integer).and_then(|number| isize::try_from(number).ok());
        let number = number.filter(|number| number.unsigned_abs() <= WIDEST && is_allowed(*number));
        if number.is_none() {
            self.printer.write(complaint);
        }
        number
    }

    /// `[2]`. Whether there was one that could be read.
    fn index(&mut self) -> bool {
        if !self.take(b'[') {
            return false;
        }
        self.is_reordered = true;
        let end = self.rest.iter().position(|byte| *byte == b']').filter(|_| self.rest.len() > 1);
        let digits = end.map(|end| &self.rest[..end]).filter(|digits| digits.iter().all(u8::is_ascii_digit));
        let number = digits.and_then(|digits| String::from_utf8_lossy(digits).parse::<usize>().ok());
        self.rest = &self.rest[end.map_or(0, |end| end + 1)..];
        match number.and_then(|number| number.checked_sub(1)).filter(|index| *index < self.values.len()) {
            Some(index) => self.next = index,
            None => self.has_bad_index = true,
        }
        number.is_some()
    }
}
