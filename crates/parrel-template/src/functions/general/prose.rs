//! Shortening and wrapping. All of it counts bytes, and takes each byte for a Latin-1 character.

use super::bytes;
use crate::{Failure, Library, Render, Text};

const ELLIPSIS: &[u8] = b"...";

pub fn add(library: &mut Library) {
    library.add("abbrev", |width: i64, text: Text| abbreviate(&text, 0, at_least(0, width)));
    library.add("abbrevboth", |offset: i64, width: i64, text: Text| {
        if offset > 0 && width < 7 {
            return text.to_vec();
        }
        abbreviate(&text, at_least(0, offset), at_least(0, width))
    });
    library.add("initials", |text: Text| {
        words(&text).filter_map(|word| word.first().copied().map(char::from)).collect::<String>()
    });
    library.add("nospace", |text: Text| {
        if words(&text).nth(1).is_none() {
            return text;
        }
        words(&text).flatten().copied().map(char::from).collect::<String>().into()
    });
    library.add("wrap", |render: &mut Render, width: i64, text: Text| {
        wrap(render, &text, at_least(1, width), b"\n", false)
    });
    library.add("wrapWith", |render: &mut Render, width: i64, end: Text, text: Text| {
        wrap(render, &text, at_least(1, width), if end.is_empty() { b"\n" } else { &end }, true)
    });
}

fn at_least(least: i64, number: i64) -> usize {
    bytes::limit(number.max(least))
}

fn words(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(|byte| char::from(*byte).is_whitespace())
}

fn abbreviate(text: &[u8], offset: usize, width: usize) -> Vec<u8> {
    if width <= ELLIPSIS.len() || text.len() <= width {
        return text.to_vec();
    }
    let room = width - ELLIPSIS.len();
    match offset.min(text.len() - room) {
        ..=4 => [&text[..room], ELLIPSIS].concat(),
        start => [ELLIPSIS, &abbreviate(&text[start..], 0, room)].concat(),
    }
}

fn wrap(
    render: &Render,
    mut text: &[u8],
    width: usize,
    end: &[u8],
    breaks_words: bool,
) -> Result<Vec<u8>, Failure> {
    let mut output = Vec::new();
    while text.len() > width {
        if let [b' ', rest @ ..] = text {
            text = rest;
            continue;
        }
        let (line, rest) = match memchr::memrchr(b' ', &text[..=width]) {
            Some(space) => (&text[..space], &text[space + 1..]),
            None if breaks_words => text.split_at(width),
            None => match bytes::cut(text, b' ') {
                Some(parts) => parts,
                None => break,
            },
        };
        bytes::append(render, &mut output, &[line, end])?;
        text = rest;
    }
    output.extend_from_slice(text);
    Ok(output)
}
