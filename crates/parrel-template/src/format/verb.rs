//! One value under one verb.

use super::{number, quote};
use crate::{Failure, Object, Text, Value, value::Walk};

const LONGEST_OUTPUT: usize = 64 << 20;

#[derive(Clone, Copy, Default)]
#[allow(clippy::struct_excessive_bools, reason = "they are Go's flags")]
pub struct Flags {
    pub left: bool,
    pub plus: bool,
    pub sharp: bool,
    pub space: bool,
    pub zero: bool,
    /// `%+v`
    pub names_fields: bool,
    /// `%#v`
    pub go_syntax: bool,
    pub width: usize,
    pub precision: Option<usize>,
}

impl Flags {
    pub fn named(&mut self, flag: u8) -> Option<&mut bool> {
        Some(match flag {
            b'-' => &mut self.left,
            b'+' => &mut self.plus,
            b'#' => &mut self.sharp,
            b' ' => &mut self.space,
            b'0' => &mut self.zero,
            _ => return None,
        })
    }

    /// With `%v`, two flags mean something else.
    pub fn for_plain_verb(self) -> Self {
        Self { names_fields: self.plus, go_syntax: self.sharp, plus: false, sharp: false, ..self }
    }

    pub fn pads_with_zeros(self) -> bool {
        self.zero && !self.left
    }
}

#[derive(Default)]
pub struct Printer {
    pub output: Vec<u8>,
    walk: Walk,
}

impl Printer {
    pub fn write(&mut self, text: &str) {
        self.output.extend_from_slice(text.as_bytes());
    }

    fn pad(&mut self, text: &[u8], flags: Flags) {
        let lack = if flags.width == 0 { 0 } else { flags.width.saturating_sub(Text::runes(text).count()) };
        let padding = std::iter::repeat_n(if flags.pads_with_zeros() { b'0' } else { b' ' }, lack);
        self.output.extend(padding.clone().filter(|_| !flags.left));
        self.output.extend_from_slice(text);
        self.output.extend(padding.filter(|_| flags.left));
    }

    /// `int=5`
    pub fn typed(&mut self, value: &Value, flags: Flags) -> Result<(), Failure> {
        self.write(value.type_name());
        if matches!(value, Value::Missing | Value::Nil) {
            return Ok(());
        }
        self.write("=");
        self.value(value, 'v', flags)
    }

    pub fn value(&mut self, value: &Value, verb: char, flags: Flags) -> Result<(), Failure> {
        self.walk.visit(value)?;
        if self.output.len() > LONGEST_OUTPUT {
            return Err(Failure::limit(format!(
                "the text is larger than the limit of {} MiB",
                LONGEST_OUTPUT >> 20
            )));
        }
        let spaced = Flags { zero: false, ..flags };
        let (text, padding) = match (value, verb) {
            (Value::Missing | Value::Nil, 'v' | 'T') => (Some("<nil>".into()), flags),
            (_, 'T') => (text(value.type_name().as_bytes(), 's', flags), flags),
            (Value::Bool(truth), 't' | 'v') => (Some(truth.to_string().into()), flags),
            (Value::Missing | Value::Nil | Value::Bool(_), _) => (None, flags),
            (Value::Text(plain), 'v' | 's')
                if flags.width == 0 && flags.precision.is_none() && !flags.go_syntax =>
            {
                self.output.extend_from_slice(plain);
                return Ok(());
            }
            (Value::Text(bytes), _) | (Value::Bytes(bytes), 's' | 'q' | 'x' | 'X') => {
                (text(bytes, verb, flags), flags)
            }
            (Value::Float(number), _) => (number::with_verb(*number, verb, flags).map(Into::into), spaced),
            (Value::Byte(byte), 'v') if flags.go_syntax => (Some(format!("{byte:#x}").into()), spaced),
            (Value::Int(_) | Value::Int64(_) | Value::Byte(_), _) => {
                let text = value.integer().and_then(|number| number::integer(number, verb, flags));
                (text.map(Into::into), if matches!(verb, 'c' | 'q') { flags } else { spaced })
            }
            (Value::Object(object), _) => return self.object(&**object, verb, flags),
            (Value::Bytes(bytes), _) => {
                return self.collection(
                    value,
                    bytes.iter().map(|byte| (None, Value::Byte(*byte))),
                    verb,
                    flags,
                );
            }
            (Value::List(items), _) => {
                return self.collection(value, items.iter().map(|item| (None, item.clone())), verb, flags);
            }
            (Value::Map(map), _) => {
                return self.collection(
                    value,
                    map.entries().iter().map(|(key, item)| (Some(key.clone().into()), item.clone())),
                    verb,
                    flags,
                );
            }
        };
        if let Some(text) = text {
            self.pad(&text, padding);
            return Ok(());
        }
        self.write(&format!("%!{verb}("));
        self.typed(value, flags)?;
        self.write(")");
        Ok(())
    }

