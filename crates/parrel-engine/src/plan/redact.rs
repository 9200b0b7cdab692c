//! Keeps secrets out of messages and diffs. The API server quotes what it refuses.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Masking anything shorter would garble messages and hide little.
const SHORTEST_SECRET: usize = 4;
const SECRET_ENDINGS: [&str; 7] =
    ["password", "passwd", "passphrase", "token", "secret", "key", "credentials"];

/// Texts to hide, in the forms in which they may be quoted.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Redactor(Vec<String>);

impl std::fmt::Debug for Redactor {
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

impl Redactor {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn add(&mut self, plain: &str) {
        if plain.len() < SHORTEST_SECRET {
            return;
        }
        let quoted = Value::from(plain).to_string();
        let whole = [quoted[1..quoted.len() - 1].to_owned(), STANDARD.encode(plain)];
        let lines = plain.lines().map(|line| line.trim().to_owned());
        self.0.extend(lines.chain(whole).filter(|form| form.len() >= SHORTEST_SECRET));
    }

    /// Hides each string in `value` word by word, and also what it decodes to. That suits a template's error, which
    /// puts a value of several lines on one.
    pub fn add_words(&mut self, value: &Value) {
        match value {
            Value::String(text) => {
                let decoded = STANDARD.decode(text).unwrap_or_default();
                for form in [text.as_str(), &String::from_utf8_lossy(&decoded), &STANDARD.encode(text)] {
                    let words = form.split_whitespace().filter(|word| word.len() >= SHORTEST_SECRET);
                    self.0.extend(words.map(str::to_owned));
                }
            }
            Value::Array(items) => items.iter().for_each(|item| self.add_words(item)),
            Value::Object(fields) => fields.values().for_each(|field| self.add_words(field)),
            _ => {}
        }
    }

    /// Hides the words of those values whose keys say that they are secret.
    pub fn add_credentials(&mut self, values: &Value) {
        match values {
            Value::Array(items) => items.iter().for_each(|item| self.add_credentials(item)),
            Value::Object(fields) => {
                for (key, value) in fields {
                    let key = key.to_lowercase();
                    if value.is_string() && SECRET_ENDINGS.iter().any(|ending| key.ends_with(ending)) {
                        self.add_words(value);
                    }
                    self.add_credentials(value);
                }
            }
            _ => {}
        }
    }

    /// Hides every string and number in `value`.
    pub(crate) fn add_leaves(&mut self, value: &Value) {
        match value {
            Value::String(text) => self.add(text),
            Value::Number(number) => self.add(&number.to_string()),
            Value::Array(items) => items.iter().for_each(|item| self.add_leaves(item)),
            Value::Object(fields) => fields.values().for_each(|field| self.add_leaves(field)),
            Value::Null | Value::Bool(_) => {}
        }
    }

    /// Hides the values of a Secret.
    pub(crate) fn add_data(&mut self, secret: &Value) {
        for encoded in
            secret["data"].as_object().into_iter().flatten().filter_map(|(_, value)| value.as_str())
        {
            self.add(&String::from_utf8_lossy(&STANDARD.decode(encoded).unwrap_or_default()));
            self.0.extend((encoded.len() >= SHORTEST_SECRET).then(|| encoded.to_owned()));
        }
    }

    pub(crate) fn join(&mut self, other: &Self) {
        self.0.extend(other.0.iter().cloned());
    }

    /// The text with `[redacted]` in place of each secret.
    pub fn redact(&self, text: &str) -> String {
        let mut quoted: Vec<_> = self.0.iter().filter(|form| text.contains(form.as_str())).collect();
        // The longest first, as one may hold another.
        quoted.sort_by_key(|form| std::cmp::Reverse(form.len()));
        quoted.into_iter().fold(text.to_owned(), |text, form| text.replace(form, "[redacted]"))
    }
}
