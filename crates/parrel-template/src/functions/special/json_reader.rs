//! Reads JSON as Go's `encoding/json` does: numbers are exact to the last bit, and bad Unicode is replaced.

use std::collections::BTreeMap;

use crate::{Failure, Map, Text, Value, value::Walk};

/// The error is in Go's words, which quote one character, since Helm hands it to the template.
pub fn read(text: &[u8]) -> Result<Value, Failure> {
    let mut reader = Reader(text);
    let value = reader.value(&mut Walk::default())?;
    if reader.peek().is_some() { Err(reader.fault("after top-level value")) } else { Ok(value) }
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn fault(&self, context: &str) -> Failure {
        // Within a token, Go takes the end of the text for a space.
        let is_in_token =
            context.starts_with("in ") && context != "in string literal" || context.contains("numeric");
        let shown = match self.0.first().or(is_in_token.then_some(&b' ')) {
            None => return Failure::new("unexpected end of JSON input"),
            Some(b'"') => "\"".into(),
            Some(byte @ ..0x80) => byte.escape_ascii().to_string(),
            Some(byte) => char::from(*byte).into(),
        };
        Failure::new(format!("invalid character '{shown}' {context}"))
    }

    fn take_while(&mut self, test: impl Fn(&u8) -> bool) -> &'a [u8] {
        let (taken, rest) = self.0.split_at(self.0.iter().take_while(|byte| test(byte)).count());
        self.0 = rest;
        taken
    }

    fn take(&mut self, any_of: &[u8]) -> bool {
        self.0.first().is_some_and(|byte| any_of.contains(byte)) && self.0.split_off_first().is_some()
    }

    /// The next byte that is not a space.
    fn peek(&mut self) -> Option<u8> {
        self.take_while(|byte| b" \t\r\n".contains(byte));
        self.0.first().copied()
    }

    fn mark(&mut self, mark: u8) -> bool {
        self.peek().is_some() && self.take(&[mark])
    }

    fn require(&mut self, mark: u8, context: &str) -> Result<(), Failure> {
        if self.mark(mark) { Ok(()) } else { Err(self.fault(context)) }
    }

    fn value(&mut self, walk: &mut Walk) -> Result<Value, Failure> {
        parrel_memory::check();
        walk.visit(&Value::Nil)?;
        match self.peek() {
            _ if self.take(b"{") => walk.within(|walk| self.object(walk)),
            _ if self.take(b"[") => walk.within(|walk| self.array(walk)),
            _ if self.take(b"\"") => self.string().map(Value::Text),
            Some(b't') => self.word("true", true.into()),
            Some(b'f') => self.word("false", false.into()),
            Some(b'n') => self.word("null", Value::Nil),
            Some(b'-' | b'0'..=b'9') => self.number(),
            _ => Err(self.fault("looking for beginning of value")),
        }
    }

    fn object(&mut self, walk: &mut Walk) -> Result<Value, Failure> {
        let mut entries = BTreeMap::new();
        while !self.mark(b'}') {
            if !entries.is_empty() {
                self.require(b',', "after object key:value pair")?;
            }
            self.require(b'"', "looking for beginning of object key string")?;
            let key = self.string()?;
            self.require(b':', "after object key")?;
            entries.insert(key, self.value(walk)?);
        }
        Ok(Map::new(Map::ANY, entries).into())
    }

    fn array(&mut self, walk: &mut Walk) -> Result<Value, Failure> {
        let mut items = Vec::new();
        while !self.mark(b']') {
            if !items.is_empty() {
                self.require(b',', "after array element")?;
            }
            items.push(self.value(walk)?);
        }
        Ok(items.into())
    }

    fn word(&mut self, word: &str, value: Value) -> Result<Value, Failure> {
        match word.bytes().find(|letter| !self.take(&[*letter])) {
            Some(letter) => {
                Err(self.fault(&format!("in literal {word} (expecting '{}')", char::from(letter))))
            }
            None => Ok(value),
        }
    }

    fn digits(&mut self, context: &str) -> Result<(), Failure> {
        if self.take_while(u8::is_ascii_digit).is_empty() { Err(self.fault(context)) } else { Ok(()) }
    }

    fn number(&mut self) -> Result<Value, Failure> {
        let start = self.0;
        self.take(b"-");
        if !self.take(b"0") {
            self.digits("in numeric literal")?;
        }
        if self.take(b".") {
            self.digits("after decimal point in numeric literal")?;
        }
        if self.take(b"eE") {
            self.take(b"+-");
            self.digits("in exponent of numeric literal")?;
        }
        let number = String::from_utf8_lossy(&start[..start.len() - self.0.len()]).parse::<f64>();
        let number = number.ok().filter(|number| number.is_finite());
        number.map(Value::Float).ok_or_else(|| Failure::new("json: a number is out of range"))
    }

    fn string(&mut self) -> Result<Text, Failure> {
        let mut text = String::new();
        loop {
            let plain = self.take_while(|byte| *byte >= b' ' && !b"\"\\".contains(byte));
            text.extend(Text::runes(plain).map(|(rune, _)| rune));
            let mut units = Vec::new();
            while self.take(b"\\") {
                units.push(self.escape()?);
            }
            if units.is_empty() {
                return if self.take(b"\"") { Ok(text.into()) } else { Err(self.fault("in string literal")) };
            }
            text.push_str(&String::from_utf16_lossy(&units));
        }
    }

    fn escape(&mut self) -> Result<u16, Failure> {
        if self.take(b"u") {
            return (0..4).try_fold(0, |unit, _| {
                let digit = (0..16)
                    .zip(b"0123456789abcdef")
                    .find(|(_, digit)| self.take(&[**digit, digit.to_ascii_uppercase()]));
                digit
                    .map(|(digit, _)| unit << 4 | digit)
                    .ok_or_else(|| self.fault("in \\u hexadecimal character escape"))
            });
        }
        let meant =
            b"\"\\/bfnrt".iter().zip(b"\"\\/\x08\x0c\n\r\t").find(|(letter, _)| self.take(&[**letter]));
        meant.map(|(_, byte)| (*byte).into()).ok_or_else(|| self.fault("in string escape code"))
    }
}
