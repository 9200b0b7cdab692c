//! `toYamlPretty`, which is go-yaml v3 with no JSON step: lists are indented, lines are not folded, and a million is
//! `1e+06`.

use std::cmp::Ordering;

use parrel_manifest::yaml;

use super::dates::Time;
use crate::{Failure, Map, Render, Text, Value, format, value::Walk};

const LONGEST_SIMPLE_KEY: usize = 128;

pub fn write(render: &Render, value: &Value) -> Result<String, Failure> {
    let mut writer = Writer { render, output: String::new() };
    writer.value(value, 0, false, &mut Walk::default())?;
    writer.output.truncate(writer.output.strip_suffix('\n').unwrap_or(&writer.output).len());
    Ok(writer.output)
}

struct Writer<'a, 'b> {
    render: &'a Render<'b>,
    output: String,
}

impl Writer<'_, '_> {
    /// `indent` is that of the value's own lines.
    fn value(
        &mut self,
        value: &Value,
        indent: usize,
        after_key: bool,
        walk: &mut Walk,
    ) -> Result<(), Failure> {
        walk.visit(value)?;
        self.render.afford_bytes(self.output.len())?;
        let entries: Vec<(Option<Text>, Value)> = match value {
            Value::List(items) => items.iter().map(|item| (None, item.clone())).collect(),
            Value::Bytes(bytes) => bytes.iter().map(|byte| (None, Value::Byte(*byte))).collect(),
            Value::Map(map) => sorted(map),
            Value::Object(object) => object
                .fields()
                .into_iter()
                .map(|(name, field)| (Some(name.to_lowercase().into()), field))
                .collect(),
            _ => Vec::new(),
        };
        if entries.is_empty() {
            let text = self.scalar(value, indent.max(2))?;
            self.output.extend([if after_key { " " } else { "" }, &text]);
        }
        for (index, (key, item)) in entries.iter().enumerate() {
            if index > 0 || after_key {
                self.start_line(indent);
            }
            let mut is_simple = false;
            if let Some(key) = key {
                is_simple = key.len() <= LONGEST_SIMPLE_KEY && !key.contains(&b'\n');
                let text = self.string(&key.lossy(), indent + 2)?;
                self.output.extend([if is_simple { "" } else { "? " }, &text]);
                if !is_simple {
                    self.start_line(indent);
                }
            }
            self.output.extend([if key.is_some() { ":" } else { "-" }, if is_simple { "" } else { " " }]);
            walk.within(|walk| self.value(item, indent + 2, is_simple, walk))?;
        }
        Ok(())
    }

    fn start_line(&mut self, indent: usize) {
        if !self.output.ends_with('\n') {
            self.output.push('\n');
        }
        self.output.extend(std::iter::repeat_n(' ', indent));
    }

    fn scalar(&self, value: &Value, indent: usize) -> Result<String, Failure> {
        Ok(match value {
            Value::Missing | Value::Nil => "null".into(),
            Value::List(_) | Value::Bytes(_) => "[]".into(),
            Value::Map(_) => "{}".into(),
            Value::Float(number) if number.is_nan() => ".nan".into(),
            Value::Float(number) if number.is_infinite() => number.to_string().replace("inf", ".inf"),
            Value::Float(number) => format::float(*number, 'g', None),
            Value::Object(object) if value.downcast::<Time>().is_some() => {
                object.encoded().text()?.lossy().into()
            }
            Value::Text(_) | Value::Object(_) => self.string(&value.text()?.lossy(), indent)?,
            _ => value.text()?.lossy().into(),
        })
    }

    /// Both versions of go-yaml choose the same quotes, so `toYaml`'s form is unfolded or indented again.
    fn string(&self, text: &str, indent: usize) -> Result<String, Failure> {
        self.render.afford_bytes(text.len() + indent * text.matches('\n').count())?;
        // Unlike v2, v3 allows a tab in a block.
        let untabbed = if text.contains('\n') { text.replace('\t', "_") } else { text.into() };
        let written = yaml::to_string(&untabbed.into());
        if let Some((header, _)) = written.split_once('\n').filter(|_| written.starts_with('|')) {
            let margin = " ".repeat(indent);
            let lines = text.split_inclusive('\n');
            let body = lines.flat_map(|line| [if line == "\n" { "" } else { &margin }, line]);
            return Ok([header, "\n"].into_iter().chain(body).collect());
        }
        let written = if text.contains('\t') { yaml::to_string(&text.into()) } else { written };
        Ok(written.trim_end_matches('\n').replace("\n  \\ ", "  ").replace("\n  ", " "))
    }
}

fn sorted(map: &Map) -> Vec<(Option<Text>, Value)> {
    // The order is not transitive for every set of keys, and the standard sort may panic on such an order.
    let mut entries: Vec<(Option<Text>, Value)> = Vec::new();
    for (key, value) in &*map.entries() {
        let at = entries.partition_point(|(own, _)| {
            own.as_ref().is_some_and(|own| natural(&own.lossy(), &key.lossy()).is_lt())
        });
        entries.insert(at, (Some(key.clone()), value.clone()));
    }
    entries
}

/// Runs of digits compare as numbers. A letter comes after other characters, unless it follows a digit.
fn natural(left: &str, right: &str) -> Ordering {
    let Some(((at, a), b)) = left.char_indices().zip(right.chars()).find(|((_, a), b)| a != b) else {
        return left.len().cmp(&right.len());
    };
    let start = left[..at].trim_end_matches(|c: char| c.is_ascii_digit()).len();
    let number = |text: &str| {
        let digits: String = text[start..].chars().take_while(char::is_ascii_digit).collect();
        (digits.parse::<u128>().unwrap_or(0), digits.len())
    };
    match (a.is_alphabetic(), b.is_alphabetic()) {
        (true, true) => a.cmp(&b),
        (false, false) => (number(left), a).cmp(&(number(right), b)),
        (a, b) if start < at => b.cmp(&a),
        (a, b) => a.cmp(&b),
    }
}
