//! How a string is written so that it reads back as the same string.

use crate::yaml::resolve::non_text;
use crate::yaml::timestamp::{is_sexagesimal, is_timestamp};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Style {
    Plain,
    /// For a string that would only be mistaken for syntax.
    SingleQuoted,
    /// For a string that needs escapes, or would be mistaken for another type.
    DoubleQuoted,
    /// `|`, for a string of several lines.
    Literal,
}

impl Style {
    pub fn of(text: &str) -> Self {
        let mut has_break = false;
        let mut space_after_break = false;
        let mut previous = '\0';
        for character in text.chars() {
            if !is_printable(character) || (previous == ' ' && is_break(character)) {
                return Self::DoubleQuoted;
            }
            has_break |= is_break(character);
            space_after_break |= character == ' ' && is_break(previous);
            previous = character;
        }
        if has_break && text.contains('\n') {
            if text.ends_with(' ') { Self::DoubleQuoted } else { Self::Literal }
        } else if space_after_break || non_text(text).is_some() || is_timestamp(text) || is_sexagesimal(text)
        {
            Self::DoubleQuoted
        } else if has_break || looks_like_syntax(text) {
            Self::SingleQuoted
        } else {
            Self::Plain
        }
    }
}

fn looks_like_syntax(text: &str) -> bool {
    let opens_badly = match text.as_bytes() {
        [b'-' | b'?'] | [b'-' | b'?', b' ', ..] | [b'-', b'-', b'-', ..] | [b'.', b'.', b'.', ..] => true,
        [first, ..] => b" #,[]{}&*!|>'\"%@`".contains(first),
        [] => false,
    };
    opens_badly || text.ends_with([' ', ':']) || text.contains(": ") || text.contains(" #")
}

/// What go-yaml writes without an escape. Tabs and emoji are not among them.
pub(super) fn is_printable(character: char) -> bool {
    matches!(character, '\n' | ' '..='~' | '\u{A0}'..='\u{FEFE}' | '\u{FF00}'..='\u{FFFD}')
}

pub(super) fn is_break(character: char) -> bool {
    matches!(character, '\n' | '\r' | '\u{85}' | '\u{2028}' | '\u{2029}')
}
