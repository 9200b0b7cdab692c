//! A cursor that says what comes next in the text, and reads that one piece when asked.
//!
//! It queues nothing and knows no nesting: the parser tells it the indentation that applies.

mod block_scalar;
mod plain;
mod properties;
mod quoted;

use super::error::{Error, Problem};

pub(super) use block_scalar::block_scalar;
pub(super) use plain::plain_scalar;
pub(super) use properties::{TagHandles, anchor_name, directive, tag};
pub(super) use quoted::quoted_scalar;

/// What starts at the cursor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Token {
    EndOfText,
    /// `---`
    DocumentStart,
    /// `...`
    DocumentEnd,
    Directive,
    Dash,
    Question,
    Colon,
    Comma,
    OpenSequence,
    CloseSequence,
    OpenMapping,
    CloseMapping,
    Anchor,
    Tag,
    Alias,
    BlockScalar,
    Quoted,
    Plain,
}

impl Token {
    pub fn ends_document(self) -> bool {
        matches!(self, Self::EndOfText | Self::DocumentStart | Self::DocumentEnd | Self::Directive)
    }
}

/// A position in the text.
#[derive(Clone, Copy, Debug)]
pub(super) struct Mark {
    pub offset: usize,
    pub line: usize,
}

pub(super) struct Scanner<'a> {
    text: &'a str,
    offset: usize,
    line: usize,
    line_start: usize,
    /// Whether `\n` is the only line break in the text, which makes the end of a line quick to find.
    has_only_newlines: bool,
    /// Whether the cursor is inside `[]` or `{}`.
    pub in_flow: bool,
    /// Whether the line so far is only indentation, which includes `- `, `? ` and the `: ` that answers it.
    /// Only there can a block collection start, and there a tab is an error.
    pub in_indentation: bool,
}

impl<'a> Scanner<'a> {
    /// Refuses control characters at once, so that from here on a zero byte means the end of the text.
    pub fn new(text: &'a str) -> Result<Self, Error> {
        if let Some(offset) = find_control_character(text) {
            return Err(Error::new(text, offset, Problem::ControlCharacter));
        }
        // The last byte of each other break.
        let has_only_newlines = memchr::memchr(b'\r', text.as_bytes()).is_none()
            && memchr::memchr3(0x85, 0xA8, 0xA9, text.as_bytes()).is_none();
        Ok(Self {
            text,
            offset: 0,
            line: 1,
            line_start: 0,
            has_only_newlines,
            in_flow: false,
            in_indentation: true,
        })
    }

    pub fn mark(&self) -> Mark {
        Mark { offset: self.offset, line: self.line }
    }

    /// The column from 0, in bytes: where it decides anything, only ASCII comes before it.
    pub fn column(&self) -> usize {
        self.offset - self.line_start
    }

