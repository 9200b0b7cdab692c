//! Cuts a list into its items as it arrives. A page of CRDs or of large resources can have hundreds of megabytes.

/// A list is an object with one array in it, whose items are objects.
#[derive(Default)]
pub struct Page {
    /// The text so far without the items, which is JSON again once it is whole.
    pub rest: Vec<u8>,
    item: Vec<u8>,
    depth: usize,
    is_in_items: bool,
    is_in_string: bool,
    is_escaped: bool,
}

impl Page {
    /// Gives `take` the text of each item that `bytes` complete.
    pub fn read<E>(
        &mut self,
        mut bytes: &[u8],
        mut take: impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        while let Some(&first) = bytes.first() {
            let plain = if self.is_in_string && !self.is_escaped {
                memchr::memchr2(b'"', b'\\', bytes).unwrap_or(bytes.len())
            } else {
                0
            };
            let (piece, was_in_item) =
                (bytes.split_off(..plain.max(1)).unwrap_or_default(), self.is_in_item());
            if plain == 0 {
                self.note(first);
            }
            if was_in_item || self.is_in_item() {
                self.item.extend_from_slice(piece);
            } else if !(self.is_in_items && first == b',') {
                self.rest.extend_from_slice(piece);
            }
            if was_in_item && !self.is_in_item() {
                take(&self.item)?;
                self.item.clear();
            }
        }
        Ok(())
    }

    fn is_in_item(&self) -> bool {
        self.is_in_items && self.depth > 2
    }

    fn note(&mut self, byte: u8) {
        match byte {
            _ if self.is_escaped => self.is_escaped = false,
            b'\\' => self.is_escaped = true,
            b'"' => self.is_in_string = !self.is_in_string,
            b'{' | b'[' => {
                self.depth += 1;
                self.is_in_items |= self.depth == 2 && byte == b'[';
            }
            b'}' | b']' => {
                self.depth = self.depth.saturating_sub(1);
                self.is_in_items &= self.depth > 1;
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn the_items_are_the_same_wherever_the_text_is_cut() {
        let items = json!([{"a": "}],{\"\\", "b": [{"c": []}]}, {}, {"\\\"": ","}]);
        let list = json!({"apiVersion": "[v1", "items": items, "metadata": {"continue": "a,b", "x": [{}]}});
        for text in [list.to_string(), format!("{list:#}")] {
            for size in 1..text.len() {
                let (mut page, mut found) = (Page::default(), Vec::<Value>::new());
                for piece in text.as_bytes().chunks(size) {
                    page.read(piece, |item| serde_json::from_slice(item).map(|item| found.push(item)))
                        .unwrap();
                }
                let mut whole: Value = serde_json::from_slice(&page.rest).unwrap();
                assert_eq!(std::mem::replace(&mut whole["items"], found.into()), json!([]));
                assert_eq!(whole, list);
            }
        }
    }
}
