//! Keeps secrets out of messages and diffs. The API server quotes what it refuses.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Masking anything shorter would garble messages and hide little.
const SHORTEST_SECRET: usize = 4;

/// Texts to hide, in the forms in which they may be quoted.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Secrets(Vec<String>);

impl std::fmt::Debug for Secrets {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} secrets", self.0.len())
    }
}

/// Texts to hide, whose forms are made only when there is something to hide them in.
#[derive(Default)]
pub struct Masked(pub Vec<String>);

impl std::fmt::Debug for Masked {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} secrets", self.0.len())
    }
}

impl Secrets {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn add(&mut self, plain: &str) {
        if plain.len() < SHORTEST_SECRET {
            return;
        }
        let quoted = Value::from(plain).to_string();
        let whole = [quoted[1..quoted.len() - 1].to_owned(), STANDARD.encode(plain)];
        let lines = plain.lines().map(|line| line.trim().to_owned());
        self.0.extend(lines.chain(whole).filter(|form| form.len() >= SHORTEST_SECRET));
    }

    /// Every string and number in it.
    pub fn add_leaves(&mut self, value: &Value) {
        match value {
            Value::String(text) => self.add(text),
            Value::Number(number) => self.add(&number.to_string()),
            Value::Array(items) => items.iter().for_each(|item| self.add_leaves(item)),
            Value::Object(fields) => fields.values().for_each(|field| self.add_leaves(field)),
            Value::Null | Value::Bool(_) => {}
        }
    }

    /// The values of a Secret.
    pub fn add_data(&mut self, secret: &Value) {
        for encoded in
            secret["data"].as_object().into_iter().flatten().filter_map(|(_, value)| value.as_str())
        {
            self.add(&String::from_utf8_lossy(&STANDARD.decode(encoded).unwrap_or_default()));
            self.0.extend((encoded.len() >= SHORTEST_SECRET).then(|| encoded.to_owned()));
        }
    }

    pub fn join(&mut self, other: &Self) {
        self.0.extend(other.0.iter().cloned());
    }

    pub fn redact(&self, text: &str) -> String {
        let mut quoted: Vec<_> = self.0.iter().filter(|form| text.contains(form.as_str())).collect();
        // The longest first, as one may hold another.
        quoted.sort_by_key(|form| std::cmp::Reverse(form.len()));
        quoted.into_iter().fold(text.to_owned(), |text, form| text.replace(form, "[redacted]"))
    }
}
