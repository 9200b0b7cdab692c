//! Go's quoting of strings.

use std::fmt;

use crate::Text;

/// `strconv.Quote`
pub fn quote(text: &[u8]) -> String {
    between('"', text, false)
}

pub(super) fn between(mark: char, text: &[u8], ascii_only: bool) -> String {
    let mut quoted = String::with_capacity(text.len() + 2);
    quoted.push(mark);
    for (rune, bytes) in Text::runes(text) {
        let code = u32::from(rune);
        match rune {
            _ if rune == mark || rune == '\\' => quoted.extend(['\\', rune]),
            ' '..='~' => quoted.push(rune),
            '\x07'..='\r' => {
                quoted.extend(['\\'].into_iter().chain("abtnvfr".chars().nth(code as usize - 7)));
            }
            _ if bytes.len() == 1 => escape(&mut quoted, format_args!("\\x{:02x}", bytes[0])),
            _ if !ascii_only && is_printable(rune) => quoted.push(rune),
            _ if code > 0xffff => escape(&mut quoted, format_args!("\\U{code:08x}")),
            _ => escape(&mut quoted, format_args!("\\u{code:04x}")),
        }
    }
    quoted.push(mark);
    quoted
}

fn escape(quoted: &mut String, sequence: fmt::Arguments) {
    // Writing to a String cannot fail.
    let _ = fmt::write(quoted, sequence);
}

pub(super) fn fits_backquotes(text: &[u8]) -> bool {
    std::str::from_utf8(text).is_ok_and(|text| {
        !text.contains(|c: char| "`\u{feff}".contains(c) || (c.is_ascii_control() && c != '\t'))
    })
}

/// `unicode.IsPrint`: letters, marks, numbers, punctuation, symbols and the space.
pub fn is_printable(rune: char) -> bool {
    // Rust escapes the same characters, and combining marks too unless something stands before them.
    (' '..='~').contains(&rune)
        || (!rune.is_ascii() && String::from_iter(['a', rune]).escape_debug().count() == 2)
}
