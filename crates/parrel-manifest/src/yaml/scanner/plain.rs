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

/// Reads a plain scalar, which continues on lines indented by at least `indent`.
pub fn plain_scalar<'a>(scanner: &mut Scanner<'a>, indent: usize) -> Result<Scalar<'a>, Error> {
    let mut text = Cow::Borrowed(plain_line(scanner));
    while scanner.break_at(0).is_some() {
        let gap = plain_gap(scanner, indent)?;
        let outdented = !scanner.in_flow && scanner.column() < indent;
        if outdented || scanner.byte(0) == b'#' || scanner.at_document_marker() || ends_plain_word(scanner) {
            scanner.in_indentation = true;
            return Ok(Scalar { text, plain: true });
        }
        gap.fold(text.to_mut());
        text.to_mut().push_str(plain_line(scanner));
    }
    scanner.in_indentation = false;
    Ok(Scalar { text, plain: true })
}

/// Takes the scalar's part of this line, and the blanks after it.
fn plain_line<'a>(scanner: &mut Scanner<'a>) -> &'a str {
    let start = scanner.offset;
    let mut end = start;
    loop {
        let word = scanner.offset;
        skip_plain_word(scanner);
        if scanner.offset > word {
            end = scanner.offset;
        }
        if !is_blank(scanner.byte(0)) {
            break;
        }
        scanner.skip_blanks();
        if scanner.byte(0) == b'#' {
            break;
        }
    }
    &scanner.text[start..end]
}

fn skip_plain_word(scanner: &mut Scanner<'_>) {
    loop {
        scanner.skip_while(|byte| !MAY_END_WORD[usize::from(byte)]);
        if ends_plain_word(scanner) {
            return;
        }
        scanner.offset += 1;
    }
}

#[inline]
fn ends_plain_word(scanner: &Scanner<'_>) -> bool {
    match scanner.byte(0) {
        0 | b' ' | b'\t' | b'\n' => true,
        b':' => scanner.ends_word(1),
        b',' | b'?' | b'[' | b']' | b'{' | b'}' => scanner.in_flow,
        _ => scanner.break_at(0).is_some(),
    }
}

fn plain_gap(scanner: &mut Scanner<'_>, indent: usize) -> Result<Gap, Error> {
    let mut gap = Gap::default();
    while let Some(line_break) = scanner.take_break() {
        gap.push(line_break);
        scanner.skip_spaces();
        if scanner.byte(0) == b'\t' && scanner.column() < indent {
            return Err(scanner.error(Problem::Tab));
        }
        scanner.skip_blanks();
    }
    Ok(gap)
}
