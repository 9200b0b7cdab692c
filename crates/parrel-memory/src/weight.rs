//! How much memory JSON takes as a tree, which can be ninety times its text.

use serde_json::Value;

/// A B-tree allocates a whole node for its first entry.
pub const MAPPING_WEIGHT: usize = 640;
/// A list has room for four items from its first.
const LIST_WEIGHT: usize = 144;
/// Of one more item or entry, with the room that is left spare.
const PART_WEIGHT: usize = 64;
const STRING_WEIGHT: usize = 24;

/// An estimate, in bytes.
pub fn weight(value: &Value) -> usize {
    let with_parts = |own, count: usize| own + PART_WEIGHT * count.saturating_sub(1);
    match value {
        Value::String(text) => STRING_WEIGHT + text.len(),
        Value::Array(items) => with_parts(LIST_WEIGHT, items.len()) + items.iter().map(weight).sum::<usize>(),
        Value::Object(entries) => {
            let each = entries.iter().map(|(key, value)| STRING_WEIGHT + key.len() + weight(value));
            with_parts(MAPPING_WEIGHT, entries.len()) + each.sum::<usize>()
        }
        _ => 0,
    }
}

/// The [`weight`] that a text will have once it is parsed.
pub fn weight_of_json(mut text: &[u8]) -> usize {
    let mut total = 0;
    while let Some(byte) = text.split_off_first() {
        total += match byte {
            b'{' => MAPPING_WEIGHT,
            b'[' => LIST_WEIGHT,
            b',' => PART_WEIGHT,
            b'"' => {
                let length = string_length(text);
                text = text.get(length + 1..).unwrap_or_default();
                STRING_WEIGHT + length
            }
            _ => 0,
        };
    }
    total
}

/// Up to the closing quote.
fn string_length(text: &[u8]) -> usize {
    let mut length = 0;
    while let Some(found) = text.get(length..).and_then(|rest| memchr::memchr2(b'"', b'\\', rest)) {
        if text[length + found] == b'"' {
            return length + found;
        }
        length += found + 2;
    }
    text.len()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::allocator::HELD;

    #[test]
    fn both_estimates_are_near_what_the_allocator_gives() {
        let pod = r#"{"name": "web", "ports": [{"port": 80}, {"port": 443}], "args": ["-a", "{[,"]}"#;
        for item in [r#"{"a": 1}"#, "[1]", r#""a \" {{{{{{{{ \\""#, pod] {
            let text = format!("[{}]", [item; 1000].join(","));
            HELD.set(0);
            let value: Value = serde_json::from_str(&text).unwrap();
            let held = HELD.get();
            for estimate in [weight(&value), weight_of_json(text.as_bytes())] {
                assert!((held * 9 / 10..held * 2).contains(&estimate), "{estimate} for {held}: {item}");
            }
        }
    }
}
