//! Scalars without quotes.

use std::borrow::Cow;

use super::{Gap, Scanner, is_blank, may_start_break};
use crate::yaml::error::{Error, Problem};
use crate::yaml::event::Scalar;

/// The bytes at which a word may end; all others are passed over with one look-up.
static MAY_END_WORD: [bool; 256] = {
    let mut table = [false; 256];
    let mut byte = 0;
    while byte < u8::MAX {
        table[byte as usize] = may_start_break(byte)
            || matches!(byte, b' ' | b'\t' | b':' | b',' | b'?' | b'[' | b']' | b'{' | b'}');
        byte += 1;
    }
    table
};

impl<'a> Scanner<'a> {
    /// Reads a plain scalar, which continues on lines indented by at least `indent`.
    pub fn plain_scalar(&mut self, indent: usize) -> Result<Scalar<'a>, Error> {
        let mut text = Cow::Borrowed(self.plain_line());
        while self.break_at(0).is_some() {
            let gap = self.plain_gap(indent)?;
            let outdented = !self.in_flow && self.column() < indent;
            if outdented || self.byte(0) == b'#' || self.at_document_marker() || self.ends_plain_word() {
                self.in_indentation = true;
                return Ok(Scalar { text, plain: true });
            }
            gap.fold(text.to_mut());
            text.to_mut().push_str(self.plain_line());
        }
        self.in_indentation = false;
        Ok(Scalar { text, plain: true })
    }

    /// Takes the scalar's part of this line, and the blanks after it.
    fn plain_line(&mut self) -> &'a str {
        let start = self.offset;
        let mut end = start;
        loop {
            let word = self.offset;
            self.skip_plain_word();
            if self.offset > word {
                end = self.offset;
            }
            if !is_blank(self.byte(0)) {
                break;
            }
            self.skip_blanks();
            if self.byte(0) == b'#' {
                break;
            }
        }
        &self.text[start..end]
    }

    fn skip_plain_word(&mut self) {
        loop {
            self.skip_while(|byte| !MAY_END_WORD[usize::from(byte)]);
            if self.ends_plain_word() {
                return;
            }
            self.offset += 1;
        }
    }

    #[inline]
    fn ends_plain_word(&self) -> bool {
        match self.byte(0) {
            0 | b' ' | b'\t' | b'\n' => true,
            b':' => self.ends_word(1),
            b',' | b'?' | b'[' | b']' | b'{' | b'}' => self.in_flow,
            _ => self.break_at(0).is_some(),
        }
    }

    fn plain_gap(&mut self, indent: usize) -> Result<Gap, Error> {
        let mut gap = Gap::default();
        while let Some(line_break) = self.take_break() {
            gap.push(line_break);
            self.skip_spaces();
            if self.byte(0) == b'\t' && self.column() < indent {
                return Err(self.error(Problem::Tab));
            }
            self.skip_blanks();
        }
        Ok(gap)
    }
}
