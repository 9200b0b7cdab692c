//! Keeps what a chart read from Secrets, or generated, out of its errors.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::Value;

/// Shorter words would take line numbers and ordinary words with them.
const SHORTEST_WORD: usize = 4;

/// Kept word by word, since an error puts a value of several lines on one.
#[derive(Default)]
pub struct Redaction {
    words: Vec<String>,
}

impl Redaction {
    /// Hides each string in `value`: as it is, and to and from base64.
    pub fn hide(&mut self, value: &Value) {
        match value {
            Value::String(text) => {
                let decoded = STANDARD.decode(text).unwrap_or_default();
                for form in [text.as_str(), &String::from_utf8_lossy(&decoded), &STANDARD.encode(text)] {
                    let words = form.split_whitespace().filter(|word| word.len() >= SHORTEST_WORD);
                    self.words.extend(words.map(str::to_owned));
                }
            }
            Value::Array(items) => items.iter().for_each(|item| self.hide(item)),
            Value::Object(fields) => fields.values().for_each(|field| self.hide(field)),
            _ => {}
        }
    }

    pub fn apply(&self, message: &str) -> String {
        let mut quoted: Vec<_> = self.words.iter().filter(|word| message.contains(word.as_str())).collect();
        // The longest first, as one may hold another.
        quoted.sort_by_key(|word| std::cmp::Reverse(word.len()));
        quoted.into_iter().fold(message.to_owned(), |message, word| message.replace(word.as_str(), "***"))
    }
}
