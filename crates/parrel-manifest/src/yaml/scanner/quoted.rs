//! Scalars in single or double quotes. Unlike YAML 1.2, go-yaml lets their lines have any indentation.

use std::borrow::Cow;

use super::{Gap, Scanner, may_start_break};
use crate::yaml::error::{Error, Problem};
use crate::yaml::event::Scalar;

pub fn quoted_scalar<'a>(scanner: &mut Scanner<'a>) -> Result<Scalar<'a>, Error> {
    let opening = scanner.mark();
    let quote = scanner.byte(0);
    scanner.take_indicator();
    let mut text = String::new();
    loop {
        let run = literal_run(scanner, quote);
        match scanner.byte(0) {
            b'\'' if scanner.byte(1) == b'\'' => {
                text.extend([run, "'"]);
                scanner.offset += 2;
            }
            b'\'' | b'"' => {
                scanner.offset += 1;
                let text = if text.is_empty() { Cow::Borrowed(run) } else { Cow::Owned(text + run) };
                return Ok(Scalar { text, plain: false });
            }
            b'\\' if scanner.break_at(1).is_some() => {
                scanner.offset += 1;
                text.extend([run, &quoted_gap(scanner).empty_lines]);
            }
            b'\\' => {
                text.push_str(run);
                text.push(escape(scanner)?);
            }
            _ => {
                text.push_str(run.trim_end_matches([' ', '\t']));
                quoted_gap(scanner).fold(&mut text);
            }
        }
        if scanner.byte(0) == 0 || scanner.at_document_marker() {
            return Err(scanner.error_at(opening, Problem::UnclosedQuote));
        }
    }
}

/// Takes the text up to the next quote, escape or line end.
fn literal_run<'a>(scanner: &mut Scanner<'a>, quote: u8) -> &'a str {
    let start = scanner.mark();
    let escape = if quote == b'"' { b'\\' } else { quote };
    loop {
        scanner.skip_while(|byte| byte != quote && byte != escape && !may_start_break(byte));
        if scanner.byte(0).is_ascii() || scanner.ends_line(0) {
            return scanner.text_since(start);
        }
        scanner.offset += 1;
    }
}

fn quoted_gap(scanner: &mut Scanner<'_>) -> Gap {
    let mut gap = Gap::default();
    while let Some(line_break) = scanner.take_break() {
        gap.push(line_break);
        scanner.skip_blanks();
    }
    gap
}

fn escape(scanner: &mut Scanner<'_>) -> Result<char, Error> {
    let character = match scanner.byte(1) {
        b'x' => return character_code(scanner, 2),
        b'u' => return character_code(scanner, 4),
        b'U' => return character_code(scanner, 8),
        b'0' => '\0',
        b'a' => '\x07',
        b'b' => '\x08',
        b't' => '\t',
        b'n' => '\n',
        b'v' => '\x0B',
        b'f' => '\x0C',
        b'r' => '\r',
        b'e' => '\x1B',
        b'N' => '\u{85}',
        b'_' => '\u{A0}',
        b'L' => '\u{2028}',
        b'P' => '\u{2029}',
        same @ (b' ' | b'\t' | b'"' | b'\'' | b'\\') => char::from(same),
        _ => return Err(scanner.error(Problem::UnknownEscape)),
    };
    scanner.offset += 2;
    Ok(character)
}

fn character_code(scanner: &mut Scanner<'_>, digits: usize) -> Result<char, Error> {
    let character = (2..2 + digits)
        .try_fold(0, |code, ahead| Some(code << 4 | char::from(scanner.byte(ahead)).to_digit(16)?))
        .and_then(char::from_u32)
        .ok_or_else(|| scanner.error(Problem::BadCharacterCode))?;
    scanner.offset += 2 + digits;
    Ok(character)
}
