//! JSON, which go-yaml's dialect does not include: it lacks `\/` and surrogate pairs, among other things.

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Deserializer, Value};

use super::{Fault, Outline, is_list};
use crate::yaml::number::from_float;

/// The JSON objects with which a text starts.
pub(super) struct Prefix {
    pub documents: Vec<(Value, Outline)>,
    /// The bytes that they take.
    pub length: usize,
    /// Why what follows is not one more, if it starts like one.
    pub fault: Option<Fault>,
}

pub(super) fn read_prefix(text: &str) -> Prefix {
    let mut prefix = Prefix { documents: Vec::new(), length: 0, fault: None };
    let mut lines = Lines { text, offset: 0, line: 1 };
    if text.trim_ascii_start().starts_with('{') {
        parrel_memory::expect_json(text.as_bytes());
    }
    let mut stream = Deserializer::from_str(text).into_iter::<Value>();
    loop {
        let rest = text[prefix.length..].trim_ascii_start();
        let start = text.len() - rest.len();
        if rest.is_empty() && prefix.length > 0 {
            prefix.length = start;
        }
        match rest.starts_with('{').then(|| stream.next()).flatten() {
            None => return prefix,
            Some(Err(error)) => return Prefix { fault: Some(fault(text, &error)), ..prefix },
            Some(Ok(mut value)) => {
                prefix.length = stream.byte_offset();
                make_whole_floats_integers(&mut value);
                let outline = lines.outline(&text[start..prefix.length], &value);
                prefix.documents.push((value, outline));
            }
        }
    }
}

/// Syntax errors are the only kind that reading a `Value` gives, and their messages quote nothing.
fn fault(text: &str, error: &serde_json::Error) -> Fault {
    let message = error.to_string();
    let cause = message.split(" at line ").next().unwrap_or_default();
    let line = text.split('\n').nth(error.line().saturating_sub(1)).unwrap_or_default();
    let column = line.char_indices().take_while(|(offset, _)| *offset < error.column()).count();
    Fault {
        line: error.line(),
        column: Some(column.max(1)),
        cause: format!("the JSON is malformed: {cause}"),
    }
}

fn make_whole_floats_integers(value: &mut Value) {
    match value {
        Value::Number(number) if number.is_f64() => {
            if let Some(settled) = number.as_f64().and_then(from_float) {
                *number = settled;
            }
        }
        Value::Array(items) => items.iter_mut().for_each(make_whole_floats_integers),
        Value::Object(entries) => entries.values_mut().for_each(make_whole_floats_integers),
        _ => {}
    }
}

/// Counts lines up to ever later parts of a text.
struct Lines<'a> {
    text: &'a str,
    offset: usize,
    line: usize,
}

impl Lines<'_> {
    /// `source` is the part of the text from which `value` was read.
    fn outline(&mut self, source: &str, value: &Value) -> Outline {
        #[derive(Deserialize)]
        struct List<'a> {
            #[serde(borrow)]
            items: Vec<&'a RawValue>,
        }

        let offset = source.as_ptr().addr() - self.text.as_ptr().addr();
        self.line += self.text[self.offset..offset].matches('\n').count();
        self.offset = offset;
        let mut outline = Outline::at(self.line);
        if is_list(value)
            && let Ok(List { items }) = serde_json::from_str(source)
        {
            let items = items.iter().zip(crate::items(&value["items"]));
            outline.items = items.map(|(source, item)| self.outline(source.get(), item)).collect();
        }
        outline
    }
}
