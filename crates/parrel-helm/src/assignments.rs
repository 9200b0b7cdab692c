//! The language of `--set` and its kin: `a.b[0].c=1,d={x,y}`.

use serde_json::Value as Json;

use crate::values::{Table, use_floats};

// Helm's limits.
const LARGEST_INDEX: usize = 65_536;
const MOST_STEPS: usize = 31;

/// How the right side of an assignment is read.
#[derive(Clone, Copy)]
pub(crate) enum Syntax<'a> {
    /// Up to a comma, or a list in braces, with this to convert each text.
    Plain(&'a dyn Fn(String) -> Result<Json, String>),
    Json,
    /// All the rest, with no escapes.
    Literal,
}

enum Step {
    Key(String),
    Index(usize),
}

struct Reader<'a> {
    rest: &'a str,
    syntax: Syntax<'a>,
}

pub(crate) fn apply(table: &mut Table, text: &str, syntax: Syntax) -> Result<(), String> {
    let mut reader = Reader { rest: text, syntax };
    let mut root = Json::Object(std::mem::take(table));
    let outcome = reader.assign_all(&mut root);
    if let Json::Object(changed) = root {
        *table = changed;
    }
    outcome
}

/// What `--set` makes of a text. It has no floats, and a leading zero keeps a number a string.
pub(crate) fn typed(text: String) -> Json {
    match &*text.to_ascii_lowercase() {
        "true" => true.into(),
        "false" => false.into(),
        "null" => Json::Null,
        "0" => 0.into(),
        other if other.starts_with('0') => text.into(),
        other => other.parse::<i64>().map_or_else(|_| text.into(), Json::from),
    }
}

impl Reader<'_> {
    fn assign_all(&mut self, root: &mut Json) -> Result<(), String> {
        while !self.rest.is_empty() {
            let (path, value) = (self.path()?, self.value()?);
            if !matches!(path.last(), Some(Step::Key(key)) if key.is_empty()) {
                *path.into_iter().try_fold(&mut *root, enter)? = value;
            }
        }
        Ok(())
    }

    /// The text before the first of `stops`, and which that was.
    fn until(&mut self, stops: &[char]) -> (String, Option<char>) {
        let (mut text, mut characters) = (String::new(), self.rest.chars());
        let is_literal = matches!(self.syntax, Syntax::Literal);
        let stop = loop {
            match characters.next() {
                Some('\\') if !is_literal => text.extend(characters.next()),
                Some(',') if is_literal => text.push(','),
                Some(character) if !stops.contains(&character) => text.push(character),
                stop => break stop,
            }
        };
        self.rest = characters.as_str();
        (text, stop)
    }

    fn skip(&mut self, character: char) -> bool {
        let Some(rest) = self.rest.strip_prefix(character) else { return false };
        self.rest = rest;
        true
    }

    fn path(&mut self) -> Result<Vec<Step>, String> {
        let (mut steps, mut after_index) = (Vec::new(), false);
        while steps.len() <= 2 * MOST_STEPS {
            let (key, stop) = self.until(&['=', '[', '.', ',']);
            if !after_index {
                steps.push(Step::Key(key));
            } else if !key.is_empty() {
                return Err("an index must be followed by ., [ or =".into());
            }
            after_index = stop == Some('[');
            match stop {
                Some('=')
                    if steps.iter().filter(|step| matches!(step, Step::Key(_))).count() > MOST_STEPS =>
                {
                    break;
                }
                Some('=') => return Ok(steps),
                Some('.') => {}
                Some('[') => match self.until(&[']']).0.parse() {
                    Ok(index @ ..=LARGEST_INDEX) => steps.push(Step::Index(index)),
                    _ => return Err(format!("an index must be a number from 0 to {LARGEST_INDEX}")),
                },
                // What was read may be the end of a secret, so it is not shown.
                _ => return Err(r"a key has no value; write a comma in a value as \,".into()),
            }
        }
        Err(format!("a key has more than {MOST_STEPS} parts"))
    }

    fn value(&mut self) -> Result<Json, String> {
        let syntax = self.syntax;
        match syntax {
            Syntax::Literal => Ok(std::mem::take(&mut self.rest).into()),
            Syntax::Json => self.json(),
            Syntax::Plain(_) if self.rest.is_empty() => Ok("".into()),
            Syntax::Plain(convert) if self.skip('{') => {
                let mut items = Vec::new();
                loop {
                    let (text, stop) = self.until(&[',', '}']);
                    let stop = stop.ok_or("a list must end with }")?;
                    items.push(convert(text)?);
                    if stop == '}' {
                        self.skip(',');
                        return Ok(items.into());
                    }
                }
            }
            Syntax::Plain(convert) => convert(self.until(&[',']).0),
        }
    }

    fn json(&mut self) -> Result<Json, String> {
        self.rest = self.rest.trim_start();
        if self.rest.is_empty() || self.skip(',') {
            return Ok(Json::Null);
        }
        let mut stream = serde_json::Deserializer::from_str(self.rest).into_iter();
        let mut value = stream.next().transpose().map_err(|error| error.to_string())?.unwrap_or_default();
        self.rest = self.rest[stream.byte_offset()..].trim_start();
        self.skip(',');
        use_floats(&mut value);
        Ok(value)
    }
}

fn enter(place: &mut Json, step: Step) -> Result<&mut Json, String> {
    if place.is_null() {
        *place = if matches!(step, Step::Key(_)) { Table::new().into() } else { Json::Array(Vec::new()) };
    }
    match (place, step) {
        (Json::Object(table), Step::Key(key)) => Ok(table.entry(key).or_insert(Json::Null)),
        (Json::Array(items), Step::Index(index)) => {
            items.resize(items.len().max(index + 1), Json::Null);
            Ok(&mut items[index])
        }
        (_, Step::Key(key)) => Err(format!("{key} is set in something that is not a map")),
        (_, Step::Index(index)) => Err(format!("[{index}] is set in something that is not a list")),
    }
}
