//! Writes JSON as Go's `encoding/json` does.

use base64::Engine;

use super::encoding::BASE64;
use crate::{Failure, Render, Text, Value, format, value::Walk};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Compact,
    Pretty,
    /// Compact, with `<`, `>` and `&` as they are.
    Raw,
}

pub fn write(render: &Render, value: &Value, form: Form) -> Result<String, Failure> {
    let mut writer = Writer { render, form, output: String::new() };
    writer.value(value, 0, &mut Walk::default())?;
    Ok(writer.output)
}

struct Writer<'a, 'b> {
    render: &'a Render<'b>,
    form: Form,
    output: String,
}

impl Writer<'_, '_> {
    fn value(&mut self, value: &Value, depth: usize, walk: &mut Walk) -> Result<(), Failure> {
        walk.visit(value)?;
        self.render.afford_bytes(self.output.len())?;
        match value {
            _ if value.is_nil() => self.output.push_str("null"),
            Value::Float(number) => self.output.push_str(&float(*number)?),
            Value::Text(text) => self.string(text),
            Value::Bytes(bytes) => self.string(BASE64.encode(&**bytes).as_bytes()),
            Value::List(items) => {
                self.collection(['[', ']'], items.iter().map(|item| (None, item)), depth, walk)?;
            }
            Value::Map(map) => {
                let entries = map.entries();
                self.collection(
                    ['{', '}'],
                    entries.iter().map(|(key, item)| (Some(key), item)),
                    depth,
                    walk,
                )?;
            }
            Value::Object(object) => match object.encoded() {
                Value::Map(map) => {
                    // A struct keeps the order of its fields, whose JSON names mostly differ only in case.
                    let (fields, entries) = (object.fields(), map.entries());
                    let mut ordered: Vec<_> = entries.iter().map(|(key, item)| (Some(key), item)).collect();
                    ordered.sort_by_key(|(key, _)| {
                        let is_key =
                            |name: &str| key.is_some_and(|key| key.eq_ignore_ascii_case(name.as_bytes()));
                        fields.iter().position(|(name, _)| is_key(name)).unwrap_or(usize::MAX)
                    });
                    self.collection(['{', '}'], ordered.into_iter(), depth, walk)?;
                }
                other => walk.within(|walk| self.value(&other, depth, walk))?,
            },
            _ => self.output.push_str(&value.text()?.lossy()),
        }
        Ok(())
    }

    fn collection<'v>(
        &mut self,
        [open, close]: [char; 2],
        entries: impl ExactSizeIterator<Item = (Option<&'v Text>, &'v Value)>,
        depth: usize,
        walk: &mut Walk,
    ) -> Result<(), Failure> {
        let count = entries.len();
        self.output.push(open);
        for (index, (key, item)) in entries.enumerate() {
            self.new_line(depth + 1);
            if let Some(key) = key {
                self.string(key);
                self.output.push_str(if self.form == Form::Pretty { ": " } else { ":" });
            }
            walk.within(|walk| self.value(item, depth + 1, walk))?;
            if index + 1 < count {
                self.output.push(',');
            } else {
                self.new_line(depth);
            }
        }
        self.output.push(close);
        Ok(())
    }

    fn new_line(&mut self, depth: usize) {
        if self.form == Form::Pretty {
            self.output.push('\n');
            self.output.extend(std::iter::repeat_n("  ", depth));
        }
    }

    fn string(&mut self, text: &[u8]) {
        self.output.push('"');
        for (rune, bytes) in Text::runes(text) {
            let is_unsafe = match rune {
                '<' | '>' | '&' => self.form != Form::Raw,
                char::REPLACEMENT_CHARACTER => bytes.len() == 1,
                _ => matches!(rune, '\u{2028}' | '\u{2029}'),
            };
            push_escaped(&mut self.output, rune, is_unsafe);
        }
        self.output.push('"');
    }
}

/// Writes a character of a JSON or TOML string. One that `is_unsafe` is written as its number.
pub fn push_escaped(output: &mut String, rune: char, is_unsafe: bool) {
    match rune {
        '"' | '\\' => output.extend(['\\', rune]),
        '\n' => output.push_str("\\n"),
        '\r' => output.push_str("\\r"),
        '\t' => output.push_str("\\t"),
        '\x08' => output.push_str("\\b"),
        '\x0c' => output.push_str("\\f"),
        _ if is_unsafe || rune < ' ' => output.extend(["\\u", &format!("{:04x}", u32::from(rune))]),
        _ => output.push(rune),
    }
}

fn float(number: f64) -> Result<String, Failure> {
    if !number.is_finite() {
        return Err(Failure::new("json: unsupported value: not a finite number"));
    }
    Ok(if number == 0.0 || (1e-6..1e21).contains(&number.abs()) {
        number.to_string()
    } else {
        format::float(number, 'e', None).replace("e-0", "e-")
    })
}
