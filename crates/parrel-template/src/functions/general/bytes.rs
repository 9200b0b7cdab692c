//! Searching in Go's strings, which need not be UTF-8.

use memchr::memmem;

use crate::{Failure, Render, Text};

/// As `strings.SplitN`: an empty separator splits into characters, and a negative `most` is no limit.
pub fn split<'a>(
    render: &Render,
    text: &'a [u8],
    separator: &[u8],
    most: i64,
) -> Result<Vec<&'a [u8]>, Failure> {
    let Some(cuts) = limit(most).checked_sub(1) else { return Ok(Vec::new()) };
    if separator.is_empty() && text.is_empty() {
        return Ok(Vec::new());
    }
    let (mut parts, mut start) = (Vec::new(), 0);
    let inner =
        occurrences(text, separator).filter(|at| !separator.is_empty() || (1..text.len()).contains(at));
    for at in inner.take(cuts) {
        render.afford_items(parts.len())?;
        parts.push(&text[start..at]);
        start = at + separator.len();
    }
    parts.push(&text[start..]);
    Ok(parts)
}

/// Go's counts, in which a negative one means all.
pub fn limit(most: i64) -> usize {
    usize::try_from(most).unwrap_or(usize::MAX)
}

/// An empty needle is found at each boundary of a character.
fn occurrences<'a>(text: &'a [u8], needle: &'a [u8]) -> Box<dyn Iterator<Item = usize> + 'a> {
    if !needle.is_empty() {
        return Box::new(memmem::find_iter(text, needle));
    }
    Box::new([0].into_iter().chain(Text::runes(text).scan(0, |end, (_, bytes)| {
        *end += bytes.len();
        Some(*end)
    })))
}

pub fn replace(render: &Render, text: &[u8], old: &[u8], new: &[u8]) -> Result<Vec<u8>, Failure> {
    let (mut output, mut start) = (Vec::with_capacity(text.len()), 0);
    for at in occurrences(text, old) {
        append(render, &mut output, &[&text[start..at], new])?;
        start = at + old.len();
    }
    append(render, &mut output, &[&text[start..]])?;
    Ok(output)
}

/// Appends within the limit of one string.
pub fn append(render: &Render, output: &mut Vec<u8>, parts: &[&[u8]]) -> Result<(), Failure> {
    for part in parts {
        render.afford_bytes(output.len() + part.len())?;
        output.extend_from_slice(part);
    }
    Ok(())
}

/// Joins parts that are made one at a time, so that the limit stops the work early.
pub fn join<T: std::ops::Deref<Target = [u8]>>(
    render: &Render,
    parts: impl Iterator<Item = Result<T, Failure>>,
    separator: &[u8],
) -> Result<Vec<u8>, Failure> {
    let mut output = Vec::new();
    for (index, part) in parts.enumerate() {
        append(render, &mut output, &[if index == 0 { b"" } else { separator }, &part?])?;
    }
    Ok(output)
}

/// What is before and after the first `separator`.
pub fn cut(text: &[u8], separator: u8) -> Option<(&[u8], &[u8])> {
    memchr::memchr(separator, text).map(|at| (&text[..at], &text[at + 1..]))
}

/// What is before and after the last `separator`.
pub fn cut_last(text: &[u8], separator: u8) -> Option<(&[u8], &[u8])> {
    memchr::memrchr(separator, text).map(|at| (&text[..at], &text[at + 1..]))
}
