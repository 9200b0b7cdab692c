//! Lays out a value as sigs.k8s.io/yaml does. It keeps its own stack, so a value of any depth is safe.

mod key_order;
mod page;
mod style;

use serde_json::{Number, Value};

use super::number::{format_float, from_float};
use page::Page;
use style::{Style, is_break};

const INDENT: usize = 2;
/// A key of more bytes is written after `? `.
const LONGEST_SIMPLE_KEY: usize = 128;

/// An entry that is still to be written.
struct Entry<'a> {
    /// `None` for the item of a list.
    key: Option<&'a str>,
    value: &'a Value,
    indent: usize,
    /// Whether it goes on the line of the `-` or `:` before it.
    compact: bool,
}

/// What a value follows, with the column at which that starts.
#[derive(Clone, Copy)]
enum After {
    Nothing,
    SimpleKey(usize),
    /// A `-`, or the `:` of a key written with `? `.
    Indicator(usize),
}

pub(super) fn write(value: &Value) -> String {
    let mut writer = Writer { page: Page::default(), pending: Vec::new() };
    writer.value(value, After::Nothing);
    while let Some(entry) = writer.pending.pop() {
        writer.entry(&entry);
    }
    writer.page.finish()
}

struct Writer<'a> {
    page: Page,
    /// The next entry is the last.
    pending: Vec<Entry<'a>>,
}

impl<'a> Writer<'a> {
    fn entry(&mut self, &Entry { key, value, indent, compact }: &Entry<'a>) {
        if compact {
            self.page.separate();
        } else {
            self.page.start_line(indent);
        }
        match key {
            None => {
                self.page.put("-");
                self.value(value, After::Indicator(indent));
            }
            Some(key) if key.len() <= LONGEST_SIMPLE_KEY && !key.contains(is_break) => {
                self.page.string(key, Style::of(key), None);
                self.page.put(":");
                self.value(value, After::SimpleKey(indent));
            }
            Some(key) => {
                self.page.put("? ");
                self.page.string(key, Style::of(key), Some(indent + INDENT));
                self.page.start_line(indent);
                self.page.put(":");
                self.value(value, After::Indicator(indent));
            }
        }
    }

    /// Writes a scalar, or queues the entries of a collection.
    fn value(&mut self, value: &'a Value, after: After) {
        let (indent, compact) = match after {
            After::Nothing => (0, false),
            After::SimpleKey(column) if value.is_array() => (column, false),
            After::SimpleKey(column) => (column + INDENT, false),
            After::Indicator(column) => (column + INDENT, true),
        };
        let entry = |index, key, value| Entry { key, value, indent, compact: compact && index == 0 };
        match value {
            Value::Null => self.word("null"),
            Value::Bool(boolean) => self.word(if *boolean { "true" } else { "false" }),
            Value::Number(number) => self.word(&format_number(number)),
            Value::String(text) => {
                self.page.separate();
                self.page.string(text, Style::of(text), Some(indent.max(INDENT)));
            }
            Value::Array(items) if items.is_empty() => self.word("[]"),
            Value::Object(entries) if entries.is_empty() => self.word("{}"),
            Value::Array(items) => {
                self.pending
                    .extend(items.iter().enumerate().rev().map(|(index, item)| entry(index, None, item)));
            }
            Value::Object(entries) => {
                let sorted = key_order::sorted(entries).into_iter().enumerate().rev();
                self.pending.extend(sorted.map(|(index, (key, item))| entry(index, Some(key), item)));
            }
        }
    }

    fn word(&mut self, word: &str) {
        self.page.separate();
        self.page.put(word);
    }
}

fn format_number(number: &Number) -> String {
    match number.as_f64().filter(|_| number.is_f64()) {
        None => number.to_string(),
        Some(float) => match from_float(float) {
            Some(whole) if !whole.is_f64() => whole.to_string(),
            _ => format_float(float),
        },
    }
}
