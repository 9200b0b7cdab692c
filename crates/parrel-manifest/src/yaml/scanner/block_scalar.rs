//! Scalars introduced by `|` or `>`.

use super::{Gap, Scanner, is_blank};
use crate::yaml::error::{Error, Problem};
use crate::yaml::event::Scalar;

/// What becomes of the line breaks at the end.
#[derive(Clone, Copy, PartialEq)]
enum Chomping {
    Strip,
    Clip,
    Keep,
}

/// Reads a block scalar whose lines are indented by at least `least_indent`.
pub fn block_scalar<'a>(scanner: &mut Scanner<'a>, least_indent: usize) -> Result<Scalar<'a>, Error> {
    let folded = scanner.byte(0) == b'>';
    let least_indent = least_indent.max(1);
    let (chomping, stated_indent) = block_header(scanner)?;
    let mut gap = Gap::default();
    let stated_indent = stated_indent.map(|step| least_indent + step - 1);
    let widest = empty_lines(scanner, stated_indent.unwrap_or(usize::MAX), &mut gap.empty_lines)?;
    let indent = stated_indent.unwrap_or(widest.max(least_indent));

    let mut text = String::new();
    let mut previous_folds = false;
    while scanner.column() == indent && scanner.byte(0) != 0 {
        let folds = folded && !is_blank(scanner.byte(0));
        if folds && previous_folds {
            gap.fold(&mut text);
        } else {
            gap.keep(&mut text);
        }
        previous_folds = folds;
        let start = scanner.mark();
        scanner.skip_to_line_end();
        text.push_str(scanner.text_since(start));
        gap.first = scanner.take_break();
        gap.empty_lines.clear();
        empty_lines(scanner, indent, &mut gap.empty_lines)?;
    }
    match chomping {
        Chomping::Strip => {}
        Chomping::Clip => text.extend(gap.first),
        Chomping::Keep => gap.keep(&mut text),
    }
    scanner.in_indentation = true;
    Ok(Scalar { text: text.into(), plain: false })
}

fn block_header(scanner: &mut Scanner<'_>) -> Result<(Chomping, Option<usize>), Error> {
    let (mut chomping, mut indent) = (Chomping::Clip, None);
    loop {
        scanner.offset += 1;
        match scanner.byte(0) {
            b'-' if chomping == Chomping::Clip => chomping = Chomping::Strip,
            b'+' if chomping == Chomping::Clip => chomping = Chomping::Keep,
            digit @ b'1'..=b'9' if indent.is_none() => indent = Some(usize::from(digit - b'0')),
            _ => break,
        }
    }
    if !scanner.finish_line() {
        return Err(scanner.error(Problem::BadBlockHeader));
    }
    scanner.take_break();
    Ok((chomping, indent))
}

/// Takes empty lines and up to `indent` spaces of the next one. Returns the widest indentation met.
fn empty_lines(scanner: &mut Scanner<'_>, indent: usize, breaks: &mut String) -> Result<usize, Error> {
    let mut widest = 0;
    loop {
        let furthest = scanner.line_start.saturating_add(indent).max(scanner.offset);
        scanner.skip_spaces();
        scanner.offset = scanner.offset.min(furthest);
        widest = widest.max(scanner.column());
        if scanner.byte(0) == b'\t' && scanner.column() < indent {
            return Err(scanner.error(Problem::Tab));
        }
        match scanner.take_break() {
            Some(line_break) => breaks.push(line_break),
            None => return Ok(widest),
        }
    }
}
