//! TOML as Helm writes and reads it.

use super::{
    dates::{Civil, Time},
    json::push_escaped,
};
use crate::{Element, Failure, List, Map, Render, Text, Type, Value, format, value::Walk};

const TABLES: &Type = &Type::new("[]map[string]interface {}", Element::Any);

pub fn write(render: &Render, value: &Value) -> Result<String, Failure> {
    let mut writer = Writer { render, output: String::new(), path: Vec::new() };
    match table_of(value) {
        Some(table) => writer.table(&table, &mut Walk::default())?,
        None if value.is_nil() && value.length().is_some() => {}
        None if value.is_nil() => return Err(Failure::new("toml: cannot encode nil")),
        None if holds_tables(value) => {
            return Err(Failure::new("toml: top-level values must be Go maps or structs"));
        }
        None => writer.inline(value, &mut Walk::default())?,
    }
    Ok(writer.output)
}

fn table_of(value: &Value) -> Option<Map> {
    match value {
        Value::Map(map) => Some(map.clone()),
        Value::Object(object) => {
            Some(object.fields()).filter(|fields| !fields.is_empty()).map(Map::from_iter)
        }
        _ => None,
    }
}

/// Whether it is written under headers: a table, or a list of nothing else.
fn holds_tables(value: &Value) -> bool {
    match value {
        Value::List(items) => !items.is_empty() && items.iter().all(|item| table_of(item).is_some()),
        _ => table_of(value).is_some(),
    }
}

/// Tables come last, and nil is left out.
fn ordered(table: &Map) -> Vec<(Text, Value)> {
    let mut entries: Vec<_> = table.entries().clone().into_iter().collect();
    entries.sort_by_cached_key(|(_, value)| holds_tables(value));
    entries
}

fn quoted(text: &Text) -> String {
    let mut quoted = String::from('"');
    text.lossy().chars().for_each(|rune| push_escaped(&mut quoted, rune, rune == '\x7f'));
    quoted + "\""
}

fn key(text: &Text) -> String {
    let is_bare =
        !text.is_empty() && text.iter().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(byte));
    if is_bare { text.lossy().into() } else { quoted(text) }
}

struct Writer<'a, 'b> {
    render: &'a Render<'b>,
    output: String,
    path: Vec<String>,
}

impl Writer<'_, '_> {
    fn table(&mut self, table: &Map, walk: &mut Walk) -> Result<(), Failure> {
        let indent = "  ".repeat(self.path.len());
        for (name, value) in ordered(table) {
            walk.visit(&value)?;
            if value.is_nil() {
                continue;
            }
            if !holds_tables(&value) {
                self.output.extend([&indent, &key(&name), " = "]);
                self.inline(&value, walk)?;
                self.output.push('\n');
                continue;
            }
            self.path.push(key(&name));
            let (tables, open, close) = match &value {
                Value::List(items) => (&**items, "[[", "]]"),
                _ => (std::slice::from_ref(&value), "[", "]"),
            };
            for table in tables.iter().filter_map(table_of) {
                if !self.output.is_empty() && (self.path.len() == 1 || open == "[[") {
                    self.output.push('\n');
                }
                self.output.extend([&indent, open, &self.path.join("."), close, "\n"]);
                self.render.afford_bytes(self.output.len())?;
                walk.within(|walk| self.table(&table, walk))?;
            }
            self.path.pop();
        }
        Ok(())
    }

    fn inline(&mut self, value: &Value, walk: &mut Walk) -> Result<(), Failure> {
        walk.visit(value)?;
        self.render.afford_bytes(self.output.len())?;
        if let Some(table) = table_of(value) {
            let entries = ordered(&table);
            self.output.push('{');
            for (index, (name, item)) in entries.iter().enumerate().filter(|(_, (_, item))| !item.is_nil()) {
                self.output.extend([&key(name), " = "]);
                walk.within(|walk| self.inline(item, walk))?;
                self.output.push_str(if index + 1 < entries.len() { ", " } else { "" });
            }
            self.output.push('}');
            return Ok(());
        }
        let text = match value {
            Value::Missing | Value::Nil => {
                return Err(Failure::new("toml: cannot encode array with nil element"));
            }
            Value::List(items) => {
                self.output.push('[');
                for (index, item) in items.iter().enumerate() {
                    self.output.push_str(if index > 0 { ", " } else { "" });
                    walk.within(|walk| self.inline(item, walk))?;
                }
                "]".into()
            }
            Value::Bytes(bytes) => format!("{:?}", &**bytes),
            Value::Text(text) => quoted(text),
            Value::Float(number) if !number.is_finite() => number.to_string().to_lowercase(),
            Value::Float(number) => {
                let text = format::float(*number, 'g', None);
                if text.contains(['.', 'e']) { text } else { text + ".0" }
            }
            Value::Object(object) if value.downcast::<Time>().is_some() => {
                object.encoded().text()?.lossy().into()
            }
            Value::Object(_) => quoted(&value.text()?),
            _ => value.text()?.lossy().into(),
        };
        self.output.push_str(&text);
        Ok(())
    }
}

pub fn read(text: &[u8]) -> Result<Value, Failure> {
    let text = std::str::from_utf8(text).map_err(|_| Failure::new("toml: invalid UTF-8"))?;
    // Each of these can open a table, and the parser cannot be stopped.
    let tables = text.matches(['{', '[', '.', '=', ',']).count();
    parrel_memory::expect(tables * 2 * parrel_memory::MAPPING_WEIGHT);
    let table = text.parse::<toml::Table>().map_err(|error| {
        let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
        Failure::new(format!("toml: line {}: {}", before.split('\n').count(), error.message()))
    })?;
    Ok(convert(toml::Value::Table(table)))
}

/// The parser has bounded the depth.
fn convert(value: toml::Value) -> Value {
    match value {
        toml::Value::String(text) => text.into(),
        toml::Value::Integer(number) => Value::Int64(number),
        toml::Value::Float(number) => number.into(),
        toml::Value::Boolean(truth) => truth.into(),
        toml::Value::Datetime(moment) => time(&moment).into(),
        toml::Value::Array(items) => {
            let is_tables = !items.is_empty() && items.iter().all(toml::Value::is_table);
            List::new(if is_tables { TABLES } else { List::ANY }, items.into_iter().map(convert).collect())
                .into()
        }
        toml::Value::Table(table) => {
            table.into_iter().map(|(key, value)| (key, convert(value))).collect::<Map>().into()
        }
    }
}

fn time(moment: &toml::value::Datetime) -> Time {
    let mut civil = Civil { month: 1, day: 1, ..Civil::default() };
    if let Some(date) = moment.date {
        (civil.year, civil.month, civil.day) = (date.year.into(), date.month.into(), date.day.into());
    }
    if let Some(time) = moment.time {
        (civil.hour, civil.minute) = (time.hour.into(), time.minute.into());
        (civil.second, civil.nanosecond) =
            (time.second.unwrap_or(0).into(), time.nanosecond.unwrap_or(0).into());
    }
    match (moment.offset, moment.date, moment.time) {
        (Some(toml::value::Offset::Custom { minutes }), ..) if minutes != 0 => {
            civil.at(i64::from(minutes) * 60, "")
        }
        (Some(_), ..) => civil.at(0, "UTC"),
        (_, None, _) => civil.at(0, "time-local"),
        (_, _, None) => civil.at(0, "date-local"),
        _ => civil.at(0, "datetime-local"),
    }
}