    fn inside(&mut self, item: &Value, verb: char, flags: Flags) -> Result<(), Failure> {
        if matches!(item, Value::Missing | Value::Nil) {
            self.write(if flags.go_syntax { "interface {}(nil)" } else { "<nil>" });
            return Ok(());
        }
        let mut walk = std::mem::take(&mut self.walk);
        let outcome = walk.within(|walk| {
            std::mem::swap(walk, &mut self.walk);
            let outcome = self.value(item, verb, flags);
            std::mem::swap(walk, &mut self.walk);
            outcome
        });
        self.walk = walk;
        outcome
    }

    fn collection(
        &mut self,
        whole: &Value,
        entries: impl Iterator<Item = (Option<Value>, Value)>,
        verb: char,
        flags: Flags,
    ) -> Result<(), Failure> {
        let [open, between, close] = match whole {
            _ if flags.go_syntax && whole.is_nil() => ["(nil", "", ")"],
            _ if flags.go_syntax => ["{", ", ", "}"],
            Value::Map(_) => ["map[", " ", "]"],
            _ => ["[", " ", "]"],
        };
        if flags.go_syntax {
            self.write(if matches!(whole, Value::Bytes(_)) { "[]byte" } else { whole.type_name() });
        }
        self.write(open);
        for (index, (key, item)) in entries.enumerate() {
            self.write(if index > 0 { between } else { "" });
            if let Some(key) = key {
                self.inside(&key, verb, flags)?;
                self.write(":");
            }
            self.inside(&item, verb, flags)?;
        }
        self.write(close);
        Ok(())
    }

    fn object(&mut self, object: &dyn Object, verb: char, flags: Flags) -> Result<(), Failure> {
        if let Some(text) = object.text().filter(|_| "vsxXq".contains(verb) && !flags.go_syntax) {
            return self.value(&text.into(), verb, flags);
        }
        if let Some(number) = object.integer() {
            return self.value(&Value::Int64(number), verb, flags);
        }
        let name = object.of_type().name;
        self.write(if name.starts_with('*') { "&" } else { "" });
        self.write(if flags.go_syntax { name.trim_start_matches('*') } else { "" });
        self.write("{");
        for (index, (name, value)) in object.fields().into_iter().enumerate() {
            self.write(["", " ", ", "][usize::from(index > 0) << usize::from(flags.go_syntax)]);
            if flags.go_syntax || flags.names_fields {
                self.write(&format!("{name}:"));
            }
            self.inside(&value, verb, flags)?;
        }
        self.write("}");
        Ok(())
    }
}

fn text(bytes: &[u8], verb: char, flags: Flags) -> Option<Vec<u8>> {
    let most = flags.precision.unwrap_or(usize::MAX);
    let cut = || &bytes[..Text::runes(bytes).take(most).map(|(_, bytes)| bytes.len()).sum()];
    Some(match verb {
        'q' if flags.sharp && quote::fits_backquotes(cut()) => [b"`", cut(), b"`"].concat(),
        'q' => quote::between('"', cut(), flags.plus).into(),
        'v' if flags.go_syntax => quote::quote(cut()).into(),
        's' | 'v' => cut().into(),
        'x' | 'X' => {
            let pair = |(index, byte): (usize, &u8)| {
                let (gap, is_led) = (
                    if flags.space && index > 0 { " " } else { "" },
                    flags.sharp && (flags.space || index == 0),
                );
                format!("{gap}{}{byte:02x}", if is_led { "0x" } else { "" })
            };
            let hex = bytes.iter().take(most).enumerate().map(pair).collect::<Vec<_>>().concat();
            if verb == 'X' { hex.to_uppercase() } else { hex }.into()
        }
        _ => return None,
    })
}
