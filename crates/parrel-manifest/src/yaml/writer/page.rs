//! The text being written, and how strings are escaped and folded onto it.

use super::style::{Style, is_break, is_printable};

/// A string is folded at the first space past this column.
const WIDTH: usize = 80;

#[derive(Default)]
pub(super) struct Page {
    text: String,
    /// In characters.
    column: usize,
}

impl Page {
    pub fn finish(mut self) -> String {
        self.start_line(0);
        self.text
    }

    /// Writes text that has no line break.
    pub fn put(&mut self, text: &str) {
        self.text.push_str(text);
        self.column += text.chars().count();
    }

    /// Writes a space, unless the line is empty.
    pub fn separate(&mut self) {
        if self.column > 0 {
            self.put_char(' ');
        }
    }

    /// Ends the line, unless it is empty, and indents the next.
    pub fn start_line(&mut self, indent: usize) {
        if self.column > 0 {
            self.text.push('\n');
        }
        self.text.extend(std::iter::repeat_n(' ', indent));
        self.column = indent;
    }

    /// Writes a string whose further lines are indented by `indent`. Without one it stays on one line.
    pub fn string(&mut self, text: &str, style: Style, indent: Option<usize>) {
        match style {
            Style::Plain if indent.is_none() || self.column + text.len() <= WIDTH => self.put(text),
            Style::Plain => self.folded(text, style, indent),
            Style::SingleQuoted | Style::DoubleQuoted => {
                let quote = if style == Style::SingleQuoted { '\'' } else { '"' };
                self.put_char(quote);
                self.folded(text, style, indent);
                self.put_char(quote);
            }
            Style::Literal => self.literal(text, indent.unwrap_or_default()),
        }
    }

    fn put_char(&mut self, character: char) {
        self.text.push(character);
        self.column = if is_break(character) { 0 } else { self.column + 1 };
    }

    fn folded(&mut self, text: &str, style: Style, indent: Option<usize>) {
        let escapes = style == Style::DoubleQuoted;
        // go-yaml looks for the byte order mark at the start of the string, whichever character it is at.
        let escapes_all = text.starts_with('\u{FEFF}');
        for (at, character) in text.char_indices() {
            let special = !is_printable(character) || is_break(character) || matches!(character, '"' | '\\');
            if escapes && (escapes_all || special) {
                self.escape(character);
                continue;
            }
            match (character, indent) {
                (' ', Some(indent)) if self.column > WIDTH && may_fold(text, at, escapes) => {
                    self.start_line(indent);
                    if text[at + 1..].starts_with(' ') {
                        self.put_char('\\');
                    }
                    continue;
                }
                (_, Some(indent)) if self.column == 0 && at > 0 && !is_break(character) => {
                    self.start_line(indent);
                }
                _ => {}
            }
            self.put_char(character);
            if character == '\'' && style == Style::SingleQuoted {
                self.put_char(character);
            }
        }
    }

    fn escape(&mut self, character: char) {
        let letter = match character {
            '\0' => '0',
            '\x07' => 'a',
            '\x08' => 'b',
            '\t' => 't',
            '\n' => 'n',
            '\x0B' => 'v',
            '\x0C' => 'f',
            '\r' => 'r',
            '\x1B' => 'e',
            '\u{85}' => 'N',
            '\u{A0}' => '_',
            '\u{2028}' => 'L',
            '\u{2029}' => 'P',
            '"' | '\\' => character,
            ..='\u{FF}' => return self.put(&format!("\\x{:02X}", u32::from(character))),
            '\u{100}'..='\u{FFFF}' => return self.put(&format!("\\u{:04X}", u32::from(character))),
            _ => return self.put(&format!("\\U{:08X}", u32::from(character))),
        };
        self.put_char('\\');
        self.put_char(letter);
    }

    fn literal(&mut self, text: &str, indent: usize) {
        self.put("|");
        if text.starts_with(|first| first == ' ' || is_break(first)) {
            self.put(&super::INDENT.to_string());
        }
        match text.strip_suffix(is_break) {
            None => self.put("-"),
            Some(rest) if rest.is_empty() || rest.ends_with(is_break) => self.put("+"),
            Some(_) => {}
        }
        self.put_char('\n');
        for line in text.split_inclusive(is_break) {
            if !line.starts_with(is_break) {
                self.start_line(indent);
            }
            self.text.push_str(line);
            self.column = if line.ends_with(is_break) { 0 } else { indent + line.chars().count() };
        }
    }
}

/// Whether the space at `at` can become a line break. A space after it survives only behind a backslash.
fn may_fold(text: &str, at: usize, escapes: bool) -> bool {
    let (before, after) = (&text[..at], &text[at + 1..]);
    !before.is_empty() && !before.ends_with(' ') && !after.is_empty() && (escapes || !after.starts_with(' '))
}
