//! Scalars in single or double quotes. Unlike YAML 1.2, go-yaml lets their lines have any indentation.

use std::borrow::Cow;

use super::{Gap, Scanner, may_start_break};
use crate::yaml::error::{Error, Problem};
use crate::yaml::event::Scalar;

impl<'a> Scanner<'a> {
    pub fn quoted_scalar(&mut self) -> Result<Scalar<'a>, Error> {
        let opening = self.mark();
        let quote = self.byte(0);
        self.take_indicator();
        let mut text = String::new();
        loop {
            let run = self.literal_run(quote);
            match self.byte(0) {
                b'\'' if self.byte(1) == b'\'' => {
                    text.extend([run, "'"]);
                    self.offset += 2;
                }
                b'\'' | b'"' => {
                    self.offset += 1;
                    let text = if text.is_empty() { Cow::Borrowed(run) } else { Cow::Owned(text + run) };
                    return Ok(Scalar { text, plain: false });
                }
                b'\\' if self.break_at(1).is_some() => {
                    self.offset += 1;
                    text.extend([run, &self.quoted_gap().empty_lines]);
                }
                b'\\' => {
                    text.push_str(run);
                    text.push(self.escape()?);
                }
                _ => {
                    text.push_str(run.trim_end_matches([' ', '\t']));
                    self.quoted_gap().fold(&mut text);
                }
            }
            if self.byte(0) == 0 || self.at_document_marker() {
                return Err(self.error_at(opening, Problem::UnclosedQuote));
            }
        }
    }

    /// Takes the text up to the next quote, escape or line end.
    fn literal_run(&mut self, quote: u8) -> &'a str {
        let start = self.mark();
        let escape = if quote == b'"' { b'\\' } else { quote };
        loop {
            self.skip_while(|byte| byte != quote && byte != escape && !may_start_break(byte));
            if self.byte(0).is_ascii() || self.ends_line(0) {
                return self.text_since(start);
            }
            self.offset += 1;
        }
    }

    fn quoted_gap(&mut self) -> Gap {
        let mut gap = Gap::default();
        while let Some(line_break) = self.take_break() {
            gap.push(line_break);
            self.skip_blanks();
        }
        gap
    }

    fn escape(&mut self) -> Result<char, Error> {
        let character = match self.byte(1) {
            b'x' => return self.character_code(2),
            b'u' => return self.character_code(4),
            b'U' => return self.character_code(8),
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
            _ => return Err(self.error(Problem::UnknownEscape)),
        };
        self.offset += 2;
        Ok(character)
    }

    fn character_code(&mut self, digits: usize) -> Result<char, Error> {
        let character = (2..2 + digits)
            .try_fold(0, |code, ahead| Some(code << 4 | char::from(self.byte(ahead)).to_digit(16)?))
            .and_then(char::from_u32)
            .ok_or_else(|| self.error(Problem::BadCharacterCode))?;
        self.offset += 2 + digits;
        Ok(character)
    }
}