    pub fn text_since(&self, start: Mark) -> &'a str {
        &self.text[start.offset..self.offset]
    }

    pub fn error(&self, problem: Problem) -> Error {
        self.error_at(self.mark(), problem)
    }

    pub fn error_at(&self, mark: Mark, problem: Problem) -> Error {
        Error::new(self.text, mark.offset, problem)
    }

    /// Moves past white space and comments, and names what follows without taking it.
    pub fn peek(&mut self) -> Result<Token, Error> {
        self.skip_to_token();
        Ok(match self.byte(0) {
            0 => Token::EndOfText,
            b'-' if self.at_document_marker() => Token::DocumentStart,
            b'.' if self.at_document_marker() => Token::DocumentEnd,
            b'%' if self.column() == 0 => Token::Directive,
            b'-' if self.ends_word(1) => Token::Dash,
            b'?' if self.in_flow || self.ends_word(1) => Token::Question,
            b':' if self.in_flow || self.ends_word(1) => Token::Colon,
            b',' => Token::Comma,
            b'[' => Token::OpenSequence,
            b']' => Token::CloseSequence,
            b'{' => Token::OpenMapping,
            b'}' => Token::CloseMapping,
            b'&' => Token::Anchor,
            b'!' => Token::Tag,
            b'*' => Token::Alias,
            b'|' | b'>' if !self.in_flow => Token::BlockScalar,
            b'\'' | b'"' => Token::Quoted,
            b'\t' => return Err(self.error(Problem::Tab)),
            b'|' | b'>' | b'%' | b'@' | b'`' => return Err(self.error(Problem::ReservedCharacter)),
            _ => Token::Plain,
        })
    }

    /// Takes a one-character indicator that counts as indentation.
    pub fn take_indenting_indicator(&mut self) {
        self.offset += 1;
    }

    /// Takes any other one-character indicator.
    pub fn take_indicator(&mut self) {
        self.offset += 1;
        self.in_indentation = false;
    }

    pub fn take_document_marker(&mut self) {
        self.offset += 3;
        self.in_indentation = false;
    }

    fn skip_to_token(&mut self) {
        loop {
            match self.byte(0) {
                b' ' => self.skip_spaces(),
                b'\t' if self.in_flow || !self.in_indentation => self.offset += 1,
                b'#' => self.skip_to_line_end(),
                b'\n' | b'\r' | 0xC2 | 0xE2 if self.take_break().is_some() => self.in_indentation = true,
                _ => return,
            }
        }
    }

    #[inline]
    fn byte(&self, ahead: usize) -> u8 {
        self.text.as_bytes().get(self.offset + ahead).copied().unwrap_or(0)
    }

    #[inline]
    fn skip_while(&mut self, wanted: impl Fn(u8) -> bool) {
        let rest = &self.text.as_bytes()[self.offset..];
        self.offset += rest.iter().position(|&byte| !wanted(byte)).unwrap_or(rest.len());
    }

    fn take_while(&mut self, wanted: impl Fn(u8) -> bool) -> &'a str {
        let start = self.mark();
        self.skip_while(wanted);
        self.text_since(start)
    }

    fn skip_spaces(&mut self) {
        // Eight at a time, since indentation is most of a deep document.
        while let Some(bytes) = self.text.as_bytes()[self.offset..].first_chunk() {
            let others = u64::from_le_bytes(*bytes) ^ u64::from_le_bytes([b' '; 8]);
            self.offset += others.trailing_zeros() as usize / 8;
            if others != 0 {
                return;
            }
        }
        self.skip_while(|byte| byte == b' ');
    }

    fn skip_blanks(&mut self) {
        self.skip_while(is_blank);
    }

    fn skip_to_line_end(&mut self) {
        if self.has_only_newlines {
            let rest = &self.text.as_bytes()[self.offset..];
            self.offset += memchr::memchr(b'\n', rest).unwrap_or(rest.len());
            return;
        }
        loop {
            self.skip_while(|byte| !may_start_break(byte));
            if self.ends_line(0) {
                return;
            }
            self.offset += 1;
        }
    }

    /// Moves past blanks and a comment, and says whether that was all that the line had left.
    fn finish_line(&mut self) -> bool {
        self.skip_blanks();
        if self.byte(0) == b'#' {
            self.skip_to_line_end();
        }
        self.ends_line(0)
    }

    /// The length of a line break and what it reads as. YAML 1.1 has three outside ASCII.
    #[inline]
    fn break_at(&self, ahead: usize) -> Option<(usize, char)> {
        match self.text.as_bytes().get(self.offset + ahead..)? {
            [b'\r', b'\n', ..] | [0xC2, 0x85, ..] => Some((2, '\n')),
            [b'\n' | b'\r', ..] => Some((1, '\n')),
            [0xE2, 0x80, 0xA8, ..] => Some((3, '\u{2028}')),
            [0xE2, 0x80, 0xA9, ..] => Some((3, '\u{2029}')),
            _ => None,
        }
    }

    fn take_break(&mut self) -> Option<char> {
        let (length, character) = self.break_at(0)?;
        self.offset += length;
        self.line += 1;
        self.line_start = self.offset;
        Some(character)
    }

    fn ends_line(&self, ahead: usize) -> bool {
        self.byte(ahead) == 0 || self.break_at(ahead).is_some()
    }

    fn ends_word(&self, ahead: usize) -> bool {
        is_blank(self.byte(ahead)) || self.ends_line(ahead)
    }

    fn at_document_marker(&self) -> bool {
        self.column() == 0
            && matches!(self.text.as_bytes()[self.offset..], [b'-', b'-', b'-', ..] | [b'.', b'.', b'.', ..])
            && self.ends_word(3)
    }
}

/// The line breaks between two lines of a scalar.
#[derive(Default)]
struct Gap {
    first: Option<char>,
    empty_lines: String,
}

impl Gap {
    fn push(&mut self, line_break: char) {
        match self.first {
            None => self.first = Some(line_break),
            Some(_) => self.empty_lines.push(line_break),
        }
    }

    /// Writes the gap as it stands.
    fn keep(&self, out: &mut String) {
        out.extend(self.first);
        out.push_str(&self.empty_lines);
    }

    /// Writes a lone newline as a space, and drops the first of several.
    fn fold(&self, out: &mut String) {
        match self.first {
            Some('\n') if self.empty_lines.is_empty() => out.push(' '),
            Some('\n') => out.push_str(&self.empty_lines),
            _ => self.keep(out),
        }
    }
}

fn is_blank(byte: u8) -> bool {
    byte == b' ' || byte == b'\t'
}

const fn may_start_break(byte: u8) -> bool {
    matches!(byte, b'\n' | b'\r' | 0xC2 | 0xE2)
}

fn find_control_character(text: &str) -> Option<usize> {
    const BLOCK: usize = 64;
    let bytes = text.as_bytes();
    let forbidden = |offset: &usize| match bytes[*offset..] {
        [b'\t' | b'\n' | b'\r', ..] | [0xC2, 0x85, ..] => false,
        [0..=0x1F | 0x7F, ..] | [0xC2, 0x80..=0x9F, ..] | [0xEF, 0xBF, 0xBE | 0xBF, ..] => true,
        _ => false,
    };
    // Without an early exit, the test of a whole block compiles to a few vector instructions.
    let suspect =
        |block: &[u8]| block.iter().fold(false, |found, &byte| found | !matches!(byte, b'\n' | b' '..=b'~'));
    bytes
        .chunks(BLOCK)
        .enumerate()
        .filter(|(_, block)| suspect(block))
        .find_map(|(index, block)| (index * BLOCK..index * BLOCK + block.len()).find(forbidden))
}
